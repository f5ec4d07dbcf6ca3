//! Adds declarations and functions to a valid SPIR-V module, whose own instructions stay the words that they were.
//!
//! rspirv builds only what is new, because its parser rejects some valid modules.

use rspirv::binary::Assemble;
use rspirv::dr::{self, Operand};
use rspirv::spirv::{BuiltIn, Capability, Decoration, ExecutionModel, Op, StorageClass, Word as Id};
use rustc_hash::FxHashMap;
use sxir_grammar::Scalar;

use crate::import::spirv::binary::{self, HEADER, Instruction};

pub(super) struct Splice<'a> {
    /// Holds what is new, and copies of the module's types that must not be declared twice.
    pub builder: dr::Builder,
    copied_types: usize,
    words: &'a [u32],
    /// The instructions before the first function.
    preamble: &'a [Instruction<'a>],
    definitions: FxHashMap<Id, &'a Instruction<'a>>,
    /// The only entry point that is kept.
    entry_point: &'a Instruction<'a>,
    /// The variables that the entry point must list.
    interface: Vec<Id>,
    numbers: FxHashMap<u32, Id>,
}

/// A global variable, and the type of what it holds.
#[derive(Clone, Copy)]
pub(super) struct Variable {
    pub id: Id,
    pub ty: Id,
}

impl<'a> Splice<'a> {
    pub fn new(words: &'a [u32], preamble: &'a [Instruction<'a>], kernel: &str) -> Self {
        let is_kernel = |inst: &&Instruction| {
            inst.op == Op::EntryPoint
                && inst.operands[0] == ExecutionModel::GLCompute as u32
                && binary::string(&inst.operands[2..]).0 == kernel
        };
        let entry_point = preamble.iter().find(is_kernel).expect("the kernel was imported from this module");
        let mut module = dr::Module::new();
        module.header = Some(dr::ModuleHeader { version: words[1], ..dr::ModuleHeader::new(words[3]) });
        module.types_global_values = preamble.iter().filter_map(unique_type).collect();
        Self {
            copied_types: module.types_global_values.len(),
            builder: dr::Builder::new_from_module(module),
            words,
            preamble,
            definitions: preamble.iter().filter(|inst| inst.id != 0).map(|inst| (inst.id, inst)).collect(),
            entry_point,
            interface: binary::string(&entry_point.operands[2..]).1.to_vec(),
            numbers: FxHashMap::default(),
        }
    }

    pub fn entry_function(&self) -> Id {
        self.entry_point.operands[1]
    }

    /// One of the module's own types, constants or globals.
    pub fn definition(&self, id: Id) -> Option<&'a Instruction<'a>> {
        self.definitions.get(&id).copied()
    }

    /// All the words of one of the module's own instructions.
    pub fn words_of(&self, inst: &Instruction) -> &'a [u32] {
        let length = (self.words[inst.word] >> 16) as usize;
        &self.words[inst.word..inst.word + length]
    }

    /// The type of a float or an unsigned integer, or of a vector of them.
    pub fn numeric_type(&mut self, scalar: Scalar, components: u32) -> Id {
        let ty = if scalar.is_float() {
            self.builder.type_float(scalar.bits(), None)
        } else {
            self.builder.type_int(scalar.bits(), 0)
        };
        if components > 1 { self.builder.type_vector(ty, components) } else { ty }
    }

    /// A u32 constant.
    pub fn number(&mut self, number: u32) -> Id {
        let ty = self.numeric_type(Scalar::U32, 1);
        *self.numbers.entry(number).or_insert_with(|| self.builder.constant_bit32(ty, number))
    }

    /// A type that is distinct from any other with the same parts, so that it can be decorated.
    pub fn distinct_type(&mut self, op: Op, parts: &[Id]) -> Id {
        let id = self.builder.id();
        let operands = parts.iter().copied().map(Operand::IdRef).collect();
        self.builder.module_mut().types_global_values.push(dr::Instruction::new(
            op,
            None,
            Some(id),
            operands,
        ));
        id
    }

