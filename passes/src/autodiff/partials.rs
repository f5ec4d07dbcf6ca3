//! Each primitive's derivative by each of its operands. On scalars the chain rule is the same product both ways, so
//! forward and reverse mode share it.

use std::f64::consts::LN_2;

use sxir_grammar::{Builder, Inst, Op, Value, number};

use super::activity::Activity;
use super::change::Change;

pub(super) fn is_differentiable(op: Op) -> bool {
    use Op::*;
    op.is_transcendental()
        || matches!(
            op,
            Add | Sub | Mul | Div | Neg | Abs | Min | Max | Fma | Sqrt | Select | Convert | Bitcast
        )
}

/// Whether its derivative is zero wherever it has one.
pub(super) fn is_stepwise(op: Op) -> bool {
    matches!(op, Op::Floor | Op::Ceil | Op::Trunc | Op::RoundEven)
}

/// Gives the value that one of the function's own values had.
pub(super) type Primal<'a> = &'a mut dyn FnMut(&mut Builder, Value) -> Value;

/// `change` times the derivative of `inst` by its operand `index`. For a conversion it is still of `change`'s type.
pub(super) fn chain(
    b: &mut Builder,
    activity: &Activity,
    inst: &Inst,
    index: usize,
    change: Change,
    primal: Primal,
) -> Change {
    let is_first_chosen = match inst.op {
        Op::Sub if index == 1 => return change.negated(b),
        Op::Neg => return change.negated(b),
        Op::Add | Op::Sub | Op::Convert | Op::Bitcast => return change,
        Op::Fma if index == 2 => return change,
        Op::Select => primal(b, inst.operands[0]),
        // At a tie, all of the change goes to the first operand.
        Op::Min | Op::Max => {
            let pair = [inst.operands[0], inst.result()].map(|value| primal(b, value));
            b.op(Op::Eq, &pair)
        }
        _ => {
            let slope = build(b, slope(inst.op, index), inst, primal);
            let has_influence = has_influence(b, activity, inst, index, primal);
            return product(b, change, slope, has_influence);
        }
    };
    let is_first = index + 2 == inst.operands.len();
    let is_chosen = if is_first { is_first_chosen } else { b.op(Op::Not, &[is_first_chosen]) };
    change.only_if(b, is_chosen)
}

/// Returns a bool that is false where the result of `inst` stays the same whatever its operand `index` does nearby.
/// Returns None if there is no such case.
fn has_influence(
    b: &mut Builder,
    activity: &Activity,
    inst: &Inst,
    index: usize,
    primal: Primal,
) -> Option<Value> {
    let mut conditions = Vec::new();
    let factor = match (inst.op, index) {
        (Op::Mul | Op::Fma, _) => Some(inst.operands[1 - index]),
        (Op::Div, 1) => Some(inst.operands[0]),
        _ => None,
    };
    // A factor of zero that does not depend on the parameters is a mask, and acts as a `select` does.
    if let Some(factor) = factor
        && !activity.has(factor)
    {
        let factor = primal(b, factor);
        let zero = b.number(b.ty(factor), 0);
        conditions.push(b.op(Op::Ne, &[factor, zero]));
    }
    // A sigmoid's divisor overflows while its exponent is still finite. The quotient has then reached its limit.
    if (inst.op, index) == (Op::Div, 1)
        && let Some(exponent) = activity.exponent_of(inst.operands[1])
    {
        let [is_divisor_infinite, is_exponent_infinite] = [inst.operands[1], exponent].map(|value| {
            let value = primal(b, value);
            b.op(Op::IsInf, &[value])
        });
        let is_divisor_finite = b.op(Op::Not, &[is_divisor_infinite]);
        conditions.push(b.op(Op::BitOr, &[is_divisor_finite, is_exponent_infinite]));
    }
    conditions.into_iter().reduce(|all, next| b.op(Op::BitAnd, &[all, next]))
}

