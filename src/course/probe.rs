//! One thing that an exam asks of an answer.

use serde::{Deserialize, Serialize};
use sxir_grammar::{Diagnostic, Op, Severity, count};
use sxir_passes::instructions;

use super::operations::{self, Limit, Operation};
use crate::session::{Event, FileAccess, Session, Status};

#[derive(Serialize, Deserialize)]
pub(super) enum Probe {
    /// A step that must succeed.
    Step(String),
    /// An `expect` that has the model answer's values for `subject`.
    Same {
        subject: String,
        expect: String,
    },
    Limit(Limit),
    Require(Operation),
    MaxInstructions(usize),
    Steady {
        ulps: u32,
    },
    /// A step that must fail.
    Fails(String),
}

type Errors = Vec<Diagnostic>;

impl Probe {
    pub fn apply(&self, session: &mut Session) -> Result<(), Errors> {
        match self {
            Self::Step(text) => held(evaluate(session, text)),
            Self::Same { subject, expect } => held(evaluate(session, expect))
                .map_err(|errors| errors.into_iter().map(|error| about_subject(error, subject)).collect()),
            Self::Limit(limit) => Ok(limit.check(session.module())?),
            Self::Require(Operation(op)) => Ok(operations::check_is_present(session.module(), *op)?),
            Self::MaxInstructions(most) => match instructions(session.module()) {
                found if found <= *most => Ok(()),
                found => Err(failure(format!(
                    "the module has {}, and may have at most {most}",
                    count(found, "instruction")
                ))
                .into()),
            },
            Self::Steady { ulps } => check_is_steady(session, *ulps),
            Self::Fails(text) => {
                let events = evaluate(session, text);
                if Status::of(&events) == Status::Failed {
                    return Ok(());
                }
                held(events)?;
                Err(failure(format!("`{text}` should fail, and does not")).into())
            }
        }
    }

    /// Whether it runs the answer, and does not only read it.
    pub fn runs_code(&self) -> bool {
        !matches!(self, Self::Limit(_) | Self::Require(_) | Self::MaxInstructions(_))
    }

    pub fn required(&self) -> Option<Op> {
        if let Self::Require(Operation(op)) = self { Some(*op) } else { None }
    }
}

/// A lesson may come from anyone too.
fn evaluate(session: &mut Session, text: &str) -> Vec<Event> {
    session.eval_with(FileAccess::ReadOnly, "<check>", text, 1)
}

/// Fails with the errors among some events.
pub(super) fn held(events: Vec<Event>) -> Result<(), Errors> {
    let errors: Errors =
        events.iter().flat_map(Event::diagnostics).filter(|said| !said.is_warning()).cloned().collect();
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

pub(super) fn failure(message: String) -> Diagnostic {
    Diagnostic::new(message).severity(Severity::Failure)
}

/// The student never saw the `expect`, so its report names the subject and points at nothing.
fn about_subject(error: Diagnostic, subject: &str) -> Diagnostic {
    let rename = |text: &String| text.replacen("`value", &format!("`{subject}"), 1);
    match error.severity {
        Severity::Failure => Diagnostic {
            message: rename(&error.message),
            notes: error.notes.iter().map(rename).collect(),
            labels: Vec::new(),
            ..error
        },
        Severity::Fault(_) => error.note(format!("this is in {subject}")),
        _ => error,
    }
}

fn check_is_steady(session: &mut Session, ulps: u32) -> Result<(), Errors> {
    let events = evaluate(session, "(sweep)");
    for event in &events {
        let Event::Swept(rows, _) = event else { continue };
        for row in rows {
            let is_tolerated = row.fault.is_none() && (1..=ulps.into()).contains(&row.ulps);
            if let Some(change) = row.fault.as_ref().or(row.first.as_ref())
                && !is_tolerated
            {
                return Err(failure(format!(
                    "the answer changes with the device ({}): {change}",
                    row.variation
                ))
                .into());
            }
        }
    }
    held(events)
}
