//! The manual says what the product does.

use sxir::session::{Options, help};

use crate::cli::Folder;
use crate::harness::{Suite, hold, scripts, tests, text_of};

pub fn add(suite: &mut Suite) {
    tests!(suite; the_generated_pages_are_the_tables, the_language_guides_code_runs, the_repl_guides_transcripts_are_true, every_example_is_listed);
}

/// The fenced blocks of a page that are marked `kind`.
fn blocks(page: &str, kind: &str) -> Vec<String> {
    let text = text_of(page);
    let found: Vec<String> = text
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| Some(block.strip_prefix(kind)?.strip_prefix('\n')?.to_owned()))
        .collect();
    assert!(!found.is_empty(), "{page} has no {kind} blocks");
    found
}

fn the_generated_pages_are_the_tables() {
    for (page, text) in
        [("docs/reference.md", help::reference()), ("docs/supported.md", sxir::import::spirv::support())]
    {
        if std::env::var_os("BLESS").is_some() {
            std::fs::write(page, &text).expect("the page can be written");
        }
        assert!(text_of(page) == text, "{page} is stale: run `BLESS=1 cargo test`");
    }
}

fn the_language_guides_code_runs() {
    for block in ["README.md", "docs/language.md", "docs/scripts.md", "docs/passes.md"]
        .into_iter()
        .flat_map(|page| blocks(page, "lisp"))
    {
        hold(&block, Options::default());
    }
}

/// What is typed follows the prompt or is indented under it, and the rest is the answer. A line such as
/// `; defined ...` is only for a person at a terminal, so a pipe does not get it.
fn the_repl_guides_transcripts_are_true() {
    let (mut typed, mut answered, mut is_typing) = (String::new(), String::new(), false);
    for line in blocks("REPL.md", "console").concat().lines() {
        is_typing = line.starts_with("sxir> ") || is_typing && line.starts_with("      ");
        let is_aside = ["; defined", "; ran", "; saved", "; as expected", "; `"]
            .iter()
            .any(|start| line.starts_with(start));
        match is_typing {
            true => typed += &format!("{}\n", &line[6..]),
            false if is_aside => {}
            false => answered += &format!("{line}\n"),
        }
    }
    let ran = Folder::new().piped("", &typed);
    assert_eq!((ran.exit, ran.out, ran.err), (0, answered, String::new()));
}

fn every_example_is_listed() {
    let listed = text_of("examples/README.md");
    for path in ["examples", "examples/shaders"].into_iter().flat_map(scripts) {
        assert!(
            listed.contains(&format!("({})", path.strip_prefix("examples").expect("it is there").display())),
            "{} is not listed",
            path.display()
        );
    }
}
