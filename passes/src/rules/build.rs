//! A term as instructions. Testing a rule and applying it both come here, so what is applied is what was tested.

use sxir_grammar::typing::{Gives, Takes};
use sxir_grammar::{Builder, Imm, Op, Scalar, Ty, Value, Word, number};

use super::Term;
use crate::optimise::fold::compute;

/// Appends a term's instructions, with those on literals folded, unless it is ill-typed with these slots.
/// A literal has the type that its place wants, or else that of `hint`.
pub(super) fn build(b: &mut Builder, term: &Term, slots: &[Value], hint: Option<Ty>) -> Option<Value> {
    match term {
        Term::Slot(slot) => Some(slots[*slot]),
        Term::Number(number) => {
            let usual = [Scalar::I32, Scalar::F32].iter().chain(Scalar::ALL);
            let others = usual.map(|&scalar| hint.unwrap_or(Ty::BOOL).with_scalar(scalar));
            let ty = hint.into_iter().chain(others).find(|&ty| number.bits(ty).is_some())?;
            Some(b.module.splat(ty, number.bits(ty)?))
        }
        Term::Width(slot) => {
            let ty =
                hint.filter(|ty| ty.scalar().is_some_and(|scalar| scalar != Scalar::Bool)).unwrap_or(Ty::I32);
            Some(b.module.splat(ty, number::from_f64(ty.scalar()?, b.scalar(slots[*slot]).bits().into())))
        }
        Term::Apply(op, ty, terms) => {
            let operands = operands(b, *op, terms, slots, hint.filter(|_| op.info().gives == Gives::Same))?;
            b.try_inst(*op, imm(*op, *ty, b.ty(operands[0])), &operands).ok()?;
            let inst = b.insts.pop()?;
            Some(compute(b, &inst).unwrap_or_else(|| b.push(inst))[0])
        }
    }
}

/// A bitcast, like a conversion, goes component by component.
pub(super) fn imm(op: Op, named: Option<Scalar>, from: Ty) -> Imm {
    named.map_or(Imm::None, |to| Imm::Type(if op == Op::Bitcast { from.with_scalar(to) } else { to.into() }))
}

/// Those that have types of their own are built first, and give the others theirs.
fn operands(
    b: &mut Builder,
    op: Op,
    terms: &[Term],
    slots: &[Value],
    mut anchor: Option<Ty>,
) -> Option<Vec<Value>> {
    let mut order = Vec::from_iter(0..terms.len());
    order.sort_by_key(|&index| !has_own_type(&terms[index]));
    let mut values = vec![None; terms.len()];
    for index in order {
        let rule = op.info().takes[index].1;
        let is_like_anchor = rule.is_anchor() || rule == Takes::Same;
        let value = build(
            b,
            &terms[index],
            slots,
            if is_like_anchor { anchor } else { rule.hint(b.module, anchor) },
        )?;
        anchor = is_like_anchor.then(|| b.ty(value)).or(anchor);
        values[index] = Some(value);
    }
    values.into_iter().collect()
}

fn has_own_type(term: &Term) -> bool {
    match term {
        Term::Slot(_) => true,
        Term::Number(number) => number.0.iter().flatten().count() == 1,
        Term::Width(_) => false,
        Term::Apply(op, _, terms) => {
            let rules = op.info().takes.iter().map(|&(_, rule)| rule.is_anchor() || rule == Takes::Same);
            op.info().gives != Gives::Same
                || terms.iter().zip(rules).any(|(term, leads)| leads && has_own_type(term))
        }
    }
}
