//! Other people's passes, and one module against another.

use std::process::Command;

use serde_json::Value;

use crate::cli::Folder;
use crate::harness::{Suite, tests, text_of};

pub fn add(suite: &mut Suite) {
    tests!(suite;
           a_tool_that_changes_nothing_is_the_same,
           a_wrong_tool_is_a_mismatch_and_is_named,
           a_fault_that_a_tool_brings_in_is_its_mismatch,
           only_fast_floats_give_a_tool_freedom,
           a_tool_that_misbehaves_is_reported,
           a_tool_gets_the_module_after_the_passes_and_once,
           no_script_can_start_a_program,
           one_module_is_judged_against_another,
    what_opt_prints_still_runs,
    hardening_hides_no_earlier_pass,
       );
    let python = Command::new("python3").arg("--version").output().ok().map(drop);
    suite.with(("python3", python), "outside::the_python_example_is_a_pass", |()| {
        the_python_example_is_a_pass()
    });
    suite.with(
        ("vulkan", suite.vulkan.clone()),
        "outside::a_device_answers_only_for_what_it_is_given",
        |_| {
            let ran =
                Folder::new().with("check saxpy.sexp --on vulkan --json --through-text", "sed 's/(+ /(- /'");
            assert_eq!(
                mismatches(&ran.out),
                [("cpu".to_owned(), 1000), ("round-trip".to_owned(), 0), ("vulkan:0".to_owned(), 0)]
            );
        },
    );
}

fn mismatches(json: &str) -> Vec<(String, u64)> {
    let report: Value = serde_json::from_str(json).expect("it is JSON");
    let verdicts = report["verdicts"].as_array().expect("it has verdicts").iter();
    verdicts
        .map(|own| {
            (
                own["device"].as_str().expect("it is named").to_owned(),
                own["mismatch"].as_u64().expect("it is counted"),
            )
        })
        .collect()
}

fn a_tool_that_changes_nothing_is_the_same() {
    let folder = Folder::new();
    folder.write("particles.sexp", text_of("examples/particles.sexp"));
    for option in ["--through", "--through-text"] {
        folder
            .with(&format!("check saxpy.sexp particles.sexp --on cpu {option}"), "cat")
            .says(0, &["1000 same", "after `cat`"]);
    }
}

fn a_wrong_tool_is_a_mismatch_and_is_named() {
    let folder = Folder::new();
    folder.write("wrong", "sed 's/(+ /(- /'");
    let mut command = folder.command("check saxpy.sexp --on cpu --passes O --through-text cat");
    command.args(["--through-text", "sh wrong", "--through-text", "tee"]);
    crate::cli::finish(command, "")
        .says(1, &["`y[0]` is -1.0", "the first to change a result is `sh wrong`", "1000 mismatch"]);
    folder.with("run saxpy.sexp --through-text", "sh wrong").says(1, &["but 1.0 was expected"]);
}

