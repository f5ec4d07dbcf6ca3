//! Proves that a loop is endless.
//!
//! The engine is deterministic. So if the same lanes start an iteration twice, and everything that the loop's exits depend on
//! is the same both times, they go round that cycle for ever. As in Brent's algorithm, one state is kept and compared with
//! those that follow, and each search is allowed twice as long as the last.

use std::cell::Cell;

use rustc_hash::FxHashMap;
use sxir_grammar::Scalar;

use super::slice::ExitSlice;
use super::{Hang, Loop};
use crate::engine::cost::WORDS_PER_UNIT;
use crate::engine::mask::Mask;
use crate::engine::memory::Words;
use crate::engine::rows::width;
use crate::engine::{Batch, Stop};

/// How many times slower a step is in a search than in the engine's own loop.
const SLOWDOWN: u64 = 3;
/// The work of noting or comparing one scalar of a buffer.
const JOURNAL_ENTRY: u64 = 10;

/// The state of a loop's exit slice at the start of an iteration.
struct Snapshot {
    lanes: Mask,
    rows: Vec<Vec<u64>>,
    scratch: Vec<Vec<Cell<u32>>>,
    /// What each scalar of a buffer held before the loop first wrote it, by memory, type and byte. A buffer is not copied
    /// whole, because other threads may be changing other parts of it.
    journal: FxHashMap<(usize, Scalar, usize), u64>,
}

enum Search {
    /// The state came back after so many iterations, and the next one is about to start.
    Repeats { period: u64 },
    /// The search ended before this step.
    GaveUp { at: usize },
}

impl Batch<'_> {
    /// Runs the loop on, for up to `allowance` of work, and fails if its state repeats. Returns the step to go on from.
    pub(super) fn search_for_repetition(&mut self, running: &Loop, allowance: u64) -> Result<usize, Stop> {
        let mut search = self.search(running, allowance)?;
        if matches!(search, Search::Repeats { .. }) && running.slice.reads_shared_buffer {
            // An earlier workgroup on another thread may yet write what the loop waits for.
            self.wait_for_earlier_turns(0)?;
            search = self.search(running, allowance)?;
        }
        match search {
            Search::Repeats { period } => Err(self.hang(running.body.clone(), Hang::Repeats { period })),
            Search::GaveUp { at } => Ok(at),
        }
    }

    fn search(&mut self, running: &Loop, allowance: u64) -> Result<Search, Stop> {
        self.watchdog.is_searching = true;
        let search = self.run_and_compare(running, allowance);
        self.watchdog.is_searching = false;
        search
    }

    fn run_and_compare(&mut self, running: &Loop, allowance: u64) -> Result<Search, Stop> {
        let Loop { body, slice, .. } = running;
        let state_cost = self.state_cost(slice);
        if state_cost > allowance {
            return Ok(Search::GaveUp { at: body.start });
        }
        let mut snapshot = self.snapshot(slice);
        let mut spent = state_cost;
        let mut iterations = 0;
        let mut at = body.start;
        while spent < allowance && (body.start..=body.end).contains(&at) {
            let before = self.rows.meter.work;
            spent += self.journal(at, slice, &mut snapshot);
            at = self.run_one_step(at)?;
            spent += SLOWDOWN * (self.rows.meter.work - before);
            if at == body.start {
                iterations += 1;
                if self.is_back_at(&snapshot, slice) {
                    return Ok(Search::Repeats { period: iterations });
                }
                spent += state_cost + JOURNAL_ENTRY * snapshot.journal.len() as u64;
            }
        }
        Ok(Search::GaveUp { at })
    }

    /// The work of taking a snapshot, or of comparing one.
    fn state_cost(&self, slice: &ExitSlice) -> u64 {
        let row_words = slice.carried.len() * (256 + 4 * self.program.geometry.batch_lanes());
        let scratch_words: usize = slice.scratch.iter().map(|&memory| self.scratch_words(memory).len()).sum();
        ((row_words + scratch_words) / WORDS_PER_UNIT) as u64
    }

    fn snapshot(&self, slice: &ExitSlice) -> Snapshot {
        Snapshot {
            lanes: self.mask,
            rows: self.carried_values(slice).collect(),
            scratch: slice.scratch.iter().map(|&memory| self.scratch_words(memory).to_vec()).collect(),
            journal: FxHashMap::default(),
        }
    }

    /// Notes what the step at `at` is about to overwrite in the slice's buffers, and returns the work of doing so.
    fn journal(&self, at: usize, slice: &ExitSlice, snapshot: &mut Snapshot) -> u64 {
        let step = &self.program.steps[at];
        let (Some(memory), Some(access)) = (step.writes(), step.access()) else { return 0 };
        if !slice.buffers.contains(&memory) {
            return 0;
        }
        for lane in self.mask.lanes() {
            let byte = access.byte(self.arg(step, 0, lane) as u32);
            let entry = snapshot.journal.entry((memory, step.ty, byte));
            entry.or_insert_with(|| self.memories[memory].get(step.ty, byte));
        }
        JOURNAL_ENTRY * self.mask.count() as u64
    }

    fn is_back_at(&self, snapshot: &Snapshot, slice: &ExitSlice) -> bool {
        let mut rows = self.carried_values(slice).zip(&snapshot.rows);
        let mut scratch = slice.scratch.iter().zip(&snapshot.scratch);
        let mut journal = snapshot.journal.iter();
        self.mask.same(&snapshot.lanes)
            && rows.all(|(now, before)| now == *before)
            && scratch.all(|(&memory, before)| self.scratch_words(memory) == before)
            && journal.all(|(&(memory, ty, byte), &before)| self.memories[memory].get(ty, byte) == before)
    }

    /// The values of each carried row. Lanes that have left the loop hold leftovers, and are read as zero.
    fn carried_values(&self, slice: &ExitSlice) -> impl Iterator<Item = Vec<u64>> {
        slice.carried.iter().map(|&(row, ty)| self.rows.active(row, width(ty.bits()), &self.mask, 0))
    }

    fn scratch_words(&self, memory: usize) -> &[Cell<u32>] {
        let Words::Own(words) = &self.memories[memory] else {
            unreachable!("a batch owns its scratch memory")
        };
        words
    }
}
