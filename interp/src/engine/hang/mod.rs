//! Finds loops that do not end.
//!
//! The engine only counts work. Once a loop has run for a millisecond's worth, and after each further one, it calls
//! [`Batch::check_loop`], which decides in three ways:
//!
//! - `repetition` proves that the loop is endless, because all that its exit depends on is as it was before.
//! - A loop that has used up its [`Budget`] is called hung.
//! - `progress` spares a loop from the budget for as long as it counts towards an end that it will reach.
//!
//! `slice` finds what a loop's exit depends on, `report` words the fault, and `observed` does all this on behalf of a run
//! that is too slow to do it for itself. No clock takes part, so the outcome is the same on every host.

mod observed;
mod progress;
mod repetition;
mod report;
mod slice;

use std::num::NonZero;
use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fearless_simd::dispatch;
pub(crate) use observed::PlainRun;
use progress::{Outlook, Progress};
pub(super) use report::Hang;
use rustc_hash::FxHashMap;
pub(crate) use slice::Dataflow;
use slice::ExitSlice;

use super::{Batch, Stop};
use crate::program::Tracking;
use crate::{Budget, Work};

/// The work between two checks of one loop.
const CHECK_INTERVAL: u64 = Work::from_millis(1).0;
/// The same in a run for ranges, where a step may take thousands of times as long.
const RANGES_CHECK_INTERVAL: u64 = 10_000;

/// A loop's state is first searched for a repetition after this much work, and then each time that its work has doubled.
const FIRST_SEARCH: u64 = Work::from_millis(4).0;
/// A search may cost one part in so many of the work that the loop has done.
const SEARCH_SHARE: u64 = 128;

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(usize::MAX, NonZero::get));

/// One thread's knowledge of its long loops.
pub(super) struct Watchdog<'a> {
    pub check_interval: u64,
    /// The open loops that have been checked, by their depth.
    watches: FxHashMap<usize, LoopWatch>,
    /// By the first step of the loop's body.
    slices: FxHashMap<usize, Rc<ExitSlice>>,
    /// Whether a search for a repetition is running the steps.
    is_searching: bool,
    /// For an observed run.
    plain_run: Option<&'a PlainRun<'a>>,
}

/// What is known about one execution of a loop. Amounts of work are counted from its start.
struct LoopWatch {
    /// The batch's work when the loop was entered, which tells this execution from others.
    started: u64,
    next_search: u64,
    next_sample: u64,
    progress: Progress,
    /// Whether the last check found the loop over its budget.
    is_overdue: bool,
}

/// A loop that is about to start another iteration.
struct Loop {
    /// Its steps, which end just before its `Repeat`.
    body: Range<usize>,
    slice: Rc<ExitSlice>,
    /// The work that it has done.
    elapsed: u64,
}

impl Watchdog<'_> {
    pub fn new(tracking: Tracking) -> Self {
        Self {
            check_interval: if tracking == Tracking::Ranges { RANGES_CHECK_INTERVAL } else { CHECK_INTERVAL },
            watches: FxHashMap::default(),
            slices: FxHashMap::default(),
            is_searching: false,
            plain_run: None,
        }
    }

    pub fn start_batch(&mut self) {
        self.watches.clear();
    }
}

impl LoopWatch {
    fn new(started: u64, budget: Option<Budget>) -> Self {
        let next_sample = match budget {
            Some(budget) if !budget.is_strict => budget.work.0 / 2,
            _ => u64::MAX,
        };
        Self {
            started,
            next_search: FIRST_SEARCH,
            next_sample,
            progress: Progress::default(),
            is_overdue: false,
        }
    }
}