fn a_fault_that_a_tool_brings_in_is_its_mismatch() {
    let ran = Folder::new().with("check saxpy.sexp --on cpu --json --through-text", "sed 's/(< i/(<= i/'");
    ran.says(1, &["index 1000 is out of bounds", r#""faults":[]"#]);
    assert_eq!(mismatches(&ran.out)[0], ("cpu".to_owned(), 1000));
}

fn only_fast_floats_give_a_tool_freedom() {
    let folder = Folder::new();
    for (floats, exit, verdict) in [("fast", 0, "1 permitted"), ("strict", 1, "1 mismatch")] {
        let kernel = "(buffer b f32) (kernel k :workgroup 1 (let x (load b)) (store b (/ x 3.0)))";
        folder.write("third.sexp", format!("(module m :floats {floats} {kernel}) (data b 5) (run)"));
        folder
            .with("check third.sexp --on cpu --through-text", "sed 's|(/ x 3.0)|(* x 0.33333334)|'")
            .says(exit, &[verdict]);
    }
}

fn a_tool_that_misbehaves_is_reported() {
    let folder = Folder::new();
    for (command, exit, said) in [
        ("no-such-optimiser", 3, "cannot be started"),
        ("echo sorry >&2; exit 7", 1, "sorry"),
        ("kill -SEGV $$", 1, "SIGSEGV"),
        ("true", 1, "wrote nothing"),
        ("head -c 100", 1, "invalid SPIR-V"),
        ("yes", 1, "wrote more than 256 MiB"),
    ] {
        folder.with("check saxpy.sexp --on cpu --through", command).says(exit, &[said]);
    }
    folder
        .with("check saxpy.sexp --on cpu --time-limit 0.2 --through", "sleep 600 & sleep 600")
        .says(1, &["did not finish in 0.2 s"]);
    folder
        .with("check saxpy.sexp --on cpu --through-text", "sed s/kernel/colonel/")
        .says(1, &["gave back", "<returned>"]);
    folder
        .with("check saxpy.sexp --on cpu --through-text", "sed 's/:read-only/& :binding 9/'")
        .says(1, &["nothing of that kind is bound"]);
}

fn a_tool_gets_the_module_after_the_passes_and_once() {
    let folder = Folder::new();
    folder.write(
        "sum.sexp",
        "(buffer b u32) (kernel k :workgroup 1 (store b (+ (u32 1) 2))) (run) (run) (run)",
    );
    for (passes, wanted) in [("", "(+ (u32 1) 2)"), ("--passes fold", "(store b 3)")] {
        folder.write("seen", "");
        folder
            .with(&format!("check sum.sexp --on cpu {passes} --through-text"), "tee -a seen")
            .says(0, &["3 same"]);
        assert_eq!(text_of(folder.path("seen")).matches(wanted).count(), 1);
    }
}

fn no_script_can_start_a_program() {
    let (folder, script) = (Folder::new(), "(through \"touch started; cat\") (+ 1 2) (check cpu)");
    folder.write("sly.sexp", script);
    let refusal = ["a script cannot start a program"];
    for arguments in
        ["run sly.sexp", "check sly.sexp", "opt sly.sexp", "run -", "", "check saxpy.sexp --against sly.sexp"]
    {
        folder.piped(arguments, script).says(2, &refusal);
    }
    let mut session =
        sxir::session::Session::new(sxir::session::Options { is_attended: true, ..Default::default() });
    let mut says = |text: &str| {
        crate::harness::render(
            session.eval("entry", text).iter().flat_map(|event| event.diagnostics()),
            &Default::default(),
        )
    };
    assert!(says(&format!("(open {:?})", folder.path("sly.sexp"))).contains(refusal[0]));
    assert!(!folder.path("started").exists());
    assert!(says("(through \"exit 9\") (+ 1 2)").contains("`exit 9` failed"));
    assert_eq!(says("(through) (+ 1 2)"), "");
}

fn one_module_is_judged_against_another() {
    let folder = Folder::new();
    folder.sxir("emit spirv saxpy.sexp --passes O -o same.spv").says(0, &[]);
    folder.write("other.sexp", text_of("examples/saxpy.sexp").replace("(+ (*", "(- (*"));
    folder.sxir("check saxpy.sexp --on cpu --against same.spv").says(0, &["1000 same", "with `same.spv`"]);
    folder.sxir("check saxpy.sexp --on cpu --against other.sexp").says(1, &["1000 mismatch", "`other.sexp`"]);
    folder
        .sxir("check same.spv --on cpu --against other.sexp --data x=1,2 --data y=3,0 --data pushed=2")
        .says(1, &["1 same", "1 mismatch"]);
    folder.sxir("check saxpy.sexp --on cpu --against missing.spv").says(2, &["cannot read `missing.spv`"]);

    // Nothing would be compared if a module with no steps were not run.
    folder.write("one.sexp", "(buffer b u32) (kernel k :workgroup 1 (store b 1))");
    folder.write("two.sexp", "(buffer c u32) (kernel main :workgroup 1 (store c 2))");
    folder.sxir("check one.sexp --on cpu --against two.sexp").says(1, &["`b` is 2"]);

    folder.write("f.sexp", "(func f ((x u32)) u32 (* x 2)) (expect (call f 3) 6)");
    folder.write("g.sexp", "(func f ((x u32)) u32 (* x x))");
    folder.sxir("check f.sexp --on cpu --against g.sexp").says(1, &["is 9"]);
}

fn the_python_example_is_a_pass() {
    let folder = Folder::new();
    folder.write("rules.sexp", text_of("examples/rules.sexp"));
    folder.write("double.py", text_of("examples/passes/double.py"));
    folder
        .write("wrong.py", text_of("examples/passes/double.py").replace(r#"["+", x, x]"#, r#"["-", x, x]"#));
    folder.with("import rules.sexp --through-text", "python3 double.py").says(0, &["(+ bounded bounded)"]);
    folder.with("check rules.sexp --on cpu --through-text", "python3 double.py").says(0, &["4 same"]);
    folder.with("check rules.sexp --on cpu --through-text", "python3 wrong.py").says(1, &["3 mismatch"]);
}

fn what_opt_prints_still_runs() {
    let folder = Folder::new();
    let aliased = "(uniform u u32) (buffer b u32) (buffer o (array u32 2))
        (kernel main :workgroup 1 (store o 0 (load u)) (store b 7) (store o 1 (load u)))
        (data b 1) (bind u b) (run) (expect o 1 7)";
    let grown =
        "(spec-constant n u32 2) (struct U (k u8) (v (array u32 n))) (uniform u U) (buffer o (array u8 8))
        (kernel main :workgroup 1 (for (i (u32 0) n) (store o i (+ (load u :k) (u8 (load u :v i))))))
        (specialize n 8) (data u 1 (iota 8)) (run) (expect o :at 7 8)";
    for script in [aliased, grown] {
        folder.write("before.sexp", script);
        folder.sxir("opt before.sexp --target vulkan1.3 --without Int8 -o after.sexp").says(0, &[]);
        folder.sxir("run after.sexp").says(0, &["held"]);
    }
    folder
        .with("opt saxpy.sexp -o after.sexp --through-text", "sed 's/ y/ z/'")
        .says(0, &["the steps are left out"]);
    folder.sxir("verify after.sexp").says(0, &[]);
}

/// The rule is wrong for one number that its trial does not meet.
fn hardening_hides_no_earlier_pass() {
    let folder = Folder::new();
    let script = "(plant-bug rare (= (* ?x ?x ?x) 170287977) false (is ?x u32))
        (buffer b u32) (kernel main :workgroup 1 (store b (u32 (= (* (load b) (load b) (load b)) 170287977)))) (data b 12345) (run)";
    folder.write("rare.sexp", script);
    folder.sxir("check rare.sexp --on cpu --passes O,harden").says(1, &["cpu/early", "the pass `simplify`"]);
}
