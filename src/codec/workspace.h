/* What one thread needs to code chunks. Everything is allocated when first used, and then kept. */
#ifndef HANSA_CODEC_WORKSPACE_H
#define HANSA_CODEC_WORKSPACE_H

#include "codec/kernels.h"
#include "core/buffer.h"
#include "hash/hash.h"

typedef struct codec_workspace {
    const codec_kernels *kernels;
    const hash_kernels *hash;
    /* How far after the present chunk the next one to encode begins, counted from start to start; or 0. It is
     * fetched while the present one is coded. It changes no result. */
    size_t next_chunk;
    buffer scratch;
    buffer scales;
    buffer fields; /* what a codec has set apart, while `scratch` serves to code it */
    buffer zstd_frame;
    struct ZSTD_CCtx_s *zstd_encoder;
    struct ZSTD_DCtx_s *zstd_decoder;
} codec_workspace;

/* A zeroed workspace is valid, and takes the best kernels when this is first called. */
void hansa_workspace_choose_kernels(codec_workspace *space);
void hansa_workspace_free(codec_workspace *space);

/* Sets *size to 0 if the frame would need more than `capacity` bytes. */
hansa_status hansa_zstd_encode(codec_workspace *space, const uint8_t *data, size_t data_size, uint8_t *out,
                               size_t capacity, size_t *size);

/* Decoding does this when it first needs to, and then allocates nothing. */
hansa_status hansa_workspace_ready_zstd_decoder(codec_workspace *space);

/* The frame must give exactly `size` bytes. */
hansa_status hansa_zstd_decode(codec_workspace *space, const uint8_t *frame, size_t frame_size, uint8_t *out,
                               size_t size);

#endif
