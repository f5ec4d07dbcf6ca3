//! Mistakes that the language must not pass in silence. `tests/programs/counting.sexp` and `wide-literals.sexp` have
//! the right values, on every device.

use sxir::grammar::print::{self, Style};
use sxir::session::{Event, Options};

use crate::cli::Folder;
use crate::harness::{Suite, hold, module, scripts, tests, text_of};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        a_dropped_value_gets_a_warning_at_its_place,
        a_statement_with_an_effect_gets_no_warning,
        every_command_shows_the_readers_warnings,
        a_printed_module_drops_nothing,
        the_examples_get_no_warning_from_the_reader,
        literal_arithmetic_is_exact_or_gets_a_warning,
        a_computed_step_is_printed_as_a_for,
        an_unsigned_counter_cannot_count_down,
        a_counter_that_wraps_gets_a_warning,
        a_loop_that_hardening_cuts_short_is_reported,
    );
}

/// Evaluates a script that must hold. Returns each warning's message, with the text that it points at.
fn warnings(script: &str) -> Vec<(String, &str)> {
    let (_, events) = hold(script, Options::default());
    let said = events.iter().flat_map(Event::diagnostics);
    said.map(|warning| (warning.message.clone(), &script[warning.labels[0].0.range()])).collect()
}

#[track_caller]
fn assert_warns(script: &str, message: &str, place: &str) {
    let found = warnings(script);
    assert!(
        matches!(&found[..], [(said, at)] if said.contains(message) && *at == place),
        "{script}\nwanted `{message}` at `{place}`, found {found:?}"
    );
}

/// A module in which `statements` start the body of a function.
fn with_statements(statements: &str) -> String {
    format!(
        "(module m
           (buffer b u32)
           (func f ((x u32)) u32 (var v x) {statements} x)
           (func square ((y u32)) u32 (var t y) (store t (* y y)) (load t))
           (func count () u32 (atomic-add b 1))
           (func reset ((p (ptr local u32))) u32 (store p 0) 1))"
    )
}

fn a_dropped_value_gets_a_warning_at_its_place() {
    for (statements, place) in [
        ("(when (= x 0) 99)", "99"),
        ("(if (= x 0) (store v 1) (neg x))", "(neg x)"),
        ("(cond ((= x 0) (store v 1)) (else 7))", "7"),
        ("(switch x (case (1) 5))", "5"),
        ("(for (i 0 4) (+ i 1))", "(+ i 1)"),
        ("(do (store v 1) (* x 2))", "(* x 2)"),
        ("(= (load v) 1)", "(= (load v) 1)"),
        ("(load b)", "(load b)"),
        ("(+ (call count) 1)", "(+ (call count) 1)"),
        ("(call square x)", "(call square x)"),
        ("(subgroup-add x)", "(subgroup-add x)"),
        ("(and (> x 1) (< x 5))", "(and (> x 1) (< x 5))"),
    ] {
        assert_warns(&with_statements(statements), "dropped", place);
    }
    assert_warns("(kernel k :workgroup 1 (global-id :x))", "dropped", "(global-id :x)");
    assert_warns("(expect (do 1 2) 2)", "dropped", "1");
}

fn a_statement_with_an_effect_gets_no_warning() {
    for statements in [
        "(atomic-add b 1)",
        "(when (= x 0) (call count))",
        "(call reset v)",
        "(let unused (* x 2))",
        "(and (> x 1) (> (call count) 0))",
        "(or (> x 1) (do (when (= x 0) (return 1)) false))",
        "(when (= x 0) (return 99))",
    ] {
        assert_eq!(warnings(&with_statements(statements)), [], "{statements}");
    }
    assert_eq!(warnings("(buffer b u32 :volatile) (kernel k :workgroup 1 (load b))"), []);
}

fn every_command_shows_the_readers_warnings() {
    let script = "(func c ((x u32)) u32 (when (= x 0) 99) x)\n(func d () u32 1)\n(expect (call c 0) 0)";
    let folder = Folder::new();
    folder.write("c.sexp", script);
    for command in ["verify c.sexp", "run c.sexp", "check c.sexp --on cpu"] {
        folder.sxir(command).says(0, &["dropped", "c.sexp:1:37"]);
    }
    let typed = folder.piped("", script);
    assert_eq!(format!("{}{}", typed.out, typed.err).matches("then dropped").count(), 1);
}

