#include "packed/panels.h"

#include "copy/planner.h"

enum { VALUE_BITS = 16 };

/* Copies `pairs` pairs of columns from `column` on, or only the first `width` of each. */
static void copy_pairs(const panel_rows *rows, size_t column, size_t pairs, size_t width, uint8_t *plain,
                       int plain_operand) {
    const int64_t lengths[] = {(int64_t)width, (int64_t)rows->rows, (int64_t)pairs};
    const int64_t plain_steps[] = {1, 2, (int64_t)2 * PANEL_ROWS};
    const int64_t row_steps[] = {rows->column_step, rows->row_step, 2 * rows->column_step};
    uint8_t *in_rows = rows->first + (int64_t)column * rows->column_step * 2;
    copy_job job;
    job.to = plain_operand == TO ? plain : in_rows;
    job.from = plain_operand == TO ? in_rows : plain;
    job.to_bits = job.from_bits = VALUE_BITS;
    job.space.rank = COUNT_OF(lengths);
    memset(job.space.starts, 0, sizeof job.space.starts);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        job.space.axes[i] = (axis){.length = lengths[i]};
        job.space.axes[i].steps[plain_operand] = plain_steps[i] * VALUE_BITS;
        job.space.axes[i].steps[TO + FROM - plain_operand] = row_steps[i] * VALUE_BITS;
    }
    hansa_copy_run_here(&job);
}

static void copy_groups(const panel_rows *rows, size_t first, size_t end, uint8_t *plain, int plain_operand) {
    size_t start = first * GROUP_COLUMNS;
    size_t count = min_u64(end * GROUP_COLUMNS, rows->columns) - start;
    if (count / 2)
        copy_pairs(rows, start, count / 2, 2, plain, plain_operand);
    if (count % 2)
        copy_pairs(rows, start + count - 1, 1, 1, plain + count / 2 * PAIR_BYTES, plain_operand);
}

void hansa_panel_gather(const panel_rows *from, size_t first, size_t end, uint8_t *plain) {
    size_t full_end = from->rows < PANEL_ROWS ? first : min_u64(end, from->columns / GROUP_COLUMNS);
    memset(plain + (full_end - first) * PLAIN_GROUP_BYTES, 0, (end - full_end) * PLAIN_GROUP_BYTES);
    copy_groups(from, first, end, plain, TO);
}

void hansa_panel_scatter(const panel_rows *to, size_t first, size_t end, const uint8_t *plain) {
    copy_groups(to, first, end, (uint8_t *)plain, FROM);
}

panel_reader hansa_panel_open(const hansa_packed *packed, size_t panel) {
    panel_reader reader = {.groups = data_of(packed, panel)};
    if (form_of(packed, panel) == PANEL_CODED) {
        reader.table = packed->entries[panel].table;
        reader.exceptions = packed->exceptions + packed->entries[panel].first_exception;
        reader.exception_count = packed->entries[panel].exception_count;
        /* These two are read too slowly for the CPU to see a stream in them. */
        fetch_ahead((const uint8_t *)&packed->entries[panel], (int64_t)2 * CACHE_LINE);
        fetch_ahead((const uint8_t *)(reader.exceptions + reader.exception_count), CACHE_LINE);
    }
    return reader;
}

void hansa_panel_read(const hansa_packed *packed, size_t panel, panel_reader *reader, size_t first,
                      size_t end, uint8_t *plain) {
    if (reader->table) {
        packed_kernels_for(hansa_isa_level())
            ->decode(reader->groups + first * CODED_GROUP_BYTES, end - first, reader->table, plain);
        apply_exceptions(reader, first, end, plain);
    } else if (form_of(packed, panel) == PANEL_PLAIN) {
        memcpy(plain, reader->groups + first * PLAIN_GROUP_BYTES, (end - first) * PLAIN_GROUP_BYTES);
    } else {
        panel_rows rows = {data_of(packed, panel), (int64_t)packed->columns, 1, rows_in_panel(packed, panel),
                           packed->columns};
        hansa_panel_gather(&rows, first, end, plain);
    }
}
