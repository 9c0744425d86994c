#include "delta/delta.h"

#include "codec/part.h"
#include "core/error.h"
#include "delta/kernels.h"
#include "delta/residual.h"
#include "simd/fence.h"

/* Copied, changed and hashed together while it is in the first-level cache. */
enum { BLOCK_SIZE = 4096 };

#define NO_PLACE UINT32_MAX

typedef struct change_list {
    const step_loops *loops;
    size_t width;
    const uint32_t *places; /* rising, and ending with NO_PLACE; NULL if every element has an addend */
    const uint8_t *addends;
    size_t count;
} change_list;

/* Returns the number of changes, or 0 if they pass the end. */
static size_t list_places(const uint8_t *gaps, size_t gap_count, size_t count, uint32_t *places) {
    size_t changes = 0;
    size_t passed = 0;
    for (size_t i = 0; i < gap_count; i++) {
        size_t is_change = gaps[i] != LONG_GAP;
        places[changes] = (uint32_t)(passed + gaps[i]);
        passed += gaps[i] + is_change;
        changes += is_change;
    }
    places[changes] = NO_PLACE;
    return passed <= count ? changes : 0;
}

/* Replaces *count by the number of changes. */
static hansa_status read_places(codec_workspace *space, delta_workspace *work, cursor *from, size_t *count) {
    size_t gap_count = cursor_number(from, COUNT_BYTES);
    if (gap_count > *count)
        return FAIL(HANSA_ERROR_CORRUPT, "it has more gaps than elements");
    TRY(hansa_buffer_grow(&work->gaps, gap_count));
    TRY(hansa_buffer_grow(&work->places, (gap_count + 1) * sizeof(uint32_t)));
    TRY(hansa_part_read(space, from, work->gaps.data, gap_count));
    *count = list_places(work->gaps.data, gap_count, *count, (uint32_t *)work->places.data);
    return *count ? HANSA_OK : FAIL(HANSA_ERROR_CORRUPT, "its changes do not lie within it");
}

static hansa_status read_changes(codec_workspace *space, delta_workspace *work, const coded_chunk *chunk,
                                 change_list *list) {
    static const uint32_t none = NO_PLACE;
    hansa_workspace_choose_kernels(space);
    *list = (change_list){.loops = step_loops_for(hansa_isa_level()), .width = 1, .places = &none};
    cursor from = {.next = chunk->payload, .left = chunk->payload_size};
    if (chunk->codec != CODEC_UNCHANGED) {
        size_t width = list->width = cursor_number(&from, 1);
        if ((width != 1 && width != 2 && width != 4 && width != 8) || chunk->size % width)
            return FAIL(HANSA_ERROR_CORRUPT, "it cannot hold elements of %zu bytes", width);
        size_t count = chunk->size / width;
        if (chunk->codec == CODEC_SPARSE)
            TRY(read_places(space, work, &from, &count));
        TRY(hansa_buffer_grow(&work->steps, count * width));
        TRY(hansa_part_read(space, &from, work->steps.data, count * width));
        list->loops->unfold(work->steps.data, count, width);
        list->places = chunk->codec == CODEC_SPARSE ? (const uint32_t *)work->places.data : NULL;
        list->addends = work->steps.data;
        list->count = count;
    }
    return cursor_is_spent(&from) ? HANSA_OK
                                  : FAIL(HANSA_ERROR_CORRUPT, "its parts do not add up to its size");
}

ALWAYS_INLINE void add_at_places(change_list *list, size_t start, size_t size, uint8_t *block, size_t width) {
    const uint32_t *places = list->places;
    const uint8_t *addends = list->addends;
    for (size_t end = (start + size) / width; *places < end; places++, addends += width) {
        uint8_t *element = block + (*places * width - start);
        store_le(element, load_le(element, width) + load_le(addends, width), width);
    }
    list->places = places;
    list->addends = addends;
}

/* `block` holds `size` bytes of the base from byte `start` on. Blocks come in order. */
static void change_block(change_list *list, size_t start, size_t size, uint8_t *block) {
    if (list->places)
        WITH_CONSTANT_WIDTH(list->width, add_at_places, list, start, size, block);
    else
        list->loops->add(block, list->addends + start, size / list->width, list->width);
}

hansa_status hansa_delta_decode(codec_workspace *space, delta_workspace *work, const coded_chunk *chunk,
                                const uint8_t *base, uint8_t *out, bool past_cache, uint64_t *hash) {
    if (chunk->codec == CODEC_RESIDUAL)
        return hansa_residual_decode(space, work, chunk, base, out, hash);
    change_list list;
    TRY(read_changes(space, work, chunk, &list));
    _Alignas(CACHE_LINE) uint8_t stage[BLOCK_SIZE];
    /* Only whole lines can be streamed, so blocks end where the output's lines do. */
    size_t skew = (uintptr_t)out % CACHE_LINE / list.width * list.width;
    hash_state state;
    space->hash->start(&state);
    for (size_t start = 0, size = 0; start < chunk->size; start += size) {
        size = min_u64(BLOCK_SIZE - (start ? 0 : skew), chunk->size - start);
        uint8_t *block = out && !past_cache ? out + start : stage;
        list.loops->copy(block, base + start, size);
        change_block(&list, start, size, block);
        space->hash->add(&state, block, size);
        if (out && past_cache)
            space->kernels->copy_past_cache(out + start, stage, size);
    }
    if (past_cache)
        stream_fence();
    *hash = space->hash->finish(&state);
    return HANSA_OK;
}

hansa_status hansa_delta_apply(codec_workspace *space, delta_workspace *work, const coded_chunk *chunk,
                               uint8_t *base) {
    if (chunk->codec == CODEC_RESIDUAL)
        return hansa_residual_decode(space, work, chunk, base, base, NULL);
    change_list list;
    TRY(read_changes(space, work, chunk, &list));
    /* Once a quarter of the lines change, fetching them all in order beats waiting for each. */
    bool fetches = list.count >= chunk->size / CACHE_LINE / 4;
    for (size_t start = 0, size = 0; start < chunk->size; start += size) {
        size = min_u64(BLOCK_SIZE, chunk->size - start);
        for (size_t line = 0; fetches && line < size; line += CACHE_LINE)
            fetch_later_pages(base + start + line);
        change_block(&list, start, size, base + start);
    }
    return HANSA_OK;
}
