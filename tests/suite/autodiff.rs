//! Derivatives of seeded random functions by both modes, against each other and against finite differences; and what
//! must be refused. `tests/programs/derivatives.sexp` has exact values, on every device.

use fastrand::Rng;
use sxir::grammar::print::{self, Style};
use sxir::passes::Pipeline;
use sxir::session::{Event, Options, Status};

use crate::cli::Folder;
use crate::harness::{Suite, attempt, hold, module, tests};
use crate::properties::seeds;

pub fn add(suite: &mut Suite) {
    tests!(suite;
        random_functions_agree_with_finite_differences,
        every_smooth_operation_agrees_with_finite_differences,
        a_wrong_gradient_is_found,
        slopes_are_right_far_from_one,
        a_variable_that_is_not_always_set_is_no_fault,
        a_kink_is_not_held_against_a_gradient,
        a_derivative_follows_its_function_at_the_repl,
        the_pass_leaves_other_functions_alone,
        a_loop_past_its_bound_is_a_fault_at_the_loop,
        without_the_fault_a_gradient_past_its_bound_is_nan,
        zero_times_infinity_is_not_zero,
        a_value_with_no_influence_spoils_nothing,
    );
}

/// Writes functions of `x` and `y` with loops in loops, jumps across them, calls, and variables with computed indices.
struct Generator {
    random: Rng,
    /// Each open construct's label, and whether it is a loop.
    open: Vec<(String, bool)>,
    values: Vec<String>,
    counters: Vec<String>,
    labels: usize,
}

impl Generator {
    fn function(seed: u64) -> String {
        let (values, counters) = (vec!["x".to_owned(), "y".to_owned()], vec!["n".to_owned()]);
        let mut g = Self { random: Rng::with_seed(seed), open: Vec::new(), values, counters, labels: 0 };
        let helper = "(func blend ((a f32) (b f32) (to (ptr local f32))) f32 (when (< a 0.125) (return b)) (store to (* 0.5 (+ a (load to)))) (* a b))";
        let body = g.statements(3);
        format!(
            "{helper} (func f ((x f32) (y f32) (n u32)) f32 (var v x) (var cells (make (array f32 2) y 0.5)) {body} (+ (load v) (load cells 0) (load cells 1)))"
        )
    }

    fn statements(&mut self, depth: u8) -> String {
        let outer = self.values.len();
        let text = (0..self.random.u8(1..4)).map(|_| self.statement(depth)).collect();
        self.values.truncate(outer);
        text
    }

    fn statement(&mut self, depth: u8) -> String {
        self.labels += 1;
        let name = format!("l{}", self.labels);
        match self.random.u8(0..if depth == 0 { 4 } else { 9 }) {
            0 => format!("(store v {})", self.value(2)),
            1 => format!("(store cells {} {})", self.index(), self.value(2)),
            2 => {
                let text = format!("(let {name} {})", self.value(2));
                self.values.push(name);
                text
            }
            3 => {
                let jump = match self.random.choice(&self.open).cloned() {
                    Some((label, true)) if self.random.bool() => format!("(continue {label})"),
                    Some((label, _)) if self.random.u8(..4) > 0 => format!("(exit {label})"),
                    _ => format!("(return {})", self.value(1)),
                };
                format!("(when {} (store v {}) {jump})", self.condition(), self.value(1))
            }
            choice => {
                let (condition, selector, end) = (self.condition(), self.index(), self.index());
                self.open.push((name.clone(), choice >= 7));
                self.counters.extend((choice >= 7).then(|| name.clone()));
                let [first, second] = [0; 2].map(|_| self.statements(depth - 1));
                self.counters.retain(|counter| *counter != name);
                self.open.pop();
                match choice {
                    4 => format!("(if :label {name} {condition} (do {first}) (do {second}))"),
                    5 => format!("(switch :label {name} {selector} (case (1) {first}) (else {second}))"),
                    6 => format!("(block {name} {first})"),
                    7 => format!("(for :label {name} ({name} (u32 0) 3) {first})"),
                    _ => format!("(for :label {name} ({name} 0 (+ {end} 2)) {first} {second})"),
                }
            }
        }
    }

    fn index(&mut self) -> String {
        format!("(bit-and {} 1)", self.random.choice(&self.counters).expect("there is `n`"))
    }

