//! Refuses a job that uses an image or a sampler in a way that the device does not allow for the image's format.

use std::collections::{BTreeMap, BTreeSet};

use ash::vk::{self, FormatFeatureFlags2 as FormatFeatures};
use ash::{Instance, khr};
use sxir_grammar::{Binding, Dim, TexelFormat, Usage};
use sxir_interp::{Filter, Sampler, Texels, View, Wrap};

use super::adapter::Adapter;
use super::image;
use crate::device::error::JobError;
use crate::device::{Code, Descriptor, ImageAccess, ImageUse, Job, Kind, Slot};

type Descriptors = BTreeMap<Binding, Descriptor>;

pub(super) fn check(instance: &Instance, adapter: &Adapter, job: &Job) -> Result<(), JobError> {
    let Code::Spirv { descriptors, image_uses, .. } = &job.code else {
        unreachable!("a Vulkan job is SPIR-V")
    };
    let checker = Checker { instance, adapter, descriptors, image_uses };
    let images = image::images(descriptors);
    for (info, texels) in images.values() {
        checker.check_image(info, *texels)?;
    }
    for (&binding, descriptor) in descriptors {
        for (element, &(view, sampler)) in descriptor.elements.iter().enumerate() {
            if let Some(sampler) = sampler {
                checker.check_sampler(sampler, Slot { binding, element })?;
            }
            if let Some(view) = view
                && is_buffer(descriptor.kind)
            {
                if images.contains_key(&view.buffer) {
                    return Err(lacking("way to bind one memory both as an image and as a buffer"));
                }
                checker.check_texel_buffer(descriptor.kind, view)?;
            }
        }
    }
    image_uses.iter().try_for_each(|&image_use| checker.check_use(image_use))
}

/// Returns the formats of the textures that are sampled with one sampler.
pub(super) fn sampled_formats(
    descriptors: &Descriptors,
    image_uses: &BTreeSet<ImageUse>,
    sampler: Slot,
) -> Vec<TexelFormat> {
    let samplings = image_uses.iter().filter(|image_use| image_use.access == ImageAccess::Sample { sampler });
    samplings.map(|sampling| format_at(descriptors, sampling.image)).collect()
}

fn format_at(descriptors: &Descriptors, slot: Slot) -> TexelFormat {
    let (view, _) = descriptors[&slot.binding].elements[slot.element];
    view.and_then(|view| view.texels).expect("an image has texels").format
}

fn is_buffer(kind: Kind) -> bool {
    matches!(kind, Kind::Buffer | Kind::Uniform | Kind::Image { dim: Dim::Buffer, .. })
}

fn lacking(what: &str) -> JobError {
    JobError::Unsupported(format!("the device has no {what}"))
}

struct Checker<'a> {
    instance: &'a Instance,
    adapter: &'a Adapter,
    descriptors: &'a Descriptors,
    image_uses: &'a BTreeSet<ImageUse>,
}

