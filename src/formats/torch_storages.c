#include "formats/torch_storages.h"

#include "core/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* From torch/storage.py. */
static const torch_type types[] = {{"float32", "FloatStorage", HANSA_FLOAT32, 4},
                                   {"bfloat16", "BFloat16Storage", HANSA_BFLOAT16, 2},
                                   {"float16", "HalfStorage", HANSA_FLOAT16, 2},
                                   {"float64", "DoubleStorage", HANSA_FLOAT64, 8},
                                   {"int64", "LongStorage", HANSA_INT64, 8},
                                   {"int32", "IntStorage", HANSA_INT32, 4},
                                   {"int16", "ShortStorage", HANSA_INT16, 2},
                                   {"int8", "CharStorage", HANSA_INT8, 1},
                                   {"uint8", "ByteStorage", HANSA_UINT8, 1},
                                   {"uint8", "UntypedStorage", HANSA_UINT8, 1},
                                   {"bool", "BoolStorage", HANSA_BOOL, 1},
                                   {"complex64", "ComplexFloatStorage", HANSA_COMPLEX64, 8},
                                   {"complex128", "ComplexDoubleStorage", HANSA_COMPLEX128, 16},
                                   {"qint8", "QInt8Storage", HANSA_QINT8, 1},
                                   {"quint8", "QUInt8Storage", HANSA_QUINT8, 1},
                                   {"qint32", "QInt32Storage", HANSA_QINT32, 4},
                                   {"quint4x2", "QUInt4x2Storage", HANSA_UNDEFINED, 1},
                                   {"quint2x4", "QUInt2x4Storage", HANSA_UNDEFINED, 1},
                                   {"uint16", NULL, HANSA_UINT16, 2},
                                   {"uint32", NULL, HANSA_UINT32, 4},
                                   {"uint64", NULL, HANSA_UINT64, 8},
                                   {"complex32", NULL, HANSA_COMPLEX32, 4},
                                   {"float8_e4m3fn", NULL, HANSA_FLOAT8_E4M3FN, 1},
                                   {"float8_e5m2", NULL, HANSA_FLOAT8_E5M2, 1},
                                   {"float8_e4m3fnuz", NULL, HANSA_FLOAT8_E4M3FNUZ, 1},
                                   {"float8_e5m2fnuz", NULL, HANSA_FLOAT8_E5M2FNUZ, 1},
                                   {"float8_e8m0fnu", NULL, HANSA_FLOAT8_E8M0FNU, 1},
                                   {"float4_e2m1fn_x2", NULL, HANSA_FLOAT4_E2M1FN, 1},
                                   {"float8_e5m3fnu", NULL, HANSA_UNDEFINED, 1},
                                   {"bcomplex32", NULL, HANSA_UNDEFINED, 4},
                                   {"bits1x8", NULL, HANSA_UNDEFINED, 1},
                                   {"bits2x4", NULL, HANSA_UNDEFINED, 1},
                                   {"bits4x2", NULL, HANSA_UNDEFINED, 1},
                                   {"bits8", NULL, HANSA_UNDEFINED, 1},
                                   {"bits16", NULL, HANSA_UNDEFINED, 2}};

/* A storage's module may be torch, torch.cuda or torch.storage. */
const torch_type *hansa_torch_type(const pickle_graph *graph, pickled global) {
    hansa_text text = hansa_pickled_text(graph, global);
    if (kind_of(global) != PICKLED_GLOBAL || !cut_prefix(&text, "torch."))
        return NULL;
    if (!cut_prefix(&text, "cuda."))
        cut_prefix(&text, "storage.");
    for (const torch_type *type = types; type < types + COUNT_OF(types); type++)
        if ((type->storage_name && text_is(text, type->storage_name)) || text_is(text, type->name))
            return type;
    return NULL;
}

/* The parts of a storage's persistent ID. Only the older stream has the last, which is None or a tuple of
 * another key, a first element and a count. */
enum { ID_WORD, ID_TYPE, ID_KEY, ID_DEVICE, ID_COUNT, ID_VIEW };

/* PyTorch's are numbers. */
enum { LONGEST_KEY = 64 };

static bool read_count(pickled value, uint64_t *count) {
    *count = (uint64_t)integer_of(value);
    return kind_of(value) == PICKLED_INTEGER && integer_of(value) >= 0;
}

static bool read_id(const pickle_graph *graph, pickled id, torch_storage *storage) {
    pickled key = part_of(graph, id, ID_KEY);
    *storage = (torch_storage){.key_text = hansa_pickled_text(graph, key),
                               .type = hansa_torch_type(graph, part_of(graph, id, ID_TYPE))};
    return is_spelt(graph, part_of(graph, id, ID_WORD), "storage") && storage->type &&
           storage->key_text.size && storage->key_text.size <= LONGEST_KEY &&
           read_count(part_of(graph, id, ID_COUNT), &storage->count);
}

