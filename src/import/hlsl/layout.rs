//! Lays glslang's buffers out as Direct3D does.
//!
//! glslang uses GLSL's rules, which pad a `float3` or a matrix in a structured buffer. It declares a type anew for each
//! layout, so only the numbers in the decorations have to change.

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Decoration, Op, StorageClass, Word as Id};
use rustc_hash::FxHashMap;

use super::editor::{Editor, id, ids, literal};
use crate::import::tokens::Token;

/// The size of a row of a constant buffer.
const ROW_BYTES: u32 = 16;

#[derive(Clone, Copy, PartialEq)]
enum Rules {
    /// Everything is aligned only as its scalars are.
    Structured,
    /// A vector does not cross from one row to the next. Each struct, array element and matrix vector starts a row.
    Constant,
}

#[derive(Clone, Copy)]
struct Extent {
    size: u32,
    alignment: u32,
}

/// A type, or one member of a struct.
pub(super) type Target = (Id, Option<u32>);

pub(super) fn use_direct3d_layouts(editor: &mut Editor, tokens: &[Token]) {
    let decorations = editor.module.annotations.iter().filter_map(decoration).collect();
    let mut planner = Planner { editor, old: decorations, new: FxHashMap::default() };
    for variable in &editor.module.types_global_values {
        if let Some((block, rules)) = planner.buffer(variable)
            && !has_explicit_offsets(tokens, rules)
        {
            planner.extent(block, None, rules);
        }
    }
    let Planner { old, new, .. } = planner;

    for inst in &mut editor.module.annotations {
        if let Some((key, Some(_))) = decoration(inst)
            && let Some(&number) = new.get(&key)
        {
            inst.operands.pop();
            inst.operands.push(Operand::LiteralBit32(number));
        }
    }
    correct_reported_strides(editor, |array| {
        let key = ((array, None), Decoration::ArrayStride);
        old.get(&key).copied()?.zip(new.get(&key).copied())
    });
}

/// Whether the author places members by hand. Those offsets cannot be told from glslang's own, so they all stay.
fn has_explicit_offsets(tokens: &[Token], rules: Rules) -> bool {
    tokens.windows(3).any(|three| match [three[0].text, three[1].text, three[2].text] {
        ["vk", "::", "offset"] => true,
        [":", "packoffset", "("] => rules == Rules::Constant,
        ["register", "(", register] => rules == Rules::Constant && register.starts_with('c'),
        _ => false,
    })
}

/// What an annotation decorates and how, with its number if it has one.
pub(super) fn decoration(inst: &Instruction) -> Option<((Target, Decoration), Option<u32>)> {
    let (member, position) = match inst.class.opcode {
        Op::Decorate => (None, 1),
        Op::MemberDecorate => (Some(literal(inst, 1)?), 2),
        _ => return None,
    };
    let &Operand::Decoration(decoration) = inst.operands.get(position)? else { return None };
    Some((((id(inst, 0)?, member), decoration), literal(inst, position + 1)))
}

struct Planner<'a> {
    editor: &'a Editor,
    old: FxHashMap<(Target, Decoration), Option<u32>>,
    new: FxHashMap<(Target, Decoration), u32>,
}

