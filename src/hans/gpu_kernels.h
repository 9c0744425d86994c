/* What HANS's GPU kernels are given.
 *
 * A line's states are a stack, in which a bit can stay from the first tile to the last, so a core's tiles
 * cannot be coded apart. But its 64 lines share only their places in the stream. Eight threads therefore take
 * one line through all its tiles, with its states in their registers, and the places are worked out beside
 * them. */
#ifndef HANSA_HANS_GPU_KERNELS_H
#define HANSA_HANS_GPU_KERNELS_H

#include "gpu/vectors.h"
#include "hans/stream.h"

enum {
    THREAD_VALUES = 8,
    ROW_THREADS = ROW_VALUES / THREAD_VALUES,
    BLOCK_LINES = 16,
    LINE_THREADS = BLOCK_LINES * ROW_THREADS,
    CORE_BLOCKS = TILE_ROWS / BLOCK_LINES
};

/* All are aligned to 16 bytes but `pdf` and `fixed`. */
typedef struct hans_operands {
    uint8_t *values, *pdf, *mantissa, *fixed, *var;
    size_t fixed_size, var_size;
    uint32_t rows;
    bool reshuff;
    uint32_t *failed;
} hans_operands;

/* ---- Encoding: count, rank, measure, place, pack ---- */

typedef struct core_place {
    uint32_t coded_rows;
    uint32_t stream_size;
} core_place;

typedef struct __attribute__((aligned(16))) tile_place {
    uint64_t full_lines;
    uint32_t offset; /* in its core's stream */
} tile_place;

typedef struct __attribute__((aligned(16))) encoding_plan {
    uint32_t counts[256];
    uint8_t ranks[256];
    core_place cores[HANSA_HANS_MAX_CORES];
    bool has_negative_count;
} encoding_plan;

/* *failed becomes this, or else the number of spilled rows that `var` cannot hold. */
#define FAILED_ON_PDF UINT32_MAX

typedef struct hans_encoding {
    hans_operands operands;
    core_division division;
    uint32_t counted_rows; /* 0 to read the pdf */
    uint32_t core_tiles;   /* the most that a core has */
    encoding_plan *plan;
    tile_place *tiles; /* `core_tiles` for each core */
    uint8_t *widths;   /* of each row */
} hans_encoding;

enum { COUNT_THREADS = 512, COUNT_LOADS = 4, COUNT_ROWS = COUNT_THREADS / ROW_THREADS * COUNT_LOADS };

/* Each lane has its own counters, in its own bank. */
typedef struct count_memory {
    uint32_t counts[256][WARP_LANES];
} count_memory;

enum { RANK_THREADS = 256 };

typedef struct __attribute__((aligned(16))) rank_memory {
    uint32_t counts[256];
} rank_memory;

enum {
    MEASURE_THREADS = 256,
    MEASURE_LOADS = 4,
    MEASURE_ROWS = MEASURE_THREADS / ROW_THREADS * MEASURE_LOADS
};

typedef struct measure_memory {
    uint8_t ranks[256];
} measure_memory;

enum { PLACE_THREADS = 1024, PLACE_WARPS = PLACE_THREADS / WARP_LANES };

typedef struct place_memory {
    uint32_t bits[PLACE_WARPS][TILE_ROWS];
    uint32_t coded_tiles, end;
} place_memory;

/* A row has at most half of a state's bits, so a line is full in at most every other tile. */
enum { PACK_TILES = ROW_THREADS, PACK_MOST_FULL = PACK_TILES / 2 };

typedef struct pack_memory {
    /* With room for an unaligned read of the last. */
    vec16 full_lines[BLOCK_LINES][PACK_MOST_FULL * ROW_THREADS + 1];
    uint32_t offsets[BLOCK_LINES][PACK_MOST_FULL];
    uint8_t ranks[256];
} pack_memory;

/* ---- Decoding is one kernel, whose job is the operands. *failed becomes 1 more than a core's number.
 * ---- */

enum {
    WALKING_WARP = LINE_THREADS / WARP_LANES,
    FETCHING_WARP,
    UNPACK_THREADS = (FETCHING_WARP + 1) * WARP_LANES,
    BATCH_TILES = 4,
    MOST_BATCH_SIZE = BATCH_TILES * WIDTHS_SIZE + BATCH_TILES / 2 * STATES_SIZE,
    RING_SIZE = 64 << 10,
    RING_VECTORS = RING_SIZE / sizeof(vec16)
};

typedef struct unpack_memory {
    /* The part of the stream in use. The first vector is there again at the end, for reads that wrap. */
    vec16 ring[RING_VECTORS + 1];
    /* For two batches: each line's step in each tile, and the bytes of the stream before the batch. */
    vec16 steps[2][BLOCK_LINES];
    uint32_t starts[2];
    rank_memory pdf;
    hans_header header;
    uint8_t top_bytes[256];
} unpack_memory;

#endif
