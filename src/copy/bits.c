#include "copy/bits.h"

#include "core/bytes.h"

#include <assert.h>

/* With a start inside a byte, this many still fit in 64. */
enum { MOST_BITS = 56 };

static uint64_t load_bits(const uint8_t *from, int64_t position, unsigned count) {
    unsigned shift = (unsigned)(position % 8);
    uint64_t word = 0;
    for (unsigned i = 0; 8 * i < shift + count; i++)
        word |= (uint64_t)from[position / 8 + i] << 8 * i;
    return word >> shift & ((1ULL << count) - 1);
}

static void store_bits(uint8_t *to, int64_t position, unsigned count, uint64_t value) {
    unsigned shift = (unsigned)(position % 8);
    uint64_t mask = ((1ULL << count) - 1) << shift;
    value = value << shift & mask;
    for (uint8_t *byte = to + position / 8; mask; byte++, mask >>= 8, value >>= 8)
        *byte = (uint8_t)((*byte & ~mask) | value);
}

void hansa_copy_bits(const copy_job *job) {
    assert(job->to_bits > 0 && job->from_bits > 0);
    odometer walk;
    odometer_start(&walk, &job->space, 0);
    do {
        for (int64_t done = 0; done < job->to_bits; done += MOST_BITS) {
            unsigned read = (unsigned)min_u64((uint64_t)(job->from_bits - done), MOST_BITS);
            unsigned written = (unsigned)min_u64((uint64_t)(job->to_bits - done), MOST_BITS);
            store_bits(job->to, walk.at[TO] + done, written,
                       load_bits(job->from, walk.at[FROM] + done, read));
        }
    } while (odometer_next(&walk, &job->space));
}
