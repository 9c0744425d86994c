#include "formats/recorded_types.h"

#include "core/json.h"
#include "formats/safetensors.h"

typedef struct record_reader {
    recorded_type_fn *found;
    void *user;
} record_reader;

typedef hansa_status member_fn(const record_reader *reader, hansa_text name, hansa_text value);

static hansa_text text_of(const json_t *string) {
    return (hansa_text){json_string_value(string), json_string_length(string)};
}

/* Leaves *string NULL unless the piece is a string, of at most `longest` bytes as it is spelt. */
static hansa_status parse_string(hansa_text piece, size_t longest, json_t **string) {
    json_scanner scanner = {piece, 0};
    json_span token;
    json_error_t error;
    *string = NULL;
    if (hansa_json_next_token(&scanner, &token) != '"' || token.size > longest)
        return HANSA_OK;
    return hansa_json_parse((hansa_text){piece.data + token.start, token.size}, HEADER_SUBJECT, string,
                            &error);
}

/* One member at a time, since a tree of a million would take ten times their size. */
static hansa_status each_member(const record_reader *reader, hansa_text object, size_t longest_name,
                                member_fn *take) {
    json_scanner scanner = {object, 0};
    json_span name;
    json_span value;
    if (hansa_json_next_token(&scanner, &name) != '{')
        return HANSA_OK;
    for (int after = ','; after == ',' && hansa_json_next_piece(&scanner, &name) == ':';) {
        after = hansa_json_next_piece(&scanner, &value);
        json_t *key = NULL;
        TRY(parse_string((hansa_text){object.data + name.start, name.size}, longest_name, &key));
        hansa_status status =
            key ? take(reader, text_of(key), (hansa_text){object.data + value.start, value.size}) : HANSA_OK;
        json_decref(key);
        TRY(status);
    }
    return HANSA_OK;
}

/* More than a type's name or the record's key takes, with every character escaped. */
enum { LONGEST_WORD = 256 };

static hansa_status take_type(const record_reader *reader, hansa_text name, hansa_text value) {
    json_t *spelling = NULL;
    hansa_dtype dtype = HANSA_UNDEFINED;
    TRY(parse_string(value, LONGEST_WORD, &spelling));
    if (spelling && hansa_dtype_from_name(json_string_value(spelling), &dtype) == HANSA_OK &&
        may_be_byte_rows(hansa_dtype_info(dtype)))
        reader->found(reader->user, name, hansa_dtype_info(dtype));
    json_decref(spelling);
    return HANSA_OK;
}

static hansa_status take_record(const record_reader *reader, hansa_text name, hansa_text value) {
    if (compare_text(name, (hansa_text){RECORDED_TYPES_KEY, strlen(RECORDED_TYPES_KEY)}) != 0)
        return HANSA_OK;
    json_t *record = NULL;
    TRY(parse_string(value, SIZE_MAX, &record));
    hansa_status status =
        record ? each_member(reader, text_of(record), LONGEST_HEADER_PIECE, take_type) : HANSA_OK;
    json_decref(record);
    return status;
}

hansa_status hansa_read_recorded_types(hansa_text metadata, recorded_type_fn *found, void *user) {
    return each_member(&(record_reader){found, user}, metadata, LONGEST_WORD, take_record);
}
