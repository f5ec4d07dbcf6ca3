//! Has each entry point begin by clearing the `:zeroed` memory that it uses.
//!
//! The invocations of a workgroup share the work out for its memory, and then wait for each other.

use sxir_grammar::{Builder, Imm, Module, Op, Space, Ty, Value};

pub(crate) fn lower_zeroed(module: &mut Module) {
    let mut cleared = Vec::new();
    for entry in Vec::from_iter(module.entries()) {
        let mut zeroed = module.globals_used(entry);
        zeroed.retain(|&id| module.globals[id].zeroed);
        Builder::rebuild(module, entry, |b, insts| {
            let is_shared = |b: &Builder, id| b.module.global_pointer(id).space == Space::Workgroup;
            for &id in &zeroed {
                b.span = b.module.globals[id].span;
                clear(b, Value::Global(id), is_shared(b, id));
            }
            if zeroed.iter().any(|&id| is_shared(b, id)) {
                b.inst(Op::Barrier, Op::Barrier.default_imm(), &[]);
            }
            b.insts.extend(insts);
        });
        cleared.extend(zeroed);
    }
    // A function that is called from outside the module comes by way of no entry point.
    let pinned = module.funcs.iter().filter(|(_, func)| func.is_pinned);
    let kept = Vec::from_iter(pinned.flat_map(|(id, _)| module.globals_used(id)));
    cleared.into_iter().for_each(|id| module.globals[id].zeroed = kept.contains(&id));
}

pub(crate) fn clear(b: &mut Builder, pointer: Value, is_shared: bool) {
    let ty = b.pointer(pointer).pointee;
    match ty {
        Ty::Struct(_) => {
            for field in 0..b.module.member_count(ty).unwrap_or(0) {
                let field = b.index(field);
                let part = b.op(Op::At, &[pointer, field]);
                clear(b, part, is_shared);
            }
        }
        Ty::Array(id) => {
            let end = b.length(b.module.array(id).length);
            repeat(b, end, is_shared, |b, index| {
                let part = b.op(Op::At, &[pointer, index]);
                clear(b, part, false);
            });
        }
        _ if is_shared => {
            let once = b.number(Ty::U32, 1);
            repeat(b, once, true, |b, _| clear(b, pointer, false));
        }
        _ => {
            let zero = b.module.splat(ty, 0);
            b.store(pointer, zero);
        }
    }
}

/// Runs `body` once for each index below `end`: in each invocation, or else in one of the workgroup's.
fn repeat(b: &mut Builder, end: Value, is_shared: bool, body: impl FnOnce(&mut Builder, Value)) {
    let (start, step) = if is_shared {
        let [x, y, z] = [0, 1, 2].map(|axis| b.inst(Op::WorkgroupSize, Imm::Axis(axis), &[])[0]);
        let plane = b.op(Op::Mul, &[x, y]);
        (b.op(Op::LocalIndex, &[]), b.op(Op::Mul, &[plane, z]))
    } else {
        (b.number(Ty::U32, 0), b.number(Ty::U32, 1))
    };
    let (label, index) = (b.label(), b.body.local(Ty::U32));
    let region = b.region(vec![index], |b| {
        let done = b.op(Op::Ge, &[index.into(), end]);
        b.guard(done, |b| b.jump(Op::Exit, label, &[]));
        body(b, index.into());
        let next = b.op(Op::Add, &[index.into(), step]);
        b.jump(Op::Continue, label, &[next]);
    });
    b.construct(Op::Loop, Imm::Label(label), &[start], vec![region], &[]);
}
