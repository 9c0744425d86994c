#include "model/header.h"

#include "core/bytes.h"
#include "core/json.h"
#include "core/view.h"
#include "formats/recorded_types.h"
#include "formats/safetensors.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The widest come first, so that every tensor is aligned. */
static const hansa_dtype type_order[] = {HANSA_UINT64,
                                         HANSA_INT64,
                                         HANSA_FLOAT64,
                                         HANSA_COMPLEX64,
                                         HANSA_FLOAT32,
                                         HANSA_UINT32,
                                         HANSA_INT32,
                                         HANSA_BFLOAT16,
                                         HANSA_FLOAT16,
                                         HANSA_UINT16,
                                         HANSA_INT16,
                                         HANSA_FLOAT8_E5M2FNUZ,
                                         HANSA_FLOAT8_E4M3FNUZ,
                                         HANSA_FLOAT8_E8M0FNU,
                                         HANSA_FLOAT8_E4M3FN,
                                         HANSA_FLOAT8_E5M2,
                                         HANSA_INT8,
                                         HANSA_UINT8,
                                         HANSA_FLOAT6_E3M2FN,
                                         HANSA_FLOAT6_E2M3FN,
                                         HANSA_FLOAT4_E2M1FN,
                                         HANSA_BOOL};

static hansa_dtype type_in_header(hansa_dtype dtype) {
    return must_be_byte_rows(hansa_dtype_info(dtype)) ? HANSA_UINT8 : dtype;
}

/* False if the header cannot give the tensor a shape. */
static bool shape_in_header(const hansa_tensor *tensor, int64_t shape[HANSA_MAX_RANK]) {
    const dtype_info *type = hansa_dtype_info(tensor->dtype);
    for (int32_t i = 0; i < tensor->rank; i++)
        shape[i] = tensor->shape[i];
    return !must_be_byte_rows(type) || recount_rows(tensor->rank, shape, type->bits, 8);
}

/* Sets `end` to the tensor's size. */
static hansa_status measure(placed_tensor *placed, bool has_memory) {
    tensor_view view;
    TRY(has_memory ? hansa_view_import(placed->tensor, &view)
                   : hansa_view_import_shape(placed->tensor, &view));
    while ((size_t)placed->order < COUNT_OF(type_order) &&
           type_order[placed->order] != type_in_header(view.type->code))
        placed->order++;
    if (placed->order == COUNT_OF(type_order))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "safetensors has no type for %s", view.type->name);
    if (view.count % 8 * view.type->bits % 8)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "safetensors needs whole bytes, and %s ends inside one",
                    hansa_view_text(&view).text);
    if (!shape_in_header(placed->tensor, (int64_t[HANSA_MAX_RANK]){0}))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s is stored as bytes, and its rows end inside one",
                    hansa_view_text(&view).text);
    if (view.count > INT64_MAX / 64)
        return FAIL(HANSA_ERROR_LIMIT, "%s is too large for a file", hansa_view_text(&view).text);
    placed->end = (uint64_t)view.count * view.type->bits / 8;
    return HANSA_OK;
}

static int compare_placed(const void *first, const void *second) {
    const placed_tensor *a = first;
    const placed_tensor *b = second;
    return a->order != b->order ? a->order - b->order : compare_text(*a->name, *b->name);
}

static int compare_names(const void *first, const void *second) {
    return compare_text(**(const hansa_text *const *)first, **(const hansa_text *const *)second);
}

static hansa_status check_distinct(const hansa_text *names, size_t count, const char *what) {
    const hansa_text **sorted = malloc((count + 1) * sizeof(hansa_text *));
    if (!sorted)
        return FAIL_MEMORY("the header");
    for (size_t i = 0; i < count; i++)
        sorted[i] = &names[i];
    qsort(sorted, count, sizeof(hansa_text *), compare_names);
    const hansa_text *repeated = NULL;
    for (size_t i = 1; i < count && !repeated; i++)
        repeated = compare_names(&sorted[i - 1], &sorted[i]) ? NULL : sorted[i];
    free(sorted);
    return repeated ? FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s '%s' comes twice", what,
                           hansa_printable_text(repeated->data, repeated->size).text)
                    : HANSA_OK;
}

static hansa_status append_plain(buffer *out, const char *text) {
    return hansa_buffer_append(out, text, strlen(text));
}

