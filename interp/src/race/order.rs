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
use super::relay::{Relays, Route};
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
    /// For each kind of memory that has any routes.
    relays: [Option<Relays>; 3],
    /// How many clocks each lane has, those of the relays included.
    clock_count: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    /// For each kind of memory: all the workgroup's accesses before this time come before all that follow.
    floors: [u32; 3],
    /// The time and the step of its last barrier, and of its last fence or subgroup barrier.
    pub barrier: (u32, usize),
    pub fence: (u32, usize),
}

/// What each lane knows of the accesses to one kind of memory.
#[derive(Default)]
pub(super) struct Clocks {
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

/// A barrier or a fence, as one workgroup makes it.
pub(super) struct Meeting<'a> {
    /// The workgroup's lanes, and the clock key of the first.
    pub lanes: Range<usize>,
    pub first_key: u64,
    pub is_active: &'a dyn Fn(usize) -> bool,
    /// Whether the lanes wait for each other.
    pub is_barrier: bool,
    subgroup: usize,
}

/// One lane's turn at an atomic.
pub(super) struct Turn {
    pub lane: usize,
    pub key: u64,
    op: Op,
    /// The atomic's memory and byte.
    place: (usize, usize),
    is_scratch: bool,
    /// Whether its result can reach a branch or an index.
    decides: bool,
    /// For each scope, the first key of the lane's subgroup, workgroup or dispatch.
    firsts: [u64; 3],
}

impl<'a> Ordering<'a> {
    pub fn new(program: &'a Program) -> Self {
        let geometry = &program.geometry;
        let mut relays = [None, None, None];
        let mut clock_count = 0;
        for &kind in Kinds::ALL.iter().filter(|&&kind| program.watch.needs_clocks[kind as usize]) {
            let routes = Route::all(program, kind);
            clock_count += 1 + routes.len() as u64;
            relays[kind as usize] = Relays::new(routes);
        }
        Self {
            program,
            first_invocation: 0,
            group_of: (0..geometry.batch_lanes())
                .map(|lane| (lane / geometry.group_lanes()) as u32)
                .collect(),
            groups: vec![Group::default(); geometry.groups_per_batch],
            now: 0,
            clocks: program.watch.needs_clocks.map(|is_needed| is_needed.then(Clocks::default)),
            relays,
            clock_count,
        }
    }

    pub fn start_batch(&mut self, first_group: u64) {
        (self.first_invocation, self.now) =
            (first_group as u32 * self.program.geometry.group_lanes() as u32, 0);
        self.groups.fill(Group::default());
        for clocks in self.clocks.iter_mut().flatten() {
            clocks.start_batch(self.group_of.len());
        }
        for relays in self.relays.iter_mut().flatten() {
            relays.start_batch(self.group_of.len());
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

    /// Whether a relay has made a write visible to the reads of `lane`.
    #[inline]
    pub(super) fn is_relayed(&self, kind: Option<Kinds>, write: Stamp, lane: usize) -> bool {
        let Some(relays) = kind.and_then(|kind| self.relays[kind as usize].as_ref()) else { return false };
        write.time < relays.visible(lane).time(key(&self.program.geometry, write.invocation))
    }

    /// Whether an access would happen before what `lane` does now, had the lane made a fence.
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
            let meeting = Meeting {
                first_key: key(geometry, self.first_invocation + members.start as u32),
                lanes: members,
                is_active: &active,
                is_barrier: site.op != Op::Fence,
                subgroup: geometry.subgroup,
            };
            for &kind in Kinds::ALL {
                if is_barrier && covers(sync, kind) {
                    group.floors[kind as usize] = now;
                }
                let Some(clocks) = &mut self.clocks[kind as usize] else { continue };
                clocks.meet(&meeting, sync, kind, now);
                if let Some(relays) = &mut self.relays[kind as usize] {
                    relays.meet(&meeting, sync, clocks, now);
                }
            }
        }
    }

