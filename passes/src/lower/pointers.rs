//! Lowerings of pointers and of the memory behind them.

use rustc_hash::FxHashSet;
use sxir_grammar::{Builder, FuncId, Inst, Module, Op, Pointer, Space, Ty, Value};

use super::zeroed::lower_zeroed;
use crate::optimise::inline::{inline, inline_where};
use crate::optimise::localize::localize;
use crate::optimise::unused::keep_only;
use crate::rewrite::rewrite;

/// SPIR-V passes only a whole variable, and none that the host supplies. Nor can a function ask there for the size of
/// whichever kernel called it.
pub(crate) fn inline_for_spirv(module: &mut Module) {
    let order = module.callees_first(module.funcs.keys());
    let mut awkward = FxHashSet::default();
    for &func in order.iter().filter(|&&func| module.funcs[func].entry.is_none()) {
        let asks = |inst: &Inst| {
            inst.op == Op::WorkgroupSize || inst.callee().is_some_and(|callee| awkward.contains(&callee))
        };
        if module.funcs[func].body.region.any(&asks) {
            awkward.insert(func);
        }
    }
    for &id in order.iter().rev() {
        let func = &module.funcs[id];
        if func.params.iter().any(|&ty| {
            module.pointer(ty).is_some_and(|to| !to.space.is_per_lane() && to.space != Space::Workgroup)
        }) {
            awkward.insert(id);
        }
        // Once a function is inlined, its pointer parameters may be parts of something too.
        let params = func
            .body
            .region
            .params
            .iter()
            .filter(|&&param| awkward.contains(&id) && func.body.locals[param].ty.is_pointer());
        let mut parts: FxHashSet<Value> = params.map(|&param| param.into()).collect();
        func.body.region.walk(&mut |inst| {
            parts.extend((inst.op == Op::At).then(|| inst.result()));
            awkward.extend(
                inst.callee().filter(|_| inst.operands.iter().any(|operand| parts.contains(operand))),
            );
        });
    }
    let kept: Vec<FuncId> = module
        .funcs
        .keys()
        .filter(|&func| !awkward.contains(&func) || module.funcs[func].is_pinned)
        .collect();
    inline_where(module, &kept, &|call| awkward.contains(&call));
    keep_only(module, &kept);
}

/// In SPIR-V an array or struct with a layout or an interface is another type than the same without, so it cannot be
/// loaded as one.
pub(crate) fn split_copies(module: &mut Module) {
    rewrite(module, |b, inst| {
        let is_laid_out = |pointer| {
            let Pointer { space, pointee, .. } = b.pointer(pointer);
            let is_block = space.is_interface() && matches!(b.module.innermost(pointee), Ty::Struct(_));
            is_block || space.has_layout() && is_aggregate(pointee)
        };
        match (inst.op, &inst.operands[..]) {
            (Op::Load, &[pointer]) if is_laid_out(pointer) => vec![load_members(b, pointer)],
            (Op::Store, &[pointer, value]) if is_laid_out(pointer) => {
                store_members(b, pointer, value);
                Vec::new()
            }
            _ => b.push(inst),
        }
    });
}

fn is_aggregate(ty: Ty) -> bool {
    matches!(ty, Ty::Array(_) | Ty::Struct(_))
}

fn members(b: &mut Builder, ty: Ty) -> Vec<Value> {
    (0..b.module.member_count(ty).unwrap_or(0)).map(|index| b.index(index)).collect()
}

fn load_members(b: &mut Builder, pointer: Value) -> Value {
    let ty = b.pointer(pointer).pointee;
    if !is_aggregate(ty) {
        return b.op(Op::Load, &[pointer]);
    }
    let loaded = members(b, ty).into_iter().map(|index| {
        let part = b.op(Op::At, &[pointer, index]);
        load_members(b, part)
    });
    let loaded: Vec<Value> = loaded.collect();
    b.compose(ty, &loaded)
}

fn store_members(b: &mut Builder, pointer: Value, value: Value) {
    if !is_aggregate(b.ty(value)) {
        return b.store(pointer, value);
    }
    for index in members(b, b.ty(value)) {
        let (member, part) = (b.op(Op::Extract, &[value, index]), b.op(Op::At, &[pointer, index]));
        store_members(b, part, member);
    }
}

/// A pointer to each scalar of what `pointer` points to.
pub(super) fn scalar_pointers(b: &mut Builder, pointer: Value) -> Vec<Value> {
    let ty = b.pointer(pointer).pointee;
    if let Ty::Scalar(_) = ty {
        return vec![pointer];
    }
    let parts = members(b, ty).into_iter().flat_map(|index| {
        let part = b.op(Op::At, &[pointer, index]);
        scalar_pointers(b, part)
    });
    parts.collect()
}

/// Once everything is inlined, a private is just a variable of the kernel.
pub(crate) fn lower_privates(module: &mut Module) {
    lower_zeroed(module);
    inline(module);
    localize(module);
}
