/* Where the members of a zip or ZIP64 file lie. docs/file-formats.md says why this is no library's job. */
#ifndef HANSA_FORMATS_ZIP_H
#define HANSA_FORMATS_ZIP_H

#include "formats/window.h"

enum { ZIP_SIGNATURE_SIZE = 4 };

typedef struct zip_member {
    hansa_text name;
    uint64_t header_offset;
    uint64_t size; /* in the file */
    bool is_plain; /* neither deflated nor encrypted */
} zip_member;

typedef struct zip_directory {
    zip_member *members; /* in the order of their bytes */
    size_t count;
    buffer bytes; /* which hold the names */
} zip_directory;

/* From a file's start: false unless it is a zip file's. The name is cut short where those bytes end. */
bool hansa_zip_first_name(const uint8_t *start, size_t size, hansa_text *name);

/* Fills in a zeroed directory, which the caller frees in any case. */
hansa_status hansa_zip_read_directory(file_window *window, zip_directory *directory);

void hansa_zip_directory_free(zip_directory *directory);

/* Moves the window to the member's first byte, and checks that its last is in the file. */
hansa_status hansa_zip_enter(file_window *window, const zip_member *member);

#endif
