/* GGUF, as ggml's docs/gguf.md and src/gguf.cpp have it: a preamble, pairs of keys and values, a description
 * of each tensor, padding, and the tensors. Only a walk through all of the pairs finds the descriptions. */
#include "formats/formats.h"

#include "core/cursor.h"
#include "core/dtype.h"
#include "core/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define INVALID(...) FAIL(HANSA_ERROR_WRONG_FORMAT, "the GGUF header is invalid: " __VA_ARGS__)

#define PAST_LIMIT(...) FAIL(HANSA_ERROR_LIMIT, "the GGUF header passes a limit: " __VA_ARGS__)

enum {
    LONGEST_HEADER = 256 << 20,
    LONGEST_NAME = 65535,
    DEEPEST_ARRAY = 16,
    WINDOW_SIZE = 256 << 10,
    DEFAULT_ALIGNMENT = 32
};

/* The fewest bytes that each part can have. */
enum { PREAMBLE_SIZE = 24, LEAST_PAIR = 13, LEAST_STRING = 8, LEAST_ARRAY = 12 };

enum { VALUE_UINT32 = 4, VALUE_STRING = 8, VALUE_ARRAY = 9 };

static const uint8_t least_value_sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, LEAST_STRING, LEAST_ARRAY, 8, 8, 8};

/* By ggml's number. The gaps are types that it has withdrawn. */
static const struct tensor_type {
    hansa_block_layout layout;
    hansa_dtype dtype; /* if a block is one element */
} tensor_types[] = {
    [0] = {{"F32", 1, 4}, HANSA_FLOAT32},    [1] = {{"F16", 1, 2}, HANSA_FLOAT16},
    [2] = {.layout = {"Q4_0", 32, 18}},      [3] = {.layout = {"Q4_1", 32, 20}},
    [6] = {.layout = {"Q5_0", 32, 22}},      [7] = {.layout = {"Q5_1", 32, 24}},
    [8] = {.layout = {"Q8_0", 32, 34}},      [9] = {.layout = {"Q8_1", 32, 36}},
    [10] = {.layout = {"Q2_K", 256, 84}},    [11] = {.layout = {"Q3_K", 256, 110}},
    [12] = {.layout = {"Q4_K", 256, 144}},   [13] = {.layout = {"Q5_K", 256, 176}},
    [14] = {.layout = {"Q6_K", 256, 210}},   [15] = {.layout = {"Q8_K", 256, 292}},
    [16] = {.layout = {"IQ2_XXS", 256, 66}}, [17] = {.layout = {"IQ2_XS", 256, 74}},
    [18] = {.layout = {"IQ3_XXS", 256, 98}}, [19] = {.layout = {"IQ1_S", 256, 50}},
    [20] = {.layout = {"IQ4_NL", 32, 18}},   [21] = {.layout = {"IQ3_S", 256, 110}},
    [22] = {.layout = {"IQ2_S", 256, 82}},   [23] = {.layout = {"IQ4_XS", 256, 136}},
    [24] = {{"I8", 1, 1}, HANSA_INT8},       [25] = {{"I16", 1, 2}, HANSA_INT16},
    [26] = {{"I32", 1, 4}, HANSA_INT32},     [27] = {{"I64", 1, 8}, HANSA_INT64},
    [28] = {{"F64", 1, 8}, HANSA_FLOAT64},   [29] = {.layout = {"IQ1_M", 256, 56}},
    [30] = {{"BF16", 1, 2}, HANSA_BFLOAT16}, [34] = {.layout = {"TQ1_0", 256, 54}},
    [35] = {.layout = {"TQ2_0", 256, 66}},   [39] = {.layout = {"MXFP4", 32, 17}},
    [40] = {.layout = {"NVFP4", 64, 36}},    [41] = {.layout = {"Q1_0", 128, 18}},
};