    fn condition(&mut self) -> String {
        if self.random.bool() {
            format!("(= {} 0)", self.index())
        } else {
            format!("(< {} 0.6)", self.value(1))
        }
    }

    fn value(&mut self, depth: u8) -> String {
        let choice = self.random.u8(0..if depth == 0 { 3 } else { 8 });
        let [a, b] = [0; 2].map(|_| if choice < 3 { String::new() } else { self.value(depth - 1) });
        match choice {
            0 => self.random.choice(&self.values).expect("there is `x`").clone(),
            1 => "(load v)".to_owned(),
            2 => format!("(load cells {})", self.index()),
            3 => format!("(* 0.5 (+ {a} {b}))"),
            4 => format!("(sin (* {a} {b}))"),
            5 => format!("(cos (- {a} {b}))"),
            6 => format!("(if {} {a} {b})", self.condition()),
            _ => format!("(tanh (call blend {a} {b} v))"),
        }
    }
}

fn random_functions_agree_with_finite_differences() {
    let (mut agreed, mut rows) = (0, 0);
    for seed in seeds(60) {
        let text = format!("{} (check-gradient f :trips 3)", Generator::function(seed));
        let (events, said) = attempt(&text, Options::default());
        let shown = String::from_iter(
            events
                .iter()
                .filter_map(|event| if let Event::Shown(text) = event { Some(&**text) } else { None }),
        );
        assert!(Status::of(&events) == Status::Held, "seed {seed}: {said}{shown}{text}");
        (agreed, rows) = (agreed + shown.matches("agrees").count(), rows + shown.matches(" / d ").count());
    }
    assert!(agreed * 10 >= rows * 9, "differences could confirm only {agreed} of {rows}");
}

fn every_smooth_operation_agrees_with_finite_differences() {
    let scalars = "(+ a b)|(- a b)|(* a b)|(/ a b)|(rem 7 a)|(mod (- a 3) b)|(neg a)|(abs (- a 2))|(min a b)|(max a b)|(clamp a 0 b)|(fract a)|\
        (ldexp a 3)|(fma a b a)|(mix a b a)|(smoothstep 0 b a)|(sqrt a)|(inverse-sqrt a)|(radians a)|(degrees a)|(sin a)|(cos a)|(tan a)|\
        (asin a)|(acos a)|(atan a)|(atan2 a b)|(sinh a)|(cosh a)|(tanh a)|(asinh a)|(acosh (+ a 1))|(atanh a)|(exp a)|(exp2 a)|(log a)|\
        (log2 a)|(pow a b)|(f32 (* (f64 a) (f64 b)))|(* a (floor (* 5 b)))|(dot u v)|(length u)|(distance u v)|(determinant m)";
    let vectors = "(cross u v)|(normalize u)|(reflect u v)|(refract u (normalize v) a)|(face-forward u v u)|(scale u a)|(mat-mul m u)|\
        (mat-mul u (transpose m))|(mat-mul (inverse m) v)|(mat-mul (outer u v) u)|(insert (swizzle u :z :x :x) :y a)";
    for (ty, expressions) in [("f32", scalars), ("(vec 3 f32)", vectors)] {
        for expression in expressions.split('|') {
            let params =
                "(a f32) (b f32) (u (vec 3 f32)) (v (vec 3 f32)) (m (mat 3 3 f32))".split_inclusive(") ");
            let points = ["0.3", "0.7", "0.2 0.5 0.4", "0.9 0.1 0.3", "2 0.5 0.1 0.3 3 0.2 0.4 0.6 1"];
            let is_used = |param: &str| expression.split([' ', '(', ')']).any(|word| word == &param[1..2]);
            let (params, point): (String, Vec<&str>) =
                params.zip(points).filter(|(param, _)| is_used(param)).unzip();
            let (_, events) = hold(
                &format!("(func f ({params}) {ty} {expression}) (check-gradient f {})", point.join(" ")),
                Options::default(),
            );
            assert!(
                events
                    .iter()
                    .all(|event| !matches!(event, Event::Shown(text) if text.contains("not smooth"))),
                "{expression}: {events:?}"
            );
        }
    }
}

