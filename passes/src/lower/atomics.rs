//! Float `atomic-min` and `atomic-max`, as a loop that tries to put in the lesser or greater until no
//! one else has got in between.

use sxir_grammar::{Builder, Imm, Module, Op, Order, Sync, Value};

use crate::rewrite::rewrite;

pub(crate) fn lower_atomics(module: &mut Module) {
    rewrite(module, |b, inst| match (inst.op.combiner(), &inst.operands[..]) {
        (Some(best @ (Op::Min | Op::Max)), &[pointer, value]) if b.ty(value).is_float() => {
            vec![update_atomically(b, pointer, inst.sync(), |b, old| b.op(best, &[old, value]))]
        }
        _ => b.push(inst),
    });
}

/// Appends a loop that puts what `change` makes of a scalar in its place, and gives the old value.
pub fn update_atomically(
    b: &mut Builder,
    pointer: Value,
    sync: Sync,
    change: impl FnOnce(&mut Builder, Value) -> Value,
) -> Value {
    let first = b.inst(Op::AtomicLoad, Imm::Sync(Sync { order: Order::Relaxed, ..sync }), &[pointer]);
    let ty = b.scalar(first[0]);
    let (label, expected) = (b.label(), b.body.local(ty.into()));
    let body = b.region(vec![expected], |b| {
        let new = change(b, expected.into());
        let found = b.inst(Op::AtomicCompareExchange, Imm::Sync(sync), &[pointer, expected.into(), new])[0];
        // By their bits, or a NaN would never be found equal.
        let bits = [found, expected.into()].map(|float| b.typed(Op::Bitcast, ty.unsigned(), &[float]));
        let succeeded = b.op(Op::Eq, &bits);
        b.guard(succeeded, |b| b.jump(Op::Exit, label, &[found]));
        b.jump(Op::Continue, label, &[found]);
    });
    b.construct(Op::Loop, Imm::Label(label), &first, vec![body], &[ty.into()])[0]
}
