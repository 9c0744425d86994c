/* NumPy's files, as numpy/lib/format.py describes them. An .npy is a signature, a version, a length, the text
 * of a Python dict, and one array. An .npz is a zip file of those. */
#include "core/error.h"
#include "formats/zip.h"

#include <stdio.h>

#define INVALID(...) FAIL(HANSA_ERROR_WRONG_FORMAT, __VA_ARGS__)

#define SIGNATURE "\x93NUMPY"

enum { VERSION_PLACE = 6, LENGTH_PLACE = 8, LONGEST_PREAMBLE = 12, LONGEST_HEADER = 1 << 20 };

/* 0 if this starts no .npy file. No header is as short as the longest preamble. */
static size_t preamble_size(const uint8_t *start, size_t size) {
    if (size < LONGEST_PREAMBLE || memcmp(start, SIGNATURE, strlen(SIGNATURE)) != 0)
        return 0;
    return start[VERSION_PLACE] == 1 ? LENGTH_PLACE + 2 : LENGTH_PLACE + 4;
}

static size_t claimed_header_size(const uint8_t *start, size_t preamble) {
    return preamble + load_le(start + LENGTH_PLACE, preamble - LENGTH_PLACE);
}

static hansa_status check_preamble(const uint8_t *start) {
    size_t preamble = preamble_size(start, LONGEST_PREAMBLE);
    if (!preamble || !start[VERSION_PLACE] || start[VERSION_PLACE] > 3)
        return INVALID("it is not an array in version 1, 2 or 3 of the format");
    return claimed_header_size(start, preamble) <= LONGEST_HEADER
               ? HANSA_OK
               : FAIL(HANSA_ERROR_LIMIT, "its header has more than %d bytes", LONGEST_HEADER);
}

/* ---- The dict ---- */

static bool take_word(hansa_text *rest, const char *word) {
    while (cut_prefix(rest, " "))
        continue;
    return cut_prefix(rest, word);
}

static hansa_text take_first(hansa_text *rest, size_t size) {
    *rest = (hansa_text){rest->data + size, rest->size - size};
    return (hansa_text){rest->data - size, size};
}

static bool take_string(hansa_text *rest, hansa_text *content) {
    if (!take_word(rest, "'") && !take_word(rest, "\""))
        return false;
    char quote = rest->data[-1];
    for (size_t size = 0; size < rest->size; size += rest->data[size] == '\\' ? 2 : 1) {
        if (rest->data[size] == quote) {
            *content = take_first(rest, size);
            take_first(rest, 1);
            return true;
        }
    }
    return false;
}

typedef struct described_array {
    hansa_model_entry entry;
    int64_t shape[MOST_LISTED_AXES], strides[MOST_LISTED_AXES];
    char type_name[32];
    bool is_fortran;
    bool is_pickled; /* it holds Python objects */
} described_array;

/* After the opening bracket of a structured type's list. */
static bool take_fields(hansa_text *rest, described_array *array) {
    for (size_t depth = 1; depth;) {
        hansa_text string;
        if (take_string(rest, &string)) {
            array->is_pickled |= text_is(string, "|O");
        } else if (rest->size) {
            char character = *take_first(rest, 1).data;
            depth = character == '[' ? depth + 1 : depth - (character == ']');
        } else {
            return false;
        }
    }
    strcpy(array->type_name, "structured");
    return true;
}

