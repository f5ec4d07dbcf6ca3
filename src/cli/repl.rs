//! The REPL. An entry is whole once its parentheses close, and an error in one loses nothing.

use std::io::{self, BufRead, IsTerminal};
use std::ops::ControlFlow;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Completer, Config, Editor, Helper, Highlighter, Hinter};
use sxir_grammar::syntax::lists_opened;
use sxir_grammar::{Diagnostic, limits};

use super::terminal::{self, Tally};
use crate::session::{Event, Options, Session, Status};

pub fn run(options: Options) -> Status {
    let is_attended = io::stdin().is_terminal();
    let mut repl =
        Repl { session: Session::new(Options { is_attended, ..options }), is_attended, worst: Status::Held };
    let ended = if repl.is_attended {
        repl.converse().map_err(|error| error.to_string())
    } else {
        repl.read_pipe().map_err(|error| error.to_string())
    };
    match ended {
        Err(error) => terminal::report(
            &Diagnostic::new(format!("cannot read the input: {error}")),
            repl.session.sources(),
        ),
        // A person has seen each error as it came. A program has only the exit code.
        Ok(()) if repl.is_attended => Status::Held,
        Ok(()) => repl.worst,
    }
}

#[derive(Completer, Helper, Highlighter, Hinter)]
struct Parentheses;

impl Validator for Parentheses {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if lists_opened(context.input()) > 0 {
            ValidationResult::Incomplete
        } else {
            ValidationResult::Valid(None)
        })
    }
}

struct Repl {
    session: Session,
    is_attended: bool,
    worst: Status,
}

impl Repl {
    fn converse(&mut self) -> rustyline::Result<()> {
        let config = Config::builder().auto_add_history(true).max_history_size(10_000)?.build();
        let mut editor: Editor<Parentheses, FileHistory> = Editor::with_config(config)?;
        editor.set_helper(Some(Parentheses));
        // The REPL works as well without a history, so a failure to keep one goes unsaid.
        let folder = dirs::state_dir().or_else(dirs::data_local_dir).map(|folder| folder.join("sxir"));
        let history = folder
            .filter(|folder| std::fs::create_dir_all(folder).is_ok())
            .map(|folder| folder.join("history"));
        history.iter().for_each(|file| drop(editor.load_history(file)));
        terminal::say(&format!(
            "sxir {}. Try (+ 1 2) or (help). Ctrl-D leaves.\n",
            env!("CARGO_PKG_VERSION")
        ));
        for number in 1.. {
            let entry = match editor.readline("sxir> ") {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => break,
                entry => entry?,
            };
            history.iter().for_each(|file| drop(editor.append_history(file)));
            if self.eval(&format!("<entry {number}>"), &entry, 1).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// rustyline would drop an entry that is still open at the end, so a pipe is read here.
    fn read_pipe(&mut self) -> io::Result<()> {
        let mut input = io::Read::take(io::stdin().lock(), limits::SOURCE_BYTES as u64 + 1);
        let (mut entry, mut open, mut first_line, mut lines) = (String::new(), 0, 1, 0);
        loop {
            let start = entry.len();
            let has_ended = input.read_line(&mut entry)? == 0;
            if input.limit() == 0 {
                return Err(io::Error::other(format!(
                    "it is longer than {} MiB",
                    limits::SOURCE_BYTES >> 20
                )));
            }
            (open, lines) = (open + lists_opened(&entry[start..]), lines + 1);
            // A comment on a line of its own waits for the form that it is about.
            let is_whole = open <= 0 && !entry[start..].trim_start().starts_with(';');
            if has_ended || is_whole {
                if self.eval("<stdin>", &std::mem::take(&mut entry), first_line).is_break() || has_ended {
                    return Ok(());
                }
                (open, first_line) = (0, lines + 1);
            }
        }
    }

    fn eval(&mut self, name: &str, text: &str, line: usize) -> ControlFlow<()> {
        let events = self.session.eval_at(name, text, line);
        self.worst = self.worst.max(Status::of(&events));
        for event in &events {
            for diagnostic in event.diagnostics() {
                terminal::report(diagnostic, self.session.sources());
            }
            match event {
                Event::Shown(text) | Event::Traced(text) => terminal::say(text),
                Event::Tested(rule, tested) => terminal::say(&format!("; `{rule}` is {tested}\n")),
                Event::Swept(rows, _) => terminal::say(&terminal::sweep(rows)),
                Event::Fired(counts) => terminal::say(&terminal::fired(counts)),
                Event::Noted(text) if self.is_attended => terminal::say(&format!("; {text}\n")),
                Event::Held if self.is_attended => terminal::say("; as expected\n"),
                _ => {}
            }
        }
        terminal::say(&Tally::of(&events).table(""));
        if events.iter().any(|event| matches!(event, Event::Quit)) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}
