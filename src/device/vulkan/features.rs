//! The optional features of a physical device.

use std::collections::BTreeSet;
use std::ffi::CStr;

use ash::{amd, ext, google, khr, vk};
use sxir_grammar::target::Feature;

/// The feature structures that matter here. Those that the device does not know stay zero, and out of the chain.
#[derive(Clone, Default)]
pub(super) struct Features {
    pub minor: u32,
    pub extensions: Vec<&'static CStr>,
    pub core: vk::PhysicalDeviceFeatures,
    v11: vk::PhysicalDeviceVulkan11Features<'static>,
    pub v12: vk::PhysicalDeviceVulkan12Features<'static>,
    pub v13: vk::PhysicalDeviceVulkan13Features<'static>,
    float_atomics: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'static>,
    float_min_max: vk::PhysicalDeviceShaderAtomicFloat2FeaturesEXT<'static>,
    reconvergence: vk::PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR<'static>,
    uniform_flow: vk::PhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR<'static>,
    rotate: vk::PhysicalDeviceShaderSubgroupRotateFeaturesKHR<'static>,
    expect_assume: vk::PhysicalDeviceShaderExpectAssumeFeaturesKHR<'static>,
    float_controls: vk::PhysicalDeviceShaderFloatControls2FeaturesKHR<'static>,
}

/// Those that a validation layer from before 1.3.277 would take for errors.
pub(super) const RECENT_EXTENSIONS: [&CStr; 4] = [
    khr::shader_maximal_reconvergence::NAME,
    khr::shader_subgroup_rotate::NAME,
    khr::shader_expect_assume::NAME,
    khr::shader_float_controls2::NAME,
];

pub(super) const EXTENSIONS: [&CStr; 8] = [
    ext::shader_atomic_float::NAME,
    ext::shader_atomic_float2::NAME,
    khr::shader_subgroup_uniform_control_flow::NAME,
    amd::shader_trinary_minmax::NAME,
    google::decorate_string::NAME,
    google::hlsl_functionality1::NAME,
    google::user_type::NAME,
    khr::portability_subset::NAME,
];

impl Features {
    pub fn chain(&mut self) -> vk::PhysicalDeviceFeatures2<'_> {
        let mut chain = vk::PhysicalDeviceFeatures2::default().features(self.core);
        let has = |name| self.extensions.contains(&name);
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
            float_atomics if has(ext::shader_atomic_float::NAME);
            float_min_max if has(ext::shader_atomic_float2::NAME);
            reconvergence if has(khr::shader_maximal_reconvergence::NAME);
            uniform_flow if has(khr::shader_subgroup_uniform_control_flow::NAME);
            rotate if has(khr::shader_subgroup_rotate::NAME);
            expect_assume if has(khr::shader_expect_assume::NAME);
            float_controls if has(khr::shader_float_controls2::NAME);
        }
        chain
    }

    pub fn offered(&self, subgroups: vk::SubgroupFeatureFlags) -> BTreeSet<Feature> {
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
            (SubgroupQuad, subgroup(vk::SubgroupFeatureFlags::QUAD)),
            (SubgroupRotate, self.rotate.shader_subgroup_rotate_clustered),
            (UniformControlFlow, self.uniform_flow.shader_subgroup_uniform_control_flow),
            (MaximalReconvergence, self.reconvergence.shader_maximal_reconvergence),
            (DeviceAddress, v12.buffer_device_address),
            (RuntimeDescriptors, v12.runtime_descriptor_array),
            (BufferNonUniform, v12.shader_storage_buffer_array_non_uniform_indexing),
            (UniformNonUniform, v12.shader_uniform_buffer_array_non_uniform_indexing),
            (ImageNonUniform, v12.shader_storage_image_array_non_uniform_indexing),
            (TextureNonUniform, v12.shader_sampled_image_array_non_uniform_indexing),
            (ImageBufferNonUniform, v12.shader_storage_texel_buffer_array_non_uniform_indexing),
            (TextureBufferNonUniform, v12.shader_uniform_texel_buffer_array_non_uniform_indexing),
            (ImageBufferIndexing, v12.shader_storage_texel_buffer_array_dynamic_indexing),
            (TextureBufferIndexing, v12.shader_uniform_texel_buffer_array_dynamic_indexing),
            (CubeArrays, core.image_cube_array),
            (ExtendedFormats, core.shader_storage_image_extended_formats),
            // From Vulkan 1.3 these depend only on the format.
            (ReadWithoutFormat, core.shader_storage_image_read_without_format | u32::from(self.minor >= 3)),
            (WriteWithoutFormat, core.shader_storage_image_write_without_format | u32::from(self.minor >= 3)),
            (MultisampledImages, core.shader_storage_image_multisample),
            (GatherExtended, core.shader_image_gather_extended),
            (MinLod, core.shader_resource_min_lod),
            (ImageFloat32Atomics, add.shader_image_float32_atomics),
            (ImageFloat32AtomicAdd, add.shader_image_float32_atomic_add),
            (ImageFloat32AtomicMinMax, min_max.shader_image_float32_atomic_min_max),
            (VariablePointers, v11.variable_pointers),
            (BufferVariablePointers, v11.variable_pointers_storage_buffer),
            (MemoryModel, v12.vulkan_memory_model),
            (MemoryModelDeviceScope, v12.vulkan_memory_model_device_scope),
            (ZeroedWorkgroups, v13.shader_zero_initialize_workgroup_memory),
            (IntegerDot, v13.shader_integer_dot_product),
            (ExpectAssume, self.expect_assume.shader_expect_assume),
            (FloatControls2, self.float_controls.shader_float_controls2),
            (TrinaryMinMax, self.extensions.contains(&amd::shader_trinary_minmax::NAME).into()),
        ];
        all.into_iter()
            .filter(|&(_, is_offered)| is_offered == vk::TRUE)
            .map(|(feature, _)| feature)
            .collect()
    }
}
