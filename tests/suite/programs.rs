//! The one runner for scripts. Each states its own expected values, and must reach them however it runs.
//!
//! Directives, in comments:
//! - `;; on devices: check only`, with a reason: its expectations hold only for the reference's subgroups.
//! - `;; not in PTX: WHAT`: the PTX emitter must refuse it, by that name.
//! - `;; may lack: FEATURE`: a device may refuse it for that.
//! - `;; refused by: PASS, ...`: those passes must say that they cannot take it.
//! - `;; warns: TEXT`: it may give warnings that contain the text.
//! - `;; miscompiled by: DRIVER, ...`: those drivers are known to get it wrong.

use std::collections::BTreeSet;
use std::sync::Arc;

use sxir::device::{Api, Device, DeviceName, Devices, Done, Info, Job};
use sxir::grammar::print::{self, Style};
use sxir::grammar::target::{Environment, Format, Target};
use sxir::grammar::{Diagnostic, Global, Imm, Module, Op, Region, SourceId, Stage, Value, Word, syntax};
use sxir::interp::{Isa, Settings};
use sxir::passes::{PASSES, PIPELINES, Pass, Pipeline, Purpose};
use sxir::session::{Event, Mode, Options, Session, Status};

use crate::harness::{
    Suite, assemble_text, attempt, directive, hold, module, render, scripts, tests, text_of, verified,
};

const FOLDERS: [&str; 4] = ["examples", "tests/programs", "tests/passes", "tests/emit"];

pub fn add(suite: &mut Suite) {
    for path in FOLDERS.into_iter().flat_map(scripts) {
        let name = format!("programs::{}", path.with_extension("").display());
        let text: &'static str = text_of(&path).leak();
        suite.test(format!("{name}::cpu"), || on_the_interpreter(text));
        suite.test(format!("{name}::text"), || survives_as_text(text));
        suite.test(format!("{name}::passes"), || survives_each_pass(text));
        // A script that only checks gradients dispatches nothing that could be emitted.
        if text.contains("(kernel ") || text.contains("(expect") {
            suite.test(format!("{name}::spirv"), || is_valid_in_every_version(text));
        }

        let vulkan = vulkan_for(suite, text);
        for (ending, passes) in [("vulkan", None), ("optimised-on-vulkan", Some(Pipeline::standard()))] {
            suite.with(vulkan.clone(), format!("{name}::{ending}"), |device| {
                on_a_device(text, device, passes)
            });
        }
        if let Some(what) = directive(text, "not in PTX") {
            suite.test(format!("{name}::not-in-ptx"), move || is_refused_as_ptx(text, &what));
        } else {
            suite.with(("ptxas", suite.ptxas), format!("{name}::ptxas"), |()| assembles(text));
            suite.on_ptx(&name, |device| on_a_device(text, device, None));
        }
    }
    for path in scripts("examples") {
        let name = format!("programs::{}", path.with_extension("").display());
        let text: &'static str = text_of(&path).leak();
        suite.with(("vulkan", suite.vulkan.clone()), format!("{name}::every-version-on-vulkan"), |device| {
            runs_in_every_version(text, &device)
        });
    }
    suite.with(("vulkan", suite.vulkan.clone()), "programs::lowered-for-ptx-on-vulkan", |device| {
        for name in ["subgroups", "divergence", "maths", "narrow"] {
            on_a_device(
                &text_of(format!("tests/programs/{name}.sexp")),
                device.clone(),
                Some("for-ptx".parse().expect("the pipeline exists")),
            );
        }
    });
    let swiftshader = suite.drivers.iter().find(|device| is_driver(device, "SwiftShader")).cloned();
    for folder in FOLDERS {
        suite.with(
            ("SwiftShader", swiftshader.clone()),
            format!("programs::{folder}::swiftshader"),
            move |device| on_an_independent_driver(folder, &device),
        );
    }
    tests!(suite; every_operation_has_expected_values);
}

