/* What a plain file is, from its start. */
#ifndef HANSA_MODEL_SURVEY_H
#define HANSA_MODEL_SURVEY_H

#include "io/source.h"
#include "model/safetensors.h"

/* A record and its tables take about 80 bytes, more than a tensor below this size gains from having its own.
 */
enum { SMALL_TENSOR = 2048 };

/* Tells what the file is from its first `sniff_size` bytes, and lists its tensors; the list's `end` is 0 if
 * it is not safetensors. Free the list whatever the result. A failed download gives
 * HANSA_ERROR_FAILED_DOWNLOAD, and an invalid safetensors header HANSA_ERROR_WRONG_FORMAT or
 * HANSA_ERROR_LIMIT. Only when a file that can seek is cut among its tensors is the list still whole.
 */
hansa_status hansa_survey(source_reader *reader, size_t sniff_size, tensor_list *list);

/* Fails if the start of a file is that of a git-lfs pointer or a web page. */
hansa_status hansa_refuse_placeholder(const uint8_t *start, size_t size);

hansa_status hansa_refuse_cut_model(uint64_t expected, uint64_t actual);

#endif