/* After a failure, every field reads as zero. */
typedef struct header_walk {
    const file_view *file; /* without a source, its header is all that there is */
    buffer room;
    cursor window;
    uint64_t position;
    bool is_big_endian;
    uint64_t alignment;
    hansa_status status;
} header_walk;

static bool has_room(header_walk *walk, uint64_t count, uint64_t size) {
    if (walk->status == HANSA_OK && count > (LONGEST_HEADER - walk->position) / size)
        walk->status = PAST_LIMIT("it claims more than %d bytes", LONGEST_HEADER);
    return walk->status == HANSA_OK;
}

static hansa_status move_window(header_walk *walk, size_t size) {
    const hansa_source *source = walk->file->source;
    if (!source || walk->position + size > source->size)
        return FAIL(HANSA_ERROR_FAILED_DOWNLOAD, "this GGUF file is truncated, probably by a failed "
                                                 "download: it ends within its header; download it again");
    uint64_t end =
        walk->file->chunk_end ? walk->file->chunk_end(source, walk->position + size - 1) : source->size;
    walk->window.left = min_u64(size + WINDOW_SIZE, end - walk->position);
    return hansa_source_view(source, walk->position, walk->window.left, &walk->room, &walk->window.next);
}

/* The bytes last until the next are taken. */
static const uint8_t *take(header_walk *walk, size_t size) {
    if (has_room(walk, size, 1) && size > walk->window.left)
        walk->status = move_window(walk, size);
    if (walk->status != HANSA_OK)
        return NULL;
    walk->position += size;
    return cursor_take(&walk->window, size);
}

ALWAYS_INLINE uint64_t take_number(header_walk *walk, size_t size) {
    const uint8_t *field = take(walk, size);
    uint64_t number = field ? load_le(field, size) : 0;
    return walk->is_big_endian ? __builtin_bswap64(number) >> (64 - 8 * size) : number;
}

ALWAYS_INLINE void skip(header_walk *walk, uint64_t count, uint64_t size) {
    if (has_room(walk, count, size)) {
        walk->position += count * size;
        cursor_take(&walk->window, min_u64(count * size, walk->window.left));
    }
}

static void skip_value(header_walk *walk, uint64_t type) {
    uint64_t arrays_left[DEEPEST_ARRAY];
    size_t depth = 0;
    for (uint64_t count = 1; walk->status == HANSA_OK;) {
        if (type >= COUNT_OF(least_value_sizes)) {
            walk->status = INVALID("a value before byte %" PRIu64 " has the unknown type %" PRIu64,
                                   walk->position, type);
        } else if (type == VALUE_ARRAY && depth == DEEPEST_ARRAY) {
            walk->status = PAST_LIMIT("its arrays are nested more than %d deep", DEEPEST_ARRAY);
        } else if (type == VALUE_ARRAY) {
            arrays_left[depth++] = has_room(walk, count, LEAST_ARRAY) ? count : 0;
        } else if (type != VALUE_STRING) {
            skip(walk, count, least_value_sizes[type]);
        } else if (has_room(walk, count, LEAST_STRING)) {
            while (count-- && walk->status == HANSA_OK)
                skip(walk, take_number(walk, 8), 1);
        }
        while (depth && !arrays_left[depth - 1])
            depth--;
        if (!depth)
            return;
        arrays_left[depth - 1]--;
        type = take_number(walk, 4);
        count = take_number(walk, 8);
    }
}

static void read_pair(header_walk *walk) {
    static const char alignment_key[] = "general.alignment";
    uint64_t key_size = take_number(walk, 8);
    const uint8_t *key = NULL;
    if (key_size == strlen(alignment_key))
        key = take(walk, key_size);
    else
        skip(walk, key_size, 1);
    bool is_alignment = key && memcmp(key, alignment_key, key_size) == 0;
    uint64_t type = take_number(walk, 4);
    if (!is_alignment) {
        skip_value(walk, type);
        return;
    }
    walk->alignment = type == VALUE_UINT32 ? take_number(walk, 4) : 0;
    if (walk->status == HANSA_OK && !walk->alignment)
        walk->status = INVALID("%s is not a positive uint32", alignment_key);
}

