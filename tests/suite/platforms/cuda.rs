//! The CUDA worker, against a stand-in libcuda. What every worker does, whatever its API, is tested here too.

use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use sxir::device::{Api, Devices, WorkerOptions};
use sxir::session::Mode;

use super::stand_in::{INCREMENT, StandIn};
use crate::harness::{SXIR, Suite, hold, tests};
use crate::programs::only;
use crate::workers::write_program;

// The values of `CUresult` and `CUcomputemode`.
const OUT_OF_MEMORY: i32 = 2;
const STUB_LIBRARY: i32 = 34;
const DEVICE_UNAVAILABLE: i32 = 46;
const INVALID_PTX: i32 = 218;
const JIT_COMPILER_NOT_FOUND: i32 = 221;
const ILLEGAL_ADDRESS: i32 = 700;
const LAUNCH_TIMEOUT: i32 = 702;
const LAUNCH_FAILED: i32 = 719;
const UNKNOWN: i32 = 999;
const PROHIBITED: i32 = 2;
const EXCLUSIVE_PROCESS: i32 = 3;

pub fn add(suite: &mut Suite) {
    tests!(suite;
        jobs_follow_the_driver_api,
        an_old_gpu_is_listed_and_refused,
        an_old_gpu_does_not_hide_a_new_one,
        limits_are_refused_by_name,
        out_of_memory_is_no_failure,
        a_busy_gpu_is_no_failure,
        a_broken_installation_is_no_failure,
        a_watchdog_is_no_failure,
        a_crash_is_a_failure,
        the_victim_of_a_reset_runs_again,
        only_a_crash_is_a_fuzz_finding,
        contexts_are_limited,
        an_exclusive_gpu_gets_one_context,
        stray_output_is_harmless,
        a_hanging_worker_ends_with_sxir,
    );
}

fn jobs_follow_the_driver_api() {
    let gpu = StandIn::cuda();
    gpu.sxir("devices").says(0, &["cuda:0     Stand-in GPU 0 (sm_86); CUDA 12.4; subgroups of 32"]);
    gpu.run(&format!("{INCREMENT} (run) (expect numbers 12 22 32 42)")).says(0, &[]);
    assert_eq!(gpu.log(), "contexts open: 1\n");
}

fn an_old_gpu_is_listed_and_refused() {
    let pascal = StandIn::cuda().set("GPUS", "61");
    pascal.sxir("devices").says(0, &["cuda:0     Stand-in GPU 0 (sm_61)", "cannot be used", "sm_70"]);
    pascal.run(INCREMENT).says(3, &["Stand-in GPU 0 (sm_61)", "Volta"]);
}

fn an_old_gpu_does_not_hide_a_new_one() {
    let both = StandIn::cuda().set("GPUS", "61,86");
    both.sxir("devices").says(0, &["cuda:0     Stand-in GPU 1 (sm_86)", "cuda:1     Stand-in GPU 0 (sm_61)"]);
    both.run(INCREMENT).says(0, &[]);
    both.sxir("run script.sexp --on cuda:1").says(3, &["sm_61"]);
    both.sxir("run script.sexp --on cuda:2").says(3, &["cuda has 2 devices"]);
}

fn limits_are_refused_by_name() {
    let tall = "(buffer n u32) (kernel main :workgroup 1 (atomic-add n 1)) (run :groups (1 65536))";
    StandIn::cuda().run(tall).says(3, &["65536 workgroups along one axis"]);
    StandIn::cuda().set("KERNEL_THREADS", 2).run(INCREMENT).says(3, &["registers"]);
    StandIn::cuda()
        .set("KERNEL_LOCAL_BYTES", 600_000)
        .run(INCREMENT)
        .says(3, &["600000 bytes of local memory"]);

    let buffers: String = (0..513).map(|index| format!("(buffer b{index} u32)")).collect();
    let stores: String = (0..513).map(|index| format!("(store b{index} 1)")).collect();
    let wide = format!("{buffers} (kernel main :workgroup 1 {stores}) (run)");
    StandIn::cuda().run(&wide).says(3, &["4104 bytes of kernel parameters"]);
}

fn out_of_memory_is_no_failure() {
    let stages = [
        "cuDevicePrimaryCtxRetain",
        "cuModuleLoadDataEx",
        "cuModuleGetFunction",
        "cuMemAlloc",
        "cuLaunchKernel",
    ];
    for function in stages {
        let gpu = StandIn::cuda().failing(function, OUT_OF_MEMORY);
        gpu.run(INCREMENT).says(3, &["the device is out of memory", "smaller buffers"]);
    }
    StandIn::cuda().failing("cuMemAlloc", "kill").run(INCREMENT).says(3, &["killed from outside"]);
}

fn a_busy_gpu_is_no_failure() {
    for code in [DEVICE_UNAVAILABLE, UNKNOWN] {
        let gpu = StandIn::cuda().failing("cuDevicePrimaryCtxRetain", code);
        gpu.run(INCREMENT).says(3, &["the device is busy", "another program"]);
    }
    StandIn::cuda().set("COMPUTE_MODE", PROHIBITED).run(INCREMENT).says(3, &["Prohibited"]);
}

