//! Dispatches: of a kernel, or of an expression made into one.

use std::sync::Arc;

use sxir_grammar::read::Syntax;
use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{Diagnostic, FaultCode, FuncId, Op, Severity, count};
use sxir_interp::{Buffer, Settings};

use super::elsewhere::{Candidate, Checked, Origin};
use super::expression::{Evaluated, Expression};
use super::plan::Plan;
use super::ranges::Past;
use super::settings::subgroup_size;
use super::{Errors, Event, Mode, STEPS, Session, bounds};
use crate::check::Case;
use crate::device::DeviceName;
use crate::inspect::printed::{Printed, printed};
use crate::memory::ensure_room;

/// A dispatch to look into, whether or not it finished.
#[derive(Clone)]
pub(super) struct Attempt {
    pub case: Case,
    /// The name of each buffer that the session keeps. Those come first.
    pub keys: Vec<String>,
    pub inputs: Arc<Vec<Buffer>>,
    pub fault: Option<Diagnostic>,
}

/// The name of the buffer that takes an expression's values.
pub(super) const RESULT: &str = "(result)";

/// What a dispatch is for, which decides what later steps it is kept for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Kernel,
    /// An expression that calls one of the module's functions.
    Call,
    /// Any other expression, such as a look at a value.
    Peek,
}

/// What a dispatch left in the buffers that the session does not keep.
struct Executed {
    unnamed: Vec<Buffer>,
    /// In a check, all the buffers as each device and tool left them.
    candidates: Vec<Candidate>,
}

/// An expression's values.
pub(super) struct Evaluation {
    pub reference: Vec<Evaluated>,
    /// In a check, those of each device and tool that gave others.
    pub elsewhere: Vec<(Origin, Vec<Evaluated>)>,
}

/// The name of each of a dispatch's buffers, of which the session keeps the first under `keys`.
pub(super) fn buffer_names(case: &Case, keys: &[String], count: usize) -> Vec<String> {
    let unnamed =
        (keys.len()..count).map(|index| if case.pushed == Some(index) { "(pushed)" } else { RESULT });
    keys.iter().cloned().chain(unnamed.map(str::to_owned)).collect()
}

impl Session {
    pub(super) fn run(&mut self, form: &Form, args: Args) -> Result<(), Errors> {
        let Some(plan) = self.plan_run(form, args)? else { return Ok(()) };
        let (groups, lanes, name) = (
            plan.case.group_count(),
            plan.case.lanes(),
            plan.case.module.funcs[plan.case.kernel].name.clone(),
        );
        self.execute(plan, Purpose::Kernel)?;
        self.events.push(Event::Noted(format!("ran `{name}` in {} of {lanes}", count(groups, "workgroup"))));
        Ok(())
    }

