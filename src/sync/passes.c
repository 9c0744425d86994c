#include "sync/passes.h"

#include "cast/cast.h"
#include "cast/route.h"
#include "copy/strided.h"
#include "core/error.h"
#include "delta/kernels.h"
#include "sync/kernels.h"

/* Reads a caller's tensor in row-major order, as the type that is held. */
typedef struct given_reader {
    sync_hand *hand;
    const tensor_view *view;
    size_t held_width;
    bool is_flat;
    bool casts;
    cast_route route;
} given_reader;

static hansa_status begin_reading(given_reader *reader, sync_hand *hand, const tensor_view *given,
                                  piece_place held) {
    const dtype_info *type = held.view->type;
    *reader = (given_reader){hand, given, type->bits / 8, view_is_flat(given), .casts = given->type != type};
    size_t size = min_u64(SPAN_SIZE, held.size);
    if (reader->casts) {
        hansa_cast_plan_runs(type, given->type, &reader->route);
        reader->route.has_long_input = reader->is_flat;
    }
    if (reader->casts && !reader->is_flat)
        TRY(hansa_buffer_grow(&hand->uncast, size * given->element_bits / type->bits));
    return reader->casts || !reader->is_flat ? hansa_buffer_grow(&hand->span, size) : HANSA_OK;
}

/* At most a span. */
static const uint8_t *read_given(const given_reader *reader, size_t offset, size_t size) {
    sync_hand *hand = reader->hand;
    size_t width = reader->view->element_bits / 8;
    size_t start = offset / reader->held_width * width;
    size_t count = size / reader->held_width;
    uint8_t *room = reader->casts ? hand->uncast.data : hand->span.data;
    if (!reader->is_flat)
        hansa_gather(reader->view, start, room, count * width);
    const uint8_t *values = reader->is_flat ? view_first_byte(reader->view) + start : room;
    if (!reader->casts)
        return values;
    hansa_cast_span(&reader->route, hand->span.data, &values, count, false);
    return hand->span.data;
}

hansa_status hansa_piece_copy(sync_hand *hand, const tensor_view *given, piece_place held, uint64_t *hash) {
    given_reader reader;
    TRY(begin_reading(&reader, hand, given, held));
    for (size_t offset = held.offset, end = offset + held.size; offset < end; offset += SPAN_SIZE) {
        size_t size = min_u64(SPAN_SIZE, end - offset);
        uint8_t *span = view_first_byte(held.view) + offset;
        memcpy(span, read_given(&reader, offset, size), size);
        *hash += hansa_sync_span_term(hand->space.hash->hash(span, size, 0), offset);
    }
    return HANSA_OK;
}

static void compare_block(change_cursor *changes, size_t first, const uint8_t *given, uint8_t *held,
                          size_t count, size_t width) {
    isa_level level = hansa_isa_level();
    uint64_t marks[SYNC_BLOCK_SIZE / MARKS_PER_WORD];
    size_t changed = mark_kernel_for(level)(given, held, count, width, marks);
    if (!changed)
        return;
    step_loops_for(level)->list_marks(marks, divide_up(count, MARKS_PER_WORD), changes->places);
    sync_loops_for(level)->pick(changes, changed, first, given, held, width);
}

/* `first` is the place of the span in its piece. The hash is of the copy, so that the two agree even if the
 * caller's tensor changes meanwhile. */
static uint64_t compare_span(const given_reader *reader, change_cursor *changes, size_t first,
                             piece_place span) {
    const hash_kernels *kernels = reader->hand->space.hash;
    size_t width = reader->held_width;
    unsigned width_log = (unsigned)__builtin_ctzll(width);
    uint8_t *held = view_first_byte(span.view) + span.offset;
    size_t body = size_in_blocks(span.size, SYNC_BLOCK_SIZE);
    /* Casting a block at a time lets both inputs stream from memory together. */
    size_t stride = reader->casts && reader->is_flat ? SYNC_BLOCK_SIZE : SPAN_SIZE;
    block_hash hash;
    kernels->start_blocks(&hash);
    for (size_t start = 0; start < span.size; start += stride) {
        size_t end = min_u64(start + stride, span.size);
        const uint8_t *values = read_given(reader, span.offset + start, end - start);
        for (size_t at = start; at < end; at += SYNC_BLOCK_SIZE) {
            compare_block(changes, first + (at >> width_log), values + (at - start), held + at,
                          min_u64(SYNC_BLOCK_SIZE, end - at) >> width_log, width);
            if (at < body)
                kernels->add_blocks(&hash, held + at, SYNC_BLOCK_SIZE);
        }
    }
    return kernels->finish_blocks(&hash, held + body, span.size - body);
}

