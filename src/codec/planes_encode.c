#include "codec/planes_encoder.h"

#include "codec/sample.h"
#include "core/error.h"

#include <assert.h>

/* Bytes that are hashed, split and coded together, in the first-level cache. */
enum { BLOCK_SIZE = 4096 };

static hansa_status lay_out_memory(planes_encoder *encoder) {
    size_t width = encoder->layout.width;
    size_t jobs_room = round_up(width * sizeof(plane_job), CACHE_LINE);
    size_t plane_room = round_up(encoder->count + RANKS_SLACK, CACHE_LINE);
    /* No plane's coded form is larger than its raw form and its tag. */
    size_t tail_room = width * encoder->count + PAYLOAD_SLACK + MAX_CASCADE_DESCRIPTION;
    TRY(hansa_buffer_reserve(&encoder->space->scratch,
                             jobs_room + 2 * (size_t)MAX_SAMPLE_SIZE + (width + 2) * plane_room + tail_room));
    uint8_t *next = encoder->space->scratch.data;
    encoder->jobs = (plane_job *)next;
    encoder->sample_room = next += jobs_room;
    next += MAX_SAMPLE_SIZE;
    for (size_t plane = 0; plane < width; plane++, next += MAX_SAMPLE_SIZE / width)
        encoder->sample_planes[plane] = next;
    for (size_t i = 0; i < 2; i++, next += plane_room)
        encoder->ranks[i] = next;
    for (size_t plane = 0; plane < width; plane++, next += plane_room)
        encoder->plane_rooms[plane] = next;
    encoder->tail = next;
    return HANSA_OK;
}

/* The sample's runs lie too far apart to show repeats within a row, as in rotary tables and dequantised
 * weights. Short words are used only where they hold enough information not to repeat by chance. */
static bool repeats_nearby(const uint8_t *data, size_t size, size_t width, size_t payload_size) {
    enum { WINDOW = 1024 };
    size_t word_size = payload_size >= size / 2 && width < 8 ? 4 : 8;
    size_t window = min_u64(size, WINDOW);
    const uint8_t *middle = data + (size - window) / 16 * 8;
    return hansa_sample_repeats(middle, window, (repeat_probe){width, word_size, word_size, 1, 10});
}

static uint8_t plane_tag(size_t plane, plane_mode mode) {
    return (uint8_t)(plane << 4 | mode);
}

/* Returns where the plane's bytes go. */
static uint8_t *add_raw_plane(planes_encoder *encoder, size_t plane) {
    *encoder->tail_end++ = plane_tag(plane, PLANE_RAW);
    encoder->body_end += encoder->count;
    return encoder->body_end - encoder->count;
}

/* The usual case of a top plane that needs nothing but a cascade. It then "leads": its first tier is coded
 * block by block as the data is split. */
static bool top_plane_can_lead(const planes_encoder *encoder) {
    const plane_job *job = &encoder->jobs[encoder->layout.width - 1];
    return !job->is_raw && !job->repeats && !job->plan.is_lopsided && job->plan.code.tier_count > 1 &&
           encoder->count >= GROUP_DIGITS;
}

/* The bytes that are hashed in blocks, on the way. */
static size_t hashed_on_the_way(const planes_encoder *encoder) {
    return size_in_blocks(encoder->count * encoder->layout.width, BLOCK_SIZE);
}

/* If the planes are the usual ones, codes as many elements as that kernel can, and returns their number. */
static size_t split_usual_planes(const planes_encoder *encoder, const uint8_t *data, offset_walk *walk,
                                 size_t *escapes) {
    const cascade_plan *plan = &encoder->jobs[encoder->layout.width - 1].plan;
    if (!encoder->hash || !is_usual(encoder->layout, plan->code.tiers[0], &plan->ranks))
        return 0;
    usual_encoder usual = {
        encoder->planes[0], encoder->body_end,         encoder->ranks[1], &plan->ranks, walk,
        encoder->hash,      encoder->space->next_chunk};
    size_t count = hashed_on_the_way(encoder) / 2;
    encoder->space->kernels->encode_usual(&usual, data, count);
    *escapes = (size_t)(usual.rest - encoder->ranks[1]);
    return count;
}

/* If the top plane leads, its first tier goes to the end of the body. Returns how many of its ranks escaped,
 * to ranks[1]. */
