//! Subgroup operations for a target whose lanes may split and rejoin anywhere, as NVIDIA's do.
//!
//! There, each operation names the lanes that take part and waits for them. So the IR's active set is
//! carried in a value: a ballot narrows it at each branch, and after a construct it is what it was
//! before, since exits have been lowered so that no lane passes a construct's end. Lanes that leave
//! early wait under the wider mask, which no operation inside can share.

use sxir_grammar::{Builder, Imm, Inst, Module, Op, Scalar, Scan, Scope, Ty, Value};
use sxir_interp::identity;

use super::exits::lower_to_one_level;
use super::expand::expand_where;
use crate::optimise::dce::sweep;
use crate::optimise::inline::inline;
use crate::rewrite::Replacements;

pub(crate) fn lower_subgroups(module: &mut Module) {
    inline(module);
    expand_where(module, |_, _, inst| {
        inst.op.group() == sxir_grammar::Group::Subgroup && inst.op != Op::Ballot
    });
    for kernel in Vec::from_iter(module.kernels()) {
        if !module.funcs[kernel].body.region.any(&needs_mask) {
            continue;
        }
        lower_to_one_level(module, kernel);
        Builder::rebuild(module, kernel, |b, insts| {
            let everyone = existing_lanes(b);
            carry(b, insts, everyone, &mut Replacements::default());
        });
        sweep(&mut module.funcs[kernel].body, &|inst| inst.op.is_removable());
    }
}

fn needs_mask(inst: &Inst) -> bool {
    inst.op.group() == sxir_grammar::Group::Subgroup
        || inst.op == Op::Barrier && inst.sync().scope == Scope::Subgroup
}

/// A workgroup's last subgroup may not be full.
fn existing_lanes(b: &mut Builder) -> Value {
    let [x, y, z] = [0, 1, 2].map(|axis| b.inst(Op::WorkgroupSize, Imm::Axis(axis), &[])[0]);
    let (size, id) = (b.op(Op::SubgroupSize, &[]), b.op(Op::SubgroupId, &[]));
    let (plane, before) = (b.op(Op::Mul, &[x, y]), b.op(Op::Mul, &[id, size]));
    let total = b.op(Op::Mul, &[plane, z]);
    let left = b.op(Op::Sub, &[total, before]);
    let count = b.op(Op::Min, &[left, size]);
    first_lanes(b, count)
}

/// A mask of the first `count` lanes, for a count from 1 to 32.
fn first_lanes(b: &mut Builder, count: Value) -> Value {
    let (all, width) = (b.number(Ty::U32, u32::MAX), b.number(Ty::U32, 32));
    let absent = b.op(Op::Sub, &[width, count]);
    b.op(Op::Shr, &[all, absent])
}

/// Rebuilds a region whose active lanes are at first `mask`.
fn carry(b: &mut Builder, insts: Vec<Inst>, mut mask: Value, replaced: &mut Replacements) {
    for mut inst in insts {
        replaced.apply(&mut inst);
        b.span = inst.span;
        if needs_mask(&inst) {
            for (&result, value) in inst.results.iter().zip(lower(b, &inst, mask)) {
                replaced.insert(b, result, value);
            }
            continue;
        }
        let masks = match inst.op {
            Op::Block => vec![mask],
            Op::If | Op::Switch => split(b, &inst, mask),
            Op::Loop => {
                let param = b.body.local(Ty::U32);
                inst.operands.push(mask);
                inst.regions[0].params.push(param);
                vec![param.into()]
            }
            _ => Vec::new(),
        };
        inst.operands.extend((inst.op == Op::Continue).then_some(mask));
        if inst.guarded().is_some() {
            mask = masks[1];
        }
        for (region, inner) in inst.regions.iter_mut().zip(masks) {
            let old = std::mem::take(&mut region.insts);
            region.insts = b.region(Vec::new(), |b| carry(b, old, inner, replaced)).insts;
        }
        b.push(inst);
    }
}

/// The lanes of `mask` that take each region of an `if` or a `switch`.
fn split(b: &mut Builder, branch: &Inst, mask: Value) -> Vec<Value> {
    let decider = branch.operands[0];
    let mut tests = Vec::from_iter((branch.op == Op::If).then_some(decider));
    for case in branch.cases() {
        let equal = |&bits: &u64| {
            let number = b.module.splat(b.ty(decider), bits);
            b.op(Op::Eq, &[decider, number])
        };
        let matches: Vec<Value> = case.iter().map(equal).collect();
        tests.extend(matches.into_iter().reduce(|so_far, next| b.op(Op::BitOr, &[so_far, next])));
    }
    let mut masks: Vec<Value> = tests.into_iter().map(|test| b.op(Op::WarpBallot, &[mask, test])).collect();
    masks.push(masks.iter().fold(mask, |rest, &taken| b.op(Op::BitXor, &[rest, taken])));
    masks
}