    pub fn global(&mut self, class: StorageClass, ty: Id, initial: Option<Id>) -> Id {
        let pointer = self.builder.type_pointer(None, class, ty);
        let id = self.builder.variable(pointer, None, class, initial);
        self.add_to_interface(id, class);
        id
    }

    /// The module's own variable for a built-in input, or else a new one with so many u32 components.
    pub fn built_in(&mut self, built_in: BuiltIn, components: u32) -> Variable {
        let decoration = [Decoration::BuiltIn as u32, built_in as u32];
        let mut decorations = self.preamble.iter().filter(|inst| inst.op == Op::Decorate);
        let is_listed = |inst: &&Instruction| self.interface.contains(&inst.operands[0]);
        if let Some(inst) = decorations.find(|inst| inst.operands[1..] == decoration && is_listed(inst)) {
            let id = inst.operands[0];
            let pointer = self.definitions[&id].ty;
            return Variable { id, ty: self.definitions[&pointer].operands[1] };
        }
        let ty = self.numeric_type(Scalar::U32, components);
        let id = self.global(StorageClass::Input, ty, None);
        self.builder.decorate(id, Decoration::BuiltIn, [Operand::BuiltIn(built_in)]);
        Variable { id, ty }
    }

    pub fn require(&mut self, capability: Capability) {
        let declares = |inst: &Instruction| inst.op == Op::Capability && inst.operands == [capability as u32];
        if !self.preamble.iter().any(declares) {
            self.builder.capability(capability);
        }
    }

    /// Before SPIR-V 1.4, an entry point lists only its inputs and outputs.
    fn add_to_interface(&mut self, id: Id, class: StorageClass) {
        if class == StorageClass::Input || self.builder.version() >= Some((1, 4)) {
            self.interface.push(id);
        }
    }

    /// The whole module, with `code` in the place of its own functions.
    pub fn finish(mut self, code: &[u32]) -> Vec<u32> {
        let mut words = self.words[..HEADER].to_vec();
        words[3] = self.builder.id();
        let added = self.builder.module_ref();
        words.extend(added.capabilities.iter().flat_map(Assemble::assemble));
        let mut annotations = Some(&added.annotations);
        for inst in self.preamble {
            let is_past_debug_section = inst.op.is_annotation() || inst.op.is_type();
            if is_past_debug_section && let Some(annotations) = annotations.take() {
                words.extend(annotations.iter().flat_map(Assemble::assemble));
            }
            match inst.op {
                Op::EntryPoint if inst.word == self.entry_point.word => words.extend(self.new_entry_point()),
                Op::EntryPoint => {}
                Op::ExecutionMode | Op::ExecutionModeId if inst.operands[0] != self.entry_function() => {}
                _ => words.extend(self.words_of(inst)),
            }
        }
        words.extend(added.types_global_values[self.copied_types..].iter().flat_map(Assemble::assemble));
        words.extend(code);
        words.extend(added.functions.iter().flat_map(Assemble::assemble));
        words
    }

    fn new_entry_point(&self) -> Vec<u32> {
        let name = binary::string(&self.entry_point.operands[2..]).0;
        let mut operands =
            vec![ExecutionModel::GLCompute.into(), Operand::IdRef(self.entry_function()), name.into()];
        operands.extend(self.interface.iter().copied().map(Operand::IdRef));
        dr::Instruction::new(Op::EntryPoint, None, None, operands).assemble()
    }
}

/// A copy of a type that SPIR-V allows to be declared only once, if the logging could need it.
fn unique_type(inst: &Instruction) -> Option<dr::Instruction> {
    let words = inst.operands.iter().copied();
    let operands = match inst.op {
        Op::TypeVoid | Op::TypeBool | Op::TypeInt | Op::TypeFloat => {
            words.map(Operand::LiteralBit32).collect()
        }
        Op::TypeVector => vec![Operand::IdRef(inst.operands[0]), Operand::LiteralBit32(inst.operands[1])],
        Op::TypeFunction => words.map(Operand::IdRef).collect(),
        _ => return None,
    };
    Some(dr::Instruction::new(inst.op, None, Some(inst.id), operands))
}
