#include "delta/delta.h"

#include "codec/part.h"
#include "core/error.h"
#include "delta/kernels.h"

/* Compared and hashed together while it is in the first-level cache. */
enum { BLOCK_SIZE = 1024 };

typedef struct delta_encoder {
    codec_workspace *space;
    delta_workspace *work;
    const step_loops *loops;
    const uint8_t *data;
    const uint8_t *base;
    unsigned width;
    size_t count;
    size_t changes;
} delta_encoder;

static uint64_t mark_and_hash(delta_encoder *encoder) {
    mark_kernel *mark = mark_kernel_for(hansa_isa_level());
    const hash_kernels *hash = encoder->space->hash;
    size_t width = encoder->width;
    hash_state state;
    hash->start(&state);
    for (size_t first = 0, count = 0; first < encoder->count; first += count) {
        count = min_u64(BLOCK_SIZE / width, encoder->count - first);
        encoder->changes += mark(encoder->data + first * width, encoder->base + first * width, count, width,
                                 (uint64_t *)encoder->work->marks.data + first / MARKS_PER_WORD);
        hash->add(&state, encoder->data + first * width, count * width);
    }
    return hash->finish(&state);
}

/* Puts the changed elements at `picked`, and the base's after them. Returns the number of gaps. */
ALWAYS_INLINE size_t pick_changes(delta_encoder encoder, const uint32_t *places, uint8_t *picked,
                                  uint8_t *gaps, size_t width) {
    size_t gap_count = 0;
    for (size_t i = 0, passed = 0; i < encoder.changes; i++) {
        size_t place = places[i];
        for (; place - passed >= LONG_GAP; passed += LONG_GAP)
            gaps[gap_count++] = LONG_GAP;
        gaps[gap_count++] = (uint8_t)(place - passed);
        passed = place + 1;
        memcpy(picked + i * width, encoder.data + place * width, width);
        memcpy(picked + (encoder.changes + i) * width, encoder.base + place * width, width);
    }
    return gap_count;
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

static hansa_status append_sparse(const delta_encoder *encoder, buffer *payload) {
    delta_workspace *work = encoder->work;
    size_t size = encoder->changes * encoder->width;
    TRY(hansa_buffer_grow(&work->places, (encoder->changes + 4) * sizeof(uint32_t)));
    TRY(hansa_buffer_reserve(&work->gaps, encoder->count));
    TRY(hansa_buffer_grow(&work->steps, 3 * size));
    uint32_t *places = (uint32_t *)work->places.data;
    uint8_t *picked = work->steps.data + size;
    encoder->loops->list_marks((const uint64_t *)work->marks.data, divide_up(encoder->count, MARKS_PER_WORD),
                               places);
    size_t gap_count =
        WITH_CONSTANT_WIDTH(encoder->width, pick_changes, *encoder, places, picked, work->gaps.data);
    encoder->loops->subtract(picked, picked + size, encoder->changes, encoder->width, work->steps.data);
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
static hansa_status append_smaller(const delta_encoder *encoder, buffer *payload, uint8_t *codec) {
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

hansa_status hansa_delta_encode(codec_workspace *space, delta_workspace *work, const uint8_t *data,
                                const uint8_t *base, size_t size, unsigned width, buffer *payload,
                                coded_chunk *chunk) {
    hansa_workspace_choose_kernels(space);
    delta_encoder encoder = {space,        work, step_loops_for(hansa_isa_level()), data, base, width,
                             size / width, 0};
    TRY(hansa_buffer_reserve(&work->marks, divide_up(encoder.count, MARKS_PER_WORD) * sizeof(uint64_t)));
    uint64_t hash = mark_and_hash(&encoder);
    uint8_t codec = CODEC_UNCHANGED;
    if (encoder.changes)
        TRY(append_smaller(&encoder, payload, &codec));
    *chunk = (coded_chunk){codec, size, hash, payload->data, payload->size, payload->size};
    return HANSA_OK;
}
