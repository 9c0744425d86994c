/* MX, NVFP4 and HiFloat4. Rows are whole blocks, so a tensor is just a run of them. */
#include "quant/quant.h"

#include "core/bytes.h"
#include "core/error.h"

#include <assert.h>
#include <fenv.h>
#include <stdatomic.h>

/* Measured and then encoded while it is in the first-level cache. */
enum { PIECE = LONGEST_BLOCKS, MOST_BLOCKS = PIECE / NVFP4_BLOCK };

typedef struct block_job {
    const quantize_job *job;
    atomic_bool *met_non_finite;
} block_job;

static void encode_hifloat4(const wide_values *in, const float *factors, uint8_t *scales,
                            const code_results *out) {
    if (in->type == WIDE_F32)
        fesetround(FE_TOWARDZERO);
    multiply_kernels_for(hansa_isa_level())->hifloat4(in, factors, scales, out);
    if (in->type == WIDE_F32)
        fesetround(FE_TONEAREST);
}

/* Returns whether every value is finite. */
static bool quantize_piece(const quantize_job *job, const wide_values *in, uint8_t *elements, uint8_t *scales,
                           bool streams) {
    const quant_scheme *quant = job->quant;
    const scale_loops *loops = scale_loops_for(hansa_isa_level());
    size_t block = (size_t)quant->group_columns;
    size_t blocks = in->count >> __builtin_ctzll(block);
    uint32_t maxima[MOST_BLOCKS];
    float factors[MOST_BLOCKS];
    measure_kernels_for(hansa_isa_level())->block_maxima(in, block, maxima);
    uint32_t largest = block == NVFP4_BLOCK ? loops->nvfp4(maxima, blocks, job->tensor_scale, scales, factors)
                       : block == HIFLOAT4_BLOCK ? loops->hifloat4(maxima, blocks, 0, scales, factors)
                                                 : (quant->rounds_up ? loops->mx_ceil : loops->mx_floor)(
                                                       maxima, blocks, quant->largest, scales, factors);
    code_results out = {elements, &quant->codes, streams && largest < F32_INFINITY,
                        (int64_t)(PIECE * wide_size(in->type) + FETCH_MARGIN)};
    if (block == HIFLOAT4_BLOCK)
        encode_hifloat4(in, factors, scales, &out);
    else
        multiply_kernels_for(hansa_isa_level())->encode(in, block, factors, &out);
    size_t block_size = block * quant->type->bits / 8;
    for (size_t i = 0; largest >= F32_INFINITY && i < blocks; i++) {
        if (maxima[i] >= F32_INFINITY) {
            memset(elements + i * block_size, 0, block_size);
            store_le(scales + i * quant->scale_size, NAN_SCALE, quant->scale_size);
        }
    }
    return largest < F32_INFINITY;
}

static bool quantize_last_piece(const quantize_job *job, const wide_values *in, uint8_t *elements,
                                uint8_t *scales) {
    uint8_t padded[PIECE * sizeof(float)];
    uint8_t all_elements[PIECE];
    uint8_t all_scales[MOST_BLOCKS];
    memcpy(padded, in->data, in->count * wide_size(in->type));
    size_t count = round_up(in->count, BLOCKS_MULTIPLE);
    memset(padded + in->count * wide_size(in->type), 0, (count - in->count) * wide_size(in->type));
    bool is_finite =
        quantize_piece(job, &(wide_values){padded, count, in->type}, all_elements, all_scales, false);
    memcpy(elements, all_elements, in->count * job->quant->type->bits / 8);
    memcpy(scales, all_scales, in->count / (size_t)job->quant->group_columns * job->quant->scale_size);
    return is_finite;
}

static void quantize_turns(const void *shared, uint64_t first_turn, uint64_t end_turn, uint8_t *scratch) {
    const block_job *work = shared;
    const quantize_job *job = work->job;
    const quant_scheme *quant = job->quant;
    for (uint64_t start = first_turn * LONGEST_READ; start < end_turn * LONGEST_READ; start += LONGEST_READ) {
        wide_values all = hansa_read_values(
            &job->reader, start, min_u64(LONGEST_READ, (uint64_t)job->reader.view->count - start), scratch);
        for (size_t at = 0; at < all.count; at += PIECE) {
            wide_values in = {all.data + at * wide_size(all.type), min_u64(PIECE, all.count - at), all.type};
            uint8_t *elements = job->elements + (start + at) / 8 * quant->type->bits;
            uint8_t *scales =
                job->scales +
                ((start + at) >> __builtin_ctzll((uint64_t)quant->group_columns)) * quant->scale_size;
            if (!(in.count % BLOCKS_MULTIPLE ? quantize_last_piece(job, &in, elements, scales)
                                             : quantize_piece(job, &in, elements, scales, job->streams)))
                *work->met_non_finite = true;
        }
    }
}

hansa_status hansa_quantize_blocks(hansa_context *context, const quantize_job *job) {
    assert(!has_float_scales(job->quant));
    atomic_bool met_non_finite = false;
    block_job work = {job, &met_non_finite};
    uint64_t turns = divide_up((uint64_t)job->reader.view->count, LONGEST_READ);
    TRY(hansa_run_in_default_mode(
        context, (parallel_loop){quantize_turns, &work, turns, (uint64_t)2 * LONGEST_READ, READER_SCRATCH}));
    if (met_non_finite && job->quant->scaling == HANSA_SCALING_NVFP4)
        return FAIL(HANSA_ERROR_NOT_FINITE, "NVFP4 cannot hold infinity or NaN, and the input has one");
    return HANSA_OK;
}
