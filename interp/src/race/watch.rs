//! Decides which accesses could be part of a race. Most kernels' inner loops have none.

use std::ops::Range;

use sxir_grammar::{Memory as Kinds, Op, Order, Scope, Sync, Word};

use crate::program::{Access, Kind, Memory, Program, Row, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Touch {
    Write,
    Read,
    AtomicWrite,
    AtomicRead,
}

/// A bit for each [`Touch`].
type Touches = u8;

impl Touch {
    pub const ALL: [Self; 4] = [Self::Write, Self::Read, Self::AtomicWrite, Self::AtomicRead];

    pub fn of(step: &Step) -> Option<(Access, Self)> {
        Some(match step.kind {
            Kind::Store(access) => (access, Self::Write),
            Kind::Load(access) => (access, Self::Read),
            Kind::Atomic(Op::AtomicLoad, access) => (access, Self::AtomicRead),
            Kind::Atomic(_, access) => (access, Self::AtomicWrite),
            _ => return None,
        })
    }

    pub fn is_write(self) -> bool {
        matches!(self, Self::Write | Self::AtomicWrite)
    }

    pub fn is_atomic(self) -> bool {
        matches!(self, Self::AtomicWrite | Self::AtomicRead)
    }

    fn bit(self) -> Touches {
        1 << self as u8
    }
}

#[derive(Default)]
pub(crate) struct Watch {
    /// For each memory.
    slots: Vec<Option<Slots>>,
    /// For each kind of memory: whether anything but a workgroup's barrier can order it.
    pub(super) needs_clocks: [bool; 3],
}

/// What is remembered about each granule of one memory.
pub(crate) struct Slots {
    /// Bytes that no access divides.
    pub(super) granule: usize,
    /// Where each touch's stamps start. A write has one, and the others two.
    starts: [usize; 5],
}

impl Slots {
    pub(super) fn of(&self, touch: Touch) -> Range<usize> {
        self.starts[touch as usize]..self.starts[touch as usize + 1]
    }

    pub(super) fn count(&self) -> usize {
        self.starts[Touch::ALL.len()]
    }
}

impl Watch {
    /// Also marks the accesses that are watched.
    pub fn plan(program: &mut Program) -> Self {
        let mut accesses = vec![Vec::new(); program.memories.len()];
        for (at, access) in
            program.steps.iter().enumerate().filter_map(|(at, step)| Some((at, step.access()?)))
        {
            accesses[access.memory].extend(program.names[access.name as usize].kind.map(|_| at));
        }
        let slots =
            Vec::from_iter(accesses.iter().enumerate().map(|(memory, own)| watch(program, memory, own)));
        let is_watched = |kind| {
            let mut accesses = program.steps.iter().filter_map(Step::access);
            accesses.any(|access| access.is_watched && program.names[access.name as usize].kind == Some(kind))
        };
        let needs_clocks = std::array::from_fn(|index| {
            is_watched(Kinds::ALL[index]) && needs_clocks(program, Kinds::ALL[index])
        });
        Self { slots, needs_clocks }
    }

    pub fn slots(&self, memory: usize) -> Option<&Slots> {
        self.slots.get(memory)?.as_ref()
    }

    pub fn is_on(&self) -> bool {
        self.slots.iter().any(Option::is_some)
    }
}

/// Marks the atomics whose results can reach a branch or an index, through rows and memory. No other acquires anything: the same
/// accesses would follow it if the invocations ran in another order, and it met nothing. There are so many `rows`, not yet allocated.
pub(crate) fn find_deciders(steps: &mut [Step], rows: usize, memories: usize) {
    if !steps.iter().any(|step| matches!(step.kind, Kind::Atomic(..))) {
        return;
    }
    // What each row, and after them each memory, is made from.
    let (mut sources, mut wanted) = (vec![Vec::new(); rows + memories], Vec::new());
    for step in steps.iter() {
        let (args, memory) = (step.args.map(Row::index), step.access().map(|access| rows + access.memory));
        if step.out != Row::NONE {
            sources[step.out.index()].extend(args.into_iter().chain(memory));
        }
        step.writes().inspect(|memory| sources[rows + memory].extend(args));
        wanted.extend(
            (memory.is_some() || matches!(step.kind, Kind::If { .. } | Kind::Case { .. })).then_some(args[0]),
        );
    }
    let mut decides = vec![false; sources.len()];
    while let Some(next) = wanted.pop() {
        decides[next] = true;
        wanted.append(&mut sources[next]);
    }
    for step in steps.iter_mut().filter(|step| step.out != Row::NONE) {
        if let Kind::Atomic(_, access) = &mut step.kind {
            access.decides = decides[step.out.index()];
        }
    }
}

/// Whether a workgroup's barrier orders all accesses to this kind of memory by itself.
pub(super) fn covers(barrier: Sync, kind: Kinds) -> bool {
    barrier.order == Order::AcquireRelease && barrier.memory.has(kind)
}

fn watch(program: &mut Program, memory: usize, accesses: &[usize]) -> Option<Slots> {
    let (geometry, is_buffer) = (program.geometry, matches!(program.memories[memory], Memory::Buffer(_)));
    let is_shared = geometry.group_lanes() > 1 || is_buffer && geometry.group_count() > 1;
    let touch = |at: usize| Touch::of(&program.steps[at]).expect("the step is an access").1;
    if !is_shared || !accesses.iter().any(|&at| touch(at).is_write()) {
        return None;
    }
    let atomics = Vec::from_iter(accesses.iter().copied().filter(|&at| touch(at).is_atomic()));
    let widest = if is_buffer { Scope::Device } else { Scope::Workgroup };
    let atomics_agree = atomics.iter().all(|&at| {
        program.site(at).sync.is_some_and(|sync| sync.scope >= widest)
            && program.steps[at].ty.bytes() == program.steps[atomics[0]].ty.bytes()
    });
    let everywhere = accesses.iter().fold(0, |all, &at| all | touch(at).bit());
    let nearby = (!is_buffer).then(|| between_barriers(program, memory));
    let watched = Vec::from_iter(accesses.iter().map(|&at| (at, touch(at))).filter(|&(at, own)| {
        let near = nearby.as_ref().map_or(everywhere, |nearby| nearby[at]);
        let mut others = Touch::ALL.into_iter().filter(|other| near & other.bit() != 0);
        others.any(|other| {
            (own.is_write() || other.is_write()) && !(own.is_atomic() && other.is_atomic() && atomics_agree)
        })
    }));

    let mut starts = [0; 5];
    for (index, touch) in Touch::ALL.into_iter().enumerate() {
        let count = if touch == Touch::Write { 1 } else { 2 };
        starts[index + 1] = starts[index] + count * usize::from(watched.iter().any(|&(_, own)| own == touch));
    }
    let granule = watched.iter().map(|&(at, _)| program.steps[at].ty.bytes() as usize).min()?;
    for (at, _) in watched {
        if let Kind::Load(access) | Kind::Store(access) | Kind::Atomic(_, access) =
            &mut program.steps[at].kind
        {
            access.is_watched = true;
        }
    }
    Some(Slots { granule, starts })
}

/// For each step, what may be done to a workgroup's memory with no barrier between. Lanes go in step, so that is whatever
/// lies on a path to the step or from it.
fn between_barriers(program: &Program, memory: usize) -> Vec<Touches> {
    let steps = &program.steps;
    let own = steps.iter().map(|step| Touch::of(step).filter(|(access, _)| access.memory == memory));
    let mut before = Vec::from_iter(own.map(|own| own.map_or(0, |(_, touch)| touch.bit())).chain([0]));
    let mut after = before.clone();
    let is_open = |&(at, step): &(usize, &Step)| {
        !matches!(step.kind, Kind::Barrier)
            || !program.site(at).sync.is_some_and(|sync| covers(sync, Kinds::Workgroup))
    };
    let may_jump = may_jump(steps);
    let open = steps.iter().enumerate().filter(is_open);
    let edges = Vec::from_iter(open.flat_map(|(at, step)| {
        step.jump().filter(|_| may_jump[at]).into_iter().chain([at + 1]).map(move |to| (at, to))
    }));
    let flow = |touches: &mut [Touches], from: usize, to: usize| {
        let is_new = touches[from] & !touches[to] != 0;
        touches[to] |= touches[from];
        is_new
    };
    while edges.iter().filter(|&&(from, to)| flow(&mut before, from, to)).count() > 0 {}
    while edges.iter().rev().filter(|&&(from, to)| flow(&mut after, to, from)).count() > 0 {}
    before.iter().zip(after).map(|(before, after)| before | after).collect()
}

/// Whether each step's jump can be taken. An `End` is left with no lanes only if some can leave past it.
fn may_jump(steps: &[Step]) -> Vec<bool> {
    // For each open construct, the outermost that anything in it leaves to.
    let mut targets: Vec<usize> = Vec::new();
    let each = steps.iter().map(|step| {
        let (target, may_jump) = match step.kind {
            Kind::Enter { depth, .. } | Kind::If { depth, .. } => {
                targets.push(depth);
                (depth, true)
            }
            Kind::Exit { depth } | Kind::Continue { depth } => (depth, true),
            Kind::End { depth, .. } => {
                targets.pop().map(|target| (target, target < depth)).expect("it is open")
            }
            _ => return true,
        };
        targets.last_mut().into_iter().for_each(|outermost| *outermost = target.min(*outermost));
        may_jump
    });
    each.collect()
}

fn needs_clocks(program: &Program, kind: Kinds) -> bool {
    let syncs = || {
        let steps = program
            .steps
            .iter()
            .enumerate()
            .filter(|(_, step)| matches!(step.kind, Kind::Barrier | Kind::Fence | Kind::Atomic(..)));
        steps.filter_map(|(at, step)| Some((step, program.site(at).op, program.site(at).sync?)))
    };
    let is_whole = |step: &Step, sync| matches!(step.kind, Kind::Barrier) && covers(sync, kind);
    let releases = syncs()
        .any(|(step, _, sync)| !is_whole(step, sync) && sync.order.releases() && sync.memory.has(kind));
    let carries = syncs().any(|(step, op, sync)| {
        step.decides() || matches!(op, Op::Barrier | Op::WarpBarrier) && !is_whole(step, sync)
    });
    releases && carries
}
