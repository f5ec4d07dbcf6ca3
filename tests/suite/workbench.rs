//! Targets, hardening, what `opt` shows, and the analyses, as a user asks for them.

use std::sync::Arc;

use sxir::device::{Code, Device, Info, Job};
use sxir::grammar::target::Feature;
use sxir::session::Mode;

use crate::cli::Folder;
use crate::harness::{Suite, hold, tests, text_of};
use crate::programs::{Wrapped, only};
use crate::snapshots::snapshot;

pub fn add(suite: &mut Suite) {
    tests!(suite;
           an_unknown_pass_lists_the_known_ones,
           opt_shows_each_pass,
    an_empty_struct_has_no_members_to_fold,
           opt_keeps_what_the_steps_need,
           a_lowering_is_chosen_only_where_the_target_needs_it,
           what_has_no_polyfill_is_refused_by_name,
           a_lowered_script_still_runs,
           check_takes_the_hardened_module_as_its_reference,
           the_repl_can_apply_passes_that_change_the_meaning,
           the_analyses_are_as_they_were_read,
           names_stay_text_in_graphviz,
       );
    suite.with(
        ("vulkan", suite.vulkan.clone()),
        "workbench::a_device_without_narrow_integers_gets_words",
        a_device_without_narrow_integers_gets_words,
    );
}

fn an_unknown_pass_lists_the_known_ones() {
    let folder = Folder::new();
    folder.sxir("opt saxpy.sexp --passes gvm").says(2, &["did you mean `gvn`?", "licm", "bounds-zero"]);
    folder.sxir("opt saxpy.sexp --passes gvn=2").says(2, &["wanted `gvn`"]);
    folder.sxir("opt saxpy.sexp --passes unroll=many").says(2, &["wanted a whole number"]);
    folder.sxir("opt saxpy.sexp --passes gradient").says(2, &["wanted `gradient=FUNC[:TRIPS]`"]);
    folder.sxir("opt saxpy.sexp --passes outline=inner").says(2, &["is named `inner`"]);
}

fn opt_shows_each_pass() {
    let folder = Folder::new();
    folder
        .write("sum.sexp", "(buffer b u32) (kernel k :workgroup 1 (var x (u32 1)) (store b (+ (load x) 2)))");
    let [plain, counts, diff, module] = ["", "--show counts", "--show diff", "--show module"]
        .map(|show| folder.sxir(&format!("opt sum.sexp --passes mem2reg,gvn,fold {show}")));
    assert!([&counts, &diff, &module].iter().all(|ran| ran.out == plain.out) && plain.err.is_empty());
    let lines = Vec::from_iter(
        counts.err.lines().map(|line| Vec::from_iter(line.split_whitespace().take(5)).join(" ")),
    );
    assert_eq!(lines, [";; mem2reg 5 -> 3", ";; gvn 3 -> 3", ";; fold 3 -> 2"]);
    diff.says(0, &["-    (store b (+ (u32 1) 2))))\n+    (store b 3)))"]);
    assert_eq!(module.err.matches("(module").count(), 2, "a pass that changes nothing shows nothing");
}

fn opt_keeps_what_the_steps_need() {
    let folder = Folder::new();
    let module = "(spec-constant set u32 1) (spec-constant unset u32 2) (buffer spare u32) (buffer b u32) (kernel k :workgroup 1 (store b (+ set unset)))";
    folder.write("script.sexp", format!("{module} (data spare 1) (specialize set 5) (run) (expect b 7)"));
    let optimised = folder.sxir("opt script.sexp --passes specialize,O");
    optimised.says(0, &["(spec-constant set", "(constant unset"]);
    folder.piped("run -", &optimised.out).says(0, &["1 of 1 expectation"]);
    folder.write("module.sexp", module);
    let fixed = folder.sxir("opt module.sexp --specialize set=10 --passes specialize,O");
    assert!(fixed.out.contains("(store b 12)") && !fixed.out.contains("spare"), "{fixed:?}");
}

const NEEDY: &str = "(module needy (buffer bytes (array u8)) (buffer x (array f32)) (push-constant m (mat 2 2 f32)) (push-constant k u16)
  (kernel main :workgroup 1
    (store bytes 1 (+ (u8 (load k)) (u8 (packed-dot (u32 (load bytes 0)) (u32 3)))))
    (store x 0 (+ (sin (load x 0)) (determinant (load m) :floats fast)))))
  (data bytes 100 0 7 8) (data x 0) (data m 1 2 3 4) (data k 257) (run) (expect bytes 100 45 7 8) (expect x -2)";

