//! Data races: each way of ordering two accesses, with and without what it needs.

use fastrand::Rng;
use sxir::grammar::{FaultCode, Severity};
use sxir::session::{Event, Options, Status};

use crate::cli::Folder;
use crate::harness::{Suite, attempt, tests};
use crate::properties::seeds;

pub fn add(suite: &mut Suite) {
    tests!(suite;
        barriers_order_what_they_name,
        atomics_and_fences_hand_data_over,
        an_atomic_that_decides_nothing_hands_nothing_over,
        a_relay_may_name_other_memory,
        a_relay_does_not_widen_a_scope,
        nothing_orders_an_unshared_buffer,
        atomics_are_atomic_only_to_their_like,
        images_race_too,
        a_missing_barrier_is_a_race_whichever_comes_first,
        writing_the_same_value_is_one_warning,
        an_allowed_fault_is_one_warning_and_leaves_outputs_undecided,
        the_report_is_the_same_on_any_threads,
        every_pair_of_accesses_is_held_against_each_other,
    );
}

/// `lacking` is part of the report, or is empty if there must be none.
#[track_caller]
fn assert_lacks(script: &str, lacking: &str) {
    let (events, said) = attempt(script, Options::default());
    let is_race = events
        .iter()
        .flat_map(Event::diagnostics)
        .any(|said| said.severity == Severity::Fault(FaultCode::Race));
    assert!(
        if lacking.is_empty() { said.is_empty() } else { is_race && said.contains(lacking) },
        "{script}\n{said}"
    );
}

fn barriers_order_what_they_name() {
    for (memory, between, distance, lacking) in [
        ("workgroup", "", 1, "put a barrier on workgroup memory"),
        ("workgroup", "(barrier)", 40, ""),
        ("workgroup", "(barrier :memory buffer)", 1, "does not order workgroup memory"),
        ("workgroup", "(barrier :order relaxed)", 1, "does not order workgroup memory"),
        ("workgroup", "(fence)", 1, "a fence makes nobody wait"),
        ("workgroup", "(barrier :scope subgroup)", 31, ""),
        ("workgroup", "(barrier :scope subgroup)", 32, "only a subgroup of 32"),
        ("workgroup", "(when (!= i 5) (barrier :scope subgroup))", 1, "only one of them reaches this"),
        ("workgroup", "(warp-barrier 0xffffffff)", 7, ""),
        (
            "buffer",
            "(barrier :memory workgroup)",
            1,
            "put a barrier on buffer memory between them: `(barrier)`",
        ),
        ("buffer", "(barrier :memory buffer)", 40, ""),
        ("buffer", "(fence :memory buffer) (barrier :memory workgroup)", 40, ""),
        ("buffer", "(barrier :memory workgroup) (fence :memory buffer)", 1, "does not order buffer memory"),
        ("buffer", "(fence :memory image) (barrier :memory workgroup)", 1, "does not order buffer memory"),
        ("buffer", "(when (!= i 9) (fence)) (barrier :memory workgroup)", 1, "`cells[9]`"),
        ("buffer", "(fence :scope subgroup) (barrier :memory workgroup)", 1, ""),
        ("buffer", "(fence :scope subgroup) (barrier :memory workgroup)", 32, "`cells["),
    ] {
        let script = format!(
            "({memory} cells (array u32 64)) (buffer out (array u32 64))
             (kernel main :workgroup 64
               (let i (local-index))
               (store cells i i)
               {between}
               (store out i (load cells (bit-xor i {distance}))))
             (run)"
        );
        assert_lacks(&script, lacking);
    }
}

