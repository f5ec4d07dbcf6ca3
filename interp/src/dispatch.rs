//! Runs a kernel over all its workgroups.

mod budget;
mod queue;

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

pub use budget::{Budget, Work};
pub(crate) use queue::Queue;
use rayon::prelude::*;
use sxir_grammar::{Diagnostic, FaultCode, FuncId, GlobalId, Module, Op, Severity, Shape};
use zerocopy::{FromBytes, IntoBytes};

use crate::compile::compile;
use crate::engine::{Batch, Common, Peak, Shared, Stop, Warning};
use crate::program::{Geometry, Kind, Program, Step, Tracking};
use crate::race::{Shadow, Tally};
use crate::{Addressed, Bound, Buffer, Isa, Monitor, Order, Output, Variation};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// A power of two up to [`Settings::MOST_SUBGROUP_LANES`].
    pub subgroup_size: u32,
    /// Whether a device must use that size too.
    pub requires_subgroup_size: bool,
    /// Whether to stop tracking races and undefined values. The latter are then zero, or a shift by the count modulo the width.
    pub fast: bool,
    pub allowed: Allowed,
    /// Loop iterations that one batch may make, counted once for each 32 lanes. A transcendental function,
    /// an exchange between lanes and an atomic whose result is used each count as ten.
    /// Any limit but [`Settings::NO_TRIP_LIMIT`] takes the place of the usual budget of work.
    pub max_trips: u64,
    /// A budget that was derived from another run. It applies whatever `max_trips` is.
    pub budget: Option<Budget>,
    pub isa: Isa,
    pub variation: Variation,
    pub monitor: Option<&'static Monitor>,
}

/// The kinds of fault that are only warnings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowed(u8);

impl Allowed {
    /// Those that a run can go on from. Of `undefined`, that is only an undefined value. The interpreter itself always stops
    /// at `bounds`: whoever allows that gives it a hardened module.
    pub const CODES: [FaultCode; 4] =
        [FaultCode::Race, FaultCode::Uninit, FaultCode::Undefined, FaultCode::Bounds];

    pub fn has(self, code: FaultCode) -> bool {
        self.0 >> code as u8 & 1 != 0
    }

    /// The code that a word names, with or without `fault::`.
    pub fn code(word: &str) -> Result<FaultCode, &'static str> {
        let named =
            Self::CODES.into_iter().find(|code| code.to_string() == word.trim_start_matches("fault::"));
        named.ok_or("only `race`, `uninit`, `undefined` and `bounds` can be allowed")
    }
}

impl FromIterator<FaultCode> for Allowed {
    fn from_iter<I: IntoIterator<Item = FaultCode>>(codes: I) -> Self {
        Self(codes.into_iter().fold(0, |set, code| set | 1 << code as u8))
    }
}

impl Settings {
    pub const MOST_SUBGROUP_LANES: u32 = 128;
    pub const NO_TRIP_LIMIT: u64 = u64::MAX;

    /// The settings for another run of a dispatch whose plain run did this much work. A budget that is set already stays.
    pub fn with_budget_from(self, plain: Work) -> Self {
        Self { budget: self.budget.or(Some(plain.budget())), ..self }
    }

    pub(crate) fn work_budget(&self) -> Option<Budget> {
        self.budget.or((self.max_trips == Self::NO_TRIP_LIMIT).then_some(Budget::USUAL))
    }

    pub fn is_subgroup_size(size: u32) -> bool {
        size.is_power_of_two() && size <= Self::MOST_SUBGROUP_LANES
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            subgroup_size: 32,
            requires_subgroup_size: false,
            fast: false,
            allowed: Allowed::default(),
            max_trips: Self::NO_TRIP_LIMIT,
            budget: None,
            isa: Isa::default(),
            variation: Variation::None,
            monitor: None,
        }
    }
}

/// One run of a kernel of a verified module.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    pub module: &'a Module,
    pub kernel: FuncId,
    pub groups: [u32; 3],
    /// For each global that the kernel uses and the host supplies.
    pub bindings: &'a [Bound],
    pub addressed: &'a [Addressed],
    pub settings: Settings,
}

