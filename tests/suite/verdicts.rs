//! The judge, from both sides: planted miscompiles are mismatches, and legal differences are not.
//!
//! The device is the PTX executor with its code or its description altered, so these run anywhere.

mod known_bugs;

use std::sync::Arc;

use sxir::check::Verdict;
use sxir::device::{Code, Device, Done, Info, Job};
use sxir::grammar::target::{Environment, FloatModes, Target};
use sxir::grammar::{Diagnostic, Scalar};
use sxir::interp::Dispatch;
use sxir::session::{Event, Mode, Options, Status};

use crate::executor::Executor;
use crate::harness::{Suite, attempt, hold, tests, text_of};
use crate::programs::{Wrapped, only};

pub fn add(suite: &mut Suite) {
    tests!(suite;
        a_wrong_instruction_is_a_mismatch_with_its_store,
        a_stray_write_is_a_mismatch,
        latitude_covers_only_what_depends_on_it,
        a_doubtful_branch_covers_what_it_could_write,
        a_doubtful_exit_covers_what_later_trips_could_skip,
        a_doubtful_address_covers_only_its_array,
        the_first_divergence_passes_over_legal_differences,
        the_first_divergence_may_be_in_a_neighbour,
        logging_may_hide_a_difference,
        every_view_of_a_buffer_is_judged,
        flushing_is_legal_only_where_there_are_denormals,
        the_order_of_atomics_is_open_but_their_sum_is_not,
        a_faulty_kernel_is_never_sent,
        the_reference_takes_the_devices_subgroup_size,
    );
    known_bugs::add(suite);
}

/// The device's verdict, and all that was said.
fn judge(text: &str, device: Arc<dyn Device>) -> (Verdict, Status, String) {
    let (events, said) = attempt(text, only(device, Mode::Check));
    let verdict = events.iter().find_map(|event| {
        if let Event::Judged(verdicts, _) = event { verdicts.get(2).cloned() } else { None }
    });
    (verdict.unwrap_or_default(), Status::of(&events), said)
}

fn counts(verdict: &Verdict) -> [u64; 3] {
    [verdict.same, verdict.permitted + verdict.undecided, verdict.mismatch]
}

fn with_code(from: &'static str, to: &'static str) -> Arc<dyn Device> {
    let inner = Arc::new(Executor::new());
    let change = move |job: &mut Job| {
        let Code::Ptx { text, .. } = &mut job.code else { panic!("the job is PTX") };
        assert!(text.contains(from), "there is no `{from}` in\n{text}");
        *text = text.replace(from, to);
    };
    Arc::new(Wrapped { info: inner.info().clone(), inner, change })
}

/// A device that gives what the reference does, but with every word changed. Whatever is
/// not then a mismatch is what the judge holds to be in doubt.
struct Contrary {
    info: Info,
    script: &'static str,
    change: fn(u64) -> u64,
}

impl Device for Contrary {
    fn info(&self) -> &Info {
        &self.info
    }

    fn execute(&self, job: Job) -> Result<Done, Diagnostic> {
        let (session, _) = hold(self.script, Options::default());
        let (case, inputs) = session.last_dispatch().expect("the script runs");
        if job.buffers.len() > inputs.len() {
            return Err(Diagnostic::new("it cannot log"));
        }
        let mut buffers = inputs.to_vec();
        Dispatch::run(&case.dispatch(), &mut buffers)?;
        for buffer in &mut buffers {
            (0..buffer.bytes().len()).step_by(4).for_each(|offset| {
                buffer.set(Scalar::U32, offset, (self.change)(buffer.get(Scalar::U32, offset)))
            });
        }
        Ok(Done { buffers, addresses: Vec::new(), times: Vec::new() })
    }
}

/// How many outputs are permitted or undecided, and how many a mismatch, on a Vulkan device with the usual float modes.
fn doubted(script: &'static str) -> [u64; 2] {
    let modes = FloatModes { nearest_even: true, keeps_denormals: false, keeps_specials: true };
    let target = Target { float_modes: [modes; 3], ..Target::spirv(Environment::default()) };
    let (verdict, ..) = judge(
        script,
        Arc::new(Contrary {
            info: Info { target, ..Executor::new().info().clone() },
            script,
            change: |bits| bits ^ 1,
        }),
    );
    [verdict.permitted + verdict.undecided, verdict.mismatch]
}

