//! Finds where a whole batch is sure to go the same way, as it does round a loop with a fixed count. A move there has no
//! other lanes to spare.

use super::RowData;
use crate::program::{Geometry, Kind, Others, Preset, Row, Step};

/// Each sweep carries what it has learnt one trip further round the loops. After so many, nothing is taken to be together.
const MOST_SWEEPS: usize = 8;

/// For each step, whether it is a move whose [`Others`] never exist.
pub(super) fn together(steps: &[Step], rows: &[RowData], geometry: Geometry) -> Vec<bool> {
    let mut facts = Facts {
        varies: rows.iter().map(|row| matches!(row.preset, Some(Preset::PerLane(_)))).collect(),
        parts: vec![false; steps.len()],
    };
    for _ in 0..MOST_SWEEPS {
        let before = facts.clone();
        let together = facts.sweep(steps, geometry);
        if facts == before {
            return together;
        }
    }
    vec![false; steps.len()]
}

#[derive(Clone, PartialEq)]
struct Facts {
    /// For each row: whether active lanes may differ in it.
    varies: Vec<bool>,
    /// For each step that opens a construct: whether the lanes that enter may go different ways inside.
    parts: Vec<bool>,
}

struct Open {
    start: usize,
    /// The depth of the innermost construct that parts lanes, among this one and those around it.
    parted_at: Option<usize>,
    /// The depth of the outermost construct that is jumped to from inside this one.
    reach: usize,
}

impl Facts {
    fn sweep(&mut self, steps: &[Step], geometry: Geometry) -> Vec<bool> {
        let (mut together, mut open) = (vec![false; steps.len()], Vec::<Open>::new());
        for (at, step) in steps.iter().enumerate() {
            let mut varies = step.args.iter().any(|arg| self.varies[arg.index()]);
            let parted_at = open.last().and_then(|inner| inner.parted_at);
            match step.kind {
                Kind::Enter { depth, .. } | Kind::If { depth, .. } => {
                    self.parts[at] |= varies;
                    open.push(Open {
                        start: at,
                        parted_at: self.parts[at].then_some(depth).or(parted_at),
                        reach: depth,
                    });
                }
                Kind::Case { depth, .. } => self.parts[open[depth].start] |= varies,
                Kind::Exit { depth } | Kind::Continue { depth } => {
                    let inner = open.last_mut().expect("its target is open");
                    inner.reach = inner.reach.min(depth);
                }
                Kind::End { depth, .. } => {
                    let inner = open.pop().expect("its construct is open");
                    // Lanes that have parted, and of which some jump further out, are parted there too.
                    if let Some(outer) = open.last_mut().filter(|_| inner.reach < depth) {
                        outer.reach = outer.reach.min(inner.reach);
                        self.parts[outer.start] |= self.parts[inner.start];
                    }
                }
                Kind::Move(
                    Others::Arrived(depth) | Others::Entered(depth) | Others::Continued { depth, .. },
                ) => {
                    together[at] = parted_at.is_none_or(|parted_at| parted_at < depth);
                    varies |= !together[at];
                }
                Kind::WorkgroupId(_) => varies = geometry.groups_per_batch > 1,
                Kind::Compute(_)
                | Kind::Move(Others::None)
                | Kind::Undefine(_)
                | Kind::Require(_)
                | Kind::Load(_) => {}
                _ => varies = geometry.batch_lanes() > 1,
            }
            self.varies[step.out.index()] |= varies && step.out != Row::NONE;
        }
        together
    }
}
