//! Finds the loops that are exactly what the reader makes of a `for`.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::{Body, Inst, Label, Local, Module, Op, Region, Value};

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
        let (step, comparison) = (step?, &inst.regions[0].insts[0]);
        let end = self.applied(comparison, test(self.body, inst, 1)?, (counter, depth))?;
        let ty = self
            .module
            .ty(self.body, counter)
            .components()
            .filter(|&(ty, length)| ty.is_integer() && length == 1)?
            .0;
        let falls = self.module.known(step).is_some_and(|bits| ty.to_i128(bits[0]) < 0);
        (comparison.op == if falls { Op::Le } else { Op::Ge }).then_some(Counted { end, step })
    }
}
