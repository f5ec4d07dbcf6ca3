//! The interpreter beside whichever of lavapipe, PoCL and Oclgrind are installed. `docs/performance.md` has the method.
//!
//! `cargo bench --bench kernels -- nbody blur` runs only the kernels whose names contain one of those words.

mod kernel;
mod opencl;

use std::sync::Arc;
use std::time::{Duration, Instant};

use kernel::{CORE, Kernel, Prepared, WIDE};
use opencl::Peer;
use sxir::device::{Api, Device, Devices, Job, WorkerOptions};
use sxir::interp::{Dispatch, Isa, Settings};

/// The same allocator as the binary's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 5;
/// In each round, after one that is dropped.
const DISPATCHES: u32 = 3;

/// Milliseconds for one dispatch, or NaN for a peer that is not there.
struct Times {
    fast: f64,
    checked: f64,
    one_thread: f64,
    /// With `--fast`, on each of the slower instruction sets.
    other_isas: Vec<f64>,
    lavapipe: f64,
    pocl: f64,
    oclgrind: f64,
}

fn main() {
    if opencl::serve() {
        return;
    }
    let words = Vec::from_iter(std::env::args().skip(1).filter(|argument| !argument.starts_with('-')));
    let devices = Devices::new(WorkerOptions {
        program: env!("CARGO_BIN_EXE_sxir").into(),
        ..WorkerOptions::default()
    });
    let mut found = devices.of_api(Api::Vulkan).into_iter().flatten();
    let lavapipe = found.find(|device| device.info().model.starts_with("llvmpipe"));
    let driver = lavapipe.map_or("not installed", |device| &device.info().driver);
    println!("{} threads; {:?}; lavapipe: {driver}", rayon::current_num_threads(), Isa::default());
    for kernels in [CORE, WIDE] {
        let is_wanted =
            |kernel: &&Kernel| words.is_empty() || words.iter().any(|word| kernel.name.contains(word));
        table(kernels.iter().filter(is_wanted).map(|kernel| (kernel.name, measure(kernel, lavapipe))));
    }
}

fn table(rows: impl Iterator<Item = (&'static str, Times)>) {
    let mut heads = Vec::from(
        [
            "`--fast`, ms",
            "Checked, ms",
            "Lavapipe, ms",
            "`--fast` ÷ lavapipe",
            "Checked ÷ lavapipe",
            "`--fast` ÷ PoCL",
            "Oclgrind ÷ checked",
            "1 thread ÷ all",
        ]
        .map(str::to_owned),
    );
    heads.extend(Isa::available()[1..].iter().map(|isa| format!("{isa:?} ÷ {:?}", Isa::default())));
    println!("\n| Kernel | {} |\n|---|{}", heads.join(" | "), "--:|".repeat(heads.len()));
    let mut all: Vec<Vec<f64>> = Vec::new();
    for (name, Times { fast, checked, one_thread, other_isas, lavapipe, pocl, oclgrind }) in rows {
        let mut ratios =
            vec![fast / lavapipe, checked / lavapipe, fast / pocl, oclgrind / checked, one_thread / fast];
        ratios.extend(other_isas.iter().map(|time| time / fast));
        println!("| {name} |{}", cells([fast, checked, lavapipe].into_iter().chain(ratios.iter().copied())));
        all.push(ratios);
    }
    let means = (0..heads.len() - 3).map(|column| {
        let logarithms = Vec::from_iter(all.iter().map(|row| row[column].ln()).filter(|own| !own.is_nan()));
        (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
    });
    println!("| **Geometric mean** | | | |{}", cells(means));
}

fn cells(numbers: impl Iterator<Item = f64>) -> String {
    let each = numbers.map(|number| match number {
        ..10.0 => format!(" {number:.2} |"),
        ..100.0 => format!(" {number:.1} |"),
        100.0.. => format!(" {number:.0} |"),
        _ => " |".to_owned(),
    });
    each.collect()
}

fn measure(kernel: &Kernel, lavapipe: Option<&Arc<dyn Device>>) -> Times {
    let subgroup_size = lavapipe.map_or(Settings::default().subgroup_size, |own| own.info().subgroup_size);
    let prepared = kernel.prepare(kernel.groups, subgroup_size);
    let checked = prepared.case.settings;
    let (fast, alone) = (
        Settings { fast: true, ..checked },
        rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("a thread can be started"),
    );
    let mut engines: Vec<Box<dyn Fn() -> Vec<Duration>>> = vec![
        Box::new(|| interpret(&prepared, fast)),
        Box::new(|| interpret(&prepared, checked)),
        Box::new(|| alone.install(|| interpret(&prepared, fast))),
        Box::new(|| lavapipe.map(|device| on_lavapipe(&prepared, &**device)).unwrap_or_default()),
    ];
    for isa in Isa::available().split_off(1) {
        let prepared = &prepared;
        engines.push(Box::new(move || interpret(prepared, Settings { isa, ..fast })));
    }
    let mut times = vec![Vec::new(); engines.len()];
    for _ in 0..ROUNDS {
        engines.iter().zip(&mut times).for_each(|(engine, times)| times.extend(engine().into_iter().skip(1)));
    }
    let times = Vec::from_iter(times.into_iter().map(median));

    // Oclgrind would take hours over the whole dispatch.
    let few = kernel.groups.min(kernel.groups_for_oclgrind);
    let oclgrind = (few > 0).then(|| median(Peer::Oclgrind.time(&kernel.prepare(few, subgroup_size), 3)));
    Times {
        fast: times[0],
        checked: times[1],
        one_thread: times[2],
        lavapipe: times[3],
        other_isas: times[4..].to_vec(),
        pocl: median(Peer::Pocl.time(&prepared, ROUNDS as u32 * DISPATCHES)),
        oclgrind: oclgrind.map_or(f64::NAN, |time| time * f64::from(kernel.groups) / f64::from(few)),
    }
}

fn interpret(prepared: &Prepared, settings: Settings) -> Vec<Duration> {
    let (dispatch, mut buffers) =
        (Dispatch { settings, ..prepared.case.dispatch() }, prepared.inputs.clone());
    let each = (0..=DISPATCHES).map(|number| {
        let start = Instant::now();
        dispatch.run(&mut buffers).expect("the kernel has no fault");
        let time = start.elapsed();
        assert!(number > 0 || buffers[1] == prepared.output, "{settings:?} changes the result");
        time
    });
    each.collect()
}

fn on_lavapipe(prepared: &Prepared, device: &dyn Device) -> Vec<Duration> {
    let original = prepared.case.original.as_ref().expect("it is a shader");
    let job = Job::original(&prepared.case.dispatch(), &prepared.inputs, &device.info().target, original);
    let job = job.expect("lavapipe can run the kernel");
    let run = |repeats| device.execute(Job { repeats, ..job.clone() }).expect("lavapipe runs the kernel");
    prepared.assert_agrees("lavapipe", &run(1).buffers[1]);
    run(1 + DISPATCHES).times
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times.get(times.len() / 2).map_or(f64::NAN, |median| median.as_secs_f64() * 1e3)
}
