/* The operations that GPU kernels are written in. A .cu file keeps to what C11 and C++ share, so that nvcc
 * builds it for a GPU, and the tests' C compiler for an emulation. warp_cuda.h lists the primitives.
 *
 * All 32 lanes of a warp must reach a warp_* operation together, and all threads of a block a block_* one.
 * Threads see each other's stores only across a barrier. Blocks never wait for each other. */
#ifndef HANSA_GPU_WARP_H
#define HANSA_GPU_WARP_H

#include "core/bytes.h"
#include "gpu/vectors.h"

#ifdef __CUDACC__
#include "gpu/warp_cuda.h"
#else
#include "warp_emulated.h"
#endif

DEVICE unsigned lane_number(void) {
    return thread_number() % WARP_LANES;
}

DEVICE unsigned warp_number(void) {
    return thread_number() / WARP_LANES;
}

DEVICE uint32_t min_u32(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

DEVICE uint32_t max_u32(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

/* For a count below 32. */
DEVICE uint32_t low_mask(unsigned count) {
    return (1U << count) - 1;
}

/* The same in each half of a word. */
DEVICE uint32_t low_mask_of_halves(unsigned count) {
    return (0x10001U << count) - 0x10001U;
}

/* The bits of `set` where the mask has a 1, and those of `clear` elsewhere. */
DEVICE uint32_t select_bits(uint32_t mask, uint32_t set, uint32_t clear) {
    return (set & mask) | (clear & ~mask);
}

DEVICE uint32_t byte_of(uint32_t word, unsigned number) {
    return permute_bytes(word, 0, 0x4440 + number);
}

/* From four numbers below 256. */
DEVICE uint32_t word_of_bytes(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
    return permute_bytes(permute_bytes(a, b, 0x0040), permute_bytes(c, d, 0x0040), 0x5410);
}

/* Drops the first byte, and adds one at the end. A vector that is indexed by a variable would leave the
 * registers. */
DEVICE vec16 shift_in_byte(vec16 vector, uint32_t byte) {
    UNROLLED
    for (unsigned i = 0; i < 4; i++)
        vector.words[i] = shift_pair_right(vector.words[i], i < 3 ? vector.words[i + 1] : byte, 8);
    return vector;
}

DEVICE uint64_t join_words(uint32_t low, uint32_t high) {
    return (uint64_t)high << 32 | low;
}

DEVICE uint64_t warp_shuffle_64(uint64_t value, unsigned lane) {
    uint32_t low = warp_shuffle((uint32_t)value, lane);
    return join_words(low, warp_shuffle((uint32_t)(value >> 32), lane));
}

/* The sum over this lane and those below it. */
DEVICE uint32_t warp_prefix_sum(uint32_t value) {
    UNROLLED
    for (unsigned distance = 1; distance < WARP_LANES; distance *= 2)
        value = warp_add_from_below(value, distance);
    return value;
}

/* The next two take any address. They read aligned words, and so touch up to 3 bytes before the ones that
 * they give and 4 after. */

DEVICE uint32_t load4_unaligned(const uint8_t *from) {
    unsigned skew = (unsigned)((uintptr_t)from % 4);
    return shift_pair_right(load4(from - skew), load4(from - skew + 4), 8 * skew);
}

DEVICE uint64_t load8_unaligned(const uint8_t *from) {
    return join_words(load4_unaligned(from), load4_unaligned(from + 4));
}

/* The 16 bytes that start `bit` bits into an aligned word, where `bit` counts modulo 32. It reads five
 * words. */
DEVICE vec16 load16_from_bit(const uint8_t *word, unsigned bit) {
    uint32_t words[5];
    vec16 result;
    UNROLLED
    for (size_t i = 0; i < 5; i++)
        words[i] = load4(word + 4 * i);
    UNROLLED
    for (unsigned i = 0; i < 4; i++)
        result.words[i] = shift_pair_right(words[i], words[i + 1], bit);
    return result;
}

/* At any offset from an aligned address. */
DEVICE vec16 load16_at(const void *aligned, uint32_t offset) {
    return load16_from_bit((const uint8_t *)aligned + (offset & ~3U), 8 * offset);
}

#endif
