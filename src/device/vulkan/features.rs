//! The optional features of a physical device.

use std::collections::BTreeSet;

use ash::{Instance, amd, ext, khr, vk};
use sxir_grammar::target::Feature;

use super::extensions::Extensions;

/// The feature structures that matter here. Those that the device does not know stay zero, and out of the chain.
#[derive(Clone, Default)]
pub(super) struct Features {
    pub extensions: Extensions,
    pub core: vk::PhysicalDeviceFeatures,
    /// These three hold the features of their versions even on an older device, which has them from `promoted`.
    v11: vk::PhysicalDeviceVulkan11Features<'static>,
    pub v12: vk::PhysicalDeviceVulkan12Features<'static>,
    pub v13: vk::PhysicalDeviceVulkan13Features<'static>,
    promoted: Promoted,
    float_atomics: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'static>,
    float_min_max: vk::PhysicalDeviceShaderAtomicFloat2FeaturesEXT<'static>,
    reconvergence: vk::PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR<'static>,
    uniform_flow: vk::PhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR<'static>,
    rotate: vk::PhysicalDeviceShaderSubgroupRotateFeaturesKHR<'static>,
    expect_assume: vk::PhysicalDeviceShaderExpectAssumeFeaturesKHR<'static>,
    float_controls: vk::PhysicalDeviceShaderFloatControls2FeaturesKHR<'static>,
    portability: vk::PhysicalDevicePortabilitySubsetFeaturesKHR<'static>,
}

/// The separate structures that Vulkan 1.2 and 1.3 merged into one for each version.
#[derive(Clone, Default)]
struct Promoted {
    storage_16: vk::PhysicalDevice16BitStorageFeatures<'static>,
    variable_pointers: vk::PhysicalDeviceVariablePointersFeatures<'static>,
    storage_8: vk::PhysicalDevice8BitStorageFeatures<'static>,
    float16_int8: vk::PhysicalDeviceShaderFloat16Int8Features<'static>,
    int64_atomics: vk::PhysicalDeviceShaderAtomicInt64Features<'static>,
    addresses: vk::PhysicalDeviceBufferDeviceAddressFeatures<'static>,
    indexing: vk::PhysicalDeviceDescriptorIndexingFeatures<'static>,
    scalar_layout: vk::PhysicalDeviceScalarBlockLayoutFeatures<'static>,
    uniform_layout: vk::PhysicalDeviceUniformBufferStandardLayoutFeatures<'static>,
    subgroup_types: vk::PhysicalDeviceShaderSubgroupExtendedTypesFeatures<'static>,
    memory_model: vk::PhysicalDeviceVulkanMemoryModelFeatures<'static>,
    size_control: vk::PhysicalDeviceSubgroupSizeControlFeatures<'static>,
    integer_dot: vk::PhysicalDeviceShaderIntegerDotProductFeatures<'static>,
    terminate: vk::PhysicalDeviceShaderTerminateInvocationFeatures<'static>,
    zeroed_workgroups: vk::PhysicalDeviceZeroInitializeWorkgroupMemoryFeatures<'static>,
}

impl Features {
    /// # Safety
    ///
    /// `handle` is one of the instance's devices, and has the version and the extensions that are given.
    pub unsafe fn query(instance: &Instance, handle: vk::PhysicalDevice, extensions: Extensions) -> Self {
        let mut features = Self { extensions, ..Self::default() };
        // SAFETY: the chain has only structures that the device knows.
        unsafe {
            features.core = instance.get_physical_device_features(handle);
            if features.extensions.minor_version >= 1 {
                instance.get_physical_device_features2(handle, &mut features.chain());
            }
        }
        features.merge_promoted();
        features
    }

    /// Returns the features to enable, which are nearly all that the device has.
    pub fn to_enable(&self) -> Self {
        let mut features = self.clone();
        // Robust access would hide a driver's own bad addresses.
        features.core.robust_buffer_access = vk::FALSE;
        // MoltenVK offers this on every GPU, and then warns that only Apple's have it.
        if self.is_portability_subset() {
            features.v13.robust_image_access = vk::FALSE;
        }
        features
    }

    fn is_portability_subset(&self) -> bool {
        self.extensions.is_enabled(khr::portability_subset::NAME)
    }

    pub fn has_comparison_samplers(&self) -> bool {
        !self.is_portability_subset() || self.portability.mutable_comparison_samplers == vk::TRUE
    }

