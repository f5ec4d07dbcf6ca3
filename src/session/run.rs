//! Dispatches: of a kernel, or of an expression made into one.

use std::sync::Arc;

use sxir_grammar::read::Syntax;
use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{Diagnostic, FuncId, count};
use sxir_interp::{Buffer, Settings};

use super::expression::{Evaluated, Expression};
use super::plan::Plan;
use super::ranges::Past;
use super::settings::subgroup_size;
use super::{Errors, Event, Mode, STEPS, Session};
use crate::check::Case;
use crate::device::DeviceName;
use crate::inspect::printed::printed;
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

impl Session {
    pub(super) fn run(&mut self, form: &Form, args: Args) -> Result<(), Errors> {
        let Some(plan) = self.plan_run(form, args)? else { return Ok(()) };
        let (groups, lanes, name) = (
            plan.case.group_count(),
            plan.case.lanes(),
            plan.case.module.funcs[plan.case.kernel].name.clone(),
        );
        self.execute(plan, true)?;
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

    /// Runs a plan as the mode says, and gives the first of its other buffers. It becomes the one to look into if it
    /// `is_of_note` or at fault.
    fn execute(&mut self, plan: Plan, is_of_note: bool) -> Result<Option<Buffer>, Diagnostic> {
        let Plan { case, keys, others, rival } = plan;
        let data = &mut self.state.data;
        let bytes: u64 = keys.iter().map(|key| data.get_mut(key).bytes().len() as u64).sum();
        // A device's buffers are also in messages and in its worker, and a check has a reference and a trace.
        let is_simple = self.options.mode == Mode::Run && self.options.on == DeviceName::Cpu;
        ensure_room(bytes * if is_simple { 2 * u64::from(self.keeps_inputs) } else { 8 })?;
        let mut buffers: Vec<Buffer> =
            keys.iter().map(|key| std::mem::take(data.get_mut(key))).chain(others).collect();
        let inputs = self.keeps_inputs.then(|| Arc::new(buffers.clone()));
        let unnamed = (keys.len()..buffers.len())
            .map(|index| if case.pushed == Some(index) { "(pushed)" } else { "(result)" }.to_owned());
        let names = Vec::from_iter(keys.iter().cloned().chain(unnamed));
        // Hardening changes what a kernel means, so it is part of what is looked into. Other passes are not.
        let hardening = self.pipeline(self.options.passes.clone().unwrap_or_default()).split_at_meaning().0;
        let reference =
            case.after(&hardening, &buffers).map_or_else(|_| case.clone(), |(hardened, _)| hardened);
        self.events.extend(printed(&reference, &buffers).map(Event::Shown));
        self.last_run = self.state.module.clone();
        let mut ran = self.dispatch(&case, rival, &names, &mut buffers);
        let fault = ran.as_mut().err().filter(|error| error.code().is_some());
        if let Some(inputs) = inputs.clone().filter(|_| is_of_note || fault.is_some()) {
            (self.attempt, self.debugger) = (
                Some(Attempt {
                    case: reference,
                    keys: keys.clone(),
                    inputs,
                    fault: fault.as_deref().cloned(),
                }),
                None,
            );
        }
        fault
            .filter(|_| self.options.is_attended)
            .into_iter()
            .for_each(|fault| fault.notes.push("`(debug)` goes to it".to_owned()));
        match (&ran, inputs) {
            (Ok(()), inputs) => {
                self.state.has_written =
                    inputs.as_ref().is_some_and(|inputs| inputs[..keys.len()] != buffers[..keys.len()]);
                if !self.keeps_history {
                    self.state.history.clear();
                }
                self.state.history.extend(inputs.map(|inputs| Past {
                    case,
                    names,
                    inputs,
                    outputs: buffers.clone(),
                }));
            }
            (Err(_), inputs) => {
                buffers = inputs.map_or(buffers, Arc::unwrap_or_clone);
                self.state.history.extend(self.keeps_history.then(|| Past {
                    case,
                    names,
                    inputs: Arc::new(buffers.clone()),
                    outputs: buffers.clone(),
                }));
            }
        }
        let mut buffers = buffers.into_iter();
        keys.iter().zip(&mut buffers).for_each(|(key, buffer)| *self.state.data.get_mut(key) = buffer);
        ran?;
        self.events.push(Event::Dispatched);
        Ok(buffers.next())
    }

    fn dispatch(
        &mut self,
        case: &Case,
        rival: Option<Result<Case, Diagnostic>>,
        names: &[String],
        buffers: &mut Vec<Buffer>,
    ) -> Result<(), Diagnostic> {
        if self.options.mode == Mode::Check {
            *buffers = self.judge(case, rival, names, buffers, self.options.against.clone())?;
            return Ok(());
        }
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
        let (expression, plan) = self.plan_expression(form)?;
        let result = plan
            .map_or_else(|| Ok(expression.empty_result()), |plan| self.execute(plan, expression.calls()))?;
        Ok(expression.values(&result.unwrap_or_default()))
    }
}
