//! The REPL. An entry is whole once its parentheses close, and an error in one loses nothing.

mod editor;
mod helper;
mod recovery;
mod tokens;

use std::io::{self, BufRead, IsTerminal};
use std::ops::ControlFlow;
use std::path::Path;

use helper::Helper;
use recovery::{RecoveryFile, state_folder};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use sxir_grammar::syntax::lists_opened;
use sxir_grammar::{Diagnostic, limits};

use super::arguments::Launch;
use super::launch;
use super::progress::MONITOR;
use super::terminal::{self, Tally};
use crate::session::{Event, FileAccess, Mode, Options, Session, Status};

/// With a script, it starts with that evaluated, and its last dispatch paused.
pub fn run(options: Options, script: Option<(&Path, &Launch)>) -> Status {
    let is_attended = io::stdin().is_terminal();
    let session = Session::new(Options { is_attended, has_colour: terminal::has_colour(), ..options });
    let mut repl = Repl {
        session,
        is_attended,
        worst: Status::Held,
        draft: None,
        session_copy: RecoveryFile::default(),
        draft_copy: RecoveryFile::default(),
    };
    if is_attended {
        let _ = ctrlc::set_handler(|| MONITOR.set_stopped(true));
    }
    if let Some((path, launch)) = script
        && let status @ (Status::BadInput | Status::Unsupported | Status::Internal) = repl.debug(path, launch)
    {
        return status;
    }
    let ended = if is_attended {
        repl.converse().map_err(|error| error.to_string())
    } else {
        repl.read_pipe().map_err(|error| error.to_string())
    };
    // After a hang-up nobody would read this, so the next start announces the copies instead.
    if ended.is_ok() && io::stdin().is_terminal() {
        announce("this session was not saved", repl.session_copy.release().as_deref());
        announce("an edit was never finished", repl.draft_copy.release().as_deref());
    }
    match ended {
        Err(error) => terminal::report(
            &Diagnostic::new(format!("cannot read the input: {error}")),
            repl.session.sources(),
        ),
        // A person has seen each error as it came. A program has only the exit code.
        Ok(()) if is_attended => Status::Held,
        Ok(()) => repl.worst,
    }
}

fn announce(what: &str, copy: Option<&Path>) {
    if let Some(path) = copy {
        terminal::say(&format!("; {what}; there is a copy in `{}`\n", path.display()));
    }
}

fn warn_if_not_kept(kept: Result<(), Diagnostic>) {
    if let Err(error) = kept {
        terminal::say(&format!("; no copy of your unsaved work is being kept: {}\n", error.message));
    }
}

struct Repl {
    session: Session,
    is_attended: bool,
    worst: Status,
    /// An edit that did not verify: the text that it began from, and what it had made of that.
    draft: Option<(String, String)>,
    session_copy: RecoveryFile,
    draft_copy: RecoveryFile,
}

impl Repl {
    fn debug(&mut self, path: &Path, launch: &Launch) -> Status {
        self.session.keep_inputs();
        let mut events = launch::eval(&mut self.session, path, launch, Mode::Run, (true, false));
        self.session.mark_saved();
        events.retain(|event| !event.diagnostics().is_empty());
        if matches!(Status::of(&events), Status::Held | Status::Failed) {
            events.extend(self.session.eval("<command line>", "(debug)"));
        }
        self.show(&events);
        Status::of(&events)
    }

