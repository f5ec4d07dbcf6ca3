//! Float `atomic-min` and `atomic-max`, as a loop that tries to put in the lesser or greater until no
//! one else has got in between.

use sxir_grammar::{Builder, Imm, Inst, Module, Op, Order, Sync, Value};

use crate::rewrite::rewrite;

pub(crate) fn lower_atomics(module: &mut Module) {
    rewrite(module, |b, inst| match inst.op {
        Op::AtomicMin | Op::AtomicMax if b.ty(inst.result()).is_float() => retry(b, &inst),
        _ => b.push(inst),
    });
}

fn retry(b: &mut Builder, inst: &Inst) -> Vec<Value> {
    let (pointer, value) = (inst.operands[0], inst.operands[1]);
    let ty = b.scalar(value);
    let first = b.inst(Op::AtomicLoad, Imm::Sync(Sync { order: Order::Relaxed, ..inst.sync() }), &[pointer]);
    let (label, expected) = (b.label(), b.body.local(ty.into()));
    let body = b.region(vec![expected], |b| {
        let best = b.op(inst.op.combiner().expect("min and max combine"), &[expected.into(), value]);
        let found = b.inst(Op::AtomicCompareExchange, inst.imm.clone(), &[pointer, expected.into(), best])[0];
        // By their bits, or a NaN would never be found equal.
        let bits = [found, expected.into()].map(|float| b.typed(Op::Bitcast, ty.unsigned(), &[float]));
        let succeeded = b.op(Op::Eq, &bits);
        b.guard(succeeded, |b| b.jump(Op::Exit, label, &[found]));
        b.jump(Op::Continue, label, &[found]);
    });
    b.construct(Op::Loop, Imm::Label(label), &first, vec![body], &[ty.into()])
}