fn lower(b: &mut Builder, inst: &Inst, mask: Value) -> Vec<Value> {
    let x = inst.operands.first().copied().unwrap_or(mask);
    vec![match inst.op {
        Op::Barrier => return b.inst(Op::WarpBarrier, Imm::None, &[mask]),
        Op::Ballot => {
            let (votes, zero) = (b.op(Op::WarpBallot, &[mask, x]), b.number(Ty::U32, 0));
            b.op(Op::Vector, &[votes, zero, zero, zero])
        }
        Op::Shuffle => shuffle(b, mask, x, inst.operands[1]),
        Op::BroadcastFirst => {
            let first = b.op(Op::FindLsb, &[mask]);
            shuffle(b, mask, x, first)
        }
        reduction => {
            let combiner = reduction.combiner().expect("the other subgroup operations have been expanded");
            match (b.ty(x), inst.scan()) {
                (Ty::BOOL, Scan::Reduce) => vote(b, combiner, mask, x),
                (_, scan) => reduce(b, combiner, mask, x, scan),
            }
        }
    }]
}

/// Only a u32 can be shuffled, so anything else goes as one or two of those.
fn shuffle(b: &mut Builder, mask: Value, x: Value, lane: Value) -> Value {
    let ty = b.scalar(x);
    let (carrier, by) = match ty {
        Scalar::U32 => return b.op(Op::WarpShuffle, &[mask, x, lane]),
        _ if ty.bits() >= 32 => (Ty::of(Scalar::U32, (ty.bits() / 32) as u8), Op::Bitcast),
        Scalar::F16 => (Scalar::U16.into(), Op::Bitcast),
        _ => (Ty::U32, Op::Convert),
    };
    let carried = b.typed(by, carrier, &[x]);
    let shuffled: Vec<Value> =
        b.split(carried).into_iter().map(|part| shuffle(b, mask, part, lane)).collect();
    let carried = b.join(carrier, &mut shuffled.into_iter());
    b.typed(by, ty, &[carried])
}

/// A mask of the lanes that this one combines, if they are active.
fn lanes_combined(b: &mut Builder, scan: Scan) -> Value {
    let (lane, one) = (b.op(Op::LaneId, &[]), b.number(Ty::U32, 1));
    match scan {
        Scan::Reduce | Scan::Cluster(32..) => b.number(Ty::U32, u32::MAX),
        Scan::Inclusive => {
            let count = b.op(Op::Add, &[lane, one]);
            first_lanes(b, count)
        }
        Scan::Exclusive => {
            let own = b.op(Op::Shl, &[one, lane]);
            b.op(Op::Sub, &[own, one])
        }
        Scan::Cluster(size) => {
            let (cluster, start_bits) =
                (b.number(Ty::U32, (1u32 << size) - 1), b.number(Ty::U32, !(u32::from(size) - 1)));
            let start = b.op(Op::BitAnd, &[lane, start_bits]);
            b.op(Op::Shl, &[cluster, start])
        }
    }
}

/// A reduction of bools needs only a ballot.
fn vote(b: &mut Builder, combiner: Op, mask: Value, x: Value) -> Value {
    let counted = if combiner == Op::BitAnd { b.op(Op::Not, &[x]) } else { x };
    let (mut votes, zero, one) =
        (b.op(Op::WarpBallot, &[mask, counted]), b.number(Ty::U32, 0), b.number(Ty::U32, 1));
    if combiner == Op::BitXor {
        let count = b.op(Op::BitCount, &[votes]);
        votes = b.op(Op::BitAnd, &[count, one]);
    }
    b.op(if combiner == Op::BitAnd { Op::Eq } else { Op::Ne }, &[votes, zero])
}

/// Every lane visits every active lane, lowest first. Unlike a butterfly, that is right when the mask has
/// holes, and it adds floats in the reference's order.
fn reduce(b: &mut Builder, combiner: Op, mask: Value, x: Value, scan: Scan) -> Value {
    let (ty, wanted) = (b.scalar(x), lanes_combined(b, scan));
    let (label, left, so_far) = (b.label(), b.body.local(Ty::U32), b.body.local(ty.into()));
    let body = b.region(vec![left, so_far], |b| {
        let (left, so_far, zero, one) =
            (left.into(), so_far.into(), b.number(Ty::U32, 0), b.number(Ty::U32, 1));
        let done = b.op(Op::Eq, &[left, zero]);
        b.guard(done, |b| b.jump(Op::Exit, label, &[so_far]));
        let lane = b.op(Op::FindLsb, &[left]);
        let (theirs, bit) = (shuffle(b, mask, x, lane), b.op(Op::Shl, &[one, lane]));
        let (combined, shared) = (b.op(combiner, &[so_far, theirs]), b.op(Op::BitAnd, &[wanted, bit]));
        let counts = b.op(Op::Ne, &[shared, zero]);
        let next = [b.op(Op::BitXor, &[left, bit]), b.op(Op::Select, &[counts, combined, so_far])];
        b.jump(Op::Continue, label, &next);
    });
    let start = b.module.splat(ty, identity(combiner, ty));
    b.construct(Op::Loop, Imm::Label(label), &[mask, start], vec![body], &[ty.into()])[0]
}
