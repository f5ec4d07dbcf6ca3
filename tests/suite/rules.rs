//! Rewrite rules: what their trial accepts and rejects, and what applying them reports.

use sxir::grammar::syntax::{self, Form};
use sxir::grammar::{Severity, SourceId};
use sxir::passes::rules::{BUILTIN, Rule};
use sxir::session::{Options, Status};

use crate::cli::Folder;
use crate::harness::{Suite, attempt, hold, tests};

pub fn add(suite: &mut Suite) {
    for_each_rule(suite, "builtin", BUILTIN, |form| assert!(!accepted(form).is_fast));
    for_each_rule(suite, "sound", include_str!("../rules/sound.sexp"), |form| drop(accepted(form)));
    for_each_rule(suite, "unsound", include_str!("../rules/unsound.sexp"), |form| {
        let error = Rule::define(form).map(|(_, tested)| tested).expect_err("the rule is rejected");
        assert_eq!(error.severity, Severity::Failure, "{}", error.message);
    });
    tests!(suite;
        an_unsound_rule_is_rejected_with_its_counterexample,
        narrow_widths_are_tried_in_full,
        the_solver_agrees_with_the_interpreter_on_every_integer_operation,
        a_fast_rule_may_round_otherwise,
        a_rejected_rule_is_not_applied,
        a_run_says_what_fired,
        rules_that_undo_each_other_end,
        a_fast_rules_difference_is_permitted_and_it_is_named,
    );
}

fn for_each_rule(suite: &mut Suite, group: &str, text: &str, test: fn(&Form)) {
    for form in syntax::parse(text, SourceId::default()).expect("the rules parse").forms {
        let name = form.tail()[0].as_symbol().expect("it has a name");
        suite.test(format!("rules::{group}::{name}"), move || test(&form));
    }
}

fn accepted(form: &Form) -> Rule {
    let (rule, tested) = Rule::define(form).unwrap_or_else(|error| panic!("{}", error.message));
    assert!(tested.cases > 0);
    rule
}

fn an_unsound_rule_is_rejected_with_its_counterexample() {
    for (rule, counterexample) in [
        ("(+ ?x 0.0) ?x", "?x = -0.0 (f32), the pattern gives 0.0 but the replacement gives -0.0"),
        ("(not (< ?x ?y)) (>= ?x ?y)", "?x = nan (f32)"),
        ("(- ?x ?x) 0", "?x = inf (f32)"),
        ("(/ ?x 2) (shr ?x 1)", "?x = -1 (i32), the pattern gives 0 but the replacement gives -1"),
        (
            "(* ?x 0) (* 0 (/ 1 ?x)) (is ?x integer)",
            "?x = 0 (i32), the pattern gives 0 but the replacement is a fault",
        ),
        ("(shl (shl ?x ?a) ?b) (shl ?x (+ ?a ?b))", "the replacement gives an undefined value"),
        ("(select ?p ?q false) (bit-and ?p ?q)", "?p = false (bool) and ?q = an undefined value"),
        ("(= (* ?x 3) 123456789) false (is ?x u32)", "?x = 41152263"),
        ("(= (* ?x 7) 100) false (is ?x u32)", "?x = 1840700284 (u32)"),
        ("(+ ?x ?y) (- ?x ?y) :floats fast", "the pattern gives 1.0 but the replacement gives -1.0"),
        ("(dot ?v ?v) (* (length ?v) (length ?v))", "((vec 2 f32))"),
        ("(f16 (f32 ?x)) (f16 ?x) (is ?x f64)", "(f64)"),
        ("(f32 (f64 ?x)) (f32 ?x) (is ?x u64)", "(u64)"),
        ("(min ?x 10.0) ?x :floats fast", "the pattern gives 10.0"),
        ("(* ?x ?c) (* ?x 1000.0) (>= ?c 1000.0) :floats fast", "is unsound"),
    ] {
        let (events, said) = attempt(&format!("(rule wrong {rule})"), Options::default());
        let said = Vec::from_iter(said.split_whitespace().filter(|&word| word != "│")).join(" ");
        assert!(Status::of(&events) == Status::Failed && said.contains(counterexample), "{rule}: {said}");
    }
}

fn a_fast_rule_may_round_otherwise() {
    for rule in ["(determinant (transpose ?m)) (determinant ?m)", "(* (+ ?m ?b) ?c) (+ (* ?m ?c) (* ?b ?c))"]
    {
        hold(&format!("(rule right {rule} (is ?m f32) :floats fast)"), Options::default());
    }
}

/// Only one u16 has this product, and it is no edge.
fn narrow_widths_are_tried_in_full() {
    let (_, said) = attempt("(rule needle (= (* ?x 25173) 13849) false (is ?x u16))", Options::default());
    assert!(
        said.contains(&format!(
            "?x = {} (u16)",
            (0..=u16::MAX).find(|x| x.wrapping_mul(25173) == 13849).expect("there is one")
        )),
        "{said}"
    );
}

