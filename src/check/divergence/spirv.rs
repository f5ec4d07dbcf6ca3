//! Has a shader's own SPIR-V log its values. Only calls are added, so its blocks stay just as the driver had them.

use std::collections::BTreeMap;

use rspirv::binary::Assemble;
use rspirv::dr::{self, Instruction, Operand as Word};
use rspirv::spirv::{self as spv, BuiltIn, Decoration, Op, StorageClass, Word as Id};
use rustc_hash::FxHashMap;
use sxir_grammar::{Diagnostic, Scalar, Span, number};

use super::{ENTRY_BYTES, Log, Operand, Point, slot, tag};
use crate::check::Case;

pub(super) fn instrument(case: &Case, log: Log) -> Result<(Case, Vec<Point>), Diagnostic> {
    let original = case.original.as_ref().expect("the run was of a shader's own SPIR-V");
    let mut module = dr::load_words(&original.words).map_err(|error| Diagnostic::new(error.to_string()))?;
    let name = case.module.export(case.kernel);
    module.entry_points.retain(|entry| {
        entry.operands[0] == spv::ExecutionModel::GLCompute.into() && entry.operands[2] == name.into()
    });
    let entry = module.entry_points.first().map(|entry| entry.operands[1].clone());
    module.execution_modes.retain(|mode| Some(&mode.operands[0]) == entry.as_ref());

    let (mut functions, definitions) =
        (std::mem::take(&mut module.functions), index(&module.types_global_values));
    let names = module.debug_names.iter().filter_map(|inst| match &inst.operands[..] {
        [Word::IdRef(id), Word::LiteralString(name)] if !name.is_empty() => Some((*id, name.clone())),
        _ => None,
    });
    let (names, (points, known, loggers, shared)) = (names.collect(), Default::default());
    let mut logger = Logger {
        b: dr::Builder::new_from_module(module),
        spans: &original.spans,
        definitions,
        names,
        points,
        known,
        loggers,
        shared,
    };
    functions.iter_mut().for_each(|function| logger.function(function));
    let (module, points) =
        logger.finish(functions, log).map_err(|error| Diagnostic::new(error.to_string()))?;

    Ok((case.with_spirv(module.assemble())?, points))
}

fn index(insts: &[Instruction]) -> FxHashMap<Id, Instruction> {
    insts.iter().filter_map(|inst| Some((inst.result_id?, inst.clone()))).collect()
}

struct Logger<'a> {
    b: dr::Builder,
    spans: &'a FxHashMap<Id, Span>,
    /// The types, constants and globals.
    definitions: FxHashMap<Id, Instruction>,
    names: FxHashMap<Id, String>,
    points: Vec<Point>,
    known: FxHashMap<Id, usize>,
    /// The function that logs each type.
    loggers: BTreeMap<Scalar, Id>,
    /// Whether each pointer so far is into memory that other invocations have too.
    shared: FxHashMap<Id, bool>,
}

