#include "blocks/kernels.h"

#include <stdlib.h>

static void unpack(const uint8_t *blocks, block_row row, code_layer layer, bool adds, uint8_t *codes) {
    unsigned mask = (1U << layer.bits) - 1;
    for (size_t block = 0; block < row.count; block++) {
        const uint8_t *bytes = blocks + block * row.size + layer.offset;
        for (const uint8_t *end = codes + row.length; codes < end; bytes += layer.run)
            for (unsigned shift = 0; shift < 8; shift += layer.bits)
                for (size_t i = 0; i < layer.run; i++, codes++)
                    *codes =
                        (uint8_t)((adds ? *codes : 0U) | ((unsigned)bytes[i] >> shift & mask) << layer.place);
    }
}

static void pack(const uint8_t *codes, block_row row, code_layer layer, uint8_t *blocks) {
    unsigned mask = (1U << layer.bits) - 1;
    for (size_t block = 0; block < row.count; block++) {
        uint8_t *bytes = blocks + block * row.size + layer.offset;
        for (const uint8_t *end = codes + row.length; codes < end; bytes += layer.run)
            for (unsigned shift = 0; shift < 8; shift += layer.bits)
                for (size_t i = 0; i < layer.run; i++, codes++)
                    bytes[i] = (uint8_t)((shift ? bytes[i] : 0U) | ((unsigned)*codes >> layer.place & mask)
                                                                       << shift);
    }
}

static void find_peaks(const uint8_t *codes, size_t count, size_t sub_length, uint8_t zero, uint8_t *places) {
    for (size_t sub = 0; sub < count; sub++, codes += sub_length) {
        int farthest = -1;
        for (size_t i = 0; i < sub_length; i++) {
            int distance = abs((int8_t)(codes[i] - zero));
            places[sub] = distance > farthest ? (uint8_t)i : places[sub];
            farthest = distance > farthest ? distance : farthest;
        }
    }
}

typedef struct share {
    uint32_t start, frequency;
} share;

static const nibble_table *table_at(const nibble_coder *coder, const uint8_t *contexts, size_t i) {
    return &coder->tables[contexts[i >> __builtin_ctzll(coder->sub_length)]];
}

static share share_at(const nibble_coder *coder, const nibble_table *table, size_t i, size_t symbol) {
    return coder->skips_first && !(i & (coder->sub_length - 1))
               ? (share){0, NIBBLE_TOTAL}
               : (share){table->starts[symbol], table->frequencies[symbol]};
}

static uint8_t *encode(nibble_coder *coder, const uint8_t *codes, const uint8_t *contexts, size_t count,
                       uint8_t *end) {
    for (size_t i = count; i;) {
        i -= 2;
        size_t lane = i / 2 % NIBBLE_LANES;
        const nibble_table *table = table_at(coder, contexts, i);
        share first = share_at(coder, table, i, codes[i] >> coder->shift & 15);
        share second = share_at(coder, table, i + 1, codes[i + 1] >> coder->shift & 15);
        uint32_t both = first.frequency * second.frequency;
        uint32_t state = (uint32_t)coder->high[lane] << 16 | coder->low[lane];
        uint32_t is_full = state >> 16 >= both;
        store_le(end - 2, state, 2);
        end -= 2 * (size_t)is_full;
        state >>= 16 * is_full;
        uint32_t rest = state % both;
        coder->high[lane] = (uint16_t)(state / both);
        coder->low[lane] =
            (uint16_t)((second.start + rest / first.frequency) << 8 | (first.start + rest % first.frequency));
    }
    return end;
}

static size_t symbol_of(const nibble_table *table, uint32_t slot) {
    size_t symbol = 0;
    UNROLLED
    for (size_t step = NIBBLE_SYMBOLS / 2; step; step /= 2)
        symbol += step * (table->starts[symbol + step] <= slot);
    return symbol;
}

static const uint8_t *decode(nibble_coder *coder, const uint8_t *words, const uint8_t *contexts, size_t count,
                             uint8_t *codes) {
    for (size_t i = 0; i < count; i += 2) {
        size_t lane = i / 2 % NIBBLE_LANES;
        const nibble_table *table = table_at(coder, contexts, i);
        uint32_t state = coder->high[lane];
        uint32_t slots = coder->low[lane];
        UNROLLED
        for (size_t half = 2; half--;) {
            uint32_t slot = slots >> 8 * half & 255;
            size_t symbol = symbol_of(table, slot);
            share taken = share_at(coder, table, i + half, symbol);
            state = state * taken.frequency + slot - taken.start;
            codes[i + half] = (uint8_t)(symbol << coder->shift);
        }
        uint32_t is_hungry = !(state >> 16);
        state = state << 16 * is_hungry | ((uint32_t)load_le(words, 2) & -is_hungry);
        words += 2 * (size_t)is_hungry;
        coder->high[lane] = (uint16_t)(state >> 16);
        coder->low[lane] = (uint16_t)state;
    }
    return words;
}

const block_kernels hansa_block_kernels_scalar = {unpack, pack, find_peaks, encode, decode};
