/* What a plain file is, from its start. */
#ifndef HANSA_MODEL_SURVEY_H
#define HANSA_MODEL_SURVEY_H

#include "formats/formats.h"

#include <hansa/archive.h>

/* A record and its tables take about 80 bytes, more than a tensor below this size gains from having its own.
 */
enum { SMALL_TENSOR = 2048 };

/* Tells the file's format from its first `sniff_size` bytes, and lists its tensors. Free the list whatever
 * the result. A failed download gives HANSA_ERROR_FAILED_DOWNLOAD, and a file that its format's reader cannot
 * follow HANSA_ERROR_WRONG_FORMAT or HANSA_ERROR_LIMIT. The file then counts as plain bytes, with no tensors,
 * unless it can seek and is only cut among its tensors. In a format that `has_whole_key`, a cut file is
 * merely one that cannot be followed, and the list's `end` is 0. */
hansa_status hansa_survey(source_reader *reader, size_t sniff_size, const file_format **format,
                          tensor_list *list);

/* The same for the original of an archive. It decodes only the chunks that describe the tensors. */
hansa_status hansa_survey_archive(const hansa_archive *archive, const file_format **format,
                                  tensor_list *list);

/* How much of a pipe a survey peeks at, from at least SNIFF_SIZE bytes of its start. */
size_t hansa_survey_size(const uint8_t *start, size_t size);

/* Fails if the start of a file is that of a git-lfs pointer or a web page. */
hansa_status hansa_refuse_placeholder(const uint8_t *start, size_t size);

hansa_status hansa_refuse_cut_model(const file_format *format, uint64_t expected, uint64_t actual);

#endif
