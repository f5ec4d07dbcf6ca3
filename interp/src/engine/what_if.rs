//! Branches that a device may take the other way.
//!
//! Until the construct ends that such a branch decides about, its lanes are *unsure*: all that they store is open, and so at
//! the end is every variable and result that either way could set. To find what the other way would store, it is run too, on
//! a copy of those lanes and without writing anything. If that takes too long or faults, each store that it holds is taken to
//! reach all of its array.

use std::ops::Range;
use std::rc::Rc;

use fearless_simd::dispatch;
use rustc_hash::FxHashMap;

use super::mask::Mask;
use super::{Batch, Frame, Stop};
use crate::program::{Kind, Row, Step};
use crate::range::Doubt;

/// Steps that may be supposed in one workgroup: at first, and for each that is really run.
const FIRST_FUEL: u64 = 1 << 16;
const FUEL_PER_STEP: u64 = 4;
const MOST_NESTED: usize = 16;

#[derive(Default)]
pub(super) struct Branches {
    reaches: FxHashMap<usize, Rc<Reach>>,
    unsure: Vec<Unsure>,
    /// How many what-ifs are being run, one inside another.
    depth: usize,
    fuel: u64,
}

/// What depends on one branch.
struct Reach {
    steps: Range<usize>,
    /// The rows that those steps move to, and those of them that write memory.
    rows: Vec<Row>,
    stores: Vec<usize>,
}

#[derive(Clone)]
struct Unsure {
    reach: Rc<Reach>,
    lanes: Mask,
    doubt: Doubt,
}

impl Branches {
    pub fn refuel(&mut self) {
        self.fuel = FIRST_FUEL;
    }

    /// Why a lane may not be where it is.
    pub fn unsure(&self, lane: usize) -> Option<Doubt> {
        self.unsure.iter().find(|own| own.lanes.has(lane)).map(|own| own.doubt)
    }

    pub fn is_supposing(&self) -> bool {
        self.depth > 0
    }
}

