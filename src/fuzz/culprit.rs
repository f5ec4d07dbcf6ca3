//! A suspect with a specimen that it fails on.

use std::sync::Arc;

use sxir_grammar::{FaultCode, Severity, Sources};

use super::{Failure, Specimen, Suspect, reduce, test_afresh};

pub struct Culprit {
    pub suspect: Arc<dyn Suspect>,
    pub specimen: Specimen,
    pub failure: Box<Failure>,
}

impl Culprit {
    /// None if the suspect does not fail. A shader is tried as sxir's module first, which shrinks further than its own SPIR-V can.
    pub fn of(suspect: &Arc<dyn Suspect>, specimen: Specimen) -> Option<Self> {
        let mut own = specimen.clone();
        let authored = own.case.original.take().map(|_| specimen);
        [own].into_iter().chain(authored).find_map(|specimen| {
            Some(Self { failure: attempt(&**suspect, &specimen)?, suspect: suspect.clone(), specimen })
        })
    }

    /// With as small a specimen as still fails in the same way. A try that `is_stopped` has cut short counts for nothing.
    pub fn reduced(self, is_late: &dyn Fn() -> bool, is_stopped: &dyn Fn() -> bool) -> Self {
        let Self { suspect, mut specimen, mut failure } = self;
        let is_hang =
            failure.diagnostics.iter().any(|said| said.severity == Severity::Fault(FaultCode::Hang));
        let mut still_fails = |candidate: &Specimen| {
            let again = attempt(&*suspect, candidate).filter(|own| own.kind == failure.kind && !is_stopped());
            again.map(|own| failure = own).is_some()
        };
        // Many tries lose a loop's exit, and each would use up the whole budget of trips. So it is cut to about what is needed.
        let with_budget = |max_trips| {
            let mut own = specimen.clone();
            own.case.settings.max_trips = max_trips;
            own
        };
        let mut budgets = (3..9)
            .map(|power| 10u64.pow(power))
            .filter(|&trips| !is_hang && 10 * trips < specimen.case.settings.max_trips);
        if let Some(enough) = budgets.find(|&trips| still_fails(&with_budget(trips))) {
            specimen = with_budget(10 * enough);
        }
        let specimen = reduce(specimen, &mut still_fails, &|| is_late() || is_stopped());
        Self { suspect, specimen, failure }
    }
}

fn attempt(suspect: &dyn Suspect, specimen: &Specimen) -> Option<Box<Failure>> {
    let outcome = test_afresh(suspect, specimen, false, &mut Sources::default());
    outcome.err().filter(|failure| {
        failure.diagnostics.iter().any(|said| !matches!(said.severity, Severity::Tolerated(_)))
    })
}
