//! What a check holds against the reference: passes, outside tools, a rival module, and devices.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use sxir_grammar::{Diagnostic, FaultCode, Severity};
use sxir_interp::{Author, Buffer};
use sxir_passes::Pipeline;

use super::elsewhere::{Candidate, Cause, Engine, Origin, Runner};
use super::{Event, Mode, Options, Session, Status, subgroup_size};
use crate::check::record::Dispatched;
use crate::check::{self, Case, Judge, Outside, Run, Verdict};
use crate::device::{Device, DeviceName};
use crate::files;
use crate::outside::{Returned, faithful};

/// First divergences in one file after which no more are looked for: behind a mismatch, and behind a legal difference.
const MOST_HUNTS: [usize; 2] = [16, 4];

/// The modules of another file, each to be judged in the place of the session's own that has the same position.
pub(super) struct Rival {
    name: String,
    modules: Vec<Returned>,
}

/// What came of checking one dispatch.
pub(super) struct Judged {
    /// The reference's buffers.
    pub outputs: Vec<Buffer>,
    pub candidates: Vec<Candidate>,
}

/// The rows of a check, as they are gathered.
#[derive(Default)]
struct Rows {
    verdicts: Vec<Verdict>,
    /// The outputs behind the verdicts, each with the way to run it again.
    runs: Vec<(Run, Option<Runner>)>,
}

impl Rows {
    /// Adds a verdict, and the run that `judge` has just made for it.
    fn add(&mut self, verdict: Verdict, judge: &mut Judge, runner: Option<Runner>) {
        if let Some(runs) = &mut judge.runs {
            let own = runs.extract_if(.., |run| run.device == verdict.device);
            self.runs.extend(own.map(|run| (run, runner.clone())));
        }
        self.verdicts.push(verdict);
    }

    fn add_device(&mut self, judge: &mut Judge, case: &Case, device: &Arc<dyn Device>, passes: &Pipeline) {
        for verdict in judge.device(&**device, passes) {
            // Of the rows that keep a run, only that of the shader's own SPIR-V is not named after the device alone.
            let runner = if verdict.device == device.info().name {
                Runner { case: case.clone(), passes: passes.clone(), engine: Engine::Emitted(device.clone()) }
            } else {
                Runner {
                    case: case.clone(),
                    passes: Pipeline::default(),
                    engine: Engine::Original(device.clone()),
                }
            };
            self.add(verdict, judge, Some(runner));
        }
    }

    /// Adds the interpreter's verdict on what `passes` leave, or on the last of what `outside` made of that.
    fn add_interpreted(&mut self, judge: &mut Judge, case: &Case, passes: &Pipeline, outside: &[Outside]) {
        let engine = Engine::Interpreter;
        let runner = match outside.last() {
            Some(last) => {
                last.case.clone().ok().map(|case| Runner { case, passes: Pipeline::default(), engine })
            }
            None => Some(Runner { case: case.clone(), passes: passes.clone(), engine }),
        };
        self.add(judge.passes(passes, outside), judge, runner);
    }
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

