/* Finding and naming the tensors in what torch.save has pickled. */
#ifndef HANSA_FORMATS_TORCH_TENSORS_H
#define HANSA_FORMATS_TORCH_TENSORS_H

#include "formats/torch_storages.h"

/* Lists a tensor once for each path that leads to it from the root, under that path's keys joined by dots.
 * The storages have been placed. This finishes the list, and spends the graph's marks and the table. */
hansa_status hansa_list_pickled_tensors(const pickle_graph *graph, pickled root, storage_table *storages,
                                        tensor_list *list);

#endif
