//! Runs a dispatch on the interpreter after its module has been emitted as SPIR-V and imported again. That
//! holds the emitter against the importer, and needs no device.

use sxir_grammar::target::{Environment, Target};
use sxir_grammar::{Diagnostic, GlobalId, Module, Severity, Sources, Span};
use sxir_interp::{Bound, Buffer, Dispatch};
use sxir_passes::keep_only;

use super::Case;
use crate::import::spirv::{self, Origin, Settings};

pub(super) fn run(case: &Case, buffers: &mut Vec<Buffer>) -> Result<(), Diagnostic> {
    let mut module = Module::clone(&case.module);
    keep_only(&mut module, &[case.kernel]);
    let words = sxir_emit::spirv(&module, &Target::spirv(Environment::default()))?.words;
    let imported = spirv::import(words, &Origin::Generated, Settings::default(), &mut Sources::default());
    let module = imported.map(|shader| shader.module).map_err(|mut errors| {
        Diagnostic::new(format!("sxir cannot import its own SPIR-V: {}", errors.remove(0).message))
            .severity(Severity::Failure)
    })?;

    let (kernel, own) = (module.kernels().next().expect("the kernel has been imported"), buffers.len());
    buffers.extend(case.dispatch().push_constants(buffers));
    // Nothing but a binding and a kind says which global is which.
    let place = |module: &Module, id: GlobalId| {
        let pointer = module.global_pointer(id);
        (
            module.globals[id].binding,
            pointer.space,
            pointer.handle(),
            pointer.count.map(|count| module.length(count)),
        )
    };
    let bindings = module.globals_used(kernel).into_iter().flat_map(|global| {
        let mut before = case.bindings.chunk_by(|one, next| one.global == next.global);
        match before.find(|all| place(&case.module, all[0].global) == place(&module, global)) {
            _ if module.globals[global].offset.is_some() => vec![Bound::whole(global, own)],
            found => found.unwrap_or_default().iter().map(|&bound| Bound { global, ..bound }).collect(),
        }
    });
    let ran = Dispatch { module: &module, kernel, bindings: &Vec::from_iter(bindings), ..case.dispatch() }
        .run(buffers);
    buffers.truncate(own);
    ran.map_err(|mut fault| {
        fault.labels.retain(|&(span, _)| span != Span::default());
        fault
    })
}
