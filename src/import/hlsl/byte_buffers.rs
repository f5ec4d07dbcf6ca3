//! Finishes the methods of `RWByteAddressBuffer` whose meaning depends on the type of their argument.
//!
//! glslang and slangc convert that argument to a uint. The source that they are given passes it through one of sxir's
//! functions first, and the call of that function shows what type it had.

use rspirv::dr::Instruction;
use rspirv::spirv::{Op, Word as Id};
use rustc_hash::FxHashSet;

use super::RepairError;
use super::editor::{Editor, id, ids, operation};
use crate::import::tokens::{Kind, Token, closing_bracket};

/// `InterlockedMin` and `InterlockedMax` of an int compare as signed.
pub(super) fn make_atomics_signed(editor: &mut Editor, tokens: &[Token]) {
    let has_literal_operand = has_literal_operand(tokens);
    for function in 0..editor.code.len() {
        let mut code = std::mem::take(&mut editor.code[function]);
        let mut signed = FxHashSet::default();
        for inst in &mut code {
            // glslang adds the parameter's type to the name.
            if matches!(callee(editor, inst), Some("sxir_signed" | "sxir_signed(i1;")) {
                let constant = id(inst, 1).and_then(|argument| editor.constant_value(argument));
                let is_literal = has_literal_operand && constant.is_some_and(|bits| bits.cast_signed() >= 0);
                if !is_literal {
                    signed.extend(inst.result_id);
                }
            }
            let op = match inst.class.opcode {
                Op::AtomicUMin => Op::AtomicSMin,
                Op::AtomicUMax => Op::AtomicSMax,
                _ => continue,
            };
            let operands: Vec<Id> = ids(inst).collect();
            if operands.last().is_some_and(|value| signed.contains(value))
                && let Some((ty, result)) = inst.result_type.zip(inst.result_id)
            {
                *inst = operation(op, ty, result, &operands);
            }
        }
        editor.code[function] = code;
    }
}

/// Whether there is a call such as `bytes.InterlockedMin(0, 5)`. slangc takes that 5 as an int, and dxc as a uint.
fn has_literal_operand(tokens: &[Token]) -> bool {
    let is_literal = |three: &[Token]| {
        three[0].text == "," && three[1].kind == Kind::Number && matches!(three[2].text, "," | ")")
    };
    tokens.windows(2).enumerate().any(|(index, two)| {
        two[0].text == "."
            && matches!(two[1].text, "InterlockedMin" | "InterlockedMax")
            && closing_bracket(tokens, index + 2)
                .is_some_and(|close| tokens[index..=close].windows(3).any(is_literal))
    })
}

/// `Store` writes the whole of its argument, but glslang writes one 32-bit word.
pub(super) fn refuse_partial_stores(editor: &Editor) -> Result<(), RepairError> {
    for code in &editor.code {
        for (index, inst) in code.iter().enumerate() {
            if callee(editor, inst).is_some_and(|name| name.starts_with("sxir_stored_bits("))
                && let Some(ty) = inst.result_type.and_then(|ty| editor.global(ty))
                && ty.class.opcode == Op::TypeVector
            {
                let what = "a `RWByteAddressBuffer.Store` of anything but a 32-bit scalar";
                return Err(RepairError::Miscompiled { what, place: editor.place(&code[..index]) });
            }
        }
    }
    Ok(())
}

/// The name of the function that `inst` calls, if it is a call.
fn callee<'a>(editor: &'a Editor, inst: &Instruction) -> Option<&'a str> {
    if inst.class.opcode != Op::FunctionCall {
        return None;
    }
    editor.name(id(inst, 0)?)
}
