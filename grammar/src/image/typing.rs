//! The typing rules of the image operations, which depend on the kind of image.

use super::{Dim, Extra, Handle, Image, Usage};
use crate::typing::{ResultTy, TypeError, wrong};
use crate::{Length, Module, Op, Pointer, Scalar, Space, Ty, Value};

impl Module {
    /// The image that a value of type `ty` points to.
    pub fn image(&self, ty: Ty) -> Option<Image> {
        match self.pointer(ty).filter(|pointer| pointer.count.is_none())?.pointee {
            Ty::Handle(Handle::Image(image)) => Some(image),
            _ => None,
        }
    }
}

impl Op {
    /// The keywords that may follow an image operation's operands.
    pub fn extras(self) -> &'static [Extra] {
        use Extra::*;
        match self {
            Self::ImageRead | Self::ImageWrite | Self::Texel => &[Sample],
            Self::Fetch => &[Lod, Offset, Sample],
            Self::Sample | Self::SampleProjected => &[Sampler, Compare, Bias, Lod, Dx, Dy, Offset, MinLod],
            Self::Gather => &[Sampler, Compare, Component, Offset, Offsets],
            Self::QueryLod => &[Sampler],
            Self::ImageSize => &[Lod],
            _ => &[],
        }
    }

    /// Whether it takes a place in floats, and so needs a sampler.
    pub fn samples(self) -> bool {
        self.extras().contains(&Extra::Sampler)
    }
}

impl Image {
    /// The type of `op`'s operand `index`, which comes after the image and has no keyword.
    pub fn operand(self, op: Op, index: usize) -> Ty {
        match op {
            _ if index > 1 => self.texel(),
            Op::QueryLod => Ty::of(Scalar::F32, self.direction_length()),
            Op::SampleProjected => Ty::of(Scalar::F32, self.direction_length() + 1),
            _ if op.samples() => Ty::of(Scalar::F32, self.direction_length() + u8::from(self.arrayed)),
            _ => Ty::of(Scalar::I32, self.address_length()),
        }
    }

    /// The type of a keyword's operand, if it is a scalar or a vector.
    pub fn extra(self, op: Op, extra: Extra) -> Option<Ty> {
        Some(match extra {
            Extra::Sampler | Extra::Offsets => return None,
            Extra::Compare | Extra::Bias | Extra::MinLod => Ty::F32,
            Extra::Lod if op.samples() => Ty::F32,
            Extra::Lod | Extra::Component | Extra::Sample => Ty::I32,
            Extra::Dx | Extra::Dy => Ty::of(Scalar::F32, self.direction_length()),
            Extra::Offset => Ty::of(Scalar::I32, self.axes()),
        })
    }
}

pub(crate) fn check(
    module: &Module,
    op: Op,
    extras: &[Extra],
    operands: &[Value],
    types: &[Ty],
) -> Result<Vec<ResultTy>, TypeError> {
    let image = module.image(types[0]).expect("the anchor is an image");
    if let Some(problem) = problem(op, image, extras) {
        return Err(TypeError::Other(problem.to_owned()));
    }
    let fixed = op.info().takes.len();
    if let Some(index) = (1..fixed).find(|&index| types[index] != image.operand(op, index)) {
        return wrong(index, module.describe(image.operand(op, index)));
    }
    for (&keyword, index) in extras.iter().zip(fixed..) {
        let (ty, is_computed) = (types[index], operands[index].local().is_some());
        let wanted = match (keyword, image.extra(op, keyword), ty) {
            (Extra::Component | Extra::Offsets, ..) if is_computed => "a literal".to_owned(),
            (Extra::Offset, ..) if is_computed && op != Op::Gather => "a literal".to_owned(),
            (_, Some(wanted), _) if wanted == ty => continue,
            (_, Some(wanted), _) => module.describe(wanted),
            (Extra::Sampler, ..) if module.pointer(ty) == Some(Pointer::to_handle(Handle::Sampler)) => {
                continue;
            }
            (Extra::Sampler, ..) => "a sampler".to_owned(),
            (.., Ty::Array(id))
                if module.array(id).element == Ty::Vector(2, Scalar::I32)
                    && module.array(id).length == Length::Fixed(4) =>
            {
                continue;
            }
            _ => "an `(array (vec 2 i32) 4)`".to_owned(),
        };
        return wrong(index, wanted);
    }
    Ok(vec![ResultTy::Value(match op {
        Op::ImageWrite => return Ok(Vec::new()),
        Op::Texel => return Ok(vec![ResultTy::Pointer(Pointer::new(Space::Texel, image.scalar.into()))]),
        Op::Sample | Op::SampleProjected if extras.contains(&Extra::Compare) => image.scalar.into(),
        Op::ImageSize => Ty::of(Scalar::I32, image.axes() + u8::from(image.arrayed)),
        Op::ImageLevels | Op::ImageSamples => Ty::I32,
        Op::QueryLod => Ty::Vector(2, Scalar::F32),
        _ => image.texel(),
    })])
}

