#include "codec/workspace.h"

#include "core/error.h"

#include <zstd.h>
#include <zstd_errors.h>

enum { ZSTD_LEVEL = 3 };

void hansa_workspace_choose_kernels(codec_workspace *space) {
    if (space->kernels)
        return;
    space->kernels = codec_kernels_for(hansa_isa_level());
    space->hash = hash_kernels_for(hansa_isa_level());
}

void hansa_workspace_free(codec_workspace *space) {
    hansa_buffer_free(&space->scratch);
    hansa_buffer_free(&space->scales);
    hansa_buffer_free(&space->fields);
    hansa_buffer_free(&space->zstd_frame);
    ZSTD_freeCCtx(space->zstd_encoder);
    ZSTD_freeDCtx(space->zstd_decoder);
}

hansa_status hansa_zstd_encode(codec_workspace *space, const uint8_t *data, size_t data_size, uint8_t *out,
                               size_t capacity, size_t *size) {
    if (!space->zstd_encoder)
        space->zstd_encoder = ZSTD_createCCtx();
    if (!space->zstd_encoder)
        return FAIL_MEMORY("zstd");
    *size = ZSTD_compressCCtx(space->zstd_encoder, out, capacity, data, data_size, ZSTD_LEVEL);
    if (ZSTD_getErrorCode(*size) == ZSTD_error_dstSize_tooSmall)
        *size = 0;
    /* With a valid level, only an allocation can fail. */
    return ZSTD_isError(*size) ? FAIL_MEMORY("zstd") : HANSA_OK;
}

hansa_status hansa_workspace_ready_zstd_decoder(codec_workspace *space) {
    if (!space->zstd_decoder)
        space->zstd_decoder = ZSTD_createDCtx();
    return space->zstd_decoder ? HANSA_OK : FAIL_MEMORY("zstd");
}

hansa_status hansa_zstd_decode(codec_workspace *space, const uint8_t *frame, size_t frame_size, uint8_t *out,
                               size_t size) {
    TRY(hansa_workspace_ready_zstd_decoder(space));
    size_t produced = ZSTD_decompressDCtx(space->zstd_decoder, out, size, frame, frame_size);
    if (ZSTD_isError(produced))
        return FAIL(HANSA_ERROR_CORRUPT, "its zstd frame is invalid (%s)", ZSTD_getErrorName(produced));
    if (produced != size)
        return FAIL(HANSA_ERROR_CORRUPT, "its zstd frame gives %zu bytes, not %zu", produced, size);
    return HANSA_OK;
}