/// The first Vulkan device that is not known to miscompile a script, and what a test needs if there is none.
pub fn vulkan_for(suite: &Suite, text: &str) -> (&'static str, Option<Arc<dyn Device>>) {
    let need = if suite.vulkan.is_some() { "a driver that is not known to miscompile it" } else { "vulkan" };
    (need, suite.drivers.iter().find(|device| !miscompiles(device, text)).cloned())
}

pub fn miscompiles(device: &Arc<dyn Device>, text: &str) -> bool {
    directive(text, "miscompiled by")
        .is_some_and(|drivers| drivers.split(", ").any(|driver| is_driver(device, driver)))
}

/// Whether a device is SwiftShader, or lavapipe in a version such as "Mesa 22.3".
pub fn is_driver(device: &Arc<dyn Device>, name: &str) -> bool {
    let info = device.info();
    info.model.starts_with(name) || info.model.starts_with("llvmpipe") && info.driver.contains(name)
}

/// Returns all that was said, but for the warnings that the script's `;; warns:` line allows.
fn unexpected_diagnostics<'a>(text: &str, events: &'a [Event]) -> Vec<&'a Diagnostic> {
    let allowed = directive(text, "warns");
    let is_allowed = |said: &Diagnostic| {
        said.is_warning() && allowed.as_ref().is_some_and(|allowed| said.message.contains(allowed))
    };
    events.iter().flat_map(Event::diagnostics).filter(|said| !is_allowed(said)).collect()
}

fn on_the_interpreter(text: &str) {
    for (isa, fast) in Isa::available().into_iter().flat_map(|isa| [(isa, false), (isa, true)]) {
        let (_, events) = hold(
            text,
            Options { settings: Settings { isa, fast, ..Settings::default() }, ..Options::default() },
        );
        assert!(events.iter().any(|event| matches!(event, Event::Held)), "the script expects nothing");
        assert_eq!(unexpected_diagnostics(text, &events).first(), None, "a correct script has no warnings");
    }
}

fn survives_as_text(text: &str) {
    assert_eq!(
        syntax::format(text, SourceId::default()).expect("the script parses"),
        text,
        "the script is not as `sxir fmt` leaves it"
    );
    let session = verified(text);
    // A derivative has been through passes, which repeat names.
    round_trips(session.module(), !text.contains("(tangent "));
    for style in [Style::Nested, Style::Flat] {
        hold(
            &session.canonical("".as_ref(), style, false).expect("the module can be printed"),
            Options::default(),
        );
    }
}

/// Reading what is printed gives the same module, and printing that gives the same text. Where one value
/// would hide another of its name, as after inlining, the printer gives it a suffix.
#[track_caller]
pub fn round_trips(original: &Module, keeps_suffixes: bool) {
    for style in [Style::Nested, Style::Flat] {
        let text = print::module(original, style).expect("the module can be printed");
        let again = module(&text);
        let (before, after) = (dump(original, keeps_suffixes), dump(&again, keeps_suffixes));
        let difference = before.iter().zip(&after).find(|(before, after)| before != after);
        assert!(before == after, "{difference:#?}\nin\n{text}");
        assert_eq!(print::module(&again, style).expect("the module can be printed"), text);
        assert_eq!(
            syntax::format(&text, SourceId::default()).expect("the text parses"),
            text,
            "`fmt` disagrees with the printer"
        );
    }
}

