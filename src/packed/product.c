#include "packed/product.h"

#include "core/error.h"
#include "runtime/parallel.h"

#include <stdlib.h>

/* The tokens for which the weights are read once. Their inputs and sums should stay in the cache. */
enum { MOST_TOKENS = 32 * BLOCK_TOKENS };

enum { TILE_BYTES = TILE_GROUPS * PLAIN_GROUP_BYTES };

typedef struct product_job {
    const hansa_packed *packed;
    const packed_kernels *kernels;
    const edge_kernels *edges;
    bool is_paired;
    float_rows x, out;
    uint8_t *blocks; /* of tokens, one after another */
    const float *bias;
} product_job;

static float_rows some_rows(float_rows all, size_t first, size_t most) {
    return (float_rows){all.data + first * all.stride, all.width, all.stride, min_u64(most, all.rows - first),
                        all.columns};
}

static token_block block_from(const product_job *job, size_t token, size_t group) {
    size_t tokens = min_u64(BLOCK_TOKENS, job->x.rows - token);
    size_t place = token * job->packed->groups + group * tokens;
    return (token_block){job->blocks + place * token_group_bytes(job->is_paired), tokens, job->is_paired};
}

static void arrange_blocks(const void *argument, uint64_t first, uint64_t end, uint8_t *scratch) {
    (void)scratch;
    const product_job *job = argument;
    for (size_t token = first * BLOCK_TOKENS; token < end * BLOCK_TOKENS; token += BLOCK_TOKENS)
        job->edges->arrange(some_rows(job->x, token, BLOCK_TOKENS), job->is_paired,
                            (uint8_t *)block_from(job, token, 0).values);
}

static void finish(const product_job *job, size_t panel, size_t panels, const float *sums, size_t stride) {
    size_t row = panel * PANEL_ROWS;
    float_rows out = job->out;
    out.data += row * out.width;
    out.columns = min_u64(panels * PANEL_ROWS, out.columns - row);
    job->edges->finish(sums, stride, job->bias ? job->bias + row : NULL, out);
}

/* Each block of tokens fetches its share of the next tile. After a band's last tile, that is the next band's.
 */
static void aim_at_next_tile(const product_job *job, size_t panel, size_t panels, size_t next_group,
                             tile *weights) {
    const hansa_packed *packed = job->packed;
    bool goes_on = next_group < packed->groups;
    for (size_t i = 0; i < job->kernels->band_panels; i++) {
        size_t next = min_u64(goes_on ? panel + i : panel + panels + i, packed->panel_count - 1);
        bool is_coded = form_of(packed, next) == PANEL_CODED;
        weights->upcoming[i] =
            (uintptr_t)data_of(packed, next) +
            (goes_on ? next_group * (is_coded ? CODED_GROUP_BYTES : PLAIN_GROUP_BYTES) : 0);
    }
    size_t group_bytes = packed->entries ? CODED_GROUP_BYTES : PLAIN_GROUP_BYTES;
    weights->upcoming_step = divide_up(group_bytes, divide_up(job->x.rows, BLOCK_TOKENS));
}

/* Decodes a tile at a time into the first-level cache, and takes all tokens through it. */
static void multiply_band(const product_job *job, size_t panel, size_t panels, uint8_t *scratch) {
    const hansa_packed *packed = job->packed;
    size_t band_panels = job->kernels->band_panels;
    size_t tile_groups = TILE_GROUPS / band_panels;
    size_t panel_bytes = tile_groups * PLAIN_GROUP_BYTES;
    size_t band_rows = band_panels * PANEL_ROWS;
    float *sums = (float *)(scratch + TILE_BYTES);
    panel_reader readers[MOST_BAND_PANELS];
    for (size_t i = 0; i < panels; i++)
        readers[i] = hansa_panel_open(packed, panel + i);
    memset(scratch + panels * panel_bytes, 0, (band_panels - panels) * panel_bytes);
    for (size_t group = 0; group < packed->groups; group += tile_groups) {
        tile weights = {scratch, min_u64(tile_groups, packed->groups - group), group == 0, {0}, 0};
        for (size_t i = 0; i < panels; i++)
            hansa_panel_read(packed, panel + i, &readers[i], group, group + weights.groups,
                             scratch + i * panel_bytes);
        aim_at_next_tile(job, panel, panels, group + weights.groups, &weights);
        for (size_t token = 0; token < job->x.rows; token += BLOCK_TOKENS) {
            job->kernels->multiply_tile(&weights, block_from(job, token, group), sums + token * band_rows);
            for (size_t i = 0; i < band_panels; i++)
                weights.upcoming[i] += weights.groups * weights.upcoming_step;
        }
    }
    finish(job, panel, panels, sums, band_rows);
}

