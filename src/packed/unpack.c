#include "packed/panels.h"

#include "cast/cast.h"
#include "copy/views.h"
#include "core/error.h"
#include "runtime/parallel.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

enum { PIECE_GROUPS = 64 };

typedef struct unpack_job {
    const hansa_packed *packed;
    const int64_t *indexes; /* NULL for all rows in order */
    tensor_view matrix;
} unpack_job;

static void unpack_panel(const hansa_packed *packed, size_t panel, const panel_rows *to, uint8_t *piece) {
    panel_reader reader = hansa_panel_open(packed, panel);
    for (size_t group = 0; group < packed->groups; group += PIECE_GROUPS) {
        size_t end = min_u64(group + PIECE_GROUPS, packed->groups);
        hansa_panel_read(packed, panel, &reader, group, end, piece);
        hansa_panel_scatter(to, group, end, piece);
    }
}

/* `step` is in bytes. */
static void unpack_row(const hansa_packed *packed, size_t index, uint8_t *to, int64_t step) {
    size_t row = index % PANEL_ROWS;
    panel_form form = form_of(packed, index / PANEL_ROWS);
    panel_reader reader = hansa_panel_open(packed, index / PANEL_ROWS);
    for (size_t column = 0; column < packed->columns; column++) {
        uint64_t value = 0;
        if (form == PANEL_CODED)
            value = coded_value(reader.groups + column / GROUP_COLUMNS * CODED_GROUP_BYTES, reader.table,
                                plain_place(row, column % GROUP_COLUMNS));
        else
            value = load_le(reader.groups + 2 * (form == PANEL_PLAIN ? plain_place(row, column)
                                                                     : row * packed->columns + column),
                            2);
        store_le(to + (int64_t)column * step, value, 2);
    }
    for (size_t i = 0; i < reader.exception_count; i++) {
        size_t place = exception_place(reader.exceptions[i]);
        size_t column = place / 2 / PANEL_ROWS * 2 + place % 2;
        if (place / 2 % PANEL_ROWS == row && column < packed->columns)
            to[(int64_t)column * step + 1] = (uint8_t)reader.exceptions[i];
    }
}

/* Whether the rows are the first ones of a panel, in order, and are enough to pay for decoding all of it. */
static bool starts_panel(const int64_t *indexes, size_t count) {
    bool is_run = count > 2 && indexes[0] % PANEL_ROWS == 0;
    for (size_t i = 1; is_run && i < count; i++)
        is_run = indexes[i] == indexes[i - 1] + 1;
    return is_run;
}

static void unpack_turns(const void *argument, uint64_t first, uint64_t end, uint8_t *piece) {
    const unpack_job *job = argument;
    const tensor_view *matrix = &job->matrix;
    assert(view_first_byte(matrix));
    for (size_t row = first * PANEL_ROWS; row < end * PANEL_ROWS; row += PANEL_ROWS) {
        panel_rows to = {view_first_byte(matrix) + (int64_t)row * matrix->strides[0] * 2, matrix->strides[0],
                         matrix->strides[1], min_u64(PANEL_ROWS, (size_t)matrix->shape[0] - row),
                         job->packed->columns};
        if (!job->indexes || starts_panel(job->indexes + row, to.rows))
            unpack_panel(job->packed, (job->indexes ? (size_t)job->indexes[row] : row) / PANEL_ROWS, &to,
                         piece);
        else
            for (size_t i = 0; i < to.rows; i++)
                unpack_row(job->packed, (size_t)job->indexes[row + i],
                           to.first + (int64_t)i * to.row_step * 2, to.column_step * 2);
    }
}

static hansa_status unpack_into(hansa_context *context, const hansa_packed *packed, const int64_t *indexes,
                                const tensor_view *dst) {
    if (!dst->count)
        return HANSA_OK;
    unpack_job job = {packed, indexes, *dst};
    tensor_view matrix = matrix_like(dst, NULL);
    void *dense = NULL;
    if (!hansa_view_reshape(&job.matrix, 2, matrix.shape)) {
        dense = malloc(dst->nbytes);
        if (!dense)
            return FAIL_MEMORY("unpacking");
        job.matrix = matrix_like(dst, dense);
    }
    bool ran = hansa_parallel_run(context, (parallel_loop){unpack_turns, &job,
                                                           divide_up((uint64_t)matrix.shape[0], PANEL_ROWS),
                                                           packed->groups * PLAIN_GROUP_BYTES,
                                                           (size_t)PIECE_GROUPS * PLAIN_GROUP_BYTES});
    if (ran && dense) {
        tensor_view result = hansa_view_dense_like(dst, dense);
        hansa_copy_apart(context, dst, &result);
    }
    free(dense);
    return ran ? HANSA_OK : FAIL_MEMORY("unpacking");
}

static hansa_status import_output(const hansa_tensor *dst, const tensor_view *wanted, tensor_view *view) {
    TRY(hansa_view_import_named(dst, "dst", view));
    if (view->type != wanted->type || !hansa_views_have_one_shape(view, wanted))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the output is %s, and must be %s",
                    hansa_view_text(view).text, hansa_view_text(wanted).text);
    return hansa_view_check_writable(view);
}

hansa_status hansa_unpack(hansa_context *context, const hansa_packed *packed, const hansa_tensor *dst) {
    REQUIRE_POINTER(packed);
    tensor_view view;
    TRY(import_output(dst, &packed->original, &view));
    return unpack_into(context, packed, NULL, &view);
}

static hansa_status check_indexes(const int64_t *indexes, int64_t count, size_t rows) {
    for (int64_t i = 0; i < count; i++)
        if ((uint64_t)indexes[i] >= rows)
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                        "index %" PRId64 " is out of range for a weight of %zu rows", indexes[i], rows);
    return HANSA_OK;
}

hansa_status hansa_unpack_rows(hansa_context *context, const hansa_packed *packed,
                               const hansa_tensor *indexes, const hansa_tensor *dst) {
    REQUIRE_POINTER(packed);
    tensor_view given;
    TRY(hansa_view_import_named(indexes, "indexes", &given));
    if (given.type->code != HANSA_INT64 && given.type->code != HANSA_INT32)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the indexes are %s, and must be int32 or int64",
                    hansa_view_text(&given).text);
    if (given.rank == HANSA_MAX_RANK)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the indexes may have at most %d axes", HANSA_MAX_RANK - 1);
    tensor_view wanted = given;
    wanted.type = packed->original.type;
    wanted.shape[wanted.rank++] = (int64_t)packed->columns;
    tensor_view view;
    TRY(import_output(dst, &wanted, &view));
    if (!given.count)
        return HANSA_OK;
    void *read = NULL;
    hansa_status status = hansa_cast_to_dense(context, &given, HANSA_INT64, &read);
    if (status == HANSA_OK)
        status = check_indexes(read, given.count, packed->rows);
    if (status == HANSA_OK)
        status = unpack_into(context, packed, read, &view);
    free(read);
    return status;
}