fn a_wrong_gradient_is_found() {
    let folder = Folder::new();
    let own = |name, slope| {
        format!(
            "(func {name} ((x f32) (y f32)) (values f32 f32 f32) (values (call f x y) (* y (cos x)) {slope}))"
        )
    };
    folder.write(
        "f.sexp",
        format!(
            "(func f ((x f32) (y f32)) f32 (* y (sin x))) {} {}",
            own("right", "(sin x)"),
            own("near", "(* 1.01 (sin x))")
        ),
    );
    folder.sxir("gradient f.sexp f --at -1,2").says(0, &["d f / d x", "1.080605e0", "agrees"]);
    folder.sxir("gradient f.sexp f --against right").says(0, &["agrees"]);
    folder.sxir("gradient f.sexp f --against near").says(1, &["WRONG", "contradict 3 of 6"]);
    folder.sxir("gradient f.sexp f --against f").says(2, &["not shaped as"]);
    folder.write("long.sexp", "(func f ((x f32) (n u32)) f32 (loop next ((y x) (n n)) (if (= n 0) y (continue next (sin y) (- n 1)))))");
    folder.sxir("gradient long.sexp f --at 1,9 --trips 8").says(1, &["fault::assert", "`:trips`"]);
    folder.sxir("gradient long.sexp f --at 1,9 --trips 9").says(0, &["agrees"]);
}

fn slopes_are_right_far_from_one() {
    for (formula, x) in
        [("(sin x)", "100"), ("(cos x)", "1000.3"), ("(/ 1 x)", "1e-4"), ("(fract x)", "1000.3")]
    {
        hold(&format!("(func f ((x f32)) f32 {formula}) (check-gradient f {x})"), Options::default());
    }
    let script = "
        (func angle ((y f16) (x f16)) f16 (atan2 y x)) (gradient of-angle angle)
        (expect (call of-angle 200 200) 0.785 0.0025 -0.0025 :relative 0.01)
        (func area ((x f16)) f16 (+ (asinh x) (acosh x))) (gradient of-area area)
        (expect (call of-area 300) 12.79 0.00667 :relative 0.01)
        (func power ((x f32) (y f32)) f32 (pow x y)) (gradient of-power power) (check-gradient of-power 2 0)";
    hold(script, Options::default());
}

fn a_variable_that_is_not_always_set_is_no_fault() {
    let func =
        "(func f ((x f32) (c bool)) f32 (var t f32) (when c (store t (sin x))) (if c (* (load t) x) x))";
    hold(&format!("{func} (gradient g f) (expect (call g 1 false) 1 1)"), Options::default());
}

fn a_kink_is_not_held_against_a_gradient() {
    let (events, said) = attempt(
        "(func f ((x f32) (y f32)) f32 (+ (max x 0) y)) (check-gradient f 0 1) (check-gradient f 1e-3 1)",
        Options::default(),
    );
    assert_eq!(Status::of(&events), Status::Held, "{said}");
    let (events, said) = attempt("(func f ((x f32)) f32 (floor x)) (check-gradient f 1)", Options::default());
    assert!(Status::of(&events) == Status::Failed && said.contains("can confirm no derivative"), "{said}");
}

fn a_derivative_follows_its_function_at_the_repl() {
    let typed = "(func f ((x f32)) f32 (* x x))\n(gradient df f)\n(call df 3)\n(func f ((x f32)) f32 (* x x x))\n(call df 3)\n(save \"f.sexp\")";
    let folder = Folder::new();
    folder.piped("", typed).says(0, &["9.0 ; f32\n6.0 ; f32\n27.0 ; f32\n27.0 ; f32"]);
    assert!(crate::harness::text_of(folder.path("f.sexp")).contains("(gradient df f)"));
}

fn the_pass_leaves_other_functions_alone() {
    let before = module(&Generator::function(1));
    let mut after = before.clone();
    "tangent=f,gradient=f:3"
        .parse()
        .and_then(|passes: Pipeline| passes.run(&mut after))
        .expect("the passes run");
    assert_eq!(after.funcs.len(), before.funcs.len() + 2);
    assert!(
        before
            .funcs
            .keys()
            .all(|id| print::func(&before, id, Style::Flat) == print::func(&after, id, Style::Flat))
    );
}

const DOUBLING: &str = "(func f ((x f32) (n i32)) f32
  (loop l ((y x) (i 0)) (if (= i n) y (continue l (* y 2.0) (+ i 1)))))
(gradient slope f :trips 4)
(tangent curve slope)";

