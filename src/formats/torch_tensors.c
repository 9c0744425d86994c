#include "formats/torch_tensors.h"

#include "core/error.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    DEEPEST_NESTING = 500,
    /* Objects are shared, so a small pickle can have more paths than could ever be walked. */
    STEPS_PER_OBJECT = 64,
    SPARE_STEPS = 1 << 16
};

/* A node that led to no tensor is not entered again, so cycles and sharing among settings cost nothing. */
enum { UNSEEN, ON_PATH, BARREN };

typedef struct tensor_walk {
    const pickle_graph *graph;
    const storage_table *storages;
    tensor_list *list;
    buffer name;
    size_t depth;
    uint64_t steps_left;
} tensor_walk;

/* ---- One tensor ---- */

/* The arguments that all of PyTorch's functions for rebuilding a tensor start with. */
enum { STORAGE, FIRST_ELEMENT, SHAPE, STRIDES };

enum { NONE = UINT8_MAX };

/* From torch/_utils.py and torch/jit/_pickle.py. The numbers are those of arguments. */
static const struct known_function {
    const char *name;
    uint8_t wrapped; /* what it returns, in effect; NONE if it builds a tensor on a storage */
    uint8_t dtype;
    uint8_t
        flags; /* a dict that is only there if the values are the conjugates or negatives of those stored */
    uint8_t extras; /* attributes, which may hold more tensors */
} known_functions[] = {{"torch._utils._rebuild_tensor_v2", NONE, NONE, 6, NONE},
                       {"torch._utils._rebuild_parameter", 0, NONE, NONE, NONE},
                       {"torch._utils._rebuild_tensor_v3", NONE, 6, 7, NONE},
                       {"torch._utils._rebuild_tensor", NONE, NONE, NONE, NONE},
                       {"torch._utils._rebuild_qtensor", NONE, NONE, NONE, 4},
                       {"torch._utils._rebuild_parameter_with_state", 0, NONE, NONE, 3},
                       {"torch._utils._rebuild_device_tensor_from_cpu_tensor", 0, NONE, NONE, NONE},
                       {"torch._utils._rebuild_sparse_tensor", 1, NONE, NONE, NONE},
                       {"torch.nn.parameter.Parameter", 0, NONE, NONE, NONE},
                       {"torch.jit._pickle.restore_type_tag", 0, NONE, NONE, NONE},
                       {"torch.jit._pickle.build_tensorlist", 0, NONE, NONE, NONE}};

typedef struct described_tensor {
    hansa_model_entry entry;
    int64_t shape[MOST_LISTED_AXES], strides[MOST_LISTED_AXES];
    char type_name[64];
} described_tensor;

static bool read_axes(const pickle_graph *graph, pickled tuple, size_t rank, int64_t *numbers) {
    bool is_sound = kind_of(tuple) == PICKLED_TUPLE && part_count(graph, tuple) == rank;
    for (size_t axis = 0; is_sound && axis < rank; axis++) {
        is_sound = kind_of(part_of(graph, tuple, axis)) == PICKLED_INTEGER;
        numbers[axis] = integer_of(part_of(graph, tuple, axis));
    }
    return is_sound;
}

/* PyTorch counts pairs of four-bit values, and Hansa, as safetensors, each value. */
static void unpair(described_tensor *tensor) {
    int32_t last = tensor->entry.rank - 1;
    if (last < 0 || (tensor->shape[last] > 1 && tensor->strides[last] != 1)) {
        tensor->entry.dtype = HANSA_UNDEFINED;
        return;
    }
    for (int32_t axis = 0; axis < last; axis++)
        tensor->strides[axis] *= 2;
    tensor->shape[last] *= 2;
    tensor->strides[last] = 1;
}

static void begin_description(const tensor_walk *walk, const torch_type *type, described_tensor *tensor) {
    tensor->entry = (hansa_model_entry){.name = walk->name.size ? (const char *)walk->name.data + 1 : "",
                                        .name_size = walk->name.size - min_u64(walk->name.size, 1),
                                        .dtype = type->dtype,
                                        .dtype_name = type->name,
                                        .shape = tensor->shape,
                                        .is_big_endian = walk->storages->is_big_endian};
}

