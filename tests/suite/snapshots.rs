//! Text that a person should look at when it changes. The scripts behind it are also run as programs, so a
//! snapshot is never the only oracle. `INSTA_UPDATE=always cargo test` takes the new text.
//!
//! - `tests/passes`: `;; passes: LIST`, `;; without: OPERATIONS` for a target, and `;; unchanged: REASON` if they must leave it alone.
//! - `tests/emit`: SPIR-V and PTX.
//! - `tests/diagnostics`: each paragraph is an entry at the REPL.

use std::path::Path;

use sxir::grammar::print::{self, Style};
use sxir::grammar::target::{Environment, Target};
use sxir::grammar::{Op, Word};
use sxir::passes::{PASSES, Pipeline, Purpose};
use sxir::session::{Event, Options, Session};

use crate::harness::{Suite, directive, module, render, scripts, tests, text_of, verified};

pub fn add(suite: &mut Suite) {
    let mut add_all = |folder: &str, test: fn(&Path)| {
        for path in scripts(folder) {
            suite.test(format!("snapshots::{}", path.with_extension("").display()), move || test(&path));
        }
    };
    add_all("tests/passes", after_passes);
    add_all("tests/emit", emitted);
    add_all("tests/diagnostics", diagnostics);
    tests!(suite; every_pass_has_a_case_to_change_and_one_to_leave);
}

/// It is kept beside its script.
pub fn snapshot(script: &Path, suffix: &str, text: &str) {
    let name = format!("{}{suffix}", script.file_stem().expect("the script has a name").display());
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(script.parent().expect("the script is in a folder"));
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

fn printed_after(text: &str, passes: &str) -> String {
    let session = verified(text);
    let (mut module, mut passes) =
        (session.module().clone(), passes.parse::<Pipeline>().expect("the passes exist"));
    if let Some(names) = directive(text, "without").filter(|_| !passes.is_empty()) {
        let lacks = names.split(',').map(|name| Op::from_word(name).expect("it names operations")).collect();
        passes = passes
            .for_target(&Target { lacks, ..Target::spirv(Environment::default()) })
            .steps()
            .next()
            .expect("it has a pass");
    }
    session.pipeline(passes).run(&mut module).expect("the passes run");
    print::module(&module, Style::Nested).expect("the module can be printed")
}

fn after_passes(path: &Path) {
    let text = text_of(path);
    let (before, after) = (
        printed_after(&text, ""),
        printed_after(&text, &directive(&text, "passes").expect("the script names its passes")),
    );
    if directive(&text, "unchanged").is_some() {
        assert_eq!(after, before);
    } else {
        assert_ne!(after, before);
        snapshot(path, "", &after);
    }
}

fn every_pass_has_a_case_to_change_and_one_to_leave() {
    let texts: Vec<String> = scripts("tests/passes").iter().map(text_of).collect();
    let cases = PASSES.iter().flat_map(|pass| [(pass, false), (pass, true)]);
    // A derivative is always added. `autodiff` holds that it leaves the other functions alone.
    for (pass, leaves) in cases.filter(|&(pass, leaves)| !leaves || pass.purpose != Purpose::Differentiate) {
        let pass = pass.name();
        let names_it = |text: &String| {
            directive(text, "passes")
                .is_some_and(|names| names.split(',').any(|name| name.split('=').next() == Some(pass)))
        };
        assert!(
            texts.iter().any(|text| names_it(text) && directive(text, "unchanged").is_some() == leaves),
            "`{pass}` has no case where unchanged is {leaves}"
        );
    }
}

fn emitted(path: &Path) {
    let module = module(&text_of(path));
    snapshot(
        path,
        "-spirv",
        &sxir::emit::spirv(&module, &Target::spirv(Environment::default()))
            .expect("the module can be emitted")
            .disassemble(),
    );
    snapshot(path, "-ptx", &sxir::emit::ptx(&module).expect("the module can be emitted").text);
}

fn diagnostics(path: &Path) {
    let (text, mut session) = (text_of(path), Session::new(Options::default()));
    let (mut transcript, mut line) = (String::new(), 1);
    for entry in text.split("\n\n") {
        let events = session.eval_with(
            sxir::session::FileAccess::OwnFolder,
            &path.file_name().expect("the script has a name").to_string_lossy(),
            entry,
            line,
        );
        let said = render(events.iter().flat_map(Event::diagnostics), session.sources());
        assert_eq!(
            said.is_empty(),
            entry.starts_with(";; fine"),
            "only an entry marked `;; fine` has nothing to say:\n{entry}\n{said}"
        );
        transcript += &said;
        line += entry.matches('\n').count() + 2;
    }
    snapshot(path, "", &transcript);
}