fn a_loop_past_its_bound_is_a_fault_at_the_loop() {
    let folder = Folder::new();
    folder.write("within.sexp", format!("{DOUBLING} (expect (call slope 1 4) 16 16)"));
    folder.sxir("run within.sexp").says(0, &[]);
    for call in ["(call slope 1 5)", "(call curve 1 5 1)"] {
        folder.write("past.sexp", format!("{DOUBLING} {call}"));
        for command in ["run", "run --fast", "run --passes O", "run --target vulkan1.1", "check --on cpu"] {
            let ran = folder.sxir(&format!("{command} past.sexp"));
            ran.says(1, &["fault::assert", "4 iterations", "`:trips`", "past.sexp:2:3"]);
        }
    }
}

/// This is what a device computes, since it is given no assertions.
fn without_the_fault_a_gradient_past_its_bound_is_nan() {
    let steps =
        "(set :passes drop-debug) (expect (call slope 1 5) 32 nan) (expect (call curve 1 5 1) 32 nan 32 nan)";
    hold(&format!("{DOUBLING} {steps}"), Options::default());
}

/// Checks both modes at `x`. The function also has a parameter `y`, which is 0 and is held constant.
fn expect_slope(body: &str, x: &str, value_and_slope: &str) {
    let script = format!(
        "(func f ((x f32) (y f32)) f32 {body})
         (gradient reverse f :wrt x :trips 4) (expect (call reverse {x} 0) {value_and_slope})
         (tangent forward f) (expect (call forward {x} 0 1 0) {value_and_slope})"
    );
    hold(&script, Options::default());
}

/// None of these has the slope 0 at 0.
fn zero_times_infinity_is_not_zero() {
    for (body, value) in [
        ("(cos (sqrt x))", "1"),
        ("(* (sqrt x) (sqrt x))", "0"),
        ("(pow (pow x 0.25) 4.0)", "0"),
        ("(exp (log x))", "0"),
        ("(/ 1.0 (/ 1.0 x))", "0"),
        ("(abs (sqrt x))", "0"),
        ("(cos (acos (- 1.0 x)))", "1"),
        ("(length (vector x x))", "0"),
        ("(/ 1.0 (+ 1.0 (exp (neg (log x)))))", "0"),
        ("(var a (array f32 2)) (store a (i32 y) (sqrt x)) (cos (load a 0))", "1"),
        ("(loop l ((v (sqrt x)) (i y)) (if (> i 0) v (continue l (cos v) (+ i 1))))", "1"),
    ] {
        expect_slope(body, "0", &format!("{value} nan"));
    }
    expect_slope("(extract (normalize (vector x x)) :x)", "0", "nan nan");
    expect_slope("(min 1000.0 (/ 1.0 (log (+ 1.0 (exp x)))))", "100", "0 nan");
}

fn a_value_with_no_influence_spoils_nothing() {
    for (body, x, value_and_slope) in [
        ("(select (> x 0) (sqrt x) (* 3 x))", "0", "0 3"),
        ("(let root (sqrt x)) (if (> x 0) root (* 3 x))", "-1", "-3 3"),
        ("(let unused (log x)) (* 2 x)", "0", "0 2"),
        ("(+ x (sqrt (max x 0.0)))", "-1", "-1 1"),
        ("(+ x (max 0.0 (log x)))", "0", "0 1"),
        ("(+ x (sqrt y))", "2", "2 1"),
        ("(mix (* 2 x) (sqrt x) (step 1.0 x))", "0", "0 2"),
        (
            "(var a (array f32 2)) (store a (i32 y) (sqrt x)) (store a 1 (* 2 x)) (load a (+ (i32 y) 1))",
            "0",
            "0 2",
        ),
        ("(var a (array f32 2)) (store a (i32 y) (sqrt x)) (store a (i32 (* y y)) x) (load a 0)", "0", "0 1"),
        ("(loop l ((v (sqrt x)) (i y)) (if (> i 0) v (continue l x (+ i 1))))", "0", "0 1"),
        ("(/ 1.0 (+ 1.0 (exp (neg x))))", "-200", "0 0"),
    ] {
        expect_slope(body, x, value_and_slope);
    }
    let weighted = "(func f ((x f32)) (values f32 f32) (values (* 2 x) (sqrt x))) (gradient g f)
                    (expect (call g 0 1 0) 0 0 2)";
    hold(weighted, Options::default());
}