impl Logger<'_> {
    /// A block's variables and phis must come first, so what they give is logged after the last of them.
    fn function(&mut self, function: &mut dr::Function) {
        let mut waiting = function.parameters.clone();
        for block in &mut function.blocks {
            let old = std::mem::take(&mut block.instructions);
            let head = old
                .iter()
                .rposition(|inst| matches!(inst.class.opcode, Op::Phi | Op::Variable))
                .map_or(0, |last| last + 1);
            for (position, inst) in old.into_iter().enumerate() {
                if position >= head {
                    std::mem::take(&mut waiting)
                        .iter()
                        .for_each(|earlier| self.value(earlier, &mut block.instructions));
                }
                waiting.push(inst.clone());
                block.instructions.push(inst);
            }
        }
    }

    /// A scalar type, and how many there are to a column and how many columns.
    fn numeric(&self, ty: Id) -> Option<(Scalar, u32, u32)> {
        let inst = self.definitions.get(&ty)?;
        Some(match (inst.class.opcode, &inst.operands[..]) {
            (Op::TypeBool, _) => (Scalar::Bool, 1, 1),
            (Op::TypeInt, &[Word::LiteralBit32(bits), Word::LiteralBit32(sign)]) => {
                (Scalar::integer(bits, sign != 0), 1, 1)
            }
            (Op::TypeFloat, &[Word::LiteralBit32(bits), ..]) => {
                ([Scalar::F16, Scalar::F32, Scalar::F64][bits as usize / 32], 1, 1)
            }
            (Op::TypeVector, &[Word::IdRef(scalar), Word::LiteralBit32(count)]) => {
                (self.numeric(scalar)?.0, count, 1)
            }
            (Op::TypeMatrix, &[Word::IdRef(column), Word::LiteralBit32(count)]) => {
                self.numeric(column).map(|(ty, rows, _)| (ty, rows, count))?
            }
            _ => return None,
        })
    }

    fn ty(&mut self, scalar: Scalar, count: u32) -> Id {
        let ty = if scalar.is_float() {
            self.b.type_float(scalar.bits(), None)
        } else {
            self.b.type_int(scalar.bits(), 0)
        };
        if count > 1 { self.b.type_vector(ty, count) } else { ty }
    }

    fn number(&mut self, number: u32) -> Id {
        let ty = self.ty(Scalar::U32, 1);
        self.b.constant_bit32(ty, number)
    }

    fn operand(&self, id: Id) -> Option<Operand> {
        let constant =
            self.definitions.get(&id).filter(|inst| inst.class.opcode == Op::Constant).and_then(|inst| {
                let bits = if let Word::LiteralBit32(bits) = inst.operands[0] {
                    bits.into()
                } else {
                    inst.operands[0].unwrap_literal_bit64()
                };
                self.numeric(inst.result_type?).map(|(ty, ..)| number::format(ty, bits & ty.mask()))
            });
        let text = constant.or_else(|| self.names.get(&id).map(|name| format!("`{name}`")));
        self.known.get(&id).map(|&point| Operand::Point(point)).or(text.map(Operand::Text))
    }

    fn value(&mut self, inst: &Instruction, out: &mut Vec<Instruction>) {
        let (Some(id), Some(whole), op) = (inst.result_id, inst.result_type, inst.class.opcode) else {
            return;
        };
        let ids = Vec::from_iter(
            inst.operands
                .iter()
                .filter_map(|operand| if let Word::IdRef(id) = *operand { Some(id) } else { None }),
        );
        if let Some(&Word::StorageClass(class)) =
            self.definitions.get(&whole).and_then(|ty| ty.operands.first())
        {
            self.shared.insert(
                id,
                !matches!(class, StorageClass::Function | StorageClass::Private | StorageClass::Input),
            );
        }
        let Some((ty, rows, columns)) = self.numeric(whole).filter(|_| op != Op::Undef) else { return };
        let loaded = ids.first().filter(|_| op == Op::Load);
        let is_shared = |pointer: &Id| self.shared.get(pointer).copied().unwrap_or(true);
        let extended = inst.operands.iter().find_map(|operand| match *operand {
            Word::LiteralExtInstInteger(number) => spv::GlslStd450Op::from_u32(number),
            _ => None,
        });
        let name = extended.map_or_else(|| format!("Op{op:?}"), |extended| format!("{extended:?}"));
        let point = Point {
            span: self.spans.get(&id).copied().unwrap_or_default(),
            name: self.names.get(&id).or_else(|| self.names.get(loaded?)).cloned(),
            ty,
            scalars: rows * columns,
            operands: ids.iter().filter_map(|&id| self.operand(id)).collect(),
            listens: loaded.is_some_and(is_shared)
                || ["OpGroup", "OpAtomic", "OpImageRead"].iter().any(|start| name.starts_with(start)),
            op: name,
        };
        let (logged, void) = (slot(ty).0, self.b.type_void());
        let logger = *self.loggers.entry(logged).or_insert_with(|| self.b.id());
        let mut push = |b: &mut dr::Builder, op: Op, ty: Id, operands: Vec<Word>| {
            let id = b.id();
            out.push(Instruction::new(op, Some(ty), Some(id), operands));
            Word::IdRef(id)
        };
        for column in 0..columns {
            let mut value = Word::IdRef(id);
            if columns > 1 {
                let column_ty = self.ty(ty, rows);
                value = push(&mut self.b, Op::CompositeExtract, column_ty, vec![value, column.into()]);
            }
            // A narrow number may be in a module that can do nothing with it but widen it.
            let (wide, scalar_ty) = (self.ty(logged, rows), self.ty(logged, 1));
            value = match ty {
                _ if ty == logged => value,
                Scalar::Bool => {
                    let [one, zero] = [1, 0].map(|number| self.number(number));
                    let arms = [one, zero].map(|arm| {
                        if rows > 1 { self.b.constant_composite(wide, vec![arm; rows as usize]) } else { arm }
                    });
                    push(
                        &mut self.b,
                        Op::Select,
                        wide,
                        vec![value, Word::IdRef(arms[0]), Word::IdRef(arms[1])],
                    )
                }
                _ if ty.bits() == logged.bits() => push(&mut self.b, Op::Bitcast, wide, vec![value]),
                _ => push(
                    &mut self.b,
                    if ty.is_float() { Op::FConvert } else { Op::UConvert },
                    wide,
                    vec![value],
                ),
            };
            for row in 0..rows {
                let scalar = if rows > 1 {
                    push(&mut self.b, Op::CompositeExtract, scalar_ty, vec![value.clone(), row.into()])
                } else {
                    value.clone()
                };
                let tag = self.number(tag(self.points.len(), column * rows + row));
                push(
                    &mut self.b,
                    Op::FunctionCall,
                    void,
                    vec![Word::IdRef(logger), Word::IdRef(tag), scalar],
                );
            }
        }
        self.known.insert(id, self.points.len());
        self.points.push(point);
    }

    fn global(&mut self, class: StorageClass, pointee: Id, initial: Option<Id>) -> Id {
        let ty = self.b.type_pointer(None, class, pointee);
        let id = self.b.variable(ty, None, class, initial);
        self.add_to_interface(id, class);
        id
    }

    /// Before SPIR-V 1.4, an entry point lists only its inputs and outputs.
    fn add_to_interface(&mut self, id: Id, class: StorageClass) {
        let is_listed = class == StorageClass::Input || self.b.version() >= Some((1, 4));
        for entry in self
            .b
            .module_mut()
            .entry_points
            .iter_mut()
            .filter(|entry| is_listed && !entry.operands.contains(&Word::IdRef(id)))
        {
            entry.operands.push(Word::IdRef(id));
        }
    }

    /// The variable for `GlobalInvocationId`, and its type.
    fn position(&mut self) -> (Id, Id) {
        let marked = Word::BuiltIn(BuiltIn::GlobalInvocationId);
        let own = self
            .b
            .module_ref()
            .annotations
            .iter()
            .find(|inst| inst.class.opcode == Op::Decorate && inst.operands.contains(&marked));
        if let Some(id) = own.map(|inst| inst.operands[0].unwrap_id_ref()) {
            self.add_to_interface(id, StorageClass::Input);
            let pointer = self.definitions[&id].result_type.expect("a variable has a type");
            return (id, self.definitions[&pointer].operands[1].unwrap_id_ref());
        }
        let ty = self.ty(Scalar::U32, 3);
        let id = self.global(StorageClass::Input, ty, None);
        self.b.decorate(id, Decoration::BuiltIn, [marked]);
        (id, ty)
    }

    /// The log's variable and class. An entry has a tag, and then a member for each of `members`.
    fn buffer(&mut self, log: Log, members: &[Scalar]) -> (Id, StorageClass) {
        let fresh = |b: &mut dr::Builder, op: Op, parts: Vec<Id>| {
            let id = b.id();
            b.module_mut().types_global_values.push(Instruction::new(
                op,
                None,
                Some(id),
                parts.into_iter().map(Word::IdRef).collect(),
            ));
            id
        };
        let fields = Vec::from_iter([(Scalar::U32, 0)].into_iter().chain(members.iter().map(|&ty| slot(ty))));
        let types = fields.iter().map(|&(ty, _)| self.ty(ty, 1)).collect();
        let entry = fresh(&mut self.b, Op::TypeStruct, types);
        fields.iter().zip(0..).for_each(|(&(_, offset), member)| {
            self.b.member_decorate(entry, member, Decoration::Offset, [(offset as u32).into()])
        });
        let entries = fresh(&mut self.b, Op::TypeRuntimeArray, vec![entry]);
        let block = fresh(&mut self.b, Op::TypeStruct, vec![entries]);
        let (class, kind) = match self.b.version() >= Some((1, 3)) {
            true => (StorageClass::StorageBuffer, Decoration::Block),
            false => (StorageClass::Uniform, Decoration::BufferBlock),
        };
        let id = self.global(class, block, None);
        self.b.decorate(entries, Decoration::ArrayStride, [(ENTRY_BYTES as u32).into()]);
        self.b.member_decorate(block, 0, Decoration::Offset, [0u32.into()]);
        self.b.decorate(block, kind, []);
        self.b.decorate(id, Decoration::DescriptorSet, [log.binding.set.into()]);
        self.b.decorate(id, Decoration::Binding, [log.binding.index.into()]);
        (id, class)
    }

    /// Adds the functions that do the logging.
    fn finish(
        mut self,
        functions: Vec<dr::Function>,
        log: Log,
    ) -> Result<(dr::Module, Vec<Point>), dr::Error> {
        let as_stored = |ty: Scalar| if ty == Scalar::F32 { Scalar::U32 } else { ty };
        let mut members = Vec::from_iter(self.loggers.keys().map(|&ty| as_stored(ty)));
        members.sort_by_key(|&ty| slot(ty).1);
        members.dedup();
        let (word, words, boolean, void, zero) = (
            self.ty(Scalar::U32, 1),
            self.ty(Scalar::U32, 3),
            self.b.type_bool(),
            self.b.type_void(),
            self.number(0),
        );
        let ((position, position_ty), (buffer, class), counter) = (
            self.position(),
            self.buffer(log, &members),
            self.global(StorageClass::Private, word, Some(zero)),
        );
        for (ty, id) in self.loggers.clone() {
            let (given, stored) = (self.ty(ty, 1), self.ty(as_stored(ty), 1));
            let member =
                1 + members.iter().position(|&own| own == as_stored(ty)).expect("it has a member") as u32;
            let [one, member, capacity, last] =
                [1, member, log.capacity, log.capacity - 1].map(|number| self.number(number));
            let axes = [2, 1, 0]
                .map(|axis| (axis as u32, self.number(log.origin[axis]), self.number(log.extent[axis])));
            let b = &mut self.b;
            let (signature, mut is_watched, pointers) = (
                b.type_function(void, [word, given]),
                b.constant_true(boolean),
                [word, stored].map(|ty| b.type_pointer(None, class, ty)),
            );
            b.begin_function(void, Some(id), spv::FunctionControl::NONE, signature)?;
            let (tag, mut value, mut lane, [then, merge]) =
                (b.function_parameter(word)?, b.function_parameter(given)?, zero, [b.id(), b.id()]);
            b.begin_block(None)?;
            let mut ids = b.load(position_ty, None, position, None, [])?;
            ids = if position_ty == words { ids } else { b.bitcast(words, None, ids)? };
            for (axis, origin, extent) in axes {
                let id = b.composite_extract(word, None, ids, [axis])?;
                let (place, before) = (b.i_sub(word, None, id, origin)?, b.i_mul(word, None, lane, extent)?);
                let is_inside = b.u_less_than(boolean, None, place, extent)?;
                (is_watched, lane) = (
                    b.logical_and(boolean, None, is_watched, is_inside)?,
                    b.i_add(word, None, before, place)?,
                );
            }
            b.selection_merge(merge, spv::SelectionControl::NONE)?;
            b.branch_conditional(is_watched, then, merge, [])?;
            b.begin_block(Some(then))?;
            let (count, first) =
                (b.load(word, None, counter, None, [])?, b.i_mul(word, None, lane, capacity)?);
            let (next, has_room, entry) = (
                b.i_add(word, None, count, one)?,
                b.u_less_than(boolean, None, count, last)?,
                b.i_add(word, None, first, count)?,
            );
            let next = b.select(word, None, has_room, next, last)?;
            b.store(counter, next, None, [])?;
            value = if given == stored { value } else { b.bitcast(stored, None, value)? };
            for (pointer, (member, value)) in pointers.into_iter().zip([(zero, tag), (member, value)]) {
                let place = b.access_chain(pointer, None, buffer, [zero, entry, member])?;
                b.store(place, value, None, [])?;
            }
            b.branch(merge)?;
            b.begin_block(Some(merge))?;
            b.ret()?;
            b.end_function()?;
        }
        self.b.module_mut().functions.extend(functions);
        Ok((self.b.module(), self.points))
    }
}
