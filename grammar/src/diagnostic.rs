//! What sxir has to say about a program, as data. [`Report`](crate::Report) draws it.

use std::fmt::Display;

use crate::{Span, words};

words! {
    /// The ways in which a running kernel can be at fault.
    pub enum FaultCode {
        Bounds = "bounds",
        Race = "race",
        Uninit = "uninit",
        Barrier = "barrier",
        Undefined = "undefined",
        Hang = "hang",
        Assert = "assert",
    }
}

/// Whose problem a diagnostic is, which decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Warning,
    /// The kernel ran and did something undefined.
    Fault(FaultCode),
    /// The same, where that is harmless or has been allowed.
    Tolerated(FaultCode),
    /// The program ran and its result is wrong: a failed expectation, a mismatch, a crashed driver.
    Failure,
    /// The input or the usage is wrong.
    Error,
    /// The input is valid, but this machine or target cannot do it.
    Unsupported,
    /// A bug in sxir: it made something invalid, or cannot read something valid.
    Internal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// The places concerned, the main one first.
    pub labels: Vec<(Span, String)>,
    pub notes: Vec<String>,
}

impl Diagnostic {
    /// An error that belongs to no place in a text.
    pub fn new(message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), labels: Vec::new(), notes: Vec::new() }
    }

    pub fn at(span: Span, message: impl Into<String>) -> Self {
        Self::new(message).label(span, "")
    }

    pub fn severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn unsupported(self) -> Self {
        self.severity(Severity::Unsupported)
    }

    pub fn label(mut self, span: Span, text: impl Into<String>) -> Self {
        match self.labels.iter_mut().find(|(known, text)| *known == span && !text.is_empty()) {
            Some((_, known)) => *known = format!("{known}; {}", text.into()),
            None => self.labels.push((span, text.into())),
        }
        self
    }

    /// Gives a place to a diagnostic that has none yet.
    pub fn or_at(self, span: Span) -> Self {
        if self.labels.is_empty() { self.label(span, "") } else { self }
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Adds "did you mean" if one of `known` is close to the `written` name.
    pub fn suggest<'a>(self, written: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match closest(written, known) {
            Some(name) => self.note(format!("did you mean `{name}`?")),
            None => self,
        }
    }

    /// Suggests the nearest of a short list of choices, or else lists them.
    pub fn choices<'a>(self, written: &str, known: impl Iterator<Item = &'a str> + Clone) -> Self {
        if closest(written, known.clone()).is_some() || known.clone().next().is_none() {
            return self.suggest(written, known);
        }
        self.note(format!("the choices are {}", list_of(known.map(quoted), "and")))
    }

    /// Marks the diagnostic as a bug in sxir.
    pub fn internal(self) -> Self {
        self.note("this is a bug in sxir, and not in your code, tools or driver; please report it")
            .severity(Severity::Internal)
    }

    pub fn is_warning(&self) -> bool {
        matches!(self.severity, Severity::Warning | Severity::Tolerated(_))
    }

    pub fn code(&self) -> Option<String> {
        match self.severity {
            Severity::Fault(code) | Severity::Tolerated(code) => Some(format!("fault::{code}")),
            Severity::Warning
            | Severity::Failure
            | Severity::Error
            | Severity::Unsupported
            | Severity::Internal => None,
        }
    }
}

impl From<Diagnostic> for Vec<Diagnostic> {
    fn from(diagnostic: Diagnostic) -> Self {
        vec![diagnostic]
    }
}

/// The known name that `written` is most likely a slip for.
pub fn closest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| name.to_ascii_lowercase().replace(['-', '_', ':'], "");
    let written = plain(written);
    let reach = (written.len() / 3).clamp(1, 3);
    let near = known.into_iter().filter_map(|name| {
        let candidate = plain(name);
        // Between equals, a slip is likelier late in a word.
        let shared =
            std::cmp::Reverse(written.bytes().zip(candidate.bytes()).take_while(|(a, b)| a == b).count());
        (candidate.len().abs_diff(written.len()) <= reach)
            .then(|| (strsim::osa_distance(&written, &candidate), shared, name))
    });
    near.min().filter(|&(distance, ..)| distance <= reach && distance < written.len()).map(|(.., name)| name)
}

/// "1 operand", "2 operands".
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    let plural = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{number} {noun}{}", if number == "1" { "" } else { plural })
}

pub fn quoted(name: impl Display) -> String {
    format!("`{name}`")
}

/// "a, b and c", cut short where it would fill the screen.
pub fn list_of(items: impl IntoIterator<Item = impl Display>, conjunction: &str) -> String {
    const SHOWN: usize = 24;
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("{more} more")),
    }
    match shown.pop() {
        Some(last) if !shown.is_empty() => format!("{} {conjunction} {last}", shown.join(", ")),
        last => last.unwrap_or_default(),
    }
}
