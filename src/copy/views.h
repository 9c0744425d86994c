/* Copies between whole views. */
#ifndef HANSA_COPY_VIEWS_H
#define HANSA_COPY_VIEWS_H

#include "core/view.h"

#include <hansa/context.h>

/* Succeeds if each stride steps over everything that the smaller ones reach, as in any slice or transpose. */
hansa_status hansa_view_check_writable(const tensor_view *view);

/* For views of one shape that share no memory. */
void hansa_copy_apart(hansa_context *context, const tensor_view *to, const tensor_view *from);

/* For any views of one shape. */
hansa_status hansa_copy_views(hansa_context *context, const tensor_view *to, const tensor_view *from);

/* If the view may share memory with `written`, points it at a copy of its values. The caller frees *memory,
 * which is otherwise NULL. */
hansa_status hansa_view_detach(hansa_context *context, tensor_view *view, const tensor_view *written,
                               void **memory);

/* Gives the view the shape of `model`, which has the same count, through a copy if its strides cannot.
 * *memory is as above. */
hansa_status hansa_view_force_shape(hansa_context *context, tensor_view *view, const tensor_view *model,
                                    void **memory);

#endif
