//! Says in one instruction what a compiler has spread over several.

use rustc_hash::FxHashMap;
use sxir_grammar::{Builder, Effect, FuncId, Imm, Inst, Module, Op, Options, Region, Ty, Value};

use crate::rewrite::rewrite_func;

pub(super) fn restore(module: &mut Module, func: FuncId) {
    // The unnamed values that are a position or a component.
    let mut made = FxHashMap::<Value, Inst>::default();
    rewrite_func(module, func, &mut |b, mut inst| {
        if let Some(axis) = one_axis(b, &inst, &made) {
            inst = axis;
        } else if inst.op == Op::Vector {
            inst.operands = whole_vectors(b, &inst.operands, &made);
        }
        // `(local-index)` in each place says more than a temporary that holds it.
        for operand in &mut inst.operands {
            if let Some(position) = made.get(operand).filter(|made| made.op != Op::Extract) {
                *operand = b.inst(position.op, position.imm.clone(), &[])[0];
            }
        }
        let is_position = inst.op.effect() == Effect::Position && inst.operands.is_empty();
        if (is_position || inst.op == Op::Extract) && b.body.locals[inst.results[0]].name.is_none() {
            made.insert(inst.result(), inst.clone());
        }
        b.push(inst)
    });
    fall_off_the_end(&mut module.funcs[func].body.region);
}

/// `(extract (global-id) :x)` is `(global-id :x)`.
fn one_axis(b: &Builder, inst: &Inst, made: &FxHashMap<Value, Inst>) -> Option<Inst> {
    let (Op::Extract, &[whole, axis]) = (inst.op, &inst.operands[..]) else { return None };
    let op = made.get(&whole).map(|whole| whole.op).filter(|op| op.info().options == Options::Axis)?;
    let axis = b.module.known_index(axis).filter(|&axis| axis < 3)?;
    Some(Inst { op, imm: Imm::Axis(axis as u8), operands: Vec::new(), ..inst.clone() })
}

/// A vector in the place of each run of all its components.
fn whole_vectors(b: &Builder, mut parts: &[Value], made: &FxHashMap<Value, Inst>) -> Vec<Value> {
    let component = |part: &Value| match made.get(part)?.operands[..] {
        [whole, index] => Some((whole, b.module.known_index(index)?)),
        _ => None,
    };
    let (mut joined, count) = (Vec::new(), parts.len());
    while let [first, ..] = parts {
        let run = component(first).and_then(|(whole, _)| {
            let Ty::Vector(length, _) = b.ty(whole) else { return None };
            let run = parts.get(..length.into()).filter(|run| run.len() < count)?;
            run.iter()
                .map(component)
                .eq((0..length.into()).map(|index| Some((whole, index))))
                .then_some((whole, run.len()))
        });
        let (part, length) = run.unwrap_or((*first, 1));
        joined.push(part);
        parts = &parts[length..];
    }
    joined
}

/// A bare `return` that ends an arm of a function's last `if` may as well be that arm's end.
fn fall_off_the_end(region: &mut Region) {
    let is_bare = |jump: &Inst| jump.op == Op::Return && jump.operands.is_empty();
    let [.., choice, end] = &mut region.insts[..] else { return };
    let returns = choice.op == Op::If && choice.regions.iter().all(|arm| is_bare(arm.terminator()));
    let is_never_left = || !choice.regions.iter().any(|arm| arm.any(&|inst| inst.exits(choice.label())));
    if returns && choice.results.is_empty() && (is_bare(end) || is_never_left()) {
        *end = Inst::new(Op::Return, Imm::None, Vec::new(), end.span);
        let label = choice.label();
        for arm in &mut choice.regions {
            fall_off_the_end(arm);
            let jump = arm.insts.last_mut().expect("a region ends in a terminator");
            (jump.op, jump.imm) = (Op::Exit, Imm::Label(label));
        }
    }
}
