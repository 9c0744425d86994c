#include "scale_model/heads.h"

#include "core/bytes.h"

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

const rans_kernels hansa_rans_kernels_scalar = {decode};
