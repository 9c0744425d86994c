/* One kernel takes codes to a wide float. What it leaves, such as other types, odd tiles and values that are
 * not finite, is widened, multiplied and narrowed in steps. */
#include "quant/quant.h"

#include "copy/strided.h"
#include "core/bytes.h"
#include "core/error.h"
#include "simd/fence.h"

#include <assert.h>

/* Its steps stay in the first-level cache. */
enum { PIECE = 4096 };

typedef struct dequantize_job {
    const quant_scheme *quant;
    const tensor_view *elements;
    const tensor_view *out;
    const uint8_t *flat_elements;
    uint8_t *flat_out;
    const uint8_t *scales;
    scale_grid grid;
    global_factor global;
    const scale_loops *loops;
    const decode_kernels *kernels; /* NULL if all goes by steps */
    const code_map *map;
    const scaled_models *models; /* or NULL */
    wide_float type;
    bool streams;
    cast_route widening, narrowing;
    bool narrows;
} dequantize_job;

typedef struct piece_room {
    float factors[PIECE];
    uint8_t codes[PIECE];
    float values[PIECE];
    uint8_t results[8 * PIECE];
} piece_room;

ALWAYS_INLINE coded_values block_run(const dequantize_job *job, uint64_t first, size_t count,
                                     float *factors) {
    size_t block = (size_t)job->quant->group_columns;
    const uint8_t *scales = job->scales + first / block * job->quant->scale_size;
    coded_values run = {.count = count,
                        .factors = (const uint8_t *)factors,
                        .group = block == HIFLOAT4_BLOCK ? HIFLOAT4_GROUP : block};
    run.factors_are = block == MX_BLOCK ? job->loops->mx_factors(scales, count / MX_BLOCK, factors)
                      : block == NVFP4_BLOCK
                          ? job->loops->nvfp4_factors(scales, count / NVFP4_BLOCK, job->global, factors)
                          : job->loops->hifloat4_factors(scales, count / HIFLOAT4_BLOCK, factors);
    return run;
}

ALWAYS_INLINE coded_values tile_run(const dequantize_job *job, uint64_t first, size_t most) {
    const scale_grid *grid = &job->grid;
    size_t group = (size_t)grid->group_columns;
    int64_t row = (int64_t)first / grid->columns;
    size_t column = first % (uint64_t)grid->columns;
    int64_t band = row / grid->rows * grid->bands + row % grid->rows / grid->group_rows;
    size_t count = min_u64(most, (size_t)grid->columns - column);
    count = column % group ? min_u64(count, group - column % group) : count;
    return (coded_values){.count = count,
                          .factors =
                              job->scales + ((size_t)(band * grid->groups) + column / group) * sizeof(float),
                          .group = group < count ? group : PIECE};
}

/* The longest run, from this value on, that starts a group and whose factors follow each other. */
ALWAYS_INLINE coded_values next_run(const dequantize_job *job, uint64_t first, size_t most,
                                    piece_room *room) {
    return has_float_scales(job->quant) ? tile_run(job, first, most)
                                        : block_run(job, first, most, room->factors);
}

/* Takes the `count` values after the run. Zeros fill their batch, and the results of those are dropped. */
static bool decode_tail(const dequantize_job *job, const coded_values *run, size_t count, uint8_t *out) {
    uint8_t codes[LONGEST_BATCH] = {0};
    float factors[LONGEST_BATCH / HIFLOAT4_GROUP] = {0};
    uint8_t results[LONGEST_BATCH * sizeof(float)];
    size_t bits = run->map->codes.bits;
    memcpy(codes, run->codes + run->count / 8 * bits, count * bits / 8);
    memcpy(factors, run->factors + run->count / run->group * sizeof(float),
           divide_up(count, run->group) * sizeof(float));
    coded_values padded = {codes,      job->kernels->batch, run->map, (const uint8_t *)factors,
                           run->group, run->factors_are};
    if (!job->kernels->decode(&padded, &(wide_results){results, job->type, false}))
        return false;
    memcpy(out + run->count * wide_size(job->type), results, count * wide_size(job->type));
    return true;
}

/* False if it cannot take these blocks. */
static bool look_up_blocks(const dequantize_job *job, uint64_t first, size_t count, const uint8_t *codes,
                           uint8_t *out) {
    bool is_mx = job->quant->scaling == HANSA_SCALING_MX;
    const uint8_t *scales = job->scales + (is_mx ? first / MX_BLOCK : first / NVFP4_BLOCK);
    return count % LONGEST_BATCH == 0 &&
           (job->map->codes.bits == 4 || job->loops->mx_scales_are_exact(scales, count / MX_BLOCK)) &&
           job->kernels->look_up(
               &(coded_values){codes, count, job->map, scales, is_mx ? MX_BLOCK : NVFP4_BLOCK, FACTORS_EXACT},
               job->models, &(wide_results){out, job->type, job->streams});
}