fn a_lowering_is_chosen_only_where_the_target_needs_it() {
    let folder = Folder::new();
    folder.write("needy.sexp", NEEDY);
    let all = folder.sxir("emit spvasm needy.sexp");
    for (target, pass, native) in [
        ("--without maths", "lower-maths", " Sin "),
        ("--without sin,Float64", "lower-maths", " Sin "),
        ("--without matrices", "lower-matrices", " Determinant "),
        ("--without packed-dot", "lower-packed-dot", "OpUDot"),
        ("--target vulkan1.2", "lower-packed-dot", "OpUDot"),
        ("--without storageBuffer8BitAccess", "lower-words", "StorageBuffer8BitAccess"),
        ("--without shaderInt8", "lower-narrow", "OpTypeInt 8"),
        ("--target spv1.0 --capabilities Float64", "lower-narrow", "OpTypeInt 16"),
    ] {
        let lowered = folder.sxir(&format!("emit spvasm needy.sexp {target}"));
        assert!(
            all.out.contains(native) && lowered.exit == 0 && !lowered.out.contains(native),
            "{target}: {lowered:?}"
        );
        folder.sxir(&format!("import needy.sexp {target} --show counts")).says(0, &[&format!(";; {pass} ")]);
        folder.sxir(&format!("run needy.sexp {target}")).says(0, &["2 of 2 expectations"]);
        assert!(!folder.sxir("import needy.sexp --target vulkan1.3 --show counts").err.contains(pass));
    }
}

fn what_has_no_polyfill_is_refused_by_name() {
    let folder = Folder::new();
    folder.write("wide.sexp", "(buffer b f64) (kernel k :workgroup 1 (store b (fma (load b) 2 1))) (run)");
    for command in ["emit spvasm", "opt", "run"] {
        folder
            .sxir(&format!("{command} wide.sexp --without Float64"))
            .says(3, &["`shaderFloat64`", "wide.sexp:1"]);
        folder.sxir(&format!("{command} wide.sexp --without fma")).says(3, &["`fma`", "wide.sexp:1"]);
    }
    folder.sxir("opt wide.sexp --without shaderInt9").says(2, &["did you mean `shaderInt8`?"]);
    folder.sxir("opt wide.sexp --target metal").says(2, &["no target is named `metal`"]);
    folder.write("odd.sexp", NEEDY.replace("100 0 7 8", "100 0 7"));
    folder.sxir("run odd.sexp --without Int8").says(3, &["`bytes` has 3 bytes"]);
}

fn a_lowered_script_still_runs() {
    let folder = Folder::new();
    folder.write("needy.sexp", NEEDY);
    let lowered = folder.sxir("opt needy.sexp --without Int8,Int16,maths,matrices");
    folder.piped("check - --on cpu", &lowered.out).says(0, &["2 of 2 expectations"]);
}

fn a_device_without_narrow_integers_gets_words(device: Arc<dyn Device>) {
    let mut info: Info = device.info().clone();
    info.target
        .features
        .retain(|feature| ![Feature::Int8, Feature::Int16, Feature::IntegerDot].contains(feature));
    let change = |job: &mut Job| {
        let Code::Spirv { words, .. } = &job.code else { panic!("the job is SPIR-V") };
        let is_narrow_type = |inst: &[u32]| inst[0] == (4 << 16 | 21) && inst[2] < 32;
        assert!(!words.windows(4).any(is_narrow_type));
    };
    let device = Arc::new(Wrapped { info, inner: device, change });
    for script in [NEEDY.to_owned(), text_of("examples/quantized-dot.sexp")] {
        hold(&script, only(device.clone(), Mode::Run));
    }
}

fn check_takes_the_hardened_module_as_its_reference() {
    let folder = Folder::new();
    folder.write("past.sexp", text_of("examples/saxpy.sexp").replace("(< i", "(<= i"));
    folder.sxir("check past.sexp --on cpu").says(1, &["fault::bounds", "`--allow bounds`"]);
    folder.sxir("check past.sexp --on cpu --passes harden,O").says(0, &["1000 same"]);
}

fn the_repl_can_apply_passes_that_change_the_meaning() {
    let folder = Folder::new();
    let typed = "(spec-constant n u32 1)\n(buffer b u32)\n(kernel k :workgroup 1 (store b (/ 6 n)))\n(specialize n 2)\n(run)\n(expect b 3)
        (specialize n 0)\n(opt specialize harden O :apply)\n(run)\n(expect b 6)\n(save \"both.sexp\")";
    folder.piped("", typed).says(0, &["(store b 6)"]);
    folder.sxir("run both.sexp").says(0, &["2 of 2 expectations"]);
}

fn the_analyses_are_as_they_were_read() {
    let (folder, path) = (Folder::new(), "tests/analyses/search.sexp");
    folder.write("search.sexp", text_of(path));
    for analysis in ["uniformity", "cfg", "dominators", "calls"] {
        let ran = folder.sxir(&format!("analyse {analysis} search.sexp"));
        assert_eq!(folder.piped("", &format!("(open \"search.sexp\")\n(analyse {analysis})")).out, ran.out);
        snapshot(path.as_ref(), &format!("-{analysis}"), &ran.out);
    }
    folder.sxir("analyse cfg search.sexp --func serch").says(2, &["did you mean `search`?"]);
}

fn names_stay_text_in_graphviz() {
    Folder::new()
        .piped("analyse calls -", "(module m (func a&lt<b> () u32 1))")
        .says(0, &[r#"label="a&amp;lt<b>""#]);
}

fn an_empty_struct_has_no_members_to_fold() {
    Folder::new()
        .piped("opt - --passes fold-paths", "(struct E) (func f () E (make E))")
        .says(0, &["(make E)"]);
}
