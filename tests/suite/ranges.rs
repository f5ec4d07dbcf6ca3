//! Legal ranges, from both sides: a hostile device is never a mismatch, and a wrong operation is one.

use std::sync::Arc;

use sxir::check::{Case, Judge, Run, Verdict};
use sxir::device::Device;
use sxir::grammar::target::{Environment, FloatModes, Target};
use sxir::interp::{Author, Buffer, Variation};
use sxir::session::{Event, Mode, Options};

use crate::floats::program;
use crate::harness::{Suite, attempt, hold, render, tests};
use crate::programs::only;
use crate::properties::seeds;

pub fn add(suite: &mut Suite) {
    tests!(suite; a_hostile_device_is_never_a_mismatch, a_planted_subtraction_is_a_mismatch, wrong_operations_are_mismatches, legal_rewrites_are_permitted, a_stable_recurrence_keeps_its_bound, what_a_denormal_or_a_wild_exponent_decides_is_no_mismatch, what_is_exact_stays_exact);
    suite.on_devices("ranges::no_alarm", no_alarm);
}

/// A driver may lack a type or crash on a program, which is no alarm of the judge's. But it must run a fair share of them.
fn no_alarm(device: Arc<dyn Device>) {
    let mut programs = 0;
    let mut judged = 0;
    for seed in seeds(40) {
        let (events, said) = attempt(&program(seed), only(device.clone(), Mode::Check));
        let verdicts = events.iter().find_map(|event| match event {
            Event::Judged(verdicts, _) => Some(verdicts),
            _ => None,
        });
        let verdicts = verdicts.unwrap_or_else(|| panic!("seed {seed} was not checked:\n{said}"));
        assert!(verdicts.iter().all(|verdict| verdict.mismatch == 0), "seed {seed}:\n{said}");
        let on_device = verdicts.iter().find(|verdict| verdict.device == device.info().name);
        programs += 1;
        judged += u32::from(on_device.expect("the device has a row").unjudged.is_empty());
    }
    assert!(judged * 4 >= programs, "the device ran only {judged} of {programs} programs");
}

const USUAL: FloatModes = FloatModes { nearest_even: true, keeps_denormals: false, keeps_specials: true };

/// Holds what `other` computes from the script's inputs against the script, as if a Vulkan device had.
fn judge(script: &str, modes: FloatModes, other: impl FnOnce(&Case) -> Case) -> (Verdict, String) {
    judge_case(script, modes, |case, buffers| {
        let mut other = other(case);
        other.settings.fast = true;
        other.dispatch().run(buffers).expect("the other has no fault");
    })
}

/// The same for the results that `write` puts in the script's buffers.
pub fn judge_results(
    script: &str,
    modes: FloatModes,
    write: impl FnOnce(&mut [Buffer]),
) -> (Verdict, String) {
    judge_case(script, modes, |_, buffers| write(buffers))
}

fn judge_case(script: &str, modes: FloatModes, run: impl FnOnce(&Case, &mut [Buffer])) -> (Verdict, String) {
    let (session, _) = hold(script, Options::default());
    let (case, inputs) = session.last_dispatch().expect("the script runs");
    let mut outputs = inputs.to_vec();
    run(case, &mut outputs);
    let run = Run {
        device: "other".to_owned(),
        description: String::new(),
        target: Target {
            float_modes: [modes; 3],
            reconverges: true,
            ..Target::spirv(Environment::default())
        },
        author: Author::Sxir,
        subgroup_size: case.settings.subgroup_size,
        lanes_known: true,
        outputs,
    };
    let mut judge = Judge::new(case, inputs);
    let verdict = judge.recorded(&[run]).remove(0);
    (verdict, render(&judge.diagnostics, session.sources()))
}

fn judge_text(script: &str, other: &str) -> (Verdict, String) {
    let (session, _) = hold(other, Options::default());
    judge(script, USUAL, |_| session.last_dispatch().expect("it runs").0.clone())
}

