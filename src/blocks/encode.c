#include "blocks/blocks.h"

#include "blocks/work.h"
#include "codec/part.h"
#include "core/error.h"

#include <assert.h>

/* Fills `codes` with the `size` codes from `first` on, which are whole stripes. A sub-block's first code
 * moves to its peak's place, and gives way to the number of that place. */
static void take_codes(block_work *work, const uint8_t *data, size_t first, size_t size, uint8_t *codes) {
    const block_type *type = work->type;
    block_row row = blocks_among(work, first, size);
    for (size_t i = 0; i < 2 && type->layers[i].bits; i++)
        work->kernels->unpack(data + first / row.length * row.size, row, type->layers[i], i, codes);
    memset(codes + row.count * row.length, 0, size - row.count * row.length);
    if (!work->coder.skips_first)
        return;
    size_t length = type->sub_length;
    unsigned shift = work->coder.shift;
    uint8_t places[TILE / 16];
    uint8_t *peaks = work->peaks + 2 * (first / length);
    work->kernels->find_peaks(codes, size / length, length, type->code_zero, places);
    for (size_t sub = 0; sub < size / length; sub++, codes += length) {
        unsigned place = places[sub];
        store_le(peaks + 2 * sub, codes[place] | place >> shift << 8, 2);
        codes[place] = codes[0];
        codes[0] = (uint8_t)place;
    }
}

/* A peak that is always the same code says less than its place does. One of more than five bits is also worth
 * setting apart because it would spoil the even spread of the low bits. An importance matrix makes a
 * quantiser choose other scales, and so other peaks. */
static void choose_peaks(block_work *work, const uint8_t *data) {
    enum { SAMPLED = 4 * STRIPE };
    work->coder.skips_first = work->type->has_peaks;
    if (!work->type->has_peaks || code_bits_of(work->type) > 5)
        return;
    uint8_t codes[SAMPLED];
    size_t size = min_u64(SAMPLED, work->code_count);
    take_codes(work, data, 0, size, codes);
    size_t count = size / work->type->sub_length;
    size_t lowest = 0;
    for (size_t sub = 0; sub < count; sub++)
        lowest += !work->peaks[2 * sub];
    work->coder.skips_first = 16 * lowest >= 15 * count;
}

/* Levels that are rare at either end share a context. Returns the number of contexts. */
static size_t choose_contexts(const uint8_t *levels, size_t count, uint8_t *origin) {
    enum { SAMPLED = 1024, RARE = 64 };
    assert(count);
    uint32_t seen[256] = {0};
    size_t total = 0;
    for (size_t i = 0; i < count; i += count / SAMPLED | 1, total++)
        seen[levels[i]]++;
    /* A table and its errors cost about as much as it gains on 16 sub-blocks. */
    size_t least = max_u64(total / RARE, 16 * total / count + 1);
    size_t low = 0;
    size_t high = 255;
    for (size_t below = seen[low], above = seen[high]; low < high;) {
        if (below >= least && above >= least && high - low < MOST_CONTEXTS)
            break;
        if (below <= above)
            below += seen[++low];
        else
            above += seen[--high];
    }
    *origin = (uint8_t)low;
    return high - low + 1;
}

/* Every symbol that can occur gets a share, since the counts are only a sample's. The rest is handed out by
 * Webster's method, after a first estimate that is never too large. */
static void fit_table(const uint32_t counts[NIBBLE_SYMBOLS], size_t symbol_count, nibble_table *table) {
    uint8_t *frequencies = table->frequencies;
    uint32_t total = (uint32_t)symbol_count;
    for (size_t symbol = 0; symbol < symbol_count; symbol++)
        total += counts[symbol];
    unsigned sum = 0;
    for (size_t symbol = 0; symbol < NIBBLE_SYMBOLS; sum += frequencies[symbol++])
        frequencies[symbol] =
            (uint8_t)(symbol < symbol_count
                          ? max_u64((counts[symbol] + 1) * (NIBBLE_TOTAL - NIBBLE_SYMBOLS) / total, 1)
                          : symbol == NIBBLE_SYMBOLS - 1);
    for (; sum < NIBBLE_TOTAL; sum++) {
        size_t best = 0;
        for (size_t symbol = 1; symbol < symbol_count; symbol++)
            if ((counts[symbol] + 1) * (2U * frequencies[best] + 1) >
                (counts[best] + 1) * (2U * frequencies[symbol] + 1))
                best = symbol;
        frequencies[best]++;
    }
    hansa_nibble_table_complete(table);
}

static void fit_tables(block_work *work, const uint8_t *data, size_t context_count) {
    enum { SAMPLED_STRIPES = 96 };
    /* Two of each, so that neighbours do not queue on one counter. */
    uint32_t counts[MOST_CONTEXTS][2][NIBBLE_SYMBOLS] = {{{0}}};
    size_t length = work->type->sub_length;
    size_t step = (work->code_count / STRIPE / SAMPLED_STRIPES | 1) * STRIPE;
    unsigned shift = work->coder.shift;
    for (size_t first = 0; first < work->code_count; first += step) {
        uint8_t codes[STRIPE];
        take_codes(work, data, first, STRIPE, codes);
        for (size_t i = 0; i < STRIPE; i++)
            codes[i] = codes[i] >> shift & 15;
        const uint8_t *contexts = work->contexts + first / length;
        for (const uint8_t *sub = codes; sub < codes + STRIPE; sub += length) {
            uint32_t(*own)[NIBBLE_SYMBOLS] = counts[*contexts++];
            for (const uint8_t *half = sub; half < sub + length; half += 16) {
                UNROLLED
                for (size_t i = 0; i < 16; i++)
                    own[i % 2][half[i]]++;
            }
            own[0][sub[0]] -= work->coder.skips_first;
        }
    }
    for (size_t context = 0; context < context_count; context++) {
        for (size_t symbol = 0; symbol < NIBBLE_SYMBOLS; symbol++)
            counts[context][0][symbol] += counts[context][1][symbol];
        fit_table(counts[context][0], (size_t)1 << (code_bits_of(work->type) - shift),
                  &work->tables[context]);
    }
}

