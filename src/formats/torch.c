/* The two files that torch.save writes, as torch/serialization.py has them. One is a zip file with a pickle
 * and a member for each storage, as TorchScript's is too. The older is a stream of five pickles and the
 * storages. */
#include "core/error.h"
#include "formats/torch_tensors.h"
#include "formats/zip.h"

#include <stdlib.h>

#define INVALID(...) FAIL(HANSA_ERROR_WRONG_FORMAT, __VA_ARGS__)

typedef struct torch_file {
    file_window window;
    zip_directory directory;
    pickle_graph graph;
    pickled root;
    storage_table storages;
} torch_file;

static hansa_status list_with(hansa_status (*place_storages)(torch_file *own), const file_view *file,
                              tensor_list *list) {
    if (!file->source)
        return HANSA_OK;
    torch_file own = {.window = window_on(file)};
    hansa_status status = place_storages(&own);
    if (status == HANSA_OK && own.storages.count)
        status = hansa_list_pickled_tensors(&own.graph, own.root, &own.storages, list);
    if (status == HANSA_OK && list->other_members && !list->count && !list->unlisted_count)
        status = INVALID("its storages are deflated or missing");
    window_close(&own.window);
    hansa_zip_directory_free(&own.directory);
    hansa_pickle_free(&own.graph);
    free(own.storages.storages);
    return hansa_blame_format(status, "torch.save");
}

/* ---- The zip file ---- */

/* PyTorch's members all lie in one folder, which may have any name. */
static hansa_text without_folder(hansa_text name) {
    const char *slash = memchr(name.data, '/', name.size);
    return slash ? (hansa_text){slash + 1, name.size - (size_t)(slash + 1 - name.data)} : (hansa_text){"", 0};
}

/* Empty unless it lies in the first member's folder. */
static hansa_text name_in_folder(const zip_directory *directory, const zip_member *member) {
    hansa_text first = directory->members[0].name;
    hansa_text name = without_folder(member->name);
    size_t folder_size = member->name.size - name.size;
    return folder_size <= first.size && memcmp(first.data, member->name.data, folder_size) == 0
               ? name
               : (hansa_text){"", 0};
}

static const zip_member *find_member(const zip_directory *directory, const char *name) {
    for (size_t i = 0; i < directory->count; i++)
        if (text_is(name_in_folder(directory, &directory->members[i]), name))
            return &directory->members[i];
    return NULL;
}

static hansa_status recognise_zip(const uint8_t *start, size_t size, size_t *header_size) {
    *header_size = hansa_zip_first_name(start, size, &(hansa_text){0}) ? ZIP_SIGNATURE_SIZE : 0;
    return HANSA_OK;
}

/* A zip file that cannot be read is our concern only if it starts as PyTorch's do. */
static hansa_status judge_unread_zip(const file_view *file, hansa_status status) {
    if (status != HANSA_ERROR_WRONG_FORMAT && status != HANSA_ERROR_LIMIT)
        return status;
    uint8_t start[SNIFF_SIZE];
    size_t size =
        min_u64(SNIFF_SIZE, file->chunk_end ? file->chunk_end(file->source, 0) : file->source->size);
    hansa_text first = {"", 0};
    TRY(hansa_source_read(file->source, 0, start, size));
    hansa_zip_first_name(start, size, &first);
    first = without_folder(first);
    return text_is(first, "data.pkl") || text_is(first, "data/0") || text_is(first, "version") ? status
                                                                                               : HANSA_OK;
}

/* Other programs zip a data.pkl too. */
static bool has_version(const zip_directory *directory) {
    return find_member(directory, "version") || find_member(directory, ".data/version");
}

static hansa_status read_byte_order(torch_file *own) {
    const zip_member *member = find_member(&own->directory, "byteorder");
    if (!member)
        return HANSA_OK;
    TRY(hansa_zip_enter(&own->window, member));
    hansa_text word = {.size = min_u64(member->size, sizeof "little")};
    word.data = (const char *)window_take(&own->window, word.size);
    TRY(own->window.status);
    own->storages.is_big_endian = text_is(word, "big");
    return own->storages.is_big_endian || text_is(word, "little")
               ? HANSA_OK
               : INVALID("its byte order is neither 'little' nor 'big'");
}

