#include "packed/edges.h"
#include "packed/panels.h"

#include "copy/strided.h"
#include "copy/views.h"
#include "core/error.h"
#include "os/memory.h"
#include "runtime/parallel.h"

#include <stdlib.h>

enum { PIECE_GROUPS = MOST_ENCODED_GROUPS, PIECE_BYTES = PIECE_GROUPS * PLAIN_GROUP_BYTES };

typedef struct pack_job {
    hansa_packed *packed;
    tensor_view matrix;
} pack_job;

static panel_rows source_rows(const pack_job *job, size_t panel) {
    const tensor_view *matrix = &job->matrix;
    return (panel_rows){view_first_byte(matrix) + (int64_t)(panel * PANEL_ROWS) * matrix->strides[0] * 2,
                        matrix->strides[0], matrix->strides[1], rows_in_panel(job->packed, panel),
                        job->packed->columns};
}

/* Neighbours mostly share their high byte, and would wait for each other at one counter. */
enum { TALLIES = 4 };

static void count_high_bytes(const uint8_t *plain, size_t count, uint32_t tallies[TALLIES][256]) {
    for (const uint8_t *end = plain + 2 * count; plain < end; plain += (size_t)2 * TALLIES) {
        UNROLLED
        for (size_t i = 0; i < TALLIES; i++)
            tallies[i][plain[2 * i + 1]]++;
    }
}

/* Takes the commonest bytes, and returns how many values have one of them. */
static uint32_t choose_table(uint32_t tallies[TALLIES][256], uint8_t table[TABLE_SIZE]) {
    uint32_t counts[TABLE_SIZE];
    size_t chosen = 0;
    for (size_t byte = 0; byte < 256; byte++) {
        uint32_t count = 0;
        for (size_t i = 0; i < TALLIES; i++)
            count += tallies[i][byte];
        if (chosen == TABLE_SIZE && count <= counts[TABLE_SIZE - 1])
            continue;
        size_t place = chosen < TABLE_SIZE ? chosen++ : TABLE_SIZE - 1;
        for (; place && counts[place - 1] < count; place--) {
            counts[place] = counts[place - 1];
            table[place] = table[place - 1];
        }
        counts[place] = count;
        table[place] = (uint8_t)byte;
    }
    uint32_t covered = 0;
    for (size_t i = 0; i < TABLE_SIZE; i++)
        covered += counts[i];
    return covered;
}

static void survey_panels(const void *argument, uint64_t first, uint64_t end, uint8_t *piece) {
    const pack_job *job = argument;
    const hansa_packed *packed = job->packed;
    const edge_kernels *edges = edge_kernels_for(hansa_isa_level());
    bool can_be_coded = packed->groups <= MOST_CODED_GROUPS;
    for (size_t panel = first; panel < end; panel++) {
        panel_entry *entry = &packed->entries[panel];
        panel_rows rows = source_rows(job, panel);
        uint32_t tallies[TALLIES][256] = {0};
        for (size_t group = 0; group < packed->groups; group += PIECE_GROUPS) {
            size_t groups = min_u64(PIECE_GROUPS, packed->groups - group);
            hansa_panel_gather(&rows, group, group + groups, piece);
            count_high_bytes(piece, groups * GROUP_VALUES, tallies);
            entry->has_subnormals |= edges->has_subnormals(piece, groups * GROUP_VALUES);
        }
        size_t exceptions = packed->groups * GROUP_VALUES - choose_table(tallies, entry->table);
        bool shrinks = packed->groups * CODED_GROUP_BYTES + exceptions * sizeof(exception) <
                       rows.rows * rows.columns * 2;
        entry->form = (uint8_t)(can_be_coded && shrinks ? PANEL_CODED : uncoded_form(packed, panel));
        entry->exception_count = entry->form == PANEL_CODED ? (uint32_t)exceptions : 0;
    }
}

/* Gives each panel its places, and allocates them. */
static hansa_status lay_out(hansa_packed *packed) {
    size_t size = 0;
    size_t exceptions = 0;
    for (size_t panel = 0; panel < packed->panel_count; panel++) {
        panel_entry *entry = &packed->entries[panel];
        entry->offset = size;
        entry->first_exception = exceptions;
        size += entry->form == PANEL_CODED
                    ? packed->groups * CODED_GROUP_BYTES
                    : round_up(rows_in_panel(packed, panel) * packed->columns * 2, CACHE_LINE);
        exceptions += entry->exception_count;
        packed->has_subnormals |= entry->has_subnormals;
    }
    size_t data_size = size + exceptions * sizeof(exception);
    packed->nbytes = data_size + packed->panel_count * sizeof(panel_entry);
    if (packed->nbytes >= packed->original.nbytes) {
        free(packed->entries);
        packed->entries = NULL;
        packed->nbytes = data_size = size = packed->original.nbytes;
    }
    packed->data = os_allocate_aligned(CACHE_LINE, round_up(data_size, CACHE_LINE));
    if (!packed->data)
        return FAIL_MEMORY("packed weights");
    os_prefer_huge_pages(packed->data, data_size);
    packed->exceptions = packed->entries ? (exception *)(packed->data + size) : NULL;
    return HANSA_OK;
}

