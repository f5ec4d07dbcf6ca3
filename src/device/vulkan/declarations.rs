//! Refuses SPIR-V that declares a capability or an extension which the device lacks.
//!
//! Only those with no [`Feature`](sxir_grammar::target::Feature) are left to check by the time that there is a job.

use std::ffi::CStr;

use ash::{google, khr, vk};
use rspirv::spirv::{Capability, Op};

use super::features::Features;
use crate::device::error::JobError;
use crate::device::{Code, Job};

const HEADER_WORDS: usize = 5;

/// SPIR-V extensions that a shader may declare without any capability, each with the device extension that it needs.
const SPIRV_EXTENSIONS: [(&CStr, &CStr); 5] = [
    (c"SPV_KHR_non_semantic_info", khr::shader_non_semantic_info::NAME),
    (c"SPV_KHR_terminate_invocation", khr::shader_terminate_invocation::NAME),
    (c"SPV_GOOGLE_decorate_string", google::decorate_string::NAME),
    (c"SPV_GOOGLE_hlsl_functionality1", google::hlsl_functionality1::NAME),
    (c"SPV_GOOGLE_user_type", google::user_type::NAME),
];

pub(super) fn check(features: &Features, job: &Job) -> Result<(), JobError> {
    let Code::Spirv { words, .. } = &job.code else { unreachable!("a Vulkan job is SPIR-V") };
    // The module has been validated, and so it starts with its capabilities and then its extensions.
    let mut rest = &words[HEADER_WORDS..];
    loop {
        let (instruction, after) = rest.split_at(rest[0] as usize >> 16);
        let missing = match Op::from_u32(instruction[0] & 0xffff) {
            Some(Op::Capability) => missing_feature(&features.core, instruction[1]),
            Some(Op::Extension) => missing_extension(features, &instruction[1..]),
            _ => return Ok(()),
        };
        if let Some(name) = missing {
            return Err(JobError::Unsupported(format!("this needs `{name}`, which the device lacks")));
        }
        rest = after;
    }
}

fn missing_feature(core: &vk::PhysicalDeviceFeatures, capability: u32) -> Option<&'static str> {
    let (is_offered, name) = match Capability::from_u32(capability)? {
        Capability::UniformBufferArrayDynamicIndexing => {
            (core.shader_uniform_buffer_array_dynamic_indexing, "shaderUniformBufferArrayDynamicIndexing")
        }
        Capability::StorageBufferArrayDynamicIndexing => {
            (core.shader_storage_buffer_array_dynamic_indexing, "shaderStorageBufferArrayDynamicIndexing")
        }
        Capability::SampledImageArrayDynamicIndexing => {
            (core.shader_sampled_image_array_dynamic_indexing, "shaderSampledImageArrayDynamicIndexing")
        }
        Capability::StorageImageArrayDynamicIndexing => {
            (core.shader_storage_image_array_dynamic_indexing, "shaderStorageImageArrayDynamicIndexing")
        }
        _ => return None,
    };
    (is_offered == vk::FALSE).then_some(name)
}

fn missing_extension(features: &Features, name: &[u32]) -> Option<&'static str> {
    let bytes: Vec<u8> = name.iter().flat_map(|word| word.to_le_bytes()).collect();
    let declared = CStr::from_bytes_until_nul(&bytes).ok()?;
    let &(_, needed) = SPIRV_EXTENSIONS.iter().find(|&&(name, _)| name == declared)?;
    if features.extensions.provides(needed) { None } else { needed.to_str().ok() }
}