static int compare_keys(const void *a, const void *b) {
    return compare_text(((const torch_storage *)a)->key_text, ((const torch_storage *)b)->key_text);
}

/* Until they are placed, their offsets say in which order the pickle has them. */
static int compare_keys_then_offsets(const void *a, const void *b) {
    int order = compare_keys(a, b);
    return order ? order
                 : compare_u64(((const torch_storage *)a)->offset, ((const torch_storage *)b)->offset);
}

hansa_status hansa_collect_storages(const pickle_graph *graph, storage_table *table) {
    size_t count = 0;
    for (size_t i = 0; i < node_count(graph); i++)
        count += node_at(graph, i)->kind == PICKLED_PERSISTENT;
    if (count > MOST_TENSORS)
        return FAIL(HANSA_ERROR_LIMIT, "it has more than %d tensors", MOST_TENSORS);
    torch_storage *all = table->storages = malloc((count + 1) * sizeof *all);
    if (!all)
        return FAIL_MEMORY("the list of tensors");
    count = 0;
    for (size_t i = 0; i < node_count(graph); i++)
        if (node_at(graph, i)->kind == PICKLED_PERSISTENT &&
            read_id(graph, part_of(graph, pickled_as(PICKLED_PERSISTENT, i), 0), &all[count]))
            all[count++].offset = i;
    qsort(all, count, sizeof *all, compare_keys_then_offsets);
    for (size_t i = 0; i < count; i++)
        if (!table->count || compare_keys(&all[table->count - 1], &all[i]) != 0)
            all[table->count++] = all[i];
    return HANSA_OK;
}

torch_storage *hansa_find_storage(const storage_table *table, hansa_text key) {
    return bsearch(&(torch_storage){.key_text = key}, table->storages, table->count, sizeof *table->storages,
                   compare_keys);
}

storage_use hansa_use_storage(const pickle_graph *graph, const storage_table *table, pickled persistent) {
    pickled id = part_of(graph, persistent, 0);
    torch_storage named;
    if (kind_of(persistent) != PICKLED_PERSISTENT || !read_id(graph, id, &named))
        return (storage_use){0};
    const torch_storage *storage = hansa_find_storage(table, named.key_text);
    uint64_t skipped = 0;
    if (!read_count(part_of(graph, part_of(graph, id, ID_VIEW), 1), &skipped))
        skipped = 0;
    skipped = min_u64(skipped * named.type->size, storage->size);
    return (storage_use){storage, named.type, storage->offset + skipped, storage->size - skipped};
}

static int compare_places(const void *first, const void *second) {
    const torch_storage *a = first;
    const torch_storage *b = second;
    return a->offset != b->offset ? compare_u64(a->offset, b->offset) : compare_keys(a, b);
}

/* Keys change from one save to the next, so a gap is named after a view of its storage if there is one. The
 * view also knows the type of a storage that is only bytes. */
static hansa_status add_gap(const storage_table *table, const torch_storage *storage,
                            const hansa_model_entry *view, uint64_t start, uint64_t end, tensor_list *list) {
    enum { NAME_CAPACITY = 512 };
    if (start >= end)
        return HANSA_OK;
    hansa_text stem = view ? entry_name(view) : storage->key_text;
    char name[NAME_CAPACITY];
    int name_size = snprintf(name, sizeof name, "%.*s@%" PRIu64, (int)min_u64(stem.size, NAME_CAPACITY / 2),
                             stem.data, start - storage->offset);
    hansa_model_entry gap = {.name = name,
                             .name_size = (size_t)name_size,
                             .dtype = view ? view->dtype : storage->type->dtype,
                             .offset = start,
                             .size = end - start,
                             .is_big_endian = table->is_big_endian};
    int bits = hansa_dtype_bits(gap.dtype);
    gap.rank = 1;
    gap.shape = &(int64_t){(int64_t)(bits ? gap.size * 8 / (uint64_t)bits : gap.size)};
    return hansa_tensor_list_add_unlisted(list, &gap);
}

/* As the compressor does, this passes over an entry that starts within one that it has taken. */
hansa_status hansa_cover_storages(storage_table *table, tensor_list *list) {
    qsort(table->storages, table->count, sizeof *table->storages, compare_places);
    size_t next = 0;
    uint64_t covered = 0;
    for (const torch_storage *storage = table->storages; storage < table->storages + table->count;
         storage++) {
        if (!storage->is_placed || storage->offset < covered)
            continue;
        const hansa_model_entry *view = NULL;
        uint64_t end = storage->offset + storage->size;
        for (covered = storage->offset; next < list->count && list->entries[next].offset < end; next++) {
            const hansa_model_entry *entry = &list->entries[next];
            if (!entry->size || entry->offset < covered)
                continue;
            view = entry;
            TRY(add_gap(table, storage, view, covered, entry->offset, list));
            covered = entry->offset + entry->size;
        }
        TRY(add_gap(table, storage, view, covered, end, list));
        covered = max_u64(covered, end);
    }
    return HANSA_OK;
}