    fn plan_run(&mut self, form: &Form, mut args: Args) -> Result<Option<Plan>, Diagnostic> {
        let module = self.state.module.clone();
        let kernels: Vec<FuncId> = module.kernels().collect();
        let names = kernels.iter().map(|&id| &*module.funcs[id].name);
        let graphics = |shader: FuncId| {
            let (name, stage) = (&module.funcs[shader].name, module.entry(shader).stage);
            Diagnostic::new(format!(
                "sxir cannot yet run the {stage} stage, which `{name}` is; it runs only compute kernels"
            ))
            .unsupported()
        };
        let kernel = match (args.optional(), &kernels[..]) {
            (None, &[only]) => only,
            (None, []) => {
                return Err(module
                    .entries()
                    .next()
                    .map_or(Diagnostic::new("there is no kernel to run"), graphics));
            }
            (None, _) => {
                return Err(Diagnostic::new("there are several kernels, so name one").choices("", names));
            }
            (Some(name), _) => {
                let word = name.symbol("a kernel's name")?;
                let error = Diagnostic::at(name.span, format!("no kernel is named `{word}`"));
                match module.func_named(word) {
                    Some(id) if kernels.contains(&id) => id,
                    Some(id) if module.funcs[id].entry.is_some() => return Err(graphics(id)),
                    Some(_) => return Err(error.note(format!("it is a function: write `(call {word} ...)`"))),
                    None => return Err(error.choices(word, names)),
                }
            }
        };
        args.end()?;
        let mut groups = [1; 3];
        if let Some(counts) = args.option("groups") {
            let items = counts.items();
            if !(1..=3).contains(&items.len()) {
                return Err(counts.unwanted("one to three counts"));
            }
            groups
                .iter_mut()
                .zip(items)
                .try_for_each(|(count, item)| item.u32().map(|read| *count = read))?;
        }
        let mut settings = self.options.settings;
        if let Some(size) = args.option("subgroup-size") {
            (settings.subgroup_size, settings.requires_subgroup_size) = (subgroup_size(size)?, true);
        }
        let case =
            Case { groups, original: self.original(), ..Case::new(module, kernel, settings, form.span) };
        let rival = self.rival();
        Ok(self.plan(case, None)?.map(|plan| Plan {
            rival: rival.map(|own| plan.case.with_module(own.module, own.original)),
            ..plan
        }))
    }

    /// Runs a plan as the mode says. After a failure the buffers are as they were, if the session keeps inputs.
    fn execute(&mut self, plan: Plan, purpose: Purpose) -> Result<Executed, Diagnostic> {
        let Plan { case, keys, others, rival } = plan;
        let data = &mut self.state.data;
        let bytes: u64 = keys.iter().map(|key| data.buffers[key].buffer.bytes().len() as u64).sum();
        // A device's buffers are also in messages and in its worker, and a check has a reference and a trace.
        let is_simple = self.options.mode == Mode::Run && self.options.on == DeviceName::Cpu;
        ensure_room(bytes * if is_simple { 2 * u64::from(self.keeps_inputs) } else { 8 })?;
        if purpose == Purpose::Kernel && !self.keeps_history {
            self.state.held.clear();
        }
        let mut buffers: Vec<Buffer> =
            keys.iter().map(|key| std::mem::take(data.get_mut(key))).chain(others).collect();
        let inputs = self.keeps_inputs.then(|| Arc::new(buffers.clone()));
        let names = buffer_names(&case, &keys, buffers.len());
        // Hardening changes what a kernel means, so it is part of what is looked into. Other passes are not.
        let hardening = self.pipeline(self.options.passes.clone().unwrap_or_default()).split_at_meaning().0;
        let reference =
            case.after(&hardening, &buffers).map_or_else(|_| case.clone(), |(hardened, _)| hardened);
        let Printed { text, hang } = printed(&reference, &buffers);
        self.events.extend(text.map(Event::Shown));

        let rival = rival.map(|rival| rival.map(bounds::as_allowed));
        let starts_on_reference = is_simple || self.options.mode == Mode::Check;
        let mut ran = match hang {
            // The reference would take as long again to find it.
            Some(hang) if starts_on_reference => Err(hang),
            _ => self
                .run_debug_operations(&reference, &buffers)
                .and_then(|()| self.dispatch(&case, rival, &keys, &names, &mut buffers)),
        };
        let fault = ran.as_ref().err().filter(|error| error.code().is_some()).cloned();
        if let Err(error) = &mut ran
            && fault.is_some()
            && self.options.is_attended
        {
            error.notes.push("`(debug)` pauses the kernel at this fault".to_owned());
        }
        if let Some(inputs) = inputs {
            if purpose != Purpose::Peek || fault.is_some() {
                self.last_run = self.state.module.clone();
                self.attempt =
                    Some(Attempt { case: reference, keys: keys.clone(), inputs: inputs.clone(), fault });
                self.debugger = None;
            }
            if ran.is_err() {
                buffers.clone_from(&inputs);
            }
            self.state.has_written = inputs[..keys.len()] != buffers[..keys.len()];
            let is_kernel = purpose == Purpose::Kernel;
            if self.makes_room_in_history(is_kernel) {
                self.state.history.push(Past { case, names, inputs, outputs: buffers.clone(), is_kernel });
            }
        }

        let unnamed = buffers.split_off(keys.len());
        for (key, buffer) in keys.iter().zip(buffers) {
            *self.state.data.get_mut(key) = buffer;
        }
        let candidates = ran?;
        self.events.push(Event::Dispatched);
        Ok(Executed { unnamed, candidates })
    }

