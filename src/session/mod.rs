//! Evaluates forms. A file and a REPL session are the same thing: definitions, which make a module, and
//! steps, which give it data, run it and look at the results.

mod access;
mod bounds;
mod coverage;
mod data;
mod debug;
mod define;
mod differences;
mod document;
mod edit;
mod elsewhere;
mod event;
mod evidence;
mod expect;
mod expression;
mod file;
mod fuzzing;
mod gradient;
pub mod help;
mod image;
mod import;
mod judge;
mod last;
mod learn;
mod optimise;
mod plan;
mod ranges;
mod run;
mod see;
mod series;
mod settings;
mod show;
mod starter;
mod steps;
mod store;
mod subgroup_size;
mod subject;
mod tolerance;
mod values;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use access::FileAccess;
use document::{Chunk, Document};
pub use event::{Event, Status};
pub use evidence::Evidence;
pub use optimise::Show;
pub use ranges::Legal;
pub use steps::STEPS;
use sxir_grammar::print::Style;
use sxir_grammar::syntax::{self, Form};
use sxir_grammar::target::Target;
use sxir_grammar::{Diagnostic, Floats, Module, Severity, SourceId, Sources, Span, limits, printable, read};
use sxir_interp::{Buffer, Monitor, Settings};
use sxir_passes::Pipeline;
use sxir_passes::rules::Rule;

use crate::check::Case;
use crate::device::{DeviceName, Devices};
use crate::files::Journal;
use crate::inspect::breakpoint::Breakpoint;
use crate::inspect::debugger::Debugger;
use crate::outside::{Returned, Tool};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Dispatches run on one device.
    #[default]
    Run,
    /// They run on the reference, and every one is judged.
    Check,
    /// Nothing runs, and no file is read or written: forms are only read and verified.
    Verify,
}

#[derive(Clone, Default)]
pub struct Options {
    pub mode: Mode,
    /// Where dispatches run.
    pub on: DeviceName,
    /// What a check judges, if not every device that there is.
    pub against: Option<Vec<DeviceName>>,
    /// What a module goes through before it runs. A check also judges them alone, or else `O`.
    pub passes: Option<Pipeline>,
    /// Rewrite rules, besides those that the session defines.
    pub rules: Vec<Rule>,
    /// What a module is lowered for after its passes.
    pub target: Option<Target>,
    /// What it then goes through.
    pub tools: Vec<Tool>,
    /// Whether a person is typing the entries, and so may name a tool.
    pub is_attended: bool,
    /// Folders that a script may write to, besides its own.
    pub writable: Vec<PathBuf>,
    /// Whether what is drawn will be seen in colour.
    pub has_colour: bool,
    /// Whether a check keeps what its devices gave, for a record; and whether a run sweeps each dispatch.
    pub records: bool,
    pub sweeps: bool,
    pub settings: Settings,
    pub devices: Arc<Devices>,
    /// How the shaders in the file that it is given are compiled.
    pub import: crate::import::Options,
}

#[derive(Default)]
pub struct Session {
    options: Options,
    sources: Sources,
    state: State,
    events: Vec<Event>,
    /// The folder of each file being evaluated, outermost first.
    folders: Vec<PathBuf>,
    /// Those files themselves, with their links resolved.
    running_files: Vec<PathBuf>,
    /// What the entry that is being evaluated may do to files.
    access: FileAccess,
    imported_files: Vec<PathBuf>,
    known_files: HashMap<PathBuf, file::KnownFile>,
    journal: RefCell<Option<Journal>>,
    /// Whether a `(check)` may yet ask for a dispatch's inputs, or a person for the data from before a fault.
    keeps_inputs: bool,
    keeps_history: bool,
    /// Whether the text that is being evaluated is known to have no `expect`.
    has_no_expectations: bool,
    rival: Option<judge::Rival>,
    replays: Vec<evidence::Replay>,
    /// How many first divergences have been looked for, each of which costs a device some runs.
    hunts: usize,
    /// What each command has made of each input, in this file or entry.
    returned: HashMap<(String, Vec<u8>), Result<Returned, Diagnostic>>,
    attempt: Option<run::Attempt>,
    /// The module as it was when anything last ran.
    last_run: Arc<Module>,
    /// While a dispatch is paused, with the names of its buffers.
    debugger: Option<(Debugger, Vec<String>)>,
    breakpoints: Vec<Breakpoint>,
    snapshots: edit::Snapshots,
    /// The edition of the document that a file has.
    saved: u64,
    lesson: Option<learn::Progress>,
}

struct State {
    document: Document,
    /// As it is now specialised.
    module: Arc<Module>,
    specialized: Vec<(String, Form)>,
    rules: Vec<Rule>,
    data: store::Store,
    /// The last kernel (or else the last expression) if inputs are kept, or every dispatch if history is.
    history: Vec<ranges::Past>,
    /// The expectations that have held since the first of those.
    held: Vec<expect::HeldExpectation>,
    /// Whether the step being taken has changed a buffer, in a session that keeps inputs.
    has_written: bool,
    is_bare_shader: bool,
}

