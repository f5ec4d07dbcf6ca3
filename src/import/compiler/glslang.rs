//! Compiles GLSL, and HLSL, with glslang. Every option here is one that version 12.0 has.

use std::process::Command;

use sxir_grammar::target::Environment;
use sxir_grammar::{Diagnostic, Sources};

use super::job::{Finished, Job, Message};
use super::{Compiler, Failure, includes};
use crate::import::hlsl::{self, Conventions, FloatConstants};
use crate::import::tokens::{Kind, tokens};
use crate::import::{Language, STAGES, Shader};

/// Older versions, such as Debian 12's, have only the second name.
const PROGRAMS: [&str; 2] = ["glslang", "glslangValidator"];

pub(super) fn import(job: &Job, sources: &mut Sources) -> Result<Shader, Failure> {
    if job.language == Language::Hlsl { import_hlsl(job, sources) } else { import_glsl(job, sources) }
}

fn import_glsl(job: &Job, sources: &mut Sources) -> Result<Shader, Failure> {
    let input = job.write_input(&with_includes_enabled(sources.slice(job.source.text)))?;
    job.in_oldest_environment(|environment| {
        run(job, sources, |command| {
            add_spirv_options(command, job, environment);
            if job.entry() != "main" {
                command.arg(format!("-D{}=main", job.entry())).args(["--source-entrypoint", "main"]);
            }
            command.arg(&input);
        })?;
        job.import(job.words()?, sources)
    })
}

/// glslc takes `#include` as a matter of course, and shaders are written for it. glslang needs an extension, which must
/// come after `#version`. A `#line` then restores the line numbers.
fn with_includes_enabled(text: &str) -> String {
    let first = tokens(text).next();
    let Some(directive) = first.filter(|token| token.kind == Kind::Directive) else { return text.to_owned() };
    let words = Vec::from_iter(directive.text[1..].split_whitespace());
    let ["version", version, ref profile @ ..] = words[..] else { return text.to_owned() };

    let (before, after) = text.split_at(directive.range().end);
    let mut line = 1 + before.matches('\n').count();
    // Before version 330 of desktop GLSL, `#line` gave the number of its own line, and not of the next.
    if profile != ["es"] && version.parse().is_ok_and(|version: u32| version < 330) {
        line -= 1;
    }
    format!("{before}\n#extension GL_GOOGLE_include_directive : enable\n#line {line}\n{after}")
}

/// glslang's HLSL front end has many known bugs. The shader is preprocessed, so that macros and includes hide nothing, and
/// [`hlsl`] then works around those bugs both in the source and in the SPIR-V.
fn import_hlsl(job: &Job, sources: &mut Sources) -> Result<Shader, Failure> {
    job.write_input(&includes::copy(job, sources.slice(job.source.text))?)?;
    let preprocessed = run(job, sources, |command| {
        if job.options.wants_16bit_types() {
            command.arg(hlsl::DEFINE_16BIT_TYPES);
        }
        command.args(["-D", "-E"]).arg(job.input());
    })?;
    let text = preprocessed.stdout;
    let tokens = Vec::from_iter(tokens(&text));
    let has_16bit_types = job.options.wants_16bit_types() || hlsl::names_16bit_type(&tokens);

    // Nothing that this front end makes needs more than Vulkan 1.1, and version 12.0 makes invalid buffers for Vulkan 1.2.
    let environment = job.options.environment.unwrap_or(Environment::vulkan(1));
    let mut compile = |float_constants| {
        let rewritten = hlsl::rewrite_for_glslang(&text, &tokens, has_16bit_types, float_constants);
        job.write(hlsl::INTRINSICS_FILE, &rewritten.intrinsics)?;
        let input = job.write_input(&rewritten.shader)?;
        run(job, sources, |command| {
            add_spirv_options(command, job, environment);
            if has_16bit_types {
                command.arg("--hlsl-enable-16bit-types");
            }
            // The optimiser would build on glslang's mistakes before they could be corrected.
            command.args(["-D", "-Od"]).arg(&input);
        })
    };
    match compile(FloatConstants::Hidden) {
        Err(Failure::Rejected(_)) => compile(FloatConstants::Folded)?,
        result => result?,
    };
    let mut words = super::repaired(job, job.words()?, Compiler::Glslang, &tokens, sources)?;
    if job.options.conventions == Conventions::Direct3d {
        hlsl::separate_registers(&mut words, &tokens)?;
    }

    // Legalising inlines every function and loses the variables' names, so it is done only if it is needed.
    let mut imported = job.import(words.clone(), sources);
    if imported.is_err()
        && let Some(legal) = hlsl::legalise(&words)
    {
        imported = job.import(legal, sources);
    }
    match imported {
        // glslang accepted the shader, so invalid SPIR-V is no error of the author's.
        Err(Failure::Rejected(errors)) => {
            Err(Failure::Fatal(errors.into_iter().map(Diagnostic::unsupported).collect()))
        }
        other => other,
    }
}

fn add_spirv_options(command: &mut Command, job: &Job, environment: Environment) {
    command.args(["-V", "-g", "--quiet", "--amb", "--aml", "-e", job.entry()]);
    command.arg("--target-env").arg(format!("vulkan1.{}", environment.vulkan));
    command.arg("--target-env").arg(format!("spirv1.{}", environment.spirv));
    command.arg("-o").arg(job.output());
}

fn run(job: &Job, sources: &mut Sources, add_options: impl Fn(&mut Command)) -> Result<Finished, Failure> {
    let (ending, _) =
        STAGES.iter().find(|(_, stage)| *stage == job.stage()).expect("every stage has an ending");
    for program in PROGRAMS {
        let mut command = job.command(program);
        command.args(["-S", ending]);
        add_options(&mut command);
        match job.run(command) {
            Err(Failure::NotInstalled) => {}
            finished => return job.succeeded(finished?, messages, sources),
        }
    }
    Err(Failure::NotInstalled)
}

/// glslang writes each error as `ERROR: file:line: text`.
fn messages(output: &str) -> Vec<Message<'_>> {
    let messages = output.lines().filter_map(message);
    messages.filter(|message| !message.text.contains("compilation terminated")).collect()
}

fn message(line: &str) -> Option<Message<'_>> {
    let (place, text) = line.strip_prefix("ERROR: ")?.split_once(": ")?;
    let (file, number) = place.rsplit_once(':')?;
    Some(Message { file, line: number.parse().ok()?, text: text.trim_start_matches("'' :").trim() })
}