    /// Follows one lane's turn at the atomic at `step`.
    pub fn atomic(&mut self, step: usize, lane: usize, byte: usize) {
        let program = self.program;
        let Kind::Atomic(op, access) = program.steps[step].kind else { return };
        let Some(sync) = program.site(step).sync else { return };
        let key = key(&program.geometry, self.invocation(lane));
        let turn = Turn {
            lane,
            key,
            op,
            place: (access.memory, byte),
            is_scratch: !matches!(program.memories[access.memory], Memory::Buffer(_)),
            decides: access.decides,
            firsts: [key & !(program.geometry.subgroup as u64 - 1), key & !(limits::WORKGROUP_LANES - 1), 0],
        };
        for &kind in Kinds::ALL {
            let Some(clocks) = &mut self.clocks[kind as usize] else { continue };
            clocks.take_turn(&turn, sync, kind, self.now + 1);
            if let Some(relays) = &mut self.relays[kind as usize] {
                relays.take_turn(&turn, sync, clocks, self.now + 1);
            }
        }
    }

    pub fn clock_count(&self) -> u64 {
        self.clock_count
    }
}

/// An operation orders these clocks only if it names `kind`. A release adds the lane's accesses before the time `now`.
impl Clocks {
    pub fn start_batch(&mut self, lanes: usize) {
        self.lanes = vec![Lane::default(); lanes];
        self.sequences[1].clear();
    }

    pub fn seen(&self, lane: usize) -> &Clock {
        &self.lanes[lane].seen
    }

    pub fn learn(&mut self, lane: usize, clock: &Clock) {
        self.lanes[lane].seen = self.lanes[lane].seen.join(clock);
    }

    pub fn meet(&mut self, meeting: &Meeting, sync: Sync, kind: Kinds, now: u32) {
        let members = meeting.lanes.clone();
        let fence = |lanes: &mut [Lane]| {
            if sync.memory.has(kind) {
                for lane in members.clone().filter(|&lane| (meeting.is_active)(lane)) {
                    lanes[lane].fence(sync, now);
                }
            }
        };
        fence(&mut self.lanes);
        if meeting.is_barrier {
            let size = |scope: Scope| match scope.min(sync.scope) {
                Scope::Subgroup => meeting.subgroup,
                _ => members.len(),
            };
            let is_active = |local| (meeting.is_active)(members.start + local);
            pool(&mut self.lanes[members.clone()], meeting.first_key, SCOPES.map(size), is_active);
            fence(&mut self.lanes);
        }
    }

    /// An atomic that decides nothing acquires only what an earlier one has met.
    pub fn take_turn(&mut self, turn: &Turn, sync: Sync, kind: Kinds, now: u32) {
        let lane = &mut self.lanes[turn.lane];
        let sequences = &mut self.sequences[usize::from(turn.is_scratch)];
        let mut sequence = sequences.remove(&turn.place).unwrap_or_default();
        if turn.op == Op::AtomicStore {
            sequence.clear();
        }
        // Workgroups that meet at an atomic run one after another, so an earlier one's own scopes are over.
        sequence.retain(|&(scope, first, _)| {
            SCOPES[scope] == Scope::Device || first ^ turn.firsts[1] < limits::WORKGROUP_LANES
        });
        let orders = |scope: usize| sync.memory.has(kind) && SCOPES[scope] <= sync.scope;
        let acquires = |scope: usize| sync.order.acquires() && orders(scope);
        if turn.decides {
            for (scope, _, clock) in sequence.iter().filter(|&&(scope, first, _)| first == turn.firsts[scope])
            {
                let known = if acquires(*scope) { &mut lane.seen } else { &mut lane.pending[*scope] };
                *known = known.join(clock);
            }
        } else {
            for scope in (0..SCOPES.len()).filter(|&scope| acquires(scope)) {
                lane.seen = lane.seen.join(&lane.pending[scope]);
            }
        }
        if turn.op != Op::AtomicLoad {
            for (scope, first) in turn.firsts.into_iter().enumerate() {
                let released = if sync.order.releases() && orders(scope) {
                    lane.seen.join(&Clock::of(turn.key, &[now]))
                } else {
                    lane.released[scope].join(&Clock::of(turn.key, &[lane.released_at[scope]]))
                };
                match sequence.iter_mut().find(|known| known.0 == scope && known.1 == first) {
                    Some((.., clock)) => *clock = clock.join(&released),
                    None if released.is_empty() => {}
                    None => sequence.push((scope, first, released)),
                }
            }
        }
        if !sequence.is_empty() {
            sequences.insert(turn.place, sequence);
        }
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
