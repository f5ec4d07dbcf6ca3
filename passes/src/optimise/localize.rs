//! Makes a private a variable of each entry point that uses it only in its own body, where mem2reg can get at it.

use rustc_hash::FxHashMap;
use sxir_grammar::{Builder, FuncId, GlobalId, Inst, Module, Op, Space, Value};

use crate::rewrite::rewrite_func;

pub(crate) fn localize(module: &mut Module) {
    for entry in Vec::from_iter(module.entries()) {
        let (body, mut callees) = (&module.funcs[entry].body, Vec::new());
        body.region.walk(&mut |inst| callees.extend(inst.callee()));
        callees.sort();
        callees.dedup();
        let is_private = |ty| module.pointer(ty).is_some_and(|to| to.space == Space::Private);
        if callees.iter().any(|&callee| module.funcs[callee].params.iter().copied().any(is_private)) {
            continue;
        }
        let mut privates = module.globals_used(entry);
        privates.retain(|&id| {
            let global = &module.globals[id];
            let has_value = || module.value_problem(module.global_pointer(id).pointee).is_none();
            is_private(global.ty) && (!global.zeroed || has_value())
        });
        for elsewhere in callees.into_iter().map(|callee| module.globals_used(callee)) {
            privates.retain(|id| elsewhere.binary_search(id).is_err());
        }
        if !privates.is_empty() {
            make_variables(module, entry, privates);
        }
    }
}

fn make_variables(module: &mut Module, entry: FuncId, privates: Vec<GlobalId>) {
    let mut variables = FxHashMap::default();
    Builder::rebuild(module, entry, |b, insts| {
        for id in privates {
            let (global, ty) = (b.module.globals[id].clone(), b.module.global_pointer(id).pointee);
            let initial =
                global.initial.map(Value::Literal).or_else(|| global.zeroed.then(|| b.module.splat(ty, 0)));
            b.span = global.span;
            let variable = b.typed(Op::Var, ty, initial.as_slice());
            b.name(variable, Some(global.name));
            variables.insert(Value::Global(id), variable);
        }
        b.insts.extend(insts);
    });
    rewrite_func(module, entry, &mut |b, inst| {
        let operands =
            Vec::from_iter(inst.operands.iter().map(|operand| *variables.get(operand).unwrap_or(operand)));
        // An `at` is made again, since its result is now in another space.
        if inst.op == Op::At { vec![b.op(Op::At, &operands)] } else { b.push(Inst { operands, ..inst }) }
    });
}
