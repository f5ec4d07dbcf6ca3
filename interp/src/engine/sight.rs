//! What an observer may see of a batch between two steps.

use sxir_grammar::Scalar;

use super::Batch;
use super::rows::width;
use crate::program::{Program, Row};

impl<'a> Batch<'a> {
    pub fn program(&self) -> &'a Program {
        self.program
    }

    pub fn first_group(&self) -> u64 {
        self.first_group
    }

    pub fn active_lanes(&self) -> impl Iterator<Item = usize> + use<> {
        self.mask.lanes()
    }

    /// A row's bits in one lane, and whether they are a defined value.
    pub fn in_row(&self, row: Row, ty: Scalar, lane: usize) -> (u64, bool) {
        let words = width(ty.bits());
        (self.rows.get(self.rows.view(row, words), words, lane), self.marks.get(row, lane) == 0)
    }

    /// The same for a scalar in memory.
    pub fn in_memory(&self, memory: usize, ty: Scalar, byte: usize) -> (u64, bool) {
        (self.memories[memory].get(ty, byte), !self.marks.is_marked_at(memory, byte))
    }
}
