/* The formats with float32 scales. A band of groups is measured, and then encoded while it is in cache. */
#include "quant/quant.h"

#include "core/bytes.h"
#include "core/error.h"

#include <assert.h>
#include <stdatomic.h>

/* Rows are taken together up to this many bytes, which stay in the first-level cache while the next come. */
enum { JOINED_SIZE = 16 << 10 };

/* A run under this length that needs padding is copied whole, which saves a call. */
enum { SHORT_RUN = 2 * LONGEST_BATCH };

/* Values that follow each other, in groups whose scales do. */
typedef struct group_run {
    uint64_t first, count, group;
    uint8_t *scales;
    const code_thresholds *thresholds; /* of each scale, or NULL */
} group_run;

enum { MOST_THRESHOLDS = 2048, SCRATCH_SIZE = READER_SCRATCH + MOST_THRESHOLDS * sizeof(code_thresholds) };

/* For the run's scales, if each has values enough to repay that. */
static void find_thresholds(const quantize_job *job, group_run *run, uint64_t rows, uint8_t *scratch) {
    /* On Zen 5 finding them takes as long as they save on about 500 values with AVX2, or 3,000 with AVX-512.
     */
    enum { LEAST_VALUES = 2048 };
    size_t groups = divide_up(run->count, run->group);
    code_thresholds *thresholds = (code_thresholds *)(scratch + READER_SCRATCH);
    if (hansa_isa_level() != ISA_SCALAR && job->reader.type == WIDE_BF16 &&
        job->quant->codes.style != STYLE_HIFLOAT8 && groups <= MOST_THRESHOLDS &&
        rows * run->count >= groups * LEAST_VALUES &&
        hansa_find_thresholds(run->scales, groups, &job->quant->codes, thresholds))
        run->thresholds = thresholds;
}

/* Measures into the run's scales from this one on, or with a place for the codes encodes by them. The job
 * that finds a tensor's maximum has no scheme, and no encoder that fetches for it. */
static void run_kernel(const quantize_job *job, isa_level level, const wide_values *in, const group_run *run,
                       size_t first_scale, size_t group, const code_results *out) {
    uint8_t *scales = run->scales + first_scale * sizeof(float);
    if (out->data)
        divide_kernels_for(level)->encode(
            in,
            &(group_divisors){scales, run->thresholds ? run->thresholds + first_scale : NULL, group,
                              job->quant->largest},
            out);
    else
        measure_kernels_for(hansa_isa_level())->raise_maxima(in, group, !job->quant, scales);
}

/* Encoding fetches the next band. */
static code_results results_of(const quantize_job *job, const group_run *run) {
    size_t size = wide_size(job->reader.type);
    uint64_t band = (uint64_t)job->quant->group_rows * run->count * size;
    return (code_results){
        job->elements + run->first, &job->quant->codes,
        job->streams && (run->first | run->count | min_u64(run->group, run->count)) % MEASURED_BATCH == 0,
        (int64_t)(band + FETCH_MARGIN)};
}

static void visit(const quantize_job *job, const group_run *run, bool encodes, uint8_t *scratch) {
    isa_level level = level_for_runs_of(run->count | min_u64(run->group, run->count));
    size_t batch = encodes ? divide_kernels_for(level)->batch : MEASURED_BATCH;
    bool are_regular = run->group % MEASURED_BATCH == 0 && run->group <= LONGEST_READ;
    code_results out = encodes ? results_of(job, run) : (code_results){0};
    for (uint64_t done = 0, count = 0; done < run->count; done += count) {
        count = are_regular ? LONGEST_READ - LONGEST_READ % run->group
                            : min_u64(LONGEST_READ, run->group - done % run->group);
        count = min_u64(count, run->count - done);
        size_t group = are_regular && run->group < count ? run->group : LONGEST_READ;
        size_t whole = count < SHORT_RUN && count & (batch - 1) ? 0 : count & ~(batch - 1);
        wide_values in = hansa_read_values(&job->reader, run->first + done, count, scratch);
        size_t scale = done ? done / run->group : 0;
        out.data = encodes ? job->elements + run->first + done : NULL;
        if (whole)
            run_kernel(job, level, &(wide_values){in.data, whole, in.type}, run, scale, group, &out);
        if (whole == count)
            continue;
        uint8_t padded[SHORT_RUN * sizeof(float)];
        uint8_t codes[SHORT_RUN];
        size_t filled = (count - whole + batch - 1) & ~(batch - 1);
        memset(padded + (filled - batch) * wide_size(in.type), 0, batch * wide_size(in.type));
        memcpy(padded, in.data + whole * wide_size(in.type), (count - whole) * wide_size(in.type));
        run_kernel(job, level, &(wide_values){padded, filled, in.type}, run, scale + whole / group, group,
                   &(code_results){.data = encodes ? codes : NULL, .codes = out.codes});
        if (encodes)
            memcpy(out.data + whole, codes, count - whole);
    }
}

