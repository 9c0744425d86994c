/* Cast, the copies, Select and the layouts. */
#include "native.h"

static bool read_tensors(PyObject *layouts, tensor_argument *operands, int count) {
    for (int i = 0; i < count; i++) {
        PyObject *layout = PyTuple_GetItem(layouts, i);
        if (!layout || !read_tensor(layout, &operands[i]))
            return false;
    }
    return true;
}

PyObject *run_cast(const hansa_tensor *src, const hansa_tensor *dst, bool saturate) {
    hansa_cast_options options = {.struct_size = sizeof options, .saturate = saturate};
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_cast(NULL, src, dst, &options);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

static PyObject *cast(PyObject *module, PyObject *arguments) {
    (void)module;
    tensor_argument src;
    tensor_argument dst;
    int saturate = 0;
    if (!PyArg_ParseTuple(arguments, "O&O&p", read_tensor, &src, read_tensor, &dst, &saturate))
        return NULL;
    return run_cast(&src.tensor, &dst.tensor, saturate);
}

static PyObject *copy(PyObject *module, PyObject *layouts) {
    (void)module;
    tensor_argument operands[2];
    if (!read_tensors(layouts, operands, 2))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_copy(NULL, &operands[0].tensor, &operands[1].tensor);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

static PyObject *view_copy(PyObject *module, PyObject *layouts) {
    (void)module;
    tensor_argument operands[8];
    if (!read_tensors(layouts, operands, 8))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_view_copy(NULL, &operands[0].tensor, &operands[1].tensor, &operands[2].tensor,
                                          &operands[3].tensor, &operands[4].tensor, &operands[5].tensor,
                                          &operands[6].tensor, &operands[7].tensor);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

static PyObject *select_values(PyObject *module, PyObject *layouts) {
    (void)module;
    tensor_argument operands[4];
    if (!read_tensors(layouts, operands, 4))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_select(NULL, &operands[0].tensor, &operands[1].tensor, &operands[2].tensor,
                                       &operands[3].tensor);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

/* (three layouts of which only the shapes count, value size, mask size, reuse) */
static bool read_select_operands(PyObject *arguments, tensor_argument shapes[3],
                                 hansa_select_operands *operands) {
    int value_size = 0;
    int mask_size = 0;
    int reuse = 0;
    if (!PyArg_ParseTuple(arguments, "O&O&O&iip", read_tensor, &shapes[0], read_tensor, &shapes[1],
                          read_tensor, &shapes[2], &value_size, &mask_size, &reuse))
        return false;
    *operands = (hansa_select_operands){
        sizeof *operands,      shapes[0].shape,       shapes[1].shape,       shapes[2].shape, reuse,
        shapes[0].tensor.rank, shapes[1].tensor.rank, shapes[2].tensor.rank, value_size,      mask_size};
    return true;
}

static PyObject *select_tmp_size(PyObject *module, PyObject *arguments) {
    (void)module;
    tensor_argument shapes[3];
    hansa_select_operands operands;
    uint32_t sizes[2] = {0};
    if (!read_select_operands(arguments, shapes, &operands))
        return NULL;
    hansa_status status = hansa_select_tmp_size(&operands, &sizes[0], &sizes[1]);
    return status == HANSA_OK ? Py_BuildValue("II", sizes[0], sizes[1]) : raise_last_error(status);
}

static PyObject *select_check_device(PyObject *module, PyObject *arguments) {
    (void)module;
    tensor_argument shapes[3];
    hansa_select_operands operands;
    return read_select_operands(arguments, shapes, &operands)
               ? none_or_error(hansa_select_check_device(&operands))
               : NULL;
}

static PyObject *format_shape(PyObject *module, PyObject *arguments) {
    (void)module;
    tensor_argument plain;
    hansa_format formats[2] = {0};
    long long c0 = 0;
    long long groups = 0;
    if (!PyArg_ParseTuple(arguments, "O&IILL", read_tensor, &plain, &formats[0], &formats[1], &c0, &groups))
        return NULL;
    hansa_layout_options options = {sizeof options, c0, groups};
    int32_t rank = 0;
    int64_t shape[HANSA_MAX_RANK];
    hansa_status status = hansa_format_shape(&plain.tensor, formats[0], formats[1], &options, &rank, shape);
    return status == HANSA_OK ? tuple_of_lengths(shape, rank) : raise_last_error(status);
}

static PyObject *to_format(PyObject *module, PyObject *arguments) {
    (void)module;
    tensor_argument src;
    tensor_argument dst;
    hansa_format formats[2] = {0};
    long long c0 = 0;
    long long groups = 0;
    if (!PyArg_ParseTuple(arguments, "O&IO&ILL", read_tensor, &src, &formats[0], read_tensor, &dst,
                          &formats[1], &c0, &groups))
        return NULL;
    hansa_layout_options options = {sizeof options, c0, groups};
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_to_format(NULL, &src.tensor, formats[0], &dst.tensor, formats[1], &options);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

PyMethodDef operator_methods[] = {
    {"cast", cast, METH_VARARGS, NULL},
    {"copy", copy, METH_VARARGS, NULL},
    {"format_shape", format_shape, METH_VARARGS, NULL},
    {"select", select_values, METH_VARARGS, NULL},
    {"select_check_device", select_check_device, METH_VARARGS, NULL},
    {"select_tmp_size", select_tmp_size, METH_VARARGS, NULL},
    {"to_format", to_format, METH_VARARGS, NULL},
    {"view_copy", view_copy, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
