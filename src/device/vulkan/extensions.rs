//! The device extensions that sxir enables.

use std::ffi::CStr;

use ash::{amd, ext, google, khr, vk};

/// Extensions that a later Vulkan took in, each with that minor version.
///
/// `VK_KHR_maintenance4` is left out. sxir would use it only for `LocalSizeId`, which the SPIR-V validator accepts
/// only for Vulkan 1.3.
const PROMOTED: [(&CStr, u32); 19] = [
    (khr::_8bit_storage::NAME, 2),
    (khr::buffer_device_address::NAME, 2),
    (khr::driver_properties::NAME, 2),
    (khr::sampler_mirror_clamp_to_edge::NAME, 2),
    (khr::shader_atomic_int64::NAME, 2),
    (khr::shader_float16_int8::NAME, 2),
    (khr::shader_float_controls::NAME, 2),
    (khr::shader_subgroup_extended_types::NAME, 2),
    (khr::spirv_1_4::NAME, 2),
    (khr::uniform_buffer_standard_layout::NAME, 2),
    (khr::vulkan_memory_model::NAME, 2),
    (ext::descriptor_indexing::NAME, 2),
    (ext::scalar_block_layout::NAME, 2),
    (khr::format_feature_flags2::NAME, 3),
    (khr::shader_integer_dot_product::NAME, 3),
    (khr::shader_non_semantic_info::NAME, 3),
    (khr::shader_terminate_invocation::NAME, 3),
    (khr::zero_initialize_workgroup_memory::NAME, 3),
    (ext::subgroup_size_control::NAME, 3),
];

/// Extensions that are not part of Vulkan 1.3, which is the latest version that sxir asks for.
const OPTIONAL: [&CStr; 8] = [
    ext::shader_atomic_float::NAME,
    ext::shader_atomic_float2::NAME,
    khr::shader_subgroup_uniform_control_flow::NAME,
    amd::shader_trinary_minmax::NAME,
    google::decorate_string::NAME,
    google::hlsl_functionality1::NAME,
    google::user_type::NAME,
    khr::portability_subset::NAME,
];

/// More such extensions. A validation layer older than [`FIRST_LAYER_WITH_RECENT`] takes them for errors.
const RECENT: [&CStr; 4] = [
    khr::shader_maximal_reconvergence::NAME,
    khr::shader_subgroup_rotate::NAME,
    khr::shader_expect_assume::NAME,
    khr::shader_float_controls2::NAME,
];
const FIRST_LAYER_WITH_RECENT: u32 = vk::make_api_version(0, 1, 3, 277);

/// A device's version of Vulkan, and the extensions to enable on top of it.
#[derive(Clone, Default)]
pub(super) struct Extensions {
    pub minor_version: u32,
    pub enabled: Vec<&'static CStr>,
}

impl Extensions {
    pub fn choose(
        minor_version: u32,
        offered: &[vk::ExtensionProperties],
        validation_layer_version: Option<u32>,
    ) -> Self {
        let mut enabled = Vec::new();
        // On Vulkan 1.0, even asking about an extension's features needs an instance extension.
        if minor_version >= 1 {
            enabled.extend(PROMOTED.iter().filter(|&&(_, core)| minor_version < core).map(|&(name, _)| name));
            enabled.extend(OPTIONAL);
            if validation_layer_version.is_none_or(|version| version >= FIRST_LAYER_WITH_RECENT) {
                enabled.extend(RECENT);
            }
        }
        enabled.retain(|&name| offered.iter().any(|offer| offer.extension_name_as_c_str() == Ok(name)));
        Self { minor_version, enabled }
    }

    pub fn is_enabled(&self, name: &CStr) -> bool {
        self.enabled.contains(&name)
    }

    /// Whether an extension is enabled, or is part of the device's version of Vulkan.
    pub fn provides(&self, name: &CStr) -> bool {
        let is_core = PROMOTED.iter().any(|&(promoted, core)| promoted == name && self.minor_version >= core);
        is_core || self.is_enabled(name)
    }
}
