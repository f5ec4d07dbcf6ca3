//! Uses an earlier instruction's results in the place of a later one that computes the same. Inside an arm of an `if`,
//! and after one that only one arm leaves, its condition is known too.
//!
//! Scope stands in for dominance. An operation that can fault has already run, so it qualifies. A convergent one never
//! does, even in one region: an exit between two ballots changes the lanes.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use sxir_grammar::{Builder, Effect, Floats, Imm, Inst, Local, Module, Op, Value};

use crate::analysis::places::Places;
use crate::rewrite::Replacements;

pub(crate) fn gvn(module: &mut Module) {
    for func in module.funcs.keys() {
        let (places, (computed, truths, replaced)) =
            (Places::of(module, &module.funcs[func].body), Default::default());
        let mut numbering = Numbering { places, computed, truths, replaced };
        Builder::rebuild(module, func, |b, insts| numbering.insts(b, insts, None));
    }
}

type Computation = (Op, Imm, Floats, Vec<Value>);

/// Each table is in order of insertion, so that leaving a region cuts it back.
struct Numbering {
    places: Places,
    computed: IndexMap<Computation, Vec<Local>, FxBuildHasher>,
    truths: IndexMap<Local, bool, FxBuildHasher>,
    replaced: Replacements,
}

impl Numbering {
    fn insts(&mut self, b: &mut Builder, insts: Vec<Inst>, given: Option<(Local, bool)>) {
        let outer = (self.computed.len(), self.truths.len());
        self.truths.extend(given);
        for mut inst in insts {
            self.replaced.apply(&mut inst);
            for operand in &mut inst.operands {
                if let Some(&truth) = operand.local().and_then(|local| self.truths.get(&local)) {
                    *operand = b.boolean(truth);
                }
            }
            if inst.op.is_construct() { self.construct(b, inst) } else { self.operation(b, inst) }
        }
        self.computed.truncate(outer.0);
        self.truths.truncate(outer.1);
    }

    fn construct(&mut self, b: &mut Builder, mut inst: Inst) {
        let condition = inst.operands.first().and_then(|first| first.local()).filter(|_| inst.op == Op::If);
        for (index, region) in inst.regions.iter_mut().enumerate() {
            let (old, given) =
                (std::mem::take(&mut region.insts), condition.map(|condition| (condition, index == 0)));
            region.insts = b.region(Vec::new(), |b| self.insts(b, old, given)).insts;
        }
        self.truths.extend(condition.zip(inst.only_arm_that_rejoins().map(|arm| arm == 0)));
        b.push(inst);
    }

    fn operation(&mut self, b: &mut Builder, inst: Inst) {
        let only_computes = matches!(inst.op.effect(), Effect::Pure | Effect::Partial | Effect::Position);
        if only_computes || self.places.is_steady_load(&inst) {
            let mut operands = inst.operands.clone();
            if inst.op.commutes() {
                operands[..2].sort();
            }
            let key = (inst.op, inst.imm.clone(), inst.floats, operands);
            let first = self.computed.entry(key).or_insert_with(|| inst.results.clone());
            if *first != inst.results {
                let pairs = inst.results.iter().zip(first);
                return pairs.for_each(|(&old, &mut new)| self.replaced.insert(b, old, new.into()));
            }
        }
        b.push(inst);
    }
}
