//! A command never says only "ok" where a result is wrong somewhere, or where less was tested than it seems.

use std::sync::Arc;

use sxir::interp::Settings;
use sxir::session::{Event, Mode, Options, Status};

use crate::cli::Folder;
use crate::executor::Executor;
use crate::harness::{Suite, attempt, tests};
use crate::programs::only;

pub fn add(suite: &mut Suite) {
    tests!(suite;
        an_expectation_is_tested_on_each_device,
        a_device_goes_on_from_its_own_results,
        rounding_is_no_dependence_on_the_subgroup_size,
        a_later_check_tests_earlier_expectations,
        an_expectation_is_tested_on_a_dump,
        check_and_sweep_take_the_last_kernel,
        a_folder_names_the_shaders_that_it_skips,
        a_script_that_runs_nothing_says_so,
        too_few_workgroups_are_reported,
    );
    #[cfg(unix)]
    tests!(suite; an_expectation_is_tested_after_a_tool, a_tool_gets_a_shaders_own_spirv);
    suite.with(("spirv-opt", suite.spirv_opt), "silences::a_tool_may_fix_a_shaders_constants", |()| {
        a_tool_may_fix_a_shaders_constants()
    });
}

/// Counts the lanes of a subgroup into `n`.
const LANES: &str = "(buffer n u32) (buffer twice u32)
    (kernel count :workgroup 32 (let lanes (subgroup-add (u32 1))) (when (= (local-index) 0) (store n lanes)))
    (kernel double :workgroup 1 (store twice (* 2 (load n))))";

