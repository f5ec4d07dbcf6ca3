//! Removing, undoing and redoing, and fuzzing from the REPL.

use std::path::Path;

use crate::cli::Folder;
use crate::harness::{Suite, Talk, tests};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        undo_and_redo_retrace_the_session,
        a_removal_that_does_not_verify_changes_nothing,
        a_removal_after_a_run_still_replays,
        an_applied_pass_is_shown_as_a_diff,
        a_script_cannot_edit,
        a_planted_bug_is_found_and_reduced,
    );
}

const START: &str = ";; Kept.\n(module m\n  (buffer y i32)\n\n  ;; Doubles.\n  (func f ((x i32)) i32\n    (* 2 x))\n\n  ;; Spare.\n  (func g () i32\n    1)\n\n  (kernel main :workgroup 1\n    (store y (call f (load y)))))\n";

fn text(talk: &Talk) -> String {
    talk.0.text(Path::new("")).expect("it can be written")
}

fn undo_and_redo_retrace_the_session() {
    let (mut talk, mut states) = (Talk::default(), Vec::new());
    let look = |talk: &mut Talk| {
        (text(talk), talk.ask("y"), talk.ask("(subgroup-size)"), talk.0.rules_text(), talk.ask("(answer)"))
    };
    for entry in [
        START,
        "(data y 5)",
        "(run)",
        "(func f ((x i32)) i32 (+ x 1))",
        "(run)",
        "(set :subgroup-size 4)",
        "(rule r (* ?x 1) ?x (is ?x integer))",
        "(remove g)",
        "(opt :apply)",
        "(lesson 1)",
    ] {
        states.push(look(&mut talk));
        talk.ask(entry);
        talk.expect("(func broken () i32 true)", &["wanted an i32"]);
    }
    let last = look(&mut talk);
    for state in states.iter().rev() {
        talk.expect("(undo)", &["; undid"]);
        assert_eq!(look(&mut talk), *state);
    }
    talk.expect("(undo)", &["nothing to undo"]);
    for state in states.iter().skip(1).chain([&last]) {
        talk.expect("(redo)", &["; redid"]);
        assert_eq!(look(&mut talk), *state);
    }
    talk.expect("(undo) (data y 1) (redo)", &["nothing to redo"]);
}

fn a_removal_that_does_not_verify_changes_nothing() {
    let mut talk = Talk::after(START);
    talk.expect("(remove g f)", &["without `g` and `f`, no function is named `f`"]);
    talk.expect("(remove h)", &["nothing is defined as `h`"]);
    assert_eq!(text(&talk), START);
    assert_eq!(talk.ask("(remove g)"), "");
    assert_eq!(text(&talk), START.replace("\n  ;; Spare.\n  (func g () i32\n    1)\n", ""));
}

fn a_removal_after_a_run_still_replays() {
    let mut talk =
        Talk::after(&format!("{START} (expect (call g) 1) (remove g) (data y 4) (run) (expect y 8)"));
    talk.expect("(call g)", &["no function is named `g`"]);
    Talk::after(&text(&talk)).expect("(call g)", &["no function is named `g`"]);
}

fn an_applied_pass_is_shown_as_a_diff() {
    let mut talk = Talk::after(START);
    talk.expect(
        "(opt inline :apply)",
        &["\n-    (store y (call f (load y)))", "\n+    (store y (* 2 (load y)))"],
    );
    assert_eq!(talk.ask("(opt inline :apply)"), "; nothing has changed\n");
    let written = "(module m\n  ;; Above.\n  (func f ((x i32)) i32\n    ;; Inside.\n    (+ x 0x10))\n\n  ;; Folded.\n  (func g () i32\n    (+ 1 2)))\n";
    let mut talk = Talk::after(written);
    talk.ask("(opt fold :apply)");
    assert_eq!(text(&talk), written.replace("(+ 1 2)", "3"));
}

fn a_script_cannot_edit() {
    let folder = Folder::new();
    for form in ["(edit)", "(undo)", "(remove g)", "(lesson 1)"] {
        folder.write("k.sexp", format!("{START}{form}"));
        let ran = folder.sxir("run k.sexp");
        assert!(ran.exit == 2 && ran.err.contains("only for the REPL"), "{ran:?}");
    }
    assert!(folder.piped("", "(edit)").err.contains("only for the REPL"));
}

fn a_planted_bug_is_found_and_reduced() {
    let mut talk = Talk::default();
    talk.expect("(fuzz :count 3)", &["nothing fails in 3 programs"]);
    talk.expect("(+ 1 2) (run)", &["no kernel"]);
    talk.expect("(lesson 9) (fuzz)", &["mismatch on cpu"]);
    talk.expect("(submit)", &["may have at most 8"]);
    talk.expect("(reduce) (submit)", &["instructions to", "That is right"]);
}
