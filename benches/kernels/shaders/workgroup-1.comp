#version 450
// Neighbours trade values through shared memory, in workgroups of 1.
layout(local_size_x = 1) in;
layout(std430, set = 0, binding = 0) readonly buffer In { uint src[]; };
layout(std430, set = 0, binding = 1) buffer Out { uint dst[]; };
shared uint ring[1];
void main() {
    uint i = gl_GlobalInvocationID.x;
    uint l = gl_LocalInvocationID.x, h = src[i];
    for (uint k = 0u; k < 4u; k++) {
        ring[l] = h;
        barrier();
        h = h * 2654435761u + ring[l + 1u == gl_WorkGroupSize.x ? 0u : l + 1u];
        barrier();
    }
    dst[i] = h;
}
