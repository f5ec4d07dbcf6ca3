//! Runs a batch of whole workgroups through a [`Program`], all lanes in step.
//!
//! Control is masks. An exit adds the active lanes to its construct's arrivals, and after the construct
//! the arrivals are the active lanes. Since a workgroup is in one batch, a barrier has nothing to wait
//! for: it only checks that everyone is there.

mod chunk;
mod control;
mod cost;
mod fault;
mod hang;
mod isa;
mod kernel;
mod marks;
mod mask;
mod memory;
mod races;
mod ranges;
mod rows;
mod sight;
mod subgroup;
mod what_if;

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, MutexGuard};

use control::Frame;
use cost::Meter;
use fearless_simd::{Simd, dispatch};
use hang::Watchdog;
pub(crate) use hang::{Dataflow, PlainRun};
pub use isa::Isa;
pub(crate) use kernel::{Kernel, link};
use marks::Marks;
use mask::Mask;
pub(crate) use memory::Shared;
use memory::Words;
pub(crate) use ranges::Doubts;
use rows::{Rows, width};
use subgroup::{Exchange, Subgroups};
use sxir_grammar::{Diagnostic, FaultCode};

use crate::program::{Band, Kind, Memory, Preset, Program, Row, Step, Tracking};
use crate::race::{Ordering, Shadow, Tally};
use crate::recipe::BreachKind;
use crate::{Monitor, Order, Settings, Work, scalar};

/// Why a batch did not finish.
pub(crate) enum Stop {
    Fault(Box<Diagnostic>),
    /// It no longer matters: an earlier batch is at fault, or an observer has seen enough.
    Overtaken,
    /// It has met what may be a race in a buffer, and cannot report that: it has only a tally, or which race comes first depends on
    /// the threads.
    Contended,
}

/// What the threads of a dispatch have in common.
pub(crate) struct Common<'a> {
    pub buffers: Vec<Shared<'a>>,
    pub shadows: Vec<Shadow>,
    /// The first workgroup of the earliest batch that is at fault.
    pub first_fault: AtomicU64,
    pub is_concurrent: bool,
    running_turns: Mutex<Vec<Range<u64>>>,
}

impl<'a> Common<'a> {
    pub fn new(buffers: Vec<Shared<'a>>, shadows: Vec<Shadow>, is_concurrent: bool) -> Self {
        Self {
            buffers,
            shadows,
            first_fault: u64::MAX.into(),
            is_concurrent,
            running_turns: Mutex::default(),
        }
    }

    /// The workgroups that each thread has taken and not yet finished.
    pub fn running_turns(&self) -> MutexGuard<'_, Vec<Range<u64>>> {
        self.running_turns.lock().expect("no thread panics while it holds the lock")
    }
}

/// A fault that does not stop the run.
pub(crate) struct Warning {
    pub group: u64,
    step: usize,
    code: FaultCode,
    pub said: Diagnostic,
}

/// A batch that did more work than any that its thread ran before it.
pub(crate) struct Peak {
    pub group: u64,
    pub work: Work,
}

/// One thread's state. It is used for one batch after another.
pub(crate) struct Batch<'a> {
    program: &'a Program,
    settings: &'a Settings,
    shared: &'a Common<'a>,
    first_group: u64,
    rows: Rows,
    memories: Vec<Words<'a>>,
    frames: Vec<Frame>,
    subgroups: Subgroups,
    /// The lanes that exist, and those that are active.
    everyone: Mask,
    mask: Mask,
    max_trips: u64,
    watchdog: Watchdog<'a>,
    tracking: Tracking,
    marks: Marks,
    ordering: Ordering<'a>,
    /// For each memory that is the batch's own.
    shadows: Vec<Shadow>,
    /// The use of a value from workgroup memory that had none. It waits for the next barrier, in case the store that it
    /// missed is about to race with it.
    suspect: Option<(usize, Diagnostic)>,
    /// For each buffer that has one in the place of its shadow.
    pub tallies: Vec<Option<Tally>>,
    pub warnings: Vec<Warning>,
    pub peaks: Vec<Peak>,
    pub doubts: Option<Doubts<'a>>,
}

