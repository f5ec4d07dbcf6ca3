//! Makes a kernel write a log of what some of its invocations compute, as one more output buffer.
//!
//! `module` adds the logging to a module, and `spirv` adds it to a shader's own SPIR-V, with the help of `splice`.
//! The driver under suspicion compiles the logging too, so a log must be checked before it is believed.

mod module;
mod spirv;
mod splice;

use std::sync::Arc;

use sxir_grammar::{
    Binding, Diagnostic, Global, GlobalId, Layout, Length, Module, Pointer, Scalar, Space, Span, Ty, number,
};
use sxir_interp::{Author, Bound, Buffer};

use super::Case;

/// An entry is a tag and a 32-bit value, then a place for a 64-bit integer, and one for an f64.
const ENTRY_BYTES: usize = 24;
/// Scalars in the largest value that is logged.
pub(super) const MAX_SCALARS: usize = 256;
/// The value of each invocation's first entry.
const START_MARKER: u32 = 0x5a17_c0de;

/// What is logged after the start marker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    /// The result of every instruction.
    Values,
    /// The subgroup size, the subgroup's id and the lane's id. The rest of the kernel stays as it is.
    Lanes,
}

/// Which invocations log, and what.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub subject: Subject,
    /// The `global-id` of the first invocation, and how many there are along each axis.
    pub origin: [u32; 3],
    pub extent: [u32; 3],
    /// Entries for each invocation. The last one is overwritten when the log is full, and is never read.
    pub capacity: u32,
}

/// An instruction whose value is logged.
#[derive(Default)]
pub(super) struct Point {
    pub span: Span,
    pub op: String,
    /// The author's name for the value.
    pub name: Option<String>,
    /// The type of each of its scalars.
    pub scalars: Vec<Scalar>,
    pub operands: Vec<Operand>,
    /// Whether its value may come from another invocation.
    pub is_shared: bool,
}

pub(super) enum Operand {
    Point(usize),
    Text(String),
}

/// What an entry holds: one scalar of a point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Tag {
    pub point: usize,
    pub scalar: usize,
    pub ty: Scalar,
    /// Whether no branch or call comes between the previous tag and this one.
    follows_previous: bool,
}

/// The points of a kernel, in the order of its code.
#[derive(Default)]
pub(super) struct Points {
    pub list: Vec<Point>,
    /// In a log, a tag is its index here plus one. Zero ends the log.
    tags: Vec<Tag>,
    /// The first value that is too large to log.
    pub omitted: Option<Span>,
    start_tag: u32,
    is_in_straight_line: bool,
}

/// A dispatch whose kernel writes a log into a buffer that follows the kernel's own.
pub(super) struct Instrumented {
    pub case: Case,
    pub plan: Plan,
    pub points: Points,
}

impl Plan {
    pub fn lanes(&self) -> u32 {
        self.extent.iter().product()
    }
}

impl Points {
    /// Adds a point, and returns the tag of its first scalar. The other scalars have the tags that follow.
    fn add(&mut self, point: Point) -> u32 {
        let first_tag = self.tags.len() as u32 + 1;
        for (scalar, &ty) in point.scalars.iter().enumerate() {
            let follows_previous = self.is_in_straight_line;
            self.tags.push(Tag { point: self.list.len(), scalar, ty, follows_previous });
            self.is_in_straight_line = true;
        }
        self.list.push(point);
        first_tag
    }

    /// Adds a u32 that is none of the kernel's own values, and returns its tag.
    fn add_word(&mut self, span: Span, op: &str) -> u32 {
        self.add(Point { span, op: op.to_owned(), scalars: vec![Scalar::U32], ..Point::default() })
    }

    fn add_start_marker(&mut self, span: Span) -> u32 {
        self.start_tag = self.add_word(span, "kernel");
        self.start_tag
    }

    /// Notes a branch or a call, after which the next point need not be logged right after the previous one.
    fn end_straight_line(&mut self) {
        self.is_in_straight_line = false;
    }

    fn tag(&self, number: u32) -> Option<Tag> {
        self.tags.get(number.checked_sub(1)? as usize).copied()
    }