hansa_status hansa_piece_compare(sync_hand *hand, const tensor_view *given, piece_place held, size_t *count,
                                 uint64_t *hash) {
    size_t width = held.view->element_bits / 8;
    given_reader reader;
    TRY(begin_reading(&reader, hand, given, held));
    TRY(hansa_buffer_reserve(&hand->places, (held.size / width + RICE_GROUP) * sizeof(uint32_t)));
    TRY(hansa_buffer_reserve(&hand->values, held.size));
    TRY(hansa_buffer_reserve(&hand->old_values, held.size));
    uint32_t *places = (uint32_t *)hand->places.data;
    change_cursor changes = {places, hand->values.data, hand->old_values.data};
    for (size_t done = 0; done < held.size; done += SPAN_SIZE) {
        piece_place span = {held.view, held.offset + done, min_u64(SPAN_SIZE, held.size - done)};
        *hash += hansa_sync_span_term(compare_span(&reader, &changes, done / width, span), span.offset);
    }
    *changes.places = UINT32_MAX;
    *count = (size_t)(changes.places - places);
    return HANSA_OK;
}

static hash_pair patch_span(const sync_hand *hand, change_cursor *changes, size_t first, uint8_t *span,
                            size_t size, size_t width, bool adds) {
    const hash_kernels *kernels = hand->space.hash;
    const sync_loops *loops = sync_loops_for(hansa_isa_level());
    fetching_hash *hash = fetching_hash_for(hansa_isa_level());
    unsigned width_log = (unsigned)__builtin_ctzll(width);
    size_t body = size_in_blocks(size, SYNC_BLOCK_SIZE);
    size_t block_count = (size_t)SYNC_BLOCK_SIZE >> width_log;
    block_hash before;
    block_hash after;
    kernels->start_blocks(&before);
    kernels->start_blocks(&after);
    for (size_t at = 0; at < body; at += SYNC_BLOCK_SIZE, first += block_count) {
        uint8_t *block = span + at;
        hash(&before, block, block);
        loops->patch(changes, first, first + block_count, block, adds, width);
        hash(&after, block, block + SYNC_BLOCK_SIZE / 2);
    }
    uint64_t hash_before = kernels->finish_blocks(&before, span + body, size - body);
    loops->patch(changes, first, first + ((size - body) >> width_log), span + body, adds, width);
    return (hash_pair){hash_before, kernels->finish_blocks(&after, span + body, size - body)};
}

hansa_status hansa_piece_patch(sync_hand *hand, piece_place place, message_kind kind, uint8_t *old_values,
                               hash_pair *hashes) {
    size_t width = place.view->element_bits / 8;
    bool is_flat = view_is_flat(place.view);
    if (!is_flat)
        TRY(hansa_buffer_grow(&hand->span, min_u64(SPAN_SIZE, place.size)));
    uint32_t none = UINT32_MAX;
    change_cursor changes = {old_values ? (uint32_t *)hand->places.data : &none, hand->values.data,
                             old_values};
    for (size_t done = 0; done < place.size; done += SPAN_SIZE) {
        size_t size = min_u64(SPAN_SIZE, place.size - done);
        size_t offset = place.offset + done;
        uint8_t *span = is_flat ? view_first_byte(place.view) + offset : hand->span.data;
        if (!is_flat)
            hansa_gather(place.view, offset, span, size);
        const uint32_t *first_change = changes.places;
        hash_pair own = patch_span(hand, &changes, done / width, span, size, width, kind == KIND_STEPS);
        if (!is_flat && changes.places != first_change)
            hansa_scatter(place.view, offset, span, size);
        hashes->before += hansa_sync_span_term(own.before, offset);
        hashes->after += hansa_sync_span_term(own.after, offset);
    }
    return HANSA_OK;
}
