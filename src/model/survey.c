#include "model/survey.h"

#include "core/bytes.h"
#include "core/error.h"

#include <inttypes.h>

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

hansa_status hansa_refuse_placeholder(const uint8_t *start, size_t size) {
    char copy[SNIFF_SIZE + 1] = "";
    memcpy(copy, start, min_u64(size, SNIFF_SIZE));
    const char *text = copy + (starts_with(copy, "\xEF\xBB\xBF") ? 3 : 0);
    text += strspn(text, " \t\r\n");
    if (starts_with(text, "version https://git-lfs.github.com/spec/"))
        return FAIL(HANSA_ERROR_FAILED_DOWNLOAD,
                    "this is a git-lfs pointer, not the file itself, which 'git lfs pull' fetches");
    if (*text == '<' &&
        (strcasestr(text, "<html") || strcasestr(text, "<!doctype html") || strcasestr(text, "<body")))
        return FAIL(HANSA_ERROR_FAILED_DOWNLOAD,
                    "this is an HTML page, probably an error from a failed download");
    if (starts_with(text, "<?xml") && strstr(text, "<Error>"))
        return FAIL(HANSA_ERROR_FAILED_DOWNLOAD,
                    "this is a storage server's XML error page, from a failed download");
    return HANSA_OK;
}

#define CUT_MODEL "this %s file is truncated, probably by a failed download: "

hansa_status hansa_refuse_cut_model(const file_format *format, uint64_t expected, uint64_t actual) {
    return FAIL(HANSA_ERROR_FAILED_DOWNLOAD, CUT_MODEL "expected %" PRIu64 " bytes, found %" PRIu64,
                format->name, expected, actual);
}

size_t hansa_survey_size(const uint8_t *start, size_t size) {
    format_match match;
    hansa_recognise_format(start, size, &match);
    return max_u64(match.header_size, SNIFF_SIZE);
}

hansa_status hansa_survey(source_reader *reader, size_t sniff_size, const file_format **format,
                          tensor_list *list) {
    *list = (tensor_list){0};
    *format = &hansa_bytes_format;
    source_span start;
    format_match match;
    TRY(hansa_reader_peek(reader, sniff_size, &start));
    TRY(hansa_recognise_format(start.data, start.size, &match));
    if (!match.header_size)
        return hansa_refuse_placeholder(start.data, start.size);
    TRY(hansa_reader_peek(reader, match.header_size, &start));
    if (start.size < match.header_size)
        return FAIL(HANSA_ERROR_FAILED_DOWNLOAD,
                    CUT_MODEL "expected %zu bytes for its header alone, found %zu", match.format->name,
                    match.header_size, start.size);
    const hansa_source *whole = source_can_seek(reader->source) ? reader->source : NULL;
    hansa_status status = match.format->list(&(file_view){start.data, start.size, whole}, list);
    if (status != HANSA_OK) {
        hansa_tensor_list_free(list);
        return status;
    }
    *format = match.format;
    return whole && whole->size < list->end ? hansa_refuse_cut_model(*format, list->end, whole->size)
                                            : HANSA_OK;
}
