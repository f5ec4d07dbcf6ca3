//! The lines of source that spans are on.

use rustc_hash::FxHashMap;
use sxir_grammar::{SourceId, Sources, Span};

/// Characters of a line that are shown.
const WIDTH: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Line {
    pub source: SourceId,
    /// From 0, in its own text.
    pub index: usize,
}

pub(super) struct Lines<'a> {
    pub sources: &'a Sources,
    starts: FxHashMap<SourceId, Vec<usize>>,
}

impl<'a> Lines<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        Self { sources, starts: FxHashMap::default() }
    }

    fn starts(&mut self, source: SourceId) -> &[usize] {
        let ends = || self.sources.text(source).match_indices('\n').map(|(newline, _)| newline + 1);
        self.starts.entry(source).or_insert_with(|| {
            [self.sources.whole(source).start as usize].into_iter().chain(ends()).collect()
        })
    }

    pub fn of(&mut self, span: Span) -> Line {
        Line {
            source: span.source,
            index: self
                .starts(span.source)
                .partition_point(|&start| start <= span.start as usize)
                .saturating_sub(1),
        }
    }

    /// As its author counts. Generated code is on line 0.
    pub fn number(&self, line: Line) -> usize {
        self.sources
            .position(Span { source: line.source, start: 0, end: 0 })
            .map_or(0, |(first, _)| first + line.index)
    }

    fn whole(&mut self, line: Line) -> (usize, &'a str) {
        let text = self.sources.text(line.source);
        let start = self.starts(line.source).get(line.index).copied().unwrap_or(text.len());
        (start, text[start..].lines().next().unwrap_or_default().trim_end())
    }

    pub fn text(&mut self, line: Line) -> String {
        self.whole(line).1.chars().take(WIDTH).collect()
    }

    /// The first line of a span, cut to show it, in three parts: before the span, the span, and after it.
    pub fn around(&mut self, span: Span) -> [String; 3] {
        let line = self.of(span);
        let (start, text) = self.whole(line);
        let [from, to] =
            [span.start, span.end].map(|end| (end as usize).saturating_sub(start).min(text.len()));
        let mut chars = text[..from].chars();
        let before = match chars.clone().count().checked_sub(WIDTH) {
            Some(extra) => chars.nth(extra + WIDTH / 2).into_iter().chain(chars).collect(),
            None => chars.collect(),
        };
        [before, text[from..to].chars().take(WIDTH).collect(), text[to..].chars().take(WIDTH).collect()]
    }
}
