//! `run`, `check` and `verify`: files in parallel, each in a session of its own, reported in order.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::json;
use sxir_grammar::{Diagnostic, Severity, Sources, count, limits, list_of, quoted};
use walkdir::WalkDir;

use super::arguments::{Files, Launch};
use super::errand::Errand;
use super::terminal::{self, Tally};
use crate::import::Language;
use crate::session::{Event, Mode, Options, Session, Status};
use crate::{files, threads};

/// The files that `paths` name, a folder standing for those in and below it that are of a `kind` that is wanted.
pub fn find(
    paths: &[PathBuf],
    (kind, is_wanted): (&str, fn(Language) -> bool),
) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut found = Vec::new();
    for path in paths {
        if !path.is_dir() {
            found.push(path.clone());
            continue;
        }
        let is_shown = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        // What cannot be searched is kept, so that it is reported in its turn.
        let inside =
            WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_shown).filter_map(|entry| {
                match entry {
                    Ok(entry) => Some(entry.into_path())
                        .filter(|path| Language::of_name(path).is_some_and(is_wanted) && !path.is_dir()),
                    Err(error) => error.path().map(Path::to_owned),
                }
            });
        let before = found.len();
        found.extend(inside);
        if found.len() == before {
            return Err(Diagnostic::new(format!("there is no {kind} in `{}`", path.display())));
        }
    }
    Ok(found)
}

pub fn run(files: &Files, launch: &Launch, errand: &Errand, options: Options) -> Result<Status, Diagnostic> {
    let options = Options { import: files.shaders.options(), ..options };
    let paths = match options.mode {
        Mode::Verify => find(&files.paths, ("script or shader", |_| true))?,
        _ => find(&files.paths, (".sexp, .amber or .vkscript file", Language::is_script))
            .map_err(|error| error.note("a shader with no script runs only if it is named"))?,
    };
    let mut statuses = Vec::new();
    let mut files_read = HashSet::new();
    let evaluate = |path: &PathBuf| {
        let mut session = Session::new(options.clone());
        let events = errand.run(&mut session, path, launch, &options);
        (events, session.files_read(), session.into_sources())
    };
    let print = |path: &PathBuf, (events, read, sources): (Vec<Event>, Vec<PathBuf>, Sources)| {
        if files.json {
            print_json(&files::name(path), &events, &sources);
        } else {
            print_text(&files::name(path), &events, &sources, options.mode);
        }
        statuses.push(Status::of(&events));
        files_read.extend(read);
    };
    threads::for_each_in_order(&paths, evaluate, print).map_err(super::no_threads)?;

    let skipped =
        if options.mode == Mode::Verify { Vec::new() } else { skipped_shaders(&files.paths, files_read) };
    if !skipped.is_empty() {
        let names = list_of(skipped.iter().map(|path| quoted(path.display())), "and");
        let warning = Diagnostic::new(format!("skipped {} that no script uses: {names}", count(skipped.len(), "shader")))
            .note("a folder stands for its scripts; name a shader to run it, or have `sxir starter` write its script");
        terminal::report(&warning.severity(Severity::Warning), &Sources::default());
    }
    if paths.len() > 1 && !files.json {
        let kinds = [Status::Held, Status::Failed, Status::BadInput, Status::Unsupported, Status::Internal];
        let counts = kinds.map(|kind| (statuses.iter().filter(|&&status| status == kind).count(), kind));
        let counts = counts
            .iter()
            .filter(|&&(files, kind)| files > 0 || kind == Status::Held)
            .map(|&(files, kind)| format!("{files} {}", word(kind)));
        let mut summary = format!("\n{}: {}", count(paths.len(), "file"), Vec::from_iter(counts).join(", "));
        if !skipped.is_empty() {
            summary += &format!("; {} skipped", count(skipped.len(), "shader"));
        }
        terminal::say(&(summary + "\n"));
    }
    Ok(statuses.into_iter().max().unwrap_or_default())
}

/// The shaders in the folders among `paths` that no script has read.
fn skipped_shaders(paths: &[PathBuf], files_read: HashSet<PathBuf>) -> Vec<PathBuf> {
    let mut shaders = Vec::new();
    for folder in paths.iter().filter(|path| path.is_dir()) {
        shaders.extend(
            find(std::slice::from_ref(folder), ("shader", |language| !language.is_script()))
                .unwrap_or_default(),
        );
    }
    if !shaders.is_empty() {
        let files_read: HashSet<PathBuf> =
            files_read.iter().filter_map(|path| path.canonicalize().ok()).collect();
        shaders.retain(|path| path.canonicalize().is_ok_and(|path| !files_read.contains(&path)));
    }
    shaders
}

fn word(status: Status) -> &'static str {
    match status {
        Status::Held => "ok",
        Status::Failed => "failed",
        Status::BadInput => "in error",
        Status::Unsupported => "not possible here",
        Status::Internal => "stopped by a bug in sxir",
    }
}

/// A file's diagnostics, less the repeats that several dispatches of one kernel bring.
fn distinct(events: &[Event]) -> Vec<&Diagnostic> {
    let mut kept: Vec<&Diagnostic> = Vec::new();
    for event in events {
        for diagnostic in event.diagnostics() {
            let is_like = |other: &&Diagnostic| {
                other.severity == diagnostic.severity && other.labels == diagnostic.labels
            };
            let is_noise = kept.contains(&diagnostic) && diagnostic.is_warning()
                || matches!(diagnostic.severity, Severity::Tolerated(_))
                    && kept.iter().any(|other| {
                        other.severity == diagnostic.severity && other.labels[0].0 == diagnostic.labels[0].0
                    })
                || matches!(event, Event::Judged(..)) && {
                    kept.iter().filter(|other| other.severity == diagnostic.severity).count()
                        >= limits::ERRORS
                        || diagnostic.is_warning() && kept.iter().any(is_like)
                };
            kept.extend((!is_noise).then_some(diagnostic));
        }
    }
    kept
}

