//! Replaces the transcendental functions with those of `maths.sexp` or `maths-f32.sexp`, inlined.

use sxir_grammar::target::{Feature, Format};
use sxir_grammar::{Diagnostic, FuncId, Imm, Module, Op, Ty, Word, read};

use super::expand::expand_where;
use super::widen::widened;
use crate::optimise::inline::inline_where;
use crate::optimise::unused::keep_only;
use crate::pipeline::Context;
use crate::rewrite::rewrite;

/// With no target, it replaces them all.
pub(crate) fn lower_maths(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    let spirv = context.target.filter(|target| target.format != Format::Ptx);
    let is_lacking = |op: Op| op.is_transcendental() && spirv.is_none_or(|target| target.lacks.contains(&op));
    if !module.funcs.values().any(|func| func.body.region.any(&|inst| is_lacking(inst.op))) {
        return Ok(());
    }
    expand_where(module, |module, body, inst| {
        is_lacking(inst.op) && matches!(module.ty(body, inst.result()), Ty::Vector(..))
    });
    rewrite(module, |b, inst| if is_lacking(inst.op) { widened(b, inst) } else { b.push(inst) });

    let own: Vec<FuncId> = module.funcs.keys().collect();
    let library = module.funcs.next_key();
    let has_f64 = context.target.is_none_or(|target| target.features.contains(&Feature::Float64));
    read::add_library(
        module,
        if has_f64 { include_str!("maths.sexp") } else { include_str!("maths-f32.sexp") },
    );
    rewrite(module, |b, inst| {
        let named = || b.module.funcs.iter().rfind(|(_, func)| func.name == inst.op.word()).map(|(id, _)| id);
        match is_lacking(inst.op).then(named) {
            Some(func) => {
                b.inst(Op::Call, Imm::Func(func.expect("the library has every function")), &inst.operands)
            }
            None => b.push(inst),
        }
    });
    inline_where(module, &own, &|callee| callee >= library);
    keep_only(module, &own);
    Ok(())
}
