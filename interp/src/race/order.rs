//! What happens before what, for each kind of memory apart.
//!
//! A workgroup's barrier only raises that workgroup's floor. All else needs a clock for each lane: a fence *releases* what
//! the lane has done and seen, a barrier or an atomic carries that to other lanes, and a fence there *acquires* it.
//!
//! A barrier is more generous than Vulkan's model, as GLSL has always been: it acquires whatever its lanes have released,
//! and pools what they have released or are yet to acquire. So `memoryBarrierBuffer(); barrier();` orders a buffer, and one
//! lane's atomic can then speak for its workgroup.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sxir_grammar::{Memory as Kinds, Op, Scope, Sync, Word, limits};

use super::Stamp;
use super::clock::Clock;
use super::watch::covers;
use crate::program::{Geometry, Kind, Memory, Program};

const SCOPES: [Scope; 3] = [Scope::Subgroup, Scope::Workgroup, Scope::Device];

pub(crate) struct Ordering<'a> {
    program: &'a Program,
    first_invocation: u32,
    /// Each lane's workgroup, counted in the batch.
    group_of: Vec<u32>,
    groups: Vec<Group>,
    now: u32,
    /// For each kind of memory that needs them.
    clocks: [Option<Clocks>; 3],
}

#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    /// For each kind of memory: all the workgroup's accesses before this time come before all that follow.
    floors: [u32; 3],
    /// The time and the step of its last barrier, and of its last fence or subgroup barrier.
    pub barrier: (u32, usize),
    pub fence: (u32, usize),
}

#[derive(Default)]
struct Clocks {
    lanes: Vec<Lane>,
    /// What has been released to each atomic: by its memory and byte, in buffers and then in this batch's own.
    sequences: [FxHashMap<(usize, usize), Sequence>; 2],
}

#[derive(Clone, Default)]
struct Lane {
    seen: Clock,
    /// The next three are for each scope. What it has released is its own accesses before a time, and what it had seen.
    released_at: [u32; 3],
    released: [Clock; 3],
    /// What its atomics have met, and a fence would acquire.
    pending: [Clock; 3],
}

/// What has been released at each scope, with the first key of that subgroup, workgroup or dispatch.
type Sequence = Vec<(usize, u64, Clock)>;

impl<'a> Ordering<'a> {
    pub fn new(program: &'a Program) -> Self {
        let geometry = &program.geometry;
        Self {
            program,
            first_invocation: 0,
            group_of: (0..geometry.batch_lanes())
                .map(|lane| (lane / geometry.group_lanes()) as u32)
                .collect(),
            groups: vec![Group::default(); geometry.groups_per_batch],
            now: 0,
            clocks: program.watch.needs_clocks.map(|is_needed| is_needed.then(Clocks::default)),
        }
    }

    pub fn start_batch(&mut self, first_group: u64) {
        (self.first_invocation, self.now) =
            (first_group as u32 * self.program.geometry.group_lanes() as u32, 0);
        self.groups.fill(Group::default());
        for clocks in self.clocks.iter_mut().flatten() {
            clocks.lanes = vec![Lane::default(); self.group_of.len()];
            clocks.sequences[1].clear();
        }
    }

    pub fn invocation(&self, lane: usize) -> u32 {
        self.first_invocation + lane as u32
    }

    pub(super) fn now(&self) -> u32 {
        self.now
    }

    pub(super) fn lane(&self, invocation: u32) -> usize {
        invocation.wrapping_sub(self.first_invocation) as usize
    }

    pub(super) fn group(&self, lane: usize) -> &Group {
        &self.groups[self.group_of[lane] as usize]
    }

    /// Whether an access happens before whatever `lane` does now.
    #[inline]
    pub(super) fn is_before(&self, kind: Option<Kinds>, old: Stamp, lane: usize) -> bool {
        old.invocation == self.invocation(lane)
            || self.is_past_barrier(kind, old, lane)
            || self
                .clocks_of(kind, lane)
                .is_some_and(|own| old.time < own.seen.time(key(&self.program.geometry, old.invocation)))
    }

