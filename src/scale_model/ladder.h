/* The inner loops of the ladder codec.
 *
 * A float's head becomes a byte, its level, relative to the scale of its row and column. A rung of the ladder
 * codes 15 levels with rANS and lets the others escape to the next rung. With so few symbols, and frequencies
 * of a byte, the tables fit in registers and a vector codes a symbol in each of its bytes. One table of all
 * heads needs a load for each element, which on Zen 5 alone takes as long as this whole decoder.
 */
#ifndef HANSA_SCALE_MODEL_LADDER_H
#define HANSA_SCALE_MODEL_LADDER_H

#include "core/bytes.h"
#include "runtime/isa.h"

enum {
    /* A level that stands for a head of 0, and one that is to be taken from the next rung. */
    ZERO_LEVEL = 0,
    ESCAPED_LEVEL = 255,

    QUARTERS = 4,
    RUNG_SYMBOLS = 16,
    RUNG_ESCAPE = RUNG_SYMBOLS - 1,
    RUNG_TOTAL = 256,
    /* The encoder's division needs two frequencies' product to stay clear of 2^16. */
    LARGEST_FREQUENCY = 253,

    SIGN_GRADES = 16,
    SIGN_GRADE_ORIGIN = 112,

    /* A lane codes two symbols at a time. Fewer lanes leave the CPU waiting for their states. */
    LADDER_LANES = 128,
    LADDER_STEP = 2 * LADDER_LANES,
    /* Elements that go through the loops together. Their signs follow their levels, so this is stored. */
    LADDER_BLOCK = 4096,
    /* A kernel may touch this many bytes beyond the words, escapes or contexts that it puts or takes. */
    LADDER_SLACK = 64
};

/* For the kernels: a loop over the VECTORS that a file works on together. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name. */
#define FOR_EACH_VECTOR(v) UNROLLED for (size_t v = 0; v < VECTORS; v++)

/* ---- Entropy coding: ladder_scalar.c, ladder_simd.c, ladder_avx512.c ---- */

/* Symbols 4 n to 4 n + 3 lie in four rows of 16 bytes, so that one index finds them all. */
static inline size_t rung_place(size_t symbol, size_t quarter) {
    return symbol % 4 * RUNG_SYMBOLS + symbol / 4 * QUARTERS + quarter;
}

static inline size_t rung_symbol(size_t place) {
    return place % RUNG_SYMBOLS / QUARTERS * 4 + place / RUNG_SYMBOLS;
}

/* The low two bits of an element's scale, its quarter, choose among four tables. */
typedef struct rung {
    uint8_t levels[RUNG_SYMBOLS];
    uint8_t starts[QUARTERS * RUNG_SYMBOLS];
    uint8_t frequencies[QUARTERS * RUNG_SYMBOLS];
} rung;

/* The halves of states from 2^16 up. Symbols 2 i and 2 i + 1 belong to lane i modulo LADDER_LANES. */
typedef struct ladder_states {
    _Alignas(64) uint16_t low[LADDER_LANES];
    uint16_t high[LADDER_LANES];
} ladder_states;

/* What the encoder needs of a block's symbols. */
typedef struct ladder_shares {
    _Alignas(64) uint8_t starts[LADDER_BLOCK];
    uint8_t frequencies[LADDER_BLOCK];
} ladder_shares;

/* A byte of each for every element of a block. */
typedef struct ladder_block {
    _Alignas(64) uint8_t levels[LADDER_BLOCK];
    uint8_t signs[LADDER_BLOCK]; /* in the top bit; the decoder leaves the others 0 */
    uint8_t scales[LADDER_BLOCK + LADDER_SLACK];
    uint8_t leans[LADDER_BLOCK + LADDER_SLACK];
} ladder_block;

/* The larger an element and its column's lean, the surer its sign. A lean's low bit says which sign. */
static inline unsigned sign_grade(const ladder_block *block, size_t i) {
    int level = block->levels[i] - block->scales[i] % QUARTERS;
    int grade = ((level < 0 ? 0 : level) + block->leans[i] + 1) / 2 - SIGN_GRADE_ORIGIN;
    return grade < 0 ? 0 : grade < SIGN_GRADES ? (unsigned)grade : SIGN_GRADES - 1;
}

static inline bool sign_is_against_lean(const ladder_block *block, size_t i) {
    return (block->signs[i] >> 7 ^ block->leans[i]) & 1;
}

/* Lines to fetch, so many at each step. */
typedef struct line_fetch {
    uintptr_t next;
    size_t lines_per_step;
} line_fetch;

/* Fetches so many bytes, from `offset` past `start`, in the time of a block. They may lie outside every
 * buffer. */
static inline line_fetch fetch_in_block(const uint8_t *start, size_t offset, size_t size) {
    return (line_fetch){(uintptr_t)start + offset,
                        divide_up(size, LADDER_BLOCK / LADDER_STEP * (size_t)CACHE_LINE)};
}

