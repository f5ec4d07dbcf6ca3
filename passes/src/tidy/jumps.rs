//! Takes away the blocks and negations that only spell out how a compiler laid its branches out.

use cranelift_entity::SecondaryMap;
use sxir_grammar::{Body, FuncId, Inst, Label, Local, Module, Op, Region, Value};

use crate::rewrite::{rewrite_func, splice};

/// Where nothing but a jump follows a block, its exits make that jump themselves. The same lanes then meet
/// in the same places, since nothing runs in between. Blocks that are left only at their end go.
pub(crate) fn straighten(module: &mut Module, func: FuncId) {
    let body = &mut module.funcs[func].body;
    let mut region = std::mem::take(&mut body.region);
    thread(body, &mut region);
    body.region = region;
    rewrite_func(module, func, &mut |b, inst| {
        if inst.op == Op::Block { splice(b, inst) } else { b.push(inst) }
    });
}

fn thread(body: &mut Body, region: &mut Region) {
    // A `for` counts on as part of its `continue`.
    let tail = match &region.insts[..] {
        [.., sum, jump]
            if sum.op == Op::Add && jump.op == Op::Continue && jump.operands == [sum.result()] =>
        {
            2
        }
        _ => 1,
    };
    if let Some(position) = region.insts.len().checked_sub(tail + 1)
        && region.insts[position].op == Op::Block
        && region.terminator().op != Op::Unreachable
    {
        let tail = region.insts.split_off(position + 1);
        let mut block = region.insts.pop().expect("the block is there");
        let mut inner = block.regions.remove(0);
        divert(body, &mut inner, &block, &tail);
        region.insts.append(&mut inner.insts);
        return thread(body, region);
    }
    region.insts.iter_mut().flat_map(|inst| &mut inst.regions).for_each(|inner| thread(body, inner));
}

/// Puts a copy of `tail` in the place of each exit from `block`.
fn divert(body: &mut Body, region: &mut Region, block: &Inst, tail: &[Inst]) {
    region
        .insts
        .iter_mut()
        .flat_map(|inst| &mut inst.regions)
        .for_each(|inner| divert(body, inner, block, tail));
    let Some(exit) = region.insts.pop_if(|last| last.exits(block.label())) else { return };
    let mut renamed = Vec::from_iter(block.results.iter().copied().zip(exit.operands));
    for mut inst in tail.iter().cloned() {
        for operand in &mut inst.operands {
            *operand = renamed
                .iter()
                .find(|(old, _)| *operand == Value::Local(*old))
                .map_or(*operand, |&(_, new)| new);
        }
        for result in &mut inst.results {
            let copy = body.local(body.locals[*result].ty);
            renamed.push((std::mem::replace(result, copy), copy.into()));
        }
        region.insts.push(inst);
    }
}

/// Swaps an `if`'s arms rather than negate its condition, and has an arm give the truth that it stands for
/// rather than the condition itself. That turns the usual code for `&&` and `||` into `and` and `or`.
pub(super) fn simplify_conditions(module: &mut Module, func: FuncId) {
    let mut negated = SecondaryMap::<Local, Option<Value>>::new();
    rewrite_func(module, func, &mut |b, mut inst| {
        if inst.op == Op::Not && b.body.locals[inst.results[0]].name.is_none() {
            negated[inst.results[0]] = Some(inst.operands[0]);
        }
        if inst.op == Op::If {
            if let Some(positive) = inst.operands[0].local().and_then(|condition| negated[condition]) {
                inst.operands[0] = positive;
                inst.regions.swap(0, 1);
            }
            for (arm, truth) in inst.regions.iter_mut().zip([true, false]) {
                let given = arm.insts.last_mut().into_iter().flat_map(|jump| &mut jump.operands);
                given.filter(|value| **value == inst.operands[0]).for_each(|value| *value = b.boolean(truth));
            }
        }
        b.push(inst)
    });
}

/// Names each label that the text will have to show.
pub(super) fn name_labels(body: &mut Body) {
    let mut jumps = SecondaryMap::<Label, i64>::new();
    body.region.walk(&mut |inst| {
        if matches!(inst.op, Op::Exit | Op::Continue) {
            jumps[inst.label()] += 1;
        }
    });
    let Body { locals, labels, region } = body;
    region.walk(&mut |inst| {
        let Some(inner) = inst.regions.first() else { return };
        let label = inst.label();
        let (name, implied) = match (inst.op, &inner.params[..]) {
            (Op::Loop, params) => {
                let tests =
                    inner.insts.iter().any(|inst| inst.guarded().is_some_and(|jump| jump.exits(label)));
                let is_shorthand = tests
                    && params.len() < 2
                    && inst.results.is_empty()
                    && inner.terminator().continues(label);
                let counter = params.first().and_then(|&counter| locals[counter].name.as_ref());
                (
                    counter.map_or("repeat".to_owned(), |name| format!("each-{name}")),
                    if is_shorthand { 2 } else { -1 },
                )
            }
            (Op::Block, _) => ("done".to_owned(), -1),
            (op, _) => {
                let ends = inst.regions.iter().filter(|arm| arm.terminator().exits(label)).count();
                (if op == Op::If { "branch" } else { "cases" }.to_owned(), ends as i64)
            }
        };
        if jumps[label] > implied {
            labels[label].get_or_insert(name);
        }
    });
}
