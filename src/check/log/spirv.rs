//! Adds logging to a shader's own SPIR-V. Only calls are added, so its blocks stay just as the driver had them.

use std::collections::BTreeMap;

use rspirv::binary::Assemble;
use rspirv::dr::{self, Operand as Word};
use rspirv::grammar::{INSTRUCTION_TABLE, OperandKind, OperandQuantifier};
use rspirv::spirv::{self as spv, BuiltIn, Capability, Decoration, Op, StorageClass, Word as Id};
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_grammar::{Binding, Diagnostic, Scalar, Span, number};

use super::splice::{Splice, Variable};
use super::{
    ENTRY_BYTES, Instrumented, MAX_SCALARS, Operand, Plan, Point, Points, START_MARKER, Subject, slot,
};
use crate::check::Case;
use crate::import::spirv::binary::{self, Instruction};

pub(super) fn instrument(case: &Case, binding: Binding, plan: Plan) -> Result<Instrumented, Diagnostic> {
    let original = case.original.as_ref().expect("the run was of a shader's own SPIR-V");
    let insts = binary::decode(&original.words, &[])?;
    let first_function = insts.iter().position(|inst| inst.op == Op::Function).unwrap_or(insts.len());
    let (preamble, functions) = insts.split_at(first_function);
    let mut logger = Logger {
        splice: Splice::new(&original.words, preamble, case.module.export(case.kernel)),
        plan,
        spans: &original.spans,
        names: names(preamble),
        code: Vec::new(),
        points: Points::default(),
        known: FxHashMap::default(),
        writers: BTreeMap::new(),
        private_pointers: FxHashSet::default(),
    };
    for inst in &insts {
        logger.note_pointer(inst);
    }
    for function in functions.split_inclusive(|inst| inst.op == Op::FunctionEnd) {
        logger.function(function);
    }
    logger.add_writers(binding).expect("the functions that write the log are well formed");
    let words = logger.splice.finish(&logger.code);
    Ok(Instrumented { case: case.with_spirv(words)?, plan, points: logger.points })
}

fn names(preamble: &[Instruction]) -> FxHashMap<Id, String> {
    let named = preamble.iter().filter(|inst| inst.op == Op::Name);
    let names = named.map(|inst| (inst.operands[0], binary::string(&inst.operands[1..]).0));
    names.filter(|(_, name)| !name.is_empty()).collect()
}

struct Logger<'a> {
    splice: Splice<'a>,
    plan: Plan,
    spans: &'a FxHashMap<Id, Span>,
    names: FxHashMap<Id, String>,
    /// The module's functions so far, with the calls added.
    code: Vec<u32>,
    points: Points,
    /// The point of each value.
    known: FxHashMap<Id, usize>,
    /// The function that writes an entry of each type.
    writers: BTreeMap<Scalar, Id>,
    /// Pointers into memory that no other invocation has.
    private_pointers: FxHashSet<Id>,
}

/// A scalar or a vector, which may be inside a composite.
struct Part {
    path: Vec<u32>,
    ty: Id,
    scalar: Scalar,
    components: u32,
}

/// What all the functions that write entries share.
struct Variables {
    position: Variable,
    counter: Id,
    buffer: Id,
    buffer_class: StorageClass,
    /// The type of each member of an entry after its tag.
    members: Vec<Scalar>,
}

