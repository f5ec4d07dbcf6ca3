//! What a physical device can do, as a [`Target`], and opening it with all of that enabled.

use std::collections::BTreeSet;
use std::ffi::CStr;

use ash::{Device, Instance, ext, khr, vk};
use sxir_grammar::target::{Environment, Feature, FloatModes, Format, Target};

use crate::device::driver::Refusal;
use crate::device::{Code, Info, Job};

pub(super) struct Adapter {
    pub handle: vk::PhysicalDevice,
    pub info: Info,
    /// Real GPUs come first.
    pub rank: u8,
    pub queue_family: u32,
    /// Subgroups in the largest workgroup whose subgroup size can be pinned.
    most_pinned: u32,
    limits: vk::PhysicalDeviceLimits,
    features: Features,
}

/// The feature structures that matter here. Those that the device does not know stay zero, and out of the chain.
#[derive(Clone, Default)]
struct Features {
    minor: u32,
    extensions: Vec<&'static CStr>,
    core: vk::PhysicalDeviceFeatures,
    v11: vk::PhysicalDeviceVulkan11Features<'static>,
    v12: vk::PhysicalDeviceVulkan12Features<'static>,
    v13: vk::PhysicalDeviceVulkan13Features<'static>,
    float_atomics: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'static>,
    float_min_max: vk::PhysicalDeviceShaderAtomicFloat2FeaturesEXT<'static>,
    reconvergence: vk::PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR<'static>,
}

const EXTENSIONS: [&CStr; 4] = [
    ext::shader_atomic_float::NAME,
    ext::shader_atomic_float2::NAME,
    khr::shader_maximal_reconvergence::NAME,
    khr::portability_subset::NAME,
];

