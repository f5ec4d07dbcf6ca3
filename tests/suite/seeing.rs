//! Timelines, profiles, pictures, and the IR beside its code.

use serde_json::Value;

use crate::cli::Folder;
use crate::harness::{Suite, Talk, scripts, tests, text_of};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        a_timeline_has_each_mask_and_barrier,
        source_stays_text_in_an_svg,
        a_profile_counts_sectors_and_banks,
        a_picture_shows_values_and_differences,
        each_line_of_code_is_beside_its_instruction,
    );
}

const FORKED: &str = "(buffer y (array u32 4))
(kernel main :workgroup 4 ; <b> & \u{1b}[2J
  (let i (local-index)) ; </text> & \u{1b}[2J
  (if (< i 1)
    (store y i 1)
    (store y i 2))
  (barrier))
(run)";

fn a_timeline_has_each_mask_and_barrier() {
    let drawn = Talk::after(FORKED).ask("(timeline)");
    let rows =
        Vec::from_iter(drawn.lines().skip(1).map(|row| row.split('│').next().unwrap_or_default().trim()));
    assert_eq!(rows, ["████    3", "████    4", "█···    5", "·███    6", "════    7"]);
    Talk::after(FORKED).expect("(timeline :rows 2)", &["it goes on after these 2 rows"]);
}

fn source_stays_text_in_an_svg() {
    let folder = Folder::new();
    folder.write("k.sexp", FORKED);
    assert_eq!(folder.sxir("timeline k.sexp -o k.svg").exit, 0);
    let svg = text_of(folder.path("k.svg"));
    let tree = roxmltree::Document::parse(&svg).expect("it is well formed");
    assert!(
        tree.descendants()
            .filter_map(|node| node.text())
            .any(|text| text.ends_with("; </text> & \u{fffd}[2J"))
    );
    assert_eq!(folder.sxir("timeline k.sexp -o saxpy.sexp").exit, 2);
}

fn a_profile_counts_sectors_and_banks() {
    let folder = Folder::new();
    folder.write(
        "k.sexp",
        "(buffer y (array u32 1024)) (buffer v (array (vec 4 f32) 32)) (workgroup tile (array u32 1056) :zeroed)
         (kernel main :workgroup 32 (let i (local-index))
           (store y i 1)
           (let a (load y (* i 8)))
           (let b (load y 5))
           (store v i 0.5)
           (let c (load tile (* i 32)))
           (let d (load tile (* i 33)))
           (let e (load tile (* i 2)))
           (when (< i 8)
             (for (k 0 3)
               (let f (load tile 0))))
           (when (> i 99)
             (store y 0 0)))
         (set :allow (race)) (run)",
    );
    let found: Value = serde_json::from_str(&folder.sxir("profile k.sexp --json").out).expect("it is JSON");
    let of = |line: u64, key: &str| {
        found["profile"]
            .as_array()
            .and_then(|rows| rows.iter().find(|row| row["line"] == line)?[key].as_f64())
    };
    assert_eq!([3, 4, 5, 6].map(|line| of(line, "coalescing")), [1.0, 0.125, 1.0, 1.0].map(Some), "{found}");
    assert_eq!([7, 8, 9, 12].map(|line| of(line, "bank_conflicts")), [32.0, 1.0, 2.0, 1.0].map(Some));
    assert_eq!(
        [of(12, "executions"), of(12, "occupancy"), of(14, "executions")],
        [24.0, 0.25, 0.0].map(Some)
    );
}

fn a_picture_shows_values_and_differences() {
    let script = "(buffer y (array f32)) (data y 0 3 6 nan 9 9) (memory z (array f32) 0 3 7 nan 9 9)";
    let mut talk = Talk::after(script);
    assert_eq!(talk.ask("(picture y :width 3)"), "; `y`, 3×2, from 0 to 9\n.-*\n?@@\n");
    talk.expect("(picture y :width 3 :against z)", &["in 1 of 6 scalars, first at `y[2]`", "X\n"]);
    assert!(talk.ask("(memory c (array (vec 3 u32)) 255 0 255 255 40 40) (picture c)").ends_with("*\n=\n"));
    talk.expect("(picture y :against (iota 5))", &["found 5 scalars, wanted 6"]);
    Talk::after(FORKED)
        .expect("(data y 1 2 2 3) (picture y :against cpu)", &["in 1 of 4 scalars, first at `y[3]`"]);

    let folder = Folder::new();
    folder.write("k.sexp", "(image photo 2d rgba8) (texels photo :size (2 1) 255 0 10 255 1 2 3 255) (picture photo :save \"p.png\")");
    assert_eq!(folder.sxir("run k.sexp").exit, 0);
    let file = std::io::Cursor::new(std::fs::read(folder.path("p.png")).expect("it is saved"));
    let (mut reader, mut samples) =
        (png::Decoder::new(file).read_info().expect("it is a PNG"), vec![0; 512 * 256 * 3]);
    reader.next_frame(&mut samples).expect("it has that size");
    assert_eq!((&samples[..3], &samples[samples.len() - 3..]), (&[255, 0, 10][..], &[1, 2, 3][..]));
}

fn each_line_of_code_is_beside_its_instruction() {
    for path in scripts("examples") {
        let mut talk = Talk::after(&text_of(&path));
        if talk.0.module().kernels().next().is_none() {
            continue;
        }
        for (format, pairs) in [
            ("spvasm", [("(barrier", "OpControlBarrier"), ("(if ", "OpBranchConditional")]),
            ("ptx", [("(barrier", "barrier.sync"), ("(store", "st.global")]),
        ] {
            let (whole, beside, mut source) =
                (talk.ask(&format!("(emit {format})")), talk.ask(&format!("(emit {format} :beside)")), "");
            for line in beside.lines() {
                let (left, code) = line.split_once(" │ ").unwrap_or((line, ""));
                source = if left.trim().is_empty() { source } else { left };
                let expected = pairs.iter().find(|(_, opcode)| code.trim_start().starts_with(opcode));
                let is_lowered = ["(call", "(kernel", "(exit", "(loop", "(continue"]
                    .iter()
                    .any(|own| source.contains(own));
                assert!(
                    whole.contains(code)
                        && expected.is_none_or(|(inst, _)| source.contains(inst) || is_lowered),
                    "{}: {source} │ {code}",
                    path.display()
                );
            }
            assert!(beside.contains(if format == "ptx" { "ret;" } else { "OpFunctionEnd" }));
        }
    }
}
