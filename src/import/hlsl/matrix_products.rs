//! Makes `a * b` of two matrices multiply their elements. glslang makes a matrix product of it, as it does of `mul(a, b)`.
//!
//! To tell the two apart, `source` multiplies the result of each `mul` by an integer 1 that glslang cannot fold.

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Op, Word as Id};
use rustc_hash::FxHashSet;

use super::editor::{Editor, id, ids, literal, operation};

pub(super) fn correct(editor: &mut Editor) {
    for function in 0..editor.code.len() {
        let mut code = std::mem::take(&mut editor.code[function]);
        let results_of_mul = remove_marks(editor, &mut code);
        for inst in code {
            let is_operator = inst.class.opcode == Op::MatrixTimesMatrix
                && inst.result_id.is_some_and(|result| !results_of_mul.contains(&result));
            let replacement = if is_operator { multiply_elements(editor, &inst) } else { None };
            editor.code[function].extend(replacement.unwrap_or_else(|| vec![inst]));
        }
    }
}

/// Removes the multiplications by 1, and returns the values that they marked.
fn remove_marks(editor: &Editor, code: &mut [Instruction]) -> FxHashSet<Id> {
    let mut marks = FxHashSet::default();
    let mut marked = FxHashSet::default();
    for inst in code {
        let Some((ty, result)) = inst.result_type.zip(inst.result_id) else { continue };
        match (inst.class.opcode, &Vec::from_iter(ids(inst))[..]) {
            (Op::ConvertSToF, &[integer]) if editor.constant_value(integer) == Some(1) => {
                marks.insert(result);
            }
            (Op::MatrixTimesScalar | Op::VectorTimesScalar | Op::FMul, &[value, factor])
                if marks.contains(&factor) =>
            {
                marked.insert(value);
                *inst = operation(Op::CopyObject, ty, result, &[value]);
            }
            _ => {}
        }
    }
    marked
}

fn multiply_elements(editor: &mut Editor, product: &Instruction) -> Option<Vec<Instruction>> {
    let ty = product.result_type?;
    let column_type = id(editor.global(ty)?, 0)?;
    let mut code = Vec::new();
    let mut columns = Vec::new();
    for index in 0..literal(editor.global(ty)?, 1)? {
        let mut factors = Vec::new();
        for matrix in ids(product) {
            let factor = editor.new_id();
            let mut extract = operation(Op::CompositeExtract, column_type, factor, &[matrix]);
            extract.operands.push(Operand::LiteralBit32(index));
            code.push(extract);
            factors.push(factor);
        }
        let column = editor.new_id();
        code.push(operation(Op::FMul, column_type, column, &factors));
        columns.push(column);
    }
    code.push(operation(Op::CompositeConstruct, ty, product.result_id?, &columns));
    Some(code)
}
