//! Judges the optimised module, its round trip through SPIR-V, and each device, against the reference.
//!
//! The reference always runs the module as it was written, at the subgroup size of whatever it is held
//! against. Only if some bits differ is it run again, slowly, to find who wrote them and whether the
//! target had any latitude on the way there.

mod blame;
mod case;
mod compare;
mod lanes;
mod round_trip;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

pub use blame::Outside;
pub use case::Case;
pub(crate) use case::supplied;
use compare::Comparison;
use serde::Serialize;
use sxir_grammar::target::{FloatModes, Format, Target};
use sxir_grammar::{Diagnostic, Mode, Severity};
use sxir_interp::{Author, Buffer, Latitude, Settings};
use sxir_passes::{Fired, Pipeline};

use crate::device::Device;

/// How many output scalars fell under each verdict.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Verdict {
    pub device: String,
    /// What that device is.
    pub description: String,
    pub same: u64,
    pub permitted: u64,
    pub undecided: u64,
    pub mismatch: u64,
    /// Dispatches that gave no outputs to judge: `fault`, `failed` or `skipped`, each with a diagnostic.
    pub unjudged: BTreeMap<&'static str, u64>,
    /// The first pass or outside tool that changed a result.
    pub blamed: Option<String>,
}

impl Verdict {
    pub fn add(&mut self, other: &Self) {
        self.same += other.same;
        self.permitted += other.permitted;
        self.undecided += other.undecided;
        if self.mismatch == 0 && other.mismatch > 0 || self.blamed.is_none() {
            self.blamed.clone_from(&other.blamed);
        }
        self.mismatch += other.mismatch;
        other
            .unjudged
            .iter()
            .for_each(|(why, dispatches)| *self.unjudged.entry(why).or_default() += dispatches);
    }

    /// The worst that it holds.
    pub fn word(&self) -> &'static str {
        let unjudged = |why| self.unjudged.get(why).copied().unwrap_or(0);
        let counts =
            [("mismatch", self.mismatch), ("fault", unjudged("fault")), ("failed", unjudged("failed"))];
        let counts = counts.into_iter().chain([
            ("skipped", unjudged("skipped")),
            ("undecided", self.undecided),
            ("permitted", self.permitted),
        ]);
        counts.into_iter().find(|&(_, count)| count > 0).map_or("same", |(word, _)| word)
    }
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
}

impl<'a> Judge<'a> {
    pub fn new(case: &Case, inputs: &'a [Buffer]) -> Self {
        // An undefined value that went unnoticed would look like a mismatch.
        let case = Case { settings: Settings { fast: false, ..case.settings }, ..case.clone() };
        Self { case, inputs, references: BTreeMap::new(), diagnostics: Vec::new(), fired: Fired::default() }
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

    fn after(&mut self, passes: &Pipeline) -> Result<Case, Diagnostic> {
        let (case, fired) = self.case.after(passes, self.inputs)?;
        if self.fired.counts.is_empty() {
            self.fired = fired;
        }
        Ok(case)
    }

    /// Judges a device's run of the module that `passes` leave, and then of the SPIR-V that it was imported from.
    pub fn device(&mut self, device: &(dyn Device + 'static), passes: &Pipeline) -> Vec<Verdict> {
        let info = device.info();
        let ours = self.on_device(device, "", &info.target, Author::Sxir, |case, buffers| {
            device.run(&case.after(passes, buffers)?.0.dispatch(), buffers)
        });
        let Some(original) = self.case.original.clone().filter(|_| info.target.format != Format::Ptx) else {
            return vec![ours];
        };
        // The shader has only what it asked for itself.
        let entry = self.case.module.entry(self.case.kernel);
        let asked = |mode, bits: u32| entry.modes.contains(&(mode, Some(bits)));
        let float_modes = [16, 32, 64].map(|bits| FloatModes {
            nearest_even: asked(Mode::RoundingModeRte, bits),
            keeps_denormals: asked(Mode::DenormPreserve, bits),
            keeps_specials: asked(Mode::SignedZeroInfNanPreserve, bits),
        });
        let target =
            Target { float_modes, reconverges: entry.has(Mode::MaximallyReconverges), ..info.target.clone() };
        let (author, first) =
            (if original.is_loose { Author::LooseShader } else { Author::Shader }, self.diagnostics.len());
        let theirs = self.on_device(device, "/original", &target, author, |case, buffers| {
            device.run_original(&original, &case.dispatch(), buffers)
        });
        let said = self.diagnostics.split_off(first).into_iter();
        let said = Vec::from_iter(said.filter(|said| !self.diagnostics.contains(said)));
        self.diagnostics.extend(said.into_iter().map(|said| match said.severity {
            Severity::Failure if ours.word() == "same" => said.note(
                "that is with the shader's own SPIR-V; with sxir's, the device agrees with the reference",
            ),
            Severity::Unsupported => {
                said.severity(Severity::Warning).note("so the shader's own SPIR-V was not run")
            }
            _ => said,
        }));
        vec![ours, theirs]
    }

    fn on_device(
        &mut self,
        device: &(dyn Device + 'static),
        suffix: &str,
        target: &Target,
        author: Author,
        run: impl FnOnce(&Case, &mut [Buffer]) -> Result<(), Diagnostic>,
    ) -> Verdict {
        let info = device.info();
        let description = if author == Author::Sxir {
            format!("{}, {}", info.model, info.driver)
        } else {
            "the SPIR-V as it came".to_owned()
        };
        let verdict = Verdict { device: format!("{}{suffix}", info.name), description, ..Verdict::default() };
        self.conclude(verdict, |judge, verdict| {
            let Case { module, kernel, settings, .. } = &judge.case;
            let (size, lanes_known) = match module.uses_subgroups(*kernel) {
                true => lanes::probe(device, module.workgroup_size(*kernel), *settings)?,
                false => (settings.subgroup_size, true),
            };
            // A kernel that is at fault is never sent to a device.
            judge.reference_at(size).map_err(|fault| {
                fault.note(format!("this is at the subgroup size of {}, which is {size}", info.name))
            })?;
            let mut outputs = judge.inputs.to_vec();
            run(&judge.case, &mut outputs)?;
            judge.compare(verdict, &outputs, size, Latitude { target, lanes_known, author })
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
                Severity::Warning | Severity::Tolerated(_) | Severity::Failure | Severity::Error => "failed",
            };
            verdict.unjudged.insert(why, 1);
            self.diagnostics.push(problem.or_at(self.case.span));
        }
        verdict
    }

    fn compare(
        &mut self,
        verdict: &mut Verdict,
        outputs: &[Buffer],
        subgroup_size: u32,
        latitude: Latitude,
    ) -> Result<(), Diagnostic> {
        let (case, inputs) = (&self.at(subgroup_size), self.inputs);
        let said =
            Comparison { case, inputs, reference: self.reference_at(subgroup_size)?, outputs, latitude }
                .run(verdict)?;
        self.diagnostics.extend(said);
        Ok(())
    }
}
