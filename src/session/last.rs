//! The steps `check` and `sweep`, which look again at the last kernel that ran.

use std::sync::Arc;

use sxir_grammar::syntax::{Args, Doc, Form};
use sxir_grammar::{Diagnostic, count};
use sxir_interp::Buffer;

use super::run::buffer_names;
use super::settings::device_name;
use super::{Errors, Event, Mode, Session};
use crate::check::{self, Case, Judge};

/// A dispatch to run again.
struct Chosen {
    case: Case,
    names: Vec<String>,
    inputs: Arc<Vec<Buffer>>,
}

impl Session {
    pub(super) fn check_last(&mut self, mut args: Args) -> Result<(), Errors> {
        let form = take_form(&mut args);
        let devices = args.rest().into_iter().map(device_name).collect::<Result<Vec<_>, _>>()?;
        // `sxir check` has judged every dispatch already.
        if self.options.mode == Mode::Check {
            return form.map_or(Ok(()), |form| self.step(form));
        }
        let Chosen { case, names, inputs } = self.choose(form, "check", "checking")?;
        self.hunts = 0;
        let devices = if devices.is_empty() { None } else { Some(devices) };
        let judged = self.judge(&case, None, &names, &inputs, devices)?;
        let results =
            judged.candidates.into_iter().map(|candidate| (candidate.origin, candidate.outputs)).collect();
        let refuted = self.retest_expectations(&names, &judged.outputs, results);
        self.events.extend(refuted);
        Ok(())
    }

    pub(super) fn sweep_last(&mut self, mut args: Args) -> Result<(), Errors> {
        let form = take_form(&mut args);
        args.end()?;
        // `sxir sweep` has swept every dispatch already.
        if self.options.sweeps {
            return form.map_or(Ok(()), |form| self.step(form));
        }
        let Chosen { case, inputs, .. } = self.choose(form, "sweep", "sweeping")?;
        self.sweep(&case, &inputs)?;
        Ok(())
    }

    /// Returns the reference's buffers.
    pub(super) fn sweep(&mut self, case: &Case, inputs: &[Buffer]) -> Result<Vec<Buffer>, Diagnostic> {
        let mut judge = Judge::new(case, inputs);
        let outputs = judge.reference()?.to_vec();
        let (rows, faults) = check::sweep(case, inputs, &outputs)?;
        self.events.push(Event::Swept(rows, [judge.diagnostics, faults].concat()));
        Ok(outputs)
    }

    /// Returns the dispatch that `form` would make, or else the last kernel's, or else the last expression's. Says which.
    fn choose(&mut self, form: Option<&Form>, verb: &str, participle: &str) -> Result<Chosen, Errors> {
        if let Some(form) = form {
            let plan = self.plan_form(form)?.expect("a session that only verifies does not get here");
            let attempt = self.detach(plan);
            self.events.push(Event::Shown(format!("; {participle} `{}`\n", Doc::from(form).one_line())));
            let names = buffer_names(&attempt.case, &attempt.keys, attempt.inputs.len());
            return Ok(Chosen { case: attempt.case, names, inputs: attempt.inputs });
        }
        let history = &self.state.history;
        let Some(last) = history.iter().rfind(|past| past.is_kernel).or(history.last()) else {
            return Err(Diagnostic::new(format!("nothing has run yet, so there is nothing to {verb}")).into());
        };
        let case = last.case.clone();
        let what = if last.is_kernel {
            let kernel = &case.module.funcs[case.kernel].name;
            format!("the last run of `{kernel}`, in {}", count(case.group_count(), "workgroup"))
        } else {
            "the last expression".to_owned()
        };
        let chosen = Chosen { case, names: last.names.clone(), inputs: last.inputs.clone() };
        self.events.push(Event::Shown(format!("; {participle} {what}\n")));
        Ok(chosen)
    }
}

/// Takes the first argument if it is a `run` or an expression, and not the name of a device.
fn take_form<'f>(args: &mut Args<'f>) -> Option<&'f Form> {
    args.peek()?.as_list()?;
    args.optional()
}
