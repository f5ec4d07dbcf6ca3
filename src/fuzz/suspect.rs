//! The things that a specimen is tried on, and how one fails.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use sxir_grammar::target::{Environment, Format, Target};
use sxir_grammar::{Diagnostic, Severity, Sources};
use sxir_passes::Pipeline;

use super::Specimen;
use crate::check::{Case, Judge, Verdict, through};
use crate::device::{Device, DeviceName};
use crate::outside::Tool;
use crate::session::Options;

/// A compiler, or anything else that is held against the reference.
pub trait Suspect: Send + Sync {
    /// Its row in a check, as a part of a file's name.
    fn name(&self) -> String;

    /// What it is, with its version.
    fn describe(&self) -> String;

    /// The options with which `sxir check` judges it.
    fn arguments(&self) -> Vec<String> {
        vec!["--on".to_owned(), "cpu".to_owned()]
    }

    /// What its Amber script's SPIR-V is written for.
    fn target(&self) -> Target {
        Target::spirv(Environment::default())
    }

    /// Whether it is sxir's own passes that are judged, so that a fuzzer should choose some.
    fn wants_passes(&self) -> bool {
        false
    }

    /// What a summary calls a program that did not fail.
    fn word(&self, verdict: &Verdict) -> &'static str {
        verdict.word()
    }

    fn judge(&self, judge: &mut Judge, case: &Case, passes: &Pipeline, sources: &mut Sources) -> Verdict;
}

/// How a suspect failed.
#[derive(Clone, Debug)]
pub struct Failure {
    /// `mismatch`, or what went wrong instead, less its numbers and names. It stays the same while the specimen shrinks.
    pub kind: String,
    pub verdict: Verdict,
    pub diagnostics: Vec<Diagnostic>,
}

/// Those that some options name: sxir itself, then any tools, then the devices.
pub fn suspects(options: &Options) -> Result<Vec<Arc<dyn Suspect>>, Diagnostic> {
    let mut suspects: Vec<Arc<dyn Suspect>> = vec![Arc::new(Passes), Arc::new(RoundTrip)];
    suspects.extend(
        (!options.tools.is_empty())
            .then(|| Arc::new(Tools(options.tools.clone(), options.target.clone())) as _),
    );
    let (devices, _) = options.devices.among(options.against.as_deref())?;
    suspects.extend(devices.into_iter().map(|device| Arc::new(Driver(device)) as _));
    let has_ptxas = options.against.iter().flatten().any(|&name| name == DeviceName::Ptxas);
    suspects.extend(has_ptxas.then(|| Arc::new(Ptxas(options.devices.time_limit())) as _));
    Ok(suspects)
}

/// As `test`, for a specimen whose reference run no other suspect shares.
pub(super) fn test_afresh(
    suspect: &dyn Suspect,
    specimen: &Specimen,
    hunts: bool,
    sources: &mut Sources,
) -> Result<Verdict, Box<Failure>> {
    test(suspect, specimen, &mut Judge::new(&specimen.case, &specimen.inputs), hunts, sources)
}

/// Judges a suspect. It `hunts` for the first divergence only if asked, and a fault on the reference is a failure too.
pub fn test(
    suspect: &dyn Suspect,
    specimen: &Specimen,
    judge: &mut Judge,
    hunts: bool,
    sources: &mut Sources,
) -> Result<Verdict, Box<Failure>> {
    judge.hunts = [hunts, false];
    let judged = catch_unwind(AssertUnwindSafe(|| {
        judge.reference()?;
        Ok(suspect.judge(judge, &specimen.case, &specimen.passes, sources))
    }));
    let mut diagnostics = std::mem::take(&mut judge.diagnostics);
    let verdict = match judged {
        Ok(Ok(verdict)) => verdict,
        Ok(Err(fault)) => {
            diagnostics.push(fault);
            Verdict { device: "reference".to_owned(), ..Verdict::default() }
        }
        Err(panic) => {
            let said =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            diagnostics.push(
                Diagnostic::new(format!("sxir panicked: {}", said.unwrap_or_default()))
                    .severity(Severity::Failure),
            );
            Verdict::default()
        }
    };
    let is_failure = |said: &&Diagnostic| !said.is_warning() && said.severity != Severity::Unsupported;
    let kind = match diagnostics.iter().find(is_failure) {
        // Even a harmless race is no place for a reducer to wander to.
        _ if diagnostics.iter().any(|said| matches!(said.severity, Severity::Tolerated(code) if !specimen.case.settings.allowed.has(code))) => "a warning".to_owned(),
        None => return Ok(verdict),
        Some(said) if verdict.mismatch > 0 => if said.message.starts_with("mismatch: only") { "a new fault" } else { "mismatch" }.to_owned(),
        Some(said) => said.code().unwrap_or_else(|| gist(said)),
    };
    Err(Box::new(Failure { kind, verdict, diagnostics }))
}

