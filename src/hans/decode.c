#include "hans/layout.h"

#include "copy/strided.h"
#include "copy/views.h"
#include "core/error.h"
#include "runtime/pipeline.h"
#include "simd/fence.h"
#include "simd/memory_habits.h"

typedef struct core_work {
    size_t core;
    core_share share;
    size_t coded_rows;
    size_t stream_offset;
    size_t stream_size;
    size_t var_offset;
} core_work;

typedef struct decode_job {
    hans_job common;
    rank_maps top_bytes;
    core_work cores[HANSA_HANS_MAX_CORES];
    size_t next_core;
} decode_job;

#define BAD_HEADER(...)                                                                                      \
    FAIL(HANSA_ERROR_CORRUPT, "the header in fixed is damaged or does not suit the operands: " __VA_ARGS__)

static hansa_status check_totals(const hans_job *job, const hans_header *header) {
    size_t most_cores = hans_most_cores(job);
    if (!header->magic || header->magic != (uint64_t)HANS_MAGIC * header->cores)
        return FAIL(HANSA_ERROR_WRONG_FORMAT,
                    "fixed does not start with a HANS header: its magic number is %u for %u cores",
                    header->magic, header->cores);
    if (header->rows != job->rows)
        return BAD_HEADER("it is for %zu values, and out has %zu", (size_t)header->rows * ROW_VALUES,
                          job->rows * ROW_VALUES);
    if (header->cores > most_cores)
        return BAD_HEADER("it has %u cores, and these values allow %zu", header->cores, most_cores);
    if ((uint64_t)header->coded_rows + header->spilled_rows != header->rows)
        return BAD_HEADER("its coded and spilled rows do not add up");
    bool needs_mark = job->options.reshuff && header->spilled_rows;
    if (needs_mark && !header->spill_was_written)
        return FAIL(HANSA_ERROR_CORRUPT,
                    "%u rows spilled, and under reshuff Ascend's encoder never writes those; "
                    "they are lost, unless the buffers were encoded without reshuff",
                    header->spilled_rows);
    if (header->spill_was_written != needs_mark)
        return BAD_HEADER("it marks a spill under reshuff");
    if ((size_t)header->spilled_rows * ROW_VALUES > job->var.size)
        return BAD_HEADER("%zu bytes spilled, and var has %zu", (size_t)header->spilled_rows * ROW_VALUES,
                          job->var.size);

    uint32_t unused = header->unused[0] | header->unused[1];
    for (size_t i = 0; i < COUNT_OF(header->unused_end); i++)
        unused |= header->unused_end[i];
    for (size_t core = header->cores; core < HANSA_HANS_MAX_CORES; core++)
        unused |= header->stream_sizes[core] | header->spilled_values[core];
    return unused ? BAD_HEADER("its unused words are not zero") : HANSA_OK;
}

static hansa_status read_header(decode_job *job) {
    hans_header header;
    memcpy(&header, job->common.fixed.data, sizeof header);
    TRY(check_totals(&job->common, &header));
    job->common.cores = header.cores;
    size_t streams_end = HANS_HEADER_SIZE;
    size_t spilled = 0;
    for (size_t core = 0; core < header.cores; core++) {
        core_share share = share_of(hans_division(&job->common), core);
        size_t size = header.stream_sizes[core];
        size_t offset = job->common.options.reshuff ? streams_end : share.slot_offset;
        size_t spilled_rows = header.spilled_values[core] / ROW_VALUES;
        if (header.spilled_values[core] % ROW_VALUES || spilled_rows > share.rows ||
            (spilled_rows && (share.rows - spilled_rows) % TILE_ROWS))
            return BAD_HEADER("core %zu cannot have spilled %u values", core, header.spilled_values[core]);
        if (size > share.slot_size || offset + size > job->common.fixed.size ||
            (size < TAIL_SIZE && (size || spilled_rows < share.rows)))
            return BAD_HEADER("core %zu cannot have a stream of %zu bytes", core, size);
        job->cores[core] =
            (core_work){core, share, share.rows - spilled_rows, offset, size, spilled * ROW_VALUES};
        streams_end += size;
        spilled += spilled_rows;
    }
    return spilled == header.spilled_rows ? HANSA_OK : BAD_HEADER("its cores' spills do not add up");
}

hansa_status hansa_hans_check_header(const hans_job *job) {
    return read_header(&(decode_job){.common = *job});
}

/* Rows go straight to the tensor, or if that has gaps to `joined`, from where finish_rows() takes them. */
static tile_values place_rows(const hans_job *job, size_t first_row, uint8_t *joined) {
    const uint8_t *mantissa = mantissa_of_row(job, first_row);
    return job->values
               ? (tile_values){mantissa, job->values + first_row * ROW_VALUES * job->form.width, job->form}
               : (tile_values){mantissa, joined, {.width = job->form.width}};
}

static void finish_rows(const hans_job *job, size_t first_row, size_t rows, const uint8_t *joined) {
    size_t row_size = ROW_VALUES * job->form.width;
    if (!job->values)
        hansa_scatter(&job->tensor, first_row * row_size, joined, rows * row_size);
}