/* `text` is the key or the value of the member that `what` and `key` describe. */
static hansa_status append_string(buffer *out, hansa_text text, const char *what, hansa_text key) {
    /* Only this tells Jansson's lack of memory from its refusal of a text. */
    errno = 0;
    json_t *string = json_stringn(text.data, text.size);
    if (!string)
        return errno == ENOMEM ? FAIL_MEMORY("the header")
                               : FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s '%s' or its value is not UTF-8", what,
                                      hansa_printable_text(key.data, key.size).text);
    hansa_status status = hansa_json_append(string, out);
    json_decref(string);
    return status;
}

/* The text so far ends in an opening brace, or in a member. */
static hansa_status append_key(buffer *out, hansa_text key, const char *what) {
    TRY(append_plain(out, out->data[out->size - 1] == '{' ? "" : ","));
    TRY(append_string(out, key, what, key));
    return append_plain(out, ":");
}

static const hansa_text types_key = {RECORDED_TYPES_KEY, sizeof RECORDED_TYPES_KEY - 1};

static hansa_status record_type(buffer *record, hansa_text name, const dtype_info *type) {
    if (!record->size)
        TRY(append_plain(record, "{"));
    TRY(append_key(record, name, "the tensor name"));
    return append_string(record, (hansa_text){type->name, strlen(type->name)}, "the tensor name", name);
}

/* A record that the caller gave still says what the caller's bytes are. */
static hansa_status keep_given_types(const hansa_model_content *content, hansa_text given, buffer *record) {
    json_t *types = NULL;
    json_error_t error;
    REQUIRE_POINTER(given.data);
    TRY(hansa_json_parse(given, "the metadata " RECORDED_TYPES_KEY, &types, &error));
    hansa_status status =
        json_is_object(types)
            ? HANSA_OK
            : FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the metadata " RECORDED_TYPES_KEY " is not a JSON object");
    for (size_t i = 0; status == HANSA_OK && i < content->tensor_count; i++) {
        hansa_text name = content->names[i];
        json_t *type = NULL;
        status = hansa_json_find_member(types, name, &type);
        const char *spelling = json_string_value(type);
        hansa_dtype dtype = HANSA_UNDEFINED;
        if (spelling && content->tensors[i]->dtype == HANSA_UINT8 &&
            hansa_dtype_from_name(spelling, &dtype) == HANSA_OK)
            status = record_type(record, name, hansa_dtype_info(dtype));
    }
    json_decref(types);
    return status;
}

/* Leaves the record empty unless a tensor needs it. */
static hansa_status record_types(const hansa_model_content *content, const file_plan *plan, buffer *record) {
    for (const placed_tensor *placed = plan->tensors; placed < plan->tensors + plan->count; placed++) {
        const dtype_info *type = hansa_dtype_info(placed->tensor->dtype);
        if (must_be_byte_rows(type))
            TRY(record_type(record, *placed->name, type));
    }
    if (!record->size)
        return HANSA_OK;
    for (size_t i = 0; i < content->metadata_count; i++)
        if (compare_text(content->metadata_keys[i], types_key) == 0)
            TRY(keep_given_types(content, content->metadata_values[i], record));
    return append_plain(record, "}");
}

static hansa_status append_metadata(buffer *out, const hansa_model_content *content, hansa_text record) {
    static const char what[] = "the metadata key";
    TRY(check_distinct(content->metadata_keys, content->metadata_count, what));
    TRY(append_key(out, METADATA_KEY, what));
    TRY(append_plain(out, "{"));
    for (size_t i = 0; i < content->metadata_count; i++) {
        if (record.size && compare_text(content->metadata_keys[i], types_key) == 0)
            continue;
        TRY(append_key(out, content->metadata_keys[i], what));
        TRY(append_string(out, content->metadata_values[i], what, content->metadata_keys[i]));
    }
    if (record.size) {
        TRY(append_key(out, types_key, what));
        TRY(append_string(out, record, what, types_key));
    }
    return append_plain(out, "}");
}

static hansa_status append_any_metadata(const hansa_model_content *content, file_plan *plan) {
    for (size_t i = 0; i < content->metadata_count; i++)
        REQUIRE_POINTER(content->metadata_keys[i].data);
    buffer record = {0};
    hansa_status status = record_types(content, plan, &record);
    if (status == HANSA_OK && (content->metadata_keys || record.size))
        status =
            append_metadata(&plan->header, content, (hansa_text){(const char *)record.data, record.size});
    hansa_buffer_free(&record);
    return status;
}

