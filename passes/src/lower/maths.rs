//! Replaces the transcendental functions with those of `maths.sexp`, inlined.

use sxir_grammar::{FuncId, Imm, Module, Ty, Word, read};

use super::expand::expand_where;
use super::widen::widened;
use crate::dce::keep_only;
use crate::inline::inline_where;
use crate::rewrite::rewrite;

pub(crate) fn lower_maths(module: &mut Module) {
    if !module.funcs.values().any(|func| func.body.region.any(&|inst| inst.op.is_transcendental())) {
        return;
    }
    expand_where(module, |module, body, inst| {
        inst.op.is_transcendental() && matches!(module.ty(body, inst.result()), Ty::Vector(..))
    });
    rewrite(module, |b, inst| if inst.op.is_transcendental() { widened(b, inst) } else { b.push(inst) });

    let own: Vec<FuncId> = module.funcs.keys().collect();
    let library = module.funcs.next_key();
    read::add_library(module, include_str!("maths.sexp"));
    rewrite(module, |b, inst| {
        let named = || b.module.funcs.iter().rfind(|(_, func)| func.name == inst.op.word()).map(|(id, _)| id);
        match inst.op.is_transcendental().then(named) {
            Some(func) => b.inst(
                sxir_grammar::Op::Call,
                Imm::Func(func.expect("the library has every function")),
                &inst.operands,
            ),
            None => b.push(inst),
        }
    });
    inline_where(module, &own, &|callee| callee >= library);
    keep_only(module, &own);
}
