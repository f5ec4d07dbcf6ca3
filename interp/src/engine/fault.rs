//! Reports of faults. Each names the instruction, the lowest invocation at fault, and its values.

use std::ops::Range;

use sxir_grammar::{Diagnostic, FaultCode, Op, Severity, count, number};

use super::marks::Mark;
use super::{Batch, Stop, subgroup};
use crate::program::{Geometry, Kind, Row, Step, Tracking};
use crate::recipe::{Breach, BreachKind};

/// "invocation 70 (workgroup 1, local 6)", in as many dimensions as the dispatch has.
pub(crate) fn invocation(geometry: &Geometry, first_group: u64, lane: usize) -> String {
    let group = geometry.workgroup_id(first_group + (lane / geometry.group_lanes()) as u64);
    let local = geometry.local_id(lane);
    let global: [u32; 3] = std::array::from_fn(|axis| group[axis] * geometry.size[axis] + local[axis]);
    let axes =
        (1..3).rfind(|&axis| geometry.groups[axis] > 1 || geometry.size[axis] > 1).map_or(1, |last| last + 1);
    let show = |id: [u32; 3]| match axes {
        1 => id[0].to_string(),
        _ => format!("({})", id[..axes].iter().map(u32::to_string).collect::<Vec<_>>().join(" ")),
    };
    format!("invocation {} (workgroup {}, local {})", show(global), show(group), show(local))
}

impl From<Diagnostic> for Stop {
    fn from(fault: Diagnostic) -> Self {
        Self::Fault(Box::new(fault))
    }
}

impl Batch<'_> {
    fn invocation(&self, lane: usize) -> String {
        invocation(&self.program.geometry, self.first_group, lane)
    }

    fn first_lane(&self) -> usize {
        self.mask.lanes().next().expect("a step runs only with some lane active")
    }

    fn fault(&self, code: FaultCode, step: &Step, lane: usize, message: String) -> Diagnostic {
        let sites = &self.program.sites;
        let site = &sites[step.site as usize];
        let mut fault = Diagnostic::new(message)
            .severity(Severity::Fault(code))
            .label(site.span, format!("in {}", self.invocation(lane)));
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
        let is_excused =
            |lane| self.tracking == Tracking::Undefined && self.marks.get(step.args[0], lane) != 0;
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
        let polls = |step: &&Step| matches!(step.kind, Kind::Atomic(op, _) if op == Op::AtomicLoad || step.out != Row::NONE);
        if let Some(poll) = steps[body].iter().find(polls) {
            fault = fault.label(
                self.program.sites[poll.site as usize].span,
                "it seems to wait here for another invocation",
            );
            fault = fault.note(
                "no GPU promises that the other ever runs; here lanes go in step, and workgroups in order",
            );
        }
        fault.note("a trip counts once for each 32 lanes that make it; if the loop does end, raise `--max-trips`").into()
    }

    /// The undefined value with this mark has reached `place`, where it matters.
    #[cold]
    pub(super) fn undefined_use(&self, step: &Step, lane: usize, mark: Mark, place: &str) -> Stop {
        let origin = self.marks.origin(mark);
        let source = &self.program.steps[origin.step];
        let (code, cause) = match &source.kind {
            Kind::Undefine(Some(name)) | Kind::Forget(_, Some(name)) => {
                (FaultCode::Uninit, format!("it was read from `{name}` before anything was stored there"))
            }
            Kind::Undefine(None) => (FaultCode::Uninit, "it comes from this `undef`".to_owned()),
            _ => {
                (FaultCode::Undefined, origin.detail.clone().unwrap_or_else(|| "it was made here".to_owned()))
            }
        };
        let fault = self.fault(code, step, lane, format!("an undefined value reaches {place}"));
        fault.label(self.program.sites[source.site as usize].span, cause).into()
    }
}
