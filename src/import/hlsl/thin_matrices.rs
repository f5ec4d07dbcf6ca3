//! Takes matrices of one row or one column out of glslang's output, since SPIR-V has no such types.
//!
//! In a buffer, such a matrix becomes an array of arrays with the same layout, so the buffer can be used, and so can the
//! elements of a matrix of one row. Any other use of one is refused.

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Decoration, Op, Word as Id};
use rustc_hash::FxHashSet;

use super::RepairError;
use super::editor::{Editor, id, ids, literal};
use super::layout::{Target, decoration};

pub(super) fn remove(editor: &mut Editor) -> Result<(), RepairError> {
    if !editor.module.types_global_values.iter().any(is_thin) {
        return Ok(());
    }
    // The type of the arrays' lengths comes first, so that any struct can use it.
    let unsigned = editor.unsigned_type();
    let mut originals = editor.module.types_global_values.clone();
    originals.sort_by_key(|declaration| declaration.result_id != Some(unsigned));
    let mut declarations = Vec::new();
    for mut declaration in originals {
        let first_new = editor.module.types_global_values.len();
        if declaration.class.opcode == Op::TypeStruct {
            replace_members(editor, &mut declaration);
        }
        declarations.extend_from_slice(&editor.module.types_global_values[first_new..]);
        declarations.push(declaration);
    }

    // What still depends on a thin type has to go, and no code may use it.
    let mut removed = FxHashSet::default();
    let depends_on = |inst: &Instruction, removed: &FxHashSet<Id>| {
        ids(inst).chain(inst.result_type).any(|operand| removed.contains(&operand))
    };
    for declaration in &declarations {
        if is_thin(declaration) || depends_on(declaration, &removed) {
            removed.extend(declaration.result_id);
        }
    }
    for code in &editor.code {
        let is_use = |inst: &Instruction| inst.class.opcode != Op::Variable && depends_on(inst, &removed);
        if let Some(index) = code.iter().position(is_use) {
            let what = "a matrix of one row or one column";
            return Err(RepairError::Miscompiled { what, place: editor.place(&code[..index]) });
        }
    }
    declarations.retain(|declaration| !declaration.result_id.is_some_and(|id| removed.contains(&id)));
    editor.set_declarations(declarations);
    editor.module.annotations.retain(|inst| !depends_on(inst, &removed));
    editor.module.debug_names.retain(|inst| !depends_on(inst, &removed));
    Ok(())
}

fn is_thin(declaration: &Instruction) -> bool {
    matches!(declaration.class.opcode, Op::TypeVector | Op::TypeMatrix) && literal(declaration, 1) == Some(1)
}

fn replace_members(editor: &mut Editor, structure: &mut Instruction) {
    let ty = structure.result_id.expect("a type has an id");
    for (member, index) in structure.operands.iter_mut().zip(0..) {
        let field = (ty, Some(index));
        let Some(Some(stride)) = find_decoration(editor, field, Decoration::MatrixStride) else { continue };
        let is_row_major = find_decoration(editor, field, Decoration::RowMajor).is_some();
        let Some(arrays) = as_arrays(editor, member.unwrap_id_ref(), stride, is_row_major) else { continue };
        *member = Operand::IdRef(arrays);
        let of_matrices = [Decoration::MatrixStride, Decoration::RowMajor, Decoration::ColMajor];
        editor.module.annotations.retain(|inst| {
            !decoration(inst)
                .is_some_and(|((target, kind), _)| target == field && of_matrices.contains(&kind))
        });
    }
}

/// If `target` has the decoration, returns its number, if it has one.
fn find_decoration(editor: &Editor, target: Target, kind: Decoration) -> Option<Option<u32>> {
    let mut decorations = editor.module.annotations.iter().filter_map(decoration);
    decorations.find(|(key, _)| *key == (target, kind)).map(|(_, number)| number)
}

/// The type that replaces `ty`, if that is a thin matrix or an array of them.
fn as_arrays(editor: &mut Editor, ty: Id, matrix_stride: u32, is_row_major: bool) -> Option<Id> {
    let mut declaration = editor.global(ty)?.clone();
    let element = id(&declaration, 0)?;
    if declaration.class.opcode != Op::TypeMatrix {
        let stride = find_decoration(editor, (ty, None), Decoration::ArrayStride)??;
        declaration.operands[0] = Operand::IdRef(as_arrays(editor, element, matrix_stride, is_row_major)?);
        return Some(declare_array(editor, declaration.class.opcode, declaration.operands, stride));
    }
    let column = editor.global(element)?;
    if !is_thin(&declaration) && !is_thin(column) {
        return None;
    }
    let scalar = id(column, 0)?;
    let rows = literal(column, 1)?;
    let columns = literal(&declaration, 1)?;
    let scalar_bytes = editor.bits(scalar)? / 8;
    // One of the two lengths is 1, so all the elements are equally far apart.
    let is_strided = if is_row_major { rows > 1 } else { columns > 1 };
    let stride = if is_strided { matrix_stride } else { scalar_bytes };
    let column = sized_array(editor, scalar, rows, stride);
    Some(sized_array(editor, column, columns, rows * stride))
}

fn sized_array(editor: &mut Editor, element: Id, length: u32, stride: u32) -> Id {
    let unsigned = editor.unsigned_type();
    let length = editor.integer(unsigned, length);
    declare_array(editor, Op::TypeArray, vec![Operand::IdRef(element), Operand::IdRef(length)], stride)
}

fn declare_array(editor: &mut Editor, op: Op, operands: Vec<Operand>, stride: u32) -> Id {
    let array = editor.declare(op, None, operands);
    let operands = vec![
        Operand::IdRef(array),
        Operand::Decoration(Decoration::ArrayStride),
        Operand::LiteralBit32(stride),
    ];
    editor.module.annotations.push(Instruction::new(Op::Decorate, None, None, operands));
    array
}
