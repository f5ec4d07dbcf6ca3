//! Which atomics can meet. Their order matters only where two invocations reach the same element, and what they leave there
//! only if they do not commute. Neither is known until the whole dispatch has run, so it is run once just to learn this.

use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::Op;

#[derive(Default)]
pub(crate) struct Contention {
    /// An atomic that nothing has been learnt of is taken to meet every other.
    pub is_learnt: bool,
    cells: FxHashMap<Cell, Meeting>,
    /// The memories in which some store's address is in doubt.
    pub astray: FxHashSet<usize>,
}

/// A memory, the workgroup that it belongs to if it does, and a byte.
pub(crate) type Cell = (usize, u32, usize);

#[derive(Clone, Copy)]
pub(crate) struct Meeting {
    first: u32,
    combiner: Option<Op>,
    pub is_contended: bool,
    pub commutes: bool,
}

impl Contention {
    /// For a kernel whose atomics all commute, and are never read back.
    pub fn unwanted() -> Self {
        Self { is_learnt: true, ..Self::default() }
    }

    /// Notes an atomic if it is learning, and otherwise gives what it has learnt.
    pub fn meet(&mut self, cell: Cell, invocation: u32, op: Op) -> Option<Meeting> {
        if self.is_learnt {
            return self.cells.get(&cell).copied().filter(|_| !self.astray.contains(&cell.0));
        }
        let own = op.combiner().map(|combiner| if combiner == Op::Sub { Op::Add } else { combiner });
        let meeting = self.cells.entry(cell).or_insert(Meeting {
            first: invocation,
            combiner: None,
            is_contended: false,
            commutes: true,
        });
        meeting.is_contended |= meeting.first != invocation;
        meeting.combiner = meeting.combiner.or(own);
        meeting.commutes &= op == Op::AtomicLoad || own.is_some() && own == meeting.combiner;
        None
    }
}