fn a_broken_installation_is_no_failure() {
    let gpu = StandIn::cuda().failing("cuModuleLoadDataEx", JIT_COMPILER_NOT_FOUND);
    gpu.run(INCREMENT).says(3, &["libnvidia-ptxjitcompiler"]);
    StandIn::cuda().failing("cuInit", STUB_LIBRARY).sxir("devices").says(0, &["the toolkit's stub"]);
}

fn a_watchdog_is_no_failure() {
    let gpu = StandIn::cuda().set("WATCHDOG", 1).failing("cuLaunchKernel", LAUNCH_TIMEOUT);
    gpu.run(INCREMENT).says(3, &["watchdog reset the GPU", "TdrDelay"]);
    assert_eq!(gpu.log().matches("failing").count(), 1, "a job that reset the GPU must not run again");

    let late = || StandIn::cuda().failing("cuLaunchKernel", LAUNCH_FAILED).set("FAIL_AFTER_MS", 500);
    late().set("WATCHDOG", 1).run(INCREMENT).says(3, &["watchdog reset the GPU"]);
    late().run(INCREMENT).says(1, &["the device crashed"]);
}

fn a_crash_is_a_failure() {
    let failing = |function, failure: &str| StandIn::cuda().failing(function, failure).run(INCREMENT);
    failing("cuLaunchKernel", &ILLEGAL_ADDRESS.to_string()).says(1, &["illegal memory access"]);
    failing("cuModuleLoadDataEx", &INVALID_PTX.to_string()).says(1, &["JIT refused", "the stand-in's log"]);
    failing("cuModuleLoadDataEx", "abort").says(1, &["the driver crashed (signal: 6"]);
}

fn the_victim_of_a_reset_runs_again() {
    let gpu = StandIn::cuda().failing("cuMemcpyHtoD", UNKNOWN).set("FAIL_ONCE", 1);
    gpu.run(INCREMENT).says(0, &[]);
    assert_eq!(gpu.log().matches("contexts open: 1").count(), 2, "{}", gpu.log());
}

fn only_a_crash_is_a_fuzz_finding() {
    let fuzz = |function, code| {
        StandIn::cuda().failing(function, code).sxir("fuzz --on cuda --seed 1 --count 2 --reduce-time 0.001")
    };
    fuzz("cuModuleLoadDataEx", OUT_OF_MEMORY).says(0, &["0 findings", "2 skipped"]);
    fuzz("cuDevicePrimaryCtxRetain", DEVICE_UNAVAILABLE).says(0, &["0 findings", "2 skipped"]);
    fuzz("cuLaunchKernel", LAUNCH_TIMEOUT).says(0, &["0 findings", "2 skipped"]);
    fuzz("cuLaunchKernel", ILLEGAL_ADDRESS).says(1, &["2 failed", "illegal memory access"]);
}

/// Each launch takes a while, so that jobs overlap.
fn slow_gpu() -> StandIn {
    StandIn::cuda().set("FAIL_AT", "cuLaunchKernel").set("FAIL_AFTER_MS", 100)
}

fn contexts_are_limited() {
    assert!(slow_gpu().contexts_under_load() <= 4);
}

fn an_exclusive_gpu_gets_one_context() {
    let gpu = slow_gpu().set("COMPUTE_MODE", EXCLUSIVE_PROCESS);
    assert_eq!(gpu.contexts_under_load(), 1);
    assert!(!gpu.log().contains("refused"), "{}", gpu.log());
}

/// The wrapper prints before the worker starts, and the driver prints during every call.
fn stray_output_is_harmless() {
    let gpu = StandIn::cuda().set("CHATTER", 1);
    let program = gpu.folder.path("wrapper");
    write_program(&program, &format!("#!/bin/sh\nprintf 'a banner\\nwith no end'\nexec '{SXIR}' \"$@\"\n"));
    let devices = Devices::new(WorkerOptions { program, ..gpu.options() });
    let device = devices.of_api(Api::Cuda).expect("the stand-in has a device")[0].clone();
    hold(INCREMENT, only(device, Mode::Run));
}

fn a_hanging_worker_ends_with_sxir() {
    let gpu = StandIn::cuda().failing("cuLaunchKernel", "hang");
    gpu.folder.write("script.sexp", INCREMENT);
    let mut command = gpu.command("run script.sexp --on cuda --time-limit 100");
    let mut sxir = command.stdout(Stdio::null()).spawn().expect("sxir starts");
    wait_until("the driver hangs", || gpu.log().contains("hanging"));
    sxir.kill().expect("sxir is running");
    sxir.wait().expect("sxir ends");

    let log = gpu.log();
    let worker = log.lines().find_map(|line| line.strip_prefix("failing in process ")).expect("it is logged");
    // A process that has ended has no executable, even if nothing has reaped it.
    wait_until("the worker ends", || fs::read_link(format!("/proc/{worker}/exe")).is_err());
}

fn wait_until(what: &str, condition: impl Fn() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("gave up waiting until {what}");
}
