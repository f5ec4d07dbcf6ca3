//! SPIR-V assembly to words.

use spirv_tools::TargetEnv;
use spirv_tools::assembler::{Assembler, AssemblerOptions};
use sxir_grammar::target::Environment;
use sxir_grammar::{Diagnostic, Sources, Span};

use super::spirv;

/// Assembly does not say its version, which decides what is valid. Unless one is given, it is the one in the
/// comment that a disassembler writes, or else the oldest in which the module is valid.
pub(super) fn assemble(
    text: Span,
    environment: Option<Environment>,
    sources: &Sources,
) -> Result<Vec<u32>, Diagnostic> {
    let assembler = spirv_tools::assembler::create(Some(TargetEnv::Universal_1_6));
    let binary = assembler.assemble(sources.slice(text), AssemblerOptions::default()).map_err(|error| {
        let Some(found) = error.diagnostic else { return Diagnostic::at(text, error.inner.to_string()) };
        let line = spirv::lines(sources, text).get(found.line).copied();
        Diagnostic::at(line.unwrap_or(text), String::from_iter(found.message.chars().take(400)))
    })?;
    let mut words = binary.as_words().to_vec();
    let noted = sources
        .slice(text)
        .lines()
        .take(8)
        .find_map(|line| line.trim().strip_prefix("; Version: 1.")?.parse().ok());
    let given = environment.map(|environment| environment.spirv).or(noted);
    let as_of = |minor: u8| 0x1_0000 | u32::from(minor) << 8;
    let minor = given.unwrap_or_else(|| {
        // If it is valid in none, the one in which it goes wrong last is the one that was meant.
        let valid_until = |&minor: &u8| {
            words[1] = as_of(minor);
            std::cmp::Reverse(spirv::valid_until(&words))
        };
        (0..=6).min_by_key(valid_until).unwrap_or(0)
    });
    words[1] = as_of(minor);
    Ok(words)
}
