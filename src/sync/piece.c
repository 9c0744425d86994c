#include "sync/piece.h"

#include "archive/codecs.h"
#include "copy/strided.h"
#include "core/error.h"
#include "delta/kernels.h"
#include "sync/kernels.h"

#include <assert.h>

enum { WORD_SIZE = sizeof(uint64_t) };

/* Gaps between random places are geometric, and for those the best code has about 0.48 times their mean in
 * its low bits. */
static unsigned low_bits_for(const uint32_t *places, size_t count) {
    return bit_length((uint32_t)((places[count - 1] + 1 - count) * 123 / 256 / count));
}

/* The hand's buffers end up large enough for read_places() too. */
static hansa_status append_places(sync_hand *hand, size_t count, buffer *payload) {
    enum { FIELDS = 1 + COUNT_BYTES };
    const uint32_t *places = (const uint32_t *)hand->places.data;
    unsigned low_bits = low_bits_for(places, count);
    size_t low_size = divide_up(count * low_bits, 8);
    size_t high_bits = most_high_bits(places, count, low_bits);
    TRY(hansa_buffer_grow(&hand->bits, (count + RICE_GROUP) * sizeof *places + high_bits));
    TRY(hansa_buffer_grow(payload, payload->size + FIELDS + high_bits / 8 + low_size + RICE_SLACK));
    uint8_t *start = payload->data + payload->size;
    size_t high_size = sync_loops_for(hansa_isa_level())
                           ->code_places(places, count, low_bits, hand->bits.data, start + FIELDS);
    store_le(store_le(start, low_bits, 1), high_size, COUNT_BYTES);
    payload->size += FIELDS + high_size + low_size;
    return HANSA_OK;
}

static hansa_status read_places(sync_hand *hand, cursor *from, size_t count, size_t element_count) {
    unsigned low_bits = (unsigned)cursor_number(from, 1);
    size_t high_size = cursor_number(from, COUNT_BYTES);
    size_t low_size = divide_up(count * low_bits, 8);
    const uint8_t *stored = cursor_take(from, high_size + low_size);
    if (from->overrun || low_bits > MOST_LOW_BITS)
        return FAIL(HANSA_ERROR_CORRUPT, "a list of places does not fit in it");
    size_t words = divide_up(high_size, WORD_SIZE);
    TRY(hansa_buffer_grow(&hand->bits, words * WORD_SIZE + low_size + RICE_SLACK));
    TRY(hansa_buffer_grow(&hand->places, (count + RICE_GROUP) * sizeof(uint32_t)));
    uint64_t *highs = (uint64_t *)hand->bits.data;
    uint8_t *lows = (uint8_t *)(highs + words);
    memset(hand->bits.data + high_size, 0, words * WORD_SIZE - high_size);
    memcpy(highs, stored, high_size);
    memset((uint8_t *)memcpy(lows, stored + high_size, low_size) + low_size, 0, RICE_SLACK);

    const sync_loops *loops = sync_loops_for(hansa_isa_level());
    uint32_t *places = (uint32_t *)hand->places.data;
    if (loops->count_ones(highs, words) != count)
        return FAIL(HANSA_ERROR_CORRUPT, "a list of places has the wrong length");
    step_loops_for(hansa_isa_level())->list_marks(highs, words, places);
    if (loops->join_places(places, count, low_bits, lows) >= element_count)
        return FAIL(HANSA_ERROR_CORRUPT, "a change lies outside its tensor");
    places[count] = UINT32_MAX;
    return HANSA_OK;
}

hansa_status hansa_changes_encode(sync_hand *hand, const dtype_info *type, message_kind kind, size_t count,
                                  buffer *payload) {
    size_t width = type->bits / 8;
    TRY(append_places(hand, count, payload));
    if (kind == KIND_VALUES)
        return hansa_part_append_as(&hand->space, hand->values.data, count * width,
                                    hansa_layout_of(type->code, count * width), false, payload);
    TRY(hansa_buffer_grow(&hand->bits, count * width));
    step_loops_for(hansa_isa_level())
        ->subtract(hand->values.data, hand->old_values.data, count, width, hand->bits.data);
    return hansa_part_append(&hand->space, hand->bits.data, count * width, (unsigned)width, false, payload);
}

hansa_status hansa_changes_decode(sync_hand *hand, const message_piece *piece, size_t size, size_t width,
                                  message_kind kind) {
    cursor from = {.next = piece->payload, .left = piece->size};
    TRY(read_places(hand, &from, piece->count, size / width));
    TRY(hansa_buffer_grow(&hand->values, piece->count * width));
    TRY(hansa_part_read(&hand->space, &from, hand->values.data, piece->count * width));
    if (kind == KIND_STEPS)
        step_loops_for(hansa_isa_level())->unfold(hand->values.data, piece->count, width);
    return cursor_is_spent(&from) ? HANSA_OK : FAIL(HANSA_ERROR_CORRUPT, "a piece has bytes left over");
}

