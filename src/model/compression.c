#include "model/compression.h"

#include "archive/linked_loans.h"
#include "core/bytes.h"
#include "core/dtype.h"
#include "core/error.h"
#include "model/data_files.h"
#include "model/narrow_by_base.h"
#include "model/survey.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

/* Elements that the codecs do not know are coded as integers of their width. */
static hansa_dtype coding_type(const file_format *format, const hansa_model_entry *entry) {
    if (entry->blocks || entry->is_varints)
        return HANSA_UINT8;
    /* Outside safetensors an unknown type may be a record, or a bfloat16 that NumPy cannot name. */
    if (entry->dtype == HANSA_UNDEFINED && !entry->is_big_endian && format != &hansa_safetensors_format)
        return HANSA_UNDEFINED;
    if (entry->dtype != HANSA_UNDEFINED && !entry->is_big_endian)
        return entry->dtype;
    uint64_t count = hansa_entry_element_count(entry);
    uint64_t width = count && entry->size % count == 0 ? entry->size / count : 1;
    return width == 2 ? HANSA_UINT16 : width == 4 ? HANSA_UINT32 : width == 8 ? HANSA_UINT64 : HANSA_UINT8;
}

typedef struct base_search {
    const hansa_base *base;
    file_setting setting;
    bool has_met_saved;
} base_search;

static hansa_status find_base(base_search *search, const hansa_model_entry *entry, typed_range *range) {
    base_match *match = &range->base;
    range_take_loan(range, search->setting.borrowed);
    if (match->count || !search->base)
        return HANSA_OK;
    TRY(hansa_base_resolve(search->base, hansa_entry_key(entry), match));
    if (hansa_match_lies_in(*match, search->setting.saved)) {
        *match = (base_match){0};
        search->has_met_saved = true;
    }
    return HANSA_OK;
}

/* A tied weight has several names, of which the base may know any. */
static hansa_status find_base_by_any_name(base_search *search, const hansa_model_entry *first,
                                          const hansa_model_entry *end, typed_range *range) {
    for (const hansa_model_entry *entry = first;
         !range->base.count && entry < end && entry->offset == first->offset && entry->size == first->size;
         entry++)
        TRY(find_base(search, entry, range));
    return HANSA_OK;
}

/* One range for each tensor, except that small neighbours of one type share one, and the tiniest get none. */
static hansa_status plan_ranges(const file_format *format, const tensor_list *list, base_search *search,
                                typed_range *ranges, size_t *range_count) {
    size_t count = 0;
    bool last_is_open = false;
    uint64_t covered = 0;
    for (size_t i = 0; i < list->count; i++) {
        const hansa_model_entry *entry = &list->entries[i];
        assert(!i || entry[-1].offset <= entry->offset);
        if (!entry->size || entry->offset < covered)
            continue;
        typed_range range = {.offset = entry->offset,
                             .size = entry->size,
                             .dtype = coding_type(format, entry),
                             .row_length = entry->strides ? hansa_entry_strided_row_length(entry)
                                                          : row_length_of(entry->rank, entry->shape),
                             .blocks = entry->blocks};
        if (range.size >= MIN_RANGE_SIZE)
            TRY(find_base_by_any_name(search, entry, list->entries + list->count, &range));
        bool small = range.size < SMALL_TENSOR && !range.base.count;
        if (small && last_is_open && range.offset == covered && range.dtype == ranges[count - 1].dtype &&
            range.blocks == ranges[count - 1].blocks) {
            ranges[count - 1].size += range.size;
        } else {
            count -= count && ranges[count - 1].size < MIN_RANGE_SIZE;
            ranges[count++] = range;
        }
        last_is_open = small;
        covered = range.offset + range.size;
    }
    *range_count = count;
    return HANSA_OK;
}

/* Where names match little of a file, a base of its size does better, though the delta then lists no tensors
 * without it. */
static bool needs_whole_match(uint64_t size, const typed_range *ranges, size_t count) {
    enum { TRIFLE = 64 << 10 };
    uint64_t matched = 0;
    for (size_t i = 0; i < count; i++) {
        if (range_is_borrowed(&ranges[i]))
            return false;
        matched += ranges[i].base.count ? ranges[i].size : 0;
    }
    return !matched || size > matched + max_u64(matched, TRIFLE);
}

static hansa_status plan_whole_match(const hansa_source *source, base_search *search, typed_range *ranges,
                                     size_t *range_count) {
    hansa_model_entry whole = entry_for_bytes(source->size);
    typed_range range = {.size = whole.size, .dtype = whole.dtype};
    if (source_can_seek(source) && needs_whole_match(source->size, ranges, *range_count))
        TRY(find_base(search, &whole, &range));
    if (range.base.count) {
        ranges[0] = range;
        *range_count = 1;
    }
    return HANSA_OK;
}

