//! Splits GLSL, HLSL or Slang into tokens. It knows only what those languages share with C.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    Number,
    /// An operator, a bracket or a string.
    Other,
    /// A preprocessor directive, up to the end of its line or its first comment.
    Directive,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// Its byte offset in the text.
    pub start: usize,
}

impl Token<'_> {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

/// The operators of more than one character, longest first.
const OPERATORS: [&str; 21] = [
    "<<=", ">>=", "::", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=",
    "%=", "&=", "|=", "^=",
];

pub(super) fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let rest = skip_space(&text[position..]);
        let start = text.len() - rest.len();
        let (kind, length) = first_token(rest)?;
        position = start + length;
        Some(Token { kind, text: &rest[..length], start })
    })
}

/// Skips white space and comments.
fn skip_space(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        if let Some(comment) = text.strip_prefix("//") {
            text = comment.split_once('\n').map_or("", |(_, rest)| rest);
        } else if let Some(comment) = text.strip_prefix("/*") {
            text = comment.split_once("*/").map_or("", |(_, rest)| rest);
        } else {
            return text;
        }
    }
}

/// The kind and the length of the token that `text` starts with.
fn first_token(text: &str) -> Option<(Kind, usize)> {
    let first = text.chars().next()?;
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    if text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit()) {
        return Some((Kind::Number, number_length(text)));
    }
    Some(match first {
        '#' => (Kind::Directive, directive_length(text)),
        '"' => (Kind::Other, string_length(text)),
        _ if is_word(first) => (Kind::Word, text.find(|c| !is_word(c)).unwrap_or(text.len())),
        _ => {
            let operator = OPERATORS.iter().find(|operator| text.starts_with(**operator));
            (Kind::Other, operator.map_or(first.len_utf8(), |operator| operator.len()))
        }
    })
}

/// A number includes its suffix, the sign of its exponent, and the `#` of HLSL's `1.#INF`.
fn number_length(text: &str) -> usize {
    let is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    let mut previous = ' ';
    for (index, c) in text.char_indices() {
        let is_sign = matches!(c, '+' | '-') && matches!(previous, 'e' | 'E') && !is_hexadecimal;
        if !(c.is_ascii_alphanumeric() || matches!(c, '.' | '#') || is_sign) {
            return index;
        }
        previous = c;
    }
    text.len()
}

fn directive_length(text: &str) -> usize {
    let mut length = 0;
    while let Some(c) = text[length..].chars().next() {
        let rest = &text[length..];
        if c == '\n' || rest.starts_with("//") || rest.starts_with("/*") {
            break;
        }
        length += if c == '"' { string_length(rest) } else { c.len_utf8() };
    }
    length
}

/// A string ends at its closing quote, or else with its line.
fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    for (index, c) in text.char_indices().skip(1) {
        match c {
            '\n' => return index,
            '"' if !is_escaped => return index + 1,
            _ => is_escaped = c == '\\' && !is_escaped,
        }
    }
    text.len()
}

/// The index of the bracket that closes the one at `open`.
pub(super) fn closing_bracket(tokens: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate().skip(open) {
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return Some(index);
        }
    }
    None
}
