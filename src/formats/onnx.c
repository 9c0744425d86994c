/* ONNX: a ModelProto in the wire format of Protocol Buffers. The numbers are from onnx/onnx.proto. Only the
 * messages that can lead to a TensorProto are entered. */
#include "core/error.h"
#include "formats/varints.h"
#include "formats/window.h"

#include <inttypes.h>

/* As deep as Protocol Buffers itself reads by default. */
enum { DEEPEST_MESSAGE = 100 };

enum { WIRE_VARINT, WIRE_FIXED64, WIRE_BYTES, WIRE_FIXED32 = 5 };

#define TAG(number, wire) ((number) << 3 | (wire))
#define BYTES(number) TAG(number, WIRE_BYTES)

enum {
    MODEL_IR_VERSION = TAG(1, WIRE_VARINT),
    MODEL_GRAPH = BYTES(7),
    NODE_OUTPUT = BYTES(2),
    NODE_OP_TYPE = BYTES(4),
    ATTRIBUTE_NAME = BYTES(1),
    TENSOR_DIM = TAG(1, WIRE_VARINT),
    TENSOR_DIMS = BYTES(1),
    TENSOR_TYPE = TAG(2, WIRE_VARINT),
    TENSOR_FLOATS = BYTES(4),
    TENSOR_INT32S = BYTES(5),
    TENSOR_INT64S = BYTES(7),
    TENSOR_NAME = BYTES(8),
    TENSOR_RAW = BYTES(9),
    TENSOR_DOUBLES = BYTES(10),
    TENSOR_UINT64S = BYTES(11),
    TENSOR_EXTERNAL_DATA = BYTES(13),
    TENSOR_IS_EXTERNAL = TAG(14, WIRE_VARINT),
    PAIR_KEY = BYTES(1),
    PAIR_VALUE = BYTES(2)
};

typedef enum message_kind { MODEL, TRAINING, FUNCTION, GRAPH, NODE, ATTRIBUTE, SPARSE, TENSOR } message_kind;

static const struct nesting {
    message_kind outer;
    uint32_t tag;
    message_kind inner;
    const char *suffix; /* for the name of a sparse tensor's part */
} nestings[] = {{GRAPH, BYTES(1), NODE, ""},           {NODE, BYTES(5), ATTRIBUTE, ""},
                {GRAPH, BYTES(5), TENSOR, ""},         {GRAPH, BYTES(15), SPARSE, ""},
                {ATTRIBUTE, BYTES(5), TENSOR, ""},     {ATTRIBUTE, BYTES(10), TENSOR, ""},
                {ATTRIBUTE, BYTES(6), GRAPH, ""},      {ATTRIBUTE, BYTES(11), GRAPH, ""},
                {ATTRIBUTE, BYTES(22), SPARSE, ""},    {ATTRIBUTE, BYTES(23), SPARSE, ""},
                {SPARSE, BYTES(1), TENSOR, ".values"}, {SPARSE, BYTES(2), TENSOR, ".indices"},
                {MODEL, MODEL_GRAPH, GRAPH, ""},       {MODEL, BYTES(20), TRAINING, ""},
                {MODEL, BYTES(25), FUNCTION, ""},      {TRAINING, BYTES(1), GRAPH, ""},
                {TRAINING, BYTES(2), GRAPH, ""},       {FUNCTION, BYTES(7), NODE, ""}};

/* By ONNX's number, with the field that holds the values where raw_data does not. That of the six-bit types
 * is left out, since it has an integer for each value and not for each byte. */
static const struct tensor_type {
    hansa_dtype dtype;
    uint32_t field;
} tensor_types[] = {{HANSA_UNDEFINED, 0},
                    {HANSA_FLOAT32, TENSOR_FLOATS},
                    {HANSA_UINT8, TENSOR_INT32S},
                    {HANSA_INT8, TENSOR_INT32S},
                    {HANSA_UINT16, TENSOR_INT32S},
                    {HANSA_INT16, TENSOR_INT32S},
                    {HANSA_INT32, TENSOR_INT32S},
                    {HANSA_INT64, TENSOR_INT64S},
                    {HANSA_UNDEFINED, 0}, /* strings */
                    {HANSA_BOOL, TENSOR_INT32S},
                    {HANSA_FLOAT16, TENSOR_INT32S},
                    {HANSA_FLOAT64, TENSOR_DOUBLES},
                    {HANSA_UINT32, TENSOR_UINT64S},
                    {HANSA_UINT64, TENSOR_UINT64S},
                    {HANSA_COMPLEX64, TENSOR_FLOATS},
                    {HANSA_COMPLEX128, TENSOR_DOUBLES},
                    {HANSA_BFLOAT16, TENSOR_INT32S},
                    {HANSA_FLOAT8_E4M3FN, TENSOR_INT32S},
                    {HANSA_FLOAT8_E4M3FNUZ, TENSOR_INT32S},
                    {HANSA_FLOAT8_E5M2, TENSOR_INT32S},
                    {HANSA_FLOAT8_E5M2FNUZ, TENSOR_INT32S},
                    {HANSA_UINT4, TENSOR_INT32S},
                    {HANSA_INT4, TENSOR_INT32S},
                    {HANSA_FLOAT4_E2M1FN, TENSOR_INT32S},
                    {HANSA_FLOAT8_E8M0FNU, TENSOR_INT32S},
                    {HANSA_UINT2, TENSOR_INT32S},
                    {HANSA_INT2, TENSOR_INT32S},
                    {HANSA_FLOAT6_E2M3FN, 0},
                    {HANSA_FLOAT6_E3M2FN, 0}};

