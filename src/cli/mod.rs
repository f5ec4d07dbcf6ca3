//! The command line. Results go to standard output, and diagnostics to standard error.

mod arguments;
mod batch;
mod convert;
mod errand;
mod examples;
mod fuzz;
mod grade;
mod launch;
mod output;
mod progress;
mod repl;
mod rules;
mod terminal;

use std::process::ExitCode;
use std::sync::Arc;

use arguments::{Arguments, Changes, Command, Conversion, Launch, Machine, Part, Script, TimeLimit};
use clap::FromArgMatches;
use errand::Errand;
use launch::Step;
use sxir_grammar::target::Environment;
use sxir_grammar::{Diagnostic, Sources, Word};
use sxir_interp::Settings;
use sxir_passes::Pipeline;

use crate::device::{self, Api, DeviceName, Devices, WorkerOptions};
use crate::session::{Evidence, Mode, Options, Status};
use crate::threads;

pub fn main() -> ExitCode {
    let mut sources = Sources::default();
    let arguments =
        Arguments::from_arg_matches(&arguments::command().get_matches()).unwrap_or_else(|error| error.exit());
    let mut status =
        execute(arguments, &mut sources).unwrap_or_else(|error| terminal::report(&error, &sources));
    if let Err(error) = terminal::check_output() {
        status = status.max(terminal::report(&error, &sources));
    }
    std::mem::forget(terminal::clear_progress());
    ExitCode::from(status.exit_code())
}

