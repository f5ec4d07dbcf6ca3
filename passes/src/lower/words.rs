//! Reaches a buffer that holds 8- or 16-bit numbers through a second global at its binding, which sees it as words.
//!
//! Other invocations may be writing the rest of a word, so where a buffer is writable its narrow numbers are read and
//! written by atomics. The buffer must be a whole number of words, which a dispatch checks.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use sxir_grammar::target::{Feature, Target};
use sxir_grammar::{
    Builder, Diagnostic, Effect, Global, GlobalId, Inst, Layout, Length, Module, Op, Pointer, Scalar, Space,
    Ty, Value,
};

use super::pointers::inline_for_spirv;
use crate::pipeline::Context;
use crate::rewrite::rewrite_func;

pub(crate) fn lower_words(module: &mut Module, context: &mut Context) -> Result<(), Diagnostic> {
    let narrow = seen_as_words(module, context.target);
    if narrow.is_empty() {
        return Ok(());
    }
    inline_for_spirv(module);
    let (pushed, bound): (Vec<GlobalId>, Vec<GlobalId>) =
        narrow.iter().partition(|&&id| module.globals[id].offset.is_some());
    let mut views = Vec::from_iter(bound.into_iter().map(|id| (id, add_view(module, id, &[id]))));
    // Push constants may share a word, so they all share a view.
    if let Some(&first) = pushed.first() {
        let all = Vec::from_iter(module.globals.keys().filter(|&id| module.globals[id].offset.is_some()));
        let view = add_view(module, first, &all);
        views.extend(all.into_iter().map(|id| (id, view)));
    }
    let mut refusal = None;
    for func in module.funcs.keys() {
        let starts = views.iter().map(|&(id, view)| {
            let byte = module.splat(Ty::U32, module.globals[id].offset.unwrap_or(0).into());
            (Value::Global(id), Spot { words: Value::Global(view), byte })
        });
        let mut spots: FxHashMap<Value, Spot> = starts.collect();
        rewrite_func(module, func, &mut |b, inst| match inst
            .operands
            .first()
            .and_then(|first| spots.get(first))
        {
            Some(&spot) => replace(b, &inst, spot, &mut spots).unwrap_or_else(|| {
                let message = format!(
                    "this `{}` is on a buffer with narrow numbers, which the target can only see as words",
                    inst.op
                );
                refusal.get_or_insert(Diagnostic::at(inst.span, message).unsupported());
                b.push(inst)
            }),
            None => b.push(inst),
        });
    }
    refusal.map_or(Ok(()), Err)
}

/// The globals that hold a number which the target cannot reach as it is.
pub(crate) fn seen_as_words(module: &Module, target: Option<&Target>) -> Vec<GlobalId> {
    let used = BTreeSet::from_iter(module.funcs.keys().flat_map(|func| module.globals_used(func)));
    let is_narrow = |&id: &GlobalId| {
        let pointer = module.global_pointer(id);
        let is_lacking = |ty: Ty| ty.scalar().is_some_and(|scalar| is_lacking(target, pointer.space, scalar));
        pointer.space.has_layout() && module.contains(pointer.pointee, &is_lacking)
    };
    used.into_iter().filter(is_narrow).collect()
}

/// With no target, every narrow integer is lacking.
fn is_lacking(target: Option<&Target>, space: Space, scalar: Scalar) -> bool {
    let Some(target) = target else { return scalar.is_integer() && scalar.bits() < 32 };
    [Feature::for_storage(space, scalar), Feature::for_narrow(scalar)]
        .iter()
        .flatten()
        .any(|own| !target.features.contains(own))
}