/// Each invocation writes a part, and the workgroup with the last ticket reads them all and resets the counter.
fn atomics_and_fences_hand_data_over() {
    let shared = "(barrier :memory workgroup)";
    for (before, ticket, after, lacking) in [
        (&*format!("(fence) {shared}"), "", "(fence)", ""),
        ("(barrier)", ":order acquire-release", "(barrier)", ""),
        ("(barrier) (when (= i 0) (fence :order release))", "", "(fence :order acquire)", ""),
        (&format!("(fence) {shared}"), "", "", "has not acquired it"),
        ("(barrier)", "", "(fence)", "to hand it from one workgroup to another"),
        (&format!("{shared} (when (= i 0) (fence))"), "", "(fence)", "`parts[1]`"),
        (&format!("(fence :scope workgroup) {shared}"), "", "(fence)", "of the scope `device`"),
        (&format!("(fence :memory image) {shared}"), "", "(fence)", "this does not order buffer memory"),
        (&format!("(fence) {shared} (store parts (global-id :x) 0)"), "", "(fence)", "`parts[0]`"),
    ] {
        let script = format!(
            "(buffer parts (array u32 15)) (buffer done u32) (buffer out (array u32 3)) (workgroup is-last bool)
             (kernel main :workgroup 3
               (let i (local-index))
               (store parts (global-id :x) i)
               {before}
               (when (= i 0) (store is-last (= (atomic-add done 1 {ticket}) 4)))
               {shared}
               (when (load is-last)
                 {after}
                 (for (k (u32 0) 5) (store out i (+ (load out i) (load parts (+ i (* 3 k))))))
                 (when (= i 0) (store done 0))))
             (run :groups 5)"
        );
        assert_lacks(&script, lacking);
    }
    for (publish, lacking) in [
        ("(atomic-store flags g 1 :order release)", ""),
        ("(atomic-store flags g 1 :order release) (atomic-store flags g 2)", "`sums[0]`"),
    ] {
        let script = format!(
            "(buffer sums (array u32 9)) (buffer flags (array u32 9))
             (kernel main :workgroup 1
               (let g (workgroup-id :x))
               (when (> g 0) (while (= (atomic-load flags (- g 1) :order acquire) 0)))
               (store sums g (+ 1 (load sums 0) (load sums (- (max g 1) 1))))
               {publish})
             (run :groups 9)"
        );
        assert_lacks(&script, lacking);
    }
}

fn an_atomic_that_decides_nothing_hands_nothing_over() {
    for (reading, lacking) in [
        ("(store out 0 (atomic-load flag :order acquire)) (store out 1 (load data))", "`data`"),
        ("(when (= (atomic-load flag :order acquire) 1) (store out 1 (load data)))", ""),
        ("(while (= (atomic-load flag) 0)) (atomic-load flag :order acquire) (store out 1 (load data))", ""),
    ] {
        let script = format!(
            "(buffer data u32) (buffer flag u32) (buffer out (array u32 2))
             (kernel main :workgroup 1
               (if (= (workgroup-id :x) 0) (do (store data 7) (atomic-store flag 1 :order release)) (do {reading})))
             (run :groups 2)"
        );
        assert_lacks(&script, lacking);
    }
}

/// Three workgroups pass a signal along. Each entry gives the memory that the first one's release names, the second one's
/// acquire and release, and the third one's acquire.
fn a_relay_may_name_other_memory() {
    let both = "(buffer image)";
    let read = "(store out (load data))";
    for ([first, hop_in, hop_out, last], access, is_race) in [
        (["buffer", "buffer", "buffer", "buffer"], read, false),
        ([both, "image", "image", both], read, false),
        (["(buffer workgroup)", "workgroup", "workgroup", "(buffer workgroup)"], read, false),
        // The write is not made available, or not made visible.
        (["image", "image", "image", both], read, true),
        ([both, "image", "image", "image"], read, true),
        // The hops are not ordered with one of the ends, or with each other.
        (["buffer", "image", "image", both], read, true),
        ([both, "image", "image", "buffer"], read, true),
        (["(buffer image workgroup)", "image", "workgroup", "(buffer image workgroup)"], read, true),
        // Only a read is ordered by being made visible.
        ([both, "image", "image", both], "(store data 6)", true),
    ] {
        for uses_fences in [false, true] {
            let signal = |flag: u32, memory: &str| match uses_fences {
                true => format!("(fence :order release :memory {memory}) (atomic-store flags {flag} 1)"),
                false => format!("(atomic-store flags {flag} 1 :order release :memory {memory})"),
            };
            let wait = |flag: u32, memory: &str| match uses_fences {
                true => format!(
                    "(while (= (atomic-load flags {flag}) 0)) (fence :order acquire :memory {memory})"
                ),
                false => format!("(while (= (atomic-load flags {flag} :order acquire :memory {memory}) 0))"),
            };
            let script = format!(
                "(buffer data u32) (buffer flags (array u32 2)) (buffer out u32)
                 (kernel main :workgroup 1
                   (let g (workgroup-id :x))
                   (when (= g 0) (store data 5) {})
                   (when (= g 1) {} {})
                   (when (= g 2) {} {access}))
                 (run :groups 3)",
                signal(0, first),
                wait(0, hop_in),
                signal(1, hop_out),
                wait(1, last),
            );
            assert_lacks(&script, if is_race { "a data race on `data`" } else { "" });
        }
    }
}

