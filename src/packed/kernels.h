/* The packed form's layout, and the inner loops over it.
 *
 * A matrix is cut into panels of 16 rows, and a panel into groups of 8 columns. A plain group holds its
 * values as [pair of columns][row][2]. So a vector holds one output in each lane, and a product needs no sum
 * across lanes. This is also the order that the CPUs' own bfloat16 products take.
 *
 * A coded group keeps each value's low byte. The high byte has the sign and seven bits of the exponent, and
 * is replaced by its place in the panel's table of the 16 commonest. That covers 16 binades of either sign.
 * Any other value is an exception: it is coded as place 0, and its high byte is kept aside.
 */
#ifndef HANSA_PACKED_KERNELS_H
#define HANSA_PACKED_KERNELS_H

#include "core/bytes.h"
#include "runtime/isa.h"

enum {
    PANEL_ROWS = 16,
    GROUP_COLUMNS = 8,
    GROUP_PAIRS = GROUP_COLUMNS / 2,
    GROUP_VALUES = PANEL_ROWS * GROUP_COLUMNS,
    PAIR_BYTES = 4 * PANEL_ROWS,
    PLAIN_GROUP_BYTES = 2 * GROUP_VALUES,
    HALF_VALUES = GROUP_VALUES / 2,
    CODED_GROUP_BYTES = GROUP_VALUES + HALF_VALUES,
    TABLE_SIZE = 16,
    MOST_ENCODED_GROUPS = 64,
    BLOCK_TOKENS = 6,
    MOST_BAND_PANELS = 4,
    TILE_GROUPS = 96 /* of all its panels. That is 24 KiB, which leaves room in the first-level cache */
};

/* A value's place in a plain group. */
static inline size_t plain_place(size_t row, size_t column) {
    return column / 2 * 2 * PANEL_ROWS + row * 2 + column % 2;
}

/* Where a coded group has that value's low byte. Zipping 16 such bytes with their high bytes gives four rows
 * of two pairs. The codes follow the low bytes: those of the first half in the low nibbles, then the others.
 */
static inline size_t coded_place(size_t plain) {
    return (plain & 0x47) | (plain & 0x18) << 1 | (plain & 0x20) >> 2;
}

static inline uint16_t coded_value(const uint8_t *group, const uint8_t *table, size_t plain) {
    size_t place = coded_place(plain);
    unsigned code = group[GROUP_VALUES + place % HALF_VALUES] >> place / HALF_VALUES * 4 & 15;
    return (uint16_t)(table[code] << 8 | group[place]);
}

/* A value's place among the panel's plain groups, and below that its high byte. They are kept in order. */
typedef uint32_t exception;
enum { MOST_CODED_GROUPS = (1 << 24) / GROUP_VALUES };

static inline size_t exception_place(exception kept) {
    return kept >> 8;
}

/* What is left to read of a panel. */
typedef struct panel_reader {
    const uint8_t *groups;
    const uint8_t *table; /* NULL if the groups are plain */
    const exception *exceptions;
    size_t exception_count;
} panel_reader;

/* `plain` holds the panel's groups from `first` up to `end`. Gives them their exceptions, which must be next.
 */
static inline void apply_exceptions(panel_reader *panel, size_t first, size_t end, uint8_t *plain) {
    for (; panel->exception_count && exception_place(*panel->exceptions) < end * GROUP_VALUES;
         panel->exception_count--, panel->exceptions++)
        plain[2 * (exception_place(*panel->exceptions) - first * GROUP_VALUES) + 1] =
            (uint8_t)*panel->exceptions;
}

/* Up to BLOCK_TOKENS rows of the input, as [group][token][8]. They are float32, or bfloat16 if `is_paired`.
 */
typedef struct token_block {
    const uint8_t *values;
    size_t tokens;
    bool is_paired;
} token_block;

static inline size_t token_group_bytes(bool is_paired) {
    return (size_t)GROUP_COLUMNS * (is_paired ? 2 : 4);
}

/* Plain groups from each panel of a band. Each panel has an equal share of the TILE_GROUPS places. */
typedef struct tile {
    const uint8_t *plain;
    size_t groups;
    bool is_first; /* so that the sums start from zero */
    /* For each group, the kernel fetches one line from each of these, and then advances them by the step. */
    uintptr_t upcoming[MOST_BAND_PANELS];
    size_t upcoming_step;
} tile;

typedef struct packed_kernels {
    size_t band_panels;
    /* Whether this CPU takes paired inputs. It then counts subnormal inputs and weights as zero. */
    bool (*takes_pairs)(void);
    /* For up to MOST_ENCODED_GROUPS. The table's entries differ. Returns a bit for each group with
     * exceptions. */
    uint64_t (*encode)(const uint8_t *plain, size_t groups, const uint8_t *table, uint8_t *coded);
    void (*decode)(const uint8_t *coded, size_t groups, const uint8_t *table, uint8_t *plain);
    /* Sets sums[token][row of the panel], and decodes in registers. */
    void (*multiply_panel)(panel_reader panel, size_t groups, token_block x, float *sums);
    /* Adds to sums[token][row of the band]. */
    void (*multiply_tile)(const tile *weights, token_block x, float *sums);
} packed_kernels;

DECLARE_KERNELS(const packed_kernels, hansa_packed_kernels);

static inline const packed_kernels *packed_kernels_for(isa_level level) {
    return KERNELS_FOR(level, hansa_packed_kernels);
}

#endif
