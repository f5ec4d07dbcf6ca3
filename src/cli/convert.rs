//! `fmt`, `import`, `opt` and `emit`: commands that make one text or binary from another.

use std::path::{Path, PathBuf};

use sxir_grammar::print::Style;
use sxir_grammar::target::{Format, Target};
use sxir_grammar::{Diagnostic, Sources, syntax};
use sxir_passes::Pipeline;

use super::arguments::{Conversion, Emit, Output, Text};
use super::{batch, terminal};
use crate::device::Devices;
use crate::files;
use crate::session::{Event, Mode, Options, Session, Status};

pub fn format(paths: &[PathBuf], only_check: bool) -> Result<Status, Diagnostic> {
    let statuses = batch::find(paths)?.into_iter().map(|path| {
        let mut sources = Sources::default();
        format_file(&path, only_check, &mut sources)
            .unwrap_or_else(|error| terminal::report(&error, &sources))
    });
    Ok(statuses.max().unwrap_or_default())
}

fn format_file(path: &Path, only_check: bool, sources: &mut Sources) -> Result<Status, Diagnostic> {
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
    convert(&text.conversion, usual, |session, passes| {
        Ok(session.canonical(passes, if text.flat { Style::Flat } else { Style::Nested })?.into_bytes())
    })
}

pub fn emit(emit: &Emit, devices: &Devices) -> Status {
    convert(&emit.conversion, Pipeline::default(), |session, passes| {
        let mut module = session.module().clone();
        passes.run(&mut module)?;
        if emit.format == Output::Ptx {
            return Ok(sxir_emit::ptx(&module)?.text.into_bytes());
        }
        let target = match emit.on.map(|name| devices.get(name)).transpose()? {
            None => Target::spirv(emit.target_env),
            Some(Some(device)) if device.info().target.format != Format::Ptx => device.info().target.clone(),
            Some(_) => return Err(Diagnostic::new("only a Vulkan device takes SPIR-V")),
        };
        let spirv = sxir_emit::spirv(&module, &target)?;
        Ok(if emit.format == Output::Spirv { spirv.bytes() } else { spirv.disassemble().into_bytes() })
    })
}

/// Reads a script without running it, and writes what `make` makes of it.
fn convert(
    conversion: &Conversion,
    usual: Pipeline,
    make: impl FnOnce(&Session, &Pipeline) -> Result<Vec<u8>, Diagnostic>,
) -> Status {
    let mut session = Session::new(Options { mode: Mode::Verify, ..Options::default() });
    let events = session.eval_file(&conversion.file);
    let status = events
        .iter()
        .flat_map(Event::diagnostics)
        .map(|said| terminal::report(said, session.sources()))
        .max();
    if let Some(status) = status.filter(|&status| status != Status::Held) {
        return status;
    }
    let written = conversion
        .passes
        .as_deref()
        .map_or(Ok(usual), str::parse)
        .and_then(|passes| make(&session, &passes))
        .and_then(|bytes| {
            let file = conversion.output.as_ref().filter(|&output| output != files::STANDARD_INPUT);
            file.map_or_else(|| terminal::write(&bytes), |file| files::write(file, &bytes))
        });
    written.map_or_else(|error| terminal::report(&error, session.sources()), |()| Status::Held)
}
