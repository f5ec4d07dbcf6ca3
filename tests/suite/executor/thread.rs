//! One thread: its registers, its memory accesses and its control.

use super::arithmetic::{self, Type};
use super::parse::{Instruction, Kernel, Operand};

/// Instructions after which a thread lets others run, in case it is waiting for one of them.
const QUANTUM: usize = 10_000;
/// Instructions after which it is taken to be lost.
const MOST_STEPS: usize = 5_000_000;

/// Each space is a list of separate allocations, so that running off one never lands in the next.
#[derive(Default)]
pub struct Memory {
    pub param: Vec<Vec<u8>>,
    pub global: Vec<Vec<u8>>,
    pub shared: Vec<Vec<u8>>,
}

pub fn address(allocation: usize) -> u64 {
    (allocation as u64 + 1) << 40
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Running,
    AtBarrier,
    InWarp(Wait),
    Exited,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Wait {
    pub kind: Sync,
    pub mask: u64,
    pub value: u64,
    pub lane: usize,
    result: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sync {
    Ballot,
    Shuffle,
    Barrier,
}

pub struct Thread {
    pub state: State,
    next: usize,
    steps: usize,
    registers: Vec<Option<u64>>,
    local: Vec<Vec<u8>>,
    specials: [[u32; 3]; 3],
    lane: usize,
}

impl Thread {
    pub fn new(kernel: &Kernel, specials: [[u32; 3]; 3], lane: usize) -> Self {
        let local = kernel.local.iter().map(|&size| vec![0xcd; size]).collect();
        Self {
            state: State::Running,
            next: 0,
            steps: 0,
            registers: vec![None; kernel.registers.len()],
            local,
            specials,
            lane,
        }
    }

    pub fn resume(&mut self, wait: Wait, result: u64) {
        wait.result.into_iter().for_each(|register| self.registers[register] = Some(result));
        self.state = State::Running;
    }

    pub fn run(&mut self, kernel: &Kernel, memory: &mut Memory) -> Result<(), String> {
        for _ in 0..QUANTUM {
            let instruction = kernel.code.get(self.next).ok_or("a thread ran off the end of its kernel")?;
            (self.next, self.steps) = (self.next + 1, self.steps + 1);
            self.step(kernel, instruction, memory)
                .map_err(|problem| format!("in `{}`: {problem}", instruction.text))?;
            if self.state != State::Running {
                break;
            }
        }
        if self.steps < MOST_STEPS { Ok(()) } else { Err("a thread does not finish".to_owned()) }
    }

    fn read(&self, operand: Operand) -> Result<u64, &'static str> {
        let register = |index: usize| self.registers[index].ok_or("a register was never written");
        Ok(match operand {
            Operand::Register(index) => register(index)?,
            Operand::Immediate(bits) => bits,
            Operand::Indirect(index, offset) => register(index)?.wrapping_add(offset),
            Operand::Special(which, axis) => self.specials[which][axis].into(),
            Operand::Lane => self.lane as u64,
        })
    }

    fn step(
        &mut self,
        kernel: &Kernel,
        instruction: &Instruction,
        memory: &mut Memory,
    ) -> Result<(), &'static str> {
        if let Some((register, wanted)) = instruction.guard
            && (self.read(Operand::Register(register))? != 0) != wanted
        {
            return Ok(());
        }
        let name = instruction.name.as_str();
        let (target, sources) = match &instruction.operands[..] {
            [Operand::Register(target), sources @ ..] if name != "bar" => (Some(*target), sources),
            sources => (None, sources),
        };
        let (mut values, mut modifiers) = ([0; 4], [""; 4]);
        sources
            .iter()
            .zip(&mut values)
            .try_for_each(|(&source, value)| self.read(source).map(|read| *value = read))?;
        instruction.modifiers.iter().zip(&mut modifiers).for_each(|(modifier, word)| *word = modifier);
        let (values, modifiers) = (&values[..sources.len()], &modifiers[..instruction.modifiers.len()]);
        let wait = |kind, mask: u64, value: u64, lane: u64| {
            let wait = Wait {
                kind,
                mask: mask & 0xffff_ffff,
                value: value & 0xffff_ffff,
                lane: lane as usize,
                result: target,
            };
            if mask >> self.lane & 1 != 0 {
                Ok(State::InWarp(wait))
            } else {
                Err("the mask leaves out its own thread")
            }
        };
        let mut result = None;
        match (name, modifiers, values) {
            ("bra", [], &[label]) => self.next = label as usize,
            ("ret", [], []) => self.state = State::Exited,
            ("trap", [], []) => return Err("the kernel trapped"),
            ("fence", ["acq_rel", "cta" | "gpu"], []) => {}
            ("barrier", ["sync"], [0]) => self.state = State::AtBarrier,
            ("bar", ["warp", "sync"], &[mask]) => self.state = wait(Sync::Barrier, mask, 0, 0)?,
            ("vote", ["sync", "ballot"], &[vote, mask]) => self.state = wait(Sync::Ballot, mask, vote, 0)?,
            ("shfl", ["sync", "idx"], &[value, lane, 31, mask]) => {
                self.state = wait(Sync::Shuffle, mask, value, lane)?
            }
            ("cvta", ["to", "global"], &[address]) => result = Some(address),
            ("ld" | "st" | "atom", _, _) => {
                result = self.access(name, modifiers, instruction.types[0], values, memory)?
            }
            _ => {
                result = Some(
                    arithmetic::evaluate(name, modifiers, &instruction.types, values)
                        .ok_or("the instruction is unknown")?,
                )
            }
        }
        if let Some((register, bits)) = target.zip(result) {
            self.registers[register] = Some(bits & u64::MAX >> (64 - kernel.registers[register]));
        }
        Ok(())
    }

    fn access(
        &mut self,
        name: &str,
        modifiers: &[&str],
        ty: Type,
        values: &[u64],
        memory: &mut Memory,
    ) -> Result<Option<u64>, &'static str> {
        let has = |modifier| modifiers.contains(&modifier);
        let spaces = [
            ("param", &mut memory.param),
            ("global", &mut memory.global),
            ("shared", &mut memory.shared),
            ("local", &mut self.local),
        ];
        let (_, space) =
            spaces.into_iter().find(|(space, _)| has(space)).ok_or("the access names no space")?;
        let (allocation, offset, size) =
            ((values[0] >> 40) as usize, (values[0] % (1 << 40)) as usize, ty.bits as usize / 8);
        if offset % size != 0 {
            return Err("the address is misaligned");
        }
        let bytes = space
            .get_mut(allocation.wrapping_sub(1))
            .and_then(|bytes| bytes.get_mut(offset..offset + size))
            .ok_or("the address is out of bounds")?;
        let old = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let new = match (name, modifiers[modifiers.len() - 1], &values[1..]) {
            ("ld", _, []) => old,
            ("st", _, &[value]) | ("atom", "exch", &[value]) => value,
            ("atom", "cas", &[expected, value]) => {
                if old == expected {
                    value
                } else {
                    old
                }
            }
            ("atom", operation, &[value]) => {
                let rounding: &[&str] = if ty.kind == 'f' { &["rn"] } else { &[] };
                // `atom.add.f32` flushes denormals in global memory.
                let flush = |bits: u64| {
                    if ty == Type::F32 && has("global") && bits & 0x7f80_0000 == 0 {
                        bits & 0x8000_0000
                    } else {
                        bits
                    }
                };
                flush(
                    arithmetic::evaluate(operation, rounding, &[ty], &[flush(old), flush(value)])
                        .ok_or("the atomic is unknown")?,
                )
            }
            _ => return Err("the access has the wrong operands"),
        };
        bytes.copy_from_slice(&new.to_le_bytes()[..size]);
        Ok((name != "st").then_some(ty.integer(old) as u64))
    }
}
