//! `fuzz` and `reduce`.

use std::fmt::Write;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::json;
use sxir_grammar::{Diagnostic, count, list_of};
use sxir_passes::instructions;

use super::arguments::{Fuzz, Reduce};
use super::output::Destination;
use super::{launch, terminal};

use crate::files;
use crate::fuzz::{self, Campaign, Culprit, Summary, Suspect, generable, quoted_for_shell};
use crate::import::Language;
use crate::session::{Event, Mode, Options, Session, Status};

/// How often progress is shown where it cannot be written over.
const LOG_INTERVAL: Duration = Duration::from_secs(30);
/// Unused operations that a summary names.
const MOST_LISTED: usize = 12;

/// The first Ctrl-C asks for a stop, and a second does not wait. A panic is a finding, and is not printed as it happens.
fn prepare() -> Arc<AtomicBool> {
    let stop = Arc::new(AtomicBool::new(false));
    let asked = stop.clone();
    let _ = ctrlc::set_handler(move || {
        if asked.swap(true, Relaxed) {
            std::process::exit(130);
        }
    });
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::env::var_os("RUST_BACKTRACE").is_some() {
            usual(panic)
        }
    }));
    stop
}

pub fn fuzz(arguments: &Fuzz, options: Options) -> Result<Status, Diagnostic> {
    let &Fuzz { seed, count, time, reduce_time, ref out, json, print, .. } = arguments;
    if print {
        return terminal::write(fuzz::generate(seed).script()?.as_bytes()).map(|()| Status::Held);
    }
    let suspects = fuzz::suspects(&options)?;
    let campaign = Campaign {
        seeds: seed..seed.saturating_add(count.unwrap_or(u64::MAX)),
        suspects: suspects.clone(),
        passes: Session::new(options.clone()).pipeline(options.passes.clone().unwrap_or_default()),
        subgroup_size: options.settings.subgroup_size,
        out: out.clone(),
        threads: rayon::current_num_threads(),
        time,
        reduce_time,
        hang_time: 4 * options.devices.time_limit(),
        stop: prepare(),
    };
    let (is_live, mut shown) = (io::stderr().is_terminal(), Duration::ZERO);
    let summary = campaign.run(|summary| {
        if is_live || summary.elapsed > shown + LOG_INTERVAL {
            shown = summary.elapsed;
            if is_live {
                terminal::show_progress(&headline(summary))
            } else {
                terminal::remark(&(headline(summary) + "\n"))
            }
        }
    });
    terminal::clear_progress();
    let summary = summary?;
    if json {
        print_json(&summary, seed, &suspects)
    } else {
        terminal::say(&describe(&summary, seed, &suspects))
    }
    Ok(if summary.findings.is_empty() { Status::Held } else { Status::Failed })
}

fn headline(Summary { programs, elapsed, findings, .. }: &Summary) -> String {
    let seconds = elapsed.as_secs_f64();
    format!(
        "{} in {seconds:.1} s, {:.0} a second, {}",
        count(programs, "program"),
        *programs as f64 / seconds,
        count(findings.len(), "finding")
    )
}

fn unmet(summary: &Summary) -> Vec<String> {
    generable().difference(&summary.covered).map(ToString::to_string).collect()
}

fn describe(summary: &Summary, first: u64, suspects: &[Arc<dyn Suspect>]) -> String {
    let mut text =
        format!("{}; seeds from {first}, and the next is {}\n", headline(summary), summary.next_seed);
    for (suspect, outcomes) in suspects.iter().zip(&summary.outcomes) {
        let counts = Vec::from_iter(
            ["same", "assembled", "permitted", "undecided", "skipped", "failed"]
                .iter()
                .filter_map(|word| Some(format!("{} {word}", outcomes.get(word)?))),
        );
        let _ = writeln!(text, "  {:11} {}  ({})", suspect.name(), counts.join(", "), suspect.describe());
    }
    if !summary.in_drivers.is_zero() {
        let _ = writeln!(
            text,
            "  drivers took {:.0}% of the time",
            100.0 * summary.in_drivers.div_duration_f64(summary.working)
        );
    }
    let (all, unmet) = (generable().len(), unmet(summary));
    let missing = if (1..=MOST_LISTED).contains(&unmet.len()) {
        format!("; not {}", list_of(&unmet, "or"))
    } else {
        String::new()
    };
    let _ =
        writeln!(text, "  {} of the {all} operations that it can make were used{missing}", all - unmet.len());
    for (finding, seeds) in summary.findings.values() {
        let (folder, size) = (finding.folder.display(), count(finding.instructions, "instruction"));
        let _ = writeln!(text, "\n{folder}: {}, {size}\n  {}", count(seeds, "seed"), finding.message);
    }
    text
}

