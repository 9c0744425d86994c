/* Judging a chunk from a small part of it. The part depends only on the chunk's size. */
#ifndef HANSA_CODEC_SAMPLE_H
#define HANSA_CODEC_SAMPLE_H

#include "codec/cascade.h"

/* Many short runs, because rows of weights differ in scale. */
enum { MAX_SAMPLE_SIZE = 16384, SAMPLE_RUNS = 128 };

/* 4096 values are enough for exponents: the code planned from them is 0.003 bit per value worse than the
 * best. Single bytes have ten times as many symbols, and get more. */
static inline size_t sample_size_for(size_t size, size_t width) {
    return min_u64(size, width == 2 ? MAX_SAMPLE_SIZE / 2 : MAX_SAMPLE_SIZE);
}

/* Returns `room` filled with the sample, and gives the byte at which each run lay. If the sample is all of
 * the data, it only returns that. */
const uint8_t *hansa_sample_take(const uint8_t *data, size_t size, size_t sample_size, uint8_t *room,
                                 uint32_t places[SAMPLE_RUNS]);

typedef struct repeat_probe {
    size_t width;     /* of an element */
    size_t word_size; /* 4 or 8 bytes are compared at a time */
    size_t stride;    /* bytes from one word to the next */
    size_t weight;    /* how many bytes of the chunk each byte given stands for */
    unsigned odds;    /* one repeat in so many words is enough */
} repeat_probe;

/* Whether so many words come again that matching may pay. */
bool hansa_sample_repeats(const uint8_t *sample, size_t size, repeat_probe probe);

/* A quick test for a plane of near-random bytes, as mantissas are. */
bool hansa_sample_is_noise(const uint8_t *plane, size_t count);

/* `context` may be NULL. */
void hansa_sample_count(const uint8_t *plane, const uint8_t *context, size_t count,
                        plane_histogram *histogram);

#endif
