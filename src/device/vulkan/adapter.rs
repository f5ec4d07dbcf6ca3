//! What a physical device can do, as a [`Target`], and opening it with all of that enabled.

use std::ffi::CStr;

use ash::{Device, Instance, vk};
use sxir_grammar::Usage;
use sxir_grammar::target::{Environment, Feature, FloatModes, Format, Target};

use super::features::{EXTENSIONS, Features, RECENT_EXTENSIONS};
use crate::device::driver::Refusal;
use crate::device::{Code, Info, Job, Kind};

pub(super) struct Adapter {
    pub handle: vk::PhysicalDevice,
    pub info: Info,
    /// Real GPUs come first.
    pub rank: u8,
    pub queue_family: u32,
    /// Subgroups in the largest workgroup whose subgroup size can be pinned.
    most_pinned: u32,
    /// The sizes that it can be pinned at.
    subgroup_sizes: std::ops::RangeInclusive<u32>,
    pub limits: vk::PhysicalDeviceLimits,
    pub features: Features,
}

/// For f16, f32 and f64. Where a device ties widths together, a mode counts only if all of them have it.
fn float_modes(offered: &vk::PhysicalDeviceVulkan12Properties) -> [FloatModes; 3] {
    use vk::ShaderFloatControlsIndependence as Independence;
    let has = |width: usize, independence, flags: [vk::Bool32; 3]| {
        let is_tied = |other: &usize| match independence {
            Independence::ALL => *other == width,
            Independence::TYPE_32_ONLY => (*other == 1) == (width == 1),
            _ => true,
        };
        (0..3).filter(is_tied).all(|tied| flags[tied] == vk::TRUE)
    };
    let o = offered;
    let nearest_even = [
        o.shader_rounding_mode_rte_float16,
        o.shader_rounding_mode_rte_float32,
        o.shader_rounding_mode_rte_float64,
    ];
    let denormals = [
        o.shader_denorm_preserve_float16,
        o.shader_denorm_preserve_float32,
        o.shader_denorm_preserve_float64,
    ];
    let specials = [
        o.shader_signed_zero_inf_nan_preserve_float16,
        o.shader_signed_zero_inf_nan_preserve_float32,
        o.shader_signed_zero_inf_nan_preserve_float64,
    ];
    [0, 1, 2].map(|width| FloatModes {
        nearest_even: has(width, o.rounding_mode_independence, nearest_even),
        keeps_denormals: has(width, o.denorm_behavior_independence, denormals),
        keeps_specials: has(width, Independence::ALL, specials),
    })
}

