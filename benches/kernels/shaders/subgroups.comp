#version 450
// Shuffles, reductions, scans and ballots.
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
layout(local_size_x = 64) in;
layout(std430, set = 0, binding = 0) readonly buffer In { uint src[]; };
layout(std430, set = 0, binding = 1) buffer Out { uint dst[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    uint h = src[i];
    for (uint k = 0u; k < 8u; k++) {
        for (uint d = 1u; d < 8u; d <<= 1) h = h * 3u + subgroupShuffleXor(h, d);
        h += subgroupAdd(h >> 4) ^ subgroupExclusiveAdd(h & 15u);
        h ^= subgroupBallotBitCount(subgroupBallot((h & 64u) != 0u)) + subgroupBroadcastFirst(h >> 9);
    }
    dst[i] = h;
}
