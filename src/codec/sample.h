/* Judging a chunk from a small part of it. The part depends only on the chunk's size. */
#ifndef HANSA_CODEC_SAMPLE_H
#define HANSA_CODEC_SAMPLE_H

#include "codec/cascade.h"

/* A thirty-second of a full chunk. On weights, the code planned from it is 0.003 bit per value worse than the
 * best. */
enum { SAMPLE_SIZE = 8192 };

/* Returns `data` itself if it is no larger than SAMPLE_SIZE, else `room` filled with SAMPLE_SIZE bytes. */
const uint8_t *hansa_sample_take(const uint8_t *data, size_t size, uint8_t *room);

/* Whether so many 8-byte words come again that matching may pay. It looks at one word in every `stride` bytes
 * of a sample drawn from `whole_size` bytes, and asks for one repeat in `odds` words. */
bool hansa_sample_repeats(const uint8_t *sample, size_t size, size_t whole_size, size_t stride,
                          unsigned odds);

/* A quick test for a plane of near-random bytes, as mantissas are. */
bool hansa_sample_is_noise(const uint8_t *plane, size_t count);

/* `context` may be NULL. */
void hansa_sample_count(const uint8_t *plane, const uint8_t *context, size_t count,
                        plane_histogram *histogram);

#endif
