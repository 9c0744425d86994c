/* The records of a shared archive name only files within its folder, and each loan that they allow gives what
 * a loop over the lender's elements does. The input is a note's size and payload, and then a list of loans.
 */
#include "fuzz.h"

#include "archive/share_records.h"
#include "core/dtype.h"

enum { LENDER_SIZE = 6000 };

static void add_loan_seed(loan_terms terms) {
    uint8_t stored[LOAN_TERMS_SIZE];
    hansa_store_terms(terms, stored);
    ADD_SEED(NUMBER(6, 1), NUMBER(3, 2), {(uint8_t *)"a/b", 3}, NUMBER(1, 1), NUMBER(5, 2),
             {(uint8_t *)"c/..d", 5}, {stored, sizeof stored});
}

void make_seeds(void) {
    add_loan_seed((loan_terms){7, 900, HANSA_UINT8, HANSA_UINT8, 0});
    add_loan_seed((loan_terms){1, 2400, HANSA_INT64, HANSA_INT64, 20});
    add_loan_seed((loan_terms){3, 5000, HANSA_FLOAT16, HANSA_FLOAT32, 50});
    add_loan_seed((loan_terms){0, 6000, HANSA_FLOAT8_E4M3FN, HANSA_FLOAT64, 0});
}

static hansa_status read_record(uint8_t kind, bytes payload, borrowing *borrowed) {
    checked_record stored = {{.kind = kind, .payload_size = (uint32_t)payload.size}, .payload = payload.data};
    hansa_status status = hansa_read_share_record(&stored, borrowed);
    assert_true(status == HANSA_OK || status == HANSA_ERROR_CORRUPT);
    free(payload.data);
    return status;
}

static void check_name(const char *name) {
    size_t size = strlen(name);
    assert_true(size && *name != '/' && strcmp(name, "..") != 0 && strncmp(name, "../", 3) != 0);
    assert_true(!strstr(name, "/../") && (size < 3 || strcmp(name + size - 3, "/..") != 0));
}

static void check_loan(const loan *each, const uint8_t *lent) {
    static uint8_t turned[LENDER_SIZE], expected[8 * LENDER_SIZE], got[sizeof expected];
    loan_terms terms = each->terms;
    if (terms.offset + terms.size > LENDER_SIZE) {
        assert_int_equal(hansa_source_read(&each->source, 0, got, min_u64(each->part.size, 8)),
                         HANSA_ERROR_WRONG_BASE);
        return;
    }
    bool is_as_stored = terms.from == terms.to && !terms.rows;
    size_t width = is_as_stored ? 1 : hansa_dtype_info(terms.from)->bits / 8U;
    size_t count = terms.size / width;
    for (size_t i = 0; i < count; i++) {
        size_t place = terms.rows ? i % terms.rows * (count / terms.rows) + i / terms.rows : i;
        memcpy(turned + i * width, lent + terms.offset + place * width, width);
    }
    if (terms.from == terms.to)
        memcpy(expected, turned, terms.size);
    else
        assert_ok(hansa_cast_buffer(NULL, turned, terms.size, terms.from, expected, sizeof expected, terms.to,
                                    (int64_t)count, NULL));
    size_t first = count ? each->part.size / count * (count / 3) : 0;
    assert_ok(hansa_source_read(&each->source, first, got + first, each->part.size - first));
    assert_ok(hansa_source_read(&each->source, 0, got, first));
    assert_memory_equal(got, expected, each->part.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static uint8_t lent[LENDER_SIZE];
    for (size_t i = 0; i < sizeof lent; i++)
        lent[i] = (uint8_t)(i * i * 40503 >> 9);
    hansa_source original = hansa_memory_source(lent, sizeof lent);
    cursor from = {.next = data, .left = size};
    borrowing borrowed = {0};
    if (read_record(RECORD_SHARE_NOTE, take_copy(&from, cursor_number(&from, 1)), &borrowed) == HANSA_OK &&
        read_record(RECORD_LOANS, take_copy(&from, size), &borrowed) == HANSA_OK) {
        check_name(borrowed.own_name);
        check_name(lenders_of(&borrowed)->name);
        lenders_of(&borrowed)->original = &original;
        hansa_finish_loans_to_read(&borrowed);
        for (size_t i = 0; i < loan_count(&borrowed); i++) {
            assert_int_equal(hansa_find_loan(&borrowed, loans_of(&borrowed)[i].part.key).count, 1);
            check_loan(&loans_of(&borrowed)[i], lent);
        }
    }
    hansa_borrowing_free(&borrowed);
    return 0;
}