/// `sources` gets the texts that an error may point into.
fn execute(arguments: Arguments, sources: &mut Sources) -> Result<Status, Diagnostic> {
    // These two have a line of their own.
    if !matches!(arguments.command, Some(Command::Fuzz(_) | Command::Reduce(_))) {
        progress::start();
    }
    let Some(command) = arguments.command else {
        return Ok(repl::run(options(Mode::Run, &arguments.machine, sources)?, None));
    };
    match command {
        Command::Run { files, on, fast, machine, launch } => {
            let options = options(Mode::Run, &machine, sources)?;
            options.devices.get(on)?;
            if on == DeviceName::Ptxas {
                return Err(Diagnostic::new(
                    "`ptxas` runs nothing, so it is only for `check`, `fuzz` and `reduce`",
                ));
            }
            batch::run(
                &files,
                &launch,
                &Errand::None,
                Options { on, settings: Settings { fast, ..options.settings }, ..options },
            )
        }
        Command::Check { files, on, against, machine, launch } => {
            let options = checking(on, &machine, sources)?;
            let modules = against.iter().filter(|own| matches!(own, Evidence::Module(_))).count();
            if modules + usize::from(options.passes.is_some() || !options.tools.is_empty()) > 1 {
                return Err(Diagnostic::new(
                    "a module to judge `--against` cannot be used with another, or with passes or tools",
                ));
            }
            // What was run elsewhere needs no device here.
            let devices = options.against.clone().or((modules < against.len()).then(Vec::new));
            batch::run(&files, &launch, &Errand::Judge(against), Options { against: devices, ..options })
        }
        Command::Record { files, on, output, machine, launch } => {
            let options = Options { records: true, ..checking(on, &machine, sources)? };
            batch::run(&files, &launch, &Errand::record(output, &files, &options)?, options)
        }
        Command::Sweep(Script { files, machine, launch }) => batch::run(
            &files,
            &launch,
            &Errand::Sweep,
            Options { sweeps: true, ..options(Mode::Run, &machine, sources)? },
        ),
        Command::Range { part: Part { of, at, count }, script } => look(
            &script,
            &Errand::Range(Step::new("range").word(of).option("at", at).option("count", count)),
            sources,
        ),
        Command::Timeline { group, rows, output, script } => look(
            &script,
            &Errand::Look(
                Step::new("timeline").option("group", Some(group)).option("rows", rows).save(output),
            ),
            sources,
        ),
        Command::Profile(script) => look(&script, &Errand::Look(Step::new("profile")), sources),
        Command::Picture { of, width, against, output, script } => {
            let step = Step::new("picture")
                .word(Some(of))
                .option("width", width)
                .option("against", against.as_deref().map(launch::values));
            look(&script, &Errand::Look(step.save(output)), sources)
        }
        Command::Debug { file, machine, shaders, launch } => Ok(repl::run(
            Options { import: shaders.options(), ..options(Mode::Run, &machine, sources)? },
            Some((&file, &launch)),
        )),
        Command::Grade(arguments) => grade::grade(&arguments),
        Command::Marker => grade::serve(),
        Command::Examples { name, output } => {
            examples::examples(name.as_deref(), output.as_deref()).map(|()| Status::Held)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut arguments::command(), "sxir", &mut script);
            terminal::write(&script).map(|()| Status::Held)
        }
        Command::Fuzz(own) => fuzz::fuzz(&own, checking(own.on.clone(), &own.machine, sources)?),
        Command::Reduce(own) => fuzz::reduce(&own, checking(own.on.clone(), &own.machine, sources)?),
        Command::Verify { files, threads, limit } => {
            start_threads(threads)?;
            batch::run(
                &files,
                &Launch::default(),
                &Errand::None,
                Options { mode: Mode::Verify, ..limited(&limit) },
            )
        }
        Command::Fmt { paths, check } => convert::format(&paths, check),
        Command::Import(text) => convert::print(&text, reading(&text.conversion, None, sources)?),
        Command::Opt(text) => {
            convert::print(&text, reading(&text.conversion, Some(Pipeline::standard()), sources)?)
        }
        Command::Analyse { analysis, func, conversion } => {
            convert::analyse(&conversion, reading(&conversion, None, sources)?, analysis, func.as_deref())
        }
        Command::Gradient(gradient) => Ok(launch::gradient(&gradient)),
        Command::Rules { file } => Ok(rules::test(file.as_deref())),
        Command::Starter(starter) => convert::starter(&starter),
        Command::Emit(emit) => convert::emit(&emit, reading(&emit.conversion, None, sources)?),
        Command::Devices { json } => {
            let devices = Devices::new(workers());
            if !json {
                terminal::say(&device::describe(&devices));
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

fn look(
    Script { files, machine, launch }: &Script,
    errand: &Errand,
    sources: &mut Sources,
) -> Result<Status, Diagnostic> {
    batch::run(
        files,
        launch,
        errand,
        Options {
            has_colour: terminal::has_colour() && !files.json,
            ..options(Mode::Run, machine, sources)?
        },
    )
}

fn workers() -> WorkerOptions {
    let default = WorkerOptions::default();
    WorkerOptions {
        program: std::env::current_exe().unwrap_or(default.program),
        monitor: Some(&progress::MONITOR),
        ..default
    }
}

/// The options of a command that takes no others for the machine.
fn limited(&TimeLimit { time_limit }: &TimeLimit) -> Options {
    Options {
        devices: Arc::new(Devices::new(WorkerOptions { time_limit, ..workers() })),
        ..Options::default()
    }
}

fn start_threads(wanted: Option<u16>) -> Result<(), Diagnostic> {
    threads::pool(wanted.map(usize::from), threads::WORKER_STACK_BYTES).build_global().map_err(no_threads)
}

fn no_threads(error: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("cannot start sxir's threads: {error}"))
        .note("`--threads` asks for fewer")
        .unsupported()
}

fn options(mode: Mode, machine: &Machine, sources: &mut Sources) -> Result<Options, Diagnostic> {
    start_threads(machine.threads)?;
    let settings = Settings {
        subgroup_size: machine.subgroup_size,
        max_trips: machine.max_trips.unwrap_or(Settings::default().max_trips),
        allowed: machine.allow.iter().copied().collect(),
        monitor: Some(&progress::MONITOR),
        ..Settings::default()
    };
    let options = changing(&machine.changes, machine.validate, None, sources)?;
    // A check has passes of its own for rules to be part of.
    let passes = options.passes.clone().or(rules::alone(&options).filter(|_| mode == Mode::Run));
    Ok(Options { mode, passes, settings, writable: machine.allow_write.clone(), ..options })
}

fn checking(on: Vec<DeviceName>, machine: &Machine, sources: &mut Sources) -> Result<Options, Diagnostic> {
    let options = options(Mode::Check, machine, sources)?;
    on.iter().try_for_each(|&name| options.devices.get(name).map(drop))?;
    Ok(Options { against: Some(on).filter(|on| !on.is_empty()), ..options })
}

/// For a command that reads a file without running it. `usual` is the passes to run if the command line names none.
fn reading(
    conversion: &Conversion,
    usual: Option<Pipeline>,
    sources: &mut Sources,
) -> Result<Options, Diagnostic> {
    let options = changing(&conversion.changes, false, conversion.shaders.target_env, sources)?;
    let passes = options.passes.clone().or(usual).or(rules::alone(&options));
    Ok(Options { mode: Mode::Verify, passes, import: conversion.shaders.options(), ..options })
}

fn changing(
    changes: &Changes,
    validate: bool,
    environment: Option<Environment>,
    sources: &mut Sources,
) -> Result<Options, Diagnostic> {
    let devices = Devices::new(WorkerOptions { time_limit: changes.limit.time_limit, validate, ..workers() });
    Ok(Options {
        passes: changes.passes.as_deref().map(str::parse).transpose()?,
        rules: rules::read(&changes.rules, sources)?,
        target: changes.target().target(environment.unwrap_or_default(), &devices)?,
        tools: changes.tools(),
        devices: Arc::new(devices),
        ..Options::default()
    })
}
