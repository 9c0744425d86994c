#include "codec/planes.h"

#include "codec/scales.h"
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
    bool is_scaled;
    offset_walk walk;
    usual_decoder usual; /* or zeros */
    block_hash *hash;    /* or NULL */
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
        /* The kernels fetch what follows. */
        if (plane->bytes)
            fetch_lines(plane->bytes, min_u64(decoder->count, BLOCK_SIZE));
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

static bool has_usual_planes(const planes_decoder *decoder) {
    const plane_source *top = &decoder->planes[decoder->layout.width - 1];
    return decoder->planes[0].bytes && is_cascade(top) &&
           is_usual(decoder->layout, top->reader.first_tier, &top->reader.symbols);
}

static bool join_block(planes_decoder *decoder, size_t first, size_t count, uint8_t *out, side_copy copy) {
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
    kernels->join(blocks, count, decoder->layout, map, decoder->is_scaled ? &decoder->walk : NULL, out, copy);
    return true;
}

/* For a whole block that is not among the last bytes of the hash. */
static bool decode_block(planes_decoder *decoder, size_t block, uint8_t *out, side_copy copy) {
    size_t count = decoder->block_count;
    if (decoder->usual.raw) {
        decoder->space->kernels->decode_usual(&decoder->usual, count, out, copy);
        return true;
    }
    if (!join_block(decoder, block * count, count, out, copy))
        return false;
    if (decoder->hash)
        decoder->space->hash->add_blocks(decoder->hash, out, BLOCK_SIZE);
    return true;
}

/* For what follows `blocks` whole ones. */
static bool decode_end(planes_decoder *decoder, size_t blocks, uint8_t *out) {
    if (decoder->usual.raw) {
        decoder->planes[1].reader.packed = decoder->usual.packed;
        decoder->planes[1].reader.rest = decoder->usual.rest;
    }
    for (size_t first = blocks * decoder->block_count; first < decoder->count;
         first += decoder->block_count, out += BLOCK_SIZE)
        if (!join_block(decoder, first, min_u64(decoder->block_count, decoder->count - first), out, NO_COPY))
            return false;
    return true;
}

/* This and the next return where the end of the output can be read, or NULL if the planes are damaged. */
static const uint8_t *decode_in_place(planes_decoder *decoder, size_t blocks, uint8_t *out) {
    for (size_t block = 0; block < blocks; block++, out += BLOCK_SIZE)
        if (!decode_block(decoder, block, out, NO_COPY))
            return NULL;
    return decode_end(decoder, blocks, out) ? out : NULL;
}

/* Plain stores would have to read each line of the output first. Here blocks go to two stages in turn, and
 * each is streamed out while the next is decoded. Only whole aligned lines can be streamed, so the `skew`
 * bytes at a block's end move to just before the next block, and leave with it. */
static const uint8_t *decode_past_cache(planes_decoder *decoder, size_t blocks, uint8_t *out) {
    copy_kernel *copy_past_cache = decoder->space->kernels->copy_past_cache;
    size_t skew = (uintptr_t)out % CACHE_LINE;
    uint8_t *stage = decoder->stages + CACHE_LINE;
    side_copy copy = NO_COPY;
    for (size_t block = 0; block < blocks; block++) {
        if (!decode_block(decoder, block, stage, copy))
            return NULL;
        /* The first block's first line may begin before the output. */
        if (block)
            copy = (side_copy){stage - skew, out + block * BLOCK_SIZE - skew};
        else
            copy_past_cache(out, stage, BLOCK_SIZE - skew);
        uint8_t *next = decoder->stages + (block + 1) % 2 * STAGE_SIZE + CACHE_LINE;
        memcpy(next - CACHE_LINE, stage + BLOCK_SIZE - CACHE_LINE, CACHE_LINE);
        stage = next;
    }
    if (copy.to)
        copy_past_cache(copy.to, copy.from, BLOCK_SIZE);
    if (!decode_end(decoder, blocks, stage))
        return NULL;
    size_t sent = blocks * BLOCK_SIZE - skew;
    copy_past_cache(out + sent, stage - skew, decoder->count * decoder->layout.width - sent);
    return stage;
}

static hansa_status open_chunk(planes_decoder *decoder, const coded_chunk *chunk) {
    decoder->is_scaled = chunk->codec == CODEC_SCALED;
    decoder->walk = hansa_no_offsets();
    if (decoder->is_scaled) {
        /* About where the deeper tiers lie, which are needed next. */
        size_t deeper_size = decoder->body.left / 18;
        fetch_lines(decoder->body.next + decoder->body.left - deeper_size, deeper_size);
        TRY(hansa_scales_read(decoder->space, &decoder->tail, chunk->size / 2, &decoder->walk));
    }
    TRY(read_layout(decoder, chunk->size));
    if (decoder->is_scaled && decoder->layout.width != 2)
        return DAMAGED("it has scales for elements of %u bytes", decoder->layout.width);
    TRY(lay_out_memory(decoder));
    TRY(open_planes(decoder));
    if (decoder->hash && has_usual_planes(decoder)) {
        const cascade_reader *top = &decoder->planes[1].reader;
        decoder->usual = (usual_decoder){decoder->planes[0].bytes, top->packed,  top->rest, &top->symbols,
                                         &decoder->walk,           decoder->hash};
    }
    return HANSA_OK;
}

hansa_status hansa_planes_decode(codec_workspace *space, const coded_chunk *chunk, uint8_t *out,
                                 bool past_cache, uint64_t *hash) {
    size_t body_size = chunk->payload_size - chunk->tail_size;
    block_hash sums;
    planes_decoder decoder = {
        .space = space,
        .body = {.next = chunk->payload, .left = body_size},
        .tail = {.next = chunk->payload + body_size, .left = chunk->tail_size},
        .hash = hash ? &sums : NULL,
    };
    TRY(open_chunk(&decoder, chunk));
    if (hash)
        space->hash->start_blocks(&sums);

    size_t blocks = size_in_blocks(chunk->size, BLOCK_SIZE) / BLOCK_SIZE;
    past_cache &= blocks > 0;
    const uint8_t *end = (past_cache ? decode_past_cache : decode_in_place)(&decoder, blocks, out);
    if (past_cache)
        stream_fence();
    bool fits = end;
    for (size_t i = 0; i < decoder.layout.width; i++)
        fits &= !is_cascade(&decoder.planes[i]) || cascade_reader_is_spent(&decoder.planes[i].reader);
    if (fits && hash)
        *hash = space->hash->finish_blocks(&sums, end, chunk->size - blocks * BLOCK_SIZE);
    return fits ? HANSA_OK : DAMAGED("a plane's tiers do not fit together");
}
