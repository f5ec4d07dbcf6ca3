//! What the float modes, relaxed precision and Vulkan's rewrites allow, and what they do not.

use std::sync::Arc;

use sxir::check::Verdict;
use sxir::grammar::target::{Environment, FloatModes, Target};
use sxir::grammar::{Op, Scalar};
use sxir::interp::Variation;

use super::stand_in::{ALL_MODES, Compiled, Report, StandIn, assembly};
use crate::cli::Folder;
use crate::harness::{Suite, module, tests};
use crate::ranges::judge_results;

pub fn add(suite: &mut Suite) {
    tests!(suite;
        the_sign_of_zero_is_free_without_its_mode,
        a_rewrite_may_bring_in_other_constants,
        a_built_in_constant_may_be_rounded_either_way,
        only_a_declared_mode_binds_a_device,
        no_mode_covers_fract_or_a_subgroup_sum,
        relaxed_arithmetic_may_be_done_in_16_bits,
        the_build_that_ships_is_checked_too,
        vulkan_1_4_always_keeps_specials,
        a_wgsl_author_is_not_told_to_use_precise,
        a_sweep_advises_in_the_authors_language,
    );
}

/// The verdict on `y` as the value of `formula`, on a device that offers every float mode.
fn verdict(floats: &str, formula: &str, x: f32, y: f32) -> Verdict {
    let script = format!(
        "(module m :floats {floats} (buffer io f32) (kernel main :workgroup 1 (let x (load io)) (store io {formula})))
         (data io {x:?}) (run)"
    );
    judge_results(&script, ALL_MODES, |buffers| buffers[0].set(Scalar::F32, 0, y.to_bits().into())).0
}

#[track_caller]
fn expect(word: &str, floats: &str, formula: &str, x: f32, y: f32) {
    assert_eq!(verdict(floats, formula, x, y).word(), word, "{formula}, {floats}, giving {y:?} for {x:?}");
}

fn the_sign_of_zero_is_free_without_its_mode() {
    for formula in [
        "(f32 (i32 x))",
        "(f32 (> x 0))",
        "(select (> x 0) -1.0 0.0)",
        "(if (> x 0) -1.0 0.0)",
        "(step 0.0 x)",
    ] {
        expect("permitted", "fast", formula, -0.5, -0.0);
        expect("mismatch", "fast", formula, -0.5, 1e-30);
    }
    expect("mismatch", "strict", "(f32 (i32 x))", -0.5, -0.0);
    expect("mismatch", "strict", "(if (> x 0) -1.0 0.0)", -0.5, -0.0);
    expect("undecided", "fast", "(bitcast f32 (bit-or (bitcast u32 (f32 (i32 x))) 0x3f800000))", -0.5, -1.0);
}

fn a_rewrite_may_bring_in_other_constants() {
    for indicator in ["(step 0.5 x)", "(f32 (> x 0.5))", "(select (< x 0.5) 0.0 1.0)"] {
        let formula = format!("(+ {indicator} 1e-3)");
        expect("permitted", "fast", &formula, 0.25, 1.001 - 1.0);
        expect("mismatch", "fast", &formula, 0.25, 0.00101);
        expect("mismatch", "strict", &formula, 0.25, 1.001 - 1.0);
    }
    expect("permitted", "fast", "(+ (* (step 0.5 x) 3.3) 1e-3)", 0.25, (3.3 + 1e-3) - 3.3);
    // A mask that is not a `step` has no hidden terms to multiply.
    expect("mismatch", "fast", "(+ (* (f32 (> x 0.5)) -1e9) x)", 0.25, 0.2501);
    expect("undecided", "fast", "(f32 (< (- x 1) 1e-8))", 1.0, 0.0);
    expect("mismatch", "fast", "(f32 (< (- x 1) 1e-4))", 1.0, 0.0);
}

/// With a power of two the product is exact, so only the constant can differ.
fn a_built_in_constant_may_be_rounded_either_way() {
    for (formula, factor) in [("(degrees x)", 1f64.to_degrees()), ("(radians x)", 1f64.to_radians())] {
        let nearest = factor as f32;
        let other = if f64::from(nearest) > factor { nearest.next_down() } else { nearest.next_up() };
        expect("permitted", "fast", formula, 2.0, 2.0 * other);
        expect("mismatch", "fast", formula, 2.0, 2.00001 * nearest);
        expect("mismatch", "strict", formula, 2.0, 2.0 * other);
    }
}

fn only_a_declared_mode_binds_a_device() {
    expect("permitted", "fast", "(* x x)", 1e-20, 0.0);
    expect("mismatch", "strict", "(* x x)", 1e-20, 0.0);
    expect("permitted", "fast", "(* (exp (* x x -1)) (exp (* x x -1)))", 6.7, 0.0);
}

