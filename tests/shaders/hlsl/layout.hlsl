// Direct3D's layouts. The test fills each buffer so that the float at byte 4n is n.
#include "expect.h"

struct Particle { float3 position; float3x3 frame; float2 pair[2]; float mass; };

StructuredBuffer<float3> points : register(t0);
StructuredBuffer<Particle> particles : register(t1);
cbuffer Settings : register(b0) { float first; float3 packed; float2 rows[2]; float after; float3 straddler; };

[numthreads(1, 1, 1)]
void main() {
    EXPECT(points[1].x == 3);
    EXPECT(particles[0].frame[1][2] == 10);
    EXPECT(particles[0].pair[1].x == 14);
    EXPECT(particles[1].mass == 33);
    uint count;
    uint stride;
    particles.GetDimensions(count, stride);
    EXPECT(count == 2 && stride == 68);
    EXPECT(packed.x == 1 && rows[1].x == 8 && after == 10 && straddler.x == 12);
}