impl Planner<'_> {
    /// If this declares a buffer, or an array of them, returns the type of one and the rules for it.
    fn buffer(&self, variable: &Instruction) -> Option<(Id, Rules)> {
        let (Op::Variable, &[Operand::StorageClass(class)]) = (variable.class.opcode, &variable.operands[..])
        else {
            return None;
        };
        let mut block = id(self.editor.global(variable.result_type?)?, 1)?;
        while let declaration = self.editor.global(block)?
            && matches!(declaration.class.opcode, Op::TypeArray | Op::TypeRuntimeArray)
        {
            block = id(declaration, 0)?;
        }
        // A `tbuffer` is in storage, but has the members and the layout of a `cbuffer`.
        let first_member = self.editor.global(id(self.editor.global(block)?, 0)?)?;
        let is_structured = first_member.class.opcode == Op::TypeRuntimeArray;
        let rules = if is_structured { Rules::Structured } else { Rules::Constant };
        matches!(class, StorageClass::Uniform | StorageClass::StorageBuffer).then_some((block, rules))
    }

    /// Lays a type out. A matrix has its decorations on the struct member `field` that holds it.
    fn extent(&mut self, ty: Id, field: Option<Target>, rules: Rules) -> Option<Extent> {
        let declaration = self.editor.global(ty)?;
        match declaration.class.opcode {
            Op::TypeInt | Op::TypeFloat | Op::TypeVector => {
                let bytes = self.editor.bits(ty)? / 8;
                let is_vector = declaration.class.opcode == Op::TypeVector;
                let count = if is_vector { literal(declaration, 1)? } else { 1 };
                Some(Extent { size: count * bytes, alignment: bytes })
            }
            Op::TypeMatrix => {
                let column = id(declaration, 0)?;
                let bytes = self.editor.bits(column)? / 8;
                let columns = literal(declaration, 1)?;
                let rows = literal(self.editor.global(column)?, 1)?;
                let is_row_major = self.old.contains_key(&(field?, Decoration::RowMajor));
                let (count, length) = if is_row_major { (rows, columns) } else { (columns, rows) };
                let vector = Extent { size: length * bytes, alignment: bytes };
                self.repeat(vector, count, (field?, Decoration::MatrixStride), rules)
            }
            Op::TypeArray | Op::TypeRuntimeArray => {
                let element = self.extent(id(declaration, 0)?, field, rules)?;
                let count =
                    id(declaration, 1).map_or(Some(1), |length| self.editor.constant_value(length))?;
                self.repeat(element, count, ((ty, None), Decoration::ArrayStride), rules)
            }
            Op::TypeStruct => self.structure(ty, declaration, rules),
            // A buffer reference.
            Op::TypePointer => Some(Extent { size: 8, alignment: 8 }),
            _ => None,
        }
    }

    /// Lays out `count` elements, and records their stride as the decoration `key`. The last one is not padded.
    fn repeat(
        &mut self,
        element: Extent,
        count: u32,
        key: (Target, Decoration),
        rules: Rules,
    ) -> Option<Extent> {
        let alignment = if rules == Rules::Constant { ROW_BYTES } else { element.alignment };
        let stride = element.size.checked_next_multiple_of(alignment)?;
        self.new.insert(key, stride);
        let size = stride.checked_mul(count.checked_sub(1)?)?.checked_add(element.size)?;
        Some(Extent { size, alignment })
    }

    fn structure(&mut self, ty: Id, declaration: &Instruction, rules: Rules) -> Option<Extent> {
        let mut whole = Extent { size: 0, alignment: if rules == Rules::Constant { ROW_BYTES } else { 1 } };
        for (member_type, index) in ids(declaration).zip(0..) {
            let field = (ty, Some(index));
            let member = self.extent(member_type, Some(field), rules)?;
            let mut offset = whole.size.checked_next_multiple_of(member.alignment)?;
            if rules == Rules::Constant && member.size > ROW_BYTES - offset % ROW_BYTES {
                offset = offset.checked_next_multiple_of(ROW_BYTES)?;
            }
            self.new.insert((field, Decoration::Offset), offset);
            whole.size = offset.checked_add(member.size)?;
            whole.alignment = whole.alignment.max(member.alignment);
        }
        if rules == Rules::Structured {
            whole.size = whole.size.checked_next_multiple_of(whole.alignment)?;
        }
        Some(whole)
    }
}

/// `GetDimensions(count, stride)` is an `OpArrayLength`, a store of that, and a store of glslang's stride as a constant.
/// `strides` gives the old and the new stride of an array type.
fn correct_reported_strides(editor: &mut Editor, strides: impl Fn(Id) -> Option<(u32, u32)>) {
    for function in 0..editor.code.len() {
        for index in 0..editor.code[function].len() {
            let code = &editor.code[function];
            let Some((old, new)) = measured_array(editor, &code[index]).and_then(&strides) else { continue };
            let Some(store) =
                (index..code.len()).filter(|&later| code[later].class.opcode == Op::Store).nth(1)
            else {
                continue;
            };
            if let Some(stored) = id(&code[store], 1)
                && editor.constant_value(stored) == Some(old)
                && let Some(ty) = editor.type_of(stored)
                && old != new
            {
                let stride = editor.integer(ty, new);
                editor.code[function][store].operands[1] = Operand::IdRef(stride);
            }
        }
    }
}

/// The type of the array that an `OpArrayLength` measures.
fn measured_array(editor: &Editor, inst: &Instruction) -> Option<Id> {
    if inst.class.opcode != Op::ArrayLength {
        return None;
    }
    let block = id(editor.global(editor.type_of(id(inst, 0)?)?)?, 1)?;
    id(editor.global(block)?, literal(inst, 1)? as usize)
}