static hansa_status append_tensor(buffer *out, const placed_tensor *placed) {
    const hansa_tensor *tensor = placed->tensor;
    char text[80];
    int64_t shape[HANSA_MAX_RANK];
    shape_in_header(tensor, shape);
    TRY(append_key(out, *placed->name, "the tensor name"));
    snprintf(text, sizeof text, "{\"dtype\":\"%s\",\"shape\":[",
             hansa_dtype_safetensors_name(type_in_header(tensor->dtype)));
    TRY(append_plain(out, text));
    for (int32_t i = 0; i < tensor->rank; i++) {
        snprintf(text, sizeof text, "%s%" PRId64, i ? "," : "", shape[i]);
        TRY(append_plain(out, text));
    }
    snprintf(text, sizeof text, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", placed->start, placed->end);
    return append_plain(out, text);
}

/* Member by member, because Jansson's tree of the whole would take ten times the header's size. */
static hansa_status write_header(const hansa_model_content *content, file_plan *plan) {
    static const char padding[] = "        ";
    buffer *text = &plan->header;
    TRY(check_distinct(content->names, plan->count, "the tensor name"));
    TRY(hansa_buffer_append(text, padding, SAFETENSORS_LENGTH_SIZE));
    TRY(append_plain(text, "{"));
    TRY(append_any_metadata(content, plan));
    for (size_t i = 0; i < plan->count; i++)
        TRY(append_tensor(text, &plan->tensors[i]));
    TRY(append_plain(text, "}"));
    TRY(hansa_buffer_append(text, padding, -text->size % 8));
    size_t length = text->size - SAFETENSORS_LENGTH_SIZE;
    if (length > SAFETENSORS_MAX_JSON_SIZE)
        return FAIL(HANSA_ERROR_LIMIT, "the header has %zu bytes, and safetensors allows %d", length,
                    SAFETENSORS_MAX_JSON_SIZE);
    store_le(text->data, length, SAFETENSORS_LENGTH_SIZE);
    return HANSA_OK;
}

static hansa_status check_name(hansa_text name) {
    /* Escapes can make it six times as long. */
    enum { LONGEST_NAME = LONGEST_HEADER_PIECE / 8 };
    REQUIRE_POINTER(name.data);
    if (compare_text(name, METADATA_KEY) == 0)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "a tensor cannot be called %s", METADATA_KEY.data);
    if (name.size > LONGEST_NAME)
        return FAIL(HANSA_ERROR_LIMIT, "a tensor's name has %zu bytes, and may have %d", name.size,
                    LONGEST_NAME);
    return HANSA_OK;
}

hansa_status hansa_plan_file(const hansa_model_content *content, bool has_memory, file_plan *plan) {
    *plan = (file_plan){.count = content->tensor_count};
    if (plan->count > MOST_TENSORS)
        return FAIL(HANSA_ERROR_LIMIT, "there are %zu tensors, and a file may have %d", plan->count,
                    MOST_TENSORS);
    plan->tensors = calloc(plan->count + 1, sizeof *plan->tensors);
    if (!plan->tensors)
        return FAIL_MEMORY("the list of tensors");
    for (size_t i = 0; i < plan->count; i++) {
        const hansa_text *name = &content->names[i];
        TRY(check_name(*name));
        plan->tensors[i] = (placed_tensor){.name = name, .tensor = content->tensors[i]};
        hansa_status status = measure(&plan->tensors[i], has_memory);
        if (status != HANSA_OK)
            return FAIL(status, "tensor '%s': %s", hansa_printable_text(name->data, name->size).text,
                        hansa_last_error());
    }
    qsort(plan->tensors, plan->count, sizeof *plan->tensors, compare_placed);
    for (placed_tensor *placed = plan->tensors; placed < plan->tensors + plan->count; placed++) {
        placed->start = plan->size;
        placed->end = plan->size += placed->end;
        if (plan->size > INT64_MAX / 8)
            return FAIL(HANSA_ERROR_LIMIT, "the tensors are too large for a file");
    }
    TRY(write_header(content, plan));
    plan->size += plan->header.size;
    return HANSA_OK;
}

void hansa_file_plan_free(file_plan *plan) {
    hansa_buffer_free(&plan->header);
    free(plan->tensors);
}
