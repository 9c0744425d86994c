#include "convert/tiles.h"

#include "core/buffer.h"
#include "core/bytes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_PATTERN = 512, MOST_PATTERNS = 64 };

/* Turns Python's spelling into POSIX's, anchored as re.match() is. False for what POSIX lacks, and for
 * repetitions that can make its compiler take any amount of memory. */
static bool translate(hansa_text python, char posix[3 * LONGEST_PATTERN]) {
    if (python.size > LONGEST_PATTERN || strlen(python.data) != python.size ||
        hansa_contains_any(python, "{ )+ )* ++ *+ ?+ ** +* ?* [\\"))
        return false;
    char *out = posix + sprintf(posix, "^(");
    for (const char *at = python.data; *at; at++) {
        if (strncmp(at, "(?:", 3) == 0) {
            *out++ = '(';
            at += 2;
        } else if (strncmp(at, "(?", 2) == 0 || (*at == '\\' && (!at[1] || !strchr("d.", at[1])))) {
            return false;
        } else if (strncmp(at, "\\d", 2) == 0) {
            out += sprintf(out, "[0-9]");
            at++;
        } else {
            *out++ = *at;
        }
    }
    sprintf(out, ")");
    return true;
}

static hansa_status add_pattern(stated_tile *tile, hansa_text python) {
    char posix[3 * LONGEST_PATTERN];
    pattern_fault fault = {0};
    if (!tile->patterns && !(tile->patterns = calloc(MOST_PATTERNS, sizeof *tile->patterns)))
        return FAIL_MEMORY("a regular expression");
    if (tile->pattern_count < MOST_PATTERNS && translate(python, posix) &&
        os_compile_pattern(posix, &tile->patterns[tile->pattern_count], &fault))
        tile->pattern_count++;
    else
        tile->has_unread_target = true;
    return fault.lacks_memory ? FAIL_MEMORY("a regular expression") : HANSA_OK;
}

static hansa_status add_target(stated_tile *tile, hansa_text target) {
    if (text_starts_with(target, text_from("re:")))
        return add_pattern(tile, text_after(target, strlen("re:")));
    tile->is_for_all |= text_is(target, "Linear");
    return hansa_note_number(&tile->names, target, 0);
}

hansa_status hansa_state_tile(stored_settings *settings, int32_t rows, int32_t columns,
                              const json_t *targets) {
    stated_tile *tile = settings->tiles;
    while (tile < settings->tiles + settings->tile_count && (tile->rows != rows || tile->columns != columns))
        tile++;
    if (tile == settings->tiles + MOST_STATED_TILES)
        return FAIL(HANSA_ERROR_LIMIT, "the quantisation settings give more than %d sizes of tile",
                    MOST_STATED_TILES);
    if (tile == settings->tiles + settings->tile_count)
        settings->tiles[settings->tile_count++] = (stated_tile){.rows = rows, .columns = columns};
    tile->is_for_all |= !json_is_array(targets);
    for (size_t i = 0; i < json_array_size(targets); i++)
        TRY(add_target(tile, json_text(json_array_get(targets, i))));
    return HANSA_OK;
}

static bool cuts_into(int64_t side, int64_t length, int64_t count) {
    return (int64_t)divide_up((uint64_t)side, (uint64_t)length) == count;
}

static bool fits(const tiled_matrix *matrix, int64_t rows, int64_t columns) {
    return cuts_into(matrix->sides[0], rows, matrix->counts[0]) &&
           cuts_into(matrix->sides[1], columns, matrix->counts[1]);
}

/* As in compressed-tensors, a layer's name outranks a pattern, and that a class. */
enum { NO_CLAIM, BY_CLASS, BY_PATTERN, BY_NAME };

static hansa_status rank_claim(const stated_tile *tile, hansa_text layer, int *rank) {
    *rank = table_has(&tile->names, layer) ? BY_NAME : tile->is_for_all ? BY_CLASS : NO_CLAIM;
    char name[LONGEST_PATTERN] = "";
    memcpy(name, layer.data, layer.size < sizeof name ? layer.size : 0);
    for (size_t i = 0; i < tile->pattern_count && *rank < BY_PATTERN; i++) {
        bool matches = false;
        if (!os_search(&tile->patterns[i], name, &matches))
            return FAIL_MEMORY("a regular expression");
        *rank = matches ? BY_PATTERN : *rank;
    }
    return HANSA_OK;
}

static bool are_alike(const tiled_matrix *matrix, const stated_tile *a, const stated_tile *b) {
    return (a->rows == b->rows || matrix->counts[0] == 1) &&
           (a->columns == b->columns || matrix->counts[1] == 1);
}

