//! Computes instructions whose operands are all literals, by the interpreter's own recipes, and takes
//! branches that a literal decides.
//!
//! What would be a fault or an undefined value is left for the interpreter to report, and a
//! specialization constant is not a literal.

use sxir_grammar::{Builder, Imm, Inst, Module, Op, Value};
use sxir_interp::recipe::Recipe;

use crate::rewrite::{rewrite, splice};

pub(crate) fn fold(module: &mut Module) {
    rewrite(module, |b, inst| {
        let decider = inst.operands.first().and_then(|&operand| b.module.known(operand)?.first().copied());
        match (inst.op, decider) {
            (Op::Block, _) => splice(b, inst),
            (Op::If | Op::Switch, Some(bits)) => take_region(b, inst, bits),
            (Op::Select, Some(truth)) if b.ty(inst.operands[0]) == sxir_grammar::Ty::BOOL => {
                vec![inst.operands[2 - truth as usize]]
            }
            _ => compute(b, &inst).unwrap_or_else(|| b.push(inst)),
        }
    });
}

/// Exits may name the construct, so it becomes a block.
fn take_region(b: &mut Builder, mut inst: Inst, bits: u64) -> Vec<Value> {
    let taken = inst.region_taken(bits);
    let regions = vec![inst.regions.swap_remove(taken)];
    splice(b, Inst { op: Op::Block, imm: Imm::Label(inst.label()), operands: Vec::new(), regions, ..inst })
}

/// An instruction's results as literals, if its operands are.
pub(crate) fn compute(b: &mut Builder, inst: &Inst) -> Option<Vec<Value>> {
    let inputs =
        inst.operands.iter().map(|&operand| b.module.known(operand)).collect::<Option<Vec<_>>>()?.concat();
    let mut outputs = Recipe::of(b.module, &b.body, inst)?.evaluate(&inputs)?.into_iter();
    let literals = inst.results.iter().map(|&result| {
        let ty = b.body.locals[result].ty;
        let scalars = outputs.by_ref().take(b.module.scalar_count(ty) as usize).collect();
        b.module.composite(ty, scalars)
    });
    Some(literals.collect())
}