/// Why `op` cannot be applied to this image with these keywords.
fn problem(op: Op, image: Image, extras: &[Extra]) -> Option<&'static str> {
    let has = |extra| extras.contains(&extra);
    let is_storage = image.usage == Usage::Storage;
    let has_levels = !is_storage && !image.multisampled && image.dim != Dim::Buffer;
    let ways = [Extra::Bias, Extra::Lod, Extra::Dx].into_iter().filter(|&extra| has(extra)).count();
    let is_word = image.format.is_some_and(|format| format.channels() == [32]);
    let rules = [
        (!extras.is_sorted_by(|a, b| a < b), "the keywords are out of order"),
        (extras.iter().any(|extra| !op.extras().contains(extra)), "it has a keyword that it cannot have"),
        (
            matches!(op, Op::ImageRead | Op::ImageWrite | Op::Texel) && !is_storage,
            "a texture is read with `fetch` or `sample`, and never written",
        ),
        ((op == Op::Fetch || op.samples()) && is_storage, "an image is read with `image-read`"),
        (image.dim == Dim::Subpass && op != Op::ImageRead, "a subpass input can only be read"),
        (op == Op::Texel && !is_word, "atomics need the format r32i, r32ui or r32f"),
        (op == Op::Fetch && image.dim == Dim::Cube, "a cube can only be sampled"),
        (op.samples() && !has_levels, "a texel buffer or a multisampled texture can only be fetched from"),
        (
            op.samples() && image.usage == Usage::Texture && !has(Extra::Sampler),
            "this texture has no sampler of its own, so give one with `:sampler`",
        ),
        ((has(Extra::Lod) || op == Op::ImageLevels) && !has_levels, "this image has no levels"),
        (
            op.extras().contains(&Extra::Sample) && has(Extra::Sample) != image.multisampled,
            "a multisampled image needs `:sample`, and no other takes it",
        ),
        (op == Op::ImageSamples && !image.multisampled, "this image is not multisampled"),
        (has(Extra::Dx) != has(Extra::Dy), "`:dx` and `:dy` go together"),
        (ways > 1, "the level comes from only one of `:bias`, `:lod`, and `:dx` with `:dy`"),
        (has(Extra::MinLod) && has(Extra::Lod), "`:min-lod` does not go with `:lod`"),
        ((has(Extra::Offset) || has(Extra::Offsets)) && image.dim == Dim::Cube, "a cube takes no offset"),
        (has(Extra::Offset) && has(Extra::Offsets), "give `:offset` or `:offsets`, not both"),
        (has(Extra::Compare) && image.scalar != Scalar::F32, "only a texture of floats can be compared with"),
        (op == Op::Gather && image.axes() != 2, "only a 2d texture or a cube can be gathered from"),
        (
            op == Op::Gather && has(Extra::Compare) == has(Extra::Component),
            "give one of `:component` and `:compare`",
        ),
        (
            op == Op::SampleProjected && (image.arrayed || image.dim == Dim::Cube),
            "a cube or a texture with layers cannot be projected",
        ),
    ];
    rules.into_iter().find(|&(is_broken, _)| is_broken).map(|(_, problem)| problem)
}
