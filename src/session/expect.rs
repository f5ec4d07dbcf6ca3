//! The step `expect`. In a check, an expectation must hold on every device, tool and dump, as well as on the reference.

use std::sync::Arc;

use sxir_grammar::read::Syntax;
use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{AXES, Diagnostic, Module, Severity, Shape, count, list_of};
use sxir_interp::Buffer;

use super::elsewhere::Origin;
use super::expression::together;
use super::series::Series;
use super::show::locate;
use super::store::Store;
use super::subject::Subject;
use super::tolerance::{Tolerance, compare};
use super::values::Values;
use super::{Errors, Event, Mode, STEPS, Session};

struct Expectation<'f> {
    form: &'f Form,
    /// A buffer or an expression.
    subject: &'f Form,
    /// What the subject names, if it is a buffer.
    buffer: Option<Subject>,
    values: Vec<&'f Form>,
    at: Option<&'f Form>,
    tolerance: Tolerance,
}

/// An expectation that held, with all that is needed to test it on a result that arrives later: a dump's, or a `(check)`'s.
pub(super) struct HeldExpectation {
    form: Form,
    module: Arc<Module>,
    data: Store,
}

impl Session {
    pub(super) fn expect(&mut self, form: &Form) -> Result<(), Errors> {
        let expectation = self.read_expectation(form)?;
        let mut failures = Vec::new();
        let failure = if expectation.buffer.is_some() {
            if self.options.mode == Mode::Verify {
                return Ok(());
            }
            let failure = self.test_buffer(&expectation)?;
            for (origin, store) in self.state.data.elsewhere() {
                let found = self.with_store(store, |session| session.test_buffer(&expectation))?;
                failures.extend(found.map(|found| (origin, found)));
            }
            failure
        } else {
            let evaluation = self.evaluate_everywhere(expectation.subject)?;
            if self.options.mode == Mode::Verify {
                return Ok(());
            }
            for (origin, values) in evaluation.elsewhere {
                let (shape, buffer) = together(values);
                failures.extend(self.test(&expectation, &shape, &buffer)?.map(|found| (origin, found)));
            }
            let (shape, buffer) = together(evaluation.reference);
            self.test(&expectation, &shape, &buffer)?
        };
        let failure = failure.or_else(|| failure_elsewhere(failures));

        let may_be_retested =
            !self.state.history.is_empty() && !self.state.has_written && self.debugger.is_none();
        if failure.is_none() && may_be_retested {
            let held = HeldExpectation {
                form: form.clone(),
                module: self.state.module.clone(),
                data: self.state.data.clone(),
            };
            self.state.held.push(held);
        }
        self.expectation(failure)
    }

    /// Tests the expectations that have held on `reference` against other results for the same buffers, which `keys` names.
    /// Returns an event for each one that fails.
    pub(super) fn retest_expectations(
        &mut self,
        keys: &[String],
        reference: &[Buffer],
        mut results: Vec<(Origin, Vec<Buffer>)>,
    ) -> Vec<Event> {
        results.retain(|(_, buffers)| buffers != reference);
        let mut events = Vec::new();
        for held in std::mem::take(&mut self.state.held) {
            let mut failures = Vec::new();
            for (origin, buffers) in &results {
                let mut store = held.data.clone();
                for ((key, ours), theirs) in keys.iter().zip(reference).zip(buffers) {
                    if let Some(data) = store.buffers.get_mut(key).filter(|data| data.buffer == *ours) {
                        *data = Arc::new(data.with_contents(theirs.clone()));
                    }
                }
                let module = std::mem::replace(&mut self.state.module, held.module.clone());
                // It could be evaluated on the reference's result, so an error here is a fault that this result causes.
                let found = self.with_store(store, |session| session.retest(&held.form));
                self.state.module = module;
                failures.extend(
                    found
                        .unwrap_or_else(|errors| errors.into_iter().next())
                        .map(|found| (origin.clone(), found)),
                );
            }
            match failure_elsewhere(failures) {
                Some(failure) => events.push(Event::Refuted(failure.severity(Severity::Failure))),
                None => self.state.held.push(held),
            }
        }
        events
    }

    fn retest(&mut self, form: &Form) -> Result<Option<Diagnostic>, Errors> {
        let expectation = self.read_expectation(form)?;
        if expectation.buffer.is_some() {
            return Ok(self.test_buffer(&expectation)?);
        }
        let (shape, buffer) = together(self.evaluate_on_reference(expectation.subject)?);
        Ok(self.test(&expectation, &shape, &buffer)?)
    }

