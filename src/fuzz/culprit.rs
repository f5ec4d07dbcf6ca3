//! A suspect with a specimen that it fails on.

use std::sync::Arc;

use sxir_grammar::{Severity, Sources};

use super::{Failure, Specimen, Suspect, reduce, test};
use crate::check::Judge;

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
        let Self { suspect, specimen, mut failure } = self;
        let mut still_fails = |candidate: &Specimen| {
            let again = attempt(&*suspect, candidate).filter(|own| own.kind == failure.kind && !is_stopped());
            again.map(|own| failure = own).is_some()
        };
        let specimen = reduce(specimen, &mut still_fails, &|| is_late() || is_stopped());
        Self { suspect, specimen, failure }
    }
}

fn attempt(suspect: &dyn Suspect, specimen: &Specimen) -> Option<Box<Failure>> {
    let outcome = test(
        suspect,
        specimen,
        &mut Judge::new(&specimen.case, &specimen.inputs),
        false,
        &mut Sources::default(),
    );
    outcome.err().filter(|failure| {
        failure.diagnostics.iter().any(|said| !matches!(said.severity, Severity::Tolerated(_)))
    })
}
