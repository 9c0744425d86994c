#include "packed/kernels.h"

static bool takes_pairs(void) {
    return false;
}

static uint64_t encode(const uint8_t *plain, size_t groups, const uint8_t *table, uint8_t *coded) {
    uint8_t codes[256] = {0};
    for (size_t code = 0; code < TABLE_SIZE; code++)
        codes[table[code]] = (uint8_t)code;
    uint64_t with_exceptions = 0;
    for (size_t group = 0; group < groups; group++, coded += CODED_GROUP_BYTES) {
        memset(coded + GROUP_VALUES, 0, HALF_VALUES);
        for (size_t i = 0; i < GROUP_VALUES; i++, plain += 2) {
            size_t place = coded_place(i);
            coded[place] = plain[0];
            coded[GROUP_VALUES + place % HALF_VALUES] |=
                (uint8_t)(codes[plain[1]] << place / HALF_VALUES * 4);
            with_exceptions |= (uint64_t)(table[codes[plain[1]]] != plain[1]) << group;
        }
    }
    return with_exceptions;
}

static void decode(const uint8_t *coded, size_t groups, const uint8_t *table, uint8_t *plain) {
    for (size_t group = 0; group < groups; group++, coded += CODED_GROUP_BYTES)
        for (size_t i = 0; i < GROUP_VALUES; i++)
            plain = store_le(plain, coded_value(coded, table, i), 2);
}

static void add_group(const uint8_t *plain, size_t group, token_block x, float *sums) {
    const float *inputs = (const float *)x.values + group * x.tokens * GROUP_COLUMNS;
    for (size_t column = 0; column < GROUP_COLUMNS; column++) {
        float weights[PANEL_ROWS];
        for (size_t row = 0; row < PANEL_ROWS; row++) {
            uint32_t bits = (uint32_t)load_le(plain + 2 * plain_place(row, column), 2) << 16;
            memcpy(&weights[row], &bits, sizeof bits);
        }
        for (size_t token = 0; token < x.tokens; token++)
            for (size_t row = 0; row < PANEL_ROWS; row++)
                sums[token * PANEL_ROWS + row] += weights[row] * inputs[token * GROUP_COLUMNS + column];
    }
}

static void multiply_panel(panel_reader panel, size_t groups, token_block x, float *sums) {
    memset(sums, 0, x.tokens * PANEL_ROWS * sizeof *sums);
    for (size_t group = 0; group < groups; group++) {
        uint8_t decoded[PLAIN_GROUP_BYTES];
        if (panel.table) {
            decode(panel.groups + group * CODED_GROUP_BYTES, 1, panel.table, decoded);
            apply_exceptions(&panel, group, group + 1, decoded);
        }
        add_group(panel.table ? decoded : panel.groups + group * PLAIN_GROUP_BYTES, group, x, sums);
    }
}

static void multiply_tile(const tile *weights, token_block x, float *sums) {
    if (weights->is_first)
        memset(sums, 0, x.tokens * PANEL_ROWS * sizeof *sums);
    for (size_t group = 0; group < weights->groups; group++)
        add_group(weights->plain + group * PLAIN_GROUP_BYTES, group, x, sums);
}

const packed_kernels hansa_packed_kernels_scalar = {1,      takes_pairs,    encode,
                                                    decode, multiply_panel, multiply_tile};
