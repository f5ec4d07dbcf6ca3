//! Corrects single instructions to which glslang or slangc gives GLSL's meaning, and not HLSL's.

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{GlslStd450Op, GroupOperation, Op, StorageClass, Word as Id};
use rustc_hash::{FxHashMap, FxHashSet};

use super::RepairError;
use super::editor::{Editor, id, ids, literal, operation};
use crate::import::Compiler;

pub(super) fn correct(editor: &mut Editor, compiler: Compiler) {
    for function in 0..editor.code.len() {
        let mut corrected = Vec::new();
        for mut inst in std::mem::take(&mut editor.code[function]) {
            if compiler == Compiler::Glslang {
                make_scan_exclusive(&mut inst);
            }
            corrected.extend(replacement(editor, &inst).unwrap_or_else(|| vec![inst]));
        }
        editor.code[function] = corrected;
    }
}

/// `WavePrefixSum` and its kin leave out the lane's own value. HLSL has no inclusive scan.
fn make_scan_exclusive(inst: &mut Instruction) {
    for operand in &mut inst.operands {
        if *operand == Operand::GroupOperation(GroupOperation::InclusiveScan) {
            *operand = Operand::GroupOperation(GroupOperation::ExclusiveScan);
        }
    }
}

/// The instructions that do what HLSL means, if `inst` does not.
fn replacement(editor: &mut Editor, inst: &Instruction) -> Option<Vec<Instruction>> {
    let ty = inst.result_type?;
    let result = inst.result_id?;
    let operands = Vec::from_iter(ids(inst));
    match (inst.class.opcode, &operands[..]) {
        // The result of `%` and `fmod` has the sign of the dividend.
        (Op::SMod, _) => Some(vec![operation(Op::SRem, ty, result, &operands)]),
        (Op::FMod, _) => Some(vec![operation(Op::FRem, ty, result, &operands)]),
        // `any` and `all` also take a scalar.
        (Op::Any | Op::All, &[value]) if editor.type_of(value) == Some(ty) => {
            Some(vec![operation(Op::CopyObject, ty, result, &[value])])
        }
        // A shift uses only the low bits of its count.
        (op @ (Op::ShiftLeftLogical | Op::ShiftRightLogical | Op::ShiftRightArithmetic), &[value, count]) => {
            let bits = editor.bits(ty)?;
            if editor.constant_value(count).is_some_and(|count| count < bits) {
                return None;
            }
            let count_type = editor.type_of(count)?;
            let mask = editor.integer(count_type, bits - 1);
            let masked = editor.new_id();
            Some(vec![
                operation(Op::BitwiseAnd, count_type, masked, &[count, mask]),
                operation(op, ty, result, &[value, masked]),
            ])
        }
        (Op::ExtInst, &[_set, ref arguments @ ..]) => {
            let scalar = editor.scalar(ty)?;
            let is_integer = scalar.class.opcode == Op::TypeInt;
            let is_unsigned = is_integer && literal(scalar, 1) == Some(0);
            match (editor.standard_function(inst)?, arguments) {
                (GlslStd450Op::SAbs, &[value]) if is_unsigned => {
                    Some(vec![operation(Op::CopyObject, ty, result, &[value])])
                }
                // `mad` also takes integers.
                (GlslStd450Op::Fma, &[a, b, addend]) if is_integer => {
                    let product = editor.new_id();
                    Some(vec![
                        operation(Op::IMul, ty, product, &[a, b]),
                        operation(Op::IAdd, ty, result, &[product, addend]),
                    ])
                }
                // `round` takes a tie to the even neighbour.
                (GlslStd450Op::Round, _) => {
                    let mut rounding = inst.clone();
                    rounding.operands[1] = Operand::LiteralExtInstInteger(GlslStd450Op::RoundEven as u32);
                    Some(vec![rounding])
                }
                _ => None,
            }
        }
        _ => None,
    }
}

