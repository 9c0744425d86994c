/* The types of tensors that are stored as rows of bytes. The metadata under RECORDED_TYPES_KEY is the text of
 * a JSON object that maps their names to their types. */
#ifndef HANSA_FORMATS_RECORDED_TYPES_H
#define HANSA_FORMATS_RECORDED_TYPES_H

#include "core/byte_rows.h"

#include <hansa/tensor.h>

#define RECORDED_TYPES_KEY "hansa.dtypes"

typedef void recorded_type_fn(void *user, hansa_text name, const dtype_info *type);

/* Passes on each pair in the record that the JSON text of a file's metadata holds. Anyone can write under the
 * key, and such a file must still open, so what makes no sense is passed over. Only memory can fail it. */
hansa_status hansa_read_recorded_types(hansa_text metadata, recorded_type_fn *found, void *user);

#endif
