//! The engine's own form of a kernel: a flat list of steps on rows of scalars.

use sxir_grammar::{Floats, Op, Scalar, Scan, Scope, SourceLanguage, Span, Sync};

use crate::Order;
use crate::engine::{Dataflow, Kernel};
use crate::names::Name;
use crate::outline::Outline;
use crate::race::Watch;
use crate::recipe::Breach;

/// Lanes to a chunk, which is what one word of a mask covers.
pub(crate) const CHUNK: usize = 32;

/// A row: one scalar in each lane of the batch. It is a number until rows are allocated, and then the
/// position of its first chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Row(pub u32);

impl Row {
    /// Always zero. It stands for an operand or a result that is not there.
    pub const NONE: Self = Self(0);

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a run keeps track of, besides values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tracking {
    Nothing,
    /// Undefined values and races.
    Faults,
    /// Every primitive is kept as a step, since a target has the same latitude with constants.
    Ranges,
}

pub(crate) struct Program {
    pub steps: Vec<Step>,
    /// For each step, if the program has a loop.
    pub dataflow: Vec<Dataflow>,
    pub sites: Vec<Site>,
    /// What a report gives its advice in.
    pub language: SourceLanguage,
    /// Rows that are filled once and never written.
    pub presets: Vec<(Row, Scalar, Preset)>,
    pub memories: Vec<Memory>,
    pub names: Vec<Name>,
    pub watch: Watch,
    /// Empty unless it is observed.
    pub outline: Outline,
    /// Chunks that all the rows take.
    pub chunks: usize,
    /// Constructs that may be open at once.
    pub depth: usize,
    pub geometry: Geometry,
}

/// How a dispatch's invocations map to lanes. Whole workgroups lie side by side in a batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    pub groups: [u32; 3],
    pub size: [u32; 3],
    pub subgroup: usize,
    /// How a workgroup's invocations lie in its lanes.
    pub places: Order,
    pub groups_per_batch: usize,
}

impl Geometry {
    pub fn group_lanes(&self) -> usize {
        self.size.iter().product::<u32>() as usize
    }

    pub fn batch_lanes(&self) -> usize {
        self.group_lanes() * self.groups_per_batch
    }

    pub fn group_count(&self) -> u64 {
        self.groups.iter().map(|&count| u64::from(count)).product()
    }

    pub fn batches(&self) -> u64 {
        self.group_count().div_ceil(self.groups_per_batch as u64)
    }

    /// "invocation 70 (workgroup 1, local 6)", in as many dimensions as the dispatch has.
    pub fn describe(&self, invocation: u32) -> String {
        let lanes = self.group_lanes() as u32;
        let (group, local) =
            (self.workgroup_id((invocation / lanes).into()), self.local_id((invocation % lanes) as usize));
        let global: [u32; 3] = std::array::from_fn(|axis| group[axis] * self.size[axis] + local[axis]);
        let axes =
            (1..3).rfind(|&axis| self.groups[axis] > 1 || self.size[axis] > 1).map_or(1, |last| last + 1);
        let show = |id: [u32; 3]| match axes {
            1 => id[0].to_string(),
            _ => format!("({})", id[..axes].iter().map(u32::to_string).collect::<Vec<_>>().join(" ")),
        };
        format!("invocation {} (workgroup {}, local {})", show(global), show(group), show(local))
    }

    /// The least scope that holds two invocations.
    #[inline]
    pub fn scope_of(&self, one: u32, other: u32) -> Scope {
        let (lanes, subgroup) = (self.group_lanes() as u32, self.subgroup as u32);
        if one / lanes != other / lanes {
            Scope::Device
        } else if (one % lanes) ^ (other % lanes) >= subgroup {
            Scope::Workgroup
        } else {
            Scope::Subgroup
        }
    }

    pub fn workgroup_id(&self, group: u64) -> [u32; 3] {
        coordinates(group, self.groups)
    }

    pub fn local_id(&self, lane: usize) -> [u32; 3] {
        coordinates(self.local_index(lane) as u64, self.size)
    }

    pub fn local_index(&self, lane: usize) -> usize {
        self.places.nth((lane % self.group_lanes()) as u64, self.group_lanes() as u64) as usize
    }
}

fn coordinates(index: u64, [width, height, _]: [u32; 3]) -> [u32; 3] {
    let (width, height) = (u64::from(width), u64::from(height));
    [index % width, index / width % height, index / width / height].map(|coordinate| coordinate as u32)
}

pub(crate) enum Preset {
    Constant(u64),
    PerLane(Vec<u32>),
}

