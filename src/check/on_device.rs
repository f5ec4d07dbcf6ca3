//! Runs each build of a kernel on a device, and judges it by what that build asks for.

use sxir_grammar::target::{Format, Target};
use sxir_grammar::{Diagnostic, Severity};
use sxir_interp::{Author, Buffer};
use sxir_passes::Pipeline;

use super::divergence::Hunt;
use super::lanes::{self, Layout};
use super::{Case, Execute, Judge, Run, Verdict};
use crate::device::Device;

/// One way of giving a kernel to a device, which is one row of the report.
struct Build<'a> {
    name: String,
    description: String,
    /// What the device promises this code.
    target: Target,
    author: Author,
    execute: Execute<'a>,
}

impl Build<'_> {
    fn empty_verdict(&self) -> Verdict {
        Verdict { device: self.name.clone(), description: self.description.clone(), ..Verdict::default() }
    }

    fn run(&self, layout: Layout, outputs: Vec<Buffer>) -> Run {
        Run {
            device: self.name.clone(),
            description: self.description.clone(),
            target: self.target.clone(),
            author: self.author,
            subgroup_size: layout.subgroup_size,
            lanes_known: layout.is_linear,
            outputs,
        }
    }
}

impl Run {
    fn layout(&self) -> Layout {
        Layout { subgroup_size: self.subgroup_size, is_linear: self.lanes_known }
    }
}

/// A verdict, and the run that it is about, if there was one.
struct Judged {
    verdict: Verdict,
    run: Option<Run>,
}