/* A failure goes into the window's status, and ends every loop. */
typedef struct model_walk {
    file_window window;
    tensor_list *list;
    /* What the present node, attribute or sparse tensor calls its tensors. If it is empty, they use their own
     * names. */
    buffer stem;
    buffer name, location;
    bool is_surely_model; /* and not some other message that starts alike */
} model_walk;

static bool runs(const model_walk *walk) {
    return walk->window.status == HANSA_OK;
}

/* ---- Fields ---- */

typedef struct field {
    uint64_t tag;
    uint64_t number; /* a varint's value, or the size of bytes */
    uint64_t end;
} field;

static uint64_t take_varint(file_window *window) {
    uint64_t number = 0;
    for (unsigned shift = 0; add_varint_byte(window_number(window, 1), &number, &shift);)
        continue;
    return number;
}

/* Goes on from the end of the last field, and stops at the content of the next. */
static bool next_field(model_walk *walk, uint64_t message_end, field *last) {
    file_window *window = &walk->window;
    uint64_t start = window->position = last->end;
    if (!runs(walk) || start >= message_end)
        return false;
    last->tag = take_varint(window);
    uint64_t wire = last->tag & 7;
    last->number = wire == WIRE_VARINT || wire == WIRE_BYTES ? take_varint(window) : 0;
    uint64_t size = wire == WIRE_BYTES     ? last->number
                    : wire == WIRE_FIXED64 ? 8
                    : wire == WIRE_FIXED32 ? 4
                                           : 0;
    bool is_sound = last->tag >> 3 && (wire <= WIRE_BYTES || wire == WIRE_FIXED32) &&
                    !__builtin_add_overflow(window->position, size, &last->end);
    /* A field may pass the file's end, so that a cut model is entered and seen to be one. */
    if (runs(walk) && (!is_sound || (last->end > message_end && message_end != window->file->source->size)))
        window->status = FAIL(HANSA_ERROR_WRONG_FORMAT, "the field at byte %" PRIu64 " is invalid", start);
    return runs(walk);
}

/* Bytes that were passed over may be missing. */
static void check_reach(model_walk *walk, const field *last) {
    walk->window.position = last->end;
    hansa_window_skip(&walk->window, 0);
}

static hansa_text take_text(model_walk *walk, const field *from) {
    size_t size = min_u64(from->number, LONGEST_LISTED_NAME + 1);
    const char *data = (const char *)window_take(&walk->window, size);
    return data ? (hansa_text){data, size} : (hansa_text){"", 0};
}

static void append(model_walk *walk, buffer *to, hansa_text text) {
    if (runs(walk))
        walk->window.status = hansa_buffer_append(to, text.data, text.size);
}

static hansa_text text_in(const buffer *held) {
    return (hansa_text){held->size ? (const char *)held->data : "", held->size};
}

/* ---- A tensor ---- */

typedef struct tensor_facts {
    int64_t shape[MOST_LISTED_AXES];
    int32_t rank;
    uint64_t type;
    field data;
    size_t data_fields;
    bool is_external;
    bool has_bad_place;
    uint64_t external_offset, external_size;
} tensor_facts;

static void add_axis(model_walk *walk, tensor_facts *tensor, uint64_t length) {
    if (tensor->rank < MOST_LISTED_AXES)
        tensor->shape[tensor->rank++] = (int64_t)length;
    else if (runs(walk))
        walk->window.status = FAIL(HANSA_ERROR_LIMIT, "a tensor has more than %d axes", MOST_LISTED_AXES);
}

