#include "model/repeats.h"

#include "archive/record.h"
#include "core/error.h"

#include <stdlib.h>

enum {
    /* Of the holders under one key, only the latest are tried, so that a thousand files cost no more each. */
    MOST_TRIED = 16,
    /* Tuning flips a few signs in a hundred, so a near copy has some run of them unchanged. */
    SIGN_RUNS = 5,
    SIGN_RUN_LENGTH = 12,
    /* Below this, a delta gains less than its records cost. */
    SMALLEST_NEAR = 4096
};

/* Each delta doubles the reading, so it must gain more than the noise of the estimate. */
static const float least_bits_saved = 1.5F;

/* ---- A table from keys to holders. Links count from 1 ---- */

typedef struct table_link {
    uint64_t key;
    uint32_t holder, next;
} table_link;

static table_link *link_at(const repeat_finder *finder, uint32_t number) {
    return (table_link *)finder->links.data + number - 1;
}

static void hang(repeat_finder *finder, uint32_t number) {
    uint32_t *bucket = &finder->buckets[link_at(finder, number)->key % finder->bucket_count];
    link_at(finder, number)->next = *bucket;
    *bucket = number;
}

/* Files the latest holder under a key. */
static hansa_status file_under(repeat_finder *finder, uint64_t key) {
    table_link added = {key, (uint32_t)(finder->holders.size / sizeof(held_sketch) - 1), 0};
    size_t count = finder->links.size / sizeof added + 1;
    if (count >= INT32_MAX)
        return FAIL(HANSA_ERROR_LIMIT,
                    "this folder has too many tensors to share; compress it without sharing, or in parts");
    if (count > finder->bucket_count) {
        uint32_t *buckets = calloc(4 * count, sizeof *buckets);
        if (!buckets)
            return FAIL_MEMORY("the list of tensors");
        free(finder->buckets);
        finder->buckets = buckets;
        finder->bucket_count = 4 * count;
        for (uint32_t number = 1; number < count; number++)
            hang(finder, number);
    }
    TRY(hansa_buffer_append(&finder->links, &added, sizeof added));
    hang(finder, (uint32_t)count);
    return HANSA_OK;
}

typedef struct candidates {
    held_sketch *each[MOST_TRIED]; /* the latest first */
    size_t count;
} candidates;

static candidates look_under(const repeat_finder *finder, uint64_t key) {
    candidates found = {.count = 0};
    uint32_t number = finder->buckets ? finder->buckets[key % finder->bucket_count] : 0;
    /* Another key of this bucket may have a thousand holders. */
    for (size_t steps = 0; number && found.count < MOST_TRIED && steps < 64 * (size_t)MOST_TRIED; steps++) {
        const table_link *link = link_at(finder, number);
        if (link->key == key)
            found.each[found.count++] = (held_sketch *)finder->holders.data + link->holder;
        number = link->next;
    }
    return found;
}

/* ---- Copies ---- */

static uint64_t element_count(const sketch *seen) {
    return seen->size * 8 / hansa_dtype_info(seen->dtype)->bits;
}

static bool can_lend(const held_sketch *holder, const sketch *own) {
    return holder->depth < MOST_LOAN_DEPTH && element_count(&holder->seen) == element_count(own) &&
           (holder->seen.dtype == own->dtype || holder->seen.size == own->size ||
            hansa_widens_to(holder->seen.dtype, own->dtype));
}

static hansa_status take_hash(repeat_finder *finder, held_sketch *own) {
    uint64_t hash = 1;
    for (uint64_t done = 0; !own->hash && done < own->seen.size; done += CHUNK_SIZE) {
        const uint8_t *data = NULL;
        size_t size = min_u64(CHUNK_SIZE, own->seen.size - done);
        TRY(hansa_source_view(finder->originals[own->file], own->seen.offset + done, size, &finder->room,
                              &data));
        hash = hash_bytes(data, size, hash);
    }
    own->hash = own->hash ? own->hash : hash | 1;
    return HANSA_OK;
}

/* Tuning or reordering can leave a sketch as it was. Tensors are hashed only where there is a choice: among
 * several holders, or if this one `has_other_loan`. */
static hansa_status find_copy(repeat_finder *finder, held_sketch *own, bool has_other_loan,
                              const held_sketch **chosen, bool *is_same) {
    candidates found = look_under(finder, own->seen.values);
    for (size_t i = found.count; i-- > 0 && !*is_same;) {
        held_sketch *holder = found.each[i];
        if (!can_lend(holder, &own->seen))
            continue;
        if ((found.count > 1 || has_other_loan) && finder->originals && holder->seen.size == own->seen.size) {
            TRY(take_hash(finder, own));
            TRY(take_hash(finder, holder));
            *is_same = own->hash == holder->hash;
        }
        if (*is_same || !*chosen || holder->depth < (*chosen)->depth)
            *chosen = holder;
    }
    return HANSA_OK;
}