    #[inline]
    pub(super) fn is_past_barrier(&self, kind: Option<Kinds>, old: Stamp, lane: usize) -> bool {
        kind.is_some_and(|kind| old.time < self.group(lane).floors[kind as usize])
            && self.group_of.get(self.lane(old.invocation)) == Some(&self.group_of[lane])
    }

    /// Whether it would, had the lane made a fence.
    pub(super) fn is_pending(&self, kind: Option<Kinds>, old: Stamp, lane: usize) -> bool {
        let mut pending = self.clocks_of(kind, lane).into_iter().flat_map(|own| &own.pending);
        pending.any(|clock| old.time < clock.time(key(&self.program.geometry, old.invocation)))
    }

    #[inline]
    fn clocks_of(&self, kind: Option<Kinds>, lane: usize) -> Option<&Lane> {
        Some(&self.clocks[kind? as usize].as_ref()?.lanes[lane])
    }

    /// Moves on to the next time. False if there is none.
    pub fn tick(&mut self) -> bool {
        self.now += 1;
        self.now < u32::MAX - 1
    }

    /// Follows the barrier or fence at `step`, which those of the lanes that are `active` have reached.
    pub fn synchronise(&mut self, step: usize, active: impl Fn(usize) -> bool) {
        let (site, geometry, now) = (self.program.site(step), &self.program.geometry, self.now + 1);
        let (sync, lanes) = (site.sync.expect("the step synchronises"), geometry.group_lanes());
        let is_barrier = matches!(self.program.steps[step].kind, Kind::Barrier);
        for (index, group) in self.groups.iter_mut().enumerate() {
            let members = index * lanes..(index + 1) * lanes;
            if !members.clone().any(&active) {
                continue;
            }
            *(if is_barrier { &mut group.barrier } else { &mut group.fence }) = (now, step);
            for &kind in Kinds::ALL {
                if is_barrier && covers(sync, kind) {
                    group.floors[kind as usize] = now;
                }
                let Some(clocks) = &mut self.clocks[kind as usize] else { continue };
                let fence = |lanes: &mut [Lane]| {
                    let present = members.clone().filter(|&lane| active(lane) && sync.memory.has(kind));
                    present.for_each(|lane| lanes[lane].fence(sync, now));
                };
                fence(&mut clocks.lanes);
                if site.op != Op::Fence {
                    let first = key(geometry, self.first_invocation + members.start as u32);
                    let size = |scope: Scope| {
                        if scope.min(sync.scope) == Scope::Subgroup { geometry.subgroup } else { lanes }
                    };
                    pool(&mut clocks.lanes[members.clone()], first, SCOPES.map(size), |local| {
                        active(members.start + local)
                    });
                    fence(&mut clocks.lanes);
                }
            }
        }
    }

