//! Makes a module read as its author would have written it, where a shader compiler has been in between.
//!
//! It is no optimiser: every computation stays, and every variable that has a name and is assigned to twice.
//! It also accepts a module in which values are used outside their constructs, as SPIR-V's are, and fixes that.

mod idioms;
mod jumps;
mod loops;
mod order;
mod scopes;
mod variables;

pub(crate) use jumps::straighten;
use sxir_grammar::{Effect, Local, Module, Op, Value};

use crate::optimise::dce::sweep;

pub fn tidy(module: &mut Module) {
    for func in module.funcs.keys() {
        // Every later step assumes that a value is used only inside its own region.
        scopes::close(module, func);
        jumps::straighten(module, func);
        variables::sink(&mut module.funcs[func].body);
    }
    variables::pass_by_value(module);
    for func in module.funcs.keys() {
        variables::promote(module, func);
        jumps::straighten(module, func);
        jumps::simplify_conditions(module, func);
        idioms::restore(module, func);
        let body = &mut module.funcs[func].body;
        let is_named: Vec<bool> = body.locals.values().map(|local| local.name.is_some()).collect();
        let is_unnamed = |local: &Local| !is_named[local.as_u32() as usize];
        sweep(body, &|inst| {
            let is_component = inst.op == Op::Extract
                && inst.operands[1..].iter().all(|index| matches!(index, Value::Literal(_)));
            (is_component || matches!(inst.op.effect(), Effect::Pure | Effect::Position))
                && inst.results.iter().all(is_unnamed)
        });
        order::nest(module, func);
        loops::shape(module, func);
        jumps::name_labels(&mut module.funcs[func].body);
    }
}