static void code_panel(const pack_job *job, size_t panel, uint8_t *piece) {
    const hansa_packed *packed = job->packed;
    panel_entry *entry = &packed->entries[panel];
    panel_rows rows = source_rows(job, panel);
    bool is_listed[256] = {false};
    for (size_t code = 0; code < TABLE_SIZE; code++)
        is_listed[entry->table[code]] = true;
    exception *exceptions = packed->exceptions + entry->first_exception;
    /* The room is what the survey counted, and bounds this even if the caller changes the weight meanwhile.
     */
    uint32_t count = 0;
    for (size_t group = 0; group < packed->groups; group += PIECE_GROUPS) {
        size_t groups = min_u64(PIECE_GROUPS, packed->groups - group);
        hansa_panel_gather(&rows, group, group + groups, piece);
        uint64_t flagged =
            packed_kernels_for(hansa_isa_level())
                ->encode(piece, groups, entry->table, data_of(packed, panel) + group * CODED_GROUP_BYTES);
        for (; flagged; flagged &= flagged - 1) {
            size_t start = (size_t)__builtin_ctzll(flagged) * GROUP_VALUES;
            for (size_t i = start; i < start + GROUP_VALUES; i++)
                if (!is_listed[piece[2 * i + 1]] && count < entry->exception_count)
                    exceptions[count++] = (exception)((group * GROUP_VALUES + i) << 8 | piece[2 * i + 1]);
        }
    }
    entry->exception_count = count;
}

static void store_panels(const void *argument, uint64_t first, uint64_t end, uint8_t *piece) {
    const pack_job *job = argument;
    const hansa_packed *packed = job->packed;
    for (size_t panel = first; panel < end; panel++) {
        panel_rows rows = source_rows(job, panel);
        panel_form form = form_of(packed, panel);
        if (form == PANEL_CODED)
            code_panel(job, panel, piece);
        else if (form == PANEL_PLAIN)
            hansa_panel_gather(&rows, 0, packed->groups, data_of(packed, panel));
        else
            hansa_gather(&job->matrix, panel * PANEL_ROWS * rows.columns * 2, data_of(packed, panel),
                         rows.rows * rows.columns * 2);
    }
}

static hansa_status pack_matrix(hansa_context *context, const pack_job *job) {
    hansa_packed *packed = job->packed;
    packed->entries = calloc(packed->panel_count, sizeof *packed->entries);
    parallel_loop loop = {survey_panels, job, packed->panel_count, packed->groups * PLAIN_GROUP_BYTES,
                          PIECE_BYTES};
    if (!packed->entries || !hansa_parallel_run(context, loop))
        return FAIL_MEMORY("packing");
    TRY(lay_out(packed));
    loop.body = store_panels;
    return hansa_parallel_run(context, loop) ? HANSA_OK : FAIL_MEMORY("packing");
}

static hansa_status pack_view(hansa_context *context, const tensor_view *weight, hansa_packed *packed) {
    packed->original = hansa_view_dense_like(weight, NULL);
    packed->rows = (size_t)hansa_view_count_rows(weight);
    packed->columns = (size_t)view_row_length(weight);
    packed->panel_count = divide_up(packed->rows, PANEL_ROWS);
    packed->groups = divide_up(packed->columns, GROUP_COLUMNS);
    if (!weight->count)
        return HANSA_OK;
    pack_job job = {packed, *weight};
    tensor_view matrix = matrix_like(weight, NULL);
    void *copy = NULL;
    TRY(hansa_view_force_shape(context, &job.matrix, &matrix, &copy));
    hansa_status status = pack_matrix(context, &job);
    free(copy);
    return status;
}

hansa_status hansa_pack(hansa_context *context, const hansa_tensor *weight, hansa_packed **packed) {
    REQUIRE_POINTER(packed);
    *packed = NULL;
    tensor_view view;
    TRY(hansa_view_import_named(weight, "weight", &view));
    if (view.type->code != HANSA_BFLOAT16)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "only bfloat16 can be packed, and the weight is %s; cast it first",
                    hansa_view_text(&view).text);
    if (hansa_view_count_rows(&view) < 0)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the weight has too many rows: %s",
                    hansa_view_text(&view).text);
    hansa_packed *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_MEMORY("packing");
    hansa_status status = pack_view(context, &view, made);
    if (status == HANSA_OK)
        *packed = made;
    else
        hansa_packed_destroy(made);
    return status;
}

void hansa_packed_destroy(hansa_packed *packed) {
    if (packed) {
        free(packed->entries);
        os_free_aligned(packed->data);
    }
    free(packed);
}

size_t hansa_packed_nbytes(const hansa_packed *packed) {
    return packed ? packed->nbytes : 0;
}