impl Judge<'_> {
    /// Judges a device's run of the module that `passes` leave, and then of the SPIR-V that it was imported from.
    /// The build that `sxir emit` writes is judged too, if it gives other results.
    pub fn device(&mut self, device: &(dyn Device + 'static), passes: &Pipeline) -> Vec<Verdict> {
        let emitted = self.judge_emitted(device, passes);
        let portable = match &emitted.run {
            Some(run) if emitted.verdict.mismatch == 0 => self.portable(device, passes, run),
            _ => None,
        };
        let ours = self.keep(emitted);
        let first = self.diagnostics.len();
        let original = self.original(device);
        self.set_apart(&ours, first);
        [ours].into_iter().chain(original).chain(portable).collect()
    }

    /// Judges a device's run of what sxir emits for it.
    pub fn emitted(&mut self, device: &(dyn Device + 'static), passes: &Pipeline) -> Verdict {
        let judged = self.judge_emitted(device, passes);
        self.keep(judged)
    }

    /// Judges a device's run of a shader's own SPIR-V. Returns None for other modules, and for a device that takes PTX.
    pub fn original(&mut self, device: &(dyn Device + 'static)) -> Option<Verdict> {
        let (target, author) = self.case.as_authored(&device.info().target)?;
        let execute = |case: &Case, buffers: &mut [Buffer]| {
            let original =
                case.original.as_ref().ok_or_else(|| Diagnostic::new("its SPIR-V names what has no data"))?;
            device.run_original(original, &case.dispatch(), buffers)
        };
        let build = Build {
            name: format!("{}/original", device.info().name),
            description: "the SPIR-V as it came".to_owned(),
            target,
            author,
            execute: &execute,
        };
        let judged = self.judge_build(device, &build);
        Some(self.keep(judged))
    }

    fn keep(&mut self, judged: Judged) -> Verdict {
        if let Some(runs) = &mut self.runs {
            runs.extend(judged.run);
        }
        judged.verdict
    }

    fn judge_emitted(&mut self, device: &(dyn Device + 'static), passes: &Pipeline) -> Judged {
        let info = device.info();
        // sxir's PTX is exact, unless a rule has been free with it.
        let is_rewritten_ptx = info.target.format == Format::Ptx && passes.takes_freedom();
        let execute = |case: &Case, buffers: &mut [Buffer]| {
            device.run(&case.after(passes, buffers)?.0.dispatch(), buffers)
        };
        let build = Build {
            name: info.name.clone(),
            description: format!("{}, {}", info.model, info.driver),
            target: self.as_declared(&info.target, passes),
            author: if is_rewritten_ptx { Author::Tool } else { Author::Sxir },
            execute: &execute,
        };
        self.judge_build(device, &build)
    }

    /// A target with only the float modes that the module declares after `passes`. If the passes fail, the run says so.
    fn as_declared(&self, offered: &Target, passes: &Pipeline) -> Target {
        let mut target = offered.clone();
        if offered.format != Format::Ptx
            && let Ok((case, _)) = self.case.after(passes, self.inputs)
        {
            target.float_modes = offered.declared_modes(&case.module, case.kernel);
        }
        target
    }

    /// `sxir emit` leaves out the float modes that a device may lack, so what a user ships is not quite what `checked` ran.
    /// This runs that build too. It gets a verdict only if it fails, or if it breaks a promise that the checked build made.
    fn portable(
        &mut self,
        device: &(dyn Device + 'static),
        passes: &Pipeline,
        checked: &Run,
    ) -> Option<Verdict> {
        let info = device.info();
        if info.target.format == Format::Ptx {
            return None;
        }
        let generic = Target { float_modes: Default::default(), is_generic: true, ..info.target.clone() };
        let target = self.as_declared(&generic, passes);
        if target.float_modes == checked.target.float_modes {
            return None;
        }
        let execute = |case: &Case, buffers: &mut [Buffer]| {
            device.run_for(&generic, &case.after(passes, buffers)?.0.dispatch(), buffers)
        };
        let mut outputs = self.inputs.to_vec();
        let ran = execute(&self.case, &mut outputs);
        if ran.is_ok() && self.keeps_promises_of(checked, &outputs) {
            return None;
        }
        let build = Build {
            name: format!("{}/portable", info.name),
            description: "without float modes, as `sxir emit` writes it".to_owned(),
            target,
            author: checked.author,
            execute: &execute,
        };
        let first = self.diagnostics.len();
        let verdict = self.conclude(build.empty_verdict(), |judge, verdict| {
            ran?;
            judge.judge_outputs(verdict, &build, build.run(checked.layout(), outputs)).map(drop)
        });
        if let Some(said) = self.diagnostics.get_mut(first) {
            said.notes.push(format!(
                "only the build that runs on any device shows this; `sxir emit --target {}` declares this device's float modes",
                info.name
            ));
        }
        Some(verdict)
    }

    /// Whether `outputs` would have been legal results of the checked build too.
    fn keeps_promises_of(&mut self, checked: &Run, outputs: &[Buffer]) -> bool {
        if outputs == checked.outputs {
            return true;
        }
        let first = self.diagnostics.len();
        let mut verdict = Verdict::default();
        let compared = self.compare(&mut verdict, &Run { outputs: outputs.to_vec(), ..checked.clone() });
        self.diagnostics.truncate(first);
        compared.is_ok() && verdict.mismatch == 0
    }

    fn judge_build(&mut self, device: &(dyn Device + 'static), build: &Build) -> Judged {
        let mut run = None;
        let verdict = self.conclude(build.empty_verdict(), |judge, verdict| {
            let Case { module, kernel, settings, .. } = &judge.case;
            let layout = if module.uses_subgroups(*kernel) {
                lanes::probe(device, module.workgroup_size(*kernel), *settings)?
            } else {
                Layout { subgroup_size: settings.subgroup_size, is_linear: true }
            };
            // A kernel that is at fault is never sent to a device.
            judge.ensure_no_fault(verdict, &device.info().name, layout.subgroup_size)?;
            let mut outputs = judge.inputs.to_vec();
            (build.execute)(&judge.case, &mut outputs)?;
            run = Some(judge.judge_outputs(verdict, build, build.run(layout, outputs))?);
            Ok(())
        });
        Judged { verdict, run }
    }

    fn ensure_no_fault(&mut self, verdict: &mut Verdict, device: &str, size: u32) -> Result<(), Diagnostic> {
        verdict.subgroup_size = Some(size);
        match self.reference_at(size) {
            Ok(_) => Ok(()),
            Err(fault) => {
                Err(fault.note(format!("this is at the subgroup size of {device}, which is {size}")))
            }
        }
    }

    /// Compares a run with the reference, and looks into any difference. Returns the run, with its true layout of lanes.
    fn judge_outputs(
        &mut self,
        verdict: &mut Verdict,
        build: &Build,
        mut run: Run,
    ) -> Result<Run, Diagnostic> {
        let first = self.diagnostics.len();
        let mut worst = self.compare(verdict, &run)?;
        if verdict.mismatch > 0
            && self.case.module.uses_subgroups(self.case.kernel)
            && let Some(layout) = lanes::ask_kernel(&self.case, self.inputs, build.author, build.execute)
            && layout != run.layout()
        {
            self.diagnostics.truncate(first);
            *verdict = build.empty_verdict();
            self.ensure_no_fault(verdict, &build.name, layout.subgroup_size)?;
            run = build.run(layout, run.outputs);
            worst = self.compare(verdict, &run)?;
        }
        let is_mismatch = verdict.mismatch > 0;
        if let Some(difference) = worst
            && self.hunts[usize::from(!is_mismatch)]
        {
            let hunt = Hunt {
                case: &self.case,
                inputs: self.inputs,
                run: &run,
                execute: build.execute,
                difference,
                is_mismatch,
            };
            let found = hunt.first_divergence();
            verdict.divergence = Some(found.message.clone());
            self.diagnostics.push(found);
        }
        Ok(run)
    }

    /// Relates what was said of the shader's own SPIR-V, from diagnostic `first` on, to the verdict on sxir's build.
    pub(super) fn set_apart(&mut self, ours: &Verdict, first: usize) {
        for mut said in self.diagnostics.split_off(first) {
            if self.diagnostics[..first].contains(&said) {
                continue;
            }
            if said.severity == Severity::Failure && matches!(ours.word(), "same" | "permitted") {
                said = said.note(format!(
                    "only the shader's own SPIR-V shows this; with sxir's build of it, the verdict is \"{}\"",
                    ours.word()
                ));
            } else if said.severity == Severity::Unsupported {
                said = said.severity(Severity::Warning).note("so the shader's own SPIR-V was not run");
            }
            self.diagnostics.push(said);
        }
    }
}