impl Default for State {
    fn default() -> Self {
        Self {
            document: Document::default(),
            module: Arc::new(Module::new("main", Floats::Strict)),
            specialized: Vec::new(),
            rules: Vec::new(),
            data: store::Store::default(),
            history: Vec::new(),
            held: Vec::new(),
            has_written: false,
            is_bare_shader: false,
        }
    }
}

/// Why a form did nothing.
type Errors = Vec<Diagnostic>;

impl Session {
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    /// One that adds its texts to those of another.
    pub fn with_sources(options: Options, sources: Sources) -> Self {
        Self { options, sources, ..Self::default() }
    }

    /// The texts that diagnostics point into.
    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    /// The scripts, shaders and includes that have been read.
    pub(crate) fn files_read(&self) -> Vec<PathBuf> {
        self.sources.names().map(PathBuf::from).chain(self.imported_files.clone()).collect()
    }

    pub fn into_sources(self) -> Sources {
        self.sources
    }

    pub fn module(&self) -> &Module {
        &self.state.module
    }

    /// The last kernel's dispatch and its inputs, in a session that is given entries.
    pub fn last_dispatch(&self) -> Option<(&Case, &[Buffer])> {
        self.state.history.last().map(|last| (&last.case, &last.inputs[..]))
    }

    /// Every dispatch so far, in a session that [keeps its history](Session::keep_history).
    pub fn dispatches(&self) -> impl Iterator<Item = &Case> {
        self.state.history.iter().map(|past| &past.case)
    }

    /// The last kernel or call of a function, whichever came later, and its inputs.
    pub(crate) fn last_attempt(&self) -> Option<(&Case, &[Buffer])> {
        self.attempt.as_ref().map(|attempt| (&attempt.case, &attempt.inputs[..]))
    }

    /// Evaluates text that more may follow, as at the REPL. A form that fails changes nothing.
    pub fn eval(&mut self, name: &str, text: &str) -> Vec<Event> {
        self.eval_with(FileAccess::Anywhere, name, text, 1)
    }

    /// The same, for text that someone else may have written. It starts on `line` of its stream.
    pub fn eval_with(&mut self, access: FileAccess, name: &str, text: &str, line: usize) -> Vec<Event> {
        self.keeps_inputs = true;
        // The tool may have been edited since.
        self.returned.clear();
        let source = self.sources.add_part(name, text, line);
        self.access = access;
        self.eval_source(source);
        self.access = FileAccess::default();
        std::mem::take(&mut self.events)
    }

    /// Evaluates a file to its end, or to its first error or fault. Paths in it start from its folder.
    pub fn eval_file(&mut self, path: &Path) -> Vec<Event> {
        let errors = self.load(path, &self.options.import.clone()).err().unwrap_or_default();
        self.events.extend(errors.into_iter().map(Event::Said));
        std::mem::take(&mut self.events)
    }

    /// Whether all that has been evaluated is a shader, with no steps.
    pub fn is_bare_shader(&self) -> bool {
        self.state.is_bare_shader
    }

    /// All that has been evaluated, as its author wrote it, for a file in `folder`.
    pub fn text(&self, folder: &Path) -> Result<String, Diagnostic> {
        self.state.document.as_written(folder)
    }

    /// All that has been evaluated as the text of a file in `folder`, with each module printed afresh.
    /// With `lines`, each statement is headed by the line that it came from.
    pub fn canonical(&self, folder: &Path, style: Style, lines: bool) -> Result<String, Diagnostic> {
        let starts = RefCell::new(HashMap::<SourceId, Vec<Span>>::new());
        let annotate = |span: Span| {
            let (sources, mut starts) =
                (Some(&self.sources).filter(|_| lines && span != Span::default())?, starts.borrow_mut());
            let lines = starts
                .entry(span.source)
                .or_insert_with(|| crate::import::spirv::lines(sources, sources.whole(span.source)));
            let line = lines.partition_point(|line| line.start <= span.start).checked_sub(1)?;
            let name = Path::new(sources.name(span.source)).file_name()?.to_string_lossy();
            let text = String::from_iter(sources.slice(lines[line]).chars().take(72));
            Some(printable(format!("{name}:{}: {text}", line + 1).trim_end()).replace('\n', " "))
        };
        self.state.document.canonical(folder, style, &annotate)
    }

