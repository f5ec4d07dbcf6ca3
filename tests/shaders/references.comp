#version 450
#pragma use_vulkan_memory_model
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_buffer_reference2 : require
layout(local_size_x = 2) in;
layout(constant_id = 7) const int LENGTH = 2;
const int COUNT = LENGTH * 2;

layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint value; };
layout(push_constant) uniform Arguments { Word first; uint scale; };
layout(binding = 0) buffer Total { uint total; };

// Arrays whose length can be specialized are copied to get here.
uint sum(uint parts[COUNT]) {
    for (int i = 1; i < parts.length(); i++) parts[0] += parts[i];
    return parts[0];
}

void main() {
    uint parts[COUNT];
    for (int i = 0; i < parts.length(); i++) parts[i] = (first + i).value * scale;
    uint whole = sum(parts);
    atomicAdd(total, whole + parts[0], gl_ScopeQueueFamily, gl_StorageSemanticsBuffer, gl_SemanticsRelease);
}
