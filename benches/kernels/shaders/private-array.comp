#version 450
// An insertion sort of 16 numbers in each invocation's own array.
layout(local_size_x = 64) in;
layout(std430, set = 0, binding = 0) readonly buffer In { uint src[]; };
layout(std430, set = 0, binding = 1) buffer Out { uint dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    uint own[16], h = src[i];
    for (int n = 0; n < 16; n++) {
        h = h * 1664525u + 1013904223u;
        int j = n;
        for (; j > 0 && own[j - 1] > h; j--) own[j] = own[j - 1];
        own[j] = h;
    }
    dst[i] = own[h >> 28];
}