    /// Follows one lane's turn at the atomic at `step`. One that decides nothing acquires only what an earlier one has met.
    pub fn atomic(&mut self, step: usize, lane: usize, byte: usize) {
        let (program, own) = (self.program, key(&self.program.geometry, self.invocation(lane)));
        let (Kind::Atomic(op, access), Some(sync)) = (&program.steps[step].kind, program.site(step).sync)
        else {
            return;
        };
        let firsts = [own & !(program.geometry.subgroup as u64 - 1), own & !(limits::WORKGROUP_LANES - 1), 0];
        let is_scratch = !matches!(program.memories[access.memory], Memory::Buffer(_));
        for (clocks, &kind) in
            self.clocks.iter_mut().zip(Kinds::ALL).filter_map(|(own, kind)| Some((own.as_mut()?, kind)))
        {
            let (lane, sequences) = (&mut clocks.lanes[lane], &mut clocks.sequences[usize::from(is_scratch)]);
            let mut sequence = sequences
                .remove(&(access.memory, byte))
                .filter(|_| *op != Op::AtomicStore)
                .unwrap_or_default();
            // Workgroups that meet at an atomic run one after another, so an earlier one's own scopes are over.
            sequence.retain(|&(scope, first, _)| {
                SCOPES[scope] == Scope::Device || first ^ firsts[1] < limits::WORKGROUP_LANES
            });
            let orders = |scope: usize| sync.memory.has(kind) && SCOPES[scope] <= sync.scope;
            let met = sequence.iter().filter(|&&(scope, first, _)| first == firsts[scope] && access.decides);
            for scope in
                (0..SCOPES.len()).filter(|&scope| !access.decides && sync.order.acquires() && orders(scope))
            {
                lane.seen = lane.seen.join(&lane.pending[scope]);
            }
            for (scope, _, clock) in met {
                let known = if sync.order.acquires() && orders(*scope) {
                    &mut lane.seen
                } else {
                    &mut lane.pending[*scope]
                };
                *known = known.join(clock);
            }
            for (scope, first) in firsts.into_iter().enumerate().filter(|_| *op != Op::AtomicLoad) {
                let released = match sync.order.releases() && orders(scope) {
                    true => lane.seen.join(&Clock::of(own, &[self.now + 1])),
                    false => lane.released[scope].join(&Clock::of(own, &[lane.released_at[scope]])),
                };
                match sequence.iter_mut().find(|known| (known.0, known.1) == (scope, first)) {
                    Some((.., clock)) => *clock = clock.join(&released),
                    None => sequence.extend((!released.is_empty()).then_some((scope, first, released))),
                }
            }
            sequences.extend((!sequence.is_empty()).then_some(((access.memory, byte), sequence)));
        }
    }

    pub fn has_clocks(&self) -> bool {
        self.clocks.iter().any(Option::is_some)
    }
}

impl Lane {
    fn fence(&mut self, sync: Sync, now: u32) {
        let scopes = || (0..SCOPES.len()).filter(|&scope| SCOPES[scope] <= sync.scope);
        for scope in scopes().filter(|_| sync.order.acquires()) {
            self.seen = self.seen.join(&std::mem::take(&mut self.pending[scope]));
        }
        for scope in scopes().filter(|_| sync.order.releases()) {
            (self.released[scope], self.released_at[scope]) = (self.seen.clone(), now);
        }
    }
}

/// Shares what the `active` lanes of a workgroup know, among so many at a time for each scope.
fn pool(lanes: &mut [Lane], first_key: u64, sizes: [usize; 3], active: impl Fn(usize) -> bool) {
    for (scope, size) in sizes.into_iter().enumerate().rev() {
        for start in (0..lanes.len()).step_by(size) {
            let run: Range<usize> = start..lanes.len().min(start + size);
            let times = Vec::from_iter(
                run.clone().map(|lane| if active(lane) { lanes[lane].released_at[scope] } else { 0 }),
            );
            let (mut released, mut pending) = (Clock::of(first_key + start as u64, &times), Clock::default());
            for lane in run.clone().filter(|&lane| active(lane)) {
                (released, pending) =
                    (released.join(&lanes[lane].released[scope]), pending.join(&lanes[lane].pending[scope]));
            }
            for lane in run.filter(|&lane| active(lane)) {
                let lane = &mut lanes[lane];
                lane.seen = lane.seen.join(&released);
                (lane.released[scope], lane.pending[scope]) = (released.clone(), pending.clone());
            }
        }
    }
}

/// An invocation's key in a clock, at which every workgroup and subgroup starts a power of two.
fn key(geometry: &Geometry, invocation: u32) -> u64 {
    let lanes = geometry.group_lanes() as u32;
    u64::from(invocation / lanes) * limits::WORKGROUP_LANES + u64::from(invocation % lanes)
}
