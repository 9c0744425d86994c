#include "blocks/blocks.h"

#include "blocks/work.h"
#include "codec/part.h"
#include "core/error.h"

#define MISFIT FAIL(HANSA_ERROR_CORRUPT, "its blocks' fields do not fit in it")

static hansa_status read_tables(cursor *from, size_t count, nibble_table *tables) {
    if (!count || count > MOST_CONTEXTS)
        return FAIL(HANSA_ERROR_CORRUPT, "it has %zu tables, and may have 1 to %d", count, MOST_CONTEXTS);
    for (size_t context = 0; context < count; context++) {
        const uint8_t *frequencies = cursor_take(from, NIBBLE_SYMBOLS);
        if (!frequencies)
            return MISFIT;
        memcpy(tables[context].frequencies, frequencies, NIBBLE_SYMBOLS);
        if (!hansa_nibble_table_complete(&tables[context]))
            return FAIL(HANSA_ERROR_CORRUPT, "one of its tables is invalid");
    }
    return HANSA_OK;
}

static hansa_status read_halves(codec_workspace *space, cursor *from, uint16_t *values, size_t count) {
    const uint8_t *packed = cursor_take(from, ENDINGS_SIZE);
    if (!packed)
        return MISFIT;
    TRY(hansa_part_read(space, from, (uint8_t *)values, 2 * count));
    uint16_t mantissas[256];
    for (size_t i = 0; i < COUNT_OF(mantissas); i++)
        mantissas[i] = (uint16_t)(i << 2 | (packed[i / 4] >> i % 4 * 2 & 3U));
    for (size_t i = 0; i < count; i++)
        values[i] = (uint16_t)((values[i] & 0xFC00) ^ (values[i] >> 8 & 3) ^ mantissas[values[i] & 255]);
    return HANSA_OK;
}

static hansa_status read_scales(codec_workspace *space, cursor *from, const block_work *work) {
    block_scales scales = work->scales;
    if (scales.scales)
        TRY(read_halves(space, from, scales.scales, work->count));
    if (scales.minimums)
        TRY(read_halves(space, from, scales.minimums, work->count));
    if (scales.sub_scales)
        TRY(hansa_part_read(space, from, scales.sub_scales, work->sub_count));
    return scales.sub_minimums ? hansa_part_read(space, from, scales.sub_minimums, work->sub_count)
                               : HANSA_OK;
}

static void put_codes(const block_work *work, uint8_t *codes, size_t first, size_t size, uint8_t *out) {
    const block_type *type = work->type;
    block_row row = blocks_among(work, first, size);
    size_t length = type->sub_length;
    unsigned shift = work->coder.shift;
    const uint8_t *peak = work->peaks + 2 * (first / length);
    const uint8_t *end = work->coder.skips_first ? codes + row.count * row.length : codes;
    for (uint8_t *sub = codes; sub < end; sub += length, peak += 2) {
        size_t place = ((size_t)peak[1] << shift | (sub[0] & ((1U << shift) - 1))) & (length - 1);
        sub[0] = sub[place];
        sub[place] = peak[0];
    }
    for (size_t i = 0; i < 2 && type->layers[i].bits; i++)
        work->kernels->pack(codes, row, type->layers[i], out + first / row.length * row.size);
}

static bool has_first_states(const nibble_coder *coder) {
    unsigned differences = 0;
    for (size_t lane = 0; lane < NIBBLE_LANES; lane++)
        differences |= coder->low[lane] | (coder->high[lane] ^ 1U);
    return !differences;
}

/* As far as the kernel may read for one tile. The last words are decoded from a copy with that much to spare.
 */
enum { TILE_REACH = TILE + NIBBLE_SLACK };

static hansa_status read_codes(codec_workspace *space, cursor *from, block_work *work, uint8_t *out) {
    nibble_coder *coder = &work->coder;
    const uint8_t *low_bits = cursor_take(from, low_size(work, work->code_count));
    if (coder->skips_first)
        TRY(hansa_part_read(space, from, work->peaks, 2 * work->sub_count));
    const uint8_t *states = cursor_take(from, sizeof coder->low + sizeof coder->high);
    if (!low_bits || !states)
        return MISFIT;
    memcpy(coder->low, states, sizeof coder->low);
    memcpy(coder->high, states + sizeof coder->low, sizeof coder->high);
    bool is_copied = false;
    for (size_t first = 0; first < work->code_count && !from->overrun; first += TILE) {
        if (from->left < TILE_REACH && !is_copied) {
            memset(work->spare + from->left, 0, TILE_REACH);
            from->next = memcpy(work->spare, from->next, from->left);
            is_copied = true;
        }
        _Alignas(CACHE_LINE) uint8_t codes[TILE];
        size_t size = min_u64(TILE, work->code_count - first);
        const uint8_t *next =
            work->kernels->decode(coder, from->next, work->contexts + first / coder->sub_length, size, codes);
        cursor_take(from, (size_t)(next - from->next));
        if (coder->shift)
            work->kernels->unpack(low_bits + low_size(work, first), stripes_of(work, size), low_layer(work),
                                  true, codes);
        put_codes(work, codes, first, size, out);
    }
    return cursor_is_spent(from) && has_first_states(coder)
               ? HANSA_OK
               : FAIL(HANSA_ERROR_CORRUPT, "its codes do not end where they should");
}

hansa_status hansa_blocks_decode(codec_workspace *space, const coded_chunk *chunk, uint8_t *out) {
    cursor from = {.next = chunk->payload, .left = chunk->payload_size};
    size_t number = cursor_number(&from, 1);
    size_t has_peaks = cursor_number(&from, 1);
    uint8_t origin = (uint8_t)cursor_number(&from, 1);
    size_t context_count = cursor_number(&from, 1);
    if (number >= BLOCK_TYPE_COUNT || has_peaks > 1)
        return FAIL(HANSA_ERROR_CORRUPT, "its blocks are of no known type");
    const block_type *type = &hansa_block_types[number];
    if (chunk->size % type->layout.size)
        return FAIL(HANSA_ERROR_CORRUPT, "it is not whole blocks of %s", type->layout.name);
    block_work work;
    TRY(hansa_block_work_begin(space, type, chunk->size / type->layout.size, 2 * (size_t)TILE_REACH, &work));
    work.coder.skips_first = has_peaks;
    TRY(read_tables(&from, context_count, work.tables));
    TRY(read_scales(space, &from, &work));
    work.loops->levels(type, work.scales, work.count, work.contexts);
    work.loops->contexts(work.contexts, work.sub_count, origin, (uint8_t)(context_count - 1));
    TRY(read_codes(space, &from, &work, out));
    work.loops->pack(type, work.scales, work.count, out);
    return HANSA_OK;
}