static hansa_status append_tables(block_work *work, const uint8_t *data, buffer *payload) {
    uint8_t origin = 0;
    work->loops->levels(work->type, work->scales, work->count, work->contexts);
    size_t count = choose_contexts(work->contexts, work->sub_count, &origin);
    work->loops->contexts(work->contexts, work->sub_count, origin, (uint8_t)(count - 1));
    fit_tables(work, data, count);
    TRY(hansa_append_number(payload, origin, 1));
    TRY(hansa_append_number(payload, count, 1));
    for (size_t context = 0; context < count; context++)
        TRY(hansa_buffer_append(payload, work->tables[context].frequencies, NIBBLE_SYMBOLS));
    return HANSA_OK;
}

/* A scale that was made from a bfloat16 has one of 128 mantissas, so its first eight bits tell the last two.
 * The values are overwritten. */
static hansa_status append_halves(codec_workspace *space, uint16_t *values, size_t count, buffer *payload) {
    enum { SAMPLED = 2048 };
    uint8_t endings[256] = {0};
    for (size_t i = 0; i < min_u64(count, SAMPLED); i++)
        endings[values[i] >> 2 & 255] = values[i] & 3;
    for (size_t i = 0; i < count; i++) {
        unsigned middle = values[i] >> 2 & 255;
        values[i] = (uint16_t)((values[i] & 0xFC00U) | ((values[i] & 3U) ^ endings[middle]) << 8 | middle);
    }
    uint8_t packed[ENDINGS_SIZE] = {0};
    for (size_t i = 0; i < sizeof endings; i++)
        packed[i / 4] |= (uint8_t)(endings[i] << i % 4 * 2);
    TRY(hansa_buffer_append(payload, packed, sizeof packed));
    return hansa_part_append(space, (const uint8_t *)values, 2 * count, 2, false, payload);
}

static hansa_status append_scales(codec_workspace *space, const block_work *work, buffer *payload) {
    block_scales scales = work->scales;
    if (scales.scales)
        TRY(append_halves(space, scales.scales, work->count, payload));
    if (scales.minimums)
        TRY(append_halves(space, scales.minimums, work->count, payload));
    if (scales.sub_scales)
        TRY(hansa_part_append(space, scales.sub_scales, work->sub_count, 1, false, payload));
    return scales.sub_minimums
               ? hansa_part_append(space, scales.sub_minimums, work->sub_count, 1, false, payload)
               : HANSA_OK;
}

static hansa_status append_codes(codec_workspace *space, block_work *work, const uint8_t *data,
                                 buffer *payload) {
    nibble_coder *coder = &work->coder;
    TRY(hansa_buffer_grow(payload, payload->size + low_size(work, work->code_count)));
    uint8_t *low_bits = payload->data + payload->size;
    payload->size += low_size(work, work->code_count);
    uint8_t *end = work->spare + NIBBLE_SLACK + work->code_count;
    uint8_t *words = end;
    for (size_t lane = 0; lane < NIBBLE_LANES; lane++)
        coder->high[lane] = 1;
    for (size_t tile = divide_up(work->code_count, TILE); tile--;) {
        _Alignas(CACHE_LINE) uint8_t codes[TILE];
        size_t first = tile * TILE;
        size_t size = min_u64(TILE, work->code_count - first);
        take_codes(work, data, first, size, codes);
        if (coder->shift)
            work->kernels->pack(codes, stripes_of(work, size), low_layer(work),
                                low_bits + low_size(work, first));
        words = work->kernels->encode(coder, codes, work->contexts + first / coder->sub_length, size, words);
    }
    if (coder->skips_first)
        TRY(hansa_part_append(space, work->peaks, 2 * work->sub_count, 2, false, payload));
    TRY(hansa_buffer_append(payload, coder->low, sizeof coder->low));
    TRY(hansa_buffer_append(payload, coder->high, sizeof coder->high));
    return hansa_buffer_append(payload, words, (size_t)(end - words));
}

hansa_status hansa_blocks_encode(codec_workspace *space, const block_type *type, const uint8_t *data,
                                 size_t size, buffer *payload, coded_chunk *chunk) {
    assert(size && size % type->layout.size == 0);
    size_t count = size / type->layout.size;
    block_work work;
    TRY(hansa_block_work_begin(space, type, count, NIBBLE_SLACK + count * type->layout.length + STRIPE,
                               &work));
    uint64_t hash = space->hash->hash(data, size, 0);
    work.loops->unpack(type, data, count, work.scales);
    payload->size = 0;
    TRY(hansa_append_number(payload, (uint64_t)(type - hansa_block_types), 1));
    choose_peaks(&work, data);
    TRY(hansa_append_number(payload, work.coder.skips_first, 1));
    TRY(append_tables(&work, data, payload));
    TRY(append_scales(space, &work, payload));
    TRY(append_codes(space, &work, data, payload));
    *chunk = (coded_chunk){CODEC_BLOCKS, size, hash, payload->data, payload->size, payload->size};
    return HANSA_OK;
}
