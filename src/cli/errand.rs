//! What a command does with each file besides evaluating it.

use std::path::{Path, PathBuf};

use sxir_grammar::{Diagnostic, Severity, Word};

use super::arguments::{Files, Launch};
use super::launch::{self, Step};
use super::output::Destination;
use crate::check::record::Record;
use crate::device::{Api, DeviceName};
use crate::session::{Event, Evidence, Mode, Options, Session, Status};

pub enum Errand {
    None,
    Judge(Vec<Evidence>),
    Record(PathBuf),
    Sweep,
    Range(Step),
    /// It looks into the last dispatch, even one that is at fault.
    Look(Step),
}

impl Errand {
    pub fn record(output: PathBuf, files: &Files, options: &Options) -> Result<Self, Diagnostic> {
        let has_device = match &options.against {
            Some(named) => named.iter().any(|&name| matches!(name, DeviceName::Driver(..))),
            None => Api::ALL.iter().any(|&api| options.devices.of_api(api).is_ok()),
        };
        let problem = match &files.paths[..] {
            _ if !matches!(Evidence::from(&*output.to_string_lossy()), Evidence::Record(_)) => {
                "a record is saved to a file that ends in .json"
            }
            _ if !options.tools.is_empty() => {
                "what comes back from another program cannot be recorded; save it, and record that"
            }
            [one] if !one.is_dir() && has_device => {
                Destination::new(Some(&output)).check_kind(one, None)?;
                return Ok(Self::Record(output));
            }
            [one] if !one.is_dir() => {
                return Err(Diagnostic::new("there is no Vulkan or CUDA device to record")
                    .note(Api::Vulkan.how_to_get_one())
                    .unsupported());
            }
            _ => "a record is of one file",
        };
        Err(Diagnostic::new(problem))
    }

    /// If anything fails, the files that the command has replaced are put back.
    pub fn run(&self, session: &mut Session, path: &Path, launch: &Launch, options: &Options) -> Vec<Event> {
        session.begin_writes();
        let mut events = self.evaluate(session, path, launch, options);
        if options.mode != Mode::Verify {
            events.extend(nothing_ran(session, &events).map(Event::Said));
        }
        events.extend(session.finish_writes(Status::of(&events)));
        events
    }

    fn evaluate(&self, session: &mut Session, path: &Path, launch: &Launch, options: &Options) -> Vec<Event> {
        let evidence = if let Self::Judge(evidence) = self { &evidence[..] } else { &[] };
        let mut events = Vec::from_iter(evidence.iter().flat_map(|own| session.admit(own)));
        if !events.is_empty() {
            return events;
        }
        match self {
            Self::Range(_) => session.keep_history(),
            Self::Look(_) => session.keep_inputs(),
            _ => {}
        }
        let must_run =
            !evidence.is_empty() || !options.tools.is_empty() || !matches!(self, Self::None | Self::Judge(_));
        let shows = options.mode == Mode::Run && matches!(self, Self::None);
        events = launch::eval(session, path, launch, options.mode, (must_run, shows));
        let goes_on = Status::of(&events) == Status::Held
            || Status::of(&events) == Status::Failed && matches!(self, Self::Look(_));
        if events.iter().any(Event::ends_script) && !goes_on {
            return events;
        }
        match self {
            Self::None | Self::Sweep => {}
            Self::Judge(evidence) => events.extend(session.conclude(evidence)),
            Self::Record(output) => events.push(save(session, &events, output).unwrap_or_else(Event::Said)),
            Self::Range(step) | Self::Look(step) => events.extend(step.take(session)),
        }
        events
    }
}

/// A warning for a script that passes only because it does nothing.
fn nothing_ran(session: &Session, events: &[Event]) -> Option<Diagnostic> {
    if Status::of(events) != Status::Held || events.iter().any(Event::is_dispatch) {
        return None;
    }
    let module = session.module();
    let has_result =
        |event: &Event| matches!(event, Event::Held | Event::Tested(..) | Event::Shown(_) | Event::Drawn(_));
    let warning = match module.kernels().next().map(|kernel| &module.funcs[kernel]) {
        Some(kernel) => Diagnostic::at(
            kernel.span,
            format!("this script runs nothing, so `{}` has not been tested", kernel.name),
        )
        .note("add `(run)`, or have `sxir starter` write the steps"),
        None if events.iter().any(has_result) => return None,
        None => Diagnostic::new("this script runs nothing and expects nothing, so it has only been verified"),
    };
    Some(warning.severity(Severity::Warning))
}

fn save(session: &Session, events: &[Event], output: &Path) -> Result<Event, Diagnostic> {
    let dispatches = Vec::from_iter(
        events
            .iter()
            .filter_map(|event| if let Event::Recorded(own) = event { Some(own.clone()) } else { None }),
    );
    if dispatches.iter().all(|own| own.is_empty()) {
        return Err(Diagnostic::new("no device ran anything, so there is nothing to record").unsupported());
    }
    session.write_file(output, &[Record::new(dispatches).text().as_bytes()])?;
    Ok(Event::Shown(format!("saved `{}`\n", output.display())))
}
