#include "archive/narrowed.h"

#include "codec/part.h"
#include "core/error.h"
#include "narrow/predict.h"

/* The narrow tensor's row that a wide one becomes, both within their head. */
static uint64_t narrow_row_of(const narrow_recipe *recipe, uint64_t row) {
    uint64_t half = recipe->head_rows / 2;
    return recipe->order == ROWS_INTERLEAVED ? row % half * 2 + row / half : row % 2 * half + row / 2;
}

/* The wide rows are taken in their own order, so that each chunk of an archive is decoded once. */
static hansa_status gather_rows(const narrow_recipe *recipe, narrow_span span, const base_part *wide,
                                buffer *room, const uint8_t **values) {
    size_t width = wide_width(recipe->wide);
    TRY(hansa_buffer_reserve(room, span.count * width));
    *values = room->data;
    uint64_t length = recipe->row_length;
    uint64_t end = span.first + span.count;
    uint64_t head_size = length * recipe->head_rows;
    for (uint64_t head = span.first / head_size * head_size; head < end; head += head_size) {
        for (uint64_t row = 0; row < recipe->head_rows; row++) {
            uint64_t start = head + narrow_row_of(recipe, row) * length;
            uint64_t from = max_u64(start, span.first);
            uint64_t to = min_u64(start + length, end);
            if (from < to)
                TRY(hansa_base_read(wide, (head + row * length + from - start) * width,
                                    room->data + (from - span.first) * width, (to - from) * width));
        }
    }
    return HANSA_OK;
}

static _Thread_local float growth = 1;

float hansa_swap_growth(float next) {
    float before = growth;
    growth = next;
    return before;
}

/* All tensors of a chain that Hansa wrote have as many elements, so float32 for Q2_K is the most
 * growth: 12.2. A made-up chain could multiply the work and the memory at every step. */
static hansa_status read_wide(const narrow_recipe *recipe, narrow_span span, const base_part *wide,
                              buffer *room, const uint8_t **values) {
    enum { MOST_GROWTH = 32 };
    size_t width = wide_width(recipe->wide);
    narrow_unit unit = hansa_narrow_unit(recipe);
    float grown = growth * (float)(unit.length * width) / (float)unit.size;
    if (grown > (float)MOST_GROWTH)
        return FAIL(HANSA_ERROR_LIMIT, "a quantised copy needs more than %d times its size of wider ones",
                    MOST_GROWTH);
    float before = hansa_swap_growth(grown);
    hansa_status status = recipe->order == ROWS_KEPT
                              ? hansa_base_view(wide, span.first * width, span.count * width, room, values)
                              : gather_rows(recipe, span, wide, room, values);
    hansa_swap_growth(before);
    return status;
}

/* `following` counts elements. */
static hansa_status take_wide(const narrow_recipe *recipe, narrow_span span, uint64_t following,
                              const base_part *wide, buffer *room, const uint8_t **values) {
    size_t width = wide_width(recipe->wide);
    uint64_t grain = recipe->order == ROWS_KEPT ? 1 : (uint64_t)recipe->row_length * recipe->head_rows;
    uint64_t start = span.first / grain * grain;
    uint64_t end = round_up(span.first + span.count, grain);
    if (end > wide->size / width)
        return FAIL(HANSA_ERROR_CORRUPT, "it passes the end of its wide tensor");
    source_expect(wide->source, wide->offset + start * width,
                  (end - start + min_u64(following, wide->size / width - end)) * width);
    return read_wide(recipe, span, wide, room, values);
}

/* The scales wait behind the room for the prediction. */
static hansa_status take_scales(narrow_piece piece, narrow_span span, buffer *room, const uint8_t **scales) {
    const narrow_recipe *recipe = piece.recipe;
    narrow_span needed = hansa_narrow_scales_of(recipe, span);
    size_t width = recipe->form == FORM_TILES ? wide_width(recipe->scales_type) : 1;
    TRY(hansa_buffer_reserve(room, piece.size + needed.count * width));
    *scales = room->data + piece.size;
    return needed.count ? hansa_source_read(piece.source, recipe->scales_offset + needed.first * width,
                                            room->data + piece.size, needed.count * width)
                        : HANSA_OK;
}

hansa_status hansa_narrowed_encode(narrowed_room room, narrow_piece piece, const base_part *wide,
                                   buffer *payload, coded_chunk *chunk) {
    const narrow_recipe *recipe = piece.recipe;
    prediction job = {recipe, span_of_bytes(recipe, piece.offset, piece.size), .data = piece.data,
                      .payload = payload};
    TRY(take_wide(recipe, job.span, 0, wide, room.wide, &job.wide));
    TRY(take_scales(piece, job.span, room.predicted, &job.scales));
    job.out = room.predicted->data;
    TRY(hansa_buffer_append(payload, (uint64_t[]){wide->key, job.span.first}, 16));
    TRY(hansa_recipe_append(recipe, payload));
    TRY(hansa_predict(room.space, &job));
    size_t codec_place = payload->size;
    TRY(hansa_append_number(payload, 0, 1));
    bool has_halves = recipe->form != FORM_BLOCKS && is_wide_type(recipe->element);
    TRY(hansa_delta_encode(room.space, room.delta, piece.data, job.out, piece.size,
                           (delta_elements){.width = has_halves ? 2 : 1}, payload, chunk));
    payload->data[codec_place] = chunk->codec;
    chunk->codec = CODEC_NARROWED;
    return HANSA_OK;
}

hansa_status hansa_narrowed_decode(narrowed_room room, const narrowed_chunk *chunk, const base_part *wide,
                                   uint8_t *out, bool past_cache, uint64_t *hash) {
    coded_chunk misses = chunk->rest;
    cursor from = {.next = misses.payload, .left = misses.payload_size};
    narrow_recipe recipe;
    prediction job = {&recipe, {.first = chunk->first}, .from = &from};
    TRY(hansa_recipe_read(&from, misses.size, &recipe, &job.span));
    uint64_t following = span_of_bytes(&recipe, min_u64(chunk->following, wide->size), 0).first;
    TRY(take_wide(&recipe, job.span, following, wide, room.wide, &job.wide));
    TRY(hansa_buffer_reserve(room.predicted, misses.size));
    job.out = room.predicted->data;
    TRY(hansa_predict(room.space, &job));
    misses.codec = (uint8_t)cursor_number(&from, 1);
    misses.payload = from.next;
    misses.payload_size = from.left;
    if (misses.codec < CODEC_UNCHANGED || misses.codec > CODEC_DIFFERENCE)
        return FAIL(HANSA_ERROR_CORRUPT, "it does not say what its prediction misses");
    return hansa_delta_decode(room.space, room.delta, &misses, job.out, out, past_cache, hash);
}
