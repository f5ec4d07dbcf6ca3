//! Fuzzing and reducing with no files: what is found becomes the session.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sxir_grammar::read::Syntax;
use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{Diagnostic, count};
use sxir_interp::Monitor;
use sxir_passes::{Pipeline, instructions};

use super::settings::device_name;
use super::{Errors, Event, Options, Session};
use crate::check::Case;
use crate::device::DeviceName;
use crate::fuzz::{self, Culprit, Specimen, Suspect};

pub(super) const FUZZING: &[Syntax] = &[
    Syntax {
        usage: "(fuzz [DEVICE...] [:seed N] [:count N])",
        summary: "Judges the passes, and these devices, on 1000 random kernels, and starts afresh from the first that fails.",
    },
    Syntax {
        usage: "(reduce [DEVICE...])",
        summary: "Shrinks the last dispatch for as long as it fails in the same way, and starts afresh from that.",
    },
];

const PROGRAMS: u32 = 1000;
const REDUCE_TIME: Duration = Duration::from_secs(60);

impl Session {
    pub(super) fn fuzzing_step(&mut self, form: &Form, mut args: Args) -> Result<(), Errors> {
        let named = args
            .rest()
            .into_iter()
            .map(device_name)
            .chain([Ok(DeviceName::Cpu)])
            .collect::<Result<_, _>>()?;
        let suspects = fuzz::suspects(&Options { against: Some(named), ..self.options.clone() })?;
        let (culprit, said) = match form.head() {
            Some("fuzz") => self.fuzz(
                &suspects,
                args.u32("seed")?.unwrap_or(0).into(),
                args.u32("count")?.unwrap_or(PROGRAMS).into(),
            ),
            _ => self.reduce(&suspects)?,
        };
        if let Some(culprit) = culprit.filter(|_| !self.is_stopped()) {
            let (script, first_event) = (self.rules_text() + &culprit.specimen.script()?, self.events.len());
            self.restart("<found>", &script, 1);
            self.events.truncate(first_event);
        }
        self.events.push(Event::Shown(format!("; {said}\n")));
        Ok(())
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.options.settings.monitor.is_some_and(Monitor::is_stopped)
    }

    /// What a suspect's module goes through.
    fn passes_for(&self, suspect: &dyn Suspect) -> Pipeline {
        let usual = || if suspect.wants_passes() { Pipeline::standard() } else { Pipeline::default() };
        self.pipeline(self.options.passes.clone().unwrap_or_else(usual))
    }

    fn culprit(
        &self,
        suspects: &[Arc<dyn Suspect>],
        case: &Case,
        inputs: &[sxir_interp::Buffer],
    ) -> Option<Culprit> {
        suspects.iter().find_map(|suspect| {
            Culprit::of(
                suspect,
                Specimen { case: case.clone(), inputs: inputs.to_vec(), passes: self.passes_for(&**suspect) },
            )
        })
    }

    /// The first of the dispatches that have been kept on which a suspect fails, with these passes if any are named, and this target.
    pub fn first_culprit(
        &mut self,
        suspects: &[Arc<dyn Suspect>],
        Options { passes, target, .. }: &Options,
    ) -> Option<Culprit> {
        (self.options.passes, self.options.target) =
            (passes.clone().or(self.options.passes.take()), target.clone().or(self.options.target.take()));
        self.state.history.iter().find_map(|past| self.culprit(suspects, &past.case, &past.inputs))
    }

    fn fuzz(&self, suspects: &[Arc<dyn Suspect>], first: u64, programs: u64) -> (Option<Culprit>, String) {
        let found = (first..first + programs).take_while(|_| !self.is_stopped()).find_map(|seed| {
            let Specimen { case, inputs, .. } = fuzz::generate(seed);
            Some((seed, self.culprit(suspects, &case, &inputs)?))
        });
        let said = match &found {
            Some((seed, Culprit { specimen, failure, .. })) => {
                let size = count(instructions(&specimen.case.module), "instruction");
                format!(
                    "seed {seed}: {} on {}, in a module of {size}, which is now the session's",
                    failure.kind, failure.verdict.device
                )
            }
            None => format!("nothing fails in {} from seed {first}", count(programs, "program")),
        };
        (found.map(|(_, culprit)| culprit), said)
    }

    fn reduce(&self, suspects: &[Arc<dyn Suspect>]) -> Result<(Option<Culprit>, String), Diagnostic> {
        let (attempt, start) = (self.attempt("reduce")?, Instant::now());
        let sound = || {
            Diagnostic::new(
                "the last dispatch is not a fault, a mismatch or a crash, so there is nothing to reduce",
            )
            .note("name the device on which it fails")
        };
        let case = Case { original: None, ..attempt.case.clone() };
        let culprit = self
            .culprit(suspects, &case, &attempt.inputs)
            .ok_or_else(sound)?
            .reduced(&|| start.elapsed() > REDUCE_TIME, &|| self.is_stopped());
        let [before, after] = [&case, &culprit.specimen.case].map(|case| instructions(&case.module));
        let said = format!(
            "{} on {}: from {before} instructions to {after}",
            culprit.failure.kind, culprit.failure.verdict.device
        );
        Ok((Some(culprit), said))
    }
}
