// Weights are quantised in blocks: one scale, and a signed byte for each weight.
#ifndef BLOCK
#define BLOCK 8
#endif

struct Block {
    float16_t scale;
    int8_t weights[BLOCK];
};