/* What a kernel does for its caller at each step, while it keeps only the arithmetic busy. */
typedef struct side_work {
    line_fetch fetches[2];
    /* A copy past the cache, to whole lines. The twins leave it undone. */
    const uint8_t *from;
    uint8_t *to, *end;
    size_t copy_per_step;
} side_work;

typedef struct ladder_reader {
    ladder_states states;
    const uint8_t *words;
    const uint8_t *escapes; /* the levels of the next rung */
} ladder_reader;

/* A count is at most LADDER_BLOCK, and a multiple of LADDER_STEP, except that the twins take any even one. */
typedef struct ladder_kernels {
    /* A symbol is its key less `origin`, or the escape if that is more. Copies the levels whose shares end
     * their tables to `escapes`, and returns how many they are. */
    size_t (*share_levels)(const rung *table, const uint8_t *keys, uint8_t origin, const uint8_t *levels,
                           const uint8_t *scales, size_t count, uint8_t *starts, uint8_t *frequencies,
                           uint8_t *escapes);
    /* `odds` are the frequencies, by grade, of a sign that follows its lean. */
    void (*share_signs)(const uint8_t odds[SIGN_GRADES], const ladder_block *block, size_t count,
                        ladder_shares *shares);
    /* Codes from the last share to the first, and writes backwards from `end`. Returns the new start. */
    uint8_t *(*encode)(const uint8_t *starts, const uint8_t *frequencies, size_t count, ladder_states *states,
                       uint8_t *end, side_work *side);
    /* These take at most a word for two symbols. */
    void (*decode_levels)(ladder_reader *reader, const rung *table, const uint8_t *scales, size_t count,
                          uint8_t *levels, side_work *side);
    void (*decode_signs)(ladder_reader *reader, const uint8_t odds[SIGN_GRADES], size_t count,
                         ladder_block *block);
} ladder_kernels;

DECLARE_KERNELS(const ladder_kernels, hansa_ladder_kernels);

static inline const ladder_kernels *ladder_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_ladder_kernels);
}

/* ---- Taking floats apart and putting them together: ladder_loops.c ---- */

typedef struct head_shape {
    unsigned width;     /* 1, 2 or 4 */
    unsigned head_bits; /* those below the sign */
    bool codes_signs;
    uint16_t origin;
} head_shape;

/* Calls an inlined function with a width of 1, 2 or 4 as its last argument, as a constant. */
#define WITH_FLOAT_WIDTH(width, function, ...)                                                               \
    ((width) == 1   ? function(__VA_ARGS__, 1)                                                               \
     : (width) == 2 ? function(__VA_ARGS__, 2)                                                               \
                    : function(__VA_ARGS__, 4))

static inline unsigned bits_below_head(head_shape shape) {
    return 8 * shape.width - 1 - shape.head_bits;
}

/* A rest is an element's sign, unless that is coded, and the bits below its head, but for the lowest that are
 * dropped. Each lane strings its elements' rests together, and a stripe has a u16 of each lane. */
typedef struct rest_shape {
    bool has_sign;
    unsigned dropped;
} rest_shape;

enum { REST_STRIPE_SIZE = 2 * LADDER_LANES };

/* The bytes of the stripes of `count` elements, a multiple of LADDER_LANES. */
static inline size_t stripes_size(head_shape shape, rest_shape rests, size_t count) {
    return (count / LADDER_LANES * (bits_below_head(shape) - rests.dropped + rests.has_sign) + 15) / 16 *
           REST_STRIPE_SIZE;
}

typedef struct ladder_loops {
    /* Adds a byte of `rows` to each of `columns`, for `count` elements from `column` of the first row on.
     * With no rows it adds nothing. */
    void (*spread)(const uint8_t *rows, const uint8_t *columns, size_t row_length, size_t column,
                   size_t count, uint8_t *out);
    /* The count is a multiple of LADDER_LANES. Gives the levels, the stripes, and the signs if they are
     * coded. Bit i of the result is set if, among the LADDER_LANES elements from number i * LADDER_LANES on,
     * one has a dropped bit set or a head that no level reaches. The latter's level is clamped to 0 or 255.
     */
    uint32_t (*split)(const uint8_t *elements, size_t count, head_shape shape, rest_shape rests,
                      ladder_block *block, uint8_t *stripes);
    void (*join)(const ladder_block *block, const uint8_t *stripes, size_t count, head_shape shape,
                 rest_shape rests, uint8_t *elements);
    /* The symbol of each level in a rung. */
    void (*find)(const rung *table, const uint8_t *levels, size_t count, uint8_t *symbols);
} ladder_loops;

DECLARE_KERNELS(const ladder_loops, hansa_ladder_loops);

static inline const ladder_loops *ladder_loops_for(isa_level level) {
    return KERNELS_FOR(level, hansa_ladder_loops);
}

#endif