    /// Drops the dispatch that a new one replaces. Returns false if the new one is not to be kept: an expression never
    /// replaces a kernel.
    fn makes_room_in_history(&mut self, is_kernel: bool) -> bool {
        if self.keeps_history {
            return true;
        }
        if !is_kernel && self.state.history.iter().any(|past| past.is_kernel) {
            return false;
        }
        self.state.history.clear();
        true
    }

    /// Runs the reference for the sake of `warn` and `assert`, if the run itself will not have them. They are how a loop
    /// that hardening cuts short, or one that passes a gradient's bound, is reported. `--fast` on a device skips this.
    fn run_debug_operations(&mut self, reference: &Case, inputs: &[Buffer]) -> Result<(), Diagnostic> {
        let are_dropped = match self.options.on {
            DeviceName::Cpu => self.options.target.is_some() || !self.options.tools.is_empty(),
            _ => !reference.settings.fast,
        };
        let has_any =
            reference.module.reaches(reference.kernel, |inst| matches!(inst.op, Op::Warn | Op::Assert));
        if self.options.mode != Mode::Run || !are_dropped || !has_any {
            return Ok(());
        }
        let quick = Case { settings: Settings { fast: true, ..reference.settings }, ..reference.clone() };
        match quick.dispatch().run(&mut inputs.to_vec()) {
            Ok(warnings) => {
                let reached = warnings.into_iter().filter(|warning| warning.severity == Severity::Warning);
                self.events.extend(reached.map(Event::Said));
                Ok(())
            }
            Err(fault) if fault.severity == Severity::Fault(FaultCode::Assert) => Err(fault),
            // Other faults are left to the run that follows.
            Err(_) => Ok(()),
        }
    }

    fn dispatch(
        &mut self,
        case: &Case,
        rival: Option<Result<Case, Diagnostic>>,
        keys: &[String],
        names: &[String],
        buffers: &mut Vec<Buffer>,
    ) -> Result<Vec<Candidate>, Diagnostic> {
        if self.options.mode != Mode::Check {
            return self.run_unchecked(case, buffers).map(|()| Vec::new());
        }
        let judged = self.judge(case, rival, names, buffers, self.options.against.clone())?;
        let checked = Checked { case, keys, inputs: buffers, outputs: &judged.outputs };
        let candidates = self.follow(&checked, judged.candidates);
        *buffers = judged.outputs;
        Ok(candidates)
    }

    fn run_unchecked(&mut self, case: &Case, buffers: &mut Vec<Buffer>) -> Result<(), Diagnostic> {
        let (mut case, fired) =
            case.after(&self.pipeline(self.options.passes.clone().unwrap_or_default()), buffers)?;
        self.note_fired(fired);
        if let Some(last) = self.through_tools(&case, self.original().is_some()).pop() {
            case = last.case?;
        }
        if self.options.sweeps {
            *buffers = self.sweep(&case, buffers)?;
            return Ok(());
        }
        match self.options.devices.get(self.options.on)? {
            Some(device) => device.run(&case.dispatch(), buffers),
            None => case
                .dispatch()
                .run(buffers)
                .map(|warnings| self.events.extend(warnings.into_iter().map(Event::Said))),
        }
    }

