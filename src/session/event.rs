//! What comes of evaluating forms.

use std::collections::BTreeMap;

use sxir_grammar::{Diagnostic, Severity};
use sxir_passes::rules::Tested;

use super::Legal;
use crate::check::record::Dispatched;
use crate::check::{Swept, Verdict};
use crate::device::Api;
use crate::inspect::Drawing;
use crate::inspect::profile::Cost;

#[derive(Clone, Debug)]
pub enum Event {
    /// A warning, or what stopped a form.
    Said(Diagnostic),
    /// A value, or other text that was asked for.
    Shown(String),
    /// The same, with colours.
    Drawn(Drawing),
    /// What one pass did.
    Traced(Drawing),
    /// A word for a person that something has been done.
    Noted(String),
    /// Says which compiler read a shader, where several could have.
    Compiled(String),
    /// A rule that has passed its tests.
    Tested(String, Tested),
    /// How many times each of the user's rules fired in one run of some passes.
    Fired(BTreeMap<String, u64>),
    Dispatched,
    Held,
    Unmet(Diagnostic),
    /// An expectation that was reported as held has since failed, on a dump or in a `(check)`.
    Refuted(Diagnostic),
    /// A fault that the script expected.
    Expected(Diagnostic),
    /// One dispatch's verdicts, with what there is to say about them.
    Judged(Vec<Verdict>, Vec<Diagnostic>),
    /// What the devices gave for one dispatch.
    Recorded(Dispatched),
    /// One dispatch's sweep, with the faults that it met.
    Swept(Vec<Swept>, Vec<Diagnostic>),
    /// The ranges that have just been shown.
    Ranged(Vec<Legal>),
    /// The profile that has just been drawn.
    Profiled(Vec<Cost>),
    /// Some text for a person to change, and then to have evaluated, with the name of what it defines.
    Edit(String, String),
    /// A step has started afresh, and the session before it had not been saved.
    Abandoned,
    /// A check found no device for an API, and this is why.
    Absent(Api, String),
    Quit,
}

impl Event {
    /// Its diagnostics, but for an expected fault.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        match self {
            Self::Said(diagnostic) | Self::Unmet(diagnostic) | Self::Refuted(diagnostic) => {
                std::slice::from_ref(diagnostic)
            }
            Self::Judged(_, diagnostics) | Self::Swept(_, diagnostics) => diagnostics,
            _ => &[],
        }
    }

    pub(crate) fn ends_script(&self) -> bool {
        matches!(self, Self::Quit) || self.is_error()
    }

    /// Whether a kernel or an expression ran, to its end or to a fault that the script expected.
    pub(crate) fn is_dispatch(&self) -> bool {
        matches!(self, Self::Dispatched | Self::Expected(_))
    }

    /// Whether a form could not be evaluated, or met a fault.
    pub(crate) fn is_error(&self) -> bool {
        matches!(self, Self::Said(diagnostic) if !diagnostic.is_warning())
    }
}

/// How things went. Of several, the greatest is the one to report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[default]
    Held,
    /// Valid, but not possible here.
    Unsupported,
    /// It ran and is at fault.
    Failed,
    BadInput,
    /// A bug in sxir.
    Internal,
}

impl Status {
    pub fn of(events: &[Event]) -> Self {
        events.iter().flat_map(Event::diagnostics).map(Self::from).max().unwrap_or_default()
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Held => 0,
            Self::Failed => 1,
            Self::BadInput | Self::Internal => 2,
            Self::Unsupported => 3,
        }
    }
}

impl From<&Diagnostic> for Status {
    fn from(diagnostic: &Diagnostic) -> Self {
        match diagnostic.severity {
            Severity::Warning | Severity::Tolerated(_) => Self::Held,
            Severity::Fault(_) | Severity::Failure => Self::Failed,
            Severity::Error => Self::BadInput,
            Severity::Unsupported => Self::Unsupported,
            Severity::Internal => Self::Internal,
        }
    }
}
