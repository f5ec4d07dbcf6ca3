//! A suspect with a specimen that it fails on.

use std::sync::Arc;

use sxir_grammar::{Diagnostic, FaultCode, Severity, Sources};
use sxir_interp::{Budget, Settings, Work};

use super::{Failure, Specimen, Suspect, reduce, test_afresh};
use crate::check::Case;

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
        // Many tries lose a loop's exit, and each would use up the usual budget. So they get a small one.
        let budget = self.small_budget();
        if let Some(hurried) = self.with_budget(Some(budget)) {
            let reduced = hurried.shrunk(is_late, is_stopped);
            if is_stopped() {
                return reduced;
            }
            // Under a small budget, a loop that is only long can pass for an endless one.
            if let Some(confirmed) = reduced.with_budget(None) {
                return confirmed;
            }
        }
        self.shrunk(is_late, is_stopped)
    }

    /// A budget from the reference's run of the specimen.
    fn small_budget(&self) -> Budget {
        let Specimen { case, inputs, .. } = &self.specimen;
        let is_hang = |said: &Diagnostic| said.severity == Severity::Fault(FaultCode::Hang);
        if self.failure.diagnostics.iter().any(is_hang) {
            return Work::default().budget();
        }
        let checked = Case { settings: Settings { fast: false, ..case.settings }, ..case.clone() };
        checked.dispatch().run_measured(&mut inputs.to_vec()).work.budget().strict()
    }

    /// The same culprit under another budget, if it still fails in the same way.
    fn with_budget(&self, budget: Option<Budget>) -> Option<Self> {
        let mut specimen = self.specimen.clone();
        specimen.case.settings.budget = budget;
        let failure = attempt(&*self.suspect, &specimen)?;
        (failure.kind == self.failure.kind).then(|| Self { suspect: self.suspect.clone(), specimen, failure })
    }

    fn shrunk(self, is_late: &dyn Fn() -> bool, is_stopped: &dyn Fn() -> bool) -> Self {
        let Self { suspect, specimen, mut failure } = self;
        let mut still_fails = |candidate: &Specimen| match attempt(&*suspect, candidate) {
            Some(again) if again.kind == failure.kind && !is_stopped() => {
                failure = again;
                true
            }
            _ => false,
        };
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
