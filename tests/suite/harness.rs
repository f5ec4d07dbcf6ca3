//! The list of tests, the tools that they need, and what they all do with a session.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};
use miette::GraphicalTheme;
use sxir::device::{Api, Device, Devices, WorkerOptions};
use sxir::grammar::{Diagnostic, Module, Report, Sources};
use sxir::session::{Event, Mode, Options, Session, Status};

use crate::skipped::Skipped;

pub const SXIR: &str = env!("CARGO_BIN_EXE_sxir");

/// What no script can install. Tests that need these are skipped even in CI.
const HARDWARE: [&str; 2] = ["cuda", "AVX2 without AVX-512"];

/// Adds a test for each function named, under its module's name.
macro_rules! tests {
    ($suite:expr; $($test:ident),* $(,)?) => {
        $($suite.test(concat!(module_path!(), "::", stringify!($test)).trim_start_matches("suite::"), $test);)*
    };
}
pub(crate) use tests;

pub struct Suite {
    trials: Vec<Trial>,
    skipped: Skipped,
    /// The first Vulkan device; and the same under the validation layer, which tests prefer.
    pub vulkan: Option<Arc<dyn Device>>,
    pub validated: Option<Arc<dyn Device>>,
    /// That device, and the first of each driver whose manifest is listed in `SXIR_TEST_DRIVERS`.
    pub drivers: Vec<Arc<dyn Device>>,
    pub cuda: Option<Arc<dyn Device>>,
    pub ptxas: Option<()>,
    pub glslang: Option<()>,
    pub slangc: Option<()>,
    pub spirv_opt: Option<()>,
}

impl Suite {
    pub fn new() -> Self {
        let options = WorkerOptions { program: SXIR.into(), ..WorkerOptions::default() };
        let validating = WorkerOptions { validate: true, ..options.clone() };
        let validated = first_device(Api::Vulkan, validating);
        let vulkan = validated.clone().or_else(|| first_device(Api::Vulkan, options.clone()));

        let mut drivers = Vec::from_iter(vulkan.clone());
        let manifests = std::env::var_os("SXIR_TEST_DRIVERS").unwrap_or_default();
        for manifest in std::env::split_paths(&manifests).filter(|manifest| manifest.is_file()) {
            let variables = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"];
            let environment = variables.map(|name| (name.to_owned(), manifest.display().to_string())).into();
            drivers.extend(first_device(Api::Vulkan, WorkerOptions { environment, ..options.clone() }));
        }
        Self {
            trials: Vec::new(),
            skipped: Skipped::default(),
            vulkan,
            validated,
            drivers,
            cuda: first_device(Api::Cuda, options),
            ptxas: on_path("ptxas"),
            glslang: on_path("glslang").or(on_path("glslangValidator")),
            slangc: on_path("slangc"),
            spirv_opt: on_path("spirv-opt"),
        }
    }

    pub fn test(&mut self, name: impl Into<String>, test: impl FnOnce() + Send + 'static) {
        self.trials.push(Trial::test(name, move || {
            let thread = std::thread::Builder::new()
                .stack_size(sxir::STACK_BYTES)
                .spawn(test)
                .expect("a thread can be started");
            thread
                .join()
                .map_err(|panic| panic.downcast_ref::<String>().map_or("it panicked", String::as_str).into())
        }));
    }

    /// A test that needs something which may not be here.
    pub fn with<T: Send + 'static>(
        &mut self,
        (tool, found): (&'static str, Option<T>),
        name: impl Into<String>,
        test: impl FnOnce(T) + Send + 'static,
    ) {
        let Some(found) = found else {
            let is_required = std::env::var_os("SXIR_REQUIRE_TOOLS").is_some() && !HARDWARE.contains(&tool);
            if !is_required {
                self.skipped.add(tool);
            }
            let missing =
                Trial::test(name, move || Err(format!("this needs {tool}, which is not here").into()));
            return self
                .trials
                .push(missing.with_kind(format!("needs {tool}")).with_ignored_flag(!is_required));
        };
        self.test(name, move || test(found));
    }

    /// The same test on Vulkan, on the PTX executor, and on CUDA.
    pub fn on_devices(&mut self, name: &str, test: impl Fn(Arc<dyn Device>) + Clone + Send + 'static) {
        self.with(("vulkan", self.vulkan.clone()), format!("{name}::vulkan"), test.clone());
        self.on_ptx(name, test);
    }

    pub fn on_ptx(&mut self, name: &str, test: impl Fn(Arc<dyn Device>) + Clone + Send + 'static) {
        self.with(("cuda", self.cuda.clone()), format!("{name}::cuda"), test.clone());
        self.test(format!("{name}::ptx-executor"), move || test(Arc::new(crate::executor::Executor::new())));
    }

    pub fn run(self) {
        let arguments = Arguments::from_args();
        if arguments.filter.is_none() && !arguments.list {
            self.skipped.leave_note();
        }
        libtest_mimic::run(&arguments, self.trials).exit();
    }
}

