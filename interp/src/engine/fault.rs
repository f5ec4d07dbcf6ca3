//! Reports of faults. Each names the instruction, the lowest invocation at fault, and its values.

use sxir_grammar::{Diagnostic, FaultCode, Memory, Severity, SourceLanguage, count, number};

use super::marks::Mark;
use super::{Batch, Stop, Warning, subgroup};
use crate::program::{Kind, Step, Tracking};
use crate::race::advice;
use crate::recipe::{Breach, BreachKind};

/// Loop iterations that a batch may go on for while it has a suspect.
const SUSPECT_TRIPS: u64 = 10_000;

impl From<Diagnostic> for Stop {
    fn from(fault: Diagnostic) -> Self {
        Self::Fault(Box::new(fault))
    }
}

impl Batch<'_> {
    fn invocation(&self, lane: usize) -> String {
        self.program.geometry.describe(self.ordering.invocation(lane))
    }

    pub(super) fn first_lane(&self) -> usize {
        self.mask.lanes().next().expect("a step runs only with some lane active")
    }

    pub(super) fn fault(&self, code: FaultCode, step: &Step, lane: usize, message: String) -> Diagnostic {
        let label = format!("in {}", self.invocation(lane));
        let mut fault = Diagnostic::new(message).severity(Severity::Fault(code));
        if code == FaultCode::Bounds && self.program.language == SourceLanguage::Wgsl {
            fault = fault.note(
                "WGSL keeps such an access from doing harm, but devices differ in what it reads or writes: \
                 test the index first, or go on with `--allow bounds`",
            );
        }
        self.with_callers(fault.label(self.program.sites[step.site as usize].span, label), step)
    }

    pub(super) fn has_warned(&self, step: usize, code: FaultCode) -> bool {
        self.warnings.iter().any(|warning| (warning.step, warning.code) == (step, code))
    }

    pub(super) fn warn(&mut self, step: usize, code: FaultCode, fault: Diagnostic) {
        self.warnings.push(Warning {
            group: self.first_group,
            step,
            code,
            said: fault.severity(Severity::Tolerated(code)),
        });
    }

    pub(super) fn with_callers(&self, mut fault: Diagnostic, step: &Step) -> Diagnostic {
        let sites = &self.program.sites;
        let site = &sites[step.site as usize];
        let callers = std::iter::successors(site.caller, |&caller| sites[caller as usize].caller);
        // An expression at the REPL is called from the very place that it is written.
        let calls = callers.map(|caller| sites[caller as usize].span).filter(|call| {
            call.source != site.span.source || !call.range().contains(&site.span.range().start)
        });
        fault.labels.extend(calls.take(4).map(|call| (call, "called from here".to_owned())));
        fault
    }

    /// What a breach of `step` is, in this lane.
    pub(super) fn explain(&self, step: &Step, breach: Breach, lane: usize) -> String {
        let shown = |index: usize| number::format(step.arg_tys[index], self.arg(step, index, lane));
        breach.text.replace("{0}", &shown(1)).replace("{1}", &shown(2))
    }

    #[cold]
    pub(super) fn breached(&self, step: &Step, breach: Breach) -> Result<(), Stop> {
        // An operand that is undefined already has no value to be wrong. It is reported if it comes to matter.
        let is_excused = |lane| self.tracking == Tracking::Faults && self.marks.get(step.args[0], lane) != 0;
        let Some(lane) = self.mask.lanes().find(|&lane| self.arg(step, 0, lane) == 0 && !is_excused(lane))
        else {
            return Ok(());
        };
        let code = if breach.kind == BreachKind::Bounds { FaultCode::Bounds } else { FaultCode::Undefined };
        let op = self.program.sites[step.site as usize].op;
        Err(self.fault(code, step, lane, format!("in `{op}`: {}", self.explain(step, breach, lane))).into())
    }

    pub(super) fn check_bounds(&self, step: &Step, length: u32, what: &str) -> Result<(), Stop> {
        let index = |lane| step.arg_tys[0].to_i128(self.arg(step, 0, lane));
        let mut outside = self.mask.lanes().filter(|&lane| !(0..length.into()).contains(&index(lane)));
        let Some(lane) = outside.next() else { return Ok(()) };
        let message = format!(
            "index {} is out of bounds for {what}, which has {}",
            index(lane),
            count(length, "element")
        );
        Err(self.fault(FaultCode::Bounds, step, lane, message).into())
    }

    #[cold]
    pub(super) fn check_barrier(&self, step: &Step) -> Result<(), Stop> {
        let geometry = &self.program.geometry;
        for mut group in subgroup::runs(geometry, geometry.group_lanes()) {
            let present: Vec<usize> = self.mask.among(group.clone()).collect();
            if let (Some(&lane), Some(absent)) = (present.first(), group.find(|&lane| !self.mask.has(lane))) {
                let message = format!(
                    "only {} of a workgroup's {} invocations reach this barrier together",
                    present.len(),
                    geometry.group_lanes()
                );
                let fault = self.fault(FaultCode::Barrier, step, lane, message);
                let fault =
                    fault.note(format!("{} has gone another way, or has returned", self.invocation(absent)));
                return Err(fault.note(self.barrier_advice(step)).into());
            }
        }
        Ok(())
    }

    fn barrier_advice(&self, step: &Step) -> String {
        let named = self.program.sites[step.site as usize].sync.expect("a barrier synchronises").memory;
        let kind = named.iter().find(|&kind| kind == Memory::Workgroup).or(named.iter().next());
        let barrier = advice::barrier(self.program.language, kind.unwrap_or(Memory::Workgroup));
        format!(
            "every invocation must reach {barrier}: put it outside any branch or loop that only some take, and before any return"
        )
    }

    #[cold]
    pub(super) fn failed_assertion(&self, step: &Step, text: &str) -> Stop {
        let lane =
            self.mask.lanes().find(|&lane| self.arg(step, 0, lane) == 0).expect("it fails in some lane");
        let message = format!("an assertion fails{}{text}", if text.is_empty() { "" } else { ": " });
        self.fault(FaultCode::Assert, step, lane, message).into()
    }

    /// Records the text of a `warn`, unless this thread has done so already.
    #[cold]
    pub(super) fn reached_warning(&mut self, at: usize, step: &Step, text: &str) {
        let code = FaultCode::Assert;
        if !self.has_warned(at, code) {
            let said = self.fault(code, step, self.first_lane(), text.to_owned()).severity(Severity::Warning);
            self.warnings.push(Warning { group: self.first_group, step: at, code, said });
        }
    }

    #[cold]
    pub(super) fn reached_unreachable(&self, step: &Step) -> Stop {
        self.fault(FaultCode::Undefined, step, self.first_lane(), "`unreachable` was reached".to_owned())
            .into()
    }

    /// The undefined value with this mark has reached `place`, where it matters.
    #[cold]
    pub(super) fn undefined_use(
        &mut self,
        at: usize,
        lane: usize,
        mark: Mark,
        place: &str,
    ) -> Result<(), Stop> {
        let origin = self.marks.origin(mark);
        let source = &self.program.steps[origin.step];
        let code = if matches!(source.kind, Kind::Undefine(_) | Kind::Forget(..)) {
            FaultCode::Uninit
        } else {
            FaultCode::Undefined
        };
        if self.suspect.is_some() || self.has_warned(at, code) {
            return Ok(());
        }
        let cause = match &source.kind {
            Kind::Undefine(Some(name)) | Kind::Forget(_, Some(name)) => {
                format!("it was read from `{name}` before anything was stored there")
            }
            Kind::Undefine(None) => "it comes from this `undef`".to_owned(),
            _ => origin.detail.clone().unwrap_or_else(|| "it was made here".to_owned()),
        };
        let fault =
            self.fault(code, &self.program.steps[at], lane, format!("an undefined value reaches {place}"));
        let mut fault = fault.label(self.program.site(origin.step).span, cause);
        if let Kind::Forget(memory, _) = source.kind
            && self.program.is_workgroup_memory(memory)
        {
            let barrier = advice::barrier(self.program.language, Memory::Workgroup);
            fault = fault.note(format!(
                "workgroup memory starts with no value: store to each element first, and put {barrier} before the reads"
            ));
        }
        match source.kind {
            _ if self.settings.allowed.has(code) => self.warn(at, code, fault),
            Kind::Forget(memory, _) if self.program.watch.slots(memory).is_some() => {
                self.max_trips = self.max_trips.min(self.rows.meter.trips + SUSPECT_TRIPS);
                self.suspect = Some((memory, fault));
            }
            _ => return Err(fault.into()),
        }
        Ok(())
    }
}
