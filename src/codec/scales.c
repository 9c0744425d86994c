#include "codec/scales.h"

#include "codec/cascade.h"
#include "codec/scale_kernels.h"
#include "core/error.h"

offset_walk hansa_no_offsets(void) {
    static const uint16_t zeros[STRETCH];
    return (offset_walk){.row = zeros, .columns = zeros, .left = PTRDIFF_MAX};
}

offset_walk hansa_offsets_of(scale_ranks rows, scale_ranks columns, size_t first_column, unsigned origin) {
    const offset_loops *loops = offset_loops_for(hansa_isa_level());
    if (rows.ranks)
        loops->offsets(rows.ranks, rows.count, (uint16_t)rows.step, (uint16_t)origin, rows.offsets);
    for (size_t row = 0; !rows.ranks && row < rows.count; row++)
        rows.offsets[row] = (uint16_t)origin;
    if (columns.ranks) {
        loops->offsets(columns.ranks, columns.count, (uint16_t)columns.step, 0, columns.offsets);
        memcpy(columns.offsets + columns.count, columns.offsets, STRETCH * sizeof *columns.offsets);
    }
    return (offset_walk){rows.offsets,
                         columns.ranks ? columns.offsets + first_column : hansa_no_offsets().columns,
                         columns.ranks != NULL, (ptrdiff_t)(columns.count - first_column), columns.count};
}

static bool read_ranks(const codec_kernels *kernels, const scale_list *list, uint8_t *room, uint8_t *scratch,
                       scale_ranks *axis) {
    axis->step = list->step;
    axis->ranks = list->code.tier_count ? room : NULL;
    return hansa_cascade_decode(kernels, &list->code, 0, list->digits, room, scratch);
}

hansa_status hansa_scales_read(codec_workspace *space, cursor *tail, size_t count, offset_walk *walk) {
    stored_scales stored;
    if (!read_stored_scales(tail, count, &stored))
        return FAIL(HANSA_ERROR_CORRUPT, "its scales are invalid");
    scale_ranks rows = {.count = scaled_row_count(stored.row_length, stored.first_column, count)};
    scale_ranks columns = {.count = stored.row_length};
    size_t longer = max_u64(rows.count, stored.columns.code.tier_count ? columns.count : 0);
    size_t room = round_up(longer + RANKS_SLACK, CACHE_LINE);
    TRY(hansa_buffer_reserve(&space->scales, 7 * room));
    uint8_t *memory = space->scales.data;
    rows.offsets = (uint16_t *)(memory + 3 * room);
    columns.offsets = rows.offsets + room;
    if (!read_ranks(space->kernels, &stored.rows, memory + room, memory, &rows) ||
        !read_ranks(space->kernels, &stored.columns, memory + 2 * room, memory, &columns))
        return FAIL(HANSA_ERROR_CORRUPT, "the tiers of its scales do not fit together");
    *walk = hansa_offsets_of(rows, columns, stored.first_column, stored.origin);
    return HANSA_OK;
}
