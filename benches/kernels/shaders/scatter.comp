#version 450
// One store to a random place, with no two alike.
layout(local_size_x = 64) in;
layout(std430, set = 0, binding = 0) readonly buffer In { uint src[]; };
layout(std430, set = 0, binding = 1) buffer Out { uint dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    dst[i * 2654435761u & 1048575u] = src[i];
}
