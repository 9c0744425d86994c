/* What a pickle's opcodes would build, as a graph of plain records. Nothing is imported or called: a call
 * stays a record of what was to be called, and with what. */
#ifndef HANSA_FORMATS_PICKLE_H
#define HANSA_FORMATS_PICKLE_H

#include "formats/window.h"

typedef enum pickled_kind {
    PICKLED_OTHER, /* None, a float, a long number or text: nothing that a name or a shape is made of */
    PICKLED_INTEGER,
    PICKLED_TEXT,
    PICKLED_GLOBAL, /* a class or a function, whose text is "module.name" */
    /* The rest have a node. */
    PICKLED_TUPLE,
    PICKLED_LIST, /* or a set */
    PICKLED_DICT,
    PICKLED_CALL,      /* whose parts are below */
    PICKLED_PERSISTENT /* whose one part is its ID */
} pickled_kind;

enum { CALLED, CALL_ARGUMENTS, CALL_STATE, CALL_PART_COUNT };

/* A kind in the low four bits, and above them the integer or the place of the text or node. */
typedef uint64_t pickled;

/* What was put into a list, a dict or the result of a call. To save memory, only what can lead to a tensor is
 * kept, and a list's texts and first item. */
typedef struct pickled_item {
    pickled key; /* its position, unless it had a key that is a text or an integer */
    pickled value;
    uint32_t next;
} pickled_item;

typedef struct pickled_node {
    uint32_t first_part, part_count;
    uint32_t first_item, last_item; /* counted from 1 */
    uint32_t length;                /* of the items, kept or not */
    uint8_t kind;
    uint8_t mark; /* for whoever walks the graph */
} pickled_node;

/* Zeroed, it is empty. It may hold several pickles. */
typedef struct pickle_graph {
    buffer nodes, parts, items, texts;
} pickle_graph;

/* Reads one pickle, of protocol 2 to 5, from the window's position to its last opcode. */
hansa_status hansa_pickle_read(file_window *window, pickle_graph *graph, pickled *root);

void hansa_pickle_free(pickle_graph *graph);

static inline pickled pickled_as(pickled_kind kind, uint64_t content) {
    return content << 4 | kind;
}

static inline pickled_kind kind_of(pickled value) {
    return (pickled_kind)(value & 15);
}

static inline int64_t integer_of(pickled value) {
    return (int64_t)value >> 4;
}

static inline size_t node_count(const pickle_graph *graph) {
    return graph->nodes.size / sizeof(pickled_node);
}

static inline pickled_node *node_at(const pickle_graph *graph, size_t number) {
    return (pickled_node *)graph->nodes.data + number;
}

/* NULL if it has none. */
static inline pickled_node *node_of(const pickle_graph *graph, pickled value) {
    return kind_of(value) >= PICKLED_TUPLE ? node_at(graph, value >> 4) : NULL;
}

static inline size_t part_count(const pickle_graph *graph, pickled value) {
    return kind_of(value) >= PICKLED_TUPLE ? node_of(graph, value)->part_count : 0;
}

/* PICKLED_OTHER if there is no such part. */
static inline pickled part_of(const pickle_graph *graph, pickled value, size_t number) {
    return number < part_count(graph, value)
               ? ((const pickled *)graph->parts.data)[node_of(graph, value)->first_part + number]
               : PICKLED_OTHER;
}

/* Both give NULL at the end. */
static inline const pickled_item *item_at(const pickle_graph *graph, uint32_t number) {
    return number ? (const pickled_item *)graph->items.data + (number - 1) : NULL;
}

static inline const pickled_item *first_item(const pickle_graph *graph, pickled value) {
    return kind_of(value) >= PICKLED_TUPLE ? item_at(graph, node_of(graph, value)->first_item) : NULL;
}

/* Empty unless it is a text or a global. It lasts until the graph grows. */
hansa_text hansa_pickled_text(const pickle_graph *graph, pickled value);

static inline bool is_spelt(const pickle_graph *graph, pickled value, const char *spelling) {
    return text_is(hansa_pickled_text(graph, value), spelling);
}

#endif
