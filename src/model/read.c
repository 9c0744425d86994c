/* Reading tensors. The work is cut at the archive's chunks, so that each is decoded once and by one thread.
 */
#include "archive/aliasing.h"
#include "archive/effort.h"
#include "archive/range.h"
#include "core/error.h"
#include "formats/varints.h"
#include "model/slice.h"
#include "runtime/pipeline.h"

#include <inttypes.h>

typedef struct read_job {
    hansa_context *context;
    const hansa_model *model;
    const hansa_model_entry *const *entries;
    const hansa_tensor *const *outs;
    size_t count;
    const hansa_range *ranges;
    int32_t range_count;
    const hansa_cast_options *options;

    size_t planned; /* how many entries have been begun */
    slice_plan plan;
    int64_t next;
} read_job;

typedef struct read_worker {
    buffer bytes;
    size_t planned;
    slice_plan plan;
    int64_t first, end;
} read_worker;

static hansa_status plan_entry(const read_job *job, size_t number, slice_plan *plan) {
    const hansa_model_entry *entry = job->entries[number];
    REQUIRE_POINTER(entry);
    return hansa_blame_tensor(hansa_slice_plan(job->model, entry, job->ranges, job->range_count,
                                               job->outs[number], job->options, plan),
                              entry->name);
}

/* The bytes of the original that hold the elements from `first` up to `end`. */
static whole_read bytes_of(const hansa_model_entry *entry, const slice_plan *plan, int64_t first,
                           int64_t end) {
    if (entry->is_varints)
        return (whole_read){.start = entry->offset, .end = entry->offset + entry->size};
    uint64_t end_bit = (uint64_t)hansa_slice_place(plan, end - 1) + plan->stored.element_bits;
    return (whole_read){.start = entry->offset + (uint64_t)hansa_slice_place(plan, first) / 8,
                        .end = entry->offset + divide_up(end_bit, 8)};
}

/* The end of the piece that starts with this element: those that start in the same chunk. */
static int64_t piece_end(const hansa_model *model, const hansa_model_entry *entry, const slice_plan *plan,
                         int64_t first) {
    if (plan->is_tangled)
        return plan->count;
    uint64_t start = entry->offset + (uint64_t)hansa_slice_place(plan, first) / 8;
    const hansa_archive *archive = holder_of(model, entry)->archive;
    uint64_t end = archive ? hansa_archive_chunk_end(archive, start) : start + CHUNK_SIZE;
    return hansa_slice_count_before(plan, (int64_t)(end - entry->offset) * 8);
}

static bool has_no_gaps(const slice_plan *plan, whole_read bytes) {
    return bytes.end - bytes.start <= (uint64_t)plan->count * plan->stored.element_bits / 8 + 2;
}

/* ---- Hints ---- */

/* Joins the ranges that are about to be read, where less than a chunk lies between them. */
typedef struct hint_joiner {
    const hansa_source *source;
    uint64_t start, end;
    size_t ranges;
} hint_joiner;

static void add_hint(hint_joiner *hints, whole_read bytes) {
    if (!hints->ranges++ || bytes.start < hints->start || bytes.start >= hints->end + CHUNK_SIZE) {
        source_expect(hints->source, hints->start, hints->end - hints->start);
        hints->start = hints->end = bytes.start;
    }
    hints->end = max_u64(hints->end, bytes.end);
}

static void add_hints(hint_joiner *hints, const hansa_model *model, const hansa_model_entry *entry,
                      const slice_plan *plan) {
    whole_read all = bytes_of(entry, plan, 0, plan->count);
    if (has_no_gaps(plan, all)) {
        add_hint(hints, all);
        return;
    }
    for (int64_t first = 0, end = 0; first < plan->count; first = end) {
        end = piece_end(model, entry, plan, first);
        add_hint(hints, bytes_of(entry, plan, first, end));
    }
}

/* One short range within a chunk would be read before its hint could help. */
static void finish_hints(const hint_joiner *hints, const hansa_archive *archive) {
    if (hints->ranges > 1 || hints->end - hints->start > CHUNK_SIZE ||
        (archive && hints->ranges && hansa_archive_chunk_end(archive, hints->start) < hints->end))
        source_expect(hints->source, hints->start, hints->end - hints->start);
}

/* ---- Reading ---- */

static hansa_status claim_elements(void *shared, void *own, bool *finished) {
    read_job *job = shared;
    read_worker *worker = own;
    for (; job->next == job->plan.count && job->planned < job->count; job->next = 0)
        TRY(plan_entry(job, job->planned++, &job->plan));
    *finished = job->next == job->plan.count;
    if (*finished)
        return HANSA_OK;
    if (worker->planned != job->planned)
        worker->plan = job->plan;
    worker->planned = job->planned;
    worker->first = job->next;
    worker->end = job->next = piece_end(job->model, job->entries[job->planned - 1], &job->plan, job->next);
    return HANSA_OK;
}

static hansa_status read_piece(const hansa_model *model, whole_read piece, uint8_t *out,
                               const whole_read *whole) {
    size_t size = piece.end - piece.start;
    return model->archive ? hansa_range_read(model->archive, piece.start, out, size, whole)
                          : hansa_source_read(model->original, piece.start, out, size);
}