/// Everything about a module but its spans and the numbering of its handles, without the help of the printer.
fn dump(module: &Module, with_suffixes: bool) -> Vec<String> {
    struct Dumper<'a> {
        module: &'a Module,
        body: &'a sxir::grammar::Body,
        with_suffixes: bool,
        seen: Vec<String>,
        lines: Vec<String>,
    }
    impl Dumper<'_> {
        fn handle(&mut self, handle: impl std::fmt::Debug, name: Option<&str>) -> String {
            let key = format!("{handle:?}");
            let number = self.seen.iter().position(|seen| *seen == key).unwrap_or_else(|| {
                self.seen.push(key);
                self.seen.len() - 1
            });
            format!(
                "#{number} {:?}",
                name.and_then(|name| if self.with_suffixes { Some(name) } else { name.split('.').next() })
            )
        }

        fn value(&mut self, value: Value) -> String {
            let (module, name) = (self.module, self.module.name_of(self.body, value));
            let what = match value {
                Value::Local(local) => self.handle(local, name),
                _ => format!("{name:?} {:?}", module.current(value).map(|literal| &literal.scalars)),
            };
            format!("{what}: {}", print::type_text(module, module.ty(self.body, value)))
        }

        fn region(&mut self, region: &Region) {
            let params: Vec<String> = region.params.iter().map(|&param| self.value(param.into())).collect();
            self.lines.push(format!("region {params:?}"));
            for inst in &region.insts {
                let imm = match &inst.imm {
                    Imm::Label(label) | Imm::Cases(label, _) => format!(
                        "{} {:?}",
                        self.handle(label, self.body.labels[*label].as_deref()),
                        inst.cases()
                    ),
                    Imm::Type(ty) => print::type_text(self.module, *ty),
                    Imm::Deref(ty, is_volatile) => {
                        format!("{} {is_volatile}", print::type_text(self.module, *ty))
                    }
                    Imm::Func(id) => self.module.funcs[*id].name.clone(),
                    other => format!("{other:?}"),
                };
                let values =
                    inst.operands.iter().copied().chain(inst.results.iter().map(|&result| result.into()));
                let values: Vec<String> = values.map(|value| self.value(value)).collect();
                self.lines.push(format!("{} {imm} {} {values:?}", inst.op, inst.floats));
                inst.regions.iter().for_each(|inner| self.region(inner));
            }
        }
    }
    let globals = module.globals.values().map(|global| {
        let initial = global.initial.map(|literal| &module.literal(literal).scalars);
        let Global {
            name,
            ty,
            binding,
            offset,
            aliased,
            zeroed,
            coherent,
            unshared,
            volatile,
            interface,
            attachment,
            initial: _,
            has_incoherent_accesses: _,
            is_pinned: _,
            span: _,
        } = global;
        let facts =
            (binding, offset, aliased, zeroed, coherent, unshared, volatile, interface, attachment, initial);
        format!("{name} {} {facts:?}", print::type_text(module, *ty))
    });
    let constants = module.constants.values().map(|constant| {
        format!("{} {:?} {:?}", constant.name, constant.spec_id, module.literal(constant.value).scalars)
    });
    let mut lines: Vec<String> = globals.chain(constants).collect();
    for (id, func) in module.funcs.iter() {
        let mut dumper =
            Dumper { module, body: &func.body, with_suffixes, seen: Vec::new(), lines: Vec::new() };
        dumper.region(&func.body.region);
        let entry = func
            .entry
            .as_ref()
            .map(|entry| (entry.stage, &entry.modes, &entry.export, module.workgroup_size(id)));
        lines.push(format!("{} {entry:?}", func.name));
        lines.extend(dumper.lines);
    }
    lines
}

pub fn survives_each_pass(text: &str) {
    let original = verified(text);
    // These mean nothing without an argument, rules or a target, and have tests of their own.
    let is_whole = |pass: &&Pass| {
        pass.purpose != Purpose::Differentiate && !["rules", "lower-operations"].contains(&pass.name())
    };
    let names = PASSES.iter().filter(is_whole).map(Pass::name).chain(PIPELINES.iter().map(|&(name, _)| name));
    for name in names.map(|name| if name == "lower-narrow" { "lower-words,lower-narrow" } else { name }) {
        let passes: Pipeline = name.parse().expect("the pass exists");
        if directive(text, "refused by")
            .is_some_and(|names| names.split(", ").any(|own| name.starts_with(own)))
        {
            let (events, said) = attempt(text, Options { passes: Some(passes), ..Options::default() });
            assert_eq!(Status::of(&events), Status::Unsupported, "{said}");
            continue;
        }
        let mut changed = original.module().clone();
        passes.run(&mut changed).unwrap_or_else(|error| panic!("{}", render([&error], original.sources())));
        if text.matches("(module").count() == 1 && dump(&changed, true) == dump(original.module(), true) {
            continue;
        }
        round_trips(&changed, false);
        let (session, events) = hold(
            text,
            Options {
                mode: Mode::Check,
                against: Some(Vec::new()),
                passes: Some(passes),
                ..Options::default()
            },
        );
        // Only a new way to compute a transcendental, or a new order for atomics, may change a bit.
        let said = unexpected_diagnostics(text, &events);
        assert!(
            said.is_empty() || ["lower-maths", "lower-atomics", "for-ptx"].contains(&name),
            "after `{name}`:\n{}",
            render(said, session.sources())
        );
    }
}

