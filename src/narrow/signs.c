#include "narrow/signs.h"

#include "blocks/kernels.h"
#include "core/error.h"
#include "narrow/kernels.h"
#include "narrow/small_floats.h"

#include <assert.h>

enum { LONGEST_BLOCK = 256 };

uint64_t hansa_wide_signs(const uint8_t *floats, size_t width) {
    uint64_t negative = 0;
    for (size_t i = 0; i < SIGN_COUNT; i++)
        negative |= (uint64_t)(floats[(i + 1) * width - 1] >> 7) << i;
    return negative;
}

/* In units of the smallest float16. All is in integers, so that every machine finds the same tensors. */
static int64_t whole_half(uint16_t half) {
    int64_t exponent = half >> 10 & 31;
    int64_t size = exponent ? (int64_t)(1024 + (half & 1023)) << (exponent - 1) : half & 1023;
    return half >> 15 ? -size : size;
}

static sign_sample signs_in_blocks(const block_type *type, const uint8_t *blocks, size_t count,
                                   size_t skipped) {
    uint8_t codes[LONGEST_BLOCK];
    uint16_t halves[2][2] = {{0}};
    uint8_t factors[2][16];
    bool has_minimums = type->minimum_offset != NO_FIELD;
    block_row row = {count, type->layout.size, type->layout.length};
    for (size_t i = 0; i < 2 && type->layers[i].bits; i++)
        block_kernels_for(ISA_SCALAR)->unpack(blocks, row, type->layers[i], i, codes);
    block_scale_loops_for(ISA_SCALAR)
        ->unpack(type, blocks, count,
                 (block_scales){halves[0], has_minimums ? halves[1] : NULL, factors[0], factors[1]});
    sign_sample sample = {0, 0};
    for (size_t i = 0; i < SIGN_COUNT; i++) {
        size_t at = skipped + i;
        size_t sub = at / type->sub_length;
        int64_t step = whole_half(halves[0][at / row.length]);
        int64_t origin = whole_half(halves[1][at / row.length]);
        if (type->sub_scales) {
            step *= (int8_t)(factors[0][sub] - type->sub_scale_zero);
            origin *= has_minimums ? -factors[1][sub] : 0;
        }
        int64_t level =
            has_iq4_levels(type) ? iq4_levels[codes[at]] / 8 : (int8_t)(codes[at] - type->code_zero);
        int64_t value = origin + step * level;
        sample.negative |= (uint64_t)(value < 0) << i;
        sample.sure |= (uint64_t)(step && 8 * (value < 0 ? -value : value) > 5 * (step < 0 ? -step : step))
                       << i;
    }
    return sample;
}

static sign_sample signs_in_elements(const uint8_t *elements, size_t bits) {
    assert(bits >= 4 && bits <= 16);
    sign_sample sample = {0, 0};
    for (size_t i = 0; i < SIGN_COUNT; i++) {
        uint64_t code = load_le(elements + i * bits / 8, 2) >> i * bits % 8;
        sample.negative |= (code >> (bits - 1) & 1) << i;
        sample.sure |= (uint64_t)((code & ((1U << (bits - 1)) - 1)) != 0) << i;
    }
    return sample;
}

hansa_status hansa_narrow_signs(const hansa_source *source, uint64_t offset, const narrow_recipe *recipe,
                                uint64_t first, sign_sample *sample) {
    narrow_unit unit = hansa_narrow_unit(recipe);
    size_t count = divide_up(SIGN_COUNT, unit.length);
    size_t skipped = first % unit.length;
    uint8_t bytes[LONGEST_BLOCK] = {0};
    assert(skipped + SIGN_COUNT <= count * unit.length && count * unit.size < sizeof bytes);
    TRY(hansa_source_read(source, offset + first / unit.length * unit.size, bytes, count * unit.size));
    *sample = recipe->form == FORM_BLOCKS ? signs_in_blocks(recipe->blocks, bytes, count, skipped)
                                          : signs_in_elements(bytes, small_float_of(recipe->element).bits);
    return HANSA_OK;
}
