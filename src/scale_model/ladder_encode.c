/* rANS is read in the opposite order to its writing. So this codes the blocks from the last to the first, and
 * then the later rungs, which the decoder needs first. */
#include "scale_model/model.h"

#include "codec/part.h"
#include "core/error.h"

#include <assert.h>

typedef struct ladder_encoder {
    ladder_states states;
    ladder_block block;
    ladder_shares shares;
    const scale_model *model;
    const ladder_kernels *kernels;
    const ladder_loops *loops;
    const uint8_t *data;
    size_t count; /* of the elements in whole steps */
    rest_shape rests;
    bool rests_are_part;
    /* These fill backwards. */
    uint8_t *words;
    uint8_t *escapes;
    buffer *patches;
    side_work side;
} ladder_encoder;

/* ---- Rests ---- */

enum { PROBE_RUNS = 64, PROBE_RUN = 8, PROBES = PROBE_RUNS * PROBE_RUN };

ALWAYS_INLINE uint32_t element_at(const ladder_encoder *encoder, size_t i) {
    size_t width = encoder->model->shape.width;
    return (uint32_t)WITH_FLOAT_WIDTH(width, load_le, encoder->data + i * width);
}

/* Whether some bits come in equal pairs a sixth more often than chance has it. */
static bool is_uneven(const uint32_t probes[PROBES], unsigned shift, unsigned bits) {
    uint16_t seen[256] = {0};
    size_t pairs = 0;
    for (size_t i = 0; i < PROBES; i++)
        pairs += seen[probes[i] >> shift & ((1U << bits) - 1)]++;
    return pairs << bits > PROBES * PROBES / 2 * 7 / 6;
}

/* Drops the low bits that are zero in nearly every element, as after a cast from a narrower type. Returns
 * whether the others look compressible, as those of pruned or dequantised weights do. */
static bool probe_rests(ladder_encoder *encoder) {
    head_shape shape = encoder->model->shape;
    unsigned below = bits_below_head(shape);
    uint32_t probes[PROBES];
    uint32_t once = 0;
    uint32_t twice = 1U << below;
    size_t stride = encoder->count / PROBE_RUNS;
    for (size_t run = 0; run < PROBE_RUNS; run++) {
        /* Even spacing would see the same few columns of every row. */
        size_t at =
            min_u64(run * stride + ((run * 40503 & 0xFFFF) * stride >> 16), encoder->count - PROBE_RUN);
        for (size_t i = 0; i < PROBE_RUN; i++)
            probes[run * PROBE_RUN + i] = element_at(encoder, at + i);
    }
    for (size_t i = 0; i < PROBES; i++) {
        uint32_t element = probes[i];
        probes[i] = (element & ((1U << below) - 1)) | element >> (8 * shape.width - 1) << below;
        twice |= once & probes[i];
        once |= probes[i];
    }
    encoder->rests = (rest_shape){!shape.codes_signs, (unsigned)__builtin_ctz(twice)};
    unsigned kept = below - encoder->rests.dropped + encoder->rests.has_sign;
    return is_uneven(probes, encoder->rests.dropped, (unsigned)min_u64(kept, 7)) ||
           (kept > 7 && is_uneven(probes, encoder->rests.dropped + kept - 7, 7));
}

/* Appends the elements without their heads as a part, if that is smaller than their stripes. */
static hansa_status try_part(codec_workspace *space, ladder_encoder *encoder, buffer *spare, buffer *fields) {
    head_shape shape = encoder->model->shape;
    size_t size = encoder->count * shape.width;
    uint32_t mask = ((1U << bits_below_head(shape)) - 1) | (uint32_t)!shape.codes_signs
                                                               << (8 * shape.width - 1);
    mask *= shape.width == 1 ? 0x01010101U : shape.width == 2 ? 0x00010001U : 1;
    TRY(hansa_buffer_reserve(spare, size));
    const uint8_t *restrict data = encoder->data;
    uint8_t *restrict rests = spare->data;
    for (size_t at = 0; at < size; at += 4)
        store_le(rests + at, (uint32_t)load_le(data + at, 4) & mask, 4);
    size_t before = fields->size;
    TRY(hansa_part_append_as(space, spare->data, size, (plane_layout){shape.width, shape.width > 1}, false,
                             fields));
    encoder->rests_are_part =
        fields->size - before + REST_STRIPE_SIZE < stripes_size(shape, encoder->rests, encoder->count);
    fields->size = encoder->rests_are_part ? fields->size : before;
    encoder->rests.dropped = encoder->rests_are_part ? 0 : encoder->rests.dropped;
    return HANSA_OK;
}

