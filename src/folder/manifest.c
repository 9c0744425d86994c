#include "folder/manifest.h"

#include "core/json.h"
#include "io/sink.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MANIFEST_VERSION = 1, MOST_LISTED_FILES = 10000000, LONGEST_LINE = 3 * PATH_CAPACITY + 256 };

static const char *const kind_names[] = {
    [LISTED_FILE] = "file", [LISTED_ARCHIVE] = "archive", [LISTED_LINK] = "link"};

hansa_status hansa_manifest_add(manifest *list, const char *name, file_digest digest) {
    if (listed_count(list) == MOST_LISTED_FILES)
        return FAIL(HANSA_ERROR_LIMIT,
                    "this folder has too many files: a compressed folder may have %d files; compress its "
                    "subfolders one by one",
                    MOST_LISTED_FILES);
    listed_file added = {.name = hansa_copy_text(name), .digest = digest};
    hansa_status status =
        added.name ? hansa_buffer_append(&list->memory, &added, sizeof added) : FAIL_MEMORY("the manifest");
    if (status != HANSA_OK)
        free(added.name);
    return status;
}

void hansa_manifest_free(manifest *list) {
    for (size_t i = 0; i < listed_count(list); i++)
        free(listed_in(list)[i].name);
    hansa_buffer_free(&list->memory);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const listed_file *)a)->name, ((const listed_file *)b)->name);
}

void hansa_manifest_sort(manifest *list) {
    if (listed_count(list))
        qsort(listed_in(list), listed_count(list), sizeof(listed_file), by_name);
}

listed_file *hansa_manifest_find(const manifest *list, const char *name) {
    return listed_count(list) ? bsearch(&(listed_file){.name = (char *)name}, listed_in(list),
                                        listed_count(list), sizeof(listed_file), by_name)
                              : NULL;
}

/* A file's name need not be UTF-8, as JSON must, so it is written as in a URL. */
static void encode_name(const char *name, char text[LONGEST_LINE]) {
    for (const unsigned char *next = (const unsigned char *)name; *next; next++)
        text += sprintf(text, *next < ' ' || *next > '~' || strchr("%\"\\", *next) ? "%%%02x" : "%c", *next);
    *text = '\0';
}

/* Exactly so many digits. */
static bool read_hex(const char *text, size_t digits, uint64_t *value) {
    char copy[17] = "";
    if (strspn(text, "0123456789abcdef") < digits)
        return false;
    *value = strtoull(memcpy(copy, text, digits), NULL, 16);
    return true;
}

static bool decode_name(const char *text, path_text *name) {
    size_t size = 0;
    for (; *text && size < PATH_CAPACITY - 1; text += *text == '%' ? 3 : 1) {
        uint64_t byte = (unsigned char)*text;
        if (*text == '%' && (!read_hex(text + 1, 2, &byte) || !byte))
            return false;
        name->text[size++] = (char)byte;
    }
    name->text[size] = '\0';
    return size && !*text;
}

static const char *text_of(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    bool is_whole = json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
    return is_whole ? json_string_value(value) : "";
}

static bool read_count(const json_t *object, const char *key, uint64_t *count) {
    const json_t *value = json_object_get(object, key);
    *count = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

#define DAMAGED(...) FAIL(HANSA_ERROR_CORRUPT, "this manifest is damaged: " __VA_ARGS__)

static hansa_status take_opening(const json_t *line, uint64_t *count) {
    uint64_t version = 0;
    if (read_count(line, "hansa_manifest", &version) && version != MANIFEST_VERSION)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "this manifest has version %" PRIu64
                    ", and Hansa %s reads version %d; install a later Hansa",
                    version, HANSA_VERSION, MANIFEST_VERSION);
    return version && read_count(line, "files", count) ? HANSA_OK
                                                       : DAMAGED("its first line is not a manifest's");
}

