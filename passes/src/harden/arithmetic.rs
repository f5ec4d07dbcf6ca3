//! Defines arithmetic as WGSL does. Each guards an operand and never a result, since a fault is one even if its
//! result is not used.

use sxir_grammar::{Builder, Floats, Inst, Module, Op, Scalar, Ty, Value, number};

use crate::analysis::is_speculatable;
use crate::rewrite::rewrite;

/// A divisor that would fault is 1: the quotient is the dividend, and the remainder 0.
pub(crate) fn define_division(module: &mut Module) {
    rewrite(module, |b, mut inst| {
        if let (Op::Div | Op::Rem | Op::Mod, &[x, y]) = (inst.op, &inst.operands[..])
            && !is_speculatable(b.module, &b.body, &inst)
        {
            let (ty, scalar) = (b.ty(x), b.scalar(x));
            let mut faults = has_bits(b, y, 0);
            if scalar.is_signed() {
                let both = [has_bits(b, x, scalar.sign_bit()), has_bits(b, y, scalar.mask())];
                let overflows = b.op(Op::BitAnd, &both);
                faults = b.op(Op::BitOr, &[faults, overflows]);
            }
            let one = b.number(ty, 1);
            inst.operands[1] = b.op(Op::Select, &[faults, one, y]);
        }
        b.push(inst)
    });
}

fn has_bits(b: &mut Builder, value: Value, bits: u64) -> Value {
    let wanted = b.module.splat(b.ty(value), bits);
    b.op(Op::Eq, &[value, wanted])
}

/// A count is taken modulo the width, and a field of bits is cut short at the top.
pub(crate) fn define_shifts(module: &mut Module) {
    rewrite(module, |b, mut inst| {
        let width = |b: &Builder| u64::from(b.scalar(inst.operands[0]).bits());
        match (inst.op, &inst.operands[..]) {
            (Op::Shl | Op::Shr, &[_, count])
                if b.module.known(count).is_none_or(|all| all.iter().any(|&own| own >= width(b))) =>
            {
                let mask = b.module.splat(b.ty(count), width(b) - 1);
                inst.operands[1] = b.op(Op::BitAnd, &[count, mask]);
            }
            (Op::BitExtract | Op::BitInsert, &[.., offset, count]) => {
                let end = b
                    .module
                    .known(offset)
                    .zip(b.module.known(count))
                    .map(|(offset, count)| offset[0] + count[0]);
                if end.is_none_or(|end| end > width(b)) {
                    let width = b.module.splat(Ty::U32, width(b));
                    let offset = b.op(Op::Min, &[offset, width]);
                    let room = b.op(Op::Sub, &[width, offset]);
                    let fields = [offset, b.op(Op::Min, &[count, room])];
                    inst.operands.splice(inst.operands.len() - 2.., fields);
                }
            }
            _ => {}
        }
        b.push(inst)
    });
}

/// A float becomes the nearest integer that the type holds, and a NaN becomes 0.
pub(crate) fn define_conversions(module: &mut Module) {
    rewrite(module, |b, inst| {
        if inst.op == Op::Convert && !is_speculatable(b.module, &b.body, &inst) {
            vec![saturate(b, &inst)]
        } else {
            b.push(inst)
        }
    });
}

fn saturate(b: &mut Builder, inst: &Inst) -> Value {
    b.floats = Floats::Strict;
    let (x, to) = (inst.operands[0], b.ty(inst.result()));
    let (float, integer): (Scalar, Scalar) = (b.scalar(x), b.scalar(inst.result()));
    let (least, greatest) = integer.range();
    // Both ends are powers of two, so they are exact, or else an f16's infinities.
    let [low, high, zero] =
        [least, greatest + 1, 0].map(|end| b.module.splat(b.ty(x), number::from_f64(float, end as f64)));
    let [is_low, is_high] = [(Op::Le, low), (Op::Ge, high)].map(|(op, end)| b.op(op, &[x, end]));
    let inside = [(Op::Gt, low), (Op::Lt, high)].map(|(op, end)| b.op(op, &[x, end]));
    let fits = b.op(Op::BitAnd, &inside);
    let safe = b.op(Op::Select, &[fits, x, zero]);
    let converted = b.typed(Op::Convert, integer, &[safe]);
    [(is_low, least), (is_high, greatest)].into_iter().fold(converted, |value, (is_beyond, end)| {
        let end = b.module.splat(to, end as u64 & integer.mask());
        b.op(Op::Select, &[is_beyond, end, value])
    })
}

/// Crossed bounds give the high one.
pub(crate) fn define_clamps(module: &mut Module) {
    rewrite(module, |b, inst| match (inst.op, &inst.operands[..]) {
        (Op::Clamp, &[x, low, high]) => {
            let raised = b.op(Op::Max, &[x, low]);
            vec![b.op(Op::Min, &[raised, high])]
        }
        _ => b.push(inst),
    });
}
