//! Judges the optimised module, and each device, against the reference.
//!
//! The reference always runs the module as it was written, at the subgroup size of whatever it is held
//! against. Only if some bits differ is it run again, slowly, to find who wrote them and whether the
//! target had any latitude on the way there.

mod compare;
mod lanes;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use compare::Comparison;
use serde::Serialize;
use sxir_grammar::target::Target;
use sxir_grammar::{Diagnostic, FuncId, GlobalId, Module, Severity, Span};
use sxir_interp::{Buffer, Dispatch, Latitude, Settings};
use sxir_passes::Pipeline;

use crate::device::Device;

/// A dispatch with all that it needs to be run again.
#[derive(Clone)]
pub struct Case {
    pub module: Arc<Module>,
    pub kernel: FuncId,
    pub groups: [u32; 3],
    pub bindings: Vec<(GlobalId, usize)>,
    pub settings: Settings,
    /// The form that asked for it.
    pub span: Span,
}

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
}

impl Verdict {
    pub fn add(&mut self, other: &Self) {
        self.same += other.same;
        self.permitted += other.permitted;
        self.undecided += other.undecided;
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

impl Case {
    pub fn dispatch(&self) -> Dispatch<'_> {
        Dispatch {
            module: &self.module,
            kernel: self.kernel,
            groups: self.groups,
            bindings: &self.bindings,
            settings: self.settings,
        }
    }

    /// The same dispatch of the module that `passes` leave.
    pub fn after(&self, passes: &Pipeline) -> Result<Self, Diagnostic> {
        if passes.is_empty() {
            return Ok(self.clone());
        }
        let mut module = Module::clone(&self.module);
        passes.run(&mut module)?;
        let kernel =
            module.func_named(&self.module.funcs[self.kernel].name).expect("no pass removes a kernel");
        Ok(Self { module: Arc::new(module), kernel, ..self.clone() })
    }
}

pub struct Judge<'a> {
    case: Case,
    inputs: &'a [Buffer],
    /// The reference's outputs at each subgroup size so far.
    references: BTreeMap<u32, Result<Vec<Buffer>, Diagnostic>>,
    /// What there is to say besides the counts.
    pub diagnostics: Vec<Diagnostic>,
}

impl<'a> Judge<'a> {
    pub fn new(case: &Case, inputs: &'a [Buffer]) -> Self {
        // An undefined value that went unnoticed would look like a mismatch.
        let case = Case { settings: Settings { fast: false, ..case.settings }, ..case.clone() };
        Self { case, inputs, references: BTreeMap::new(), diagnostics: Vec::new() }
    }

    fn at(&self, subgroup_size: u32) -> Case {
        Case { settings: Settings { subgroup_size, ..self.case.settings }, ..self.case.clone() }
    }

    fn reference_at(&mut self, subgroup_size: u32) -> Result<&[Buffer], Diagnostic> {
        let case = self.at(subgroup_size);
        if let Entry::Vacant(entry) = self.references.entry(subgroup_size) {
            let mut buffers = self.inputs.to_vec();
            entry.insert(case.dispatch().run(&mut buffers).map(|()| buffers));
        }
        self.references[&subgroup_size].as_deref().map_err(Clone::clone)
    }

    /// The buffers as the reference leaves them.
    pub fn reference(&mut self) -> Result<&[Buffer], Diagnostic> {
        self.reference_at(self.case.settings.subgroup_size)
    }

    /// Judges the interpreter's run of the module that `passes` leave.
    pub fn passes(&mut self, passes: &Pipeline) -> Verdict {
        let verdict = Verdict {
            device: "cpu".to_owned(),
            description: "the interpreter, after the passes".to_owned(),
            ..Verdict::default()
        };
        self.conclude(verdict, |judge, verdict| {
            let mut outputs = judge.inputs.to_vec();
            judge.case.after(passes)?.dispatch().run(&mut outputs).map_err(|fault| match fault.severity {
                Severity::Fault(_) => Diagnostic {
                    message: format!("only after the passes: {}", fault.message),
                    ..fault.severity(Severity::Failure)
                },
                _ => fault,
            })?;
            // A pass is held to IEEE, but may replace a transcendental function, as PTX's lowering does.
            judge.compare(
                verdict,
                &outputs,
                judge.case.settings.subgroup_size,
                Latitude { target: &Target::ptx(), lanes_known: true },
            )
        })
    }

    /// Judges a device's run of the module that `passes` leave.
    pub fn device(&mut self, device: &(dyn Device + 'static), passes: &Pipeline) -> Verdict {
        let info = device.info();
        let verdict = Verdict {
            device: info.name.clone(),
            description: format!("{}, {}", info.model, info.driver),
            ..Verdict::default()
        };
        self.conclude(verdict, |judge, verdict| {
            let (size, lanes_known) = match judge.case.module.uses_subgroups(judge.case.kernel) {
                true => lanes::probe(device, judge.case.module.workgroup_size(judge.case.kernel))?,
                false => (judge.case.settings.subgroup_size, true),
            };
            // A kernel that is at fault is never sent to a device.
            judge.reference_at(size).map_err(|fault| {
                fault.note(format!("this is at the subgroup size of {}, which is {size}", info.name))
            })?;
            let mut outputs = judge.inputs.to_vec();
            device.run(&judge.case.after(passes)?.dispatch(), &mut outputs)?;
            judge.compare(verdict, &outputs, size, Latitude { target: &info.target, lanes_known })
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
                Severity::Warning | Severity::Failure | Severity::Error => "failed",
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
