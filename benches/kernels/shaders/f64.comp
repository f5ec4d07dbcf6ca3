#version 450
// A polynomial and a damped recurrence in f64.
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 64) in;
layout(std430, set = 0, binding = 0) readonly buffer In { double src[]; };
layout(std430, set = 0, binding = 1) buffer Out { double dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    double x = src[i], y = x;
    for (int k = 0; k < 32; k++) y = (y * double(0.25) + x) * double(0.5) - y * y * double(0.125);
    dst[i] = y;
}