impl<'a> Batch<'a> {
    /// Checks the loop at `depth`, whose active lanes are about to run its `body` again.
    ///
    /// Returns the step to go on from, since a check may run some steps itself in order to watch them.
    #[cold]
    #[inline(never)]
    pub(super) fn check_loop(&mut self, depth: usize, body: Range<usize>) -> Result<usize, Stop> {
        if self.watchdog.is_searching {
            return Ok(body.start);
        }
        self.check_still_wanted()?;
        let now = self.rows.meter.work;
        let started = self.frames[depth].started;
        self.frames[depth].next_check = now + self.watchdog.check_interval;

        // A run for ranges follows a plain run that has finished.
        if self.tracking == Tracking::Ranges {
            return Ok(body.start);
        }
        if let Some(plain_run) = self.watchdog.plain_run {
            plain_run.check(self.first_group, now - started)?;
            return Ok(body.start);
        }
        let budget = self.settings.work_budget();
        if budget.is_some_and(|budget| budget.is_strict && now > budget.work.0) {
            return Err(self.hang(body, Hang::OverStrictBudget));
        }
        if now - started < FIRST_SEARCH {
            return Ok(body.start);
        }
        // With more threads than cores, endless loops in later batches would only delay the report of the first.
        self.wait_for_earlier_turns(*CORES - 1)?;

        let known = self.watchdog.watches.remove(&depth).filter(|watch| watch.started == started);
        let mut watch = known.unwrap_or_else(|| LoopWatch::new(started, budget));
        let running = Loop { slice: self.exit_slice(&body), body, elapsed: now - started };
        let next = self.examine(&running, &mut watch, budget)?;
        if watch.progress.wants_next_iteration() {
            self.frames[depth].next_check = 0;
        }
        self.watchdog.watches.insert(depth, watch);
        Ok(next)
    }

    /// Does whatever is due for a long loop, and returns the step to go on from.
    fn examine(
        &mut self,
        running: &Loop,
        watch: &mut LoopWatch,
        budget: Option<Budget>,
    ) -> Result<usize, Stop> {
        if !running.slice.has_exit {
            return Err(self.hang(running.body.clone(), Hang::NoExit));
        }
        let allowed = budget.map_or(u64::MAX, |budget| budget.work.0);
        if running.elapsed > allowed {
            let hang = match watch.progress.outlook() {
                Outlook::Ending | Outlook::NotYetKnown => None,
                Outlook::TooFar { iterations } => Some(Hang::TooFar { iterations }),
                Outlook::NoEndInSight => Some(Hang::OverBudget),
            };
            match hang {
                Some(hang) if watch.is_overdue => return Err(self.hang(running.body.clone(), hang)),
                // The loop may be waiting for an earlier workgroup, so it gets one more interval after those have ended.
                Some(_) => self.wait_for_earlier_turns(0)?,
                None => {}
            }
            watch.is_overdue = hang.is_some();
        }
        if running.elapsed >= watch.next_sample || watch.progress.wants_next_iteration() {
            // The period grows, so that a counter that goes round in a cycle cannot keep in step with the samples.
            watch.next_sample = running.elapsed + (running.elapsed / 8).min(allowed / 4);
            return self.sample_progress(running, &mut watch.progress);
        }
        if running.elapsed >= watch.next_search {
            watch.next_search = 2 * running.elapsed;
            return self.search_for_repetition(running, running.elapsed / SEARCH_SHARE);
        }
        Ok(running.body.start)
    }

    /// Has an observed run take its verdicts on long loops from a plain one.
    pub fn defer_to(&mut self, plain_run: &'a PlainRun<'a>) {
        self.watchdog.plain_run = Some(plain_run);
    }

    fn exit_slice(&mut self, body: &Range<usize>) -> Rc<ExitSlice> {
        let program = self.program;
        let known = self.watchdog.slices.entry(body.start);
        known.or_insert_with(|| Rc::new(ExitSlice::of(program, body.clone()))).clone()
    }

    /// Runs one step outside the engine's own loop, and returns the next.
    fn run_one_step(&mut self, at: usize) -> Result<usize, Stop> {
        let step = &self.program.steps[at];
        if self.tracking == Tracking::Faults && self.marks.concern(step) {
            self.track(at)?;
        }
        let jump = dispatch!(self.settings.isa.0, simd => self.execute(simd, at, step))?;
        Ok(jump.unwrap_or(at + 1))
    }

    /// Fails if the run has been interrupted, or an earlier batch is at fault.
    fn check_still_wanted(&self) -> Result<(), Stop> {
        if self.shared.first_fault.load(Relaxed) < self.first_group {
            return Err(Stop::Overtaken);
        }
        self.poll()
    }

    /// Waits until at most `max_running` other threads are running workgroups that come before this batch.
    fn wait_for_earlier_turns(&self, max_running: usize) -> Result<(), Stop> {
        if !self.shared.is_concurrent {
            return Ok(());
        }
        let earlier =
            || self.shared.running_turns().iter().filter(|turn| turn.end <= self.first_group).count();
        while earlier() > max_running {
            std::thread::sleep(Duration::from_millis(1));
            self.check_still_wanted()?;
        }
        self.check_still_wanted()
    }
}
