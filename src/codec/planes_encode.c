#include "codec/planes.h"

#include "codec/sample.h"
#include "core/error.h"

#include <assert.h>

typedef struct plane_job {
    bool is_raw;
    bool repeats;
    cascade_plan plan;
} plane_job;

typedef struct planes_encoder {
    codec_workspace *space;
    plane_layout layout;
    size_t count;
    plane_job *jobs;
    uint8_t *planes[MAX_PLANES]; /* in the payload if raw, else in the plane's room */
    uint8_t *plane_rooms[MAX_PLANES];
    uint8_t *ranks[2];
    uint8_t *sample_room;
    uint8_t *sample_planes[MAX_PLANES];
    uint8_t *body_end;
    uint8_t *tail;
    uint8_t *tail_end;
} planes_encoder;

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

static void plan_plane(planes_encoder *encoder, size_t plane, size_t sampled, bool counting) {
    plane_job *job = &encoder->jobs[plane];
    const uint8_t *sample = encoder->sample_planes[plane];
    job->repeats = counting && hansa_sample_repeats(sample, sampled,
                                                    (repeat_probe){1, 8, 8, encoder->count / sampled, 8});
    job->is_raw = !job->repeats && hansa_sample_is_noise(sample, sampled);
    if (job->is_raw)
        return;
    /* Counting one value over and over is slow, and tells nothing more. */
    if (memcmp(sample, sample + 1, sampled - 1) == 0)
        sampled = 1;
    plane_histogram histogram;
    hansa_sample_count(sample, plane ? encoder->sample_planes[plane - 1] : NULL, sampled, &histogram);
    hansa_cascade_plan(&histogram, encoder->count, &job->plan);
    /* A raw plane decodes for free, so coding must save more than a sample's noise could promise. */
    job->is_raw = !job->repeats && job->plan.expected_size >= encoder->count - encoder->count / 64;
}

static void plan_planes(planes_encoder *encoder, const uint8_t *data, size_t size, bool counting,
                        bool *repeats) {
    size_t width = encoder->layout.width;
    size_t sample_size = sample_size_for(size, width);
    const uint8_t *sample = hansa_sample_take(data, size, sample_size, encoder->sample_room);
    encoder->space->kernels->split(sample, sample_size / width, encoder->layout, NULL,
                                   encoder->sample_planes);
    for (size_t plane = 0; plane < width; plane++)
        plan_plane(encoder, plane, sample_size / width, counting && width > 1);
    /* zstd codes single bytes about as well as we do, so any matches put it ahead. It mixes the bytes of
     * wider elements, and needs a tenth of them matched to make up for that. */
    repeat_probe probe = {width, 8, width == 1 ? 8 : 32, size / sample_size, width == 1 ? 64 : 10};
    if (repeats)
        *repeats = hansa_sample_repeats(sample, sample_size, probe);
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
 * block by block as the data comes in, while the next block is being fetched. */
static bool top_plane_can_lead(const planes_encoder *encoder) {
    const plane_job *job = &encoder->jobs[encoder->layout.width - 1];
    return !job->is_raw && !job->repeats && !job->plan.is_lopsided && job->plan.code.tier_count > 1 &&
           encoder->count >= GROUP_DIGITS;
}

/* Returns the hash. If the top plane leads, its first tier goes to the end of the body, and *escapes of its
 * ranks to ranks[1]. */
static uint64_t split_and_hash(const planes_encoder *encoder, const uint8_t *data, bool leads,
                               size_t *escapes) {
    const codec_kernels *kernels = encoder->space->kernels;
    const hash_kernels *hash = encoder->space->hash;
    size_t width = encoder->layout.width;
    size_t top = width - 1;
    const cascade_plan *plan = &encoder->jobs[top].plan;
    size_t block_count = kernels->encoding_block_size >> __builtin_ctz(encoder->layout.width);
    hash_state state;
    hash->start(&state);
    for (size_t first = 0; first < encoder->count; first += block_count) {
        const uint8_t *block = data + first * width;
        size_t count = min_u64(block_count, encoder->count - first);
        uint8_t *planes[MAX_PLANES];
        for (size_t plane = 0; plane < width; plane++)
            planes[plane] = encoder->planes[plane] + (leads && plane == top ? 0 : first);
        hash->add(&state, block, count * width);
        kernels->split(block, count, encoder->layout, leads ? &plan->ranks : NULL, planes);
        if (!leads)
            continue;
        tier step = plan->code.tiers[0];
        *escapes += hansa_cascade_encode_tier(
            kernels, planes[top], count, step, encoder->body_end + tier_size(first, step.bits),
            encoder->ranks[1] + *escapes,
            (side_fetch){block + count * width, width * GROUP_DIGITS / CACHE_LINE});
    }
    return hash->finish(&state);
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
static bool start_payload(planes_encoder *encoder, const uint8_t *data, bool leads, uint8_t *room,
                          uint64_t *hash) {
    encoder->body_end = room;
    encoder->tail_end = encoder->tail;
    *encoder->tail_end++ = (uint8_t)encoder->layout.width;
    *encoder->tail_end++ = (uint8_t)encoder->layout.rotation;
    for (size_t plane = 0; plane < encoder->layout.width; plane++)
        encoder->planes[plane] =
            encoder->jobs[plane].is_raw ? add_raw_plane(encoder, plane) : encoder->plane_rooms[plane];
    size_t escapes = 0;
    *hash = split_and_hash(encoder, data, leads, &escapes);
    return !leads || add_cascade(encoder, encoder->layout.width - 1, 1, escapes);
}

hansa_status hansa_planes_encode(codec_workspace *space, const uint8_t *data, size_t size,
                                 plane_layout layout, bool counting, uint8_t *room, coded_chunk *chunk,
                                 bool *repeats) {
    assert(is_word_width(layout.width) && layout.rotation < 8);
    assert(size > 0 && size % layout.width == 0);
    planes_encoder encoder = {.space = space, .layout = layout, .count = size / layout.width};
    TRY(lay_out_memory(&encoder));
    plan_planes(&encoder, data, size, counting, repeats);

    uint64_t hash = 0;
    bool leads = top_plane_can_lead(&encoder);
    if (!start_payload(&encoder, data, leads, room, &hash)) {
        leads = false;
        encoder.jobs[layout.width - 1].is_raw = true;
        start_payload(&encoder, data, leads, room, &hash);
    }
    for (size_t plane = 0; plane < layout.width - leads; plane++)
        if (!encoder.jobs[plane].is_raw)
            TRY(add_coded_plane(&encoder, plane));

    size_t tail_size = (size_t)(encoder.tail_end - encoder.tail);
    memcpy(encoder.body_end, encoder.tail, tail_size);
    *chunk = (coded_chunk){CODEC_PLANES, size, hash, room, (size_t)(encoder.body_end - room) + tail_size,
                           tail_size};
    if (repeats && !*repeats)
        *repeats = repeats_nearby(data, size, layout.width, chunk->payload_size);
    return HANSA_OK;
}
