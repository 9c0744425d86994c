#include "archive/borrowing.h"

#include "archive/bands.h"
#include "archive/lenders.h"
#include "archive/narrowed.h"
#include "cast/cast.h"
#include "core/error.h"
#include "io/neighbours.h"

#include <stdlib.h>

/* Each float here holds every value of those in earlier rows. */
static const hansa_dtype widths[][2] = {{HANSA_FLOAT8_E4M3FN, HANSA_FLOAT8_E5M2},
                                        {HANSA_FLOAT16, HANSA_BFLOAT16},
                                        {HANSA_FLOAT32, HANSA_FLOAT32},
                                        {HANSA_FLOAT64, HANSA_FLOAT64}};

static size_t row_of(hansa_dtype dtype) {
    size_t row = 0;
    while (row < COUNT_OF(widths) && widths[row][0] != dtype && widths[row][1] != dtype)
        row++;
    return row;
}

bool hansa_widens_to(hansa_dtype from, hansa_dtype to) {
    return row_of(from) < row_of(to) && row_of(to) < COUNT_OF(widths);
}

/* ---- Reading a loan ---- */

static hansa_status read_lent(const loan *own, uint64_t offset, uint8_t *out, size_t size) {
    const hansa_source *original = NULL;
    const char *name = own->part.lender;
    loan_terms terms = own->terms;
    TRY(hansa_reach_lender(own->owner, own->lender, &original));
    if (terms.offset > original->size || terms.size > original->size - terms.offset)
        return hansa_refuse_other_lender(name);
    if (!terms.rows)
        return hansa_blame_lender(hansa_source_read(original, terms.offset + offset, out, size), name);
    size_t width = hansa_dtype_info(terms.from)->bits / 8U;
    stored_matrix matrix = {own->owner,
                            original,
                            terms.offset,
                            terms.rows,
                            terms.size / width / terms.rows,
                            hansa_dtype_info(terms.from)};
    return hansa_blame_lender(hansa_read_transposed(&matrix, offset, out, size), name);
}

/* The narrow values are read into the end of the output, where the wide ones reach them only as they go. */
static hansa_status read_loan(const hansa_source *source, uint64_t offset, uint8_t *out, size_t size) {
    const loan *own = (const loan *)source;
    if (own->terms.from == own->terms.to)
        return read_lent(own, offset, out, size);
    const dtype_info *from = hansa_dtype_info(own->terms.from);
    const dtype_info *to = hansa_dtype_info(own->terms.to);
    size_t narrow = from->bits / 8U;
    size_t wide = to->bits / 8U;
    if (offset % wide || size % wide)
        return FAIL(HANSA_ERROR_CORRUPT, "it takes a part of a widened element");
    size_t count = size / wide;
    uint8_t *values = out + size - count * narrow;
    /* These fewer bytes may grow again. */
    float growth = hansa_swap_growth(1);
    hansa_status status = read_lent(own, offset / wide * narrow, values, count * narrow);
    hansa_swap_growth(growth);
    TRY(status);
    uint8_t block[8192];
    for (size_t done = 0, part = 0; done < count; done += part) {
        part = min_u64(count - done, sizeof block / narrow);
        memcpy(block, values + done * narrow, part * narrow);
        hansa_cast_run(to, out + done * wide, from, block, part);
    }
    return HANSA_OK;
}

static void expect_in_loan(const hansa_source *source, uint64_t offset, uint64_t size) {
    const loan *own = (const loan *)source;
    const hansa_source *original = hansa_reached_lender(&lenders_of(own->owner)[own->lender]);
    uint64_t growth = source->size / own->terms.size;
    if (original && own->terms.offset + own->terms.size <= original->size && !own->terms.rows)
        source_expect(original, own->terms.offset + offset / growth, size / growth);
}

/* ---- The list ---- */

void hansa_store_terms(loan_terms terms, uint8_t out[LOAN_TERMS_SIZE]) {
    out = store_le(store_le(out, terms.offset, 8), terms.size, 8);
    store_le(store_le(store_le(out, (uint64_t)terms.from, 2), (uint64_t)terms.to, 2), terms.rows, 4);
}

hansa_status hansa_add_lender(borrowing *borrowed, hansa_text name, const hansa_source *original) {
    lender added = {.name = calloc(name.size + 1, 1), .original = original};
    if (!added.name)
        return FAIL_MEMORY("the list of shared files");
    memcpy(added.name, name.data, name.size);
    hansa_status status = hansa_buffer_append(&borrowed->lenders, &added, sizeof added);
    if (status != HANSA_OK)
        free(added.name);
    return status;
}

