//! Runs a kernel over all its workgroups.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;
use sxir_grammar::{Diagnostic, FuncId, GlobalId, Module, Shape};
use zerocopy::{FromBytes, IntoBytes};

use crate::compile::compile;
use crate::engine::{Batch, Doubts, Shared, Stop};
use crate::program::{Program, Step, Tracking};
use crate::{Addressed, Bound, Buffer, Isa, Latitude, Output, Trace};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// A power of two up to [`Settings::MOST_SUBGROUP_LANES`].
    pub subgroup_size: u32,
    /// Whether a device must use that size too.
    pub requires_subgroup_size: bool,
    /// Whether to stop tracking undefined values, which are then zero, or a shift by the count modulo the width.
    pub fast: bool,
    /// Loop trips that one batch may make, counted once for each 32 lanes. A transcendental function,
    /// an exchange between lanes and an atomic whose result is used each count as ten.
    pub max_trips: u64,
    pub isa: Isa,
}

impl Settings {
    pub const MOST_SUBGROUP_LANES: u32 = 128;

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
            max_trips: 200_000_000,
            isa: Isa::default(),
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

impl Dispatch<'_> {
    /// Invocations in the largest dispatch.
    pub const MOST_INVOCATIONS: u64 = u32::MAX as u64;

    /// Runs on the current rayon pool. After a fault, what the buffers hold is not specified.
    pub fn run(&self, buffers: &mut [Buffer]) -> Result<(), Diagnostic> {
        self.check(buffers)?;
        let tracking = if self.settings.fast { Tracking::Nothing } else { Tracking::Undefined };
        let program = compile(self, buffers, tracking)?;
        let batches = program.geometry.group_count().div_ceil(program.geometry.groups_per_batch as u64);
        let threads =
            if program.order_matters() { 1 } else { batches.min(rayon::current_num_threads() as u64) };
        let lock = Mutex::new(());
        let shared = share(&program, buffers, &lock);
        let queue = Queue::new(&program, (batches / threads.max(1) / 64).clamp(1, 16));
        let work =
            |_| queue.work(&mut Batch::new(&program, &self.settings, &shared, &queue.first_fault, tracking));
        let faults: Vec<_> =
            if threads > 1 { (0..threads).into_par_iter().map(work).collect() } else { vec![work(0)] };
        faults.into_iter().flatten().min_by_key(|&(group, _)| group).map_or(Ok(()), |(_, fault)| Err(fault))
    }

    /// Runs slowly, on one thread, finding who writes each output and which a target may differ on.
    pub fn trace(&self, buffers: &mut [Buffer], latitude: Latitude) -> Result<Trace, Diagnostic> {
        self.check(buffers)?;
        let program = compile(self, buffers, Tracking::Latitude)?;
        let is_aliased = |index| {
            let viewed = self.bindings.iter().filter_map(|bound| Some(bound.view?.buffer));
            viewed.filter(|&buffer| buffer == index).count() > 1
                || self.addressed.iter().any(|own| own.buffer == index)
        };
        let described = Vec::from_iter(
            buffers.iter().zip(0..).map(|(buffer, index)| (buffer.bytes().len(), is_aliased(index))),
        );
        let (lock, queue) = (Mutex::new(()), Queue::new(&program, 1));
        let mut batch = Batch::new(
            &program,
            &self.settings,
            &share(&program, buffers, &lock),
            &queue.first_fault,
            Tracking::Latitude,
        );
        batch.doubts = Some(Doubts::new(&program, latitude, &described));
        queue.work(&mut batch).map_or_else(|| Ok(batch.into_trace()), |(_, fault)| Err(fault))
    }

    /// What a global has: one thing, or each of its elements.
    pub fn bound(&self, global: GlobalId) -> impl Iterator<Item = &Bound> {
        self.bindings.iter().filter(move |bound| bound.global == global)
    }

    /// What it may write, once for each type that a buffer is seen as.
    pub fn outputs(&self, buffers: &[Buffer]) -> Vec<Output> {
        let module = self.module;
        let writable = self
            .bindings
            .chunk_by(|one, next| one.global == next.global)
            .flat_map(|all| all.iter().enumerate());
        let bound = writable.filter_map(|(element, bound)| {
            let (pointer, name) = (module.global_pointer(bound.global), &module.globals[bound.global].name);
            let view = bound.view.filter(|_| pointer.is_writable())?;
            let size = view.bytes(buffers).len() as u64;
            let shape = match view.texels.filter(|_| pointer.handle().is_some()) {
                Some(texels) => texels.shape(),
                None => Shape::of_buffer(module, bound.global, size).within(size),
            };
            let name = if pointer.count.is_some() { format!("{name}[{element}]") } else { name.clone() };
            Some(Output { name, buffer: view.buffer, offset: view.offset, shape })
        });
        let addressed = self.addressed.iter().map(|own| Output {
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

fn share<'a>(program: &Program, buffers: &'a mut [Buffer], lock: &'a Mutex<()>) -> Vec<Shared<'a>> {
    let mut written = vec![false; program.memories.len()];
    program.steps.iter().filter_map(Step::writes).for_each(|memory| written[memory] = true);
    let shared = buffers.iter_mut().zip(written).map(|(buffer, is_written)| match is_written {
        true => Shared::Writable(
            <[AtomicU32]>::mut_from_bytes(buffer.words.as_mut_bytes()).expect("words are aligned"),
            lock,
        ),
        false => Shared::ReadOnly(&buffer.words),
    });
    shared.collect()
}

/// Hands out batches in order. Every batch before the first at fault is finished, so which fault comes
/// first does not depend on the threads.
struct Queue {
    next_group: AtomicU64,
    first_fault: AtomicU64,
    groups: u64,
    per_batch: usize,
    /// Workgroups that a thread takes at once.
    per_turn: u64,
}

impl Queue {
    fn new(program: &Program, batches_per_turn: u64) -> Self {
        let (groups, per_batch) = (program.geometry.group_count(), program.geometry.groups_per_batch);
        Self {
            next_group: 0.into(),
            first_fault: u64::MAX.into(),
            groups,
            per_batch,
            per_turn: batches_per_turn * per_batch as u64,
        }
    }

    fn work(&self, batch: &mut Batch) -> Option<(u64, Diagnostic)> {
        loop {
            let first = self.next_group.fetch_add(self.per_turn, Relaxed);
            if first >= self.groups.min(self.first_fault.load(Relaxed)) {
                return None;
            }
            for group in (first..self.groups.min(first + self.per_turn)).step_by(self.per_batch) {
                match batch.run(group) {
                    Ok(()) => {}
                    Err(Stop::Overtaken) => return None,
                    Err(Stop::Fault(fault)) => {
                        self.first_fault.fetch_min(group, Relaxed);
                        return Some((group, *fault));
                    }
                }
            }
        }
    }
}