static hansa_status read_varints(const read_job *job, read_worker *worker, whole_read piece) {
    const slice_plan *plan = &worker->plan;
    size_t size = piece.end - piece.start;
    TRY(hansa_buffer_reserve(&worker->bytes, plan->expanded_size + size));
    uint8_t *values = worker->bytes.data;
    TRY(read_piece(job->model, piece, values + plan->expanded_size, NULL));
    if (!expand_varints((cursor){values + plan->expanded_size, size, false},
                        divide_up(plan->stored.element_bits, 8), values, plan->expanded_size))
        return FAIL(HANSA_ERROR_CORRUPT, "it does not have as many values as its shape says");
    return hansa_slice_deliver(job->context, plan, 0, plan->count, values + slice_origin(plan, 0), 0,
                               job->options);
}

static hansa_status read_elements(const read_job *job, read_worker *worker, const hansa_model_entry *entry) {
    const slice_plan *plan = &worker->plan;
    whole_read piece = bytes_of(entry, plan, worker->first, worker->end);
    if (entry->is_varints)
        return read_varints(job, worker, piece);
    whole_read whole = bytes_of(entry, plan, 0, plan->count);
    if (plan->is_bytes) {
        whole.past_cache = outgrows_cache((uint64_t)plan->count);
        return read_piece(holder_of(job->model, entry), piece,
                          plan->out.data + plan->space.starts[TO] / 8 + worker->first, &whole);
    }
    size_t lead = piece.start - entry->offset - (uint64_t)slice_origin(plan, worker->first);
    size_t size = lead + piece.end - piece.start;
    TRY(hansa_buffer_reserve(&worker->bytes, size));
    TRY(read_piece(holder_of(job->model, entry), piece, worker->bytes.data + lead,
                   has_no_gaps(plan, whole) ? &whole : NULL));
    return hansa_slice_deliver(job->context, plan, worker->first, worker->end, worker->bytes.data, size,
                               job->options);
}

static hansa_status process_elements(void *shared, void *own) {
    const read_job *job = shared;
    read_worker *worker = own;
    const hansa_model_entry *entry = job->entries[worker->planned - 1];
    return hansa_blame_tensor(read_elements(job, worker, entry), entry->name);
}

static void release_worker(void *own) {
    read_worker *worker = own;
    hansa_buffer_free(&worker->bytes);
}

/* A failure would leave such a base half changed, and the delta would then be of no use. */
static hansa_status check_apart_from_base(const hansa_model *model, const hansa_model_entry *entry,
                                          const tensor_view *out) {
    base_match match = {0};
    if (model->info.needed_base)
        TRY(hansa_base_resolve(model->archive->base, hansa_entry_key(entry), &match));
    return match_meets(match, hansa_span_of_view(out))
               ? hansa_blame_tensor(FAIL(HANSA_ERROR_INVALID_ARGUMENT, "out overlaps its base"), entry->name)
               : HANSA_OK;
}

static hansa_status run(read_job *job, const hansa_read_options *options) {
    static const pipeline_stages stages = {sizeof(read_worker), claim_elements, process_elements, NULL, NULL,
                                           release_worker};
    REQUIRE_POINTER(job->model);
    hansa_read_options settings;
    TRY(hansa_import_struct(&settings, sizeof settings, options, SIZE_THROUGH(hansa_read_options, cast),
                            "the options struct"));
    job->options = settings.cast;
    uint64_t size = 0;
    bool shares_bytes = false;
    slice_plan plan;
    hint_joiner hints = {.source = job->model->original};
    for (size_t i = 0; i < job->count; i++) {
        TRY(plan_entry(job, i, &plan));
        if (!plan.count)
            continue;
        TRY(check_apart_from_base(holder_of(job->model, job->entries[i]), job->entries[i], &plan.out));
        size += (uint64_t)(hansa_slice_place(&plan, plan.count - 1) - hansa_slice_place(&plan, 0)) / 8;
        shares_bytes |= plan.out.element_bits < 8 && !plan.is_bytes;
        if (hints.source->expect && !job->entries[i]->holder)
            add_hints(&hints, job->model, job->entries[i], &plan);
    }
    finish_hints(&hints, job->model->archive);
    TRY(hansa_pipeline_run(job->context, shares_bytes ? 1 : threads_for_size(size), &stages, job));
    for (size_t i = 0; i < job->count && shares_bytes; i++)
        if (hansa_view_import(job->outs[i], &plan.out) == HANSA_OK)
            hansa_view_clear_spare_bits(&plan.out);
    return HANSA_OK;
}

hansa_status hansa_model_read(hansa_context *context, const hansa_model *model,
                              const hansa_model_entry *entry, const hansa_range *ranges, int32_t range_count,
                              const hansa_tensor *out, const hansa_read_options *options) {
    return run(&(read_job){.context = context,
                           .model = model,
                           .entries = &entry,
                           .outs = &out,
                           .count = 1,
                           .ranges = ranges,
                           .range_count = range_count},
               options);
}

hansa_status hansa_model_read_many(hansa_context *context, const hansa_model *model,
                                   const hansa_model_entry *const *entries, const hansa_tensor *const *outs,
                                   size_t count, const hansa_read_options *options) {
    if (count) {
        REQUIRE_POINTER(entries);
        REQUIRE_POINTER(outs);
    }
    return run(
        &(read_job){.context = context, .model = model, .entries = entries, .outs = outs, .count = count},
        options);
}

hansa_status hansa_model_read_bytes(hansa_context *context, const hansa_model *model, uint64_t offset,
                                    void *out, size_t size) {
    REQUIRE_POINTER(model);
    if (model->archive)
        return hansa_archive_read(context, model->archive, offset, out, size);
    if (offset > model->info.size || size > model->info.size - offset)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "%zu bytes from byte %" PRIu64 " pass the end of the file, which has %" PRIu64, size,
                    offset, model->info.size);
    if (size)
        REQUIRE_POINTER(out);
    return hansa_source_read(model->original, offset, out, size);
}
