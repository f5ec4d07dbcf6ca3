//! Tests a rule at every type where it could apply.
//!
//! Wherever the pattern has a meaning, the replacement must have the same, bit for bit but for which NaN. Where the
//! pattern is an undefined value the replacement may be any value, and where it is a fault, anything at all.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sxir_grammar::{
    Body, Builder, Diagnostic, Module, Scalar, Severity, Ty, Value, count, list_of, number, print,
};
use sxir_interp::recipe::{Column, Recipe};

use super::build::build;
use super::cases::Cases;
use super::typings::{self, MOST_TYPINGS};
use super::{Rule, Term};

/// The error that a `:floats fast` rule may have, in units of the last place of the greatest value on either side of it.
const FAST_ULPS: f64 = 16.0;

/// What a rule has been through.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tested {
    /// Combinations of its variables' and literals' types.
    pub types: usize,
    /// Those at which every value was tried.
    pub exhaustive: usize,
    /// The cases that met its conditions.
    pub cases: u64,
}

impl std::fmt::Display for Tested {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "tested on {} at {}, exhaustively at {}",
            count(self.cases, "case"),
            count(self.types, "type"),
            self.exhaustive
        )
    }
}

pub(super) fn test(rule: &mut Rule) -> Result<Tested, Diagnostic> {
    let (trials, refuse) = (trials(rule)?, |problem: &str| refusal(rule, problem));
    let (mut tested, mut untested) = (Tested::default(), Vec::new());
    // A few at a time, so that the first counterexample ends it.
    for some in trials.chunks(16) {
        let outcomes: Vec<_> = some.par_iter().map(Trial::run).collect();
        for (trial, outcome) in some.iter().zip(outcomes) {
            let (cases, is_exhaustive) = outcome.map_err(|example| {
                let unsound = refuse(&format!("is unsound: {example}")).severity(Severity::Failure);
                unsound.note("a condition such as `(is ?x integer)` narrows a rule, and `:floats fast` keeps it to floats that may be rewritten")
            })?;
            tested.cases += cases;
            tested.types += usize::from(cases > 0);
            tested.exhaustive += usize::from(cases > 0 && is_exhaustive);
            untested.extend((cases == 0).then(|| trial.types.clone()));
        }
    }
    if tested.cases == 0 {
        return Err(refuse(
            "cannot be tested: no case that was tried meets its conditions and has a meaning",
        ));
    }
    rule.untested = untested.into_iter().collect();
    Ok(tested)
}

/// One for each list of types at which the rule makes sense.
pub(super) fn trials(rule: &Rule) -> Result<Vec<Trial<'_>>, Diagnostic> {
    let refuse = |problem: &str| refusal(rule, problem);
    let typings = typings::all(rule).ok_or_else(|| {
        refuse(&format!("has more than {MOST_TYPINGS} combinations of types to test"))
            .note("narrow them with `(is ?x KIND...)`")
    })?;
    if typings.is_empty() {
        return Err(refuse("has a pattern that is ill-typed, whatever its variables' types"));
    }
    let trials = Vec::from_iter(typings.into_iter().filter_map(|types| Trial::new(rule, types)));
    if trials.is_empty() {
        return Err(refuse(
            "has no types at which its replacement is of its pattern's type, and its conditions are bools",
        ));
    }
    Ok(trials)
}

fn refusal(rule: &Rule, problem: &str) -> Diagnostic {
    Diagnostic::at(rule.span, format!("the rule `{}` {problem}", rule.name))
}

/// A rule at one combination of types.
pub(super) struct Trial<'a> {
    rule: &'a Rule,
    types: Vec<Ty>,
    module: Module,
    /// Each variable's slot, with the value that stands for it.
    variables: Vec<(usize, Value)>,
    result: Ty,
    /// The pattern, the replacement, and then the conditions.
    sides: Vec<Side>,
}

struct Side {
    /// Each instruction's operands and result.
    steps: Vec<(Recipe, Vec<Value>, Value)>,
    result: Value,
}

/// What a side comes to in each case of a batch.
struct Outcome {
    columns: Vec<Column>,
    faults: Vec<bool>,
    /// For a fast rule, the greatest magnitude of any float on the way.
    greatest: Vec<f64>,
}

impl<'a> Trial<'a> {
    fn new(rule: &'a Rule, types: Vec<Ty>) -> Option<Self> {
        let mut module = Module::default();
        let mut b = Builder::new(&mut module, Body::default());
        let slots = Vec::from_iter(rule.slots.iter().zip(&types).map(|(slot, &ty)| {
            match slot.number.as_ref().and_then(|own| own.bits(ty)) {
                Some(bits) => b.module.splat(ty, bits),
                None => b.body.local(ty).into(),
            }
        }));
        let mut side = |term: &Term, hint: Option<Ty>| {
            let result = build(&mut b, term, &slots, hint)?;
            let steps = std::mem::take(&mut b.insts).into_iter().map(|inst| {
                Some((Recipe::of(b.module, &b.body, &inst)?, inst.operands.clone(), inst.result()))
            });
            Some((Side { steps: steps.collect::<Option<_>>()?, result }, b.ty(result)))
        };
        let (pattern, result) = side(&rule.pattern, None)?;
        let mut sides =
            vec![pattern, side(&rule.replacement, Some(result)).filter(|&(_, ty)| ty == result)?.0];
        for condition in &rule.conditions {
            sides.push(side(condition, None).filter(|(_, ty)| ty.scalar() == Some(Scalar::Bool))?.0);
        }
        let variables = slots.into_iter().enumerate().filter(|(_, value)| value.local().is_some()).collect();
        Some(Self { rule, types, module, variables, result, sides })
    }

