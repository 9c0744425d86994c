/* Shows the new file as a pipe, whose bytes are made as they are read. Its tensors are in safetensors' order,
 * so a weight is read once for its scales and once for its elements. */
#include "convert/slab.h"

#include "archive/stream.h"
#include "core/error.h"

typedef struct conversion {
    hansa_context *context;
    const hansa_model *model;
    conversion_plan plan;
    slab_room room;
    slab_cursor cursor;
    size_t begun; /* tensors of the file */
    uint64_t made;
    const uint8_t *unread;
    size_t unread_size;
} conversion;

/* Leaves nothing unread only at the end of the file. */
static hansa_status make_more(conversion *job) {
    const conversion_plan *plan = &job->plan;
    const hansa_convert_options *options = plan->options;
    slab_cursor *slabs = &job->cursor;
    for (;;) {
        if (slabs->weight) {
            TRY(hansa_slabs_next(slabs, &job->room, &job->unread, &job->unread_size));
            if (job->unread_size)
                return HANSA_OK;
            if (slabs->role == ROLE_ELEMENTS && options->report)
                options->report(options->user, &slabs->result);
            slabs->weight = NULL;
        }
        if (job->begun == plan->output_count)
            return HANSA_OK;
        const output_tensor *output = &plan->outputs[plan->file.tensors[job->begun++].name - plan->names];
        TRY(hansa_slabs_begin(job->context, plan, output, &job->room, slabs));
    }
}

static hansa_status refill(conversion *job) {
    hansa_status status = make_more(job);
    if (status != HANSA_OK) {
        hansa_text name = {job->cursor.result.name, job->cursor.result.name_size};
        return FAIL(status, "tensor '%s': %s", hansa_printable_text(name.data, name.size).text,
                    hansa_last_error());
    }
    job->made += job->unread_size;
    double share = (double)job->made / (double)job->plan.file.size;
    return hansa_report_progress(job->plan.options->progress, job->plan.options->user,
                                 (uint64_t)(share * (double)job->model->info.stored_size), job->made);
}

static hansa_status read_converted(const hansa_source *source, uint8_t *out, size_t capacity, size_t *size) {
    conversion *job = source->user;
    if (!job->unread_size)
        TRY(refill(job));
    *size = min_u64(capacity, job->unread_size);
    memcpy(out, job->unread, *size);
    job->unread += *size;
    job->unread_size -= *size;
    return HANSA_OK;
}

static hansa_status write_file(conversion *job, hansa_sink *sink) {
    job->unread = job->plan.file.header.data;
    job->made = job->unread_size = job->plan.file.header.size;
    if (job->plan.options->compress)
        return hansa_compress_stream(job->context, &(hansa_source){.read = read_converted, .user = job}, sink,
                                     job->plan.options->compress);
    while (job->unread_size) {
        TRY(hansa_sink_write(sink, job->unread, job->unread_size));
        job->unread_size = 0;
        TRY(refill(job));
    }
    return HANSA_OK;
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
    conversion job = {.context = context, .model = model};
    hansa_status status = hansa_plan_conversion(model, &settings, &job.plan);
    if (status == HANSA_OK)
        status = write_file(&job, sink);
    hansa_slab_room_free(&job.room);
    hansa_conversion_plan_free(&job.plan);
    return status;
}
