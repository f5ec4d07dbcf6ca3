//! A rule at one combination of types, and whether it holds in given cases.
//!
//! Wherever the pattern has a meaning, the replacement must have the same, bit for bit but for which NaN. Where the
//! pattern is an undefined value the replacement may be any value, and where it is a fault, anything at all. The floats of
//! a `:floats fast` rule may differ as `legal` allows.

use sxir_grammar::{Body, Builder, Module, Scalar, Ty, list_of, number, print};
use sxir_interp::recipe::Column;

use super::cases::{Batch, Cases, Variable};
use super::side::{Side, Table};
use super::{Rule, legal};

pub(super) struct Trial<'a> {
    pub rule: &'a Rule,
    /// The type of each slot.
    pub types: Vec<Ty>,
    pub variables: Vec<Variable>,
    pub pattern: Side,
    pub replacement: Side,
    pub conditions: Vec<Side>,
}

/// What one case says about a rule, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Holds,
    /// The case does not meet the conditions, or the pattern has no meaning in it.
    Irrelevant,
    /// The sides of a fast rule differ by an accident: a comparison is close, or the replacement overflows.
    Excused,
    Fails,
}

/// A case in which a rule is wrong, described for the user.
pub(super) struct Counterexample(pub String);

/// How a rule did on its sampled cases.
pub(super) struct Passed {
    pub cases: u64,
    pub is_exhaustive: bool,
}

/// A rule's sides in each case of a batch.
pub(super) struct Evaluation<'a> {
    trial: &'a Trial<'a>,
    pattern: Table<'a>,
    replacement: Table<'a>,
    conditions: Vec<Table<'a>>,
}

impl<'a> Trial<'a> {
    /// Returns None if the rule is ill-typed when its slots have these types.
    pub fn new(rule: &'a Rule, types: Vec<Ty>) -> Option<Self> {
        let mut module = Module::default();
        let mut b = Builder::new(&mut module, Body::default());
        let mut slots = Vec::new();
        let mut variables = Vec::new();
        for (slot, &ty) in types.iter().enumerate() {
            if let Some(number) = &rule.slots[slot].number {
                slots.push(b.module.splat(ty, number.bits(ty)?));
            } else {
                slots.push(b.body.local(ty).into());
                variables.push(Variable {
                    slot,
                    scalar: ty.scalar()?,
                    count: b.module.scalar_count(ty) as usize,
                });
            }
        }
        let pattern = Side::new(&mut b, &rule.pattern, &slots, None)?;
        let replacement = Side::new(&mut b, &rule.replacement, &slots, Some(pattern.ty))?;
        let conditions = rule.conditions.iter().map(|condition| Side::new(&mut b, condition, &slots, None));
        let conditions: Vec<Side> = conditions.collect::<Option<_>>()?;
        let is_well_typed = replacement.ty == pattern.ty
            && conditions.iter().all(|condition| condition.ty.scalar() == Some(Scalar::Bool));
        is_well_typed.then_some(Self { rule, types, variables, pattern, replacement, conditions })
    }

    /// The type of each scalar of the variables, in order.
    pub fn inputs(&self) -> impl Iterator<Item = Scalar> {
        self.variables.iter().flat_map(|variable| std::iter::repeat_n(variable.scalar, variable.count))
    }

    pub fn has_floats(&self) -> bool {
        [&self.pattern, &self.replacement].into_iter().chain(&self.conditions).any(Side::has_floats)
    }

    /// Tries the rule on edge values and random ones, and on all values if there are few enough.
    pub fn sample(&self) -> Result<Passed, Counterexample> {
        let cases = Cases::new(self.rule, &self.variables);
        let mut held = 0;
        let mut excused = 0;
        let mut first_excused = None;
        for batch in cases.batches() {
            let evaluation = self.evaluate(&batch);
            for case in 0..batch.length {
                match evaluation.verdict(case) {
                    Verdict::Holds => held += 1,
                    Verdict::Irrelevant => {}
                    Verdict::Excused => {
                        excused += 1;
                        first_excused.get_or_insert_with(|| evaluation.counterexample(case));
                    }
                    Verdict::Fails => return Err(evaluation.counterexample(case)),
                }
            }
        }
        // A difference that shows in most cases is no accident.
        match first_excused {
            Some(counterexample) if excused > held => Err(counterexample),
            _ => Ok(Passed { cases: held, is_exhaustive: cases.is_exhaustive() }),
        }
    }

