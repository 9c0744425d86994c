/* Errors and tensors between C and Python. */
#include "native.h"

static PyObject *raise_at(hansa_status status, const char *path, const char *cause) {
    PyObject *errors = PyImport_ImportModule("hansa._errors");
    PyObject *error = errors ? PyObject_CallMethod(errors, "from_status", "iyyi", (int)status, path, cause,
                                                   hansa_last_errno())
                             : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    return NULL;
}

PyObject *raise_error(hansa_status status, const char *message) {
    return raise_at(status, "", message);
}

PyObject *raise_last_error(hansa_status status) {
    return raise_at(status, hansa_last_path(), hansa_last_cause());
}

PyObject *none_or_error(hansa_status status) {
    return status == HANSA_OK ? Py_NewRef(Py_None) : raise_last_error(status);
}

int read_address(PyObject *number, void *result) {
    *(void **)result = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

/* A rank above the limit is passed on without its lengths, for the library to refuse. */
static bool read_lengths(PyObject *tuple, int32_t rank, int64_t *values) {
    for (int axis = 0; axis < rank && axis < HANSA_MAX_RANK; axis++) {
        PyObject *value = PyTuple_GetItem(tuple, axis);
        values[axis] = value ? PyLong_AsLongLong(value) : -1;
        if (PyErr_Occurred())
            return false;
    }
    return true;
}

int read_tensor(PyObject *layout, void *result) {
    tensor_argument *argument = result;
    hansa_tensor *tensor = &argument->tensor;
    unsigned long long address = 0;
    Py_ssize_t size = 0;
    long long offset = 0;
    int dtype = 0;
    int unpacked = 0;
    PyObject *shape = NULL;
    PyObject *strides = NULL;
    if (!PyArg_ParseTuple(layout, "KnLipO!O", &address, &size, &offset, &dtype, &unpacked, &PyTuple_Type,
                          &shape, &strides))
        return 0;
    *tensor = (hansa_tensor){.struct_size = sizeof *tensor,
                             .data = (void *)(uintptr_t)address,
                             .size = (size_t)size,
                             .offset = offset,
                             .dtype = (hansa_dtype)dtype,
                             .rank = (int32_t)PyTuple_Size(shape),
                             .shape = argument->shape,
                             .strides = strides == Py_None ? NULL : argument->strides,
                             .flags = unpacked ? HANSA_TENSOR_UNPACKED : 0};
    return read_lengths(shape, tensor->rank, argument->shape) &&
           (!tensor->strides || read_lengths(strides, tensor->rank, argument->strides));
}

PyObject *tuple_of_lengths(const int64_t *values, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

bool read_tensor_list(PyObject *layouts, tensor_arguments *list) {
    size_t count = (size_t)PyTuple_Size(layouts);
    *list = (tensor_arguments){count, PyMem_Calloc(count, sizeof(tensor_argument)),
                               PyMem_Calloc(count, sizeof(hansa_tensor *))};
    if (!list->arguments || !list->tensors)
        return PyErr_NoMemory();
    for (size_t i = 0; i < count; i++) {
        list->tensors[i] = &list->arguments[i].tensor;
        if (!read_tensor(PyTuple_GetItem(layouts, (Py_ssize_t)i), &list->arguments[i]))
            return false;
    }
    return true;
}

void free_tensor_list(tensor_arguments *list) {
    PyMem_Free(list->arguments);
    PyMem_Free(list->tensors);
}

hansa_text *read_texts(PyObject *tuple) {
    hansa_text *texts = PyMem_Calloc((size_t)PyTuple_Size(tuple), sizeof *texts);
    if (!texts)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; texts && i < PyTuple_Size(tuple); i++) {
        PyObject *text = PyTuple_GetItem(tuple, i);
        texts[i] = (hansa_text){PyBytes_AsString(text), (size_t)PyBytes_Size(text)};
    }
    return texts;
}

const char **read_strings(PyObject *tuple) {
    const char **strings = PyMem_Calloc((size_t)PyTuple_Size(tuple) + 1, sizeof *strings);
    if (!strings)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; strings && i < PyTuple_Size(tuple); i++)
        if (!(strings[i] = PyBytes_AsString(PyTuple_GetItem(tuple, i)))) {
            PyMem_Free(strings);
            return NULL;
        }
    return strings;
}
