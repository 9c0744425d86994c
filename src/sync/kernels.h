/* The inner loops of weight updates. Elements have 1, 2, 4 or 8 bytes.
 *
 * The gaps between changed places are in a Rice code, which is within 0.1 bit of their entropy and needs no
 * table. Each gap's low bits go to one stream. The rest goes to another, as that many zeros and then a one,
 * so that a decoder finds all the ones first and has no chain from each code's length to the next. */
#ifndef HANSA_SYNC_KERNELS_H
#define HANSA_SYNC_KERNELS_H

#include "core/bytes.h"
#include "hash/hash.h"

#include <stddef.h>
#include <stdint.h>

/* Compared, changed and hashed together. With twice as much, a core waits for its fetches in one step, and
 * fetches nothing in the next. */
enum { SYNC_BLOCK_SIZE = 2048 };

/* Adds a block to a hash. On the way it fetches for a read of half a block at `lines`, so that the two passes
 * over a block keep memory busy between them. */
typedef void fetching_hash(block_hash *hash, const uint8_t *block, const uint8_t *lines);

DECLARE_KERNELS(fetching_hash, hansa_hash_and_fetch);

static inline fetching_hash *fetching_hash_for(isa_level level) {
    return KERNELS_FOR(level, hansa_hash_and_fetch);
}

/* The next changes of a piece, or the room for them. Places count from the piece's start, and rise. */
typedef struct change_cursor {
    uint32_t *places;
    uint8_t *values;
    uint8_t *old_values;
} change_cursor;

enum { MOST_LOW_BITS = 21, RICE_GROUP = 8, RICE_SLACK = 16 };

/* In whole bytes. */
static inline size_t most_high_bits(const uint32_t *places, size_t count, unsigned low_bits) {
    return round_up((places[count - 1] >> low_bits) + count, 8);
}

typedef struct sync_loops {
    /* Writes the high stream and then the low one, and returns the size of the first. `out` has RICE_SLACK,
     * and `work` room for `count` + RICE_GROUP gaps and for most_high_bits() bytes. */
    size_t (*code_places)(const uint32_t *places, size_t count, unsigned low_bits, uint8_t *work,
                          uint8_t *out);
    size_t (*count_ones)(const uint64_t *words, size_t count);
    /* Turns the places of the ones into those of the changes. `places` has room for RICE_GROUP more, and
     * RICE_SLACK zeros follow `lows`. Returns the
     * last place, which is right even if the others have overflowed. */
    uint64_t (*join_places)(uint32_t *places, size_t count, unsigned low_bits, const uint8_t *lows);
    /* For `count` places within a block, whose first element is number `first` of the piece: lists each
     * change, and makes it in `held`. */
    void (*pick)(change_cursor *to, size_t count, size_t first, const uint8_t *given, uint8_t *held,
                 size_t width);
    /* Makes the changes that lie before `end`, and saves what they replace. The values may be addends. The
     * list of places ends with UINT32_MAX. */
    void (*patch)(change_cursor *from, size_t first, size_t end, uint8_t *block, bool adds, size_t width);
} sync_loops;

DECLARE_KERNELS(const sync_loops, hansa_sync_loops);

static inline const sync_loops *sync_loops_for(isa_level level) {
    return KERNELS_FOR(level, hansa_sync_loops);
}

#endif
