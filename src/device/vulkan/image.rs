//! Images, texel buffers and samplers. An image is in the general layout from its upload to its download.

use std::collections::BTreeMap;

use ash::prelude::VkResult;
use ash::{Device, vk};
use sxir_grammar::{Binding, Dim, TexelFormat, Usage};
use sxir_interp::{Sampler, Texels, View};

use super::dispatch::{Held, Pair};
use crate::device::{Descriptor, Kind};

pub(super) fn format(format: TexelFormat) -> vk::Format {
    use TexelFormat::*;
    use vk::Format as Vk;
    match format {
        R8 => Vk::R8_UNORM,
        Rg8 => Vk::R8G8_UNORM,
        Rgba8 => Vk::R8G8B8A8_UNORM,
        R16 => Vk::R16_UNORM,
        Rg16 => Vk::R16G16_UNORM,
        Rgba16 => Vk::R16G16B16A16_UNORM,
        R8Snorm => Vk::R8_SNORM,
        Rg8Snorm => Vk::R8G8_SNORM,
        Rgba8Snorm => Vk::R8G8B8A8_SNORM,
        R16Snorm => Vk::R16_SNORM,
        Rg16Snorm => Vk::R16G16_SNORM,
        Rgba16Snorm => Vk::R16G16B16A16_SNORM,
        R16f => Vk::R16_SFLOAT,
        Rg16f => Vk::R16G16_SFLOAT,
        Rgba16f => Vk::R16G16B16A16_SFLOAT,
        R32f => Vk::R32_SFLOAT,
        Rg32f => Vk::R32G32_SFLOAT,
        Rgba32f => Vk::R32G32B32A32_SFLOAT,
        R8i => Vk::R8_SINT,
        Rg8i => Vk::R8G8_SINT,
        Rgba8i => Vk::R8G8B8A8_SINT,
        R16i => Vk::R16_SINT,
        Rg16i => Vk::R16G16_SINT,
        Rgba16i => Vk::R16G16B16A16_SINT,
        R32i => Vk::R32_SINT,
        Rg32i => Vk::R32G32_SINT,
        Rgba32i => Vk::R32G32B32A32_SINT,
        R8ui => Vk::R8_UINT,
        Rg8ui => Vk::R8G8_UINT,
        Rgba8ui => Vk::R8G8B8A8_UINT,
        R16ui => Vk::R16_UINT,
        Rg16ui => Vk::R16G16_UINT,
        Rgba16ui => Vk::R16G16B16A16_UINT,
        R32ui => Vk::R32_UINT,
        Rg32ui => Vk::R32G32_UINT,
        Rgba32ui => Vk::R32G32B32A32_UINT,
        Rgb10A2 => Vk::A2B10G10R10_UNORM_PACK32,
        Rgb10A2ui => Vk::A2B10G10R10_UINT_PACK32,
        R11fG11fB10f => Vk::B10G11R11_UFLOAT_PACK32,
        Bgra8 => Vk::B8G8R8A8_UNORM,
        Rgba8Srgb => Vk::R8G8B8A8_SRGB,
        Depth16 => Vk::D16_UNORM,
        Depth32f => Vk::D32_SFLOAT,
    }
}

/// How to make the image for each buffer that is bound as one.
pub(super) fn images(
    descriptors: &BTreeMap<Binding, Descriptor>,
) -> BTreeMap<usize, (vk::ImageCreateInfo<'static>, Texels)> {
    let mut images = BTreeMap::new();
    for (kind, view) in descriptors.values().flat_map(|descriptor| {
        descriptor.elements.iter().filter_map(|&(view, _)| Some((descriptor.kind, view?)))
    }) {
        let (Kind::Image { usage, dim, .. }, Some(texels)) = (kind, view.texels) else { continue };
        let ty = match dim {
            Dim::One => vk::ImageType::TYPE_1D,
            Dim::Two | Dim::Cube | Dim::Subpass => vk::ImageType::TYPE_2D,
            Dim::Three => vk::ImageType::TYPE_3D,
            Dim::Buffer => continue,
        };
        let info = vk::ImageCreateInfo::default()
            .image_type(ty)
            .format(format(texels.format))
            .extent(extent(texels.size));
        let info =
            info.mip_levels(texels.levels).array_layers(texels.layers).samples(vk::SampleCountFlags::TYPE_1);
        let info = info.usage(vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST);
        let (info, _) = images.entry(view.buffer).or_insert((info, texels));
        info.usage |=
            if usage == Usage::Storage { vk::ImageUsageFlags::STORAGE } else { vk::ImageUsageFlags::SAMPLED };
        info.flags |=
            if dim == Dim::Cube { vk::ImageCreateFlags::CUBE_COMPATIBLE } else { Default::default() };
    }
    images
}

fn extent([width, height, depth]: [u32; 3]) -> vk::Extent3D {
    vk::Extent3D { width, height, depth }
}

pub(super) fn is_depth(format: TexelFormat) -> bool {
    matches!(format, TexelFormat::Depth16 | TexelFormat::Depth32f)
}

fn aspect(texels: Texels) -> vk::ImageAspectFlags {
    if is_depth(texels.format) { vk::ImageAspectFlags::DEPTH } else { vk::ImageAspectFlags::COLOR }
}

fn levels(texels: Texels, base_mip_level: u32, level_count: u32) -> vk::ImageSubresourceRange {
    vk::ImageSubresourceRange {
        aspect_mask: aspect(texels),
        base_mip_level,
        level_count,
        base_array_layer: 0,
        layer_count: texels.layers,
    }
}

