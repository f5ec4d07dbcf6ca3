//! Diagnostics drawn by miette.
//!
//! miette prints whole lines however long they are, panics far enough along one, and passes escape
//! bytes to the terminal. So it never sees the user's text, only an excerpt: the same line numbers,
//! with just the labelled lines filled in, clipped and made printable.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteError, MietteSpanContents, SourceCode,
    SourceSpan, SpanContents,
};

use crate::{Diagnostic, SourceId, Sources, Span};

/// Characters kept on each side of a label in a long line.
const MARGIN: usize = 100;

/// A [`Diagnostic`] together with the text that it points at.
#[derive(Debug)]
pub struct Report {
    diagnostic: Diagnostic,
    excerpt: Excerpt,
    labels: Vec<LabeledSpan>,
    notes: Vec<String>,
}

impl Report {
    pub fn new(diagnostic: &Diagnostic, sources: &Sources) -> Self {
        let located = diagnostic.labels.iter().filter(|(span, _)| sources.position(*span).is_some());
        let source = located.clone().next().map(|(span, _)| span.source).unwrap_or_default();
        let (here, elsewhere): (Vec<_>, Vec<_>) = located.partition(|(span, _)| span.source == source);
        let (excerpt, labels) = Excerpt::around(&here, source, sources);
        let elsewhere = elsewhere.iter().map(|(span, text)| {
            let (line, column) = sources.position(*span).expect("only located labels are kept");
            format!("{}:{line}:{column}: {text}", sources.name(span.source))
        });
        let notes = elsewhere.chain(diagnostic.notes.iter().cloned()).map(|note| printable(&note)).collect();
        Self { diagnostic: diagnostic.clone(), excerpt, labels, notes }
    }

    pub fn render(&self, theme: GraphicalTheme) -> String {
        // Wrapping would break names at their hyphens, so it is left to the terminal.
        let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
        let mut text = String::new();
        handler.render_report(&mut text, self).expect("the labels lie inside the excerpt");
        text
    }
}

/// `text` with nothing in it that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c == '\n' { c } else { printable_char(c) }).collect()
}

fn printable_char(c: char) -> char {
    match c {
        '\t' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        c if c.is_control() => '\u{fffd}',
        c => c,
    }
}

#[derive(Debug, Default)]
struct Excerpt {
    name: String,
    text: String,
    /// The true column, from 0, of each label, by its offset in `text`.
    columns: BTreeMap<usize, usize>,
}

impl Excerpt {
    fn around(labels: &[&(Span, String)], source: SourceId, sources: &Sources) -> (Self, Vec<LabeledSpan>) {
        let mut lines: BTreeMap<usize, Vec<(usize, usize)>> = BTreeMap::new();
        for (index, (span, _)) in labels.iter().enumerate() {
            let (line, column) = sources.position(*span).expect("only located labels are kept");
            lines.entry(line).or_default().push((index, column - 1));
        }
        let mut excerpt = Self { name: printable(sources.name(source)), ..Self::default() };
        let mut placed = Vec::new();
        let mut line_number = 1;
        let text = sources.text(source);
        for (line, on_line) in lines {
            excerpt.text.extend(std::iter::repeat_n('\n', line - line_number));
            line_number = line + 1;
            let (first, first_column) = on_line[0];
            let skipped = first_column.saturating_sub(MARGIN);
            let start = labels[first].0.start as usize;
            let before = text[..start].char_indices().rev().take(first_column - skipped).last();
            let rest = text[before.map_or(start, |(offset, _)| offset)..].chars();
            let shown: Vec<char> =
                rest.take(2 * MARGIN).take_while(|c| !matches!(c, '\n' | '\r')).map(printable_char).collect();
            if skipped > 0 {
                excerpt.text.push('…');
            }
            let bytes = |chars: usize| shown.iter().take(chars).map(|c| c.len_utf8()).sum::<usize>();
            for (index, column) in on_line {
                let (span, label) = labels[index];
                let from = column.saturating_sub(skipped);
                // Of a form that runs over several lines, or holds another label, only the head is marked.
                let marked = text.get(span.range()).unwrap_or_default();
                let holds_another =
                    labels.iter().any(|(other, _)| span.start < other.start && other.end <= span.end);
                let head = || marked.split_whitespace().next().unwrap_or_default();
                let marked = if marked.contains('\n') || holds_another { head() } else { marked };
                let length = marked.chars().take(2 * MARGIN).count();
                let range = excerpt.text.len() + bytes(from)..excerpt.text.len() + bytes(from + length);
                excerpt.columns.entry(range.start).or_insert(column);
                let label = (!label.is_empty()).then(|| printable(label));
                placed.push(match index {
                    0 => LabeledSpan::new_primary_with_span(label, range),
                    _ => LabeledSpan::new_with_span(label, range),
                });
            }
            excerpt.text.extend(&shown);
            excerpt.text.push_str(if shown.len() == 2 * MARGIN { "…\n" } else { "\n" });
        }
        (excerpt, placed)
    }
}

impl SourceCode for Excerpt {
    /// Gives the whole lines that `span` touches, and no others: the rest are blank here.
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        _lines_before: usize,
        _lines_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let start = self.text[..span.offset()].rfind('\n').map_or(0, |newline| newline + 1);
        let last = span.offset() + span.len();
        let end = self.text[last..].find('\n').map_or(self.text.len(), |newline| last + newline);
        let lines = &self.text[start..end];
        Ok(Box::new(MietteSpanContents::new_named(
            self.name.clone(),
            lines.as_bytes(),
            (start..end).into(),
            self.text[..start].matches('\n').count(),
            self.columns.get(&span.offset()).copied().unwrap_or(0),
            lines.lines().count(),
        )))
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.diagnostic.message))
    }
}

impl std::error::Error for Report {}

impl miette::Diagnostic for Report {
    fn code(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(self.diagnostic.code()?))
    }

    fn severity(&self) -> Option<miette::Severity> {
        self.diagnostic.is_warning().then_some(miette::Severity::Warning)
    }

    fn help(&self) -> Option<Box<dyn Display + '_>> {
        (!self.notes.is_empty()).then(|| Box::new(self.notes.join("\n")) as _)
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        (!self.labels.is_empty()).then_some(&self.excerpt)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(self.labels.iter().cloned()))
    }
}
