#include "simd/lane_tables.h"

#include <string.h>

lane_tables hansa_lane_tables;

static void fill_channel_orders(channel_orders *orders, unsigned width, unsigned channels) {
    memset(orders, 0x80, sizeof *orders);
    for (unsigned mixed = 0; mixed < 16 * channels; mixed++) {
        unsigned channel = mixed / width % channels;
        unsigned planar = mixed / width / channels * width + mixed % width;
        orders->interleave[mixed / 16][channel][mixed % 16] = (uint8_t)planar;
        orders->deinterleave[channel][mixed / 16][planar] = mixed % 16;
    }
}

static void fill_word_orders(unsigned mask) {
    uint8_t *take = memset(hansa_lane_tables.take_words[mask], 0x80, 32);
    uint8_t *take_u16 = memset(hansa_lane_tables.take_u16[mask], 0x80, 16);
    uint8_t *put = hansa_lane_tables.put_words[mask] + 16 - 2 * (size_t)__builtin_popcount(mask);
    for (uint8_t byte = 0, taken = 0; byte < 16; byte++) {
        if (mask >> byte / 2 & 1) {
            take[byte / 2 * 4 + byte % 2] = take_u16[byte] = taken;
            put[taken++] = byte;
        }
    }
}

void hansa_lane_tables_fill(void) {
    for (unsigned log_width = 0; log_width < 4; log_width++)
        for (unsigned channels = 2; channels <= 4; channels++)
            fill_channel_orders(&hansa_lane_tables.channels[log_width][channels - 2], 1U << log_width,
                                channels);
    for (unsigned mask = 0; mask < 256; mask++) {
        uint8_t *high = hansa_lane_tables.gather_high[mask];
        uint8_t *low = hansa_lane_tables.gather_low[mask];
        fill_word_orders(mask);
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
