/* The opcodes and their names are those of Python's pickletools. */
#include "formats/pickle.h"

#include "core/error.h"

#include <inttypes.h>

enum {
    MOST_MEMORY = 256 << 20,
    LONGEST_TEXT = 4096, /* a longer one is no name, and is passed over */
    TEXT_SIZE_BITS = 16
};

enum opcode {
    MARK = '(',
    STOP = '.',
    POP = '0',
    POP_MARK = '1',
    DUP = '2',
    FLOAT = 'F',
    INT = 'I',
    BININT = 'J',
    BININT1 = 'K',
    LONG = 'L',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    EMPTY_DICT = '}',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    EMPTY_LIST = ']',
    OBJ = 'o',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    EMPTY_TUPLE = ')',
    SETITEMS = 'u',
    BINFLOAT = 'G',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    PROTO = 0x80,
    NEWOBJ,
    EXT1,
    EXT2,
    EXT4,
    TUPLE1,
    TUPLE2,
    TUPLE3,
    NEWTRUE,
    NEWFALSE,
    LONG1,
    LONG4,
    SHORT_BINUNICODE,
    BINUNICODE8,
    BINBYTES8,
    EMPTY_SET,
    ADDITEMS,
    FROZENSET,
    NEWOBJ_EX,
    STACK_GLOBAL,
    MEMOIZE,
    FRAME,
    BYTEARRAY8,
    NEXT_BUFFER,
    READONLY_BUFFER
};

/* The bytes of the number that follows each opcode. */
static const uint8_t argument_sizes[256] = {
    [BININT] = 4,      [BININT1] = 1,   [BININT2] = 2,        [BINSTRING] = 4, [SHORT_BINSTRING] = 1,
    [BINUNICODE] = 4,  [BINGET] = 1,    [LONG_BINGET] = 4,    [BINPUT] = 1,    [LONG_BINPUT] = 4,
    [BINFLOAT] = 8,    [BINBYTES] = 4,  [SHORT_BINBYTES] = 1, [PROTO] = 1,     [EXT1] = 1,
    [EXT2] = 2,        [EXT4] = 4,      [LONG1] = 1,          [LONG4] = 4,     [SHORT_BINUNICODE] = 1,
    [BINUNICODE8] = 8, [BINBYTES8] = 8, [FRAME] = 8,          [BYTEARRAY8] = 8};

/* A failure goes into the window's status, after which nothing changes. */
typedef struct machine {
    file_window *window;
    pickle_graph *graph;
    buffer stack, memo; /* of pickled values */
    buffer marks;       /* of the floors below the present one */
    uint64_t floor;     /* the height of the stack at the last mark */
    uint64_t start;
    size_t memory; /* that all of the buffers hold */
} machine;

static bool runs(const machine *own) {
    return own->window->status == HANSA_OK;
}

static bool require(machine *own, bool holds, const char *fault) {
    if (!holds && runs(own))
        own->window->status = FAIL(HANSA_ERROR_WRONG_FORMAT, "its pickle %s, before byte %" PRIu64, fault,
                                   own->window->position);
    return runs(own);
}

static bool append(machine *own, buffer *to, const void *data, size_t size) {
    if (runs(own))
        own->window->status =
            (own->memory += size) > MOST_MEMORY
                ? FAIL(HANSA_ERROR_LIMIT, "the objects of its pickle take more than %d bytes", MOST_MEMORY)
                : hansa_buffer_append(to, data, size);
    return runs(own);
}

static const pickled *drop(machine *own, buffer *from, size_t count) {
    static const pickled nothing[1];
    own->memory -= count * sizeof(pickled);
    from->size -= count * sizeof(pickled);
    return count ? (const pickled *)(from->data + from->size) : nothing;
}

/* ---- The stack ---- */

static size_t height(const machine *own) {
    return own->stack.size / sizeof(pickled) - own->floor;
}

static void push(machine *own, pickled value) {
    append(own, &own->stack, &value, sizeof value);
}

/* The values last until the next push. */
typedef struct value_run {
    const pickled *values;
    size_t count;
} value_run;

