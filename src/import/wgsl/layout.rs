//! Takes the explicit layout off the types of workgroup memory.
//!
//! naga gives every array an `ArrayStride` and every member an `Offset`. Vulkan forbids those in workgroup memory
//! (VUID-StandaloneSpirv-None-10684), but requires them in buffers, and one type may be used in both. So workgroup memory gets
//! plain twins of its types, and a composite that is loaded or stored whole is converted member by member.

use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{Op, StorageClass, Word as Id};
use rustc_hash::FxHashMap;

use super::id_operand;

pub(super) fn remove_from_workgroup_memory(module: &mut dr::Module) {
    let header = module.header.as_mut().expect("a module that was loaded has a header");
    let mut twins = Twins { next_id: header.bound, ..Twins::default() };
    for inst in std::mem::take(&mut module.types_global_values) {
        twins.declare(inst);
    }
    for function in &mut module.functions {
        for parameter in &function.parameters {
            twins.note_pointer(parameter);
        }
        for block in &mut function.blocks {
            for inst in std::mem::take(&mut block.instructions) {
                twins.rewrite(inst, &mut block.instructions);
            }
        }
    }
    header.bound = twins.next_id;
    module.types_global_values = twins.globals;
    copy_names(&mut module.debug_names, &twins.plain);
}

/// Gives each twin the names of its original type and of that type's members.
fn copy_names(names: &mut Vec<Instruction>, plain: &FxHashMap<Id, Id>) {
    for mut name in names.clone() {
        if let Some(&twin) = id_operand(&name, 0).and_then(|named| plain.get(&named)) {
            name.operands[0] = Operand::IdRef(twin);
            names.push(name);
        }
    }
}

#[derive(Default)]
struct Twins {
    next_id: Id,
    /// The module's types, constants and global variables so far, and the position of each by its id.
    globals: Vec<Instruction>,
    positions: FxHashMap<Id, usize>,
    /// The twin of each array or struct type that is in workgroup memory.
    plain: FxHashMap<Id, Id>,
    /// For each pointer type that now points to a twin, and each value of such a type: the type that it pointed to before.
    pointees: FxHashMap<Id, Id>,
}

#[derive(Clone, Copy)]
enum Direction {
    ToPlain,
    FromPlain,
}

impl Twins {
    /// Adds a type, a constant or a global variable, after whatever twins it needs.
    fn declare(&mut self, mut inst: Instruction) {
        let is_workgroup = inst.operands.first() == Some(&Operand::StorageClass(StorageClass::Workgroup));
        match (inst.class.opcode, inst.result_id, id_operand(&inst, 1)) {
            (Op::TypePointer, Some(id), Some(pointee)) if is_workgroup && self.has_layout(pointee) => {
                inst.operands[1] = Operand::IdRef(self.twin(pointee));
                self.pointees.insert(id, pointee);
            }
            // The only initializer that workgroup memory can have is null.
            (Op::Variable, _, Some(_)) if is_workgroup => {
                if let Some(pointee) = inst.result_type.and_then(|ty| self.pointees.get(&ty)) {
                    let ty = self.plain[pointee];
                    let null = self.fresh_id();
                    self.push_global(Instruction::new(Op::ConstantNull, Some(ty), Some(null), Vec::new()));
                    inst.operands[1] = Operand::IdRef(null);
                }
            }
            _ => {}
        }
        self.note_pointer(&inst);
        self.push_global(inst);
    }

    fn push_global(&mut self, inst: Instruction) {
        if let Some(id) = inst.result_id {
            self.positions.insert(id, self.globals.len());
        }
        self.globals.push(inst);
    }

    fn note_pointer(&mut self, inst: &Instruction) {
        if let (Some(ty), Some(id)) = (inst.result_type, inst.result_id)
            && let Some(&pointee) = self.pointees.get(&ty)
        {
            self.pointees.insert(id, pointee);
        }
    }

    fn definition(&self, id: Id) -> &Instruction {
        &self.globals[self.positions[&id]]
    }

    fn has_layout(&self, ty: Id) -> bool {
        matches!(self.definition(ty).class.opcode, Op::TypeArray | Op::TypeStruct)
    }

    /// Declares the twin of a type, unless it has one or needs none.
    fn twin(&mut self, ty: Id) -> Id {
        if !self.has_layout(ty) {
            return ty;
        }
        if let Some(&twin) = self.plain.get(&ty) {
            return twin;
        }
        let mut definition = self.definition(ty).clone();
        // An array's length is an operand too. As it is no array or struct, it stays.
        for operand in &mut definition.operands {
            *operand = Operand::IdRef(self.twin(operand.unwrap_id_ref()));
        }
        let twin = self.fresh_id();
        definition.result_id = Some(twin);
        self.push_global(definition);
        self.plain.insert(ty, twin);
        twin
    }

    /// Appends an instruction of a function to `code`, with any conversion that it needs.
    fn rewrite(&mut self, mut inst: Instruction, code: &mut Vec<Instruction>) {
        self.note_pointer(&inst);
        let pointee = id_operand(&inst, 0).and_then(|pointer| self.pointees.get(&pointer).copied());
        match (inst.class.opcode, pointee) {
            (Op::Load, Some(ty)) => {
                let loaded = self.fresh_id();
                let result = inst.result_id.replace(loaded);
                inst.result_type = Some(self.plain[&ty]);
                code.push(inst);
                self.convert(loaded, ty, Direction::FromPlain, code);
                code.last_mut().expect("the conversion ends with the whole value").result_id = result;
            }
            (Op::Store, Some(ty)) => {
                let converted = self.convert(inst.operands[1].unwrap_id_ref(), ty, Direction::ToPlain, code);
                inst.operands[1] = Operand::IdRef(converted);
                code.push(inst);
            }
            _ => code.push(inst),
        }
    }

    /// Converts a value between the type `ty` and its twin.
    fn convert(&mut self, value: Id, ty: Id, direction: Direction, code: &mut Vec<Instruction>) -> Id {
        if !self.has_layout(ty) {
            return value;
        }
        let mut parts = Vec::new();
        for (member, index) in self.members(ty).into_iter().zip(0..) {
            let part_type = match direction {
                Direction::ToPlain => member,
                Direction::FromPlain => self.twin(member),
            };
            let part = self.fresh_id();
            let operands = vec![Operand::IdRef(value), Operand::LiteralBit32(index)];
            code.push(Instruction::new(Op::CompositeExtract, Some(part_type), Some(part), operands));
            parts.push(Operand::IdRef(self.convert(part, member, direction, code)));
        }
        let whole_type = match direction {
            Direction::ToPlain => self.twin(ty),
            Direction::FromPlain => ty,
        };
        let whole = self.fresh_id();
        code.push(Instruction::new(Op::CompositeConstruct, Some(whole_type), Some(whole), parts));
        whole
    }

    /// The type of each element of an array, or each member of a struct.
    fn members(&self, ty: Id) -> Vec<Id> {
        let definition = self.definition(ty);
        let operands = Vec::from_iter(definition.operands.iter().map(Operand::unwrap_id_ref));
        if definition.class.opcode == Op::TypeStruct {
            return operands;
        }
        let length = self.definition(operands[1]).operands[0].unwrap_literal_bit32();
        vec![operands[0]; length as usize]
    }

    fn fresh_id(&mut self) -> Id {
        self.next_id += 1;
        self.next_id - 1
    }
}
