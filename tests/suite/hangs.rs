//! Endless loops, and long ones that end.
//!
//! Most of these tests use a budget of 20 milliseconds' work, so that they stay quick.

use sxir::grammar::{FaultCode, Severity};
use sxir::interp::{Budget, Settings, Work};
use sxir::session::{Event, Options};

use crate::cli::Folder;
use crate::harness::{Suite, attempt, hold, tests};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        a_loop_whose_state_repeats_is_proved_endless,
        a_loop_with_no_end_in_sight_uses_up_its_budget,
        a_loop_that_counts_to_its_end_outlasts_its_budget,
        a_loop_that_changes_only_memory_is_not_called_endless,
        a_strict_budget_spares_no_loop,
        work_grows_with_the_body_and_the_lanes,
        the_report_is_the_same_on_any_threads,
        waiting_for_an_earlier_workgroup_is_no_hang,
        observers_report_the_hang_of_the_plain_run,
        a_sweep_takes_its_budget_from_the_plain_run,
        a_reduced_hang_is_still_endless,
    );
}

/// A script whose kernel runs `body`, in which `i` is the invocation and `n` is a zero that the compiler cannot see.
fn script(lanes: u32, body: &str) -> String {
    format!(
        "(buffer y (array u32 1024)) (buffer zero u32) (buffer flag u32) (workgroup cell u32 :zeroed)
         (kernel main :workgroup {lanes}
           (let i (local-index))
           (let n (load zero))
           (var k u32 0)
           {body}
           (store y i (+ (load y i) (load k))))
         (run)"
    )
}

fn with_budget(budget: Budget, fast: bool) -> Options {
    Options { settings: Settings { budget: Some(budget), fast, ..Settings::default() }, ..Options::default() }
}

fn small_budget() -> Budget {
    Work::default().budget()
}

/// Returns the report.
#[track_caller]
fn assert_hangs(script: &str, options: Options, saying: &str) -> String {
    let (events, said) = attempt(script, options);
    let mut diagnostics = events.iter().flat_map(Event::diagnostics);
    let is_hang = diagnostics.any(|diagnostic| diagnostic.severity == Severity::Fault(FaultCode::Hang));
    assert!(is_hang && said.contains(saying), "wanted a hang that says {saying:?}:\n{script}\n{said}");
    said
}

fn a_loop_whose_state_repeats_is_proved_endless() {
    let stuck = "nothing that the loop's exit depends on changes";
    for (body, saying) in [
        ("(while (= n 0))", stuck),
        ("(while (= n 0) (store k (+ (load k) i 1)) (store y i (load k)))", stuck),
        ("(while (= n 0) (for (j (u32 0) 50) (store k (+ (load k) j))))", stuck),
        ("(for (j (u32 0) 50) (while (= j 49) (store k (+ (load k) 1))))", stuck),
        ("(while (!= (load k) 7) (store k (bit-and (+ (load k) 2) 15)))", "repeats every 8 iterations"),
        ("(while (!= (load y i) 7) (store y i (bit-xor (load y i) 1)))", "repeats every 2 iterations"),
        ("(while (= (load cell) 0) (barrier) (when (= i 0) (store cell n)) (barrier))", stuck),
        ("(while (= (atomic-load flag) 0) (store k (+ (load k) 1)))", "it seems to wait here"),
        ("(atomic-store flag 1) (while (!= (atomic-exchange flag 1) 0))", "it seems to wait here"),
        ("(var x f32 16777000.0) (while (< (load x) 2.0e7) (store x (+ (load x) 1.0)))", stuck),
        ("(var a (array u32 64) (const (array u32 64) 0)) (while (< (load a n) 9) (store a n 1))", stuck),
    ] {
        for (lanes, fast) in [(1, false), (64, true), (100, false)] {
            let said = assert_hangs(&script(lanes, body), with_budget(Budget::USUAL, fast), saying);
            assert!(said.contains("this loop can never end"), "{said}");
        }
    }
    let no_exit = "(buffer y u32) (kernel main :workgroup 1 (loop l () (atomic-add y 1) (continue l))) (run)";
    assert_hangs(no_exit, Options::default(), "nothing in the loop leaves it");
}

fn a_loop_with_no_end_in_sight_uses_up_its_budget() {
    for body in [
        // A counter that jumps over its limit, in three ways.
        "(while (!= (load k) 100000001) (store k (+ (load k) 2)))",
        "(while (!= (load k) (+ n 100000001)) (store k (+ (load k) 2)))",
        "(while (< (load k) (- n 16)) (store k (+ (load k) 256)))",
        // A test that no value can fail.
        "(while (>= (load k) n) (store k (- (load k) 64)))",
        "(while (<= (load k) (- n 1)) (store k (+ (load k) 64)))",
        // A limit that has wrapped round.
        "(while (< (load k) (- n 1)) (store k (+ (load k) 1)))",
        // A counter that runs away, and values that wander.
        "(var j u64 1) (while (> (load j) 0) (store j (+ (load j) 1)))",
        "(while (!= (load k) 1) (store k (+ (* (load k) 1664525) 1013904222)))",
        "(while (!= (atomic-add flag 2) 1))",
        // An inner loop that does end.
        "(while (!= (load k) 1) (for (j (u32 0) 1000) (store k (+ (load k) 2))))",
    ] {
        for lanes in [1, 64] {
            assert_hangs(
                &script(lanes, body),
                with_budget(small_budget(), false),
                "the budget of work ran out",
            );
        }
    }
}

