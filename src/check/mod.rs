//! Judges the optimised module, its round trip through SPIR-V, and each device, against the reference.
//!
//! The reference always runs the module as it was written, at the subgroup size of whatever it is held
//! against. Only if some bits differ is it run again, slowly, to find what the target may legally give there.

mod blame;
mod case;
mod compare;
mod divergence;
mod lanes;
mod log;
mod on_device;
pub mod record;
mod round_trip;
mod sweep;
mod verdict;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

pub use blame::{Outside, through};
pub use case::Case;
pub(crate) use case::supplied;
use compare::Difference;
pub(crate) use compare::{Findings, MOST_ULPS, differ};
pub use sweep::{Swept, sweep};
use sxir_grammar::target::Target;
use sxir_grammar::{Diagnostic, Module, Severity};
use sxir_interp::{Author, Buffer, Latitude, Output, Settings, Work};
use sxir_passes::{Fired, Pipeline, keep_only};
pub use verdict::{Used, Verdict};

use crate::device::ptxas;

/// What a device made of a dispatch, and how it ran it.
#[derive(Clone)]
pub struct Run {
    pub device: String,
    pub description: String,
    pub target: Target,
    pub author: Author,
    pub subgroup_size: u32,
    pub lanes_known: bool,
    pub outputs: Vec<Buffer>,
}

pub struct Judge<'a> {
    case: Case,
    inputs: &'a [Buffer],
    /// The reference's outputs at each subgroup size so far.
    references: BTreeMap<u32, Result<Vec<Buffer>, Diagnostic>>,
    /// The most work that any of those runs did.
    reference_work: Option<Work>,
    /// What there is to say besides the counts.
    pub diagnostics: Vec<Diagnostic>,
    /// What rewrite rules did in the first passes that had any.
    pub fired: Fired,
    /// Each device's run, if they are to be kept.
    pub runs: Option<Vec<Run>>,
    /// Whether to look for the first divergence behind a mismatch, and behind a difference that is legal.
    pub hunts: [bool; 2],
}

impl<'a> Judge<'a> {
    pub fn new(case: &Case, inputs: &'a [Buffer]) -> Self {
        // An undefined value that went unnoticed would look like a mismatch.
        let case = Case { settings: Settings { fast: false, ..case.settings }, ..case.clone() };
        Self {
            case,
            inputs,
            references: BTreeMap::new(),
            reference_work: None,
            diagnostics: Vec::new(),
            fired: Fired::default(),
            runs: None,
            hunts: [true; 2],
        }
    }

    fn at(&self, subgroup_size: u32) -> Case {
        Case { settings: Settings { subgroup_size, ..self.case.settings }, ..self.case.clone() }
    }

    /// The settings for a run of the same kernel after passes or tools. Its budget comes from the reference's run.
    fn rerun_settings(&self) -> Settings {
        let settings = self.case.settings;
        self.reference_work.map_or(settings, |work| settings.with_budget_from(work))
    }

    fn reference_at(&mut self, subgroup_size: u32) -> Result<&[Buffer], Diagnostic> {
        let case = self.at(subgroup_size);
        if let Entry::Vacant(entry) = self.references.entry(subgroup_size) {
            let mut buffers = self.inputs.to_vec();
            let ran = case.dispatch().run_measured(&mut buffers);
            self.reference_work = self.reference_work.max(Some(ran.work));
            entry.insert(ran.result.map(|warnings| {
                self.diagnostics.extend(warnings);
                buffers
            }));
        }
        self.references[&subgroup_size].as_deref().map_err(Clone::clone)
    }

    /// The buffers as the reference leaves them.
    pub fn reference(&mut self) -> Result<&[Buffer], Diagnostic> {
        self.reference_at(self.case.settings.subgroup_size)
    }

