#include "scale_model/model.h"

#include "codec/part.h"
#include "core/error.h"
#include "simd/fence.h"

/* The most that one call of a kernel can read of the words, or of the next rung's levels. */
enum { LONGEST_READ = LADDER_BLOCK + LADDER_SLACK };

typedef struct ladder_decoder {
    ladder_reader reader;
    ladder_block block;
    const scale_model *model;
    const ladder_kernels *kernels;
    const ladder_loops *loops;
    size_t count; /* of the elements in whole steps */
    rest_shape rests;
    bool rests_are_part;
    const uint8_t *stripes;
    /* Where the next chunk's tail would be, from the stripes, if it were like this one. It is checked before
     * anything else is done, with nothing to hide the wait for memory. */
    size_t next_tail, tail_size;
    const uint8_t *patches;
    size_t patch_count;
    const uint8_t *words_end;
    const uint8_t *escapes_end;
    bool words_are_copied;
    side_work side;
    /* A block waits here while it is copied past the cache. */
    _Alignas(CACHE_LINE) uint8_t staged[4 * LADDER_BLOCK];
    uint8_t last_words[2 * LONGEST_READ];
} ladder_decoder;

static hansa_status refuse(void) {
    return FAIL(HANSA_ERROR_CORRUPT, "its heads do not add up to its size");
}

/* Near their end, the words are copied to where a kernel can run past it unchecked. False if one has. */
static bool ready_words(ladder_decoder *decoder) {
    if (decoder->reader.words > decoder->words_end)
        return false;
    size_t left = (size_t)(decoder->words_end - decoder->reader.words);
    if (left < LONGEST_READ && !decoder->words_are_copied) {
        decoder->reader.words = memcpy(decoder->last_words, decoder->reader.words, left);
        decoder->words_end = memset(decoder->last_words + left, 0, LONGEST_READ);
        decoder->words_are_copied = true;
    }
    return true;
}

/* The kernels take whole steps. For the end of a rung, the lanes that have nothing left to do get a state
 * that takes neither a word nor an escape, and then their own again. */
static void take_part_of_step(ladder_decoder *decoder, const rung *table, size_t count, uint8_t *levels) {
    size_t idle = 0;
    while (idle < RUNG_ESCAPE &&
           (table->frequencies[rung_place(idle, 0)] < 2 || table->levels[idle] == ESCAPED_LEVEL))
        idle++;
    if (idle == RUNG_ESCAPE) {
        hansa_ladder_kernels_scalar.decode_levels(&decoder->reader, table, hansa_no_scales, count, levels,
                                                  &decoder->side);
        return;
    }
    ladder_states *states = &decoder->reader.states;
    const ladder_states before = *states;
    size_t busy = count / 2;
    memset(states->low + busy, table->starts[rung_place(idle, 0)], LADDER_STEP - count);
    memset(states->high + busy, 255, LADDER_STEP - count);
    decoder->kernels->decode_levels(&decoder->reader, table, hansa_no_scales, LADDER_STEP, levels,
                                    &decoder->side);
    memcpy(states->low + busy, before.low + busy, LADDER_STEP - count);
    memcpy(states->high + busy, before.high + busy, LADDER_STEP - count);
}

static bool take_levels(ladder_decoder *decoder, const rung *table, const uint8_t *scales, size_t count,
                        uint8_t *levels) {
    if (!ready_words(decoder))
        return false;
    if (count < LADDER_STEP)
        take_part_of_step(decoder, table, count, levels);
    else
        decoder->kernels->decode_levels(&decoder->reader, table, scales, count, levels, &decoder->side);
    return decoder->reader.escapes <= decoder->escapes_end;
}

/* One level may be left, which made the count even. */
static bool escapes_are_spent(const ladder_decoder *decoder) {
    return decoder->escapes_end - decoder->reader.escapes <= 1;
}

static bool read_states(cursor *from, ladder_states *states) {
    const uint8_t *lows = cursor_take(from, sizeof states->low);
    if (!lows)
        return false;
    memcpy(states->low, lows, sizeof states->low);
    uint8_t packed[3 * LADDER_LANES] = {0};
    memcpy(packed, from->next, min_u64(from->left, sizeof packed));
    size_t bits = 0;
    for (size_t lane = 0; lane < LADDER_LANES; lane++) {
        uint32_t field = (uint32_t)load_le(packed + bits / 8, 4) >> bits % 8;
        uint32_t leading = 1U << field % 16;
        states->high[lane] = (uint16_t)(leading | (field >> 4 & (leading - 1)));
        bits += 4 + field % 16;
    }
    return cursor_take(from, divide_up(bits, 8));
}

