/* Compressing a file: the model layer tells the archive layer which bytes are numbers. */
#include "archive/stream.h"
#include "core/bytes.h"
#include "core/dtype.h"
#include "core/error.h"
#include "model/model.h"
#include "model/survey.h"

#include <stdio.h>
#include <stdlib.h>

/* A type that we do not know is coded as integers of its width. */
static hansa_dtype coding_type(const hansa_model_entry *entry) {
    if (entry->dtype != HANSA_UNDEFINED)
        return entry->dtype;
    uint64_t count = hansa_entry_element_count(entry);
    uint64_t width = count && entry->size % count == 0 ? entry->size / count : 1;
    return width == 2 ? HANSA_UINT16 : width == 4 ? HANSA_UINT32 : width == 8 ? HANSA_UINT64 : HANSA_UINT8;
}

/* One range for each tensor, except that small neighbours of one type share one, and the tiniest get none. */
static size_t plan_ranges(const tensor_list *list, const hansa_base *base, typed_range *ranges) {
    size_t count = 0;
    bool last_is_open = false;
    uint64_t covered = 0;
    for (size_t i = 0; i < list->count; i++) {
        const hansa_model_entry *entry = &list->entries[i];
        if (!entry->size || entry->offset < covered)
            continue;
        typed_range range = {.offset = entry->offset,
                             .size = entry->size,
                             .dtype = coding_type(entry),
                             .row_length = row_length_of(entry->rank, entry->shape)};
        if (base && range.size >= MIN_RANGE_SIZE)
            range.base = hansa_base_find(base, hansa_entry_key(entry));
        bool small = range.size < SMALL_TENSOR && !range.base.count;
        if (small && last_is_open && range.offset == covered && range.dtype == ranges[count - 1].dtype) {
            ranges[count - 1].size += range.size;
        } else {
            count -= count && ranges[count - 1].size < MIN_RANGE_SIZE;
            ranges[count++] = range;
        }
        last_is_open = small;
        covered = range.offset + range.size;
    }
    return count;
}

static size_t plan_bytes(const hansa_source *source, const hansa_base *base, typed_range *ranges) {
    hansa_model_entry whole = entry_for_bytes(source->size);
    ranges[0] = (typed_range){
        .size = whole.size, .dtype = whole.dtype, .base = hansa_base_find(base, hansa_entry_key(&whole))};
    return source_can_seek(source) && ranges[0].base.count;
}

static const hansa_base *base_if_matched(const archive_plan *plan, bool is_named,
                                         const hansa_compress_options *options) {
    size_t most = 0;
    for (size_t i = 0; i < plan->range_count; i++)
        most = max_u64(most, plan->ranges[i].base.count);
    const char *warning =
        most > 1 ? "several files of the base have a tensor of one name, type and shape; the delta may need "
                   "any of them"
        : is_named ? "nothing in the base matches this file by name, type and shape, so it is stored whole"
                   : "this is not safetensors, and is a pipe or has the size of no file in the base, so it "
                     "is stored whole";
    if (most != 1 && options->base && options->warning)
        options->warning(options->user, warning);
    return most ? options->base : NULL;
}

/* Decides whether what the survey found is a reason to stop. */
static hansa_status judge_survey(hansa_status found, const hansa_compress_options *options) {
    if (found == HANSA_ERROR_FAILED_DOWNLOAD && (options->flags & HANSA_COMPRESS_RAW))
        return HANSA_OK;
    if (found != HANSA_ERROR_WRONG_FORMAT && found != HANSA_ERROR_LIMIT)
        return found;
    if (options->warning) {
        char message[ERROR_MESSAGE_CAPACITY];
        snprintf(message, sizeof message, "%s; compressing the file as plain bytes", hansa_last_error());
        options->warning(options->user, message);
    }
    return HANSA_OK;
}

static hansa_status write_model(hansa_context *context, source_reader *reader, tensor_list *list,
                                hansa_sink *sink, const hansa_compress_options *options) {
    typed_range *ranges = malloc((list->count + 1) * sizeof *ranges);
    if (!ranges)
        return FAIL_MEMORY("the list of tensors");
    archive_plan plan = {.ranges = ranges,
                         .range_count = list->end ? plan_ranges(list, options->base, ranges)
                                                  : plan_bytes(reader->source, options->base, ranges),
                         .least_size = options->flags & HANSA_COMPRESS_RAW ? 0 : list->end};
    plan.base = base_if_matched(&plan, list->end, options);
    hansa_tensor_list_free(list);
    hansa_status status = hansa_find_twins(reader->source, ranges, plan.range_count);
    if (status == HANSA_OK)
        status = hansa_archive_write(context, reader, &plan, sink, options);
    free(ranges);
    /* Only now can a pipe turn out to be short. */
    return status == HANSA_ERROR_TRUNCATED ? hansa_refuse_cut_model(plan.least_size, reader->position)
                                           : status;
}

hansa_status hansa_compress_stream(hansa_context *context, hansa_source *source, hansa_sink *sink,
                                   const hansa_compress_options *options) {
    REQUIRE_POINTER(source);
    REQUIRE_POINTER(sink);
    hansa_compress_options settings;
    TRY(hansa_import_compress_options(options, &settings));
    source_reader reader = {.source = source};
    tensor_list list;
    hansa_status status = judge_survey(hansa_survey(&reader, SNIFF_SIZE, &list), &settings);
    if (status == HANSA_OK)
        status = write_model(context, &reader, &list, sink, &settings);
    hansa_tensor_list_free(&list);
    hansa_reader_close(&reader);
    return status;
}

hansa_status hansa_compress_buffer(hansa_context *context, const void *data, size_t size, void *out,
                                   size_t capacity, size_t *out_size, const hansa_compress_options *options) {
    TRY(hansa_check_buffers(data, size, out, capacity, out_size));
    hansa_source source = hansa_memory_source(data, size);
    hansa_sink sink = memory_sink(out, capacity);
    TRY(hansa_compress_stream(context, &source, &sink, options));
    *out_size = sink.size;
    return HANSA_OK;
}
