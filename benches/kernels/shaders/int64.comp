#version 450
// 32 rounds of 64-bit mixing.
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 64) in;
layout(std430, set = 0, binding = 0) readonly buffer In { uint64_t src[]; };
layout(std430, set = 0, binding = 1) buffer Out { uint64_t dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    uint64_t h = src[i];
    for (uint k = 0u; k < 32u; k++) h = (h ^ (h >> 29)) * 0xbf58476d1ce4e5b9ul + k;
    dst[i] = h;
}
