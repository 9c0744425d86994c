/* Reading a stored matrix as its transpose. Any row of that needs all of the matrix, so many rows are made at
 * once, as a band, and kept until they have been read. Any thread may call these, and any may fork meanwhile.
 */
#ifndef HANSA_ARCHIVE_BANDS_H
#define HANSA_ARCHIVE_BANDS_H

#include "core/dtype.h"
#include "io/source.h"

typedef struct stored_matrix {
    const void *owner; /* of its bands */
    const hansa_source *source;
    uint64_t offset;
    uint64_t rows, columns;
    const dtype_info *type; /* of whole bytes */
} stored_matrix;

/* The range is one of the transpose's bytes. */
hansa_status hansa_read_transposed(const stored_matrix *matrix, uint64_t offset, uint8_t *out, size_t size);

/* No thread may be reading the owner's matrices. */
void hansa_forget_bands(const void *owner);

#endif
