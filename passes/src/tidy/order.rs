//! Moves each unnamed value with one use to just before that use, so that the printer can nest it there.
//!
//! Only what computes or loads is moved, and never past anything that may write or leave.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use sxir_grammar::{Body, Effect, Inst, Local, Op, Region};

/// The printer nests no deeper, and `place` recurses this deep.
const HEIGHT: usize = 12;

pub(super) fn nest(body: &mut Body) {
    let mut is_temporary = SecondaryMap::new();
    for (local, &uses) in body.use_counts().iter() {
        is_temporary[local] = uses == 1 && body.locals.get(local).is_some_and(|data| data.name.is_none());
    }
    region(&mut body.region, &is_temporary);
}

fn region(own: &mut Region, is_temporary: &SecondaryMap<Local, bool>) {
    let mut held = Held::default();
    for mut inst in std::mem::take(&mut own.insts) {
        inst.regions.iter_mut().for_each(|inner| region(inner, is_temporary));
        let heights = inst.local_operands().filter_map(|operand| Some(held.insts.get(&operand)?.1));
        let height = 1 + heights.max().unwrap_or(0);
        let is_quiet =
            matches!(inst.op.effect(), Effect::Pure | Effect::Partial | Effect::Position | Effect::Reads);
        match inst.results[..] {
            [result] if is_quiet && is_temporary[result] && height < HEIGHT => {
                held.order.push(result);
                held.insts.insert(result, (inst, height));
            }
            _ if is_quiet || inst.op == Op::Var => held.place(inst, &mut own.insts),
            _ => {
                let mut last = Vec::new();
                held.place(inst, &mut last);
                // What is left was made earlier. Users come after what they use, so each finds its own here.
                let mut trees = Vec::new();
                while let Some(local) = held.order.pop() {
                    let Some((inst, _)) = held.insts.remove(&local) else { continue };
                    held.place(inst, trees.push_mut(Vec::new()));
                }
                own.insts.extend(trees.into_iter().rev().flatten().chain(last));
            }
        }
    }
}

/// Instructions that wait for their use, each with the height of its tree.
#[derive(Default)]
struct Held {
    insts: FxHashMap<Local, (Inst, usize)>,
    order: Vec<Local>,
}

impl Held {
    /// Appends `inst` after the trees of its operands. A path comes last, though its indices come first.
    fn place(&mut self, inst: Inst, to: &mut Vec<Inst>) {
        let mut path = None;
        for operand in inst.local_operands() {
            let Some((inner, _)) = self.insts.remove(&operand) else { continue };
            let is_path = inner.op == Op::At && inst.op.accesses_memory();
            self.place(inner, to);
            path = path.or(to.pop_if(|_| is_path));
        }
        to.extend(path.into_iter().chain([inst]));
    }
}
