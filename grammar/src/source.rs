//! Source texts, and places in them.

/// One text in a [`Sources`]. The default is no text at all, for generated code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(u32);

/// A range of bytes in one source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub source: SourceId,
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Every text that spans may point into: files, and entries typed at the REPL.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    texts: Vec<Source>,
}

#[derive(Clone, Debug)]
struct Source {
    name: String,
    text: String,
    first_line: usize,
}

impl Sources {
    pub fn add(&mut self, name: impl Into<String>, text: impl Into<String>) -> SourceId {
        self.add_part(name, text, 1)
    }

    /// A text that starts on line `first_line` of a longer one.
    pub fn add_part(
        &mut self,
        name: impl Into<String>,
        text: impl Into<String>,
        first_line: usize,
    ) -> SourceId {
        self.texts.push(Source { name: name.into(), text: text.into(), first_line });
        SourceId(self.texts.len() as u32)
    }

    fn get(&self, source: SourceId) -> Option<&Source> {
        self.texts.get((source.0 as usize).checked_sub(1)?)
    }

    pub fn name(&self, source: SourceId) -> &str {
        self.get(source).map_or("", |source| &source.name)
    }

    /// The names of all the texts.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(|source| &*source.name)
    }

    pub fn text(&self, source: SourceId) -> &str {
        self.get(source).map_or("", |source| &source.text)
    }

    pub fn slice(&self, span: Span) -> &str {
        &self.text(span.source)[span.range()]
    }

    /// All of a text but its byte order mark.
    pub fn whole(&self, source: SourceId) -> Span {
        let text = self.text(source);
        Span {
            source,
            start: (text.len() - text.trim_start_matches('\u{feff}').len()) as u32,
            end: text.len() as u32,
        }
    }

    /// The line and column, both from 1, where `span` starts. Generated code has none.
    pub fn position(&self, span: Span) -> Option<(usize, usize)> {
        let source = self.get(span.source)?;
        let before = source.text.get(..span.start as usize)?.trim_start_matches('\u{feff}');
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Some((source.first_line + before.matches('\n').count(), before[line_start..].chars().count() + 1))
    }
}