/// The instruction that some steps came from.
pub(crate) struct Site {
    pub op: Op,
    pub floats: Floats,
    /// For an atomic, a barrier or a fence.
    pub sync: Option<Sync>,
    pub span: Span,
    /// The call through which it was reached.
    pub caller: Option<u32>,
}

pub(crate) enum Memory {
    /// One of the dispatch's buffers.
    Buffer(usize),
    /// Workgroup or per-lane memory for the whole batch. Each scalar has a word to itself, or two.
    Scratch { words: usize },
    /// The same, for what is never written.
    Table(Vec<u32>),
}

pub(crate) struct Step {
    pub kind: Kind,
    /// The loop of a primitive, once the program is linked.
    pub kernel: Option<Kernel>,
    /// The work that the kernel does for each chunk.
    pub chunk_cost: u16,
    pub out: Row,
    pub args: [Row; 3],
    /// The type of `out`, or of what is stored.
    pub ty: Scalar,
    pub arg_tys: [Scalar; 3],
    /// Whether nothing needs `args[0]` afterwards, so that a `Move` may take its place.
    pub is_last_use: bool,
    pub site: u32,
}

/// Control steps name a construct by its depth, and jump to a step by its position.
#[repr(u8)]
pub(crate) enum Kind {
    /// A primitive.
    Compute(Op),
    /// Copies the active lanes, and may copy the others unless they matter.
    Move(Others),
    /// Makes `out` an undefined value, from the variable with this name or else from `undef`.
    Undefine(Option<Box<str>>),
    WorkgroupId(usize),
    /// Checks that `args[0]` is true, showing the other two if not. An undefined value is marked in `out`.
    Require(Breach),
    /// Checks `args[0]` as an index into what has this length and description.
    Bounds(u32, Box<str>),
    /// Checks that `args[0]` is true, as the kernel's author has asked with this text.
    Assert(Box<str>),
    /// Gives this text as a warning.
    Warn(Box<str>),
    /// In a program that is observed, it comes before each instruction's steps.
    Note,

    Load(Access),
    Store(Access),
    /// `args[1]` is the value, and `args[2]` what a compare-exchange expects.
    Atomic(Op, Access),
    /// Makes all of a scratch memory zeros: undefined ones, if it comes with its name.
    Forget(usize, Option<Box<str>>),
    /// For the whole workgroup.
    Barrier,
    /// Or a subgroup's barrier. Lanes run in step and see each other's writes at once, so only races care.
    Fence,

    Reduce(Op, Scan),
    Shuffle,
    BroadcastFirst,

    /// Opens a block, a switch or a loop.
    Enter {
        depth: usize,
        is_loop: bool,
    },
    /// Opens an `if`, and keeps the lanes in which `args[0]` is among the words `taken`. The others wait for its `Else`, or,
    /// if it has none, have arrived already. With no lanes left it goes to `skip`.
    If {
        depth: usize,
        taken: Band,
        has_else: bool,
        skip: usize,
    },
    /// Takes the waiting lanes whose selector is one of `values`.
    Case {
        depth: usize,
        values: Box<[u64]>,
        skip: usize,
    },
    /// Takes all the waiting lanes.
    Else {
        depth: usize,
        skip: usize,
    },
    Exit {
        depth: usize,
    },
    Continue {
        depth: usize,
    },
    /// Starts the next trip at `top`, if any lane continued.
    Repeat {
        depth: usize,
        top: usize,
    },
    /// Goes on with the lanes that arrived, or, with none, to `skip`: the end of the enclosing region.
    End {
        depth: usize,
        skip: usize,
    },
    Unreachable,
}

/// Some consecutive words, which may wrap round: never none, and never all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Band {
    pub first: u32,
    /// How many follow the first.
    pub more: u32,
}

impl Band {
    pub const ZERO: Self = Self::only(0);

    pub const fn only(word: u32) -> Self {
        Self { first: word, more: 0 }
    }

    #[inline(always)]
    pub fn has(self, word: u32) -> bool {
        word.wrapping_sub(self.first) <= self.more
    }

    /// All the other words.
    #[inline(always)]
    pub const fn outside(self) -> Self {
        Self { first: self.first.wrapping_add(self.more).wrapping_add(1), more: u32::MAX - 1 - self.more }
    }
}

/// Which lanes, besides the active ones, may still need what a `Move` overwrites.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Others {
    None,
    /// Those that have exited to the construct at this depth.
    Arrived(usize),
    /// Those that entered the construct at this depth.
    Entered(usize),
    /// Those that have continued the loop at this depth, and if `nested`, those elsewhere in its trip.
    Continued {
        depth: usize,
        nested: bool,
    },
}

