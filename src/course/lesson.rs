//! A lesson's file: Markdown, in which the last word after a fence says what a block is for.

use std::path::Path;

use sxir_grammar::Diagnostic;

use super::EXAMPLES;
use crate::files;
use crate::inspect::{Drawing, Ink};

#[derive(Clone, Default)]
pub struct Lesson {
    /// Its file's.
    pub name: String,
    pub title: String,
    /// What a student reads.
    pub page: Drawing,
    /// What the session starts from, and what every answer is evaluated after.
    pub start: Block,
    pub answer: Block,
    pub check: Block,
    /// Answers that the check must refuse.
    pub wrong: Vec<Block>,
    pub hints: Vec<Block>,
    /// The forms that the page asks a student to try.
    pub trials: Vec<Block>,
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Block {
    pub text: String,
    /// Where it starts in its file.
    pub line: usize,
}

impl Lesson {
    pub fn course() -> impl Iterator<Item = Self> {
        let mut files =
            Vec::from_iter(EXAMPLES.get_dir("lessons").into_iter().flat_map(|folder| folder.files()));
        files.sort_by_key(|file| file.path());
        files.into_iter().map(|file| {
            let name = file.path().file_name().unwrap_or_default().to_string_lossy();
            Self::read(&name, file.contents_utf8().unwrap_or_default())
                .expect("the course's lessons are well formed")
        })
    }

    pub fn numbered(number: usize) -> Result<Self, Diagnostic> {
        let found = number.checked_sub(1).and_then(|index| Self::course().nth(index));
        found
            .ok_or_else(|| Diagnostic::new(format!("the course has lessons 1 to {}", Self::course().count())))
    }

    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        Self::read(&files::name(path), &files::read_text(path)?)
    }

    fn read(name: &str, text: &str) -> Result<Self, Diagnostic> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (mut lesson, mut lines) = (
            Self { name: name.to_owned(), ..Self::default() },
            text.trim_start_matches('\u{feff}').lines().zip(1..),
        );
        let mut is_after_gap = true;
        while let Some((line, number)) = lines.next() {
            let Some(info) = line.strip_prefix("```") else {
                lesson.prose(line, std::mem::replace(&mut is_after_gap, line.trim().is_empty()));
                continue;
            };
            let mut block = Block { text: String::new(), line: number + 1 };
            let closed = lines.by_ref().any(|(line, _)| {
                line.starts_with("```") || {
                    block.text += &format!("{line}\n");
                    false
                }
            });
            let (kind, problem) = (info.split_whitespace().last().unwrap_or_default(), |what: &str| {
                Err(Diagnostic::new(format!("{name}:{number}: {what}")))
            });
            if !["answer", "check", "wrong", "hint"].contains(&kind) {
                block.text.lines().for_each(|line| {
                    lesson.page.add(Ink::CODE, format!("    {line}").trim_end()).plain('\n');
                });
                is_after_gap = false;
            }
            let only = match kind {
                _ if !closed => return problem("this block is never closed"),
                "start" => &mut lesson.start,
                "answer" => &mut lesson.answer,
                "check" => &mut lesson.check,
                "wrong" => lesson.wrong.push_mut(Block::default()),
                "hint" => lesson.hints.push_mut(Block::default()),
                "lisp" => lesson.trials.push_mut(Block::default()),
                _ => continue,
            };
            if std::mem::replace(only, block).line != 0 {
                return problem(&format!("a lesson has only one `{kind}` block"));
            }
        }
        let blocks = [("answer", &lesson.answer), ("check", &lesson.check)];
        match blocks
            .map(|(kind, block)| (kind, block.text.trim().is_empty()))
            .into_iter()
            .find(|&(_, is_empty)| is_empty)
        {
            Some((kind, _)) => Err(Diagnostic::new(format!("`{name}` has no `{kind}` block"))
                .note(format!("start one with the line ```lisp {kind}"))),
            None => Ok(lesson),
        }
    }

    fn prose(&mut self, line: &str, is_after_gap: bool) {
        match line.starts_with('#').then(|| line.trim_start_matches(['#', ' '])) {
            Some(heading) => {
                self.title =
                    if self.title.is_empty() { heading.to_owned() } else { std::mem::take(&mut self.title) };
                self.page.add(Ink::STRONG, heading).plain('\n');
            }
            None if is_after_gap && line.trim().is_empty() => {}
            None => {
                self.page.plain(line).plain('\n');
            }
        }
    }
}
