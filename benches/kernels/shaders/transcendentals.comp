#version 450
// Sines, exponentials, logarithms, powers and arctangents.
layout(local_size_x = 64) in;
layout(std430, set = 0, binding = 0) readonly buffer In { float src[]; };
layout(std430, set = 0, binding = 1) buffer Out { float dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    float x = src[i], sum = 0.0;
    for (int k = 0; k < 8; k++) {
        sum += sin(3.0 * x) * cos(x) + exp(-x) + log(x + 1.0) + pow(x, 1.5) + atan(x, 2.0) + tanh(x);
        x += 0.125;
    }
    dst[i] = sum;
}
