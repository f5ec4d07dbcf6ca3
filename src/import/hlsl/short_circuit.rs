//! Makes `?:`, `&&` and `||` evaluate only the operands that they need, as they do since HLSL 2021.
//!
//! glslang evaluates every operand, in order, and then combines them. So the code of each operand is a run of
//! instructions, and those runs are moved into the arms of a branch.

use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{Op, SelectionControl, Word as Id};
use rustc_hash::FxHashSet;

use super::RepairError;
use super::editor::{Editor, id, ids, operation, statement};

/// An expression that has one of two values.
struct Choice {
    condition: Id,
    if_true: Id,
    if_false: Id,
    /// The index of the first instruction after the code of its operands.
    end: usize,
}

/// The code of the true value is `start..middle`, and that of the false value runs from there to the choice's end.
struct Arms {
    start: usize,
    middle: usize,
}

pub(super) fn restore(editor: &mut Editor) -> Result<(), RepairError> {
    for function in 0..editor.code.len() {
        let mut code = std::mem::take(&mut editor.code[function]);
        let mut variables = Vec::new();
        // Going backwards meets each expression before those inside it, while its operands are still straight-line code.
        let mut index = code.len();
        while index > 0 {
            index -= 1;
            if code[index].class.opcode == Op::SelectionMerge {
                index = move_into_branch(editor, &mut code, index)?;
            } else if let Some(choice) = choice_at(editor, &code, index)
                && let Some(arms) = find_arms(editor, &code, &choice)?
            {
                let variable = editor.local_variable(code[index].result_type.expect("a choice has a type"));
                let result = variable.result_id.expect("a variable has an id");
                variables.push(variable);
                let branch = branch(editor, &code[..=index], &choice, &arms, result);
                let end = arms.start + branch.len();
                code.splice(arms.start..=index, branch);
                index = end - 1;
            }
        }
        // The variables go just after the function's first label.
        let top = code.len().min(1);
        code.splice(top..top, variables);
        editor.code[function] = code;
    }
    Ok(())
}

/// The choice that the instruction at `index` makes on a scalar condition.
fn choice_at(editor: &Editor, code: &[Instruction], index: usize) -> Option<Choice> {
    let inst = &code[index];
    let choice = match (inst.class.opcode, &Vec::from_iter(ids(inst))[..]) {
        (Op::LogicalAnd, &[left, right]) => {
            Choice { condition: left, if_true: right, if_false: left, end: index }
        }
        (Op::LogicalOr, &[left, right]) => {
            Choice { condition: left, if_true: left, if_false: right, end: index }
        }
        (Op::Select, &[condition, if_true, if_false]) => {
            // Before SPIR-V 1.4, a choice between vectors first copies its condition to each component.
            let previous = &code[index - 1];
            let is_copy = previous.result_id == Some(condition)
                && previous.class.opcode == Op::CompositeConstruct
                && previous.operands.iter().all(|operand| *operand == previous.operands[0]);
            if is_copy {
                Choice { condition: id(previous, 0)?, if_true, if_false, end: index - 1 }
            } else {
                Choice { condition, if_true, if_false, end: index }
            }
        }
        _ => return None,
    };
    let condition_type = editor.global(editor.type_of(choice.condition)?)?;
    (condition_type.class.opcode == Op::TypeBool).then_some(choice)
}

/// Finds the code of a choice's two values. Returns nothing if they have none.
fn find_arms(editor: &Editor, code: &[Instruction], choice: &Choice) -> Result<Option<Arms>, RepairError> {
    let code = &code[..choice.end];
    let start = operand_end(editor, code, choice.condition)
        .unwrap_or_else(|| operands_start(editor, code, [choice.if_true, choice.if_false]));
    if code[start..].iter().all(|inst| inst.class.opcode == Op::Line) {
        return Ok(None);
    }
    if let Some(middle) = operand_end(editor, code, choice.if_true) {
        return Ok(Some(Arms { start, middle: middle.max(start) }));
    }
    // The true value is a constant. If an assignment has that value, nothing tells which arm it is in.
    let is_ambiguous = |inst: &Instruction| {
        inst.class.opcode == Op::Store
            && id(inst, 1) == Some(choice.if_true)
            && !id(inst, 0).is_some_and(|pointer| is_argument(editor, pointer))
    };
    if code[start..].iter().any(is_ambiguous) {
        let what = "a `?:` with an assignment of a constant in it";
        return Err(RepairError::Miscompiled { what, place: editor.place(code) });
    }
    Ok(Some(Arms { start, middle: start }))
}

