//! Shaders to modules. Every language goes by way of SPIR-V.
//!
//! - `compiler` runs the user's dxc, slangc or glslang, and `hlsl` makes those agree on what HLSL means.
//! - `wgsl` is naga, and `assembly` is SPIRV-Tools' assembler.
//! - [`spirv`] makes a module of the words.

mod assembly;
mod compiler;
mod hlsl;
pub mod spirv;
mod tokens;
mod wgsl;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use compiler::Compiler;
pub use hlsl::Conventions;
use spirv::{Origin, Original};
use sxir_grammar::target::Environment;
use sxir_grammar::{Diagnostic, Module, Sources, Span, Stage, words};

use crate::files;

words! {
    /// What a file is written in.
    pub enum Language {
        Sexp = "sexp",
        Amber = "amber",
        Spirv = "spirv",
        Assembly = "spvasm",
        Glsl = "glsl",
        Hlsl = "hlsl",
        Slang = "slang",
        Wgsl = "wgsl",
    }
}

/// The endings that glslang knows a stage by.
const STAGES: [(&str, Stage); 6] = [
    ("vert", Stage::Vertex),
    ("tesc", Stage::TessellationControl),
    ("tese", Stage::TessellationEvaluation),
    ("geom", Stage::Geometry),
    ("frag", Stage::Fragment),
    ("comp", Stage::Compute),
];

impl Language {
    pub fn of_name(path: &Path) -> Option<Self> {
        Some(match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "sexp" => Self::Sexp,
            "amber" | "vkscript" => Self::Amber,
            "spv" => Self::Spirv,
            "spvasm" => Self::Assembly,
            "hlsl" => Self::Hlsl,
            "slang" => Self::Slang,
            "wgsl" => Self::Wgsl,
            ending if ending == "glsl" || STAGES.iter().any(|&(stage, _)| stage == ending) => Self::Glsl,
            _ => return None,
        })
    }

    /// By how a file starts, if that is telling, and otherwise by its name.
    pub fn of(path: &Path, bytes: &[u8]) -> Self {
        let marks: [(&[u8], Self); 4] = [
            (b"\x03\x02\x23\x07", Self::Spirv),
            (b"\x07\x23\x02\x03", Self::Spirv),
            (b"; SPIR-V\n", Self::Assembly),
            (b"#!amber", Self::Amber),
        ];
        let marked =
            marks.into_iter().find(|(mark, _)| bytes.starts_with(mark)).map(|(_, language)| language);
        Self::of_name(path)
            .filter(|&named| named == Self::Sexp)
            .or(marked)
            .or(Self::of_name(path))
            .unwrap_or(Self::Sexp)
    }

    /// Whether it has steps to run, as well as a module.
    pub fn is_script(self) -> bool {
        matches!(self, Self::Sexp | Self::Amber)
    }
}

/// How a shader is compiled.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub language: Option<Language>,
    pub stage: Option<Stage>,
    pub entry: Option<String>,
    /// Each is `NAME` or `NAME=VALUE`: a macro, or for WGSL an `override`.
    pub defines: Vec<String>,
    pub includes: Vec<PathBuf>,
    pub environment: Option<Environment>,
    /// Whether HLSL's `half` and `min16` types have 16 bits, and not 32.
    pub has_16bit_types: bool,
    pub conventions: Conventions,
    /// How long each run of an outside compiler may take. The default is 30 seconds.
    pub time_limit: Option<Duration>,
}

impl Options {
    fn wants_16bit_types(&self) -> bool {
        self.has_16bit_types || self.conventions == Conventions::Amber
    }
}

/// An imported module, with the SPIR-V that it was made from.
#[derive(Clone)]
pub struct Shader {
    pub module: Arc<Module>,
    pub original: Arc<Original>,
    /// The compiler that read it, if it is HLSL. Other languages have only one each.
    pub compiler: Option<Compiler>,
}

/// A shader's text, and where its includes are.
pub(crate) struct Source<'a> {
    pub name: &'a str,
    pub text: Span,
    pub folder: &'a Path,
    /// Includes that are not files, each with its path.
    pub virtual_files: &'a [(String, Span)],
}

type Errors = Vec<Diagnostic>;

/// Imports a file's bytes, which are in the language of a shader.
pub fn file(
    path: &Path,
    bytes: Vec<u8>,
    language: Language,
    options: &Options,
    sources: &mut Sources,
) -> Result<Shader, Errors> {
    let whole_name = path
        .file_name()
        .filter(|_| path != files::STANDARD_INPUT)
        .unwrap_or("shader".as_ref())
        .to_string_lossy();
    let name = whole_name.split('.').next().unwrap_or_default();
    if language == Language::Spirv {
        return binary(name, files::name(path), &bytes, options, sources);
    }
    let named = whole_name
        .rsplit('.')
        .find_map(|part| STAGES.iter().find(|&&(ending, _)| ending.eq_ignore_ascii_case(part)));
    let options = Options { stage: options.stage.or(named.map(|&(_, stage)| stage)), ..options.clone() };
    let source = sources.add(files::name(path), files::text(path, bytes)?);
    let folder = path.parent().unwrap_or(Path::new(""));
    text(
        &Source { name, text: sources.whole(source), folder, virtual_files: &[] },
        language,
        &options,
        sources,
    )
}

pub(crate) fn binary(
    name: &str,
    file: String,
    bytes: &[u8],
    options: &Options,
    sources: &mut Sources,
) -> Result<Shader, Errors> {
    let settings = spirv::Settings { name, entry: options.entry.as_deref(), is_wgsl: false };
    spirv::import(spirv::words(bytes)?, &Origin::Binary(file), settings, sources)
}

pub(crate) fn text(
    source: &Source,
    language: Language,
    options: &Options,
    sources: &mut Sources,
) -> Result<Shader, Errors> {
    match language {
        Language::Assembly => {
            let words = assembly::assemble(source.text, options.environment, sources)?;
            let settings =
                spirv::Settings { name: source.name, entry: options.entry.as_deref(), is_wgsl: false };
            spirv::import(words, &Origin::Assembly(source.text), settings, sources)
        }
        Language::Wgsl => wgsl::import(source, options, sources),
        _ => compiler::import(source, language, options, sources),
    }
}
