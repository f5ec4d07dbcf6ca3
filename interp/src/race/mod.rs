//! Finds data races, by Vulkan's memory model: two invocations reach the same byte, one of them writes, they are not
//! both atomic, and neither access happens before the other.
//!
//! - `watch` decides, before the run, which accesses could race at all.
//! - `shadow` remembers the latest accesses to each piece of memory.
//! - `order` follows barriers, fences and atomics, with the help of `clock`, to say what happens before what.
//! - `relay` adds the ways in which a write reaches a read through hops that name other kinds of memory.
//! - `tally` saves all that for most buffers that are only written.
//! - `explain` says what is missing, and `advice` how the author's language spells that.
//!
//! Every access that is remembered was really made, and order is exact, so a race that is found is real. Of many readers
//! only two are remembered, which is enough where barriers do the ordering.

pub(crate) mod advice;
mod clock;
mod explain;
mod order;
mod relay;
mod shadow;
mod tally;
mod watch;

use std::ops::Range;

pub(crate) use order::Ordering;
pub(crate) use shadow::Shadow;
use shadow::{Cursor, LINE};
use sxir_grammar::{Memory, Scope};
pub(crate) use tally::Tally;
use watch::{Slots, Touch};
pub(crate) use watch::{Watch, find_deciders};

use crate::program::{Access, Program};

/// One access by one invocation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stamp {
    /// Counted through the whole dispatch.
    pub invocation: u32,
    /// How many times its batch had synchronised.
    time: u32,
    /// No access is the first step, so zero stands for no stamp.
    pub step: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Race {
    pub earlier: Stamp,
    pub later: Stamp,
    pub byte: usize,
}

/// Checks one step's accesses, and remembers them.
pub(crate) struct Detector<'a> {
    program: &'a Program,
    ordering: &'a Ordering<'a>,
    cursor: Cursor<'a>,
    slots: &'a Slots,
    access: Access,
    touch: Touch,
    step: usize,
}

impl<'a> Detector<'a> {
    pub fn new(program: &'a Program, ordering: &'a Ordering, shadow: &'a Shadow, step: usize) -> Self {
        let (access, touch) = Touch::of(&program.steps[step]).expect("the step is an access");
        let slots = program.watch.slots(access.memory).expect("the memory is watched");
        Self { program, ordering, cursor: shadow.cursor(slots.count()), slots, access, touch, step }
    }

    /// What a barrier or a fence must name to order it, if any can.
    fn kind(&self) -> Option<Memory> {
        let name = &self.program.names[self.access.name as usize];
        name.kind.filter(|_| !name.is_unshared || self.touch.is_atomic())
    }

    fn stamp(&self, lane: usize) -> Stamp {
        Stamp {
            invocation: self.ordering.invocation(lane),
            time: self.ordering.now(),
            step: self.step as u32,
        }
    }

    /// Whether a run of lanes with these indices reaches the granules of one line, in order.
    #[inline]
    pub fn is_line(&self, indices: &[u32]) -> bool {
        let granule = self.slots.granule;
        self.access.scale as usize == granule
            && self.program.steps[self.step].ty.bytes() as usize <= granule
            && self.access.byte(indices[0]).is_multiple_of(LINE * granule)
            && indices
                .iter()
                .zip(0..)
                .fold(true, |all, (index, n)| all & (index.wrapping_sub(n) == indices[0]))
    }

    /// Takes the accesses of such a run all at once, if they plainly have no race.
    pub fn line(&mut self, lanes: Range<usize>, first_index: u32) -> bool {
        let granule = self.access.byte(first_index) / self.slots.granule;
        let (new, ordering, kind) = (self.stamp(lanes.start), self.ordering, self.kind());
        let Some(cell) = self.cursor.line(granule) else { return false };
        let is_ordered = |old: &Stamp| {
            let last = Stamp { invocation: old.invocation.wrapping_add(LINE as u32 - 1), ..*old };

            old.step == 0
                || old.invocation == new.invocation
                || ordering.is_past_barrier(kind, *old, lanes.end - 1)
                    && ordering.is_past_barrier(kind, last, lanes.start)
        };
        cell.iter().all(is_ordered) && {
            cell[self.slots.of(self.touch)].fill(Stamp::default());
            cell[self.slots.of(self.touch).start] = new;
            true
        }
    }

    /// Takes one lane's access, and gives an earlier one that it races with.
    #[inline]
    pub fn lane(&mut self, lane: usize, index: u32) -> Option<Race> {
        let (later, byte, shift) = (self.stamp(lane), self.access.byte(index), self.slots.granule.ilog2());
        let granules =
            byte >> shift..=(byte + self.program.steps[self.step].ty.bytes() as usize - 1) >> shift;
        let mut race = None;
        for granule in granules {
            let earlier = self.visit(granule, lane, later);
            race = race.or(earlier.map(|earlier| Race { earlier, later, byte: granule << shift }));
        }
        race
    }

    #[inline]
    fn visit(&mut self, granule: usize, lane: usize, new: Stamp) -> Option<Stamp> {
        let Self { program, ordering, slots, touch, .. } = *self;
        let (kind, cell) = (self.kind(), self.cursor.cell(granule));
        let is_concurrent = |old: &Stamp| old.step != 0 && !ordering.is_before(kind, *old, lane);
        let mut rival = None;
        for other in Touch::ALL.into_iter().filter(|other| other.is_write() || touch.is_write()) {
            let mut stamps = &cell[slots.of(other)];
            // Whoever drew the last ticket may reset the counter: all other atomics on it came before theirs.
            if let (Touch::Write, Touch::AtomicWrite, [last, _]) = (touch, other, stamps)
                && program.steps[last.step as usize].decides()
            {
                stamps = &stamps[..1];
            }
            let are_atomic = touch.is_atomic() && other.is_atomic();
            let races = |old: &&Stamp| {
                is_concurrent(old)
                    && !(are_atomic && are_mutually_atomic(program, **old, new))
                    && (touch.is_write() || !ordering.is_relayed(kind, **old, lane))
            };
            rival = rival.or_else(|| stamps.iter().find(races).copied());
        }
        match &mut cell[slots.of(touch)] {
            [only] => *only = new,
            [latest, other] => {
                let distance = |old: &Stamp| program.geometry.scope_of(old.invocation, new.invocation);
                *other = [*latest, *other]
                    .into_iter()
                    .filter(is_concurrent)
                    .max_by_key(distance)
                    .unwrap_or_default();
                *latest = new;
            }
            _ => unreachable!("a touch that is watched has a slot or two"),
        }
        rival
    }
}

/// Whether two atomics are of one size, and each inside the other's scope.
fn are_mutually_atomic(program: &Program, one: Stamp, other: Stamp) -> bool {
    let [(scope, bytes), (other_scope, other_bytes)] = [one, other].map(|stamp| {
        let step = stamp.step as usize;
        (program.site(step).sync.map_or(Scope::Device, |sync| sync.scope), program.steps[step].ty.bytes())
    });
    bytes == other_bytes
        && program.geometry.scope_of(one.invocation, other.invocation) <= scope.min(other_scope)
}
