//! `fmt`, `import`, `opt` and `emit`: commands that make one text or binary from another.

use std::path::{Path, PathBuf};

use sxir_grammar::print::{self, Style};
use sxir_grammar::target::{Format, Target};
use sxir_grammar::{Diagnostic, Sources, syntax};

use super::arguments::{Conversion, Emit, Output, Starter, Text};
use super::output::Destination;
use super::{batch, terminal};
use crate::analysis::{self, Analysis};
use crate::import::Language;
use crate::session::{Event, Mode, Options, Session, Status};
use crate::{files, inspect};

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
    if path != files::STANDARD_INPUT && Language::of_name(path) != Some(Language::Sexp) {
        let error = Diagnostic::new(format!(
            "`{}` is not a .sexp file, so sxir will not lay it out",
            files::name(path)
        ));
        return Err(error.note("for a script with another ending, use `sxir fmt - < FILE`"));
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

pub fn print(Text { flat, lines, conversion }: &Text, options: Options) -> Result<Status, Diagnostic> {
    let (folder, style) = (
        folder(&conversion.file, conversion.output.as_deref()),
        if *flat { Style::Flat } else { Style::Nested },
    );
    let has_tools = !options.tools.is_empty();
    change(conversion, Some(Language::Sexp), options, |session| {
        let text = session.canonical(folder, style, *lines)?;
        let verify = || Session::new(Options { mode: Mode::Verify, ..Options::default() }).eval("", &text);
        if has_tools && Status::of(&verify()) != Status::Held {
            terminal::remark(
                "; the steps are left out, since what came back no longer has the names that they use\n",
            );
            return Ok(print::module(session.module(), style)?.into_bytes());
        }
        Ok(text.into_bytes())
    })
}

pub fn analyse(
    conversion: &Conversion,
    options: Options,
    analysis: Analysis,
    func: Option<&str>,
) -> Result<Status, Diagnostic> {
    change(conversion, None, options, |session| {
        Ok(analysis::describe(session.module(), analysis, func)?.into_bytes())
    })
}

pub fn starter(Starter { file, output, replace, limit, shaders }: &Starter) -> Result<Status, Diagnostic> {
    let destination = Destination::new(output.as_deref());
    destination.check_kind(file, Some(Language::Sexp))?;
    let options = Options { mode: Mode::Verify, import: shaders.options(), ..super::limited(limit) };
    let make = |session: &Session| {
        let script = session.starter(folder(Path::new(""), destination.file()))?.into_bytes();
        // A starter is written in order to be edited, so one that differs holds someone's work.
        if let Some(path) = destination.file()
            && !replace
            && path.is_file()
            && std::fs::read(path).is_ok_and(|old| !old.is_empty() && old != script)
        {
            let error = Diagnostic::new(format!("`{}` is there already, and differs", path.display()));
            return Err(error.note("give `-o` another name, or add `--replace`"));
        }
        Ok(script)
    };
    Ok(convert(file, destination, options, |_| Vec::new(), make))
}

/// The folder that paths in the text should start from: that of its file, or else that of `otherwise`.
fn folder<'a>(otherwise: &'a Path, output: Option<&'a Path>) -> &'a Path {
    output
        .filter(|&output| output != files::STANDARD_INPUT)
        .unwrap_or(otherwise)
        .parent()
        .unwrap_or(Path::new(""))
}

pub fn emit(Emit { format, beside, conversion }: &Emit, mut options: Options) -> Result<Status, Diagnostic> {
    let usual = if *format == Output::Ptx {
        Target::ptx()
    } else {
        Target::spirv(conversion.shaders.target_env.unwrap_or_default())
    };
    let target = options.target.take().unwrap_or(usual);
    if (target.format == Format::Ptx) != (*format == Output::Ptx) {
        return Err(Diagnostic::new(format!("the target takes {}", target.format)));
    }
    // What is to be written does not limit what can be read.
    options.import.environment = None;
    let language = match format {
        Output::Spirv if !beside => Some(Language::Spirv),
        Output::Spvasm if !beside => Some(Language::Assembly),
        _ => None,
    };
    change(conversion, language, options, |session| {
        Ok(match format {
            _ if *beside => inspect::beside::beside(session.module(), &target)?.to_string().into_bytes(),
            Output::Ptx => sxir_emit::ptx_for(session.module(), &target)?.text.into_bytes(),
            Output::Spirv => sxir_emit::spirv(session.module(), &target)?.bytes(),
            Output::Spvasm => sxir_emit::spirv(session.module(), &target)?.disassemble().into_bytes(),
        })
    })
}

/// The same as `convert`, once the modules have been through all that the command line asks for.
fn change(
    conversion: &Conversion,
    written: Option<Language>,
    options: Options,
    make: impl FnOnce(&Session) -> Result<Vec<u8>, Diagnostic>,
) -> Result<Status, Diagnostic> {
    let destination = Destination::new(conversion.output.as_deref());
    destination.check_kind(&conversion.file, written)?;
    for rules in &conversion.changes.rules {
        if destination.file().is_some_and(|output| files::is_same_file(output, rules)) {
            return Err(Diagnostic::new(format!(
                "the result would replace the rules in `{}`",
                rules.display()
            )));
        }
    }
    let passes = options.passes.clone().unwrap_or_default();
    let change = |session: &mut Session| session.transform(&conversion.specialize, &passes, conversion.show);
    Ok(convert(&conversion.file, destination, options, change, make))
}

/// Reads a script without running it, and writes what `make` makes of it.
fn convert(
    file: &Path,
    destination: Destination,
    options: Options,
    change: impl FnOnce(&mut Session) -> Vec<Event>,
    make: impl FnOnce(&Session) -> Result<Vec<u8>, Diagnostic>,
) -> Status {
    let mut session = Session::new(options);
    let mut events = session.eval_file(file);
    if Status::of(&events) == Status::Held {
        events.extend(change(&mut session));
    }
    for event in &events {
        match event {
            Event::Traced(drawing) => terminal::draw_aside(drawing),
            Event::Compiled(_) => terminal::show(event),
            Event::Fired(counts) => terminal::remark(&terminal::fired(counts)),
            _ => {}
        }
        for said in event.diagnostics() {
            terminal::report(said, session.sources());
        }
    }
    if Status::of(&events) != Status::Held {
        return Status::of(&events);
    }
    let written = make(&session).and_then(|bytes| destination.write(&bytes));
    written.map_or_else(|error| terminal::report(&error, session.sources()), |()| Status::Held)
}