/// The outcome of a run, and what it cost.
pub struct Measured {
    /// The warnings, or the first fault.
    pub result: Result<Vec<Diagnostic>, Diagnostic>,
    /// The work of the busiest batch, up to any fault.
    pub work: Work,
}

/// What one thread has done.
struct ThreadOutcome {
    /// The first workgroup of the batch that stopped, and why.
    stop: Option<(u64, Stop)>,
    warnings: Vec<Warning>,
    tallies: Vec<Option<Tally>>,
    peaks: Vec<Peak>,
}

impl Dispatch<'_> {
    /// Invocations in the largest dispatch.
    pub const MOST_INVOCATIONS: u64 = u32::MAX as u64;

    /// Runs on the current rayon pool, and gives its warnings. After a fault, what the buffers hold is not specified.
    pub fn run(&self, buffers: &mut [Buffer]) -> Result<Vec<Diagnostic>, Diagnostic> {
        self.run_measured(buffers).result
    }

    /// The same, and also says how much work it took, so that a [`Budget`] can be derived for similar runs.
    pub fn run_measured(&self, buffers: &mut [Buffer]) -> Measured {
        let ran = self.compile_and_run(buffers);
        ran.unwrap_or_else(|error| Measured { result: Err(error), work: Work::default() })
    }

    /// Fails if the kernel hangs. A run that is much slower than the plain one asks this first, and then needs no budget.
    pub fn ensure_finishes(&self, inputs: &[Buffer]) -> Result<(), Diagnostic> {
        if !self.module.reaches(self.kernel, |inst| inst.op == Op::Loop) {
            return Ok(());
        }
        let plain = Self { settings: Settings { fast: true, ..self.settings }, ..*self };
        match plain.run(&mut inputs.to_vec()) {
            Err(fault) if fault.severity == Severity::Fault(FaultCode::Hang) => Err(fault),
            _ => Ok(()),
        }
    }

    fn compile_and_run(&self, buffers: &mut [Buffer]) -> Result<Measured, Diagnostic> {
        self.check(buffers)?;
        let tracking = if self.settings.fast { Tracking::Nothing } else { Tracking::Faults };
        let program = compile(self, buffers, tracking, false)?;
        let threads = if program.order_matters() || self.settings.variation.groups() != Order::Usual {
            1
        } else {
            program.geometry.batches().min(rayon::current_num_threads() as u64)
        };
        // A try stops short of any race in a buffer, so only what is both read and written must be put back for the next.
        let tallied = Vec::from_iter((0..buffers.len()).map(|buffer| Tally::suits(&program, buffer)));
        let is_watched = (0..buffers.len()).any(|buffer| program.watch.slots(buffer).is_some());
        let mut tries = vec![(threads, &tallied[..]), (threads, &[]), (1, &[])];
        tries.retain(|(_, tallied)| tallied.is_empty() || tallied.contains(&true));
        tries.dedup();
        let may_contend = is_watched && tries.len() > 1;
        let is_read = |buffer| {
            let mut reads = program.steps.iter().filter(|step| !matches!(step.kind, Kind::Store(_)));
            reads.any(|step| step.access().is_some_and(|access| access.memory == buffer))
        };
        let changing =
            (0..buffers.len()).filter(|&buffer| may_contend && program.may_write(buffer) && is_read(buffer));
        let saved = Vec::from_iter(changing.map(|buffer| (buffer, buffers[buffer].clone())));
        let ran = tries.into_iter().find_map(|(threads, tallied)| {
            self.run_on(threads, tallied, &program, buffers, tracking).or_else(|| {
                saved.iter().for_each(|(index, buffer)| buffers[*index].clone_from(buffer));
                None
            })
        });
        Ok(ran.expect("one thread has none to contend with"))
    }

    /// None if threads met a race in a buffer, or one that is `tallied` was written twice in some place.
    fn run_on(
        &self,
        threads: u64,
        tallied: &[bool],
        program: &Program,
        buffers: &mut [Buffer],
        tracking: Tracking,
    ) -> Option<Measured> {
        let sizes = Vec::from_iter(buffers.iter().map(|buffer| buffer.bytes().len()));
        let tally = |(buffer, &is_tallied): (usize, &bool)| {
            program.watch.slots(buffer).filter(|_| is_tallied).map(|slots| Tally::new(slots, sizes[buffer]))
        };
        let lock = Mutex::new(());
        let common = share(program, buffers, &lock, threads > 1);
        let queue = Queue::new(
            program,
            &common,
            &self.settings,
            (program.geometry.batches() / threads.max(1) / 64).clamp(1, 16),
        );
        let work = |_| {
            let mut batch = Batch::new(program, &self.settings, &common, tracking);
            batch.tallies = tallied.iter().enumerate().map(tally).collect();
            let stop = queue.work(&mut batch);
            ThreadOutcome { stop, warnings: batch.warnings, tallies: batch.tallies, peaks: batch.peaks }
        };
        combine(if threads > 1 { (0..threads).into_par_iter().map(work).collect() } else { vec![work(0)] })
    }

    /// An invocation in words, from its number as a [`Writer`](crate::Writer) has it.
    pub fn describe(&self, invocation: u32) -> String {
        self.geometry().describe(invocation)
    }

    /// With one workgroup to a batch.
    pub(crate) fn geometry(&self) -> Geometry {
        let (size, subgroup) =
            (self.module.workgroup_size(self.kernel), self.settings.subgroup_size as usize);
        Geometry {
            groups: self.groups,
            size,
            subgroup,
            places: self.settings.variation.places(),
            groups_per_batch: 1,
        }
    }

    /// What a global has: one thing, or each of its elements.
    pub fn bound(&self, global: GlobalId) -> impl Iterator<Item = &Bound> {
        self.bindings.iter().filter(move |bound| bound.global == global)
    }

    /// What it may write, once for each type that a buffer is seen as.
    pub fn outputs(&self, buffers: &[Buffer]) -> Vec<Output> {
        self.seen(buffers, true)
    }

    /// The same for what it may only read.
    pub fn views(&self, buffers: &[Buffer]) -> impl Iterator<Item = Output> {
        self.seen(buffers, false).into_iter()
    }

    fn seen(&self, buffers: &[Buffer], is_writable: bool) -> Vec<Output> {
        let module = self.module;
        let writable = self
            .bindings
            .chunk_by(|one, next| one.global == next.global)
            .flat_map(|all| all.iter().enumerate());
        let bound = writable.filter_map(|(element, bound)| {
            let (pointer, name) = (module.global_pointer(bound.global), &module.globals[bound.global].name);
            let view = bound.view.filter(|_| pointer.is_writable() == is_writable)?;
            let size = view.bytes(buffers).len() as u64;
            let shape = match view.texels.filter(|_| pointer.handle().is_some()) {
                Some(texels) => texels.shape(),
                None => Shape::of_buffer(module, bound.global, size).within(size),
            };
            let name = if pointer.count.is_some() { format!("{name}[{element}]") } else { name.clone() };
            Some(Output { name, buffer: view.buffer, offset: view.offset, shape })
        });
        let addressed = self.addressed.iter().filter(|_| is_writable).map(|own| Output {
            name: own.name.clone(),
            buffer: own.buffer,
            offset: 0,
            shape: own.shape.clone(),
        });
        let mut outputs: Vec<Output> = Vec::new();
        for output in bound.chain(addressed) {
            let is_same = |other: &Output| {
                (other.buffer, other.offset, &other.shape) == (output.buffer, output.offset, &output.shape)
            };
            if !outputs.iter().any(is_same) {
                outputs.push(output);
            }
        }
        outputs
    }

    /// All the push constants as the one block that Vulkan takes, if there are any.
    pub fn push_constants(&self, buffers: &[Buffer]) -> Option<Buffer> {
        let mut block = Vec::new();
        for (bound, view) in self.bindings.iter().filter_map(|bound| Some((bound, bound.view?))) {
            let (Some(offset), pointer) =
                (self.module.globals[bound.global].offset, self.module.global_pointer(bound.global))
            else {
                continue;
            };
            let place =
                offset as usize..offset as usize + self.module.size(pointer.pointee, pointer.layout) as usize;
            block.resize(block.len().max(place.end.next_multiple_of(4)), 0);
            block[place].iter_mut().zip(view.bytes(buffers)).for_each(|(pushed, &byte)| *pushed = byte);
        }
        (!block.is_empty()).then(|| Buffer::from(&block[..]))
    }

    /// Checks that the dispatch is not too large, and that each global has what it needs.
    pub fn check(&self, buffers: &[Buffer]) -> Result<(), Diagnostic> {
        assert!(
            Settings::is_subgroup_size(self.settings.subgroup_size),
            "a subgroup's size is a power of two up to 128"
        );
        let counts = self.groups.into_iter().chain(self.module.workgroup_size(self.kernel));
        let invocations: u128 = counts.map(u128::from).product();
        if invocations > Self::MOST_INVOCATIONS.into() {
            return Err(Diagnostic::new(format!(
                "this dispatch has {invocations} invocations; the limit is {}",
                Self::MOST_INVOCATIONS
            )));
        }
        let module = self.module;
        for id in module.globals_used(self.kernel) {
            let (global, pointer) = (&module.globals[id], module.global_pointer(id));
            let found = self.bound(id).count();
            let wanted =
                pointer.count.map_or(1, |count| module.length(count).map_or(found.max(1), |n| n as usize));
            if pointer.space.is_host() && found != wanted {
                let message = format!("`{}` has been given {found}, but needs {wanted}", global.name);
                return Err(Diagnostic::at(global.span, message));
            }
        }
        self.bindings.iter().try_for_each(|bound| bound.check(module, buffers))
    }
}

