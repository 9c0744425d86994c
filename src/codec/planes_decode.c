#include "codec/planes.h"

#include "core/error.h"
#include "simd/fence.h"

/* Bytes of output that are decoded, joined and hashed together while they are in the first-level cache. Twice
 * as many bunch the stores past the cache, which costs Zen 4 a tenth. */
enum { BLOCK_SIZE = 4096 };

/* The stages lie half a page out of step, because a load waits for a recent store that shares its page
 * offset. */
enum { STAGE_SIZE = BLOCK_SIZE + 2048 };

typedef struct plane_source {
    plane_mode mode;
    const uint8_t *bytes; /* the whole plane, where it is at hand; otherwise `block` has each block in turn */
    uint8_t *block;
    uint8_t *room;
    cascade_reader reader;
} plane_source;

typedef struct planes_decoder {
    codec_workspace *space;
    plane_layout layout;
    size_t count;
    size_t block_count;
    cursor body;
    cursor tail;
    plane_source *planes;
    uint8_t *scratch;
    uint8_t *stages;
    hash_state hash;
} planes_decoder;

#define DAMAGED(...) FAIL(HANSA_ERROR_CORRUPT, __VA_ARGS__)

static hansa_status read_layout(planes_decoder *decoder, size_t size) {
    unsigned width = (unsigned)cursor_number(&decoder->tail, 1);
    unsigned rotation = (unsigned)cursor_number(&decoder->tail, 1);
    bool valid_width = width == 1 || width == 2 || width == 4 || width == 8;
    if (!valid_width || size % width || rotation > (width == 1 ? 0U : 7U))
        return DAMAGED("it cannot hold elements of %u bytes rotated by %u", width, rotation);
    decoder->layout = (plane_layout){width, rotation};
    decoder->count = size / width;
    decoder->block_count = BLOCK_SIZE / width;
    return HANSA_OK;
}

static hansa_status lay_out_memory(planes_decoder *decoder) {
    size_t width = decoder->layout.width;
    size_t sources_room = round_up(width * sizeof(plane_source), CACHE_LINE);
    size_t plane_room = round_up(decoder->count + RANKS_SLACK, CACHE_LINE);
    TRY(hansa_buffer_reserve(&decoder->space->scratch,
                             sources_room + 2 * (size_t)STAGE_SIZE + BLOCK_SIZE + (width + 1) * plane_room));
    uint8_t *next = decoder->space->scratch.data;
    decoder->planes = (plane_source *)next;
    decoder->stages = next += sources_room;
    next += 2 * (size_t)STAGE_SIZE;
    for (size_t plane = 0; plane < width; plane++, next += decoder->block_count)
        decoder->planes[plane].block = next;
    for (size_t plane = 0; plane < width; plane++, next += plane_room)
        decoder->planes[plane].room = next;
    decoder->scratch = next;
    return HANSA_OK;
}

static hansa_status open_cascade(planes_decoder *decoder, plane_source *plane, unsigned contexts) {
    cascade code;
    if (!hansa_cascade_read_description(&decoder->tail, contexts, decoder->count, &code))
        return DAMAGED("a plane's tables are invalid");
    const uint8_t *packed = cursor_take(&decoder->body, cascade_size(&code));
    if (!packed || !hansa_cascade_open(decoder->space->kernels, &code, packed, plane->room, decoder->scratch,
                                       &plane->reader))
        return DAMAGED("a plane's tiers do not fit together");
    return HANSA_OK;
}

static hansa_status open_plane(planes_decoder *decoder, size_t index, plane_mode mode) {
    plane_source *plane = &decoder->planes[index];
    plane->mode = mode;
    plane->bytes = NULL;
    if (mode == PLANE_RAW) {
        plane->bytes = cursor_take(&decoder->body, decoder->count);
    } else if (mode == PLANE_CONSTANT) {
        memset(plane->block, (int)cursor_number(&decoder->tail, 1), decoder->block_count);
    } else if (mode == PLANE_CASCADE || (mode == PLANE_CASCADE_WITH_CONTEXT && index > 0)) {
        return open_cascade(decoder, plane, mode == PLANE_CASCADE ? 1 : 2);
    } else if (mode == PLANE_ZSTD) {
        size_t size = cursor_number(&decoder->tail, ZSTD_PLANE_SIZE_BYTES);
        const uint8_t *frame = cursor_take(&decoder->tail, size);
        plane->bytes = plane->room;
        if (frame)
            return hansa_zstd_decode(decoder->space, frame, size, plane->room, decoder->count);
    } else {
        return DAMAGED("plane %zu has the invalid mode %d", index, (int)mode);
    }
    return HANSA_OK;
}

