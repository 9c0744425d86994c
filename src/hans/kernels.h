/* The inner loops of HANS. They work on whole rows, at any alignment. docs/hans.md defines rows, lines and
 * tiles. */
#ifndef HANSA_HANS_KERNELS_H
#define HANSA_HANS_KERNELS_H

#include "hans/stream.h"
#include "lookup/byte_map.h"
#include "runtime/isa.h"

/* A top byte with its sign moved to the bottom, so that the common ones are neighbours. */
static inline uint8_t key_of(unsigned top_byte) {
    return (uint8_t)(top_byte << 1 | top_byte >> 7);
}

typedef struct tile_shape {
    size_t rows;
    uint8_t widths[TILE_ROWS]; /* 1 to 8 for the rows that there are, else 0 */
    uint64_t full_lines;       /* bit j: line j passes 16 bits to the stream in this tile */
} tile_shape;

typedef struct line_states {
    _Alignas(CACHE_LINE) uint8_t lines[TILE_ROWS][LINE_SIZE]; /* 16 bits for each value */
} line_states;

/* Memory that a busy kernel fetches on the side, so many lines for each row. */
typedef struct row_fetch {
    const uint8_t *from;
    size_t lines_per_row;
} row_fetch;

#define NO_ROW_FETCH ((row_fetch){NULL, 0})

typedef struct value_form {
    size_t width;    /* 2 or 4 bytes */
    bool past_cache; /* what is written will not be read soon; stream_fence() must follow */
} value_form;

typedef struct hans_kernels {
    /* Gives each value's low bytes, unless `mantissa` is NULL, and its top byte or that byte's key. */
    void (*split)(const uint8_t *values, size_t rows, value_form form, uint8_t *mantissa, bool as_keys,
                  uint8_t *tops, row_fetch fetch);
    void (*join)(const uint8_t *mantissa, const uint8_t *tops, size_t rows, value_form form, uint8_t *values,
                 row_fetch fetch);

    /* Adds to the counts. It is quickest for the 16 keys from `common` up. At most a tile. */
    void (*count)(uint8_t common, const uint8_t *keys, size_t rows, uint32_t counts[256], row_fetch fetch);
    translate_kernel *translate;
    /* At most a tile. */
    void (*find_widths)(const uint8_t *ranks, size_t rows, uint8_t *widths);

    /* Writes the full lines, and may write one line more. */
    void (*pack)(const uint8_t *ranks, const tile_shape *tile, line_states *states, uint8_t *stream,
                 row_fetch fetch);
    void (*unpack)(const uint8_t *stream, const tile_shape *tile, line_states *states, uint8_t *ranks);
} hans_kernels;

DECLARE_KERNELS(const hans_kernels, hansa_hans_kernels);

static inline const hans_kernels *hans_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_hans_kernels);
}

#endif
