//! The steps that move lanes between masks.

use std::ops::Range;

use fearless_simd::{Simd, dispatch};

use super::hang::Hang;
use super::mask::Mask;
use super::rows::width;
use super::{Batch, Stop, cost};
use crate::program::{Band, Kind, Others, Step, Tracking};

/// An open construct.
#[derive(Clone, Default)]
pub(super) struct Frame {
    pub entered: Mask,
    pub arrived: Mask,
    /// Lanes that wait for a later arm, or for the loop's next trip.
    pub waiting: Mask,
    /// For a loop: the batch's work when it was entered, and the work at which it is next checked for a hang.
    pub started: u64,
    pub next_check: u64,
}

impl Frame {
    #[inline(always)]
    fn open(&mut self, entered: &Mask) {
        self.entered = *entered;
        self.arrived.clear();
        self.waiting.clear();
    }
}

impl Batch<'_> {
    #[inline(always)]
    pub(super) fn control(&mut self, simd: impl Simd, at: usize, step: &Step) -> Result<Option<usize>, Stop> {
        // Some pairs of steps are quicker as one, but ranges must see each.
        let (program, tracking) = (self.program, self.tracking);
        let next =
            || program.steps.get(at + 1).filter(|_| tracking != Tracking::Ranges).map(|next| &next.kind);
        let skip = match step.kind {
            Kind::Enter { depth, is_loop } => {
                let frame = &mut self.frames[depth];
                frame.open(&self.mask);
                if is_loop {
                    frame.started = self.rows.meter.work;
                    frame.next_check = frame.started + self.watchdog.check_interval;
                } else {
                    frame.waiting = self.mask;
                }
                return Ok(None);
            }
            Kind::If { depth, taken, has_else, skip } => {
                // If no lane takes the only arm, all have arrived already, and even the `End` can be skipped.
                if !has_else && self.rows.uniform(step.args[0]).is_some_and(|bits| !taken.has(bits as u32)) {
                    return Ok(Some(skip + 1));
                }
                let condition = self.rows.view(step.args[0], 1);
                // An arm that only leaves a construct needs no frame.
                if let (false, Some([Step { kind: Kind::Exit { depth: outer }, .. }, end])) =
                    (has_else, self.program.steps.get(at + 1..=skip))
                    && *outer < depth
                    && self.tracking != Tracking::Ranges
                {
                    self.rows.divert(
                        simd,
                        condition,
                        taken,
                        &mut self.mask,
                        &mut self.frames[*outer].arrived,
                    );
                    return Ok(if self.mask.is_empty() { end.jump() } else { Some(skip + 1) });
                }
                let frame = &mut self.frames[depth];
                frame.open(&self.mask);
                self.rows.divert(
                    simd,
                    condition,
                    taken.outside(),
                    &mut self.mask,
                    if has_else { &mut frame.waiting } else { &mut frame.arrived },
                );
                if !has_else && self.mask.is_empty() {
                    self.mask = frame.entered;
                    return Ok(Some(skip + 1));
                }
                skip
            }
            Kind::Case { depth, ref values, skip } => {
                let compared = values.len() as u64;
                self.rows.meter.work += cost::CASE_VALUE * compared;
                self.rows.meter.charge_chunks(&self.frames[depth].waiting, cost::MOVE_CHUNK * compared);
                (self.mask, self.frames[depth].waiting) = self.select_case(step, depth, values);
                skip
            }
            Kind::Else { depth, skip } => {
                self.mask = self.frames[depth].waiting;
                skip
            }
            Kind::Exit { depth } if matches!(next(), Some(&Kind::End { depth: own, .. }) if own == depth) => {
                self.mask.add(&self.frames[depth].arrived);
                return Ok(Some(at + 2));
            }
            Kind::Exit { depth } => {
                self.frames[depth].arrived.add(&self.mask);
                return Ok(None);
            }
            Kind::Continue { depth } => match next() {
                Some(&Kind::Repeat { depth: own, top })
                    if own == depth && self.frames[depth].waiting.is_empty() =>
                {
                    return self.repeat(depth, top..at + 1);
                }
                _ => {
                    self.frames[depth].waiting.add(&self.mask);
                    return Ok(None);
                }
            },
            Kind::Repeat { depth, top } => {
                self.mask = self.frames[depth].waiting;
                self.frames[depth].waiting.clear();
                return self.repeat(depth, top..at);
            }
            Kind::End { depth, skip } => {
                self.mask = self.frames[depth].arrived;
                skip
            }
            Kind::Unreachable => return Err(self.reached_unreachable(step)),
            _ => unreachable!("every other step is executed"),
        };
        Ok(self.mask.is_empty().then_some(skip))
    }

    /// Starts another iteration of a loop's `body`, if any lane is active.
    #[inline(always)]
    fn repeat(&mut self, depth: usize, body: Range<usize>) -> Result<Option<usize>, Stop> {
        if self.mask.is_empty() {
            return Ok(None);
        }
        self.rows.meter.trips += self.mask.chunk_count();
        if self.rows.meter.trips > self.max_trips {
            return Err(self.hang(body, Hang::OverMaxTrips));
        }
        if self.rows.meter.work >= self.frames[depth].next_check {
            return self.check_loop(depth, body).map(Some);
        }
        Ok(Some(body.start))
    }

    /// Whether there are any such lanes.
    #[inline(always)]
    pub(super) fn exist(&self, others: Others) -> bool {
        let are_elsewhere = |depth: usize| !self.mask.same(&self.frames[depth].entered);
        match others {
            Others::None => false,
            Others::Arrived(depth) => !self.frames[depth].arrived.is_empty(),
            Others::Entered(depth) => are_elsewhere(depth),
            Others::Continued { depth, nested } => {
                !self.frames[depth].waiting.is_empty() || nested && are_elsewhere(depth + 1)
            }
        }
    }

    /// The waiting lanes that take a case, and those that still wait.
    pub(super) fn select_case(&self, step: &Step, depth: usize, values: &[u64]) -> (Mask, Mask) {
        let (mut taken, mut waiting) = (Mask::default(), self.frames[depth].waiting);
        let words = width(step.arg_tys[0].bits());
        let selector = self.rows.view(step.args[0], words);
        for &value in values {
            let mut matching = std::mem::take(&mut waiting);
            for (half, word) in [value as u32, (value >> 32) as u32].into_iter().enumerate().take(words) {
                let mut unequal = std::mem::take(&mut matching);
                dispatch!(self.rows.isa.0, simd => self.rows.divert(simd, selector.half(half), Band::only(word), &mut unequal, &mut matching));
                waiting.add(&unequal);
            }
            taken.add(&matching);
        }
        (taken, waiting)
    }
}