static hansa_status open_planes(planes_decoder *decoder) {
    unsigned seen = 0;
    for (size_t i = 0; i < decoder->layout.width; i++) {
        size_t tag = cursor_number(&decoder->tail, 1);
        size_t index = tag >> 4;
        if (index >= decoder->layout.width || seen >> index & 1)
            return DAMAGED("its list of planes is invalid");
        seen |= 1U << index;
        TRY(open_plane(decoder, index, (plane_mode)(tag & 15)));
    }
    if (!cursor_is_spent(&decoder->body) || !cursor_is_spent(&decoder->tail))
        return DAMAGED("its planes do not add up to its size");
    return HANSA_OK;
}

static bool is_cascade(const plane_source *plane) {
    return plane->mode == PLANE_CASCADE || plane->mode == PLANE_CASCADE_WITH_CONTEXT;
}

static bool decode_block(planes_decoder *decoder, size_t first, size_t count, uint8_t *out, side_copy copy) {
    const codec_kernels *kernels = decoder->space->kernels;
    size_t width = decoder->layout.width;
    const uint8_t *blocks[MAX_PLANES];
    const byte_map *map = NULL;
    for (size_t i = 0; i < width; i++) {
        plane_source *plane = &decoder->planes[i];
        blocks[i] = plane->bytes ? plane->bytes + first : plane->block;
        map = is_cascade(plane) ? &plane->reader.symbols : NULL;
        if (map && !hansa_cascade_read(kernels, &plane->reader, count, plane->block))
            return false;
        if (map && i < width - 1)
            kernels->translate(map, plane->block, i ? blocks[i - 1] : NULL, count, plane->block);
    }
    kernels->join(blocks, count, decoder->layout, map, out, copy);
    decoder->space->hash->add(&decoder->hash, out, count * width);
    return true;
}

static bool decode_in_place(planes_decoder *decoder, size_t first, uint8_t *out) {
    for (; first < decoder->count; first += decoder->block_count)
        if (!decode_block(decoder, first, min_u64(decoder->block_count, decoder->count - first),
                          out + first * decoder->layout.width, NO_COPY))
            return false;
    return true;
}

/* Plain stores would have to read each line of the output first. Here whole blocks go to two stages in turn,
 * and each is streamed out while the next is decoded. Only whole aligned lines can be streamed, so the `skew`
 * bytes at a block's end move to just before the next block, and leave with it. */
static bool decode_past_cache(planes_decoder *decoder, uint8_t *out) {
    const codec_kernels *kernels = decoder->space->kernels;
    size_t blocks = decoder->count / decoder->block_count;
    size_t skew = (uintptr_t)out % CACHE_LINE;
    /* The first block's first line may begin before the output, so that block is written in the plain way. */
    if (!decode_block(decoder, 0, decoder->block_count, out, NO_COPY))
        return false;
    const uint8_t *previous = out;
    side_copy copy = NO_COPY;
    for (size_t block = 1; block < blocks; block++) {
        uint8_t *stage = decoder->stages + block % 2 * STAGE_SIZE + CACHE_LINE;
        memcpy(stage - CACHE_LINE, previous + BLOCK_SIZE - CACHE_LINE, CACHE_LINE);
        if (!decode_block(decoder, block * decoder->block_count, decoder->block_count, stage, copy))
            return false;
        copy = (side_copy){stage - skew, out + block * BLOCK_SIZE - skew};
        previous = stage;
    }
    kernels->copy_past_cache(copy.to, copy.from, BLOCK_SIZE + skew);
    return decode_in_place(decoder, blocks * decoder->block_count, out);
}

hansa_status hansa_planes_decode(codec_workspace *space, const coded_chunk *chunk, uint8_t *out,
                                 bool past_cache, uint64_t *hash) {
    size_t body_size = chunk->payload_size - chunk->tail_size;
    planes_decoder decoder = {
        .space = space,
        .body = {.next = chunk->payload, .left = body_size},
        .tail = {.next = chunk->payload + body_size, .left = chunk->tail_size},
    };
    TRY(read_layout(&decoder, chunk->size));
    TRY(lay_out_memory(&decoder));
    TRY(open_planes(&decoder));

    size_t width = decoder.layout.width;
    past_cache &= chunk->size >= 2 * (size_t)BLOCK_SIZE;
    space->hash->start(&decoder.hash);
    bool fits = past_cache ? decode_past_cache(&decoder, out) : decode_in_place(&decoder, 0, out);
    if (past_cache)
        stream_fence();
    for (size_t i = 0; i < width; i++)
        fits &= !is_cascade(&decoder.planes[i]) || cascade_reader_is_spent(&decoder.planes[i].reader);
    *hash = space->hash->finish(&decoder.hash);
    return fits ? HANSA_OK : DAMAGED("a plane's tiers do not fit together");
}