impl Features {
    fn chain(&mut self) -> vk::PhysicalDeviceFeatures2<'_> {
        let mut chain = vk::PhysicalDeviceFeatures2::default().features(self.core);
        let has = |index: usize| self.extensions.contains(&EXTENSIONS[index]);
        macro_rules! link {
            ($($structure:ident if $known:expr;)*) => {$(
                self.$structure.p_next = std::ptr::null_mut();
                if $known {
                    chain = chain.push_next(&mut self.$structure);
                }
            )*};
        }
        link! {
            v11 if self.minor >= 2;
            v12 if self.minor >= 2;
            v13 if self.minor >= 3;
            float_atomics if has(0);
            float_min_max if has(1);
            reconvergence if has(2);
        }
        chain
    }

    fn offered(&self, subgroups: vk::SubgroupFeatureFlags) -> BTreeSet<Feature> {
        use Feature::*;
        let Self { core, v11, v12, v13, float_atomics: add, float_min_max: min_max, .. } = self;
        let subgroup = |flag| subgroups.contains(flag).into();
        let all = [
            (Int8, v12.shader_int8),
            (Int16, core.shader_int16),
            (Int64, core.shader_int64),
            (Float16, v12.shader_float16),
            (Float64, core.shader_float64),
            (Buffer8, v12.storage_buffer8_bit_access),
            (Uniform8, v12.uniform_and_storage_buffer8_bit_access),
            (PushConstant8, v12.storage_push_constant8),
            (Buffer16, v11.storage_buffer16_bit_access),
            (Uniform16, v11.uniform_and_storage_buffer16_bit_access),
            (PushConstant16, v11.storage_push_constant16),
            (UniformStd430, v12.uniform_buffer_standard_layout),
            (ScalarLayout, v12.scalar_block_layout),
            (BufferInt64Atomics, v12.shader_buffer_int64_atomics),
            (WorkgroupInt64Atomics, v12.shader_shared_int64_atomics),
            (BufferFloat32Atomics, add.shader_buffer_float32_atomics),
            (BufferFloat32AtomicAdd, add.shader_buffer_float32_atomic_add),
            (BufferFloat32AtomicMinMax, min_max.shader_buffer_float32_atomic_min_max),
            (BufferFloat64Atomics, add.shader_buffer_float64_atomics),
            (BufferFloat64AtomicAdd, add.shader_buffer_float64_atomic_add),
            (BufferFloat64AtomicMinMax, min_max.shader_buffer_float64_atomic_min_max),
            (WorkgroupFloat32Atomics, add.shader_shared_float32_atomics),
            (WorkgroupFloat32AtomicAdd, add.shader_shared_float32_atomic_add),
            (WorkgroupFloat32AtomicMinMax, min_max.shader_shared_float32_atomic_min_max),
            (WorkgroupFloat64Atomics, add.shader_shared_float64_atomics),
            (WorkgroupFloat64AtomicAdd, add.shader_shared_float64_atomic_add),
            (WorkgroupFloat64AtomicMinMax, min_max.shader_shared_float64_atomic_min_max),
            (SubgroupBasic, subgroup(vk::SubgroupFeatureFlags::BASIC)),
            (SubgroupVote, subgroup(vk::SubgroupFeatureFlags::VOTE)),
            (SubgroupArithmetic, subgroup(vk::SubgroupFeatureFlags::ARITHMETIC)),
            (SubgroupBallot, subgroup(vk::SubgroupFeatureFlags::BALLOT)),
            (SubgroupShuffle, subgroup(vk::SubgroupFeatureFlags::SHUFFLE)),
            (SubgroupShuffleRelative, subgroup(vk::SubgroupFeatureFlags::SHUFFLE_RELATIVE)),
            (SubgroupClustered, subgroup(vk::SubgroupFeatureFlags::CLUSTERED)),
            (SubgroupExtendedTypes, v12.shader_subgroup_extended_types),
            (SpecWorkgroupSize, v13.maintenance4),
        ];
        all.into_iter()
            .filter(|&(_, is_offered)| is_offered == vk::TRUE)
            .map(|(feature, _)| feature)
            .collect()
    }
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
                features.extensions = EXTENSIONS.into_iter().filter(is_offered).collect();
                // A validation layer from before this extension would take it for an error.
                let layers = instance.enumerate_device_layer_properties(handle).ok()?;
                let is_old = |layer: &vk::LayerProperties| {
                    layer.layer_name_as_c_str() == Ok(super::VALIDATION_LAYER)
                        && layer.spec_version < vk::make_api_version(0, 1, 3, 277)
                };
                features.extensions.retain(|&name| {
                    name != khr::shader_maximal_reconvergence::NAME || !layers.iter().any(is_old)
                });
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
        let target = Target {
            // From SPIR-V 1.6 a driver may choose a subgroup size for each pipeline, and then none can be judged.
            format: Format::Spirv(Environment { spirv: newest.spirv.min(5), ..newest }),
            features: features.offered(subgroups.supported_operations),
            float_modes: float_modes(&v12),
            reconverges: features.reconvergence.shader_maximal_reconvergence == vk::TRUE,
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
        Some(Self { handle, info, rank, queue_family, most_pinned, limits: properties.limits, features })
    }

    /// The subgroup size to insist on for a job. Left to itself, a driver may run narrower than it reports.
    pub fn pinned_subgroup_size(&self, job: &Job) -> Option<u32> {
        let (size, lanes) = (self.info.subgroup_size, job.workgroup.iter().product::<u32>());
        (job.uses_subgroups && lanes.div_ceil(size) <= self.most_pinned).then_some(size)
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
        let Code::Spirv { bindings, push_constants, .. } = &job.code else {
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
        within("bytes of push constants", push_constants.len() as u64, limits.max_push_constants_size)?;
        let uniforms = bindings.iter().filter(|&&(_, is_uniform, _)| is_uniform).count();
        within("uniforms", uniforms as u64, limits.max_per_stage_descriptor_uniform_buffers)?;
        within(
            "buffers",
            (bindings.len() - uniforms) as u64,
            limits.max_per_stage_descriptor_storage_buffers,
        )?;
        bindings.iter().try_for_each(|&(binding, is_uniform, buffer)| {
            within("descriptor sets", u64::from(binding.set) + 1, limits.max_bound_descriptor_sets)?;
            // Vulkan has no such limit, but drivers keep an array up to the highest.
            within("binding numbers", u64::from(binding.index) + 1, 1 << 16)?;
            let range =
                if is_uniform { limits.max_uniform_buffer_range } else { limits.max_storage_buffer_range };
            within("bytes in one buffer", job.buffers[buffer].bytes().len() as u64, range)
        })
    }
}
