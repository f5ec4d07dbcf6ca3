//! The report of a loop that does not end.

use std::ops::Range;

use sxir_grammar::{FaultCode, count};

use crate::engine::{Batch, Stop};

/// Why a loop is called hung.
#[derive(Clone, Copy)]
pub(in crate::engine) enum Hang {
    NoExit,
    /// Its state comes back after so many iterations.
    Repeats {
        period: u64,
    },
    OverBudget,
    /// It is over its budget, and needs about so many more iterations.
    TooFar {
        iterations: u64,
    },
    OverStrictBudget,
    OverMaxTrips,
}

const RAISE_LIMIT: &str =
    "if the loop does end, `--max-trips N` lets it run for N iterations, however long they take";

impl Batch<'_> {
    /// `body` is the loop's steps, and ends just before its `Repeat`.
    #[cold]
    pub(in crate::engine) fn hang(&mut self, body: Range<usize>, hang: Hang) -> Stop {
        let outcome = match hang {
            Hang::NoExit | Hang::Repeats { .. } => "this loop can never end".to_owned(),
            Hang::OverBudget | Hang::TooFar { .. } | Hang::OverStrictBudget => {
                "this loop was still going when the budget of work ran out".to_owned()
            }
            Hang::OverMaxTrips => format!(
                "this loop was still going when the budget of {} ran out",
                count(self.settings.max_trips, "iteration")
            ),
        };
        let repeat = &self.program.steps[body.end];
        let message = format!("the kernel did not finish: {outcome}");
        let mut fault = self.fault(FaultCode::Hang, repeat, self.first_lane(), message);
        if let Some(poll) = self.exit_slice(&body).poll {
            fault = fault.label(self.program.site(poll).span, "it seems to wait here for another invocation");
            fault = fault.note(
                "no GPU promises that the other ever runs; here lanes go in step, and workgroups one after another",
            );
        }
        fault.note(self.reason(hang)).into()
    }

    fn reason(&self, hang: Hang) -> String {
        let is_derived = self.settings.budget.is_some();
        match hang {
            Hang::NoExit => "nothing in the loop leaves it".to_owned(),
            Hang::Repeats { period: 1 } => "nothing that the loop's exit depends on changes any more".to_owned(),
            Hang::Repeats { period } => {
                format!("everything that the loop's exit depends on repeats every {period} iterations")
            }
            Hang::OverBudget | Hang::TooFar { .. } if is_derived => {
                "the budget is many times the work that the plain run of this dispatch needed".to_owned()
            }
            Hang::OverStrictBudget => "the budget is many times the work that the task needs".to_owned(),
            Hang::OverBudget => format!("no counter in the loop is on its way to a limit; {RAISE_LIMIT}"),
            Hang::TooFar { iterations } => {
                format!("the loop needs about {:.1e} more iterations; {RAISE_LIMIT}", iterations as f64)
            }
            Hang::OverMaxTrips => {
                "an iteration counts once for each 32 lanes that make it; if the loop does end, raise `--max-trips`"
                    .to_owned()
            }
        }
    }
}