/* The size of what the borrower sees, or 0 if the terms make no sense. */
static uint64_t borrowed_size(loan_terms terms) {
    if (terms.offset >> 60 || terms.size >> 60)
        return 0;
    if (terms.from == terms.to && !terms.rows)
        return terms.size;
    const dtype_info *from = hansa_dtype_info(terms.from);
    if (!from || !from->bits || from->bits % 8 || terms.size % (from->bits / 8U) ||
        (terms.from != terms.to && !hansa_widens_to(terms.from, terms.to)))
        return 0;
    uint64_t count = terms.size / (from->bits / 8U);
    if (terms.rows &&
        (count % terms.rows || max_u64(terms.rows, count / terms.rows) > LONGEST_TRANSPOSED_AXIS))
        return 0;
    return count * (hansa_dtype_info(terms.to)->bits / 8U);
}

hansa_status hansa_add_loan(borrowing *borrowed, size_t number, loan_terms terms, uint64_t own_offset) {
    uint64_t size = borrowed_size(terms);
    const char *name = lenders_of(borrowed)[number].name;
    if (!size || (hansa_is_linked_name(name) && (terms.from != terms.to || terms.rows)))
        return FAIL(HANSA_ERROR_CORRUPT, "is damaged: what it takes from another file makes no sense");
    uint8_t stored[LOAN_TERMS_SIZE];
    hansa_store_terms(terms, stored);
    loan added = {{.read_at = read_loan, .expect = expect_in_loan, .size = size},
                  {.key = hash_bytes(stored, sizeof stored, hash_bytes(name, strlen(name), 0)),
                   .size = size,
                   .lender = name},
                  terms,
                  borrowed,
                  number,
                  own_offset,
                  size,
                  NULL};
    return hansa_buffer_append(&borrowed->loans, &added, sizeof added);
}

hansa_status hansa_narrow_last_loan(borrowing *borrowed, const narrow_recipe *recipe, uint64_t own_size) {
    loan *last = &loans_of(borrowed)[loan_count(borrowed) - 1];
    if (!(last->narrowed = malloc(sizeof *recipe)))
        return FAIL_MEMORY("the list of tensors");
    *last->narrowed = *recipe;
    last->own_size = own_size;
    return HANSA_OK;
}

void hansa_finish_loans_to_write(borrowing *borrowed) {
    for (size_t i = 0; i < loan_count(borrowed); i++)
        loans_of(borrowed)[i].part.source = &loans_of(borrowed)[i].source;
}

static int by_key(const void *a, const void *b) {
    return compare_u64(((const loan *)a)->part.key, ((const loan *)b)->part.key);
}

void hansa_finish_loans_to_read(borrowing *borrowed) {
    if (loan_count(borrowed))
        qsort(loans_of(borrowed), loan_count(borrowed), sizeof(loan), by_key);
    hansa_finish_loans_to_write(borrowed);
}

static int by_own_offset(const void *a, const void *b) {
    return compare_u64(((const loan *)a)->own_offset, ((const loan *)b)->own_offset);
}

static const loan *search(const borrowing *borrowed, const loan *wanted,
                          int (*compare)(const void *, const void *)) {
    return borrowed && loan_count(borrowed)
               ? bsearch(wanted, loans_of(borrowed), loan_count(borrowed), sizeof(loan), compare)
               : NULL;
}

const loan *hansa_loan_at(const borrowing *borrowed, uint64_t own_offset, uint64_t size) {
    const loan *found = search(borrowed, &(loan){.own_offset = own_offset}, by_own_offset);
    return found && found->own_size == size ? found : NULL;
}

base_match hansa_find_loan(const borrowing *borrowed, uint64_t key) {
    const loan *found = search(borrowed, &(loan){.part.key = key}, by_key);
    return found ? (base_match){&found->part, 1} : (base_match){0};
}

hansa_status hansa_refuse_other_lender(const char *name) {
    return FAIL(HANSA_ERROR_WRONG_BASE, NEEDS_FILE ", but the one that is there holds other values",
                hansa_printable(name).text);
}

void hansa_borrowing_free(borrowing *borrowed) {
    hansa_close_lenders(borrowed);
    for (size_t i = 0; i < lender_count(borrowed); i++) {
        free(lenders_of(borrowed)[i].name);
        free(lenders_of(borrowed)[i].path);
    }
    for (size_t i = 0; i < loan_count(borrowed); i++)
        free(loans_of(borrowed)[i].narrowed);
    free(borrowed->own_name);
    hansa_buffer_free(&borrowed->lenders);
    hansa_buffer_free(&borrowed->loans);
    *borrowed = (borrowing){0};
}
