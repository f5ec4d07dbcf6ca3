//! Amber's two script languages, as modules and the steps of a .sexp script.
//!
//! `amberscript` and `vkscript` each read theirs into one [`Script`], and `steps` says that in sxir's terms.
//! Every step keeps the place of the command that it came from, so reports point into the Amber file.

mod amberscript;
mod element;
mod memory;
mod pipeline;
mod steps;
mod tokens;
mod vkscript;

use std::path::Path;

use element::Element;
use sxir_grammar::syntax::Form;
use sxir_grammar::target::Environment;
use sxir_grammar::{Binding, Diagnostic, Scalar, SourceId, Sources, Span};

use crate::import::{self, Language, Shader};

/// Commands in a script, once its `REPEAT`s are written out.
const MOST_COMMANDS: usize = 100_000;

pub(crate) enum Item {
    Module(Shader, Span),
    Step(Form),
}

pub(crate) fn convert(
    source: SourceId,
    folder: &Path,
    options: &import::Options,
    sources: &mut Sources,
) -> Result<Vec<Item>, Vec<Diagnostic>> {
    let tokens = tokens::Tokens::new(sources.text(source), sources.whole(source));
    let script = match sources.slice(sources.whole(source)).starts_with("#!amber") {
        true => amberscript::read(tokens, folder)?,
        false => vkscript::read(tokens)?,
    };
    if script.shaders.is_empty() && script.commands.is_empty() {
        let error = Diagnostic::at(sources.whole(source), "this script has no shader and no command");
        return Err(error
            .note("a comment runs to the end of its line, and a line ends with LF or CRLF")
            .into());
    }
    steps::write(&script, folder, options, sources)
}

#[derive(Default)]
struct Script {
    shaders: Vec<ShaderText>,
    virtual_files: Vec<(String, Span)>,
    memories: Vec<Memory>,
    pipelines: Vec<Pipeline>,
    commands: Vec<(Command, Span)>,
}

struct ShaderText {
    name: String,
    span: Span,
    /// [`Language::Spirv`] is hexadecimal bytes, unless it is in a file.
    language: Language,
    environment: Option<Environment>,
    code: Code,
}

enum Code {
    Inline(Span),
    File(String),
}

/// A buffer or an image.
struct Memory {
    name: String,
    span: Span,
    element: Element,
    /// How many elements it has. One with none is not made until something is copied to it.
    length: u64,
    values: Vec<Form>,
    /// For an image: its size, and its levels.
    image: Option<([u32; 3], u32)>,
}

#[derive(Clone, Default)]
struct Pipeline {
    name: String,
    shader: Option<usize>,
    entry: Option<String>,
    /// Each specialization constant's id, with its bits and where they are written.
    constants: Vec<(u32, u64, Span)>,
    descriptors: Vec<Descriptor>,
    subgroup_size: Option<u32>,
}

#[derive(Clone)]
struct Descriptor {
    /// None for the push constants.
    binding: Option<Binding>,
    is_image: bool,
    elements: Vec<Bound>,
    span: Span,
}

#[derive(Clone, Default)]
struct Bound {
    memory: Option<usize>,
    offset: u64,
    size: Option<u64>,
    level: u32,
    /// The options of a `sampling` step.
    sampler: Option<String>,
}

#[derive(Clone)]
enum Command {
    Run {
        pipeline: usize,
        groups: [u32; 3],
    },
    Copy {
        from: usize,
        to: usize,
    },
    Write(Values),
    /// With the options of an `expect` step.
    Expect(Values, String),
    ExpectAlike {
        memory: usize,
        other: usize,
        options: String,
    },
}

/// Values of some type, from a byte of a buffer on.
#[derive(Clone)]
struct Values {
    memory: usize,
    offset: u64,
    element: Element,
    scalars: u64,
    forms: Vec<Form>,
}

fn unsupported(span: Span, what: &str) -> Diagnostic {
    Diagnostic::at(span, format!("sxir does not support Amber's {what}")).unsupported()
}

fn graphics(span: Span, what: &str) -> Diagnostic {
    Diagnostic::at(
        span,
        format!(
            "sxir cannot yet run the graphics stages, which `{what}` is for; it runs only compute pipelines"
        ),
    )
    .unsupported()
}

/// What a module needs follows from its code, so only a feature that changes its meaning matters.
fn require(feature: tokens::Token) -> Result<(), Diagnostic> {
    match feature.text.to_ascii_lowercase().contains("robust") {
        true => Err(unsupported(feature.span, &format!("feature `{}`", feature.text))),
        false => Ok(()),
    }
}

/// The options with which `expect` compares as Amber does. Floats are never held to their very bits.
fn comparison(scalar: Scalar, relation: &str, tolerance: Option<(f64, bool)>) -> String {
    match (relation, tolerance) {
        ("=", Some((amount, false))) => format!(":tolerance {amount:?}"),
        ("=", Some((percent, true))) => format!(":relative {:?}", percent / 100.0),
        ("=", None) if scalar.is_float() => ":relative 1e-8".to_owned(),
        ("=", None) => String::new(),
        _ => format!(":compare {relation}"),
    }
}