/// Evaluates a script with subgroups of 8 on the reference, and a device whose subgroups have 32 lanes.
fn with_a_wider_device(mode: Mode, script: &str) -> (Status, Vec<Event>, String) {
    let settings = Settings { subgroup_size: 8, ..Settings::default() };
    let options = Options { settings, on: Default::default(), ..only(Arc::new(Executor::new()), mode) };
    let (events, said) = attempt(script, options);
    (Status::of(&events), events, said.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn an_expectation_is_tested_on_each_device() {
    for expectation in ["(expect n 8)", "(expect (load n) 8)", "(expect (view n :as u32) 8)"] {
        let (status, _, said) =
            with_a_wider_device(Mode::Check, &format!("{LANES} (run count) {expectation}"));
        assert!(status == Status::Failed && said.contains("is 32, but 8 was expected"), "{said}");
        assert!(said.contains("depends on the subgroup size, which is 8 on the reference and 32"), "{said}");
    }
    let (status, _, said) =
        with_a_wider_device(Mode::Check, &format!("{LANES} (run count) (expect n 8 :compare >=)"));
    assert!(status == Status::Held && said.contains("the answer depends on the subgroup size"), "{said}");
}

fn a_device_goes_on_from_its_own_results() {
    let status = |steps: &str| with_a_wider_device(Mode::Check, &format!("{LANES} (run count) {steps}")).0;
    assert_eq!(status("(run double) (expect twice 16)"), Status::Failed);
    // Each side of a comparison is the device's own.
    assert_eq!(status("(run double) (expect (= (load twice) (* 2 (load n))) true)"), Status::Held);
    assert_eq!(status("(expect n (contents n))"), Status::Held);
    // New data replaces what the device left.
    assert_eq!(status("(data n 8) (run double) (expect twice 16) (expect n 8)"), Status::Held);
    assert_eq!(status("(data (view n :as u32) 8) (expect n 8)"), Status::Held);
    assert_eq!(status("(store n 8) (expect n 8)"), Status::Held);
}

fn rounding_is_no_dependence_on_the_subgroup_size() {
    let script = "(buffer x (array f32)) (buffer total f32) (workgroup parts (array f32 32))
        (kernel main :workgroup 32
          (let sum (subgroup-add (load x (local-index))))
          (when (elect) (store parts (subgroup-id) sum))
          (barrier)
          (when (= (local-index) 0)
            (for (i (u32 0) (subgroup-count)) (store total (+ (load total) (load parts i))))))
        (data x (random 32 :seed 3)) (run)";
    let (status, _, said) = with_a_wider_device(Mode::Check, script);
    assert!(status == Status::Held && !said.contains("subgroup size"), "{said}");
}

fn a_later_check_tests_earlier_expectations() {
    let (status, events, said) =
        with_a_wider_device(Mode::Run, &format!("{LANES} (run count) (expect n 8) (expect 1 1) (check)"));
    assert!(status == Status::Failed && said.contains("is 32, but 8 was expected"), "{said}");
    assert_eq!(events.iter().filter(|event| matches!(event, Event::Refuted(_))).count(), 1);
}

/// Division may be 2.5 ulp out, so the float beside the reference's quotient is legal.
const THIRD: &str = "(module m :floats fast (buffer y f32) (kernel main :workgroup 1 (store y (/ (load y) 3.0)))) (data y 5.0) (run)";

fn an_expectation_is_tested_on_a_dump() {
    let folder = Folder::new();
    let third = 5.0_f32 / 3.0;
    folder.write("dump.bin", third.next_up().to_le_bytes());
    for (expectation, exit, said) in [
        (format!("(expect y {third})"), 1, "0 of 1 expectation held"),
        (format!("(expect (load y) {third})"), 1, "on dump.bin"),
        (format!("(expect y {third} :ulps 1)"), 0, "1 of 1 expectation held"),
        // This is about contents that the dump does not have.
        (
            format!("(expect y {third}) (data y 5.0) (expect y 5.0) (run) (expect y {third} :ulps 1)"),
            1,
            "2 of 3",
        ),
    ] {
        folder
            .piped("check - --against dump.bin", &format!("{THIRD} {expectation}"))
            .says(exit, &["1 permitted", said]);
    }
}

#[cfg(unix)]
fn an_expectation_is_tested_after_a_tool() {
    let folder = Folder::new();
    folder.write("k.sexp", format!("{THIRD} (expect y {})", 5.0_f32 / 3.0));
    folder
        .with("check k.sexp --on cpu --through-text", r"sed 's|(/ \(.*\) 3.0)|(* \1 0.33333334)|'")
        .says(1, &["1 permitted", "on cpu, `y` is", ":ulps"]);
}

/// A shader that stores the sum of its specialization constant `%k` and `second`.
fn shader(second: &str) -> String {
    format!(
        r#"; SPIR-V
        OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %b
        OpExecutionMode %main LocalSize 1 1 1
        OpSourceExtension "only-in-the-original"
        OpName %k "k"
        OpDecorate %k SpecId 0
        OpDecorate %B Block
        OpMemberDecorate %B 0 Offset 0
        OpDecorate %b DescriptorSet 0
        OpDecorate %b Binding 0
        %void = OpTypeVoid
        %fn = OpTypeFunction %void
        %int = OpTypeInt 32 1
        %B = OpTypeStruct %int
        %block = OpTypePointer StorageBuffer %B
        %field = OpTypePointer StorageBuffer %int
        %b = OpVariable %block StorageBuffer
        %zero = OpConstant %int 0
        %k = OpSpecConstant %int 1
        %main = OpFunction %void None %fn
        %entry = OpLabel
        %place = OpAccessChain %field %b %zero
        %sum = OpIAdd %int %k {second}
        OpStore %place %sum
        OpReturn
        OpFunctionEnd"#
    )
}

#[cfg(unix)]
fn a_tool_gets_a_shaders_own_spirv() {
    let folder = Folder::new();
    folder.write("k.spvasm", shader("%k"));
    folder.write("wrong.spvasm", shader("%zero"));
    folder.sxir("emit spirv wrong.spvasm -o wrong.spv").says(0, &[]);
    folder.write(
        "tool",
        "cat > given; if grep -qa only-in-the-original given; then cat wrong.spv; else cat given; fi",
    );
    folder
        .with("check k.spvasm --on cpu --through", "sh tool")
        .says(1, &["cpu/original  mismatch", "shader's own SPIR-V"]);
}

fn a_tool_may_fix_a_shaders_constants() {
    let folder = Folder::new();
    folder.write("k.spvasm", shader("%k"));
    folder
        .with(
            "check k.spvasm --specialize k=-7 --on cpu --through",
            "spirv-opt --freeze-spec-const -O - -o -",
        )
        .says(0, &["cpu/original  same"]);
}

fn check_and_sweep_take_the_last_kernel() {
    let folder = Folder::new();
    let start = "(plant-bug halve (/ ?x 2) (shr ?x 1) (is ?x integer))
        (module m (buffer y i32) (func f ((x i32)) i32 (+ x 1)) (kernel main :workgroup 1 (store y (/ (load y) 2))))
        (data y -7)\n";
    for look in ["(load y)", "(call f 1)", "(expect (load y) -3)", "(let z (load y))"] {
        folder
            .piped("", &format!("{start}(run)\n{look}\n(check cpu)"))
            .says(1, &["checking the last run of `main`", "1 mismatch"]);
        folder
            .piped("", &format!("{start}(run)\n{look}\n(sweep)"))
            .says(0, &["sweeping the last run of `main`"]);
    }
    folder
        .piped("", &format!("{start}(run)\n(check (call f 1) cpu)"))
        .says(0, &["checking `(call f 1)`", "1 same"]);
    folder
        .piped("", &format!("{start}(/ (load y) 2)\n(check cpu)"))
        .says(1, &["checking the last expression"]);
}

fn a_folder_names_the_shaders_that_it_skips() {
    let folder = Folder::new();
    for name in ["used.wgsl", "below/alone.wgsl"] {
        folder.write(name, "@compute @workgroup_size(1) fn main() {}");
    }
    folder.sxir("emit spirv used.wgsl -o used.spv").says(0, &[]);
    folder.write("user.sexp", "(import \"used.wgsl\") (run) (import \"used.spv\") (run)");
    folder.sxir("check . --on cpu").says(0, &["skipped 1 shader", "alone.wgsl", "2 ok; 1 shader skipped"]);
    assert!(!folder.sxir("verify .").err.contains("skipped"));
}

fn a_script_that_runs_nothing_says_so() {
    let folder = Folder::new();
    for command in ["run -", "check - --on cpu"] {
        folder
            .piped(command, "(kernel main :workgroup 1)")
            .says(0, &["`main` has not been tested", "ok (nothing ran)"]);
        folder
            .piped(command, "(buffer y u32) (kernel main :workgroup 1) (data y 0) (expect y 0)")
            .says(0, &["runs nothing"]);
        folder.piped(command, "").says(0, &["runs nothing"]);
        assert_eq!(folder.piped(command, "(memory m u8 1) (expect m 1)").err, "");
    }
    assert_eq!(folder.piped("verify -", "(kernel main :workgroup 1)").err, "");
}

fn too_few_workgroups_are_reported() {
    let folder = Folder::new();
    let guarded = "(when (< i (array-length y)) (store y i 1))";
    let striding = "(for (j i (array-length y) (* 64 (workgroup-count :x))) (store y j 1))";
    for (body, options, is_short) in [
        (guarded, "--data y=(zeros,200)", true),
        (guarded, "--data y=(zeros,64)", false),
        (guarded, "--data y=(zeros,200) --groups 1", false),
        ("(store y i 1)", "--data y=(zeros,100)", true),
        (striding, "--data y=(zeros,200)", false),
        ("(for (j (u32 0) 4) (store y (+ (* 4 i) j) 1))", "--data y=(zeros,256)", false),
    ] {
        let script =
            format!("(buffer y (array u32)) (kernel main :workgroup 64 (let i (global-id :x)) {body})");
        let ran = folder.piped(&format!("run - {options}"), &script);
        assert!(ran.exit == 0 && ran.err.contains("--groups") == is_short, "{body} {options}: {ran:?}");
    }
}
