//! Judges the optimised module, its round trip through SPIR-V, and each device, against the reference.
//!
//! The reference always runs the module as it was written, at the subgroup size of whatever it is held
//! against. Only if some bits differ is it run again, slowly, to find what the target may legally give there.

mod blame;
mod case;
mod compare;
mod divergence;
mod lanes;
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
use divergence::Hunt;
pub use sweep::{Swept, sweep};
use sxir_grammar::target::{Format, Target};
use sxir_grammar::{Diagnostic, Module, Severity};
use sxir_interp::{Author, Buffer, Latitude, Output, Settings};
use sxir_passes::{Fired, Pipeline, keep_only};
pub use verdict::{Used, Verdict};

use crate::device::{Device, ptxas};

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
            diagnostics: Vec::new(),
            fired: Fired::default(),
            runs: None,
            hunts: [true; 2],
        }
    }

    fn at(&self, subgroup_size: u32) -> Case {
        Case { settings: Settings { subgroup_size, ..self.case.settings }, ..self.case.clone() }
    }

    fn reference_at(&mut self, subgroup_size: u32) -> Result<&[Buffer], Diagnostic> {
        let case = self.at(subgroup_size);
        if let Entry::Vacant(entry) = self.references.entry(subgroup_size) {
            let mut buffers = self.inputs.to_vec();
            let ran = case.dispatch().run(&mut buffers);
            entry.insert(ran.map(|warnings| {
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

    /// Judges a device's run of the module that `passes` leave, and then of the SPIR-V that it was imported from.
    pub fn device(&mut self, device: &(dyn Device + 'static), passes: &Pipeline) -> Vec<Verdict> {
        let (ours, first) = (self.emitted(device, passes), self.diagnostics.len());
        let theirs = self.original(device);
        self.set_apart(&ours, first);
        [ours].into_iter().chain(theirs).collect()
    }

    pub fn emitted(&mut self, device: &(dyn Device + 'static), passes: &Pipeline) -> Verdict {
        let target = &device.info().target;
        // sxir's PTX is exact, unless a rule has been free with it.
        let author =
            if target.format == Format::Ptx && passes.takes_freedom() { Author::Tool } else { Author::Sxir };
        self.on_device(device, target, author, &|case, buffers| {
            device.run(&case.after(passes, buffers)?.0.dispatch(), buffers)
        })
    }

    /// None unless the module is a shader's, and the device takes SPIR-V.
    pub fn original(&mut self, device: &(dyn Device + 'static)) -> Option<Verdict> {
        let (target, author) = self.case.as_authored(&device.info().target)?;
        Some(self.on_device(device, &target, author, &|case, buffers| {
            let original =
                case.original.as_ref().ok_or_else(|| Diagnostic::new("its SPIR-V names what has no data"))?;
            device.run_original(original, &case.dispatch(), buffers)
        }))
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
            let (first, device, description) =
                (self.diagnostics.len(), run.device.clone(), run.description.clone());
            let verdict = self
                .conclude(Verdict { device, description, ..Verdict::default() }, |judge, verdict| {
                    judge.compare(verdict, run).map(drop)
                });
            verdicts.last().filter(|_| is_authors(run.author)).inspect(|ours| self.set_apart(ours, first));
            verdicts.push(verdict);
        }
        verdicts
    }

    /// Says how what the shader's own SPIR-V gave, from diagnostic `first` on, stands to what sxir's did.
    fn set_apart(&mut self, ours: &Verdict, first: usize) {
        let said = self.diagnostics.split_off(first).into_iter();
        let said = Vec::from_iter(said.filter(|said| !self.diagnostics.contains(said)));
        self.diagnostics.extend(said.into_iter().map(|said| match said.severity {
            Severity::Failure if matches!(ours.word(), "same" | "permitted") => said.note(format!(
                "only the shader's own SPIR-V shows this; with sxir's build of it, the verdict is \"{}\"",
                ours.word()
            )),
            Severity::Unsupported => {
                said.severity(Severity::Warning).note("so the shader's own SPIR-V was not run")
            }
            _ => said,
        }));
    }

    fn on_device(
        &mut self,
        device: &(dyn Device + 'static),
        target: &Target,
        author: Author,
        execute: Execute,
    ) -> Verdict {
        let info = device.info();
        let (name, description) = match is_authors(author) {
            true => (format!("{}/original", info.name), "the SPIR-V as it came".to_owned()),
            false => (info.name.clone(), format!("{}, {}", info.model, info.driver)),
        };
        let verdict =
            Verdict { device: name.clone(), description: description.clone(), ..Verdict::default() };
        self.conclude(verdict, |judge, verdict| {
            let Case { module, kernel, settings, .. } = &judge.case;
            let (subgroup_size, lanes_known) = match module.uses_subgroups(*kernel) {
                true => lanes::probe(device, module.workgroup_size(*kernel), *settings)?,
                false => (settings.subgroup_size, true),
            };
            verdict.subgroup_size = Some(subgroup_size);
            // A kernel that is at fault is never sent to a device.
            judge.reference_at(subgroup_size).map_err(|fault| {
                fault.note(format!("this is at the subgroup size of {}, which is {subgroup_size}", info.name))
            })?;
            let mut outputs = judge.inputs.to_vec();
            execute(&judge.case, &mut outputs)?;
            let run = Run {
                device: name,
                description,
                target: target.clone(),
                author,
                subgroup_size,
                lanes_known,
                outputs,
            };
            let worst = judge.compare(verdict, &run)?;
            if let Some(difference) = worst.filter(|_| judge.hunts[usize::from(verdict.mismatch == 0)]) {
                let hunt = Hunt {
                    case: &judge.case,
                    inputs: judge.inputs,
                    run: &run,
                    execute,
                    difference,
                    is_mismatch: verdict.mismatch > 0,
                };
                let found = hunt.first_divergence();
                verdict.divergence = Some(found.message.clone());
                judge.diagnostics.push(found);
            }
            if let Some(runs) = &mut judge.runs {
                runs.push(run);
            }
            Ok(())
        })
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

fn is_authors(author: Author) -> bool {
    matches!(author, Author::Shader | Author::LooseShader)
}

impl Run {
    fn latitude(&self) -> Latitude<'_> {
        Latitude { target: &self.target, lanes_known: self.lanes_known, author: self.author }
    }
}