static size_t split_planes(const planes_encoder *encoder, const uint8_t *data, bool leads) {
    codec_workspace *space = encoder->space;
    size_t width = encoder->layout.width;
    size_t top = width - 1;
    const cascade_plan *plan = &encoder->jobs[top].plan;
    size_t block_count = BLOCK_SIZE >> __builtin_ctz(encoder->layout.width);
    offset_walk walk = encoder->scales.stored_size ? encoder->scales.walk : hansa_no_offsets();
    size_t ahead = encoder->hash && space->next_chunk ? space->next_chunk : BLOCK_SIZE;
    size_t escapes = 0;
    if (encoder->hash)
        space->hash->start_blocks(encoder->hash);
    for (size_t first = leads ? split_usual_planes(encoder, data, &walk, &escapes) : 0;
         first < encoder->count; first += block_count) {
        size_t count = min_u64(block_count, encoder->count - first);
        uint8_t *planes[MAX_PLANES];
        for (size_t plane = 0; plane < width; plane++)
            planes[plane] = encoder->planes[plane] + (leads && plane == top ? 0 : first);
        if (encoder->hash && first * width < hashed_on_the_way(encoder))
            space->hash->add_blocks(encoder->hash, data + first * width, BLOCK_SIZE);
        space->kernels->split(data + first * width, count, encoder->layout, leads ? &plan->ranks : NULL,
                              encoder->scales.stored_size ? &walk : NULL, planes);
        if (!leads)
            continue;
        tier step = plan->code.tiers[0];
        escapes += hansa_cascade_encode_tier(
            space->kernels, planes[top], count, step, encoder->body_end + tier_size(first, step.bits),
            encoder->ranks[1] + escapes,
            (side_fetch){data + first * width + ahead, width * GROUP_DIGITS / CACHE_LINE});
    }
    return escapes;
}

/* Replaces what was added for the plane since `body` and `tail` if a zstd frame is smaller. */
static hansa_status try_zstd_plane(planes_encoder *encoder, size_t plane, uint8_t *body, uint8_t *tail) {
    enum { OVERHEAD = 1 + ZSTD_PLANE_SIZE_BYTES };
    size_t present = (size_t)(encoder->body_end - body) + (size_t)(encoder->tail_end - tail);
    size_t size = 0;
    if (present > OVERHEAD)
        TRY(hansa_zstd_encode(encoder->space, encoder->planes[plane], encoder->count, encoder->ranks[0],
                              present - OVERHEAD - 1, &size));
    if (size) {
        *tail++ = plane_tag(plane, PLANE_ZSTD);
        tail = store_le(tail, size, ZSTD_PLANE_SIZE_BYTES);
        memcpy(tail, encoder->ranks[0], size);
        encoder->tail_end = tail + size;
        encoder->body_end = body;
    }
    return HANSA_OK;
}

/* Codes the tiers from `first` on, for the `count` ranks that reach it. False, with nothing added, if the
 * cascade is no smaller than the plane. */
static bool add_cascade(planes_encoder *encoder, size_t plane, unsigned first, size_t count) {
    cascade_plan *plan = &encoder->jobs[plane].plan;
    size_t done = first ? tier_size(encoder->count, plan->code.tiers[0].bits) : 0;
    plan->code.counts[0] = (uint32_t)encoder->count;
    if (!hansa_cascade_encode(encoder->space->kernels, &plan->code, first, count, encoder->ranks,
                              encoder->body_end + done, encoder->count - done))
        return false;
    size_t size = cascade_size(&plan->code);
    uint8_t *description = encoder->tail_end + 1;
    uint8_t *end = hansa_cascade_write_description(&plan->code, description);
    if (size + (size_t)(end - description) >= encoder->count)
        return false;
    *encoder->tail_end =
        plane_tag(plane, plan->code.contexts == 2 ? PLANE_CASCADE_WITH_CONTEXT : PLANE_CASCADE);
    encoder->tail_end = end;
    encoder->body_end += size;
    return true;
}

