#include "delta/delta.h"

#include "codec/part.h"
#include "core/error.h"
#include "delta/kernels.h"
#include "delta/residual.h"

#include <assert.h>

/* Compared, hashed and picked together while it is in the first-level cache. */
enum { BLOCK_SIZE = 2048 };

enum { SMALLEST_WORTH_PREDICTING = 512 };

/* The changed elements before `next`, and the gaps between them. */
typedef struct change_picker {
    size_t next;
    size_t passed; /* elements that the gaps cover */
    uint8_t *gaps_end;
    uint8_t *values_end;
} change_picker;

typedef struct delta_encoder {
    codec_workspace *space;
    delta_workspace *work;
    const step_loops *loops;
    const uint8_t *data;
    const uint8_t *base;
    unsigned width;
    size_t count;
    size_t changes;
    change_picker picker;
} delta_encoder;

/* The base's element goes a chunk's size after the new one. */
ALWAYS_INLINE void pick_changes(delta_encoder *encoder, const uint32_t *places, size_t changes,
                                size_t width) {
    change_picker picker = encoder->picker;
    const uint8_t *data = encoder->data;
    const uint8_t *base = encoder->base;
    size_t size = encoder->count * width;
    for (size_t i = 0; i < changes; i++, picker.values_end += width) {
        size_t place = picker.next + places[i];
        for (; place - picker.passed >= LONG_GAP; picker.passed += LONG_GAP)
            *picker.gaps_end++ = LONG_GAP;
        *picker.gaps_end++ = (uint8_t)(place - picker.passed);
        picker.passed = place + 1;
        memcpy(picker.values_end, data + place * width, width);
        memcpy(picker.values_end + size, base + place * width, width);
    }
    encoder->picker = picker;
}

static void pick_block(delta_encoder *encoder) {
    uint32_t places[BLOCK_SIZE + 4];
    size_t first = encoder->picker.next;
    size_t count = min_u64(BLOCK_SIZE >> __builtin_ctz(encoder->width), encoder->count - first);
    size_t changes =
        encoder->loops->list_marks((const uint64_t *)encoder->work->marks.data + first / MARKS_PER_WORD,
                                   divide_up(count, MARKS_PER_WORD), places);
    WITH_CONSTANT_WIDTH(encoder->width, pick_changes, encoder, places, changes);
    encoder->picker.next += count;
}

/* While changes are few, they are picked on the way: that costs little while later blocks are being fetched.
 */
static uint64_t mark_and_hash(delta_encoder *encoder) {
    mark_kernel *mark = mark_kernel_for(hansa_isa_level());
    const hash_kernels *hash = encoder->space->hash;
    size_t width = encoder->width;
    hash_state state;
    hash->start(&state);
    for (size_t first = 0, count = 0; first < encoder->count; first += count) {
        count = min_u64(BLOCK_SIZE >> __builtin_ctz(encoder->width), encoder->count - first);
        encoder->changes += mark(encoder->data + first * width, encoder->base + first * width, count, width,
                                 (uint64_t *)encoder->work->marks.data + first / MARKS_PER_WORD);
        hash->add(&state, encoder->data + first * width, count * width);
        if (encoder->changes && encoder->changes <= (first + count) / 8)
            pick_block(encoder);
    }
    return hash->finish(&state);
}

/* Changes at random, to between 0.7% and 2.7% of the elements, leave gaps that fill their bytes. Coding those
 * would save a few percent of them, and take a third of the time. */
static bool gaps_are_spread(const uint8_t *gaps, size_t count) {
    uint32_t extremes = 0;
    uint32_t repeats = 0;
    for (size_t i = 1; i < count; i++) {
        extremes += (uint8_t)(gaps[i] + 1) <= 8;
        repeats += gaps[i] == gaps[i - 1];
    }
    return extremes <= count / 5 && repeats <= count / 16;
}

