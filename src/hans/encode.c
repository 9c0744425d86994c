#include "hans/layout.h"

#include "copy/strided.h"
#include "core/buffer.h"
#include "core/error.h"
#include "runtime/pipeline.h"
#include "simd/fence.h"
#include "simd/memory_habits.h"

typedef struct encode_job {
    hans_job common;
    byte_map ranks; /* key to rank */
    uint8_t common_keys;
    size_t threads;
    size_t next_core;
    uint32_t key_counts[256];
    hans_header header;
    size_t streams_size;
} encode_job;

typedef struct encode_worker {
    size_t core;
    core_share share;
    uint32_t key_counts[256];
    buffer scratch;
    uint8_t *stream;
    uint8_t *place; /* of the stream in `fixed` */
    size_t stream_size;
    size_t coded_rows;
    size_t var_offset;
} encode_worker;

/* Up to a tile of values. To keep memory evenly busy, the kernel that reads them fetches only part of the
 * next rows, and a later kernel the rest. */
typedef struct row_source {
    const uint8_t *values;
    row_fetch own, later;
} row_source;

static row_source find_rows(const hans_job *job, size_t first_row, size_t rows, uint8_t *gathered) {
    size_t row_size = ROW_VALUES * job->form.width;
    if (!job->values) {
        hansa_gather(&job->tensor, first_row * row_size, gathered, rows * row_size);
        return (row_source){gathered, NO_ROW_FETCH, NO_ROW_FETCH};
    }
    const uint8_t *values = job->values + first_row * row_size;
    row_fetch own = {values + rows * row_size, row_size / CACHE_LINE - 1};
    return (row_source){values, own, {own.from + rows * own.lines_per_row * CACHE_LINE, 1}};
}

/* These two return what is left to fetch. */
static row_fetch split_rows(const hans_job *job, size_t first_row, size_t rows, bool to_mantissa,
                            bool as_keys, uint8_t *tops) {
    _Alignas(CACHE_LINE) uint8_t gathered[TILE_VALUES * 4];
    row_source source = find_rows(job, first_row, rows, gathered);
    job->kernels->split(source.values, rows, job->form, to_mantissa ? mantissa_of_row(job, first_row) : NULL,
                        as_keys, tops, source.own);
    return source.later;
}

static row_fetch rank_rows(const encode_job *job, size_t first_row, tile_shape *tile, uint8_t *ranks) {
    const hans_job *common = &job->common;
    _Alignas(CACHE_LINE) uint8_t gathered[TILE_VALUES * 4];
    row_source source = find_rows(common, first_row, tile->rows, gathered);
    common->kernels->rank(source.values, tile->rows, common->form, mantissa_of_row(common, first_row),
                          &job->ranks, ranks, tile->widths, source.own);
    return source.later;
}

static void count_sample(const hans_job *job, size_t rows, uint32_t key_counts[256]) {
    for (size_t i = 0; i < rows; i++) {
        uint8_t keys[ROW_VALUES];
        split_rows(job, sampled_row(i, rows, job->rows), 1, false, true, keys);
        for (size_t at = 0; at < ROW_VALUES; at++)
            key_counts[keys[at]]++;
    }
}

static hansa_status claim_core(void *shared, void *own, bool *finished) {
    encode_job *job = shared;
    encode_worker *worker = own;
    *finished = job->next_core == job->common.cores;
    worker->core = job->next_core++;
    worker->share = share_of(hans_division(&job->common), worker->core);
    return HANSA_OK;
}

static void release_worker(void *own) {
    hansa_buffer_free(&((encode_worker *)own)->scratch);
}

/* ---- Counting the top bytes ---- */

static hansa_status count_core(void *shared, void *own) {
    const encode_job *job = shared;
    encode_worker *worker = own;
    memset(worker->key_counts, 0, sizeof worker->key_counts);
    for (size_t done = 0; done < worker->share.rows; done += TILE_ROWS) {
        _Alignas(CACHE_LINE) uint8_t keys[TILE_VALUES];
        size_t rows = min_u64(TILE_ROWS, worker->share.rows - done);
        row_fetch next = split_rows(&job->common, worker->share.first_row + done, rows, false, true, keys);
        job->common.kernels->count(job->common_keys, keys, rows, worker->key_counts, next);
    }
    return HANSA_OK;
}

