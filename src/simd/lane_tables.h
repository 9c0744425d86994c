/* Orders for shuffles of 16 bytes. */
#ifndef HANSA_SIMD_LANE_TABLES_H
#define HANSA_SIMD_LANE_TABLES_H

#include <stdint.h>

/* For 2 to 4 channels. [i][j] takes from input j what belongs in output i, and zeroes the rest. */
typedef struct channel_orders {
    uint8_t interleave[4][4][16];
    uint8_t deinterleave[4][4][16];
} channel_orders;

typedef struct lane_tables {
    /* These two gather chosen lanes, each by one byte of the mask.
     * First: lanes 0-7 stay, and the chosen ones of 8-15 move up to them. */
    _Alignas(64) uint8_t gather_high[256][16];
    /* Then: the chosen ones of lanes 0-7, followed by lanes 8-15. */
    uint8_t gather_low[256][16];
    /* By a mask of eight 32-bit lanes: 16-bit words to the chosen lanes, and the chosen words to the end. */
    uint8_t take_words[256][32];
    uint8_t put_words[256][16];
    uint8_t take_u16[256][16];     /* as take_words, for eight 16-bit lanes */
    channel_orders channels[4][3]; /* by log2 of the width, and by the channels less 2 */
} lane_tables;

#ifdef __ELF__
__attribute__((visibility("hidden")))
#endif
extern lane_tables hansa_lane_tables;

/* ISA detection calls this once, before any kernel can run. */
void hansa_lane_tables_fill(void);

#endif
