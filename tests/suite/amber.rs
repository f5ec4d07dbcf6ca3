//! Amber scripts run as they are, and as the .sexp scripts that they become.

use std::path::Path;
use std::sync::Arc;

use sxir::device::Device;
use sxir::grammar::print::Style;
use sxir::session::{Event, Mode, Options, Session, Status};

use crate::cli::Folder;
use crate::harness::{Suite, files, hold, hold_file, text_of};
use crate::programs::{only, vulkan_for};

pub fn add(suite: &mut Suite) {
    let glslang = ("glslang", suite.glslang);
    for path in files("tests/amber", &["amber", "vkscript"]) {
        let name = format!("amber::{}", path.with_extension("").display());
        let text = text_of(&path);
        let path = &*path.leak();
        let has_glsl = text.contains(" GLSL") || text.contains("[compute shader]");
        let compiler = if has_glsl { suite.glslang } else { Some(()) };
        suite.with(("glslang", compiler), format!("{name}::cpu"), |()| holds_on_the_reference(path));
        on_devices(suite, &name, compiler, &text, |device| agrees(path, device));
    }
    for path in files("tests/amber/faults", &["amber"]) {
        suite.with(glslang, format!("amber::{}", path.with_extension("").display()), move |()| {
            is_at_fault(&path)
        });
    }
    suite.with(glslang, "amber::mistakes_are_located", |()| mistakes_are_located());
    suite.with(glslang, "amber::how_a_script_is_saved_changes_nothing", |()| {
        how_a_script_is_saved_changes_nothing()
    });
    let lavapipe = suite.vulkan.clone().filter(|device| device.info().driver.contains("Mesa 26.2"));
    suite.with(
        ("lavapipe 26.2", lavapipe),
        "amber::the_authors_bytes_are_judged_apart",
        the_authors_bytes_are_judged_apart,
    );
}

/// Adds a test of a file's `text` on Vulkan, and on the PTX executor and CUDA unless it has an Amber image. Each is skipped if there is no `compiler`.
pub fn on_devices(
    suite: &mut Suite,
    name: &str,
    compiler: Option<()>,
    text: &str,
    test: impl Fn(Arc<dyn Device>) + Clone + Send + 'static,
) {
    let mut devices = vec![("vulkan", vulkan_for(suite, text))];
    if !text.contains("IMAGE") {
        devices.push(("cuda", ("cuda", suite.cuda.clone())));
        devices.push(("ptx-executor", ("nothing", Some(Arc::new(crate::executor::Executor::new())))));
    }
    for (api, (need, device)) in devices {
        let needed = if device.is_some() && compiler.is_none() { ("glslang", None) } else { (need, device) };
        suite.with(needed, format!("{name}::{api}"), test.clone());
    }
}

fn holds_on_the_reference(path: &Path) {
    let (session, events) =
        hold_file(path, Options { mode: Mode::Check, against: Some(Vec::new()), ..Options::default() });
    assert_eq!(events.iter().flat_map(Event::diagnostics).next(), None, "a correct script has no warnings");
    let held = |events: &[Event]| events.iter().filter(|event| matches!(event, Event::Held)).count();
    let stated =
        text_of(path).lines().filter(|line| line.starts_with("EXPECT") || line.starts_with("probe")).count();
    assert!(stated > 0, "the script expects nothing");
    assert_eq!(held(&events), stated);

    let text = session.canonical("".as_ref(), Style::Nested, false).expect("it can be printed");
    assert_eq!(held(&hold(&text, Options::default()).1), stated);
}

fn agrees(path: &Path, device: Arc<dyn Device>) {
    hold_file(path, only(device.clone(), Mode::Check));
    hold_file(path, only(device, Mode::Run));
}

/// The file's name starts with the fault's code, and its line is marked.
fn is_at_fault(path: &Path) {
    let ran = Folder::new().piped("run - --json", &text_of(path));
    let report: serde_json::Value = serde_json::from_str(&ran.out).expect("the report is JSON");
    let (fault, text) = (&report["faults"][0], text_of(path));
    let code = path.file_name().and_then(|name| name.to_str()?.split("--").next());
    assert_eq!(fault["code"].as_str().and_then(|code| code.strip_prefix("fault::")), code);
    let is_marked = |line: &serde_json::Value| {
        text.lines().zip(1..).any(|(text, number)| *line == number && text.contains("// FAULT"))
    };
    assert!(fault["lines"].as_array().is_some_and(|lines| lines.iter().any(is_marked)), "{fault}");
}

fn mistakes_are_located() {
    let (folder, good) = (Folder::new(), text_of("tests/amber/commands.amber"));
    for (right, wrong, exit, saying) in [
        ("EQ 1 2 12 16", "EQ 1 2 12 17", 1, "16"),
        ("TOLERANCE 1% EQ 8.75", "TOLERANCE 1% EQ 8.9", 1, "8.75"),
        ("LT 1 10", "LT 1 9", 1, "9"),
        ("COPY second TO kept", "COPY second TO kep", 2, "did you mean `kept`?"),
        ("window = 9.0;", "window = nine;", 2, "'nine' : undeclared identifier"),
        ("SIZE 65", "SIZE many", 2, "`many`"),
        ("RUN gathering 1 1 1", "CLEAR gathering", 3, "graphics stages"),
    ] {
        let line = 1 + good.lines().position(|line| line.contains(right)).expect("the script has that");
        folder.write("wrong.amber", good.replace(right, wrong));
        folder.sxir("run wrong.amber").says(exit, &[saying, &format!("wrong.amber:{line}:")]);
    }
}

fn how_a_script_is_saved_changes_nothing() {
    let folder = Folder::new();
    for name in ["commands.amber", "counts-elements.vkscript", "asm-float-remainder.amber"] {
        let clean = text_of(format!("tests/amber/{name}"));
        let converted = |text: &str| {
            folder.write(name, text);
            let ran = folder.sxir(&format!("import {name}"));
            (ran.exit, ran.out)
        };
        for variant in [clean.replace('\n', "\r\n"), format!("\u{feff}{clean}"), clean.replace("  ", "\t")] {
            assert_eq!(converted(&variant), (0, converted(&clean).1), "{variant:?}");
        }
    }
}

fn the_authors_bytes_are_judged_apart(device: Arc<dyn Device>) {
    let events = Session::new(only(device, Mode::Check))
        .eval_file("tests/drivers/asm-arms-join-before-merge.amber".as_ref());
    let verdicts = events
        .iter()
        .flat_map(|event| if let Event::Judged(verdicts, _) = event { &verdicts[..] } else { &[] });
    assert_eq!(
        Vec::from_iter(verdicts.map(|verdict| (&*verdict.device, verdict.word()))),
        [("cpu", "same"), ("round-trip", "same"), ("vulkan:0", "same"), ("vulkan:0/original", "mismatch")]
    );
    assert_eq!(Status::of(&events), Status::Failed);
}