fn print_json(summary: &Summary, first: u64, suspects: &[Arc<dyn Suspect>]) {
    let outcomes = suspects.iter().zip(&summary.outcomes).map(|(suspect, outcomes)| json!({"name": suspect.name(), "description": suspect.describe(), "programs": outcomes}));
    let findings = summary.findings.values().map(|(finding, seeds)| json!({"folder": finding.folder.to_string_lossy(), "seeds": seeds, "finding": finding}));
    terminal::json(&json!({
        "programs": summary.programs,
        "first_seed": first,
        "next_seed": summary.next_seed,
        "seconds": summary.elapsed.as_secs_f64(),
        "driver_share": summary.in_drivers.div_duration_f64(summary.working),
        "suspects": Vec::from_iter(outcomes),
        "operations": {"used": Vec::from_iter(summary.covered.iter().map(ToString::to_string)), "unused": unmet(summary)},
        "findings": Vec::from_iter(findings),
    }));
}

pub fn reduce(
    Reduce { file, output, time, shaders, launch, .. }: &Reduce,
    options: Options,
) -> Result<Status, Diagnostic> {
    let destination = Destination::new(output.as_deref());
    let is_amber = destination.file().and_then(Language::of_name) == Some(Language::Amber);
    destination.check_kind(file, Some(if is_amber { Language::Amber } else { Language::Sexp }))?;
    let (start, stop, suspects) = (Instant::now(), prepare(), fuzz::suspects(&options)?);
    let mut session = Session::new(Options {
        mode: Mode::Run,
        passes: None,
        target: None,
        tools: Vec::new(),
        import: shaders.options(),
        ..options.clone()
    });
    session.keep_history();
    let events = launch::eval(&mut session, file, launch, Mode::Run, (true, false));
    if let status @ (Status::BadInput | Status::Unsupported | Status::Internal) = Status::of(&events) {
        for said in events.iter().flat_map(Event::diagnostics) {
            terminal::report(said, session.sources());
        }
        return Ok(status);
    }
    let Some(culprit) = session.first_culprit(&suspects, &options) else {
        return Err(Diagnostic::new(format!("nothing in `{}` is a fault, a mismatch or a crash, so there is nothing to reduce", files::name(file)))
            .note("give `reduce` the options under which `check` fails; a failed expectation alone cannot be kept while the kernel changes"));
    };

    let before = instructions(&culprit.specimen.case.module);
    let Culprit { suspect, specimen: reduced, failure } =
        culprit.reduced(&|| start.elapsed() > *time, &|| stop.load(Relaxed));
    if reduced.case.original.is_some() {
        destination.check_kind(file, Some(Language::Amber))?;
    }
    let text = match is_amber || reduced.case.original.is_some() {
        true => reduced.amber(
            &suspect.target(),
            failure.verdict.subgroup_size.unwrap_or(reduced.case.settings.subgroup_size),
        )?,
        false => session.rules_text() + &reduced.script()?,
    };
    destination.write(text.as_bytes())?;
    let name = quoted_for_shell(&output.as_ref().map_or("FILE".to_owned(), |output| files::name(output)));
    let form = if reduced.case.original.is_some() {
        "; only the shader's own SPIR-V fails, so this is an Amber script\n"
    } else {
        ""
    };
    terminal::remark(&format!(
        "; {} on {}: from {before} instructions to {}\n{form}; it fails again under `{}`\n",
        failure.kind,
        failure.verdict.device,
        instructions(&reduced.case.module),
        fuzz::command(&*suspect, &reduced, &name)
    ));
    Ok(Status::Held)
}