static group_run flat_run(const quantize_job *job, uint64_t first_turn, uint64_t end_turn, void *scale) {
    uint64_t first = first_turn * LONGEST_READ;
    return (group_run){first, min_u64(end_turn * LONGEST_READ, (uint64_t)job->reader.view->count) - first,
                       UINT64_MAX, scale, NULL};
}

static hansa_status run_flat(hansa_context *context, loop_body *body, const quantize_job *job) {
    uint64_t turns = divide_up((uint64_t)job->reader.view->count, LONGEST_READ);
    return hansa_run_in_default_mode(
        context, (parallel_loop){body, job, turns, (uint64_t)2 * LONGEST_READ, SCRATCH_SIZE});
}

static void measure_flat(const void *shared, uint64_t first, uint64_t end, uint8_t *scratch) {
    const quantize_job *job = shared;
    _Atomic uint32_t *overall = (_Atomic uint32_t *)job->scales;
    uint32_t own = 0;
    group_run run = flat_run(job, first, end, &own);
    visit(job, &run, false, scratch);
    for (uint32_t seen = *overall; seen < own && !atomic_compare_exchange_weak(overall, &seen, own);) {
    }
}

hansa_status hansa_find_maximum(hansa_context *context, const tensor_view *view, uint32_t *maximum) {
    _Atomic uint32_t overall = 0;
    quantize_job job = {.scales = (uint8_t *)&overall};
    TRY(hansa_value_reader_open(view, &job.reader));
    if (view->count)
        TRY(run_flat(context, measure_flat, &job));
    *maximum = overall;
    return HANSA_OK;
}

static void encode_flat(const void *shared, uint64_t first, uint64_t end, uint8_t *scratch) {
    const quantize_job *job = shared;
    group_run run = flat_run(job, first, end, job->scales);
    find_thresholds(job, &run, 1, scratch);
    visit(job, &run, true, scratch);
}

/* `run` is the first of so many rows that share its scales. */
static void quantize_band(const quantize_job *job, group_run run, int64_t rows, uint8_t *scratch) {
    size_t groups = divide_up(run.count, run.group);
    memset(run.scales, 0, groups * sizeof(float));
    group_run row = run;
    for (int64_t i = 0; i < rows; i++, row.first += run.count)
        visit(job, &row, false, scratch);
    for (uint8_t *slot = run.scales; slot < run.scales + groups * sizeof(float); slot += sizeof(float)) {
        float scale = float_of_bits((uint32_t)load_le(slot, sizeof(float))) / job->quant->largest;
        store_le(slot, bits_of_float(scale == 0 ? 1 : scale), sizeof(float));
    }
    find_thresholds(job, &run, (uint64_t)rows, scratch);
    for (int64_t i = 0; i < rows; i++, run.first += run.count)
        visit(job, &run, true, scratch);
}

static void quantize_bands(const void *shared, uint64_t first, uint64_t end, uint8_t *scratch) {
    const quantize_job *job = shared;
    scale_grid grid = hansa_scale_grid(job->quant, job->reader.view->rank, job->reader.view->shape);
    uint64_t columns = (uint64_t)grid.columns;
    bool joins_rows = grid.group_rows == 1 && grid.columns % grid.group_columns == 0;
    uint64_t joined_rows = max_u64(JOINED_SIZE / wide_size(job->reader.type) / columns, 1);
    for (uint64_t band = first, taken = 0; band < end; band += taken) {
        taken = joins_rows ? min_u64(joined_rows, end - band) : 1;
        int64_t row = (int64_t)band % grid.bands * grid.group_rows;
        group_run run = {(uint64_t)((int64_t)band / grid.bands * grid.rows + row) * columns, taken * columns,
                         (uint64_t)grid.group_columns,
                         job->scales + band * (uint64_t)grid.groups * sizeof(float), NULL};
        quantize_band(job, run, grid.rows - row < grid.group_rows ? grid.rows - row : grid.group_rows,
                      scratch);
    }
}

hansa_status hansa_quantize_tiles(hansa_context *context, const quantize_job *job) {
    assert(has_float_scales(job->quant));
    if (job->quant->scaling == HANSA_SCALING_TENSOR) {
        memcpy(job->scales, &job->tensor_scale, sizeof(float));
        return run_flat(context, encode_flat, job);
    }
    scale_grid grid = hansa_scale_grid(job->quant, job->reader.view->rank, job->reader.view->shape);
    uint64_t bands = (uint64_t)(grid.matrices * grid.bands);
    return hansa_run_in_default_mode(context, (parallel_loop){quantize_bands, job, bands,
                                                              divide_up(job->reader.view->nbytes, bands),
                                                              SCRATCH_SIZE});
}