/* Notes what the levels and the rests leave out of LADDER_LANES elements, from the last to the first. */
ALWAYS_INLINE hansa_status add_patches_as(ladder_encoder *encoder, size_t first, size_t width) {
    head_shape shape = encoder->model->shape;
    uint32_t dropped = (1U << encoder->rests.dropped) - 1;
    uint32_t head_mask = ((1U << shape.head_bits) - 1) << bits_below_head(shape);
    uint8_t *levels = encoder->block.levels + first % LADDER_BLOCK;
    const uint8_t *elements = encoder->data + first * width;
    for (size_t i = LADDER_LANES; i-- > 0;) {
        uint32_t element = (uint32_t)load_le(elements + i * width, width);
        /* A level beyond reach has been clamped. */
        bool has_level = (uint8_t)(levels[i] + 1) > 1;
        if (has_level && !(element & dropped))
            continue;
        levels[i] = has_level ? levels[i] : ZERO_LEVEL;
        uint64_t lost = element & (has_level ? dropped : dropped | head_mask);
        if (lost)
            TRY(hansa_append_number(encoder->patches, (first + i) | lost << 8 * COUNT_BYTES,
                                    COUNT_BYTES + width));
    }
    return HANSA_OK;
}

static hansa_status add_patches(ladder_encoder *encoder, size_t first, uint32_t losses) {
    while (losses) {
        size_t run = bit_length(losses) - 1;
        losses ^= 1U << run;
        TRY(WITH_FLOAT_WIDTH(encoder->model->shape.width, add_patches_as, encoder,
                             first + run * LADDER_LANES));
    }
    return HANSA_OK;
}

/* ---- Levels and signs ---- */

/* A symbol with no share of a table is coded as the escape. */
static rung ready_to_encode(rung table) {
    for (size_t place = 0; place < sizeof table.starts; place++) {
        size_t own = table.frequencies[place] ? place : rung_place(RUNG_ESCAPE, place % QUARTERS);
        table.starts[place] = table.starts[own];
        table.frequencies[place] = table.frequencies[own];
    }
    return table;
}

static void put_levels(ladder_encoder *encoder, const ladder_kernels *kernels, const rung *table,
                       const uint8_t *keys, uint8_t origin, const uint8_t *levels, const uint8_t *scales,
                       size_t count) {
    uint8_t escapes[LADDER_BLOCK + LADDER_SLACK];
    ladder_shares *shares = &encoder->shares;
    size_t escaped = kernels->share_levels(table, keys, origin, levels, scales, count, shares->starts,
                                           shares->frequencies, escapes);
    encoder->escapes = memcpy(encoder->escapes - escaped, escapes, escaped);
    encoder->words = kernels->encode(shares->starts, shares->frequencies, count, &encoder->states,
                                     encoder->words, &encoder->side);
}

/* `stripes` is NULL if there are to be none. Stops once the patches take `limit` bytes. */
static hansa_status put_blocks(ladder_encoder *encoder, size_t first_in_model, uint8_t *stripes,
                               size_t limit) {
    const scale_model *model = encoder->model;
    head_shape shape = model->shape;
    ladder_block *block = &encoder->block;
    ladder_shares *shares = &encoder->shares;
    rung table = ready_to_encode(model->rungs[0]);
    uint8_t unused[4 * LADDER_BLOCK];
    for (size_t end = encoder->count, first = 0; end && encoder->patches->size < limit; end = first) {
        first = (end - 1) / LADDER_BLOCK * LADDER_BLOCK;
        size_t count = end - first;
        hansa_scale_model_spread(model, first_in_model + first, count, block);
        TRY(add_patches(
            encoder, first,
            encoder->loops->split(encoder->data + first * shape.width, count, shape, encoder->rests, block,
                                  stripes ? stripes + stripes_size(shape, encoder->rests, first) : unused)));
        if (end == encoder->count && stripes)
            memcpy(encoder->states.low, stripes + stripes_size(shape, encoder->rests, end) - REST_STRIPE_SIZE,
                   REST_STRIPE_SIZE);
        if (shape.codes_signs) {
            encoder->kernels->share_signs(model->odds, block, count, shares);
            encoder->words = encoder->kernels->encode(shares->starts, shares->frequencies, count,
                                                      &encoder->states, encoder->words, &(side_work){0});
        }
        size_t earlier = first - LADDER_BLOCK;
        encoder->side =
            !first ? (side_work){0}
                   : (side_work){
                         .fetches = {fetch_in_block(encoder->data, earlier * shape.width,
                                                    LADDER_BLOCK * (size_t)shape.width),
                                     fetch_in_block(
                                         stripes, stripes_size(shape, encoder->rests, earlier),
                                         stripes ? stripes_size(shape, encoder->rests, LADDER_BLOCK) : 0)}};
        /* The first rung's levels follow one another. */
        put_levels(encoder, encoder->kernels, &table, block->levels, table.levels[0], block->levels,
                   block->scales, count);
    }
    return HANSA_OK;
}

static void put_later_rung(ladder_encoder *encoder, const rung *stored, const uint8_t *levels, size_t count) {
    rung table = ready_to_encode(*stored);
    uint8_t *symbols = encoder->block.levels;
    for (size_t end = count, first = 0; end; end = first) {
        size_t odd = end % LADDER_STEP;
        first = odd ? end - odd : end - min_u64(end, LADDER_BLOCK);
        encoder->loops->find(&table, levels + first, end - first, symbols);
        put_levels(encoder, odd ? &hansa_ladder_kernels_scalar : encoder->kernels, &table, symbols, 0,
                   levels + first, hansa_no_scales, end - first);
    }
}