static hansa_status append_sparse(delta_encoder *encoder, buffer *payload) {
    delta_workspace *work = encoder->work;
    while (encoder->picker.next < encoder->count)
        pick_block(encoder);
    size_t size = encoder->changes * encoder->width;
    size_t gap_count = (size_t)(encoder->picker.gaps_end - work->gaps.data);
    TRY(hansa_buffer_grow(&work->steps, size));
    encoder->loops->subtract(work->picked.data, work->picked.data + encoder->count * encoder->width,
                             encoder->changes, encoder->width, work->steps.data);
    TRY(hansa_append_number(payload, encoder->width, 1));
    TRY(hansa_append_number(payload, gap_count, COUNT_BYTES));
    TRY(gaps_are_spread(work->gaps.data, gap_count)
            ? hansa_part_append_raw(work->gaps.data, gap_count, payload)
            : hansa_part_append(encoder->space, work->gaps.data, gap_count, 1, false, payload));
    return hansa_part_append(encoder->space, work->steps.data, size, encoder->width, false, payload);
}

static hansa_status append_dense(const delta_encoder *encoder, buffer *payload) {
    buffer *steps = &encoder->work->steps;
    size_t size = encoder->count * encoder->width;
    TRY(hansa_buffer_grow(steps, size));
    encoder->loops->subtract(encoder->data, encoder->base, encoder->count, encoder->width, steps->data);
    TRY(hansa_append_number(payload, encoder->width, 1));
    return hansa_part_append(encoder->space, steps->data, size, encoder->width, true, payload);
}

/* Each is tried only where it can win: listing the changes if an eighth of the elements stay, and coding
 * every difference if an eighth change. */
static hansa_status append_smaller(delta_encoder *encoder, buffer *payload, uint8_t *codec) {
    size_t start = payload->size;
    size_t eighth = encoder->count / 8;
    *codec = encoder->count - encoder->changes > eighth ? CODEC_SPARSE : CODEC_DIFFERENCE;
    if (*codec == CODEC_DIFFERENCE)
        return append_dense(encoder, payload);
    TRY(append_sparse(encoder, payload));
    if (encoder->changes <= eighth)
        return HANSA_OK;
    buffer *trial = &encoder->work->trial;
    trial->size = 0;
    TRY(append_dense(encoder, trial));
    if (start + trial->size >= payload->size)
        return HANSA_OK;
    *codec = CODEC_DIFFERENCE;
    payload->size = start;
    return hansa_buffer_append(payload, trial->data, trial->size);
}

static hansa_status try_residuals(const delta_encoder *encoder, row_grid grid, size_t start, buffer *payload,
                                  uint8_t *codec) {
    buffer *trial = &encoder->work->trial;
    trial->size = 0;
    TRY(hansa_residual_encode(encoder->space, encoder->work, encoder->data, encoder->base, encoder->count,
                              grid, trial));
    if (!trial->size || start + trial->size >= payload->size)
        return HANSA_OK;
    *codec = CODEC_RESIDUAL;
    payload->size = start;
    return hansa_buffer_append(payload, trial->data, trial->size);
}

hansa_status hansa_delta_encode(codec_workspace *space, delta_workspace *work, const uint8_t *data,
                                const uint8_t *base, size_t size, delta_elements elements, buffer *payload,
                                coded_chunk *chunk) {
    unsigned width = elements.width;
    size_t start = payload->size;
    assert(is_word_width(width) && size % width == 0);
    hansa_workspace_choose_kernels(space);
    delta_encoder encoder = {
        space, work, step_loops_for(hansa_isa_level()), data, base, width, .count = size / width};
    TRY(hansa_buffer_reserve(&work->marks, divide_up(encoder.count, MARKS_PER_WORD) * sizeof(uint64_t)));
    TRY(hansa_buffer_reserve(&work->gaps, encoder.count));
    TRY(hansa_buffer_reserve(&work->picked, 2 * size));
    encoder.picker = (change_picker){.gaps_end = work->gaps.data, .values_end = work->picked.data};
    uint64_t hash = mark_and_hash(&encoder);
    uint8_t codec = CODEC_UNCHANGED;
    if (encoder.changes)
        TRY(append_smaller(&encoder, payload, &codec));
    if (elements.are_float32 && payload->size - start > SMALLEST_WORTH_PREDICTING)
        TRY(try_residuals(&encoder, elements.grid, start, payload, &codec));
    *chunk = (coded_chunk){codec, size, hash, payload->data, payload->size, payload->size};
    return HANSA_OK;
}
