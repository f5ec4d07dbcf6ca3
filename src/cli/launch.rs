//! The steps that `--data` and its kin stand for, so that a shader runs with no script.

use std::fmt::{Display, Write};
use std::path::{Path, PathBuf};

use sxir_grammar::syntax::Doc;
use sxir_grammar::{Module, number};

use super::arguments::{Gradient, Launch};
use super::batch;
use crate::files;
use crate::formats::Format;
use crate::session::{Event, Mode, Options, Session, Status};

/// A step that a command stands for, as its words.
pub struct Step(Vec<String>);

impl Step {
    pub fn new(head: &str) -> Self {
        Self(vec![head.to_owned()])
    }

    pub fn word(mut self, words: impl IntoIterator<Item = impl Display>) -> Self {
        self.0.extend(words.into_iter().map(|word| word.to_string()));
        self
    }

    pub fn option(self, name: &str, value: Option<impl Display>) -> Self {
        self.word(value.map(|value| format!(":{name} {value}")))
    }

    pub fn save(self, path: Option<PathBuf>) -> Self {
        self.option("save", path.map(|path| string(&path.to_string_lossy())))
    }

    pub fn take(&self, session: &mut Session) -> Vec<Event> {
        session.eval("<command line>", &format!("({})", self.0.join(" ")))
    }
}

fn string(text: &str) -> String {
    Doc::string(text).one_line()
}

/// Some values as a script has them: a file's name becomes a series, and commas go.
pub fn values(written: &str) -> String {
    let path = Path::new(written);
    let starts_like_values = written.trim_start().starts_with(['(', ':']) || number::is_literal(written);
    let is_file = Format::of_name(path).is_some() || !starts_like_values && path.is_file();
    if is_file { format!("(file {})", string(written)) } else { written.replace(',', " ") }
}

/// Evaluates a file, and then the command line's own dispatch if it gives one, or the file is only a shader, or
/// something `must_run` and nothing has. If it `shows`, what that wrote is printed.
pub fn eval(
    session: &mut Session,
    path: &Path,
    launch: &Launch,
    mode: Mode,
    (must_run, shows): (bool, bool),
) -> Vec<Event> {
    let mut events = session.eval_file(path);
    let has_run = events.iter().any(Event::is_dispatch);
    let is_wanted = *launch != Launch::default()
        || session.is_bare_shader()
        || must_run && !has_run && session.module().entries().next().is_some();
    if is_wanted && mode != Mode::Verify && Status::of(&events) == Status::Held {
        events.extend(session.eval("<command line>", &steps(session.module(), launch, shows)));
        if launch.groups.is_empty() && Status::of(&events) == Status::Held {
            events.extend(session.warn_of_too_few_groups("--groups").map(Event::Said));
        }
    }
    for event in events.iter_mut().filter(|_| is_wanted) {
        if let Event::Said(error) = event
            && error.message.contains("has no data")
        {
            error.notes = vec!["give it some with `--data NAME=VALUES`, or have `sxir starter` write a script for the shader".to_owned()];
        }
    }
    events
}

pub fn gradient(Gradient { file, func, at, trips, against, limit, shaders }: &Gradient) -> Status {
    let mut session = Session::new(Options { import: shaders.options(), ..super::limited(limit) });
    let mut events = session.eval_file(file);
    if Status::of(&events) == Status::Held {
        events = Step::new("check-gradient")
            .word([func])
            .word(at)
            .option("trips", *trips)
            .option("against", against.as_ref())
            .take(&mut session);
    }
    batch::print_text(&files::name(file), &events, session.sources(), Mode::Verify);
    Status::of(&events)
}

fn steps(module: &Module, launch: &Launch, shows: bool) -> String {
    let mut text = String::new();

    for (name, value) in &launch.specialize {
        let _ = writeln!(text, "(specialize {name} {value})");
    }
    for (name, values) in &launch.data {
        let global =
            module.global_named(name.trim_start_matches("(pick ").split(' ').next().unwrap_or_default());
        let head = match global.map(|id| module.global_pointer(id)) {
            Some(pointer)
                if pointer.has_sampler() && values.starts_with(':') && !values.contains(":size") =>
            {
                "sampling"
            }
            Some(pointer) if pointer.handle().is_some() => "texels",
            _ => "data",
        };
        let _ = writeln!(text, "({head} {name} {})", self::values(values));
    }
    let groups = Vec::from_iter(launch.groups.iter().map(u32::to_string)).join(" ");
    text += &if groups.is_empty() { "(run)\n".to_owned() } else { format!("(run :groups ({groups}))\n") };
    for (name, path) in &launch.save {
        let _ = writeln!(text, "(save {name} {})", string(path));
    }
    let used = module.kernels().take(1).flat_map(|kernel| module.globals_used(kernel));
    for id in used.filter(|_| launch.save.is_empty() && shows) {
        let pointer = module.global_pointer(id);
        if pointer.space.is_host() && pointer.is_writable() && pointer.count.is_none() {
            let _ = writeln!(text, "(show {})", module.globals[id].name);
        }
    }
    text
}
