#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#include "blocks.glsl"

// y = W x for a quantised matrix W, with a workgroup for each row.
layout(local_size_x_id = 0, local_size_x = 32) in;
layout(constant_id = 1) const bool RELU = false;

layout(binding = 0) readonly buffer W { Block w[]; };
layout(binding = 1) readonly buffer X { float x[]; };
layout(binding = 2) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Shape { uint columns; float bias; } shape;

shared float partial[gl_WorkGroupSize.x];

float weight(uint row, uint column) {
    uint block = (row * shape.columns + column) / BLOCK;
    return float(w[block].scale) * float(w[block].weights[column % BLOCK]);
}

void main() {
    uint row = gl_WorkGroupID.x;
    float sum = 0.0;
    for (uint column = gl_LocalInvocationID.x; column < shape.columns; column += gl_WorkGroupSize.x) {
        sum += weight(row, column) * x[column];
    }
    sum = subgroupAdd(sum);
    if (subgroupElect()) partial[gl_SubgroupID] = sum;
    barrier();
    if (gl_LocalInvocationID.x == 0) {
        float total = shape.bias;
        for (uint i = 0; i < gl_NumSubgroups; i++) total += partial[i];
        y[row] = RELU ? max(total, 0.0) : total;
    }
}