static bool take_type(hansa_text *rest, described_array *array) {
    static const struct {
        const char *code;
        hansa_dtype dtype;
    } types[] = {{"f4", HANSA_FLOAT32},   {"f2", HANSA_FLOAT16},    {"f8", HANSA_FLOAT64},
                 {"i1", HANSA_INT8},      {"i2", HANSA_INT16},      {"i4", HANSA_INT32},
                 {"i8", HANSA_INT64},     {"u1", HANSA_UINT8},      {"u2", HANSA_UINT16},
                 {"u4", HANSA_UINT32},    {"u8", HANSA_UINT64},     {"b1", HANSA_BOOL},
                 {"c8", HANSA_COMPLEX64}, {"c16", HANSA_COMPLEX128}};
    hansa_text code;
    array->entry.dtype = HANSA_UNDEFINED;
    if (take_word(rest, "["))
        return take_fields(rest, array);
    if (!take_string(rest, &code))
        return false;
    snprintf(array->type_name, sizeof array->type_name, "%.*s", (int)code.size, code.data);
    array->entry.is_big_endian = cut_prefix(&code, ">");
    if (!cut_prefix(&code, "<"))
        cut_prefix(&code, "|");
    array->is_pickled = code.size && *code.data == 'O';
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_is(code, types[i].code))
            array->entry.dtype = types[i].dtype;
    return true;
}

static bool take_shape(hansa_text *rest, described_array *array) {
    if (!take_word(rest, "("))
        return false;
    for (array->entry.rank = 0; !take_word(rest, ")"); take_word(rest, ",")) {
        size_t digits = 0;
        uint64_t length = 0;
        while (digits < rest->size && rest->data[digits] >= '0' && rest->data[digits] <= '9')
            digits++;
        if (array->entry.rank == MOST_LISTED_AXES || !read_digits(take_first(rest, digits), &length))
            return false;
        array->shape[array->entry.rank++] = (int64_t)length;
        cut_prefix(rest, "L"); /* from Python 2 */
    }
    return true;
}

static bool take_order(hansa_text *rest, described_array *array) {
    array->is_fortran = take_word(rest, "True");
    return array->is_fortran || take_word(rest, "False");
}

static bool read_dict(hansa_text rest, described_array *array) {
    static const struct {
        const char *key;
        bool (*take)(hansa_text *rest, described_array *array);
    } members[] = {{"descr", take_type}, {"fortran_order", take_order}, {"shape", take_shape}};
    unsigned seen = 0;
    if (!take_word(&rest, "{"))
        return false;
    for (hansa_text key; take_string(&rest, &key); take_word(&rest, ",")) {
        size_t i = 0;
        while (i < COUNT_OF(members) && !text_is(key, members[i].key))
            i++;
        if (i == COUNT_OF(members) || !take_word(&rest, ":") || !members[i].take(&rest, array))
            return false;
        seen |= 1U << i;
    }
    return take_word(&rest, "}") && seen + 1 == 1U << COUNT_OF(members);
}

/* ---- One array ---- */

/* The entry has its name and offset. An array of a type that Hansa lacks is taken to fill the `room` after
 * its header. */
static hansa_status describe(const uint8_t *header, size_t header_size, uint64_t room,
                             described_array *array) {
    hansa_model_entry *entry = &array->entry;
    size_t preamble = preamble_size(header, header_size);
    entry->shape = array->shape;
    entry->dtype_name = array->type_name;
    if (!preamble || !read_dict((hansa_text){(const char *)header + preamble, header_size - preamble}, array))
        return INVALID("its header is not a dict of descr, fortran_order and shape");
    if (!hansa_entry_span(entry, max_u64((uint64_t)hansa_dtype_bits(entry->dtype), 1), &entry->size))
        return INVALID("its shape is impossibly large");
    for (int32_t axis = 0; array->is_fortran && entry->size && axis < entry->rank; axis++) {
        array->strides[axis] = axis ? array->strides[axis - 1] * array->shape[axis - 1] : 1;
        entry->strides = array->strides;
    }
    if (entry->dtype == HANSA_UNDEFINED && entry->size)
        entry->size = room;
    return HANSA_OK;
}

/* ---- .npy ---- */

static hansa_status recognise_npy(const uint8_t *start, size_t size, size_t *header_size) {
    size_t preamble = preamble_size(start, size);
    size_t claimed = preamble ? claimed_header_size(start, preamble) : 0;
    *header_size =
        preamble && (claimed < LONGEST_PREAMBLE || claimed > LONGEST_HEADER) ? LONGEST_PREAMBLE : claimed;
    return HANSA_OK;
}

