//! How each language spells the barriers and fences that a report suggests.

use sxir_grammar::{Memory, SourceLanguage};

/// A barrier for the whole workgroup that orders this kind of memory, in backquotes.
pub(crate) fn barrier(language: SourceLanguage, kind: Memory) -> &'static str {
    use SourceLanguage::{Glsl, Hlsl, Sexp, Slang, Spirv, Wgsl};
    match (language, kind) {
        (Sexp, _) => "`(barrier)`",
        (Glsl, Memory::Workgroup) => "`barrier()`",
        (Glsl, Memory::Buffer) => "`memoryBarrierBuffer(); barrier();`",
        (Glsl, Memory::Image) => "`memoryBarrierImage(); barrier();`",
        (Hlsl | Slang, Memory::Workgroup) => "`GroupMemoryBarrierWithGroupSync()`",
        (Hlsl | Slang, Memory::Buffer | Memory::Image) => "`DeviceMemoryBarrierWithGroupSync()`",
        (Wgsl, Memory::Workgroup) => "`workgroupBarrier()`",
        (Wgsl, Memory::Buffer) => "`storageBarrier()`",
        (Wgsl, Memory::Image) => "`textureBarrier()`",
        (Spirv, Memory::Workgroup) => "`OpControlBarrier` with `AcquireRelease|WorkgroupMemory`",
        (Spirv, Memory::Buffer) => "`OpControlBarrier` with `AcquireRelease|UniformMemory`",
        (Spirv, Memory::Image) => "`OpControlBarrier` with `AcquireRelease|ImageMemory`",
    }
}

/// A fence on this kind of memory, in backquotes. WGSL has none: its atomics are relaxed, and only barriers order memory.
pub(super) fn fence(language: SourceLanguage, kind: Memory) -> Option<&'static str> {
    use SourceLanguage::{Glsl, Hlsl, Sexp, Slang, Spirv, Wgsl};
    Some(match (language, kind) {
        (Wgsl, _) => return None,
        (Sexp, _) => "`(fence)`",
        (Glsl, Memory::Workgroup) => "`memoryBarrierShared()`",
        (Glsl, Memory::Buffer) => "`memoryBarrierBuffer()`",
        (Glsl, Memory::Image) => "`memoryBarrierImage()`",
        (Hlsl | Slang, Memory::Workgroup) => "`GroupMemoryBarrier()`",
        (Hlsl | Slang, Memory::Buffer | Memory::Image) => "`DeviceMemoryBarrier()`",
        (Spirv, Memory::Workgroup) => "`OpMemoryBarrier` with `AcquireRelease|WorkgroupMemory`",
        (Spirv, Memory::Buffer) => "`OpMemoryBarrier` with `AcquireRelease|UniformMemory`",
        (Spirv, Memory::Image) => "`OpMemoryBarrier` with `AcquireRelease|ImageMemory`",
    })
}

/// Why nothing orders the accesses to a buffer that is private to each invocation, and how to change that.
pub(super) fn unshared(language: SourceLanguage) -> &'static str {
    match language {
        SourceLanguage::Sexp => "nothing orders accesses to a buffer that is `:unshared`",
        SourceLanguage::Glsl => {
            "under Vulkan's memory model, nothing orders accesses to a buffer unless it is `coherent` or `nonprivate`"
        }
        SourceLanguage::Hlsl | SourceLanguage::Slang => {
            "under Vulkan's memory model, nothing orders accesses to a buffer unless it is `globallycoherent`"
        }
        SourceLanguage::Spirv | SourceLanguage::Wgsl => {
            "under Vulkan's memory model, nothing orders accesses that lack `NonPrivatePointer`"
        }
    }
}
