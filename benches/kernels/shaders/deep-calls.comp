#version 450
// Calls eight deep, with early returns and inout parameters.
layout(local_size_x = 64) in;
layout(std430, set = 0, binding = 0) readonly buffer In { uint src[]; };
layout(std430, set = 0, binding = 1) buffer Out { uint dst[]; };
uint f0(inout uint s, uint x) { s = s * 1664525u + x; return s >> 7; }
uint f1(inout uint s, uint x) { uint y = f0(s, x); if ((y & 31u) == 1u) return x; return f0(s, y ^ x); }
uint f2(inout uint s, uint x) { uint y = f1(s, x); if ((y & 31u) == 2u) return x; return f1(s, y ^ x); }
uint f3(inout uint s, uint x) { uint y = f2(s, x); if ((y & 31u) == 3u) return x; return f2(s, y ^ x); }
uint f4(inout uint s, uint x) { uint y = f3(s, x); if ((y & 31u) == 4u) return x; return f3(s, y ^ x); }
uint f5(inout uint s, uint x) { uint y = f4(s, x); if ((y & 31u) == 5u) return x; return f4(s, y ^ x); }
uint f6(inout uint s, uint x) { uint y = f5(s, x); if ((y & 31u) == 6u) return x; return f5(s, y ^ x); }
uint f7(inout uint s, uint x) { uint y = f6(s, x); if ((y & 31u) == 7u) return x; return f6(s, y ^ x); }
void main() {
    uint i = gl_GlobalInvocationID.x;
    uint state = src[i];
    dst[i] = f7(state, i) + state;
}