fn how_many(events: &[Event], test: fn(&Event) -> bool) -> usize {
    events.iter().filter(|event| test(event)).count()
}

#[derive(serde::Serialize)]
struct Expectations {
    held: usize,
    failed: usize,
}

impl Expectations {
    fn among(events: &[Event]) -> Self {
        let refuted = how_many(events, |event| matches!(event, Event::Refuted(_)));
        Self {
            held: how_many(events, |event| matches!(event, Event::Held)).saturating_sub(refuted),
            failed: how_many(events, |event| matches!(event, Event::Unmet(_))) + refuted,
        }
    }
}

/// The most that each rule fired in any one run of the passes.
fn fired(events: &[Event]) -> BTreeMap<String, u64> {
    let mut most = BTreeMap::new();
    for (rule, &times) in events
        .iter()
        .filter_map(|event| if let Event::Fired(counts) = event { Some(counts) } else { None })
        .flatten()
    {
        most.insert(rule.clone(), most.get(rule).map_or(times, |&earlier| times.max(earlier)));
    }
    most
}

pub fn print_text(name: &str, events: &[Event], sources: &Sources, mode: Mode) {
    events.iter().for_each(terminal::show);
    Some(fired(events))
        .filter(|counts| !counts.is_empty())
        .inspect(|counts| terminal::say(&terminal::fired(counts)));
    for diagnostic in distinct(events) {
        terminal::report(diagnostic, sources);
    }
    let Expectations { held, failed: unmet } = Expectations::among(events);
    let dispatches = how_many(events, Event::is_dispatch);
    let detail = match mode != Mode::Verify && dispatches + held + unmet > 0 {
        true => format!(
            " ({}; {held} of {} held)",
            count(dispatches, "dispatch"),
            count(held + unmet, "expectation")
        ),
        false if mode != Mode::Verify && Status::of(events) == Status::Held => " (nothing ran)".to_owned(),
        false => String::new(),
    };
    terminal::say(&format!(
        "{name}: {}{detail}\n{}",
        word(Status::of(events)),
        Tally::of(events).table("  ")
    ));
}

fn print_json(name: &str, events: &[Event], sources: &Sources) {
    let describe = |diagnostic, is_expected| describe(diagnostic, name, sources, is_expected);
    let (faults, others): (Vec<&Diagnostic>, Vec<&Diagnostic>) =
        distinct(events).into_iter().partition(|diagnostic| diagnostic.code().is_some());
    let expected = events.iter().filter_map(|event| {
        if let Event::Expected(fault) = event { Some(describe(fault, true)) } else { None }
    });
    let (status, tally) = (Status::of(events), Tally::of(events));
    terminal::json(&json!({
        "path": name,
        "status": status,
        "exit": status.exit_code(),
        "dispatches": how_many(events, Event::is_dispatch),
        "expectations": Expectations::among(events),
        "faults": Vec::from_iter(expected.chain(faults.into_iter().map(|fault| describe(fault, false)))),
        "diagnostics": Vec::from_iter(others.into_iter().map(|diagnostic| describe(diagnostic, false))),
        "verdicts": tally.verdicts,
        "compilers": Vec::from_iter(events.iter().filter_map(|event| if let Event::Compiled(text) = event { Some(text) } else { None })),
        "rules": fired(events),
        "sweeps": Vec::from_iter(events.iter().filter_map(|event| if let Event::Swept(rows, _) = event { Some(rows) } else { None })),
        "ranges": Vec::from_iter(events.iter().flat_map(|event| if let Event::Ranged(ranges) = event { &ranges[..] } else { &[] })),
        "absent": Vec::from_iter(tally.absent.iter().map(|(api, why)| json!({"device": api.to_string(), "reason": why}))),
        "output": Vec::from_iter(events.iter().filter_map(|event| match event { Event::Shown(text) => Some(text.clone()), Event::Drawn(drawing) => Some(drawing.to_string()), _ => None })),
        "profile": Vec::from_iter(events.iter().flat_map(|event| if let Event::Profiled(costs) = event { &costs[..] } else { &[] })),
    }));
}

/// A diagnostic about the file `name`, as `--json` has it.
pub fn describe(
    diagnostic: &Diagnostic,
    name: &str,
    sources: &Sources,
    is_expected: bool,
) -> serde_json::Value {
    let places = diagnostic
        .labels
        .iter()
        .filter_map(|(span, label)| Some((sources.name(span.source), sources.position(*span)?, label)));
    let mut lines: Vec<usize> =
        places.clone().filter(|&(file, ..)| file == name).map(|(_, (line, _), _)| line).collect();
    lines.sort();
    lines.dedup();
    json!({
        "severity": match diagnostic.severity {
            Severity::Warning | Severity::Tolerated(_) => "warning",
            Severity::Fault(_) => "fault",
            Severity::Failure => "failure",
            Severity::Error => "error",
            Severity::Unsupported => "unsupported",
            Severity::Internal => "internal",
        },
        "code": diagnostic.code(),
        "message": diagnostic.message,
        "lines": lines,
        "labels": Vec::from_iter(places.map(|(file, (line, column), label)| json!({"path": file, "line": line, "column": column, "text": label}))),
        "notes": diagnostic.notes,
        "expected": is_expected,
    })
}