/// A script with no kernel has the kernels that its expressions become. They take the versions in turn.
fn is_valid_in_every_version(text: &str) {
    let session = dispatched(text);
    let mut modules: Vec<(&Module, u32)> = Vec::new();
    if session.module().kernels().next().is_some() {
        modules.extend((0..=6).map(|spirv| (session.module(), spirv)));
    } else {
        modules.extend(session.dispatches().map(|case| &*case.module).zip((0..=6).cycle()));
    }
    assert!(!modules.is_empty(), "the script has nothing to emit");
    for (module, spirv) in modules {
        let environment: Environment = format!("spv1.{spirv}").parse().expect("the version exists");
        match sxir::emit::spirv(module, &Target::spirv(environment)) {
            Ok(emitted) => assert_eq!(emitted.words[1], 0x1_0000 | spirv << 8),
            Err(error) => assert!(
                spirv < 3 && error.message.starts_with("subgroups need"),
                "{}",
                render([&error], session.sources())
            ),
        }
    }
}

/// A session that has evaluated a script, and kept every dispatch.
fn dispatched(text: &str) -> Session {
    let mut session = Session::new(Options::default());
    session.keep_history();
    let events = session.eval("script", text);
    assert_eq!(Status::of(&events), Status::Held);
    session
}

/// A device that passes each job through `change` on its way to another.
pub struct Wrapped<F> {
    pub info: Info,
    pub inner: Arc<dyn Device>,
    pub change: F,
}

impl<F: Fn(&mut Job) + Send + Sync> Device for Wrapped<F> {
    fn info(&self) -> &Info {
        &self.info
    }

    fn execute(&self, mut job: Job) -> Result<Done, Diagnostic> {
        (self.change)(&mut job);
        self.inner.execute(job)
    }
}

/// Options that run on `device` and check only it.
pub fn only(device: Arc<dyn Device>, mode: Mode) -> Options {
    let name = DeviceName::Driver(
        if device.info().target.format == Format::Ptx { Api::Cuda } else { Api::Vulkan },
        0,
    );
    Options {
        mode,
        on: name,
        against: Some(vec![name]),
        devices: Arc::new(Devices::of(&[device])),
        ..Options::default()
    }
}

fn is_refused_as_ptx(text: &str, what: &str) {
    let refusal = sxir::emit::ptx(&module(text)).map(drop).expect_err("PTX cannot say it");
    assert!(Status::from(&refusal) == Status::Unsupported && refusal.message.contains(what), "{refusal:?}");
}

/// Assembles all the PTX that the script sends to a device, its expressions' too.
fn assembles(text: &str) {
    let (inner, sent) =
        (Arc::new(crate::executor::Executor::new()), Arc::new(std::sync::Mutex::new(Vec::new())));
    let log = sent.clone();
    let change = move |job: &mut Job| {
        let sxir::device::Code::Ptx { text, .. } = &job.code else { panic!("the job is PTX") };
        log.lock().expect("nothing has panicked").push(text.clone());
    };
    let device = Arc::new(Wrapped { info: inner.info().clone(), inner, change });
    let (events, said) = attempt(text, only(device, Mode::Check));
    assert_eq!(Status::of(&without_excused_expectations(text, events)), Status::Held, "{said}");
    // They go as one module, since starting ptxas takes longer than most of them do.
    let sent = sent.lock().expect("nothing has panicked");
    let entries = sent.iter().enumerate().map(|(index, text)| {
        let (header, entry) = text.split_once(".visible .entry ").expect("the text has an entry");
        format!("{}.visible .entry n{index}_{entry}", if index == 0 { header } else { "" })
    });
    Some(entries.collect::<String>()).filter(|all| !all.is_empty()).inspect(|all| assemble_text(all));
}