fn a_hostile_device_is_never_a_mismatch() {
    let mut all = Verdict::default();
    for seed in seeds(400) {
        let modes =
            [USUAL, FloatModes::default(), FloatModes { keeps_denormals: true, ..USUAL }][seed as usize % 3];
        let (verdict, said) = judge(&program(seed), modes, |case| {
            let mut hostile = case.clone();
            hostile.settings.variation = Variation::Hostile { seed, modes: [modes; 3] };
            hostile
        });
        assert_eq!(verdict.mismatch, 0, "seed {seed}:\n{said}\n{}", program(seed));
        all.add(&verdict);
    }
    // It would be no feat if nothing differed, or if nothing were decided.
    assert!(all.permitted > all.same / 4 && all.permitted > 4 * all.undecided, "{all:?}");
}

/// What is not caught lies behind a comparison or a function with no bound, or is too small to tell.
fn a_planted_subtraction_is_a_mismatch() {
    let (mut shown, mut caught) = (0, 0);
    for text in seeds(200).map(program) {
        let Some((place, _)) = text.rmatch_indices("(+ ").next() else { continue };
        let (verdict, _) = judge_text(&text, &format!("{}(- {}", &text[..place], &text[place + 3..]));
        (shown, caught) =
            (shown + u32::from(verdict.word() != "same"), caught + u32::from(verdict.mismatch > 0));
    }
    assert!(shown > 50 && caught * 100 >= shown * 93, "{caught} of {shown}");
}

fn kernel(floats: &str, formula: &str) -> String {
    format!(
        "(module m :floats {floats} (buffer x (array f32) :read-only) (buffer out (array f32 4))
           (func sum ((from i32) (to i32)) f32 (loop next ((k from) (s 0.0)) (if (= k to) s (continue next (+ k 1) (+ s (* (load x k) (load x (+ k 1))))))))
           (kernel main :workgroup 4
             (let i (local-index))
             (let (a b c) (values (load x i) (load x (+ i 4)) (load x (+ i 8))))
             (store out i {formula})))
         (data x 0.3 1.1 2.5 0.7 1.7 0.9 0.45 2.2 -0.6 3.1 0.05 1.3 (repeat 200 0.37)) (run)"
    )
}

fn wrong_operations_are_mismatches() {
    for (right, wrong) in [
        ("(+ (* a b) c)", "(+ (* a b) (* c 1.0001))"),
        ("(fma a b c)", "(fma a c b)"),
        ("(/ a b)", "(* a (f32 (f16 (/ 1 b))))"),
        ("(sqrt a)", "(* 1.00001 (sqrt a))"),
        ("(sin a)", "(- a (/ (* a a a) 6))"),
        ("(exp a)", "(exp2 (* a 1.4426))"),
        ("(log a)", "(* (log2 a) 0.6931)"),
        ("(pow a b)", "(pow a (+ b 0.0001))"),
        ("(atan2 a c)", "(atan (/ a c))"),
        ("(min (/ a b) c)", "(max (/ a b) c)"),
        ("(floor (* c (sqrt a)))", "(trunc (* c (sqrt a)))"),
        ("(if (< (/ a b) c) a b)", "(if (< (/ b a) c) a b)"),
        ("(mix a b c)", "(mix b a c)"),
        ("(length (vector a b c))", "(length (vector a b))"),
        ("(subgroup-add a)", "(subgroup-add a :scan inclusive)"),
        ("(call sum 0 200)", "(call sum 0 199)"),
    ] {
        for floats in ["strict", "fast"] {
            let (verdict, said) = judge_text(&kernel(floats, right), &kernel(floats, wrong));
            assert!(
                verdict.mismatch > 0 && verdict.undecided == 0,
                "{wrong} for {right}, {floats}: {verdict:?}\n{said}"
            );
            assert!(floats == "fast" || !said.contains("this assumes"), "{said}");
        }
    }
    assert!(
        judge_text(&kernel("fast", "(+ (* a b) c)"), &kernel("fast", "(- (* a b) c)"))
            .1
            .contains("this assumes")
    );
}

