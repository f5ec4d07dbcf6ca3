//! Images and samplers: their types, their variables and their operations.

use rspirv::dr::Operand;
use rspirv::spirv::{self as spv, Capability, Decoration, ImageOperands, Op as Core, Word as Id};
use sxir_grammar::target::Feature;
use sxir_grammar::{Dim, Extra, GlobalId, Handle, Image, Inst, Op, Ty, Usage, Value};

use super::control::Function;
use super::globals::Variable;
use super::{Emitter, ids, spelling};

/// The image inside a texture that has its own sampler.
fn without_sampler(image: Image) -> Ty {
    let usage = if image.usage == Usage::Combined { Usage::Texture } else { image.usage };
    Ty::Handle(Handle::Image(Image { usage, ..image }))
}

impl Emitter<'_> {
    pub(super) fn handle_type(&mut self, handle: Handle) -> Id {
        let Handle::Image(image) = handle else { return self.declare(Core::TypeSampler, None, Vec::new()) };
        if image.usage == Usage::Combined {
            let inner = self.ty(without_sampler(image));
            return self.declare(Core::TypeSampledImage, None, ids([inner]));
        }
        let is_storage = image.usage == Usage::Storage;
        let by_usage = |storage, texture| if is_storage { storage } else { texture };
        match image.dim {
            Dim::One => self.enable(by_usage(Capability::Image1D, Capability::Sampled1D)),
            Dim::Buffer => self.enable(by_usage(Capability::ImageBuffer, Capability::SampledBuffer)),
            Dim::Subpass => self.enable(Capability::InputAttachment),
            Dim::Cube if image.arrayed => {
                self.need(Feature::CubeArrays);
                self.enable(by_usage(Capability::ImageCubeArray, Capability::SampledCubeArray));
            }
            Dim::Two if is_storage && image.multisampled => {
                self.need(Feature::MultisampledImages);
                self.capabilities.extend(image.arrayed.then_some(Capability::ImageMSArray));
            }
            Dim::Two | Dim::Three | Dim::Cube => {}
        }
        let format = Operand::from(image.format.map_or(spv::ImageFormat::Unknown, spelling::format));
        if format.required_capabilities().contains(&Capability::StorageImageExtendedFormats) {
            self.need(Feature::ExtendedFormats);
        }
        let head = [Operand::IdRef(self.ty(image.scalar.into())), spelling::dim(image.dim).into()];
        // Vulkan ignores the first, which would say whether it holds depths.
        let flags = [0, image.arrayed.into(), image.multisampled.into(), 1 + u32::from(is_storage)]
            .map(Operand::from);
        self.declare(Core::TypeImage, None, head.into_iter().chain(flags).chain([format]).collect())
    }

    pub(super) fn handle_variable(&mut self, id: GlobalId) -> Variable {
        let (module, pointer) = (self.module, self.module.global_pointer(id));
        let each = self.ty(pointer.pointee);
        let variable = self.bound_variable(id, each);
        if let Some(attachment) = module.globals[id].attachment {
            self.decorate(variable, Decoration::InputAttachmentIndex, Some(attachment.into()));
        } else if pointer.is_writable() {
            // A device that cannot read or write without a format must be told that this never is.
            for (op, decoration) in
                [(Op::ImageRead, Decoration::NonReadable), (Op::ImageWrite, Decoration::NonWritable)]
            {
                let is_used = module.funcs.values().any(|func| {
                    let is_alike =
                        |value: Value| module.pointer_of(&func.body, value).pointee == pointer.pointee;
                    func.body
                        .region
                        .any(&|inst| (inst.op == op || inst.op == Op::Texel) && is_alike(inst.operands[0]))
                });
                if !is_used {
                    self.decorate(variable, decoration, None);
                }
            }
        }
        Variable::whole(variable)
    }
}

impl Function<'_, '_> {
    pub(super) fn image_operation(&mut self, inst: &Inst, results: &[Ty]) -> Vec<Id> {
        let image = self.e.module.image(self.ty(inst.operands[0])).expect("the anchor is an image");
        let has_levels = image.usage != Usage::Storage && !image.multisampled && image.dim != Dim::Buffer;
        let mut operands = vec![self.handle(inst, image)];
        operands.extend(self.values(&inst.operands[1..inst.op.info().takes.len()]));
        // These come before the image operands proper.
        operands.extend(
            inst.extra(Extra::Compare).or(inst.extra(Extra::Component)).map(|value| self.value(value)),
        );
        let op = opcode(inst, has_levels);
        match (op, image.format) {
            (Core::ImageQuerySizeLod, _) => operands.push(self.or_zero(inst.extra(Extra::Lod))),
            (Core::ImageRead, None) if image.dim != Dim::Subpass => self.e.need(Feature::ReadWithoutFormat),
            (Core::ImageWrite, None) => self.e.need(Feature::WriteWithoutFormat),
            _ => {}
        }
        let mut operands = ids(operands);
        match inst.op {
            Op::ImageSize | Op::ImageLevels | Op::ImageSamples | Op::QueryLod => {
                self.e.enable(Capability::ImageQuery)
            }
            _ => operands.extend(self.image_operands(inst)),
        }
        if results.is_empty() {
            self.push(op, operands);
            return Vec::new();
        }
        self.emit_all(op, results, operands)
    }

