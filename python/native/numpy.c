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

/* Lays a tensor out over just the memory that the array spans. */
static bool read_array(PyObject *capsule, PyObject *code, tensor_argument *argument, bool *is_writable) {
    const array_interface *array = PyCapsule_GetPointer(capsule, NULL);
    hansa_dtype dtype = (hansa_dtype)PyLong_AsLong(code);
    if (PyErr_Occurred())
        return false;
    if (array->rank > HANSA_MAX_RANK)
        return raise_error(HANSA_ERROR_LIMIT, "the array's rank passes the limit of 32");
    bool is_empty = false;
    /* Strides made up with as_strided() can overflow. They wrap here, and the library then refuses them. */
    uint64_t before = 0;
    uint64_t span = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t length = argument->shape[axis] = array->shape[axis];
        int64_t stride = argument->strides[axis] = array->strides[axis] / array->width;
        if (length > 1 && array->strides[axis] % array->width)
            return raise_error(HANSA_ERROR_UNSUPPORTED, "the array's strides are not whole elements");
        uint64_t reach = (uint64_t)(length - 1) * (uint64_t)stride;
        before -= stride < 0 ? reach : 0;
        span += stride < 0 ? -reach : reach;
        is_empty |= !length;
    }
    uint64_t width = (uint64_t)array->width;
    before = is_empty ? 0 : before & INT64_MAX;
    argument->tensor = (hansa_tensor){.struct_size = sizeof(hansa_tensor),
                                      .data = (void *)((uintptr_t)array->data - before * width),
                                      .size = is_empty ? 0 : span * width & INT64_MAX,
                                      .offset = (int64_t)before,
                                      .dtype = dtype,
                                      .rank = array->rank,
                                      .shape = argument->shape,
                                      .strides = argument->strides,
                                      .flags = HANSA_TENSOR_UNPACKED};
    *is_writable = array->flags & ARRAY_WRITABLE;
    return true;
}

/* From (__array_struct__, code, unpacked) to the fields of a layout, and whether it is writable. */
static PyObject *describe_array(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *given[3] = {NULL};
    tensor_argument array;
    bool is_writable = false;
    if (!PyArg_UnpackTuple(arguments, "describe_array", 3, 3, &given[0], &given[1], &given[2]) ||
        !read_array(given[0], given[1], &array, &is_writable))
        return NULL;
    const hansa_tensor *tensor = &array.tensor;
    return Py_BuildValue("(KnLOONN)N", (unsigned long long)(uintptr_t)tensor->data, (Py_ssize_t)tensor->size,
                         (long long)tensor->offset, given[1], given[2],
                         tuple_of_lengths(tensor->shape, tensor->rank),
                         tuple_of_lengths(tensor->strides, tensor->rank), PyBool_FromLong(is_writable));
}

/* Takes (__array_struct__, code) for each array, and `saturate`. Making their layouts in Python would take as
 * long as casting 50,000 values. */
static PyObject *cast_arrays(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *given[5] = {NULL};
    tensor_argument src;
    tensor_argument dst;
    bool is_writable = false;
    if (!PyArg_UnpackTuple(arguments, "cast_arrays", 5, 5, &given[0], &given[1], &given[2], &given[3],
                           &given[4]) ||
        !read_array(given[0], given[1], &src, &is_writable) ||
        !read_array(given[2], given[3], &dst, &is_writable))
        return NULL;
    if (!is_writable)
        return raise_error(HANSA_ERROR_INVALID_ARGUMENT, "out is read-only");
    return run_cast(&src.tensor, &dst.tensor, given[4] == Py_True);
}

PyMethodDef numpy_methods[] = {
    {"cast_arrays", cast_arrays, METH_VARARGS, NULL},
    {"describe_array", describe_array, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