/* Reads the rest of the tail, and decodes all rungs but the first. */
static hansa_status climb_to_first_rung(ladder_decoder *decoder, cursor *from, buffer *memory) {
    const scale_model *model = decoder->model;
    size_t counts[MAX_RUNGS + 1];
    size_t count = decoder->count;
    for (size_t i = 1; i <= model->rung_count; i++) {
        count = counts[i] = cursor_number(from, COUNT_BYTES);
        if (count > decoder->count || (count % 2 && i < model->rung_count))
            return refuse();
    }
    const uint8_t *last_levels = cursor_take(from, count);
    if (from->overrun || !read_states(from, &decoder->reader.states))
        return refuse();
    decoder->reader.words = from->next;
    decoder->words_end = from->next + from->left;

    size_t room = decoder->count + LONGEST_READ;
    TRY(hansa_buffer_reserve(memory, 2 * room));
    uint8_t *levels = memcpy(memory->data + model->rung_count % 2 * room, last_levels, count);
    for (size_t i = model->rung_count - 1;; i--) {
        decoder->reader.escapes = levels;
        decoder->escapes_end = levels + count;
        if (!i)
            return HANSA_OK;
        levels = memory->data + i % 2 * room;
        count = counts[i];
        for (size_t done = 0, part = 0; done < count; done += part) {
            part = min_u64(count - done, LADDER_BLOCK);
            part -= part > LADDER_STEP ? part % LADDER_STEP : 0;
            if (!take_levels(decoder, &model->rungs[i], hansa_no_scales, part, levels + done))
                return refuse();
        }
        if (!escapes_are_spent(decoder))
            return refuse();
    }
}

static bool take_block(ladder_decoder *decoder, size_t first_in_model, size_t count) {
    const scale_model *model = decoder->model;
    ladder_block *block = &decoder->block;
    hansa_scale_model_spread(model, first_in_model, count, block);
    if (!take_levels(decoder, model->rungs, block->scales, count, block->levels) || !ready_words(decoder))
        return false;
    if (model->shape.codes_signs)
        decoder->kernels->decode_signs(&decoder->reader, model->odds, count, block);
    return true;
}

static void join_block(ladder_decoder *decoder, size_t first, size_t count, uint8_t *restrict out) {
    head_shape shape = decoder->model->shape;
    const uint8_t *stripes = decoder->stripes + stripes_size(shape, decoder->rests, first);
    size_t size = stripes_size(shape, decoder->rests, count);
    _Alignas(CACHE_LINE) uint8_t spare[4 * LADDER_BLOCK];
    if (size && first + count == decoder->count) {
        stripes = memcpy(spare, stripes, size - REST_STRIPE_SIZE);
        memcpy(spare + size - REST_STRIPE_SIZE, decoder->reader.states.low, REST_STRIPE_SIZE);
    }
    bool merges = decoder->rests_are_part;
    decoder->loops->join(&decoder->block, stripes, count, shape, decoder->rests, merges ? spare : out);
    if (!merges)
        return;
    for (size_t i = 0; i < count * shape.width; i++)
        out[i] |= spare[i];
}

/* Applies the patches of the elements before `end`, which are the last that are left. False if one goes back
 * before `first`. */
static bool patch_block(ladder_decoder *decoder, size_t first, size_t end, uint8_t *out) {
    size_t width = decoder->model->shape.width;
    for (; decoder->patch_count; decoder->patch_count--) {
        const uint8_t *patch = decoder->patches + (decoder->patch_count - 1) * (COUNT_BYTES + width);
        size_t at = load_le(patch, COUNT_BYTES);
        if (at < first || at >= end)
            return at >= end;
        for (size_t byte = 0; byte < width; byte++)
            out[(at - first) * width + byte] ^= patch[COUNT_BYTES + byte];
    }
    return true;
}

/* Copies the ends of the staged block, and leaves its whole lines to the kernel that decodes the next. */
static void start_copy(ladder_decoder *decoder, uint8_t *to, size_t size) {
    size_t head = -(uintptr_t)to % CACHE_LINE;
    size_t tail = (size - head) % CACHE_LINE;
    memcpy(to, decoder->staged, head);
    memcpy(to + size - tail, decoder->staged + size - tail, tail);
    decoder->side = (side_work){.from = decoder->staged + head,
                                .to = to + head,
                                .end = to + size - tail,
                                .copy_per_step = size / (LADDER_BLOCK / LADDER_STEP)};
}