/* Each rung's levels end at one of `ends`, and the next's at the other. Appends their counts, and the levels
 * that no rung has. */
static hansa_status put_later_rungs(ladder_encoder *encoder, uint8_t *const ends[2], buffer *fields) {
    const scale_model *model = encoder->model;
    for (size_t i = 1;; i++) {
        uint8_t *levels = encoder->escapes;
        size_t count = (size_t)(ends[(i - 1) % 2] - levels);
        if (count % 2 && i < model->rung_count)
            levels[count++] = model->rungs[i].levels[0];
        TRY(hansa_append_number(fields, count, COUNT_BYTES));
        if (i == model->rung_count)
            return hansa_buffer_append(fields, levels, count);
        encoder->escapes = ends[i % 2];
        put_later_rung(encoder, &model->rungs[i], levels, count);
    }
}

/* A state is as likely to have any length as another, so its high half is stored as a length and the bits
 * below the leading one. */
static hansa_status append_states(const ladder_states *states, buffer *fields) {
    uint8_t packed[3 * LADDER_LANES] = {0};
    size_t size = 0;
    uint64_t waiting = 0;
    unsigned bits = 0;
    for (size_t lane = 0; lane < LADDER_LANES; lane++) {
        unsigned length = bit_length(states->high[lane] / 2U);
        waiting |= (uint64_t)((states->high[lane] ^ 1U << length) << 4 | length) << bits;
        bits += 4 + length;
        store_le(packed + size, waiting, 4);
        size += bits / 8;
        waiting >>= bits / 8 * 8;
        bits %= 8;
    }
    TRY(hansa_buffer_append(fields, states->low, sizeof states->low));
    return hansa_buffer_append(fields, packed, size + (bits != 0));
}

hansa_status hansa_ladder_encode(codec_workspace *space, scale_model *model, const uint8_t *data,
                                 size_t offset, uint8_t *room, size_t limit, coded_chunk *chunk) {
    size_t width = model->shape.width;
    assert(chunk->size % width == 0 && offset % width == 0 && model->rung_count);
    size_t count = ladder_count(model->shape, chunk->size);
    if (!count)
        return HANSA_OK;
    hansa_workspace_choose_kernels(space);
    ladder_encoder encoder = {.model = model,
                              .kernels = ladder_kernels_for(hansa_isa_level()),
                              .loops = ladder_loops_for(hansa_isa_level()),
                              .data = data,
                              .count = count,
                              .patches = &model->scratch[2]};
    buffer *memory = &model->scratch[0];
    buffer *fields = &model->scratch[1];
    fields->size = encoder.patches->size = 0;
    TRY(hansa_append_number(fields, RESTS_IN_PART, 1));
    if (probe_rests(&encoder))
        TRY(try_part(space, &encoder, memory, fields));
    if (!encoder.rests_are_part)
        fields->data[0] = (uint8_t)encoder.rests.dropped;
    size_t stripes = encoder.rests_are_part ? 0 : stripes_size(model->shape, encoder.rests, count);
    if (stripes + fields->size >= limit)
        return HANSA_OK;

    /* A symbol takes at most a byte of words, and an element has one for its sign and one in each rung. */
    size_t words_room = LADDER_SLACK + (model->rung_count + 1) * count;
    TRY(hansa_buffer_reserve(memory, words_room + 2 * (count + 1)));
    uint8_t *const words_end = encoder.words = memory->data + words_room;
    uint8_t *const ends[2] = {words_end + count, words_end + 2 * count + 1};
    encoder.escapes = ends[0];
    /* The states start with the last stripe in them, or the last elements. Left empty, they would waste as
     * much. */
    size_t held = states_hold_elements(model->shape) ? REST_STRIPE_SIZE : 0;
    memcpy(encoder.states.low, data + chunk->size - held, held);
    for (size_t lane = 0; lane < LADDER_LANES; lane++)
        encoder.states.high[lane] = 1;
    TRY(put_blocks(&encoder, offset / width, stripes ? room : NULL, limit));
    if (encoder.patches->size >= limit)
        return HANSA_OK;
    TRY(hansa_buffer_append(fields, data + count * width, chunk->size - held - count * width));
    TRY(hansa_append_number(fields, encoder.patches->size / (COUNT_BYTES + width), COUNT_BYTES));
    TRY(hansa_buffer_append(fields, encoder.patches->data, encoder.patches->size));
    TRY(put_later_rungs(&encoder, ends, fields));
    TRY(append_states(&encoder.states, fields));

    size_t body_size = stripes ? stripes - REST_STRIPE_SIZE : 0;
    size_t tail_size = fields->size + (size_t)(words_end - encoder.words);
    if (body_size + tail_size >= limit)
        return HANSA_OK;
    memcpy(room + body_size, fields->data, fields->size);
    memcpy(room + body_size + fields->size, encoder.words, tail_size - fields->size);
    *chunk = (coded_chunk){CODEC_LADDER, chunk->size, chunk->hash, room, body_size + tail_size, tail_size};
    return HANSA_OK;
}
