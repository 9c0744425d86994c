#include "layout/plain.h"

#include "core/error.h"

#include <inttypes.h>
#include <string.h>

const char *hansa_plain_letters(hansa_format format) {
    return hansa_format_primary(format) == HANSA_FORMAT_ND ? NULL : hansa_format_name(format);
}

hansa_status hansa_plain_check_rank(const tensor_view *view, hansa_format format) {
    const char *letters = hansa_plain_letters(format);
    if (letters && (size_t)view->rank != strlen(letters))
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%s has the rank %d, but %s needs %zu",
                    hansa_view_text(view).text, view->rank, letters, strlen(letters));
    return HANSA_OK;
}

hansa_status hansa_plain_reorder(tensor_view *view, hansa_format format, hansa_format wanted) {
    const char *letters = hansa_plain_letters(format);
    const char *order = hansa_plain_letters(wanted);
    if (!letters || !order)
        return hansa_plain_check_rank(view, wanted);
    tensor_view given = *view;
    for (int number = 0; number < given.rank; number++)
        if (given.shape[number] != 1 && !strchr(order, letters[number]))
            return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "%c is %" PRId64 ", but %s needs 1", letters[number],
                        given.shape[number], order);
    for (view->rank = 0; order[view->rank]; view->rank++) {
        const char *found = strchr(letters, order[view->rank]);
        view->shape[view->rank] = found ? given.shape[found - letters] : 1;
        view->strides[view->rank] = found ? given.strides[found - letters] : 0;
    }
    return HANSA_OK;
}
