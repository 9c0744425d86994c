/* Writing one converted file of a model whose inventory is taken and whose outcomes are chosen. */
#ifndef HANSA_CONVERT_CONVERT_H
#define HANSA_CONVERT_CONVERT_H

#include "convert/inventory.h"

hansa_status hansa_check_conversion(const hansa_convert_options *options);

/* `size` is the file's, before any compression. */
hansa_status hansa_write_converted(const inventory *list, model_file *input,
                                   const hansa_convert_options *options, hansa_sink *sink, uint64_t *size);

#endif
