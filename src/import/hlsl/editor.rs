//! A SPIR-V module that can be changed, with each function's code as one flat list.

use rspirv::binary::Assemble;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{GlslStd450Op, Op, StorageClass, Word as Id};
use rustc_hash::FxHashMap;
use sxir_grammar::Diagnostic;

use super::Place;
use crate::import::spirv::binary;

pub(super) struct Editor {
    /// Everything but the functions' code.
    pub module: dr::Module,
    /// For each function, its instructions from its first label on.
    pub code: Vec<Vec<Instruction>>,
    /// Where each type, constant and global is in `module.types_global_values`.
    globals: FxHashMap<Id, usize>,
    /// The type of each result that the compiler made.
    types: FxHashMap<Id, Id>,
    names: FxHashMap<Id, String>,
}

impl Editor {
    pub fn new(words: &[u32]) -> Result<Self, Diagnostic> {
        // This refuses an unsupported capability by name, which rspirv may not know at all.
        binary::decode(words, &[])?;
        let mut module = dr::load_words(words)
            .map_err(|error| Diagnostic::new(format!("the compiler's SPIR-V cannot be read: {error}")))?;
        // rspirv moves the line of each function's heading here, where it would be taken for the line of something else.
        module.types_global_values.retain(|inst| inst.class.opcode != Op::Line);

        let types = module.all_inst_iter().filter_map(|inst| inst.result_id.zip(inst.result_type)).collect();
        let globals = positions(&module.types_global_values);
        let mut names = FxHashMap::default();
        for inst in module.debug_names.iter().chain(&module.debug_string_source) {
            match (inst.class.opcode, inst.result_id, &inst.operands[..]) {
                (Op::Name, _, &[Operand::IdRef(id), Operand::LiteralString(ref name)])
                | (Op::String, Some(id), &[Operand::LiteralString(ref name)]) => {
                    names.insert(id, name.clone());
                }
                _ => {}
            }
        }
        let mut code = Vec::new();
        for function in &mut module.functions {
            let blocks = std::mem::take(&mut function.blocks).into_iter();
            code.push(blocks.flat_map(|block| block.label.into_iter().chain(block.instructions)).collect());
        }
        Ok(Self { module, code, globals, types, names })
    }

    pub fn finish(mut self) -> Vec<u32> {
        for (function, instructions) in self.module.functions.iter_mut().zip(self.code) {
            function.blocks = vec![dr::Block { label: None, instructions }];
        }
        self.module.types_global_values.retain(|inst| inst.class.opcode != Op::Nop);
        self.module.assemble()
    }

    pub fn new_id(&mut self) -> Id {
        let header = self.module.header.as_mut().expect("a parsed module has a header");
        header.bound += 1;
        header.bound - 1
    }

    /// The type, constant or global variable with this id.
    pub fn global(&self, id: Id) -> Option<&Instruction> {
        Some(&self.module.types_global_values[*self.globals.get(&id)?])
    }

    pub fn type_of(&self, value: Id) -> Option<Id> {
        self.types.get(&value).copied()
    }

    pub fn name(&self, id: Id) -> Option<&str> {
        self.names.get(&id).map(String::as_str)
    }

    /// The declaration of a scalar type, or of a vector type's components.
    pub fn scalar(&self, ty: Id) -> Option<&Instruction> {
        let declaration = self.global(ty)?;
        match declaration.class.opcode {
            Op::TypeVector => self.global(id(declaration, 0)?),
            Op::TypeInt | Op::TypeFloat | Op::TypeBool => Some(declaration),
            _ => None,
        }
    }

    /// The width of a number type, or of a vector type's components.
    pub fn bits(&self, ty: Id) -> Option<u32> {
        literal(self.scalar(ty)?, 0)
    }

    /// The value of a 32-bit scalar constant.
    pub fn constant_value(&self, constant: Id) -> Option<u32> {
        literal(self.global(constant).filter(|inst| inst.class.opcode == Op::Constant)?, 0)
    }

    /// Declares a type, constant or global after all the others.
    pub fn declare(&mut self, op: Op, ty: Option<Id>, operands: Vec<Operand>) -> Id {
        let id = self.new_id();
        self.globals.insert(id, self.module.types_global_values.len());
        self.module.types_global_values.push(Instruction::new(op, ty, Some(id), operands));
        id
    }

    /// Replaces all the types, constants and globals.
    pub fn set_declarations(&mut self, declarations: Vec<Instruction>) {
        self.globals = positions(&declarations);
        self.module.types_global_values = declarations;
    }

