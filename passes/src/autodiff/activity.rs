//! The floats that depend on the parameters in question, and the variables that may hold one.
//!
//! What is constant between its steps, such as `floor` or a comparison, depends on nothing. Where such a float would go
//! somewhere that its derivative cannot follow, the function is refused.

use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Body, Diagnostic, Effect, Group, Inst, Local, Module, Op, Value};

use super::partials::{is_differentiable, is_stepwise};
use crate::analysis::places::{Class, Places};

pub(super) struct Activity {
    active: FxHashSet<Value>,
    pub places: Places,
    /// For each value that is `(exp u)`, or that plus a constant, the exponent `u`.
    exponents: FxHashMap<Value, Value>,
}

impl Activity {
    pub fn of(module: &Module, body: &Body, wrt: &[Local]) -> Result<Self, Diagnostic> {
        let places = Places::of(module, body);
        let (mut edges, mut receivers) = (FxHashMap::<Value, Vec<Value>>::default(), FxHashMap::default());
        let is_float = |value: Value| module.ty(body, value).is_float();
        body.region.walk(&mut |inst| {
            let mut edge = |from: Value, to: Value| edges.entry(from).or_default().push(to);
            if inst.op.is_construct() {
                receivers.insert((Op::Exit, inst.label()), &inst.results);
                receivers.insert((Op::Continue, inst.label()), &inst.regions[0].params);
            }
            let variable = places.accessed(inst).filter(|place| matches!(place.class, Class::Variable(_)));
            match (inst.op, variable) {
                (Op::Loop | Op::Continue | Op::Exit, _) => {
                    let key = (if inst.op == Op::Exit { Op::Exit } else { Op::Continue }, inst.label());
                    inst.operands.iter().zip(receivers[&key]).for_each(|(&from, &to)| edge(from, to.into()));
                }
                (Op::Store, Some(place)) => edge(inst.operands[1], place.base),
                (Op::Load, Some(place)) if is_float(inst.result()) => edge(place.base, inst.result()),
                (op, _) if is_differentiable(op) && is_float(inst.result()) => {
                    inst.operands.iter().for_each(|&operand| edge(operand, inst.result()))
                }
                (op, _) => assert!(
                    is_stepwise(op) || !op.only_computes() || !is_float(inst.result()),
                    "`{op}` is a primitive on floats, and so needs a derivative"
                ),
            }
        });
        let (mut active, mut pending) =
            (FxHashSet::default(), Vec::from_iter(wrt.iter().map(|&param| Value::from(param))));
        while let Some(value) = pending.pop() {
            if active.insert(value) {
                pending.extend(edges.remove(&value).unwrap_or_default());
            }
        }
        let exponents = exponents(body, &active);
        let activity = Self { active, places, exponents };
        activity.refuse_what_is_lost(module, body).map(|()| activity)
    }

    pub fn has(&self, value: impl Into<Value>) -> bool {
        self.active.contains(&value.into())
    }

    /// Returns `u` if the value is `(exp u)` or `(exp2 u)`, or one of those plus a constant.
    pub fn exponent_of(&self, value: Value) -> Option<Value> {
        self.exponents.get(&value).copied()
    }

    /// Whether a pointer is into a variable that is active.
    pub fn holds(&self, pointer: Value) -> bool {
        self.places.get(pointer).is_some_and(|place| self.has(place.base))
    }

    /// Whether an instruction itself, without what is inside it, has anything to do with the derivative.
    pub fn concerns(&self, inst: &Inst) -> bool {
        inst.operands.iter().any(|&operand| self.has(operand) || self.holds(operand))
    }

    fn refuse_what_is_lost(&self, module: &Module, body: &Body) -> Result<(), Diagnostic> {
        let (mut read, mut first) = (FxHashSet::default(), None);
        body.region.walk(&mut |inst| {
            let reads =
                matches!(inst.op.effect(), Effect::Reads | Effect::Atomic) && !inst.results.is_empty();
            read.extend(self.places.accessed(inst).filter(|_| reads).map(|place| place.class));
        });
        body.region.walk(&mut |inst| {
            let place = self.places.accessed(inst);
            let why = match inst.op.effect() {
                _ if !inst.operands.iter().any(|&operand| self.has(operand) && !module.ty(body, operand).is_pointer()) => return,
                _ if inst.op.group() == Group::Debug => return,
                Effect::Writes | Effect::Atomic => match place {
                    Some(place) if matches!(place.class, Class::Variable(_)) => return,
                    Some(place) if !read.contains(&place.class) => return,
                    _ => "the value goes into memory that is not the function's own variable, and that the function also reads",
                },
                Effect::Convergent | Effect::Reads => "the value goes to other lanes or to an image",
                _ if inst.op == Op::Bitcast && !self.has(inst.result()) => "it looks at the value's bits",
                _ => return,
            };
            first.get_or_insert_with(|| Diagnostic::at(inst.span, format!("a derivative cannot go through this `{}`: {why}", inst.op)).unsupported());
        });
        first.map_or(Ok(()), Err)
    }
}

fn exponents(body: &Body, active: &FxHashSet<Value>) -> FxHashMap<Value, Value> {
    let mut exponents = FxHashMap::default();
    body.region.walk(&mut |inst| {
        let exponent = match (inst.op, &inst.operands[..]) {
            (Op::Exp | Op::Exp2, &[exponent]) => Some(exponent),
            (Op::Add | Op::Sub, &[left, right]) if !active.contains(&left) => exponents.get(&right).copied(),
            (Op::Add | Op::Sub, &[left, right]) if !active.contains(&right) => exponents.get(&left).copied(),
            _ => None,
        };
        if let Some(exponent) = exponent {
            exponents.insert(inst.result(), exponent);
        }
    });
    exponents
}