/// Each rule is wrong at one value, which sampling cannot guess. The solver finds it only if its gates give the
/// operation's true result there.
fn the_solver_agrees_with_the_interpreter_on_every_integer_operation() {
    let any_sign = [
        "(+ X 77)",
        "(- 77 X)",
        "(* X X)",
        "(/ X 1234)",
        "(/ X (shr X 9))",
        "(rem X 1234)",
        "(mod X (bit-not 1234))",
        "(neg X)",
        "(min X 5)",
        "(max X 5)",
        "(mul-high X 1234567)",
        "(add-saturating X X)",
        "(bit-or X 77)",
        "(bit-xor X 77)",
        "(shl X (bit-and X 31))",
        "(shr X (bit-and X 31))",
        "(bit-count X)",
        "(bit-reverse X)",
        "(find-lsb X)",
        "(find-msb X)",
        "(bit-extract X 20 12)",
        "(bit-insert X 5 3 4)",
        "(< X 5)",
        "(<= 5 X)",
        "(!= X 5)",
        "(i8 X)",
        "(u64 X)",
        "(bool X)",
    ];
    let mut cases = vec![("i32", "(abs X)"), ("i32", "(sign X)")];
    for ty in ["i32", "u32", "i64"] {
        cases.extend(any_sign.map(|operation| (ty, operation)));
    }
    for (ty, operation) in cases {
        let needle = format!("(bit-reverse ({ty} 123456789))");
        let solved = operation.replace('X', "?x");
        let folded = operation.replace('X', &needle);
        let rule = format!(
            "(rule r (!= ?x ?x) (bit-and (= ?x {needle}) (= {solved} {folded})) (is ?x {ty}) (is ?x scalar))"
        );
        let (_, said) = attempt(&rule, Options::default());
        assert!(said.contains("is unsound"), "{rule}: {said}");
    }
}

fn a_rejected_rule_is_not_applied() {
    let typed = "(rule wrong (* ?x 3) (shl ?x 1))\n(func f ((x u32)) u32 (* x 3))\n(opt simplify)";
    Folder::new().piped("", typed).says(1, &["is unsound", "(* x 3)"]);
}

fn a_run_says_what_fired() {
    let folder = Folder::new();
    folder.write(
        "mine.sexp",
        "(rule double (* ?x 2) (shl ?x 1))\n(rule halve (/ ?x 2) (shr ?x 1) (is ?x unsigned))",
    );
    folder.write("twice.sexp", "(buffer b u32) (kernel k :workgroup 1 (store b (* 2 (* (load b) 2)))) (data b 3) (run) (expect b 12)");
    let fired = "`double` fired 2 times, `halve` fired 0 times";
    folder.sxir("opt twice.sexp --rules mine.sexp").says(0, &["(shl (shl (load b) 1) 1)", fired]);
    folder.sxir("run twice.sexp --rules mine.sexp").says(0, &[fired]);
    folder
        .sxir("check twice.sexp --on cpu --rules mine.sexp --json")
        .says(0, &[r#""rules":{"double":2,"halve":0}"#]);
    folder.sxir("rules mine.sexp").says(0, &["tested on", "exhaustively"]);
    folder.sxir("opt twice.sexp --passes rules").says(2, &["no rules to apply"]);
    folder.write("slip.sexp", "(rul double (* ?x 2) (shl ?x 1))");
    folder.sxir("opt twice.sexp --rules slip.sexp").says(2, &["slip.sexp:1:1", "wanted `(rule ...)`"]);
}

fn rules_that_undo_each_other_end() {
    let rules = "(rule swap (+ ?x ?y) (+ ?y ?x)) (rule grow (* ?x ?y) (* (* ?x 1) (* 1 ?y)))";
    let script =
        "(buffer b (array u32)) (kernel k :workgroup 1 (store b 0 (* (+ (load b 0) (load b 1)) (load b 1))))";
    let (_, events) = hold(
        &format!("{rules} {script} (data b 2 3) (set :passes rules) (run) (expect b 15 3)"),
        Options::default(),
    );
    assert!(
        events
            .iter()
            .flat_map(|event| event.diagnostics())
            .any(|said| said.message.contains("`grow` and `swap` could have gone on"))
    );
}

fn a_fast_rules_difference_is_permitted_and_it_is_named() {
    let folder = Folder::new();
    let script = |floats| {
        format!(
            "(rule zero (+ ?x 0.0) ?x :floats fast) (module m :floats {floats} (buffer b f32) (kernel k :workgroup 1 (store b (+ (load b) 0.0)))) (data b -0.0) (run)"
        )
    };
    folder.write("fast.sexp", script("fast"));
    folder.write("strict.sexp", script("strict"));
    folder
        .sxir("check fast.sexp --on cpu --passes gvn,rules,dce")
        .says(0, &["1 permitted", "the pass `rules`, number 2 of 3"]);
    folder
        .sxir("check strict.sexp --on cpu --passes gvn,rules,dce")
        .says(0, &["1 same", "`zero` fired 0 times"]);
}