    /// Tries cases that a search has proposed. Nothing is a counterexample until it has failed here.
    pub fn confirm(&self, batch: &Batch) -> Result<(), Counterexample> {
        let evaluation = self.evaluate(batch);
        match (0..batch.length).find(|&case| evaluation.verdict(case) == Verdict::Fails) {
            Some(case) => Err(evaluation.counterexample(case)),
            None => Ok(()),
        }
    }

    pub fn evaluate(&self, batch: &Batch) -> Evaluation<'_> {
        let Batch { columns, length } = batch;
        Evaluation {
            trial: self,
            pattern: self.pattern.tabulate(columns, *length),
            replacement: self.replacement.tabulate(columns, *length),
            conditions: self
                .conditions
                .iter()
                .map(|condition| condition.tabulate(columns, *length))
                .collect(),
        }
    }
}

impl Evaluation<'_> {
    pub fn verdict(&self, case: usize) -> Verdict {
        if self.pattern.faults[case] || !self.conditions.iter().all(|condition| condition.is_true(case)) {
            return Verdict::Irrelevant;
        }
        if self.replacement.faults[case] {
            return self.judge_difference(case, &[]);
        }
        let ty = self.trial.pattern.ty.scalar().expect("a result is made of one kind of scalar");
        let mut differing = Vec::new();
        for (component, (old, new)) in self.pattern.outputs().zip(self.replacement.outputs()).enumerate() {
            if old.is_undefined(case) {
                continue;
            }
            if new.is_undefined(case) {
                return Verdict::Fails;
            }
            if !ty.same(old.bits[case], new.bits[case]) {
                differing.push(component);
            }
        }
        if differing.is_empty() { Verdict::Holds } else { self.judge_difference(case, &differing) }
    }

    /// Judges a case in which these components differ, or in which the replacement is a fault.
    fn judge_difference(&self, case: usize, components: &[usize]) -> Verdict {
        if self.trial.rule.is_fast {
            legal::judge(&self.pattern, &self.replacement, case, components)
        } else {
            Verdict::Fails
        }
    }

    fn counterexample(&self, case: usize) -> Counterexample {
        let Trial { rule, types, variables, pattern, .. } = self.trial;
        let type_text = |ty| print::type_text(&Module::default(), ty);
        // A side's first nodes are its inputs.
        let mut inputs = self.pattern.nodes.iter();
        let mut given = Vec::new();
        for variable in variables {
            let ty = types[variable.slot];
            let value = value_text(ty, inputs.by_ref().take(variable.count), case);
            given.push(format!("{} = {value} ({})", rule.slots[variable.slot].name, type_text(ty)));
        }
        let given = if given.is_empty() { type_text(pattern.ty) } else { list_of(given, "and") };
        let old = value_text(pattern.ty, self.pattern.outputs(), case);
        let new = if self.replacement.faults[case] {
            "is a fault".to_owned()
        } else {
            format!("gives {}", value_text(pattern.ty, self.replacement.outputs(), case))
        };
        Counterexample(format!("for {given}, the pattern gives {old} but the replacement {new}"))
    }
}

/// Writes the value of type `ty` whose scalars these columns hold in one case.
fn value_text<'c>(ty: Ty, columns: impl Iterator<Item = &'c Column>, case: usize) -> String {
    let scalar = ty.scalar().expect("a value is made of one kind of scalar");
    let scalar_text = |column: &Column| {
        if column.is_undefined(case) {
            "an undefined value".to_owned()
        } else {
            number::format(scalar, column.bits[case])
        }
    };
    let text = Vec::from_iter(columns.map(scalar_text)).join(" ");
    if matches!(ty, Ty::Scalar(_)) { text } else { format!("({text})") }
}