/// A global like `model` that sees all of `globals` as words.
fn add_view(module: &mut Module, model: GlobalId, globals: &[GlobalId]) -> GlobalId {
    let ends = globals.iter().map(|&id| {
        let pointer = module.global_pointer(id);
        let end =
            module.size(pointer.pointee, pointer.layout) as u32 + module.globals[id].offset.unwrap_or(0);
        // A length may yet be specialised, up to what devices commonly take.
        let may_grow = module.contains(
            pointer.pointee,
            &|ty| matches!(ty, Ty::Array(id) if matches!(module.array(id).length, Length::Spec(_))),
        );
        end.max(u32::from(may_grow) * if pointer.space == Space::Uniform { 64 << 10 } else { 128 })
    });
    let (bytes, pointer) = (ends.max().unwrap_or(0), module.global_pointer(model));
    let pointee = match pointer.space {
        Space::Buffer => module.array_ty(Ty::U32, Length::Runtime),
        // A uniform's elements are 16 bytes apart.
        Space::Uniform => module.array_ty(Ty::Vector(4, Scalar::U32), Length::Fixed(bytes.div_ceil(16))),
        _ => module.array_ty(Ty::U32, Length::Fixed(bytes.div_ceil(4))),
    };
    let ty = module.pointer_ty(Pointer { pointee, layout: pointer.space.default_layout(), ..pointer });
    module.globals[model].aliased |= pointer.space.has_binding();
    module.globals[model].is_pinned = true;
    let model = module.globals[model].clone();
    let name = module.unused_name(&format!("{}.words", model.name));
    module.globals.push(Global { name, ty, offset: model.offset.map(|_| 0), ..model })
}

/// Where a pointer points.
#[derive(Clone, Copy)]
struct Spot {
    words: Value,
    byte: Value,
}

fn replace(
    b: &mut Builder,
    inst: &Inst,
    mut spot: Spot,
    spots: &mut FxHashMap<Value, Spot>,
) -> Option<Vec<Value>> {
    let pointer = b.pointer(inst.operands[0]);
    let mut parts = Vec::new();
    match inst.op {
        Op::Pick => spot.words = b.inst(Op::Pick, inst.imm.clone(), &[spot.words, inst.operands[1]])[0],
        Op::At => spot.byte = follow(b, spot.byte, pointer, &inst.operands[1..]),
        Op::ArrayLength => {
            let (words, stride) =
                (b.op(Op::ArrayLength, &[spot.words]), b.module.stride(pointer.pointee, pointer.layout));
            let bytes = with(b, Op::Mul, words, 4);
            let end = b.op(Op::Max, &[bytes, spot.byte]);
            let rest = b.op(Op::Sub, &[end, spot.byte]);
            return Some(vec![with(b, Op::Div, rest, stride)]);
        }
        Op::Load => {
            scalars(b.module, pointer.pointee, pointer.layout, 0, &mut parts);
            let loaded = Vec::from_iter(
                parts.into_iter().map(|(scalar, offset)| spot.after(b, offset).load(b, scalar)),
            );
            return Some(vec![b.join(pointer.pointee, &mut loaded.into_iter())]);
        }
        Op::Store => {
            scalars(b.module, pointer.pointee, pointer.layout, 0, &mut parts);
            for ((_, offset), value) in parts.into_iter().zip(b.split(inst.operands[1])) {
                spot.after(b, offset).store(b, value);
            }
            return Some(Vec::new());
        }
        // The least and the greatest depend on the sign.
        _ if inst.op.effect() == Effect::Atomic
            && (pointer.pointee == Ty::U32
                || pointer.pointee == Ty::I32 && !matches!(inst.op, Op::AtomicMin | Op::AtomicMax)) =>
        {
            let values =
                Vec::from_iter(inst.operands[1..].iter().map(|&value| b.convert(value, Scalar::U32)));
            let operands = [vec![spot.word(b)], values].concat();
            let old = b.inst(inst.op, inst.imm.clone(), &operands);
            return Some(old.into_iter().map(|old| b.convert(old, b.scalar(inst.result()))).collect());
        }
        _ => return None,
    }
    spots.insert(inst.result(), spot);
    Some(Vec::new())
}

fn with(b: &mut Builder, op: Op, value: Value, number: u64) -> Value {
    let number = b.module.splat(Ty::U32, number);
    b.op(op, &[value, number])
}