/* Leaves the size of an unknown type at zero. */
static hansa_status give_type(hansa_model_entry *entry, uint64_t number, const char *unknown_name) {
    const struct tensor_type *type = number < COUNT_OF(tensor_types) ? &tensor_types[number] : NULL;
    entry->dtype = HANSA_UNDEFINED;
    entry->dtype_name = unknown_name;
    if (!type || !type->layout.name)
        return HANSA_OK;
    const hansa_block_layout *layout = &type->layout;
    entry->blocks = layout->length > 1 ? layout : NULL;
    entry->dtype = entry->blocks ? HANSA_UNDEFINED : type->dtype;
    entry->dtype_name = entry->blocks ? layout->name : hansa_dtype_name(type->dtype);
    entry->is_big_endian &= layout->size > 1;
    if ((entry->rank ? entry->shape[entry->rank - 1] : 1) % layout->length)
        return INVALID("the rows of '%s' are not whole blocks of %s", hansa_printable(entry->name).text,
                       layout->name);
    bool overflows = false;
    entry->size = layout->size;
    for (int32_t axis = entry->rank - 1; axis >= 0; axis--)
        overflows |= __builtin_mul_overflow(
            entry->size, (uint64_t)entry->shape[axis] / (axis == entry->rank - 1 ? layout->length : 1),
            &entry->size);
    return overflows || entry->size >> 62
               ? INVALID("'%s' is impossibly large", hansa_printable(entry->name).text)
               : HANSA_OK;
}

/* One allocation holds the entry's shape, name, and the name of an unknown type. */
static hansa_status read_description(header_walk *walk, buffer *name, hansa_model_entry *entry) {
    uint64_t name_size = take_number(walk, 8);
    if (name_size > LONGEST_NAME)
        return PAST_LIMIT("the name at byte %" PRIu64 " is longer than %d bytes", walk->position,
                          LONGEST_NAME);
    const uint8_t *name_field = take(walk, name_size);
    TRY(walk->status);
    name->size = 0;
    TRY(hansa_buffer_append(name, name_field, name_size));
    TRY(hansa_buffer_append(name, "", 1));
    uint64_t rank = take_number(walk, 4);
    if (rank > MOST_LISTED_AXES)
        return PAST_LIMIT("'%s' has rank %" PRIu64 ", and may have %d",
                          hansa_printable((const char *)name->data).text, rank, MOST_LISTED_AXES);

    enum { TYPE_NAME_CAPACITY = sizeof "ggml type 4294967295" };
    int64_t *lengths = malloc(rank * sizeof *lengths + name->size + TYPE_NAME_CAPACITY);
    if (!lengths)
        return FAIL_MEMORY("the list of tensors");
    char *text = memcpy(lengths + rank, name->data, name->size);
    *entry = (hansa_model_entry){.name = text,
                                 .name_size = name_size,
                                 .rank = (int32_t)rank,
                                 .shape = lengths,
                                 .is_big_endian = walk->is_big_endian};
    bool is_negative = false;
    for (size_t axis = rank; axis--;) {
        lengths[axis] = (int64_t)take_number(walk, 8);
        is_negative |= lengths[axis] < 0;
    }
    uint32_t type = (uint32_t)take_number(walk, 4);
    entry->offset = take_number(walk, 8);
    TRY(walk->status);
    if (is_negative || entry->offset >> 62)
        return INVALID("'%s' has an invalid shape or offset", hansa_printable(text).text);
    snprintf(text + name->size, TYPE_NAME_CAPACITY, "ggml type %" PRIu32, type);
    return give_type(entry, type, text + name->size);
}

