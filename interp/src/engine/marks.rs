//! A layer that follows undefined values through rows and memory.
//!
//! A mark says where such a value came from. Marks live in a second set of rows, and move
//! as the values do. Nearly always nothing is marked, and a step then costs only [`Marks::concern`].

use std::cell::Cell;

use fearless_simd::dispatch;
use rustc_hash::FxHashMap;
use sxir_grammar::{Op, Scalar};

use super::mask::ones;
use super::rows::Rows;
use super::subgroup::Exchange;
use super::{Batch, Isa, Stop, cost, kernel, memory};
use crate::program::{Access, Band, Kind, Memory, Program, Row, Step, Tracking};
use crate::recipe::BreachKind;
use crate::scalar;

/// Zero, or one more than the position of an [`Origin`].
pub(super) type Mark = u32;

const MARKED: Band = Band::ZERO.outside();

/// Origins in one batch that keep their operands' values. Later ones name only their instruction.
const MOST_DETAILED: usize = 4096;

pub(super) struct Origin {
    pub step: usize,
    pub detail: Option<String>,
}

pub(super) struct Marks {
    rows: Rows,
    /// Whether a row may have marks. If not, its place in `rows` is stale.
    marked: Vec<bool>,
    /// The marks of each scratch memory, word for word.
    memories: Vec<Vec<Cell<Mark>>>,
    /// Whether a memory may have marks.
    dirty: Vec<bool>,
    pub origins: Vec<Origin>,
    by_step: FxHashMap<usize, Mark>,
}

impl Marks {
    pub fn new(program: &Program, tracking: Tracking, isa: Isa) -> Self {
        let is_on = usize::from(tracking == Tracking::Faults);
        let words = |memory: &Memory| if let Memory::Scratch { words } = memory { words * is_on } else { 0 };
        Self {
            rows: Rows::new(program.chunks * is_on, program.geometry.batch_lanes(), isa),
            marked: vec![false; program.chunks],
            memories: program.memories.iter().map(|memory| vec![Cell::new(0); words(memory)]).collect(),
            dirty: vec![false; program.memories.len()],
            origins: Vec::new(),
            by_step: FxHashMap::default(),
        }
    }

    pub fn start_batch(&mut self) {
        self.origins.clear();
        self.by_step.clear();
        // Stale marks would cost work, and how much a batch does must not depend on what its thread ran before.
        self.marked.fill(false);
    }

    /// Whether `step` may make, move, clear or meet a mark.
    #[inline(always)]
    pub fn concern(&self, step: &Step) -> bool {
        let is_marked = |row: Row| self.marked[row.index()];
        is_marked(step.out) | is_marked(step.args[0]) | is_marked(step.args[1]) | is_marked(step.args[2])
            || match step.kind {
                Kind::Load(access) | Kind::Store(access) | Kind::Atomic(_, access) => {
                    self.dirty[access.memory]
                }
                Kind::Require(breach) => breach.kind == BreachKind::Value,
                Kind::Undefine(_) | Kind::Forget(..) | Kind::Barrier | Kind::Shuffle => true,
                _ => false,
            }
    }

    /// The row that holds `row`'s marks.
    fn of(&self, row: Row) -> Row {
        if self.marked[row.index()] { row } else { Row::NONE }
    }

    pub fn get(&self, row: Row, lane: usize) -> Mark {
        self.rows.get(self.rows.view(self.of(row), 1), 1, lane) as Mark
    }

    pub fn is_marked_at(&self, memory: usize, byte: usize) -> bool {
        self.dirty[memory] && self.memories[memory][byte / 4].get() != 0
    }

    /// Marks one lane of a row, unless it is marked already.
    pub fn add(&mut self, row: Row, lane: usize, mark: Mark) {
        if mark == 0 || row == Row::NONE || self.get(row, lane) != 0 {
            return;
        }
        self.refresh(row);
        let view = self.rows.spread(row, 1);
        self.rows.set(view, 1, lane, mark.into());
    }

    /// Makes a row's marks ready to be changed in part.
    fn refresh(&mut self, row: Row) {
        if !std::mem::replace(&mut self.marked[row.index()], true) {
            self.rows.fill(row, 1, 0);
        }
    }

    pub fn origin(&self, mark: Mark) -> &Origin {
        &self.origins[mark as usize - 1]
    }

    fn mark(&mut self, step: usize) -> Mark {
        *self.by_step.entry(step).or_insert_with(|| {
            self.origins.push(Origin { step, detail: None });
            self.origins.len() as Mark
        })
    }

    /// A mark that can say what went wrong in its own lane, while there is room for more of those.
    fn detailed(&mut self, step: usize, detail: Option<String>) -> Mark {
        if detail.is_none() {
            return self.mark(step);
        }
        self.origins.push(Origin { step, detail });
        self.origins.len() as Mark
    }

