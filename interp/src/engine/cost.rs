//! What each step costs, in units of [`Work`](crate::Work).
//!
//! A cost depends only on the step, its active lanes, and whether its operands are uniform. It does not depend on the
//! instruction set or on a [`Variation`](crate::Variation), so that one budget serves all the runs of a dispatch.

use sxir_grammar::{Op, Scalar};

use super::mask::Mask;

/// Any step. This is all that a step on uniform values costs.
pub(super) const STEP: u64 = 4;

// For each chunk of 32 lanes that has an active one.
pub(super) const MOVE_CHUNK: u64 = 2;
pub(super) const LOAD_CHUNK: u64 = 12;
pub(super) const STORE_CHUNK: u64 = 16;
pub(super) const WATCHED_CHUNK: u64 = 32;

// For each active lane.
pub(super) const SCRATCH_ATOMIC_LANE: u64 = 6;
/// Threads may contend for the same word.
pub(super) const BUFFER_ATOMIC_LANE: u64 = 20;
/// A lane at a barrier that some of the batch's workgroups do not reach.
pub(super) const BARRIER_LANE: u64 = 3;
/// An access that the race detector must take on its own, since its neighbours do not go to neighbouring elements.
pub(super) const SCATTERED_WATCHED_LANE: u64 = 16;
/// A lane that a transcendental function's quick formula cannot decide.
pub(super) const EXACT_FUNCTION_LANE: u64 = 30;
/// A lane whose undefined values are followed on their own.
pub(super) const MARK_LANE: u64 = 10;
/// One vector clock of one lane, at a fence or a barrier.
pub(super) const FENCE_CLOCK_LANE: u64 = 50;
/// The same at an atomic, where it is joined with a clock that holds many other lanes.
pub(super) const ATOMIC_CLOCK_LANE: u64 = 1500;

// Once, for a step that allocates or goes through a slow function.
pub(super) const ATOMIC_SETUP: u64 = 60;
pub(super) const EXCHANGE_SETUP: u64 = 80;
pub(super) const CASE_VALUE: u64 = 12;
pub(super) const WATCH_SETUP: u64 = 20;
pub(super) const UNIFORM_FUNCTION: u64 = 16;
pub(super) const OBSERVER_CALL: u64 = 40;

/// Words of memory that one unit of work fills, copies or compares.
pub(super) const WORDS_PER_UNIT: usize = 8;

/// What an exchange between lanes, a transcendental function and an atomic whose result is used count as, in iterations.
const SLOW_STEP_TRIPS: u64 = 10;

/// What a batch has spent so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Meter {
    pub work: u64,
    /// Loop iterations, each counted once for every chunk that made it.
    pub trips: u64,
}

impl Meter {
    #[inline(always)]
    pub fn charge_chunks(&mut self, mask: &Mask, each: u64) {
        self.work += each * mask.chunk_count();
    }

    #[inline(always)]
    pub fn charge_lanes(&mut self, mask: &Mask, each: u64) {
        self.work += each * mask.count() as u64;
    }

    pub fn charge_words(&mut self, words: usize) {
        self.work += (words / WORDS_PER_UNIT) as u64;
    }

    #[inline(always)]
    pub fn count_slow_step(&mut self, mask: &Mask) {
        self.trips += SLOW_STEP_TRIPS * mask.chunk_count();
    }
}

/// What a primitive costs for each chunk, when its operands are not all uniform.
pub(super) fn of_primitive(op: Op, operand: Scalar, result: Scalar) -> u16 {
    let is_wide = operand.bits() == 64 || result.bits() == 64;
    let is_half = operand == Scalar::F16 || result == Scalar::F16;
    let plain = match op {
        _ if op.is_transcendental() => 40,
        Op::Div | Op::Rem | Op::MulHigh if operand.is_integer() && is_wide => 80,
        Op::Div | Op::Rem if operand.is_integer() => 12,
        Op::Div | Op::Sqrt | Op::Convert | Op::MulHigh => 4,
        _ => 1,
    };
    plain + if is_wide { 4 } else { 0 } + if is_half { 6 } else { 0 }
}
