#include "archive/codecs.h"

#include "blocks/blocks.h"
#include "blocks/columns.h"
#include "codec/planes.h"
#include "core/error.h"
#include "delta/delta.h"
#include "scale_model/model.h"

#include <assert.h>

static hansa_status hash_output(const decode_job *job, const coded_chunk *chunk, uint64_t *hash) {
    *hash = job->space->hash->hash(job->out, chunk->size, 0);
    return HANSA_OK;
}

static hansa_status decode_stored(const decode_job *job, const coded_chunk *chunk, uint64_t *hash) {
    TRY(hansa_stored_decode(chunk, job->out));
    return hash_output(job, chunk, hash);
}

static hansa_status decode_constant(const decode_job *job, const coded_chunk *chunk, uint64_t *hash) {
    TRY(hansa_constant_decode(chunk, job->out));
    return hash_output(job, chunk, hash);
}

static hansa_status decode_zstd(const decode_job *job, const coded_chunk *chunk, uint64_t *hash) {
    TRY(hansa_zstd_decode(job->space, chunk->payload, chunk->payload_size, job->out, chunk->size));
    return hash_output(job, chunk, hash);
}

static hansa_status decode_planes(const decode_job *job, const coded_chunk *chunk, uint64_t *hash) {
    return hansa_planes_decode(job->space, chunk, job->out, job->past_cache, hash);
}

static hansa_status decode_modelled(const decode_job *job, const coded_chunk *chunk, uint64_t *hash) {
    return hansa_modelled_decode(job->space, job->scale_model, chunk, job->scale_model_offset, job->out,
                                 hash);
}

static hansa_status decode_ladder(const decode_job *job, const coded_chunk *chunk, uint64_t *hash) {
    return hansa_ladder_decode(job->space, job->scale_model, chunk, job->scale_model_offset, job->out,
                               job->past_cache, hash);
}

static hansa_status decode_delta(const decode_job *job, const coded_chunk *chunk, uint64_t *hash) {
    return hansa_delta_decode(job->space, job->delta, chunk, job->base, job->out, job->past_cache, hash);
}

static hansa_status decode_blocks(const decode_job *job, const coded_chunk *chunk, uint64_t *hash) {
    TRY(hansa_blocks_decode(job->space, chunk, job->out));
    return hash_output(job, chunk, hash);
}

static hansa_status decode_columns(const decode_job *job, const coded_chunk *chunk, uint64_t *hash) {
    TRY(hansa_columns_decode(job->space, chunk, job->out));
    return hash_output(job, chunk, hash);
}

static const codec_info codecs[] = {
    [CODEC_STORED] = {NEEDS_NOTHING, TAIL_NONE, decode_stored},
    [CODEC_CONSTANT] = {NEEDS_NOTHING, TAIL_NONE, decode_constant},
    [CODEC_ZSTD] = {NEEDS_NOTHING, TAIL_ALL, decode_zstd},
    [CODEC_PLANES] = {NEEDS_NOTHING, TAIL_ANY, decode_planes},
    [CODEC_MODELLED] = {NEEDS_SCALE_MODEL, TAIL_ALL, decode_modelled},
    [CODEC_DUPLICATE] = {NEEDS_PRECEDENT, TAIL_ALL, NULL},
    [CODEC_UNCHANGED] = {NEEDS_BASE, TAIL_ALL, decode_delta},
    [CODEC_SPARSE] = {NEEDS_BASE, TAIL_ALL, decode_delta},
    [CODEC_DIFFERENCE] = {NEEDS_BASE, TAIL_ALL, decode_delta},
    [CODEC_BLOCKS] = {NEEDS_NOTHING, TAIL_ALL, decode_blocks},
    [CODEC_COLUMNS] = {NEEDS_NOTHING, TAIL_ALL, decode_columns},
    [CODEC_RESIDUAL] = {NEEDS_BASE, TAIL_ALL, decode_delta},
    [CODEC_LADDER] = {NEEDS_SCALE_MODEL, TAIL_ANY, decode_ladder},
    [CODEC_SCALED] = {NEEDS_NOTHING, TAIL_ANY, decode_planes},
    [CODEC_NARROWED] = {NEEDS_BASE, TAIL_ALL, NULL},
};

static_assert(COUNT_OF(codecs) == CODEC_COUNT, "each codec has a row");

const codec_info *hansa_codec_info(unsigned codec) {
    assert(codec < CODEC_COUNT);
    return &codecs[codec];
}

hansa_status hansa_chunk_decode(codec_workspace *space, const coded_chunk *chunk, uint8_t *out,
                                bool past_cache) {
    const codec_info *codec = hansa_codec_info(chunk->codec);
    assert(codec->need == NEEDS_NOTHING && chunk->size);
    if (!tail_suits(codec->tail, chunk->tail_size, chunk->payload_size))
        return FAIL(HANSA_ERROR_CORRUPT, "its sizes do not suit its codec");
    hansa_workspace_choose_kernels(space);
    uint64_t hash = 0;
    TRY(codec->decode(&(decode_job){.space = space, .out = out, .past_cache = past_cache}, chunk, &hash));
    return hansa_chunk_check_hash(chunk, hash);
}
