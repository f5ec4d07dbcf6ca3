//! Image operations. Each is a recipe, written once its image and its sampler are known.

use sxir_grammar::{Diagnostic, Extra, Image, Inst, Op, Scalar};

use super::resource::Resource;
use super::{Compiler, Frame};
use crate::program::{Access, Kind, Row};
use crate::recipe::image::Operation;
use crate::{Filter, Sampler};

impl Compiler<'_> {
    pub(super) fn image_operation(&mut self, frame: &Frame, inst: &Inst) -> Vec<Row> {
        let module = self.module;
        let image = module.image(module.ty(frame.body, inst.operands[0])).expect("the anchor is an image");
        let plain = std::iter::repeat_n(None, inst.op.info().takes.len() - 1);
        let keywords = plain.chain(inst.extras().iter().copied().map(Some));
        let values = keywords.zip(&inst.operands[1..]).filter(|&(extra, _)| extra != Some(Extra::Sampler));
        let operands = Vec::from_iter(values.map(|(extra, &value)| (extra, self.scalars(frame, &[value]))));
        let results =
            Vec::from_iter(inst.results.iter().flat_map(|&own| module.scalars(frame.body.locals[own].ty)));

        let [images, samplers] = [Some(inst.operands[0]), inst.extra(Extra::Sampler)].map(|handle| {
            let place = self.place(frame, handle?);
            Some(self.host(&place))
        });
        self.each_choice(&images.expect("there is an image"), &results, |compiler, resource| {
            let apply = |compiler: &mut Self, sampler: Sampler| match problem(inst, image, sampler) {
                None => compiler.apply(inst.op, image, resource, sampler, &operands),
                Some(problem) => {
                    compiler.problem =
                        Some(Diagnostic::at(inst.span, format!("in `{}`: {problem}", inst.op)));
                    results.iter().map(|&ty| compiler.constant(ty, 0)).collect()
                }
            };
            match &samplers {
                Some(samplers) => {
                    compiler.each_choice(samplers, &results, |compiler, own| apply(compiler, own.sampler))
                }
                None => apply(compiler, resource.sampler),
            }
        })
    }

    pub(super) fn texel_number(&mut self, image: Image, resource: &Resource, address: &[Row]) -> Row {
        self.apply(Op::Texel, image, resource, Sampler::default(), &[(None, address.to_vec())])[0]
    }

    fn apply(
        &mut self,
        op: Op,
        image: Image,
        resource: &Resource,
        sampler: Sampler,
        operands: &[(Option<Extra>, Vec<Row>)],
    ) -> Vec<Row> {
        let (view, zero) = (resource.view, self.constant(Scalar::I32, 0));
        let texels = view.texels.expect("the dispatch has been checked");
        let types =
            operands.iter().map(|(extra, rows)| (*extra, rows.iter().map(|&row| self.ty(row)).collect()));
        let types = Vec::from_iter(types);
        let is_robust = self.is_robust;
        let recipe =
            Operation { op, image, texels, level: view.level, sampler, is_robust, operands: &types }.recipe();
        let inputs =
            Vec::from_iter([zero].into_iter().chain(operands.iter().flat_map(|(_, rows)| rows.clone())));
        let access = Access { scale: texels.format.bytes(), ..resource.way };
        let outputs = self.follow_in(Some(access), &recipe, &inputs);
        let (Op::ImageWrite, [inside, number, stored @ ..]) = (op, &outputs[..]) else { return outputs };
        self.choose(*inside, &[1], &[], |compiler, _| {
            for (&scalar, index) in stored.iter().zip(0..) {
                let offset = index * compiler.ty(scalar).bytes();
                compiler.push(Kind::Store(Access { offset, ..access }), Row::NONE, &[*number, scalar]);
            }
            Vec::new()
        })
    }
}

/// Why Vulkan does not allow this instruction with this sampler.
fn problem(inst: &Inst, image: Image, sampler: Sampler) -> Option<&'static str> {
    let is_simple = image.direction_length() < 3 && !image.arrayed && inst.op == Op::Sample;
    Some(match inst.extra(Extra::Compare) {
        _ if !inst.op.samples() => return None,
        Some(_) if sampler.compare.is_none() => "this compares, but its sampler has no `:compare`",
        None if sampler.compare.is_some() => {
            "its sampler has `:compare`, but this gives nothing to compare with"
        }
        _ if image.scalar != Scalar::F32
            && [sampler.min, sampler.mag, sampler.mipmap].contains(&Filter::Linear) =>
        {
            "a texture of integers cannot have a linear filter"
        }
        _ if sampler.unnormalized && (!is_simple || inst.extra(Extra::Offset).is_some()) => {
            "an unnormalized sampler can only `sample` a plain 1d or 2d texture, with no offset"
        }
        _ => return None,
    })
}
