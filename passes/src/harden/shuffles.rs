//! Has a shuffle from a lane that is not active, or not there, give zero, and so too a question about a lane that a
//! ballot does not have.
//!
//! The shuffle itself stays where it is and runs in the same lanes. A ballot beside it says which those are.

use sxir_grammar::{Builder, Inst, Module, Op, Ty, Value};

use crate::rewrite::rewrite;

pub(crate) fn define_shuffles(module: &mut Module) {
    rewrite(module, |b, mut inst| {
        match inst.op {
            Op::BallotBit | Op::BallotLowest | Op::BallotHighest => return vec![ask_ballot(b, inst)],
            Op::Broadcast if inst.operands[1].local().is_some() => inst.op = Op::Shuffle,
            Op::Rotate => {
                let (size, one) = (b.op(Op::SubgroupSize, &[]), b.number(Ty::U32, 1));
                let bits = b.op(Op::BitCount, &[inst.operands[2]]);
                let (is_power, fitted) =
                    (b.op(Op::Eq, &[bits, one]), b.op(Op::Min, &[inst.operands[2], size]));
                inst.operands[2] = b.op(Op::Select, &[is_power, fitted, size]);
            }
            _ => {}
        }
        let Some(lane) = source(b, &inst) else { return b.push(inst) };
        let (truth, zero) = (b.boolean(true), b.module.splat(b.ty(inst.result()), 0));
        let (active, size, first) =
            (b.op(Op::Ballot, &[truth]), b.op(Op::SubgroupSize, &[]), b.number(Ty::U32, 0));
        let is_there = b.op(Op::Lt, &[lane, size]);
        let asked = b.op(Op::Select, &[is_there, lane, first]);
        let is_active = b.op(Op::BallotBit, &[active, asked]);
        let operands = [b.op(Op::BitAnd, &[is_there, is_active]), b.push(inst)[0], zero];
        vec![b.op(Op::Select, &operands)]
    });
}

fn ask_ballot(b: &mut Builder, inst: Inst) -> Value {
    let (lane, limit) = match inst.operands[..] {
        [_, lane] => (lane, b.op(Op::SubgroupSize, &[])),
        _ => (b.number(Ty::U32, 0), b.op(Op::BallotCount, &inst.operands)),
    };
    let zero = b.module.splat(b.ty(inst.result()), 0);
    let operands = [b.op(Op::Lt, &[lane, limit]), b.push(inst)[0], zero];
    b.op(Op::Select, &operands)
}

/// The lane that a shuffle reads, or a number that is too great for one.
fn source(b: &mut Builder, inst: &Inst) -> Option<Value> {
    use Op::*;
    match (inst.op, &inst.operands[..]) {
        (Shuffle | Broadcast, &[_, lane]) => Some(lane),
        (ShuffleXor | QuadSwap | ShuffleUp | ShuffleDown | QuadBroadcast | Rotate, &[_, by, ..]) => {
            let (own, most) = (b.op(LaneId, &[]), b.number(Ty::U32, 128));
            // No subgroup is larger, and a longer step could wrap round into range.
            let step = b.op(Min, &[by, most]);
            Some(match inst.op {
                ShuffleUp => b.op(Sub, &[own, step]),
                ShuffleDown => b.op(Add, &[own, step]),
                QuadBroadcast => {
                    let four = b.number(Ty::U32, 4);
                    let (lane, is_inside) = (within(b, own, four, by), b.op(Lt, &[by, four]));
                    b.op(Select, &[is_inside, lane, most])
                }
                Rotate => {
                    let onward = b.op(Add, &[own, by]);
                    within(b, own, inst.operands[2], onward)
                }
                _ => b.op(BitXor, &[own, by]),
            })
        }
        _ => None,
    }
}

/// The lane at `place`, going round, in the cluster that `own` is in.
fn within(b: &mut Builder, own: Value, cluster: Value, place: Value) -> Value {
    let one = b.number(Ty::U32, 1);
    let low = b.op(Op::Sub, &[cluster, one]);
    let high = b.op(Op::BitNot, &[low]);
    let parts = [b.op(Op::BitAnd, &[own, high]), b.op(Op::BitAnd, &[place, low])];
    b.op(Op::BitOr, &parts)
}
