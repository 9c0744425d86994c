#include "model/file_rank.h"

/* Rounding makes a narrow tensor of a wide one. But floats that only widen narrower ones follow from those.
 * So the order is: true floats, the widest first; widened ones, the narrowest first; 8-bit floats; those that
 * widen them; and all that has scales. */
enum { WIDTHS = 4, FLOAT8 = 2 * WIDTHS, QUANTISED = FLOAT8 + 1 + WIDTHS, RANKS };

/* RANKS for one that has no part in that. */
static unsigned rank_of_tensor(const shared_tensor *tensor) {
    static const hansa_dtype floats[WIDTHS] = {HANSA_FLOAT64, HANSA_FLOAT32, HANSA_FLOAT16, HANSA_BFLOAT16};
    const sketch *seen = &tensor->sketch.seen;
    for (unsigned i = 0; i < WIDTHS; i++)
        if (seen->dtype == floats[i])
            return seen->is_widened ? (unsigned)(seen->is_float8 ? QUANTISED : FLOAT8) - 1U - i : i;
    bool is_bare =
        tensor->narrow.recipe.form == FORM_ONE_SCALE && tensor->narrow.global_type == HANSA_UNDEFINED;
    return tensor->narrow.count && !is_bare              ? QUANTISED
           : hansa_widens_to(seen->dtype, HANSA_FLOAT64) ? FLOAT8
                                                         : RANKS;
}

/* That of most of its bytes, except that a narrow model may keep its large embedding wide. */
unsigned hansa_rank_file(const shared_tensor *tensors, size_t count) {
    uint64_t sizes[RANKS + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        unsigned rank = rank_of_tensor(&tensors[i]);
        sizes[rank] += tensors[i].sketch.seen.size * (rank == FLOAT8 || rank == QUANTISED ? 8 : 1);
    }
    unsigned rank = 0;
    for (unsigned i = 0; i < RANKS; i++)
        rank = sizes[i] > sizes[rank] ? i : rank;
    return rank;
}