impl Adapter {
    /// None for a device that cannot compute.
    pub fn of(instance: &Instance, instance_version: u32, handle: vk::PhysicalDevice) -> Option<Self> {
        let mut subgroups = vk::PhysicalDeviceSubgroupProperties::default();
        let mut v12 = vk::PhysicalDeviceVulkan12Properties::default();
        let mut v13 = vk::PhysicalDeviceVulkan13Properties::default();
        let mut features = Features::default();
        // SAFETY: the handle is the instance's, and a structure or a function is used only from the version that has it.
        let (properties, families) = unsafe {
            let properties = instance.get_physical_device_properties(handle);
            features.minor = vk::api_version_minor(properties.api_version.min(instance_version));
            features.core = instance.get_physical_device_features(handle);
            if features.minor >= 1 {
                let offered = instance.enumerate_device_extension_properties(handle).ok()?;
                let is_offered =
                    |name: &&CStr| offered.iter().any(|offer| offer.extension_name_as_c_str() == Ok(name));
                let layers = instance.enumerate_device_layer_properties(handle).ok()?;
                let is_old = |layer: &vk::LayerProperties| {
                    layer.layer_name_as_c_str() == Ok(super::VALIDATION_LAYER)
                        && layer.spec_version < vk::make_api_version(0, 1, 3, 277)
                };
                let recent = RECENT_EXTENSIONS.into_iter().filter(|_| !layers.iter().any(is_old));
                features.extensions = EXTENSIONS.into_iter().chain(recent).filter(is_offered).collect();
                instance.get_physical_device_features2(handle, &mut features.chain());
                let chain = vk::PhysicalDeviceProperties2::default().push_next(&mut subgroups);
                let chain = if features.minor >= 2 { chain.push_next(&mut v12) } else { chain };
                let mut chain = if features.minor >= 3 { chain.push_next(&mut v13) } else { chain };
                instance.get_physical_device_properties2(handle, &mut chain);
            }
            (properties, instance.get_physical_device_queue_family_properties(handle))
        };
        let queue_family =
            families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE))? as u32;
        let newest = Environment::vulkan(features.minor as u8);
        let offered = features.offered(subgroups.supported_operations);
        let target = Target {
            lacks: Default::default(),
            // From SPIR-V 1.6 a driver may choose a subgroup size for each pipeline, and then none can be judged.
            format: Format::Spirv(Environment { spirv: newest.spirv.min(5), ..newest }),
            reconverges: offered.contains(&Feature::MaximalReconvergence),
            features: offered,
            float_modes: float_modes(&v12),
            is_generic: false,
        };
        let text = |name: Result<&CStr, _>| name.unwrap_or_default().to_string_lossy().into_owned();
        let version = format!("Vulkan 1.{}", vk::api_version_minor(properties.api_version));
        let info = Info {
            name: String::new(),
            model: text(properties.device_name_as_c_str()),
            driver: format!("{version} {}", text(v12.driver_info_as_c_str())).trim_end().to_owned(),
            subgroup_size: subgroups.subgroup_size.max(1),
            target,
        };
        let kinds = [vk::PhysicalDeviceType::DISCRETE_GPU, vk::PhysicalDeviceType::INTEGRATED_GPU];
        let rank = kinds.iter().position(|&kind| kind == properties.device_type).unwrap_or(kinds.len()) as u8;
        let can_pin = features.v13.subgroup_size_control == vk::TRUE
            && v13.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE);
        let most_pinned = if can_pin { v13.max_compute_workgroup_subgroups } else { 0 };
        Some(Self {
            handle,
            info,
            rank,
            queue_family,
            most_pinned,
            subgroup_sizes: v13.min_subgroup_size..=v13.max_subgroup_size,
            limits: properties.limits,
            features,
        })
    }

    /// The subgroup size to insist on for a job. Left to itself, a driver may run narrower than it reports.
    pub fn pinned_subgroup_size(&self, job: &Job) -> Option<u32> {
        let (size, lanes) =
            (job.subgroup_size.unwrap_or(self.info.subgroup_size), job.workgroup.iter().product::<u32>());
        let can_pin = lanes.div_ceil(size) <= self.most_pinned && self.subgroup_sizes.contains(&size);
        (job.uses_subgroups && can_pin).then_some(size)
    }

    pub fn open(&self, instance: &Instance) -> Result<Device, vk::Result> {
        let mut features = self.features.clone();
        // Robust access would hide a driver's own bad addresses.
        features.core.robust_buffer_access = vk::FALSE;
        let (core, minor) = (features.core, features.minor);
        let extensions = Vec::from_iter(features.extensions.iter().map(|name| name.as_ptr()));
        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(self.queue_family)
            .queue_priorities(&[1.0])];
        let info =
            vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
        let mut chain = features.chain();
        let info = if minor >= 1 { info.push_next(&mut chain) } else { info.enabled_features(&core) };
        // SAFETY: only what the device offered is enabled, and every structure outlives the call.
        unsafe { instance.create_device(self.handle, &info, None) }
    }

    pub fn check_limits(&self, job: &Job) -> Result<(), Refusal> {
        let Code::Spirv { descriptors, push_constants, .. } = &job.code else {
            unreachable!("a Vulkan job is SPIR-V")
        };
        let (limits, within) =
            (&self.limits, |what, found: u64, limit: u32| Refusal::unless_within(what, found, limit));
        for axis in 0..3 {
            within(
                "workgroups along one axis",
                job.groups[axis].into(),
                limits.max_compute_work_group_count[axis],
            )?;
            within(
                "invocations along one axis of a workgroup",
                job.workgroup[axis].into(),
                limits.max_compute_work_group_size[axis],
            )?;
        }
        within(
            "invocations in a workgroup",
            job.workgroup.iter().product::<u32>().into(),
            limits.max_compute_work_group_invocations,
        )?;
        within("bytes of workgroup memory", job.workgroup_bytes, limits.max_compute_shared_memory_size)?;
        let pushed = push_constants.map_or(0, |buffer| job.buffers[buffer].bytes().len());
        within("bytes of push constants", pushed as u64, limits.max_push_constants_size)?;
        let size = self.pinned_subgroup_size(job).unwrap_or(self.info.subgroup_size);
        if let Some(wanted) = job.subgroup_size.filter(|&wanted| job.uses_subgroups && wanted != size) {
            return Err(Refusal::Unable(format!(
                "this needs subgroups of {wanted}, which the device cannot have"
            )));
        }
        let count = |test: fn(Kind) -> bool| {
            descriptors.values().filter(|own| test(own.kind)).map(|own| own.elements.len() as u64).sum()
        };
        within(
            "uniforms",
            count(|kind| kind == Kind::Uniform),
            limits.max_per_stage_descriptor_uniform_buffers,
        )?;
        within(
            "buffers",
            count(|kind| kind == Kind::Buffer),
            limits.max_per_stage_descriptor_storage_buffers,
        )?;
        within(
            "images",
            count(|kind| matches!(kind, Kind::Image { usage: Usage::Storage, .. })),
            limits.max_per_stage_descriptor_storage_images,
        )?;
        within(
            "textures",
            count(|kind| matches!(kind, Kind::Image { usage: Usage::Texture | Usage::Combined, .. })),
            limits.max_per_stage_descriptor_sampled_images,
        )?;
        within(
            "samplers",
            count(|kind| matches!(kind, Kind::Sampler | Kind::Image { usage: Usage::Combined, .. })),
            limits.max_per_stage_descriptor_samplers,
        )?;
        for (binding, descriptor) in descriptors {
            within("descriptor sets", u64::from(binding.set) + 1, limits.max_bound_descriptor_sets)?;
            // Vulkan has no such limit, but drivers keep an array up to the highest.
            within("binding numbers", u64::from(binding.index) + 1, 1 << 16)?;
            let (range, alignment) = match descriptor.kind {
                Kind::Uniform => {
                    (limits.max_uniform_buffer_range, limits.min_uniform_buffer_offset_alignment)
                }
                Kind::Buffer => (limits.max_storage_buffer_range, limits.min_storage_buffer_offset_alignment),
                Kind::Image { .. } | Kind::Sampler => continue,
            };
            for view in descriptor.elements.iter().filter_map(|&(view, _)| view) {
                within("bytes in one buffer", view.bytes(&job.buffers).len() as u64, range)?;
                if !view.offset.is_multiple_of(alignment) {
                    return Err(Refusal::Unable(format!(
                        "this binds a buffer from byte {}; the device needs a multiple of {alignment}",
                        view.offset
                    )));
                }
            }
        }
        Ok(())
    }
}