static bool decode_blocks(ladder_decoder *decoder, size_t first_in_model, uint8_t *out, bool past_cache,
                          const hash_kernels *hash, hash_state *state) {
    head_shape shape = decoder->model->shape;
    side_work *side = &decoder->side;
    for (size_t first = 0, count = 0; first < decoder->count; first += count) {
        count = min_u64(LADDER_BLOCK, decoder->count - first);
        size_t size = count * shape.width;
        uint8_t *place = out + first * shape.width;
        bool is_staged = past_cache && first + count < decoder->count;
        side->fetches[0] = fetch_in_block(decoder->stripes, stripes_size(shape, decoder->rests, first),
                                          stripes_size(shape, decoder->rests, count));
        size_t share = decoder->tail_size / divide_up(decoder->count, LADDER_BLOCK);
        side->fetches[1] =
            is_staged
                ? fetch_in_block(decoder->stripes, decoder->next_tail + first / LADDER_BLOCK * share, share)
                : fetch_in_block(place, 0, size);
        if (is_staged)
            __builtin_prefetch(place + size, 1);
        if (!take_block(decoder, first_in_model + first, count))
            return false;
        if (side->to != side->end)
            memcpy(side->to, side->from, (size_t)(side->end - side->to));
        side->to = side->end;
        uint8_t *elements = is_staged ? decoder->staged : place;
        join_block(decoder, first, count, elements);
        if (!patch_block(decoder, first, first + count, elements))
            return false;
        hash->add(state, elements, size);
        if (is_staged)
            start_copy(decoder, place, size);
    }
    return true;
}

static bool all_is_spent(const ladder_decoder *decoder, bool states_hold_data) {
    bool fits =
        decoder->reader.words == decoder->words_end && escapes_are_spent(decoder) && !decoder->patch_count;
    for (size_t lane = 0; lane < LADDER_LANES; lane++)
        fits &=
            (decoder->reader.states.high[lane] == 1) & (states_hold_data | !decoder->reader.states.low[lane]);
    return fits;
}

hansa_status hansa_ladder_decode(codec_workspace *space, scale_model *model, const coded_chunk *chunk,
                                 uint64_t offset, uint8_t *out, bool past_cache, uint64_t *hash) {
    TRY(hansa_scale_model_check_chunk(model, chunk, offset));
    size_t width = model->shape.width;
    size_t count = ladder_count(model->shape, chunk->size);
    size_t body_size = chunk->payload_size - chunk->tail_size;
    cursor from = {.next = chunk->payload + body_size, .left = chunk->tail_size};
    unsigned dropped = (unsigned)cursor_number(&from, 1);
    ladder_decoder decoder;
    decoder.model = model;
    decoder.kernels = ladder_kernels_for(hansa_isa_level());
    decoder.loops = ladder_loops_for(hansa_isa_level());
    decoder.count = count;
    decoder.rests_are_part = dropped == RESTS_IN_PART;
    decoder.rests = decoder.rests_are_part ? (rest_shape){false, bits_below_head(model->shape)}
                                           : (rest_shape){!model->shape.codes_signs, dropped};
    decoder.stripes = chunk->payload;
    decoder.next_tail = chunk->payload_size + body_size;
    decoder.tail_size = chunk->tail_size;
    decoder.words_are_copied = false;
    decoder.side = (side_work){0};
    if (!count || decoder.rests.dropped > bits_below_head(model->shape))
        return refuse();
    size_t stripes = stripes_size(model->shape, decoder.rests, count);
    if (body_size != (stripes ? stripes - REST_STRIPE_SIZE : 0))
        return FAIL(HANSA_ERROR_CORRUPT, "its sizes do not suit its codec");
    if (decoder.rests_are_part)
        TRY(hansa_part_read(space, &from, out, count * width));
    size_t held = states_hold_elements(model->shape) ? REST_STRIPE_SIZE : 0;
    size_t last_size = chunk->size - held - count * width;
    const uint8_t *last_elements = cursor_take(&from, last_size);
    decoder.patch_count = cursor_number(&from, COUNT_BYTES);
    decoder.patches = cursor_take(&from, decoder.patch_count * (COUNT_BYTES + width));
    TRY(climb_to_first_rung(&decoder, &from, &model->scratch[0]));

    hash_state state;
    space->hash->start(&state);
    bool fits = decode_blocks(&decoder, offset / width, out, past_cache && !decoder.rests_are_part,
                              space->hash, &state);
    if (past_cache)
        stream_fence();
    if (!fits)
        return refuse();
    memcpy(out + count * width, last_elements, last_size);
    memcpy(out + chunk->size - held, decoder.reader.states.low, held);
    space->hash->add(&state, out + count * width, last_size + held);
    *hash = space->hash->finish(&state);
    return all_is_spent(&decoder, stripes || held) ? HANSA_OK : refuse();
}