/* Only walks past the descriptions if `entries` is NULL. */
static hansa_status read_descriptions(header_walk *walk, uint64_t count, buffer *entries) {
    buffer name = {0};
    while (count-- && walk->status == HANSA_OK) {
        hansa_model_entry entry = {0};
        walk->status = read_description(walk, &name, &entry);
        if (walk->status == HANSA_OK && entries)
            walk->status = hansa_buffer_append(entries, &entry, sizeof entry);
        if (walk->status != HANSA_OK || !entries)
            free((void *)entry.shape);
    }
    hansa_buffer_free(&name);
    return walk->status;
}

static hansa_status walk_header(header_walk *walk, buffer *entries) {
    skip(walk, strlen("GGUF"), 1);
    uint32_t version = (uint32_t)take_number(walk, 4);
    walk->is_big_endian = version > UINT8_MAX;
    version = walk->is_big_endian ? __builtin_bswap32(version) : version;
    if (version != 2 && version != 3)
        return FAIL(HANSA_ERROR_WRONG_FORMAT,
                    "this is GGUF of version %" PRIu32 ", and Hansa knows only versions 2 and 3", version);
    uint64_t tensor_count = take_number(walk, 8);
    uint64_t pair_count = take_number(walk, 8);
    if (tensor_count > MOST_TENSORS)
        return PAST_LIMIT("it has more than %d tensors", MOST_TENSORS);
    has_room(walk, pair_count, LEAST_PAIR);
    walk->alignment = DEFAULT_ALIGNMENT;
    while (pair_count-- && walk->status == HANSA_OK)
        read_pair(walk);
    return read_descriptions(walk, tensor_count, entries);
}

static hansa_status recognise(const uint8_t *start, size_t size, size_t *header_size) {
    uint64_t version = size >= PREAMBLE_SIZE && memcmp(start, "GGUF", 4) == 0 ? load_le(start + 4, 4) : 0;
    *header_size = version && (version <= UINT8_MAX || !(version & 0xFFFFFF)) ? PREAMBLE_SIZE : 0;
    return HANSA_OK;
}

static bool wants_more(const uint8_t *start, size_t size) {
    header_walk walk = {.file = &(file_view){0}, .window = {start, size, false}};
    hansa_status status = walk_header(&walk, NULL);
    /* Too much of the file does no harm, and too little would be taken for a cut one. */
    return status == HANSA_ERROR_FAILED_DOWNLOAD || status == HANSA_ERROR_OUT_OF_MEMORY;
}

/* A tensor of an unknown type reaches to the next one, or to the end of a file whose size is known. */
static void size_unknown_types(tensor_list *list, uint64_t file_size) {
    uint64_t next = file_size;
    for (size_t i = list->count; i--;) {
        hansa_model_entry *entry = &list->entries[i];
        if (entry->dtype == HANSA_UNDEFINED && !entry->blocks && hansa_entry_element_count(entry))
            entry->size = next - min_u64(next, entry->offset);
        entry->stored_size = entry->size;
        if (i && entry[-1].offset < entry->offset)
            next = entry->offset;
    }
}

static hansa_status list_tensors(const file_view *file, tensor_list *list) {
    header_walk walk = {.file = file, .window = {file->header, file->header_size, false}};
    buffer entries = {0};
    hansa_status status = walk_header(&walk, &entries);
    hansa_buffer_free(&walk.room);
    list->entries = (hansa_model_entry *)entries.data;
    list->count = entries.size / sizeof *list->entries;
    TRY(status);
    list->end = walk.position;
    for (size_t i = 0; i < list->count; i++)
        list->entries[i].offset += round_up(walk.position, walk.alignment);
    hansa_tensor_list_finish(list);
    size_unknown_types(list, file->source ? file->source->size : 0);
    hansa_tensor_list_finish(list);
    return HANSA_OK;
}

const file_format hansa_gguf_format = {"gguf", recognise, list_tensors, .has_whole_key = true,
                                       .wants_more = wants_more};
