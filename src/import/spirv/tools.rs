//! SPIRV-Tools' validator and disassembler. Each gets a copy of the module that spares it quadratic work.

use rspirv::binary::Assemble;
use rspirv::dr::Operand;
use rspirv::spirv::Op;
use rustc_hash::FxHashSet;
use spirv_tools::TargetEnv;
use spirv_tools::assembler::{Assembler, DisassembleOptions};
use spirv_tools::val::{Validator, ValidatorOptions};
use sxir_grammar::{Diagnostic, Span};

use super::binary::{HEADER, Instruction, invalid, string};

/// The validator walks up the dominator tree for each use of a value. In a function of more blocks than this, it is
/// spared the rules of dominance and nesting, and it is the importer that refuses what it cannot structure.
const MOST_BLOCKS: usize = 1000;

const BOUND: usize = 3;

/// By SPIR-V's own rules. Those that Vulkan adds matter only if these very words are sent to a driver.
fn run_validator(words: &[u32]) -> Result<(), spirv_tools::Error> {
    let options = ValidatorOptions { skip_block_layout: true, ..ValidatorOptions::default() };
    spirv_tools::val::create(Some(TargetEnv::Universal_1_6)).validate(words, Some(options))
}

pub(super) fn validate(words: &[u32], insts: &[Instruction]) -> Result<(), Diagnostic> {
    let Err((inst, message, listing)) = check(words, insts) else { return Ok(()) };
    Err(match inst.map(|index| &insts[index]) {
        Some(inst) if inst.span != Span::default() => {
            Diagnostic::at(inst.span, format!("invalid SPIR-V: {message}"))
        }
        inst if listing.is_empty() => invalid(inst.map_or(0, |inst| inst.word), &message),
        inst => invalid(inst.map_or(0, |inst| inst.word), &message).note(listing),
    })
}

/// How many instructions come before the first that is invalid.
pub fn valid_until(words: &[u32]) -> usize {
    let Ok(insts) = super::binary::decode(words, &[]) else { return 0 };
    check(words, &insts).map_or_else(|(inst, ..)| inst.unwrap_or(0), |()| usize::MAX)
}

/// The instruction at fault, what is wrong, and its text.
fn check(words: &[u32], insts: &[Instruction]) -> Result<(), (Option<usize>, String, String)> {
    let mut copy = StandIn::new(words);
    for part in insts.chunk_by(|_, next| next.op != Op::Function) {
        let labels = Vec::from_iter(part.iter().filter(|inst| inst.op == Op::Label));
        if labels.len() <= MOST_BLOCKS {
            part.iter().for_each(|inst| copy.push(inst));
            continue;
        }
        // The variables get a block of their own that leads nowhere, and what cannot be reached need not be dominated.
        let is_head = |inst: &&Instruction| {
            matches!(
                inst.op,
                Op::Function | Op::FunctionParameter | Op::Variable | Op::Line | Op::NoLine | Op::ExtInst
            ) || inst.word == labels[0].word
        };
        let last = part
            .iter()
            .take_while(is_head)
            .enumerate()
            .filter(|(_, inst)| matches!(inst.op, Op::Label | Op::Variable))
            .last();
        let (head, rest) = part.split_at(last.map_or(0, |(index, _)| index + 1));
        let fresh = copy.words[BOUND];
        copy.words[BOUND] = fresh.saturating_add(1);
        head.iter().for_each(|inst| {
            if inst.op == Op::Label { copy.replace(Op::Label, &[fresh]) } else { copy.push(inst) }
        });
        copy.insert(Op::Unreachable, &[]);
        copy.insert(Op::Label, &[labels[0].id]);
        rest.iter().for_each(|inst| copy.push(inst));
    }
    run_validator(&copy.words).map_err(|error| {
        let clipped = |text: &str| String::from_iter(text.trim().chars().take(400));
        let Some(found) = error.diagnostic else { return (None, error.inner.to_string(), String::new()) };
        let inst = found.index.checked_sub(1).and_then(|index| copy.origins.get(index).copied());
        (inst.filter(|&index| index < insts.len()), clipped(&found.message), clipped(&found.notes))
    })
}

/// A line for each instruction, if the module is valid.
pub(super) fn disassemble(words: &[u32], insts: &[Instruction]) -> String {
    let mut copy = StandIn::new(words);
    insts.iter().for_each(|inst| copy.push(inst));
    let options =
        DisassembleOptions { color: false, comment: false, indent: false, ..DisassembleOptions::default() };
    let listing =
        spirv_tools::assembler::create(Some(TargetEnv::Universal_1_6)).disassemble(&copy.words, options);
    listing.ok().flatten().unwrap_or_default()
}

struct StandIn<'a> {
    original: &'a [u32],
    words: Vec<u32>,
    /// For each instruction, which of the original's it stands for.
    origins: Vec<usize>,
    copied: usize,
    names: FxHashSet<&'a [u32]>,
}

impl<'a> StandIn<'a> {
    fn new(original: &'a [u32]) -> Self {
        Self {
            original,
            words: original[..HEADER].to_vec(),
            origins: Vec::new(),
            copied: 0,
            names: FxHashSet::default(),
        }
    }

    /// A name that is used again gets its id after it, since the tools would try one suffix after another.
    fn push(&mut self, inst: &Instruction) {
        let operands = &self.original[inst.word..][1..(self.original[inst.word] >> 16) as usize];
        match (inst.op, operands) {
            (Op::Name, &[id, ref name @ ..]) if name.len() < 1 << 10 && !self.names.insert(name) => {
                let mut renamed = vec![id];
                Operand::from(format!("{}_{id}", string(name).0)).assemble_into(&mut renamed);
                self.replace(Op::Name, &renamed)
            }
            _ => self.replace(inst.op, operands),
        }
    }

    fn replace(&mut self, op: Op, operands: &[u32]) {
        self.insert(op, operands);
        self.copied += 1;
    }

    fn insert(&mut self, op: Op, operands: &[u32]) {
        self.origins.push(self.copied);
        self.words.push((operands.len() as u32 + 1) << 16 | op as u32);
        self.words.extend(operands);
    }
}
