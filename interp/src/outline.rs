//! What a program that is observed keeps of its module: the instruction behind each step, and where the values in scope are.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sxir_grammar::{FuncId, GlobalId, Inst, Layout, Local, Op, Scalar, Ty};

use crate::program::Row;

/// Its rows are numbers, each of which has a place.
#[derive(Default)]
pub(crate) struct Outline {
    /// By site.
    pub points: FxHashMap<u32, Point>,
    pub names: Vec<Named>,
    pub globals: FxHashMap<GlobalId, Spot>,
    pub positions: FxHashMap<(Op, u8), Row>,
    pub places: Vec<Row>,
}

/// An instruction, in one expansion of its function.
pub(crate) struct Point {
    pub func: FuncId,
    /// Its regions are empty.
    pub inst: Inst,
    pub operands: Vec<Held>,
    /// The last name to have come into scope.
    pub scope: Option<usize>,
}

pub(crate) struct Named {
    pub local: Local,
    pub held: Held,
    /// The name before it.
    pub outer: Option<usize>,
}

pub(crate) enum Held {
    Rows(Vec<Row>),
    Pointer(Spot),
}

/// Where a pointer leads: to `offset` and each index times its stride. Those count bytes in a buffer, and elsewhere scalars.
#[derive(Clone)]
pub(crate) struct Spot {
    pub seat: Seat,
    pub ty: Ty,
    pub layout: Layout,
    pub offset: u64,
    pub indices: Vec<(Row, Scalar, u64)>,
}

#[derive(Clone)]
pub(crate) enum Seat {
    Rows(Arc<[Row]>),
    /// Scalar `n` is in slot `n`·`spread` + `base`, and a slot has `slot` bytes.
    Slots {
        memory: usize,
        slot: u32,
        spread: u32,
        base: Row,
    },
    Buffer {
        memory: usize,
        bytes: Range<u64>,
    },
    /// Behind an address or a `pick`, or in an image.
    Elsewhere,
}