/// Invocation 0 signals to invocation 1 of the same workgroup, which signals to the next workgroup.
fn a_relay_does_not_widen_a_scope() {
    for (first_scope, hop_out, is_race) in
        [("device", "image", false), ("workgroup", "image", true), ("workgroup", "(buffer image)", false)]
    {
        let script = format!(
            "(buffer data u32) (buffer near u32) (buffer far u32) (buffer out u32)
             (kernel main :workgroup 2
               (let i (global-id :x))
               (when (= i 0)
                 (store data 5)
                 (atomic-store near 1 :order release :memory (buffer image) :scope {first_scope}))
               (when (= i 1)
                 (while (= (atomic-load near :order acquire :memory image :scope {first_scope}) 0))
                 (atomic-store far 1 :order release :memory {hop_out}))
               (when (= i 2)
                 (while (= (atomic-load far :order acquire :memory (buffer image)) 0))
                 (store out (load data))))
             (run :groups 2)"
        );
        assert_lacks(&script, if is_race { "a data race on `data`" } else { "" });
    }
}

fn nothing_orders_an_unshared_buffer() {
    for (distance, lacking) in [(0, ""), (1, "`:unshared`")] {
        let body = format!(
            "(let i (local-index)) (store cells i i) (barrier) (store out i (load cells (bit-xor i {distance})))"
        );
        assert_lacks(
            &format!(
                "(buffer cells (array u32 64) :unshared) (buffer out (array u32 64)) (kernel main :workgroup 64 {body}) (run)"
            ),
            lacking,
        );
    }
}

fn atomics_are_atomic_only_to_their_like() {
    for (body, groups, lacking) in [
        ("(atomic-add words 0 1 :scope workgroup)", 1, ""),
        ("(atomic-add words 0 1 :scope workgroup)", 2, "both need the scope `device`"),
        ("(atomic-add words 1 1) (atomic-add long 1)", 1, "different sizes"),
        ("(atomic-add words 0 1) (store words (+ 1 (local-index)) (load words 0))", 1, "making both atomic"),
        ("(atomic-add words 0 1) (store words (+ 1 (local-index)) (atomic-load words 0))", 1, ""),
    ] {
        let globals = "(buffer words (array u32 4) :aliased) (buffer long u64 :aliased)";
        assert_lacks(
            &format!(
                "{globals} (kernel main :workgroup 2 {body}) (data words 0 0 0 0) (bind long words) (run :groups {groups})"
            ),
            lacking,
        );
    }
}

fn images_race_too() {
    for (barrier, lacking) in
        [("(barrier :memory image)", ""), ("(barrier :memory buffer)", "texel (1 2) of `picture`")]
    {
        let script = format!(
            "(image picture 2d r32ui) (buffer out (array u32 2))
             (kernel main :workgroup 2
               (let i (i32 (local-index)))
               (image-write picture (vector i 2) (vector (u32 i) 0 0 0))
               {barrier}
               (store out i (extract (image-read picture (vector (- 1 i) 2)) :x)))
             (texels picture :size (4 4)) (run)"
        );
        assert_lacks(&script, lacking);
    }
}

fn a_missing_barrier_is_a_race_whichever_comes_first() {
    let script = "(workgroup cell u32) (buffer out (array u32 4))
        (kernel main :workgroup 4 (if (!= (local-index) 0) (store out (local-index) (load cell)) (store cell 1))) (run)";
    assert_lacks(script, "a data race on `cell`");
    assert!(
        attempt(&script.replace("(store cell 1)", "(store out 0 1)"), Options::default())
            .1
            .contains("fault::uninit")
    );
}

fn writing_the_same_value_is_one_warning() {
    let script = "(buffer found u32) (kernel main :workgroup 64 (store found 1)) (run :groups 500)";
    let (events, said) = attempt(script, Options::default());
    assert!(
        Status::of(&events) == Status::Held && said.matches("both write the same value").count() == 1,
        "{said}"
    );
    assert_lacks(&script.replace("found 1", "found (u32 (= (global-id :x) 31999))"), "invocation 31999");
}