/// A scalar at byte `args[0]`·`scale` + `offset` of a memory. Its index has been checked.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Access {
    pub memory: usize,
    pub scale: u32,
    pub offset: u32,
    /// Whether it goes through a binding that a device takes to be constant.
    pub is_cached: bool,
    /// Whether it is known to be coherent in the SPIR-V that the module was imported from.
    pub is_coherent: bool,
    /// Which of the program's names it goes through.
    pub name: u32,
    /// Whether it may be part of a race.
    pub is_watched: bool,
    /// For an atomic: whether what it gives can reach a branch or an index.
    pub decides: bool,
}

impl Access {
    #[inline(always)]
    pub fn byte(self, index: u32) -> usize {
        index.wrapping_mul(self.scale).wrapping_add(self.offset) as usize
    }
}

impl Step {
    pub fn access(&self) -> Option<Access> {
        match self.kind {
            Kind::Load(access) | Kind::Store(access) | Kind::Atomic(_, access) => Some(access),
            _ => None,
        }
    }

    /// Whether it is an atomic whose result is used.
    pub fn is_read_back(&self) -> bool {
        matches!(self.kind, Kind::Atomic(..)) && self.out != Row::NONE
    }

    pub fn decides(&self) -> bool {
        self.access().is_some_and(|access| access.decides)
    }

    /// Where it may go, besides the next step.
    pub fn jump(&self) -> Option<usize> {
        match self.kind {
            Kind::If { skip, .. }
            | Kind::Case { skip, .. }
            | Kind::Else { skip, .. }
            | Kind::End { skip, .. } => Some(skip),
            Kind::Repeat { top, .. } => Some(top),
            _ => None,
        }
    }

    /// The memory that it may change.
    pub fn writes(&self) -> Option<usize> {
        match self.kind {
            Kind::Atomic(Op::AtomicLoad, _) => None,
            Kind::Store(access) | Kind::Atomic(_, access) => Some(access.memory),
            _ => None,
        }
    }

    pub fn jump_mut(&mut self) -> Option<&mut usize> {
        match &mut self.kind {
            Kind::If { skip, .. }
            | Kind::Case { skip, .. }
            | Kind::Else { skip, .. }
            | Kind::End { skip, .. } => Some(skip),
            Kind::Repeat { top, .. } => Some(top),
            _ => None,
        }
    }
}

impl Program {
    pub fn site(&self, step: usize) -> &Site {
        &self.sites[self.steps[step].site as usize]
    }

    pub fn has_loops(&self) -> bool {
        !self.dataflow.is_empty()
    }

    pub fn is_workgroup_memory(&self, memory: usize) -> bool {
        let access = self.steps.iter().filter_map(Step::access).find(|access| access.memory == memory);
        access.is_some_and(|access| {
            self.names[access.name as usize].kind == Some(sxir_grammar::Memory::Workgroup)
        })
    }

    pub fn may_write(&self, memory: usize) -> bool {
        self.steps.iter().any(|step| step.writes() == Some(memory))
    }

    /// Whether the atomics on `memory` leave the same there in any order: wherever two may meet, they are
    /// the same operation. On floats that holds only `but_for_rounding`.
    pub fn atomics_commute(&self, memory: usize, but_for_rounding: bool) -> bool {
        let mut seen: Vec<(Op, Scalar, Option<u32>)> = Vec::new();
        self.steps.iter().all(|step| {
            let Kind::Atomic(op, access) = step.kind else { return true };
            if step.writes() != Some(memory) {
                return true;
            }
            let Some(combiner) = op.combiner().filter(|_| step.ty.is_integer() || but_for_rounding) else {
                return false;
            };
            let this = (
                if combiner == Op::Sub { Op::Add } else { combiner },
                step.ty,
                (access.scale == 0).then_some(access.offset),
            );
            let agrees = |other: &(Op, Scalar, Option<u32>)| {
                (other.0, other.1) == (this.0, this.1) || other.2.zip(this.2).is_some_and(|(a, b)| a != b)
            };
            seen.contains(&this)
                || seen.iter().all(agrees) && {
                    seen.push(this);
                    true
                }
        })
    }

    /// Whether the order in which workgroups run could be seen by a kernel that has no race.
    pub fn order_matters(&self) -> bool {
        let is_buffer = |memory: usize| matches!(self.memories[memory], Memory::Buffer(_));
        let reads_back =
            |step: &Step| step.is_read_back() && step.access().is_some_and(|access| is_buffer(access.memory));
        self.steps.iter().any(reads_back)
            || (0..self.memories.len())
                .any(|memory| is_buffer(memory) && !self.atomics_commute(memory, false))
    }
}