/// Multiplies a change by a slope. Zero times infinity is NaN, as in IEEE, unless no path of the chain rule leads through
/// the product. So the root of a negative that is computed and not chosen does not spoil the derivative.
fn product(b: &mut Builder, change: Change, slope: Value, has_influence: Option<Value>) -> Change {
    let ty = b.scalar(change.amount);
    let plain = b.op(Op::Mul, &[change.amount, slope]);
    if b.module.known(slope).is_some_and(|bits| number::to_f64(ty, bits[0]).is_normal()) {
        return Change { amount: plain, ..change };
    }
    let is_live = match has_influence {
        Some(has_influence) => b.op(Op::BitAnd, &[change.is_live, has_influence]),
        None => change.is_live,
    };
    // Only a NaN is replaced, so that the derivative of this code by a seed of zero is still right.
    let is_number = b.op(Op::Eq, &[plain, plain]);
    let is_kept = b.op(Op::BitOr, &[is_live, is_number]);
    let zero = b.number(ty, 0);
    Change { amount: b.op(Op::Select, &[is_kept, plain, zero]), is_live }
}

/// An expression in the instruction's operands and result.
enum Term {
    Operand(usize),
    Result,
    Number(f64),
    Of(Op, Vec<Term>),
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl std::ops::$trait for Term {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::Of(Op::$trait, vec![self, other])
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

fn slope(op: Op, index: usize) -> Term {
    use Term::{Number, Of, Operand, Result};
    let (x, y, one) = (|| Operand(0), || Operand(1), || Number(1.0));
    let of = |op, x| Of(op, vec![x]);
    let unless_zero =
        |test, value| Of(Op::Select, vec![Of(Op::Eq, vec![test, Number(0.0)]), Number(0.0), value]);
    match (op, index) {
        (Op::Mul | Op::Fma, _) => Operand(1 - index),
        (Op::Div, 0) => one() / y(),
        (Op::Div, _) => of(Op::Neg, Result / y()),
        (Op::Abs, _) => of(Op::Sign, x()),
        (Op::Sqrt, _) => Number(0.5) / Result,
        (Op::Sin, _) => of(Op::Cos, x()),
        (Op::Cos, _) => of(Op::Neg, of(Op::Sin, x())),
        (Op::Tan, _) => one() + Result * Result,
        (Op::Asin, _) => one() / of(Op::Sqrt, (one() - x()) * (one() + x())),
        (Op::Acos, _) => Number(-1.0) / of(Op::Sqrt, (one() - x()) * (one() + x())),
        (Op::Atan, _) => one() / (one() + x() * x()),
        (Op::Atan2, 0) => y() / hypotenuse(x, y) / hypotenuse(x, y),
        (Op::Atan2, _) => of(Op::Neg, x()) / hypotenuse(x, y) / hypotenuse(x, y),
        (Op::Sinh, _) => of(Op::Cosh, x()),
        (Op::Cosh, _) => of(Op::Sinh, x()),
        (Op::Tanh, _) => (one() - Result) * (one() + Result),
        (Op::Asinh, _) => one() / hypotenuse(x, one),
        (Op::Acosh, _) => one() / (of(Op::Sqrt, x() - one()) * of(Op::Sqrt, x() + one())),
        (Op::Atanh, _) => one() / ((one() - x()) * (one() + x())),
        (Op::Exp, _) => Result,
        (Op::Exp2, _) => Result * Number(LN_2),
        (Op::Log, _) => one() / x(),
        (Op::Log2, _) => one() / (x() * Number(LN_2)),
        (Op::Pow, 0) => {
            unless_zero(of(Op::Abs, x()) + of(Op::Abs, y()), y() * Of(Op::Pow, vec![x(), y() - one()]))
        }
        (Op::Pow, _) => unless_zero(Result, Result * of(Op::Log, x())),
        _ => unreachable!("`{op}` has no slope"),
    }
}

/// It is scaled first, since the squares may well be out of range.
fn hypotenuse(a: impl Fn() -> Term, b: impl Fn() -> Term) -> Term {
    let longer = || Term::Of(Op::Max, vec![Term::Of(Op::Abs, vec![a()]), Term::Of(Op::Abs, vec![b()])]);
    let square = |side: &dyn Fn() -> Term| side() / longer() * (side() / longer());
    longer() * Term::Of(Op::Sqrt, vec![square(&a) + square(&b)])
}

fn build(b: &mut Builder, term: Term, inst: &Inst, primal: Primal) -> Value {
    match term {
        Term::Operand(index) => primal(b, inst.operands[index]),
        Term::Result => primal(b, inst.result()),
        Term::Number(number) => b.number(b.ty(inst.result()), number),
        Term::Of(op, terms) => {
            let operands = Vec::from_iter(terms.into_iter().map(|term| build(b, term, inst, primal)));
            b.op(op, &operands)
        }
    }
}
