//! Tells a long loop that counts towards its end from one that has no end in sight.
//!
//! From time to time, each comparison that the loop's exit depends on is sampled, to see how far its operands are from
//! changing its outcome. If that gap has narrowed at every recent sample, the rate says when the loop will end. This is a
//! forecast and no proof: it only spares the loop from its budget, and only for as long as the gap keeps narrowing.

use sxir_grammar::{Op, Scalar, number};

use super::Loop;
use crate::Work;
use crate::engine::{Batch, Stop};
use crate::program::{Band, Kind, Step};

/// Samples in a row at which a gap must have narrowed. Values that only wander rarely manage so many.
const STEADY_SAMPLES: u32 = 6;

/// A counter that is further than this from its limit has nearly always wrapped round, as `n - 1` does for an `n` of zero.
const MAX_ITERATIONS: f64 = (1 << 30) as f64;
const MAX_WORK: f64 = Work::from_millis(600_000).0 as f64;

pub(super) enum Outlook {
    NotYetKnown,
    Ending,
    /// The loop would end, but only after about so many more iterations.
    TooFar {
        iterations: u64,
    },
    NoEndInSight,
}

/// The samples of one execution of a loop. The first two are of consecutive iterations, which gives each counter's stride.
#[derive(Default)]
pub(super) struct Progress {
    samples: u32,
    /// The loop's work at the last sample.
    sampled_at: u64,
    /// Two for each test, since there are two ways for its outcome to change.
    trends: Vec<Trend>,
}

/// How far one operand of a comparison must move to change the outcome.
#[derive(Clone, Copy)]
struct Gap {
    operand: f64,
    distance: f64,
    /// How many values lie beyond that distance before the outcome changes back, or the operand wraps round.
    room: f64,
}

#[derive(Clone, Copy, Default)]
struct Trend {
    /// None if the last sample did not reach the test.
    gap: Option<Gap>,
    /// How much the gap narrowed in one iteration. It is zero if that is not known.
    stride: f64,
    /// How much it narrowed for each unit of work, between the last two samples.
    rate: f64,
    /// The samples in a row at which it narrowed.
    streak: u32,
}

impl Progress {
    pub fn wants_next_iteration(&self) -> bool {
        self.samples == 1
    }

    pub fn outlook(&self) -> Outlook {
        if self.samples < 2 {
            return Outlook::NotYetKnown;
        }
        // A counter need not move in every iteration, so the first two samples may show no progress.
        let streak = (self.samples - 2).clamp(1, STEADY_SAMPLES);
        let mut outlook = Outlook::NoEndInSight;
        for trend in self.trends.iter().filter(|trend| trend.streak >= streak) {
            let Some(gap) = trend.gap.filter(|gap| gap.is_closed_by(trend.stride)) else { continue };
            let iterations = if trend.stride > 0.0 { gap.distance / trend.stride } else { 0.0 };
            if iterations <= MAX_ITERATIONS && gap.distance / trend.rate <= MAX_WORK {
                return Outlook::Ending;
            }
            if iterations > 0.0 {
                outlook = Outlook::TooFar { iterations: iterations as u64 };
            }
        }
        outlook
    }

    fn record(&mut self, gaps: Vec<Option<Gap>>, elapsed: u64) {
        self.trends.resize(gaps.len(), Trend::default());
        for (trend, gap) in self.trends.iter_mut().zip(gaps) {
            let narrowed = match (trend.gap, gap) {
                (Some(before), Some(now)) if before.operand != now.operand => before.distance - now.distance,
                _ => 0.0,
            };
            if narrowed > 0.0 {
                trend.streak += 1;
                trend.rate = narrowed / (elapsed - self.sampled_at) as f64;
                if self.samples == 1 {
                    trend.stride = narrowed;
                }
            } else {
                trend.streak = 0;
            }
            trend.gap = gap;
        }
        self.samples += 1;
        self.sampled_at = elapsed;
    }
}

impl Gap {
    /// Whether an operand that moves by `stride` lands where the outcome is different, and does not jump over it.
    fn is_closed_by(self, stride: f64) -> bool {
        let overshoot = if stride > 0.0 { (-self.distance).rem_euclid(stride) } else { 0.0 };
        overshoot < self.room
    }

    /// The gaps above and below a word, to the ends of the band that it is in or outside of.
    fn of_band(word: u32, band: Band) -> [Self; 2] {
        let band = if band.has(word) { band } else { band.outside() };
        let below = word.wrapping_sub(band.first);
        let room = f64::from(band.outside().more) + 1.0;
        [band.more - below, below].map(|inside| Self {
            operand: word.into(),
            distance: f64::from(inside) + 1.0,
            room,
        })
    }

    /// The gap for each operand of a comparison.
    fn of_comparison(op: Op, ty: Scalar, left: u64, right: u64) -> [Self; 2] {
        let value = |bits| if ty.is_float() { number::to_f64(ty, bits) } else { ty.to_i128(bits) as f64 };
        let left = value(left);
        let right = value(right);
        if ty.is_float() || matches!(op, Op::Eq | Op::Ne) {
            let room = if ty.is_float() { f64::INFINITY } else { 1.0 };
            return [left, right].map(|operand| Self { operand, distance: (left - right).abs(), room });
        }
        // `left <= right` changes its outcome just where `right < left` does.
        let [lower, upper] = if op == Op::Lt { [left, right] } else { [right, left] };
        let min = ty.range().0 as f64;
        let max = ty.range().1 as f64;
        if lower < upper {
            let distance = upper - lower;
            let rising = Self { operand: lower, distance, room: max - upper + 1.0 };
            let falling = Self { operand: upper, distance, room: lower - min + 1.0 };
            [rising, falling]
        } else {
            let distance = lower - upper + 1.0;
            let falling = Self { operand: lower, distance, room: upper - min };
            let rising = Self { operand: upper, distance, room: max - lower };
            [falling, rising]
        }
    }
}

impl Batch<'_> {
    /// Runs an iteration as far as the loop's last test, and records the gaps. Returns the step to go on from.
    pub(super) fn sample_progress(&mut self, running: &Loop, progress: &mut Progress) -> Result<usize, Stop> {
        let tests = &running.slice.tests;
        let mut gaps = vec![None; 2 * tests.len()];
        let mut at = running.body.start;
        while tests.last().is_some_and(|&last| at <= last) {
            // A test in an inner loop is sampled only the first time.
            if let Ok(test) = tests.binary_search(&at)
                && gaps[2 * test].is_none()
            {
                let widest = self.widest_gaps(&self.program.steps[at]);
                gaps[2 * test..][..2].copy_from_slice(&widest);
            }
            at = self.run_one_step(at)?;
        }
        progress.record(gaps, running.elapsed);
        Ok(at)
    }

    /// The gaps of a test, each in the lane that has furthest to go.
    fn widest_gaps(&self, test: &Step) -> [Option<Gap>; 2] {
        let mut widest = [None::<Gap>; 2];
        for lane in self.mask.lanes() {
            let left = self.arg(test, 0, lane);
            let gaps = match test.kind {
                Kind::If { taken, .. } => Gap::of_band(left as u32, taken),
                Kind::Compute(op) => Gap::of_comparison(op, test.arg_tys[0], left, self.arg(test, 1, lane)),
                _ => unreachable!("a test is a branch or a comparison"),
            };
            for (widest, gap) in widest.iter_mut().zip(gaps) {
                if widest.is_none_or(|widest| gap.distance > widest.distance) {
                    *widest = Some(gap);
                }
            }
        }
        widest
    }
}