/// The index after the code of the operand whose value is `value`, or nothing if that is a constant.
///
/// The code may go on after the value is made: `i++` still has to store, and a call has to copy its `out` arguments back.
fn operand_end(editor: &Editor, code: &[Instruction], value: Id) -> Option<usize> {
    if editor.global(value).is_some() {
        return None;
    }
    let definition = code.iter().rposition(|inst| inst.result_id == Some(value))?;
    let mut made = FxHashSet::from_iter([value]);
    if code[definition].class.opcode == Op::FunctionCall {
        made.extend(ids(&code[definition]).filter(|&argument| is_argument(editor, argument)));
    }
    let mut end = definition + 1;
    for (index, inst) in code.iter().enumerate().skip(end) {
        if ids(inst).any(|operand| made.contains(&operand)) {
            made.extend(inst.result_id);
            end = index + 1;
        }
    }
    Some(end)
}

/// The index of the first instruction that `values` depend on. This finds the arms of a choice whose condition has no code.
fn operands_start(editor: &Editor, code: &[Instruction], values: [Id; 2]) -> usize {
    let mut needed = FxHashSet::from_iter(values);
    let mut start = code.len();
    for (index, inst) in code.iter().enumerate().rev() {
        let is_needed = match inst.class.opcode {
            Op::Label => break,
            Op::Variable => false,
            Op::Store => {
                id(inst, 0).is_some_and(|pointer| needed.contains(&pointer) && is_argument(editor, pointer))
            }
            _ => inst.result_id.is_some_and(|result| needed.contains(&result)),
        };
        if is_needed {
            needed.extend(ids(inst));
            start = index;
        }
    }
    start
}

/// Whether a variable is one that glslang made to pass an argument in.
fn is_argument(editor: &Editor, variable: Id) -> bool {
    editor.name(variable) == Some("param")
}

/// The code that replaces a choice, which is the last of `code`. Each arm leaves its value in the variable `result`.
fn branch(
    editor: &mut Editor,
    code: &[Instruction],
    choice: &Choice,
    arms: &Arms,
    result: Id,
) -> Vec<Instruction> {
    let true_label = editor.new_id();
    let false_label = editor.new_id();
    let merge_label = editor.new_id();
    let label = |id| Instruction::new(Op::Label, None, Some(id), Vec::new());

    let mut merge = statement(Op::SelectionMerge, &[merge_label]);
    merge.operands.push(Operand::SelectionControl(SelectionControl::NONE));
    let mut branch =
        vec![merge, statement(Op::BranchConditional, &[choice.condition, true_label, false_label])];
    for (start, range, value) in [
        (true_label, arms.start..arms.middle, choice.if_true),
        (false_label, arms.middle..choice.end, choice.if_false),
    ] {
        branch.push(label(start));
        branch.extend_from_slice(&code[range]);
        branch.push(statement(Op::Store, &[result, value]));
        branch.push(statement(Op::Branch, &[merge_label]));
    }
    branch.push(label(merge_label));

    let replaced = &code[code.len() - 1];
    let ty = replaced.result_type.expect("a choice has a type");
    branch.push(operation(Op::Load, ty, replaced.result_id.expect("a choice has a result"), &[result]));
    branch
}

/// For a struct or a matrix, glslang evaluates both values and then branches only to store one of them. If the branch whose
/// merge instruction is at `merge` is one of those, this moves each value's code into its arm.
///
/// Returns the index below which there may still be choices to find.
fn move_into_branch(
    editor: &Editor,
    code: &mut Vec<Instruction>,
    merge: usize,
) -> Result<usize, RepairError> {
    let shape = [Op::BranchConditional, Op::Label, Op::Store, Op::Branch, Op::Label, Op::Store];
    let following = (merge + 1..code.len()).filter(|&index| code[index].class.opcode != Op::Line);
    let following = Vec::from_iter(following.take(shape.len()));
    if !following.iter().map(|&index| code[index].class.opcode).eq(shape) {
        return Ok(merge);
    }
    let true_store = following[2];
    let false_store = following[5];
    let variable = id(&code[true_store], 0);
    let is_temporary =
        variable == id(&code[false_store], 0) && variable.and_then(|id| editor.name(id)).is_none();
    let (true, Some(condition), Some(if_true), Some(if_false)) =
        (is_temporary, id(&code[following[0]], 0), id(&code[true_store], 1), id(&code[false_store], 1))
    else {
        return Ok(merge);
    };
    let Some(arms) = find_arms(editor, code, &Choice { condition, if_true, if_false, end: merge })? else {
        return Ok(merge);
    };
    let false_code = code[arms.middle..merge].to_vec();
    code.splice(false_store..false_store, false_code);
    let true_code = code[arms.start..arms.middle].to_vec();
    code.splice(true_store..true_store, true_code);
    code.drain(arms.start..merge);
    Ok(false_store)
}
