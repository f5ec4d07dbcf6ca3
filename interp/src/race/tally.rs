//! A quick first try, for a buffer that a kernel only stores to: if no granule is written twice, it has no race. That takes a
//! bit for each granule and no lock, where stamps in scattered places would cost many times as much as the stores.

use super::Slots;
use super::shadow::LINE;
use crate::program::{Access, Kind, Program};

/// The granules that one thread has written.
pub(crate) struct Tally {
    lines: Vec<u16>,
    shift: u32,
}

impl Tally {
    /// Whether a buffer is watched, and every access to it is a plain store.
    pub fn suits(program: &Program, buffer: usize) -> bool {
        let mut own =
            program.steps.iter().filter(|step| step.access().is_some_and(|access| access.memory == buffer));
        program.watch.slots(buffer).is_some() && own.all(|step| matches!(step.kind, Kind::Store(_)))
    }

    pub fn new(slots: &Slots, bytes: usize) -> Self {
        Self { lines: vec![0; bytes.div_ceil(slots.granule * LINE)], shift: slots.granule.ilog2() }
    }

    /// Takes the stores of the `active` lanes among a line of them, and says whether all are the first to their places.
    #[inline(always)]
    pub fn add(&mut self, access: Access, bytes: usize, indices: &[u32; LINE], active: u16) -> bool {
        let (first, granules) = (access.byte(indices[0]) >> self.shift, bytes.div_ceil(1 << self.shift));
        let is_run =
            indices.iter().zip(0..).fold(true, |all, (index, n)| all & (index.wrapping_sub(n) == indices[0]));
        if active == u16::MAX
            && is_run
            && access.scale == 1 << self.shift
            && granules == 1
            && first.is_multiple_of(LINE)
        {
            return std::mem::replace(&mut self.lines[first / LINE], u16::MAX) == 0;
        }
        let mut repeated = 0;
        for (_, &index) in indices.iter().enumerate().filter(|(lane, _)| active >> lane & 1 != 0) {
            for granule in (access.byte(index) >> self.shift..).take(granules) {
                let (line, bit) = (&mut self.lines[granule / LINE], 1 << (granule % LINE));
                (repeated, *line) = (repeated | *line & bit, *line | bit);
            }
        }
        repeated == 0
    }

    /// Takes in another thread's, and says whether the two had nothing in common.
    pub fn merge(&mut self, other: &Self) -> bool {
        self.lines
            .iter_mut()
            .zip(&other.lines)
            .fold(0, |common, (own, other)| common | std::mem::replace(own, *own | other) & other)
            == 0
    }
}