    fn with_store<T>(&mut self, store: Store, work: impl FnOnce(&mut Self) -> T) -> T {
        let reference = std::mem::replace(&mut self.state.data, store);
        let result = work(self);
        self.state.data = reference;
        result
    }

    /// Whether a keyword among a step's values names a field, and so is no option.
    pub(super) fn is_field(&self, word: &str) -> bool {
        let mut fields = self.module().structs.values().flat_map(|defined| &defined.fields);
        AXES.contains(&word) || fields.any(|(name, _)| name == word)
    }

    fn read_expectation<'f>(&self, form: &'f Form) -> Result<Expectation<'f>, Diagnostic> {
        let usage = Syntax::find(STEPS, "expect").expect("it is a step");
        let mut args = Args::among(form, form.tail(), usage, |word| self.is_field(word))?;
        let subject = args.next("something to test")?;
        let tolerance = Tolerance::read(&args)?;
        let mut values = vec![args.next("the values expected")?];
        values.extend(args.rest());
        // A name that is no constant was meant for a buffer's.
        let is_buffer = match subject.as_symbol() {
            Some(name) => self.module().constants.values().all(|constant| constant.name != name),
            None => self.is_buffer(subject),
        };
        let buffer = if is_buffer { Some(self.subject(subject)?) } else { None };
        Ok(Expectation { form, subject, buffer, values, at: args.option("at"), tolerance })
    }

    fn test_buffer(&self, expectation: &Expectation) -> Result<Option<Diagnostic>, Diagnostic> {
        let (shape, buffer) = self.buffer(expectation.subject)?;
        self.test(expectation, &shape, &buffer)
    }

    /// Returns the failure, if `buffer` is not as expected.
    fn test(
        &self,
        expectation: &Expectation,
        shape: &Shape,
        buffer: &Buffer,
    ) -> Result<Option<Diagnostic>, Diagnostic> {
        let series = self.series_for(expectation.buffer.as_ref(), &expectation.values)?;
        let name = expectation.buffer.as_ref().map_or("value", |subject| &subject.name);
        let first = match expectation.at {
            Some(path) => locate(shape, path)?.first,
            None => 0,
        };
        let room = shape.scalar_count() - first;
        let is_partial = expectation.at.is_some();
        if series.len() == 0 || series.len() > room || series.len() < room && !is_partial {
            let place = if is_partial { "from there" } else { "in all" };
            let message =
                format!("found {} to expect, but `{name}` has {room} {place}", count(series.len(), "scalar"));
            let error = Diagnostic::at(expectation.form.span, message);
            let could_be_partial = !is_partial && series.len() <= room;
            return Err(if could_be_partial {
                error.note("to test only the first ones, add `:at 0`")
            } else {
                error
            });
        }
        compare(name, (shape, buffer), first, &series, &expectation.tolerance)
    }

    /// Values to compare something with. For an image, they may be a picture.
    pub(super) fn series_for<'f>(
        &self,
        subject: Option<&Subject>,
        items: &[&'f Form],
    ) -> Result<Series<'f>, Diagnostic> {
        let texels = subject.and_then(|subject| self.data_of(subject).ok()?.texels);
        let name = subject.map_or("", |subject| &subject.name);
        match (Values::read(items, name, self)?, texels) {
            (Values::Picture(picture), Some(texels)) => {
                let shape = Shape::of_texels(texels.format, picture.texels());
                Ok(Series::of(&shape, &picture.into_texels(texels.format)?, items[0].span))
            }
            (values, _) => values.into_series(items[0].span),
        }
    }
}

/// One report for all the places where an expectation failed.
fn failure_elsewhere(failures: Vec<(Origin, Diagnostic)>) -> Option<Diagnostic> {
    let (origin, first) = failures.first()?;
    let (alike, others): (Vec<_>, Vec<_>) =
        failures.iter().partition(|(_, failure)| failure.message == first.message);
    let devices = list_of(alike.iter().map(|(origin, _)| &origin.device), "and");
    let mut report = Diagnostic { message: format!("on {devices}, {}", first.message), ..first.clone() };
    report
        .notes
        .extend(others.iter().map(|(origin, failure)| format!("on {}, {}", origin.device, failure.message)));
    Some(report.note(origin.explanation()))
}