static hansa_status add_coded_plane(planes_encoder *encoder, size_t plane) {
    const plane_job *job = &encoder->jobs[plane];
    const uint8_t *bytes = encoder->planes[plane];
    if (memcmp(bytes, bytes + 1, encoder->count - 1) == 0) {
        *encoder->tail_end++ = plane_tag(plane, PLANE_CONSTANT);
        *encoder->tail_end++ = bytes[0];
        return HANSA_OK;
    }
    uint8_t *body = encoder->body_end;
    uint8_t *tail = encoder->tail_end;
    encoder->space->kernels->translate(&job->plan.ranks, bytes, plane ? encoder->planes[plane - 1] : NULL,
                                       encoder->count, encoder->ranks[0]);
    if (!add_cascade(encoder, plane, 0, encoder->count))
        memcpy(add_raw_plane(encoder, plane), bytes, encoder->count);
    bool wasteful = job->plan.is_lopsided && encoder->body_end != body;
    return job->repeats || wasteful ? try_zstd_plane(encoder, plane, body, tail) : HANSA_OK;
}

/* Starts the payload with the raw planes, which are split straight into their places, and the top plane if it
 * leads. False if that plane's cascade did not pay after all. */
static bool start_payload(planes_encoder *encoder, const uint8_t *data, bool leads, uint8_t *room) {
    encoder->body_end = room;
    encoder->tail_end = encoder->tail;
    *encoder->tail_end++ = (uint8_t)encoder->layout.width;
    *encoder->tail_end++ = (uint8_t)encoder->layout.rotation;
    for (size_t plane = 0; plane < encoder->layout.width; plane++)
        encoder->planes[plane] =
            encoder->jobs[plane].is_raw ? add_raw_plane(encoder, plane) : encoder->plane_rooms[plane];
    size_t escapes = split_planes(encoder, data, leads);
    return !leads || add_cascade(encoder, encoder->layout.width - 1, 1, escapes);
}

static hansa_status code_planes(planes_encoder *encoder, const uint8_t *data, uint8_t *room) {
    size_t width = encoder->layout.width;
    bool leads = top_plane_can_lead(encoder);
    if (!start_payload(encoder, data, leads, room)) {
        leads = false;
        encoder->jobs[width - 1].is_raw = true;
        start_payload(encoder, data, leads, room);
    }
    for (size_t plane = 0; plane < width - leads; plane++)
        if (!encoder->jobs[plane].is_raw)
            TRY(add_coded_plane(encoder, plane));
    return HANSA_OK;
}

hansa_status hansa_planes_encode(codec_workspace *space, const uint8_t *data, size_t size, plane_hints hints,
                                 uint8_t *room, coded_chunk *chunk, bool *repeats) {
    plane_layout layout = hints.layout;
    assert(is_word_width(layout.width) && layout.rotation < 8 && (!hints.may_scale || layout.width == 2));
    assert(size > 0 && size % layout.width == 0);
    block_hash hash;
    planes_encoder encoder = {
        .space = space, .layout = layout, .count = size / layout.width, .hash = repeats ? &hash : NULL};
    TRY(lay_out_memory(&encoder));
    TRY(hansa_planes_plan(&encoder, data, size, hints, repeats));
    TRY(code_planes(&encoder, data, room));
    const chunk_scales *scales = &encoder.scales;
    /* The room has no slack for the scales of a chunk that does not shrink. */
    if (scales->stored_size &&
        (size_t)(encoder.body_end - room + (encoder.tail_end - encoder.tail)) + scales->stored_size >= size) {
        encoder.scales.stored_size = 0;
        encoder.jobs[1].is_raw = true;
        TRY(code_planes(&encoder, data, room));
    }

    size_t body_size = (size_t)(encoder.body_end - room);
    size_t tail_size = scales->stored_size + (size_t)(encoder.tail_end - encoder.tail);
    if (scales->stored_size)
        memcpy(encoder.body_end, scales->stored, scales->stored_size);
    memcpy(encoder.body_end + scales->stored_size, encoder.tail, tail_size - scales->stored_size);
    *chunk = (coded_chunk){
        scales->stored_size ? CODEC_SCALED : CODEC_PLANES, size, 0, room, body_size + tail_size, tail_size};
    if (!repeats)
        return HANSA_OK;
    chunk->hash = space->hash->finish_blocks(&hash, data + hash.size, size - hash.size);
    *repeats = *repeats || repeats_nearby(data, size, layout.width, chunk->payload_size);
    return HANSA_OK;
}
