#include "scale_model/model.h"

#include "codec/part.h"
#include "core/error.h"

#include <assert.h>

void hansa_scale_model_keys(const scale_model *model, const uint8_t *data, size_t first, size_t count,
                            uint16_t *keys) {
    assert(count <= HEAD_BLOCK);
    const head_loops *loops = head_loops_for(hansa_isa_level());
    uint16_t tops[HEAD_BLOCK];
    uint16_t contexts[HEAD_BLOCK];
    loops->tops(data, count, model->shape.width, tops);
    hansa_scale_model_contexts(model, first, count, contexts);
    loops->keys(tops, contexts, count, model->shape, keys);
}

/* Makes escapes of the keys that have no share, and puts the heads of all escapes before `end`. */
static uint8_t *put_escapes(const scale_model *model, const uint8_t *data, size_t count, uint16_t *keys,
                            uint8_t *end) {
    const uint32_t *shares = (const uint32_t *)model->coding.data;
    size_t width = model->shape.width;
    unsigned bits = model->shape.head_bits;
    for (size_t i = count; i-- > 0;) {
        if (__builtin_expect(shares[keys[i]] && keys[i] & LEVEL_MASK, true))
            continue;
        keys[i] &= (uint16_t)~LEVEL_MASK;
        end -= 2;
        store_le(end, load_le(data + i * width, width) >> (8 * width - 1 - bits) & ((1U << bits) - 1), 2);
    }
    return end;
}

hansa_status hansa_modelled_encode(codec_workspace *space, scale_model *model, const uint8_t *data,
                                   size_t size, size_t offset, buffer *payload) {
    assert(size % model->shape.width == 0 && offset % model->shape.width == 0);
    size_t width = model->shape.width;
    size_t count = size / width;
    TRY(hansa_buffer_reserve(&model->scratch[0], size));
    TRY(hansa_buffer_reserve(&model->scratch[2], RANS_SLACK + 4 * count));
    head_loops_for(hansa_isa_level())->split_rests(data, count, model->shape, model->scratch[0].data);
    TRY(hansa_part_append(space, model->scratch[0].data, size, model->shape.width, false, payload));

    uint8_t *const words_end = model->scratch[2].data + RANS_SLACK + 2 * count;
    uint8_t *const escapes_end = words_end + 2 * count;
    uint8_t *words = words_end;
    uint8_t *escapes = escapes_end;
    uint32_t states[RANS_LANES];
    for (size_t lane = 0; lane < RANS_LANES; lane++)
        states[lane] = RANS_LOWEST_STATE;
    uint16_t keys[HEAD_BLOCK];
    for (size_t block = divide_up(count, HEAD_BLOCK); block-- > 0;) {
        size_t first = block * HEAD_BLOCK;
        size_t part = min_u64(HEAD_BLOCK, count - first);
        hansa_scale_model_keys(model, data + first * width, offset / width + first, part, keys);
        escapes = put_escapes(model, data + first * width, part, keys, escapes);
        words = rans_kernels_for(hansa_isa_level())
                    ->encode(keys, part, (const uint32_t *)model->coding.data, states, words);
    }
    TRY(hansa_append_number(payload, (size_t)(escapes_end - escapes) / 2, COUNT_BYTES));
    TRY(hansa_buffer_append(payload, escapes, (size_t)(escapes_end - escapes)));
    TRY(hansa_buffer_append(payload, states, sizeof states));
    return hansa_buffer_append(payload, words, (size_t)(words_end - words));
}
