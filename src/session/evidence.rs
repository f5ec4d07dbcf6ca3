//! What a check is given besides its script: another module, records of other machines' devices, and dumps of buffers.

use std::path::{Path, PathBuf};

use sxir_grammar::{Diagnostic, Span, count, list_of, quoted};
use sxir_interp::{Buffer, Output};

use super::elsewhere::{Cause, Origin};
use super::ranges::Outcome;
use super::values::Values;
use super::{Event, Session};
use crate::check::record::Record;
use crate::check::{Case, Findings, Judge, Run, Verdict, differ};
use crate::files;
use crate::formats::{DataFile, Format, problem};

/// Bytes in the largest record.
const MOST_RECORD_BYTES: u64 = 2 << 30;

/// What `--against` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    Module(PathBuf),
    Record(PathBuf),
    /// What a buffer held once the whole script had run. It need not be named if only one is written.
    Dump(Option<String>, PathBuf),
}

impl From<&str> for Evidence {
    fn from(text: &str) -> Self {
        let ending = Path::new(text).extension().map(|ending| ending.to_ascii_lowercase());
        match (
            ending.as_ref().and_then(|ending| ending.to_str()),
            text.split_once('=').filter(|_| !Path::new(text).exists()),
        ) {
            (_, Some((name, path))) => Self::Dump(Some(name.to_owned()), path.into()),
            (Some("json"), _) => Self::Record(text.into()),
            _ if Format::of_name(Path::new(text)).is_some() => Self::Dump(None, text.into()),
            _ => Self::Module(text.into()),
        }
    }
}

/// A record, and how many of its dispatches have been judged.
pub(super) struct Replay {
    path: PathBuf,
    record: Record,
    next: usize,
}

impl Session {
    /// Reads what later dispatches are to be judged against.
    pub fn admit(&mut self, evidence: &Evidence) -> Vec<Event> {
        match evidence {
            Evidence::Module(path) => return self.set_rival(path),
            Evidence::Dump(..) => self.keep_history(),
            Evidence::Record(path) => {
                let text = files::read(path, MOST_RECORD_BYTES).and_then(|bytes| files::text(path, bytes));
                match text.and_then(|text| Record::read(&text).map_err(|reason| problem(path, &reason))) {
                    Ok(record) => self.replays.push(Replay { path: path.clone(), record, next: 0 }),
                    Err(error) => return vec![Event::Said(error)],
                }
            }
        }
        Vec::new()
    }

    /// Returns what each record has for its next dispatch.
    pub(super) fn next_recorded_runs(
        &mut self,
        judge: &mut Judge,
        case: &Case,
        names: &[String],
        inputs: &[Buffer],
    ) -> Result<Vec<Run>, Diagnostic> {
        let mut all_runs = Vec::new();
        for Replay { path, record, next } in &mut self.replays {
            let label = path.file_stem().unwrap_or_default().to_string_lossy();
            let dispatched = record
                .dispatches
                .get(*next)
                .ok_or_else(|| format!("it has only {}", count(*next, "dispatch")));
            let (runs, warning) =
                dispatched.and_then(|own| own.runs(&label, case, names, inputs)).map_err(|reason| {
                    problem(path, &reason)
                        .note("a record is judged with the script and the data that made it")
                })?;
            *next += 1;
            judge.diagnostics.extend(warning);
            all_runs.extend(runs);
        }
        Ok(all_runs)
    }

    /// Judges what can only be judged once the script has run.
    pub fn conclude(&mut self, evidence: &[Evidence]) -> Vec<Event> {
        let unused = self.replays.iter().filter(|replay| replay.next < replay.record.dispatches.len()).map(
            |Replay { path, record, next }| {
                Event::Said(problem(
                    path,
                    format!(
                        "it has {}, but the script made {next}",
                        count(record.dispatches.len(), "dispatch")
                    ),
                ))
            },
        );
        let mut events: Vec<Event> = unused.collect();
        for given in evidence {
            if let Evidence::Dump(name, path) = given {
                events.extend(
                    self.judge_dump(name.as_deref(), path).unwrap_or_else(|error| vec![Event::Said(error)]),
                );
            }
        }
        events
    }

    fn judge_dump(&mut self, name: Option<&str>, path: &Path) -> Result<Vec<Event>, Diagnostic> {
        let mut outcomes = self.outcomes();
        let names = Vec::from_iter(outcomes.iter().map(|own| own.output.name.clone()));
        outcomes.retain(|own| name.is_none_or(|name| own.is_named(name)));
        let [Outcome { output, key, reference }, others @ ..] = &outcomes[..] else {
            let error =
                problem(path, format!("no dispatch writes {}", name.map_or("anything".to_owned(), quoted)));
            return Err(error.choices(name.unwrap_or_default(), names.iter().map(|name| &**name)));
        };
        if others.iter().any(|other| other.key != *key) {
            let example = format!("--against {}={}", output.name, path.display());
            return Err(problem(path, format!("it could be {}", list_of(names.iter().map(quoted), "or")))
                .note(format!("say which, as in `{example}`")));
        }
        let dumped = read_dump(path, output, reference)?;
        let ranges = differ(output, &dumped, reference).then(|| self.final_ranges()).transpose()?;
        let mut verdict = Verdict {
            device: files::name(path),
            description: format!("a dump of `{}`, {}", output.name, self.presumed()),
            ..Verdict::default()
        };
        let mut findings = Findings::new(&mut verdict);
        findings.add(output, &dumped, reference, ranges.as_ref().map(|ranges| &ranges[key]));
        let said = findings.explain(Default::default());
        let cause = if verdict.mismatch > 0 { Cause::Mismatch } else { Cause::Legal };
        let result = (Origin { device: verdict.device.clone(), cause }, vec![dumped]);
        let keys = [key.to_string()];
        let reference = [Buffer::clone(reference)];
        let mut events = vec![Event::Judged(vec![verdict], said)];
        events.extend(self.retest_expectations(&keys, &reference, vec![result]));
        Ok(events)
    }
}

/// A raw file is the whole buffer. Any other has the output's scalars, with no padding.
fn read_dump(path: &Path, output: &Output, reference: &Buffer) -> Result<Buffer, Diagnostic> {
    let file = DataFile { path: path.to_owned(), ..DataFile::default() };
    let series = match Values::of_file(&file, &output.name, Span::default())? {
        Values::Raw(bytes) if bytes.bytes().len() == reference.bytes().len() => return Ok(bytes),
        Values::Raw(bytes) => {
            let found = count(bytes.bytes().len(), "byte");
            return Err(problem(
                path,
                format!("it has {found}, but the buffer has {}", reference.bytes().len()),
            ));
        }
        Values::Picture(_) => {
            return Err(problem(
                path,
                "a PNG does not keep exact values; dump the image as .npy or raw bytes",
            ));
        }
        Values::Series(series) => series,
    };
    if series.len() != output.shape.scalar_count() {
        let found = count(series.len(), "scalar");
        return Err(problem(
            path,
            format!("it has {found}, but the buffer has {}", output.shape.scalar_count()),
        ));
    }
    let mut dumped = reference.clone();
    super::data::write(&mut dumped, output.offset, &output.shape, &series)?;
    Ok(dumped)
}
