//! The REPL. An entry is whole once its parentheses close, and an error in one loses nothing.

mod editor;
mod helper;
mod tokens;

use std::io::{self, BufRead, IsTerminal};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use helper::Helper;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use sxir_grammar::syntax::lists_opened;
use sxir_grammar::{Diagnostic, limits};

use super::arguments::Launch;
use super::launch;
use super::progress::MONITOR;
use super::terminal::{self, Tally};
use crate::files;
use crate::session::{Event, Mode, Options, Session, Status};

/// With a script, it starts with that evaluated, and its last dispatch paused.
pub fn run(options: Options, script: Option<(&Path, &Launch)>) -> Status {
    let is_attended = io::stdin().is_terminal();
    let session = Session::new(Options { is_attended, has_colour: terminal::has_colour(), ..options });
    let mut repl = Repl { session, is_attended, worst: Status::Held, draft: None, copies: 0 };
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
    if repl.session.is_unsaved() {
        repl.keep_a_copy("this session", Session::text);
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

/// Where the history and unsaved sessions are kept.
fn own_folder() -> Option<PathBuf> {
    let folder = dirs::state_dir().or_else(dirs::data_local_dir)?.join("sxir");
    std::fs::create_dir_all(&folder).ok().map(|()| folder)
}

struct Repl {
    session: Session,
    is_attended: bool,
    worst: Status,
    /// An edit that did not verify: the text that it began from, and what it had made of that.
    draft: Option<(String, String)>,
    copies: u32,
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
        let (history, mut motion) = (own_folder().map(|folder| folder.join("history")), "(step)".to_owned());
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

    /// For a person, who may not have meant to lose it.
    fn keep_a_copy(&mut self, what: &str, text: fn(&Session, &Path) -> Result<String, Diagnostic>) {
        if !self.is_attended {
            return;
        }
        self.copies += 1;
        let kept = own_folder()
            .ok_or_else(|| Diagnostic::new("there is no folder to keep a copy in"))
            .and_then(|folder| {
                let path = folder.join(format!("unsaved-{}-{}.sexp", std::process::id(), self.copies));
                files::write(&path, text(&self.session, &folder)?.as_bytes())
                    .map(|()| format!("there is a copy in `{}`", path.display()))
            });
        terminal::say(&format!("; {what} was not saved; {}\n", kept.unwrap_or_else(|error| error.message)));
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
        let events = self.session.eval_at(name, text, line);
        self.worst = self.worst.max(Status::of(&events));
        self.show(&events);
        for event in events {
            match event {
                Event::Edit(name, text) => self.edit(&name, text),
                Event::Abandoned => self.keep_a_copy("the session before this", Session::abandoned_text),
                Event::Quit => return ControlFlow::Break(()),
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn edit(&mut self, name: &str, text: String) {
        let draft = self.draft.take().filter(|(before, _)| *before == text).map(|(_, draft)| draft);
        let edited = match editor::edit(draft.as_ref().unwrap_or(&text)) {
            Ok(edited) if edited != text => edited,
            Ok(_) => return terminal::say("; nothing has changed\n"),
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
            self.draft = Some((text, edited));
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
