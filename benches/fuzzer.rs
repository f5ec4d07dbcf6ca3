//! The fuzzer's rate on one core with no device, and the share of its time that is each device's driver's.

use std::process::Command;

use serde_json::Value;

const SECONDS: &str = "20";

fn main() {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    println!("| `--on` | Programs a second | The driver's share |\n|---|--:|--:|");
    for device in ["cpu", "vulkan", "cuda", "ptxas"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sxir"));
        command.args([
            "fuzz",
            "--json",
            "--threads",
            "1",
            "--time",
            SECONDS,
            "--reduce-time",
            "0.001",
            "--on",
            device,
        ]);
        let output = command.current_dir(&folder).output().expect("sxir starts");
        let Ok(summary) = serde_json::from_slice::<Value>(&output.stdout) else {
            println!("| {device} | not here | |");
            continue;
        };
        let [programs, seconds, share] =
            ["programs", "seconds", "driver_share"].map(|key| summary[key].as_f64().unwrap_or(f64::NAN));
        let share = if share > 0.0 { format!("{:.0}%", 100.0 * share) } else { String::new() };
        println!("| {device} | {:.0} | {share} |", programs / seconds);
    }
}
