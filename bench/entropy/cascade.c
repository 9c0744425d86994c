/* The library's own coder. */
#include "coder.h"

#include "codec/cascade.h"

enum { BLOCK = 4096 };

static cascade_plan plan;
static _Alignas(64) uint8_t scratch[2][SYMBOLS + RANKS_SLACK];

static size_t encode(const exponent_chunk *chunk, uint8_t *coded) {
    const codec_kernels *kernels = codec_kernels_for(hansa_isa_level());
    plane_histogram histogram = {.total = SYMBOLS};
    memcpy(histogram.counts, chunk->counts, sizeof histogram.counts);
    hansa_cascade_plan(&histogram, SYMBOLS, &plan);
    kernels->translate(&plan.ranks, chunk->exponents, chunk->mantissas, SYMBOLS, scratch[0]);
    hansa_cascade_encode(kernels, &plan.code, 0, SYMBOLS, (uint8_t *[]){scratch[0], scratch[1]}, coded,
                         CODED_CAPACITY);
    return cascade_size(&plan.code);
}

static void decode(const exponent_chunk *chunk, const uint8_t *coded, uint8_t *out) {
    const codec_kernels *kernels = codec_kernels_for(hansa_isa_level());
    cascade_reader reader;
    hansa_cascade_open(kernels, &plan.code, coded, scratch[0], scratch[1], &reader);
    for (size_t at = 0; at < SYMBOLS; at += BLOCK) {
        hansa_cascade_read(kernels, &reader, BLOCK, out + at);
        kernels->translate(&reader.symbols, out + at, chunk->mantissas + at, BLOCK, out + at);
    }
}

const coder cascade_coder = {"cascade (chosen)", encode, decode};
