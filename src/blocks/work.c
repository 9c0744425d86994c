#include "blocks/work.h"

#include "core/error.h"

hansa_status hansa_block_work_begin(codec_workspace *space, const block_type *type, size_t count,
                                    size_t spare_size, block_work *work) {
    hansa_workspace_choose_kernels(space);
    unsigned bits = code_bits_of(type);
    *work = (block_work){
        .type = type,
        .kernels = block_kernels_for(hansa_isa_level()),
        .loops = block_scale_loops_for(hansa_isa_level()),
        .count = count,
        .sub_count = count * sub_blocks_of(type),
        .code_count = round_up(count * type->layout.length, STRIPE),
        .coder = {.tables = work->tables, .shift = bits > 4 ? bits - 4 : 0, .sub_length = type->sub_length}};
    size_t halves_size = round_up(2 * count, CACHE_LINE);
    size_t subs_size = round_up(work->code_count / type->sub_length, CACHE_LINE);
    TRY(hansa_buffer_reserve(&space->fields, 2 * halves_size + 5 * subs_size + spare_size));
    uint8_t *halves = space->fields.data;
    uint8_t *subs = halves + 2 * halves_size;
    bool has_minimums = type->minimum_offset != NO_FIELD;
    work->scales = (block_scales){type->scale_offset != NO_FIELD ? (uint16_t *)halves : NULL,
                                  has_minimums ? (uint16_t *)(halves + halves_size) : NULL,
                                  type->sub_scales ? subs : NULL,
                                  type->sub_scales && has_minimums ? subs + subs_size : NULL};
    work->contexts = subs + 2 * subs_size;
    work->peaks = subs + 3 * subs_size;
    work->spare = subs + 5 * subs_size;
    memset(work->contexts + work->sub_count, 0, subs_size - work->sub_count);
    return HANSA_OK;
}

bool hansa_nibble_table_complete(nibble_table *table) {
    unsigned sum = 0;
    for (size_t symbol = 0; symbol < NIBBLE_SYMBOLS; symbol++) {
        unsigned frequency = table->frequencies[symbol];
        unsigned reciprocal = frequency ? UINT16_MAX / frequency : 0;
        table->starts[symbol] = (uint8_t)sum;
        table->reciprocals[0][symbol] = (uint8_t)reciprocal;
        table->reciprocals[1][symbol] = (uint8_t)(reciprocal >> 8);
        sum += frequency;
    }
    return sum == NIBBLE_TOTAL && table->frequencies[NIBBLE_SYMBOLS - 1];
}
