//! GLSL and HLSL to SPIR-V, by the user's own glslang or dxc.

use std::ffi::OsString;
use std::path::{Component, Path};
use std::process::{Command, Output, Stdio};
use std::{fs, io};

use sxir_grammar::target::Environment;
use sxir_grammar::{Diagnostic, Sources, Span, Stage, limits};

use super::spirv::{self, Origin};
use super::{Errors, Language, Options, STAGES, Source};
use crate::files;

/// glslc and dxc take `#include` as a matter of course, and shaders are written for them.
const PREAMBLE: &str = "-P#extension GL_GOOGLE_include_directive : enable\n";

pub(super) fn compile(
    source: &Source,
    language: Language,
    options: &Options,
    sources: &mut Sources,
) -> Result<(Vec<u32>, Origin), Errors> {
    let failed =
        |error: io::Error| Diagnostic::new(format!("cannot run a shader compiler: {error}")).unsupported();
    let folder = tempfile::tempdir().map_err(failed)?;
    let (input, output) = (folder.path().join("shader-to-import"), folder.path().join("imported.spv"));
    for (path, text) in source.virtual_files {
        if !Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(
                Diagnostic::at(*text, "a virtual file's path must be relative, and have no `..`").into()
            );
        }
        let path = folder.path().join(path);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(path, sources.slice(*text)))
            .map_err(failed)?;
    }
    fs::write(&input, sources.slice(source.text)).map_err(failed)?;

    let mut common =
        Vec::from_iter(options.defines.iter().map(|define| OsString::from(format!("-D{define}"))));
    for include in [source.folder].into_iter().chain(options.includes.iter().map(|path| &**path)) {
        common.push([OsString::from("-I"), Path::new(".").join(include).into()].into_iter().collect());
    }
    let tools =
        ["dxc", "glslang", "glslangValidator"].into_iter().skip(usize::from(language == Language::Glsl));
    let mut runs = tools.map(|tool| {
        let own = if tool == "dxc" { for_dxc(options) } else { for_glslang(language, options) };
        Command::new(tool).args(&common).args(own).arg(&output).arg(&input).stdin(Stdio::null()).output()
    });
    let Some(ran) =
        runs.find(|ran| !ran.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound))
    else {
        let tools = if language == Language::Glsl { "glslang" } else { "dxc or glslang" };
        let missing = Diagnostic::new(format!(
            "importing {} needs {tools}, which is not on the PATH",
            language.to_string().to_uppercase()
        ));
        let note = "install it from the Vulkan SDK, or as `glslang-tools` on Debian, or `glslang` in Homebrew and conda-forge";
        return Err(missing
            .note(note)
            .note("or compile the shader elsewhere, and import its .spv")
            .unsupported()
            .into());
    };
    let (ran, input) = (ran.map_err(failed)?, input.to_string_lossy());
    if !ran.status.success() {
        return Err(complaints(&ran, (&input, source.text), sources));
    }
    let words = spirv::words(&files::read(&output, limits::SOURCE_BYTES as u64)?)?;
    Ok((words, Origin::Source(input.into_owned(), source.text)))
}

/// SPIR-V 1.5 has nearly everything, and still lets a device's subgroup size be known.
fn environment(options: &Options) -> Environment {
    options.environment.unwrap_or(Environment::vulkan(2))
}

/// Each list of arguments ends with the option that names the output.
fn for_glslang(language: Language, options: &Options) -> Vec<String> {
    let (Environment { spirv, vulkan }, entry) =
        (environment(options), options.entry.as_deref().unwrap_or("main"));
    let stage = STAGES
        .iter()
        .find(|&&(_, stage)| stage == options.stage.unwrap_or(Stage::Compute))
        .map_or("", |own| own.0);
    let usual = format!(
        "-V -g --quiet --amb --aml -S {stage} --target-env vulkan1.{vulkan} --target-env spirv1.{spirv} -e"
    );
    let own = match language {
        Language::Hlsl => vec!["-D".to_owned(), "--hlsl-enable-16bit-types".to_owned()],
        _ if entry == "main" => vec![PREAMBLE.to_owned()],
        _ => vec![
            PREAMBLE.to_owned(),
            format!("-D{entry}=main"),
            "--source-entrypoint".to_owned(),
            "main".to_owned(),
        ],
    };
    usual.split(' ').chain([entry]).map(str::to_owned).chain(own).chain(["-o".to_owned()]).collect()
}

fn for_dxc(options: &Options) -> Vec<String> {
    let profile = match options.stage.unwrap_or(Stage::Compute) {
        Stage::Vertex => "vs",
        Stage::TessellationControl => "hs",
        Stage::TessellationEvaluation => "ds",
        Stage::Geometry => "gs",
        Stage::Fragment => "ps",
        Stage::Compute => "cs",
    };
    let vulkan = environment(options).vulkan.min(3);
    let usual = format!(
        "-spirv -enable-16bit-types -fspv-debug=line -fspv-target-env=vulkan1.{vulkan} -T {profile}_6_6 -E"
    );
    usual.split(' ').chain([options.entry.as_deref().unwrap_or("main"), "-Fo"]).map(str::to_owned).collect()
}

/// A compiler's errors, each at its line. glslang writes `ERROR: file:line: text`, and dxc `file:line:column: error: text`.
fn complaints(ran: &Output, (input, text): (&str, Span), sources: &mut Sources) -> Errors {
    let said = String::from_utf8_lossy(&[&ran.stdout[..], &ran.stderr].concat()).into_owned();
    let located = said.lines().filter_map(|line| {
        let (place, message) = match line.strip_prefix("ERROR: ") {
            Some(rest) => rest.split_once(": ")?,
            None => line
                .split_once(" error: ")
                .and_then(|(place, message)| Some((place.rsplitn(3, ':').last()?, message)))?,
        };
        let (file, number) =
            place.rsplit_once(':').filter(|_| !message.contains("compilation terminated"))?;
        let whole = if file == input {
            text
        } else {
            let source = sources.add(file.trim_start_matches("./"), files::read_text(Path::new(file)).ok()?);
            sources.whole(source)
        };
        let lines = spirv::lines(sources, whole);
        let line = lines.get(number.parse::<usize>().ok()?.checked_sub(1)?).or(lines.last())?;
        Some(Diagnostic::at(*line, message.trim_start_matches("'' :").trim()))
    });
    let errors = Vec::from_iter(located.take(limits::ERRORS));
    if !errors.is_empty() {
        return errors;
    }
    let said = String::from_iter(said.replace(input, sources.name(text.source)).trim().chars().take(2000));
    Diagnostic::at(text, format!("the shader compiler failed ({})", ran.status)).note(said).into()
}