impl Checker<'_> {
    fn check_image(&self, info: &vk::ImageCreateInfo, texels: Texels) -> Result<(), JobError> {
        // SAFETY: this only asks.
        let limits = unsafe {
            self.instance.get_physical_device_image_format_properties(
                self.adapter.handle,
                info.format,
                info.image_type,
                info.tiling,
                info.usage,
                info.flags,
            )
        };
        let limits = limits.map_err(|result| match result {
            vk::Result::ERROR_FORMAT_NOT_SUPPORTED => {
                lacking(&format!("such image of the format {}", texels.format))
            }
            other => other.into(),
        })?;
        let vk::Extent3D { width, height, depth } = limits.max_extent;
        for (length, limit) in texels.size.into_iter().zip([width, height, depth]) {
            JobError::check_limit("texels along one axis", length, limit)?;
        }
        JobError::check_limit("layers", texels.layers, limits.max_array_layers)?;
        JobError::check_limit("mip levels", texels.levels, limits.max_mip_levels)
    }

    fn check_texel_buffer(&self, kind: Kind, view: View) -> Result<(), JobError> {
        let (Kind::Image { usage, .. }, Some(texels)) = (kind, view.texels) else { return Ok(()) };
        let max_texels = self.adapter.properties.core.limits.max_texel_buffer_elements;
        JobError::check_limit("texels in a buffer", texels.size[0], max_texels)?;
        let needed = match usage {
            Usage::Storage => FormatFeatures::STORAGE_TEXEL_BUFFER,
            Usage::Texture | Usage::Combined => FormatFeatures::UNIFORM_TEXEL_BUFFER,
        };
        self.require(kind, texels.format, needed, "such texel buffer of")
    }

    fn check_sampler(&self, sampler: Sampler, slot: Slot) -> Result<(), JobError> {
        let features = &self.adapter.features;
        if sampler.wrap.contains(&Wrap::MirrorClampToEdge)
            && features.v12.sampler_mirror_clamp_to_edge == vk::FALSE
        {
            return Err(lacking("`samplerMirrorClampToEdge`"));
        }
        if sampler.compare.is_some() && !features.has_comparison_samplers() {
            return Err(lacking("`mutableComparisonSamplers`"));
        }
        let formats = sampled_formats(self.descriptors, self.image_uses, slot);
        let is_integer = |format: &TexelFormat| format.scalar().is_integer();
        if sampler.wrap.contains(&Wrap::ClampToBorder)
            && formats.iter().any(is_integer)
            && !formats.iter().all(is_integer)
        {
            return Err(lacking("border colour that serves both a texture of integers and one of floats"));
        }
        Ok(())
    }

    fn check_use(&self, ImageUse { image, access }: ImageUse) -> Result<(), JobError> {
        let kind = self.descriptors[&image.binding].kind;
        let format = format_at(self.descriptors, image);
        let (needed, what) = match access {
            // VUID-vkCmdDispatch-OpTypeImage-07027 to 07030.
            ImageAccess::ReadWithoutFormat => {
                (FormatFeatures::STORAGE_READ_WITHOUT_FORMAT, "read without a declared format for")
            }
            ImageAccess::WriteWithoutFormat => {
                (FormatFeatures::STORAGE_WRITE_WITHOUT_FORMAT, "write without a declared format for")
            }
            // VUID-vkCmdDispatch-None-07888 and 02691.
            ImageAccess::Atomic if is_buffer(kind) => {
                (FormatFeatures::STORAGE_TEXEL_BUFFER_ATOMIC, "atomics on")
            }
            ImageAccess::Atomic => (FormatFeatures::STORAGE_IMAGE_ATOMIC, "atomics on"),
            // VUID-vkCmdDispatch-None-06479, magFilter-04553 and mipmapMode-04770.
            ImageAccess::Sample { sampler: slot } => {
                let (_, sampler) = self.descriptors[&slot.binding].elements[slot.element];
                let sampler = sampler.expect("the dispatch has been checked");
                if sampler.compare.is_some() {
                    (FormatFeatures::SAMPLED_IMAGE_DEPTH_COMPARISON, "depth comparison for")
                } else if [sampler.min, sampler.mag, sampler.mipmap].contains(&Filter::Linear) {
                    (FormatFeatures::SAMPLED_IMAGE_FILTER_LINEAR, "linear filter for")
                } else {
                    return Ok(());
                }
            }
        };
        self.require(kind, format, needed, what)
    }

    /// `what` names the feature, and ends with the preposition that leads to the format.
    fn require(
        &self,
        kind: Kind,
        format: TexelFormat,
        needed: FormatFeatures,
        what: &str,
    ) -> Result<(), JobError> {
        if self.format_features(kind, format).contains(needed) {
            return Ok(());
        }
        Err(lacking(&format!("{what} the format {format}")))
    }

    fn format_features(&self, kind: Kind, format: TexelFormat) -> FormatFeatures {
        let handle = self.adapter.handle;
        if self.adapter.features.extensions.provides(khr::format_feature_flags2::NAME) {
            let mut wide = vk::FormatProperties3::default();
            let mut chain = vk::FormatProperties2::default().push_next(&mut wide);
            // SAFETY: the device knows this structure.
            unsafe {
                self.instance.get_physical_device_format_properties2(
                    handle,
                    image::format(format),
                    &mut chain,
                )
            };
            return if is_buffer(kind) { wide.buffer_features } else { wide.optimal_tiling_features };
        }

        // SAFETY: this only asks.
        let narrow =
            unsafe { self.instance.get_physical_device_format_properties(handle, image::format(format)) };
        let flags = if is_buffer(kind) { narrow.buffer_features } else { narrow.optimal_tiling_features };
        // Without the wider flags, formatless access is a feature of the whole device, which the module's
        // capabilities have been checked against. Every depth format can be compared.
        let mut features = FormatFeatures::from_raw(flags.as_raw().into())
            | FormatFeatures::STORAGE_READ_WITHOUT_FORMAT
            | FormatFeatures::STORAGE_WRITE_WITHOUT_FORMAT;
        if image::is_depth(format) {
            features |= FormatFeatures::SAMPLED_IMAGE_DEPTH_COMPARISON;
        }
        features
    }
}