    /// The type `uint`, which is declared if the module lacks it.
    pub fn unsigned_type(&mut self) -> Id {
        let operands = vec![Operand::LiteralBit32(32), Operand::LiteralBit32(0)];
        let mut declarations = self.module.types_global_values.iter();
        let found = declarations.find(|inst| inst.class.opcode == Op::TypeInt && inst.operands == operands);
        found.and_then(|inst| inst.result_id).unwrap_or_else(|| self.declare(Op::TypeInt, None, operands))
    }

    /// Declares a new `static` variable.
    pub fn private_variable(&mut self, pointer_type: Id) -> Id {
        let class = Operand::StorageClass(StorageClass::Private);
        let variable = self.declare(Op::Variable, Some(pointer_type), vec![class]);
        // Since SPIR-V 1.4, an entry point lists every global that it uses.
        if self.module.header.as_ref().is_some_and(|header| header.version() >= (1, 4)) {
            for entry_point in &mut self.module.entry_points {
                entry_point.operands.push(Operand::IdRef(variable));
            }
        }
        variable
    }

    /// Declares an integer constant, or a vector with that value in each component.
    pub fn integer(&mut self, ty: Id, value: u32) -> Id {
        let vector = self.global(ty).filter(|declaration| declaration.class.opcode == Op::TypeVector);
        if let Some((scalar, count)) = vector.and_then(|vector| id(vector, 0).zip(literal(vector, 1))) {
            let component = Operand::IdRef(self.integer(scalar, value));
            return self.declare(Op::ConstantComposite, Some(ty), vec![component; count as usize]);
        }
        let is_wide = self.bits(ty) == Some(64);
        let value = if is_wide { Operand::LiteralBit64(value.into()) } else { Operand::LiteralBit32(value) };
        self.declare(Op::Constant, Some(ty), vec![value])
    }

    /// Gives a global variable an initializer. The variable moves to the end, so that it follows that constant.
    pub fn initialize(&mut self, mut variable: Instruction, value: Id) {
        let id = variable.result_id.expect("a variable has an id");
        let declarations = &mut self.module.types_global_values;
        let old_index = self.globals.insert(id, declarations.len()).expect("the variable is a global");
        declarations[old_index] = statement(Op::Nop, &[]);
        variable.operands.push(Operand::IdRef(value));
        declarations.push(variable);
    }

    /// The declaration of a new variable in a function.
    pub fn local_variable(&mut self, ty: Id) -> Instruction {
        let class = Operand::StorageClass(StorageClass::Function);
        let pointer = self.declare(Op::TypePointer, None, vec![class.clone(), Operand::IdRef(ty)]);
        Instruction::new(Op::Variable, Some(pointer), Some(self.new_id()), vec![class])
    }

    /// Which instruction of GLSL.std.450 this is, if it is one.
    pub fn standard_function(&self, inst: &Instruction) -> Option<GlslStd450Op> {
        let &[Operand::IdRef(set), Operand::LiteralExtInstInteger(number), ..] = &inst.operands[..] else {
            return None;
        };
        let import = self.module.ext_inst_imports.iter().find(|import| import.result_id == Some(set))?;
        if import.operands != [Operand::from("GLSL.std.450")] {
            return None;
        }
        GlslStd450Op::from_u32(number)
    }

    /// The source line that the last of `code` is on.
    pub fn place(&self, code: &[Instruction]) -> Option<Place> {
        let line = code.iter().rfind(|inst| inst.class.opcode == Op::Line)?;
        Some(Place { file: self.name(id(line, 0)?)?.to_owned(), line: literal(line, 1)? as usize })
    }
}

/// The index of each declaration, by its id.
fn positions(declarations: &[Instruction]) -> FxHashMap<Id, usize> {
    declarations.iter().enumerate().filter_map(|(index, inst)| Some((inst.result_id?, index))).collect()
}

/// An instruction's operand, if it is an id.
pub(super) fn id(inst: &Instruction, index: usize) -> Option<Id> {
    inst.operands.get(index)?.id_ref_any()
}

/// All of an instruction's operands that are ids.
pub(super) fn ids(inst: &Instruction) -> impl Iterator<Item = Id> {
    inst.operands.iter().filter_map(Operand::id_ref_any)
}

/// An instruction's operand, if it is a 32-bit literal.
pub(super) fn literal(inst: &Instruction, index: usize) -> Option<u32> {
    match inst.operands.get(index)? {
        &Operand::LiteralBit32(value) => Some(value),
        _ => None,
    }
}

/// An instruction with no result, whose operands are ids.
pub(super) fn statement(op: Op, operands: &[Id]) -> Instruction {
    Instruction::new(op, None, None, operands.iter().copied().map(Operand::IdRef).collect())
}

/// An instruction with a result, whose operands are ids.
pub(super) fn operation(op: Op, ty: Id, result: Id, operands: &[Id]) -> Instruction {
    Instruction { result_type: Some(ty), result_id: Some(result), ..statement(op, operands) }
}
