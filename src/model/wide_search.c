#include "model/wide_search.h"

#include "core/error.h"
#include "narrow/kernels.h"
#include "narrow/signs.h"
#include "narrow/small_floats.h"

#include <stdlib.h>

enum {
    /* Tuning flips few signs, so the fine-tunes of one model can be told apart only by trying them. */
    MOST_TRIED = 8,
    TRIED_LENGTH = 8192,
    LARGEST_UNIT = 256,
    /* A narrow tensor is compared with so many of its size, and with one more for each 16 of its bytes. */
    LEAST_COMPARED = 1024,
    /* Each loan on the way makes reading slower, and must gain so many bytes of the sample. */
    COST_OF_DEPTH = 16
};

typedef struct quest {
    wide_search *search;
    const hansa_source *source;
    const narrow_tensor *narrow;
    sign_sample signs[SIGN_PLACES];
    bool has_signs, signs_tell;
    struct candidate {
        wide_tensor *wide;
        uint64_t rank; /* the lowest is tried first */
    } candidates[MOST_TRIED];
    size_t candidate_count;
    narrow_piece sample;
    size_t least_cost;
    wide_match *best;
} quest;

/* ---- Candidates ---- */

static uint64_t class_of(uint64_t count, hansa_dtype dtype, bool family) {
    return count << 3 | (dtype == HANSA_FLOAT32 ? 4U : dtype == HANSA_FLOAT16 ? 2U : 0U) | family;
}

static uint64_t class_of_wide(const wide_tensor *wide) {
    return class_of(wide->part.size / wide_width(wide->dtype), wide->dtype, wide->family);
}

static int by_class(const void *first, const void *second) {
    const wide_tensor *a = *(wide_tensor *const *)first;
    const wide_tensor *b = *(wide_tensor *const *)second;
    return class_of_wide(a) != class_of_wide(b) ? compare_u64(class_of_wide(a), class_of_wide(b))
                                                : (a > b) - (a < b);
}

static hansa_status sort_tensors(wide_search *search) {
    if (!(search->sorted = malloc(wide_count(search) * sizeof(wide_tensor *))))
        return FAIL_MEMORY("the list of tensors");
    for (size_t i = 0; i < wide_count(search); i++)
        search->sorted[i] = &wide_tensors_of(search)[i];
    qsort(search->sorted, wide_count(search), sizeof(wide_tensor *), by_class);
    return HANSA_OK;
}