    fn converse(&mut self) -> rustyline::Result<()> {
        let config = Config::builder()
            .auto_add_history(true)
            .completion_type(CompletionType::List)
            .max_history_size(10_000)?
            .build();
        let mut editor: Editor<Helper, FileHistory> = Editor::with_config(config)?;
        // The REPL works as well without a history, so a failure to keep one goes unsaid.
        let (history, mut motion) =
            (state_folder().map(|folder| folder.join("history")), "(step)".to_owned());
        history.iter().for_each(|file| drop(editor.load_history(file)));
        terminal::say(&match self.session.is_paused() {
            true => {
                "Try (step), (back), (lanes) or any expression. (help) lists the rest, and Ctrl-D leaves.\n"
                    .to_owned()
            }
            false => format!(
                "sxir {}. Try (+ 1 2), (help) or (lesson). Tab completes, and Ctrl-D leaves.\n",
                env!("CARGO_PKG_VERSION")
            ),
        });
        for orphan in recovery::take_orphans() {
            announce("an earlier session ended with unsaved work", Some(&orphan));
        }
        for number in 1.. {
            editor.set_helper(Some(Helper::new(self.session.names(), terminal::has_colour())));
            let mut entry = match editor.readline(if self.session.is_paused() { "debug> " } else { "sxir> " })
            {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => break,
                entry => entry?,
            };
            history.iter().for_each(|file| drop(editor.append_history(file)));
            // While paused, an empty line moves the same way again.
            match entry.trim().split([' ', ')']).next().unwrap_or_default() {
                "(step" | "(next" | "(finish" | "(back" | "(continue" | "(rewind"
                    if entry.matches('(').count() == 1 =>
                {
                    motion = entry.clone()
                }
                "(debug" | "(writer" => motion = "(step)".to_owned(),
                _ if entry.trim().is_empty() && self.session.is_paused() => entry = motion.clone(),
                _ => {}
            }
            if self.eval(&format!("<entry {number}>"), &entry, 1).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Brings the copy of the session up to date. A program that pipes its entries in has them already.
    fn update_copy(&mut self) {
        if self.is_attended && self.session.is_unsaved() {
            warn_if_not_kept(self.session_copy.update(|folder| self.session.text(folder)));
        } else {
            self.session_copy.discard();
        }
    }

    /// Keeps a session that another has just replaced.
    fn keep_abandoned(&mut self) {
        if self.is_attended {
            warn_if_not_kept(self.session_copy.update(|folder| self.session.abandoned_text(folder)));
            announce("the session before this was not saved", self.session_copy.release().as_deref());
        }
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
        MONITOR.set_stopped(false);
        // What is piped in is a script like any other, and may come from anyone.
        let access = if self.is_attended { FileAccess::Anywhere } else { FileAccess::OwnFolder };
        let version = self.session.version();
        let events = self.session.eval_with(access, name, text, line);
        self.worst = self.worst.max(Status::of(&events));
        self.show(&events);
        let mut flow = ControlFlow::Continue(());
        for event in events {
            match event {
                Event::Edit(name, text) => self.edit(&name, text),
                Event::Abandoned => self.keep_abandoned(),
                Event::Quit => flow = ControlFlow::Break(()),
                _ => {}
            }
        }
        if self.session.version() != version || !self.session.is_unsaved() {
            self.update_copy();
        }
        flow
    }

    fn edit(&mut self, name: &str, text: String) {
        let draft = self.draft.take().filter(|(before, _)| *before == text).map(|(_, draft)| draft);
        if draft.is_none() {
            announce("an earlier edit was never finished", self.draft_copy.release().as_deref());
        }
        let edited = match editor::edit(draft.as_ref().unwrap_or(&text)) {
            Ok(edited) if edited != text => edited,
            Ok(_) => {
                self.draft_copy.discard();
                return terminal::say("; nothing has changed\n");
            }
            Err(error) => {
                terminal::report(&error, self.session.sources());
                return self.draft = draft.map(|draft| (text, draft));
            }
        };
        MONITOR.set_stopped(false);
        let events = self.session.eval(&format!("<edit of {name}>"), &edited);
        self.show(&events);
        if Status::of(&events) == Status::BadInput {
            terminal::say("; the module is as it was, and the same `edit` goes back to your draft\n");
            warn_if_not_kept(self.draft_copy.update(|_| Ok(edited.clone())));
            self.draft = Some((text, edited));
        } else {
            self.draft_copy.discard();
        }
    }

    fn show(&self, events: &[Event]) {
        for event in events {
            for diagnostic in event.diagnostics() {
                terminal::report(diagnostic, self.session.sources());
            }
            match event {
                Event::Fired(counts) => terminal::say(&terminal::fired(counts)),
                Event::Noted(text) if self.is_attended => terminal::say(&format!("; {text}\n")),
                Event::Held if self.is_attended => terminal::say("; as expected\n"),
                _ => terminal::show(event),
            }
        }
        terminal::say(&Tally::of(events).table(""));
    }
}
