//! The debugger, and `print` and `assert`.

use std::ops::ControlFlow;

use sxir::interp::Moment;
use sxir::session::Options;

use crate::harness::{Suite, Talk, hold_file, scripts, tests};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        an_observed_run_leaves_the_same_buffers,
        stepping_back_retraces_each_step,
        next_and_finish_go_over_calls,
        every_kind_of_breakpoint_stops,
        a_bad_breakpoint_is_named, each_trip_of_a_loop_on_one_line_is_seen,
        values_and_memory_are_seen_in_each_lane,
        debug_goes_to_the_fault,
        the_writer_is_the_last_store,
        print_is_in_order_and_outlives_a_fault,
        an_assertion_names_its_invocation,
    );
    suite.with(("glslang", suite.glslang), "debugger::glsl_is_stepped_by_line", |()| {
        glsl_is_stepped_by_line()
    });
}

const KERNEL: &str = "(module m
  (buffer y (array u32))
  (workgroup tile (array u32 4))
  (func twice ((n u32)) u32
    (* 2 n))
  (kernel main :workgroup 4
    (let (i l) (values (global-id :x) (local-id :x)))
    (var v (vec 2 u32))
    (when (< l 3)
      (store tile l (call twice i))
      (store v :y i))
    (barrier)
    (for (k (u32 0) 3)
      (store y i (+ k (load tile 1))))))
(data y (zeros 8))
(run main :groups 2)";

fn paused() -> Talk {
    let mut talk = Talk::after(KERNEL);
    talk.expect("(debug)", &["workgroup 0, in `main` at script:7", "4 of 4 lanes"]);
    talk
}

fn an_observed_run_leaves_the_same_buffers() {
    for path in scripts("examples") {
        let mut session = sxir::session::Session::new(Options::default());
        session.keep_inputs();
        session.eval_file(&path);
        let Some((case, inputs)) = session.last_dispatch().filter(|_| !path.ends_with("hardening.sexp"))
        else {
            continue;
        };
        let (mut plain, mut observed, mut moments) = (inputs.to_vec(), inputs.to_vec(), 0);
        case.dispatch().run(&mut plain).expect("the example runs");
        let mut count = |_: &Moment| {
            moments += 1;
            ControlFlow::Continue(())
        };
        case.dispatch().observe(&mut observed, 0..u64::MAX, &mut count).expect("the example runs");
        assert!(plain == observed && moments > 0, "{}", path.display());
    }
}

fn stepping_back_retraces_each_step() {
    let mut talk = paused();
    let look = |talk: &mut Talk| ["(where)", "(lanes)", "tile", "y"].map(|entry| talk.ask(entry));
    let mut seen = Vec::new();
    while !talk.ask("(where)").contains("workgroup 1") {
        seen.push(look(&mut talk));
        talk.ask("(step)");
    }
    assert!(seen.len() > 20);
    talk.expect("(back)", &["the start of the workgroup", "workgroup 1"]);
    talk.ask(&format!("(debug) (step {})", seen.len() - 1));
    for before in seen.into_iter().rev() {
        assert_eq!(look(&mut talk), before);
        talk.ask("(back)");
    }
}

fn next_and_finish_go_over_calls() {
    let mut talk = paused();
    for line in [8, 9, 10, 11, 12, 13, 14, 13] {
        talk.expect("(next)", &[&format!("in `main` at script:{line}\n")]);
    }
    talk.expect(
        "(break twice) (rewind)",
        &["in `twice` at script:5", "called at script:10", "3 of 4 lanes", "███·"],
    );
    talk.expect("(finish)", &["in `main` at script:10", "next is (store"]);
    assert_eq!(talk.ask("(stop) (step 1.0 2.0)"), "1.0 ; f32\n");
}

fn every_kind_of_breakpoint_stops() {
    for (breakpoint, place) in [
        ("11", "workgroup 0, in `main` at script:11"),
        ("barrier", "next is (barrier)"),
        ("tile", "at script:10"),
        ("y", "at script:14"),
        ("k", "at script:13"),
        ("twice :when (= n 5)", "workgroup 1, in `twice`"),
        (":when (and (= i 6) (= k 2))", "workgroup 1, in `main` at script:13"),
        (":when (= (load y 0) 3)", "workgroup 0, in `main` at script:13"),
    ] {
        paused().expect(&format!("(break {breakpoint}) (continue)"), &["; breakpoint 1, ", place]);
    }
    let mut talk = paused();
    talk.ask("(break 14)");
    for k in [0, 1, 2, 0] {
        talk.expect("(continue) k", &[&format!("{k} ; u32")]);
    }
    talk.expect("(unbreak 1) (continue)", &["the end of the dispatch"]);
}

fn a_bad_breakpoint_is_named() {
    paused().expect("(break 6)", &["no instruction starts on line 6", "the next is on line 7"]);
    paused().expect("(break nothing)", &["no instruction is, defines or writes `nothing`"]);
    paused().expect("(break :when (= j 1)) (continue)", &["no value is named `j`"]);
    paused().expect("(break :when (+ i 1)) (continue)", &["wanted a condition"]);
    Talk::default().expect("(step)", &["no dispatch is paused"]);
    Talk::default().expect("(debug)", &["nothing has run yet"]);
    paused().expect("(debug :group 2)", &["2×1×1 workgroups"]);
}

