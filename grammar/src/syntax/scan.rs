//! Prepares text for lexpr.
//!
//! Left to itself, lexpr is quadratic when asked for spans, rounds floats, reads `0x1F` as two items and
//! overflows the stack on dropping a long list. So one pass finds the spans and the comments, and makes
//! a copy of the same length in which every list is a vector and every number is a symbol. It also
//! reports bad brackets, since it knows where they were opened.

use crate::{Diagnostic, SourceId, Span, limits};

#[derive(Default)]
pub(super) struct Scanned {
    pub masked: Vec<u8>,
    /// Every list and atom, a list before its items.
    pub spans: Vec<Span>,
    pub comments: Vec<Span>,
}

/// How many more lists `text` opens than it closes. Neither a string nor a comment passes the end of its
/// line, so a prompt can add this up line by line to know when an entry is whole.
pub fn lists_opened(text: &str) -> isize {
    let mut opened = 0;
    for line in text.lines() {
        let (mut bytes, mut in_string) = (line.bytes(), false);
        while let Some(byte) = bytes.next() {
            match (byte, in_string) {
                (b'"', _) => in_string = !in_string,
                (b'\\', true) => drop(bytes.next()),
                (b';', false) => break,
                (b'(', false) => opened += 1,
                (b')', false) => opened -= 1,
                _ => {}
            }
        }
    }
    opened
}

const BYTE_ORDER_MARK: &str = "\u{feff}";

fn is_atom_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"!$%&*./:<=>?@^_~+-".contains(&byte)
}

pub(super) fn scan(text: &str, source: SourceId) -> Result<Scanned, Diagnostic> {
    let span = |start: usize, end: usize| Span { source, start: start as u32, end: end as u32 };
    let bytes = text.as_bytes();
    let run =
        |from: usize, test: fn(u8) -> bool| from + bytes[from..].iter().take_while(|&&b| test(b)).count();
    let mut out = Scanned { masked: vec![b' '; bytes.len()], ..Scanned::default() };
    let mut open: Vec<usize> = Vec::new();
    let mut at = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    while at < bytes.len() {
        let start = at;
        at += 1;
        match bytes[start] {
            byte if byte.is_ascii_whitespace() => {}
            b';' => {
                at = run(at, |byte| !matches!(byte, b'\n' | b'\r'));
                out.comments.push(span(start, at));
            }
            b'(' if open.len() == limits::TEXT_DEPTH => {
                let message = format!("lists nest more than {} deep here", limits::TEXT_DEPTH);
                return Err(
                    Diagnostic::at(span(start, at), message).note("name some of the inner values with `let`")
                );
            }
            b'(' => {
                out.masked[start] = b'[';
                open.push(out.spans.len());
                out.spans.push(span(start, at));
            }
            b')' => {
                let list =
                    open.pop().ok_or_else(|| Diagnostic::at(span(start, at), "this `)` closes nothing"))?;
                out.masked[start] = b']';
                out.spans[list].end = at as u32;
            }
            b'"' => {
                at = string_end(text, span(start, at))?;
                out.masked[start..at].copy_from_slice(&bytes[start..at]);
                out.spans.push(checked_length(span(start, at))?);
            }
            byte if is_atom_byte(byte) => {
                at = run(at, is_atom_byte);
                // lexpr can be trusted with an atom that starts with a letter, or a colon and a letter.
                let name = text[start..at].strip_prefix(':').unwrap_or(&text[start..at]);
                if name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
                    out.masked[start..at].copy_from_slice(&bytes[start..at]);
                } else {
                    out.masked[start..at].fill(b'_');
                }
                if bytes.get(at) == Some(&b'"') {
                    return Err(Diagnostic::at(span(start, at + 1), "a space is missing before this string"));
                }
                out.spans.push(checked_length(span(start, at))?);
            }
            _ => return Err(stray(text, span(start, start))),
        }
    }
    match open.last() {
        Some(&list) => Err(unclosed(text, &out.spans, list)),
        None => Ok(out),
    }
}

fn checked_length(atom: Span) -> Result<Span, Diagnostic> {
    if atom.range().len() > limits::ATOM_BYTES {
        return Err(Diagnostic::at(atom, format!("this is longer than {} bytes", limits::ATOM_BYTES)));
    }
    Ok(atom)
}

fn string_end(text: &str, quote: Span) -> Result<usize, Diagnostic> {
    let mut rest = text.bytes().enumerate().skip(quote.end as usize);
    while let Some((at, byte)) = rest.next() {
        match byte {
            b'"' => return Ok(at + 1),
            b'\n' => break,
            b'\\' if !matches!(rest.next(), Some((_, b'"' | b'\\'))) => {
                let backslash = Span { start: at as u32, end: at as u32 + 1, ..quote };
                let error =
                    Diagnostic::at(backslash, "a backslash may only come before `\"` or another backslash");
                return Err(error.note("a path can use `/` on every system"));
            }
            _ => {}
        }
    }
    Err(Diagnostic::at(quote, "this string is not closed on its line"))
}

fn stray(text: &str, at: Span) -> Diagnostic {
    let found = text[at.start as usize..].chars().next().expect("the scanner stopped at a character");
    let span = Span { end: at.start + found.len_utf8() as u32, ..at };
    let shown =
        if found.is_ascii_graphic() { format!("`{found}`") } else { format!("U+{:04X}", found as u32) };
    Diagnostic::at(span, format!("the character {shown} cannot stand here")).note(match found {
        '[' | ']' | '{' | '}' => "lists are written with `(` and `)`",
        ',' => "items are separated by spaces",
        '#' => "a comment starts with `;`, and a hexadecimal number with `0x`",
        '\0' => "is this a binary or UTF-16 file? sxir reads UTF-8 text",
        _ if found.is_whitespace() => "it looks like a space, but is not one",
        _ => "outside comments and strings, text is ASCII letters, digits and `!$%&*./:<=>?@^_~+-`",
    })
}

/// A missing `)` shows only at the end of the text, so indentation is the best guide to where it belongs.
fn unclosed(text: &str, spans: &[Span], list: usize) -> Diagnostic {
    let error = Diagnostic::at(spans[list], "this `(` is never closed");
    let indent = |span: &Span| {
        let before = text[..span.start as usize].trim_end_matches([' ', '\t']);
        (before.is_empty() || before.ends_with('\n')).then_some(span.start as usize - before.len())
    };
    let mut enclosing = vec![(Span { end: u32::MAX, ..spans[list] }, indent(&spans[list]).unwrap_or(0))];
    for &span in &spans[list + 1..] {
        let Some(depth) = indent(&span) else { continue };
        enclosing.retain(|(outer, _)| outer.end > span.start);
        if enclosing.last().is_some_and(|&(_, outer)| depth <= outer) {
            return error.label(span, "going by the indentation, a `)` is missing before this");
        }
        enclosing.push((span, depth));
    }
    error
}