    /// How many cases it held in, and whether those were all that there are; or else one where it did not.
    fn run(&self) -> Result<(u64, bool), String> {
        let variables = self
            .variables
            .iter()
            .map(|&(slot, _)| (slot, self.types[slot], self.module.scalar_count(self.types[slot])));
        let cases = Cases::new(self.rule, &Vec::from_iter(variables));
        let held = (0..cases.batches()).map(|batch| self.batch(cases.batch(batch)));
        Ok((held.sum::<Result<_, _>>()?, cases.exhaustive.is_some()))
    }

    fn batch(&self, (inputs, length): (Vec<Column>, usize)) -> Result<u64, String> {
        let (mut inputs, mut values) = (inputs.into_iter(), FxHashMap::default());
        for &(slot, value) in &self.variables {
            values.insert(
                value,
                Vec::from_iter(inputs.by_ref().take(self.module.scalar_count(self.types[slot]) as usize)),
            );
        }
        let outcomes = Vec::from_iter(self.sides.iter().map(|side| self.evaluate(side, &mut values, length)));
        let [before, after, conditions @ ..] = &outcomes[..] else { unreachable!("a rule has two sides") };
        let ty = self.result.scalar().expect("a result is made of one kind of scalar");
        let mut held = 0;
        for case in 0..length {
            let is_true = |own: &Outcome| {
                !own.faults[case]
                    && own.columns.iter().all(|own| own.bits[case] == 1 && !own.is_undefined(case))
            };
            let is_finite = before.greatest.get(case).is_none_or(|greatest| greatest.is_finite());
            if before.faults[case] || !is_finite || !conditions.iter().all(is_true) {
                continue;
            }
            let is_alike = |(old, new): (&Column, &Column)| {
                let is_near = || {
                    let error = number::to_f64(ty, old.bits[case]) - number::to_f64(ty, new.bits[case]);
                    let greatest = before.greatest[case]
                        .max(Some(after.greatest[case]).filter(|own| own.is_finite()).unwrap_or(0.0));
                    error.abs() <= FAST_ULPS * greatest / 2f64.powi(ty.fraction_bits() as i32)
                };
                old.is_undefined(case)
                    || !new.is_undefined(case)
                        && (ty.same(old.bits[case], new.bits[case])
                            || self.rule.is_fast && ty.is_float() && is_near())
            };
            if after.faults[case] || !before.columns.iter().zip(&after.columns).all(is_alike) {
                return Err(self.counterexample(&values, before, after, case));
            }
            held += 1;
        }
        Ok(held)
    }

    fn evaluate(&self, side: &Side, values: &mut FxHashMap<Value, Vec<Column>>, length: usize) -> Outcome {
        let mut faults = vec![false; length];
        let mut greatest = vec![0f64; if self.rule.is_fast { length } else { 0 }];
        let literals = side.steps.iter().flat_map(|(_, operands, _)| operands).chain([&side.result]);
        for (&value, scalars) in literals.filter_map(|value| Some((value, self.module.known(*value)?))) {
            let column = |&bits| Column { bits: vec![bits; length], undefined: Vec::new() };
            values.entry(value).or_insert_with(|| scalars.iter().map(column).collect());
        }
        for (recipe, operands, result) in &side.steps {
            let inputs = Vec::from_iter(operands.iter().flat_map(|operand| &values[operand]));
            let columns = recipe.tabulate(&inputs, &mut faults);
            for (column, &(ty, _)) in columns.iter().zip(&recipe.nodes).filter(|(_, (ty, _))| ty.is_float()) {
                for (greatest, &bits) in greatest.iter_mut().zip(&column.bits) {
                    *greatest = greatest.max(if ty.is_nan(bits) {
                        f64::INFINITY
                    } else {
                        number::to_f64(ty, bits).abs()
                    });
                }
            }
            values.insert(*result, recipe.outputs.iter().map(|&output| columns[output].clone()).collect());
        }
        Outcome { columns: values[&side.result].clone(), faults, greatest }
    }

    fn counterexample(
        &self,
        values: &FxHashMap<Value, Vec<Column>>,
        before: &Outcome,
        after: &Outcome,
        case: usize,
    ) -> String {
        let show = |ty: Ty, columns: &[Column]| {
            let scalar = ty.scalar().expect("it is made of one kind of scalar");
            let texts = columns.iter().map(|own| {
                if own.is_undefined(case) {
                    "an undefined value".to_owned()
                } else {
                    number::format(scalar, own.bits[case])
                }
            });
            let text = Vec::from_iter(texts).join(" ");
            if columns.len() == 1 { text } else { format!("({text})") }
        };
        let given = self.variables.iter().map(|&(slot, value)| {
            let (name, ty) = (&self.rule.slots[slot].name, self.types[slot]);
            format!("{name} = {} ({})", show(ty, &values[&value]), print::type_text(&self.module, ty))
        });
        let given = Some(list_of(given, "and"))
            .filter(|given| !given.is_empty())
            .unwrap_or(print::type_text(&self.module, self.result));
        let instead = if after.faults[case] {
            "is a fault".to_owned()
        } else {
            format!("gives {}", show(self.result, &after.columns))
        };
        format!(
            "for {given}, the pattern gives {} but the replacement {instead}",
            show(self.result, &before.columns)
        )
    }
}
