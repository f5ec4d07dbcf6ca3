//! Compiles Slang, and HLSL, with slangc.

use std::process::Command;

use sxir_grammar::target::Environment;
use sxir_grammar::{Diagnostic, Sources, Span, Stage};

use super::job::{Job, Message};
use super::{Compiler, Failure};
use crate::import::hlsl;
use crate::import::tokens::{Kind, Token, tokens};
use crate::import::{Language, Shader};

/// HLSL's types of no fixed width, each with Slang's type for it: first by default, and then with 16-bit types.
const NARROW_TYPES: [(&str, &str, &str); 6] = [
    ("half", "float", "half"),
    ("min16float", "float", "half"),
    ("min10float", "float", "half"),
    ("min16int", "int", "int16_t"),
    ("min12int", "int", "int16_t"),
    ("min16uint", "uint", "uint16_t"),
];

pub(super) fn import(job: &Job, sources: &mut Sources) -> Result<Shader, Failure> {
    let mut preprocess = command(job);
    preprocess.arg("-E").arg(job.input());
    let preprocessed = job.succeeded(job.run(preprocess)?, messages, sources)?;
    let tokens = Vec::from_iter(tokens(&preprocessed.stdout));

    let mut compile = command(job);
    if job.language == Language::Hlsl {
        let has_16bit_types = job.options.wants_16bit_types() || hlsl::names_16bit_type(&tokens);
        if !has_16bit_types {
            refuse_half_literals(job, &tokens, sources)?;
        }
        refuse_casts_to_structs(job, &tokens, sources)?;
        if packs_row_major(job, &preprocessed.stderr, sources)? {
            compile.arg("-matrix-layout-row-major");
        }
        let shader = sources.slice(job.source.text);
        job.write_input(&format!("{shader}{}", hlsl::overloads_for_slangc(&tokens)))?;
        define_narrow_types(&mut compile, &tokens, has_16bit_types);
        compile.args(["-fvk-use-dx-layout", "-unscoped-enum"]);
    }
    // slangc raises this version by itself if the shader needs more.
    let environment = job.options.environment.unwrap_or(Environment::vulkan(1));
    compile
        .arg(job.input())
        .args(["-target", "spirv", "-profile"])
        .arg(format!("spirv_1_{}", environment.spirv.max(3)));
    compile.args(["-O0", "-g1", "-preserve-params", "-fvk-use-entrypoint-name"]);
    choose_entry(&mut compile, job, &tokens);
    compile.arg("-o").arg(job.output());
    let compiled = job.succeeded(job.run(compile)?, messages, sources)?;

    let mut words = job.words()?;
    if job.language == Language::Hlsl {
        refuse_truncated_operands(job, &compiled.stderr, sources)?;
        words = super::repaired(job, words, Compiler::Slangc, &tokens, sources)?;
    }
    // slangc's own options to shift registers are no use here, since they make it ignore `[[vk::binding]]`.
    hlsl::separate_registers(&mut words, &tokens)?;
    job.import(words, sources)
}

fn command(job: &Job) -> Command {
    let mut command = job.command("slangc");
    command.args(["-lang", if job.language == Language::Hlsl { "hlsl" } else { "slang" }]);
    if job.language == Language::Hlsl && job.options.wants_16bit_types() {
        command.arg(hlsl::DEFINE_16BIT_TYPES);
    }
    command
}

/// Slang marks its entry points with `[shader("STAGE")]`, and all of those are compiled unless one is asked for.
fn choose_entry(command: &mut Command, job: &Job, tokens: &[Token]) {
    let is_mark = |three: &[Token]| {
        matches!(three[0].text, "[" | ",") && three[1].text == "shader" && three[2].text == "("
    };
    let has_marks = tokens.windows(3).any(is_mark);
    if job.language == Language::Slang && has_marks && job.options.entry.is_none() {
        return;
    }
    command.args(["-entry", job.entry()]);
    if has_marks && job.options.stage.is_none() {
        return;
    }
    let stage = match job.stage() {
        Stage::Vertex => "vertex",
        Stage::TessellationControl => "hull",
        Stage::TessellationEvaluation => "domain",
        Stage::Geometry => "geometry",
        Stage::Fragment => "fragment",
        Stage::Compute => "compute",
    };
    command.args(["-stage", stage]);
}

/// In Slang `half` always has 16 bits, and `min16float` and its kin do not exist. Macros give them HLSL's meanings.
fn define_narrow_types(command: &mut Command, tokens: &[Token], has_16bit_types: bool) {
    let mut names =
        Vec::from_iter(tokens.iter().filter(|token| token.kind == Kind::Word).map(|token| token.text));
    names.sort_unstable();
    names.dedup();
    for name in names {
        for (narrow, by_default, with_16bit_types) in NARROW_TYPES {
            let scalar = if has_16bit_types { with_16bit_types } else { by_default };
            if let Some(shape) = hlsl::shape_after(narrow, name)
                && scalar != narrow
            {
                command.arg(format!("-D{name}={scalar}{shape}"));
            }
        }
    }
}

/// slangc rounds a literal such as `0.1h` to 16 bits, though HLSL's `half` has 32 by default.
fn refuse_half_literals(job: &Job, tokens: &[Token], sources: &Sources) -> Result<(), Failure> {
    let is_half = |token: &&Token| token.kind == Kind::Number && token.text.ends_with(['h', 'H']);
    let Some(literal) = tokens.iter().find(is_half) else { return Ok(()) };
    let span = locate(job, &[*literal], sources);
    let message =
        format!("slangc would round `{}` to 16 bits, but HLSL's `half` has 32 by default", literal.text);
    let error =
        Diagnostic::at(span, message).note("write it with the suffix `f`, or pass `--enable-16bit-types`");
    Err(Failure::Rejected(error.unsupported().into()))
}

