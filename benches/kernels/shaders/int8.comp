#version 450
// A filter over bytes.
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 64) in;
layout(std430, set = 0, binding = 0) readonly buffer In { uint8_t src[]; };
layout(std430, set = 0, binding = 1) buffer Out { uint8_t dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    uint8_t sum = uint8_t(0);
    for (uint k = 0u; k < 8u; k++) sum = sum * uint8_t(3) + (src[i + k] >> uint8_t(1));
    dst[i] = sum;
}
