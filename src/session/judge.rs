//! What a check holds against the reference: passes, outside tools, a rival module, and devices.

use std::path::Path;
use std::sync::Arc;

use sxir_grammar::syntax::Form;
use sxir_grammar::{Diagnostic, FaultCode, Severity};
use sxir_interp::Buffer;
use sxir_passes::Pipeline;

use super::ranges::Past;
use super::settings::device_name;
use super::{Event, Mode, Options, Session, Status};
use crate::check::record::Dispatched;
use crate::check::{self, Case, Judge, Outside, Verdict};
use crate::device::DeviceName;
use crate::files;
use crate::outside::{Returned, faithful};

/// First divergences in one file after which no more are looked for: behind a mismatch, and behind a legal difference.
const MOST_HUNTS: [usize; 2] = [16, 4];

/// The modules of another file, each to be judged in the place of the session's own that has the same position.
pub(super) struct Rival {
    name: String,
    modules: Vec<Returned>,
}

impl Session {
    /// Reads the file that later dispatches are to be judged against. None of its steps is run.
    pub(super) fn set_rival(&mut self, path: &Path) -> Vec<Event> {
        let options = Options { mode: Mode::Verify, ..self.options.clone() };
        let mut other = Self::with_sources(options, std::mem::take(&mut self.sources));
        let mut events = other.eval_file(path);
        let modules = other.state.document.modules().map(|text| Returned {
            module: text.module.clone(),
            original: text.imported.as_ref().map(|imported| imported.original.clone()),
        });
        let rival = Rival { name: files::name(path), modules: modules.collect() };
        events.retain(|event| Status::of(std::slice::from_ref(event)) != Status::Held);
        if events.is_empty() && rival.modules.is_empty() {
            events.push(Event::Said(Diagnostic::new(format!("`{}` has no module", rival.name))));
        }
        (self.sources, self.rival) = (other.sources, Some(rival));
        events
    }

    /// The current module's rival, specialised alike.
    pub(super) fn rival(&self) -> Option<Returned> {
        let modules = &self.rival.as_ref()?.modules;
        let position = self.state.document.modules().count().saturating_sub(1);
        let mut rival = modules.get(position).or(modules.last())?.clone();
        for id in
            self.state.specialized.iter().filter_map(|(name, _)| self.module().spec_constant_named(name))
        {
            let constant = &self.module().constants[id];
            let bits = self.module().literal(constant.value).scalars.as_ref()?[0];
            Arc::make_mut(&mut rival.module).specialize(constant.spec_id?, bits);
        }
        Some(rival)
    }

    /// Runs a dispatch on the reference, judges all else against that, and gives the reference's buffers.
    pub(super) fn judge(
        &mut self,
        case: &Case,
        rival: Option<Result<Case, Diagnostic>>,
        names: &[String],
        inputs: &[Buffer],
        against: Option<Vec<DeviceName>>,
    ) -> Result<Vec<Buffer>, Diagnostic> {
        let is_shader = case.original.is_some();
        let (hardening, passes) =
            self.pipeline(self.options.passes.clone().unwrap_or_default()).split_at_meaning();
        self.judge_before_hardening(case, inputs, &hardening.before_hardening());
        let (case, fired) = case.after(&hardening, inputs)?;
        self.note_fired(fired);
        let mut judge = Judge::new(&case, inputs);
        (judge.runs, judge.hunts) =
            (self.options.records.then(Vec::new), MOST_HUNTS.map(|most| self.hunts < most));
        let outputs = judge
            .reference()
            .map_err(|fault| if hardening.is_empty() { offer_hardening(fault) } else { fault })?
            .to_vec();
        let (devices, absent) = self.options.devices.among(against.as_deref())?;
        self.events.extend(absent.into_iter().map(|(api, why)| Event::Absent(api, why)));
        let outside = match rival {
            Some(rival) => vec![self.as_outside(&case, rival, is_shader)],
            None if self.options.tools.is_empty() => Vec::new(),
            None => self.through_tools(&case.after(&passes, inputs)?.0, is_shader),
        };
        let is_usual = self.options.passes.is_none() && outside.is_empty();
        let mut verdicts = vec![
            judge.passes(
                &if is_usual { self.pipeline(Pipeline::standard()) } else { passes.clone() },
                &outside,
            ),
            judge.round_trip(&passes),
        ];
        // A device answers only for what it is given, so what came from outside is its own reference.
        let first = judge.diagnostics.len();
        match outside.last().map(|last| last.case.as_ref().map(|case| Judge::new(case, inputs))) {
            None => verdicts.extend(devices.iter().flat_map(|device| judge.device(&**device, &passes))),
            Some(Ok(mut other)) => {
                let devices =
                    if devices.is_empty() || other.reference().is_err() { &[] } else { &devices[..] };
                verdicts
                    .extend(devices.iter().flat_map(|device| other.device(&**device, &Pipeline::default())));
                judge.diagnostics.append(&mut other.diagnostics);
            }
            Some(Err(_)) => {}
        }
        let has_ptxas = against.iter().flatten().any(|&name| name == DeviceName::Ptxas);
        verdicts.extend(has_ptxas.then(|| judge.assembled(&passes, self.options.devices.time_limit())));
        verdicts.extend(self.judge_records(&mut judge, &case, names, inputs)?);
        self.hunts += verdicts.iter().filter(|verdict| verdict.divergence.is_some()).count();
        self.events.extend(
            judge.runs.take().map(|runs| Event::Recorded(Dispatched::new(&case, names, inputs, &runs))),
        );
        // A device that nobody asked for by name may be unable to take part.
        let unable =
            judge.diagnostics[first..].iter_mut().filter(|said| said.severity == Severity::Unsupported);
        unable.filter(|_| against.is_none()).for_each(|said| said.severity = Severity::Warning);
        self.note_fired(judge.fired);
        self.events.push(Event::Judged(verdicts, judge.diagnostics));
        Ok(outputs)
    }

