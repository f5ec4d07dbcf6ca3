//! Has memory start as zeros.

use sxir_grammar::{Module, Op, Space, Value};

use crate::lower::zeroed::clear;
use crate::rewrite::rewrite;

pub(crate) fn zero_workgroup(module: &mut Module) {
    zero_globals(module, Space::Workgroup);
}

/// Variables and privates that have no first value, and `undef`.
pub(crate) fn zero_variables(module: &mut Module) {
    zero_globals(module, Space::Private);
    rewrite(module, |b, mut inst| {
        for operand in &mut inst.operands {
            if matches!(operand, Value::Literal(_)) && b.module.known(*operand).is_none() {
                *operand = b.module.splat(b.ty(*operand), 0);
            }
        }
        if inst.op != Op::Var || !inst.operands.is_empty() {
            return b.push(inst);
        }
        let ty = b.pointer(inst.result()).pointee;
        if b.module.value_problem(ty).is_none() {
            inst.operands.push(b.module.splat(ty, 0));
            return b.push(inst);
        }
        let variable = b.push(inst);
        clear(b, variable[0], false);
        variable
    });
}

fn zero_globals(module: &mut Module, space: Space) {
    for id in module.globals.keys() {
        module.globals[id].zeroed |=
            module.global_pointer(id).space == space && module.globals[id].initial.is_none();
    }
}
