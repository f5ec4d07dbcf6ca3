//! What happens while an entry is typed: completion, a hint of the signature, colour, and more lines until it is whole.

use std::borrow::Cow;
use std::cell::Cell;

use anstyle::AnsiColor;
use rustyline::Context;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use sxir_grammar::syntax::lists_opened;
use sxir_grammar::{Op, Scalar, Word, number};

use super::tokens::{Kind, matching, open_lists, tokens};
use crate::device::Api;
use crate::inspect::Ink;
use crate::session::help;

/// Characters of a hint.
const HINT_WIDTH: usize = 110;

#[derive(rustyline::Helper)]
pub struct Helper {
    /// The session's own.
    names: Vec<String>,
    has_colour: bool,
    /// Whether the entry is being drawn for the last time, and so has no cursor.
    is_final: Cell<bool>,
}

impl Helper {
    pub fn new(names: Vec<String>, has_colour: bool) -> Self {
        Self { names, has_colour, is_final: Cell::new(false) }
    }

    /// What may follow the text `before`.
    fn candidates(&self, before: &str, is_keyword: bool) -> Vec<String> {
        let (open, owned) = (open_lists(before), |words: &mut dyn Iterator<Item = &str>| {
            Vec::from_iter(words.map(str::to_owned))
        });
        let (items, outer) = open.split_last().map_or((&[][..], &[][..]), |(items, outer)| (items, outer));
        let usage = items.first().and_then(|head| help::usage(head, !outer.is_empty())).unwrap_or_default();
        let words = || usage.split([' ', '[', ']', '(', ')']);
        let follows = |list: &[&str], option: &str| list.last() == Some(&option);
        let devices = ["cpu"].into_iter().chain(Api::words());
        match items.first().copied() {
            _ if is_keyword => {
                let options = if usage.contains("SYNC") {
                    ":scope :order :memory"
                } else if usage.contains("SCAN") {
                    ":scan :cluster"
                } else {
                    ""
                };
                let own = owned(&mut words().chain(options.split(' ')).filter(|word| word.starts_with(':')));
                if own.is_empty() || usage.contains("path") {
                    [own, self.names.clone()].concat()
                } else {
                    own
                }
            }
            _ if follows(items, ":passes") || outer.last().is_some_and(|list| follows(list, ":passes")) => {
                owned(&mut help::pass_names())
            }
            None if !open.is_empty() => owned(&mut help::heads().chain(Scalar::words())),
            Some("opt") if !follows(items, ":show") => owned(&mut help::pass_names()),
            Some("help") => owned(&mut help::heads().chain(help::pass_names())),
            Some("check" | "fuzz" | "reduce") => owned(&mut { devices }),
            _ if follows(items, ":device") => owned(&mut { devices }),
            head => {
                let typed =
                    tokens(before).filter(|(kind, _)| *kind == Kind::Word).map(|(_, range)| &before[range]);
                let local =
                    typed.filter(|word| !number::is_literal(word) && help::usage(word, true).is_none());
                let choices = words().filter(|word| word.contains('|')).flat_map(|word| word.split('|'));
                let others = Op::words()
                    .filter(|_| head == Some("break"))
                    .chain(Scalar::words().filter(|_| !outer.is_empty() || usage.contains("TYPE")));
                [
                    owned(&mut local.chain(choices).chain(others.map(|word| -> &str { word }))),
                    self.names.clone(),
                ]
                .concat()
            }
        }
    }
}

impl Completer for Helper {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let start = match tokens(&line[..cursor]).last() {
            Some((Kind::String, string)) => {
                let (start, paths) =
                    FilenameCompleter::new().complete_path(&line[string.clone()], string.len())?;
                return Ok((
                    string.start + start,
                    paths
                        .into_iter()
                        .map(|pair| Pair {
                            display: sxir_grammar::printable(&pair.display),
                            replacement: if pair.replacement.ends_with('/') || line[cursor..].starts_with('"')
                            {
                                pair.replacement
                            } else {
                                pair.replacement + "\""
                            },
                        })
                        .collect(),
                ));
            }
            Some((Kind::Comment, _)) => return Ok((cursor, Vec::new())),
            Some((Kind::Word, word)) => word.start,
            _ => cursor,
        };
        let is_keyword = line[start..cursor].starts_with(':');
        let mut words = self.candidates(&line[..start], is_keyword);
        words.retain(|word| word.starts_with(&line[start..cursor]) && word.starts_with(':') == is_keyword);
        words.sort();
        words.dedup();
        Ok((start, words.into_iter().map(|word| Pair { display: word.clone(), replacement: word }).collect()))
    }
}

/// It is only shown, and never inserted.
pub struct Signature(String);

impl Hint for Signature {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Helper {
    type Hint = Signature;

    fn hint(&self, line: &str, cursor: usize, _: &Context) -> Option<Signature> {
        let open = Some(open_lists(line)).filter(|_| cursor == line.len())?;
        let usage = help::usage(open.last()?.first()?, open.len() > 1)?;
        Some(Signature("   ; ".chars().chain(usage.chars()).take(HINT_WIDTH).collect()))
    }
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, line: &'l str, cursor: usize) -> Cow<'l, str> {
        let (pair, mut last) = (matching(line, cursor).filter(|_| !self.is_final.get()), Kind::Space);
        let coloured = tokens(line).map(|(kind, range)| {
            let (text, is_head) = (&line[range.clone()], std::mem::replace(&mut last, kind) == Kind::Open);
            let style = match kind {
                Kind::Open | Kind::Close if pair.is_some_and(|pair| pair.contains(&range.start)) => {
                    Ink::STRONG.invert()
                }
                Kind::Comment => Ink::FAINT,
                Kind::String => Ink::GOOD,
                Kind::Word
                    if is_head
                        && (help::usage(text, true).is_some() || Scalar::from_word(text).is_some()) =>
                {
                    Ink::CODE
                }
                Kind::Word if text.starts_with(':') => AnsiColor::Magenta.on_default(),
                Kind::Word if number::is_literal(text) => Ink::POOR,
                _ => Ink::PLAIN,
            };
            format!("{style}{text}{style:#}")
        });
        if self.has_colour { Cow::Owned(coloured.collect()) } else { Cow::Borrowed(line) }
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        if self.has_colour { format!("{0}{hint}{0:#}", Ink::FAINT).into() } else { hint.into() }
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        self.is_final.set(kind == CmdKind::ForcedRefresh);
        self.has_colour
    }
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if lists_opened(context.input()) > 0 {
            ValidationResult::Incomplete
        } else {
            ValidationResult::Valid(None)
        })
    }
}
