//! SPIR-V and PTX.
//!
//! Each emitter first runs its target's lowering passes. What is left maps onto the target one
//! instruction at a time, so there is little here to get wrong.

mod ptx;
mod spirv;

pub use ptx::{Parameter, Ptx, PtxKernel, ptx};
pub use spirv::{Spirv, spelling, spirv};

use sxir_grammar::target::Format;
use sxir_grammar::{Diagnostic, Module};
use sxir_passes::{Pipeline, keep_only};

/// The entry points of `module`, and what they call, with only what `format` has.
fn lowered(module: &Module, format: Format) -> Result<Module, Diagnostic> {
    let entries =
        if format == Format::Ptx { Vec::from_iter(module.kernels()) } else { module.entries().collect() };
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
    Pipeline::lowering(format).run(&mut module)?;
    Ok(module)
}
