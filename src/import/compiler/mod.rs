//! GLSL, HLSL and Slang to modules, by the user's own compilers.
//!
//! This file chooses the compiler. `job` runs one, and `dxc`, `slangc` and `glslang` each know their own options.

mod dxc;
mod glslang;
mod includes;
mod job;
mod slangc;

use job::Job;
use sxir_grammar::{Diagnostic, Sources, list_of, words};

use super::hlsl::{self, Conventions, RepairError};
use super::tokens::Token;
use super::{Errors, Language, Options, Shader, Source};

words! {
    /// An outside program that compiles shaders to SPIR-V.
    pub enum Compiler {
        Dxc = "dxc",
        Slangc = "slangc",
        Glslang = "glslang",
    }
}

/// Why a compiler gave no module.
enum Failure {
    NotInstalled,
    /// It was built without its SPIR-V back end, as the Windows SDK's dxc is.
    LacksSpirv,
    /// It found errors in the shader, or its output is wrong.
    Rejected(Errors),
    /// Nothing else is worth trying: the compiler ran out of time, say, or the shader uses an unsupported feature.
    Fatal(Errors),
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Self::Fatal(error.into())
    }
}

/// Imports a shader with the first compiler that can.
pub(super) fn import(
    source: &Source,
    language: Language,
    options: &Options,
    sources: &mut Sources,
) -> Result<Shader, Errors> {
    let job = Job::new(source, language, options, sources)?;
    let compilers = compilers_for(language, options);
    let mut lacks_spirv = None;
    let mut first_errors = None;
    for &compiler in compilers {
        let result = match compiler {
            Compiler::Dxc => dxc::import(&job, sources),
            Compiler::Slangc => slangc::import(&job, sources),
            Compiler::Glslang => glslang::import(&job, sources),
        };
        match result {
            Ok(shader) if language == Language::Hlsl => {
                return Ok(Shader { compiler: Some(compiler), ..shader });
            }
            Ok(shader) => return Ok(shader),
            Err(Failure::NotInstalled) => {}
            Err(Failure::LacksSpirv) => lacks_spirv = Some(compiler),
            // Slang is not quite a superset of HLSL, so glslang may accept what slangc does not.
            Err(Failure::Rejected(errors)) if compiler == Compiler::Slangc => {
                first_errors = Some(naming(compiler, language, errors));
            }
            Err(Failure::Rejected(errors) | Failure::Fatal(errors)) => {
                return Err(first_errors.unwrap_or_else(|| naming(compiler, language, errors)));
            }
        }
    }
    Err(first_errors.unwrap_or_else(|| no_compiler(language, compilers, lacks_spirv).into()))
}

/// The compilers that can read a language, best first.
fn compilers_for(language: Language, options: &Options) -> &'static [Compiler] {
    match (language, options.conventions) {
        (Language::Slang, _) => &[Compiler::Slangc],
        (Language::Hlsl, Conventions::Direct3d) => &[Compiler::Dxc, Compiler::Slangc, Compiler::Glslang],
        // slangc cannot lay buffers out as dxc does by default, and an Amber script's data depends on that.
        (Language::Hlsl, Conventions::Amber) => &[Compiler::Dxc, Compiler::Glslang],
        _ => &[Compiler::Glslang],
    }
}

/// Says which compiler the errors are about, where there was a choice.
fn naming(compiler: Compiler, language: Language, mut errors: Errors) -> Errors {
    if language == Language::Hlsl
        && let Some(last) = errors.last_mut()
    {
        let advice =
            if compiler == Compiler::Dxc { "" } else { "; sxir prefers dxc, if that is on the PATH" };
        last.notes.push(format!("the HLSL compiler was {compiler}{advice}"));
    }
    errors
}

fn no_compiler(language: Language, compilers: &[Compiler], lacks_spirv: Option<Compiler>) -> Diagnostic {
    let (name, advice) = match language {
        Language::Slang => ("Slang", "slangc comes with the Vulkan SDK, and with Slang's own releases"),
        Language::Hlsl => (
            "HLSL",
            "the Vulkan SDK has these compilers; glslang is also `glslang-tools` on Debian, and `glslang` in Homebrew and conda-forge",
        ),
        _ => (
            "GLSL",
            "install it from the Vulkan SDK, or as `glslang-tools` on Debian, or `glslang` in Homebrew and conda-forge",
        ),
    };
    let mut error =
        Diagnostic::new(format!("importing {name} needs {} on the PATH", list_of(compilers, "or")));
    if let Some(compiler) = lacks_spirv {
        error =
            error.note(format!("the {compiler} on the PATH was built without SPIR-V, so it cannot be used"));
    }
    error.note(advice).note("or compile the shader elsewhere, and import its .spv").unsupported()
}

/// What slangc or glslang made of some HLSL, with that compiler's known mistakes corrected.
fn repaired(
    job: &Job,
    words: Vec<u32>,
    compiler: Compiler,
    tokens: &[Token],
    sources: &mut Sources,
) -> Result<Vec<u32>, Failure> {
    hlsl::repair(&words, compiler, job.options.conventions, tokens).map_err(|error| match error {
        RepairError::Unreadable(error) => Failure::Rejected(error.or_at(job.source.text).into()),
        RepairError::Miscompiled { what, place } => {
            let line = place.and_then(|place| job.line(&place.file, place.line, sources));
            let message = format!("{compiler} compiles {what} wrongly");
            Diagnostic::at(line.unwrap_or(job.source.text), message).unsupported().into()
        }
    })
}
