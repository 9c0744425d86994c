/* NumPy's arrays, through the C form of its array interface, which needs none of its headers. */
#include "native.h"

typedef struct array_interface {
    int two;
    int rank;
    char kind;
    int width;
    int flags;
    const Py_intptr_t *shape;
    const Py_intptr_t *strides;
    char *data;
} array_interface;

enum { ARRAY_WRITABLE = 0x400 };

static PyObject *describe_interface(const array_interface *array, PyObject *code, PyObject *unpacked) {
    int64_t shape[HANSA_MAX_RANK];
    int64_t strides[HANSA_MAX_RANK];
    if (array->rank > HANSA_MAX_RANK)
        return raise_error(HANSA_ERROR_LIMIT, "the array's rank passes the limit of 32");
    bool is_empty = false;
    /* Strides made up with as_strided() can overflow. They wrap here, and the library then refuses them. */
    uint64_t before = 0;
    uint64_t span = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        shape[axis] = array->shape[axis];
        strides[axis] = array->strides[axis] / array->width;
        if (shape[axis] > 1 && array->strides[axis] % array->width)
            return raise_error(HANSA_ERROR_UNSUPPORTED, "the array's strides are not whole elements");
        uint64_t reach = (uint64_t)(shape[axis] - 1) * (uint64_t)strides[axis];
        before -= strides[axis] < 0 ? reach : 0;
        span += strides[axis] < 0 ? -reach : reach;
        is_empty |= !shape[axis];
    }
    uint64_t width = (uint64_t)array->width;
    before = is_empty ? 0 : before & INT64_MAX;
    return Py_BuildValue("(KKKOONN)N", (unsigned long long)((uintptr_t)array->data - before * width),
                         (unsigned long long)(is_empty ? 0 : span * width & INT64_MAX),
                         (unsigned long long)before, code, unpacked, tuple_of_lengths(shape, array->rank),
                         tuple_of_lengths(strides, array->rank),
                         PyBool_FromLong(array->flags & ARRAY_WRITABLE));
}

/* From (__array_struct__, code, unpacked) to the fields of a layout over just the memory that the array
 * spans, and whether it is writable. */
static PyObject *describe_array(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *given[3] = {NULL};
    if (!PyArg_UnpackTuple(arguments, "describe_array", 3, 3, &given[0], &given[1], &given[2]))
        return NULL;
    const array_interface *array = PyCapsule_GetPointer(given[0], NULL);
    return array ? describe_interface(array, given[1], given[2]) : NULL;
}

PyMethodDef numpy_methods[] = {
    {"describe_array", describe_array, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