    fn eval_source(&mut self, source: SourceId) {
        let text = self.sources.text(source);
        let parsed = match syntax::parse(text, source) {
            Ok(parsed) => parsed,
            Err(error) => return self.events.push(Event::Said(error)),
        };
        // Among other forms, a bare number is more likely data in the wrong place than something to print.
        if let Some(stray) =
            parsed.forms.iter().find(|form| form.as_literal().is_some() && parsed.forms.len() > 1)
        {
            let error = stray
                .unwanted("a form in parentheses")
                .note("an operation goes first inside them, as in `(+ 1 2)`");
            return self.events.push(Event::Said(error));
        }
        let is_file = !self.folders.is_empty();
        let docs = syntax::format_forms(text, &parsed);
        if is_file && parsed.forms.is_empty() {
            return self.state.document.push_comments(docs);
        }
        let chunks = Chunk::split(docs);
        self.keeps_inputs |= parsed.forms.iter().any(|form| {
            matches!(form.head(), Some("check" | "sweep" | "range" | "open"))
                || steps::workbench_step(form).is_some()
        });

        let is_outermost = self.folders.len() <= 1;
        let may_expect = |form: &Form| matches!(form.head(), Some("expect" | "open"));
        self.has_no_expectations = is_file && is_outermost && !parsed.forms.iter().any(may_expect);

        let mut forms = parsed.forms.into_iter().zip(chunks).peekable();
        while let Some((form, chunk)) = forms.next() {
            let span = form.span;
            let first_event = self.events.len();
            let before = self.snapshot(&form);
            let version = self.state.document.version;
            let mut group = vec![(form, chunk)];
            // Definitions that stand together are read together, so they may use one another.
            if is_definition(&group[0].0) {
                group.extend(std::iter::from_fn(|| forms.next_if(|(form, _)| is_definition(form))));
            }
            let done = self.eval_group(group);
            self.remember(before);
            let mut errors = done.err().unwrap_or_default();
            // Whatever was being worked out has been cut short, and would only mislead.
            if self.is_stopped() {
                self.events.truncate(first_event);
                errors = Monitor::interruption().into();
            }
            let goes_on = errors.is_empty() && !self.events[first_event..].iter().any(Event::ends_script);
            self.events.extend(errors.into_iter().map(|error| Event::Said(error.or_at(span))));
            if !goes_on {
                if is_file {
                    let is_recorded = self.state.document.version != version;
                    self.keep_unevaluated(span, is_recorded);
                }
                return;
            }
        }
    }

    /// Evaluates one form, or several definitions.
    fn eval_group(&mut self, mut group: Vec<(Form, Chunk)>) -> Result<(), Errors> {
        if is_definition(&group[0].0) {
            return self.define(group);
        }
        let (form, chunk) = group.remove(0);
        match form.head() {
            Some("module") => self.start_module(form, chunk),
            Some("import") => {
                let written = form.tail().first().and_then(Form::as_string);
                self.imported_files.extend(written.map(|written| self.path(written)));
                self.import(&form, chunk)
            }
            _ => self.take_step(&form, chunk),
        }
    }

    /// Keeps the text of a file from the form that stopped it onwards, so that saving the session loses nothing.
    fn keep_unevaluated(&mut self, stopped_at: Span, is_recorded: bool) {
        // Evaluation consumes its forms. Parsing again here saves a copy of every form that succeeds.
        let text = self.sources.text(stopped_at.source);
        let parsed = syntax::parse(text, stopped_at.source).expect("the text has been parsed before");
        let chunks = Chunk::split(syntax::format_forms(text, &parsed));
        let first = if is_recorded { stopped_at.end } else { stopped_at.start };
        for (form, chunk) in parsed.forms.iter().zip(chunks) {
            if form.span.start >= first {
                self.record(form, chunk);
            }
        }
    }

    /// Evaluates a step, and keeps it if it is a file's, or if the script that `save` writes would need it.
    fn take_step(&mut self, form: &Form, chunk: Chunk) -> Result<(), Errors> {
        let first_event = self.events.len();
        self.state.has_written = false;
        let constant = match (form.head(), form.tail()) {
            (Some("let"), [name, value]) => self.constant_for(name, value).map(Some),
            _ => self.step(form).map(|()| None),
        };
        let held = constant.is_ok() && Status::of(&self.events[first_event..]) == Status::Held;
        let is_needed = self.state.has_written || held && steps::is_worth_saving(form);
        if !steps::starts_afresh(form) && (is_needed || !self.folders.is_empty()) {
            self.record(form, chunk);
        }
        constant?.map_or(Ok(()), |constant| self.define(vec![constant]))
    }

    fn record(&mut self, form: &Form, chunk: Chunk) {
        let folder = self.path("");
        self.state.document.push_step(form, chunk, folder);
    }

    /// Says how an expectation came out. The script goes on, until more failures would only bury the first.
    fn expectation(&mut self, failure: Option<Diagnostic>) -> Result<(), Errors> {
        let is_failure = |event: &&Event| matches!(event, Event::Unmet(_));
        if failure.is_some() && self.events.iter().filter(is_failure).count() >= limits::ERRORS {
            return Err(Diagnostic::new(format!("stopped after {} failed expectations", limits::ERRORS))
                .severity(Severity::Failure)
                .into());
        }
        self.events
            .push(failure.map_or(Event::Held, |failure| Event::Unmet(failure.severity(Severity::Failure))));
        Ok(())
    }
}

fn is_definition(form: &Form) -> bool {
    read::Syntax::find(read::DEFINITIONS, form.head().unwrap_or_default()).is_some()
}
