//! SPIR-V and PTX.
//!
//! Each emitter first runs its target's lowering passes. What is left maps onto the target one
//! instruction at a time, so there is little here to get wrong.

mod ptx;
mod spirv;

pub use ptx::{Parameter, Ptx, PtxKernel, ptx, ptx_for};
pub use spirv::{Spirv, spelling, spirv};

use sxir_grammar::target::{Format, Target};
use sxir_grammar::{Diagnostic, Module};
use sxir_passes::{Pipeline, keep_only};

/// The entry points of `module`, and what they call, with only what `target` has.
fn lowered(module: &Module, target: &Target) -> Result<Module, Diagnostic> {
    let entries = if target.format == Format::Ptx {
        Vec::from_iter(module.kernels())
    } else {
        module.entries().collect()
    };
    if let (None, Some(shader)) = (entries.first(), module.entries().next()) {
        let message = format!("PTX has only kernels, and no {} stage", module.entry(shader).stage);
        return Err(Diagnostic::at(module.funcs[shader].span, message).unsupported());
    }
    if entries.is_empty() {
        let error = Diagnostic::new(format!(
            "the module `{}` has no kernel, so there is nothing to emit",
            module.name
        ));
        return Err(error.note("define one with `(kernel NAME :workgroup SIZE body...)`"));
    }
    let mut module = module.clone();
    keep_only(&mut module, &entries);
    sxir_passes::make_robust(&mut module)?;
    // What is emitted is matched with the host's data by each global's handle, so none may go.
    module.globals.values_mut().for_each(|global| global.is_pinned = true);
    Pipeline::lowering(target).run(&mut module)?;
    let mut lacking = None;
    for func in module.funcs.values().filter(|_| !target.lacks.is_empty()) {
        func.body.region.walk(&mut |inst| {
            lacking = lacking.or(target.lacks.contains(&inst.op).then_some((inst.op, inst.span)))
        });
    }
    match lacking {
        Some((op, span)) => Err(Diagnostic::at(
            span,
            format!("this needs `{op}`, which the target lacks and nothing simpler can stand for"),
        )
        .unsupported()),
        None => Ok(module),
    }
}
