//! A job's descriptor sets.

use std::collections::{BTreeMap, BTreeSet};

use ash::prelude::VkResult;
use ash::vk;
use sxir_grammar::{Binding, Dim, Usage};
use sxir_interp::View;

use super::dispatch::{Held, Pair, padded};
use super::formats::sampled_formats;
use crate::device::{Descriptor, ImageUse, Kind, Slot};

fn descriptor_type(kind: Kind) -> vk::DescriptorType {
    use vk::DescriptorType as Type;
    match kind {
        Kind::Buffer => Type::STORAGE_BUFFER,
        Kind::Uniform => Type::UNIFORM_BUFFER,
        Kind::Sampler => Type::SAMPLER,
        Kind::Image { usage: Usage::Storage, dim: Dim::Buffer, .. } => Type::STORAGE_TEXEL_BUFFER,
        Kind::Image { dim: Dim::Buffer, .. } => Type::UNIFORM_TEXEL_BUFFER,
        Kind::Image { usage: Usage::Storage, .. } => Type::STORAGE_IMAGE,
        Kind::Image { usage: Usage::Texture, .. } => Type::SAMPLED_IMAGE,
        Kind::Image { usage: Usage::Combined, .. } => Type::COMBINED_IMAGE_SAMPLER,
    }
}

impl Held<'_> {
    /// Makes the sets, with every buffer, image and sampler in its place.
    ///
    /// # Safety
    ///
    /// The resources are of this device, and the job has been checked against its limits.
    pub unsafe fn describe(
        &mut self,
        descriptors: &BTreeMap<Binding, Descriptor>,
        image_uses: &BTreeSet<ImageUse>,
        pairs: &mut [Pair],
    ) -> VkResult<Vec<vk::DescriptorSet>> {
        let (device, Some((last, _))) = (&self.on.device, descriptors.last_key_value()) else {
            return Ok(Vec::new());
        };
        let entry = |(binding, descriptor): (&Binding, &Descriptor)| {
            let entry = vk::DescriptorSetLayoutBinding::default()
                .binding(binding.index)
                .stage_flags(vk::ShaderStageFlags::COMPUTE);
            entry
                .descriptor_type(descriptor_type(descriptor.kind))
                .descriptor_count(descriptor.elements.len() as u32)
        };
        let sizes = descriptors.iter().map(entry).map(|entry| vk::DescriptorPoolSize {
            ty: entry.descriptor_type,
            descriptor_count: entry.descriptor_count,
        });
        let sizes = Vec::from_iter(sizes);
        // SAFETY: the caller has checked the job. Every structure outlives the call that it is passed to.
        unsafe {
            for set in 0..=last.set {
                let entries =
                    Vec::from_iter(descriptors.iter().filter(|(binding, _)| binding.set == set).map(entry));
                let layout = device.create_descriptor_set_layout(
                    &vk::DescriptorSetLayoutCreateInfo::default().bindings(&entries),
                    None,
                )?;
                self.made.set_layouts.push(layout);
            }
            let pool = vk::DescriptorPoolCreateInfo::default().max_sets(last.set + 1).pool_sizes(&sizes);
            self.made.descriptors = device.create_descriptor_pool(&pool, None)?;
            let sets = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(self.made.descriptors)
                .set_layouts(&self.made.set_layouts);
            let sets = device.allocate_descriptor_sets(&sets)?;
            self.make_images(descriptors, pairs)?;
            for (binding, descriptor) in descriptors {
                for (&(view, sampler), element) in descriptor.elements.iter().zip(0..) {
                    let write = vk::WriteDescriptorSet::default()
                        .dst_set(sets[binding.set as usize])
                        .dst_binding(binding.index);
                    let write =
                        write.dst_array_element(element).descriptor_type(descriptor_type(descriptor.kind));
                    let mut sampler_handle = vk::Sampler::null();
                    if let Some(sampler) = sampler {
                        // A sampler's border colour must be of integers for a texture of them.
                        let slot = Slot { binding: *binding, element: element as usize };
                        let formats = sampled_formats(descriptors, image_uses, slot);
                        let is_integer = formats.iter().any(|format| format.scalar().is_integer());
                        sampler_handle = self.sampler(sampler, is_integer)?;
                    }
                    self.write(
                        write,
                        descriptor.kind,
                        view.map(|view| (view, &pairs[view.buffer])),
                        sampler_handle,
                    )?;
                }
            }
            Ok(sets)
        }
    }

    /// # Safety
    ///
    /// The set and the resources are of this device, and no command is using the set.
    unsafe fn write(
        &mut self,
        write: vk::WriteDescriptorSet,
        kind: Kind,
        viewed: Option<(View, &Pair)>,
        sampler: vk::Sampler,
    ) -> VkResult<()> {
        let device = &self.on.device;
        let image =
            vk::DescriptorImageInfo::default().sampler(sampler).image_layout(vk::ImageLayout::GENERAL);
        // SAFETY: what is written is of the descriptor's own type, and lies inside its buffer or image.
        unsafe {
            let update = |write: vk::WriteDescriptorSet| device.update_descriptor_sets(&[write], &[]);
            match (kind, viewed) {
                (Kind::Sampler, _) | (_, None) => update(write.image_info(&[image])),
                (Kind::Image { dim: Dim::Buffer, .. }, Some((view, pair))) => {
                    update(write.texel_buffer_view(&[self.texel_view(view, pair)?]))
                }
                (Kind::Image { usage, dim, arrayed }, Some((view, pair))) => {
                    update(write.image_info(&[image.image_view(self.image_view(
                        (usage, dim, arrayed),
                        view,
                        pair,
                    )?)]))
                }
                (Kind::Buffer | Kind::Uniform, Some((view, pair))) => {
                    let end = view.size.map_or(pair.size, |size| view.offset + size);
                    let range = if kind == Kind::Uniform { padded(end) } else { end } - view.offset;
                    update(write.buffer_info(&[vk::DescriptorBufferInfo {
                        buffer: pair.on_device,
                        offset: view.offset,
                        range,
                    }]));
                }
            }
        }
        Ok(())
    }
}
