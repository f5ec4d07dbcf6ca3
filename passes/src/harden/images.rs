//! Keeps a texel's address, level and sample inside its image.

use sxir_grammar::{Builder, Dim, Extra, Imm, Inst, Op, Scalar, Ty, Usage, Value};

use super::bounds::{Guard, Policy};

pub(super) fn confine(guard: &mut Guard, b: &mut Builder, inst: &mut Inst) {
    let pointer = inst.operands[0];
    let image = b.module.image(b.ty(pointer)).expect("the operand is an image");
    if image.dim == Dim::Subpass {
        return;
    }
    // A write outside an image is dropped already, and must stay so.
    if inst.op == Op::ImageWrite {
        guard.policy = Policy::Zero;
    }
    let mut extras =
        Vec::from_iter(inst.extras().iter().map(|&extra| (extra, inst.extra(extra).expect("it has it"))));
    inst.operands.truncate(inst.operands.len() - extras.len());
    for (extra, value) in &mut extras {
        let count = match extra {
            Extra::Lod => b.op(Op::ImageLevels, &[pointer]),
            Extra::Sample => b.op(Op::ImageSamples, &[pointer]),
            _ => continue,
        };
        let confined = guard.confine(b, *value, count);
        *value = b.convert(confined, Scalar::I32);
    }
    if inst.op != Op::ImageSize {
        let offset = extras.extract_if(.., |(extra, _)| *extra == Extra::Offset).next();
        let address = offset.map_or(inst.operands[1], |(_, offset)| moved(b, inst.operands[1], offset));
        let has_levels = image.usage != Usage::Storage && !image.multisampled && image.dim != Dim::Buffer;
        let level = extras.iter().find(|(extra, _)| *extra == Extra::Lod).map(|&(_, level)| level);
        let mut size = match has_levels.then(|| level.unwrap_or_else(|| b.index(0))) {
            Some(level) => b.inst(Op::ImageSize, Imm::Extras(vec![Extra::Lod]), &[pointer, level])[0],
            None => b.op(Op::ImageSize, &[pointer]),
        };
        if image.dim == Dim::Cube {
            size = with_faces(b, size);
        }
        let confined = guard.confine(b, address, size);
        inst.operands[1] = b.convert(confined, Scalar::I32);
    }
    inst.operands.extend(extras.iter().map(|&(_, value)| value));
    inst.imm = Imm::Extras(extras.into_iter().map(|(extra, _)| extra).collect());
}

/// An address plus an offset, which has no component for the layer.
fn moved(b: &mut Builder, address: Value, mut offset: Value) -> Value {
    if b.ty(offset) != b.ty(address) {
        let none = b.index(0);
        offset = b.op(Op::Vector, &[offset, none]);
    }
    b.op(Op::Add, &[address, offset])
}

/// A cube's size as its addresses count it, with six layers for each cube.
fn with_faces(b: &mut Builder, size: Value) -> Value {
    let (mut parts, faces) = (b.split(size), b.number(Ty::I32, 6));
    let layers = parts.drain(2..).next().map_or(faces, |cubes| b.op(Op::Mul, &[cubes, faces]));
    b.op(Op::Vector, &[parts[0], parts[1], layers])
}
