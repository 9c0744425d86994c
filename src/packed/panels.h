/* Packed weights in memory, and reading their panels. "packed/kernels.h" has the layout of a panel. */
#ifndef HANSA_PACKED_PANELS_H
#define HANSA_PACKED_PANELS_H

#include "core/view.h"
#include "packed/kernels.h"

#include <hansa/packed.h>

/* A panel that would not shrink is plain. If the zeros that fill its groups would make it grow, it is kept as
 * rows instead, and is arranged each time that it is read. */
typedef enum panel_form { PANEL_CODED, PANEL_PLAIN, PANEL_AS_ROWS } panel_form;

typedef struct panel_entry {
    uint8_t table[TABLE_SIZE];
    uint64_t offset; /* in the data */
    uint64_t first_exception;
    uint32_t exception_count;
    uint8_t form;
    bool has_subnormals;
} panel_entry;

struct hansa_packed {
    tensor_view original; /* its type and shape */
    size_t rows, columns;
    size_t panel_count, groups;
    bool has_subnormals;
    panel_entry *entries; /* NULL if no panel is coded */
    uint8_t *data;
    exception *exceptions; /* they follow the panels, in the same allocation */
    size_t nbytes;
};

static inline size_t rows_in_panel(const hansa_packed *packed, size_t panel) {
    return min_u64(PANEL_ROWS, packed->rows - panel * PANEL_ROWS);
}

static inline panel_form uncoded_form(const hansa_packed *packed, size_t panel) {
    bool is_full = rows_in_panel(packed, panel) == PANEL_ROWS && packed->columns % GROUP_COLUMNS == 0;
    return is_full ? PANEL_PLAIN : PANEL_AS_ROWS;
}

static inline panel_form form_of(const hansa_packed *packed, size_t panel) {
    return packed->entries ? (panel_form)packed->entries[panel].form : uncoded_form(packed, panel);
}

static inline uint8_t *data_of(const hansa_packed *packed, size_t panel) {
    return packed->data +
           (packed->entries ? packed->entries[panel].offset : panel * PANEL_ROWS * packed->columns * 2);
}

/* A dense matrix over `data`, with the rows of a view that is not empty. */
static inline tensor_view matrix_like(const tensor_view *view, void *data) {
    tensor_view matrix = hansa_view_dense_like(view, data);
    hansa_view_reshape(&matrix, 2, (int64_t[]){hansa_view_count_rows(view), view_row_length(view)});
    return matrix;
}

/* Up to a panel's rows of bfloat16, anywhere in memory. The steps are in elements. */
typedef struct panel_rows {
    uint8_t *first;
    int64_t row_step, column_step;
    size_t rows, columns;
} panel_rows;

/* Both take the groups from `first` up to `end`, which lie at `plain`. Gathering fills them up with zeros. */
void hansa_panel_gather(const panel_rows *from, size_t first, size_t end, uint8_t *plain);
void hansa_panel_scatter(const panel_rows *to, size_t first, size_t end, const uint8_t *plain);

panel_reader hansa_panel_open(const hansa_packed *packed, size_t panel);

/* Gives the groups from `first` up to `end` as plain ones. A reader must be asked for its groups in order. */
void hansa_panel_read(const hansa_packed *packed, size_t panel, panel_reader *reader, size_t first,
                      size_t end, uint8_t *plain);

#endif
