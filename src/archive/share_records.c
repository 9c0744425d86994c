#include "archive/share_records.h"

#include "codec/part.h"
#include "core/cursor.h"
#include "core/error.h"
#include "io/neighbours.h"

#include <stdlib.h>

static hansa_status begin_record(buffer *records, size_t *start) {
    *start = records->size;
    return hansa_buffer_append(records, (uint8_t[RECORD_HEADER_SIZE]){0}, RECORD_HEADER_SIZE);
}

static void end_record(buffer *records, size_t start, uint8_t kind) {
    uint32_t size = (uint32_t)(records->size - start - RECORD_HEADER_SIZE);
    hansa_write_record_header(&(record){.kind = kind, .payload_size = size, .tail_size = size},
                              records->data + start + RECORD_HEADER_SIZE, 0, records->data + start);
}

static hansa_status append_name(buffer *records, const char *name) {
    TRY(hansa_append_number(records, strlen(name), 2));
    return hansa_buffer_append(records, name, strlen(name));
}

static hansa_status write_loans(const borrowing *borrowed, size_t number, buffer *records) {
    size_t start = 0;
    TRY(begin_record(records, &start));
    TRY(append_name(records, lenders_of(borrowed)[number].name));
    for (size_t i = 0; i < loan_count(borrowed); i++) {
        uint8_t stored[LOAN_TERMS_SIZE];
        if (loans_of(borrowed)[i].lender != number)
            continue;
        hansa_store_terms(loans_of(borrowed)[i].terms, stored);
        TRY(hansa_buffer_append(records, stored, sizeof stored));
    }
    end_record(records, start, RECORD_LOANS);
    return HANSA_OK;
}

hansa_status hansa_write_share_records(const borrowing *borrowed, buffer *records) {
    size_t start = 0;
    TRY(begin_record(records, &start));
    TRY(append_name(records, borrowed->own_name));
    TRY(hansa_append_number(records, borrowed->depth, 1));
    end_record(records, start, RECORD_SHARE_NOTE);
    for (size_t i = 0; i < lender_count(borrowed); i++)
        TRY(write_loans(borrowed, i, records));
    return HANSA_OK;
}

#define DAMAGED(cause) FAIL(HANSA_ERROR_CORRUPT, "is damaged: " cause)

static hansa_status read_note(hansa_text name, cursor from, borrowing *borrowed) {
    borrowed->depth = (unsigned)cursor_number(&from, 1);
    if (borrowed->own_name || !cursor_is_spent(&from))
        return DAMAGED("it is not the one note of a shared folder");
    if (!(borrowed->own_name = calloc(name.size + 1, 1)))
        return FAIL_MEMORY("a path");
    memcpy(borrowed->own_name, name.data, name.size);
    return HANSA_OK;
}

static hansa_status read_loans(hansa_text name, cursor from, borrowing *borrowed) {
    if (!borrowed->own_name || !from.left || from.left % LOAN_TERMS_SIZE)
        return DAMAGED("its place or its size does not suit a list of loans");
    if (lender_count(borrowed) == MOST_LENDERS ||
        loan_count(borrowed) + from.left / LOAN_TERMS_SIZE > MOST_LOANS)
        return FAIL(HANSA_ERROR_LIMIT, "passes a limit: an archive may take %d tensors from %d files",
                    MOST_LOANS, MOST_LENDERS);
    TRY(hansa_add_lender(borrowed, name, NULL));
    while (from.left) {
        loan_terms terms;
        terms.offset = cursor_number(&from, 8);
        terms.size = cursor_number(&from, 8);
        terms.from = (hansa_dtype)cursor_number(&from, 2);
        terms.to = (hansa_dtype)cursor_number(&from, 2);
        terms.rows = (uint32_t)cursor_number(&from, 4);
        TRY(hansa_add_loan(borrowed, lender_count(borrowed) - 1, terms, 0));
    }
    return HANSA_OK;
}

hansa_status hansa_read_share_record(const checked_record *stored, borrowing *borrowed) {
    cursor from = {.next = stored->payload, .left = stored->header.payload_size};
    hansa_text name = {.size = cursor_number(&from, 2)};
    name.data = (const char *)cursor_take(&from, name.size);
    hansa_status status = from.overrun || !hansa_is_inner_name(name.data, name.size)
                              ? DAMAGED("it names no file within its folder")
                          : stored->header.kind == RECORD_LOANS ? read_loans(name, from, borrowed)
                                                                : read_note(name, from, borrowed);
    return status == HANSA_ERROR_OUT_OF_MEMORY ? status
                                               : hansa_blame_record(status, stored->place.stored_offset);
}
