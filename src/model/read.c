/* Reading tensors. The work is cut at the archive's chunks, so that each is decoded once and by one thread.
 */
#include "archive/effort.h"
#include "archive/range.h"
#include "core/error.h"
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
    range_reader reader;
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
    const hansa_model_entry *entry = job->entries[job->planned - 1];
    uint64_t start = entry->offset + (uint64_t)hansa_slice_place(&job->plan, job->next) / 8;
    uint64_t end =
        job->model->archive ? hansa_archive_chunk_end(job->model->archive, start) : start + CHUNK_SIZE;
    worker->first = job->next;
    worker->end = job->next = hansa_slice_count_before(&job->plan, (int64_t)(end - entry->offset) * 8);
    return HANSA_OK;
}

static hansa_status read_original(const hansa_model *model, range_reader *reader, uint64_t offset,
                                  uint8_t *out, size_t size, bool past_cache) {
    return model->archive ? hansa_range_read(reader, model->archive, offset, out, size, past_cache)
                          : hansa_source_read(model->source, offset, out, size);
}

static hansa_status read_elements(const read_job *job, read_worker *worker, const hansa_model_entry *entry) {
    const slice_plan *plan = &worker->plan;
    uint64_t start = (uint64_t)hansa_slice_place(plan, worker->first) / 8;
    size_t size =
        divide_up((uint64_t)hansa_slice_place(plan, worker->end - 1) + plan->stored.element_bits, 8) - start;
    if (plan->is_bytes)
        return read_original(job->model, &worker->reader, entry->offset + start,
                             plan->out.data + plan->space.starts[TO] / 8 + worker->first, size,
                             outgrows_cache((uint64_t)plan->count));
    size_t lead = start - (uint64_t)slice_origin(plan, worker->first);
    TRY(hansa_buffer_reserve(&worker->bytes, lead + size));
    TRY(read_original(job->model, &worker->reader, entry->offset + start, worker->bytes.data + lead, size,
                      false));
    return hansa_slice_deliver(job->context, plan, worker->first, worker->end, worker->bytes.data,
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
    hansa_range_reader_free(&worker->reader);
    hansa_buffer_free(&worker->bytes);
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
    for (size_t i = 0; i < job->count; i++) {
        TRY(plan_entry(job, i, &plan));
        if (!plan.count)
            continue;
        size += (uint64_t)(hansa_slice_place(&plan, plan.count - 1) - hansa_slice_place(&plan, 0)) / 8;
        shares_bytes |= plan.out.element_bits < 8 && !plan.is_bytes;
    }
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
    return hansa_source_read(model->source, offset, out, size);
}
