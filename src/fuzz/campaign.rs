//! Tries a range of seeds on some threads, and keeps what it finds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fastrand::Rng;
use sxir_grammar::{Diagnostic, Op, Severity, Sources};
use sxir_passes::{PASSES, Pipeline, Purpose};

use super::finding::group;
use super::{Failure, Finding, Specimen, Suspect, generate, reduce, test, test_afresh};
use crate::check::{Judge, Verdict};
use crate::device::{Stopwatch, time_waited};
use crate::files;

/// How often a campaign says how it is going.
const TICK: Duration = Duration::from_millis(50);
/// Failures that look alike are all reduced until there are this many, and then only each time that their number doubles.
const ALWAYS_REDUCED: u64 = 8;

pub struct Campaign {
    pub seeds: Range<u64>,
    pub suspects: Vec<Arc<dyn Suspect>>,
    /// What every suspect's module goes through, with the rules that a random pipeline may use.
    pub passes: Pipeline,
    pub subgroup_size: u32,
    pub out: PathBuf,
    pub threads: usize,
    pub time: Option<Duration>,
    /// How long one reduction may take, and one test before sxir itself is taken to hang.
    pub reduce_time: Duration,
    pub hang_time: Duration,
    /// Ends it early.
    pub stop: Arc<AtomicBool>,
}

/// How a campaign has gone so far.
#[derive(Clone, Default)]
pub struct Summary {
    pub programs: u64,
    /// The first seed that has not been started.
    pub next_seed: u64,
    pub elapsed: Duration,
    /// The time that all threads have spent on programs, without reducing, and how much of it was a driver's.
    pub working: Duration,
    pub in_drivers: Duration,
    /// For each suspect, how many programs ended in each word.
    pub outcomes: Vec<BTreeMap<&'static str, u64>>,
    pub covered: BTreeSet<Op>,
    /// By the name of its folder, with how many seeds have shown it.
    pub findings: BTreeMap<String, (Finding, u64)>,
}

#[derive(Default)]
struct Shared {
    summary: Summary,
    /// What each thread is trying, and for how long. Time in a queue for a device is no sign of a hang.
    trying: BTreeMap<usize, (u64, usize, Stopwatch)>,
    /// The threads that are still to be waited for.
    running: BTreeSet<usize>,
    /// For failures that look alike before they are reduced: how many, and the last one's group.
    alike: BTreeMap<String, (u64, Option<String>)>,
    error: Option<Diagnostic>,
}

struct Work {
    campaign: Campaign,
    start: Instant,
    shared: Mutex<Shared>,
}

impl Campaign {
    pub fn run(self, mut progress: impl FnMut(&Summary)) -> Result<Summary, Diagnostic> {
        if self.subgroup_size < 4 {
            let message =
                "the fuzzer's programs use quads and clusters of 4 lanes, so its subgroups cannot be smaller";
            return Err(Diagnostic::new(message).unsupported());
        }
        let summary = Summary {
            next_seed: self.seeds.start,
            outcomes: vec![BTreeMap::new(); self.suspects.len()],
            ..Summary::default()
        };
        let (mut threads, work) = (
            0..,
            Arc::new(Work {
                campaign: self,
                start: Instant::now(),
                shared: Mutex::new(Shared { summary, ..Shared::default() }),
            }),
        );
        for thread in threads.by_ref().take(work.campaign.threads) {
            work.spawn(thread)?;
        }
        loop {
            std::thread::sleep(TICK);
            // A thread cannot be ended, so one that is stuck is left behind.
            let stuck = Vec::from_iter(
                work.shared()
                    .trying
                    .extract_if(.., |_, (.., since)| since.elapsed() > work.campaign.hang_time),
            );
            for ((thread, (seed, suspect, _)), next) in stuck.into_iter().zip(threads.by_ref()) {
                work.hung(seed, suspect)?;
                work.spawn(next)?;
                work.shared().running.remove(&thread);
            }
            let mut shared = work.shared();
            shared.summary.elapsed = work.start.elapsed();
            progress(&shared.summary);
            if shared.running.is_empty() {
                return shared.error.take().map_or(Ok(shared.summary.clone()), Err);
            }
        }
    }

