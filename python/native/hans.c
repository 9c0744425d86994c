#include "native.h"

static PyObject *hans_sizes(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_hans_options options = HANSA_HANS_OPTIONS_INIT;
    int dtype = 0;
    long long count = 0;
    Py_ssize_t budget = 0;
    int reshuff = 0;
    if (!PyArg_ParseTuple(arguments, "iLnpi", &dtype, &count, &budget, &reshuff, &options.max_cores))
        return NULL;
    options.reshuff = reshuff;
    size_t sizes[4] = {0};
    hansa_status status = hansa_hans_sizes(count, (hansa_dtype)dtype, (size_t)budget, &options, &sizes[0],
                                           &sizes[1], &sizes[2]);
    if (status == HANSA_OK)
        status = hansa_hans_bound(count, &options, &sizes[3]);
    return status == HANSA_OK ? Py_BuildValue("nnnn", sizes[0], sizes[1], sizes[2], sizes[3])
                              : raise_last_error(status);
}

/* (encodes, (five layouts in the C call's order), statistic, reshuff, max_cores) */
static PyObject *hans_run(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_hans_options options = HANSA_HANS_OPTIONS_INIT;
    tensor_argument operands[5];
    int encodes = 0;
    int statistic = 0;
    int reshuff = 0;
    if (!PyArg_ParseTuple(arguments, "p(O&O&O&O&O&)ppi", &encodes, read_tensor, &operands[0], read_tensor,
                          &operands[1], read_tensor, &operands[2], read_tensor, &operands[3], read_tensor,
                          &operands[4], &statistic, &reshuff, &options.max_cores))
        return NULL;
    options.statistic = statistic;
    options.reshuff = reshuff;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = (encodes ? hansa_hans_encode : hansa_hans_decode)(
        NULL, &operands[0].tensor, &operands[1].tensor, &operands[2].tensor, &operands[3].tensor,
        &operands[4].tensor, &options);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

PyMethodDef hans_methods[] = {
    {"hans_run", hans_run, METH_VARARGS, NULL},
    {"hans_sizes", hans_sizes, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