impl Logger<'_> {
    fn note_pointer(&mut self, inst: &Instruction) {
        let private = [StorageClass::Function, StorageClass::Private, StorageClass::Input];
        if let Some(ty) = self.splice.definition(inst.ty)
            && ty.op == Op::TypePointer
            && private.iter().any(|&class| ty.operands[0] == class as u32)
        {
            self.private_pointers.insert(inst.id);
        }
    }

    fn function(&mut self, insts: &[Instruction]) {
        let entry_function = self.splice.entry_function();
        let mut needs_start = insts.iter().any(|inst| inst.op == Op::Function && inst.id == entry_function);
        let mut waiting = Vec::new();
        for (index, block) in insts.chunk_by(|_, next| next.op != Op::Label).enumerate() {
            self.points.end_straight_line();
            // The first chunk has the parameters. They, and a block's phis, are logged where a call may first stand.
            let last_header =
                block.iter().rposition(|inst| matches!(inst.op, Op::Label | Op::Phi | Op::Variable));
            for (position, inst) in block.iter().enumerate() {
                if index > 0 && Some(position) > last_header {
                    if std::mem::take(&mut needs_start) {
                        self.start();
                    }
                    for earlier in waiting.drain(..) {
                        self.value(earlier);
                    }
                }
                self.code.extend(self.splice.words_of(inst));
                if inst.op == Op::FunctionCall {
                    self.points.end_straight_line();
                }
                if self.plan.subject == Subject::Values
                    && inst.ty != 0
                    && !matches!(inst.op, Op::Function | Op::Undef)
                {
                    waiting.push(inst);
                }
            }
        }
    }

    fn start(&mut self) {
        let span = self.span(self.splice.entry_function());
        let tag = self.points.add_start_marker(span);
        let marker = self.splice.number(START_MARKER);
        self.write(tag, Scalar::U32, marker);
        if self.plan.subject != Subject::Lanes {
            return;
        }
        self.splice.require(Capability::GroupNonUniform);
        let word = self.splice.numeric_type(Scalar::U32, 1);
        for built_in in [BuiltIn::SubgroupSize, BuiltIn::SubgroupId, BuiltIn::SubgroupLocalInvocationId] {
            let variable = self.splice.built_in(built_in, 1);
            let mut value = self.push(Op::Load, variable.ty, &[variable.id], &[]);
            if variable.ty != word {
                value = self.push(Op::Bitcast, word, &[value], &[]);
            }
            let tag = self.points.add_word(span, &format!("{built_in:?}"));
            self.write(tag, Scalar::U32, value);
        }
    }

    fn span(&self, id: Id) -> Span {
        self.spans.get(&id).copied().unwrap_or_default()
    }

    /// Logs an instruction's result.
    fn value(&mut self, inst: &Instruction) {
        let mut parts = Vec::new();
        if self.find_parts(inst.ty, &[], &mut parts).is_none() {
            let span = self.span(inst.id);
            self.points.omitted.get_or_insert(span);
            return;
        }
        if parts.is_empty() {
            return;
        }
        let point = self.point(inst, &parts);
        self.known.insert(inst.id, self.points.list.len());
        let mut tag = self.points.add(point);
        for part in parts {
            let logged = slot(part.scalar).ty;
            let scalar_type = self.splice.numeric_type(logged, 1);
            let widened = self.widen(inst.id, &part);
            for component in 0..part.components {
                let scalar = if part.components > 1 {
                    self.push(Op::CompositeExtract, scalar_type, &[widened], &[component])
                } else {
                    widened
                };
                self.write(tag, logged, scalar);
                tag += 1;
            }
        }
    }

    fn scalar_type(&self, ty: Id) -> Option<Scalar> {
        let inst = self.splice.definition(ty)?;
        match (inst.op, inst.operands) {
            (Op::TypeBool, _) => Some(Scalar::Bool),
            (Op::TypeInt, &[bits, sign]) => Some(Scalar::integer(bits, sign != 0)),
            (Op::TypeFloat, &[16]) => Some(Scalar::F16),
            (Op::TypeFloat, &[32]) => Some(Scalar::F32),
            (Op::TypeFloat, &[64]) => Some(Scalar::F64),
            _ => None,
        }
    }

    /// Appends the scalars and vectors in a type. Returns None if there are too many, or if specialization decides how many.
    fn find_parts(&self, ty: Id, path: &[u32], parts: &mut Vec<Part>) -> Option<()> {
        let inst = self.splice.definition(ty)?;
        let members = match (inst.op, inst.operands) {
            (Op::TypeStruct, members) => members.to_vec(),
            (Op::TypeMatrix, &[column, columns]) => vec![column; columns as usize],
            (Op::TypeArray, &[element, length]) => {
                let constant = self.splice.definition(length).filter(|length| length.op == Op::Constant)?;
                let length = constant.operands[0] as usize;
                if length > MAX_SCALARS {
                    return None;
                }
                vec![element; length]
            }
            _ => {
                let is_vector = inst.op == Op::TypeVector;
                let components = if is_vector { inst.operands[1] } else { 1 };
                if let Some(scalar) = self.scalar_type(if is_vector { inst.operands[0] } else { ty }) {
                    parts.push(Part { path: path.to_vec(), ty, scalar, components });
                }
                let scalars: u32 = parts.iter().map(|part| part.components).sum();
                return (scalars as usize <= MAX_SCALARS).then_some(());
            }
        };
        for (member, index) in members.into_iter().zip(0..) {
            self.find_parts(member, &[path, &[index]].concat(), parts)?;
        }
        Some(())
    }

    fn point(&self, inst: &Instruction, parts: &[Part]) -> Point {
        let extended =
            if inst.op == Op::ExtInst { spv::GlslStd450Op::from_u32(inst.operands[1]) } else { None };
        let op = extended.map_or_else(|| format!("Op{:?}", inst.op), |extended| format!("{extended:?}"));
        let mut name = self.names.get(&inst.id);
        let mut is_shared = ["OpGroup", "OpAtomic", "OpImageRead"].iter().any(|start| op.starts_with(start));
        if inst.op == Op::Load {
            name = name.or(self.names.get(&inst.operands[0]));
            is_shared = !self.private_pointers.contains(&inst.operands[0]);
        }
        Point {
            span: self.span(inst.id),
            op,
            name: name.cloned(),
            scalars: parts.iter().flat_map(|part| vec![part.scalar; part.components as usize]).collect(),
            operands: leading_ids(inst).iter().filter_map(|&id| self.operand(id)).collect(),
            is_shared,
        }
    }

    fn operand(&self, id: Id) -> Option<Operand> {
        if let Some(&point) = self.known.get(&id) {
            return Some(Operand::Point(point));
        }
        if let Some(constant) = self.splice.definition(id).filter(|inst| inst.op == Op::Constant) {
            let ty = self.scalar_type(constant.ty)?;
            let bits = constant.operands.iter().rev().fold(0, |high, &low| high << 32 | u64::from(low));
            return Some(Operand::Text(number::format(ty, bits & ty.mask())));
        }
        self.names.get(&id).map(|name| Operand::Text(format!("`{name}`")))
    }

    /// One part of a value, in the type that the log has for it. A vector is widened whole, because a module
    /// that only stores narrow numbers may not take one apart.
    fn widen(&mut self, whole: Id, part: &Part) -> Id {
        let value = if part.path.is_empty() {
            whole
        } else {
            self.push(Op::CompositeExtract, part.ty, &[whole], &part.path)
        };
        let logged = slot(part.scalar).ty;
        let wide = self.splice.numeric_type(logged, part.components);
        match part.scalar {
            scalar if scalar == logged => value,
            Scalar::Bool => {
                let [one, zero] = [1, 0].map(|number| self.splat(wide, part.components, number));
                self.push(Op::Select, wide, &[value, one, zero], &[])
            }
            scalar if scalar.bits() == logged.bits() => self.push(Op::Bitcast, wide, &[value], &[]),
            scalar if scalar.is_float() => self.push(Op::FConvert, wide, &[value], &[]),
            _ => self.push(Op::UConvert, wide, &[value], &[]),
        }
    }

    fn splat(&mut self, ty: Id, components: u32, number: u32) -> Id {
        let scalar = self.splice.number(number);
        if components > 1 {
            self.splice.builder.constant_composite(ty, vec![scalar; components as usize])
        } else {
            scalar
        }
    }

    /// Appends an instruction to the current block.
    fn push(&mut self, op: Op, ty: Id, ids: &[Id], literals: &[u32]) -> Id {
        let id = self.splice.builder.id();
        let operands =
            ids.iter().copied().map(Word::IdRef).chain(literals.iter().copied().map(Word::LiteralBit32));
        dr::Instruction::new(op, Some(ty), Some(id), operands.collect()).assemble_into(&mut self.code);
        id
    }

    fn write(&mut self, tag: u32, ty: Scalar, value: Id) {
        let writer = *self.writers.entry(ty).or_insert_with(|| self.splice.builder.id());
        let void = self.splice.builder.type_void();
        let tag = self.splice.number(tag);
        self.push(Op::FunctionCall, void, &[writer, tag, value], &[]);
    }

    fn add_writers(&mut self, binding: Binding) -> Result<(), dr::Error> {
        let variables = self.declare_variables(binding);
        for (ty, id) in self.writers.clone() {
            self.add_writer(id, ty, &variables)?;
        }
        Ok(())
    }

    fn declare_variables(&mut self, binding: Binding) -> Variables {
        let mut members = Vec::from_iter(self.writers.keys().map(|&ty| stored_type(ty)));
        members.sort_by_key(|&ty| slot(ty).offset);
        members.dedup();

        let splice = &mut self.splice;
        let word = splice.numeric_type(Scalar::U32, 1);
        let mut member_types = vec![word];
        member_types.extend(members.iter().map(|&ty| splice.numeric_type(ty, 1)));
        let entry = splice.distinct_type(Op::TypeStruct, &member_types);
        let entries = splice.distinct_type(Op::TypeRuntimeArray, &[entry]);
        let block = splice.distinct_type(Op::TypeStruct, &[entries]);
        let has_storage_buffers = splice.builder.version() >= Some((1, 3));
        let buffer_class =
            if has_storage_buffers { StorageClass::StorageBuffer } else { StorageClass::Uniform };
        let buffer = splice.global(buffer_class, block, None);

        let b = &mut splice.builder;
        b.member_decorate(entry, 0, Decoration::Offset, [0u32.into()]);
        for (&ty, member) in members.iter().zip(1..) {
            b.member_decorate(entry, member, Decoration::Offset, [(slot(ty).offset as u32).into()]);
        }
        b.decorate(entries, Decoration::ArrayStride, [(ENTRY_BYTES as u32).into()]);
        b.member_decorate(block, 0, Decoration::Offset, [0u32.into()]);
        b.decorate(block, if has_storage_buffers { Decoration::Block } else { Decoration::BufferBlock }, []);
        b.decorate(buffer, Decoration::DescriptorSet, [binding.set.into()]);
        b.decorate(buffer, Decoration::Binding, [binding.index.into()]);

        let zero = splice.number(0);
        let counter = splice.global(StorageClass::Private, word, Some(zero));
        let position = splice.built_in(BuiltIn::GlobalInvocationId, 3);
        Variables { position, counter, buffer, buffer_class, members }
    }

    /// Adds a function that takes a tag and a value, and writes an entry if its invocation is one of those watched.
    fn add_writer(&mut self, id: Id, ty: Scalar, variables: &Variables) -> Result<(), dr::Error> {
        let plan = self.plan;
        let splice = &mut self.splice;
        let member = variables.members.iter().position(|&member| member == stored_type(ty));
        let member = splice.number(1 + member.expect("an entry has a member for each writer") as u32);
        let [zero, one, capacity, last] = [0, 1, plan.capacity, plan.capacity - 1].map(|n| splice.number(n));
        let origin = plan.origin.map(|n| splice.number(n));
        let extent = plan.extent.map(|n| splice.number(n));
        let [word, given, stored] = [Scalar::U32, ty, stored_type(ty)].map(|ty| splice.numeric_type(ty, 1));
        let three_words = splice.numeric_type(Scalar::U32, 3);

        let b = &mut splice.builder;
        let boolean = b.type_bool();
        let void = b.type_void();
        let signature = b.type_function(void, [word, given]);
        let [tag_pointer, value_pointer] =
            [word, stored].map(|ty| b.type_pointer(None, variables.buffer_class, ty));
        let mut is_watched = b.constant_true(boolean);
        b.begin_function(void, Some(id), spv::FunctionControl::NONE, signature)?;
        let tag = b.function_parameter(word)?;
        let mut value = b.function_parameter(given)?;

        b.begin_block(None)?;
        let mut position = b.load(variables.position.ty, None, variables.position.id, None, [])?;
        if variables.position.ty != three_words {
            position = b.bitcast(three_words, None, position)?;
        }
        let mut lane = zero;
        for axis in (0..3).rev() {
            let id = b.composite_extract(word, None, position, [axis as u32])?;
            let place = b.i_sub(word, None, id, origin[axis])?;
            let is_inside = b.u_less_than(boolean, None, place, extent[axis])?;
            let before = b.i_mul(word, None, lane, extent[axis])?;
            is_watched = b.logical_and(boolean, None, is_watched, is_inside)?;
            lane = b.i_add(word, None, before, place)?;
        }
        let then = b.id();
        let merge = b.id();
        b.selection_merge(merge, spv::SelectionControl::NONE)?;
        b.branch_conditional(is_watched, then, merge, [])?;

        b.begin_block(Some(then))?;
        let count = b.load(word, None, variables.counter, None, [])?;
        let has_room = b.u_less_than(boolean, None, count, last)?;
        let increment = b.select(word, None, has_room, one, zero)?;
        let next = b.i_add(word, None, count, increment)?;
        b.store(variables.counter, next, None, [])?;
        let first = b.i_mul(word, None, lane, capacity)?;
        let entry = b.i_add(word, None, first, count)?;
        let tag_place = b.access_chain(tag_pointer, None, variables.buffer, [zero, entry, zero])?;
        b.store(tag_place, tag, None, [])?;
        if given != stored {
            value = b.bitcast(stored, None, value)?;
        }
        let value_place = b.access_chain(value_pointer, None, variables.buffer, [zero, entry, member])?;
        b.store(value_place, value, None, [])?;
        b.branch(merge)?;

        b.begin_block(Some(merge))?;
        b.ret()?;
        b.end_function()
    }
}

/// An f32 and a u32 share one member of an entry.
fn stored_type(ty: Scalar) -> Scalar {
    if ty == Scalar::F32 { Scalar::U32 } else { ty }
}

/// The ids that an instruction takes, up to its first literal.
fn leading_ids<'a>(inst: &Instruction<'a>) -> &'a [Id] {
    if inst.op == Op::ExtInst {
        return &inst.operands[2..];
    }
    let mut count = 0;
    for operand in INSTRUCTION_TABLE.get(inst.op).operands {
        match operand.kind {
            OperandKind::IdResultType | OperandKind::IdResult => {}
            OperandKind::IdRef | OperandKind::PairIdRefIdRef
                if operand.quantifier != OperandQuantifier::One =>
            {
                return inst.operands;
            }
            OperandKind::IdRef | OperandKind::IdScope | OperandKind::IdMemorySemantics => count += 1,
            _ => break,
        }
    }
    &inst.operands[..count]
}
