//! The report of a race: both accesses, both invocations, the element, and what is missing.

use sxir_grammar::{Diagnostic, Memory as Kinds, Op, Scope};

use super::watch::Touch;
use super::{Ordering, Race, Stamp, advice};
use crate::program::{Program, Step};

const NOTHING_ORDERS_WORKGROUPS: &str = "nothing orders two workgroups, not even a barrier: give each its own element, use atomics, or split the dispatch in two";

impl Race {
    /// It must have just been found.
    pub fn explain(&self, program: &Program, ordering: &Ordering) -> Diagnostic {
        let [(earlier, first), (later, second)] = [self.earlier, self.later].map(|stamp| {
            let (access, touch) =
                Touch::of(&program.steps[stamp.step as usize]).expect("a stamp is of an access");
            (touch, &program.names[access.name as usize])
        });
        let [element, alias] = [second, first].map(|name| name.element(self.byte as u64));
        let mut fault = Diagnostic::new(format!("a data race on {element}"));
        for (stamp, touch) in [(self.later, later), (self.earlier, earlier)] {
            let verb =
                ["writes it", "reads it", "changes it atomically", "reads it atomically"][touch as usize];
            let label = format!("{} {verb}", program.geometry.describe(stamp.invocation));
            fault = fault.label(program.site(stamp.step as usize).span, label);
        }
        if first.text != second.text {
            fault = fault.note(format!("{alias} is the same memory as {element}"));
        }
        if earlier.is_atomic() && later.is_atomic() {
            return fault.note(self.why_not_atomic(program));
        }
        if second.is_unshared {
            return fault.note(advice::unshared(program.language));
        }
        let fault =
            self.what_is_missing(fault, program, ordering, second.kind.expect("the memory is shared"));
        match earlier.is_atomic() || later.is_atomic() {
            true => fault
                .note("an atomic is safe only against other atomics, so making both atomic would also do"),
            false => fault,
        }
    }

    fn scope(&self, program: &Program) -> Scope {
        program.geometry.scope_of(self.earlier.invocation, self.later.invocation)
    }

    fn why_not_atomic(&self, program: &Program) -> String {
        let bytes = |stamp: Stamp| program.steps[stamp.step as usize].ty.bytes();
        match bytes(self.earlier) == bytes(self.later) {
            true => format!(
                "an atomic is only atomic inside its scope; both need the scope `{}`",
                self.scope(program)
            ),
            false => "atomics of different sizes are not atomic to each other".to_owned(),
        }
    }

    fn what_is_missing(
        &self,
        fault: Diagnostic,
        program: &Program,
        ordering: &Ordering,
        kind: Kinds,
    ) -> Diagnostic {
        let lane = ordering.lane(self.later.invocation);
        let fence =
            advice::fence(program.language, kind).map(|fence| format!("a fence on {kind} memory ({fence})"));
        if let Some(fence) = &fence
            && ordering.is_pending(Some(kind), self.earlier, lane)
        {
            return fault.note(format!("the later invocation has the other's signal, but has not acquired it: put {fence} after its atomic"));
        }
        if self.scope(program) == Scope::Device {
            return match fence {
                Some(fence) => between_workgroups(fault, program, kind, &fence),
                None => fault.note(NOTHING_ORDERS_WORKGROUPS),
            };
        }
        let group = ordering.group(lane);
        let between = [group.barrier, group.fence].into_iter().find(|&(time, _)| time > self.earlier.time);
        let barrier = advice::barrier(program.language, kind);
        let advice = format!("put a barrier on {kind} memory between them: {barrier}");
        let Some(site) = between.map(|(_, step)| program.site(step)) else { return fault.note(advice) };
        let sync = site.sync.expect("the step synchronises");
        let flaw = match site.op {
            Op::Fence => "a fence makes nobody wait".to_owned(),
            _ if sync.scope < self.scope(program) => {
                format!(
                    "this joins only a subgroup of {}, and they are in different ones",
                    program.geometry.subgroup
                )
            }
            _ if sync.order.releases() && sync.memory.has(kind) => "only one of them reaches this".to_owned(),
            _ => format!("this barrier does not order {kind} memory"),
        };
        fault.label(site.span, flaw).note(advice)
    }
}

fn between_workgroups(fault: Diagnostic, program: &Program, kind: Kinds, fence: &str) -> Diagnostic {
    if !program.steps.iter().any(Step::is_read_back) {
        return fault.note(NOTHING_ORDERS_WORKGROUPS);
    }
    let mut releases = {
        program.sites.iter().filter_map(|site| {
            Some((site, site.sync.filter(|sync| sync.order.releases() && sync.scope == Scope::Device)?))
        })
    };
    let recipe = format!(
        "to hand it from one workgroup to another, the first needs {fence}, of the scope `device`, between its access and an atomic; and the second another, after an atomic that sees that one"
    );
    match releases.next() {
        None => fault.note(recipe),
        Some((site, sync)) if !sync.memory.has(kind) => fault.label(site.span, format!("this does not order {kind} memory")).note(recipe),
        Some(_) => fault.note(recipe).note("there is such a fence, so see that the earlier invocation makes it in time, and that the later one goes on only when its atomic says so"),
    }
}