static hansa_status choose_stated(const stored_settings *settings, const tiled_matrix *matrix,
                                  int32_t tile[2]) {
    const stated_tile *best = NULL;
    int best_rank = NO_CLAIM;
    bool has_rival = false, is_tied = false, has_unread = false;
    for (const stated_tile *each = settings->tiles; each < settings->tiles + settings->tile_count; each++) {
        int rank = NO_CLAIM;
        if (!fits(matrix, each->rows, each->columns))
            continue;
        TRY(rank_claim(each, matrix->layer, &rank));
        bool differs = best && !are_alike(matrix, best, each);
        has_rival |= differs;
        has_unread |= each->has_unread_target;
        is_tied = rank > best_rank ? false : is_tied || (differs && rank == best_rank);
        if (!best || rank > best_rank) {
            best = each;
            best_rank = rank;
        }
    }
    if (!best)
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "its %" PRId64 " by %" PRId64 " scales do not fit the config's tiles of %d by %d",
                    matrix->counts[0], matrix->counts[1], settings->tiles[0].rows,
                    settings->tiles[0].columns);
    if (has_rival && (is_tied || (has_unread && best_rank < BY_NAME)))
        return FAIL(HANSA_ERROR_UNSUPPORTED,
                    "the config gives several sizes of tile, and Hansa cannot tell which is for this layer");
    tile[0] = best->rows;
    tile[1] = best->columns;
    return HANSA_OK;
}

/* Tiles either divide a side, or are a power of two. Gives 0 unless just one such length fits. */
static int32_t only_length(int64_t side, int64_t count) {
    int64_t found = side % count ? 0 : side / count;
    for (int64_t power = 1; count > 1 && power < side && power <= INT32_MAX; power *= 2) {
        if (cuts_into(side, power, count) && found && found != power)
            return 0;
        found = cuts_into(side, power, count) ? power : found;
    }
    return found <= INT32_MAX ? (int32_t)found : 0;
}

hansa_status hansa_refuse_unstated_tile(void) {
    return FAIL(HANSA_ERROR_UNSUPPORTED,
                "its scales do not tell the size of their tiles; cast the model with its "
                "config.json, whose weight_block_size gives that");
}

hansa_status hansa_read_recorded_tile(const json_t *record, int32_t tile[2]) {
    json_int_t sides[2] = {0};
    if (json_unpack((json_t *)record, "{s:I, s:I !}", "rows", &sides[0], "columns", &sides[1]) ||
        sides[0] < 1 || sides[1] < 1 || sides[0] > INT32_MAX || sides[1] > INT32_MAX)
        return FAIL(HANSA_ERROR_CORRUPT, "the metadata '" RECORDED_TILE_KEY "' is not the size of a tile");
    tile[0] = (int32_t)sides[0];
    tile[1] = (int32_t)sides[1];
    return HANSA_OK;
}

hansa_status hansa_record_tile(const int64_t sides[2], const quant_scheme *quant, json_t **record) {
    const int64_t tile[2] = {quant->group_rows, quant->group_columns};
    bool is_told = true;
    for (int axis = 0; axis < 2; axis++)
        is_told &= sides[axis] <= tile[axis] ||
                   only_length(sides[axis],
                               (int64_t)divide_up((uint64_t)sides[axis], (uint64_t)tile[axis])) == tile[axis];
    if (!is_told && !*record &&
        !(*record = json_pack("{s:i, s:i}", "rows", (int)tile[0], "columns", (int)tile[1])))
        return FAIL_MEMORY("the metadata");
    return HANSA_OK;
}

hansa_status hansa_find_tile(const stored_settings *settings, const tiled_matrix *matrix, found_tile *found) {
    bool is_plain = true;
    *found = (found_tile){.is_assumed = false};
    for (int axis = 0; axis < 2; axis++) {
        found->sides[axis] = only_length(matrix->sides[axis], matrix->counts[axis]);
        is_plain &= matrix->counts[axis] == 1 || matrix->counts[axis] == matrix->sides[axis];
    }
    found->is_unusual = !is_plain && !fits(matrix, DEFAULT_TILE, DEFAULT_TILE);
    /* A config beside the file may be about another. */
    if (matrix->recorded[0] && !is_plain) {
        memcpy(found->sides, matrix->recorded, sizeof found->sides);
        return fits(matrix, found->sides[0], found->sides[1])
                   ? HANSA_OK
                   : FAIL(HANSA_ERROR_CORRUPT, "its scales do not fit the metadata '" RECORDED_TILE_KEY "'");
    }
    if (settings->tile_count && !is_plain)
        return choose_stated(settings, matrix, found->sides);
    if (found->sides[0] && found->sides[1])
        return HANSA_OK;
    found->sides[0] = found->sides[1] = DEFAULT_TILE;
    found->is_assumed = true;
    return matrix->may_have_usual_tiles && !found->is_unusual ? HANSA_OK : hansa_refuse_unstated_tile();
}
