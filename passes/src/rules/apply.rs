//! Applies rules to each instruction, and again to those that they make, until none fits or the instruction has had its
//! share. So a run always ends, even with rules that undo each other.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use sxir_grammar::{Builder, Diagnostic, Floats, Imm, Inst, Local, Module, Op, Scalar, Value};

use super::build::build;
use super::read::MOST_SLOTS;
use super::{Rule, Term, builtin};
use crate::optimise::fold::compute;
use crate::pipeline::{Context, Fired};
use crate::rewrite::rewrite_func;

/// Rewrites of one instruction and of those that it becomes.
const MOST_REWRITES: u32 = 32;

pub(crate) fn simplify(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    apply(module, context, builtin());
    Ok(())
}

pub(crate) fn own_rules(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    if context.rules.is_empty() {
        return Err(Diagnostic::new("the pass `rules` has no rules to apply")
            .note("define one with `(rule ...)`, or give `--rules FILE`"));
    }
    apply(module, context, &[]);
    Ok(())
}

fn apply(module: &mut Module, Context { rules, fired, .. }: &mut Context, more: &[Rule]) {
    fired
        .add(Fired { counts: rules.iter().map(|rule| (rule.name.clone(), 0)).collect(), ..Fired::default() });
    let mut by_op = FxHashMap::<Op, Vec<&Rule>>::default();
    for rule in rules.iter().chain(more) {
        let Term::Apply(op, ..) = rule.pattern else { unreachable!("a pattern starts with an operation") };
        by_op.entry(op).or_default().push(rule);
    }
    for func in module.funcs.keys() {
        let mut rewriter = Rewriter { rules: &by_op, made: SecondaryMap::new(), fired, fuel: 0 };
        rewrite_func(module, func, &mut |b, inst| {
            rewriter.fuel = MOST_REWRITES;
            rewriter.inst(b, inst)
        });
    }
}

/// What a pattern can see of an instruction.
#[derive(Clone, Copy)]
struct Made {
    op: Op,
    named: Option<Scalar>,
    floats: Option<Floats>,
    operands: [Option<Value>; 4],
}

/// A match so far.
#[derive(Clone, Copy)]
struct Found {
    slots: [Option<Value>; MOST_SLOTS],
    /// The least freedom of any instruction in it that has floats.
    floats: Option<Floats>,
}

struct Rewriter<'a> {
    rules: &'a FxHashMap<Op, Vec<&'a Rule>>,
    made: SecondaryMap<Local, Option<Made>>,
    fired: &'a mut Fired,
    fuel: u32,
}

impl Rewriter<'_> {
    fn inst(&mut self, b: &mut Builder, inst: Inst) -> Vec<Value> {
        if !inst.op.only_computes() || inst.results.len() != 1 {
            return b.push(inst);
        }
        if let Some(literals) = compute(b, &inst) {
            return literals;
        }
        let keeps_shape = |ty: sxir_grammar::Ty| {
            inst.op == Op::Convert || ty == b.ty(inst.operands[0]).with_scalar(b.scalar(inst.result()))
        };
        self.made[inst.results[0]] = Some(Made {
            op: inst.op,
            named: if let Imm::Type(ty) = inst.imm { ty.scalar().filter(|_| keeps_shape(ty)) } else { None },
            floats: b.module.has_freedom(&b.body, &inst).then_some(inst.floats),
            operands: std::array::from_fn(|index| inst.operands.get(index).copied()),
        });
        for rule in self.rules.get(&inst.op).into_iter().flatten() {
            let Some((insts, result)) = self.replacement(b, rule, inst.result()) else { continue };
            if self.fuel == 0 {
                self.fired.stopped.insert(rule.name.clone());
                break;
            }
            self.fuel -= 1;
            *self.fired.counts.entry(rule.name.clone()).or_default() += 1;
            let mut replaced = FxHashMap::default();
            for mut new in insts {
                new.operands
                    .iter_mut()
                    .for_each(|operand| *operand = *replaced.get(operand).unwrap_or(operand));
                replaced.insert(new.result(), self.inst(b, new)[0]);
            }
            return vec![*replaced.get(&result).unwrap_or(&result)];
        }
        b.push(inst)
    }

    /// The instructions that a rule would put in the place of a value's, and what would then stand for it.
    fn replacement(&self, b: &mut Builder, rule: &Rule, value: Value) -> Option<(Vec<Inst>, Value)> {
        let mut matches = Vec::new();
        let matcher = Matcher { b, made: &self.made, rule };
        matcher.term(&rule.pattern, value, Found { slots: [None; MOST_SLOTS], floats: None }, &mut |found| {
            matches.push(found)
        });
        matches.into_iter().find_map(|found| {
            let slots = Vec::from_iter(found.slots.into_iter().flatten());
            let is_tested = rule.untested.is_empty()
                || !rule.untested.contains(&Vec::from_iter(slots.iter().map(|&own| b.ty(own))));
            b.floats = found.floats.unwrap_or_default();
            if !is_tested || rule.is_fast && found.floats == Some(Floats::Strict) {
                return None;
            }
            let (ty, mut result) = (b.ty(value), None);
            let region = b.region(Vec::new(), |b| {
                let holds = rule.conditions.iter().all(|condition| {
                    let truth =
                        build(b, condition, &slots, None).filter(|&truth| b.scalar(truth) == Scalar::Bool);
                    truth.and_then(|truth| b.module.known(truth)).is_some_and(|all| !all.contains(&0))
                        && b.insts.is_empty()
                });
                result = holds.then(|| build(b, &rule.replacement, &slots, Some(ty))).flatten();
            });
            Some((region.insts, result.filter(|&result| b.ty(result) == ty)?))
        })
    }
}

struct Matcher<'a> {
    b: &'a Builder<'a>,
    made: &'a SecondaryMap<Local, Option<Made>>,
    rule: &'a Rule,
}

impl Matcher<'_> {
    /// Calls `then` with each way in which a value fits a term.
    fn term(&self, term: &Term, value: Value, mut found: Found, then: &mut dyn FnMut(Found)) {
        match term {
            &Term::Slot(index) => {
                let (slot, known) = (&self.rule.slots[index], self.b.module.known(value));
                let fits = match (found.slots[index], &slot.number) {
                    (Some(earlier), _) => earlier == value,
                    (_, Some(number)) => known.is_some_and(|all| {
                        all.iter().all(|&bits| Some(bits) == number.bits(self.b.ty(value)))
                    }),
                    (None, None) => (known.is_some() || !slot.is_constant) && slot.admits(self.b.ty(value)),
                };
                found.slots[index] = Some(value);
                fits.then(|| then(found));
            }
            Term::Apply(op, named, terms) => {
                let made = value.local().and_then(|local| self.made[local]);
                let Some(Made { floats, mut operands, .. }) =
                    made.filter(|made| (made.op, made.named) == (*op, *named))
                else {
                    return;
                };
                found.floats = found.floats.into_iter().chain(floats).min();
                self.all(terms, &operands, found, then);
                if op.commutes() {
                    operands.swap(0, 1);
                    self.all(terms, &operands, found, then);
                }
            }
            Term::Number(_) | Term::Width(_) => unreachable!("a pattern's literals are slots"),
        }
    }

    fn all(&self, terms: &[Term], values: &[Option<Value>], found: Found, then: &mut dyn FnMut(Found)) {
        match (terms, values) {
            ([term, terms @ ..], [Some(value), values @ ..]) => {
                self.term(term, *value, found, &mut |found| self.all(terms, values, found, then))
            }
            _ => then(found),
        }
    }
}