static value_run pop_many(machine *own, size_t count) {
    count = require(own, count <= height(own), "takes more from the stack than is there") ? count : 0;
    return (value_run){drop(own, &own->stack, count), count};
}

static pickled pop(machine *own) {
    return pop_many(own, 1).values[0];
}

static pickled top(machine *own) {
    return require(own, height(own), "takes more from the stack than is there")
               ? load_le(own->stack.data + own->stack.size - sizeof(pickled), sizeof(pickled))
               : PICKLED_OTHER;
}

static value_run pop_to_mark(machine *own) {
    value_run run = pop_many(own, height(own));
    if (require(own, own->marks.size, "lacks a mark"))
        own->floor = *drop(own, &own->marks, 1);
    return run;
}

/* ---- Values ---- */

static pickled new_node(machine *own, pickled_kind kind, value_run parts) {
    pickle_graph *graph = own->graph;
    pickled_node node = {.first_part = (uint32_t)(graph->parts.size / sizeof(pickled)),
                         .part_count = (uint32_t)parts.count,
                         .kind = (uint8_t)kind};
    append(own, &graph->parts, parts.values, parts.count * sizeof(pickled));
    return append(own, &graph->nodes, &node, sizeof node) ? pickled_as(kind, node_count(graph) - 1)
                                                          : PICKLED_OTHER;
}

static void push_call(machine *own, pickled arguments) {
    pickled parts[CALL_PART_COUNT] = {[CALLED] = pop(own), [CALL_ARGUMENTS] = arguments};
    push(own, new_node(own, PICKLED_CALL, (value_run){parts, CALL_PART_COUNT}));
}

/* Python 2 wrote an instance of an old-style class as the class and its arguments after a mark. */
static void push_instance(machine *own, value_run run) {
    if (!require(own, run.count, "makes an instance of no class"))
        return;
    pickled arguments = new_node(own, PICKLED_TUPLE, (value_run){run.values + 1, run.count - 1});
    push(own, run.values[0]);
    push_call(own, arguments);
}

static void set_state(machine *own, pickled state) {
    pickled object = top(own);
    if (kind_of(object) == PICKLED_CALL)
        ((pickled *)own->graph->parts.data)[node_of(own->graph, object)->first_part + CALL_STATE] = state;
}

/* `step` is 2 for keys and values, and 1 for values alone. */
static void add_items(machine *own, value_run run, size_t step) {
    pickle_graph *graph = own->graph;
    pickled_node *node = node_of(graph, top(own));
    if (!require(own, run.count % step == 0, "has a key with no value") || !node)
        return;
    for (const pickled *value = run.values; value < run.values + run.count; value += step, node->length++) {
        bool has_name = step == 2 && (kind_of(*value) == PICKLED_TEXT || kind_of(*value) == PICKLED_INTEGER);
        pickled_item item = {has_name ? *value : pickled_as(PICKLED_INTEGER, node->length), value[step - 1],
                             0};
        bool is_kept = node_of(graph, item.value) ||
                       (step == 1 && (!node->length || kind_of(item.value) == PICKLED_TEXT));
        if (!is_kept || !append(own, &graph->items, &item, sizeof item))
            continue;
        uint32_t number = (uint32_t)(graph->items.size / sizeof item);
        *(node->last_item ? &((pickled_item *)graph->items.data)[node->last_item - 1].next
                          : &node->first_item) = number;
        node->last_item = number;
    }
}

/* What has been added to the texts since they had this size. */
static pickled text_since(const machine *own, pickled_kind kind, size_t start) {
    return pickled_as(kind, start << TEXT_SIZE_BITS | (own->graph->texts.size - start));
}

hansa_text hansa_pickled_text(const pickle_graph *graph, pickled value) {
    size_t size = (value >> 4) % (1 << TEXT_SIZE_BITS);
    if ((kind_of(value) != PICKLED_TEXT && kind_of(value) != PICKLED_GLOBAL) || !size)
        return (hansa_text){"", 0};
    return (hansa_text){(const char *)graph->texts.data + (value >> (4 + TEXT_SIZE_BITS)), size};
}

