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
    size_t width;        /* 2 or 4 bytes */
    bool past_cache;     /* what is written will not be read soon; stream_fence() must follow */
    bool avoids_streams; /* even so it goes through the cache, as writes_best_through_cache() advises */
} value_form;

/* The top byte of each rank, as maps for ranks of up to 5, 6, 7 and 8 bits. */
enum { USUAL_WIDTH = 5, USUAL_SECTIONS = (1 << USUAL_WIDTH) / SECTION_SIZE };
typedef struct rank_maps {
    byte_map by_width[8 - USUAL_WIDTH + 1];
} rank_maps;

/* Where a tile's values go, and the low bytes that they take. */
typedef struct tile_values {
    const uint8_t *mantissa;
    uint8_t *values;
    value_form form;
} tile_values;

/* Splits up to a tile as `split` does, but maps the keys to ranks, and gives each row's width too. */
typedef void hans_ranker(const uint8_t *values, size_t rows, value_form form, uint8_t *mantissa,
                         const byte_map *map, uint8_t *ranks, uint8_t *widths, row_fetch fetch);

/* Writes the full lines. */
typedef void hans_packer(const uint8_t *ranks, const tile_shape *tile, line_states *states, uint8_t *stream,
                         row_fetch fetch);

/* Undoes both, and fetches what the tile before this one will need. */
typedef void hans_unpacker(const uint8_t *stream, const tile_shape *tile, line_states *states,
                           const rank_maps *maps, tile_values out);

/* Fills the maps from the top byte of each rank. */
void hansa_hans_map_ranks(rank_maps *maps, const uint8_t top_bytes[256]);

typedef struct hans_kernels {
    /* Gives each value's low bytes, unless `mantissa` is NULL, and its top byte or that byte's key. */
    void (*split)(const uint8_t *values, size_t rows, value_form form, uint8_t *mantissa, bool as_keys,
                  uint8_t *tops, row_fetch fetch);
    void (*join)(const uint8_t *mantissa, const uint8_t *tops, size_t rows, value_form form, uint8_t *values,
                 row_fetch fetch);

    /* Adds to the counts. It is quickest for the 16 keys from `common` up. At most a tile. */
    void (*count)(uint8_t common, const uint8_t *keys, size_t rows, uint32_t counts[256], row_fetch fetch);

    hans_ranker *rank;
    hans_packer *pack;
    hans_unpacker *unpack;
} hans_kernels;

DECLARE_KERNELS(const hans_kernels, hansa_hans_kernels);

static inline const hans_kernels *hans_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_hans_kernels);
}

#endif