fn values_and_memory_are_seen_in_each_lane() {
    let mut talk = paused();
    talk.ask("(debug :group 1) (break 11) (continue)");
    talk.expect("(* i 10)", &["40 50 60  ·"]);
    talk.expect("tile", &["(8 10 12 ?) ; (array u32 4)"]);
    talk.expect("(load tile (+ l 2))", &["12  ?  !  ·"]);
    talk.expect("(next) v", &["(? 4) (? 5) (? 6) (? ?)"]);
    talk.expect("(if (< l 2) (extract (load v) :y) (array-length y))", &["4 5 8 8"]);
    talk.expect("(subgroup-add i)", &["cannot evaluate `subgroup-add`"]);
    talk.expect("(load y 8)", &["index 8 is out of bounds"]);
    talk.expect("(lanes)", &["; i: u32", "4 5 6 7"]);
    talk.expect("(unbreak) (break 14) (continue) (continue) y", &["(4 4 4 4 10 10 10 10)"]);
    talk.expect("(stop) y", &["(4 4 4 4 12 12 12 12)"]);
}

fn debug_goes_to_the_fault() {
    let mut talk = Talk::after(&KERNEL.replace("(run main :groups 2)", ""));
    talk.expect("(run main :groups 3)", &["fault::bounds"]);
    talk.expect(
        "(debug) i",
        &["fault::bounds: index 8", "workgroup 2, in `main` at script:14", "8  9 10 11"],
    );
    // Only a run of both workgroups has this race.
    talk.ask("(kernel main :workgroup 1 (store y 0 (workgroup-id :x)))");
    talk.expect("(debug (run main :groups 2)) (continue)", &["fault::race", "workgroup 1"]);
    talk.expect("(back) (continue)", &["fault::race", "workgroup 1"]);
    talk.expect("(debug (call twice 4)) (step) n", &["in `twice`", "4 ; u32"]);
}

fn the_writer_is_the_last_store() {
    let mut talk = Talk::after(&KERNEL.replace("(zeros 8)", "(zeros 9)"));
    talk.expect(
        "(writer y 6) k",
        &["`y[6]` was last written by invocation 6 (workgroup 1, local 2)", "script:14", "2 ; u32"],
    );
    talk.expect("(writer y 8)", &["has not written `y[8]`"]);
    talk.expect("(writer y 9)", &["an index below 9"]);
    talk.expect("(writer y)", &["say which element"]);
    talk.expect("(writer tile 2)", &["`tile[2]` was last written by invocation 6", "script:10"]);
    talk.expect("(writer tile 2)", &["has not written `tile[2]`"]);
    let mut talk = Talk::after(
        "(image p 2d r32ui) (kernel main :workgroup (2 2) (image-write p (i32 (swizzle (global-id) :x :y)) 7)) (texels p :size (2 2)) (run)",
    );
    talk.expect("(writer p (0 1))", &["texel (0 1) of `p` was last written by invocation (0 1)"]);
}

fn print_is_in_order_and_outlives_a_fault() {
    let mut talk = Talk::after(
        "(buffer y (array u32 3)) (kernel main :workgroup 2 (let i (global-id :x)) (var u f32) (print \"{} and\" i (load u)) (store y i i))",
    );
    let lines = (0..4).map(|i| format!("invocation {i} (workgroup {}, local {}): {i} and ?\n", i / 2, i % 2));
    talk.expect("(run :groups 2)", &[&String::from_iter(lines), "fault::bounds"]);
    assert_eq!(talk.ask("(print 1 2.5 (vector true false))"), "1 2.5 (true false)\n");
    talk.expect("(print \"{} {}\" 1)", &["found 1 value, wanted one for each of the 2"]);
    let flood = talk.ask("(for (k 0 1000000) (print k))");
    assert!(flood.len() < 2 << 20 && flood.ends_with("printing stops here, after 1 MiB\n"));
}

fn an_assertion_names_its_invocation() {
    let mut talk = Talk::after("(kernel main :workgroup 8 (assert (!= (global-id :x) 11) \"not eleven\"))");
    assert_eq!(talk.ask("(run)"), "");
    talk.expect("(run :groups 2)", &["fault::assert", "an assertion fails: not eleven", "invocation 11"]);
    talk.expect("(assert (undef bool))", &["an undefined value reaches an assertion"]);
}

fn glsl_is_stepped_by_line() {
    let folder = crate::cli::Folder::new();
    folder.write("k.comp", "#version 450\nlayout(local_size_x = 4) in;\nlayout(binding = 0) buffer B { uint y[4]; };\nvoid main() {\n  uint i = gl_LocalInvocationIndex;\n  if (i > 1) {\n    y[i] = i * i;\n  }\n}\n");
    let mut talk = Talk(hold_file(folder.path("k.comp"), Options::default()).0);
    talk.expect("(run) (debug) (break 7) (continue) i", &["k.comp:7", "y[i] = i * i;", "··██", "· · 2 3"]);
    talk.expect("(back)", &["k.comp:6", "4 of 4 lanes"]);
}

fn each_trip_of_a_loop_on_one_line_is_seen() {
    let mut talk = Talk::after(
        "(buffer y u32) (set :max-trips 1000) (kernel main :workgroup 1\n(loop l ((i (u32 0)))\n(store y i) (continue l (+ i 1))))",
    );
    talk.expect("(run)", &["fault::hang"]);
    talk.expect("(debug) (break 3)", &["entered here for the first time", "script:2"]);
    for trip in 0..3 {
        talk.expect("(continue) i", &["breakpoint 1", &format!("{trip} ; u32")]);
    }
    talk.expect("(timeline :rows 3)", &["it goes on after these 3 rows"]);
}
