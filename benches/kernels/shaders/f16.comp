#version 450
// A polynomial and a damped recurrence in f16.
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 64) in;
layout(std430, set = 0, binding = 0) readonly buffer In { float16_t src[]; };
layout(std430, set = 0, binding = 1) buffer Out { float16_t dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    float16_t x = src[i], y = x;
    for (int k = 0; k < 32; k++) y = (y * float16_t(0.25) + x) * float16_t(0.5) - y * y * float16_t(0.125);
    dst[i] = y;
}
