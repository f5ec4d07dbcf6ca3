// Counts the keys' lowest digit, as the first pass of a radix sort does.
StructuredBuffer<uint> keys : register(t0);
RWStructuredBuffer<uint> counts : register(u1);
cbuffer Pass : register(b2) { uint key_count; uint shift; };

groupshared uint bins[16];

[numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID, uint index : SV_GroupIndex) {
    if (index < 16) bins[index] = 0;
    GroupMemoryBarrierWithGroupSync();
    if (id.x < key_count) InterlockedAdd(bins[(keys[id.x] >> shift) & 15], 1);
    GroupMemoryBarrierWithGroupSync();
    if (index < 16) InterlockedAdd(counts[index], bins[index]);
}