/// Its words, and those of the start of its first note, without what is quoted or is a number.
fn gist(said: &Diagnostic) -> String {
    let note = said.notes.first().and_then(|note| note.lines().next()).unwrap_or_default();
    let text = format!(
        "{} {note}",
        said.message
            .split_once(": ")
            .filter(|(device, _)| !device.contains(' '))
            .map_or(&*said.message, |(_, rest)| rest)
    );
    let unquoted = text.split(['`', '\'']).step_by(2).flat_map(str::split_whitespace);
    Vec::from_iter(unquoted.filter(|word| !word.contains(|c: char| c.is_ascii_digit() || c == '%')).take(14))
        .join(" ")
}

struct Passes;

impl Suspect for Passes {
    fn name(&self) -> String {
        "passes".to_owned()
    }

    fn describe(&self) -> String {
        format!("the passes of sxir {}", env!("CARGO_PKG_VERSION"))
    }

    fn wants_passes(&self) -> bool {
        true
    }

    fn judge(&self, judge: &mut Judge, _: &Case, passes: &Pipeline, _: &mut Sources) -> Verdict {
        judge.passes(passes, &[])
    }
}

struct RoundTrip;

impl Suspect for RoundTrip {
    fn name(&self) -> String {
        "round-trip".to_owned()
    }

    fn describe(&self) -> String {
        format!("text and SPIR-V, as sxir {} writes and reads them", env!("CARGO_PKG_VERSION"))
    }

    fn judge(&self, judge: &mut Judge, _: &Case, passes: &Pipeline, _: &mut Sources) -> Verdict {
        judge.round_trip(passes)
    }
}

struct Tools(Vec<Tool>, Option<Target>);

impl Suspect for Tools {
    fn name(&self) -> String {
        "tool".to_owned()
    }

    fn describe(&self) -> String {
        Vec::from_iter(self.0.iter().map(|tool| &*tool.command)).join(" | ")
    }

    fn arguments(&self) -> Vec<String> {
        let each = self
            .0
            .iter()
            .flat_map(|tool| [if tool.is_text { "--through-text" } else { "--through" }, &tool.command]);
        ["--on", "cpu"].into_iter().chain(each).map(str::to_owned).collect()
    }

    /// For a shader, this is the verdict on its own SPIR-V.
    fn judge(&self, judge: &mut Judge, case: &Case, passes: &Pipeline, sources: &mut Sources) -> Verdict {
        let Self(tools, target) = self;
        let start = &mut |tool: &Tool, input| tool.run(input, sources);
        let from_original = case.original_through(tools, target.as_ref(), start);
        if !from_original.is_empty() {
            return judge.passes(&Pipeline::default(), &from_original);
        }
        let outside = judge
            .after(passes)
            .map(|given| through(&given, tools, (case.original.is_some(), target.as_ref()), start));
        judge.passes(passes, &outside.unwrap_or_default())
    }
}

struct Driver(Arc<dyn Device>);

impl Suspect for Driver {
    fn name(&self) -> String {
        self.0.info().name.replace(':', "-")
    }

    fn describe(&self) -> String {
        format!("{}, {}", self.0.info().model, self.0.info().driver)
    }

    fn arguments(&self) -> Vec<String> {
        vec!["--on".to_owned(), self.0.info().name.clone()]
    }

    fn target(&self) -> Target {
        Some(self.0.info().target.clone())
            .filter(|own| own.format != Format::Ptx)
            .unwrap_or(Target::spirv(Environment::default()))
    }

    /// For a shader, this is the verdict on its own SPIR-V.
    fn judge(&self, judge: &mut Judge, _: &Case, passes: &Pipeline, _: &mut Sources) -> Verdict {
        judge.original(&*self.0).unwrap_or_else(|| judge.emitted(&*self.0, passes))
    }
}

struct Ptxas(Duration);

impl Suspect for Ptxas {
    fn name(&self) -> String {
        "ptxas".to_owned()
    }

    fn describe(&self) -> String {
        crate::device::ptxas::version().unwrap_or_default()
    }

    fn arguments(&self) -> Vec<String> {
        vec!["--on".to_owned(), "ptxas".to_owned()]
    }

    fn word(&self, verdict: &Verdict) -> &'static str {
        if verdict.unjudged.is_empty() { "assembled" } else { verdict.word() }
    }

    fn judge(&self, judge: &mut Judge, _: &Case, passes: &Pipeline, _: &mut Sources) -> Verdict {
        judge.assembled(passes, self.0)
    }
}
