//! Replaces an operation with its recipe, which is its meaning and so cannot change a result.

use sxir_grammar::{Body, Builder, Diagnostic, Floats, Inst, Module, Op, Ty, Value};
use sxir_interp::recipe::{Node, Recipe};

use crate::pipeline::Context;
use crate::rewrite::rewrite;

pub(crate) fn expand_for_spirv(module: &mut Module) {
    expand_where(module, |module, body, inst| !spirv_has(module, body, inst));
}

/// Whether SPIR-V has one instruction for this, and allows it no more error than the recipe has.
fn spirv_has(module: &Module, body: &Body, inst: &Inst) -> bool {
    use Op::*;
    let ty = inst.operands.first().map_or(Ty::BOOL, |&operand| module.ty(body, operand));
    let scalar = ty.scalar();
    let is_word = scalar.is_some_and(|scalar| scalar.bits() == 32);
    match inst.op {
        Modf | Frexp | AddSaturating | Rotate => false,
        QuadBroadcast => module.known_index(inst.operands[1]).is_some_and(|lane| lane < 4),
        QuadSwap => module.known_index(inst.operands[1]).is_some_and(|bits| (1..4).contains(&bits)),
        // Vulkan lets these be any rewriting of their formula, or leaves their edge cases open.
        Round | Fract | Ldexp | Mix | Step | Smoothstep | Radians | Degrees | Dot | Cross | Length
        | Distance | Normalize | FaceForward | Reflect | Refract | MatMul | Determinant | Inverse
        | PackUnorm4x8 | PackSnorm4x8 | PackUnorm2x16 | PackSnorm2x16 | UnpackUnorm4x8 | UnpackSnorm4x8
        | UnpackUnorm2x16 | UnpackSnorm2x16 => inst.floats != Floats::Strict,
        Rem | Mod | Sign if ty.is_float() => inst.floats != Floats::Strict,
        Mod => !scalar.is_some_and(|scalar| scalar.is_signed()),
        BitCount | BitReverse | FindLsb | FindMsb | BitExtract | BitInsert | AddCarry | SubBorrow => is_word,
        MulHigh => scalar.is_some_and(|scalar| scalar.bits() >= 32),
        Select => module.ty(body, inst.operands[1]).components().is_some(),
        Extract | Insert => {
            let path = &inst.operands[1..inst.operands.len() - usize::from(inst.op == Insert)];
            module.known_path(ty, path).is_some() || matches!(ty, Ty::Vector(..))
        }
        _ => true,
    }
}

pub(crate) fn lower_matrices(module: &mut Module) {
    expand_where(module, |module, body, inst| {
        Op::OF_MATRICES.contains(&inst.op)
            || inst.op == Op::Scale && matches!(module.ty(body, inst.result()), Ty::Matrix(..))
    });
}

pub(crate) fn lower_packed_dot(module: &mut Module) {
    expand_where(module, |_, _, inst| inst.op == Op::PackedDot);
}

/// A primitive is its own recipe, and so stays for the emitter to refuse.
pub(crate) fn lower_operations(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    let target =
        context.target.ok_or_else(|| Diagnostic::new("the pass `lower-operations` needs a `--target`"))?;
    expand_where(module, |_, _, inst| target.lacks.contains(&inst.op));
    Ok(())
}

pub(crate) fn lower_remainder(module: &mut Module) {
    rewrite(module, |b, inst| match (inst.op, &inst.operands[..]) {
        (Op::Rem, &[dividend, divisor]) if b.scalar(dividend).is_signed() => {
            let quotient = b.op(Op::Div, &[dividend, divisor]);
            let whole = b.op(Op::Mul, &[divisor, quotient]);
            vec![b.op(Op::Sub, &[dividend, whole])]
        }
        _ => b.push(inst),
    });
}

pub(super) fn expand_where(module: &mut Module, chosen: impl Fn(&Module, &Body, &Inst) -> bool) {
    rewrite(module, |b, inst| {
        let recipe = chosen(b.module, &b.body, &inst).then(|| Recipe::of(b.module, &b.body, &inst)).flatten();
        let Some(recipe) = recipe else { return b.push(inst) };
        let inputs: Vec<Value> = inst.operands.iter().flat_map(|&operand| b.split(operand)).collect();
        let mut outputs = instantiate(b, &recipe, &inputs).into_iter();
        inst.results.iter().map(|&result| b.join(b.body.locals[result].ty, &mut outputs)).collect()
    });
}

/// Appends a recipe's primitives, leaving out those that only test what it leaves undefined.
pub(super) fn instantiate(b: &mut Builder, recipe: &Recipe, inputs: &[Value]) -> Vec<Value> {
    let mut needed = vec![false; recipe.nodes.len()];
    recipe.outputs.iter().for_each(|&output| needed[output] = true);
    for (index, (_, node)) in recipe.nodes.iter().enumerate().rev() {
        match node {
            Node::Apply { args, .. } if needed[index] => args.iter().for_each(|&arg| needed[arg] = true),
            Node::Require { value, .. } if needed[index] => needed[*value] = true,
            _ => {}
        }
    }
    let mut values: Vec<Option<Value>> = Vec::with_capacity(needed.len());
    let made =
        |values: &[Option<Value>], node: usize| values[node].expect("what a needed node uses is needed");
    for ((ty, node), is_needed) in recipe.nodes.iter().zip(needed) {
        values.push(is_needed.then(|| match node {
            Node::Input(input) => inputs[*input],
            Node::Constant(bits) => b.module.splat(*ty, *bits),
            Node::Apply { op, imm, args } => {
                b.inst(*op, imm.clone(), &Vec::from_iter(args.iter().map(|&arg| made(&values, arg))))[0]
            }
            Node::Require { value, .. } => made(&values, *value),
        }));
    }
    recipe.outputs.iter().map(|&output| made(&values, output)).collect()
}
