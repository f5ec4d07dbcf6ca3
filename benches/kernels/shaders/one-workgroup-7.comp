#version 450
// One workgroup of 7 that loops for long: too few lanes to share a step among, and yet they differ.
layout(local_size_x = 7) in;
layout(std430, set = 0, binding = 0) readonly buffer In { uint src[]; };
layout(std430, set = 0, binding = 1) buffer Out { uint dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    uint h = src[i];
    for (uint k = 0u; k < 60000u; k++) {
        h = (h ^ (h >> 15)) * 0x2c1b3c6du + src[k & 63u];
        if ((h & 3u) == 0u) h += k;
    }
    dst[i] = h;
}
