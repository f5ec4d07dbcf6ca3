//! Recipes that take composites apart and put them together. Most only rearrange scalars.

use sxir_grammar::{Imm, Inst, Module, Op, Scalar};

use super::term::Term;
use super::{BreachKind, Operand};

pub(super) fn rearrange<'r>(module: &Module, inst: &Inst, operands: &[Operand<'r>]) -> Vec<Term<'r>> {
    match (inst.op, &inst.imm) {
        (Op::Vector | Op::Make, _) => operands.iter().flat_map(|operand| operand.scalars.clone()).collect(),
        (Op::Swizzle, Imm::Components(chosen)) => {
            chosen.iter().map(|&index| operands[0].scalars[usize::from(index)]).collect()
        }
        (Op::Extract, _) => {
            let (range, index) = locate(module, inst, operands, operands.len());
            let members = &operands[0].scalars[range];
            let Some(index) = index else { return members.to_vec() };
            vec![
                members[1..]
                    .iter()
                    .zip(1..)
                    .fold(members[0], |so_far, (&member, n)| index.eq(n).select(member, so_far)),
            ]
        }
        (Op::Insert, _) => {
            let (range, index) = locate(module, inst, operands, operands.len() - 1);
            let (mut whole, new) = (operands[0].scalars.clone(), &operands[operands.len() - 1].scalars);
            for (n, member) in whole[range].iter_mut().enumerate() {
                *member = index.map_or_else(|| new[n], |index| index.eq(n as u32).select(new[0], *member));
            }
            whole
        }
        _ => unreachable!("`{}` has no recipe", inst.op),
    }
}

/// The scalars that the path in operands `1..end` leads to. If its last step is a computed index into a
/// vector, they are the whole vector's, and the index comes too.
fn locate<'r>(
    module: &Module,
    inst: &Inst,
    operands: &[Operand<'r>],
    end: usize,
) -> (std::ops::Range<usize>, Option<Term<'r>>) {
    let (mut ty, mut start, mut computed) = (operands[0].ty, 0, None);
    for (&value, operand) in inst.operands[1..end].iter().zip(&operands[1..]) {
        let count = module.member_count(ty).expect("a value has a fixed size");
        if let Some(index) = module.known_index(value).filter(|&index| index < count) {
            start += module.scalars_before(ty, index) as usize;
            ty = module.member_ty(ty, index).expect("the member exists");
        } else {
            let (index, length) = (operand.scalars[0], operand.scalars[0].number(count));
            let fits = index.unsigned().lt(length.unsigned());
            let text = "index {0} is out of bounds for a vector of {1}";
            computed = Some(index.provided(fits, BreachKind::Bounds, text, [index, length]).to(Scalar::U32));
        }
    }
    (start..start + module.scalar_count(ty) as usize, computed)
}