    /// The dispatch of the module that `passes` leave.
    pub fn after(&mut self, passes: &Pipeline) -> Result<Case, Diagnostic> {
        let (case, fired) = self.case.after(passes, self.inputs)?;
        if self.fired.counts.is_empty() {
            self.fired = fired;
        }
        Ok(case)
    }

    /// Has ptxas assemble the PTX, which gives no outputs to judge.
    pub fn assembled(&mut self, passes: &Pipeline, time_limit: Duration) -> Verdict {
        let description = format!("{}, which only assembles", ptxas::version().unwrap_or_default());
        self.conclude(
            Verdict { device: "ptxas".to_owned(), description, ..Verdict::default() },
            |judge, _| {
                let case = judge.after(passes)?;
                let mut module = Module::clone(&case.module);
                keep_only(&mut module, &[case.kernel]);
                ptxas::assemble(sxir_emit::ptx(&module)?.text, time_limit)
            },
        )
    }

    /// Judges runs that were made elsewhere.
    pub fn recorded(&mut self, runs: &[Run]) -> Vec<Verdict> {
        let mut verdicts: Vec<Verdict> = Vec::new();
        for run in runs {
            let first = self.diagnostics.len();
            let empty = Verdict {
                device: run.device.clone(),
                description: run.description.clone(),
                ..Verdict::default()
            };
            let verdict = self.conclude(empty, |judge, verdict| judge.compare(verdict, run).map(drop));
            if run.author.is_shader()
                && let Some(ours) = verdicts.last()
            {
                self.set_apart(ours, first);
            }
            verdicts.push(verdict);
        }
        verdicts
    }

    fn conclude(
        &mut self,
        mut verdict: Verdict,
        judge: impl FnOnce(&mut Self, &mut Verdict) -> Result<(), Diagnostic>,
    ) -> Verdict {
        if let Err(problem) = judge(self, &mut verdict) {
            let why = match problem.severity {
                Severity::Fault(_) => "fault",
                Severity::Unsupported => "skipped",
                Severity::Internal => "internal",
                Severity::Warning | Severity::Tolerated(_) | Severity::Failure | Severity::Error => "failed",
            };
            verdict.unjudged.insert(why, 1);
            self.diagnostics.push(problem.or_at(self.case.span));
        }
        verdict
    }

    /// Gives the difference that most needs explaining.
    fn compare(&mut self, verdict: &mut Verdict, run: &Run) -> Result<Option<Difference>, Diagnostic> {
        let (case, inputs) = (self.at(run.subgroup_size), self.inputs);
        verdict.subgroup_size = Some(run.subgroup_size);
        let (dispatch, reference) = (case.dispatch(), self.reference_at(run.subgroup_size)?);
        let differs =
            |output: &Output| differ(output, &run.outputs[output.buffer], &reference[output.buffer]);
        // What is only to be read is judged too, once it has been changed.
        let mut outputs = dispatch.outputs(inputs);
        let spoilt = dispatch
            .views(inputs)
            .filter(|view| outputs.iter().all(|output| output.buffer != view.buffer) && differs(view));
        outputs.extend(Vec::from_iter(spoilt));
        let ranges = outputs
            .iter()
            .any(differs)
            .then(|| dispatch.ranges(&mut inputs.to_vec(), run.latitude(), Vec::new(), None))
            .transpose()?;
        let mut findings = Findings::new(verdict);
        for output @ &Output { buffer, .. } in &outputs {
            findings.add(
                output,
                &run.outputs[buffer],
                &reference[buffer],
                ranges.as_ref().map(|ranges| &ranges[buffer]),
            );
        }
        self.diagnostics.extend(findings.explain(case.span));
        Ok(findings.worst())
    }
}

/// Runs a case on a device.
type Execute<'a> = &'a dyn Fn(&Case, &mut [Buffer]) -> Result<(), Diagnostic>;

impl Run {
    fn latitude(&self) -> Latitude<'_> {
        Latitude { target: &self.target, lanes_known: self.lanes_known, author: self.author }
    }
}