fn follow(b: &mut Builder, mut byte: Value, mut pointer: Pointer, path: &[Value]) -> Value {
    for &index in path {
        byte = match pointer.pointee {
            ty @ Ty::Struct(_) => with(
                b,
                Op::Add,
                byte,
                b.module.member(ty, pointer.layout, b.module.path_index(ty, index)).offset,
            ),
            ty => {
                let index = b.convert(index, Scalar::U32);
                let offset = with(b, Op::Mul, index, b.module.stride(ty, pointer.layout));
                b.op(Op::Add, &[byte, offset])
            }
        };
        pointer = b.module.follow(pointer, &[index]);
    }
    byte
}

/// Each scalar of a value, with its offset.
fn scalars(module: &Module, ty: Ty, layout: Layout, start: u64, found: &mut Vec<(Scalar, u64)>) {
    if let Ty::Scalar(scalar) = ty {
        found.push((scalar, start));
    }
    for member in (0..module.member_count(ty).unwrap_or(0)).map(|index| module.member(ty, layout, index)) {
        scalars(module, member.ty, member.layout, start + member.offset, found);
    }
}

impl Spot {
    fn after(self, b: &mut Builder, offset: u64) -> Self {
        Self { byte: if offset == 0 { self.byte } else { with(b, Op::Add, self.byte, offset) }, ..self }
    }

    fn word(self, b: &mut Builder) -> Value {
        let index = with(b, Op::Shr, self.byte, 2);
        let path = match b.pointer(self.words).space {
            Space::Uniform => vec![self.words, with(b, Op::Shr, index, 2), with(b, Op::BitAnd, index, 3)],
            _ => vec![self.words, index],
        };
        b.op(Op::At, &path)
    }

    /// How many bits of its word come before it.
    fn shift(self, b: &mut Builder) -> Value {
        let within = with(b, Op::BitAnd, self.byte, 3);
        with(b, Op::Mul, within, 8)
    }

    fn load(self, b: &mut Builder, ty: Scalar) -> Value {
        let (word, is_shared) = (self.word(b), ty.bits() < 32 && !b.pointer(self.words).read_only);
        let mut bits = b.op(if is_shared { Op::AtomicLoad } else { Op::Load }, &[word]);
        if ty.bits() == 64 {
            let high = self.after(b, 4).load(b, Scalar::U32);
            bits = b.op(Op::Vector, &[bits, high]);
        } else if ty.bits() < 32 {
            let shift = self.shift(b);
            bits = b.op(Op::Shr, &[bits, shift]);
        }
        match ty {
            Scalar::F16 => half_from_bits(b, bits),
            _ if ty.bits() <= 32 && ty.is_integer() => b.convert(bits, ty),
            _ => b.typed(Op::Bitcast, ty, &[bits]),
        }
    }

    fn store(self, b: &mut Builder, value: Value) {
        let ty = b.scalar(value);
        if ty.bits() >= 32 {
            let words = b.typed(Op::Bitcast, Ty::of(Scalar::U32, ty.bits() as u8 / 32), &[value]);
            for (bits, offset) in b.split(words).into_iter().zip([0, 4]) {
                let word = self.after(b, offset).word(b);
                b.store(word, bits);
            }
            return;
        }
        let bits = if ty == Scalar::F16 { bits_of_half(b, value) } else { b.convert(value, Scalar::U32) };
        let (word, shift, mask) = (self.word(b), self.shift(b), b.module.splat(Ty::U32, ty.mask()));
        let own = b.op(Op::BitAnd, &[bits, mask]);
        let [field, own] = [mask, own].map(|low| b.op(Op::Shl, &[low, shift]));
        let others = b.op(Op::BitNot, &[field]);
        b.op(Op::AtomicAnd, &[word, others]);
        b.op(Op::AtomicOr, &[word, own]);
    }
}

/// The f16 in the low half of a word, by way of no 16-bit integer.
pub(super) fn half_from_bits(b: &mut Builder, word: Value) -> Value {
    let operands = [b.typed(Op::Bitcast, Ty::Vector(2, Scalar::F16), &[word]), b.index(0)];
    b.op(Op::Extract, &operands)
}

pub(super) fn bits_of_half(b: &mut Builder, half: Value) -> Value {
    let zero = b.number(Scalar::F16, 0);
    let pair = b.op(Op::Vector, &[half, zero]);
    b.typed(Op::Bitcast, Ty::U32, &[pair])
}