fn a_printed_module_drops_nothing() {
    let read = module(&with_statements("(* x 2) (load b) (call square x) (call count) (add-carry x x)"));
    assert_eq!(read.reader_warnings.len(), 4);
    for style in [Style::Nested, Style::Flat] {
        let text = print::module(&read, style).expect("it prints");
        assert_eq!(warnings(&text), [], "{text}");
    }
}

fn the_examples_get_no_warning_from_the_reader() {
    let examples = scripts("examples");
    assert!(!examples.is_empty());
    let options = || Options { mode: sxir::session::Mode::Verify, ..Options::default() };
    for path in examples {
        let (session, _) = crate::harness::hold_file(&path, options());
        assert_eq!(session.module().reader_warnings, [], "{}", text_of(&path));
    }
}

fn literal_arithmetic_is_exact_or_gets_a_warning() {
    for exact in [
        "(f64 (/ 1.0 3.0)) 0.3333333333333333",
        "(f64 (sqrt 2)) 1.4142135623730951",
        "(f64 (* 2.0 (length (vector 1.0 1.0)))) 2.8284271247461903",
        "(f64 (/ (f32 1.0) 3.0)) 0.3333333432674408",
        "(convert f64 0.1) 0.10000000149011612",
        "(f32 (/ 8 2)) 4.0",
        "(f32 (/ (i32 7) 2)) 3.0",
    ] {
        assert_eq!(warnings(&format!("(expect {exact} :tolerance 0)")), []);
    }
    assert_warns("(expect (f32 (/ 7 2)) 3.0)", "the fraction is lost", "(/ 7 2)");
    assert_warns("(expect (f64 (* 2.0 (cos 0.0))) 2.0)", "`cos` does not take an f64", "(* 2.0 (cos 0.0))");
    let product = "(* 4294967296 4294967296)";
    assert_warns(&format!("(expect (u64 {product}) 0)"), "overflows even 64 bits", product);
}

fn a_computed_step_is_printed_as_a_for() {
    let read = module("(func f ((n i32) (s i32)) (for (i 10 n s) (print i)))");
    let text = print::module(&read, Style::Nested).expect("it prints");
    assert!(text.contains("(for (i 10 n s)"), "{text}");
}

fn an_unsigned_counter_cannot_count_down() {
    for step in ["(- 1)", "(neg n)", "(- 0 n)", "(- 1 2)"] {
        let script = format!("(func f ((n u32)) (for (i n 0 {step}) (print i)))");
        Folder::new().piped("", &script).says(2, &["this step is negative, but the counter is a u32"]);
    }
    // The same loop, spelt out, is legal and must be printed so that it reads back.
    let spelt = "(func f ((n u32))
                   (let step (neg n))
                   (loop l ((i n)) (when (>= i 9) (exit l)) (continue l (+ i step))))";
    let text = print::module(&module(spelt), Style::Nested).expect("it prints");
    assert_eq!(warnings(&text), []);
}

fn a_counter_that_wraps_gets_a_warning() {
    let script = |range: &str, body: &str| format!("(func f () (for :label l {range} {body}))");
    for (range, reached) in [("(i (u8 0) 255 2)", "reach 256"), ("(i (i8 0) -128 -100)", "reach -200")] {
        assert_warns(&script(range, "(print i)"), reached, range);
    }
    assert_eq!(warnings(&script("(i (u8 0) 254 2)", "(print i)")), []);
    assert_eq!(warnings(&script("(i (u8 0) 255 2)", "(when (> i 9) (exit l))")), []);
}

fn a_loop_that_hardening_cuts_short_is_reported() {
    let script = |iterations: u32| {
        format!(
            "(buffer n u32)\n(kernel k :workgroup 1\n  (for (i 0 (load n)) (store n i)))\n(data n {iterations})\n(run)"
        )
    };
    let folder = Folder::new();
    folder.write("long.sexp", script(9));
    folder.write("short.sexp", script(8));
    for command in ["run", "run --fast", "run --target vulkan1.1", "check --on cpu"] {
        let cut = folder.sxir(&format!("{command} long.sexp --passes bound-loops=8,gvn"));
        cut.says(0, &["long.sexp:3:3", "bound of 8 iterations"]);
        assert_eq!(format!("{}{}", cut.out, cut.err).matches("cut this loop short").count(), 1, "{command}");
        let whole = folder.sxir(&format!("{command} short.sexp --passes bound-loops=8,gvn"));
        whole.says(0, &[]);
        assert!(!format!("{}{}", whole.out, whole.err).contains("cut this loop short"), "{command}");
    }
}