impl Batch<'_> {
    /// Runs a step with its ranges, and gives the next.
    pub(super) fn step_with_ranges(&mut self, at: usize) -> Result<usize, Stop> {
        let step = &self.program.steps[at];
        self.follow_ranges(at);
        let doubtful = self.doubtful_lanes(step);
        let branches = &mut self.doubts_mut().branches;
        let is_supposed = branches.is_supposing();
        branches.fuel += if is_supposed { 0 } else { FUEL_PER_STEP };
        let next = match step.kind {
            Kind::Store(_) | Kind::Atomic(..) | Kind::Barrier if is_supposed => at + 1,
            _ => dispatch!(self.settings.isa.0, simd => self.execute(simd, at, step))?.unwrap_or(at + 1),
        };
        if let Some((lanes, doubt)) = doubtful {
            self.doubt_branch(at, lanes, if next == at + 1 { self.mask } else { Mask::default() }, doubt);
        }

        let doubts = self.doubts_mut();
        for Unsure { reach, lanes: unsure, doubt } in
            Vec::from_iter(doubts.branches.unsure.extract_if(.., |own| next > own.reach.steps.end))
        {
            reach
                .rows
                .iter()
                .for_each(|&row| doubts.update(row, unsure.lanes().map(|lane| (lane, doubt.into()))));
        }
        Ok(next)
    }

    fn doubtful_lanes(&self, step: &Step) -> Option<(Mask, Doubt)> {
        let deciding = match step.kind {
            Kind::If { .. } => self.mask,
            Kind::Case { depth, .. } => self.frames[depth].waiting,
            _ => return None,
        };
        self.doubts().rows[step.args[0].index()].as_ref()?;
        let doubt = |lane| self.doubts().get(step.args[0], lane).range.doubt();
        Some((
            deciding.lanes().filter(|&lane| doubt(lane).is_some()).collect(),
            deciding.lanes().find_map(doubt)?,
        ))
    }

    /// The branch at `at` has just been made, and of its doubtful `lanes`, those in `taken` went into its arm.
    fn doubt_branch(&mut self, at: usize, lanes: Mask, taken: Mask, doubt: Doubt) {
        let steps = &self.program.steps;
        let branches = &mut self.doubts_mut().branches;
        let reach = branches.reaches.entry(at).or_insert_with(|| Rc::new(Reach::of(steps, at))).clone();
        match branches.unsure.iter_mut().find(|own| Rc::ptr_eq(&own.reach, &reach)) {
            Some(known) => known.lanes.add(&lanes),
            None => branches.unsure.push(Unsure { reach: reach.clone(), lanes, doubt }),
        }
        let stores = reach.stores.iter().filter_map(|&at| Some((steps[at].access()?, steps[at].ty)));
        let is_settled =
            stores.clone().all(|(access, _)| self.doubts().records[access.memory].has_stray(access, None));
        if is_settled || self.what_if(at, lanes, taken, reach.steps.end) {
            return;
        }
        for (access, ty) in stores {
            for owner in Vec::from_iter(lanes.lanes().map(|lane| self.owner(access, lane))) {
                self.doubts_mut().add_stray(access, ty, owner, doubt);
            }
        }
    }

    /// Sends `lanes` the other way, as far as `end`, and then puts all but memory's ranges back. False if they did not get there.
    fn what_if(&mut self, at: usize, lanes: Mask, taken: Mask, end: usize) -> bool {
        let cost = self.program.chunks as u64 / 64;
        let doubts = self.doubts_mut();
        if doubts.branches.depth == MOST_NESTED || doubts.branches.fuel <= cost {
            return false;
        }
        (doubts.branches.depth, doubts.branches.fuel) =
            (doubts.branches.depth + 1, doubts.branches.fuel - cost);
        let ranges = (doubts.rows.clone(), doubts.branches.unsure.clone(), doubts.apart);
        let values = (self.rows.clone(), self.frames.clone(), self.mask);

        let (Kind::If { depth, skip, .. } | Kind::Case { depth, skip, .. }) = self.program.steps[at].kind
        else {
            unreachable!("only an `If` or a `Case` branches")
        };
        self.frames.fill(Frame { entered: lanes, ..Frame::default() });
        let (left, frame) =
            (lanes.lanes().filter(|&lane| taken.has(lane)).collect(), &mut self.frames[depth]);
        *(if let Kind::If { has_else: false, .. } = self.program.steps[at].kind {
            &mut frame.arrived
        } else {
            &mut frame.waiting
        }) = left;
        self.mask = lanes.lanes().filter(|&lane| !taken.has(lane)).collect();
        let mut next = Some(if self.mask.is_empty() { skip } else { at + 1 });
        while let Some(at) = next.filter(|&at| at < end) {
            let fuel = &mut self.doubts_mut().branches.fuel;
            *fuel = fuel.saturating_sub(1);
            let can_go_on = *fuel > 0 && !matches!(self.program.steps[at].kind, Kind::Forget(..));
            next = can_go_on.then(|| self.step_with_ranges(at).ok()).flatten();
        }

        (self.rows, self.frames, self.mask) = values;
        let doubts = self.doubts_mut();
        (doubts.rows, doubts.branches.unsure, doubts.apart) = ranges;
        doubts.branches.depth -= 1;
        next.is_some()
    }
}

impl Reach {
    fn of(steps: &[Step], at: usize) -> Self {
        let range = reach(steps, at);
        let mut rows = Vec::from_iter(
            steps[range.clone()]
                .iter()
                .filter(|step| matches!(step.kind, Kind::Move(_)))
                .map(|step| step.out),
        );
        rows.sort_by_key(|row| row.index());
        rows.dedup();
        Self {
            rows,
            stores: range.clone().filter(|&at| steps[at].writes().is_some()).collect(),
            steps: range,
        }
    }
}

/// The steps whose running depends on the branch at `at`: up to the end of the outermost construct that
/// any of them leaves, and from the top of any loop on the way there.
fn reach(steps: &[Step], at: usize) -> Range<usize> {
    let (Kind::If { depth: mut outermost, .. } | Kind::Case { depth: mut outermost, .. }) = steps[at].kind
    else {
        unreachable!("only an `If` or a `Case` branches")
    };
    let target = |step: &Step| {
        if let Kind::Exit { depth } | Kind::Continue { depth } = step.kind { depth } else { usize::MAX }
    };
    let mut start = at;
    for (position, step) in steps.iter().enumerate().skip(at) {
        outermost = outermost.min(target(step));
        match step.kind {
            // Another trip may take a jump that comes before the branch.
            Kind::Repeat { top, .. } if top < start => {
                outermost = steps[top..start].iter().map(target).fold(outermost, usize::min);
                start = top;
            }
            Kind::End { depth, .. } if depth == outermost => return start..position,
            _ => {}
        }
    }
    unreachable!("every construct ends")
}
