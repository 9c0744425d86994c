/* A tile's scale puts its largest value at the top code, so a size is ruled out if one of its tiles lacks
 * that code. In a small matrix several sizes may pass. A wrong one then gives a strip of values its
 * neighbour's scale, which shows as a step in their magnitudes. */
#include "convert/tile_evidence.h"

#include "convert/rows.h"
#include "convert/tiles.h"
#include "core/bytes.h"

#include <math.h>
#include <stdlib.h>

enum { USUAL, RIVAL };
enum { MOST_TILES = 1 << 18 };

/* A rival that is smoother by less than three standard deviations may be so by chance. */
#define CHANCE_LEAD 9.0
/* Of the logarithm of a normal value's magnitude. */
#define LOG_VARIANCE 1.23

/* The edges of both sizes of tile cut a matrix into cells, so that each lies in one tile of either. */
typedef struct cell {
    int64_t start[2];
    double log_sum; /* of the magnitudes of its codes that are not zero, */
    double count;   /* and their number */
    bool has_top_code;
} cell;

typedef struct cut_matrix {
    const weight *source;
    int64_t lengths[2][2]; /* of tiles, for each axis: the usual one, and the one that divides the side */
    buffer scales;
    cell *cells;
    size_t across, cell_count;
    bool *is_full;            /* room for each tile */
    float *column_sums;       /* of the logarithms */
    double line_variances[2]; /* of the mean logarithms of rows, and of columns */
} cut_matrix;

static int64_t next_edge(const cut_matrix *matrix, int along, int64_t at) {
    int64_t edge = matrix->source->entry->shape[along];
    for (int size = USUAL; size <= RIVAL; size++) {
        int64_t length = matrix->lengths[along][size];
        edge = (int64_t)min_u64((uint64_t)edge, (uint64_t)((at / length + 1) * length));
    }
    return edge;
}

static void cut_into_cells(cut_matrix *matrix) {
    const int64_t *sides = matrix->source->entry->shape;
    for (int64_t row = 0; row < sides[0]; row = next_edge(matrix, 0, row))
        for (int64_t column = 0; column < sides[1]; column = next_edge(matrix, 1, column)) {
            matrix->cells[matrix->cell_count++] = (cell){.start = {row, column}};
            matrix->across += !row;
        }
}

typedef struct code_values {
    float magnitudes[256], logarithms[256];
    float top;
} code_values;

/* Returns the sum of its logarithms. */
static double add_row(const cut_matrix *matrix, const code_values *table, const uint8_t *codes, cell *band) {
    double sum = 0;
    for (cell *own = band; own < band + matrix->across; own++)
        for (int64_t at = own->start[1], end = next_edge(matrix, 1, at); at < end; at++) {
            own->has_top_code |= table->magnitudes[codes[at]] >= table->top;
            float logarithm = table->logarithms[codes[at]];
            own->count += isnormal(table->magnitudes[codes[at]]) != 0;
            own->log_sum += logarithm;
            matrix->column_sums[at] += logarithm;
            sum += logarithm;
        }
    return sum;
}

/* From the differences between neighbouring lines, so that a slow trend does not count. */
static void add_line_step(cut_matrix *matrix, int along, double difference_of_sums) {
    const int64_t *sides = matrix->source->entry->shape;
    double step = difference_of_sums / (double)sides[1 - along];
    matrix->line_variances[along] += step * step / 2 / (double)sides[along];
}

static hansa_status measure_cells(const inventory *list, cut_matrix *matrix, row_room *room) {
    quant_scheme quant;
    TRY(hansa_stored_scheme(matrix->source, &quant));
    code_values table = {.top = quant.largest};
    for (unsigned code = 0; code < COUNT_OF(table.magnitudes); code++) {
        table.magnitudes[code] = fabsf(hansa_code_value(&quant.codes, code));
        table.logarithms[code] = isnormal(table.magnitudes[code]) ? logf(table.magnitudes[code]) : 0;
    }
    const weight *source = matrix->source;
    weight bare = {
        .file = source->file, .entry = source->entry, .type = source->type, .row_length = source->row_length};
    row_cursor cursor;
    TRY(hansa_rows_begin(list, &bare, (row_needs){.band = 1, .bits = 8}, &cursor));
    if (!(matrix->column_sums = calloc((size_t)cursor.row_length, sizeof *matrix->column_sums)))
        return FAIL_MEMORY("the list of tiles");
    cell *band = matrix->cells;
    double last_sum = 0;
    for (int64_t row = 0; row < cursor.rows;) {
        tensor_view codes;
        TRY(hansa_rows_next(&cursor, room, &codes));
        for (int64_t i = 0; i < codes.shape[0]; i++, row++) {
            band += row == next_edge(matrix, 0, band->start[0]) ? matrix->across : 0;
            double sum = add_row(matrix, &table, codes.data + i * cursor.row_length, band);
            add_line_step(matrix, 0, row ? sum - last_sum : 0);
            last_sum = sum;
        }
    }
    for (int64_t at = 1; at < cursor.row_length; at++)
        add_line_step(matrix, 1, matrix->column_sums[at] - matrix->column_sums[at - 1]);
    return HANSA_OK;
}

/* A reading has a bit for each axis, set if the tiles have the rival length along it. */
static size_t tile_of(const cut_matrix *matrix, unsigned reading, const cell *own) {
    return (size_t)(own->start[0] / matrix->lengths[0][reading & 1] * matrix->source->scales->row_length +
                    own->start[1] / matrix->lengths[1][reading >> 1]);
}