/* False if something is not finite. */
static bool decode_at_once(const dequantize_job *job, uint64_t first, size_t count, const uint8_t *codes,
                           uint8_t *out, piece_room *room) {
    if (job->models && look_up_blocks(job, first, count, codes, out))
        return true;
    for (size_t done = 0; done < count;) {
        coded_values run = next_run(job, first + done, count - done, room);
        if (has_float_scales(job->quant))
            run.factors_are = job->loops->classify(run.factors, divide_up(run.count, run.group));
        run.codes = codes + done;
        run.map = job->map;
        size_t tail = run.count & (job->kernels->batch - 1);
        run.count -= tail;
        wide_results results = {out + done * wide_size(job->type), job->type, job->streams};
        if (run.factors_are == FACTORS_NOT_FINITE || !job->kernels->decode(&run, &results) ||
            (tail && !decode_tail(job, &run, tail, results.data)))
            return false;
        done += run.count + tail;
    }
    return true;
}

static void decode_in_steps(const dequantize_job *job, uint64_t first, size_t count, const uint8_t *codes,
                            uint8_t *out, piece_room *room) {
    hansa_cast_span(&job->widening, (uint8_t *)room->values, &codes, count, false);
    for (size_t done = 0; done < count;) {
        coded_values run = next_run(job, first + done, count - done, room);
        memmove(room->factors, run.factors, divide_up(run.count, run.group) * sizeof(float));
        job->loops->multiply(room->values + done, run.count, run.group, room->factors);
        done += run.count;
    }
    const uint8_t *values = (const uint8_t *)room->values;
    if (job->narrows)
        hansa_cast_span(&job->narrowing, out, &values, count, false);
    else
        memcpy(out, values, count * sizeof(float));
}

static void dequantize_piece(const dequantize_job *job, uint64_t first, size_t count, piece_room *room) {
    size_t bits = job->elements->element_bits;
    const uint8_t *codes = job->flat_elements ? job->flat_elements + first / 8 * bits : room->codes;
    if (!job->flat_elements)
        hansa_gather(job->elements, first / 8 * bits, room->codes, count * bits / 8);
    size_t width = job->out->element_bits / 8;
    uint8_t *out = job->flat_out ? job->flat_out + first * width : room->results;
    if (!job->kernels || !decode_at_once(job, first, count, codes, out, room)) {
        /* The results that it gave up on must not land later. */
        if (job->streams)
            stream_fence();
        decode_in_steps(job, first, count, codes, out, room);
    }
    if (!job->flat_out)
        hansa_scatter(job->out, first * width, out, count * width);
}

static void dequantize_turns(const void *shared, uint64_t first, uint64_t end, uint8_t *scratch) {
    const dequantize_job *job = shared;
    for (uint64_t at = first * PIECE; at < end * PIECE; at += PIECE)
        dequantize_piece(job, at, min_u64(PIECE, (uint64_t)job->out->count - at), (piece_room *)scratch);
}

static void choose_kernels(dequantize_job *job) {
    /* Below this, the padding of each row's last batch costs more than the steps. */
    enum { SHORT_ROW = 256 };
    hansa_dtype dtype = job->out->type->code;
    if ((dtype != HANSA_FLOAT32 && dtype != HANSA_BFLOAT16 && dtype != HANSA_FLOAT16) ||
        job->elements->element_bits != job->quant->codes.bits)
        return;
    /* What the lengths of all runs and groups are multiples of, but for the tensor's last. */
    uint64_t unit = LONGEST_BATCH;
    if (has_float_scales(job->quant)) {
        const scale_grid *grid = &job->grid;
        uint64_t group = grid->groups > 1 ? (uint64_t)grid->group_columns : 0;
        uint64_t row = grid->matrices * grid->rows > 1 ? (uint64_t)grid->columns : 0;
        if (group % MEASURED_BATCH || (row % MEASURED_BATCH && row < SHORT_ROW))
            return;
        unit = group | row;
    }
    job->kernels = decode_kernels_for(level_for_runs_of(unit));
    job->map = hansa_code_map(&job->quant->codes);
    job->type = wide_float_for(dtype);
    job->streams = job->flat_out && outgrows_cache(job->out->nbytes) &&
                   (uintptr_t)job->flat_out % STREAM_ALIGNMENT == 0 && unit % MEASURED_BATCH == 0;
}

