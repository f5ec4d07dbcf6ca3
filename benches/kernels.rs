//! The interpreter against lavapipe's JIT, on eight of the examples at full size.
//!
//! Both get the module as it is written. The interpreter's time is that of a whole dispatch, compiling
//! included; lavapipe's is from submission to idle, with the shader compiled and the buffers in place.
//! Rounds alternate between the engines, and each figure is the median of all its dispatches.
//!
//! `cargo bench -- nbody` runs only the kernels whose names contain `nbody`.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sxir::check::{Case, Judge};
use sxir::device::{Api, Device, Devices, Job, WorkerOptions};
use sxir::interp::{Buffer, Dispatch, Settings};
use sxir::passes::Pipeline;
use sxir::session::{Options, Session, Status};

const ROUNDS: usize = 5;
const DISPATCHES: u32 = 5;

const KERNELS: [(&str, &str); 8] = [
    (
        "saxpy",
        "(data x (iota 8388608)) (data y (iota 8388608 :from 8388608)) (data a 2.5) (run :groups 32768)",
    ),
    ("mandelbrot", "(data times (zeros 524288)) (run :groups 8192)"),
    ("matmul", "(data factors (iota 131072 :from -1 :step 0x1p-16)) (run :groups 256)"),
    ("reduce", "(data numbers (iota 2097152 :from 1 :step 3)) (data sums (zeros 8192)) (run :groups 8192)"),
    ("histogram", "(data items (iota 8388608 :from 1)) (run :groups 2048)"),
    (
        "nbody",
        "(data positions (iota 98304 :step 0x1p-10)) (data accelerations (zeros 98304)) (run :groups 512)",
    ),
    ("hash", "(data keys (iota 524288 :from 1)) (data hashes (zeros 524288)) (run :groups 8192)"),
    ("blur", "(data sharp (iota 2097152 :step 0.25)) (data blurred (zeros 2097152)) (run :groups 32768)"),
];

fn main() {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let devices = Devices::new(WorkerOptions {
        program: env!("CARGO_BIN_EXE_sxir").into(),
        ..WorkerOptions::default()
    });
    let lavapipe = devices
        .of_api(Api::Vulkan)
        .into_iter()
        .flatten()
        .find(|device| device.info().model.starts_with("llvmpipe"));
    let peer = lavapipe.map_or("lavapipe is not installed".to_owned(), |device| {
        format!("lavapipe: {}", device.info().driver)
    });
    println!("{} threads; {:?}; {peer}\n", rayon::current_num_threads(), Settings::default().isa);
    println!(
        "| Kernel | Checked, ms | `--fast`, ms | Lavapipe, ms | Checked ÷ lavapipe | `--fast` ÷ lavapipe |\n|---|--:|--:|--:|--:|--:|"
    );
    let mut ratios = Vec::new();
    for (name, script) in KERNELS.into_iter().filter(|(name, _)| name.contains(&filter)) {
        let (case, inputs) = prepare(name, script);
        let [checked, fast, theirs] = measure(&case, &inputs, lavapipe);
        ratios.push([checked / theirs, fast / theirs]);
        println!(
            "| {name} | {checked:.1} | {fast:.1} | {theirs:.1} | {:.2} | {:.2} |",
            checked / theirs,
            fast / theirs
        );
    }
    let mean =
        |column: usize| ratios.iter().map(|row| row[column]).product::<f64>().powf(1.0 / ratios.len() as f64);
    println!("| **Geometric mean** | | | | **{:.2}** | **{:.2}** |", mean(0), mean(1));
}

fn prepare(name: &str, script: &str) -> (Case, Vec<Buffer>) {
    let mut session = Session::new(Options::default());
    let mut events =
        session.eval_file(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("examples/{name}.sexp")));
    events.extend(session.eval(name, script));
    assert_eq!(Status::of(&events), Status::Held, "{events:?}");
    let (case, inputs) = session.last_dispatch().expect("the script ends with a dispatch");
    (case.clone(), inputs.to_vec())
}

/// Milliseconds for the interpreter with and without its checks, and for lavapipe.
fn measure(case: &Case, inputs: &[Buffer], lavapipe: Option<&Arc<dyn Device>>) -> [f64; 3] {
    if let Some(device) = lavapipe {
        let verdict = Judge::new(case, inputs).device(&**device, &Pipeline::default()).remove(0);
        assert!(verdict.mismatch == 0 && verdict.unjudged.is_empty(), "the engines disagree: {verdict:?}");
    }
    let mut times: [Vec<Duration>; 3] = Default::default();
    for _ in 0..ROUNDS {
        for (fast, times) in [false, true].into_iter().zip(&mut times) {
            let (dispatch, mut buffers) = (
                Dispatch { settings: Settings { fast, ..case.settings }, ..case.dispatch() },
                inputs.to_vec(),
            );
            let timed = (0..=DISPATCHES).map(|_| {
                let start = Instant::now();
                dispatch.run(&mut buffers).expect("the kernel has no fault");
                start.elapsed()
            });
            times.extend(Vec::from_iter(timed).drain(1..));
        }
        if let Some(device) = lavapipe {
            // Lavapipe compiles at the first dispatch.
            let job = Job::new(&case.dispatch(), inputs, &device.info().target)
                .expect("lavapipe can run the kernel");
            times[2].extend(
                &device
                    .execute(Job { repeats: 1 + DISPATCHES, ..job })
                    .expect("lavapipe runs the kernel")
                    .times[1..],
            );
        }
    }
    times.map(|mut times| {
        times.sort();
        times.get(times.len() / 2).map_or(f64::NAN, |median| median.as_secs_f64() * 1e3)
    })
}
