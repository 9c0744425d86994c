#include "folder/shards.h"

#include "core/error.h"
#include "core/json.h"
#include "io/source.h"

#include <inttypes.h>
#include <string.h>

/* An index of a million tensors has about this much. */
enum { LARGEST_JSON_FILE = 100000000 };

static hansa_status read_json(const hansa_source *source, json_t **object) {
    if (source->size > LARGEST_JSON_FILE)
        return FAIL(HANSA_ERROR_LIMIT, "this has %" PRIu64 " bytes, and a JSON file may have %d",
                    source->size, LARGEST_JSON_FILE);
    buffer room = {0};
    source_span text;
    hansa_status status = hansa_reader_read(&(source_reader){.source = source}, source->size, &room, &text);
    if (status == HANSA_OK)
        status = hansa_json_read_document((hansa_text){(const char *)text.data, text.size}, object);
    hansa_buffer_free(&room);
    return status;
}

hansa_status hansa_read_json_file(const char *path, json_t **object) {
    hansa_source *source = NULL;
    *object = NULL;
    TRY(hansa_source_from_path(path, &source));
    hansa_status status = read_json(source, object);
    hansa_source_close(source);
    return hansa_blame_path(status, path);
}

bool hansa_has_json_name(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, ".json") == 0;
}

bool hansa_has_index_name(const char *path) {
    return (strstr(hansa_last_name(path), ".safetensors.index.") ||
            strstr(hansa_last_name(path), ".bin.index.")) &&
           hansa_has_json_name(path) && !hansa_has_litter_name(path);
}

hansa_status hansa_check_beside(const char *name, size_t size) {
    if (size && strlen(name) == size && !strchr(name, '/') && strcmp(name, ".") != 0 &&
        strcmp(name, "..") != 0)
        return HANSA_OK;
    return FAIL(HANSA_ERROR_WRONG_FORMAT,
                "weights must lie beside the file that names them, and '%s' does not",
                hansa_printable_text(name, size).text);
}

static hansa_status list_shards(shard_index *index) {
    json_t *map = json_object_get(index->document, "weight_map");
    if (!json_is_object(map))
        return FAIL(HANSA_ERROR_WRONG_FORMAT, "this is not a valid index of shards: it has no weight_map");
    if (!(index->shards = json_object()))
        return FAIL_MEMORY("the list of shards");
    for (void *member = json_object_iter(map); member; member = json_object_iter_next(map, member)) {
        const json_t *name = json_object_iter_value(member);
        if (!json_is_string(name))
            return FAIL(HANSA_ERROR_WRONG_FORMAT,
                        "this is not a valid index of shards: it names no file for '%s'",
                        hansa_printable(json_object_iter_key(member)).text);
        TRY(hansa_check_beside(json_string_value(name), json_string_length(name)));
        const char *shard = json_string_value(name);
        if ((!json_object_get(index->shards, shard) &&
             json_object_set_new(index->shards, shard, json_array())) ||
            json_array_append_new(
                json_object_get(index->shards, shard),
                json_stringn_nocheck(json_object_iter_key(member), json_object_iter_key_len(member))))
            return FAIL_MEMORY("the list of shards");
    }
    return HANSA_OK;
}

hansa_status hansa_read_shard_index(const char *path, shard_index *index) {
    *index = (shard_index){0};
    TRY(hansa_read_json_file(path, &index->document));
    return hansa_blame_path(list_shards(index), path);
}

void hansa_shard_index_free(shard_index *index) {
    json_decref(index->document);
    json_decref(index->shards);
    *index = (shard_index){0};
}

hansa_status hansa_rewrite_shard_index(shard_index *index, const json_t *contents) {
    json_t *map = json_object();
    int failed = json_object_set_new(index->document, "weight_map", map);
    json_int_t total = 0;
    for (void *shard = json_object_iter(index->shards); !failed && shard;
         shard = json_object_iter_next(index->shards, shard)) {
        const char *name = json_object_iter_key(shard);
        json_t *tensors = json_object_get(contents, name);
        if (!tensors)
            return FAIL(HANSA_ERROR_WRONG_FORMAT, "the shard '%s' that this lists is missing",
                        hansa_printable(name).text);
        json_t *file = json_string(name);
        for (void *tensor = json_object_iter(tensors); tensor;
             tensor = json_object_iter_next(tensors, tensor)) {
            failed |=
                json_object_setn(map, json_object_iter_key(tensor), json_object_iter_key_len(tensor), file);
            total += json_integer_value(json_object_iter_value(tensor));
        }
        json_decref(file);
    }
    json_t *metadata = json_object_get(index->document, "metadata");
    if (json_is_object(metadata))
        failed |= json_object_set_new(metadata, "total_size", json_integer(total));
    return failed ? FAIL_MEMORY("the index of shards") : HANSA_OK;
}