/// slangc ignores `#pragma pack_matrix`, and says so in `warnings`. Returns whether such a pragma makes every matrix row-major.
/// One that may apply to only some of the matrices is refused.
fn packs_row_major(job: &Job, warnings: &str, sources: &Sources) -> Result<bool, Failure> {
    let count = warnings.matches("'#pragma pack_matrix'").count();
    if count <= warnings.replace(' ', "").matches("pack_matrix(column_major)").count() {
        return Ok(false);
    }
    let written = Vec::from_iter(tokens(sources.slice(job.source.text)));
    let Some(position) = written.iter().position(|token| token.text.contains("pack_matrix")) else {
        return Err(ignored_pragma(job.source.text));
    };
    let declares_nothing = |token: &Token| token.kind == Kind::Directive && !token.text.contains("include");
    let is_first = written[..position].iter().all(declares_nothing);
    if count == 1 && is_first && written[position].text.contains("row_major") {
        return Ok(true);
    }
    Err(ignored_pragma(locate(job, &written[position..=position], sources)))
}

fn ignored_pragma(span: Span) -> Failure {
    let error = Diagnostic::at(span, "slangc ignores `#pragma pack_matrix`")
        .note("put it before the shader's includes and declarations, or write `row_major` on each matrix");
    Failure::Rejected(error.unsupported().into())
}

fn refuse_casts_to_structs(job: &Job, tokens: &[Token], sources: &Sources) -> Result<(), Failure> {
    let Some(cast) = hlsl::cast_to_struct(tokens) else { return Ok(()) };
    let message =
        format!("slangc compiles a cast of a number other than 0 to the struct `{}` wrongly", cast[1].text);
    let error =
        Diagnostic::at(locate(job, cast, sources), message).note("set each member, or install glslang");
    Err(Failure::Rejected(error.unsupported().into()))
}

/// In `i *= 0.5`, slangc converts the float to an integer before it multiplies. Only its warning shows that.
fn refuse_truncated_operands(job: &Job, warnings: &str, sources: &mut Sources) -> Result<(), Failure> {
    let lines = Vec::from_iter(warnings.lines());
    for warning in lines.windows(5) {
        let Some(message) = labelled("warning[", warning) else { continue };
        let Some((from, to)) = message.text.split_once("' to '") else { continue };
        let is_float = |ty: &str| ["float", "half", "double"].iter().any(|name| ty.contains(name));
        if !warning[0].contains("30081") || !is_float(from) || !to.contains("int") {
            continue;
        }
        let column = warning[4].chars().take_while(|&c| c != '^').count();
        let before_operand = String::from_iter(warning[3].chars().take(column));
        if hlsl::ends_in_compound_assignment(&Vec::from_iter(tokens(&before_operand))) {
            let line = job.line(message.file, message.line, sources).unwrap_or(job.source.text);
            let error = Diagnostic::at(
                line,
                "slangc compiles a compound assignment of a float to an integer wrongly",
            )
            .note("write `i *= 0.5` as `i = i * 0.5`");
            return Err(Failure::Rejected(error.unsupported().into()));
        }
    }
    Ok(())
}

/// slangc's preprocessor keeps no line numbers, so this finds some of its tokens again in the shader's own text. If they
/// came from a macro or an include, it returns the whole shader.
fn locate(job: &Job, wanted: &[Token], sources: &Sources) -> Span {
    let whole = job.source.text;
    let written = Vec::from_iter(tokens(sources.slice(whole)));
    let is_wanted = |run: &&[Token]| run.iter().zip(wanted).all(|(a, b)| a.text == b.text);
    let Some(run) = written.windows(wanted.len()).find(is_wanted) else { return whole };
    let start = whole.start + run[0].start as u32;
    let end = whole.start + run[run.len() - 1].range().end as u32;
    Span { start, end, ..whole }
}

/// slangc writes `error[E123]: title`, then ` --> file:line:column`, then the line with a label under it. Older versions
/// write `file(line): error 123: text`.
fn messages(output: &str) -> Vec<Message<'_>> {
    let lines = Vec::from_iter(output.lines());
    (0..lines.len())
        .filter_map(|index| labelled("error[", &lines[index..]).or_else(|| on_one_line(lines[index])))
        .collect()
}

fn labelled<'a>(opening: &str, lines: &[&'a str]) -> Option<Message<'a>> {
    let (_code, title) = lines[0].trim_start_matches("fatal ").strip_prefix(opening)?.split_once("]: ")?;
    let (place, _column) = lines.get(1)?.trim_start().strip_prefix("--> ")?.rsplit_once(':')?;
    let (file, number) = place.rsplit_once(':')?;
    let label = lines.get(4).and_then(|line| line.split_once("^ ")).map(|(_, label)| label);
    Some(Message { file, line: number.parse().ok()?, text: label.unwrap_or(title) })
}

fn on_one_line(line: &str) -> Option<Message<'_>> {
    let (place, rest) = line.split_once("): error ").or_else(|| line.split_once("): fatal error "))?;
    let (file, number) = place.rsplit_once('(')?;
    Some(Message { file, line: number.parse().ok()?, text: rest.split_once(": ")?.1 })
}
