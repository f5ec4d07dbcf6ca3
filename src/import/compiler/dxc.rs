//! Compiles HLSL with Microsoft's dxc, which defines what HLSL means.

use sxir_grammar::target::Environment;
use sxir_grammar::{Sources, Stage};

use super::Failure;
use super::job::{Finished, Job, Message};
use crate::import::Shader;
use crate::import::hlsl::{self, Conventions, REGISTER_CLASSES, REGISTER_SHIFT};

pub(super) fn import(job: &Job, sources: &mut Sources) -> Result<Shader, Failure> {
    job.in_oldest_environment(|environment| {
        let mut finished = run(job, environment, job.options.wants_16bit_types())?;
        // A shader asks for 16-bit types by naming one, and dxc then reports that name as unknown.
        if !finished.status.success() && !job.options.wants_16bit_types() && mentions(&finished, "16_t") {
            finished = run(job, environment, true)?;
        }
        job.succeeded(finished, messages, sources)?;
        let mut words = job.words()?;
        if job.options.conventions == Conventions::Direct3d {
            hlsl::separate_shifted_registers(&mut words)?;
        }
        job.import(words, sources)
    })
}

fn run(job: &Job, environment: Environment, has_16bit_types: bool) -> Result<Finished, Failure> {
    let profile = match job.stage() {
        Stage::Vertex => "vs_6_6",
        Stage::TessellationControl => "hs_6_6",
        Stage::TessellationEvaluation => "ds_6_6",
        Stage::Geometry => "gs_6_6",
        Stage::Fragment => "ps_6_6",
        Stage::Compute => "cs_6_6",
    };
    let mut command = job.command("dxc");
    command.args(["-spirv", "-fspv-debug=line", "-fspv-preserve-bindings"]);
    command.arg(format!("-fspv-target-env=vulkan1.{}", environment.vulkan.min(3)));
    if has_16bit_types {
        command.arg("-enable-16bit-types");
    }
    if job.options.conventions == Conventions::Direct3d {
        command.arg("-fvk-use-dx-layout");
        for (class, multiple) in REGISTER_CLASSES.into_iter().zip(1..) {
            command
                .arg(format!("-fvk-{class}-shift"))
                .arg((multiple * REGISTER_SHIFT).to_string())
                .arg("all");
        }
    }
    command.args(["-T", profile, "-E", job.entry(), "-Fo"]).arg(job.output()).arg(job.input());

    let finished = job.run(command)?;
    if !finished.status.success() && mentions(&finished, "SPIR-V CodeGen not available") {
        return Err(Failure::LacksSpirv);
    }
    Ok(finished)
}

fn mentions(finished: &Finished, text: &str) -> bool {
    finished.stdout.contains(text) || finished.stderr.contains(text)
}

/// dxc writes each error as `file:line:column: error: text`.
fn messages(output: &str) -> Vec<Message<'_>> {
    output.lines().filter_map(message).collect()
}

fn message(line: &str) -> Option<Message<'_>> {
    let (place, text) = line.split_once(": error: ").or_else(|| line.split_once(": fatal error: "))?;
    let (place, _column) = place.rsplit_once(':')?;
    let (file, number) = place.rsplit_once(':')?;
    Some(Message { file, line: number.parse().ok()?, text })
}
