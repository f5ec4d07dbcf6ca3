//! A workgroup between two instructions.

use sxir_grammar::{FuncId, Inst, Memory, Module, Scalar, Span, Ty};

use crate::Buffer;
use crate::engine::Batch;
use crate::names::Name;
use crate::outline::{Held, Point};
use crate::program::{self, Row, Step};

/// A value's scalars. Those that are undefined are none.
pub type Seen = Vec<Option<u64>>;

pub struct Moment<'a> {
    pub(super) module: &'a Module,
    pub(super) batch: &'a Batch<'a>,
    pub(super) site: u32,
}

/// One scalar of a buffer, an image or workgroup memory, in each active lane.
pub struct Touch<'a> {
    name: &'a Name,
    pub kind: Memory,
    /// Which of the dispatch's buffers it is in, unless it is workgroup memory.
    pub buffer: Option<usize>,
    pub ty: Scalar,
    pub writes: bool,
    /// Each lane, with its byte. In workgroup memory every scalar has a word to itself, or two.
    pub bytes: Vec<(usize, u64)>,
}

impl Touch<'_> {
    /// That of the global.
    pub fn name(&self) -> &str {
        &self.name.text
    }

    /// The scalar at one of its bytes, such as "`tile[3].x`".
    pub fn element(&self, byte: u64) -> String {
        self.name.element(byte)
    }
}

impl<'a> Moment<'a> {
    pub fn module(&self) -> &'a Module {
        self.module
    }

    /// The workgroup's number, with x running fastest.
    pub fn group(&self) -> u64 {
        self.batch.first_group()
    }

    pub fn func(&self) -> FuncId {
        self.point().func
    }

    /// The instruction that runs next, without what is inside it.
    pub fn inst(&self) -> &'a Inst {
        &self.point().inst
    }

    /// The calls that it is inside, innermost first.
    pub fn callers(&self) -> impl Iterator<Item = Span> {
        let sites = &self.batch.program().sites;
        let callers =
            std::iter::successors(sites[self.site as usize].caller, |&own| sites[own as usize].caller);
        callers.map(|caller| sites[caller as usize].span)
    }

    /// The lanes that run it, by their local index.
    pub fn active(&self) -> impl Iterator<Item = usize> + use<> {
        self.batch.active_lanes()
    }

    /// The values that have names here, the latest first.
    pub fn names(&self) -> impl Iterator<Item = (&'a str, Ty)> {
        self.scope().map(|(name, ty, _)| (name, ty))
    }

    /// One of its operands in an active lane, unless that is a pointer.
    pub fn operand(&self, index: usize, lane: usize) -> Option<(Ty, Seen)> {
        let Held::Rows(rows) = &self.point().operands[index] else { return None };
        let ty = self.module.ty(&self.module.funcs[self.func()].body, self.inst().operands[index]);
        Some((ty, self.seen(rows, ty, lane)))
    }

    /// One of the dispatch's buffers as it now is. `size` is its bytes.
    pub fn buffer(&self, index: usize, size: usize) -> Buffer {
        let words = (0..size).step_by(4).map(|byte| self.batch.in_memory(index, Scalar::U32, byte).0 as u32);
        Buffer::from(&Vec::from_iter(words.flat_map(u32::to_le_bytes))[..size])
    }

    fn point(&self) -> &'a Point {
        &self.batch.program().outline.points[&self.site]
    }

    pub(super) fn scope(&self) -> impl Iterator<Item = (&'a str, Ty, &'a Held)> {
        let (names, body) = (&self.batch.program().outline.names, &self.module.funcs[self.func()].body);
        std::iter::successors(self.point().scope, |&index| names[index].outer).filter_map(|index| {
            let local = &body.locals[names[index].local];
            Some((local.name.as_deref()?, local.ty, &names[index].held))
        })
    }

    pub(super) fn scalar(&self, row: Row, ty: Scalar, lane: usize) -> Option<u64> {
        let (bits, is_defined) =
            self.batch.in_row(self.batch.program().outline.places[row.index()], ty, lane);
        is_defined.then_some(bits)
    }

    pub(super) fn seen(&self, rows: &[Row], ty: Ty, lane: usize) -> Seen {
        rows.iter().zip(self.module.scalars(ty)).map(|(&row, ty)| self.scalar(row, ty, lane)).collect()
    }

    /// None for a step that is no instruction's, or that touches only what each lane has to itself.
    pub(super) fn touch_of(&self, step: &Step) -> Option<Touch<'a>> {
        let (program, access) = (self.batch.program(), step.access()?);
        let kind = program.names[access.name as usize]
            .kind
            .filter(|_| program.outline.points.contains_key(&self.site))?;
        let byte = |lane| access.byte(self.batch.in_row(step.args[0], Scalar::U32, lane).0 as u32) as u64;
        Some(Touch {
            name: &program.names[access.name as usize],
            kind,
            buffer: matches!(program.memories[access.memory], program::Memory::Buffer(_))
                .then_some(access.memory),
            ty: step.ty,
            writes: step.writes().is_some(),
            bytes: self.active().map(|lane| (lane, byte(lane))).collect(),
        })
    }
}
