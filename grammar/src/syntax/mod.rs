//! S-expressions: text to [`Form`]s, and [`Doc`]s to text. Nothing here knows what a form means.

mod form;
mod format;
mod pretty;
mod scan;

pub use form::{Args, Form, Kind};
pub use format::{format, format_forms};
pub use pretty::Doc;
pub use scan::lists_opened;

use lexpr::parse::{Brackets, KeywordSyntax, Options, Parser};

use crate::{Diagnostic, SourceId, Span, limits, number};

/// The forms of a text, and where its comments are.
#[derive(Debug, Default)]
pub struct Parsed {
    pub forms: Vec<Form>,
    pub comments: Vec<Span>,
}

pub fn parse(text: &str, source: SourceId) -> Result<Parsed, Diagnostic> {
    if text.len() > limits::SOURCE_BYTES {
        return Err(Diagnostic::new(format!("the text is longer than {} MiB", limits::SOURCE_BYTES >> 20)));
    }
    let scanned = scan::scan(text, source)?;
    let options =
        Options::new().with_keyword_syntax(KeywordSyntax::ColonPrefix).with_brackets(Brackets::Vector);
    let mut parser = Parser::from_slice_custom(&scanned.masked, options);
    let mut spans = scanned.spans.into_iter().peekable();
    let mut forms = Vec::new();
    while let Some(&span) = spans.peek() {
        let value = parser
            .next_value()
            .map_err(|error| Diagnostic::at(span, format!("cannot read this: {error}")))?;
        forms.push(locate(&value.expect("the scanner saw a form here"), &mut spans, text));
    }
    Ok(Parsed { forms, comments: scanned.comments })
}

/// A name from another language as a symbol, with `_` for whatever a symbol cannot have.
pub fn symbol(name: &str) -> String {
    let kept = name.chars().map(|c| if c.is_ascii_alphanumeric() || "-.@$".contains(c) { c } else { '_' });
    let symbol: String = kept.take(limits::ATOM_BYTES / 2).collect();
    let is_fine = symbol.starts_with(|c: char| c.is_alphabetic() || c == '_') && !number::is_literal(&symbol);
    if is_fine { symbol } else { format!("_{symbol}") }
}

/// Pairs lexpr's values with the scanner's spans, which come in the same order.
fn locate(value: &lexpr::Value, spans: &mut impl Iterator<Item = Span>, text: &str) -> Form {
    let span = spans.next().expect("the scanner saw every form");
    let written = &text[span.range()];
    let kind = match value {
        lexpr::Value::Vector(items) => {
            Kind::List(items.iter().map(|item| locate(item, spans, text)).collect())
        }
        lexpr::Value::String(string) => Kind::String(string.clone()),
        lexpr::Value::Keyword(name) => Kind::Keyword(name.clone()),
        _ if number::is_literal(written) => Kind::Literal(written.into()),
        _ => Kind::Symbol(written.into()),
    };
    Form { kind, span }
}
