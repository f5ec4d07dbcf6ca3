//! The command line. Results go to standard output, and diagnostics to standard error.

mod arguments;
mod batch;
mod convert;
mod launch;
mod repl;
mod terminal;

use std::process::ExitCode;
use std::sync::Arc;

use arguments::{Arguments, Command, Launch, Machine};
use clap::Parser;
use sxir_grammar::{Diagnostic, Sources, Word};
use sxir_interp::Settings;
use sxir_passes::Pipeline;

use crate::device::{self, Api, Devices, WorkerOptions};
use crate::session::{Mode, Options, Status, describe_devices};

pub fn main() -> ExitCode {
    let status =
        execute(Arguments::parse()).unwrap_or_else(|error| terminal::report(&error, &Sources::default()));
    ExitCode::from(status.exit_code())
}

fn execute(arguments: Arguments) -> Result<Status, Diagnostic> {
    let Some(command) = arguments.command else {
        return Ok(repl::run(options(Mode::Run, &arguments.machine)?));
    };
    match command {
        Command::Run { files, on, fast, machine, launch } => {
            let options = options(Mode::Run, &machine)?;
            options.devices.get(on)?;
            batch::run(
                &files,
                &launch,
                Options { on, settings: Settings { fast, ..options.settings }, ..options },
            )
        }
        Command::Check { files, on, machine, launch } => {
            let options = options(Mode::Check, &machine)?;
            on.iter().try_for_each(|&name| options.devices.get(name).map(drop))?;
            batch::run(&files, &launch, Options { against: Some(on).filter(|on| !on.is_empty()), ..options })
        }
        Command::Verify { files, threads } => {
            start_threads(threads);
            batch::run(&files, &Launch::default(), Options { mode: Mode::Verify, ..Options::default() })
        }
        Command::Fmt { paths, check } => convert::format(&paths, check),
        Command::Import(text) => Ok(convert::print(&text, Pipeline::default())),
        Command::Opt(text) => Ok(convert::print(&text, Pipeline::standard())),
        Command::Starter { file, output, shaders } => {
            Ok(convert::starter(&file, output.as_deref(), &shaders))
        }
        Command::Emit(emit) => Ok(convert::emit(&emit, &Devices::new(workers()))),
        Command::Devices { json } => {
            let devices = Devices::new(workers());
            if !json {
                terminal::say(&describe_devices(&devices));
            }
            for device in
                Api::ALL.iter().filter(|_| json).filter_map(|&api| devices.of_api(api).ok()).flatten()
            {
                terminal::json(device.info());
            }
            Ok(Status::Held)
        }
        Command::Worker { api, validate } => device::serve(api, validate)
            .map(|()| Status::Held)
            .map_err(|error| Diagnostic::new(error.to_string())),
    }
}

fn workers() -> WorkerOptions {
    let default = WorkerOptions::default();
    WorkerOptions { program: std::env::current_exe().unwrap_or(default.program), ..default }
}

fn start_threads(threads: Option<u16>) {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads.map_or(0, usize::from))
        .stack_size(crate::STACK_BYTES);
    pool.build_global().expect("the pool is started once");
}

fn options(mode: Mode, machine: &Machine) -> Result<Options, Diagnostic> {
    start_threads(machine.threads);
    let devices = Devices::new(WorkerOptions {
        time_limit: machine.time_limit,
        validate: machine.validate,
        ..workers()
    });
    Ok(Options {
        mode,
        passes: machine.passes.as_deref().map(str::parse).transpose()?,
        settings: Settings {
            subgroup_size: machine.subgroup_size,
            max_trips: machine.max_trips,
            ..Settings::default()
        },
        devices: Arc::new(devices),
        ..Options::default()
    })
}