/// Records a copy of all of an image from its staging buffer, or to it.
///
/// # Safety
///
/// `commands` is recording.
pub(super) unsafe fn copy(
    device: &Device,
    commands: vk::CommandBuffer,
    staging: vk::Buffer,
    (image, texels): (vk::Image, Texels),
    is_upload: bool,
) {
    let regions = Vec::from_iter((0..texels.levels).map(|mip_level| {
        let layers = vk::ImageSubresourceLayers {
            aspect_mask: aspect(texels),
            mip_level,
            base_array_layer: 0,
            layer_count: texels.layers,
        };
        let region = vk::BufferImageCopy::default()
            .image_subresource(layers)
            .image_extent(extent(texels.size_at(mip_level)));
        region.buffer_offset(texels.before(mip_level) * u64::from(texels.format.bytes()))
    }));
    let general = vk::ImageLayout::GENERAL;
    let barrier =
        vk::ImageMemoryBarrier::default().image(image).subresource_range(levels(texels, 0, texels.levels));
    let barrier = barrier.new_layout(general).dst_access_mask(vk::AccessFlags::TRANSFER_WRITE);
    // SAFETY: the caller is recording, and the staging buffer holds every level.
    unsafe {
        if !is_upload {
            return device.cmd_copy_image_to_buffer(commands, image, general, staging, &regions);
        }
        let (before, after) = (vk::PipelineStageFlags::TOP_OF_PIPE, vk::PipelineStageFlags::TRANSFER);
        device.cmd_pipeline_barrier(
            commands,
            before,
            after,
            vk::DependencyFlags::empty(),
            &[],
            &[],
            &[barrier],
        );
        device.cmd_copy_buffer_to_image(commands, staging, image, general, &regions);
    }
}

impl Held<'_> {
    /// # Safety
    ///
    /// The device has each format, for the uses that the job makes of it.
    pub unsafe fn make_images(
        &mut self,
        descriptors: &BTreeMap<Binding, Descriptor>,
        pairs: &mut [Pair],
    ) -> VkResult<()> {
        let device = &self.on.device;
        for (buffer, (info, texels)) in images(descriptors) {
            // SAFETY: the caller has checked that the device has such images. Each is bound once, as it asks.
            unsafe {
                let image = device.create_image(&info, None)?;
                self.made.images.push(image);
                let kinds = [vk::MemoryPropertyFlags::DEVICE_LOCAL, vk::MemoryPropertyFlags::empty()];
                device.bind_image_memory(
                    image,
                    self.allocate(device.get_image_memory_requirements(image), &kinds)?,
                    0,
                )?;
                pairs[buffer].image = Some((image, texels));
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The device has such views.
    pub unsafe fn image_view(
        &mut self,
        (usage, dim, arrayed): (Usage, Dim, bool),
        view: View,
        pair: &Pair,
    ) -> VkResult<vk::ImageView> {
        use vk::ImageViewType as Type;
        let (image, texels) = pair.image.expect("the image has been made");
        let ty = match (dim, arrayed) {
            (Dim::One, false) => Type::TYPE_1D,
            (Dim::One, true) => Type::TYPE_1D_ARRAY,
            (Dim::Cube, false) => Type::CUBE,
            (Dim::Cube, true) => Type::CUBE_ARRAY,
            (Dim::Three, _) => Type::TYPE_3D,
            (_, false) => Type::TYPE_2D,
            (_, true) => Type::TYPE_2D_ARRAY,
        };
        let seen =
            levels(texels, view.level, if usage == Usage::Storage { 1 } else { texels.levels - view.level });
        let info = vk::ImageViewCreateInfo::default()
            .image(image)
            .view_type(ty)
            .format(format(texels.format))
            .subresource_range(seen);
        // SAFETY: the image was made for such views.
        let view = unsafe { self.on.device.create_image_view(&info, None) }?;
        Ok(*self.made.views.push_mut(view))
    }

    /// # Safety
    ///
    /// The device has such texel buffers.
    pub unsafe fn texel_view(&mut self, view: View, pair: &Pair) -> VkResult<vk::BufferView> {
        let texels = view.texels.expect("the dispatch has been checked");
        let info = vk::BufferViewCreateInfo::default()
            .buffer(pair.on_device)
            .format(format(texels.format))
            .range(pair.size);
        // SAFETY: the caller has checked that the device has such texel buffers.
        let view = unsafe { self.on.device.create_buffer_view(&info, None) }?;
        Ok(*self.made.texel_views.push_mut(view))
    }

    /// # Safety
    ///
    /// The device has such samplers.
    pub unsafe fn sampler(&mut self, sampler: Sampler, is_integer: bool) -> VkResult<vk::Sampler> {
        let [u, v, w] = sampler.wrap.map(|wrap| vk::SamplerAddressMode::from_raw(wrap as i32));
        let [min_lod, max_lod] = if sampler.unnormalized { [0.0; 2] } else { sampler.lods };
        let info = vk::SamplerCreateInfo {
            mag_filter: vk::Filter::from_raw(sampler.mag as i32),
            min_filter: vk::Filter::from_raw(sampler.min as i32),
            mipmap_mode: vk::SamplerMipmapMode::from_raw(sampler.mipmap as i32),
            address_mode_u: u,
            address_mode_v: v,
            address_mode_w: w,
            compare_enable: sampler.compare.is_some().into(),
            compare_op: vk::CompareOp::from_raw(sampler.compare.map_or(0, |compare| compare as i32)),
            min_lod,
            max_lod,
            border_color: vk::BorderColor::from_raw(2 * sampler.border as i32 + i32::from(is_integer)),
            unnormalized_coordinates: sampler.unnormalized.into(),
            ..Default::default()
        };
        // SAFETY: the session has checked that Vulkan has such samplers.
        let sampler = unsafe { self.on.device.create_sampler(&info, None) }?;
        Ok(*self.made.samplers.push_mut(sampler))
    }
}
