/* The scaled formats. */
#include "native.h"

/* An "O&" converter from (scaling, type, rule, largest, block rows, block columns). */
static int read_scheme(PyObject *fields, void *result) {
    hansa_scheme *scheme = result;
    int numbers[3] = {0};
    *scheme = (hansa_scheme){.struct_size = sizeof *scheme};
    if (!PyArg_ParseTuple(fields, "iiifii", &numbers[0], &numbers[1], &numbers[2], &scheme->largest,
                          &scheme->block_rows, &scheme->block_columns))
        return 0;
    scheme->scaling = (hansa_scaling)numbers[0];
    scheme->dtype = (hansa_dtype)numbers[1];
    scheme->rule = (hansa_mx_rule)numbers[2];
    return 1;
}

static PyObject *find_scheme(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    hansa_scheme scheme = {.struct_size = sizeof scheme};
    hansa_status status = hansa_scheme_from_name(name, &scheme);
    return status == HANSA_OK ? Py_BuildValue("ii", (int)scheme.scaling, (int)scheme.dtype)
                              : raise_last_error(status);
}

static PyObject *scheme_scales(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_scheme scheme;
    tensor_argument values;
    if (!PyArg_ParseTuple(arguments, "O&O&", read_scheme, &scheme, read_tensor, &values))
        return NULL;
    hansa_dtype dtype = HANSA_UNDEFINED;
    int32_t rank = 0;
    int64_t shape[HANSA_MAX_RANK];
    hansa_status status = hansa_scheme_scales(&scheme, &values.tensor, &dtype, &rank, shape);
    return status == HANSA_OK ? Py_BuildValue("iN", (int)dtype, tuple_of_lengths(shape, rank))
                              : raise_last_error(status);
}

static PyObject *quantize(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_scheme scheme;
    tensor_argument values;
    tensor_argument elements;
    tensor_argument scales;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", read_scheme, &scheme, read_tensor, &values, read_tensor,
                          &elements, read_tensor, &scales))
        return NULL;
    float global_scale = 1;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status =
        hansa_quantize(NULL, &scheme, &values.tensor, &elements.tensor, &scales.tensor, &global_scale);
    PyEval_RestoreThread(thread);
    return status == HANSA_OK ? PyFloat_FromDouble(global_scale) : raise_last_error(status);
}

static PyObject *dequantize(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_scheme scheme;
    tensor_argument elements;
    tensor_argument scales;
    float global_scale = 1;
    tensor_argument values;
    if (!PyArg_ParseTuple(arguments, "O&O&O&fO&", read_scheme, &scheme, read_tensor, &elements, read_tensor,
                          &scales, &global_scale, read_tensor, &values))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status =
        hansa_dequantize(NULL, &scheme, &elements.tensor, &scales.tensor, global_scale, &values.tensor);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

PyMethodDef quantize_methods[] = {
    {"dequantize", dequantize, METH_VARARGS, NULL},
    {"find_scheme", find_scheme, METH_VARARGS, NULL},
    {"quantize", quantize, METH_VARARGS, NULL},
    {"scheme_scales", scheme_scales, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