static hansa_status read_npy(const file_view *file, tensor_list *list) {
    described_array array = {.entry = {.name = "", .offset = file->header_size}};
    TRY(check_preamble(file->header));
    TRY(describe(file->header, file->header_size, file->source ? file->source->size - file->header_size : 0,
                 &array));
    if (array.is_pickled || (array.entry.dtype == HANSA_UNDEFINED && !file->source))
        return HANSA_OK;
    TRY(hansa_tensor_list_add(list, &array.entry));
    hansa_tensor_list_finish(list);
    return HANSA_OK;
}

static hansa_status list_npy(const file_view *file, tensor_list *list) {
    return hansa_blame_format(read_npy(file, list), ".npy");
}

const file_format hansa_npy_format = {"npy", recognise_npy, list_npy, .has_whole_key = true};

/* ---- .npz ---- */

static hansa_status recognise_npz(const uint8_t *start, size_t size, size_t *header_size) {
    hansa_text name;
    *header_size =
        hansa_zip_first_name(start, size, &name) && cut_suffix(&name, ".npy") ? ZIP_SIGNATURE_SIZE : 0;
    return HANSA_OK;
}

static hansa_status describe_member(file_window *window, const zip_member *member, described_array *array) {
    const uint8_t *header = window_take(window, LONGEST_PREAMBLE);
    TRY(window->status);
    TRY(check_preamble(header));
    size_t header_size = claimed_header_size(header, preamble_size(header, LONGEST_PREAMBLE));
    if (header_size > member->size)
        return INVALID("it ends within its header");
    window->position = array->entry.offset;
    header = window_take(window, header_size);
    TRY(window->status);
    array->entry.offset += header_size;
    TRY(describe(header, header_size, member->size - header_size, array));
    return array->entry.size <= member->size - header_size ? HANSA_OK
                                                           : INVALID("it is shorter than its shape needs");
}

static hansa_status add_member(file_window *window, const zip_member *member, hansa_text name,
                               tensor_list *list) {
    TRY(hansa_zip_enter(window, member));
    described_array array = {.entry = {.name = name.data,
                                       .name_size = name.size,
                                       .dtype = HANSA_UNDEFINED,
                                       .offset = window->position,
                                       .size = member->size}};
    hansa_status status = member->is_plain ? describe_member(window, member, &array) : HANSA_OK;
    TRY(status == HANSA_ERROR_WRONG_FORMAT || status == HANSA_ERROR_LIMIT
            ? FAIL(status, "the member '%s': %s", hansa_printable_text(name.data, name.size).text,
                   hansa_last_error())
            : status);
    if (member->is_plain && !array.is_pickled)
        return hansa_tensor_list_add(list, &array.entry);
    list->other_members++;
    return hansa_tensor_list_add_unlisted(list, &array.entry);
}

static hansa_status read_npz(file_window *window, zip_directory *directory, tensor_list *list) {
    TRY(hansa_zip_read_directory(window, directory));
    for (size_t i = 0; i < directory->count; i++) {
        hansa_text name = directory->members[i].name;
        if (cut_suffix(&name, ".npy"))
            TRY(add_member(window, &directory->members[i], name, list));
    }
    if (list->other_members && !list->count)
        return INVALID("its arrays are deflated, as numpy.savez_compressed leaves them, or pickled");
    hansa_tensor_list_finish(list);
    return HANSA_OK;
}

static hansa_status list_npz(const file_view *file, tensor_list *list) {
    file_window window = window_on(file);
    zip_directory directory = {0};
    hansa_status status = file->source ? read_npz(&window, &directory, list) : HANSA_OK;
    hansa_zip_directory_free(&directory);
    window_close(&window);
    return hansa_blame_format(status, ".npz");
}

const file_format hansa_npz_format = {"npz", recognise_npz, list_npz, .has_whole_key = true};