fn legal_rewrites_are_permitted() {
    for (written, rewritten) in [
        ("(- (* a b) c)", "(fma a b (- c))"),
        ("(- (+ a (* b 1000)) (* b 1000))", "a"),
        ("(+ (* a b) (* a c))", "(* a (+ b c))"),
        ("(* (- a b) (- a b))", "(+ (* a a) (* -2 a b) (* b b))"),
        ("(/ (/ c a) b)", "(/ c (* a b))"),
        ("(/ (* a c) b)", "(* (* c (/ 1 b)) a)"),
        ("(* a b c 0.1 7)", "(* 7 0.1 c b a)"),
        ("(f32 (f16 a))", "a"),
        ("(mix a b c)", "(+ a (* (- b a) c))"),
        ("(call sum 0 200)", "(+ (call sum 100 200) (call sum 0 100))"),
    ] {
        let (verdict, said) = judge_text(&kernel("fast", written), &kernel("strict", rewritten));
        assert_eq!(verdict.word(), "permitted", "{rewritten} for {written}:\n{said}");
        assert!(said.contains("to be rid of it"), "{said}");
    }
    let (verdict, _) =
        judge_text(&kernel("strict", "(+ (* a b) (* a c))"), &kernel("strict", "(* a (+ b c))"));
    assert_eq!(verdict.word(), "mismatch");
}

fn a_stable_recurrence_keeps_its_bound() {
    for (steps, next) in [
        (500, "(+ s (* (- (* a (f32 (bit-and k 3))) s) 0.1))"),
        (300, "(+ s (/ (- (+ a (f32 (bit-and k 3))) s) (f32 (+ k 1))))"),
        (30, "(* s (- 2 (* (+ 1 a) s)))"),
        (30, "(- s (/ (- (* s s) (+ 1 a)) (* 2 s)))"),
    ] {
        let script = |scale: f32| {
            kernel(
                "fast",
                &format!(
                    "(* {scale:?} (loop next ((k 0) (s 0.3)) (when (= k {steps}) (exit next s)) (continue next (+ k 1) {next})))"
                ),
            )
        };
        assert_eq!(judge_text(&script(1.0), &script(1.002)).0.mismatch, 4, "{next}");
        for seed in 0..20 {
            let (verdict, said) = judge(&script(1.0), USUAL, |case| {
                let mut hostile = case.clone();
                hostile.settings.variation = Variation::Hostile { seed, modes: [USUAL; 3] };
                hostile
            });
            assert_eq!(verdict.same + verdict.permitted, 4, "{next}:\n{said}");
        }
    }
}

fn what_is_exact_stays_exact() {
    for (floats, formula, exact) in [
        ("strict", "(+ (* a b) c)", 4),
        ("fast", "(+ (* a b) c)", 0),
        ("fast", "(+ (* (f32 (+ i 1)) 2.5) 1000)", 4),
        ("strict", "(floor (+ 1 (/ a b)))", 4),
        ("fast", "(if (< (sin a) 0.8) a b)", 4),
        ("strict", "(if (< (/ a a) 1) a b)", 0),
    ] {
        let (_, events) = hold(
            &format!("{} (range out)", kernel(floats, formula)),
            Options {
                target: Some(Target { float_modes: [USUAL; 3], ..Target::spirv(Environment::default()) }),
                ..Options::default()
            },
        );
        let shown = String::from_iter(
            events
                .iter()
                .filter_map(|event| if let Event::Shown(text) = event { Some(&**text) } else { None }),
        );
        assert!(shown.contains(&format!("`out`: {exact} exact")), "{formula}:\n{shown}");
    }
}

/// Each second formula is what a driver has really given, or may.
fn what_a_denormal_or_a_wild_exponent_decides_is_no_mismatch() {
    for (x, formula, given) in [
        ("1e-45", "(- (ceil a) a)", "0.0"),
        ("1e-45", "(mod a -0.5)", "0.0"),
        ("1e-40", "(+ (* (sqrt a) 1e20) 0.25)", "0.25"),
        ("0.0", "(ldexp a 1048577)", "nan"),
        ("1e30", "(ldexp a -130)", "0.0"),
    ] {
        let script = |formula| {
            format!(
                "(module m :floats fast (buffer y f32) (kernel main :workgroup 1 (let a (load y)) (store y {formula}))) (data y {x}) (run)"
            )
        };
        let (verdict, said) = judge_text(&script(formula), &script(given));
        assert_eq!((verdict.mismatch, verdict.permitted + verdict.undecided), (0, 1), "{formula}:\n{said}");
    }
}
