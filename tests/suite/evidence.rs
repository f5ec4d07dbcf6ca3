//! Judging with no device at hand: sweeps, ranges, records and dumps, as a user asks for them.

use serde_json::Value;

use crate::cli::Folder;
use crate::harness::{Suite, tests, text_of};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        a_sweep_names_what_changes_the_answer,
        a_sweep_finds_faults_that_the_usual_order_hides,
        a_range_needs_no_device,
        a_stored_record_is_judged,
        a_record_of_something_else_is_refused,
        a_dump_is_judged_through_every_dispatch,
        a_dump_of_the_wrong_kind_is_named,
    );
    suite.with(("vulkan", suite.vulkan.clone()), "evidence::a_record_gives_the_devices_own_verdicts", |_| {
        a_record_gives_the_devices_own_verdicts()
    });
}

fn json(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str(&folder.sxir(&format!("{arguments} --json")).out).expect("the report is JSON")
}

fn a_sweep_names_what_changes_the_answer() {
    let folder = Folder::new();
    for (value, culprits) in [
        ("(+ x 1)", ""),
        ("(+ (* x x) -0.01 :floats fast)", "worst"),
        ("(do (var p (* x x :floats fast)) (+ (load p) -0.01 :floats fast))", "all fused,worst"),
        ("(fma x x -0.01)", "nothing fused,worst"),
        ("(* x 1e-38)", "denormals,worst"),
        ("(f32 (atomic-add next 1))", "workgroups in,lanes in,worst"),
        ("(f32 (subgroup-add 1))", "subgroups of 1 ,subgroups of 2 ,subgroups of 4 ,subgroups of 8 "),
        ("(f32 (bit-and (lane-id) 1))", "subgroups of 1 ,lanes dealt"),
    ] {
        let kernel = format!(
            "(kernel main :workgroup 16 (let x (* 0.1 (f32 (+ 1 (global-id :x))))) (store out (global-id :x) (if true {value} x)))"
        );
        folder.write(
            "k.sexp",
            format!("(buffer out (array f32 64)) (buffer next u32) {kernel} (run :groups 4)"),
        );
        let report = json(&folder, "sweep k.sexp");
        let rows = report["sweeps"][0].as_array().unwrap_or_else(|| panic!("{report}"));
        for row in rows
            .iter()
            .filter(|row| !(row["variation"].to_string().contains("worst") && culprits.contains("worst")))
        {
            let name = format!("{} ", row["variation"].as_str().expect("it is named"));
            let is_culprit = culprits.split_terminator(',').any(|culprit| name.contains(culprit));
            assert_eq!(row["changed"] != 0, is_culprit, "{value}: {row}");
        }
    }
    folder
        .piped("", "(buffer b f32) (kernel k :workgroup 1 (store b (sin 1.0)))\n(run)\n(sweep)")
        .says(0, &["Vulkan allows  changes 1 of 1 output, by up to"]);
}

fn a_sweep_finds_faults_that_the_usual_order_hides() {
    let folder = Folder::new();
    let hoping = "(buffer data u32) (buffer out u32) (buffer next u32)
        (kernel main :workgroup 1
          (when (= (workgroup-id :x) 0) (store data 7))
          (when (< (atomic-add next 1 :order acquire-release) 2) (when (= (workgroup-id :x) 1) (store out (load data)))))
        (run :groups 2)";
    folder.write("hoping.sexp", hoping);
    folder.sxir("run hoping.sexp").says(0, &[]);
    folder.sxir("sweep hoping.sexp").says(1, &["a data race on `data`", "with workgroups in reverse"]);
    folder.write("wide.sexp", "(buffer out (array u32 32)) (kernel main :workgroup 32 (store out (local-index) (shuffle (lane-id) 9))) (run)");
    folder.sxir("sweep wide.sexp").says(0, &["subgroups of 8 ", "fault::undefined"]);
}

fn a_range_needs_no_device() {
    let folder = Folder::new();
    folder.write("k.sexp", "(buffer x (array f32)) (kernel main :workgroup 3\n(store x (local-index) (sin (load x (local-index))))) (data x 1 2 100 5) (run)");
    folder.sxir("range k.sexp").says(
        0,
        &["`x`: 1 exact, 2 bounded, 1 with no useful bound", "0.8409827 to 0.8419593", "any value", "line 2"],
    );
    folder.sxir("range k.sexp --target ptx --of x --at 2 --count 1").says(0, &["3 bounded", "x[2]"]);
    assert_eq!(json(&folder, "range k.sexp --at 3")["ranges"][0]["range"], serde_json::json!(["5.0", "5.0"]));
    folder.sxir("range k.sexp --of y").says(2, &["`y` is not among the outputs"]);
}

