//! Moves work that is the same in every trip to just before the outermost loop that it does not depend on.
//!
//! The loop may exit before reaching it, so it must be speculatable. One that can fault, or a load from memory that
//! never changes, moves only out of a loop that is sure to run it first thing.

use cranelift_entity::SecondaryMap;
use sxir_grammar::{Builder, Effect, Inst, Local, Module, Op, Space};

use crate::analysis::is_speculatable;
use crate::analysis::places::Places;

pub(crate) fn licm(module: &mut Module) {
    for func in module.funcs.keys() {
        let places = Places::of(module, &module.funcs[func].body);
        let mut hoister = Hoister { places, depths: SecondaryMap::new(), hoisted: Vec::new() };
        Builder::rebuild(module, func, |b, insts| hoister.insts(b, insts, false));
    }
}

struct Hoister {
    places: Places,
    /// How many loops each value is defined inside.
    depths: SecondaryMap<Local, usize>,
    /// For each open loop, what goes just before it.
    hoisted: Vec<Vec<Inst>>,
}

impl Hoister {
    /// `is_sure` is whether the innermost loop runs the first of these as soon as it is entered.
    fn insts(&mut self, b: &mut Builder, insts: Vec<Inst>, mut is_sure: bool) {
        let here = self.hoisted.len();
        for mut inst in insts {
            is_sure &= inst.op.is_removable();
            let needed = inst.local_operands().map(|operand| self.depths[operand]).max().unwrap_or(0);
            let depth = needed.max(self.outermost(b, &inst, is_sure));
            inst.results.iter().for_each(|&result| self.depths[result] = depth);
            self.hoisted.extend((inst.op == Op::Loop).then(Vec::new));
            for region in &mut inst.regions {
                region.params.iter().for_each(|&param| self.depths[param] = here + 1);
                let old = std::mem::take(&mut region.insts);
                region.insts = b.region(Vec::new(), |b| self.insts(b, old, inst.op == Op::Loop)).insts;
            }
            b.insts.extend(self.hoisted.drain(here..).flatten());
            self.hoisted.get_mut(depth).unwrap_or(&mut b.insts).push(inst);
        }
    }

    /// The fewest loops that an instruction may be inside, were its operands there.
    fn outermost(&self, b: &Builder, inst: &Inst, is_sure: bool) -> usize {
        let (here, is_steady) = (self.hoisted.len(), self.places.is_steady_load(inst));
        // A uniform's buffer may be shorter than its type, but a push constant is always all there.
        let is_pushed = is_steady && b.pointer(inst.operands[0]).space == Space::PushConstant;
        if is_pushed || is_speculatable(b.module, &b.body, inst) {
            0
        } else if is_sure && (is_steady || inst.op.effect() == Effect::Partial) {
            here - 1
        } else {
            here
        }
    }
}
