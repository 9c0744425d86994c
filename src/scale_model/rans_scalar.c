#include "scale_model/kernels.h"

#include "core/bytes.h"

static uint8_t *encode(const uint16_t *keys, size_t count, const uint32_t *shares,
                       uint32_t states[RANS_LANES], uint8_t *end) {
    for (size_t i = count; i-- > 0;) {
        uint32_t state = states[i % RANS_LANES];
        uint32_t frequency = shares[keys[i]] >> 16;
        uint32_t is_full = state >> (31 - RANS_BITS) >= frequency;
        store_le(end - 2, state, 2);
        end -= 2 * (size_t)is_full;
        state >>= 16 * is_full;
        states[i % RANS_LANES] =
            (state / frequency << RANS_BITS) + state % frequency + (shares[keys[i]] & 0xFFFF);
    }
    return end;
}

static const uint8_t *decode(const uint8_t *words, const uint16_t *contexts, size_t count,
                             const uint32_t *slots, uint32_t states[RANS_LANES], uint8_t *symbols) {
    for (size_t i = 0; i < count; i++) {
        uint32_t state = states[i % RANS_LANES];
        uint32_t slot = slots[(uint32_t)(contexts[i] % TABLE_COUNT) * RANS_TOTAL + state % RANS_TOTAL];
        state = ((slot >> 8) % RANS_TOTAL + 1) * (state >> RANS_BITS) + (slot >> 20);
        uint32_t is_hungry = state < RANS_LOWEST_STATE;
        states[i % RANS_LANES] = state << 16 * is_hungry | ((uint32_t)load_le(words, 2) & -is_hungry);
        words += 2 * (size_t)is_hungry;
        symbols[i] = (uint8_t)slot;
    }
    return words;
}

const rans_kernels hansa_rans_kernels_scalar = {encode, decode};
