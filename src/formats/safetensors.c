#include "formats/safetensors.h"

#include "core/buffer.h"
#include "core/bytes.h"
#include "core/dtype.h"
#include "core/json.h"

#include <stdlib.h>

#define INVALID(...) FAIL(HANSA_ERROR_WRONG_FORMAT, HEADER_SUBJECT " is invalid: " __VA_ARGS__)

#define PAST_LIMIT(...) FAIL(HANSA_ERROR_LIMIT, HEADER_SUBJECT " passes a limit: " __VA_ARGS__)

static hansa_status recognise(const uint8_t *start, size_t size, size_t *header_size) {
    if (size <= SAFETENSORS_LENGTH_SIZE)
        return HANSA_OK;
    uint64_t length = load_le(start, SAFETENSORS_LENGTH_SIZE);
    if (length < 2 || length >> 40)
        return HANSA_OK;
    json_scanner scanner = {{(const char *)start, size}, SAFETENSORS_LENGTH_SIZE};
    json_span token;
    int brace = hansa_json_next_token(&scanner, &token);
    int first = hansa_json_next_token(&scanner, &token);
    bool opens_object =
        brace == TOKEN_END || (brace == '{' && (first == TOKEN_END || first == '"' || first == '}'));
    if (opens_object && length > SAFETENSORS_MAX_JSON_SIZE)
        return PAST_LIMIT("it claims %zu bytes, and may have %d", (size_t)length, SAFETENSORS_MAX_JSON_SIZE);
    *header_size = opens_object ? SAFETENSORS_LENGTH_SIZE + length : 0;
    return HANSA_OK;
}

static bool read_count(const json_t *number, uint64_t *count) {
    *count = (uint64_t)json_integer_value(number);
    return json_is_integer(number) && json_integer_value(number) >= 0;
}

/* One allocation holds the entry's shape, name, and the name of an unknown type. */
static hansa_status read_entry(const json_t *key, const json_t *fields, uint64_t data_start,
                               hansa_model_entry *entry) {
    const char *name = json_string_value(key);
    const char *type_name = json_string_value(json_object_get(fields, "dtype"));
    const json_t *shape = json_object_get(fields, "shape");
    const json_t *offsets = json_object_get(fields, "data_offsets");
    uint64_t begin = 0;
    uint64_t end = 0;
    if (!type_name || !json_is_array(shape) || json_array_size(offsets) != 2 ||
        !read_count(json_array_get(offsets, 0), &begin) || !read_count(json_array_get(offsets, 1), &end) ||
        end < begin)
        return INVALID("'%s' lacks a valid dtype, shape or data_offsets", hansa_printable(name).text);

    size_t rank = json_array_size(shape);
    if (rank > MOST_LISTED_AXES)
        return PAST_LIMIT("'%s' has rank %zu, and may have %d", hansa_printable(name).text, rank,
                          MOST_LISTED_AXES);
    size_t name_size = json_string_length(key) + 1;
    const dtype_info *type = hansa_dtype_from_safetensors(type_name);
    size_t type_name_size = type ? 0 : strlen(type_name) + 1;
    int64_t *lengths = malloc(rank * sizeof *lengths + name_size + type_name_size);
    if (!lengths)
        return FAIL_MEMORY("the list of tensors");
    char *text = (char *)(lengths + rank);
    memcpy(text, name, name_size);
    memcpy(text + name_size, type_name, type_name_size);
    *entry = (hansa_model_entry){.name = text,
                                 .name_size = name_size - 1,
                                 .dtype = type ? type->code : HANSA_UNDEFINED,
                                 .dtype_name = type ? type->name : text + name_size,
                                 .rank = (int32_t)rank,
                                 .shape = lengths,
                                 .offset = data_start + begin,
                                 .size = end - begin,
                                 .stored_size = end - begin};
    for (size_t axis = 0; axis < rank; axis++)
        if (!read_count(json_array_get(shape, axis), (uint64_t *)&lengths[axis]))
            return INVALID("'%s' has an invalid shape", hansa_printable(name).text);
    return HANSA_OK;
}

/* The header's members go to Jansson one at a time, and metadata not at all. A tree of the whole would take
 * ten times the header's size, and real metadata holds things that Jansson rejects, such as NaN or a NUL in a
 * key. */
