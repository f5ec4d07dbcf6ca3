//! Reports of faults. Each names the instruction, the lowest invocation at fault, and its values.

use std::ops::Range;

use sxir_grammar::{Diagnostic, FaultCode, Op, Severity, count, number};

use super::marks::Mark;
use super::{Batch, Stop, Warning, subgroup};
use crate::program::{Kind, Step, Tracking};
use crate::recipe::{Breach, BreachKind};

/// Loop trips that a batch may go on for while it has a suspect.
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

    fn first_lane(&self) -> usize {
        self.mask.lanes().next().expect("a step runs only with some lane active")
    }

    fn fault(&self, code: FaultCode, step: &Step, lane: usize, message: String) -> Diagnostic {
        let label = format!("in {}", self.invocation(lane));
        let fault = Diagnostic::new(message).severity(Severity::Fault(code));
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
                return Err(fault
                    .note(format!("{} has gone another way, or has returned", self.invocation(absent)))
                    .into());
            }
        }
        Ok(())
    }

    #[cold]
    pub(super) fn failed_assertion(&self, step: &Step, text: &str) -> Stop {
        let lane =
            self.mask.lanes().find(|&lane| self.arg(step, 0, lane) == 0).expect("it fails in some lane");
        let message = format!("an assertion fails{}{text}", if text.is_empty() { "" } else { ": " });
        self.fault(FaultCode::Assert, step, lane, message).into()
    }

    #[cold]
    pub(super) fn reached_unreachable(&self, step: &Step) -> Stop {
        self.fault(FaultCode::Undefined, step, self.first_lane(), "`unreachable` was reached".to_owned())
            .into()
    }

    /// `body` is the loop's steps, and ends at its `Repeat`.
    #[cold]
    pub(super) fn hang(&self, body: Range<usize>) -> Stop {
        let steps = &self.program.steps;
        let message = format!(
            "the kernel did not finish: this loop was still going when the budget of {} ran out",
            count(self.settings.max_trips, "trip")
        );
        let mut fault = self.fault(FaultCode::Hang, &steps[body.end], self.first_lane(), message);
        let polls =
            |step: &&Step| step.is_read_back() || matches!(step.kind, Kind::Atomic(Op::AtomicLoad, _));
        if let Some(poll) = steps[body].iter().find(polls) {
            fault = fault.label(
                self.program.sites[poll.site as usize].span,
                "it seems to wait here for another invocation",
            );
            fault = fault.note(
                "no GPU promises that the other ever runs; here lanes go in step, and workgroups one after another",
            );
        }
        fault.note("a trip counts once for each 32 lanes that make it; if the loop does end, raise `--max-trips`").into()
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
        let fault = fault.label(self.program.site(origin.step).span, cause);
        match source.kind {
            _ if self.settings.allowed.has(code) => self.warn(at, code, fault),
            Kind::Forget(memory, _) if self.program.watch.slots(memory).is_some() => {
                self.max_trips = self.max_trips.min(self.trips + SUSPECT_TRIPS);
                self.suspect = Some((memory, fault));
            }
            _ => return Err(fault.into()),
        }
        Ok(())
    }
}
