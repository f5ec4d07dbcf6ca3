//! `sxir fmt`: lays text out afresh, keeping its comments, its blank lines and the spelling of its atoms.

use super::{Doc, Form, Kind, Parsed, parse};
use crate::{Diagnostic, SourceId, Span};

pub fn format(text: &str, source: SourceId) -> Result<String, Diagnostic> {
    let parsed = parse(text, source)?;
    Ok(Doc::render(&format_forms(text, &parsed)))
}

/// A text's forms, comments and blank lines, in order.
pub fn format_forms(text: &str, parsed: &Parsed) -> Vec<Doc> {
    Formatter { text, comments: &parsed.comments }.items(&parsed.forms, 0, text.len())
}

struct Formatter<'a> {
    text: &'a str,
    /// Those not yet placed.
    comments: &'a [Span],
}

impl Formatter<'_> {
    fn items(&mut self, forms: &[Form], mut at: usize, end: usize) -> Vec<Doc> {
        let mut docs = Vec::new();
        let mut forms = forms.iter().peekable();
        loop {
            let next_form = forms.peek().map_or(end, |form| form.span.start as usize);
            let comment =
                self.comments.first().copied().filter(|comment| (comment.start as usize) < next_form);
            let Some(span) = comment.or(forms.peek().map(|form| form.span)) else { return docs };
            let gap = &self.text[at..span.start as usize];
            let newlines = gap.matches('\n').count().max(gap.matches('\r').count());
            if newlines > 1 && !docs.is_empty() {
                docs.push(Doc::BlankLine);
            }
            at = span.end as usize;
            docs.push(if comment.is_some() {
                self.comments = &self.comments[1..];
                let text = self.text[span.range()].trim_end().to_owned();
                Doc::Comment { text, trailing: newlines == 0 && !docs.is_empty() }
            } else {
                match &forms.next().expect("a form was peeked").kind {
                    Kind::List(items) => Doc::list(self.items(items, span.start as usize + 1, at - 1)),
                    _ => Doc::word(&self.text[span.range()]),
                }
            });
        }
    }
}
