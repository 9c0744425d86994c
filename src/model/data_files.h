/* Models whose tensors lie in other files, as ONNX's external data do. Such a data file has no header, so
 * only its model can say what is in it. */
#ifndef HANSA_MODEL_DATA_FILES_H
#define HANSA_MODEL_DATA_FILES_H

#include "model/model.h"

/* Opens the data files that a model names, plain or archived, and lists their tensors after its own. A file
 * that cannot be opened leaves its tensors unlisted, and sets `why_unlisted`. */
hansa_status hansa_attach_data_files(hansa_model *model);
void hansa_close_data_files(hansa_model *model);

/* For a plain file that lists no tensors: fills in the empty list if a model beside it says what it holds. */
hansa_status hansa_list_data_file(const hansa_source *source, const file_format **format, tensor_list *list);

#endif