impl<'a> Batch<'a> {
    pub fn new(
        program: &'a Program,
        settings: &'a Settings,
        shared: &'a Common<'a>,
        tracking: Tracking,
    ) -> Self {
        let mut rows = Rows::new(program.chunks, program.geometry.batch_lanes(), settings.isa);
        for (row, ty, preset) in &program.presets {
            match preset {
                Preset::Constant(bits) => rows.fill(*row, width(ty.bits()), *bits),
                Preset::PerLane(values) => {
                    let view = rows.renew(*row, 1);
                    values
                        .iter()
                        .enumerate()
                        .for_each(|(lane, &value)| rows.set(view, 1, lane, value.into()));
                }
            }
        }
        let memories = program.memories.iter().map(|memory| match memory {
            Memory::Buffer(index) => Words::Shared(shared.buffers[*index]),
            Memory::Scratch { words } => Words::Own(vec![Cell::new(0); *words]),
            Memory::Table(words) => Words::Shared(Shared::ReadOnly(words)),
        });
        let shadows = program.memories.iter().enumerate().map(|(index, memory)| match memory {
            Memory::Scratch { words } => Shadow::new(program.watch.slots(index), 4 * words),
            _ => Shadow::default(),
        });
        Self {
            program,
            settings,
            shared,
            first_group: 0,
            rows,
            memories: memories.collect(),
            frames: vec![Frame::default(); program.depth],
            subgroups: Subgroups::new(program.geometry),
            everyone: Mask::default(),
            mask: Mask::default(),
            watchdog: Watchdog::new(tracking),
            tracking,
            marks: Marks::new(program, tracking, settings.isa),
            max_trips: 0,
            ordering: Ordering::new(program),
            shadows: shadows.collect(),
            suspect: None,
            tallies: Vec::new(),
            warnings: Vec::new(),
            peaks: Vec::new(),
            doubts: None,
        }
    }

    /// Runs the batch that starts at this workgroup.
    pub fn run(&mut self, first_group: u64) -> Result<(), Stop> {
        self.run_showing(first_group, |_, _| Ok(()))
    }

    /// The same, calling `show` before each step.
    pub fn run_showing(
        &mut self,
        first_group: u64,
        show: impl FnMut(&Self, &Step) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.poll()?;
        let geometry = &self.program.geometry;
        let groups = (geometry.group_count() - first_group).min(geometry.groups_per_batch as u64);
        self.everyone = Mask::first(groups as usize * geometry.group_lanes());
        self.first_group = first_group;
        self.mask = self.everyone;
        self.rows.meter = Meter::default();
        self.watchdog.start_batch();
        self.max_trips = self.settings.max_trips;
        self.marks.start_batch();
        self.ordering.start_batch(first_group);
        self.shadows.iter_mut().for_each(Shadow::clear);
        if let Some(doubts) = &mut self.doubts {
            doubts.start_batch();
            let mut at = 0;
            while at < self.program.steps.len() {
                at = self.step_with_ranges(at)?;
            }
            return Ok(());
        }
        let ran = dispatch!(self.settings.isa.0, simd => self.run_steps(simd, show));
        let work = Work(self.rows.meter.work);
        if self.peaks.last().is_none_or(|peak| work > peak.work) {
            self.peaks.push(Peak { group: first_group, work });
        }
        match (ran, self.suspect.take()) {
            (Ok(()) | Err(Stop::Fault(_)), Some((_, fault))) => Err(fault.into()),
            (ran, _) => ran,
        }
    }

    #[inline(always)]
    fn run_steps(
        &mut self,
        simd: impl Simd,
        mut show: impl FnMut(&Self, &Step) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let (mut at, steps, is_checked) = (0, &self.program.steps[..], self.tracking == Tracking::Faults);
        while let Some(step) = steps.get(at) {
            show(self, step)?;
            if is_checked && self.marks.concern(step) {
                self.track(at)?;
            }
            at = self.execute(simd, at, step)?.unwrap_or(at + 1);
        }
        Ok(())
    }

