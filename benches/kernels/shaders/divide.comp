#version 450
// Division by constants and by values, and conversions to and from floats.
layout(local_size_x = 64) in;
layout(std430, set = 0, binding = 0) readonly buffer In { uint src[]; };
layout(std430, set = 0, binding = 1) buffer Out { uint dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    uint x = src[i], sum = 0u;
    for (uint k = 1u; k < 17u; k++) {
        sum += x % 10u + x / (k + (i & 7u)) + uint(float(x & 1023u) * 0.75);
        x = x / 3u + sum;
    }
    dst[i] = sum;
}