fn with_record() -> Folder {
    let folder = Folder::new();
    ["waves.sexp", "lavapipe.json"]
        .iter()
        .for_each(|name| folder.write(name, text_of(format!("tests/records/{name}"))));
    folder
}

fn a_stored_record_is_judged() {
    let folder = with_record();
    let ran = folder.sxir("check waves.sexp --against lavapipe.json");
    ran.says(
        0,
        &[
            "lavapipe:vulkan:0  permitted",
            " 0 undecided, 0 mismatch  (llvmpipe",
            "an inexact function",
            "denormals flushed",
        ],
    );
    folder.write(
        "lavapipe.json",
        format!("\u{feff}{}", text_of("tests/records/lavapipe.json").replace('\n', "\r\n")),
    );
    assert_eq!(folder.sxir("check waves.sexp --against lavapipe.json").out, ran.out);
    folder.write("waves.sexp", text_of("tests/records/waves.sexp").replace("(cos x)", "(cos (* x 1.01))"));
    folder
        .sxir("check waves.sexp --against lavapipe.json")
        .says(1, &["is not the one that `lavapipe` was recorded with"]);
}

fn a_record_of_something_else_is_refused() {
    let (script, record) = (text_of("tests/records/waves.sexp"), text_of("tests/records/lavapipe.json"));
    for (file, text, complaint) in [
        ("waves.sexp", script.replace("1e-40", "1e-41"), "other data in `angles`"),
        ("waves.sexp", script.replace("(run)", "(run) (run)"), "it has only 1 dispatch"),
        ("lavapipe.json", record.replace("\"sxir-record\": 1", "\"sxir-record\": 9"), "needs a newer sxir"),
        ("lavapipe.json", record[..record.len() / 2].to_owned(), "is damaged"),
        (
            "lavapipe.json",
            record.replace("\"waves\": \"", "\"waves\": \"AAAA"),
            "what it has for `waves` is damaged",
        ),
    ] {
        let folder = with_record();
        folder.write(file, text);
        folder.sxir("check waves.sexp --against lavapipe.json").says(2, &[complaint]);
    }
}

fn a_record_gives_the_devices_own_verdicts() {
    let folder = with_record();
    let counts = |report: Value| {
        ["same", "permitted", "undecided", "mismatch", "freedoms"]
            .map(|field| report["verdicts"][2][field].clone())
    };
    let there = counts(json(&folder, "record waves.sexp --on vulkan -o here.json"));
    assert_eq!(counts(json(&folder, "check waves.sexp --against here.json")), there);
    folder.sxir("record waves.sexp --on vulkan -o waves.sexp").says(2, &["ends in .json"]);
    folder.sxir("record waves.sexp --on cpu -o none.json").says(3, &["no Vulkan or CUDA device"]);
}

/// The second dispatch is exact, but what it is given is not.
fn a_dump_is_judged_through_every_dispatch() {
    let folder = Folder::new();
    let script = "(buffer x f32) (buffer y f32) (kernel first :workgroup 1 (store x (sin 1.0))) (kernel second :workgroup 1 (store y (* 4 (load x))))
        (run first) (run second)";
    folder.write("k.sexp", script);
    for (dumped, exit, verdict) in
        [(4.0 * 1f32.sin(), 0, "same "), (3.366, 0, "permitted "), (3.37, 1, "mismatch ")]
    {
        folder.write("y.bin", dumped.to_le_bytes());
        folder.sxir("check k.sexp --against y=y.bin").says(exit, &[&format!("y.bin       {verdict}")]);
    }
    folder.write("y.bin", 3.366f32.to_le_bytes());
    folder.sxir("check k.sexp --against y=y.bin --target ptx").says(1, &["for sxir's PTX"]);
    folder.write("k.sexp", script.replace("(run second)", "(data x 0.8414709) (run second)"));
    folder.sxir("check k.sexp --against y=y.bin").says(1, &["mismatch"]);
}

fn a_dump_of_the_wrong_kind_is_named() {
    let folder = Folder::new();
    folder.write(
        "dump.sexp",
        text_of("examples/saxpy.sexp")
            + "(save y \"y.npy\") (memory n (array u32) (iota 1000)) (save n \"n.npy\")",
    );
    folder.sxir("run dump.sexp").says(0, &[]);
    folder.sxir("check saxpy.sexp --against y.npy").says(0, &["1000 same", "a dump of `y`"]);
    folder.write("short.raw", [0; 12]);
    for (dump, complaint) in [
        ("n.npy", "it holds u32, but the buffer has f32"),
        ("short.raw", "it has 12 bytes"),
        ("x=y.npy", "no dispatch writes `x`"),
    ] {
        folder.sxir(&format!("check saxpy.sexp --against {dump}")).says(2, &[complaint]);
    }
}