/// Drops the expectations that a device has missed, if the script says that they hold only on the reference.
fn without_excused_expectations(text: &str, mut events: Vec<Event>) -> Vec<Event> {
    if directive(text, "on devices").is_some() {
        events.retain(|event| !matches!(event, Event::Unmet(_)));
    }
    events
}

pub fn on_a_device(text: &str, device: Arc<dyn Device>, passes: Option<Pipeline>) {
    let lacks = directive(text, "may lack");
    for mode in [Mode::Check, Mode::Run]
        .into_iter()
        .filter(|&mode| mode == Mode::Check || directive(text, "on devices").is_none())
    {
        let mut session = Session::new(Options { passes: passes.clone(), ..only(device.clone(), mode) });
        let events = without_excused_expectations(text, session.eval("script", text));
        let is_excused = |said: &&Diagnostic| {
            Status::from(*said) == Status::Unsupported
                && lacks.as_ref().is_some_and(|feature| said.message.contains(feature))
        };
        let said = Vec::from_iter(
            events.iter().flat_map(Event::diagnostics).filter(|said| !said.is_warning() && !is_excused(said)),
        );
        assert!(said.is_empty(), "\n{}", render(said, session.sources()));
    }
}

/// Checks a folder's scripts on a driver that shares no code with Mesa. It lacks many features, so it may refuse some scripts.
fn on_an_independent_driver(folder: &str, device: &Arc<dyn Device>) {
    let paths = scripts(folder);
    let mut judged = 0;
    let mut failures = String::new();
    for path in &paths {
        let text = text_of(path);
        if miscompiles(device, &text) {
            continue;
        }
        let (events, said) = attempt(&text, only(device.clone(), Mode::Check));
        match Status::of(&without_excused_expectations(&text, events)) {
            Status::Held => judged += 1,
            Status::Unsupported => {}
            _ => failures += &format!("{}:\n{said}", path.display()),
        }
    }
    assert!(failures.is_empty(), "{failures}");
    assert!(2 * judged >= paths.len(), "only {judged} of {} scripts were judged", paths.len());
}

fn runs_in_every_version(text: &str, device: &Arc<dyn Device>) {
    let Format::Spirv(newest) = device.info().target.format else { panic!("the device takes SPIR-V") };
    let module = module(text);
    let uses_subgroups = module.kernels().any(|kernel| module.uses_subgroups(kernel));
    for spirv in if uses_subgroups { 3 } else { 0 }..=Environment::vulkan(newest.vulkan).spirv {
        let target =
            Target { format: Format::Spirv(Environment { spirv, ..newest }), ..device.info().target.clone() };
        let older = Wrapped {
            info: Info { target, ..device.info().clone() },
            inner: device.clone(),
            change: |_: &mut Job| {},
        };
        hold(text, only(Arc::new(older), Mode::Run));
    }
}

/// The interpreter is the oracle elsewhere, so here each operation is held to values that it did not make.
fn every_operation_has_expected_values() {
    let mut used = BTreeSet::new();
    for path in scripts("tests/programs") {
        for case in dispatched(&text_of(path)).dispatches() {
            case.module.walk_reachable(case.kernel, |_, inst| {
                used.insert(inst.op);
            });
        }
    }
    // What only a graphics stage has cannot run, and nor can multisampled images. `shaders` has those.
    let runs = Op::ALL
        .iter()
        .filter(|&&op| op.stages().is_none_or(|own| own == [Stage::Compute]) && op != Op::ImageSamples);
    let missing = Vec::from_iter(runs.filter(|op| !used.contains(op)));
    assert!(missing.is_empty(), "no script in tests/programs dispatches {missing:?}");
}

pub fn mentions(text: &str, op: Op) -> bool {
    [' ', ')', '\n'].iter().any(|end| text.contains(&format!("({op}{end}")))
}
