//! Refuses a job that exceeds one of a device's limits. Vulkan leaves the result of such a job undefined.

use std::collections::BTreeMap;

use ash::vk;
use sxir_grammar::{Binding, Usage};

use super::adapter::Adapter;
use super::dispatch::padded;
use super::image;
use crate::device::error::JobError;
use crate::device::{Code, Descriptor, Job, Kind};

/// Vulkan has no such limit, but drivers keep an array up to the highest number.
const MAX_BINDING_NUMBERS: u32 = 1 << 16;

pub(super) fn check(adapter: &Adapter, job: &Job) -> Result<(), JobError> {
    let Code::Spirv { descriptors, push_constants, .. } = &job.code else {
        unreachable!("a Vulkan job is SPIR-V")
    };
    let limits = &adapter.properties.core.limits;
    job.check_size(
        limits.max_compute_work_group_count,
        limits.max_compute_work_group_size,
        limits.max_compute_work_group_invocations,
    )?;
    JobError::check_limit(
        "bytes of workgroup memory",
        job.workgroup_bytes,
        limits.max_compute_shared_memory_size,
    )?;
    let pushed = push_constants.map_or(0, |buffer| job.buffers[buffer].bytes().len());
    JobError::check_limit("bytes of push constants", pushed as u64, limits.max_push_constants_size)?;

    let subgroup_size = adapter.pinned_subgroup_size(job).unwrap_or(adapter.info.subgroup_size);
    if let Some(wanted) = job.subgroup_size
        && job.uses_subgroups
        && wanted != subgroup_size
    {
        let message = format!("this needs subgroups of {wanted}, which the device cannot have");
        return Err(JobError::Unsupported(message));
    }

    check_descriptor_counts(limits, descriptors)?;
    check_bindings(limits, descriptors, job)?;
    check_allocations(adapter, descriptors, job)
}

fn check_descriptor_counts(
    limits: &vk::PhysicalDeviceLimits,
    descriptors: &BTreeMap<Binding, Descriptor>,
) -> Result<(), JobError> {
    let count = |is_counted: fn(Kind) -> bool| -> u64 {
        let counted = descriptors.values().filter(|descriptor| is_counted(descriptor.kind));
        counted.map(|descriptor| descriptor.elements.len() as u64).sum()
    };
    // A compute pipeline has one stage, so the limits for a stage and for a pipeline count the same descriptors.
    JobError::check_limit(
        "uniforms",
        count(|kind| kind == Kind::Uniform),
        limits.max_per_stage_descriptor_uniform_buffers.min(limits.max_descriptor_set_uniform_buffers),
    )?;
    JobError::check_limit(
        "buffers",
        count(|kind| kind == Kind::Buffer),
        limits.max_per_stage_descriptor_storage_buffers.min(limits.max_descriptor_set_storage_buffers),
    )?;
    JobError::check_limit(
        "images",
        count(|kind| matches!(kind, Kind::Image { usage: Usage::Storage, .. })),
        limits.max_per_stage_descriptor_storage_images.min(limits.max_descriptor_set_storage_images),
    )?;
    JobError::check_limit(
        "textures",
        count(|kind| matches!(kind, Kind::Image { usage: Usage::Texture | Usage::Combined, .. })),
        limits.max_per_stage_descriptor_sampled_images.min(limits.max_descriptor_set_sampled_images),
    )?;
    JobError::check_limit(
        "samplers",
        count(|kind| matches!(kind, Kind::Sampler | Kind::Image { usage: Usage::Combined, .. })),
        limits
            .max_per_stage_descriptor_samplers
            .min(limits.max_descriptor_set_samplers)
            .min(limits.max_sampler_allocation_count),
    )?;
    JobError::check_limit(
        "buffers, uniforms and images together (`maxPerStageResources`)",
        count(|kind| kind != Kind::Sampler),
        limits.max_per_stage_resources,
    )
}

fn check_bindings(
    limits: &vk::PhysicalDeviceLimits,
    descriptors: &BTreeMap<Binding, Descriptor>,
    job: &Job,
) -> Result<(), JobError> {
    for (binding, descriptor) in descriptors {
        JobError::check_limit(
            "descriptor sets",
            u64::from(binding.set) + 1,
            limits.max_bound_descriptor_sets,
        )?;
        JobError::check_limit("binding numbers", u64::from(binding.index) + 1, MAX_BINDING_NUMBERS)?;
        let (max_range, alignment) = match descriptor.kind {
            Kind::Uniform => (limits.max_uniform_buffer_range, limits.min_uniform_buffer_offset_alignment),
            Kind::Buffer => (limits.max_storage_buffer_range, limits.min_storage_buffer_offset_alignment),
            Kind::Image { .. } | Kind::Sampler => continue,
        };
        for view in descriptor.elements.iter().filter_map(|&(view, _)| view) {
            JobError::check_limit("bytes in one buffer", view.bytes(&job.buffers).len() as u64, max_range)?;
            if !view.offset.is_multiple_of(alignment) {
                return Err(JobError::Unsupported(format!(
                    "this binds a buffer from byte {}; the device needs a multiple of {alignment}",
                    view.offset
                )));
            }
        }
    }
    Ok(())
}

fn check_allocations(
    adapter: &Adapter,
    descriptors: &BTreeMap<Binding, Descriptor>,
    job: &Job,
) -> Result<(), JobError> {
    let properties = &adapter.properties;
    // Each buffer has a copy on the device and a staging copy. One that is bound as an image has a third.
    let allocations = 2 * job.buffers.len() + image::images(descriptors).len();
    JobError::check_limit(
        "memory allocations (`maxMemoryAllocationCount`)",
        allocations as u64,
        properties.core.limits.max_memory_allocation_count,
    )?;

    let largest = job.buffers.iter().map(|buffer| padded(buffer.bytes().len() as u64)).max().unwrap_or(0);
    let size_limits = [
        (
            "bytes in one allocation (`maxMemoryAllocationSize`)",
            properties.maintenance3.max_memory_allocation_size,
        ),
        ("bytes in one buffer (`maxBufferSize`)", properties.maintenance4.max_buffer_size),
    ];
    for (what, limit) in size_limits {
        // A device that is too old to report a limit leaves it zero.
        if limit != 0 {
            JobError::check_limit(what, largest, limit)?;
        }
    }
    Ok(())
}