static hansa_status place_members(torch_file *own) {
    const zip_directory *directory = &own->directory;
    hansa_status status = hansa_zip_read_directory(&own->window, &own->directory);
    if (status != HANSA_OK)
        return judge_unread_zip(own->window.file, status);
    const zip_member *pickle = find_member(directory, "data.pkl");
    if (!pickle || !has_version(directory))
        return HANSA_OK;
    if (!pickle->is_plain)
        return INVALID("it has been zipped again, with deflate");
    TRY(hansa_zip_enter(&own->window, pickle));
    uint64_t end = own->window.position + pickle->size;
    TRY(hansa_pickle_read(&own->window, &own->graph, &own->root));
    if (own->window.position > end)
        return INVALID("its pickle runs past the end of data.pkl");
    TRY(hansa_collect_storages(&own->graph, &own->storages));
    TRY(read_byte_order(own));
    for (const zip_member *member = directory->members; member < directory->members + directory->count;
         member++) {
        hansa_text key = name_in_folder(directory, member);
        torch_storage *storage = cut_prefix(&key, "data/") ? hansa_find_storage(&own->storages, key) : NULL;
        if (!storage || !member->is_plain)
            continue;
        TRY(hansa_zip_enter(&own->window, member));
        storage->is_placed = true;
        storage->offset = own->window.position;
        storage->size = member->size;
    }
    return HANSA_OK;
}

static hansa_status list_zip(const file_view *file, tensor_list *list) {
    return list_with(place_members, file, list);
}

const file_format hansa_torch_zip_format = {"torch", recognise_zip, list_zip, .has_whole_key = true};

/* ---- The older stream ---- */

/* The first pickle holds this number. It follows the protocol, and from protocol 4 on a frame's length. */
static hansa_status recognise_stream(const uint8_t *start, size_t size, size_t *header_size) {
    static const char magic[] = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
    if (size < 2 || start[0] != 0x80)
        return HANSA_OK;
    size_t end = (start[1] >= 4 ? 11 : 2) + strlen(magic);
    *header_size = size >= end && memcmp(start + end - strlen(magic), magic, strlen(magic)) == 0 ? end : 0;
    return HANSA_OK;
}

/* Each storage is its count of elements and then those, little-endian on every machine. */
static hansa_status place_in_stream(torch_file *own) {
    enum { MAGIC, VERSION, SYSTEM, OBJECT, KEYS, PICKLE_COUNT };
    file_window *window = &own->window;
    const pickle_graph *graph = &own->graph;
    pickled roots[PICKLE_COUNT];
    for (size_t i = 0; i < PICKLE_COUNT; i++)
        TRY(hansa_pickle_read(window, &own->graph, &roots[i]));
    own->root = roots[OBJECT];
    TRY(hansa_collect_storages(graph, &own->storages));
    for (const pickled_item *item = first_item(graph, roots[KEYS]); item; item = item_at(graph, item->next)) {
        hansa_text key = hansa_pickled_text(graph, item->value);
        torch_storage *storage = hansa_find_storage(&own->storages, key);
        uint64_t count = window_number(window, 8);
        TRY(window->status);
        if (!storage || count != storage->count)
            return INVALID("the storage '%s' has an unknown type, or not the size that the pickle gives it",
                           hansa_printable_text(key.data, key.size).text);
        storage->is_placed = true;
        storage->offset = window->position;
        storage->size = count * storage->type->size;
        hansa_window_skip(window, storage->size);
    }
    return window->status;
}

static hansa_status list_stream(const file_view *file, tensor_list *list) {
    return list_with(place_in_stream, file, list);
}

const file_format hansa_torch_stream_format = {"torch", recognise_stream, list_stream, .has_whole_key = true};
