//! Image instructions. An image or sampler that has been loaded stays the place that it was loaded from.

use rspirv::spirv::{ImageOperands, Op as Core, Word as Id};
use sxir_emit::spelling::IMAGE_OPERANDS;
use sxir_grammar::{Extra, Image, Imm, Op, Ty, Value};

use super::binary::Instruction;
use super::coherence::Sharing;
use super::pointers::{Place, Root};
use super::{Imported, Importer, Meaning};

impl Importer<'_> {
    /// Translates an instruction on images, and says whether it was one.
    pub(super) fn image(&mut self, inst: &Instruction) -> Imported<bool> {
        // Each with the operand that comes between its coordinate and its image operands, if any does.
        let (op, leading) = match inst.op {
            Core::SampledImage | Core::Image | Core::ImageTexelPointer => {
                let place = self.image_place(inst)?;
                self.meanings.insert(inst.id, Meaning::Place(place));
                return Ok(true);
            }
            Core::ImageRead => (Op::ImageRead, None),
            Core::ImageWrite => (Op::ImageWrite, None),
            Core::ImageFetch => (Op::Fetch, None),
            Core::ImageSampleImplicitLod | Core::ImageSampleExplicitLod => (Op::Sample, None),
            Core::ImageSampleDrefImplicitLod | Core::ImageSampleDrefExplicitLod => {
                (Op::Sample, Some(Extra::Compare))
            }
            Core::ImageSampleProjImplicitLod | Core::ImageSampleProjExplicitLod => {
                (Op::SampleProjected, None)
            }
            Core::ImageSampleProjDrefImplicitLod | Core::ImageSampleProjDrefExplicitLod => {
                (Op::SampleProjected, Some(Extra::Compare))
            }
            Core::ImageGather => (Op::Gather, Some(Extra::Component)),
            Core::ImageDrefGather => (Op::Gather, Some(Extra::Compare)),
            Core::ImageQueryLod => (Op::QueryLod, None),
            Core::ImageQuerySize => (Op::ImageSize, None),
            Core::ImageQuerySizeLod => (Op::ImageSize, Some(Extra::Lod)),
            Core::ImageQueryLevels => (Op::ImageLevels, None),
            Core::ImageQuerySamples => (Op::ImageSamples, None),
            _ => return Ok(false),
        };
        let (mut place, image) = (self.place(inst.operands[0])?, self.image_of(inst.operands[0])?);
        let (plain, rest) = inst.operands[1..].split_at(op.info().takes.len() - 1);
        let mut keyed = Vec::from_iter(leading.into_iter().zip(rest.iter().copied()));
        keyed.extend(self.image_operands(&mut place, image, &rest[keyed.len()..])?);
        keyed.sort();

        let mut operands = Vec::new();
        for (&id, index) in plain.iter().zip(1..) {
            operands.push(self.fitted(id, image.operand(op, index))?);
        }
        for &(extra, id) in &keyed {
            let value = image.extra(op, extra).map(|ty| self.fitted(id, ty));
            operands.push(value.unwrap_or_else(|| self.value(id))?);
        }
        let sampler = place
            .sampler
            .take()
            .filter(|_| op.samples())
            .map(|sampler| self.pointer(&sampler))
            .transpose()?;
        operands.splice(plain.len()..plain.len(), sampler);
        operands.insert(0, self.pointer(&place)?);
        let extras = sampler.map(|_| Extra::Sampler).into_iter().chain(keyed.iter().map(|&(extra, _)| extra));
        for result in self.inst(op, Imm::Extras(extras.collect()), &operands)? {
            let value = self.ty(inst.ty).and_then(|ty| self.fit(result, ty))?;
            self.define(inst, value);
        }
        Ok(true)
    }

    fn image_place(&mut self, inst: &Instruction) -> Imported<Place> {
        let place = self.place(inst.operands[0])?;
        Ok(match inst.operands[1..] {
            [sampler] => Place { sampler: Some(Box::new(self.place(sampler)?)), ..place },
            [address, sample] => {
                let image = self.image_of(inst.operands[0])?;
                let address = self.fitted(address, image.operand(Op::Texel, 1))?;
                let sample = image.multisampled.then(|| self.fitted(sample, Ty::I32)).transpose()?;
                Place::at(Root::Texel(Box::new(place), address, sample))
            }
            _ => Place { sampler: None, ..place },
        })
    }

    /// The kind of image that an id is, or points to.
    fn image_of(&mut self, id: Id) -> Imported<Image> {
        let ty = self.doc.def(id)?.ty;
        match self.ty(self.doc.pointer(ty).map_or(ty, |(_, pointee)| pointee))? {
            Ty::Handle(sxir_grammar::Handle::Image(image)) => Ok(image),
            _ => Err(self.cannot("its operand is no image")),
        }
    }

    fn image_operands(
        &mut self,
        place: &mut Place,
        image: Image,
        words: &[u32],
    ) -> Imported<Vec<(Extra, Id)>> {
        let (&mask, ids) = words.split_first().unwrap_or((&0, &[]));
        let mask = ImageOperands::from_bits_retain(mask);
        if matches!(self.op, Core::ImageRead | Core::ImageWrite) {
            self.share(place, Sharing::of_texel(mask));
        }
        let other_sign =
            if image.scalar.is_signed() { ImageOperands::ZERO_EXTEND } else { ImageOperands::SIGN_EXTEND };
        if mask.intersects(other_sign | ImageOperands::OFFSETS) {
            return Err(self.unsupported(
                "image operand",
                (mask & (other_sign | ImageOperands::OFFSETS)).iter_names().next().unwrap_or(("", mask)).0,
            ));
        }
        let present = IMAGE_OPERANDS.into_iter().filter(|&(bit, _)| mask.contains(bit));
        Ok(present.flat_map(|(_, extras)| extras).copied().zip(ids.iter().copied()).collect())
    }

    fn fitted(&mut self, id: Id, ty: Ty) -> Imported<Value> {
        self.value(id).and_then(|value| self.fit(value, ty))
    }

    /// SPIR-V lets a coordinate have components to spare, a texel too few, and an integer either sign.
    fn fit(&mut self, value: Value, ty: Ty) -> Imported<Value> {
        let (Some((_, found)), Some((scalar, wanted))) = (self.b.ty(value).components(), ty.components())
        else {
            return Err(self.cannot("it has an operand that is no scalar or vector"));
        };
        let value = self.convert(value, scalar)?;
        if found == wanted {
            return Ok(value);
        }
        if found > wanted && wanted > 1 && value.local().is_some() {
            return Ok(self.inst(Op::Swizzle, Imm::Components((0..wanted).collect()), &[value])?[0]);
        }
        let mut parts = if found > wanted { self.b.split(value) } else { vec![value] };
        let missing = wanted.saturating_sub(found).into();
        parts.truncate(wanted.into());
        parts.extend(std::iter::repeat_n(self.b.number(scalar, 0), missing));
        if wanted == 1 { Ok(parts[0]) } else { self.compose(ty, &parts) }
    }
}