static size_t first_of_class(const wide_search *search, uint64_t class) {
    size_t low = 0;
    for (size_t high = wide_count(search); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (class_of_wide(search->sorted[middle]) < class)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The first and the last row stay in their places when heads are reordered. */
static uint64_t sign_place(uint64_t count, size_t place) {
    return place == 0   ? 0
           : place == 1 ? (count - SIGN_COUNT) / SIGN_ALIGNMENT * SIGN_ALIGNMENT
                        : count / 2 / LARGEST_UNIT * LARGEST_UNIT;
}

static unsigned ones(uint64_t bits) {
    return (unsigned)__builtin_popcountll(bits);
}

/* Signs that are nearly all alike would fit too many tensors. */
static bool is_telling(const sign_sample *samples, size_t count) {
    enum { LEAST_OF_EACH = 6 };
    unsigned negative = 0;
    unsigned positive = 0;
    for (size_t i = 0; i < count; i++) {
        negative += ones(samples[i].sure & samples[i].negative);
        positive += ones(samples[i].sure & ~samples[i].negative);
    }
    return negative >= LEAST_OF_EACH && positive >= LEAST_OF_EACH;
}

/* The middle counts only where the ends are padding. */
static hansa_status sample_narrow(quest *own) {
    const narrow_tensor *narrow = own->narrow;
    for (size_t i = 0; i < SIGN_PLACES && (i < 2 || !is_telling(own->signs, 2)); i++)
        TRY(hansa_narrow_signs(own->source, narrow->offset, &narrow->recipe, sign_place(narrow->count, i),
                               &own->signs[i]));
    own->has_signs = true;
    own->signs_tell = is_telling(own->signs, SIGN_PLACES);
    return HANSA_OK;
}

static hansa_status signs_at(const wide_tensor *wide, uint64_t first, uint64_t *negative) {
    uint8_t bytes[SIGN_COUNT * sizeof(float)];
    size_t width = wide_width(wide->dtype);
    TRY(hansa_base_read(&wide->part, first * width, bytes, SIGN_COUNT * width));
    *negative = hansa_wide_signs(bytes, width);
    return HANSA_OK;
}

/* UINT32_MAX if too many differ. */
static uint32_t count_changed(const sign_sample *narrow, const uint64_t *wide, size_t count) {
    unsigned changed = 0;
    unsigned sure = 0;
    for (size_t i = 0; i < count; i++) {
        changed += ones((narrow[i].negative ^ wide[i]) & narrow[i].sure);
        sure += ones(narrow[i].sure);
    }
    return 16 * changed <= sure ? changed : UINT32_MAX;
}

/* Among equals, the file that gave the last match comes first. The others take turns from tensor to tensor.
 */
static void rank_candidate(quest *own, wide_tensor *wide, uint32_t changed) {
    uint64_t turn = hash_bytes((uint64_t[]){wide->owner, own->narrow->offset}, 16, 0) >> 33;
    struct candidate added = {wide, (uint64_t)changed << 32 |
                                        (wide->owner == own->search->last_owner ? 0 : turn + 1)};
    if (own->candidate_count == MOST_TRIED && own->candidates[MOST_TRIED - 1].rank <= added.rank)
        return;
    size_t place = own->candidate_count < MOST_TRIED ? own->candidate_count++ : MOST_TRIED - 1;
    for (; place && own->candidates[place - 1].rank > added.rank; place--)
        own->candidates[place] = own->candidates[place - 1];
    own->candidates[place] = added;
}

static hansa_status compare_with_class(quest *own, uint64_t class) {
    const wide_search *search = own->search;
    size_t first = first_of_class(search, class);
    size_t end = min_u64(first_of_class(search, class + 1), first + LEAST_COMPARED + own->narrow->size / 16);
    for (size_t i = first; i < end; i++) {
        wide_tensor *wide = search->sorted[i];
        if (!wide->can_lend)
            continue;
        if (!own->has_signs)
            TRY(sample_narrow(own));
        if (!own->signs_tell)
            return HANSA_OK;
        for (size_t place = 0; !wide->has_signs && place < SIGN_PLACES; place++)
            TRY(signs_at(wide, sign_place(own->narrow->count, place), &wide->signs[place]));
        wide->has_signs = true;
        uint32_t changed = count_changed(own->signs, wide->signs, SIGN_PLACES);
        if (changed != UINT32_MAX)
            rank_candidate(own, wide, changed);
    }
    return HANSA_OK;
}

/* ---- The order of the rows ---- */

static hansa_status rows_agree(const quest *own, const wide_tensor *wide, uint64_t row, uint64_t wide_row,
                               bool *agree) {
    const narrow_tensor *narrow = own->narrow;
    sign_sample signs;
    uint64_t wide_signs = 0;
    TRY(hansa_narrow_signs(own->source, narrow->offset, &narrow->recipe, row * narrow->recipe.row_length,
                           &signs));
    TRY(signs_at(wide, wide_row * narrow->recipe.row_length, &wide_signs));
    /* A row of zeros is no reason to move any. */
    *agree =
        count_changed(&signs, &wide_signs, 1) != UINT32_MAX && (row == wide_row || is_telling(&signs, 1));
    return HANSA_OK;
}

/* Interleaving makes the second row of the one that starts the second half of a head. Heads of 4 rows are
 * not tried, since any others would pass for them. */
static hansa_status find_order(const quest *own, const wide_tensor *wide, narrow_recipe *recipe) {
    uint64_t length = recipe->row_length;
    uint64_t rows = length >= SIGN_COUNT && length % SIGN_ALIGNMENT == 0 ? own->narrow->count / length : 0;
    bool agree = true;
    if (rows > 1)
        TRY(rows_agree(own, wide, 1, 1, &agree));
    for (uint32_t head_rows = 6; !agree && head_rows <= MOST_HEAD_ROWS; head_rows += 2) {
        for (int separates = 0; !agree && rows % head_rows == 0 && separates < 2; separates++) {
            TRY(rows_agree(own, wide, separates ? head_rows / 2 : 1, separates ? 1 : head_rows / 2, &agree));
            recipe->order = !agree ? ROWS_KEPT : separates ? ROWS_SEPARATED : ROWS_INTERLEAVED;
            recipe->head_rows = head_rows;
        }
    }
    return HANSA_OK;
}

/* ---- Trials ---- */

static hansa_status try_recipe(quest *own, const wide_tensor *wide, narrow_recipe recipe) {
    wide_search *search = own->search;
    coded_chunk chunk;
    if (!hansa_recipe_is_valid(&recipe))
        return HANSA_OK;
    narrow_piece sample = own->sample;
    sample.recipe = &recipe;
    search->payload.size = 0;
    TRY(hansa_narrowed_encode(
        (narrowed_room){&search->space, &search->delta, &search->wide, &search->predicted}, sample,
        &wide->part, &search->payload, &chunk));
    size_t cost = chunk.payload_size + (size_t)COST_OF_DEPTH * wide->depth;
    if (cost < own->least_cost) {
        own->least_cost = cost;
        *own->best = (wide_match){wide, recipe, 1 - (float)cost / (float)sample.size};
    }
    return HANSA_OK;
}

/* In integers, so that it does not depend on the rounding mode. Another's reciprocal may differ in its last
 * bit.
 */
static float reciprocal_of(float normal) {
    uint32_t bits = bits_of_single(normal);
    uint64_t mantissa = (bits & 0x7FFFFF) | 0x800000;
    return single_of_bits((252U - (bits >> 23)) * 0x800000 + (uint32_t)(((1ULL << 48) / mantissa + 1) / 2));
}

/* The header leaves one thing open. NVFP4's global scale may be stored as its reciprocal, packed bytes do not
 * say which 4-bit floats they hold, and PyTorch divides in the weight's own type. */
static hansa_status try_candidate(quest *own, const wide_tensor *wide, float global) {
    narrow_recipe recipe = own->narrow->recipe;
    recipe.wide = wide->dtype;
    recipe.global_scale = global;
    TRY(find_order(own, wide, &recipe));
    TRY(try_recipe(own, wide, recipe));
    if (recipe.form == FORM_E4M3_GROUPS)
        recipe.global_scale = reciprocal_of(global);
    else if (recipe.form == FORM_E8M0_GROUPS && recipe.element == HANSA_FLOAT4_E2M1FN)
        recipe.element = HANSA_FLOAT4_E1M2;
    else if (recipe.form != FORM_BLOCKS && !is_wide_type(recipe.element))
        recipe.quotient = wide->dtype == HANSA_FLOAT16 ? HANSA_FLOAT16 : HANSA_BFLOAT16;
    else
        return HANSA_OK;
    return try_recipe(own, wide, recipe);
}

static hansa_status read_global(const quest *own, float *global) {
    const narrow_tensor *narrow = own->narrow;
    uint8_t bytes[sizeof(float)];
    *global = 1;
    if (narrow->global_type == HANSA_UNDEFINED)
        return HANSA_OK;
    TRY(hansa_source_read(own->source, narrow->global_offset, bytes, wide_width(narrow->global_type)));
    value_loops_for(ISA_SCALAR)->widen(bytes, narrow->global_type, 1, global);
    return HANSA_OK;
}

/* A match must halve the sample, since reading it takes the wide tensor too. */
static hansa_status try_candidates(quest *own) {
    const narrow_tensor *narrow = own->narrow;
    narrow_unit unit = hansa_narrow_unit(&narrow->recipe);
    size_t length = min_u64(TRIED_LENGTH, narrow->count);
    uint64_t first = (narrow->count - length) / 2;
    narrow_piece *sample = &own->sample;
    *sample = (narrow_piece){NULL, own->source, first / unit.length * unit.size, NULL,
                             length / unit.length * unit.size};
    float global = 1;
    TRY(read_global(own, &global));
    TRY(hansa_source_view(own->source, narrow->offset + sample->offset, sample->size, &own->search->sample,
                          &sample->data));
    own->least_cost = sample->size / 2;
    for (size_t i = 0; i < own->candidate_count; i++)
        TRY(try_candidate(own, own->candidates[i].wide, global));
    if (own->best->wide)
        own->search->last_owner = own->best->wide->owner;
    return HANSA_OK;
}

hansa_status hansa_find_wide(wide_search *search, const hansa_source *source, const narrow_tensor *narrow,
                             bool family, wide_match *match) {
    static const hansa_dtype types[] = {HANSA_BFLOAT16, HANSA_FLOAT16, HANSA_FLOAT32};
    *match = (wide_match){.wide = NULL};
    if (!narrow->count || !wide_count(search))
        return HANSA_OK;
    if (!search->sorted)
        TRY(sort_tensors(search));
    quest own = {search, source, narrow, .best = match};
    for (size_t i = 0; i < 2 * COUNT_OF(types); i++) {
        bool is_own_type = narrow->recipe.form != FORM_BLOCKS && narrow->recipe.element == types[i / 2];
        if (!is_own_type || family != i % 2)
            TRY(compare_with_class(&own, class_of(narrow->count, types[i / 2], i % 2)));
    }
    return own.candidate_count ? try_candidates(&own) : HANSA_OK;
}

void hansa_wide_search_free(wide_search *search) {
    buffer *buffers[] = {&search->tensors, &search->wide, &search->predicted, &search->sample,
                         &search->payload};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        hansa_buffer_free(buffers[i]);
    free(search->sorted);
    hansa_workspace_free(&search->space);
    delta_workspace_free(&search->delta);
}