typedef struct member_reader {
    json_scanner scanner;
    json_span metadata;
    size_t other_members;
} member_reader;

static hansa_status parse_piece(const member_reader *reader, json_span text, json_t **value) {
    if (text.size > LONGEST_HEADER_PIECE)
        return PAST_LIMIT("the name or entry at byte %zu is longer than %d bytes", text.start,
                          LONGEST_HEADER_PIECE);
    json_error_t error;
    TRY(hansa_json_parse((hansa_text){reader->scanner.text.data + text.start, text.size}, HEADER_SUBJECT,
                         value, &error));
    return *value ? HANSA_OK
                  : INVALID("%s, at byte %zu", hansa_printable(error.text).text,
                            text.start + (size_t)error.position);
}

static hansa_status add_member(member_reader *reader, const json_t *key, json_span value, buffer *entries) {
    if (!json_is_string(key))
        return INVALID("the name before byte %zu is not a string", value.start);
    bool is_metadata =
        compare_text((hansa_text){json_string_value(key), json_string_length(key)}, METADATA_KEY) == 0;
    if (is_metadata)
        reader->metadata = value;
    bool is_object = reader->scanner.text.data[value.start] == '{';
    reader->other_members += !is_metadata && !is_object;
    if (is_metadata || !is_object)
        return HANSA_OK;
    json_t *fields = NULL;
    hansa_model_entry entry = {0};
    TRY(parse_piece(reader, value, &fields));
    hansa_status status = read_entry(key, fields, reader->scanner.text.size, &entry);
    if (status == HANSA_OK)
        status = hansa_buffer_append(entries, &entry, sizeof entry);
    if (status != HANSA_OK)
        free((void *)entry.shape);
    json_decref(fields);
    return status;
}

/* Counting is far faster than parsing, so a refusal comes at once. */
static hansa_status check_member_count(json_scanner scanner) {
    static const char metadata[] = "\"__metadata__\"";
    size_t count = 0;
    json_span name;
    json_span value;
    for (int after = ','; after == ',' && hansa_json_next_piece(&scanner, &name) == ':';) {
        after = hansa_json_next_piece(&scanner, &value);
        count += name.size < strlen(metadata) ||
                 memcmp(scanner.text.data + name.start, metadata, strlen(metadata)) != 0;
        if (count > MOST_TENSORS)
            return PAST_LIMIT("it has more than %d tensors", MOST_TENSORS);
    }
    return HANSA_OK;
}

/* Whatever follows the closing brace is padding. */
static hansa_status read_members(member_reader *reader, buffer *entries) {
    if (hansa_json_next_token(&reader->scanner, &(json_span){0}) != '{')
        return INVALID("it is not a JSON object");
    TRY(check_member_count(reader->scanner));
    for (int after = ','; after != '}';) {
        json_span name;
        json_span value;
        after = hansa_json_next_piece(&reader->scanner, &name);
        if (after == '}' && !name.size)
            break;
        after = after == ':' ? hansa_json_next_piece(&reader->scanner, &value) : 0;
        if (after != ',' && after != '}')
            return INVALID("the member at byte %zu is not a name and a value", name.start);
        json_t *key = NULL;
        TRY(parse_piece(reader, name, &key));
        hansa_status status = add_member(reader, key, value, entries);
        json_decref(key);
        TRY(status);
    }
    return HANSA_OK;
}

static hansa_status list_tensors(const file_view *file, tensor_list *list) {
    member_reader reader = {
        .scanner = {{(const char *)file->header, file->header_size}, SAFETENSORS_LENGTH_SIZE}};
    buffer entries = {0};
    hansa_status status = read_members(&reader, &entries);
    *list = (tensor_list){.entries = (hansa_model_entry *)entries.data,
                          .count = entries.size / sizeof *list->entries,
                          .end = file->header_size,
                          .metadata_start = reader.metadata.start,
                          .metadata_size = reader.metadata.size,
                          .other_members = reader.other_members};
    hansa_tensor_list_finish(list);
    return status;
}

const file_format hansa_safetensors_format = {"safetensors", recognise, list_tensors, .has_whole_key = false};
