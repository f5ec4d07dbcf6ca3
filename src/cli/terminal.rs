//! All printing. Nothing that a user wrote reaches a terminal as a control character, and a reader that
//! has gone away, as `head` does, is no error. Any other failure to write a result makes the command fail.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, OnceLock, PoisonError};

use miette::{GraphicalTheme, ThemeStyles};
use sxir_grammar::{Diagnostic, Report, Sources, count, printable};

use crate::check::{MOST_ULPS, Swept, Verdict};
use crate::device::Api;
use crate::inspect::Drawing;
use crate::session::{Event, Status};

/// The first failure to write to standard output.
static OUTPUT_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Everything that goes to standard output passes through here.
fn print_bytes(bytes: &[u8]) {
    let _quiet = clear_progress();
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        let _ = OUTPUT_ERROR.set(error);
    }
}

/// Fails if any result could not be written, as on a full disk.
pub fn check_output() -> Result<(), Diagnostic> {
    match OUTPUT_ERROR.get() {
        Some(error) => Err(Diagnostic::new(format!("cannot write the output: {error}"))),
        None => Ok(()),
    }
}

pub fn say(text: &str) {
    print_bytes(printable(text).as_bytes());
}

/// To standard error, where it does not mix with a result.
pub fn remark(text: &str) {
    let _quiet = clear_progress();
    let _ = io::stderr().write_all(printable(text).as_bytes());
}

pub fn has_colour() -> bool {
    takes_colour(&io::stdout())
}

fn takes_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// To standard error.
pub fn draw_aside(drawing: &Drawing) {
    let _quiet = clear_progress();
    let _ = io::stderr().write_all(drawn_for(&io::stderr(), drawing).as_bytes());
}

fn drawn_for(stream: &impl IsTerminal, drawing: &Drawing) -> String {
    if takes_colour(stream) { drawing.coloured() } else { printable(&drawing.to_string()) }
}

/// Whether a line of progress is on the terminal.
static HAS_PROGRESS: Mutex<bool> = Mutex::new(false);

/// A line on a terminal's standard error, until anything else is printed.
pub fn show_progress(line: &str) {
    let mut has_progress = HAS_PROGRESS.lock().unwrap_or_else(PoisonError::into_inner);
    *has_progress = write!(io::stderr(), "\r{line}\x1b[K").is_ok();
}

/// None is shown while the guard is held.
pub fn clear_progress() -> impl Sized {
    let mut has_progress = HAS_PROGRESS.lock().unwrap_or_else(PoisonError::into_inner);
    if std::mem::take(&mut *has_progress) {
        let _ = write!(io::stderr(), "\r\x1b[K");
    }
    has_progress
}

/// Prints an event, if it is one that was asked for and reads the same in a batch as at the REPL.
pub fn show(event: &Event) {
    match event {
        Event::Shown(text) => say(text),
        Event::Compiled(text) => remark(&format!("; {text}\n")),
        Event::Drawn(drawing) | Event::Traced(drawing) => {
            print_bytes(drawn_for(&io::stdout(), drawing).as_bytes())
        }
        Event::Swept(rows, _) => say(&sweep(rows)),
        Event::Tested(rule, tested) => say(&format!("; `{rule}` is {tested}\n")),
        _ => {}
    }
}

/// A line that says how often each rule fired.
pub fn fired(counts: &BTreeMap<String, u64>) -> String {
    let each = counts.iter().map(|(rule, times)| format!("`{rule}` fired {}", count(times, "time")));
    format!("; {}\n", Vec::from_iter(each).join(", "))
}

/// A line for each way that a dispatch was run.
fn sweep(rows: &[Swept]) -> String {
    let width = rows.iter().map(|row| row.variation.len()).max().unwrap_or(0);
    let lines = rows.iter().map(|Swept { variation, outputs, changed, ulps, first, fault }| {
        let size =
            if (1..MOST_ULPS).contains(ulps) { format!(", by up to {ulps} ulp") } else { String::new() };
        let change = first
            .as_ref()
            .map(|first| format!("changes {changed} of {}{size}: {first}", count(outputs, "output")));
        format!("; {variation:width$}  {}\n", fault.clone().or(change).unwrap_or("same".to_owned()))
    });
    lines.collect()
}

/// A file's contents: exact when they are going to a file or a pipe.
pub fn write(bytes: &[u8]) -> Result<(), Diagnostic> {
    match (io::stdout().is_terminal(), std::str::from_utf8(bytes)) {
        (true, Ok(text)) if !text.contains('\0') => say(text),
        (true, _) => {
            return Err(Diagnostic::new("this is binary, and would garble the terminal")
                .note("name a file with `-o`, or emit `spvasm`"));
        }
        (false, _) => print_bytes(bytes),
    }
    Ok(())
}

pub fn json(value: &impl serde::Serialize) {
    let line = serde_json::to_string(value).expect("the value has only strings for keys") + "\n";
    print_bytes(line.as_bytes());
}

pub fn report(diagnostic: &Diagnostic, sources: &Sources) -> Status {
    report_rendered(&render(diagnostic, sources, reports_have_colour()));
    diagnostic.into()
}

pub fn reports_have_colour() -> bool {
    takes_colour(&io::stderr())
}

pub fn render(diagnostic: &Diagnostic, sources: &Sources, has_colour: bool) -> String {
    let styles = if has_colour { ThemeStyles::ansi() } else { ThemeStyles::none() };
    Report::new(diagnostic, sources).render(GraphicalTheme { styles, ..GraphicalTheme::unicode() })
}

/// Prints what [`render`] returned.
pub fn report_rendered(text: &str) {
    let _quiet = clear_progress();
    let _ = writeln!(io::stderr(), "{text}");
}

/// The verdicts among some events, added up for each device, and the APIs that had no device.
#[derive(Default)]
pub struct Tally<'a> {
    pub verdicts: Vec<Verdict>,
    pub absent: Vec<(Api, &'a str)>,
}

impl<'a> Tally<'a> {
    pub fn of(events: &'a [Event]) -> Self {
        let mut tally = Self::default();
        for event in events {
            match event {
                Event::Judged(verdicts, _) => verdicts.iter().for_each(|verdict| tally.add(verdict)),
                Event::Absent(api, why) if !tally.absent.contains(&(*api, why)) => {
                    tally.absent.push((*api, why))
                }
                _ => {}
            }
        }
        tally
    }

    fn add(&mut self, verdict: &Verdict) {
        match self.verdicts.iter_mut().find(|known| known.device == verdict.device) {
            Some(known) => known.add(verdict),
            None => self.verdicts.push(verdict.clone()),
        }
    }

    /// A line for each device.
    pub fn table(&self, indent: &str) -> String {
        let mut text = String::new();
        let width = self.verdicts.iter().map(|verdict| verdict.device.len() + 1).max().unwrap_or(0);
        for verdict in &self.verdicts {
            let Verdict { device, description, same, permitted, undecided, mismatch, unjudged, .. } = verdict;
            let _ = write!(
                text,
                "{indent}{device:width$} {:9} {same} same, {permitted} permitted, {undecided} undecided, {mismatch} mismatch",
                verdict.word()
            );
            text.extend(
                unjudged
                    .iter()
                    .map(|(why, dispatches)| format!(", {why} in {}", count(dispatches, "dispatch"))),
            );
            let _ = writeln!(text, "  ({description})");
        }
        text.extend(self.absent.iter().map(|(api, why)| format!("{indent}{api:width$} not here  {why}\n")));
        text
    }
}
