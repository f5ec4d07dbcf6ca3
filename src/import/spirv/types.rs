//! Types, and the layouts that their decorations spell out.

use rspirv::spirv::{self as spv, Decoration, Op, StorageClass, Word as Id};
use rustc_hash::{FxHashMap, FxHashSet};
use sxir_emit::spelling;
use sxir_grammar::read::Namespace;
use sxir_grammar::{
    Diagnostic, Explicit, Handle, Image, Layout, Length, Module, Scalar, Struct, Ty, Usage, Value, limits,
    syntax,
};

use super::binary::Instruction;
use super::document::{Named, Target};
use super::{Imported, Importer, variable_pointers};

type Fields = Vec<(String, Ty)>;

#[derive(Default)]
pub(super) struct Types {
    known: FxHashMap<Id, Ty>,
    /// SPIR-V repeats a struct for each layout, and here those are one.
    structs: FxHashMap<(Option<String>, Fields), Ty>,
    layouts: FxHashMap<(Id, Option<Target>, Padding), Layout>,
}

/// Whether a type's layout may be a rule that pads its end, as std140 does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Padding {
    Allowed,
    /// Another member lies where the padding would be, as in Direct3D's constant buffers.
    Forbidden,
}

impl Importer<'_> {
    /// Refuses types that nest too deeply, or hold too many fields, for anything to walk them.
    pub(super) fn measure_types(&self) -> Imported<()> {
        let mut sizes = FxHashMap::<Id, (usize, usize)>::default();
        for inst in self.doc.preamble {
            let (members, own) = match inst.op {
                Op::TypeStruct => (inst.operands, inst.operands.len()),
                Op::TypeArray | Op::TypeRuntimeArray => (&inst.operands[..1], 0),
                _ => continue,
            };
            let inner = members.iter().filter_map(|member| sizes.get(member));
            let (depth, fields) =
                inner.fold((1, own), |(depth, fields), inner| (depth.max(inner.0 + 1), fields + inner.1));
            if depth > limits::TYPE_DEPTH || fields > limits::STRUCT_FIELDS {
                let (depth, fields) = (limits::TYPE_DEPTH, limits::STRUCT_FIELDS);
                let message = format!(
                    "this type nests more than {depth} deep, or has more than {fields} fields in all"
                );
                return Err(Diagnostic::at(inst.span, message).unsupported());
            }
            sizes.insert(inst.id, (depth, fields));
        }
        Ok(())
    }

    /// The type of a value. A pointer that is one is a number, or a few.
    pub(super) fn ty(&mut self, id: Id) -> Imported<Ty> {
        if let Some(&ty) = self.types.known.get(&id) {
            return Ok(ty);
        }
        let inst = self.doc.def(id)?;
        let ty = match (inst.op, inst.operands) {
            (Op::TypeBool, _) => Ty::BOOL,
            (Op::TypeInt, &[bits @ (8 | 16 | 32 | 64), signed]) => Scalar::integer(bits, signed != 0).into(),
            (Op::TypeFloat, [16]) => Scalar::F16.into(),
            (Op::TypeFloat, [32]) => Scalar::F32.into(),
            (Op::TypeFloat, [64]) => Scalar::F64.into(),
            (Op::TypeVector | Op::TypeMatrix, &[member, count @ 2..=4]) => match self.ty(member)? {
                Ty::Scalar(scalar) => Ty::Vector(count as u8, scalar),
                Ty::Vector(rows, scalar) if scalar.is_float() => Ty::Matrix(count as u8, rows, scalar),
                _ => return Err(self.cannot("a vector is made of scalars")),
            },
            (Op::TypeArray | Op::TypeRuntimeArray, &[element, ..]) => {
                let (element, length) = (self.member_type(element)?, self.length(inst)?);
                self.b.module.array_ty(element, length)
            }
            (Op::TypeStruct, _) => self.structure(inst)?,
            (Op::TypePointer, &[class, _]) if class == StorageClass::PhysicalStorageBuffer as u32 => Ty::U64,
            (Op::TypePointer, _) => variable_pointers::ENCODED,
            (Op::TypeSampler, _) => Ty::Handle(Handle::Sampler),
            (Op::TypeImage, _) => Ty::Handle(Handle::Image(self.image_type(inst)?)),
            (Op::TypeSampledImage, &[image]) => {
                let image = self.image_type(self.doc.def(image)?)?;
                // A texel buffer never has a sampler, whatever its type says.
                let usage =
                    if image.dim == sxir_grammar::Dim::Buffer { image.usage } else { Usage::Combined };
                Ty::Handle(Handle::Image(Image { usage, ..image }))
            }
            (other, _) => return Err(self.unsupported("type", format!("Op{other:?}"))),
        };
        self.types.known.insert(id, ty);
        Ok(ty)
    }

    /// The type of something that is held in memory or in a composite.
    pub(super) fn member_type(&mut self, id: Id) -> Imported<Ty> {
        match self.ty(id)? {
            Ty::Handle(_) => {
                Err(self.cannot("an image or sampler is used as a value; the shader needs legalising"))
            }
            ty => Ok(ty),
        }
    }

    pub(super) fn length(&mut self, array: &Instruction) -> Imported<Length> {
        array.operands.get(1).map_or(Ok(Length::Runtime), |&length| self.constant_length(length, "length"))
    }

    /// `name` is for the constant that it may have to become.
    pub(super) fn constant_length(&mut self, id: Id, name: &str) -> Imported<Length> {
        match self.named_constant(id, name)? {
            Value::Constant(id) if matches!(self.b.ty(Value::Constant(id)), Ty::I32 | Ty::U32) => {
                Ok(Length::Spec(id))
            }
            value => match self.b.module.known_index(value) {
                Some(length @ 1..=0x7fff_ffff) => Ok(Length::Fixed(length)),
                _ => Err(self.cannot("a length must be a positive 32-bit integer")),
            },
        }
    }

    fn structure(&mut self, inst: &Instruction) -> Imported<Ty> {
        let (mut fields, mut taken) = (Vec::new(), FxHashSet::default());
        for (&member, index) in inst.operands.iter().zip(0..) {
            let mut name =
                self.doc.name((inst.id, Some(index))).map_or_else(|| format!("m{index}"), syntax::symbol);
            while !taken.insert(name.clone()) {
                name = format!("{name}.{index}");
            }
            fields.push((name, self.member_type(member)?));
        }
        let key = (self.doc.name((inst.id, None)).map(str::to_owned), fields);
        if let Some(&ty) = self.types.structs.get(&key) {
            return Ok(ty);
        }
        let name = self.unique(Namespace::Type, key.0.as_deref().unwrap_or("Struct"));
        let ty =
            Ty::Struct(self.b.module.structs.push(Struct { name, fields: key.1.clone(), span: inst.span }));
        self.types.structs.insert(key, ty);
        Ok(ty)
    }

    fn image_type(&mut self, inst: &Instruction) -> Imported<Image> {
        let &[scalar, dim, _depth, arrayed, multisampled, sampled, format, ..] = inst.operands else {
            return Err(self.cannot("it is not an image"));
        };
        let named = Named(spv::Dim::from_u32(dim), dim);
        let dim = named.0.and_then(|dim| spelling::word_for(dim, spelling::dim));
        let dim = dim.ok_or_else(|| self.unsupported("image dimension", named))?;
        let usage = if sampled == 2 { Usage::Storage } else { Usage::Texture };
        let named = Named(spv::ImageFormat::from_u32(format), format);
        let format = match named.0.and_then(|format| spelling::word_for(format, spelling::format)) {
            // A texture is read as whatever it is.
            _ if usage == Usage::Texture || named.0 == Some(spv::ImageFormat::Unknown) => None,
            format => Some(format.ok_or_else(|| self.unsupported("image format", named))?),
        };
        let scalar =
            self.ty(scalar)?.scalar().filter(|&scalar| format.is_none_or(|own| own.scalar() == scalar));
        let scalar =
            scalar.ok_or_else(|| self.cannot("its image's format is not of the type that it is read as"))?;
        let image =
            Image { usage, dim, scalar, format, arrayed: arrayed != 0, multisampled: multisampled != 0 };
        image.problem().map_or(Ok(image), |problem| Err(self.cannot(problem)))
    }

    /// The layout of a type in the host's memory. A matrix takes its own from the `field` that holds it.
    pub(super) fn layout(&mut self, id: Id, field: Option<Target>) -> Imported<Layout> {
        self.padded_layout(id, field, Padding::Allowed)
    }

    fn padded_layout(&mut self, id: Id, field: Option<Target>, padding: Padding) -> Imported<Layout> {
        let inst = self.doc.def(id)?;
        let ty = self.ty(id)?;
        let key = (id, if inst.op == Op::TypeStruct { None } else { field }, padding);
        if let Some(&layout) = self.types.layouts.get(&key) {
            return Ok(layout);
        }
        let explicit = match (ty, field) {
            (Ty::Struct(_), _) => Explicit::Offsets(self.member_layouts(inst, padding)?),
            (Ty::Array(_), _) => {
                let stride = self.layout_number(inst, (id, None), Decoration::ArrayStride)?;
                Explicit::Stride(stride, self.element_layout(inst.operands[0], field, padding, stride)?)
            }
            (Ty::Matrix(.., scalar), Some(field)) => {
                let stride = self.layout_number(inst, field, Decoration::MatrixStride)?;
                let vectors = Explicit::Stride(stride, Layout::Scalar);
                if self.doc.has(field, Decoration::RowMajor) {
                    Explicit::Stride(scalar.bytes(), self.b.module.explicit_layout(vectors))
                } else {
                    vectors
                }
            }
            _ => return Ok(Layout::Scalar),
        };
        let mut layout = self.b.module.explicit_layout(explicit);
        if padding == Padding::Allowed {
            layout = simplest(self.b.module, ty, layout, Layout::Scalar);
        }
        self.types.layouts.insert(key, layout);
        Ok(layout)
    }

    /// The layout of an array's elements, which are `stride` bytes apart.
    fn element_layout(
        &mut self,
        element: Id,
        field: Option<Target>,
        padding: Padding,
        stride: u32,
    ) -> Imported<Layout> {
        let ty = self.ty(element)?;
        for padding in [padding, Padding::Forbidden] {
            let layout = self.padded_layout(element, field, padding)?;
            if self.b.module.size(ty, layout) <= stride.into() {
                return Ok(layout);
            }
        }
        // The validator does not notice this in a runtime array.
        Err(self.cannot(format!("an `ArrayStride` of {stride} makes elements overlap")))
    }

    /// The offset and the layout of each member of a struct.
    fn member_layouts(&mut self, structure: &Instruction, padding: Padding) -> Imported<Vec<(u32, Layout)>> {
        let fields = (0..structure.operands.len() as u32).map(|index| (structure.id, Some(index)));
        let offsets = fields.clone().map(|field| self.layout_number(structure, field, Decoration::Offset));
        let offsets = offsets.collect::<Imported<Vec<_>>>()?;
        let mut sorted = offsets.clone();
        sorted.sort_unstable();

        let mut members = Vec::new();
        for ((&member, field), offset) in structure.operands.iter().zip(fields).zip(offsets) {
            let mut layout = self.padded_layout(member, Some(field), padding)?;
            let ty = self.ty(member)?;
            let next_offset = sorted.get(sorted.partition_point(|&other| other <= offset));
            if next_offset.is_some_and(|&next| u64::from(next - offset) < self.b.module.size(ty, layout)) {
                layout = self.padded_layout(member, Some(field), Padding::Forbidden)?;
            }
            members.push((offset, layout));
        }
        Ok(members)
    }

    /// The number in a decoration that the type `inst` needs in order to be in a block.
    fn layout_number(&self, inst: &Instruction, target: Target, decoration: Decoration) -> Imported<u32> {
        self.doc.number(target, decoration).ok_or_else(|| {
            Diagnostic::at(inst.span, format!("invalid SPIR-V: a type in a block lacks its `{decoration:?}`"))
        })
    }
}

/// A rule that lays `ty` out as `layout` does, `preferred` if that will do; or else `layout` itself.
pub(super) fn simplest(module: &Module, ty: Ty, layout: Layout, preferred: Layout) -> Layout {
    let rules = [preferred, Layout::Std430, Layout::Std140, Layout::Scalar];
    rules.into_iter().find(|&rule| agree(module, ty, layout, rule)).unwrap_or(layout)
}

pub(super) fn agree(module: &Module, ty: Ty, one: Layout, other: Layout) -> bool {
    let alike = |(a, b): (sxir_grammar::Member, sxir_grammar::Member)| {
        a.offset == b.offset && agree(module, a.ty, a.layout, b.layout)
    };
    match ty {
        _ if one == other => true,
        Ty::Struct(_) => module.fields(ty, one).zip(module.fields(ty, other)).all(alike),
        Ty::Vector(..) | Ty::Matrix(..) | Ty::Array(_) => {
            alike((module.member(ty, one, 1), module.member(ty, other, 1)))
        }
        Ty::Scalar(_) | Ty::Pointer(_) | Ty::Handle(_) => true,
    }
}