/// Does the arithmetic on float constants that `source` kept from glslang, and rounds each step to a float. Otherwise
/// `6.0f / 3.0f` would only be as accurate as a device's division.
pub(super) fn fold_floats(editor: &mut Editor) {
    let mut folded = FxHashMap::default();
    for function in 0..editor.code.len() {
        let mut code = std::mem::take(&mut editor.code[function]);
        for inst in &mut code {
            if let Some((ty, result)) = inst.result_type.zip(inst.result_id)
                && editor.global(ty).is_some_and(|declaration| declaration.class.opcode == Op::TypeFloat)
                && editor.bits(ty) == Some(32)
                && let Some(value) = float_value(editor, inst, &folded)
            {
                let bits = value.to_bits();
                let constant = editor.declare(Op::Constant, Some(ty), vec![Operand::LiteralBit32(bits)]);
                *inst = operation(Op::CopyObject, ty, result, &[constant]);
                folded.insert(result, bits);
            }
        }
        editor.code[function] = code;
    }
}

/// The value of an instruction that makes a float, if its operands are constants or are in `folded`.
fn float_value(editor: &Editor, inst: &Instruction, folded: &FxHashMap<Id, u32>) -> Option<f32> {
    let bits = |index| {
        let operand = id(inst, index)?;
        folded.get(&operand).copied().or(editor.constant_value(operand))
    };
    let float = |index| bits(index).map(f32::from_bits);
    match inst.class.opcode {
        Op::FNegate => Some(-float(0)?),
        Op::FAdd => Some(float(0)? + float(1)?),
        Op::FSub => Some(float(0)? - float(1)?),
        Op::FMul => Some(float(0)? * float(1)?),
        Op::FDiv => Some(float(0)? / float(1)?),
        Op::FMod => Some(float(0)? % float(1)?),
        Op::ConvertSToF => Some(bits(0)?.cast_signed() as f32),
        Op::ConvertUToF => Some(bits(0)? as f32),
        _ => None,
    }
}

/// A `static` variable with no initializer starts as zero.
pub(super) fn zero_statics(editor: &mut Editor) {
    let private = [Operand::StorageClass(StorageClass::Private)];
    let is_unset = |inst: &&Instruction| inst.class.opcode == Op::Variable && inst.operands == private;
    let statics = Vec::from_iter(editor.module.types_global_values.iter().filter(is_unset).cloned());
    for variable in statics {
        let pointee = variable.result_type.and_then(|pointer| id(editor.global(pointer)?, 1));
        let Some(pointee) = pointee.filter(|&pointee| is_plain_data(editor, pointee)) else { continue };
        let zero = editor.declare(Op::ConstantNull, Some(pointee), Vec::new());
        editor.initialize(variable, zero);
    }
}

/// Whether a type holds only numbers and bools, and no resource.
fn is_plain_data(editor: &Editor, ty: Id) -> bool {
    editor.global(ty).is_some_and(|declaration| match declaration.class.opcode {
        Op::TypeBool | Op::TypeInt | Op::TypeFloat | Op::TypeVector | Op::TypeMatrix => true,
        Op::TypeArray => id(declaration, 0).is_some_and(|element| is_plain_data(editor, element)),
        Op::TypeStruct => ids(declaration).all(|member| is_plain_data(editor, member)),
        _ => false,
    })
}

/// glslang has no `min`, `max`, `clamp` or `saturate` for doubles, and narrows their arguments to floats. That is harmless only
/// if the result is at once stored as a float.
pub(super) fn refuse_narrowed_doubles(editor: &Editor) -> Result<(), RepairError> {
    let is_double = |value| editor.type_of(value).and_then(|ty| editor.bits(ty)) == Some(64);
    for code in &editor.code {
        let mut narrowed = FxHashSet::default();
        let mut results = FxHashSet::default();
        for (index, inst) in code.iter().enumerate() {
            let function = editor.standard_function(inst);
            let uses_result = ids(inst).any(|operand| results.contains(&operand));
            if matches!(function, Some(GlslStd450Op::FMin | GlslStd450Op::FMax | GlslStd450Op::FClamp)) {
                if uses_result || ids(inst).any(|operand| narrowed.contains(&operand)) {
                    results.extend(inst.result_id);
                }
            } else if uses_result && inst.class.opcode != Op::Store {
                let what = "`min`, `max`, `clamp` and `saturate` of a `double`";
                return Err(RepairError::Miscompiled { what, place: editor.place(&code[..index]) });
            } else if inst.class.opcode == Op::FConvert && ids(inst).any(is_double) {
                narrowed.extend(inst.result_id);
            }
        }
    }
    Ok(())
}
