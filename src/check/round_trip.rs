//! A dispatch after its module has been printed and read again, and then emitted as SPIR-V and imported again. Running that on the
//! interpreter holds each writer against its reader, and needs no device.

use sxir_grammar::print::{self, Style};
use sxir_grammar::target::{Environment, Target};
use sxir_grammar::{Diagnostic, Module, SourceId, Sources, read};
use sxir_passes::keep_only;

use super::Case;
use crate::import::spirv::{self, Origin, Settings};

pub(super) fn of(case: &Case) -> Result<Case, Diagnostic> {
    let mut module = Module::clone(&case.module);
    keep_only(&mut module, &[case.kernel]);
    let failure = |what: &str, mut errors: Vec<Diagnostic>| {
        Diagnostic::new(format!("sxir cannot read its own {what}: {}", errors.remove(0).message)).internal()
    };
    // A module may be nested too deeply for text.
    if let Ok(text) = print::module(&module, Style::Nested) {
        module = read::text(&text, SourceId::default()).map_err(|errors| failure("text", errors))?;
    }
    let words = sxir_emit::spirv(&module, &Target::spirv(Environment::default()))
        .map_err(|error| Diagnostic { labels: Vec::new(), ..error })?
        .words;
    let imported = spirv::import(words, &Origin::Emitted, Settings::default(), &mut Sources::default());
    case.with_module(imported.map_err(|errors| failure("SPIR-V", errors))?.module, None)
}
