//! What the function records as it runs, for reverse mode to retrace its steps.
//!
//! Each record is a variable: inside loops, an array with a place for each trip of each. Besides values, it records how
//! many trips each loop made, and how far each region got before a jump left it.

use cranelift_entity::SecondaryMap;
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Builder, Imm, Inst, Label, Length, Local, Op, Region, Ty, Value, count};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Record {
    Value(Local),
    /// How many times a loop continued.
    Trips(Label),
    /// How many of a region's escapable constructs ended normally. It is known by the first of them.
    Progress(Label),
    /// Whether some loop has passed its declared bound.
    Overrun,
}

#[derive(Clone, Copy)]
pub(super) struct Bound {
    /// The most times that the loop continues.
    pub trips: u32,
    pub is_declared: bool,
    /// Places in a record that is made inside it.
    pub places: u32,
}

#[derive(Default)]
pub(super) struct Tape {
    /// The innermost loop round each value.
    pub homes: SecondaryMap<Local, Option<Label>>,
    /// The constructs that a jump may leave past.
    pub escapable: FxHashSet<Label>,
    /// The loops that are retraced.
    pub bounds: FxHashMap<Label, Bound>,
    /// For each open loop, its trip's place in a record.
    pub places: FxHashMap<Label, Value>,
    records: IndexMap<Record, Value>,
    /// The records' variables, which go first.
    pub declarations: Vec<Inst>,
    pub scalars: u64,
}

impl Tape {
    pub fn new(region: &Region) -> Self {
        let mut tape = Self::default();
        tape.survey(region, None, &mut Vec::new());
        tape
    }

    fn survey(&mut self, region: &Region, home: Option<Label>, open: &mut Vec<Label>) {
        for inst in &region.insts {
            region.params.iter().chain(&inst.results).for_each(|&local| self.homes[local] = home);
            if matches!(inst.op, Op::Exit | Op::Continue | Op::Return) {
                let is_crossed = |&&label: &&Label| inst.op == Op::Return || label != inst.label();
                self.escapable.extend(open.iter().rev().take_while(is_crossed));
            } else if inst.op.is_construct() {
                open.push(inst.label());
                let inner = if inst.op == Op::Loop { Some(inst.label()) } else { home };
                inst.regions.iter().for_each(|region| self.survey(region, inner, open));
                open.pop();
            }
        }
    }

    pub fn is_escapable(&self, inst: &Inst) -> bool {
        inst.op.is_construct() && self.escapable.contains(&inst.label())
    }

    /// The record of how far a region got, if it could stop short.
    pub fn progress(&self, insts: &[Inst]) -> Option<Record> {
        insts.iter().find(|inst| self.is_escapable(inst)).map(|first| Record::Progress(first.label()))
    }

    fn place(&self, b: &mut Builder, variable: Value, home: Option<Label>) -> Value {
        home.map_or(variable, |home| b.op(Op::At, &[variable, self.places[&home]]))
    }

    /// Reads what was recorded inside the loop `home` on its current trip, and so has it recorded.
    pub fn read(&mut self, b: &mut Builder, record: Record, ty: Ty, home: Option<Label>) -> Value {
        if !self.records.contains_key(&record) {
            let places = home.map(|home| self.bounds[&home].places);
            let ty = places.map_or(ty, |places| b.module.array_ty(ty, Length::Fixed(places)));
            let initial = (record == Record::Overrun).then(|| b.boolean(false));
            self.records.insert(record, b.typed(Op::Var, ty, initial.as_slice()));
            self.declarations.extend(b.insts.pop());
            self.scalars += u64::from(places.unwrap_or(1));
        }
        let place = self.place(b, self.records[&record], home);
        b.op(Op::Load, &[place])
    }

    fn write(&self, b: &mut Builder, record: Option<Record>, value: Value, home: Option<Label>) {
        if let Some(&variable) = record.and_then(|record| self.records.get(&record)) {
            let place = self.place(b, variable, home);
            b.store(place, value);
        }
    }

    /// Notes which place a trip of a loop has, where `outer` is the loop round it.
    pub fn enter(&mut self, b: &mut Builder, label: Label, trip: Value, outer: Option<Label>) {
        let place = outer.map_or(trip, |outer| {
            let each = b.number(Ty::U32, self.bounds[&label].trips + 1);
            let before = b.op(Op::Mul, &[self.places[&outer], each]);
            b.op(Op::Add, &[before, trip])
        });
        self.places.insert(label, place);
    }

    /// Appends the function's own instructions, with stores to every record that has been read.
    pub fn record(&mut self, b: &mut Builder, Region { params, insts }: Region, home: Option<Label>) {
        let (progress, mut passed) = (self.progress(&insts), 0);
        let none = b.number(Ty::U32, 0);
        self.write(b, progress, none, home);
        params.iter().for_each(|&param| self.write(b, Some(Record::Value(param)), param.into(), home));
        for mut inst in insts {
            b.span = inst.span;
            let (results, is_escapable) = (inst.results.clone(), self.is_escapable(&inst));
            match inst.op {
                Op::Loop if self.bounds.contains_key(&inst.label()) => self.repetition(b, &mut inst, home),
                _ => inst.regions.iter_mut().for_each(|inner| self.inside(b, inner, home)),
            }
            b.push(inst);
            results
                .into_iter()
                .for_each(|result| self.write(b, Some(Record::Value(result)), result.into(), home));
            if is_escapable {
                passed += 1;
                let passed = b.number(Ty::U32, passed);
                self.write(b, progress, passed, home);
            }
        }
    }

    fn inside(&mut self, b: &mut Builder, region: &mut Region, home: Option<Label>) {
        let old = std::mem::take(region);
        *region = b.region(old.params.clone(), |b| self.record(b, old, home));
    }

    /// Appends a fault for an iteration past the declared bound, and returns the iteration's place in the record.
    /// A device goes on after the fault. There, all later iterations share the last place, and nothing is retraced.
    fn check_bound(&mut self, b: &mut Builder, iteration: Value, bound: u32) -> Value {
        let limit = b.number(Ty::U32, bound);
        let is_within = b.op(Op::Le, &[iteration, limit]);
        let message = format!(
            "this loop passes the bound of {} that `:trips` gives its gradient",
            count(bound, "iteration")
        );
        b.inst(Op::Assert, Imm::Text(message), &[is_within]);
        let is_past = b.op(Op::Not, &[is_within]);
        let had_overrun = self.read(b, Record::Overrun, Ty::BOOL, None);
        let has_overrun = b.op(Op::BitOr, &[had_overrun, is_past]);
        self.write(b, Some(Record::Overrun), has_overrun, None);
        b.op(Op::Min, &[iteration, limit])
    }

    fn repetition(&mut self, b: &mut Builder, inst: &mut Inst, outer: Option<Label>) {
        let label = inst.label();
        let bound = self.bounds[&label];
        let params = inst.regions[0].params.clone();
        b.count_trips(inst, |b, mut trip, insts| {
            if bound.is_declared {
                trip = self.check_bound(b, trip, bound.trips);
            }
            self.write(b, Some(Record::Trips(label)), trip, outer);
            self.enter(b, label, trip, outer);
            self.record(b, Region { params, insts }, Some(label));
        });
    }
}