    /// Before a step that is about the last dispatch.
    pub(super) fn note_if_stale(&mut self) {
        let is_stale = self.attempt.is_some() && !Arc::ptr_eq(&self.last_run, &self.state.module);
        self.events.extend(is_stale.then(|| {
            Event::Noted("this is the last dispatch as it ran, and the module has changed since".to_owned())
        }));
    }

    /// For a `run` or an expression.
    pub(super) fn plan_form(&mut self, form: &Form) -> Result<Option<Plan>, Errors> {
        match (form.head(), Syntax::find(STEPS, "run")) {
            (Some("run"), Some(usage)) => Ok(self.plan_run(form, Args::new(form, usage)?)?),
            _ => Ok(self.plan_expression(form)?.1),
        }
    }

    /// A plan with copies of its buffers.
    pub(super) fn detach(&self, Plan { case, keys, others, .. }: Plan) -> Attempt {
        let inputs =
            keys.iter().map(|key| self.state.data.buffers[key].buffer.clone()).chain(others).collect();
        Attempt { case, keys, inputs: Arc::new(inputs), fault: None }
    }

    /// Runs a plan on the reference, with every check, and gives its other buffers. It changes none of the session's.
    pub(super) fn rehearse(&self, plan: Plan) -> Result<Vec<Buffer>, Diagnostic> {
        let Attempt { case, keys, inputs, .. } = self.detach(plan);
        let mut buffers = Arc::unwrap_or_clone(inputs);
        Case { settings: Settings { fast: false, ..case.settings }, ..case }.dispatch().run(&mut buffers)?;
        Ok(buffers.split_off(keys.len()))
    }

    fn plan_expression(&mut self, form: &Form) -> Result<(Expression, Option<Plan>), Errors> {
        let expression = Expression::read(self.module(), form)?;
        self.events.extend(expression.module.reader_warnings.iter().cloned().map(Event::Said));
        let case = Case::new(expression.module.clone(), expression.kernel, self.options.settings, form.span);
        let rival = self
            .rival()
            .map(|rival| Expression::read(&rival.module, form).map_err(|mut errors| errors.remove(0)));
        let plan = self.plan(case, expression.result.zip(expression.empty_result()))?;
        let plan = plan
            .map(|plan| Plan { rival: rival.map(|own| plan.case.with_module(own?.module, None)), ..plan });
        Ok((expression, plan))
    }

    /// An expression's values. When only verifying, they are zeros.
    pub(super) fn evaluate(&mut self, form: &Form) -> Result<Vec<Evaluated>, Errors> {
        self.evaluate_everywhere(form).map(|evaluation| evaluation.reference)
    }

    pub(super) fn evaluate_everywhere(&mut self, form: &Form) -> Result<Evaluation, Errors> {
        let (expression, plan) = self.plan_expression(form)?;
        let Some(plan) = plan else {
            let reference = expression.values(&expression.empty_result().unwrap_or_default());
            return Ok(Evaluation { reference, elsewhere: Vec::new() });
        };
        // The result is the first buffer after those that the session keeps.
        let result_index = plan.keys.len();
        let executed = self.execute(plan, if expression.calls() { Purpose::Call } else { Purpose::Peek })?;
        let result = executed.unnamed.into_iter().next().unwrap_or_default();
        let mut elsewhere = Vec::new();
        for Candidate { origin, outputs, .. } in executed.candidates {
            if let Some(theirs) = outputs.get(result_index).filter(|&theirs| *theirs != result) {
                elsewhere.push((origin, expression.values(theirs)));
            }
        }
        Ok(Evaluation { reference: expression.values(&result), elsewhere })
    }

    /// An expression's values, without judging it or changing any buffer.
    pub(super) fn evaluate_on_reference(&mut self, form: &Form) -> Result<Vec<Evaluated>, Errors> {
        let (expression, plan) = self.plan_expression(form)?;
        let result = match plan {
            Some(plan) => self.rehearse(plan)?.into_iter().next(),
            None => expression.empty_result(),
        };
        Ok(expression.values(&result.unwrap_or_default()))
    }
}