typedef struct model_job {
    const dequantize_job *job;
    scaled_models *models;
} model_job;

/* By the steps, so that a scale which is not finite is no special case. */
static void scale_models(const void *shared, uint64_t first, uint64_t end, uint8_t *scratch) {
    enum { SCALES = 256, COUNT = SCALES * CODE_MODELS };
    (void)first, (void)end;
    const model_job *work = shared;
    dequantize_job job = *work->job;
    piece_room *room = (piece_room *)scratch;
    uint8_t scales[SCALES];
    for (size_t i = 0; i < SCALES; i++) {
        scales[i] = (uint8_t)i;
        memcpy(room->values + i * CODE_MODELS, job.map->model_values, sizeof job.map->model_values);
    }
    job.scales = scales;
    block_run(&job, 0, SCALES * (size_t)job.quant->group_columns, room->factors);
    job.loops->multiply(room->values, COUNT, CODE_MODELS, room->factors);
    hansa_cast_span(&job.narrowing, room->results, &(const uint8_t *){(const uint8_t *)room->values}, COUNT,
                    false);
    for (size_t i = 0; i < SCALES; i++) {
        uint16_t halves[CODE_MODELS];
        memcpy(halves, room->results + i * sizeof halves, sizeof halves);
        uint8_t *planes = (uint8_t *)work->models->planes[i];
        for (size_t model = 0; model < CODE_MODELS; model++) {
            planes[model] = (uint8_t)halves[model];
            planes[CODE_MODELS + model] = (uint8_t)(halves[model] >> 8);
        }
    }
}

static bool gains_by_scaled_models(const dequantize_job *job) {
    /* On Zen 5 scaling the models takes as long as they save on 20,000 to 300,000 values, by the format and
     * the ISA. */
    enum { LEAST_COUNT = 128 << 10 };
    return job->kernels && job->kernels->look_up && job->out->count >= LEAST_COUNT &&
           (job->quant->scaling == HANSA_SCALING_MX || job->quant->scaling == HANSA_SCALING_NVFP4) &&
           (job->type == WIDE_BF16 || (job->type == WIDE_F16 && job->quant->codes.bits == 4));
}

/* Rows are joined where their scales allow it, which makes the runs longer. */
static scale_grid grid_of_runs(const quant_scheme *quant, const tensor_view *out) {
    scale_grid grid = hansa_scale_grid(quant, out->rank, out->shape);
    bool is_one_group = quant->scaling == HANSA_SCALING_TENSOR;
    if (!is_one_group &&
        (grid.group_rows > 1 || grid.columns % grid.group_columns || grid.group_columns % MEASURED_BATCH))
        return grid;
    int64_t group = is_one_group ? out->count : grid.group_columns;
    return (scale_grid){1, 1, out->count, 1, group, 1, out->count / group};
}

hansa_status hansa_dequantize_view(hansa_context *context, const quant_scheme *quant,
                                   const tensor_view *elements, const uint8_t *scales, global_factor global,
                                   const tensor_view *out) {
    assert(elements->count == out->count);
    dequantize_job job = {.quant = quant,
                          .elements = elements,
                          .out = out,
                          .flat_elements = view_is_flat(elements) ? view_first_byte(elements) : NULL,
                          .flat_out = view_is_flat(out) ? view_first_byte(out) : NULL,
                          .scales = scales,
                          .grid = grid_of_runs(quant, out),
                          .global = global,
                          .loops = scale_loops_for(hansa_isa_level())};
    choose_kernels(&job);
    cast_pair widening = {.from = quant->codes, .from_bits = elements->element_bits, .to_bits = 32};
    hansa_number_encoding(hansa_dtype_info(HANSA_FLOAT32), &widening.to);
    cast_pair narrowing = {.from = widening.to, .from_bits = 32, .to_bits = out->element_bits};
    hansa_number_encoding(out->type, &narrowing.to);
    hansa_cast_route(&job.widening, &widening, hansa_isa_level());
    job.narrows = hansa_cast_route(&job.narrowing, &narrowing, hansa_isa_level());
    scaled_models models;
    if (gains_by_scaled_models(&job)) {
        TRY(hansa_run_in_default_mode(
            context, (parallel_loop){scale_models, &(model_job){&job, &models}, 1, 0, sizeof(piece_room)}));
        job.models = &models;
    }
    return hansa_run_in_default_mode(context, (parallel_loop){dequantize_turns, &job,
                                                              divide_up((uint64_t)out->count, PIECE),
                                                              (uint64_t)4 * PIECE, sizeof(piece_room)});
}