fn a_wrong_instruction_is_a_mismatch_with_its_store() {
    let (verdict, status, said) =
        judge(&text_of("examples/saxpy.sexp"), with_code("add.rn.f32", "sub.rn.f32"));
    assert_eq!((counts(&verdict), status), ([0, 0, 1000], Status::Failed));
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, { insta::assert_snapshot!("mismatch", said) });
}

fn a_stray_write_is_a_mismatch() {
    let script = "(buffer out (array u32 4)) (kernel main :workgroup 4 (when (< (local-id :x) 3) (store out (local-id :x) 7))) (run)";
    let (verdict, _, said) = judge(script, with_code("setp.lt", "setp.le"));
    assert_eq!(counts(&verdict), [3, 0, 1]);
    assert!(
        said.contains("`out[3]` is 7 on ptx-executor, but 0")
            && said.contains("nothing in this dispatch writes it"),
        "{said}"
    );
}

fn latitude_covers_only_what_depends_on_it() {
    let script = "
        (buffer out (array f32 8)) (workgroup passed (array f32 2))
        (kernel main :workgroup 2
          (let (i x) (values (local-id :x) (f32 (+ (local-id :x) 1))))
          (store passed i (if (= i 0) (sin x) x))
          (barrier)
          (store out i (* 2 (load passed (- 1 i))))
          (store out (+ i 2) (select (= i 0) (sqrt x) 3.0))
          (store out (+ i 4) (+ x 0.1))
          (store out (+ i 6) (+ x 0.1 :floats fast)))
        (run)";
    assert_eq!(doubted(script), [2, 6]);
}

/// Only the first lane's comparison is close, so the second's outputs stay decided.
fn a_doubtful_branch_covers_what_it_could_write() {
    let script = "
        (buffer maybe (array u32 4)) (buffer counted (array u32 2)) (buffer surely (array u32 2))
        (kernel main :workgroup 2
          (let i (local-id :x))
          (var n (u32 0))
          (var place i)
          (if (> (exp (f32 (+ i 1))) 2.7182818)
            (store maybe i 1)
            (do (store place (+ (load place) 2)) (store n 1)))
          (when (< (exp (f32 (+ i 1))) 2.7182818) (store place (+ i 2)) (store maybe (load place) 1))
          (store counted i (load n))
          (store n 5)
          (store surely i (load n)))
        (run)";
    assert_eq!(doubted(script), [3, 5]);
}

fn a_doubtful_address_covers_only_its_array() {
    let script = "
        (struct List (count u32) (items (array (vec 2 u32) 3)))
        (buffer list List)
        (kernel main :workgroup 2 (store list :items (atomic-add list :count 1) :y 7))
        (run)";
    assert_eq!(doubted(script), [3, 4]);
}

fn a_doubtful_exit_covers_what_later_trips_could_skip() {
    let script = "
        (buffer before u32) (buffer after u32)
        (kernel main :workgroup 1
          (store before 1)
          (for :label trips (i 0 2)
            (when (= i 1) (return))
            (when (>= (exp 1.0) 2.7182818) (exit trips)))
          (store after 1))
        (run)";
    assert_eq!(doubted(script), [1, 1]);
}

/// As integers, a NaN's bits are in doubt.
fn every_view_of_a_buffer_is_judged() {
    let script = "
        (buffer head f32 :aliased) (buffer all (array u32) :aliased)
        (kernel main :workgroup 1 (store head (* (load head) 0)) (store all 2 (load all 0)))
        (data all 0x7f800000 0 0) (bind head all) (run)";
    assert_eq!(doubted(script), [2, 1]);
}

fn flushing_is_legal_only_where_there_are_denormals() {
    let script = "
        (buffer x (array f32))
        (kernel main :workgroup 3 (store x (local-id :x) (* (load x (local-id :x)) 0.25)))
        (data x 1e-40 2e-38 1) (run)";
    assert_eq!(doubted(script), [0, 3]);
    let (inner, modes) = (
        Arc::new(Executor::new()),
        FloatModes { nearest_even: true, keeps_denormals: false, keeps_specials: true },
    );
    for (keeps_denormals, wanted) in [(false, [1, 2, 0]), (true, [1, 0, 2])] {
        let target = Target {
            float_modes: [FloatModes { keeps_denormals, ..modes }; 3],
            ..Target::spirv(Environment::default())
        };
        let flushing = Contrary {
            info: Info { target, ..inner.info().clone() },
            script,
            change: |bits| if bits < 1 << 23 { 0 } else { bits },
        };
        assert_eq!(counts(&judge(script, Arc::new(flushing)).0), wanted);
    }
}

