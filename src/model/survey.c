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

hansa_status hansa_refuse_cut_model(uint64_t expected, uint64_t actual) {
    return FAIL(HANSA_ERROR_FAILED_DOWNLOAD,
                "this safetensors file is truncated, probably by a failed download: expected %" PRIu64
                " bytes, found %" PRIu64,
                expected, actual);
}

hansa_status hansa_survey(source_reader *reader, size_t sniff_size, tensor_list *list) {
    *list = (tensor_list){0};
    source_span start;
    TRY(hansa_reader_peek(reader, sniff_size, &start));
    size_t header_size = hansa_safetensors_header_size(start.data, start.size);
    if (!header_size)
        return hansa_refuse_placeholder(start.data, start.size);
    if (header_size - SAFETENSORS_LENGTH_SIZE > SAFETENSORS_MAX_JSON_SIZE)
        return FAIL(HANSA_ERROR_LIMIT, PAST_A_LIMIT "it claims %zu bytes, and may have %d",
                    header_size - SAFETENSORS_LENGTH_SIZE, SAFETENSORS_MAX_JSON_SIZE);
    TRY(hansa_reader_peek(reader, header_size, &start));
    if (start.size < header_size)
        return FAIL(
            HANSA_ERROR_FAILED_DOWNLOAD,
            "this safetensors file is truncated, probably by a failed download: expected %zu bytes for its "
            "header alone, found %zu",
            header_size, start.size);
    hansa_status status = hansa_safetensors_parse(start.data, header_size, list);
    if (status != HANSA_OK)
        hansa_tensor_list_free(list);
    else if (source_can_seek(reader->source) && reader->source->size < list->end)
        status = hansa_refuse_cut_model(list->end, reader->source->size);
    return status;
}
