//! `check-gradient`: a function's derivatives by both modes, against finite differences, all on the reference.

use std::fmt::Write;

use sxir_grammar::syntax::{Args, Form};
use sxir_grammar::{
    Body, Builder, Derivative, Diagnostic, Direction, Func, FuncId, Imm, Layout, Module, Op, Scalar, Shape,
    Span, Ty, count, number,
};
use sxir_passes::derive;

use super::differences::{Estimate, Finding};
use super::expression::{Expression, together};
use super::{Errors, Event, Mode, Session};
use crate::check::Case;

/// The bound of loops, unless another is given.
const USUAL_TRIPS: u32 = 64;
/// Floats among the parameters, and among the results.
const MOST_FLOATS: usize = 256;
/// Rows that are shown besides those that fail.
const SHOWN: usize = 24;

/// The function with its derivatives.
struct Subject {
    module: Module,
    funcs: [FuncId; 3],
    /// Each scalar of the parameters and of the results, with its name.
    inputs: Vec<(Scalar, String)>,
    outputs: Vec<(Scalar, String)>,
    span: Span,
}

impl Session {
    pub(super) fn check_gradient(&mut self, form: &Form, mut args: Args) -> Result<(), Errors> {
        let subject = Subject::read(self.module(), form, &mut args)?;
        let points = points(&subject, &args.rest(), form)?;
        if self.options.mode == Mode::Verify {
            return Ok(());
        }
        let (mut text, mut findings) = (String::new(), Vec::new());
        for point in points {
            let shown = subject
                .inputs
                .iter()
                .zip(&point)
                .map(|((ty, name), &bits)| format!("{name} = {}", number::format(*ty, bits)));
            let _ = writeln!(text, "; at {}", sxir_grammar::list_of(shown, "and"));
            let _ = writeln!(text, "; {:28} {:>14} {:>14} {:>14}", "", "forward", "reverse", "differences");
            for (index, (name, [forward, reverse], estimate)) in
                self.jacobian(&subject, &point)?.into_iter().enumerate()
            {
                let finding = estimate.judge(forward).max(estimate.judge(reverse));
                if index < SHOWN || finding == Finding::Wrong {
                    let _ = writeln!(
                        text,
                        "; {name:28} {forward:14.6e} {reverse:14.6e} {:14.6e}  {finding}",
                        estimate.slope
                    );
                }
                findings.push(finding);
            }
        }
        self.events.push(Event::Shown(text));
        let how_many = |wanted| findings.iter().filter(|&&finding| finding == wanted).count();
        let failure = match (how_many(Finding::Wrong), how_many(Finding::Agrees)) {
            (0, 0) => Some(
                Diagnostic::at(form.span, "finite differences can confirm no derivative here")
                    .note("try a point where the function is smooth"),
            ),
            (0, _) => None,
            (wrong, _) => {
                let all = count(findings.len(), "derivative");
                Some(Diagnostic::at(form.span, format!("finite differences contradict {wrong} of {all}")))
            }
        };
        self.expectation(failure)
    }

    /// Each float result by each float parameter: its name, what the two modes make of it, and what differences do.
    fn jacobian(
        &mut self,
        subject: &Subject,
        point: &[u64],
    ) -> Result<Vec<(String, [f64; 2], Estimate)>, Errors> {
        let [func, tangent, gradient] = subject.funcs;
        let (inputs, outputs) = (floats(&subject.inputs), floats(&subject.outputs));
        let mut derivatives =
            |func, one: usize| Ok(self.call(subject, func, point, Some(one))?.split_off(outputs.len()));
        let forward =
            (0..inputs.len()).map(|input| derivatives(tangent, input)).collect::<Result<Vec<_>, Errors>>()?;
        let reverse = (0..outputs.len())
            .map(|output| derivatives(gradient, output))
            .collect::<Result<Vec<_>, Errors>>()?;
        let mut rows = Vec::new();
        for (column, &(position, ty, input)) in inputs.iter().enumerate() {
            let coarsest = subject
                .outputs
                .iter()
                .map(|(ty, _)| *ty)
                .chain([ty])
                .filter(|ty| ty.is_float())
                .min()
                .unwrap_or(ty);
            // Away from the point, the function may well be at fault.
            let estimates =
                Estimate::all(number::to_f64(ty, point[position]), ty, coarsest, outputs.len(), |moved| {
                    let mut point = point.to_vec();
                    point[position] = number::from_f64(ty, moved);
                    self.call(subject, func, &point, None).ok()
                });
            for (row, (&(.., output), estimate)) in outputs.iter().zip(estimates).enumerate() {
                rows.push((
                    format!("d {output} / d {input}"),
                    [forward[column][row], reverse[row][column]],
                    estimate,
                ));
            }
        }
        Ok(rows)
    }