    /// A seed's program as a suspect gets it.
    fn specimen(&self, seed: u64, program: &Specimen, suspect: &dyn Suspect) -> Specimen {
        let is_random = suspect.wants_passes() && self.passes.is_empty();
        Specimen {
            passes: if is_random {
                random_passes(seed).with_rules(self.passes.rules())
            } else {
                self.passes.clone()
            },
            ..program.clone()
        }
    }

    fn program(&self, seed: u64) -> Specimen {
        let mut program = generate(seed);
        program.case.settings.subgroup_size = self.subgroup_size;
        program
    }
}

/// Some optimisers in any order, and sometimes a standard pipeline after them.
fn random_passes(seed: u64) -> Pipeline {
    let (mut random, optimisers) = (
        Rng::with_seed(!seed),
        Vec::from_iter(
            PASSES.iter().filter(|pass| pass.purpose == Purpose::Optimise && pass.name() != "rules"),
        ),
    );
    let mut names = Vec::from_iter(
        (0..random.u8(1..7)).map(|_| optimisers[random.u32(..optimisers.len() as u32) as usize].name()),
    );
    names.extend(["O", "O", "for-spirv", "for-ptx"].get(random.u32(..12) as usize));
    names.join(",").parse().expect("the passes exist")
}

impl Work {
    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().expect("nothing panics while holding the lock")
    }

    fn is_stopped(&self) -> bool {
        self.campaign.stop.load(Relaxed)
    }

    fn spawn(self: &Arc<Self>, thread: usize) -> Result<(), Diagnostic> {
        self.shared().running.insert(thread);
        let (work, builder) =
            (self.clone(), std::thread::Builder::new().stack_size(crate::threads::WORKER_STACK_BYTES));
        let body = move || {
            let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                std::iter::from_fn(|| work.next_seed()).try_for_each(|seed| work.attempt(thread, seed))
            }));
            let error = ended
                .unwrap_or_else(|_| {
                    Err(Diagnostic::new("the fuzzer itself has panicked").severity(Severity::Failure))
                })
                .err();
            work.campaign.stop.fetch_or(error.is_some(), Relaxed);
            let mut shared = work.shared();
            shared.error = shared.error.take().or(error);
            shared.running.remove(&thread);
        };
        if let Err(error) = builder.spawn(body) {
            self.campaign.stop.store(true, Relaxed);
            let message = format!("cannot start a thread for the fuzzer: {error}");
            return Err(Diagnostic::new(message).note("ask for fewer with `--threads`").unsupported());
        }
        Ok(())
    }

    fn next_seed(&self) -> Option<u64> {
        let (mut shared, is_late) =
            (self.shared(), self.campaign.time.is_some_and(|time| self.start.elapsed() >= time));
        let seed = Some(shared.summary.next_seed)
            .filter(|&seed| seed < self.campaign.seeds.end && !is_late && !self.is_stopped())?;
        shared.summary.next_seed += 1;
        Some(seed)
    }

    fn attempt(&self, thread: usize, seed: u64) -> Result<(), Diagnostic> {
        let (start, program, waited) = (Instant::now(), self.campaign.program(seed), time_waited());
        let (mut judge, mut words, mut failures) =
            (Judge::new(&program.case, &program.inputs), Vec::new(), Vec::new());
        for (index, suspect) in self.campaign.suspects.iter().enumerate() {
            let specimen = self.campaign.specimen(seed, &program, &**suspect);
            self.shared().trying.insert(thread, (seed, index, Stopwatch::start()));
            let outcome = test(&**suspect, &specimen, &mut judge, false, &mut Sources::default());
            words.push(outcome.as_ref().map_or("failed", |verdict| suspect.word(verdict)));
            failures.extend(outcome.err().map(|failure| (&**suspect, specimen, *failure)));
        }
        let mut shared = self.shared();
        shared.trying.remove(&thread);
        let summary = &mut shared.summary;
        summary
            .outcomes
            .iter_mut()
            .zip(words)
            .for_each(|(outcomes, word)| *outcomes.entry(word).or_default() += 1);
        (summary.programs, summary.working, summary.in_drivers) = (
            summary.programs + 1,
            summary.working + start.elapsed(),
            summary.in_drivers + (time_waited() - waited),
        );
        program.case.module.walk_reachable(program.case.kernel, |_, inst| summary.covered.extend([inst.op]));
        drop(shared);
        // What fails on the reference fails for every suspect.
        failures.dedup_by(|next, first| {
            next.2.verdict.device == "reference" && first.2.verdict.device == "reference"
        });
        failures
            .into_iter()
            .try_for_each(|(suspect, specimen, failure)| self.found(seed, suspect, specimen, &failure))
    }

    fn found(
        &self,
        seed: u64,
        suspect: &dyn Suspect,
        specimen: Specimen,
        failure: &Failure,
    ) -> Result<(), Diagnostic> {
        let likeness = likeness(suspect, &specimen, failure);
        let (count, last) = {
            let mut shared = self.shared();
            let alike = shared.alike.entry(likeness.clone()).or_default();
            alike.0 += 1;
            alike.clone()
        };
        if let Some(group) = last.filter(|_| count > ALWAYS_REDUCED && !count.is_power_of_two()) {
            return self.add_seed(&group, seed, "not reduced\n");
        }
        let unreduced = self.campaign.out.join(format!("unreduced-{}-{seed}", suspect.name()));
        Finding::save(&unreduced, "original.sexp", seed, suspect, &specimen, failure)?;

        let (start, mut latest) = (Instant::now(), failure.clone());
        let mut still_fails = |candidate: &Specimen| {
            let outcome = test_afresh(suspect, candidate, false, &mut Sources::default());
            outcome
                .err()
                .filter(|own| own.kind == failure.kind && !self.is_stopped())
                .map(|own| latest = *own)
                .is_some()
        };
        let reduced = reduce(specimen, &mut still_fails, &|| {
            start.elapsed() > self.campaign.reduce_time || self.is_stopped()
        });
        let (name, failed) = (group(suspect, &reduced, &latest), |error: std::io::Error| {
            Diagnostic::new(format!("cannot move `{}`: {}", unreduced.display(), error.kind()))
        });
        let finding = Finding::save(&unreduced, "reduced.sexp", seed, suspect, &reduced, &latest)?.complete(
            "reduced.sexp",
            suspect,
            &reduced,
        )?;
        let (mut shared, folder) = (self.shared(), self.campaign.out.join(&name));
        shared.alike.entry(likeness).or_default().1 = Some(name.clone());
        if folder.exists() { fs::remove_dir_all(&unreduced) } else { fs::rename(&unreduced, &folder) }
            .map_err(failed)?;
        shared.summary.findings.entry(name.clone()).or_insert((Finding { folder, ..finding }, 0));
        drop(shared);
        self.add_seed(&name, seed, "")
    }

    fn add_seed(&self, group: &str, seed: u64, remark: &str) -> Result<(), Diagnostic> {
        self.shared().summary.findings.entry(group.to_owned()).and_modify(|(_, count)| *count += 1);
        files::write(&self.campaign.out.join(group).join(format!("seeds/{seed}")), remark.as_bytes())
    }

    /// It is not reduced, since each try would cost a thread.
    fn hung(&self, seed: u64, suspect: usize) -> Result<(), Diagnostic> {
        let suspect = &*self.campaign.suspects[suspect];
        let said =
            Diagnostic::new(format!("sxir gave no answer in {} s", self.campaign.hang_time.as_secs_f64()))
                .severity(Severity::Failure);
        let (name, failure) = (
            format!("{}-hang-{seed}", suspect.name()),
            Failure { kind: "hang".to_owned(), verdict: Verdict::default(), diagnostics: vec![said] },
        );
        let specimen = self.campaign.specimen(seed, &self.campaign.program(seed), suspect);
        let finding = Finding::save(
            &self.campaign.out.join(&name),
            "original.sexp",
            seed,
            suspect,
            &specimen,
            &failure,
        )?;
        self.shared().summary.findings.insert(name, (finding, 1));
        Ok(())
    }
}

/// What can be told of a failure without reducing it: its kind, and the pass or the instruction where it starts.
fn likeness(suspect: &dyn Suspect, specimen: &Specimen, failure: &Failure) -> String {
    let is_mismatch = failure.kind == "mismatch";
    let hunted =
        is_mismatch.then(|| test_afresh(suspect, specimen, true, &mut Sources::default()).err()).flatten();
    let start =
        hunted.and_then(|own| own.verdict.divergence).or(failure.verdict.blamed.clone()).unwrap_or_default();
    format!("{} {} {}", suspect.name(), failure.kind, start.split('`').nth(1).unwrap_or_default())
}
