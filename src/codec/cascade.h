/* The entropy coder of one byte plane.
 *
 * Bytes become ranks, the commonest first. A first tier stores a short fixed-width digit of every rank; the
 * top digits escape to a second tier, and so on. That is a prefix code within 0.01 bit of Huffman's on
 * exponents, but a tier's digits all have one width, so a vector of them is coded with no table and no chain
 * from one to the next. Ranking by the top mantissa bit then gains 0.03 bit, which puts the result below
 * Huffman's.
 */
#ifndef HANSA_CODEC_CASCADE_H
#define HANSA_CODEC_CASCADE_H

#include "codec/kernels.h"
#include "core/cursor.h"

enum {
    /* A buffer of ranks needs this much after them. */
    RANKS_SLACK = GROUP_DIGITS + REST_SLACK
};

/* From the last to the first. */
static inline void fetch_lines(const uint8_t *start, size_t size) {
    for (size_t back = 1; back <= size; back += CACHE_LINE)
        __builtin_prefetch(start + size - back, 0, 2);
}

/* ---- The stored description: cascade_description.c ---- */

/* Completes a ranking whose first `listed` symbols are given. False if one of them repeats. */
bool hansa_cascade_complete_ranking(uint8_t symbols[256], unsigned listed);

/* Each returns the byte after what it wrote. The tiers are the description without its rankings. */
uint8_t *hansa_cascade_write_tiers(const cascade *code, uint8_t *out);
uint8_t *hansa_cascade_write_description(const cascade *code, uint8_t *out);

/* For a plane of `count` bytes. False if it is invalid. */
bool hansa_cascade_read_description(cursor *from, unsigned contexts, size_t count, cascade *code);

/* ---- Planning: cascade_plan.c. All in integers, so that every machine plans alike. ---- */

typedef struct plane_histogram {
    uint32_t counts[2][256]; /* by context and symbol */
    uint32_t total;
} plane_histogram;

typedef struct cascade_plan {
    cascade code;   /* its tiers are a forecast, and its counts unset */
    byte_map ranks; /* symbol to rank */
    size_t expected_size;
    bool is_lopsided; /* one rank is so common that a bit apiece is wasteful */
} cascade_plan;

/* Plans for a plane of `count` bytes from a sample of it. */
void hansa_cascade_plan(const plane_histogram *sample, size_t count, cascade_plan *plan);

/* Replaces the tiers from `first` on with the best for these counts of scaled-down ranks.
 * Returns the bits that they would take. */
uint64_t hansa_cascade_plan_tiers(const uint32_t *rank_counts, unsigned ranks, unsigned first, cascade *code);

/* ---- Coding: cascade_encode.c, cascade_decode.c ---- */

/* Codes one tier of `count` ranks, or a block of it that is whole groups. Returns how many escaped. */
size_t hansa_cascade_encode_tier(const codec_kernels *kernels, const uint8_t *ranks, size_t count, tier step,
                                 uint8_t *packed, uint8_t *rest, side_fetch fetch);

/* Codes the tiers from `first` on, whose ranks are in scratch[first % 2], and corrects the forecast in `code`
 * to what it did. Both buffers hold count + RANKS_SLACK bytes. False if that needs more than `capacity`
 * bytes. */
bool hansa_cascade_encode(const codec_kernels *kernels, cascade *code, unsigned first, size_t count,
                          uint8_t *const scratch[2], uint8_t *out, size_t capacity);

/* Decodes the tiers from `first` on, and leaves that one's values in `kept`. Both buffers hold as many bytes
 * as the first tier has digits, and RANKS_SLACK more. False if the tiers do not fit together. */
bool hansa_cascade_decode(const codec_kernels *kernels, const cascade *code, unsigned first,
                          const uint8_t *packed, uint8_t *kept, uint8_t *scratch);

/* Gives out a plane's ranks block by block, so that the caller can use each while it is in cache. */
typedef struct cascade_reader {
    byte_map symbols; /* rank to symbol */
    tier first_tier;  /* 0 bits if there is none */
    const uint8_t *packed;
    const uint8_t *rest;
    const uint8_t *rest_end;
} cascade_reader;

/* Decodes all tiers but the first. `kept` and `scratch` hold count + RANKS_SLACK bytes, and the reader goes
 * on using `kept`. False if the tiers do not fit together. */
bool hansa_cascade_open(const codec_kernels *kernels, const cascade *code, const uint8_t *packed,
                        uint8_t *kept, uint8_t *scratch, cascade_reader *reader);

/* Every block but the last must be whole groups. False if the tiers do not fit together. */
bool hansa_cascade_read(const codec_kernels *kernels, cascade_reader *reader, size_t count, uint8_t *ranks);

static inline bool cascade_reader_is_spent(const cascade_reader *reader) {
    return reader->rest == reader->rest_end;
}

#endif