static hansa_status add_counts(void *shared, void *own) {
    for (size_t key = 0; key < 256; key++)
        ((encode_job *)shared)->key_counts[key] += ((encode_worker *)own)->key_counts[key];
    return HANSA_OK;
}

static hansa_status count_top_bytes(hansa_context *context, encode_job *job) {
    static const pipeline_stages stages = {sizeof(encode_worker), claim_core, count_core, add_counts, NULL,
                                           release_worker};
    if (hans_counted_rows(&job->common) < job->common.rows)
        count_sample(&job->common, hans_counted_rows(&job->common), job->key_counts);
    else
        TRY(hansa_pipeline_run(context, job->threads, &stages, job));
    job->next_core = 0;
    for (unsigned byte = 0; byte < 256; byte++)
        store_le(job->common.pdf.data + 4 * (size_t)byte, job->key_counts[key_of(byte)], 4);
    return HANSA_OK;
}

/* ---- One core's stream ---- */

static uint8_t *write_tile_widths(const tile_shape *tile, uint8_t *out) {
    uint16_t widths[TILE_ROWS];
    for (size_t line = 0; line < TILE_ROWS; line++)
        widths[line] = tile->widths[line];
    memcpy(out, widths, sizeof widths);
    return out + sizeof widths;
}

static void encode_stream(const encode_job *job, encode_worker *worker) {
    line_states states = {0};
    uint8_t held[TILE_ROWS] = {0};
    uint8_t *end = worker->stream;
    for (tile_shape tile; worker->coded_rows < worker->share.rows; worker->coded_rows += tile.rows) {
        _Alignas(CACHE_LINE) uint8_t ranks[TILE_VALUES];
        tile = (tile_shape){.rows = min_u64(TILE_ROWS, worker->share.rows - worker->coded_rows)};
        row_fetch next = rank_rows(job, worker->share.first_row + worker->coded_rows, &tile, ranks);

        uint8_t full[TILE_ROWS];
        for (size_t line = 0; line < TILE_ROWS; line++)
            full[line] = (uint8_t)(held[line] + tile.widths[line]) > STATE_BITS;
        tile.full_lines = gather_flags(full);
        size_t lines_size = LINE_SIZE * (size_t)__builtin_popcountll(tile.full_lines);
        if ((size_t)(end - worker->stream) + TILE_RESERVE + lines_size > worker->share.slot_size - TAIL_SIZE)
            break;
        for (size_t line = 0; line < TILE_ROWS; line++)
            held[line] = (uint8_t)(held[line] + tile.widths[line] - STATE_BITS * full[line]);
        job->common.kernels->pack(ranks, &tile, &states, end, next);
        end = write_tile_widths(&tile, end + lines_size);
    }
    memcpy(end, &states, sizeof states);
    end += sizeof states;
    for (size_t line = 0; line < TILE_ROWS; line++)
        end = store_le(end, held[line], 4);
    worker->stream_size = (size_t)(end - worker->stream);
}

static hansa_status encode_core(void *shared, void *own) {
    const encode_job *job = shared;
    encode_worker *worker = own;
    worker->stream_size = worker->coded_rows = 0;
    if (!job->common.options.reshuff) {
        worker->stream = job->common.fixed.data + worker->share.slot_offset;
    } else if (job->threads == 1) {
        worker->stream = job->common.fixed.data + HANS_HEADER_SIZE + job->streams_size;
    } else {
        /* The stream's place is known only when the earlier ones are finished. */
        TRY(hansa_buffer_reserve(&worker->scratch, worker->share.slot_size));
        worker->stream = worker->scratch.data;
    }
    if (worker->share.slot_size >= TAIL_SIZE)
        encode_stream(job, worker);
    stream_fence();
    return HANSA_OK;
}

