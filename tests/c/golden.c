#include "golden.h"

#include "archive/container.h"
#include "core/error.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#ifndef _WIN32
#include <glob.h>
#endif

static bytes read_file(const char *path) {
    struct stat facts;
    FILE *file = fopen(path, "rb");
    if (!file || fstat(fileno(file), &facts) != 0)
        abort();
    bytes content = {must_allocate((size_t)facts.st_size), (size_t)facts.st_size};
    assert_int_equal(fread(content.data, 1, content.size, file), content.size);
    fclose(file);
    return content;
}

bytes golden_file(const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", GOLDEN_FOLDER, name);
    return read_file(path);
}

size_t each_golden_file(const char *pattern, void (*visit)(bytes file)) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", GOLDEN_FOLDER, pattern);
    glob_t found;
    assert_int_equal(glob(path, 0, NULL, &found), 0);
    size_t count = found.gl_pathc;
    for (size_t i = 0; i < count; i++) {
        bytes file = read_file(found.gl_pathv[i]);
        visit(file);
        free(file.data);
    }
    globfree(&found);
    return count;
}

const hansa_base *golden_base(void) {
    static const char *const names[] = {"base/model.safetensors",   "base/tensor.hansa",
                                        "base/bytes.bin",           "base/unknown.safetensors",
                                        "base/trained.safetensors", "base/wide.safetensors"};
    static bytes files[COUNT_OF(names)];
    static hansa_source *sources[COUNT_OF(names)];
    static hansa_model *models[COUNT_OF(names)];
    static hansa_base *base;
    if (base)
        return base;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        files[i] = golden_file(names[i]);
        assert_ok(hansa_source_from_memory(files[i].data, files[i].size, &sources[i]));
        assert_ok(hansa_model_open(NULL, sources[i], &models[i]));
    }
    assert_ok(hansa_base_from_models((const hansa_model *const *)models, COUNT_OF(names), "golden", &base));
    return base;
}

bytes resealed(bytes archive) {
    uint8_t *copy = must_allocate(2 * archive.size + ARCHIVE_HEADER_SIZE + RECORD_HEADER_SIZE + FOOTER_SIZE);
    uint8_t *index = must_allocate(archive.size);
    memcpy(copy, archive.data, archive.size);
    store_le(copy + 12, hash_bytes(copy, 12, 0), 4);
    record_tally tally = {0};
    size_t at = ARCHIVE_HEADER_SIZE;
    while (at + RECORD_HEADER_SIZE <= archive.size) {
        record header = read_record_fields(copy + at);
        const uint8_t *payload = copy + at + RECORD_HEADER_SIZE;
        if (header.kind == RECORD_END || header.payload_size > archive.size - at - RECORD_HEADER_SIZE)
            break;
        header.tail_size = (uint32_t)min_u64(header.tail_size, header.payload_size);
        if (header.kind == CODEC_STORED)
            header.hash = hash_bytes(payload, header.payload_size, 0);
        hansa_write_record_header(&header, payload, tally.content_size, copy + at);
        hansa_tally_entry(&tally,
                          memcpy(index + tally.count * INDEX_ENTRY_SIZE, copy + at, INDEX_ENTRY_SIZE));
        at += RECORD_HEADER_SIZE + header.payload_size;
    }
    size_t index_size = tally.count * INDEX_ENTRY_SIZE;
    hansa_write_end_record(&tally, copy + at);
    memcpy(copy + at + RECORD_HEADER_SIZE, index, index_size);
    hansa_write_footer(&tally, copy + at + RECORD_HEADER_SIZE + index_size);
    bytes sealed = copy_of(copy, at + RECORD_HEADER_SIZE + index_size + FOOTER_SIZE);
    free(copy);
    free(index);
    return sealed;
}

int trickle(void *user, void *out, size_t capacity, size_t *size) {
    bytes *left = user;
    *size = min_u64(min_u64(capacity, left->size), 1 + left->size % 70001);
    memcpy(out, left->data, *size);
    *left = (bytes){left->data + *size, left->size - *size};
    return 0;
}

static hansa_status read_by_index(hansa_source *source, const hansa_base *base, bytes *out) {
    hansa_archive *archive = NULL;
    hansa_status status = hansa_archive_open(source, &archive);
    if (status == HANSA_OK)
        status = hansa_archive_set_base(archive, base);
    if (status == HANSA_OK && hansa_archive_size(archive) > out->size)
        status = FAIL(HANSA_ERROR_BUFFER_TOO_SMALL, "the original is too large");
    out->size = hansa_archive_size(archive);
    if (status == HANSA_OK)
        status = hansa_archive_read(NULL, archive, 0, out->data, out->size);
    hansa_archive_close(archive);
    return status;
}

static hansa_status read_in_one_pass(hansa_source *source, const hansa_base *base, bytes *out) {
    hansa_decompress_options options = {.struct_size = sizeof options, .base = base};
    hansa_sink *sink = NULL;
    hansa_status status = hansa_sink_from_memory(out->data, out->size, &sink);
    if (status == HANSA_OK)
        status = hansa_decompress_stream(NULL, source, sink, &options);
    out->size = hansa_sink_size(sink);
    hansa_sink_close(sink);
    return status;
}

hansa_status restore_by(archive_route route, bytes archive, const hansa_base *base, bytes *out) {
    hansa_source *source = NULL;
    hansa_status status = route == FROM_PIPE ? hansa_source_from_read(trickle, &archive, &source)
                                             : hansa_source_from_memory(archive.data, archive.size, &source);
    if (status == HANSA_OK)
        status = route == BY_INDEX ? read_by_index(source, base, out) : read_in_one_pass(source, base, out);
    hansa_source_close(source);
    return status;
}
