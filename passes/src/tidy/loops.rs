//! Gives a loop that tests at its top just the shape that a `for` or a `while` has.

use cranelift_entity::SecondaryMap;
use sxir_grammar::{Builder, Effect, FuncId, Inst, Local, Module, Op, Space, Value};

use crate::rewrite::rewrite_func;

pub(super) fn shape(module: &mut Module, func: FuncId) {
    let uses = module.funcs[func].body.use_counts();
    rewrite_func(module, func, &mut |b, mut inst| {
        if let Some(guard) = find_guard(&inst) {
            match inst.regions[0].params[..] {
                [] => negate(b, &mut inst.regions[0].insts, guard),
                [counter] => count(b, &mut inst.regions[0].insts, guard, counter.into(), &uses),
                _ => {}
            }
        }
        b.push(inst)
    });
}

/// Where a loop has `(unless condition (exit ...))`, if nothing comes before that but its condition.
fn find_guard(inst: &Inst) -> Option<usize> {
    let insts = &inst.regions.first().filter(|body| body.terminator().continues(inst.label()))?.insts;
    let position = insts.iter().position(|inst| inst.results.is_empty())?;
    let guard = &insts[position];
    let only_exits = |arm: usize, label| matches!(&guard.regions[arm].insts[..], [exit] if exit.exits(label));
    (guard.op == Op::If
        && inst.results.is_empty()
        && only_exits(0, guard.label())
        && only_exits(1, inst.label()))
    .then_some(position)
}

fn negate(b: &mut Builder, insts: &mut Vec<Inst>, guard: usize) {
    b.span = insts[guard].span;
    insts[guard].regions.swap(0, 1);
    insts[guard].operands[0] = b.op(Op::Not, &insts[guard].operands);
    insts.insert(guard, b.insts.pop().expect("the negation has just been made"));
}

fn count(
    b: &mut Builder,
    insts: &mut Vec<Inst>,
    guard: usize,
    counter: Value,
    uses: &SecondaryMap<Local, u32>,
) {
    let (Some(test), last) = (guard.checked_sub(1), insts.len() - 2) else { return };
    let feeds = |index: usize| {
        let (inst, user) = (&insts[index], &insts[index + 1]);
        matches!((&inst.operands[..], &inst.results[..]), (&[first, _], &[result])
            if first == counter && uses[result] == 1 && user.operands == [result.into()])
    };
    let is_invariant = |inst: &Inst| !inst.operands.contains(&counter) && is_steady(b, inst);
    if !feeds(test)
        || !feeds(last)
        || !b.scalar(counter).is_integer()
        || !insts[..test].iter().all(is_invariant)
    {
        return;
    }
    let (ty, step) = (b.scalar(counter), insts[last].operands[1]);
    let known = b.module.known(step).map(|bits| ty.to_i128(bits[0]));
    // `i <= 2` is `i < 3`, and `i >= 0` is `i > -1`.
    let beyond = match insts[test].op {
        Op::Le => Some((Op::Lt, 1)),
        Op::Ge => Some((Op::Gt, -1)),
        _ => None,
    };
    if let (Some((strict, further)), Some(&[end])) = (beyond, b.module.known(insts[test].operands[1]))
        && (ty.range().0..=ty.range().1).contains(&(ty.to_i128(end) + further))
        && known.is_some()
        && (insts[last].op == Op::Add || ty.is_signed() && insts[last].op == Op::Sub)
    {
        (insts[test].op, insts[test].operands[1]) =
            (strict, b.module.splat(b.ty(counter), end.wrapping_add(further as u64) & ty.mask()));
    }
    insts[test].op = match (insts[test].op, insts[last].op, known) {
        (Op::Lt, Op::Add, None | Some(0..)) => Op::Ge,
        (Op::Gt, Op::Add, Some(..0)) => Op::Le,
        (Op::Gt, Op::Sub, Some(step @ 1..)) if ty.is_signed() => {
            (insts[last].op, insts[last].operands[1]) =
                (Op::Add, b.module.splat(b.ty(counter), -step as u64 & ty.mask()));
            Op::Le
        }
        _ => return,
    };
    insts[guard].regions.swap(0, 1);
    // They ran at the top of the first trip, so they may as well run just before it.
    b.insts.extend(insts.drain(..test));
}

/// Whether it gives the same each time, given the same operands.
fn is_steady(b: &Builder, inst: &Inst) -> bool {
    match inst.op.effect() {
        Effect::Pure | Effect::Partial | Effect::Position => true,
        _ if inst.op != Op::Load => false,
        _ => {
            let (pointer, mut globals) = (b.pointer(inst.operands[0]), b.module.globals.values());
            let may_change =
                pointer.space == Space::Buffer && globals.any(|global| global.aliased || global.volatile);
            pointer.read_only && pointer.space != Space::Input && !may_change
        }
    }
}