static hansa_status take_file(const json_t *line, manifest *list) {
    file_digest digest = {LISTED_FILE, 0, 0};
    while (digest.kind < LISTED_LINK && !json_object_get(line, kind_names[digest.kind]))
        digest.kind++;
    path_text name;
    const char *checksum = text_of(line, "checksum");
    if (!decode_name(text_of(line, kind_names[digest.kind]), &name) ||
        !read_count(line, "size", &digest.size) || strlen(checksum) != 16 ||
        !read_hex(checksum, 16, &digest.checksum))
        return DAMAGED("entry %zu lacks a valid name, size or checksum", listed_count(list) + 1);
    return hansa_manifest_add(list, name.text, digest);
}

static hansa_status take_line(hansa_text text, bool is_first, uint64_t *count, manifest *list) {
    json_t *line = NULL;
    json_error_t error;
    hansa_status status =
        text.size > LONGEST_LINE ? HANSA_ERROR_LIMIT : hansa_json_parse(text, "the manifest", &line, &error);
    if (status == HANSA_OK || status == HANSA_ERROR_LIMIT)
        status = is_first ? take_opening(line, count) : take_file(line, list);
    json_decref(line);
    return status;
}

hansa_status hansa_manifest_parse(hansa_text text, manifest *list) {
    *list = (manifest){0};
    uint64_t count = UINT64_MAX;
    size_t at = text.size >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    for (size_t size = 0; at < text.size; at += size + 1) {
        const char *end = memchr(text.data + at, '\n', text.size - at);
        size = end ? (size_t)(end - text.data) - at : text.size - at;
        if (size > 1 || (size && text.data[at] != '\r'))
            TRY(take_line((hansa_text){text.data + at, size}, count == UINT64_MAX, &count, list));
    }
    if (count != listed_count(list))
        return DAMAGED("it is cut short, or does not have as many entries as its first line says");
    hansa_manifest_sort(list);
    for (size_t i = 1; i < count; i++)
        if (by_name(&listed_in(list)[i - 1], &listed_in(list)[i]) == 0)
            return DAMAGED("it lists '%s' twice", hansa_printable(listed_in(list)[i].name).text);
    return HANSA_OK;
}

hansa_status hansa_manifest_read(const char *path, manifest *list) {
    enum { LARGEST_MANIFEST = 2000000000 };
    hansa_source *source = NULL;
    *list = (manifest){0};
    TRY(hansa_source_from_path(path, &source));
    buffer room = {0};
    source_span text;
    hansa_status status =
        source->size > LARGEST_MANIFEST
            ? DAMAGED("it has more than %d bytes", LARGEST_MANIFEST)
            : hansa_reader_read(&(source_reader){.source = source}, source->size, &room, &text);
    if (status == HANSA_OK)
        status = hansa_manifest_parse((hansa_text){(const char *)text.data, text.size}, list);
    hansa_buffer_free(&room);
    hansa_source_close(source);
    return hansa_blame_path(status, path);
}

static hansa_status print_lines(const manifest *list, buffer *text) {
    char name[LONGEST_LINE];
    char line[LONGEST_LINE + 128];
    int size =
        sprintf(line, "{\"hansa_manifest\": %d, \"files\": %zu}\n", MANIFEST_VERSION, listed_count(list));
    TRY(hansa_buffer_append(text, line, (size_t)size));
    for (size_t i = 0; i < listed_count(list); i++) {
        const file_digest *digest = &listed_in(list)[i].digest;
        encode_name(listed_in(list)[i].name, name);
        size = sprintf(line, "{\"%s\": \"%s\", \"size\": %" PRIu64 ", \"checksum\": \"%016" PRIx64 "\"}\n",
                       kind_names[digest->kind], name, digest->size, digest->checksum);
        TRY(hansa_buffer_append(text, line, (size_t)size));
    }
    return HANSA_OK;
}

hansa_status hansa_manifest_write(manifest *list, hansa_sink *sink) {
    hansa_manifest_sort(list);
    buffer text = {0};
    hansa_status status = print_lines(list, &text);
    if (status == HANSA_OK)
        status = hansa_sink_write(sink, text.data, text.size);
    hansa_buffer_free(&text);
    return status;
}
