//! Keeps each 8- or 16-bit integer in 32 bits, extended as its sign says, so that no narrow type is left.
//!
//! Whatever can carry past the narrow width is cut back to it. Memory with a layout must have been through `lower-words`.

use sxir_grammar::target::Feature;
use sxir_grammar::{Builder, Diagnostic, Group, Imm, Inst, Module, Op, Scalar, Ty, Value};

use super::expand::expand_where;
use super::words::{bits_of_half, half_from_bits};
use crate::pipeline::Context;
use crate::retype::{Change, retype};
use crate::rewrite::rewrite_func;

pub(crate) fn lower_narrow(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    let lacking = |scalar| {
        Feature::for_narrow(scalar)
            .filter(|own| context.target.is_none_or(|target| !target.features.contains(own)))
    };
    let is_narrow = |ty: Ty| ty.scalar().and_then(lacking).is_some();
    refuse_what_is_seen(module, &lacking)?;
    expand_where(module, |module, body, inst| {
        let mut values =
            inst.operands.iter().copied().chain(inst.results.iter().map(|&result| result.into()));
        !is_alike_when_wide(inst.op) && values.any(|value| is_narrow(module.ty(body, value)))
    });
    let before = module.clone();
    let spared = Vec::from_iter(module.globals.keys().filter(|&id| is_seen(module.global_pointer(id).space)));
    let wide = |scalar: Scalar| {
        if lacking(scalar).is_some() { Scalar::integer(32, scalar.is_signed()) } else { scalar }
    };
    retype(module, Change { scalar: &wide, length: &|length| length, spared: &spared });
    for func in module.funcs.keys() {
        let mut was = rustc_hash::FxHashMap::default();
        let body = &before.funcs[func].body;
        body.region.walk(&mut |inst| {
            was.extend(
                inst.operands
                    .first()
                    .filter(|_| inst.op == Op::Switch)
                    .map(|&own| (inst.label(), before.scalar_of(body, own))),
            );
        });
        rewrite_func(module, func, &mut |b, mut inst| {
            if let Imm::Cases(label, cases) = &mut inst.imm {
                cases
                    .iter_mut()
                    .flatten()
                    .for_each(|bits| *bits = was[label].to_i128(*bits) as u64 & wide(was[label]).mask());
            }
            let narrow =
                inst.results.first().map(|&result| body.locals[result].ty).filter(|&ty| is_narrow(ty));
            replace(b, inst, narrow.and_then(Ty::scalar))
        });
    }
    Ok(())
}

fn is_seen(space: sxir_grammar::Space) -> bool {
    space.has_layout() || space.is_interface()
}

/// The host, or another stage, knows the width of what it shares with the module.
fn refuse_what_is_seen(
    module: &Module,
    lacking: &dyn Fn(Scalar) -> Option<Feature>,
) -> Result<(), Diagnostic> {
    let needed = |ty: Ty| {
        let is_in = |scalar: &Scalar| module.contains(ty, &|inner| inner.scalar() == Some(*scalar));
        [Scalar::I8, Scalar::U8, Scalar::I16, Scalar::U16].into_iter().filter(is_in).find_map(lacking)
    };
    let refusal = |span, feature, what: &str| {
        Diagnostic::at(span, format!("this needs `{feature}`, since it is {what}")).unsupported()
    };
    let constants = module.constants.values().filter(|constant| constant.varies());
    let mut first = constants.into_iter().find_map(|constant| {
        let in_formula =
            constant.formula.iter().flat_map(|formula| formula.locals.values().map(|local| local.ty));
        let feature = in_formula.chain([module.literal(constant.value).ty]).find_map(needed)?;
        Some(
            refusal(constant.span, feature, "a specialization constant")
                .note("the pass `specialize` makes it a plain one"),
        )
    });
    for body in module.funcs.values().map(|func| &func.body) {
        body.region.walk(&mut |inst| {
            let values =
                inst.operands.iter().copied().chain(inst.results.iter().map(|&result| result.into()));
            let mut pointers = values
                .filter_map(|value| module.pointer(module.ty(body, value)))
                .filter(|to| is_seen(to.space));
            let found = pointers.find_map(|to| {
                Some(refusal(inst.span, needed(to.pointee)?, &format!("in {} memory", to.space)))
            });
            first = first.take().or(found);
        });
    }
    first.map_or(Ok(()), Err)
}

/// Whether an operation on extended integers gives the narrow result, once that is cut back.
fn is_alike_when_wide(op: Op) -> bool {
    use Op::*;
    match op.group() {
        Group::Arithmetic | Group::Bits | Group::Conversion => {
            matches!(op, Add | Sub | Mul | Div | Rem | Mod | Neg | Abs | Sign | Min | Max | Clamp | Convert)
                || matches!(op, BitAnd | BitOr | BitXor | BitNot | Shl | Shr)
        }
        _ => true,
    }
}

/// `narrow` is what the result was made of, if it has been widened.
fn replace(b: &mut Builder, inst: Inst, narrow: Option<Scalar>) -> Vec<Value> {
    use Op::*;
    let (op, from) = (inst.op, inst.operands.first().map(|&operand| b.ty(operand)));
    let results = match (op, from, inst.results.first().map(|&result| b.ty(result.into()))) {
        (Bitcast, Some(Ty::Scalar(Scalar::F16)), Some(Ty::Scalar(to))) if to.bits() == 32 => {
            let bits = bits_of_half(b, inst.operands[0]);
            vec![b.convert(bits, to)]
        }
        (Bitcast, Some(Ty::Scalar(from)), Some(Ty::Scalar(Scalar::F16))) if from.bits() == 32 => {
            vec![half_from_bits(b, inst.operands[0])]
        }
        _ => b.push(inst),
    };
    let Some(narrow) = narrow else { return results };
    let ([least, greatest], ty) = (<[i128; 2]>::from(narrow.range()).map(|end| end as f64), b.ty(results[0]));
    let steps = match op {
        // An exclusive scan starts from the wide type's least or greatest.
        SubgroupMin | SubgroupMax => vec![(Max, least), (Min, greatest)],
        Add | Sub | Mul | Neg | Abs | BitNot | Shl | Convert | Bitcast | SubgroupAdd | SubgroupMul
        | SubgroupAnd => {
            let spare = f64::from(32 - narrow.bits());
            if narrow.is_signed() { vec![(Shl, spare), (Shr, spare)] } else { vec![(BitAnd, greatest)] }
        }
        _ => return results,
    };
    let cut = steps.into_iter().fold(results[0], |value, (op, number)| {
        let number = b.number(ty, number);
        b.op(op, &[value, number])
    });
    vec![cut]
}