    fn has_room(&self) -> bool {
        self.origins.len() < MOST_DETAILED
    }
}

impl Batch<'_> {
    /// Does to marks what the step at `at` is about to do to values.
    pub(super) fn track(&mut self, at: usize) -> Result<(), Stop> {
        let step = &self.program.steps[at];

        let sources = step.args.map(|arg| self.marks.of(arg));
        let is_clean = sources == [Row::NONE; 3];
        self.rows.meter.work += cost::STEP;
        if !is_clean {
            self.rows.meter.charge_chunks(&self.mask, 2 * cost::MOVE_CHUNK);
        }
        match step.kind {
            Kind::Move(others) if self.exist(others) => {
                self.marks.refresh(step.out);
                dispatch!(self.rows.isa.0, simd => self.marks.rows.copy(simd, step.out, sources[0], 1, &self.mask, true));
                self.marks.marked[step.out.index()] = self.marks.rows.any(step.out, &self.everyone, MARKED);
            }
            Kind::Compute(op)
                if !is_clean
                    && (op == Op::Select
                        || matches!(op, Op::BitAnd | Op::BitOr) && step.ty == Scalar::Bool) =>
            {
                self.rows.meter.charge_lanes(&self.mask, cost::MARK_LANE);
                let marks =
                    Vec::from_iter(self.mask.lanes().map(|lane| (lane, self.mark_of_choice(step, op, lane))));
                self.marks.marked[step.out.index()] = false;
                marks.into_iter().for_each(|(lane, mark)| self.marks.add(step.out, lane, mark));
            }
            Kind::Compute(_) | Kind::Move(_) if !is_clean => {
                let latest = |a: Mark, b: Mark, c: Mark| a.max(b).max(c);
                kernel::apply(&mut self.marks.rows, step, sources, &self.mask, latest);
                self.settle(step.out);
            }
            Kind::Undefine(_) => {
                let mark = self.marks.mark(at);
                self.marks.rows.fill(step.out, 1, mark.into());
                self.marks.marked[step.out.index()] = true;
            }
            Kind::Compute(_) | Kind::Move(_) | Kind::WorkgroupId(_) => {
                self.marks.marked[step.out.index()] = false
            }
            Kind::Require(breach) if breach.kind == BreachKind::Value => {
                for lane in self.rows.lanes_within(step.args[0], &self.mask, Band::ZERO).lanes() {
                    self.rows.meter.work += cost::MARK_LANE;
                    let mark = self
                        .marks
                        .detailed(at, self.marks.has_room().then(|| self.explain(step, breach, lane)));
                    self.marks.add(step.out, lane, mark);
                }
            }
            Kind::Bounds(..) => self.forbid(at, step.args[0], "an index")?,
            Kind::Assert(_) => self.forbid(at, step.args[0], "an assertion")?,
            Kind::Require(breach) if breach.kind == BreachKind::Bounds => {
                self.forbid(at, step.args[0], "an index")?
            }
            Kind::Require(breach) if breach.kind == BreachKind::Divisor => {
                self.forbid(at, step.args[0], "a divisor")?
            }
            Kind::If { .. } | Kind::Case { .. } if !is_clean => {
                let deciding = if let Kind::Case { depth, .. } = step.kind {
                    self.frames[depth].waiting
                } else {
                    self.mask
                };
                let marked = self.marks.rows.lanes_within(step.args[0], &deciding, MARKED);
                if let Some(lane) = marked.lanes().next() {
                    self.undefined_use(at, lane, self.marks.get(step.args[0], lane), "a branch")?;
                }
            }
            Kind::Load(access) | Kind::Store(access) | Kind::Atomic(_, access) => {
                self.track_access(at, step, access)?
            }
            Kind::Forget(memory, ref name) => {
                let mark = if name.is_some() { self.marks.mark(at) } else { 0 };
                self.marks.memories[memory].fill(Cell::new(mark));
                self.marks.dirty[memory] = name.is_some();
                self.rows.meter.charge_words(self.marks.memories[memory].len());
            }
            // Workgroup memory has usually been filled by the first barrier, and then needs no more watching.
            Kind::Barrier => {
                for (dirty, marks) in
                    self.marks.dirty.iter_mut().zip(&self.marks.memories).filter(|(dirty, _)| **dirty)
                {
                    self.rows.meter.charge_words(marks.len());
                    *dirty =
                        marks.chunks(64).any(|marks| marks.iter().fold(0, |any, mark| any | mark.get()) != 0);
                }
            }
            Kind::Reduce(..) | Kind::Shuffle | Kind::BroadcastFirst => self.track_exchange(at, step),
            _ => {}
        }
        Ok(())
    }

    /// An operand that another has made irrelevant passes no mark on.
    fn mark_of_choice(&self, step: &Step, op: Op, lane: usize) -> Mark {
        let (mark, bits) =
            (|index: usize| self.marks.get(step.args[index], lane), |index| self.arg(step, index, lane));
        match op {
            Op::Select => mark(0).max(mark(if bits(0) != 0 { 1 } else { 2 })),
            _ if (0..2).any(|index| mark(index) == 0 && scalar::absorbs(op, step.ty, bits(index))) => 0,
            _ => mark(0).max(mark(1)),
        }
    }

    /// Notes whether a row whose marks have just been written has any.
    fn settle(&mut self, row: Row) {
        self.marks.marked[row.index()] = self.marks.rows.any(row, &self.mask, MARKED);
    }

    fn forbid(&mut self, at: usize, row: Row, place: &str) -> Result<(), Stop> {
        match self.marks.rows.lanes_within(self.marks.of(row), &self.mask, MARKED).lanes().next() {
            Some(lane) => self.undefined_use(at, lane, self.marks.get(row, lane), place),
            None => Ok(()),
        }
    }

    fn track_access(&mut self, at: usize, step: &Step, access: Access) -> Result<(), Stop> {
        let is_scratch = matches!(self.program.memories[access.memory], Memory::Scratch { .. });
        if !is_scratch || matches!(step.kind, Kind::Atomic(..)) {
            let place = if is_scratch { "an atomic" } else { "a buffer" };
            step.args[1..].iter().try_for_each(|&value| self.forbid(at, value, place))?;
        }
        self.marks.marked[step.out.index()] = false;
        if !is_scratch {
            return Ok(());
        }
        self.rows.meter.charge_chunks(&self.mask, cost::LOAD_CHUNK);
        let indices = self.rows.view(step.args[0], 1);
        if step.out != Row::NONE && self.marks.dirty[access.memory] {
            let out = self.marks.rows.renew(step.out, 1);
            let marks = &self.marks.memories[access.memory];
            for chunk in ones(self.mask.live()) {
                let (indices, out) =
                    (&self.rows.chunks[indices.at(chunk)], &mut self.marks.rows.chunks[out.at(chunk)]);
                dispatch!(self.rows.isa.0, simd => memory::gather(simd, marks, (indices, self.mask.word(chunk)), access, out));
            }
            self.settle(step.out);
        }
        // An atomic that combines leaves a mark where there was one, and those that overwrite do not.
        if matches!(step.kind, Kind::Store(_) | Kind::Atomic(Op::AtomicStore | Op::AtomicExchange, _)) {
            let marks = self.marks.of(step.args[1]);
            let values = (&self.marks.rows, self.marks.rows.view(marks, 1));
            memory::scatter(
                &self.marks.memories[access.memory],
                (&self.rows, indices),
                values,
                access,
                &self.mask,
            );
            self.marks.dirty[access.memory] |= marks != Row::NONE;
        }
        Ok(())
    }

    fn track_exchange(&mut self, at: usize, step: &Step) {
        self.rows.meter.work += cost::EXCHANGE_SETUP + self.program.geometry.batch_lanes() as u64;
        let mask = self.mask;
        let exchange = Exchange {
            geometry: &self.program.geometry,
            mask: &mask,
            out: step.out,
            from: self.marks.of(step.args[0]),
            width: 1,
        };
        if let Kind::Reduce(_, scan) = step.kind {
            exchange.reduce(
                &mut self.marks.rows,
                scan,
                crate::Order::Usual,
                0,
                &scalar::scanner(Op::Max, Scalar::U32),
            );
            return self.settle(step.out);
        }
        let sources = self.subgroups.sources(step, &self.rows, &mask);
        self.marks.marked[step.out.index()] = false;
        if exchange.from != Row::NONE {
            exchange.gather(&mut self.marks.rows, &sources);
            self.settle(step.out);
        }
        for lane in self.marks.rows.lanes_within(self.marks.of(step.args[1]), &mask, MARKED).lanes() {
            self.marks.add(step.out, lane, self.marks.get(step.args[1], lane));
        }
        for lane in sources.lacking(&mask).lanes() {
            self.rows.meter.work += cost::MARK_LANE;
            let detail = || match self.arg(step, 1, lane) as u32 as i32 {
                ..0 => "it was shuffled from before the first lane".to_owned(),
                named => format!("it was shuffled from lane {named}, which is not active"),
            };
            let mark = self.marks.detailed(at, self.marks.has_room().then(detail));
            self.marks.add(step.out, lane, mark);
        }
    }
}
