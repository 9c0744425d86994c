/* Shuffles that gather the chosen lanes of 16 bytes in two steps, each by one byte of the mask. */
#ifndef HANSA_SIMD_LANE_TABLES_H
#define HANSA_SIMD_LANE_TABLES_H

#include <stdint.h>

typedef struct lane_tables {
    /* First: lanes 0-7 stay, and the chosen ones of 8-15 move up to them. */
    _Alignas(64) uint8_t gather_high[256][16];
    /* Then: the chosen ones of lanes 0-7, followed by lanes 8-15. */
    uint8_t gather_low[256][16];
} lane_tables;

extern __attribute__((visibility("hidden"))) lane_tables hansa_lane_tables;

/* ISA detection calls this once, before any kernel can run. */
void hansa_lane_tables_fill(void);

#endif