fn an_allowed_fault_is_one_warning_and_leaves_outputs_undecided() {
    let folder = Folder::new();
    folder.write("race.sexp", "(buffer sum u32) (kernel main :workgroup 8 (store sum (+ (load sum) (local-index) 1))) (run :groups 4)");
    folder.write(
        "unset.sexp",
        "(buffer sum u32) (kernel main :workgroup 1 (var x u32) (store sum (load x))) (run)",
    );
    folder.write("sum.bin", 144u32.to_le_bytes());
    for (file, code) in [("race.sexp", "race"), ("unset.sexp", "uninit")] {
        folder.sxir(&format!("run {file} --allow undefined")).says(1, &[code]);
        let ran = folder.sxir(&format!("check {file} --allow {code} --against sum.bin"));
        ran.says(0, &["1 undecided", "has been allowed"]);
        assert!((1..=2).contains(&ran.err.matches("fault::").count()), "{ran:?}");
    }
    folder.sxir("run race.sexp --allow barrier").says(2, &["only `race`"]);
}

fn the_report_is_the_same_on_any_threads() {
    let folder = Folder::new();
    let script = "(buffer cells (array u32))
        (kernel main :workgroup 64 (let i (global-id :x)) (store cells (rem i 150000) (+ i (load cells (rem i 150000)))))
        (data cells (zeros 150000)) (run :groups 4000)";
    folder.write("far.sexp", script);
    let [alone, together] = [1, 4].map(|threads| folder.sxir(&format!("run far.sexp --threads {threads}")));
    alone.says(1, &["`cells[0]`", "invocation 150000 ", "invocation 0 "]);
    assert_eq!(alone.err, together.err);
}

/// Random strided accesses between barriers, against a search of all pairs.
fn every_pair_of_accesses_is_held_against_each_other() {
    let mut outcomes = [0, 0];
    for seed in seeds(600) {
        let mut random = Rng::with_seed(seed);
        let (lanes, groups, is_buffer) = ([16, 48, 64][random.usize(..3)], random.u32(1..4), random.bool());
        // Each access is its invocation, its element, whether it writes, and how many barriers of each scope came before.
        let (mut body, mut made, mut barriers) =
            (String::new(), Vec::<(u32, u32, bool, [u32; 2])>::new(), [0, 0]);
        for step in 0..random.u32(2..6) {
            let (scale, flip, shift) = (
                [1, 1, 1, 2][random.usize(..4)],
                [0, 0, 0, 1, 16, 32][random.usize(..6)],
                [0, 0, 0, 0, 1, 16][random.usize(..6)],
            );
            let (limit, writes) = ([lanes, lanes, 20, 1][random.usize(..4)], random.bool());
            let place = format!(
                "(+ (* (bit-xor i {flip}) {scale}) {shift} {})",
                if is_buffer { "(* 128 (workgroup-id :x))" } else { "0" }
            );
            let access = if writes {
                format!("(store cells {place} (+ {} (global-id :x)))", 1000 * (step + 1))
            } else {
                format!("(store seen (+ (load seen) (load cells {place})))")
            };
            body += &format!("(when (< i {limit}) {access})");
            let invocations = (0..if is_buffer { groups } else { 1 })
                .flat_map(|group| (0..limit.min(lanes)).map(move |lane| (group, lane)));
            made.extend(invocations.map(|(group, lane)| {
                (64 * group + lane, (lane ^ flip) * scale + shift + 128 * group, writes, barriers)
            }));
            match random.u8(..4) {
                0 => (body, barriers) = (body + "(barrier)", barriers.map(|count| count + 1)),
                1 => (body, barriers) = (body + "(barrier :scope subgroup)", [barriers[0] + 1, barriers[1]]),
                _ => {}
            }
        }
        let races = made.iter().any(|a| {
            let is_ordered = |b: &(u32, u32, bool, [u32; 2])| {
                a.0 == b.0
                    || a.0 / 32 == b.0 / 32 && a.3[0] != b.3[0]
                    || a.0 / 64 == b.0 / 64 && a.3[1] != b.3[1]
            };
            made.iter().any(|b| a.1 == b.1 && (a.2 || b.2) && !is_ordered(b))
        });
        let memory = if is_buffer {
            "(buffer cells (array u32 512))"
        } else {
            "(workgroup cells (array u32 512) :zeroed)"
        };
        let kernel = format!(
            "(kernel main :workgroup {lanes} (let i (local-index)) (var seen (u32 0)) {body} (store out (global-id :x) (load seen)))"
        );
        assert_lacks(
            &format!("{memory} (buffer out (array u32 256)) {kernel} (run :groups {groups})"),
            if races { "a data race" } else { "" },
        );
        outcomes[usize::from(races)] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}
