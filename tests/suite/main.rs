//! The tests that are found or generated rather than written one by one.
//!
//! - `programs`: every script in `examples/` and `tests/`, on every engine and through every pass.
//! - `shaders` and `amber`: imports of every language and stage, and Amber scripts.
//! - `mutations`: SPIR-V and Amber scripts with seeded damage.
//! - `snapshots`: printed IR, emitted code and diagnostics.
//! - `operations`: every operation on edge values, for every type that it takes.
//! - `properties`: seeded random programs.
//! - `shortcuts`: what the interpreter settles before it runs.
//! - `rules`, `autodiff`, `outside` and `workbench`: the passes that a user writes, names or asks about.
//! - `races` and `ranges`: the two judges of whose fault it is, each from both sides.
//! - `evidence`: sweeps, records and dumps.
//! - `fuzzing`: campaigns and reductions, with the miscompiles of `planted`.
//! - `verdicts` and `workers`: planted miscompiles, and drivers that crash or hang.
//! - `imports`, `wgsl` and `language`: what must be accepted, refused or warned of as a module is read.
//! - `false_alarms` and `silences`: nobody is blamed for a legal result, and no wrong one passes.
//! - `hangs`: endless loops, and long ones that end.
//! - `platforms`: real GPUs and other systems, played by stand-in drivers.
//! - `data_files` and `safety`: reading data, and writing files without losing any.
//! - `debugger`, `seeing`, `editing` and `course`: the REPL's own steps.
//! - `terminal`: the REPL through a pseudo-terminal.
//! - `cli` and `docs`: the binary as a user runs it, and what the manual says of it.
//!
//! A test whose tool or device is missing is shown as ignored, and counted by `skipped`. With `SXIR_REQUIRE_TOOLS` set it fails
//! instead, unless what it needs is hardware.

mod amber;
mod autodiff;
mod cli;
mod course;
mod data_files;
mod debugger;
mod docs;
mod editing;
mod evidence;
mod executor;
mod false_alarms;
mod floats;
mod fuzzing;
mod generator;
mod hangs;
mod harness;
mod imports;
mod language;
mod mutations;
mod operations;
mod outside;
mod planted;
mod platforms;
mod programs;
mod properties;
mod races;
mod ranges;
mod rules;
mod safety;
mod seeing;
mod shaders;
mod shortcuts;
mod silences;
mod skipped;
mod snapshots;
#[cfg(unix)]
mod terminal;
mod verdicts;
mod wgsl;
mod workbench;
mod workers;

fn main() {
    rayon::ThreadPoolBuilder::new()
        .stack_size(sxir::STACK_BYTES)
        .build_global()
        .expect("the pool is started once");
    let mut suite = harness::Suite::new();
    for add in [
        programs::add,
        shaders::add,
        amber::add,
        mutations::add,
        snapshots::add,
        operations::add,
        properties::add,
        shortcuts::add,
        rules::add,
        autodiff::add,
        outside::add,
        workbench::add,
        races::add,
        ranges::add,
        verdicts::add,
        evidence::add,
        fuzzing::add,
        workers::add,
        imports::add,
        language::add,
        false_alarms::add,
        hangs::add,
        wgsl::add,
        platforms::add,
        data_files::add,
        safety::add,
        silences::add,
        debugger::add,
        seeing::add,
        editing::add,
        course::add,
        #[cfg(unix)]
        terminal::add,
        cli::add,
        docs::add,
    ] {
        add(&mut suite);
    }
    suite.run();
}