/* A `var` that is too small is reported at the end, when the size needed is known. */
static hansa_status place_core(void *shared, void *own) {
    encode_job *job = shared;
    encode_worker *worker = own;
    hans_header *header = &job->header;
    size_t spilled_rows = worker->share.rows - worker->coded_rows;
    worker->place = job->common.options.reshuff
                        ? job->common.fixed.data + HANS_HEADER_SIZE + job->streams_size
                        : worker->stream;
    worker->var_offset = (size_t)header->spilled_rows * ROW_VALUES;
    job->streams_size += worker->stream_size;
    header->stream_sizes[worker->core] = (uint32_t)worker->stream_size;
    header->spilled_values[worker->core] = (uint32_t)(spilled_rows * ROW_VALUES);
    header->coded_rows += (uint32_t)worker->coded_rows;
    header->spilled_rows += (uint32_t)spilled_rows;
    return HANSA_OK;
}

static void finish_core(void *shared, void *own) {
    const hans_job *job = &((const encode_job *)shared)->common;
    const encode_worker *worker = own;
    if (worker->place != worker->stream)
        memcpy(worker->place, worker->stream, worker->stream_size);
    size_t spilled_rows = worker->share.rows - worker->coded_rows;
    if (worker->var_offset + spilled_rows * ROW_VALUES > job->var.size)
        return;
    for (size_t done = 0; done < spilled_rows; done += TILE_ROWS)
        split_rows(job, worker->share.first_row + worker->coded_rows + done,
                   min_u64(TILE_ROWS, spilled_rows - done), true, false,
                   job->var.data + worker->var_offset + done * ROW_VALUES);
    stream_fence();
}

static hansa_status write_header(encode_job *job) {
    hans_header *header = &job->header;
    size_t spilled = (size_t)header->spilled_rows * ROW_VALUES;
    bool fits = spilled <= job->common.var.size;
    header->cores = (uint32_t)job->common.cores;
    header->magic = HANS_MAGIC * header->cores;
    header->rows = (uint32_t)job->common.rows;
    header->spill_was_written = job->common.options.reshuff && spilled;
    /* After a failure, not even the header of an earlier call may be left to vouch for the streams. */
    memcpy(job->common.fixed.data, fits ? header : &(hans_header){0}, sizeof *header);
    return fits ? HANSA_OK : hansa_hans_refuse_spill(&job->common, header->spilled_rows);
}

hansa_status hansa_hans_encode(hansa_context *context, const hansa_tensor *input, const hansa_tensor *pdf,
                               const hansa_tensor *mantissa, const hansa_tensor *fixed,
                               const hansa_tensor *var, const hansa_hans_options *options) {
    static const pipeline_stages stages = {sizeof(encode_worker), claim_core,    encode_core, place_core,
                                           finish_core,           release_worker};
    encode_job job = {0};
    TRY(hansa_hans_prepare(HANSA_DEVICE_CPU, input, "the input", pdf, mantissa, fixed, var, options,
                           &job.common));
    TRY(hansa_hans_check_room(&job.common));
    job.threads = min_u64(hans_threads(&job.common), (uint64_t)hansa_get_num_threads(context));
    job.common.form.avoids_streams = writes_best_through_cache(job.threads);

    /* The pdf may be stale or absent, so the data itself says which keys must be quick. */
    enum { SAMPLED_ROWS = 64 };
    uint32_t sample[256] = {0};
    count_sample(&job.common, SAMPLED_ROWS, sample);
    hansa_byte_map_focus_on(&job.ranks, sample);
    /* One section would leave a stray in every tenth row of weights, which costs more than a second one. */
    if (job.ranks.sections < USUAL_SECTIONS) {
        job.ranks.first = (uint8_t)(job.ranks.first - SECTION_SIZE / 2);
        job.ranks.sections = USUAL_SECTIONS;
    }
    hansa_fullest_window(sample, SECTION_SIZE, &job.common_keys);
    if (job.common.options.statistic)
        TRY(count_top_bytes(context, &job));
    uint8_t top_bytes[256];
    TRY(hansa_hans_rank_bytes(&job.common, top_bytes));
    for (unsigned rank = 0; rank < 256; rank++)
        job.ranks.table[0][key_of(top_bytes[rank])] = job.ranks.table[1][key_of(top_bytes[rank])] =
            (uint8_t)rank;
    hansa_byte_map_focus(&job.ranks, job.ranks.first, job.ranks.sections);

    TRY(hansa_pipeline_run(context, job.threads, &stages, &job));
    return write_header(&job);
}
