//! `fmt`, `import`, `opt` and `emit`: commands that make one text or binary from another.

use std::path::{Path, PathBuf};

use sxir_grammar::print::Style;
use sxir_grammar::target::{Format, Target};
use sxir_grammar::{Diagnostic, Sources, syntax};
use sxir_passes::Pipeline;

use super::arguments::{Conversion, Emit, Output, Shaders, Text};
use super::{batch, terminal};
use crate::device::Devices;
use crate::files;
use crate::import::{self, Language};
use crate::session::{Event, Mode, Options, Session, Status};

pub fn format(paths: &[PathBuf], only_check: bool) -> Result<Status, Diagnostic> {
    let statuses =
        batch::find(paths, (".sexp file", |language| language == Language::Sexp))?.into_iter().map(|path| {
            let mut sources = Sources::default();
            format_file(&path, only_check, &mut sources)
                .unwrap_or_else(|error| terminal::report(&error, &sources))
        });
    Ok(statuses.max().unwrap_or_default())
}

fn format_file(path: &Path, only_check: bool, sources: &mut Sources) -> Result<Status, Diagnostic> {
    if Language::of_name(path).is_some_and(|language| language != Language::Sexp) {
        return Err(Diagnostic::new(format!(
            "`{}` is not a .sexp file, so sxir cannot lay it out",
            files::name(path)
        )));
    }
    let source = sources.add(files::name(path), files::read_text(path)?);
    let (text, formatted) = (sources.text(source), syntax::format(sources.text(source), source)?);
    let is_laid_out = text.trim_start_matches('\u{feff}').replace("\r\n", "\n") == formatted;
    match (only_check, is_laid_out) {
        (true, false) => {
            terminal::say(&format!("{}: would change\n", files::name(path)));
            return Ok(Status::Failed);
        }
        (false, _) if path == files::STANDARD_INPUT => terminal::write(formatted.as_bytes())?,
        (false, false) => files::write(path, formatted.as_bytes())?,
        (_, true) => {}
    }
    Ok(Status::Held)
}

/// `usual` is the passes to run if the command line names none.
pub fn print(text: &Text, usual: Pipeline) -> Status {
    let Conversion { file, output, passes, shaders } = &text.conversion;
    convert(file, output.as_deref(), shaders.options(), |session| {
        let passes = passes.as_deref().map_or(Ok(usual), str::parse)?;
        let style = if text.flat { Style::Flat } else { Style::Nested };
        Ok(session.canonical(folder(file, output.as_deref()), &passes, style, text.lines)?.into_bytes())
    })
}

pub fn starter(file: &Path, output: Option<&Path>, shaders: &Shaders) -> Status {
    convert(file, output, shaders.options(), |session| {
        Ok(session.starter(folder(Path::new(""), output))?.into_bytes())
    })
}

/// The folder that paths in the text should start from: that of its file, or else that of `otherwise`.
fn folder<'a>(otherwise: &'a Path, output: Option<&'a Path>) -> &'a Path {
    output
        .filter(|&output| output != files::STANDARD_INPUT)
        .unwrap_or(otherwise)
        .parent()
        .unwrap_or(Path::new(""))
}

pub fn emit(emit: &Emit, devices: &Devices) -> Status {
    let Conversion { file, output, passes, shaders } = &emit.conversion;
    // What is to be written does not limit what can be read.
    convert(file, output.as_deref(), import::Options { environment: None, ..shaders.options() }, |session| {
        let mut module = session.module().clone();
        passes.as_deref().unwrap_or_default().parse::<Pipeline>()?.run(&mut module)?;
        if emit.format == Output::Ptx {
            return Ok(sxir_emit::ptx(&module)?.text.into_bytes());
        }
        let target = match emit.on.map(|name| devices.get(name)).transpose()? {
            None => Target::spirv(shaders.target_env.unwrap_or_default()),
            Some(Some(device)) if device.info().target.format != Format::Ptx => device.info().target.clone(),
            Some(_) => return Err(Diagnostic::new("only a Vulkan device takes SPIR-V")),
        };
        let spirv = sxir_emit::spirv(&module, &target)?;
        Ok(if emit.format == Output::Spirv { spirv.bytes() } else { spirv.disassemble().into_bytes() })
    })
}

/// Reads a script without running it, and writes what `make` makes of it.
fn convert(
    file: &Path,
    output: Option<&Path>,
    import: import::Options,
    make: impl FnOnce(&Session) -> Result<Vec<u8>, Diagnostic>,
) -> Status {
    let mut session = Session::new(Options { mode: Mode::Verify, import, ..Options::default() });
    let events = session.eval_file(file);
    let status = events
        .iter()
        .flat_map(Event::diagnostics)
        .map(|said| terminal::report(said, session.sources()))
        .max();
    if let Some(status) = status.filter(|&status| status != Status::Held) {
        return status;
    }
    let written = make(&session).and_then(|bytes| {
        let file = output.filter(|&output| output != files::STANDARD_INPUT);
        file.map_or_else(|| terminal::write(&bytes), |file| files::write(file, &bytes))
    });
    written.map_or_else(|error| terminal::report(&error, session.sources()), |()| Status::Held)
}
