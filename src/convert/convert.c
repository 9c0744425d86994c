/* Writes the new file slab by slab. Its tensors are in safetensors' order, so a weight is read once for its
 * scales and once for its elements. */
#include "convert/slab.h"

#include "archive/stream.h"
#include "core/error.h"

#include <hansa/writer.h>

typedef struct conversion {
    hansa_context *context;
    const hansa_model *model;
    conversion_plan plan;
    slab_room room;
    size_t batched; /* tensors of the file whose inputs have been offered to the room's batch */
    hansa_sink *sink;
    hansa_writer *writer; /* NULL unless the file goes into an archive */
    uint64_t made;
} conversion;

static const output_tensor *output_at(const conversion_plan *plan, size_t number) {
    return &plan->outputs[plan->file.tensors[number].name - plan->names];
}

static hansa_status add_to_batch(read_batch *batch, stored_tensor tensor) {
    return tensor.entry
               ? hansa_batch_add(batch, tensor.model->original, tensor.entry->offset, tensor.entry->size)
               : HANSA_OK;
}

/* The new file is in the order of names, and the model may be in any. */
static hansa_status batch_next_inputs(conversion *job) {
    read_batch *batch = &job->room.batch;
    hansa_batch_clear(batch);
    while (job->batched < job->plan.output_count && !hansa_batch_is_full(batch)) {
        const weight *source = output_at(&job->plan, job->batched++)->plan->source;
        const stored_tensor inputs[] = {source->elements, source->scales, source->global};
        for (size_t i = 0; i < COUNT_OF(inputs) && !hansa_batch_is_full(batch); i++)
            TRY(add_to_batch(batch, inputs[i]));
    }
    return hansa_batch_fetch(batch);
}

static hansa_status put(conversion *job, const uint8_t *data, size_t size) {
    const hansa_convert_options *options = job->plan.options;
    TRY(job->writer ? hansa_writer_write(job->writer, data, size) : hansa_sink_write(job->sink, data, size));
    job->made += size;
    double share = (double)job->made / (double)job->plan.file.size;
    return hansa_report_progress(options->progress, options->user,
                                 (uint64_t)(share * (double)job->model->info.stored_size), job->made);
}

static hansa_status blame(hansa_status status, const output_tensor *output) {
    hansa_text name = output->plan->source->name;
    if (status == HANSA_OK)
        return HANSA_OK;
    return FAIL(status, "tensor '%s': %s", hansa_printable_text(name.data, name.size).text,
                hansa_last_error());
}

static hansa_status write_tensor(conversion *job, const output_tensor *output) {
    const hansa_convert_options *options = job->plan.options;
    slab_cursor slabs;
    TRY(blame(hansa_slabs_begin(job->context, &job->plan, output, &job->room, &slabs), output));
    for (;;) {
        const uint8_t *data = NULL;
        size_t size = 0;
        TRY(blame(hansa_slabs_next(&slabs, &job->room, &data, &size), output));
        if (!size)
            break;
        TRY(put(job, data, size));
    }
    if (output->role == ROLE_ELEMENTS && options->report)
        options->report(options->user, &slabs.result);
    return HANSA_OK;
}

static hansa_status write_file(conversion *job) {
    buffer *header = &job->plan.file.header;
    if (job->plan.options->compress)
        TRY(hansa_writer_open(job->context, job->sink, job->plan.options->compress, &job->writer));
    TRY(put(job, header->data, header->size));
    hansa_buffer_free(header);
    for (size_t i = 0; i < job->plan.output_count; i++) {
        if (i == job->batched)
            TRY(batch_next_inputs(job));
        TRY(write_tensor(job, output_at(&job->plan, i)));
    }
    return job->writer ? hansa_writer_finish(job->writer) : HANSA_OK;
}

hansa_status hansa_model_convert(hansa_context *context, const hansa_model *model, hansa_sink *sink,
                                 const hansa_convert_options *options) {
    REQUIRE_POINTER(model);
    REQUIRE_POINTER(sink);
    REQUIRE_POINTER(options);
    hansa_convert_options settings;
    TRY(hansa_import_struct(&settings, sizeof settings, options, SIZE_THROUGH(hansa_convert_options, user),
                            "the options struct"));
    if (settings.shard_count)
        REQUIRE_POINTER(settings.shards);
    conversion job = {.context = context, .model = model, .sink = sink};
    hansa_status status = hansa_plan_conversion(model, &settings, &job.plan);
    if (status == HANSA_OK)
        status = write_file(&job);
    hansa_writer_close(job.writer);
    hansa_slab_room_free(&job.room);
    hansa_conversion_plan_free(&job.plan);
    return status;
}
