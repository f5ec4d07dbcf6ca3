//! A dispatch after its module has been emitted as SPIR-V and imported again. Running that on the interpreter holds the
//! emitter against the importer, and needs no device.

use sxir_grammar::target::{Environment, Target};
use sxir_grammar::{Diagnostic, Module, Severity, Sources};
use sxir_passes::keep_only;

use super::Case;
use crate::import::spirv::{self, Origin, Settings};

pub(super) fn of(case: &Case) -> Result<Case, Diagnostic> {
    let mut module = Module::clone(&case.module);
    keep_only(&mut module, &[case.kernel]);
    let words = sxir_emit::spirv(&module, &Target::spirv(Environment::default()))?.words;
    let imported = spirv::import(words, &Origin::Generated, Settings::default(), &mut Sources::default());
    let module = imported.map(|shader| shader.module).map_err(|mut errors| {
        Diagnostic::new(format!("sxir cannot import its own SPIR-V: {}", errors.remove(0).message))
            .severity(Severity::Failure)
    })?;
    case.with_module(module, None)
}
