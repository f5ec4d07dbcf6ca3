//! The manual says what the product does.

use std::process::Command;

use sxir::grammar::syntax::lists_opened;
use sxir::session::{Options, help};

use crate::cli::{Folder, Ran, finish};
use crate::harness::{SXIR, Suite, hold, scripts, tests, text_of};

pub fn add(suite: &mut Suite) {
    tests!(suite; the_generated_pages_are_the_tables, the_language_guides_code_runs, the_commands_transcripts_are_true, each_commands_examples_work, every_example_is_listed);
    #[cfg(unix)]
    tests!(suite; the_repl_guides_transcripts_are_true);
    suite.with(("glslang", suite.glslang), "docs::each_commands_glsl_examples_work", |()| {
        run_command_examples(true)
    });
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

fn keep_current(page: &str, text: &str) {
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(page, text).expect("the page can be written");
    }
    let (old, diff) = (text_of(page), sxir::inspect::Drawing::diff);
    assert!(old == text, "{page} is stale: run `BLESS=1 cargo test`\n{}", diff(&old, text));
}

/// One that has the examples as a checkout does.
fn checkout() -> Folder {
    let folder = Folder::new();
    assert_eq!(folder.sxir("examples -o examples").exit, 0);
    folder
}

fn the_generated_pages_are_the_tables() {
    keep_current("docs/reference.md", &help::reference());
    keep_current("docs/supported.md", &sxir::import::spirv::support());
    let folder = checkout();
    folder.sxir("timeline examples/reduce.sexp --rows 20 -o timeline.svg");
    keep_current("docs/timeline.svg", &text_of(folder.path("timeline.svg")));
}

fn the_language_guides_code_runs() {
    for block in ["README.md", "docs/language.md", "docs/scripts.md", "docs/passes.md"]
        .into_iter()
        .flat_map(|page| blocks(page, "lisp"))
    {
        hold(&block, Options::default());
    }
}

/// Holds a page to what `answer` gives for each entry in its `console` blocks. An entry follows a prompt, and goes on until
/// its parentheses close. `answer` gives the prompt and what comes back.
fn replay(page: &str, prompts: &[&str], mut answer: impl FnMut(&str) -> (String, String)) {
    let text = text_of(page);
    let parts = text.split("```").map(|part| {
        let Some(block) = part.strip_prefix("console\n") else { return part.to_owned() };
        let (mut lines, mut replayed) = (block.lines(), "console\n".to_owned());
        while let Some(line) = lines.next() {
            let Some(mut entry) =
                prompts.iter().find_map(|prompt| line.strip_prefix(prompt)).map(str::to_owned)
            else {
                continue;
            };
            while lists_opened(&entry) > 0 {
                entry += &format!("\n{}", lines.next().expect("the entry is whole"));
            }
            let (prompt, answer) = answer(&entry);
            replayed += &format!(
                "{prompt}{entry}\n{}",
                String::from_iter(answer.trim_end().lines().map(|line| format!("{}\n", line.trim_end())))
            );
        }
        replayed
    });
    keep_current(page, &Vec::from_iter(parts).join("```"));
}

#[cfg(unix)]
fn the_repl_guides_transcripts_are_true() {
    let folder = checkout();
    let (mut terminal, mut prompt) = (crate::terminal::Terminal::start(&folder, "dumb"), "sxir> ".to_owned());
    replay("REPL.md", &["sxir> ", "debug> "], |entry| {
        let (answer, next) = terminal.press(&format!("{entry}\n")).answer();
        (std::mem::replace(&mut prompt, next), answer)
    });
}

/// Runs a line in a shell, with `sxir` on its path.
fn shell(folder: &Folder, line: &str) -> Ran {
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("sxir() {{ \"$0\" \"$@\"; }}; {line} 2>&1"), SXIR])
        .current_dir(folder.path(""));
    finish(command, "")
}

fn the_commands_transcripts_are_true() {
    for page in ["README.md", "docs/fuzzing.md", "docs/lessons.md"] {
        let folder = checkout();
        replay(page, &["$ "], |line| ("$ ".to_owned(), shell(&folder, line).out));
    }
}

fn each_commands_examples_work() {
    run_command_examples(false);
}

/// Runs those examples in each command's help that take a GLSL shader, or else all the others.
fn run_command_examples(with_glsl: bool) {
    let folder = Folder::new();
    folder.sxir("examples -o .");
    let listed = folder.sxir("--help").out;
    let commands =
        listed.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = Vec::from_iter(
        commands
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .filter(|&word| !["", "help"].contains(&word)),
    );
    assert!(commands.len() > 20);
    for command in commands {
        let help = folder.sxir(&format!("{command} --help")).out;
        let examples =
            Vec::from_iter(help.lines().filter(|line| line.starts_with(&format!("  sxir {command}"))));
        assert!(!examples.is_empty(), "`{command}` has no example");
        for line in examples.into_iter().filter(|line| line.contains(".comp") == with_glsl) {
            let ran = shell(&folder, line);
            assert!(
                ran.exit == 0 || command == "debug" && ran.exit == 1 || command == "record" && ran.exit == 3,
                "{command}: {ran:?}"
            );
        }
    }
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