    /// The floats that a function gives at a point. Of the floats that it takes besides, `one` is 1 and the rest are 0.
    fn call(
        &mut self,
        subject: &Subject,
        func: FuncId,
        point: &[u64],
        one: Option<usize>,
    ) -> Result<Vec<f64>, Errors> {
        let mut module = subject.module.clone();
        let Func { params, results, .. } = module.funcs[func].clone();
        let (mut given, mut floats) = (point.iter().copied(), 0..);
        let mut b = Builder { span: subject.span, ..Builder::new(&mut module, Body::default()) };
        let arguments = Vec::from_iter(params.into_iter().map(|ty| {
            let seed = |ty: Scalar| number::from_f64(ty, f64::from(ty.is_float() && floats.next() == one));
            let scalars = b.module.scalars(ty);
            let bits = if given.len() > 0 {
                given.by_ref().take(scalars.len()).collect()
            } else {
                scalars.into_iter().map(seed).collect()
            };
            b.module.composite(ty, bits)
        }));
        let returned = b.inst(Op::Call, Imm::Func(func), &arguments);
        b.inst(Op::Return, Imm::None, &returned);
        let caller = Func { results, span: subject.span, body: b.finish(), ..Func::default() };
        let caller = module.funcs.push(caller);
        let expression = Expression::of(module, caller)?;
        let case =
            Case::new(expression.module.clone(), expression.kernel, self.options.settings, subject.span);
        let plan = self
            .plan(case, expression.result.zip(expression.empty_result()))?
            .expect("it is not only verifying");
        let ((shape, buffer), mut floats) =
            (together(expression.values(&self.rehearse(plan)?[0])), Vec::new());
        shape.each(|ty, offset| {
            floats.extend(ty.is_float().then(|| number::to_f64(ty, buffer.get(ty, offset))))
        });
        Ok(floats)
    }
}

fn floats(scalars: &[(Scalar, String)]) -> Vec<(usize, Scalar, &str)> {
    scalars
        .iter()
        .enumerate()
        .filter(|(_, (ty, _))| ty.is_float())
        .map(|(position, (ty, name))| (position, *ty, &**name))
        .collect()
}