    /// Hardening leaves a correct kernel's results alone, so passes that come before it can be held against the kernel as written.
    fn judge_before_hardening(&mut self, case: &Case, inputs: &[Buffer], passes: &Pipeline) {
        if passes.is_empty() {
            return;
        }
        let mut judge = Judge::new(case, inputs);
        if judge.reference().is_err() {
            let warning = Diagnostic::at(
                case.span,
                "the passes before hardening cannot be judged, since the kernel is at fault until then",
            );
            return self
                .events
                .push(Event::Said(warning.note("put `harden` first").severity(Severity::Warning)));
        }
        let (device, description) =
            ("cpu/early".to_owned(), "the interpreter, after the passes before hardening".to_owned());
        let verdict = Verdict { device, description, ..judge.passes(passes, &[]) };
        self.events.push(Event::Judged(vec![verdict], judge.diagnostics));
    }

    fn as_outside(&self, own: &Case, rival: Result<Case, Diagnostic>, is_shader: bool) -> Outside {
        let name = self.rival.as_ref().map_or("", |rival| &rival.name);
        let blame =
            |error: Diagnostic| Diagnostic { message: format!("in `{name}`: {}", error.message), ..error };
        let target = faithful(&own.module, is_shader, None);
        Outside {
            when: format!("with `{name}`"),
            maker: format!("`{name}`"),
            case: rival.map_err(blame),
            target,
        }
    }

    pub(super) fn through_tools(&mut self, case: &Case, is_shader: bool) -> Vec<Outside> {
        let (tools, target) = (self.options.tools.clone(), self.options.target.clone());
        check::through(case, &tools, (is_shader, target.as_ref()), &mut |tool, input| {
            self.run_tool(tool, input)
        })
    }

    pub(super) fn check_last(&mut self, devices: &[&Form]) -> Result<(), Diagnostic> {
        let named = devices.iter().map(|device| device_name(device)).collect::<Result<Vec<_>, _>>()?;
        if self.options.mode == Mode::Check {
            return Ok(());
        }
        let named = Some(named).filter(|named| !named.is_empty());
        self.with_last("check", |session, last| {
            session.hunts = 0;
            session.judge(&last.case, None, &last.names, &last.inputs, named)
        })
    }

    pub(super) fn sweep_last(&mut self) -> Result<(), Diagnostic> {
        if self.options.sweeps {
            Ok(())
        } else {
            self.with_last("sweep", |session, last| session.sweep(&last.case, &last.inputs))
        }
    }

    fn with_last(
        &mut self,
        verb: &str,
        work: impl FnOnce(&mut Self, &Past) -> Result<Vec<Buffer>, Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let last =
            self.state.history.pop().ok_or_else(|| {
                Diagnostic::new(format!("nothing has run yet, so there is nothing to {verb}"))
            })?;
        let done = work(self, &last);
        self.state.history.push(last);
        done.map(drop)
    }

    /// Gives the reference's buffers.
    pub(super) fn sweep(&mut self, case: &Case, inputs: &[Buffer]) -> Result<Vec<Buffer>, Diagnostic> {
        let mut judge = Judge::new(case, inputs);
        let outputs = judge.reference()?.to_vec();
        let (rows, faults) = check::sweep(case, inputs, &outputs)?;
        self.events.push(Event::Swept(rows, [judge.diagnostics, faults].concat()));
        Ok(outputs)
    }
}

fn offer_hardening(fault: Diagnostic) -> Diagnostic {
    match fault.severity {
        Severity::Fault(FaultCode::Race) => {
            fault.note("no device was given this kernel; `--allow race` checks it all the same")
        }
        Severity::Fault(code) if code != FaultCode::Barrier => fault.note(
            "no device was given this kernel; `--passes harden` gives most faults a meaning, and checks that",
        ),
        _ => fault,
    }
}