    /// Whether the code can write the tag `next` right after the tag `previous`.
    fn may_follow(&self, previous: u32, next: u32) -> bool {
        let is_chained = |number| self.tag(number).is_some_and(|tag| tag.follows_previous);
        if previous == 0 {
            next == 0
        } else if is_chained(previous + 1) {
            next == previous + 1
        } else {
            next == 0 || self.tag(next).is_some() && !is_chained(next) && next != self.start_tag
        }
    }
}

impl Instrumented {
    /// Adds logging to the code that `author` wrote. The log will be the buffer after `inputs`.
    pub fn new(case: &Case, inputs: &[Buffer], author: Author, plan: Plan) -> Result<Self, Diagnostic> {
        let binding = free_binding(&case.module);
        let mut declared = case.clone();
        let global = declare(Arc::make_mut(&mut declared.module), binding, Ty::U32);
        declared.bindings.push(Bound::whole(global, inputs.len()));
        if author.is_shader() {
            spirv::instrument(&declared, binding, plan)
        } else {
            module::instrument(&declared, binding, plan)
        }
    }

    /// The kernel's inputs, followed by an empty log.
    pub fn buffers(&self, inputs: &[Buffer]) -> Vec<Buffer> {
        let entries = (self.plan.capacity * self.plan.lanes()) as usize;
        let mut buffers = inputs.to_vec();
        buffers.push(Buffer::from(&vec![0; ENTRY_BYTES * entries][..]));
        buffers
    }

    /// The byte at which each of one invocation's entries starts.
    pub fn entries(&self, lane: u32) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let first = (lane * self.plan.capacity) as usize;
        (first..first + self.plan.capacity as usize - 1).map(|entry| entry * ENTRY_BYTES)
    }

    /// What the entry at a byte holds, or None after the last entry.
    pub fn tag(&self, log: &Buffer, entry: usize) -> Option<Tag> {
        self.points.tag(log.get(Scalar::U32, entry) as u32)
    }

    /// Whether correct logging code could have written this log, whatever the kernel itself computed.
    pub fn is_consistent(&self, log: &Buffer) -> bool {
        (0..self.plan.lanes()).all(|lane| self.is_consistent_in(log, lane))
    }

    fn is_consistent_in(&self, log: &Buffer, lane: u32) -> bool {
        let word = |byte| log.get(Scalar::U32, byte) as u32;
        let mut entries = self.entries(lane);
        let Some(first) = entries.next() else { return false };
        let mut previous = word(first);
        if previous != self.points.start_tag || value(log, first, Scalar::U32) != u64::from(START_MARKER) {
            return false;
        }
        for entry in entries {
            if !self.points.may_follow(previous, word(entry)) {
                return false;
            }
            previous = word(entry);
        }
        true
    }
}

/// Where an entry keeps a scalar.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// The type that the scalar is widened to.
    pub ty: Scalar,
    pub offset: usize,
}

pub(super) fn slot(ty: Scalar) -> Slot {
    match ty {
        Scalar::F64 => Slot { ty: Scalar::F64, offset: 16 },
        Scalar::I64 | Scalar::U64 => Slot { ty: Scalar::U64, offset: 8 },
        Scalar::F16 | Scalar::F32 => Slot { ty: Scalar::F32, offset: 4 },
        _ => Slot { ty: Scalar::U32, offset: 4 },
    }
}

/// The scalar in the entry at a byte, in its own type.
pub(super) fn value(log: &Buffer, entry: usize, ty: Scalar) -> u64 {
    let slot = slot(ty);
    let bits = log.get(slot.ty, entry + slot.offset);
    if ty == Scalar::F16 { number::from_f64(ty, number::to_f64(slot.ty, bits)) } else { bits & ty.mask() }
}

fn free_binding(module: &Module) -> Binding {
    let bindings = module.globals.values().filter_map(|global| global.binding);
    let after_last = bindings.filter(|binding| binding.set == 0).map(|binding| binding.index + 1).max();
    Binding { set: 0, index: after_last.unwrap_or(0) }
}

/// Declares the log as an array of `element`.
fn declare(module: &mut Module, binding: Binding, element: Ty) -> GlobalId {
    let pointee = module.array_ty(element, Length::Runtime);
    let ty = module.pointer_ty(Pointer { layout: Layout::Std430, ..Pointer::new(Space::Buffer, pointee) });
    let global = Global::new(module.unused_name("log"), ty, Span::default());
    module.globals.push(Global { binding: Some(binding), aliased: true, ..global })
}
