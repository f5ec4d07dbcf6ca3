//! Does narrow arithmetic in 32 bits: operands are converted up, and the result back down.
//!
//! For integers the low bits come out the same. For f16, an f32 has more than twice the precision, so
//! rounding twice gives what rounding once would. That is not so for `fma`, which stays as it is.

use sxir_grammar::{Builder, Inst, Module, Op, Scalar, Value};

use crate::rewrite::rewrite;

pub(crate) fn widen(module: &mut Module) {
    use Op::*;
    rewrite(module, |b, inst| match inst.op {
        Rem if b.scalar(inst.operands[0]).is_float() => b.push(inst),
        Add | Sub | Mul | Div | Rem | Neg | Abs | Min | Max | Eq | Ne | Lt | Le | Gt | Ge | BitAnd
        | BitOr | BitXor | BitNot | Shl | Shr | Floor | Ceil | Trunc | RoundEven | Sqrt => widened(b, inst),
        _ => b.push(inst),
    });
}

fn wide(scalar: Scalar) -> Option<Scalar> {
    match scalar.bits() {
        8 | 16 if scalar.is_float() => Some(Scalar::F32),
        8 | 16 => Some(Scalar::integer(32, scalar.is_signed())),
        _ => None,
    }
}

/// Appends an instruction with one result, in 32 bits if it is narrower.
pub(super) fn widened(b: &mut Builder, inst: Inst) -> Vec<Value> {
    if wide(b.scalar(inst.operands[0])).is_none() {
        return b.push(inst);
    }
    let widen = |&operand| wide(b.scalar(operand)).map_or(operand, |to| b.typed(Op::Convert, to, &[operand]));
    let operands: Vec<Value> = inst.operands.iter().map(widen).collect();
    let (result, wanted) = (b.op(inst.op, &operands), b.scalar(inst.result()));
    vec![if wanted == Scalar::Bool { result } else { b.typed(Op::Convert, wanted, &[result]) }]
}
