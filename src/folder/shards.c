#include "folder/shards.h"

#include "core/error.h"
#include "core/json.h"
#include "core/name_table.h"
#include "io/source.h"

#include <inttypes.h>
#include <string.h>

/* An index of a million tensors has about this much. */
enum { LARGEST_JSON_FILE = 100000000 };

static hansa_status read_json(const hansa_source *source, json_t **object) {
    if (source->size > LARGEST_JSON_FILE)
        return FAIL(HANSA_ERROR_LIMIT,
                    "this file is too large: it has %" PRIu64 " bytes, and a JSON file may have %d",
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
        return hansa_check_names(name);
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
            json_array_append_new(json_object_get(index->shards, shard),
                                  json_string_nocheck(json_object_iter_key(member))))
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

static hansa_status map_tensors(const shard_index *index, const json_t *contents, name_table *map,
                                json_int_t *total) {
    for (void *shard = json_object_iter(index->shards); shard;
         shard = json_object_iter_next(index->shards, shard)) {
        const char *name = json_object_iter_key(shard);
        const json_t *tensors = json_object_get(contents, name);
        if (!tensors)
            return FAIL(
                HANSA_ERROR_WRONG_FORMAT,
                "the shard '%s' that this index lists is missing; download or copy it into this folder",
                hansa_printable(name).text);
        for (size_t i = 0; i < json_array_size(tensors); i++) {
            const json_t *pair = json_array_get(tensors, i);
            json_t *tensor = json_array_get(pair, 0);
            TRY(hansa_table_set(map, (hansa_text){json_string_value(tensor), json_string_length(tensor)},
                                json_pack("[O, s]", tensor, name)));
            *total += json_integer_value(json_array_get(pair, 1));
        }
    }
    return HANSA_OK;
}

static hansa_status append_after(const char *before, const json_t *value, buffer *text) {
    TRY(hansa_buffer_append(text, before, strlen(before)));
    return value ? hansa_json_append(value, text) : HANSA_OK;
}

/* A tensor's name may hold a NUL, which the key of an object cannot. So the map is spelled here, indented as
 * the rest of the document will be. */
static hansa_status spell_map(json_t *pairs, buffer *text) {
    for (void *member = json_object_iter(pairs); member; member = json_object_iter_next(pairs, member)) {
        const json_t *pair = json_object_iter_value(member);
        TRY(append_after(text->size ? ",\n    " : "{\n    ", json_array_get(pair, 0), text));
        TRY(append_after(": ", json_array_get(pair, 1), text));
    }
    return append_after(text->size ? "\n  }" : "{}", NULL, text);
}

static hansa_status replace_map(json_t *document, const buffer *map, json_int_t total) {
    json_t *metadata = json_object_get(document, "metadata");
    bool failed =
        json_object_set_new(document, "weight_map",
                            hansa_json_carry((hansa_text){(const char *)map->data, map->size})) ||
        (json_is_object(metadata) && json_object_set_new(metadata, "total_size", json_integer(total)));
    return failed ? FAIL_MEMORY("the index of shards") : HANSA_OK;
}

hansa_status hansa_rewrite_shard_index(shard_index *index, const json_t *contents) {
    name_table map = {0};
    buffer text = {0};
    json_int_t total = 0;
    hansa_status status = map_tensors(index, contents, &map, &total);
    if (status == HANSA_OK)
        status = spell_map(map.values, &text);
    hansa_table_free(&map);
    if (status == HANSA_OK)
        status = replace_map(index->document, &text, total);
    hansa_buffer_free(&text);
    return status;
}
