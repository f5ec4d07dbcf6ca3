//! A layer that marks what a target may compute differently, and records who wrote each output.
//!
//! Values carry their doubt with them, by `marks`. A doubtful branch or address needs more, since the
//! device may also write what the reference did not: whatever it *could* change stays in doubt.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sxir_grammar::{Op, target::Format};

use super::marks::Mark;
use super::mask::Mask;
use super::rows::width;
use super::{Batch, subgroup};
use crate::latitude::{Doubt, Latitude, Record, Trace, Written};
use crate::program::{Access, Kind, Memory, Program, Row, Step};

pub(crate) struct Doubts<'a> {
    latitude: Latitude<'a>,
    /// For each memory.
    records: Vec<Record>,
    commutes: Vec<bool>,
    /// For each buffer.
    is_aliased: Vec<bool>,
    /// Lanes of rows that stay in doubt whatever is written to them, for the rest of the batch.
    stuck: FxHashMap<Row, FxHashMap<usize, Mark>>,
    /// For each branch, the lanes in which it has been doubtful in this batch.
    handled: FxHashMap<usize, Mask>,
    /// The depth of a construct until whose end the target does not promise which lanes are together.
    apart: Option<usize>,
}

impl<'a> Doubts<'a> {
    /// Each of `buffers` is its size, and whether it is bound more than once.
    pub fn new(program: &Program, latitude: Latitude<'a>, buffers: &[(usize, bool)]) -> Self {
        let mut records: Vec<Record> = program.memories.iter().map(|_| Record::default()).collect();
        for step in &program.steps {
            if let Kind::Load(access) | Kind::Store(access) | Kind::Atomic(_, access) = step.kind {
                records[access.memory].narrow_to(step.ty.bytes() as usize);
            }
        }
        for memory in program.steps.iter().filter_map(Step::writes) {
            records[memory].cover(buffers.get(memory).map_or(0, |&(size, _)| size));
        }
        let commutes = (0..records.len()).map(|memory| program.atomics_commute(memory)).collect();
        Self {
            latitude,
            records,
            commutes,
            is_aliased: buffers.iter().map(|&(_, is_aliased)| is_aliased).collect(),
            stuck: FxHashMap::default(),
            handled: FxHashMap::default(),
            apart: None,
        }
    }

    pub(super) fn start_batch(&mut self) {
        self.stuck.clear();
        self.handled.clear();
        self.apart = None;
    }
}

impl<'a> Batch<'a> {
    pub(crate) fn into_trace(self) -> Trace {
        let site = |step: usize| &self.program.sites[self.program.steps[step].site as usize];
        let doubts = self.marks.origins.iter().map(|origin| Doubt {
            span: site(origin.step).span,
            op: site(origin.step).op,
            reason: origin.reason,
        });
        Trace {
            doubts: doubts.collect(),
            spans: self.program.sites.iter().map(|site| site.span).collect(),
            geometry: self.program.geometry,
            records: self.doubts.expect("the run was for latitude").records,
        }
    }

