//! `sxir opt` against `spirv-opt -O`, as whole processes, on a generated shader of growing size.
//!
//! It needs python3 and glslang, and GNU time for memory. `cargo bench --bench optimiser -- FILE.spv...` compares the
//! instructions that the two leave of those files instead.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

const SXIR: &str = env!("CARGO_BIN_EXE_sxir");
const SIZES: [u32; 4] = [20_000, 40_000, 100_000, 200_000];
/// spirv-opt is quadratic, and takes minutes past this.
const MOST_FOR_SPIRV_OPT: u32 = 40_000;
const RUNS: usize = 7;

fn main() {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let files = Vec::from_iter(std::env::args().filter(|argument| argument.ends_with(".spv")));
    if !files.is_empty() {
        let counts = Vec::from_iter(
            files.iter().filter_map(|file| counts(folder.path(), &std::path::absolute(file).ok()?)),
        );
        let [ours, theirs] =
            [0, 1].map(|side| counts.iter().map(|own| own[side]).reduce(|a, b| [a[0] + b[0], a[1] + b[1]]));
        return println!(
            "{} modules: {}",
            counts.len(),
            ours.zip(theirs).map_or(String::new(), |(ours, theirs)| ratios([ours, theirs]))
        );
    }
    println!(
        "| Instructions | `import`, s | `opt`, s | `opt`, MB | spirv-opt, s | spirv-opt ÷ `opt` |\n|--:|--:|--:|--:|--:|--:|"
    );
    let mut sizes = None;
    for size in SIZES {
        let generator = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/big-shader.py");
        let generated = Command::new("python3").arg(generator).arg(size.to_string()).output();
        let written = generated.and_then(|text| std::fs::write(folder.path().join("big.comp"), text.stdout));
        if written.is_err() || run(folder.path(), "glslang", "-V --quiet big.comp -o big.spv").is_none() {
            return println!("python3 or glslang is not installed");
        }
        let time = |program, arguments| {
            let mut times =
                (0..RUNS).map(|_| run(folder.path(), program, arguments)).collect::<Option<Vec<_>>>()?;
            times.sort_by(f64::total_cmp);
            Some(times[RUNS / 2])
        };
        let [import, opt] = ["import big.spv -o big.sexp", "opt big.spv -o big.sexp"]
            .map(|own| time(SXIR, own).expect("sxir runs"));
        let theirs =
            (size <= MOST_FOR_SPIRV_OPT).then(|| time("spirv-opt", "-O big.spv -o theirs.spv")).flatten();
        let theirs = theirs.map_or(" |".to_owned(), |theirs| format!("{theirs:.2} | {:.1}", theirs / opt));
        println!(
            "| {size} | {import:.2} | {opt:.2} | {} | {theirs} |",
            megabytes(folder.path()).map_or(String::new(), |own| own.to_string())
        );
        sizes = sizes
            .or_else(|| counts(folder.path(), "big.spv".as_ref()).filter(|_| size == MOST_FOR_SPIRV_OPT));
    }
    sizes.into_iter().for_each(|counts| println!("\nAt {MOST_FOR_SPIRV_OPT}: {}", ratios(counts)));
}

/// Seconds, if it succeeds.
fn run(folder: &Path, program: &str, arguments: &str) -> Option<f64> {
    let start = Instant::now();
    let output = Command::new(program).args(arguments.split(' ')).current_dir(folder).output().ok()?;
    output.status.success().then(|| start.elapsed().as_secs_f64())
}

fn megabytes(folder: &Path) -> Option<u64> {
    let output = Command::new("time")
        .args(["-f", "%M", SXIR, "opt", "big.spv", "-o", "big.sexp"])
        .current_dir(folder)
        .output();
    Some(String::from_utf8_lossy(&output.ok()?.stderr).trim().parse::<u64>().ok()? >> 10)
}

/// For sxir's output and then spirv-opt's: all its instructions, and those in its functions.
fn counts(folder: &Path, file: &Path) -> Option<[[usize; 2]; 2]> {
    std::fs::copy(folder.join(file), folder.join("in.spv")).ok()?;
    run(folder, SXIR, "emit spirv in.spv --passes O -o ours.spv")?;
    run(folder, "spirv-opt", "-O --scalar-block-layout in.spv -o theirs.spv")?;
    let count = |name: &str| {
        let module = rspirv::dr::load_bytes(std::fs::read(folder.join(name)).ok()?).ok()?;
        Some([
            module.all_inst_iter().count(),
            module.functions.iter().flat_map(|func| func.all_inst_iter()).count(),
        ])
    };
    Some([count("ours.spv")?, count("theirs.spv")?])
}

fn ratios([ours, theirs]: [[usize; 2]; 2]) -> String {
    let [all, inside] = [0, 1].map(|own| {
        format!("{} to {}, or {:.2}", ours[own], theirs[own], ours[own] as f64 / theirs[own] as f64)
    });
    format!("sxir's instructions to spirv-opt's are {all}; in functions, {inside}")
}
