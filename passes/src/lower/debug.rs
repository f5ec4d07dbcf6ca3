//! Drops `print` and `assert`, which only the interpreter has. Neither has a result, and a kernel whose assertion fails is
//! at fault, so what a correct kernel computes does not change.

use sxir_grammar::{Group, Module, Region};

pub fn drop_debug(module: &mut Module) {
    module.funcs.values_mut().for_each(|func| drop_from(&mut func.body.region));
}

fn drop_from(region: &mut Region) {
    region.insts.retain(|inst| inst.op.group() != Group::Debug);
    region.insts.iter_mut().flat_map(|inst| &mut inst.regions).for_each(drop_from);
}