static void read_external_pair(model_walk *walk, uint64_t end, tensor_facts *tensor) {
    bool is_location = false;
    uint64_t *number = NULL;
    for (field each = {.end = walk->window.position}; next_field(walk, end, &each);) {
        hansa_text text =
            each.tag == PAIR_KEY || each.tag == PAIR_VALUE ? take_text(walk, &each) : (hansa_text){"", 0};
        if (each.tag == PAIR_KEY) {
            is_location = text_is(text, "location");
            number = text_is(text, "offset")   ? &tensor->external_offset
                     : text_is(text, "length") ? &tensor->external_size
                                               : NULL;
        } else if (each.tag == PAIR_VALUE && is_location) {
            walk->location.size = 0;
            append(walk, &walk->location, text);
            tensor->has_bad_place |= text.size > LONGEST_LISTED_NAME || memchr(text.data, '\0', text.size);
        } else if (each.tag == PAIR_VALUE && number) {
            tensor->has_bad_place |= !read_digits(text, number);
        }
    }
}

static void read_tensor_field(model_walk *walk, const field *each, tensor_facts *tensor) {
    switch (each->tag) {
    case TENSOR_DIM:
        add_axis(walk, tensor, each->number);
        break;
    case TENSOR_DIMS:
        while (runs(walk) && walk->window.position < each->end)
            add_axis(walk, tensor, take_varint(&walk->window));
        break;
    case TENSOR_TYPE:
        tensor->type = each->number;
        break;
    case TENSOR_NAME:
        walk->name.size = 0;
        append(walk, &walk->name, take_text(walk, each));
        break;
    case TENSOR_RAW:
    case TENSOR_FLOATS:
    case TENSOR_DOUBLES:
    case TENSOR_INT32S:
    case TENSOR_INT64S:
    case TENSOR_UINT64S:
        tensor->data = *each;
        tensor->data_fields++;
        break;
    case TENSOR_EXTERNAL_DATA:
        read_external_pair(walk, each->end, tensor);
        break;
    case TENSOR_IS_EXTERNAL:
        tensor->is_external = each->number;
        break;
    default:
        break;
    }
}

/* Only for a tensor that is then listed, since the list's limits are what bounds the copying of long stems.
 */
static hansa_status give_name(model_walk *walk, const char *suffix, hansa_model_entry *entry) {
    if (walk->stem.size) {
        walk->name.size = 0;
        append(walk, &walk->name, text_in(&walk->stem));
    }
    append(walk, &walk->name, (hansa_text){suffix, strlen(suffix)});
    entry->name = text_in(&walk->name).data;
    entry->name_size = walk->name.size;
    return walk->window.status;
}

static hansa_status add_tensor(model_walk *walk, const tensor_facts *tensor, const char *suffix) {
    const struct tensor_type *type = &tensor_types[tensor->type < COUNT_OF(tensor_types) ? tensor->type : 0];
    const field *data = &tensor->data;
    hansa_model_entry entry = {.dtype = type->dtype,
                               .rank = tensor->rank,
                               .shape = tensor->shape,
                               .offset = data->end - data->number,
                               .size = data->number};
    uint64_t bits = (uint64_t)hansa_dtype_bits(type->dtype);
    uint64_t size = 0;
    bool is_known = bits && hansa_entry_span(&entry, bits, &size);
    if (is_known && tensor->is_external && walk->location.size && !tensor->has_bad_place &&
        (!tensor->external_size || tensor->external_size == size)) {
        entry.offset = tensor->external_offset;
        entry.size = size;
        TRY(give_name(walk, suffix, &entry));
        return hansa_tensor_list_add_external(walk->list, &entry, text_in(&walk->location));
    }
    bool is_in_own_field = type->field && data->tag == type->field;
    entry.is_varints = is_in_own_field && data->tag != TENSOR_FLOATS && data->tag != TENSOR_DOUBLES;
    bool fits = entry.is_varints
                    ? size / divide_up(bits, 8) <= entry.size
                    : size == entry.size && (is_in_own_field || data->tag == TENSOR_RAW || !size);
    bool is_listed = is_known && fits && !tensor->is_external && tensor->data_fields <= 1;
    walk->list->other_members += !is_listed;
    if (!is_listed && !entry.size)
        return HANSA_OK;
    if (!is_listed)
        entry = (hansa_model_entry){.dtype = HANSA_UNDEFINED, .offset = entry.offset, .size = entry.size};
    TRY(give_name(walk, suffix, &entry));
    return is_listed ? hansa_tensor_list_add(walk->list, &entry)
                     : hansa_tensor_list_add_unlisted(walk->list, &entry);
}

static void read_tensor(model_walk *walk, uint64_t end, const char *suffix) {
    field each = {.end = walk->window.position};
    tensor_facts tensor = {.data = each};
    walk->name.size = walk->location.size = 0;
    while (next_field(walk, end, &each)) {
        read_tensor_field(walk, &each, &tensor);
        walk->is_surely_model |= tensor.rank && tensor.type && tensor.data_fields;
    }
    check_reach(walk, &each);
    /* A sparse tensor has the name of its values. */
    if (*suffix && !walk->stem.size)
        append(walk, &walk->stem, text_in(&walk->name));
    if (runs(walk))
        walk->window.status = add_tensor(walk, &tensor, suffix);
}

