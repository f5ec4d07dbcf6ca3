//! Executes PTX text thread by thread, following the PTX manual, for machines with no NVIDIA GPU.
//!
//! It knows only the instructions that sxir emits and shares no code with the emitter. It is strict where
//! hardware is not: it refuses a bad or misaligned address, a register that was never written, and a mask
//! that leaves out its own thread. And it is unkind: a thread runs as far as it can before another starts,
//! the last thread first, so a missing wait shows. It is no evidence of what a GPU does.

mod arithmetic;
mod parse;
mod thread;

use parse::Kernel;
use sxir::device::{Argument, Code, Device, Done, Info, Job};
use sxir::grammar::target::Target;
use sxir::grammar::{Diagnostic, Severity};
use sxir::interp::Buffer;
use thread::{Memory, State, Thread, Wait};

const WARP: usize = 32;

pub struct Executor(Info);

impl Executor {
    pub fn new() -> Self {
        let [name, model, driver] =
            ["ptx-executor", "the tests' PTX executor", "no driver"].map(str::to_owned);
        Self(Info { name, model, driver, subgroup_size: WARP as u32, target: Target::ptx() })
    }
}

impl Device for Executor {
    fn info(&self) -> &Info {
        &self.0
    }

    fn execute(&self, job: Job) -> Result<Done, Diagnostic> {
        launch(job).map_err(|problem| Diagnostic::new(problem).severity(Severity::Failure))
    }
}

fn launch(mut job: Job) -> Result<Done, String> {
    let addresses = Vec::from_iter((0..job.buffers.len()).map(thread::address));
    job.relocate(&addresses);
    let Code::Ptx { text, arguments } = &job.code else { return Err("the job is not PTX".to_owned()) };
    let kernel = parse::kernel(text, &job.entry)?;
    if kernel.block != job.workgroup || kernel.parameters.len() != arguments.len() {
        return Err("the launch does not fit the entry".to_owned());
    }
    let mut memory = Memory {
        global: job.buffers.iter().map(|buffer| buffer.bytes().to_vec()).collect(),
        ..Memory::default()
    };
    for (&argument, &size) in arguments.iter().zip(&kernel.parameters) {
        memory.param.push(match (argument, size) {
            (Argument::AddressOf(buffer, byte), 8) => (addresses[buffer] + byte).to_le_bytes().to_vec(),
            (Argument::Word(word), 4) => word.to_le_bytes().to_vec(),
            _ => return Err("an argument does not fit its parameter".to_owned()),
        });
    }
    for block in points(job.groups) {
        memory.shared = kernel.shared.iter().map(|&size| vec![0xcd; size]).collect();
        let threads = points(kernel.block)
            .enumerate()
            .map(|(index, id)| Thread::new(&kernel, [id, block, job.groups], index % WARP));
        run_block(&kernel, &mut Vec::from_iter(threads), &mut memory)?;
    }
    Ok(Done {
        buffers: memory.global.iter().map(|bytes| Buffer::from(&bytes[..])).collect(),
        addresses: if job.relocations.is_empty() { Vec::new() } else { addresses },
        times: Vec::new(),
    })
}

fn points([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

fn run_block(kernel: &Kernel, threads: &mut [Thread], memory: &mut Memory) -> Result<(), String> {
    while threads.iter().any(|thread| thread.state != State::Exited) {
        for thread in threads.iter_mut().rev().filter(|thread| thread.state == State::Running) {
            thread.run(kernel, memory)?;
        }
        if threads.iter().all(|thread| matches!(thread.state, State::AtBarrier | State::Exited)) {
            threads
                .iter_mut()
                .filter(|thread| thread.state == State::AtBarrier)
                .for_each(|thread| thread.state = State::Running);
        }
        threads.chunks_mut(WARP).try_for_each(release)?;
        if !threads.iter().any(|thread| thread.state == State::Running)
            && threads.iter().any(|thread| thread.state != State::Exited)
        {
            return Err("the block's threads wait for each other".to_owned());
        }
    }
    Ok(())
}

/// Completes each `.sync` operation that all of its mask is waiting at: the same kind, with the same mask.
fn release(warp: &mut [Thread]) -> Result<(), String> {
    for lane in 0..warp.len() {
        let State::InWarp(own) = warp[lane].state else { continue };
        let members = (0..WARP).filter(|member| own.mask >> member & 1 != 0);
        let arrival = |member: usize| match warp.get(member).map(|thread| thread.state) {
            Some(State::InWarp(theirs)) if (theirs.kind, theirs.mask) == (own.kind, own.mask) => {
                Ok(Some((member, theirs)))
            }
            None | Some(State::Exited) => {
                Err(format!("the mask {:#x} names lane {member}, which is not there", own.mask))
            }
            _ => Ok(None),
        };
        let Some(arrived) = members.map(arrival).collect::<Result<Option<Vec<(usize, Wait)>>, _>>()? else {
            continue;
        };
        for &(member, wait) in &arrived {
            let result = match wait.kind {
                thread::Sync::Ballot => arrived.iter().map(|(voter, theirs)| theirs.value << voter).sum(),
                // From outside the mask the result is undefined, so it is made conspicuous.
                thread::Sync::Shuffle => arrived
                    .iter()
                    .find(|&&(source, _)| source == wait.lane % WARP)
                    .map_or(0xdead_beef, |(_, theirs)| theirs.value),
                thread::Sync::Barrier => 0,
            };
            warp[member].resume(wait, result);
        }
    }
    Ok(())
}
