/* The records of an archive in a shared folder, to and from bytes. docs/format.md is the definition. */
#ifndef HANSA_ARCHIVE_SHARE_RECORDS_H
#define HANSA_ARCHIVE_SHARE_RECORDS_H

#include "archive/borrowing.h"
#include "archive/table.h"

static inline bool tells_of_sharing(unsigned kind) {
    return kind == RECORD_SHARE_NOTE || kind == RECORD_LOANS;
}

/* Appends whole records, for the start of an archive. */
hansa_status hansa_write_share_records(const borrowing *borrowed, buffer *records);

/* Adds what one of them says. */
hansa_status hansa_read_share_record(const checked_record *stored, borrowing *borrowed);

#endif