/* False if it is nothing that lies in the file as its strides say. */
static bool describe(const tensor_walk *walk, const struct known_function *function, pickled arguments,
                     described_tensor *tensor) {
    const pickle_graph *graph = walk->graph;
    hansa_model_entry *entry = &tensor->entry;
    storage_use use = hansa_use_storage(graph, walk->storages, part_of(graph, arguments, STORAGE));
    const torch_type *type = function->dtype == NONE
                                 ? use.type
                                 : hansa_torch_type(graph, part_of(graph, arguments, function->dtype));
    size_t rank = part_count(graph, part_of(graph, arguments, SHAPE));
    pickled first = part_of(graph, arguments, FIRST_ELEMENT);
    if (!use.storage || !use.storage->is_placed || !type || rank > MOST_LISTED_AXES ||
        kind_of(first) != PICKLED_INTEGER || integer_of(first) < 0 ||
        !read_axes(graph, part_of(graph, arguments, SHAPE), rank, tensor->shape) ||
        !read_axes(graph, part_of(graph, arguments, STRIDES), rank, tensor->strides))
        return false;
    begin_description(walk, type, tensor);
    entry->rank = (int32_t)rank;
    entry->strides = tensor->strides;
    uint64_t skipped = min_u64((uint64_t)integer_of(first) * type->size, use.size);
    entry->offset = use.offset + skipped;
    if (!hansa_entry_span(entry, 8 * (uint64_t)type->size, &entry->size) || entry->size > use.size - skipped)
        return false;
    if (entry->dtype == HANSA_FLOAT4_E2M1FN)
        unpair(tensor);
    const pickled_node *flags =
        function->flags == NONE ? NULL : node_of(graph, part_of(graph, arguments, function->flags));
    if (flags && flags->length) {
        snprintf(tensor->type_name, sizeof tensor->type_name, "%s, conjugated or negated", type->name);
        entry->dtype = HANSA_UNDEFINED;
        entry->dtype_name = tensor->type_name;
    }
    return true;
}

/* These two stay out of line, so that their room is not taken at each level of the walk. */
__attribute__((noinline)) static hansa_status
add_tensor(tensor_walk *walk, const struct known_function *function, pickled arguments) {
    described_tensor tensor;
    if (describe(walk, function, arguments, &tensor))
        return hansa_tensor_list_add(walk->list, &tensor.entry);
    walk->list->other_members++;
    return HANSA_OK;
}

__attribute__((noinline)) static hansa_status add_bare_storage(tensor_walk *walk, pickled persistent) {
    storage_use use = hansa_use_storage(walk->graph, walk->storages, persistent);
    if (!use.storage || !use.storage->is_placed) {
        walk->list->other_members += use.storage != NULL;
        return HANSA_OK;
    }
    described_tensor tensor;
    begin_description(walk, use.type, &tensor);
    tensor.shape[0] = (int64_t)(use.size / use.type->size);
    tensor.entry.rank = 1;
    tensor.entry.offset = use.offset;
    tensor.entry.size = use.size / use.type->size * use.type->size;
    return hansa_tensor_list_add(walk->list, &tensor.entry);
}

/* ---- The walk ---- */

/* NOLINTBEGIN(misc-no-recursion): DEEPEST_NESTING bounds it. */

/* `is_state` says that the value holds an object's attributes. */
static hansa_status visit(tensor_walk *walk, pickled value, bool is_state);

static hansa_status take_step(tensor_walk *walk) {
    return walk->steps_left-- ? HANSA_OK
                              : FAIL(HANSA_ERROR_LIMIT,
                                     "its pickle reaches its objects by more than %d paths each, on average",
                                     STEPS_PER_OBJECT);
}

static bool may_lead_to_tensor(const tensor_walk *walk, pickled value) {
    const pickled_node *node = node_of(walk->graph, value);
    return node && node->mark == UNSEEN;
}

static hansa_status add_key(tensor_walk *walk, pickled key) {
    char digits[24];
    hansa_text text = hansa_pickled_text(walk->graph, key);
    if (kind_of(key) == PICKLED_INTEGER)
        text = (hansa_text){digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64, integer_of(key))};
    TRY(hansa_buffer_append(&walk->name, ".", 1));
    return hansa_buffer_append(&walk->name, text.data, text.size);
}

static hansa_status visit_under(tensor_walk *walk, pickled key, pickled value) {
    if (!may_lead_to_tensor(walk, value))
        return take_step(walk);
    size_t size = walk->name.size;
    TRY(add_key(walk, key));
    TRY(visit(walk, value, false));
    walk->name.size = size;
    return HANSA_OK;
}

/* Without these keys, a whole module has the names of its state dict. */
static bool is_registry_of_module(const pickle_graph *graph, pickled key) {
    return is_spelt(graph, key, "_parameters") || is_spelt(graph, key, "_buffers") ||
           is_spelt(graph, key, "_modules");
}

static hansa_status visit_items(tensor_walk *walk, pickled holder, bool is_state) {
    const pickle_graph *graph = walk->graph;
    for (const pickled_item *item = first_item(graph, holder); item; item = item_at(graph, item->next))
        TRY(is_state && is_registry_of_module(graph, item->key) ? visit(walk, item->value, false)
                                                                : visit_under(walk, item->key, item->value));
    return HANSA_OK;
}

