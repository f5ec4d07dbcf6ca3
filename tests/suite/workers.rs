//! Drivers that crash, hang or are refused their job are results, and the next job still runs.

use std::sync::Arc;
use std::time::Duration;

use sxir::device::{Api, Code, Device, Devices, Job, WorkerOptions};
use sxir::grammar::Severity;
use sxir::session::{Mode, Status};

use crate::harness::{SXIR, Suite, attempt, hold, text_of};
use crate::programs::{Wrapped, only};

pub fn add(suite: &mut Suite) {
    let vulkan = ("vulkan", suite.vulkan.clone());
    // Only on a driver that runs on the processor is it harmless to leave a kernel running.
    let lavapipe =
        ("lavapipe", suite.vulkan.clone().filter(|device| device.info().model.starts_with("llvmpipe")));
    suite.with(lavapipe.clone(), "workers::a_hang_is_stopped", |_| a_hang_is_stopped());
    #[cfg(unix)]
    suite.with(lavapipe, "workers::a_crash_is_reported", |_| a_crash_is_reported());
    suite.with(vulkan, "workers::limits_are_refused_by_name", limits_are_refused_by_name);
    suite.with(
        ("the validation layer", suite.validated.clone()),
        "workers::the_validation_layer_is_heard",
        the_validation_layer_is_heard,
    );
    suite.with(("cuda", suite.cuda.clone()), "workers::the_jits_log_is_shown", the_jits_log_is_shown);
}

fn first_vulkan(options: WorkerOptions) -> Arc<dyn Device> {
    Devices::new(options).of_api(Api::Vulkan).expect("Vulkan is here")[0].clone()
}

#[track_caller]
fn fails(device: Arc<dyn Device>, script: &str, status: Status, saying: &str) {
    let (events, said) = attempt(script, only(device, Mode::Run));
    assert!(Status::of(&events) == status && said.contains(saying), "{said}");
}

fn a_hang_is_stopped() {
    let device = first_vulkan(WorkerOptions {
        program: SXIR.into(),
        time_limit: Duration::from_secs(2),
        ..WorkerOptions::default()
    });
    // Lavapipe cuts any one loop short, so it is the number of workgroups that makes this endless.
    let script = "(buffer n u32) (kernel main :workgroup 64 (for (i 0 60000) (atomic-add n 1))) (run :groups (65535 1000))";
    fails(device.clone(), script, Status::Failed, "gave no answer in 2 s");
    hold("(expect (+ 1 2) 3)", only(device, Mode::Run));
}

/// Another process writes it, since a file that this one has open cannot be run by a test that forks.
#[cfg(unix)]
pub fn write_program(path: &std::path::Path, text: &str) {
    let mut command = std::process::Command::new("sh");
    command.args(["-c", "printf %s \"$1\" > \"$0\" && chmod +x \"$0\""]).arg(path).arg(text);
    assert!(command.status().is_ok_and(|status| status.success()));
}

/// The worker is started through a script that notes its process, so that the test can kill it.
#[cfg(unix)]
fn a_crash_is_reported() {
    use std::process::Command;
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let (program, noted) = (folder.path().join("worker"), folder.path().join("pid"));
    let text =
        format!("#!/bin/sh\necho $$ > '{}'\necho last words >&2\nexec '{SXIR}' \"$@\"\n", noted.display());
    write_program(&program, &text);
    let device = first_vulkan(WorkerOptions { program, ..WorkerOptions::default() });
    assert!(
        Command::new("sh")
            .args(["-c", "kill -ABRT $0", text_of(&noted).trim()])
            .status()
            .is_ok_and(|status| status.success())
    );
    fails(device.clone(), "(+ 1 2)", Status::Failed, "the driver crashed (signal: 6");
    hold("(expect (+ 1 2) 3)", only(device, Mode::Run));
}

fn limits_are_refused_by_name(device: Arc<dyn Device>) {
    let shared = "(workgroup big (array u32 1000000)) (kernel main :workgroup 1 (store big 0 1)) (run)";
    fails(device.clone(), shared, Status::Unsupported, "4000000 bytes of workgroup memory");
    let exchange = "(buffer x f32) (kernel main :workgroup 1 (atomic-compare-exchange x 0 1)) (run)";
    fails(device, exchange, Status::Unsupported, "compare-exchange on floats");
}

fn the_validation_layer_is_heard(device: Arc<dyn Device>) {
    // The layer checks a pipeline against the limits that sxir would otherwise have refused it for.
    let change = |job: &mut Job| job.workgroup_bytes = 0;
    let careless = Arc::new(Wrapped { info: device.info().clone(), inner: device, change });
    let script = "(workgroup big (array u32 100000)) (kernel main :workgroup 1 (store big 0 1)) (run)";
    fails(careless, script, Status::Failed, "the validation layer objects");
}

fn the_jits_log_is_shown(device: Arc<dyn Device>) {
    let (session, _) = hold(&text_of("examples/saxpy.sexp"), Default::default());
    let (case, inputs) = session.last_dispatch().expect("the example runs");
    let mut job =
        Job::new(&case.dispatch(), inputs, &device.info().target).expect("the example can be emitted");
    if let Code::Ptx { text, .. } = &mut job.code {
        *text = text.replace("add.rn", "nonsense.rn");
    }
    let error = device.execute(job).expect_err("the PTX is invalid");
    assert!(error.severity == Severity::Failure && error.notes.concat().contains("nonsense"), "{error:?}");
}
