//! When each row is read and written.

use super::RowData;
use crate::program::{Kind, Row, Step};

pub(super) struct Lives {
    pub reads: Vec<Vec<usize>>,
    pub writes: Vec<Vec<usize>>,
    /// The last step at which it matters. A row from outside a loop matters until the loop's end.
    pub last: Vec<Option<usize>>,
    /// How many constructs are open at each step.
    pub depths: Vec<usize>,
}

impl Lives {
    pub fn of(steps: &[Step], rows: &[RowData], dropped: &[bool]) -> Self {
        let mut lives = Self {
            reads: vec![Vec::new(); rows.len()],
            writes: vec![Vec::new(); rows.len()],
            last: vec![None; rows.len()],
            depths: vec![0; steps.len()],
        };
        let mut loops: Vec<(usize, usize)> = Vec::new();
        let mut open = 0;
        for (at, step) in steps.iter().enumerate().rev().filter(|&(at, _)| !dropped[at]) {
            match step.kind {
                Kind::End { depth, .. } => open = depth + 1,
                Kind::Repeat { top, .. } => loops.push((top - 1, at)),
                Kind::If { depth, .. } | Kind::Enter { depth, is_loop: false } => open = depth,
                Kind::Enter { depth, is_loop: true } => {
                    open = depth;
                    loops.pop();
                }
                _ => {}
            }
            lives.depths[at] = open;
            let touched = step.args.iter().map(|&arg| (arg, false)).chain([(step.out, true)]);
            for (row, is_write) in touched.filter(|&(row, _)| row != Row::NONE) {
                let outermost = loops.partition_point(|&(start, _)| start < rows[row.index()].born);
                let until = loops.get(outermost).map_or(at, |&(_, end)| end);
                lives.last[row.index()] = lives.last[row.index()].max(Some(until));
                let times = if is_write { &mut lives.writes } else { &mut lives.reads };
                times[row.index()].push(at);
            }
        }
        lives.reads.iter_mut().chain(&mut lives.writes).for_each(|times| times.reverse());
        lives
    }
}
