/* What the encoder and the decoder of blocks share. */
#ifndef HANSA_BLOCKS_WORK_H
#define HANSA_BLOCKS_WORK_H

#include "blocks/kernels.h"
#include "codec/workspace.h"

enum {
    MOST_CONTEXTS = 16,
    /* Codes are padded to a multiple of this. */
    STRIPE = 256,
    /* Codes that go through the kernels together, within the first-level cache. */
    TILE = 8192,
    /* A float16's last two bits, for each value of the eight above them. */
    ENDINGS_SIZE = 64
};

typedef struct block_work {
    const block_type *type;
    const block_kernels *kernels;
    const block_scale_loops *loops;
    size_t count;      /* of blocks */
    size_t sub_count;  /* of sub-blocks */
    size_t code_count; /* with the padding */
    block_scales scales;
    uint8_t *contexts; /* for each sub-block, with the padding */
    uint8_t *peaks; /* for each of those: its peak, and the bits of its place that the low bits cannot hold */
    uint8_t *spare;
    nibble_table tables[MOST_CONTEXTS];
    nibble_coder coder;
} block_work;

/* Takes the arrays, and `spare_size` bytes more, from the workspace. */
hansa_status hansa_block_work_begin(codec_workspace *space, const block_type *type, size_t count,
                                    size_t spare_size, block_work *work);

/* Fills in the rest from the frequencies. False if those are invalid. */
bool hansa_nibble_table_complete(nibble_table *table);

/* The blocks that hold the `size` codes from `first` on, which are whole stripes. */
static inline block_row blocks_among(const block_work *work, size_t first, size_t size) {
    const hansa_block_layout *layout = &work->type->layout;
    return (block_row){min_u64(size / layout->length, work->count - first / layout->length), layout->size,
                       layout->length};
}

/* The bits below the symbols are stored as they are, as one more layer whose blocks are stripes. */
static inline code_layer low_layer(const block_work *work) {
    return (code_layer){0, (uint8_t)work->coder.shift, 32, 0};
}

static inline size_t low_size(const block_work *work, size_t code_count) {
    return code_count * work->coder.shift / 8;
}

static inline block_row stripes_of(const block_work *work, size_t size) {
    return (block_row){size / STRIPE, low_size(work, STRIPE), STRIPE};
}

#endif