impl Subject {
    fn read(module: &Module, form: &Form, args: &mut Args) -> Result<Self, Diagnostic> {
        let named = |name: &Form| {
            let (word, known) =
                (name.symbol("a function's name")?, module.funcs.values().filter(|own| own.entry.is_none()));
            let missing = || {
                Diagnostic::at(name.span, format!("no function is named `{word}`"))
                    .choices(word, known.map(|own| &*own.name))
            };
            module.func_named(word).filter(|&id| module.funcs[id].entry.is_none()).ok_or_else(missing)
        };
        let (of, own) =
            (named(args.next("a function's name")?)?, args.option("against").map(named).transpose()?);
        let (func, trips, mut module) =
            (&module.funcs[of], args.u32("trips")?.or(Some(USUAL_TRIPS)), module.clone());
        if func.params.iter().any(|ty| ty.is_pointer()) {
            return Err(Diagnostic::at(
                func.span,
                "a function that takes a pointer has no point to be checked at",
            )
            .unsupported());
        }
        let mut funcs = [of; 3];
        for (direction, place) in [Direction::Forward, Direction::Reverse].into_iter().zip(&mut funcs[1..]) {
            let derivative =
                Derivative { of, direction, wrt: Derivative::all_parameters(&module, of), trips };
            let declared = derivative
                .declare(&module, format!("check-gradient ({direction})"), form.span)
                .map_err(Diagnostic::new)?;
            *place = match own.filter(|_| direction == Direction::Reverse) {
                Some(own)
                    if (&module.funcs[own].params, &module.funcs[own].results)
                        == (&declared.params, &declared.results) =>
                {
                    own
                }
                Some(own) => {
                    let error = Diagnostic::at(
                        module.funcs[own].span,
                        format!("this is not shaped as `{}`'s gradient is", func.name),
                    );
                    return Err(error.note("it must take the same, and give the same results and then one for each parameter with floats"));
                }
                None => module.funcs.push(declared),
            };
        }
        derive(&mut module)?;
        let params = func.body.region.params.iter().enumerate().map(|(index, &param)| {
            (
                func.body.locals[param].name.clone().unwrap_or(format!("%{}", index + 1)),
                func.body.locals[param].ty,
            )
        });
        let result =
            |index| if func.results.len() > 1 { format!("{}.{index}", func.name) } else { func.name.clone() };
        let results = func.results.iter().enumerate().map(|(index, &ty)| (result(index), ty));
        let (inputs, outputs) = (named_scalars(&module, params), named_scalars(&module, results));
        if floats(&inputs).len().max(floats(&outputs).len()) > MOST_FLOATS {
            return Err(Diagnostic::at(
                func.span,
                format!("a function to check takes and gives at most {MOST_FLOATS} floats"),
            ));
        }
        Ok(Self { module, funcs, inputs, outputs, span: form.span })
    }
}

fn named_scalars(module: &Module, values: impl Iterator<Item = (String, Ty)>) -> Vec<(Scalar, String)> {
    let scalars = values.flat_map(|(name, ty)| {
        let shape = Shape::of(module, ty, Layout::Scalar, 0);
        module
            .scalars(ty)
            .into_iter()
            .zip(0..)
            .map(move |(ty, ordinal)| (ty, format!("{name}{}", shape.path(ordinal))))
    });
    scalars.collect()
}

/// The point that is given, or else three with floats from 0.25 to 1.25 and other scalars from 1 up.
fn points(subject: &Subject, given: &[&Form], form: &Form) -> Result<Vec<Vec<u64>>, Diagnostic> {
    fn leaves<'f>(form: &'f Form, found: &mut Vec<&'f Form>) {
        match form.as_list() {
            Some(items) => items.iter().for_each(|item| leaves(item, found)),
            None => found.push(form),
        }
    }
    let mut literals = Vec::new();
    given.iter().for_each(|form| leaves(form, &mut literals));
    if literals.is_empty() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut point = |round: u8| {
            let number = |ty: Scalar| {
                if ty.is_float() { f64::from(rng.u16(250..1250)) / 1000.0 } else { (round + 1).into() }
            };
            let types = subject.inputs.iter().map(|(ty, _)| *ty);
            types.clone().zip(types.map(number)).map(|(ty, number)| number::from_f64(ty, number)).collect()
        };
        return Ok((0..3).map(&mut point).collect());
    }
    if literals.len() != subject.inputs.len() {
        let message = format!(
            "found {}, wanted {} for the parameters",
            count(literals.len(), "scalar"),
            subject.inputs.len()
        );
        return Err(Diagnostic::at(form.span, message));
    }
    Ok(vec![
        literals
            .iter()
            .zip(&subject.inputs)
            .map(|(literal, (ty, _))| literal.scalar(*ty))
            .collect::<Result<_, _>>()?,
    ])
}