    /// Runs a dispatch on the reference, and judges all else against that.
    pub(super) fn judge(
        &mut self,
        case: &Case,
        rival: Option<Result<Case, Diagnostic>>,
        names: &[String],
        inputs: &[Buffer],
        against: Option<Vec<DeviceName>>,
    ) -> Result<Judged, Diagnostic> {
        let is_shader = case.original.is_some();
        let (hardening, passes) =
            self.pipeline(self.options.passes.clone().unwrap_or_default()).split_at_meaning();
        self.judge_before_hardening(case, inputs, &hardening.before_hardening());
        let (case, fired) = case.after(&hardening, inputs)?;
        self.note_fired(fired);
        let mut judge = Judge::new(&case, inputs);
        judge.hunts = MOST_HUNTS.map(|most| self.hunts < most);
        // Keeping every device's outputs takes much memory, so it is done only where something will look at them.
        if self.options.records || self.may_expect() || case.module.uses_subgroups(case.kernel) {
            judge.runs = Some(Vec::new());
        }
        let outputs = judge
            .reference()
            .map_err(|fault| if hardening.is_empty() { offer_hardening(fault) } else { fault })?
            .to_vec();
        let (devices, absent) = self.options.devices.among(against.as_deref())?;
        self.events.extend(absent.into_iter().map(|(api, why)| Event::Absent(api, why)));

        let mut rows = Rows::default();
        let outside = match rival {
            Some(rival) => vec![self.as_outside(&case, rival, is_shader)],
            None if self.options.tools.is_empty() => Vec::new(),
            None => self.through_tools(&case.after(&passes, inputs)?.0, is_shader),
        };
        if self.options.passes.is_none() && outside.is_empty() {
            rows.add_interpreted(&mut judge, &case, &self.pipeline(Pipeline::standard()), &[]);
        } else {
            rows.add_interpreted(&mut judge, &case, &passes, &outside);
        }
        let from_original = self.original_through_tools(&case);
        if !from_original.is_empty() {
            let first = judge.diagnostics.len();
            rows.add_interpreted(&mut judge, &case, &Pipeline::default(), &from_original);
            let later = judge.diagnostics.split_off(first);
            let new: Vec<_> =
                later.into_iter().filter(|diagnostic| !judge.diagnostics.contains(diagnostic)).collect();
            judge.diagnostics.extend(new);
        }
        rows.add(judge.round_trip(&passes), &mut judge, None);

        let first_device_run = rows.runs.len();
        let first_device_diagnostic = judge.diagnostics.len();
        match outside.last().map(|last| &last.case) {
            None => devices.iter().for_each(|device| rows.add_device(&mut judge, &case, device, &passes)),
            // A device answers only for what it is given, so what came from outside is its own reference.
            Some(Ok(returned)) if !devices.is_empty() => {
                let mut other = Judge::new(returned, inputs);
                other.runs = judge.runs.clone();
                if other.reference().is_ok() {
                    devices.iter().for_each(|device| {
                        rows.add_device(&mut other, returned, device, &Pipeline::default())
                    });
                }
                judge.diagnostics.append(&mut other.diagnostics);
            }
            Some(_) => {}
        }
        if self.options.records {
            let runs: Vec<Run> = rows.runs[first_device_run..].iter().map(|(run, _)| run.clone()).collect();
            self.events.push(Event::Recorded(Dispatched::new(&case, names, inputs, &runs)));
        }
        if against.iter().flatten().any(|&name| name == DeviceName::Ptxas) {
            rows.verdicts.push(judge.assembled(&passes, self.options.devices.time_limit()));
        }
        let recorded = self.next_recorded_runs(&mut judge, &case, names, inputs)?;
        rows.verdicts.extend(judge.recorded(&recorded));
        rows.runs.extend(recorded.into_iter().map(|run| (run, None)));
        self.hunts += rows.verdicts.iter().filter(|verdict| verdict.divergence.is_some()).count();

        // A device that nobody asked for by name may be unable to take part.
        for diagnostic in &mut judge.diagnostics[first_device_diagnostic..] {
            if against.is_none() && diagnostic.severity == Severity::Unsupported {
                diagnostic.severity = Severity::Warning;
            }
        }
        let mut diagnostics = std::mem::take(&mut judge.diagnostics);
        let candidates = candidates(&case, inputs, &outputs, &mut rows, &mut diagnostics);
        self.note_fired(std::mem::take(&mut judge.fired));
        self.events.push(Event::Judged(rows.verdicts, diagnostics));
        Ok(Judged { outputs, candidates })
    }

    /// Whether the outputs of the dispatch that is being judged may be tested by an `expect`.
    fn may_expect(&self) -> bool {
        !self.state.is_bare_shader && !self.has_no_expectations || !self.state.held.is_empty()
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
            is_rival: true,
            when: format!("with `{name}`"),
            maker: format!("`{name}`"),
            case: rival.map_err(blame),
            target,
            author: Author::Tool,
        }
    }

    pub(super) fn through_tools(&mut self, case: &Case, is_shader: bool) -> Vec<Outside> {
        let (tools, target) = (self.options.tools.clone(), self.options.target.clone());
        check::through(case, &tools, (is_shader, target.as_ref()), &mut |tool, input| {
            self.run_tool(tool, input)
        })
    }

    fn original_through_tools(&mut self, case: &Case) -> Vec<Outside> {
        let tools = self.options.tools.clone();
        let target = self.options.target.clone();
        case.original_through(&tools, target.as_ref(), &mut |tool, input| self.run_tool(tool, input))
    }
}

/// Takes the runs out of `rows`, each with the reason why it may differ from `reference`. Adds a warning for each subgroup size
/// that changes the answer.
fn candidates(
    case: &Case,
    inputs: &[Buffer],
    reference: &[Buffer],
    rows: &mut Rows,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<Candidate> {
    let usual_size = case.settings.subgroup_size;
    let mut changes_answer = BTreeMap::new();
    let mut candidates = Vec::new();
    for (run, runner) in rows.runs.drain(..) {
        let size = run.subgroup_size;
        let mut cause = Cause::Legal;
        if size != usual_size && run.outputs != reference {
            let changes = changes_answer.entry(size).or_insert_with(|| {
                let warning = subgroup_size::dependence(case, inputs, reference, size, &run.device);
                diagnostics.extend(warning.clone());
                warning.is_some()
            });
            if *changes {
                cause = Cause::SubgroupSize { reference: usual_size, device: size };
            }
        }
        if rows.verdicts.iter().any(|verdict| verdict.device == run.device && verdict.mismatch > 0) {
            cause = Cause::Mismatch;
        }
        let origin = Origin { device: run.device, cause };
        candidates.push(Candidate { origin, subgroup_size: size, outputs: run.outputs, runner });
    }
    candidates
}

fn offer_hardening(fault: Diagnostic) -> Diagnostic {
    match fault.severity {
        Severity::Fault(FaultCode::Race) => {
            fault.note("no device was given this kernel; `--allow race` checks it all the same")
        }
        Severity::Fault(FaultCode::Bounds) => {
            fault.note("no device was given this kernel; `--allow bounds` makes it safe, and checks that")
        }
        Severity::Fault(code) if code != FaultCode::Barrier => fault.note(
            "no device was given this kernel; `--passes harden` gives most faults a meaning, and checks that",
        ),
        _ => fault,
    }
}
