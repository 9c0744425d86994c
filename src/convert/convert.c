/* Writes the new file slab by slab. Its tensors are in safetensors' order, so a weight is read once for its
 * scales and once for its elements. */
#include "convert/convert.h"

#include "archive/stream.h"
#include "convert/layers.h"
#include "convert/slab.h"
#include "convert/tiles.h"
#include "core/error.h"

#include <hansa/writer.h>

#include <stdlib.h>

typedef struct conversion {
    const inventory *list;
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

static hansa_status add_to_batch(read_batch *batch, const weight *tensor) {
    return tensor ? hansa_batch_add(batch, tensor->file->model->original, tensor->entry->offset,
                                    tensor->entry->size)
                  : HANSA_OK;
}

/* The new file is in the order of names, and the model may be in any. */
static hansa_status batch_next_inputs(conversion *job) {
    read_batch *batch = &job->room.input.batch;
    hansa_batch_clear(batch);
    while (job->batched < job->plan.output_count && !hansa_batch_is_full(batch)) {
        const weight *source = output_at(&job->plan, job->batched++)->source;
        const weight *const inputs[] = {source, source->scales, source->global};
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
                                 (uint64_t)(share * (double)job->plan.input->model->info.stored_size),
                                 job->made);
}

static hansa_status write_tensor(conversion *job, const output_tensor *output) {
    const hansa_convert_options *options = job->plan.options;
    slab_cursor slabs;
    TRY(hansa_slabs_begin(job->list, &job->plan, output, &job->room, &slabs));
    for (;;) {
        const uint8_t *data = NULL;
        size_t size = 0;
        TRY(hansa_blame_weight(hansa_slabs_next(&slabs, &job->room, &data, &size), output->source));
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
        TRY(hansa_writer_open(job->list->context, job->sink, job->plan.options->compress, &job->writer));
    TRY(put(job, header->data, header->size));
    hansa_buffer_free(header);
    for (size_t i = 0; i < job->plan.output_count; i++) {
        if (i == job->batched)
            TRY(batch_next_inputs(job));
        TRY(write_tensor(job, output_at(&job->plan, i)));
    }
    return job->writer ? hansa_writer_finish(job->writer) : HANSA_OK;
}

hansa_status hansa_write_converted(const inventory *list, model_file *input,
                                   const hansa_convert_options *options, hansa_sink *sink, uint64_t *size) {
    conversion job = {.list = list, .sink = sink};
    hansa_status status = hansa_plan_conversion(input, options, &job.plan);
    if (status == HANSA_OK)
        status = write_file(&job);
    *size = job.made;
    hansa_writer_close(job.writer);
    hansa_slab_room_free(&job.room);
    hansa_conversion_plan_free(&job.plan);
    return status;
}

static hansa_status list_shards(const hansa_model *model, const hansa_convert_options *options,
                                inventory *list) {
    if (options->shard_count)
        REQUIRE_POINTER(options->shards);
    if (!(list->files = calloc(options->shard_count + 1, sizeof *list->files)))
        return FAIL_MEMORY("the list of shards");
    list->files[list->file_count++].model = model;
    for (size_t i = 0; i < options->shard_count; i++) {
        REQUIRE_POINTER(options->shards[i]);
        if (options->shards[i] != model)
            list->files[list->file_count++].model = options->shards[i];
    }
    return HANSA_OK;
}

static hansa_status convert_among_shards(const hansa_model *model, const hansa_convert_options *options,
                                         inventory *list, hansa_sink *sink) {
    int32_t rows = options->stored_block_rows;
    int32_t columns = options->stored_block_columns;
    if (rows > 0 || columns > 0)
        TRY(hansa_state_tile(list->settings, rows > 0 ? rows : DEFAULT_TILE,
                             columns > 0 ? columns : DEFAULT_TILE, NULL));
    TRY(hansa_check_conversion(options));
    TRY(list_shards(model, options, list));
    TRY(hansa_take_inventory(list));
    TRY(hansa_choose_outcomes(list, &(layer_policy){.kind = &(model_kind){.row_count = 0}}, options));
    return hansa_write_converted(list, &list->files[0], options, sink, &(uint64_t){0});
}

hansa_status hansa_check_conversion(const hansa_convert_options *options) {
    if (options->scheme)
        return hansa_scheme_import(options->scheme, &(quant_scheme){0});
    const dtype_info *type = hansa_dtype_info(options->dtype);
    if (!type || type->kind != KIND_FLOAT || type->code == HANSA_HIFLOAT4)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "a model can be cast only to a float type, not to %s",
                    type ? type->name : "that number");
    return HANSA_OK;
}

hansa_status hansa_model_convert(hansa_context *context, const hansa_model *model, hansa_sink *sink,
                                 const hansa_convert_options *options) {
    REQUIRE_POINTER(model);
    REQUIRE_POINTER(sink);
    REQUIRE_POINTER(options);
    hansa_convert_options ours;
    TRY(hansa_import_struct(&ours, sizeof ours, options, SIZE_THROUGH(hansa_convert_options, user),
                            "the options struct"));
    stored_settings settings = {.bytes_are_hifloat8 = ours.stored_as_hifloat8};
    inventory list = {.context = context, .settings = &settings, .may_have_usual_tiles = true};
    hansa_status status = convert_among_shards(model, &ours, &list, sink);
    hansa_inventory_free(&list);
    hansa_settings_free(&settings);
    return status;
}