pub(crate) fn share<'a>(
    program: &Program,
    buffers: &'a mut [Buffer],
    lock: &'a Mutex<()>,
    is_concurrent: bool,
) -> Common<'a> {
    let shadows = buffers
        .iter()
        .enumerate()
        .map(|(index, buffer)| Shadow::new(program.watch.slots(index), buffer.bytes().len()))
        .collect();
    let mut written = vec![false; program.memories.len()];
    program.steps.iter().filter_map(Step::writes).for_each(|memory| written[memory] = true);
    let shared = buffers.iter_mut().zip(written).map(|(buffer, is_written)| match is_written {
        true => Shared::Writable(
            <[AtomicU32]>::mut_from_bytes(buffer.words.as_mut_bytes()).expect("words are aligned"),
            lock,
        ),
        false => Shared::ReadOnly(&buffer.words),
    });
    Common::new(shared.collect(), shadows, is_concurrent)
}

/// Puts the threads' outcomes together. None if they have contended for a buffer.
fn combine(outcomes: Vec<ThreadOutcome>) -> Option<Measured> {
    let mut faults = Vec::new();
    let mut warnings = Vec::new();
    let mut peaks = Vec::new();
    let mut written: Option<Vec<Option<Tally>>> = None;
    for outcome in outcomes {
        if let Some(so_far) = &mut written {
            for (so_far, tally) in so_far.iter_mut().flatten().zip(outcome.tallies.iter().flatten()) {
                if !so_far.merge(tally) {
                    return None;
                }
            }
        } else {
            written = Some(outcome.tallies);
        }
        match outcome.stop {
            Some((_, Stop::Contended)) => return None,
            Some((group, Stop::Fault(fault))) => faults.push((group, *fault)),
            Some((_, Stop::Overtaken)) | None => warnings.extend(outcome.warnings),
        }
        peaks.extend(outcome.peaks);
    }
    let first_fault = faults.into_iter().min_by_key(|&(group, _)| group);

    // How far the batches after a fault have got depends on the threads.
    let last_group = first_fault.as_ref().map_or(u64::MAX, |&(group, _)| group);
    peaks.retain(|peak| peak.group <= last_group);
    let work = peaks.iter().map(|peak| peak.work).max().unwrap_or_default();
    if let Some((_, fault)) = first_fault {
        return Some(Measured { result: Err(fault), work });
    }
    warnings.sort_by_key(|warning| warning.group);
    let mut places = HashSet::new();
    warnings.retain(|Warning { said, .. }| places.insert((said.code(), said.labels[0].0)));
    Some(Measured { result: Ok(warnings.into_iter().map(|warning| warning.said).collect()), work })
}
