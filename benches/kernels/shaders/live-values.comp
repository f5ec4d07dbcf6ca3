#version 450
// 64 values that are all live round a loop.
layout(local_size_x = 64) in;
layout(std430, set = 0, binding = 0) readonly buffer In { uint src[]; };
layout(std430, set = 0, binding = 1) buffer Out { uint dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    uvec4 a = src[i] + uvec4(0, 1, 2, 3), b = a * 3u, c = b * 3u, d = c * 3u, e = d * 3u, f = e * 3u, g = f * 3u, h = g * 3u;
    uvec4 p = h * 3u, q = p * 3u, r = q * 3u, s = r * 3u, t = s * 3u, u = t * 3u, v = u * 3u, w = v * 3u;
    for (uint k = 0u; k < 16u + (src[0] & 1u); k++) {
        a = a * 5u + b; b = b * 5u ^ c; c = c * 5u + d; d = d * 5u ^ e;
        e = e * 5u + f; f = f * 5u ^ g; g = g * 5u + h; h = h * 5u ^ p;
        p = p * 5u + q; q = q * 5u ^ r; r = r * 5u + s; s = s * 5u ^ t;
        t = t * 5u + u; u = u * 5u ^ v; v = v * 5u + w; w = w * 5u ^ a.yzwx;
    }
    uvec4 sum = a + b + c + d + e + f + g + h + p + q + r + s + t + u + v + w;
    dst[i] = sum.x ^ sum.y ^ sum.z ^ sum.w;
}