static float scale_at(const cut_matrix *matrix, size_t tile) {
    return ((const float *)matrix->scales.data)[tile];
}

/* A tile of zeros has the scale 1, and a scale that is subnormal is too coarse to hit the top code. */
static bool fills_every_tile(const cut_matrix *matrix, unsigned reading) {
    size_t count = matrix->scales.size / sizeof(float);
    for (size_t tile = 0; tile < count; tile++)
        matrix->is_full[tile] = scale_at(matrix, tile) == 1 || !isnormal(scale_at(matrix, tile));
    for (const cell *own = matrix->cells; own < matrix->cells + matrix->cell_count; own++)
        matrix->is_full[tile_of(matrix, reading, own)] |= own->has_top_code;
    return !memchr(matrix->is_full, false, count);
}

static double variance_of_level(const cut_matrix *matrix, int along, const cell *own) {
    int64_t lines = next_edge(matrix, along, own->start[along]) - own->start[along];
    return LOG_VARIANCE / own->count + matrix->line_variances[along] / (double)lines;
}

/* From the cell before it along an axis, in units of the variance that chance would give. */
static double squared_step(const cut_matrix *matrix, unsigned reading, int along, const cell *own) {
    const cell *before = own - (along ? 1 : matrix->across);
    double ratio = (double)scale_at(matrix, tile_of(matrix, reading, own)) /
                   scale_at(matrix, tile_of(matrix, reading, before));
    if (own->count == 0 || before->count == 0 || !isnormal(ratio))
        return 0;
    double step = own->log_sum / own->count - before->log_sum / before->count + log(fabs(ratio));
    return step * step / (variance_of_level(matrix, along, own) + variance_of_level(matrix, along, before));
}

static double roughness(const cut_matrix *matrix, unsigned reading) {
    double sum = 0;
    for (const cell *own = matrix->cells; own < matrix->cells + matrix->cell_count; own++)
        for (int along = 0; along < 2; along++)
            sum += own->start[along] ? squared_step(matrix, reading, along, own) : 0;
    return sum;
}

/* By how much the usual tiles give smoother values than the best of the others: infinite if none is left. */
static double lead_over_rivals(const cut_matrix *matrix) {
    double lead = INFINITY;
    for (unsigned reading = 1; reading < 4; reading++) {
        bool differs = matrix->lengths[0][reading & 1] != DEFAULT_TILE ||
                       matrix->lengths[1][reading >> 1] != DEFAULT_TILE;
        if (differs && fills_every_tile(matrix, reading))
            lead = fmin(lead, roughness(matrix, reading) - roughness(matrix, USUAL));
    }
    return lead;
}

static hansa_status weigh(const inventory *list, cut_matrix *matrix, row_room *room, double *lead) {
    const weight *source = matrix->source;
    const hansa_model_entry *scales = source->scales->entry;
    size_t count = (size_t)hansa_entry_element_count(scales);
    if (source->entry->rank != 2 || scales->rank != 2 || count > MOST_TILES)
        return hansa_refuse_unstated_tile();
    for (int along = 0; along < 2; along++) {
        int64_t side = source->entry->shape[along];
        int64_t tiles = scales->shape[along];
        matrix->lengths[along][USUAL] = DEFAULT_TILE;
        matrix->lengths[along][RIVAL] = tiles > 1 && side % tiles == 0 ? side / tiles : DEFAULT_TILE;
    }
    matrix->cells = calloc(4 * count, sizeof *matrix->cells);
    matrix->is_full = calloc(count, sizeof *matrix->is_full);
    if (!matrix->cells || !matrix->is_full)
        return FAIL_MEMORY("the list of tiles");
    cut_into_cells(matrix);
    TRY(hansa_read_whole(list, source->scales, &matrix->scales));
    TRY(measure_cells(list, matrix, room));
    if (!fills_every_tile(matrix, USUAL))
        return hansa_refuse_unstated_tile();
    *lead += lead_over_rivals(matrix) + CHANCE_LEAD;
    return HANSA_OK;
}

static hansa_status add_lead(const inventory *list, const weight *source, double *lead) {
    cut_matrix matrix = {.source = source};
    row_room room = {0};
    hansa_status status =
        list->has_unusual_tiles ? hansa_refuse_unstated_tile() : weigh(list, &matrix, &room, lead);
    hansa_row_room_free(&room);
    hansa_buffer_free(&matrix.scales);
    free(matrix.cells);
    free(matrix.is_full);
    free(matrix.column_sums);
    return hansa_blame_weight(status, source);
}

hansa_status hansa_check_assumed_tiles(const inventory *list) {
    const weight *first = NULL;
    double lead = 0;
    FOR_EACH_WEIGHT (each, list) {
        /* A model has one size of tile, so a weight whose shape tells it speaks for the others. */
        if (!each->has_assumed_tile && each->tile[0] == DEFAULT_TILE && each->tile[1] == DEFAULT_TILE)
            lead = INFINITY;
        if (!each->has_assumed_tile)
            continue;
        first = first ? first : each;
        TRY(add_lead(list, each, &lead));
    }
    return lead >= 0 ? HANSA_OK : hansa_blame_weight(hansa_refuse_unstated_tile(), first);
}
