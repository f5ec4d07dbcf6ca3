//! Decides whose fault it is when a module that passed SPIR-V's own rules cannot be imported.

use sxir_emit::Spirv;
use sxir_grammar::target::{Environment, Target};
use sxir_grammar::{Diagnostic, FuncId, Module, Severity, limits, verify, verify_calls, verify_sizes};

/// Verifies an imported module. One that exceeds a limit of sxir's is unsupported, and not invalid.
pub(super) fn verify_imported(module: &Module) -> Result<(), Vec<Diagnostic>> {
    let Err(errors) = verify(module) else { return Ok(()) };
    verify_calls(module).map_err(Diagnostic::unsupported)?;
    for entry in module.entries() {
        verify_sizes(module, entry).map_err(Diagnostic::unsupported)?;
    }
    for (id, global) in module.globals.iter() {
        let count = module.global_pointer(id).count.and_then(|count| module.length(count));
        if count.is_some_and(|count| count > limits::DESCRIPTORS) {
            let message = format!("`{}` has more than {} descriptors", global.name, limits::DESCRIPTORS);
            return Err(Diagnostic::at(global.span, message).unsupported().into());
        }
    }
    for kernel in module.kernels() {
        refuse_interface(module, kernel)?;
    }
    Err(errors)
}

/// The validator does not notice an `Input` in a compute shader that is not a built-in, though nothing can supply one.
fn refuse_interface(module: &Module, kernel: FuncId) -> Result<(), Diagnostic> {
    let used = module.globals_used(kernel);
    let Some(&id) = used.iter().find(|&&id| module.global_pointer(id).space.is_interface()) else {
        return Ok(());
    };
    let global = &module.globals[id];
    let message = format!("`{}` is an `Input` or `Output` that a compute shader cannot have", global.name);
    Err(Diagnostic::at(global.span, message).unsupported())
}

/// Assigns the blame for `errors`. A refusal by name stays as it is. Any other error is the module's if the module breaks
/// one of Vulkan's rules, and is otherwise a bug in sxir.
///
/// Vulkan's rules are checked only here, because many modules that break one are harmless and can be imported.
pub(super) fn assign(mut errors: Vec<Diagnostic>, words: Vec<u32>) -> Vec<Diagnostic> {
    let Some(position) = errors.iter().position(|error| error.severity != Severity::Unsupported) else {
        return errors;
    };
    match Spirv::foreign(words, &Target::spirv(Environment::vulkan(4))) {
        Err(invalid) => {
            let notes =
                invalid.notes.iter().map(|note| format!("the module is not valid for Vulkan: {note}"));
            errors[position].notes.extend(notes);
            errors
        }
        Ok(_) => {
            let error = errors.swap_remove(position);
            let message = format!("sxir cannot import this valid SPIR-V: {}", error.message);
            Diagnostic { message, notes: Vec::new(), ..error }.internal().into()
        }
    }
}