fn no_mode_covers_fract_or_a_subgroup_sum() {
    expect("permitted", "strict", "(fract (* x 1) :floats fast)", -1e-10, 0.99999994);
    expect("mismatch", "strict", "(fract x)", -1e-10, 0.99999994);
    expect("permitted", "strict", "(subgroup-add (* x 1))", 1e-40, 0.0);
}

fn relaxed_arithmetic_may_be_done_in_16_bits() {
    // Each result is what f16 arithmetic gives for 0.3.
    for (formula, in_f16) in [
        ("(+ (* x x) 1)", 1.0898438),
        ("(/ 1 x)", 3.3320313),
        ("(exp x)", 1.3496094),
        ("(max x 0.0)", 0.30004883),
    ] {
        expect("permitted", "relaxed", formula, 0.3, in_f16);
        expect("mismatch", "relaxed", formula, 0.3, in_f16 * 1.02);
        expect("mismatch", "fast", formula, 0.3, in_f16);
    }
    expect("permitted", "relaxed", "(* x x)", 1e-3, 0.0);
    expect("undecided", "relaxed", "(* x x)", 300.0, f32::INFINITY);
}

/// As AMD's driver does.
fn flush_unless_asked(compiled: &mut Compiled) {
    if !FloatModes::requested(&compiled.module, compiled.kernel, Scalar::F32).keeps_denormals {
        compiled.settings.variation = Variation::Flushed;
    }
}

fn the_build_that_ships_is_checked_too() {
    let check = |x: &str, quirk| {
        let script = format!(
            "(buffer x f32) (kernel main :workgroup 1 (store x (* (load x) 0.5))) (data x {x}) (run)"
        );
        Report::of(&script, None, Arc::new(StandIn::new(quirk)))
    };
    check("3", flush_unless_asked).expect(&["same"], &[]);
    let flushed = check("1e-40", flush_unless_asked);
    flushed.expect(&["same", "permitted"], &["denormals flushed", "vulkan:0/portable", "sxir emit"]);
    let wrong_without_modes = |compiled: &mut Compiled| {
        if compiled.module.entry(compiled.kernel).modes.is_empty() {
            compiled.edit_instructions(|inst| {
                if inst.op == Op::Mul {
                    inst.op = Op::Add;
                }
            });
        }
    };
    check("3", wrong_without_modes).expect(&["same", "mismatch"], &["vulkan:0/portable"]);

    // A shader has a row for its own SPIR-V too, which declares no modes here.
    let shader = assembly("(buffer x f32) (kernel main :workgroup 1 (store x (* (load x) 0.5)))");
    let report = Report::of_shader(&shader, "(data x 3) (run)", Arc::new(StandIn::new(wrong_without_modes)));
    let rows = Vec::from_iter(report.rows.iter().map(|row| &row.device));
    assert_eq!(rows, ["vulkan:0", "vulkan:0/original", "vulkan:0/portable"], "{}", report.said);
}

fn vulkan_1_4_always_keeps_specials() {
    let module = module("(buffer x f32) (kernel main :workgroup 1 (store x (* (load x) 0.5)))");
    for (minor, is_declared) in [(3, false), (4, true)] {
        let spirv = sxir::emit::spirv(&module, &Target::spirv(Environment::vulkan(minor)));
        let text = spirv.expect("the module can be emitted").disassemble();
        assert_eq!(text.contains("SignedZeroInfNanPreserve 32"), is_declared, "{text}");
    }
}

fn a_wgsl_author_is_not_told_to_use_precise() {
    let folder = Folder::new();
    let shader = "@group(0) @binding(0) var<storage, read_write> x: f32;
        @compute @workgroup_size(1) fn main() { x = step(0.5, x) + 1e-3; }";
    folder.write("kernel.wgsl", shader);
    for (dumped, exit, text) in [(1.001f32 - 1.0, 0, "WGSL cannot forbid"), (0.5, 1, "this assumes")] {
        folder.write("x.bin", dumped.to_le_bytes());
        let ran = folder.sxir("check kernel.wgsl --data x=0.25 --on cpu --against x.bin");
        ran.says(exit, &[text]);
        assert!(!ran.err.contains("precise") && !ran.out.contains("precise"), "{ran:?}");
    }
}

fn a_sweep_advises_in_the_authors_language() {
    let folder = Folder::new();
    let shader = "@group(0) @binding(0) var<storage, read_write> x: f32;
        @compute @workgroup_size(1) fn main() { x = x * x; }";
    folder.write("kernel.wgsl", shader);
    folder.sxir("sweep kernel.wgsl --data x=1e30").says(0, &["to settle it, keep the numbers finite"]);
}
