// What HLSL means, wherever glslang or slangc by itself gives something else.
#include "expect.h"

// 0, 1, 3 and 0xffffffff. It has the same number as `failures`, in another class of register.
StructuredBuffer<uint> numbers : register(t0);
RWByteAddressBuffer bytes : register(u2);

struct Pair { int a; int b; };

groupshared uint cell;
static int calls;
static const uint THREE = 3;
static const bool NEVER = false;

int count_call() { return ++calls; }
Pair counted_pair() { Pair pair; pair.a = count_call(); pair.b = 0; return pair; }
bool halve(int x, out int result) { result = x / 2; return x % 2 == 0; }

void operators(uint zero, uint one) {
    int a = 0;
    int b = 0;
    int old = one > 0 ? a++ : b++;
    EXPECT(old == 0 && a == 1 && b == 0);
    EXPECT((zero > 0 ? numbers[100] : 7) == 7);
    EXPECT((zero == 0 ? 7 : 6 / zero) == 7);
    EXPECT((zero > 0 ? float2(count_call(), 1) : float2(2, 3)).y == 3);
    EXPECT((one > 0 ? (zero > 0 ? count_call() : 4) : count_call()) == 4);
    EXPECT((NEVER ? count_call() : 5) == 5);
    EXPECT(!(zero > 0 && count_call() > 0));
    EXPECT(one > 0 || count_call() > 0);
    Pair pair = { 8, 9 };
    Pair chosen = one > 0 ? pair : counted_pair();
    EXPECT(chosen.b == 9);
    EXPECT(calls == 0);
    int halved = 0;
    EXPECT(!(halve(7 * one, halved) && count_call() > 0) && halved == 3);

    int minus_seven = -7 * (int)one;
    EXPECT(minus_seven % 3 == -1);
    EXPECT((-2.5 * one) % 2.0 == -0.5);
    EXPECT(one << (32 + one) == 2);
    EXPECT(0xffffffff >> 28 == 15);
    EXPECT((float)one * 0xffffffff > 0);
}

void intrinsics(uint one, uint most) {
    float f = one;
    EXPECT(SCAN(one) == 0);
    EXPECT(WavePrefixProduct(3 * one) == 1);
    EXPECT(WavePrefixCountBits(one > 0) == 0);
    EXPECT(asint(THREE) == 3 && asuint(3) == 3 && asfloat(2.5) == 2.5);
    EXPECT(asuint(f) == 0x3f800000 && asint(most) == -1);
    EXPECT(abs(most) == most);
    EXPECT(sign(-2.5 * f) / 2 == 0 && sign(most) == 1 && sign(float2(0, -f)).y == -1);
    EXPECT(fmod(-2.5 * f, 2.0) == -0.5 && fmod(-7.5, 2.0) == -1.5);
    EXPECT(round(2.5 * f) == 2);
    EXPECT(mad(most, one, one) == 0);
    EXPECT(abs(ldexp(2.5 * f, 2 * f) - 10) < 0.01);
    EXPECT(abs(lit(f, 0.5 * f, 3 * f).z - 0.125) < 0.01);
    float sine;
    float cosine;
    sincos(0.0 * count_call(), sine, cosine);
    EXPECT(calls == 1 && cosine > 0.9);
    float2x2 threes = (float2x2)3;
    EXPECT(threes[1][0] == 3);

    cell = 1;
    InterlockedCompareStore(cell, 1, 5);
    EXPECT(cell == 5);
    bytes.InterlockedCompareStore(4, 0, 6);
    bytes.InterlockedAdd(4, 1);
    EXPECT(bytes.Load(4) == 7);
    uint size;
    bytes.GetDimensions(size);
    EXPECT(size == 16);
}

void narrow_types(uint one) {
    half wide = 300 * one;
    EXPECT(wide * wide == 90000);
    min16float2 pair = 300 * one;
    EXPECT((pair * pair).y == 90000);
    min16uint whole = 300 * one;
    EXPECT(whole * whole == 90000);
}

static const float BIG = 16777216.0, ONE = 1.0;
static const float HALVES[2] = { 7.5, 2.0 };

float third(float3 v) { return v.z; }

void float_constants() {
    EXPECT(BIG + ONE + ONE == BIG);
    EXPECT(16777216.0f + 1.0f + 1.0f == BIG);
    EXPECT((int)(float)16777217 == 16777216);
    EXPECT((int)(0.7f * 10) == 7 && floor(6.0f / 3.0f) == 2);
    const float dividend = 7.5, divisor = 2.0;
    EXPECT(dividend % divisor == 1.5 && HALVES[0] % HALVES[1] == 1.5);
    EXPECT(third(0.5f) == 0.5 && saturate(0.5f) == 0.5 && countbits((uint)3.0f) == 2);
}

void matrices(uint one) {
    float2x2 m = { one, 2, 3, 4 };
    EXPECT((m * m)[1][0] == 9 && mul(m, m)[1][0] == 15);
    EXPECT(mul(m * m, float2(1, 1)).y == 25 && mul(m, mul(m, m))[0][0] == 37);
    m *= m;
    EXPECT(m[0][1] == 4);
}

void byte_buffers(uint one) {
    bytes.Store(0, 1.5f * one);
    EXPECT(bytes.Load(0) == 0x3fc00000);
    bytes.Store2(0, uint2(5, 0xffffffff));
    int minus_one = -(int)one;
    bytes.InterlockedMin(0, minus_one);
    EXPECT(bytes.Load(0) == 0xffffffff);
    int old;
    bytes.InterlockedMax(0, minus_one + 3, old);
    EXPECT(bytes.Load(0) == 2 && old == -1);
    bytes.InterlockedMin(4, 7);
    bytes.InterlockedMax(0, asuint(minus_one));
    EXPECT(bytes.Load(4) == 7 && bytes.Load(0) == 0xffffffff);
    EXPECT(all(msad4(0xa100b2c3 * one, uint2(0xd7b0c372, 0x4f57c2a3), uint4(1, 2, 3, 4)) == uint4(153, 6, 92, 113)));
}

static int total;

void add_to_both(inout int a, inout int b) { a += 1; b += 1; }
void add_beside_total(inout int a) { a += 1; total += 10; }

void arguments(uint one) {
    int x = one;
    add_to_both(x, x);
    EXPECT(x == 2);
    add_beside_total(total);
    EXPECT(total == 1);
    bool yes = one > 0;
    EXPECT(any(yes) && all(one) && asuint((int)yes) == 1);
    Pair zeros = (Pair)0;
    Pair copy = (Pair)zeros;
    EXPECT(copy.b == 0 && ~one == 0xfffffffe);
}

[numthreads(1, 1, 1)]
void main() {
    operators(numbers[0], numbers[1]);
    intrinsics(numbers[1], numbers[3]);
    narrow_types(numbers[1]);
    float_constants();
    matrices(numbers[1]);
    byte_buffers(numbers[1]);
    arguments(numbers[1]);
}