/* ---- The messages around tensors ---- */

/* The graph knows a Constant's tensor by the node's output. Any other attribute adds its own name. */
static void note_name(model_walk *walk, message_kind kind, const field *each, bool *is_constant) {
    if (kind == NODE && each->tag == NODE_OUTPUT && !walk->stem.size) {
        append(walk, &walk->stem, take_text(walk, each));
    } else if (kind == NODE && each->tag == NODE_OP_TYPE) {
        hansa_text type = take_text(walk, each);
        *is_constant = text_is(type, "Constant");
        walk->is_surely_model |= walk->stem.size && type.size && *type.data >= 'A' && *type.data <= 'Z';
    } else if (kind == ATTRIBUTE && each->tag == ATTRIBUTE_NAME && !*is_constant &&
               walk->stem.size <= LONGEST_LISTED_NAME) {
        append(walk, &walk->stem, (hansa_text){".", 1});
        append(walk, &walk->stem, take_text(walk, each));
    }
}

static const struct nesting *find_nesting(message_kind outer, uint64_t tag) {
    for (const struct nesting *row = nestings; row < nestings + COUNT_OF(nestings); row++)
        if (row->tag == tag && row->outer == outer)
            return row;
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): DEEPEST_MESSAGE bounds it. */
static void read_message(model_walk *walk, message_kind kind, uint64_t end, size_t depth, bool is_constant) {
    if (depth == DEEPEST_MESSAGE)
        walk->window.status =
            FAIL(HANSA_ERROR_LIMIT, "its messages are nested more than %d deep", DEEPEST_MESSAGE);
    buffer outer_stem = walk->stem;
    if (kind == GRAPH)
        walk->stem = (buffer){0};
    field each = {.end = walk->window.position};
    while (next_field(walk, end, &each)) {
        const struct nesting *row = find_nesting(kind, each.tag);
        uint64_t inner_end = min_u64(each.end, walk->window.file->source->size);
        size_t stem_size = walk->stem.size;
        if (!row) {
            note_name(walk, kind, &each, &is_constant);
        } else if (row->inner == TENSOR) {
            read_tensor(walk, inner_end, row->suffix);
        } else {
            read_message(walk, row->inner, inner_end, depth + 1, kind == NODE && is_constant);
            walk->stem.size = stem_size;
        }
    }
    check_reach(walk, &each);
    if (kind == GRAPH) {
        hansa_buffer_free(&walk->stem);
        walk->stem = outer_stem;
    }
}

/* ONNX has no signature. Writers put the fields in order, so a model starts with its version, and only its
 * producer's names, a number and a description come before its graph. */
static hansa_status recognise(const uint8_t *start, size_t size, size_t *header_size) {
    enum { MODEL_VERSION = TAG(5, WIRE_VARINT), NEWEST_IMAGINABLE = 63 };
    cursor from = {start, size, false};
    if (cursor_number(&from, 1) != MODEL_IR_VERSION || cursor_number(&from, 1) - 1 >= NEWEST_IMAGINABLE)
        return HANSA_OK;
    uint64_t tag = 0;
    for (uint64_t last = MODEL_IR_VERSION; tag != MODEL_GRAPH && !from.overrun; last = tag) {
        tag = cursor_number(&from, 1);
        if (tag <= last || tag > MODEL_GRAPH || (tag != MODEL_VERSION && (tag & 7) != WIRE_BYTES))
            return HANSA_OK;
        uint64_t number = cursor_varint(&from);
        cursor_take(&from, tag == MODEL_VERSION ? 0 : number);
    }
    *header_size = 1;
    return HANSA_OK;
}

static hansa_status list_tensors(const file_view *file, tensor_list *list) {
    if (!file->source)
        return HANSA_OK;
    model_walk walk = {.window = window_on(file), .list = list};
    read_message(&walk, MODEL, file->source->size, 0, false);
    hansa_status status = runs(&walk) ? hansa_tensor_list_number_repeats(list) : walk.window.status;
    hansa_tensor_list_finish(list);
    window_close(&walk.window);
    hansa_buffer_free(&walk.stem);
    hansa_buffer_free(&walk.name);
    hansa_buffer_free(&walk.location);
    bool is_model = walk.is_surely_model || (status == HANSA_OK && list->count + list->external_count);
    if (is_model || (status != HANSA_OK && status != HANSA_ERROR_WRONG_FORMAT && status != HANSA_ERROR_LIMIT))
        return hansa_blame_format(status, "ONNX");
    hansa_tensor_list_free(list);
    return HANSA_OK;
}

const file_format hansa_onnx_format = {"onnx", recognise, list_tensors, .has_whole_key = true};
