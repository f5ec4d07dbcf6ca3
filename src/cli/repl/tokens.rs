//! An entry that is still being typed, and so need not parse.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Open,
    Close,
    Word,
    String,
    Comment,
    Space,
}

/// They cover the text.
pub fn tokens(text: &str) -> impl Iterator<Item = (Kind, Range<usize>)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (end, &text[end..]);
        let until = |test: fn(char) -> bool| rest.find(test).unwrap_or(rest.len());
        let (kind, length) = match rest.chars().next()? {
            '(' => (Kind::Open, 1),
            ')' => (Kind::Close, 1),
            ';' => (Kind::Comment, until(|c| c == '\n')),
            '"' => (Kind::String, string_length(&rest[..until(|c| c == '\n')])),
            c if c.is_whitespace() => (Kind::Space, until(|c| !c.is_whitespace())),
            _ => (Kind::Word, until(|c| c.is_whitespace() || "();\"".contains(c))),
        };
        end += length;
        Some((kind, start..end))
    })
}

fn string_length(line: &str) -> usize {
    let mut is_escaped = true;
    let closes = |byte: u8| {
        let closes = !is_escaped && byte == b'"';
        is_escaped = !is_escaped && byte == b'\\';
        closes
    };
    line.bytes().position(closes).map_or(line.len(), |quote| quote + 1)
}

/// The items so far of each list that is open at the end of the text, outermost first. A list within one is an empty item.
pub fn open_lists(text: &str) -> Vec<Vec<&str>> {
    let mut open: Vec<Vec<&str>> = Vec::new();
    for (kind, range) in tokens(text) {
        match kind {
            Kind::Open => open.push(Vec::new()),
            Kind::Close => {
                open.pop();
                open.last_mut().into_iter().for_each(|outer| outer.push(""));
            }
            Kind::Word | Kind::String => {
                open.last_mut().into_iter().for_each(|list| list.push(&text[range.clone()]))
            }
            Kind::Comment | Kind::Space => {}
        }
    }
    open
}

/// The two parentheses of the list that ends just before `cursor`, or else starts or ends at it.
pub fn matching(text: &str, cursor: usize) -> Option<[usize; 2]> {
    let (mut open, mut pairs) = (Vec::new(), Vec::new());
    for (kind, range) in tokens(text) {
        match kind {
            Kind::Open => open.push(range.start),
            Kind::Close => pairs.extend(open.pop().map(|start| [start, range.start])),
            _ => {}
        }
    }
    pairs
        .iter()
        .find(|pair| pair[1] + 1 == cursor)
        .or_else(|| pairs.iter().find(|pair| pair.contains(&cursor)))
        .copied()
}