static pickled pass_over(machine *own, uint64_t size) {
    hansa_window_skip(own->window, size);
    return PICKLED_OTHER;
}

static pickled read_text(machine *own, uint64_t size) {
    if (size > LONGEST_TEXT)
        return pass_over(own, size);
    size_t start = own->graph->texts.size;
    append(own, &own->graph->texts, window_take(own->window, size), size);
    return text_since(own, PICKLED_TEXT, start);
}

static void read_line(machine *own) {
    uint64_t start = own->window->position;
    for (const uint8_t *byte = NULL; (byte = window_take(own->window, 1)) && *byte != '\n';)
        if (require(own, own->window->position - start <= LONGEST_TEXT, "has an endless line"))
            append(own, &own->graph->texts, byte, 1);
}

static pickled read_global(machine *own) {
    size_t start = own->graph->texts.size;
    read_line(own);
    append(own, &own->graph->texts, ".", 1);
    read_line(own);
    return text_since(own, PICKLED_GLOBAL, start);
}

static void append_copy(machine *own, pickled text) {
    char copy[LONGEST_TEXT];
    hansa_text original = hansa_pickled_text(own->graph, text);
    if (require(own, kind_of(text) == PICKLED_TEXT, "names a class by what is no text"))
        append(own, &own->graph->texts, memcpy(copy, original.data, original.size), original.size);
}

static pickled pop_global(machine *own) {
    size_t start = own->graph->texts.size;
    pickled name = pop(own);
    append_copy(own, pop(own));
    append(own, &own->graph->texts, ".", 1);
    append_copy(own, name);
    return text_since(own, PICKLED_GLOBAL, start);
}

/* In two's complement, of any length. */
static pickled read_long(machine *own, uint64_t size) {
    if (size > sizeof(int64_t))
        return pass_over(own, size);
    unsigned spare_bits = size ? 64 - 8 * (unsigned)size : 0;
    int64_t number = (int64_t)(window_number(own->window, size) << spare_bits) >> spare_bits;
    pickled value = pickled_as(PICKLED_INTEGER, (uint64_t)number);
    return integer_of(value) == number ? value : PICKLED_OTHER;
}

/* Python 2 wrote an int of more than 32 bits so, in every protocol. */
static pickled read_decimal(machine *own) {
    enum { MOST_DIGITS = 17 };
    size_t start = own->graph->texts.size;
    read_line(own);
    hansa_text digits = hansa_pickled_text(own->graph, text_since(own, PICKLED_TEXT, start));
    uint64_t number = 0;
    return digits.size <= MOST_DIGITS && read_digits(digits, &number) ? pickled_as(PICKLED_INTEGER, number)
                                                                      : PICKLED_OTHER;
}

/* ---- The memo ---- */

static size_t memo_count(const machine *own) {
    return own->memo.size / sizeof(pickled);
}

static void remember(machine *own, uint64_t number) {
    pickled value = top(own);
    /* Picklers count up from 0 or 1, so a few bytes cannot ask for a large memo. */
    require(own, number <= own->window->position - own->start, "skips much of its memo");
    while (runs(own) && memo_count(own) <= number)
        append(own, &own->memo, &(pickled){PICKLED_OTHER}, sizeof value);
    if (runs(own))
        ((pickled *)own->memo.data)[number] = value;
}

static pickled recall(machine *own, uint64_t number) {
    return require(own, number < memo_count(own), "recalls what it never stored")
               ? ((const pickled *)own->memo.data)[number]
               : PICKLED_OTHER;
}

/* ---- Opcodes ---- */

