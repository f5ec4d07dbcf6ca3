//! Lets a dispatch go on past an access out of bounds, when that fault has been allowed.
//!
//! Such an access has no meaning, and is not safe on a device. So the kernel is hardened by the pass `bounds-zero` before
//! anything runs it: the reference, the passes, the tools and the devices all get that one module.

use sxir_grammar::{Diagnostic, Effect, FaultCode, Severity};
use sxir_interp::{Buffer, Settings};
use sxir_passes::Pipeline;

use super::plan::Plan;
use super::{Event, Session};
use crate::check::Case;

const MEANING: &str = "`bounds` has been allowed, so here and anywhere else out of bounds, a read gives zero and a write is skipped";

impl Session {
    /// Hardens a plan if `bounds` is allowed, and warns of its first access out of bounds.
    pub(super) fn allow_bounds(&mut self, mut plan: Plan) -> Result<Plan, Diagnostic> {
        let passes = self.options.passes.clone().unwrap_or_default();
        let has_meaning = passes.has("bounds-zero") || passes.has("bounds-restrict");
        if has_meaning || !plan.case.settings.allowed.has(FaultCode::Bounds) {
            return Ok(plan);
        }
        let kept = plan.keys.iter().map(|key| &self.state.data.buffers[key].buffer);
        let inputs = Vec::from_iter(kept.chain(&plan.others).cloned());
        let hardening = self.pipeline(passes).split_at_meaning().0;
        let fault_of = |case: &Case| bounds_fault(case, &hardening, &inputs);

        let fault = fault_of(&plan.case)?;
        let mut hardened = match (harden(&plan.case), &fault) {
            (Ok(hardened), _) => hardened,
            (Err(_), None) => return Ok(plan),
            (Err(refusal), Some(fault)) => {
                return Err(fault.clone().note(format!("this cannot be allowed: {}", refusal.message)));
            }
        };
        if let Some(fault) = fault {
            if let Some(fault) = fault_of(&hardened)? {
                return Err(
                    fault.note("this cannot be allowed, since the kernel cannot know its buffer's size")
                );
            }
            let warning = Diagnostic { notes: vec![MEANING.to_owned()], ..fault };
            self.events.push(Event::Said(warning.severity(Severity::Tolerated(FaultCode::Bounds))));
        } else if !may_index_otherwise(&plan.case) {
            hardened.original = plan.case.original;
        }
        plan.case = hardened;
        Ok(plan)
    }
}

/// A rival kernel gets the same meaning as the kernel that it is judged against.
pub(super) fn as_allowed(rival: Case) -> Case {
    if !rival.settings.allowed.has(FaultCode::Bounds) {
        return rival;
    }
    // If it cannot be hardened, an access out of bounds stays a fault.
    harden(&rival).unwrap_or(rival)
}

/// The same dispatch, in which every access is in bounds. The shader's own SPIR-V is left out, since that is not hardened.
fn harden(case: &Case) -> Result<Case, Diagnostic> {
    Ok(case.after(&"bounds-zero".parse()?, &[])?.0)
}

/// The reference's fault, if that is `bounds`. The real run reports any other.
fn bounds_fault(
    case: &Case,
    hardening: &Pipeline,
    inputs: &[Buffer],
) -> Result<Option<Diagnostic>, Diagnostic> {
    let case =
        Case { settings: Settings { fast: true, ..case.settings }, ..case.after(hardening, inputs)?.0 };
    let fault = case.dispatch().run(&mut inputs.to_vec()).err();
    Ok(fault.filter(|fault| fault.severity == Severity::Fault(FaultCode::Bounds)))
}

/// Whether a device may use other indices than the reference did, by its subgroup size or its order of atomics.
fn may_index_otherwise(case: &Case) -> bool {
    case.module.uses_subgroups(case.kernel)
        || case.module.reaches(case.kernel, |inst| inst.op.effect() == Effect::Atomic)
}
