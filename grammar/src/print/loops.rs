//! Finds the loops that are exactly what the reader makes of a `for`.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::read::counting::{Direction, is_negation};
use crate::{Body, Inst, Label, Local, Module, Op, Region, Ty, Value};

/// A loop whose one parameter goes up or down by `step` until it reaches `end`.
#[derive(Clone, Copy)]
pub(super) struct Counted {
    pub end: Value,
    pub step: Value,
}

pub(super) fn counted(
    module: &Module,
    body: &Body,
    is_temporary: &dyn Fn(Local) -> bool,
) -> FxHashMap<Label, Counted> {
    let mut finder = Finder {
        module,
        body,
        is_temporary,
        open: FxHashMap::default(),
        found: FxHashMap::default(),
        depths: SecondaryMap::new(),
        negations: FxHashSet::default(),
    };
    finder.region(&body.region, 0);
    finder.found
}

/// If a loop starts with `(when done (exit ...))` after `skipped` instructions, and goes round at its end: `done`.
pub(super) fn test(body: &Body, inst: &Inst, skipped: usize) -> Option<Value> {
    let insts = &inst.regions[0].insts;
    let guard = insts.get(skipped)?;
    let leaves = guard.guarded()?.exits(inst.label()) && body.labels[guard.label()].is_none();
    (leaves && inst.results.is_empty() && insts.last()?.continues(inst.label())).then(|| guard.operands[0])
}

struct Finder<'a> {
    module: &'a Module,
    body: &'a Body,
    is_temporary: &'a dyn Fn(Local) -> bool,
    /// For each loop that may yet turn out to count: its counter, its depth, and its step once that is seen.
    open: FxHashMap<Label, (Value, usize, Option<Value>)>,
    found: FxHashMap<Label, Counted>,
    /// How many constructs are around each value's definition.
    depths: SecondaryMap<Local, usize>,
    /// The reader refuses these as the step of an unsigned counter.
    negations: FxHashSet<Value>,
}

impl Finder<'_> {
    fn region(&mut self, region: &Region, depth: usize) {
        region.params.iter().for_each(|&param| self.depths[param] = depth);
        for (index, inst) in region.insts.iter().enumerate() {
            if let (Op::Loop, &[counter]) =
                (inst.op, inst.regions.first().map_or(&[][..], |body| &body.params))
            {
                self.open.insert(inst.label(), (counter.into(), depth, None));
            }
            inst.regions.iter().for_each(|inner| self.region(inner, depth + 1));
            inst.results.iter().for_each(|&result| self.depths[result] = depth);
            match inst.op {
                Op::Continue => self.go_round(inst, region.insts[..index].last()),
                Op::Loop => {
                    let counted = self.close(inst);
                    self.found.extend(counted.map(|counted| (inst.label(), counted)));
                }
                _ if is_negation(self.module, inst) => {
                    self.negations.insert(inst.result());
                }
                _ => {}
            }
        }
    }

    /// If `inst` is `(op counter other)` for the one `user`, with `other` from outside the loop: that.
    fn applied(&self, inst: &Inst, user: Value, (counter, depth): (Value, usize)) -> Option<Value> {
        let (&[result], &[first, other]) = (&inst.results[..], &inst.operands[..]) else { return None };
        let is_outside = other.local().is_none_or(|local| self.depths[local] <= depth);
        (user == result.into() && (self.is_temporary)(result) && first == counter && is_outside)
            .then_some(other)
    }

    fn go_round(&mut self, jump: &Inst, before: Option<&Inst>) {
        let Some((counter, depth, known)) = self.open.remove(&jump.label()) else { return };
        let sum = before.filter(|sum| sum.op == Op::Add);
        let step = sum.and_then(|sum| self.applied(sum, jump.operands[0], (counter, depth)));
        if step.is_some() && known.is_none_or(|known| Some(known) == step) {
            self.open.insert(jump.label(), (counter, depth, step));
        }
    }

    fn close(&mut self, inst: &Inst) -> Option<Counted> {
        let (counter, depth, step) = self.open.remove(&inst.label())?;
        let step = step?;
        let Ty::Scalar(ty) = self.module.ty(self.body, counter) else { return None };
        if !ty.is_integer() || !ty.is_signed() && self.negations.contains(&step) {
            return None;
        }
        let insts = &inst.regions[0].insts;
        // Returns the end, if `comparison` is `(op counter end)` and its one use is as `user`.
        let end_of = |comparison: &Inst, op: Op, user: Value| {
            if comparison.op == op { self.applied(comparison, user, (counter, depth)) } else { None }
        };
        let end = match Direction::of(self.module, ty, step) {
            Direction::Up => end_of(&insts[0], Op::Ge, test(self.body, inst, 1)?)?,
            Direction::Down => end_of(&insts[0], Op::Le, test(self.body, inst, 1)?)?,
            Direction::BySign => {
                let [sign, down, up, choice, ..] = &insts[..] else { return None };
                if choice.op != Op::Select || !self.is_only_use(choice, test(self.body, inst, 4)?) {
                    return None;
                }
                let end = end_of(down, Op::Le, choice.operands[1])?;
                let has_one_end = end_of(up, Op::Ge, choice.operands[2])? == end;
                if !has_one_end || !self.tests_sign(sign, step) || !self.is_only_use(sign, choice.operands[0])
                {
                    return None;
                }
                end
            }
        };
        Some(Counted { end, step })
    }

    /// Whether `inst` is `(< step 0)`.
    fn tests_sign(&self, inst: &Inst, step: Value) -> bool {
        let (Op::Lt, &[left, right @ Value::Literal(_)]) = (inst.op, &inst.operands[..]) else {
            return false;
        };
        left == step && self.module.known(right) == Some(&[0])
    }

    /// Whether `operand` is the result of `inst`, and nothing else uses that.
    fn is_only_use(&self, inst: &Inst, operand: Value) -> bool {
        operand == inst.result() && (self.is_temporary)(inst.results[0])
    }
}