fn a_loop_that_counts_to_its_end_outlasts_its_budget() {
    for (body, count) in [
        ("(while (< (load k) 2000000) (store k (+ (load k) 1)))", 2_000_000),
        ("(while (< (load k) (+ (load zero) 3000000)) (store k (+ (load k) 3)))", 3_000_000),
        ("(store k 2000000) (while (!= (load k) 6) (store k (- (load k) 1)))", 6),
        ("(for (a (u32 0) 1500) (for (b (u32 0) 1000) (store k (+ (load k) 1))))", 1_500_000),
        ("(for (a (u32 0) 2) (for (b (u32 0) 1500000) (store k (+ (load k) 1))))", 3_000_000),
        (
            "(var x f32 0.0) (while (< (load x) 1.5e6) (store x (+ (load x) 1.0))) (store k (u32 (load x)))",
            1_500_000,
        ),
        (
            "(var top u32 3000000) (while (< (load k) (load top)) (store k (+ (load k) 1)) (store top (- (load top) 1)))",
            1_500_000,
        ),
    ] {
        let script = script(1, body);
        hold(&format!("{script} (expect (load y 0) {count})"), with_budget(small_budget(), false));
        assert!(work_of(&script) > Work::from_millis(22), "this does not outlast the budget: {body}");
    }
}

/// All that the exit depends on is in memory, so the rows are the same in every iteration.
fn a_loop_that_changes_only_memory_is_not_called_endless() {
    for place in ["y 1", "cell", "a n"] {
        let body = format!(
            "(var a (array u32 2) (const (array u32 2) 0))
             (while (< (load {place}) 500000) (store {place} (+ (load {place}) 1)))
             (store k (load {place}))"
        );
        hold(&format!("{} (expect (load y 0) 500000)", script(1, &body)), Options::default());
    }
    let controlled = "(var stop bool false)
        (while (not (load stop)) (store k (+ (load k) 1)) (when (= (load k) 900000) (store stop true)))";
    hold(&format!("{} (expect (load y 0) 900000)", script(1, controlled)), Options::default());
}

fn a_strict_budget_spares_no_loop() {
    let long = script(1, "(while (< (load k) 5000000) (store k (+ (load k) 1)))");
    assert_hangs(&long, with_budget(small_budget().strict(), false), "the budget of work ran out");
}

fn work_of(script: &str) -> Work {
    let (session, _) = hold(script, Options::default());
    let (case, inputs) = session.last_dispatch().expect("the script has run a kernel");
    case.dispatch().run_measured(&mut inputs.to_vec()).work
}

fn work_grows_with_the_body_and_the_lanes() {
    let work =
        |lanes, statement: &str| work_of(&script(lanes, &format!("(for (j (u32 0) 100) {statement})"))).0;
    let add = "(store k (+ (load k) i))";
    assert!(work(64, &add.repeat(100)) > 10 * work(64, add));
    assert!(work(1024, &add.repeat(100)) > 4 * work(32, &add.repeat(100)));
    // A branch that no lane takes costs nothing.
    assert!(work(64, &format!("(when (= n 1) {})", add.repeat(100))) < 2 * work(64, add));
}

fn the_report_is_the_same_on_any_threads() {
    let folder = Folder::new();
    let script = "(buffer y (array u32 16384))
        (kernel main :workgroup 64
          (let i (global-id :x))
          (while (!= (load y i) (u32 (< i 5000))) (store y i (+ (load y i) 1)))
          (while (and (> i 3000) (< (load y i) 2)) (store y i (bit-xor (load y i) 1))))
        (run :groups 256)";
    folder.write("stuck.sexp", script);
    let [alone, together] = [1, 8].map(|threads| folder.sxir(&format!("run stuck.sexp --threads {threads}")));
    alone.says(1, &["can never end", "invocation 3001 "]);
    assert_eq!(alone.err, together.err);
}

/// With `--fast` the two workgroups run at once, and the second one's state repeats until the first has finished.
fn waiting_for_an_earlier_workgroup_is_no_hang() {
    let folder = Folder::new();
    let script = "(buffer flag u32 :volatile) (buffer y u32)
        (kernel main :workgroup 1024
          (when (= (global-id :x) 0)
            (var sum u32 0)
            (for (j (u32 0) 3000000) (store sum (+ (load sum) 1)))
            (store flag (load sum)))
          (when (= (global-id :x) 1024)
            (while (= (load flag) 0))
            (store y (load flag))))
        (run :groups 2)
        (expect y 3000000)";
    folder.write("wait.sexp", script);
    folder.sxir("run wait.sexp --fast --threads 2").says(0, &["1 of 1"]);
}

fn observers_report_the_hang_of_the_plain_run() {
    let folder = Folder::new();
    folder.write("stuck.sexp", script(1024, "(when (= i 0) (print \"before the loop\")) (while (= n 0))"));
    folder.sxir("run stuck.sexp").says(1, &["before the loop", "can never end"]);

    // This loop ends, and takes an observer longer than it may spend before it asks the plain run.
    folder.write(
        "long.sexp",
        script(1024, "(for (j (u32 0) 80000)) (when (= i 0) (print \"after the loop\"))"),
    );
    folder.sxir("run long.sexp").says(0, &["after the loop"]);
}

/// The counter meets its limit only in subgroups of 32 or fewer.
fn a_sweep_takes_its_budget_from_the_plain_run() {
    let folder = Folder::new();
    folder.write("sizes.sexp", script(64, "(while (!= (load k) 32) (store k (+ (load k) (subgroup-size))))"));
    folder.sxir("sweep sizes.sexp").says(0, &["fault::hang", "subgroups of 64", "the plain run"]);
}

fn a_reduced_hang_is_still_endless() {
    let folder = Folder::new();
    folder.write(
        "stuck.sexp",
        script(8, "(for (j (u32 0) 9) (store k j)) (while (< (load k) 99) (store y i n))"),
    );
    folder.sxir("reduce stuck.sexp --on cpu -o small.sexp");
    folder.sxir("run small.sexp").says(1, &["can never end"]);
}