    pub(super) fn or_zero(&mut self, value: Option<Value>) -> Id {
        value.map(|value| self.value(value)).unwrap_or_else(|| self.e.splat(Ty::I32, 0))
    }

    /// What the operation takes first: an image, or one together with a sampler.
    fn handle(&mut self, inst: &Inst, image: Image) -> Id {
        let pointers = [Some(inst.operands[0]), inst.extra(Extra::Sampler)];
        let is_non_uniform = pointers.into_iter().flatten().any(|pointer| self.chain(pointer).is_non_uniform);
        let emit = |function: &mut Self, op, ty, operands: &[Id]| {
            let id = function.emit(op, ty, ids(operands.iter().copied()));
            function.mark_non_uniform(id, is_non_uniform)
        };
        let [mut handle, sampler] = pointers.map(|pointer| {
            let (id, ty) = (self.value(pointer?), self.e.module.pointer_of(self.body, pointer?).pointee);
            Some(emit(self, Core::Load, ty, &[id]))
        });
        if image.usage == Usage::Combined && (sampler.is_some() || !inst.op.samples()) {
            handle = handle.map(|handle| emit(self, Core::Image, without_sampler(image), &[handle]));
        }
        let (handle, combined) =
            (handle.expect("there is an image"), Image { usage: Usage::Combined, ..image });
        sampler.map_or(handle, |sampler| {
            emit(self, Core::SampledImage, Ty::Handle(Handle::Image(combined)), &[handle, sampler])
        })
    }

    fn image_operands(&mut self, inst: &Inst) -> Vec<Operand> {
        let is_computed = inst.extra(Extra::Offset).is_some_and(|offset| offset.local().is_some());
        let other_offset = if is_computed { ImageOperands::CONST_OFFSET } else { ImageOperands::OFFSET };
        let (mut mask, mut operands) = (ImageOperands::empty(), Vec::new());
        for (bit, extras) in spelling::IMAGE_OPERANDS.into_iter().filter(|&(bit, _)| bit != other_offset) {
            for value in extras.iter().filter_map(|&extra| inst.extra(extra)) {
                mask |= bit;
                operands.push(Operand::IdRef(self.value(value)));
            }
        }
        if mask.intersects(ImageOperands::OFFSET | ImageOperands::CONST_OFFSETS) {
            self.e.need(Feature::GatherExtended);
        }
        if mask.contains(ImageOperands::MIN_LOD) {
            self.e.need(Feature::MinLod);
        }
        operands.splice(0..0, (!mask.is_empty()).then(|| mask.into()));
        operands
    }
}

fn opcode(inst: &Inst, has_levels: bool) -> Core {
    let compares = inst.extra(Extra::Compare).is_some();
    let is_explicit = inst.extra(Extra::Lod).or(inst.extra(Extra::Dx)).is_some();
    match (inst.op, compares, is_explicit) {
        (Op::ImageRead, ..) => Core::ImageRead,
        (Op::ImageWrite, ..) => Core::ImageWrite,
        (Op::Fetch, ..) => Core::ImageFetch,
        (Op::Sample, false, false) => Core::ImageSampleImplicitLod,
        (Op::Sample, false, true) => Core::ImageSampleExplicitLod,
        (Op::Sample, true, false) => Core::ImageSampleDrefImplicitLod,
        (Op::Sample, true, true) => Core::ImageSampleDrefExplicitLod,
        (Op::SampleProjected, false, false) => Core::ImageSampleProjImplicitLod,
        (Op::SampleProjected, false, true) => Core::ImageSampleProjExplicitLod,
        (Op::SampleProjected, true, false) => Core::ImageSampleProjDrefImplicitLod,
        (Op::SampleProjected, true, true) => Core::ImageSampleProjDrefExplicitLod,
        (Op::Gather, false, _) => Core::ImageGather,
        (Op::Gather, true, _) => Core::ImageDrefGather,
        (Op::QueryLod, ..) => Core::ImageQueryLod,
        (Op::ImageSize, ..) if has_levels => Core::ImageQuerySizeLod,
        (Op::ImageSize, ..) => Core::ImageQuerySize,
        (Op::ImageLevels, ..) => Core::ImageQueryLevels,
        (Op::ImageSamples, ..) => Core::ImageQuerySamples,
        (other, ..) => unreachable!("`{other}` is not an image operation"),
    }
}