    /// Gives the step to go to, if it is not the next.
    #[inline(always)]
    fn execute(&mut self, simd: impl Simd, at: usize, step: &Step) -> Result<Option<usize>, Stop> {
        self.rows.meter.work += cost::STEP;
        // The commonest steps by far are spared the jump through a table.
        if let Some(kernel) = &step.kernel {
            (kernel.run)(&mut self.rows, step, &self.mask);
            return Ok(None);
        }
        match step.kind {
            Kind::Move(others) => match self.exist(others) {
                false if step.is_last_use => self.rows.swap(step.out, step.args[0]),
                keep => self.rows.copy(simd, step.out, step.args[0], width(step.ty.bits()), &self.mask, keep),
            },
            Kind::Undefine(_) => self.rows.fill(step.out, width(step.ty.bits()), 0),
            Kind::WorkgroupId(axis) => self.workgroup_id(step, axis),
            Kind::Require(breach) => {
                if breach.kind != BreachKind::Value && self.rows.any(step.args[0], &self.mask, Band::ZERO) {
                    self.breached(step, breach)?;
                }
            }
            Kind::Bounds(length, ref what) => {
                let beyond = Band { first: length, more: u32::MAX - length };
                if length == 0
                    || step.arg_tys[0].bits() != 32
                    || self.rows.any(step.args[0], &self.mask, beyond)
                {
                    self.check_bounds(step, length, what)?;
                }
            }

            Kind::Assert(ref text) => {
                if self.rows.any(step.args[0], &self.mask, Band::ZERO) {
                    return Err(self.failed_assertion(step, text));
                }
            }
            Kind::Warn(ref text) => self.reached_warning(at, step, text),
            Kind::Note => self.rows.meter.work += cost::OBSERVER_CALL + self.mask.count() as u64,
            Kind::Load(access) => {
                self.watch(at, step, access)?;
                self.memories[access.memory].load(&mut self.rows, step, access, &self.mask)
            }
            Kind::Store(access) => {
                self.watch(at, step, access)?;
                self.memories[access.memory].store(&self.rows, step, access, &self.mask);
                self.rows.meter.charge_chunks(&self.mask, cost::STORE_CHUNK * width(step.ty.bits()) as u64);
            }
            Kind::Atomic(op, access) => {
                if step.out != Row::NONE {
                    self.rows.meter.count_slow_step(&self.mask);
                }
                self.watch_atomic(at, step, access)?;
                self.memories[access.memory].atomic(
                    &mut self.rows,
                    step,
                    op,
                    access,
                    &self.mask,
                    self.settings.variation.turns(),
                )
            }
            Kind::Forget(memory, _) => {
                if let Words::Own(words) = &mut self.memories[memory] {
                    words.fill(Cell::new(0));
                    self.rows.meter.charge_words(words.len());
                }
            }
            Kind::Barrier => {
                if !self.mask.same(&self.everyone) {
                    self.rows.meter.charge_lanes(&self.everyone, cost::BARRIER_LANE);
                    self.check_barrier(step)?;
                }
                if let Some((_, fault)) = self.suspect.take() {
                    return Err(fault.into());
                }
                self.synchronise(at)?;
            }
            Kind::Fence => self.synchronise(at)?,

            Kind::Reduce(..) | Kind::Shuffle | Kind::BroadcastFirst => self.exchange(step),
            _ => return self.control(simd, at, step),
        }
        Ok(None)
    }

    #[inline(always)]
    fn poll(&self) -> Result<(), Stop> {
        if self.settings.monitor.is_some_and(Monitor::is_stopped) {
            Err(Monitor::interruption().into())
        } else {
            Ok(())
        }
    }

    /// A step's operand in one lane.
    fn arg(&self, step: &Step, index: usize, lane: usize) -> u64 {
        let words = width(step.arg_tys[index].bits());
        self.rows.get(self.rows.view(step.args[index], words), words, lane)
    }

    #[inline(always)]
    fn workgroup_id(&mut self, step: &Step, axis: usize) {
        let geometry = &self.program.geometry;
        let id = |group: usize| geometry.workgroup_id(self.first_group + group as u64)[axis];
        if geometry.groups_per_batch == 1 || geometry.groups[axis] == 1 {
            return self.rows.fill(step.out, 1, id(0).into());
        }
        let out = self.rows.renew(step.out, 1);
        let lanes = geometry.group_lanes();
        let words = self.rows.words_mut(out);
        (0..geometry.groups_per_batch).for_each(|group| words[group * lanes..][..lanes].fill(id(group)));
    }

    fn exchange(&mut self, step: &Step) {
        self.rows.meter.count_slow_step(&self.mask);
        self.rows.meter.work += cost::EXCHANGE_SETUP + self.program.geometry.batch_lanes() as u64;
        let width = width(step.ty.bits());
        let exchange = Exchange {
            geometry: &self.program.geometry,
            mask: &self.mask,
            out: step.out,
            from: step.args[0],
            width,
        };
        if let Kind::Reduce(op, scan) = step.kind {
            let scanner = scalar::scanner(op, step.ty);
            let turns = if step.ty.is_float() { self.settings.variation.turns() } else { Order::Usual };
            return exchange.reduce(&mut self.rows, scan, turns, scalar::identity(op, step.ty), &scanner);
        }
        if let (Kind::BroadcastFirst, Some(bits)) = (&step.kind, self.rows.uniform(step.args[0])) {
            return self.rows.fill(step.out, width, bits);
        }
        let sources = self.subgroups.sources(step, &self.rows, &self.mask);
        exchange.gather(&mut self.rows, &sources);
    }
}