static void multiply_bands(const void *argument, uint64_t first, uint64_t end, uint8_t *scratch) {
    const product_job *job = argument;
    size_t band_panels = job->kernels->band_panels;
    for (size_t panel = first * band_panels; panel < end * band_panels; panel += band_panels)
        multiply_band(job, panel, min_u64(band_panels, job->packed->panel_count - panel), scratch);
}

static void multiply_panels(const void *argument, uint64_t first, uint64_t end, uint8_t *scratch) {
    const product_job *job = argument;
    const hansa_packed *packed = job->packed;
    token_block x = block_from(job, 0, 0);
    for (size_t panel = first; panel < end; panel++) {
        if (form_of(packed, panel) == PANEL_AS_ROWS) {
            multiply_band(job, panel, 1, scratch);
            continue;
        }
        _Alignas(CACHE_LINE) float sums[BLOCK_TOKENS * PANEL_ROWS];
        job->kernels->multiply_panel(hansa_panel_open(packed, panel), packed->groups, x, sums);
        finish(job, panel, 1, sums, PANEL_ROWS);
    }
}

static hansa_status multiply_tokens(hansa_context *context, product_job *job) {
    const hansa_packed *packed = job->packed;
    size_t tokens = job->x.rows;
    job->is_paired = job->x.width == 2 && !packed->has_subnormals && job->kernels->takes_pairs() &&
                     !job->edges->has_subnormals(job->x.data, tokens * packed->columns);
    size_t blocks = divide_up(tokens, BLOCK_TOKENS);
    hansa_parallel_run(context, (parallel_loop){arrange_blocks, job, blocks,
                                                BLOCK_TOKENS * packed->groups * token_group_bytes(false), 0});
    size_t band_panels = job->kernels->band_panels;
    size_t panels = blocks == 1 ? 1 : band_panels;
    /* A block of tokens takes about as long as reading the weights from memory does. */
    parallel_loop loop = {blocks == 1 ? multiply_panels : multiply_bands, job,
                          divide_up(packed->panel_count, panels),
                          blocks * panels * packed->groups * CODED_GROUP_BYTES,
                          TILE_BYTES + tokens * band_panels * PANEL_ROWS * sizeof(float)};
    return hansa_run_in_default_mode(context, loop);
}

/* With no columns, each sum is zero. */
static void write_empty_sums(const product_job *job) {
    static const float zeros[PANEL_ROWS];
    for (size_t panel = 0; panel < job->packed->panel_count; panel++)
        finish(job, panel, 1, zeros, 0);
}

hansa_status hansa_packed_product(hansa_context *context, const hansa_packed *packed, float_rows x,
                                  const float *bias, float_rows out) {
    isa_level level = hansa_isa_level();
    product_job job = {packed, packed_kernels_for(level), edge_kernels_for(level), .out = out, .bias = bias};
    if (!packed->columns) {
        write_empty_sums(&job);
        return HANSA_OK;
    }
    /* Even parts, so that no pass over the weights serves only a few tokens. */
    size_t tokens = round_up(divide_up(x.rows, divide_up(x.rows, MOST_TOKENS)), BLOCK_TOKENS);
    job.blocks = malloc(min_u64(tokens, x.rows) * packed->groups * token_group_bytes(false));
    hansa_status status = job.blocks ? HANSA_OK : FAIL_MEMORY("the arranged input");
    for (size_t first = 0; status == HANSA_OK && first < x.rows; first += tokens) {
        job.x = some_rows(x, first, tokens);
        job.out = some_rows(out, first, tokens);
        status = multiply_tokens(context, &job);
    }
    free(job.blocks);
    return status;
}