    fn doubts(&mut self) -> &mut Doubts<'a> {
        self.doubts.as_mut().expect("the run is for latitude")
    }

    /// Adds the doubt that the step at `at`, which has just run, brings in.
    pub(super) fn doubt(&mut self, at: usize) {
        let step = &self.program.steps[at];
        let latitude = self.doubts().latitude;
        match step.kind {
            Kind::Compute(op, _) => {
                let site = &self.program.sites[step.site as usize];
                let words = width(step.ty.bits());
                for lane in self.mask.lanes() {
                    let args = [0, 1, 2].map(|index| (step.arg_tys[index], self.arg(step, index, lane)));
                    let result = (step.ty, self.rows.get(self.rows.view(step.out, words), words, lane));
                    if let Some(reason) = latitude.of_primitive(site, op, args, result) {
                        let mark = self.marks.mark(at, reason);
                        self.marks.add(step.out, lane, mark);
                    }
                }
            }
            Kind::Reduce(..) | Kind::Shuffle | Kind::BroadcastFirst => self.doubt_exchange(at, step),
            Kind::Load(access) | Kind::Store(access) | Kind::Atomic(_, access) => {
                self.doubt_access(at, step, access)
            }
            // Lanes that continue from different places need not rejoin, nor those that share a case.
            Kind::Continue { depth }
                if !latitude.target.reconverges && !self.mask.same(&self.frames[depth].entered) =>
            {
                self.part(depth)
            }
            Kind::Case { depth, ref values, .. }
                if values.len() > 1 && latitude.target.format != Format::Ptx =>
            {
                self.part(depth)
            }
            Kind::Else { depth, .. }
                if self.program.sites[step.site as usize].op == Op::Switch
                    && latitude.target.format != Format::Ptx =>
            {
                self.part(depth);
            }
            Kind::End { depth, .. } => drop(self.doubts().apart.take_if(|apart| *apart >= depth)),
            _ => {}
        }
        let doubts = self.doubts.as_ref().expect("the run is for latitude");
        for (&lane, &mark) in doubts.stuck.get(&step.out).into_iter().flatten() {
            self.marks.add(step.out, lane, mark);
        }
    }

    fn part(&mut self, depth: usize) {
        let apart = self.doubts().apart.get_or_insert(depth);
        *apart = depth.min(*apart);
    }

    fn doubt_exchange(&mut self, at: usize, step: &Step) {
        let Doubts { latitude, apart, .. } = *self.doubts();
        let geometry = &self.program.geometry;
        for group in subgroup::runs(geometry, geometry.group_lanes()) {
            let is_whole = self.mask.among(group.clone()).count() == group.len();
            let sums_floats = matches!(step.kind, Kind::Reduce(..)) && step.ty.is_float();
            if let Some(reason) = latitude.of_exchange(sums_floats, is_whole, apart.is_some()) {
                let mark = self.marks.mark(at, reason);
                self.mask.among(group).for_each(|lane| self.marks.add(step.out, lane, mark));
            }
        }
    }

    fn doubt_access(&mut self, at: usize, step: &Step, access: Access) {
        let geometry = &self.program.geometry;
        let is_contended = matches!(step.kind, Kind::Atomic(..))
            && geometry.group_count() * geometry.group_lanes() as u64 > 1;
        let is_buffer = matches!(self.program.memories[access.memory], Memory::Buffer(_));
        let mut order = if is_contended { self.marks.mark(at, Latitude::ATOMIC_ORDER) } else { 0 };
        if step.ty.is_float() && matches!(step.kind, Kind::Atomic(op, _) if op.combiner().is_some()) {
            order = self.marks.mark(at, Latitude::FLOAT_ATOMIC);
        }
        if access.is_cached && self.doubts().records[access.memory].is_written() {
            order = self.marks.mark(at, Latitude::CACHED);
        }
        let first_lane = self.first_group * geometry.group_lanes() as u64;
        for lane in self.mask.lanes() {
            let byte = access.byte(self.arg(step, 0, lane) as u32);
            let [address, mut value, expected] = step.args.map(|arg| self.marks.get(arg, lane));
            // Through another binding, a NaN may be read as an integer.
            if is_buffer
                && self.doubts().is_aliased[access.memory]
                && step.arg_tys[1].is_nan(self.arg(step, 1, lane))
            {
                value = self.marks.mark(at, Latitude::NAN_BITS);
            }
            let doubts = self.doubts.as_mut().expect("the run is for latitude");
            let record = &mut doubts.records[access.memory];
            let old = record.mark(byte, step.ty.bytes() as usize);
            self.marks.add(step.out, lane, old.max(address).max(order));
            if step.writes().is_none() {
                continue;
            }
            let kept = if matches!(step.kind, Kind::Atomic(..)) { old } else { 0 };
            let mark =
                value.max(expected).max(kept).max(if doubts.commutes[access.memory] { 0 } else { order });
            record.stuck = record.stuck.max(address);
            match is_buffer {
                true => record.write(
                    byte,
                    step.ty.bytes() as usize,
                    Written { mark, site: step.site, lane: first_lane + lane as u64 },
                ),
                false => self.marks.add_to_memory(access.memory, byte, mark),
            }
        }
    }

    /// The branch at `at` may go either way in these lanes.
    pub(super) fn doubt_branch(&mut self, at: usize, lanes: Mask) {
        let steps = &self.program.steps;
        let handled = self.doubts().handled.entry(at).or_default();
        let before = *handled;
        handled.add(&lanes);
        let new = lanes.lanes().filter(|&lane| !before.has(lane));
        let new: Vec<(usize, Mark)> =
            new.map(|lane| (lane, self.marks.get(steps[at].args[0], lane))).collect();
        let Some(&(_, any)) = new.first() else { return };
        let everyone: Vec<(usize, Mark)> = self.everyone.lanes().map(|lane| (lane, any)).collect();
        for step in &steps[reach(steps, at)] {
            if let Some(memory) = step.writes() {
                self.doubts().records[memory].stuck = any;
            }
            let lanes = match step.kind {
                Kind::Move(_) => &new,
                Kind::Reduce(..) | Kind::Shuffle | Kind::BroadcastFirst => &everyone,
                _ => continue,
            };
            self.doubts().stuck.entry(step.out).or_default().extend(lanes.iter().copied());
            lanes.iter().for_each(|&(lane, mark)| self.marks.add(step.out, lane, mark));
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