    pub fn chain(&mut self) -> vk::PhysicalDeviceFeatures2<'_> {
        let mut chain = vk::PhysicalDeviceFeatures2::default().features(self.core);
        let minor = self.extensions.minor_version;
        let has = |name| self.extensions.is_enabled(name);
        macro_rules! link {
            ($($($structure:ident).+ if $is_known:expr;)*) => {$(
                self.$($structure).+.p_next = std::ptr::null_mut();
                if $is_known {
                    chain = chain.push_next(&mut self.$($structure).+);
                }
            )*};
        }
        link! {
            // The structure for Vulkan 1.1 came only with Vulkan 1.2.
            v11 if minor >= 2;
            v12 if minor >= 2;
            v13 if minor >= 3;
            promoted.storage_16 if minor == 1;
            promoted.variable_pointers if minor == 1;
            promoted.storage_8 if has(khr::_8bit_storage::NAME);
            promoted.float16_int8 if has(khr::shader_float16_int8::NAME);
            promoted.int64_atomics if has(khr::shader_atomic_int64::NAME);
            promoted.addresses if has(khr::buffer_device_address::NAME);
            promoted.indexing if has(ext::descriptor_indexing::NAME);
            promoted.scalar_layout if has(ext::scalar_block_layout::NAME);
            promoted.uniform_layout if has(khr::uniform_buffer_standard_layout::NAME);
            promoted.subgroup_types if has(khr::shader_subgroup_extended_types::NAME);
            promoted.memory_model if has(khr::vulkan_memory_model::NAME);
            promoted.size_control if has(ext::subgroup_size_control::NAME);
            promoted.integer_dot if has(khr::shader_integer_dot_product::NAME);
            promoted.terminate if has(khr::shader_terminate_invocation::NAME);
            promoted.zeroed_workgroups if has(khr::zero_initialize_workgroup_memory::NAME);
            float_atomics if has(ext::shader_atomic_float::NAME);
            float_min_max if has(ext::shader_atomic_float2::NAME);
            reconvergence if has(khr::shader_maximal_reconvergence::NAME);
            uniform_flow if has(khr::shader_subgroup_uniform_control_flow::NAME);
            rotate if has(khr::shader_subgroup_rotate::NAME);
            expect_assume if has(khr::shader_expect_assume::NAME);
            float_controls if has(khr::shader_float_controls2::NAME);
            portability if has(khr::portability_subset::NAME);
        }
        chain
    }

    /// Copies each feature that sxir reads from its separate structure to the one for its version.
    fn merge_promoted(&mut self) {
        macro_rules! merge {
            ($($from:ident => $to:ident { $($feature:ident),+ $(,)? })*) => {$($(
                self.$to.$feature |= self.promoted.$from.$feature;
            )+)*};
        }
        merge! {
            storage_16 => v11 {
                storage_buffer16_bit_access,
                uniform_and_storage_buffer16_bit_access,
                storage_push_constant16,
            }
            variable_pointers => v11 { variable_pointers, variable_pointers_storage_buffer }
            storage_8 => v12 {
                storage_buffer8_bit_access,
                uniform_and_storage_buffer8_bit_access,
                storage_push_constant8,
            }
            float16_int8 => v12 { shader_float16, shader_int8 }
            int64_atomics => v12 { shader_buffer_int64_atomics, shader_shared_int64_atomics }
            addresses => v12 { buffer_device_address }
            indexing => v12 {
                runtime_descriptor_array,
                shader_storage_buffer_array_non_uniform_indexing,
                shader_uniform_buffer_array_non_uniform_indexing,
                shader_storage_image_array_non_uniform_indexing,
                shader_sampled_image_array_non_uniform_indexing,
                shader_storage_texel_buffer_array_non_uniform_indexing,
                shader_uniform_texel_buffer_array_non_uniform_indexing,
                shader_storage_texel_buffer_array_dynamic_indexing,
                shader_uniform_texel_buffer_array_dynamic_indexing,
            }
            scalar_layout => v12 { scalar_block_layout }
            uniform_layout => v12 { uniform_buffer_standard_layout }
            subgroup_types => v12 { shader_subgroup_extended_types }
            memory_model => v12 { vulkan_memory_model, vulkan_memory_model_device_scope }
            size_control => v13 { subgroup_size_control, compute_full_subgroups }
            integer_dot => v13 { shader_integer_dot_product }
            zeroed_workgroups => v13 { shader_zero_initialize_workgroup_memory }
        }
        // This extension has no structure. Enabling it enables the feature.
        if self.extensions.is_enabled(khr::sampler_mirror_clamp_to_edge::NAME) {
            self.v12.sampler_mirror_clamp_to_edge = vk::TRUE;
        }
    }

    pub fn offered(&self, subgroups: vk::SubgroupFeatureFlags) -> BTreeSet<Feature> {
        use Feature::*;
        let Self { core, v11, v12, v13, float_atomics: add, float_min_max: min_max, .. } = self;
        let subgroup = |flag| subgroups.contains(flag).into();
        let has_format_flags2 = u32::from(self.extensions.provides(khr::format_feature_flags2::NAME));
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
            // With `VK_KHR_format_feature_flags2` these depend on the image's format, which `formats` checks.
            (ReadWithoutFormat, core.shader_storage_image_read_without_format | has_format_flags2),
            (WriteWithoutFormat, core.shader_storage_image_write_without_format | has_format_flags2),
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
            (TrinaryMinMax, self.extensions.is_enabled(amd::shader_trinary_minmax::NAME).into()),
        ];
        all.into_iter()
            .filter(|&(_, is_offered)| is_offered == vk::TRUE)
            .map(|(feature, _)| feature)
            .collect()
    }
}
