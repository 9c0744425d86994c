#include "model/header.h"

#include "core/bytes.h"
#include "core/json.h"
#include "core/view.h"
#include "model/safetensors.h"

#include <errno.h>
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

/* Sets `end` to the tensor's size. */
static hansa_status measure(placed_tensor *placed, bool has_memory) {
    tensor_view view;
    TRY(has_memory ? hansa_view_import(placed->tensor, &view)
                   : hansa_view_import_shape(placed->tensor, &view));
    while ((size_t)placed->order < COUNT_OF(type_order) && type_order[placed->order] != view.type->code)
        placed->order++;
    if (placed->order == COUNT_OF(type_order))
        return FAIL(HANSA_ERROR_UNSUPPORTED, "safetensors has no type for %s", view.type->name);
    if (view.count % 8 * view.type->bits % 8)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "safetensors needs whole bytes, and %s ends inside one",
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

/* Takes the value over. */
static hansa_status add_member(json_t *object, hansa_text key, json_t *value, const char *what) {
    const char *fault = json_object_getn(object, key.data, key.size) ? "comes twice" : NULL;
    if (fault)
        json_decref(value);
    else if (json_object_setn_new(object, key.data, key.size, value) != 0)
        fault = "or its value is not UTF-8";
    if (fault && errno == ENOMEM)
        return FAIL_MEMORY("the header");
    return fault ? FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s '%s' %s", what,
                        hansa_printable_text(key.data, key.size).text, fault)
                 : HANSA_OK;
}

static json_t *describe(const placed_tensor *placed) {
    json_t *shape = json_array();
    for (int32_t i = 0; i < placed->tensor->rank && shape; i++)
        if (json_array_append_new(shape, json_integer(placed->tensor->shape[i])) != 0) {
            json_decref(shape);
            shape = NULL;
        }
    return json_pack("{s:s,s:o,s:[II]}", "dtype", hansa_dtype_info(placed->tensor->dtype)->safetensors_name,
                     "shape", shape, "data_offsets", (json_int_t)placed->start, (json_int_t)placed->end);
}

static hansa_status fill_header(const hansa_model_content *content, const file_plan *plan, json_t *header) {
    if (content->metadata_keys) {
        json_t *metadata = json_object();
        TRY(add_member(header, METADATA_KEY, metadata, "the key"));
        for (size_t i = 0; i < content->metadata_count; i++) {
            hansa_text value = content->metadata_values[i];
            REQUIRE_POINTER(content->metadata_keys[i].data);
            TRY(add_member(metadata, content->metadata_keys[i], json_stringn(value.data, value.size),
                           "the metadata key"));
        }
    }
    for (size_t i = 0; i < plan->count; i++)
        TRY(add_member(header, *plan->tensors[i].name, describe(&plan->tensors[i]), "the tensor name"));
    return HANSA_OK;
}

static hansa_status write_header(const hansa_model_content *content, file_plan *plan) {
    static const char padding[] = "        ";
    buffer *text = &plan->header;
    TRY(hansa_buffer_append(text, padding, SAFETENSORS_LENGTH_SIZE));
    /* Only this tells Jansson's lack of memory from its refusal of a text. */
    errno = 0;
    json_t *header = json_object();
    hansa_status status = header ? fill_header(content, plan, header) : FAIL_MEMORY("the header");
    if (status == HANSA_OK)
        status = hansa_json_append(header, text);
    json_decref(header);
    TRY(status);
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
