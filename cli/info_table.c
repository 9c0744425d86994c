#include "info_table.h"

#include "table.h"

#include <stdio.h>
#include <string.h>

/* A longer cell overflows its column, rather than widening it for every row. */
enum { WIDEST_COLUMN = 72, NARROWEST_NAMES = 16, TEXT_COLUMNS = 3 };

typedef struct row {
    shown_text cells[TEXT_COLUMNS];
    const json_t *sizes; /* NULL for the heading */
} row;

typedef struct table {
    int widths[TEXT_COLUMNS];
    bool has_stored;
    bool shortens_names;
} table;

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static uint64_t number_of(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static void measure_row(table *layout, const row *line) {
    for (int i = 0; i < TEXT_COLUMNS; i++) {
        int width = columns_taken(line->cells[i].text);
        width = width < WIDEST_COLUMN ? width : WIDEST_COLUMN;
        if (width > layout->widths[i])
            layout->widths[i] = width;
    }
}

static void print_row(table *layout, const row *line) {
    for (int i = 0; i < TEXT_COLUMNS; i++)
        if (layout->widths[i])
            print_cell(stdout, line->cells[i].text, layout->widths[i], !i && layout->shortens_names);
    uint64_t size = number_of(line->sizes, "size");
    uint64_t stored = number_of(line->sizes, "stored_size");
    printf("%8s", line->sizes ? shown_size(size).text : "size");
    if (layout->has_stored)
        printf("  %8s  %6s", line->sizes ? shown_size(stored).text : "stored",
               line->sizes ? shown_share(stored, size).text : "share");
    putchar('\n');
}

typedef void row_action(table *layout, const row *line);

static void list_tensors(json_t *report, table *layout, row_action *act) {
    act(layout, &(row){.cells = {{"name"}, {"type"}, {"shape"}}});
    const json_t *tensors = json_object_get(report, "tensors");
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *tensor = json_array_get(tensors, i);
        act(layout, &(row){{shown_json(json_object_get(tensor, "name")), shown(text_of(tensor, "dtype")),
                            shown_shape(json_object_get(tensor, "shape"))},
                           tensor});
    }
}

static void list_types(json_t *report, table *layout, row_action *act) {
    act(layout, &(row){.cells = {{"type"}, {"tensors"}}});
    json_t *types = json_object_get(report, "types");
    for (void *member = json_object_iter(types); member; member = json_object_iter_next(types, member)) {
        row line = {{shown(json_object_iter_key(member))}, json_object_iter_value(member)};
        snprintf(line.cells[1].text, sizeof line.cells[1].text, "%llu",
                 (unsigned long long)number_of(line.sizes, "tensors"));
        act(layout, &line);
    }
}

static void list_files(json_t *report, table *layout, row_action *act) {
    act(layout, &(row){.cells = {{"file"}, {"format"}}});
    const json_t *files = json_object_get(report, "files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        act(layout, &(row){{shown(text_of(file, "path")), shown(text_of(file, "format"))}, file});
    }
}

static void print_table(json_t *report, void (*list)(json_t *, table *, row_action *)) {
    table layout = {.has_stored = json_is_true(json_object_get(report, "archive"))};
    list(report, &layout, measure_row);
    int room = terminal_columns(stdout) - (layout.has_stored ? 26 : 8) - 2;
    for (int i = 1; i < TEXT_COLUMNS; i++)
        room -= layout.widths[i] ? layout.widths[i] + 2 : 0;
    layout.shortens_names = is_terminal(stdout) && room >= NARROWEST_NAMES && room < layout.widths[0];
    if (layout.shortens_names)
        layout.widths[0] = room;
    list(report, &layout, print_row);
    putchar('\n');
}

static void print_checkpoints(const json_t *checkpoints) {
    int width = (int)strlen("checkpoint");
    for (size_t i = 0; i < json_array_size(checkpoints); i++) {
        int own = columns_taken(shown(text_of(json_array_get(checkpoints, i), "path")).text);
        width = own > width && own <= WIDEST_COLUMN ? own : width;
    }
    print_cell(stdout, "checkpoint", width, false);
    printf("%8s  %8s  %6s  %5s  %s\n", "size", "stored", "share", "depth", "deleting it frees");
    for (size_t i = 0; i < json_array_size(checkpoints); i++) {
        const json_t *each = json_array_get(checkpoints, i);
        uint64_t size = number_of(each, "size");
        uint64_t stored = number_of(each, "stored_size");
        char depth[24] = "plain";
        if (json_is_true(json_object_get(each, "archive")))
            snprintf(depth, sizeof depth, "%u", (unsigned)number_of(each, "depth"));
        print_cell(stdout, shown(text_of(each, "path")).text, width, false);
        printf("%8s  %8s  %6s  %5s  %17s\n", shown_size(size).text, shown_size(stored).text,
               shown_share(stored, size).text, depth, shown_size(number_of(each, "frees")).text);
    }
    putchar('\n');
}

void print_info_tables(json_t *report) {
    const json_t *checkpoints = json_object_get(report, "checkpoints");
    size_t tensors = json_array_size(json_object_get(report, "tensors"));
    if (tensors && !checkpoints) {
        print_table(report, list_tensors);
        print_table(report, list_types);
    }
    if (checkpoints)
        print_checkpoints(checkpoints);
    else if (json_object_get(report, "files"))
        print_table(report, list_files);
    uint64_t size = number_of(report, "size");
    uint64_t stored = number_of(report, "stored_size");
    printf("%s: %s, %zu tensor%s, %s", shown(text_of(report, "path")).text, text_of(report, "format"),
           tensors, tensors == 1 ? "" : "s", shown_size(size).text);
    if (json_is_true(json_object_get(report, "archive")))
        printf(", stored in %s (%s)", shown_size(stored).text, shown_share(stored, size).text);
    putchar('\n');
    const json_t *base = json_object_get(report, "base");
    if (base)
        printf("a delta against '%s' (%s, fingerprint %s)\n", shown(text_of(base, "name")).text,
               shown_size(number_of(base, "size")).text, text_of(base, "fingerprint"));
    if (json_object_get(report, "unlisted"))
        printf("not listed: %s\n", text_of(report, "unlisted"));
    const json_t *needs = json_object_get(report, "needs");
    for (size_t i = 0; i < json_array_size(needs); i++) {
        const char *name = json_string_value(json_array_get(needs, i));
        printf("needs '%s' of its %s\n", shown(name).text,
               strstr(name, ".hansa-bases/") == name ? "checkpoint" : "shared folder");
    }
}
