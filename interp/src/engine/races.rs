//! A layer that shows each access, barrier and fence to the detector of races.

use sxir_grammar::{Diagnostic, FaultCode, Op, Severity};

use super::chunk::RUN;
use super::mask::ones;
use super::{Batch, Stop, cost};
use crate::program::{Access, CHUNK, Kind, Memory, Step};
use crate::race::{Detector, Race};

impl Batch<'_> {
    pub(super) fn synchronise(&mut self, at: usize) -> Result<(), Stop> {
        if !self.program.watch.is_on() {
            return Ok(());
        }
        let geometry = &self.program.geometry;
        let clocks = self.ordering.clock_count() * geometry.batch_lanes() as u64;
        self.rows.meter.work +=
            cost::WATCH_SETUP * geometry.groups_per_batch as u64 + cost::FENCE_CLOCK_LANE * clocks;
        let mask = &self.mask;
        self.ordering.synchronise(at, |lane| mask.has(lane));
        self.tick(at)
    }

    fn tick(&mut self, at: usize) -> Result<(), Stop> {
        let message = "races cannot be followed through four billion barriers; `--fast` does not try";
        if self.ordering.tick() {
            Ok(())
        } else {
            Err(Diagnostic::at(self.program.site(at).span, message).unsupported().into())
        }
    }

    pub(super) fn watch_atomic(&mut self, at: usize, step: &Step, access: Access) -> Result<(), Stop> {
        let clocks = self.ordering.clock_count();
        if clocks == 0 {
            return self.watch(at, step, access);
        }
        self.rows.meter.charge_lanes(&self.mask, cost::ATOMIC_CLOCK_LANE * clocks);
        for lane in self.settings.variation.turns().arrange(self.mask.lanes()) {
            let byte = access.byte(self.arg(step, 0, lane) as u32);
            self.ordering.atomic(at, lane, byte);
        }
        self.watch(at, step, access)?;
        self.tick(at)
    }

    /// Checks the access that is about to be made.
    #[inline(always)]
    pub(super) fn watch(&mut self, at: usize, step: &Step, access: Access) -> Result<(), Stop> {
        if !access.is_watched {
            return Ok(());
        }
        self.rows.meter.charge_chunks(&self.mask, cost::WATCHED_CHUNK);
        if let Some(Some(tally)) = self.tallies.get_mut(access.memory) {
            let (view, mut is_first) = (self.rows.view(step.args[0], 1), true);
            for chunk in ones(self.mask.live()) {
                for (indices, first) in
                    self.rows.chunks[view.at(chunk)].0.as_chunks().0.iter().zip((0..).step_by(RUN))
                {
                    is_first &= tally.add(
                        access,
                        step.ty.bytes() as usize,
                        indices,
                        (self.mask.word(chunk) >> first) as u16,
                    );
                }
            }
            return if is_first { Ok(()) } else { Err(Stop::Contended) };
        }
        self.find_race(at, step, access)
            .map_or(Ok(()), |(race, is_harmless)| self.raced(at, race, is_harmless))
    }

    /// The first race that is not harmless, or else the first that is.
    #[inline(never)]
    fn find_race(&mut self, at: usize, step: &Step, access: Access) -> Option<(Race, bool)> {
        let shadow = match self.program.memories[access.memory] {
            Memory::Buffer(index) => &self.shared.shadows[index],
            _ => &self.shadows[access.memory],
        };
        let mut detector = Detector::new(self.program, &self.ordering, shadow, at);
        let (view, mut found) = (self.rows.view(step.args[0], 1), None::<(Race, bool)>);
        let mut scattered_lanes = 0;
        for chunk in ones(self.mask.live()) {
            for (indices, first) in self.rows.chunks[view.at(chunk)].0.chunks(RUN).zip((0..).step_by(RUN)) {
                let (active, start) =
                    (self.mask.word(chunk) >> first & ((1 << RUN) - 1), chunk * CHUNK + first);
                // Other threads may have spread a line out, so the cost goes by the indices alone.
                if active.count_ones() as usize != RUN || !detector.is_line(indices) {
                    scattered_lanes += u64::from(active.count_ones());
                } else if detector.line(start..start + RUN, indices[0]) {
                    continue;
                }
                for place in ones(active) {
                    if let Some(race) = detector.lane(start + place, indices[place]) {
                        let is_harmless = self.writes_the_same(step, access, race, start + place);
                        found = found
                            .filter(|&(_, was_harmless)| is_harmless || !was_harmless)
                            .or(Some((race, is_harmless)));
                    }
                }
            }
        }
        self.rows.meter.work += cost::WATCH_SETUP + cost::SCATTERED_WATCHED_LANE * scattered_lanes;
        found
    }

    fn writes_the_same(&self, step: &Step, access: Access, race: Race, lane: usize) -> bool {
        let is_store = |step: &Step| matches!(step.kind, Kind::Store(_) | Kind::Atomic(Op::AtomicStore, _));
        if !is_store(step) || !is_store(&self.program.steps[race.earlier.step as usize]) {
            return false;
        }
        // A lane earlier in this very step has not yet made its store.
        let (index, other) = (
            self.arg(step, 0, lane),
            race.earlier.invocation.wrapping_sub(self.ordering.invocation(0)) as usize,
        );
        let is_alongside = race.earlier.step == race.later.step
            && other < lane
            && self.mask.has(other)
            && self.arg(step, 0, other) == index;
        let held = if is_alongside {
            self.arg(step, 1, other)
        } else {
            self.memories[access.memory].get(step.ty, access.byte(index as u32))
        };
        held == self.arg(step, 1, lane)
    }

    #[cold]
    fn raced(&mut self, at: usize, race: Race, is_harmless: bool) -> Result<(), Stop> {
        let memory = self.program.steps[at].access().map(|access| access.memory);
        if self.shared.is_concurrent && memory.is_some_and(|memory| memory < self.shared.shadows.len()) {
            return Err(Stop::Contended);
        }
        let is_tolerated = is_harmless || self.settings.allowed.has(FaultCode::Race);
        if is_tolerated && self.has_warned(at, FaultCode::Race) {
            return Ok(());
        }
        let mut fault =
            self.with_callers(race.explain(self.program, &self.ordering), &self.program.steps[at]);
        if is_harmless {
            fault.message += ", though both write the same value";
            fault.notes = vec![
                "Vulkan forbids even this, but no device is known to get it wrong; an atomic store is safe"
                    .to_owned(),
            ];
        }
        if is_tolerated {
            self.warn(at, FaultCode::Race, fault);
            return Ok(());
        }
        self.suspect.take_if(|(unset, _)| Some(*unset) == memory);
        Err(fault.severity(Severity::Fault(FaultCode::Race)).into())
    }
}
