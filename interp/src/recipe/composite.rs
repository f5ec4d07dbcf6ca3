//! Recipes that take composites apart and put them together. Most only rearrange scalars.

use sxir_grammar::{Body, Imm, Inst, Module, Op, Scalar, Ty};

use super::term::Term;
use super::{BreachKind, Node, Operand, Recipe};

/// An `extract` by a literal path, in time that does not grow with the rest of the composite.
pub(super) fn known_extract(module: &Module, body: &Body, inst: &Inst) -> Option<Recipe> {
    let whole = module.ty(body, *inst.operands.first().filter(|_| inst.op == Op::Extract)?);
    let (ty, start) = descend(module, whole, &module.known_path(whole, &inst.operands[1..])?);
    let nodes: Vec<_> = module.scalars(ty).into_iter().zip((start..).map(Node::Input)).collect();
    Some(Recipe { outputs: (0..nodes.len()).collect(), nodes })
}

/// The member at a path, and how many scalars come before it.
fn descend(module: &Module, whole: Ty, path: &[u32]) -> (Ty, usize) {
    path.iter().fold((whole, 0), |(ty, start), &index| {
        (
            module.member_ty(ty, index).expect("the member exists"),
            start + module.scalars_before(ty, index) as usize,
        )
    })
}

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
    let (whole, path) = (operands[0].ty, &inst.operands[1..end]);
    let known = module.known_path(whole, path);
    let leading =
        || module.known_path(whole, &path[..path.len() - 1]).expect("only the last index may be computed");
    let (ty, start) = descend(module, whole, &known.clone().unwrap_or_else(leading));
    let computed = known.is_none().then(|| {
        let index = operands[end - 1].scalars[0];
        let length = index.number(module.scalar_count(ty) as u32);
        let (fits, text) =
            (index.unsigned().lt(length.unsigned()), "index {0} is out of bounds for a vector of {1}");
        index.provided(fits, BreachKind::Bounds, text, [index, length]).to(Scalar::U32)
    });
    (start..start + module.scalar_count(ty) as usize, computed)
}
