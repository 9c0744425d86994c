#include "folder/content.h"

#include "archive/container.h"
#include "codec/guess.h"
#include "model/survey.h"

#include <hansa/model.h>

#include <string.h>

enum { SAMPLE_SIZE = 32 << 10, SAMPLE_COUNT = 5 };

static bool has_at(const source_span *start, size_t offset, const char *bytes, size_t size) {
    return start->size >= offset + size && memcmp(start->data + offset, bytes, size) == 0;
}

#define HAS_AT(start, offset, literal) has_at(start, offset, literal, sizeof(literal) - 1)

/* In any encoding. Numbers cannot go far without a byte that would be an odd control character. */
static bool is_text(const source_span *start) {
    size_t zeros = 0;
    size_t controls = 0;
    for (size_t i = 0; i < start->size; i++) {
        uint8_t byte = start->data[i];
        zeros += !byte;
        controls += byte && byte < ' ' && !strchr("\t\n\v\f\r\033", byte);
    }
    bool marks_wide_text = HAS_AT(start, 0, "\xFF\xFE") || HAS_AT(start, 0, "\xFE\xFF");
    return marks_wide_text || (!controls && zeros <= start->size / 4 * 3);
}

/* A zip file's first member has its name from byte 30 on. */
static bool is_zip_of_weights(const source_span *start) {
    if (!HAS_AT(start, 0, "PK\3\4") || start->size < 30)
        return false;
    size_t name_end = 30 + load_le(start->data + 26, 2);
    return HAS_AT(start, name_end - strlen("data.pkl"), "data.pkl") ||
           HAS_AT(start, name_end - strlen(".npy"), ".npy");
}

static bool has_signature_of_weights(const source_span *start, const char *path) {
    format_match match;
    const char *dot = strrchr(path, '.');
    /* ONNX has no signature, but starts with the field of its version. */
    bool is_onnx = dot && strcmp(dot, ".onnx") == 0 && HAS_AT(start, 0, "\x08");
    return (hansa_recognise_format(start->data, min_u64(start->size, SNIFF_SIZE), &match) == HANSA_OK &&
            match.format == &hansa_safetensors_format) ||
           HAS_AT(start, 0, "GGUF") || HAS_AT(start, 0, "\x93NUMPY") || is_zip_of_weights(start) || is_onnx ||
           HAS_AT(start, 2,
                  "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19"); /* torch.save's older stream */
}

/* For the models that have no signature of their own, such as TorchScript, or ONNX under a cache's name. */
static hansa_status judge_by_tensors(const hansa_source *source, content_kind *kind) {
    source_reader reader = {.source = source};
    const file_format *format = NULL;
    tensor_list list;
    hansa_status status = hansa_survey(&reader, SNIFF_SIZE, &format, &list);
    if (format != &hansa_bytes_format)
        *kind = CONTENT_WEIGHTS;
    hansa_tensor_list_free(&list);
    hansa_reader_close(&reader);
    return status == HANSA_ERROR_WRONG_FORMAT || status == HANSA_ERROR_LIMIT ||
                   status == HANSA_ERROR_FAILED_DOWNLOAD
               ? HANSA_OK
               : status;
}

static size_t count_floats(const source_span *sample) {
    size_t size = 0;
    guessed_run run = {0};
    while (hansa_guess_run(sample->data, sample->size, run.end, &run))
        size += run.dtype == HANSA_UINT16 || run.dtype == HANSA_UINT32 || run.dtype == HANSA_UINT64
                    ? 0
                    : run.end - run.start;
    return size;
}

static hansa_status sniff(const hansa_source *source, const char *path, buffer *room, content_kind *kind) {
    source_span sample = {.size = min_u64(source->size, SAMPLE_SIZE)};
    TRY(hansa_source_view(source, 0, sample.size, room, &sample.data));
    *kind = hansa_is_archive(sample.data, sample.size) ? CONTENT_ARCHIVE
            : has_signature_of_weights(&sample, path)  ? CONTENT_WEIGHTS
            : is_text(&sample)                         ? CONTENT_TEXT
                                                       : CONTENT_OTHER;
    if (*kind == CONTENT_OTHER)
        TRY(judge_by_tensors(source, kind));
    /* The samples of a sound recording look like floats. */
    if (*kind != CONTENT_OTHER || HAS_AT(&sample, 0, "RIFF"))
        return HANSA_OK;
    size_t floats = 0;
    for (uint64_t i = 0; i < SAMPLE_COUNT; i++) {
        TRY(hansa_source_view(source, (source->size - sample.size) / SAMPLE_COUNT / 2 * (2 * i + 1),
                              sample.size, room, &sample.data));
        floats += count_floats(&sample);
    }
    *kind = floats > SAMPLE_COUNT * sample.size / 2 ? CONTENT_WEIGHTS : CONTENT_OTHER;
    return HANSA_OK;
}

hansa_status hansa_sniff_content(const tree_entry *entry, content_kind *kind) {
    *kind = entry->facts.size ? CONTENT_OTHER : CONTENT_TEXT;
    if (!entry->facts.size)
        return HANSA_OK;
    hansa_source *source = NULL;
    hansa_status status = hansa_source_from_path(entry->path, &source);
    if (status == HANSA_ERROR_IO && (hansa_last_errno() == EACCES || hansa_last_errno() == ENOENT))
        return HANSA_OK;
    buffer room = {0};
    if (status == HANSA_OK && source_can_seek(source))
        status = sniff(source, entry->path, &room, kind);
    hansa_buffer_free(&room);
    hansa_source_close(source);
    return hansa_blame_path(status, entry->path);
}

static hansa_status read_original(const hansa_source *source, uint64_t offset, uint8_t *out, size_t size) {
    return hansa_model_read_bytes(NULL, source->user, offset, out, size);
}

/* A delta cannot be looked into without its base, and gives as little away. */
static hansa_status sniff_model(hansa_model *model, const char *archive_path, content_kind *kind) {
    const hansa_model_info *info = hansa_model_get_info(model);
    *kind = info->tensor_count || info->needed_base ? CONTENT_WEIGHTS : CONTENT_TEXT;
    if (*kind == CONTENT_WEIGHTS || !info->size)
        return HANSA_OK;
    path_text path;
    TRY(hansa_name_as(archive_path, false, &path));
    buffer room = {0};
    hansa_status status = sniff(&(hansa_source){.read_at = read_original, .user = model, .size = info->size},
                                path.text, &room, kind);
    hansa_buffer_free(&room);
    return status;
}

hansa_status hansa_sniff_original(const tree_entry *archive, content_kind *kind) {
    hansa_source *source = NULL;
    hansa_model *model = NULL;
    hansa_status status = hansa_source_from_path(archive->path, &source);
    if (status == HANSA_OK)
        status = hansa_model_open(NULL, source, &model);
    if (status == HANSA_OK)
        status = sniff_model(model, archive->path, kind);
    hansa_model_close(model);
    hansa_source_close(source);
    if (status != HANSA_OK)
        *kind = CONTENT_OTHER;
    return status == HANSA_ERROR_IO || status == HANSA_ERROR_OUT_OF_MEMORY
               ? hansa_blame_path(status, archive->path)
               : HANSA_OK;
}