fn the_order_of_atomics_is_open_but_their_sum_is_not() {
    let script = "
        (buffer next u32) (buffer last u32) (buffer tickets (array u32 4))
        (kernel main :workgroup 4
          (store tickets (local-id :x) (atomic-add next 1))
          (atomic-exchange last (local-id :x)))
        (run)";
    assert_eq!(doubted(script), [5, 1]);
    let apart = "(buffer cells (array u32 5)) (buffer olds (array u32 4))
        (kernel main :workgroup 4 (store olds (local-index) (atomic-exchange cells (local-index) 7)) (atomic-max cells 4 (local-index))) (run)";
    assert_eq!(doubted(apart), [0, 9]);
    // The executor starts with the last thread, so it really does differ.
    let (verdict, status, _) = judge(script, Arc::new(Executor::new()));
    assert_eq!((counts(&verdict), status), ([1, 5, 0], Status::Held));
}

fn a_faulty_kernel_is_never_sent() {
    let (_, status, said) = judge(
        "(buffer out (array u32 1)) (kernel main :workgroup 2 (store out (local-id :x) 1)) (run)",
        with_code("never sent", ""),
    );
    assert!(status == Status::Failed && said.contains("fault::bounds"), "{said}");
}

fn the_reference_takes_the_devices_subgroup_size() {
    let kernel = "(set :subgroup-size 64) (buffer out (array u32 64)) (kernel main :workgroup 64 (store out (local-id :x)";
    let (verdict, status, _) =
        judge(&format!("{kernel} (subgroup-add 1))) (run)"), Arc::new(Executor::new()));
    assert_eq!((counts(&verdict), status), ([64, 0, 0], Status::Held));
    let (verdict, status, said) =
        judge(&format!("{kernel} (shuffle (lane-id) 40))) (run)"), Arc::new(Executor::new()));
    assert!((verdict.word(), status) == ("fault", Status::Failed) && said.contains("which is 32"), "{said}");
}

/// The series for `sin` is out by an ulp somewhere before the planted instruction.
fn the_first_divergence_passes_over_legal_differences() {
    let script = "
        (buffer out (array f32 64))
        (kernel main :workgroup 8
          (let x (f32 (global-id :x)))
          (var sum 0.0)
          (for (k 0 3000) (store sum (+ (load sum) (sin (* 0.001 (f32 k))))))
          (let least (min (load sum) x))
          (store out (global-id :x) (if (= x 21) least x)))
        (run :groups 8)";
    let (verdict, _, said) = judge(script, with_code("min.f32", "max.f32"));
    let found = verdict.divergence.expect("it is looked for");
    assert!(found.contains("`min` gives 19") && found.contains("but 21.0"), "{said}");
    assert!(
        said.contains("in invocation 21 (workgroup 2, local 5), given sum = 19") && said.contains("x = 21.0"),
        "{said}"
    );
}

fn the_first_divergence_may_be_in_a_neighbour() {
    let script = "
        (buffer out (array u64 4)) (workgroup passed (array u64 4))
        (kernel main :workgroup 4
          (let i (local-index))
          (store passed i (if (= i 3) (bit-xor (u64 i) 0x100000001) 0))
          (barrier)
          (store out i (load passed (- 3 i))))
        (run)";
    let (_, _, said) = judge(script, with_code("xor.b64", "or.b64"));
    assert!(said.contains("`bit-xor` gives 4294967299") && said.contains("in invocation 3 "), "{said}");
}

fn logging_may_hide_a_difference() {
    let inner = Arc::new(Executor::new());
    let change = |job: &mut Job| match &mut job.code {
        Code::Ptx { text, .. } if job.buffers.len() == 1 => *text = text.replace("xor.b32", "or.b32"),
        _ => {}
    };
    let script = "(buffer b u32) (kernel main :workgroup 1 (store b (bit-xor (load b) 3))) (data b 1) (run)";
    let (verdict, status, said) =
        judge(script, Arc::new(Wrapped { info: inner.info().clone(), inner, change }));
    assert!(
        (verdict.mismatch, status) == (1, Status::Failed) && said.contains("hides the difference"),
        "{said}"
    );
}
