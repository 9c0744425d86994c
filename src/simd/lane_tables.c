#include "simd/lane_tables.h"

lane_tables hansa_lane_tables;

void hansa_lane_tables_fill(void) {
    for (unsigned mask = 0; mask < 256; mask++) {
        uint8_t *high = hansa_lane_tables.gather_high[mask];
        uint8_t *low = hansa_lane_tables.gather_low[mask];
        unsigned count = 0;
        for (uint8_t lane = 0; lane < 8; lane++) {
            high[lane] = lane;
            if (mask >> lane & 1) {
                high[8 + count] = 8 + lane;
                low[count++] = lane;
            }
        }
        for (uint8_t lane = 8; lane < 16; lane++)
            low[count++] = lane;
    }
}
