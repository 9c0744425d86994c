#include "codec/cascade.h"

#include <assert.h>

/* Unlisted symbols follow in falling order, because that is how the tail of exponents thins out. */
bool hansa_cascade_complete_ranking(uint8_t symbols[256], unsigned listed) {
    assert(listed >= 1 && listed <= 256);
    bool used[256] = {false};
    for (unsigned rank = 0; rank < listed; rank++) {
        if (used[symbols[rank]])
            return false;
        used[symbols[rank]] = true;
    }
    uint8_t symbol = symbols[listed - 1];
    unsigned rank = listed;
    for (unsigned passed = 1; passed < listed && rank < 256;) {
        symbols[rank] = --symbol;
        passed += used[symbol];
        rank += !used[symbol];
    }
    /* A loop of its own, which the compiler turns into vectors. */
    for (uint8_t *next = symbols + rank; next < symbols + 256; next++)
        *next = --symbol;
    return true;
}

/* The implied part steps down by less than one full turn in all, and skips only symbols that are listed. */
static unsigned shortest_list(const uint8_t symbols[256], unsigned listed) {
    for (unsigned fallen = (uint8_t)(symbols[listed - 1] - symbols[255]); listed > 1; listed--) {
        fallen += (uint8_t)(symbols[listed - 2] - symbols[listed - 1]);
        if (fallen >= 256)
            break;
    }
    return listed;
}

uint8_t *hansa_cascade_write_tiers(const cascade *code, uint8_t *out) {
    *out++ = (uint8_t)code->tier_count;
    for (unsigned i = 0; i < code->tier_count; i++) {
        tier step = code->tiers[i];
        *out++ = (uint8_t)(step.bits | (step.last ? 0 : step.escape_bits << 4));
        if (!step.last)
            out = store_le(out, code->counts[i + 1], TIER_COUNT_BYTES);
    }
    return out;
}

uint8_t *hansa_cascade_write_description(const cascade *code, uint8_t *out) {
    for (unsigned context = 0; context < code->contexts; context++) {
        unsigned listed = shortest_list(code->symbols[context], code->listed[context]);
        *out++ = (uint8_t)(listed - 1);
        memcpy(out, code->symbols[context], listed);
        out += listed;
    }
    return hansa_cascade_write_tiers(code, out);
}

bool hansa_cascade_read_description(cursor *from, unsigned contexts, size_t count, cascade *code) {
    assert(contexts == 1 || contexts == 2);
    code->contexts = contexts;
    for (unsigned context = 0; context < contexts; context++) {
        unsigned listed = code->listed[context] = (unsigned)cursor_number(from, 1) + 1;
        const uint8_t *list = cursor_take(from, listed);
        if (from->overrun)
            return false;
        memcpy(code->symbols[context], list, listed);
        if (!hansa_cascade_complete_ranking(code->symbols[context], listed))
            return false;
    }
    return read_tiers(from, count, code);
}
