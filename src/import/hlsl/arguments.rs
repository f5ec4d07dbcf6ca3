//! Makes slangc's `inout` and `out` arguments copies, which are written back from left to right after the call.
//!
//! slangc passes a whole variable by reference. That differs from a copy only if the function has a second way to reach the
//! variable: it is passed twice, or it is `static`.

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Op, StorageClass, Word as Id};

use super::editor::{Editor, id, ids, operation, statement};

pub(super) fn copy_aliased(editor: &mut Editor) {
    for function in 0..editor.code.len() {
        let mut code = Vec::new();
        let mut variables = Vec::new();
        for inst in std::mem::take(&mut editor.code[function]) {
            if inst.class.opcode == Op::FunctionCall {
                code.extend(call_with_copies(editor, inst, &mut variables));
            } else {
                code.push(inst);
            }
        }
        // The variables go just after the function's first label.
        let top = code.len().min(1);
        code.splice(top..top, variables);
        editor.code[function] = code;
    }
}

/// The code that replaces `call`. The local variables that it needs are added to `variables`.
fn call_with_copies(
    editor: &mut Editor,
    mut call: Instruction,
    variables: &mut Vec<Instruction>,
) -> Vec<Instruction> {
    let operands = Vec::from_iter(ids(&call));
    let mut code = Vec::new();
    let mut write_backs = Vec::new();
    for (position, &argument) in operands.iter().enumerate().skip(1) {
        let Some(pointer_type) = editor.type_of(argument) else { continue };
        let Some((class, pointee)) = pointer_parts(editor, pointer_type) else { continue };
        let is_repeated = operands.iter().filter(|&&other| other == argument).count() > 1;
        let class_operand = vec![Operand::StorageClass(class)];
        let copy = match class {
            StorageClass::Private => editor.private_variable(pointer_type),
            StorageClass::Function if is_repeated => {
                let copy = editor.new_id();
                variables.push(Instruction::new(Op::Variable, Some(pointer_type), Some(copy), class_operand));
                copy
            }
            _ => continue,
        };
        call.operands[position] = Operand::IdRef(copy);
        code.extend(assign(editor, pointee, copy, argument));
        write_backs.extend(assign(editor, pointee, argument, copy));
    }
    code.push(call);
    code.extend(write_backs);
    code
}

/// The storage class of a pointer type, and the type that it points to.
fn pointer_parts(editor: &Editor, ty: Id) -> Option<(StorageClass, Id)> {
    let declaration = editor.global(ty)?;
    let &Operand::StorageClass(class) = declaration.operands.first()? else { return None };
    Some((class, id(declaration, 1)?))
}

fn assign(editor: &mut Editor, ty: Id, target: Id, source: Id) -> [Instruction; 2] {
    let value = editor.new_id();
    [operation(Op::Load, ty, value, &[source]), statement(Op::Store, &[target, value])]
}