/* For the opcodes that end by pushing one value. */
static pickled make_value(machine *own, enum opcode opcode, uint64_t argument) {
    static const value_run no_parts;
    switch (opcode) {
    case NONE:
    case NEWTRUE:
    case NEWFALSE:
    case BINFLOAT:
    case EXT1:
    case EXT2:
    case EXT4:
    case NEXT_BUFFER:
        return PICKLED_OTHER;
    case BININT:
        return pickled_as(PICKLED_INTEGER, (uint64_t)(int64_t)(int32_t)argument);
    case BININT1:
    case BININT2:
        return pickled_as(PICKLED_INTEGER, argument);
    case LONG1:
    case LONG4:
        return read_long(own, argument);
    case INT:
    case LONG:
    case FLOAT:
        return read_decimal(own);
    case BINUNICODE:
    case SHORT_BINUNICODE:
    case BINUNICODE8:
    case BINSTRING:
    case SHORT_BINSTRING:
        return read_text(own, argument);
    case BINBYTES:
    case SHORT_BINBYTES:
    case BINBYTES8:
    case BYTEARRAY8:
        return pass_over(own, argument);
    case GLOBAL:
        return read_global(own);
    case STACK_GLOBAL:
        return pop_global(own);
    case EMPTY_TUPLE:
        return new_node(own, PICKLED_TUPLE, no_parts);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        return new_node(own, PICKLED_TUPLE, pop_many(own, opcode - TUPLE1 + 1));
    case TUPLE:
    case FROZENSET:
        return new_node(own, PICKLED_TUPLE, pop_to_mark(own));
    case EMPTY_LIST:
    case EMPTY_SET:
        return new_node(own, PICKLED_LIST, no_parts);
    case EMPTY_DICT:
        return new_node(own, PICKLED_DICT, no_parts);
    case BINPERSID:
        return new_node(own, PICKLED_PERSISTENT, pop_many(own, 1));
    case BINGET:
    case LONG_BINGET:
        return recall(own, argument);
    case DUP:
        return top(own);
    default:
        require(own, false, "has an opcode that protocols 2 to 5 do not use");
        return PICKLED_OTHER;
    }
}

static void perform(machine *own, enum opcode opcode, uint64_t argument) {
    switch (opcode) {
    case PROTO:
    case FRAME:
    case READONLY_BUFFER:
        break;
    case MARK:
        if (append(own, &own->marks, &own->floor, sizeof own->floor))
            own->floor += height(own);
        break;
    case POP:
    case POP_MARK:
        opcode == POP &&height(own) ? pop_many(own, 1) : pop_to_mark(own);
        break;
    case BINPUT:
    case LONG_BINPUT:
    case MEMOIZE:
        remember(own, opcode == MEMOIZE ? memo_count(own) : argument);
        break;
    case APPEND:
        add_items(own, pop_many(own, 1), 1);
        break;
    case SETITEM:
        add_items(own, pop_many(own, 2), 2);
        break;
    case APPENDS:
    case ADDITEMS:
    case SETITEMS:
        add_items(own, pop_to_mark(own), opcode == SETITEMS ? 2 : 1);
        break;
    case REDUCE:
    case NEWOBJ:
        push_call(own, pop(own));
        break;
    case NEWOBJ_EX:
        push_call(own, new_node(own, PICKLED_TUPLE, pop_many(own, 2)));
        break;
    case OBJ:
        push_instance(own, pop_to_mark(own));
        break;
    case BUILD:
        set_state(own, pop(own));
        break;
    default:
        push(own, make_value(own, opcode, argument));
    }
}

hansa_status hansa_pickle_read(file_window *window, pickle_graph *graph, pickled *root) {
    machine own = {window, graph, .start = window->position,
                   .memory = graph->nodes.size + graph->parts.size + graph->items.size + graph->texts.size};
    for (uint64_t opcode = 0; (opcode = window_number(window, 1)) != STOP && runs(&own);) {
        size_t size = argument_sizes[opcode];
        perform(&own, (enum opcode)opcode, size ? window_number(window, size) : 0);
    }
    *root = pop(&own);
    hansa_buffer_free(&own.stack);
    hansa_buffer_free(&own.memo);
    hansa_buffer_free(&own.marks);
    return window->status;
}

void hansa_pickle_free(pickle_graph *graph) {
    hansa_buffer_free(&graph->nodes);
    hansa_buffer_free(&graph->parts);
    hansa_buffer_free(&graph->items);
    hansa_buffer_free(&graph->texts);
}
