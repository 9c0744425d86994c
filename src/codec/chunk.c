#include "codec/chunk.h"

#include "codec/planes.h"
#include "core/dtype.h"
#include "core/error.h"

#include <assert.h>

plane_layout hansa_layout_of(hansa_dtype dtype, size_t size) {
    const dtype_info *type = hansa_dtype_info(dtype);
    unsigned width = type->bits / (type->kind == KIND_COMPLEX ? 16U : 8U);
    if (width < 2 || type->kind == KIND_OPAQUE || size % width)
        return (plane_layout){1, 0};
    unsigned exponent_bits = type->exponent_bits;
    return (plane_layout){width, exponent_bits > 8 ? exponent_bits - 7 : exponent_bits ? 1 : 0};
}

bool hansa_chunk_is_constant(const uint8_t *data, size_t size, size_t width) {
    return memcmp(data, data + width, size - width) == 0;
}

/* Takes zstd's frame if it is smaller than the chunk's present payload. */
static hansa_status try_zstd(codec_workspace *space, const uint8_t *data, coded_chunk *chunk) {
    size_t size = 0;
    TRY(hansa_buffer_reserve(&space->zstd_frame, chunk->size));
    TRY(hansa_zstd_encode(space, data, chunk->size, space->zstd_frame.data, chunk->payload_size - 1, &size));
    if (size)
        *chunk = (coded_chunk){CODEC_ZSTD, chunk->size, chunk->hash, space->zstd_frame.data, size, size};
    return HANSA_OK;
}

hansa_status hansa_chunk_encode(codec_workspace *space, const uint8_t *data, size_t size, hansa_dtype dtype,
                                row_grid grid, uint8_t *room, coded_chunk *chunk) {
    assert(size && hansa_dtype_info(dtype));
    hansa_workspace_choose_kernels(space);
    const dtype_info *type = hansa_dtype_info(dtype);
    plane_layout layout = hansa_layout_of(dtype, size);
    bool constant = hansa_chunk_is_constant(data, size, layout.width);
    if (constant || type->kind == KIND_OPAQUE) {
        uint64_t hash = space->hash->hash(data, size, 0);
        *chunk = constant ? (coded_chunk){CODEC_CONSTANT, size, hash, data, layout.width, 0}
                          : (coded_chunk){CODEC_STORED, size, hash, data, size, 0};
        return constant ? HANSA_OK : try_zstd(space, data, chunk);
    }

    bool repeats = false;
    plane_hints hints = {layout, !type->exponent_bits, dtype == HANSA_BFLOAT16 && layout.width == 2, grid};
    TRY(hansa_planes_encode(space, data, size, hints, room, chunk, &repeats));
    if (chunk->payload_size >= size)
        *chunk = (coded_chunk){CODEC_STORED, size, chunk->hash, data, size, 0};
    return repeats ? try_zstd(space, data, chunk) : HANSA_OK;
}

hansa_status hansa_constant_decode(const coded_chunk *chunk, uint8_t *out) {
    size_t filled = chunk->payload_size;
    if (!filled || chunk->size % filled)
        return FAIL(HANSA_ERROR_CORRUPT, "its pattern of %zu bytes does not fill it", filled);
    memcpy(out, chunk->payload, filled);
    for (; filled < chunk->size; filled *= 2)
        memcpy(out + filled, out, min_u64(filled, chunk->size - filled));
    return HANSA_OK;
}

hansa_status hansa_stored_decode(const coded_chunk *chunk, uint8_t *out) {
    if (chunk->payload_size != chunk->size)
        return FAIL(HANSA_ERROR_CORRUPT, "its sizes do not suit its codec");
    memcpy(out, chunk->payload, chunk->size);
    return HANSA_OK;
}

hansa_status hansa_chunk_check_hash(const coded_chunk *chunk, uint64_t hash) {
    return hash == chunk->hash ? HANSA_OK : FAIL(HANSA_ERROR_CORRUPT, "its data does not match its checksum");
}