static void join_spilled(const hans_job *job, size_t first_row, size_t rows, const uint8_t *tops) {
    _Alignas(CACHE_LINE) uint8_t joined[TILE_VALUES * 4];
    tile_values out = place_rows(job, first_row, joined);
    job->kernels->join(out.mantissa, tops, rows, out.form, out.values,
                       (row_fetch){mantissa_of_row(job, first_row + rows), job->form.width - 1});
    finish_rows(job, first_row, rows, joined);
}

/* Reads a tile's widths, and takes `held` back to what it was before the tile. False if they are impossible.
 */
static bool read_tile_shape(const uint8_t *stored, bool is_first, uint8_t held[TILE_ROWS], tile_shape *tile) {
    uint16_t widths[TILE_ROWS];
    uint8_t full[TILE_ROWS];
    uint8_t wrong = 0;
    uint8_t rows = (uint8_t)tile->rows;
    memcpy(widths, stored, sizeof widths);
    for (uint8_t line = 0; line < (uint8_t)TILE_ROWS; line++) {
        uint8_t width = tile->widths[line] = (uint8_t)widths[line];
        full[line] = !is_first & (width != 0) & (held[line] <= width);
        held[line] = (uint8_t)(held[line] + STATE_BITS * full[line] - width);
        wrong |=
            (widths[line] > 8) | ((width != 0) != (line < rows)) | (held[line] > (is_first ? 0 : STATE_BITS));
    }
    tile->full_lines = gather_flags(full);
    return !wrong;
}

static bool decode_stream(const decode_job *job, const core_work *work) {
    const hans_job *common = &job->common;
    const uint8_t *stream = common->fixed.data + work->stream_offset;
    size_t left = work->stream_size - TAIL_SIZE;
    line_states states;
    uint8_t held[TILE_ROWS];
    memcpy(&states, stream + left, sizeof states);
    for (size_t line = 0; line < TILE_ROWS; line++) {
        uint64_t count = load_le(stream + left + sizeof states + 4 * line, 4);
        if (count > (work->coded_rows ? STATE_BITS : 0))
            return false;
        held[line] = (uint8_t)count;
    }
    for (size_t index = divide_up(work->coded_rows, TILE_ROWS); index-- > 0;) {
        _Alignas(CACHE_LINE) uint8_t joined[TILE_VALUES * 4];
        size_t first_row = work->share.first_row + index * TILE_ROWS;
        tile_shape tile = {.rows = min_u64(TILE_ROWS, work->coded_rows - index * TILE_ROWS)};
        bool is_sound =
            left >= WIDTHS_SIZE && read_tile_shape(stream + left - WIDTHS_SIZE, !index, held, &tile);
        size_t size = WIDTHS_SIZE + LINE_SIZE * (size_t)__builtin_popcountll(tile.full_lines);
        if (!is_sound || size > left)
            return false;
        left -= size;
        common->kernels->unpack(stream + left, &tile, &states, &job->top_bytes,
                                place_rows(common, first_row, joined));
        finish_rows(common, first_row, tile.rows, joined);
    }
    return !left;
}

void hansa_hans_map_ranks(rank_maps *maps, const uint8_t top_bytes[256]) {
    for (unsigned i = 0; i < COUNT_OF(maps->by_width); i++) {
        byte_map *map = &maps->by_width[i];
        memcpy(map->table[0], top_bytes, 256);
        memcpy(map->table[1], top_bytes, 256);
        hansa_byte_map_focus(map, 0, (unsigned)USUAL_SECTIONS << i);
    }
}

static hansa_status claim_core(void *shared, void *own, bool *finished) {
    decode_job *job = shared;
    *finished = job->next_core == job->common.cores;
    if (!*finished)
        *(core_work *)own = job->cores[job->next_core++];
    return HANSA_OK;
}

static hansa_status decode_core(void *shared, void *own) {
    const decode_job *job = shared;
    const core_work *work = own;
    bool sound = !work->stream_size || decode_stream(job, work);
    for (size_t row = work->coded_rows; sound && row < work->share.rows; row += TILE_ROWS)
        join_spilled(&job->common, work->share.first_row + row, min_u64(TILE_ROWS, work->share.rows - row),
                     job->common.var.data + work->var_offset + (row - work->coded_rows) * ROW_VALUES);
    stream_fence();
    return sound ? HANSA_OK : hansa_hans_refuse_stream(work->core);
}

hansa_status hansa_hans_decode(hansa_context *context, const hansa_tensor *mantissa,
                               const hansa_tensor *fixed, const hansa_tensor *var, const hansa_tensor *pdf,
                               const hansa_tensor *out, const hansa_hans_options *options) {
    static const pipeline_stages stages = {sizeof(core_work), claim_core, decode_core, NULL, NULL, NULL};
    decode_job job = {0};
    TRY(hansa_hans_prepare(HANSA_DEVICE_CPU, out, "out", pdf, mantissa, fixed, var, options, &job.common));
    TRY(hansa_view_check_writable(&job.common.tensor));
    uint8_t top_bytes[256];
    TRY(hansa_hans_rank_bytes(&job.common, top_bytes));
    TRY(read_header(&job));
    hansa_hans_map_ranks(&job.top_bytes, top_bytes);
    uint64_t threads = min_u64(hans_threads(&job.common), (uint64_t)hansa_get_num_threads(context));
    job.common.form.avoids_streams = writes_best_through_cache(threads);
    return hansa_pipeline_run(context, threads, &stages, &job);
}
