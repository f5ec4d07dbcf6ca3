// A failed expectation leaves its line number in `failures`, and every expectation is counted in `checked`.
RWStructuredBuffer<uint> failures : register(u0);
RWStructuredBuffer<uint> checked : register(u1);

static uint failure_count;

void expect(bool holds, uint line_number) {
    checked[0] += 1;
    if (!holds) failures[failure_count++] = line_number;
}

#define EXPECT(condition) expect(condition, __LINE__)

// What is hidden in an include's macro must be corrected too.
#define SCAN(x) WavePrefixSum(x)
