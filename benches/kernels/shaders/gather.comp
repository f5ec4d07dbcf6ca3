#version 450
// Eight dependent loads from random places in 4 MB.
layout(local_size_x = 64) in;
layout(std430, set = 0, binding = 0) readonly buffer In { uint src[]; };
layout(std430, set = 0, binding = 1) buffer Out { uint dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    uint h = i;
    for (uint k = 0u; k < 8u; k++) h = h * 2654435761u + src[h >> 12];
    dst[i] = h;
}