void hansa_changes_restore(sync_hand *hand, piece_place place, uint8_t *old_values) {
    size_t width = place.view->element_bits / 8;
    uint8_t *flat = view_is_flat(place.view) ? view_first_byte(place.view) : NULL;
    for (const uint32_t *next = (const uint32_t *)hand->places.data; *next != UINT32_MAX;
         next++, old_values += width) {
        size_t offset = place.offset + *next * width;
        if (flat)
            memcpy(flat + offset, old_values, width);
        else
            hansa_scatter(place.view, offset, old_values, width);
    }
}

void hansa_changes_undo(sync_hand *hand, const message_piece *piece, piece_place place, uint8_t *old_values) {
    cursor from = {.next = piece->payload, .left = piece->size};
    hansa_status status = read_places(hand, &from, piece->count, place.size / (place.view->element_bits / 8));
    assert(status == HANSA_OK);
    if (status == HANSA_OK)
        hansa_changes_restore(hand, place, old_values);
}

static row_grid grid_at(const tensor_view *view, size_t offset) {
    size_t length = view->rank > 1 ? (size_t)view_row_length(view) : 0;
    return (row_grid){length, length ? offset / (view->element_bits / 8) % length : 0};
}

hansa_status hansa_spans_encode(sync_hand *hand, piece_place place, buffer *payload) {
    for (size_t done = 0; done < place.size; done += SPAN_SIZE) {
        size_t size = min_u64(SPAN_SIZE, place.size - done);
        size_t offset = place.offset + done;
        TRY(hansa_buffer_grow(&hand->span, size + PAYLOAD_SLACK));
        coded_chunk chunk;
        TRY(hansa_chunk_encode(&hand->space, view_first_byte(place.view) + offset, size,
                               place.view->type->code, grid_at(place.view, offset), hand->span.data, &chunk));
        uint8_t header[SPAN_HEADER_SIZE];
        uint8_t *next = store_le(store_le(header, chunk.codec, 1), chunk.payload_size, COUNT_BYTES);
        store_le(store_le(next, chunk.tail_size, COUNT_BYTES), chunk.hash, 8);
        TRY(hansa_buffer_append(payload, header, sizeof header));
        TRY(hansa_buffer_append(payload, chunk.payload, chunk.payload_size));
    }
    return HANSA_OK;
}

static hansa_status read_span(cursor *from, size_t size, coded_chunk *chunk) {
    *chunk = (coded_chunk){.codec = (uint8_t)cursor_number(from, 1), .size = size};
    chunk->payload_size = cursor_number(from, COUNT_BYTES);
    chunk->tail_size = cursor_number(from, COUNT_BYTES);
    chunk->hash = cursor_number(from, 8);
    chunk->payload = cursor_take(from, chunk->payload_size);
    if (from->overrun || chunk->tail_size > chunk->payload_size)
        return FAIL(HANSA_ERROR_CORRUPT, "a span does not fit in its piece");
    if (chunk->codec >= CODEC_COUNT || need_of(chunk->codec) != NEEDS_NOTHING)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "the snapshot has codec %d, which needs a newer version of Hansa", chunk->codec);
    return HANSA_OK;
}

hansa_status hansa_spans_decode(sync_hand *hand, const message_piece *piece, piece_place place, bool writes,
                                uint64_t *hash) {
    cursor from = {.next = piece->payload, .left = piece->size};
    bool is_direct = writes && view_is_flat(place.view);
    for (size_t done = 0; done < place.size; done += SPAN_SIZE) {
        size_t offset = place.offset + done;
        coded_chunk chunk;
        TRY(read_span(&from, min_u64(SPAN_SIZE, place.size - done), &chunk));
        if (!is_direct)
            TRY(hansa_buffer_grow(&hand->span, chunk.size));
        uint8_t *out = is_direct ? view_first_byte(place.view) + offset : hand->span.data;
        TRY(hansa_chunk_decode(&hand->space, &chunk, out, false));
        if (writes && !is_direct)
            hansa_scatter(place.view, offset, out, chunk.size);
        *hash += hansa_sync_span_term(chunk.hash, offset);
    }
    return cursor_is_spent(&from) ? HANSA_OK : FAIL(HANSA_ERROR_CORRUPT, "a piece has bytes left over");
}
