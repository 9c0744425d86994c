/* What an archive of a shared folder takes from the others. A loan is a range of a lender's original, which
 * may be transposed and widened on its way. It serves the delta codecs as a part of a base does. */
#ifndef HANSA_ARCHIVE_BORROWING_H
#define HANSA_ARCHIVE_BORROWING_H

#include "archive/base.h"
#include "narrow/recipe.h"

enum {
    /* What is borrowed may be borrowed in its turn, through so many loans in all. */
    MOST_LOAN_DEPTH = 4,
    LOAN_TERMS_SIZE = 24,
    /* So many fit one record. */
    MOST_LOANS = 600000,
    MOST_LENDERS = 10000,
    LONGEST_TRANSPOSED_AXIS = 1 << 20
};

typedef struct loan_terms {
    uint64_t offset, size; /* in the lender's original */
    hansa_dtype from, to;  /* which are the same unless it is widened */
    uint32_t rows;         /* of the lender's matrix if it is transposed, and otherwise 0 */
} loan_terms;

typedef struct loan {
    hansa_source source; /* what the borrower sees */
    base_part part;
    loan_terms terms;
    const struct borrowing *owner;
    size_t lender;
    /* Only for writing: */
    uint64_t own_offset, own_size; /* in the original that is being compressed */
    narrow_recipe *narrowed;       /* if that range is predicted from this one; or NULL */
} loan;

typedef struct lender {
    char *name;                   /* its path in the shared folder */
    const hansa_source *original; /* which a writer gives; a reader has the rest */
    char *path;                   /* NULL if it is the borrower itself, or out of reach */
    bool is_there;
    struct open_lender *_Atomic opened;
} lender;

/* Zero it to begin. Once it is finished, it must stay where it is. */
typedef struct borrowing {
    char *own_name; /* its path in the shared folder; NULL for an archive that is of none */
    unsigned depth; /* of its deepest loan */
    buffer lenders, loans;

    const hansa_source *source; /* of the archive that is being read */
    const hansa_base *base;
    unsigned level; /* how many loans within a shared folder have led to it */
    unsigned links; /* and how many from linked bases */
} borrowing;

static inline lender *lenders_of(const borrowing *borrowed) {
    return (lender *)borrowed->lenders.data;
}

static inline size_t lender_count(const borrowing *borrowed) {
    return borrowed->lenders.size / sizeof(lender);
}

static inline loan *loans_of(const borrowing *borrowed) {
    return (loan *)borrowed->loans.data;
}

static inline size_t loan_count(const borrowing *borrowed) {
    return borrowed->loans.size / sizeof(loan);
}

/* Whether a loan may make the one type of the other, which is exact. */
bool hansa_widens_to(hansa_dtype from, hansa_dtype to);

void hansa_store_terms(loan_terms terms, uint8_t out[LOAN_TERMS_SIZE]);

hansa_status hansa_add_lender(borrowing *borrowed, hansa_text name, const hansa_source *original);

/* Gives HANSA_ERROR_CORRUPT for terms that make no sense. A writer adds its loans by rising `own_offset`. */
hansa_status hansa_add_loan(borrowing *borrowed, size_t number, loan_terms terms, uint64_t own_offset);

/* Makes the last loan the wide tensor of so many bytes. */
hansa_status hansa_narrow_last_loan(borrowing *borrowed, const narrow_recipe *recipe, uint64_t own_size);

/* One of these comes after the last loan. The first allows hansa_loan_at(), the second hansa_find_loan(). */
void hansa_finish_loans_to_write(borrowing *borrowed);
void hansa_finish_loans_to_read(borrowing *borrowed);

/* Both accept NULL, and give NULL or no parts if there is no such loan. */
const loan *hansa_loan_at(const borrowing *borrowed, uint64_t own_offset, uint64_t size);
base_match hansa_find_loan(const borrowing *borrowed, uint64_t key);

/* For a lender whose bytes are not those that were borrowed. */
hansa_status hansa_refuse_other_lender(const char *name);

void hansa_borrowing_free(borrowing *borrowed);

#endif