static const hansa_base *base_if_matched(const archive_plan *plan, const base_search *search, bool is_named,
                                         const hansa_compress_options *options) {
    size_t most = 0;
    for (size_t i = 0; i < plan->range_count; i++)
        most = max_u64(most, range_is_borrowed(&plan->ranges[i]) ? 0 : plan->ranges[i].base.count);
    most += !most && plan->borrowed && plan->borrowed->base;
    const char *warning =
        most > 1 ? "several files of the base have a tensor of the same name, type and shape; the delta may "
                   "need any of them, so keep them all"
        : search->has_met_saved ? "the base shares its memory with what is being saved, which is therefore "
                                  "stored whole; a base must be a copy of the earlier weights"
        : is_named ? "nothing in the base matches this file's tensors, by name or by values, so it is stored "
                     "whole, not as a delta; check that it is the right base"
                   : "this file lists no tensors, and is a pipe or has the size of no file in the base, so "
                     "it is stored whole, not as a delta";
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

static hansa_status warn_of_archive(source_reader *reader, const hansa_compress_options *options) {
    if (!options->warning || options->flags & HANSA_COMPRESS_RAW)
        return HANSA_OK;
    source_span start;
    TRY(hansa_reader_peek(reader, MAGIC_SIZE, &start));
    if (hansa_is_archive(start.data, start.size))
        options->warning(options->user,
                         "this is a Hansa archive already, so compressing it again gains nothing");
    return HANSA_OK;
}

/* Ranges that turn out to need no base are planned again, since small ones can then be joined. */
static hansa_status plan_links(const hansa_source *source, const tensor_list *list,
                               const hansa_compress_options *options, file_compression *compression) {
    archive_plan *plan = &compression->plan;
    hansa_status status = hansa_plan_linked_loans(source, options->base, compression->ranges,
                                                  plan->range_count, &compression->linked);
    if (status != HANSA_ERROR_UNSUPPORTED)
        TRY(status);
    else if (options->warning)
        options->warning(options->user, "this is stored whole, since a delta needs hard links to the "
                                        "checkpoint before it, and none can be made here");
    plan->borrowed = status == HANSA_OK && loan_count(&compression->linked) ? &compression->linked : NULL;
    return plan->borrowed ? HANSA_OK
                          : plan_ranges(compression->format, list, &(base_search){0}, compression->ranges,
                                        &plan->range_count);
}

static hansa_status plan_file(source_reader *reader, const hansa_compress_options *options,
                              file_setting setting, tensor_list *list, file_compression *compression) {
    archive_plan *plan = &compression->plan;
    TRY(judge_survey(hansa_survey(reader, SNIFF_SIZE, &compression->format, list), options));
    TRY(hansa_list_data_file(reader->source, &compression->format, list));
    bool is_named = compression->format != &hansa_bytes_format;
    if (!is_named)
        TRY(warn_of_archive(reader, options));
    compression->least_size = options->flags & HANSA_COMPRESS_RAW ? 0 : list->end;
    TRY(hansa_tensor_list_admit_unlisted(list));
    typed_range *ranges = malloc((list->count + 1) * sizeof *ranges);
    if (!ranges)
        return FAIL_MEMORY("the list of tensors");
    plan->ranges = compression->ranges = ranges;
    base_search search = {.base = options->base, .setting = setting};
    plan->borrowed = setting.borrowed;
    TRY(plan_ranges(compression->format, list, &search, ranges, &plan->range_count));
    if (options->base && !options->base->link && source_can_seek(reader->source))
        TRY(hansa_narrow_by_base(reader->source, list, options->base, setting.saved, ranges,
                                 plan->range_count, &compression->recipes));
    if (compression->format->has_whole_key)
        TRY(plan_whole_match(reader->source, &search, ranges, &plan->range_count));
    if (options->base && options->base->link)
        TRY(plan_links(reader->source, list, options, compression));
    else
        plan->base = base_if_matched(plan, &search, is_named, options);
    hansa_tensor_list_free(list);
    return hansa_find_precedents(reader->source, ranges, plan->range_count);
}

hansa_status hansa_compression_begin(hansa_context *context, source_reader *reader, hansa_sink *sink,
                                     const hansa_compress_options *options, file_setting setting,
                                     file_compression *compression) {
    assert(!reader->position);
    *compression = (file_compression){0};
    tensor_list list;
    hansa_status status = plan_file(reader, options, setting, &list, compression);
    hansa_tensor_list_free(&list);
    TRY(status);
    return hansa_archive_begin(context, &compression->plan, sink, options, &compression->writer);
}

void hansa_compression_note_memory(file_compression *compression, uint64_t offset, memory_span piece) {
    typed_range *ranges = compression->ranges;
    size_t count = compression->plan.base ? compression->plan.range_count : 0;
    size_t first = 0;
    for (size_t high = count; first < high;) {
        size_t middle = first + (high - first) / 2;
        if (ranges[middle].offset + ranges[middle].size <= offset)
            first = middle + 1;
        else
            high = middle;
    }
    for (size_t i = first; i < count && ranges[i].offset < offset + (piece.end - piece.start); i++)
        if (match_meets(ranges[i].base, piece))
            ranges[i].base = (base_match){0};
}

hansa_status hansa_compression_end(file_compression *compression, source_reader *reader) {
    TRY(hansa_archive_continue(&compression->writer, reader, true));
    /* Only now can a pipe turn out to be short. */
    uint64_t size = compression->writer.tally.content_size;
    if (size < compression->least_size)
        return hansa_refuse_cut_model(compression->format, compression->least_size, size);
    return hansa_archive_end(&compression->writer);
}

void hansa_compression_free(file_compression *compression) {
    hansa_archive_writer_free(&compression->writer);
    hansa_borrowing_free(&compression->linked);
    hansa_buffer_free(&compression->recipes);
    free(compression->ranges);
}