static const held_sketch *find_transposed(const repeat_finder *finder, const sketch *own) {
    candidates found = look_under(finder, own->spots_if_turned);
    for (size_t i = found.count; own->rows && i-- > 0;)
        if (can_lend(found.each[i], own) && found.each[i]->seen.rows && !found.each[i]->is_turned)
            return found.each[i];
    return NULL;
}

/* ---- Near copies ---- */

/* The first is by name. A run of equal signs says nothing, and gives no key. */
static size_t list_near_keys(const sketch *own, uint64_t keys[1 + SIGN_RUNS]) {
    size_t count = 0;
    if (own->size < SMALLEST_NEAR)
        return 0;
    keys[count++] = own->key;
    for (uint64_t run = 0; run < SIGN_RUNS; run++) {
        uint64_t signs = 0;
        for (size_t i = 0; i < SIGN_RUN_LENGTH; i++)
            signs = signs << 1 | own->tops[run * SIGN_RUN_LENGTH + i] >> 15;
        if (signs && (signs + 1) >> SIGN_RUN_LENGTH == 0)
            keys[count++] = hash_bytes((uint64_t[]){signs, run, own->size, (uint64_t)own->dtype}, 32, 0);
    }
    return count;
}

static const held_sketch *find_near(const repeat_finder *finder, const sketch *own, float *most_saved) {
    uint64_t keys[1 + SIGN_RUNS];
    const held_sketch *best = NULL;
    *most_saved = least_bits_saved;
    for (size_t key = 0, count = list_near_keys(own, keys); key < count; key++) {
        candidates found = look_under(finder, keys[key]);
        for (size_t i = 0; i < found.count; i++) {
            const sketch *other = &found.each[i]->seen;
            float saved =
                other->dtype == own->dtype && other->size == own->size ? hansa_bits_saved(own, other) : 0;
            best = saved > *most_saved ? found.each[i] : best;
            *most_saved = saved > *most_saved ? saved : *most_saved;
        }
    }
    return best;
}

/* ---- Choosing ---- */

static repeat loan_from(const held_sketch *holder, bool transposes, float saved, const held_sketch *own) {
    const sketch *lent = &holder->seen;
    loan_terms terms = {lent->offset, lent->size, lent->dtype,
                        lent->size == own->seen.size ? lent->dtype : own->seen.dtype,
                        transposes ? lent->rows : 0};
    return (repeat){true,  holder->file, terms, holder->depth + 1, holder->is_turned || transposes,
                    false, saved};
}

/* Only what is stored whole lends to near copies, so that no tensor is a delta of a delta. */
static hansa_status remember(repeat_finder *finder, const held_sketch *own, bool is_copy) {
    uint64_t keys[1 + SIGN_RUNS];
    TRY(hansa_buffer_append(&finder->holders, own, sizeof *own));
    TRY(file_under(finder, own->seen.values));
    if (own->seen.rows && !is_copy && !own->is_turned)
        TRY(file_under(finder, own->seen.spots));
    for (size_t count = own->depth || is_copy ? 0 : list_near_keys(&own->seen, keys); count-- > 0;)
        TRY(file_under(finder, keys[count]));
    return HANSA_OK;
}

hansa_status hansa_find_repeat(repeat_finder *finder, held_sketch own, repeat_wish wish, repeat narrowed,
                               repeat *found) {
    const held_sketch *copied = NULL;
    const held_sketch *other = NULL;
    bool is_same = false;
    float bits_saved = 0;
    *found = (repeat){.is_found = false};
    TRY(find_copy(finder, &own, narrowed.is_found, &copied, &is_same));
    if (copied && narrowed.is_found && !is_same && copied->seen.size == own.seen.size)
        copied = NULL;
    /* The archive's own duplicates need no other file, and work through a pipe. */
    bool is_duplicate =
        copied && copied->file == own.file && !copied->depth && copied->seen.size == own.seen.size;
    if (wish == WANTS_NO_LOAN && copied && copied->depth > own.depth)
        return remember(finder, &own, false);
    if (wish == WANTS_NO_LOAN || is_duplicate)
        return is_same ? HANSA_OK : remember(finder, &own, copied);
    if (copied)
        *found = loan_from(copied, false, 1, &own);
    else if ((other = find_transposed(finder, &own.seen)))
        *found = loan_from(other, true, 1, &own);
    else if (wish == WANTS_ANY_LOAN && (other = find_near(finder, &own.seen, &bits_saved)))
        *found = loan_from(other, false, bits_saved / (float)hansa_dtype_info(own.seen.dtype)->bits, &own);
    *found = narrowed.saved > found->saved ? narrowed : *found;
    own.depth = found->is_found ? found->depth : own.depth;
    own.is_turned |= found->is_turned;
    return is_same ? HANSA_OK : remember(finder, &own, copied);
}

void hansa_repeat_finder_free(repeat_finder *finder) {
    hansa_buffer_free(&finder->holders);
    hansa_buffer_free(&finder->links);
    hansa_buffer_free(&finder->room);
    free(finder->buckets);
}