static hansa_status visit_tuple(tensor_walk *walk, pickled tuple, bool is_state) {
    const pickle_graph *graph = walk->graph;
    pickled first = part_of(graph, tuple, 0);
    /* An object with __slots__ has its attributes in two dicts. */
    bool has_slots = is_state && part_count(graph, tuple) == 2 &&
                     (kind_of(first) == PICKLED_DICT || kind_of(first) == PICKLED_OTHER) &&
                     kind_of(part_of(graph, tuple, 1)) == PICKLED_DICT;
    for (size_t i = 0; i < part_count(graph, tuple); i++)
        TRY(has_slots ? visit(walk, part_of(graph, tuple, i), true)
                      : visit_under(walk, pickled_as(PICKLED_INTEGER, i), part_of(graph, tuple, i)));
    return HANSA_OK;
}

/* Python 2 rebuilt an OrderedDict from a list of lists, each of a key and a value. */
static hansa_status visit_pairs(tensor_walk *walk, pickled pairs) {
    const pickle_graph *graph = walk->graph;
    for (const pickled_item *pair = first_item(graph, pairs); pair; pair = item_at(graph, pair->next)) {
        const pickled_item *key = first_item(graph, pair->value);
        const pickled_item *value = key ? item_at(graph, key->next) : NULL;
        TRY(value ? visit_under(walk, key->value, value->value) : take_step(walk));
    }
    return HANSA_OK;
}

static hansa_status visit_result(tensor_walk *walk, pickled called, pickled arguments) {
    const pickle_graph *graph = walk->graph;
    pickled first = part_of(graph, arguments, 0);
    for (size_t i = 0; i < COUNT_OF(known_functions); i++) {
        const struct known_function *function = &known_functions[i];
        if (!is_spelt(graph, called, function->name))
            continue;
        TRY(function->wrapped == NONE ? add_tensor(walk, function, arguments)
                                      : visit(walk, part_of(graph, arguments, function->wrapped), false));
        return function->extras == NONE ? HANSA_OK
                                        : visit(walk, part_of(graph, arguments, function->extras), true);
    }
    if (is_spelt(graph, called, "collections.OrderedDict") && kind_of(first) == PICKLED_LIST)
        return visit_pairs(walk, first);
    /* A Counter or a set is rebuilt from one argument, its content. */
    bool is_content = part_count(graph, arguments) == 1 &&
                      (kind_of(first) == PICKLED_DICT || kind_of(first) == PICKLED_LIST);
    return visit(walk, is_content ? first : arguments, false);
}

static hansa_status visit_call(tensor_walk *walk, pickled call) {
    enum { INNER_CALLED, INNER_ARGUMENTS = 2, INNER_STATE };
    const pickle_graph *graph = walk->graph;
    pickled called = part_of(graph, call, CALLED);
    pickled arguments = part_of(graph, call, CALL_ARGUMENTS);
    /* A subclass of Tensor, or a tensor with attributes. */
    if (is_spelt(graph, called, "torch._tensor._rebuild_from_type_v2") ||
        is_spelt(graph, called, "torch._tensor._rebuild_from_type")) {
        TRY(visit_result(walk, part_of(graph, arguments, INNER_CALLED),
                         part_of(graph, arguments, INNER_ARGUMENTS)));
        TRY(visit(walk, part_of(graph, arguments, INNER_STATE), true));
    } else {
        TRY(visit_result(walk, called, arguments));
    }
    return visit(walk, part_of(graph, call, CALL_STATE), true);
}

static hansa_status visit(tensor_walk *walk, pickled value, bool is_state) {
    TRY(take_step(walk));
    if (!may_lead_to_tensor(walk, value))
        return HANSA_OK;
    if (walk->depth++ == DEEPEST_NESTING)
        return FAIL(HANSA_ERROR_LIMIT, "its objects are nested more than %d deep", DEEPEST_NESTING);
    pickled_node *node = node_of(walk->graph, value);
    size_t found = walk->list->count;
    node->mark = ON_PATH;
    TRY(node->kind == PICKLED_CALL         ? visit_call(walk, value)
        : node->kind == PICKLED_PERSISTENT ? add_bare_storage(walk, value)
                                           : visit_tuple(walk, value, is_state));
    TRY(visit_items(walk, value, is_state));
    node->mark = walk->list->count == found ? BARREN : UNSEEN;
    walk->depth--;
    return HANSA_OK;
}

/* NOLINTEND(misc-no-recursion) */

hansa_status hansa_list_pickled_tensors(const pickle_graph *graph, pickled root, storage_table *storages,
                                        tensor_list *list) {
    uint64_t objects = graph->parts.size / sizeof(pickled) + graph->items.size / sizeof(pickled_item);
    tensor_walk walk = {graph, storages, list, .steps_left = SPARE_STEPS + STEPS_PER_OBJECT * objects};
    hansa_status status = visit(&walk, root, false);
    hansa_buffer_free(&walk.name);
    TRY(status);
    TRY(hansa_tensor_list_number_repeats(list));
    hansa_tensor_list_finish(list);
    return hansa_cover_storages(storages, list);
}