fn first_device(api: Api, options: WorkerOptions) -> Option<Arc<dyn Device>> {
    Devices::new(options).of_api(api).ok().map(|found| found[0].clone())
}

fn on_path(program: &str) -> Option<()> {
    which::which(program).ok().map(drop)
}

/// The .sexp files in a folder of the project.
pub fn scripts(folder: &str) -> Vec<PathBuf> {
    files(folder, &["sexp"])
}

pub fn files(folder: &str, endings: &[&str]) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder)
        .expect("the folder exists")
        .map(|entry| entry.expect("the folder can be read").path());
    let mut paths: Vec<PathBuf> = entries
        .filter(|path| path.extension().is_some_and(|own| endings.iter().any(|ending| own == *ending)))
        .collect();
    assert!(!paths.is_empty(), "{folder} has no such files");
    paths.sort();
    paths
}

pub fn text_of(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).expect("the file can be read")
}

/// What follows `;; name:` at the start of a line, or `# name:` in an Amber script.
pub fn directive(text: &str, name: &str) -> Option<String> {
    text.lines().find_map(|line| {
        Some(
            line.strip_prefix(";; ")
                .or(line.strip_prefix("# "))?
                .strip_prefix(name)?
                .strip_prefix(':')?
                .trim()
                .to_owned(),
        )
    })
}

pub fn render<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>, sources: &Sources) -> String {
    let rendered = diagnostics
        .into_iter()
        .map(|diagnostic| Report::new(diagnostic, sources).render(GraphicalTheme::unicode_nocolor()));
    rendered
        .flat_map(|text| {
            Vec::from_iter(text.lines().chain([""]).map(|line| format!("{}\n", line.trim_end())))
        })
        .collect()
}

/// Evaluates a script, and gives its events with all that they say.
pub fn attempt(text: &str, options: Options) -> (Vec<Event>, String) {
    let mut session = Session::new(options);
    let events = session.eval("script", text);
    let said = render(events.iter().flat_map(Event::diagnostics), session.sources());
    (events, said)
}

/// Evaluates a script in which everything must hold.
#[track_caller]
pub fn hold(text: &str, options: Options) -> (Session, Vec<Event>) {
    let mut session = Session::new(options);
    let events = session.eval("script", text);
    assert!(
        Status::of(&events) == Status::Held,
        "\n{}",
        render(events.iter().flat_map(Event::diagnostics), session.sources())
    );
    (session, events)
}

/// The same for a file of any kind.
#[track_caller]
pub fn hold_file(path: impl AsRef<Path>, options: Options) -> (Session, Vec<Event>) {
    let mut session = Session::new(options);
    let events = session.eval_file(path.as_ref());
    let said = Vec::from_iter(events.iter().flat_map(Event::diagnostics));
    assert!(Status::of(&events) == Status::Held, "\n{}", render(said, session.sources()));
    (session, events)
}

#[track_caller]
pub fn verified(text: &str) -> Session {
    hold(text, Options { mode: Mode::Verify, ..Options::default() }).0
}

#[track_caller]
pub fn module(text: &str) -> Module {
    verified(text).module().clone()
}

#[track_caller]
pub fn assemble(module: &Module) {
    let text = sxir::emit::ptx(module).expect("the module can be emitted").text;
    assemble_text(&text);
}

pub fn assemble_text(text: &str) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let mut command = Command::new("ptxas");
    command
        .args(["-arch", "sm_75", "-O0", "--warning-as-error", "-", "-o"])
        .arg(folder.path().join("kernel.cubin"));
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("ptxas starts");
    child
        .stdin
        .take()
        .expect("its input is piped")
        .write_all(text.as_bytes())
        .expect("ptxas reads its input");
    let output = child.wait_with_output().expect("ptxas ends");
    assert!(output.status.success(), "{}\n{text}", String::from_utf8_lossy(&output.stderr));
}

/// A session that is given one entry after another.
#[derive(Default)]
pub struct Talk(pub Session);

impl Talk {
    #[track_caller]
    pub fn after(text: &str) -> Self {
        Self(hold(text, Options::default()).0)
    }

    /// All that comes of an entry, as a terminal with no colours would have it.
    pub fn ask(&mut self, entry: &str) -> String {
        let events = self.0.eval("entry", entry);
        let each = events.iter().map(|event| match event {
            Event::Shown(text) => text.clone(),
            Event::Drawn(drawing) | Event::Traced(drawing) => drawing.to_string(),
            _ => render(event.diagnostics(), self.0.sources()),
        });
        each.collect()
    }

    #[track_caller]
    pub fn expect(&mut self, entry: &str, parts: &[&str]) -> String {
        let answer = self.ask(entry);
        assert!(
            parts.iter().all(|part| answer.contains(part)),
            "{entry} should say {parts:?}, and says:\n{answer}"
        );
        answer
    }
}
