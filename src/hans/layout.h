/* What encoding and decoding share: the checked operands, each core's share, the header and the ranking. */
#ifndef HANSA_HANS_LAYOUT_H
#define HANSA_HANS_LAYOUT_H

#include "core/view.h"
#include "hans/kernels.h"

#include <hansa/hans.h>

enum {
    HANS_HEADER_SIZE = 512,
    HANS_MAGIC = 12138,
    LEAST_CORE_VALUES = 32768,
    WIDTHS_SIZE = 2 * TILE_ROWS,
    /* The states, and each line's count of bits held. */
    TAIL_SIZE = TILE_ROWS * LINE_SIZE + 4 * TILE_ROWS,
    /* Ascend's encoder keeps this much free, beyond the tail and the full lines, before it starts a tile. */
    TILE_RESERVE = 256,
    STATE_BITS = 16
};

typedef struct hans_header {
    uint32_t magic;
    uint32_t cores;
    uint32_t rows;
    uint32_t coded_rows;
    uint32_t spilled_rows;
    uint32_t
        spill_was_written; /* ours: 1 if rows were spilled under reshuff, where Ascend's encoder drops them */
    uint32_t unused[2];
    uint32_t stream_sizes[HANSA_HANS_MAX_CORES];
    uint32_t spilled_values[HANSA_HANS_MAX_CORES];
    uint32_t unused_end[8];
} hans_header;

_Static_assert(sizeof(hans_header) == HANS_HEADER_SIZE, "the header is copied as it is");

typedef struct hans_buffer {
    uint8_t *data;
    size_t size;
} hans_buffer;

typedef struct hans_job {
    const hans_kernels *kernels;
    hansa_hans_options options;
    tensor_view tensor;
    uint8_t *values; /* NULL if the tensor has gaps */
    value_form form;
    size_t rows;
    hans_buffer pdf;
    hans_buffer mantissa;
    hans_buffer fixed;
    hans_buffer var;
    size_t cores; /* for encoding; the decoder takes it from the header */
} hans_job;

/* Checks every rule that holds both ways. `tensor_name` is for messages. */
hansa_status hansa_hans_prepare(const hansa_tensor *tensor, const char *tensor_name, const hansa_tensor *pdf,
                                const hansa_tensor *mantissa, const hansa_tensor *fixed,
                                const hansa_tensor *var, const hansa_hans_options *options, hans_job *job);

size_t hansa_hans_bound_for(size_t count, size_t cores);

typedef struct core_share {
    size_t first_row;
    size_t rows;
    size_t slot_offset; /* in `fixed`, without reshuff */
    size_t slot_size;
} core_share;

core_share hansa_hans_core_share(const hans_job *job, size_t core);

/* The top byte of each rank, from the job's pdf. */
hansa_status hansa_hans_rank_bytes(const hans_job *job, uint8_t top_bytes[256]);

/* A thread is worth waking for this many values. */
static inline uint64_t hans_threads(const hans_job *job) {
    return min_u64(job->cores, divide_up(job->rows * ROW_VALUES, 1 << 19));
}

/* Turns a 0 or 1 for each line into a bit for each. The product carries byte i's flag to bit 56 + i. */
static inline uint64_t gather_flags(const uint8_t flags[TILE_ROWS]) {
    uint64_t bits = 0;
    for (size_t at = 0; at < TILE_ROWS; at += 8)
        bits |= load_le(flags + at, 8) * 0x0102040810204080U >> 56 << at;
    return bits;
}

static inline uint8_t *mantissa_of_row(const hans_job *job, size_t row) {
    return job->mantissa.data + row * ROW_VALUES * (job->form.width - 1);
}

#endif
