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

int read_hans_call(PyObject *fields, void *result) {
    hans_call *call = result;
    tensor_argument *operands = call->operands;
    int encodes = 0;
    int statistic = 0;
    int reshuff = 0;
    int max_cores = 0;
    Py_ssize_t sample_rows = 0;
    if (!PyArg_ParseTuple(fields, "p(O&O&O&O&O&)ppin", &encodes, read_tensor, &operands[0], read_tensor,
                          &operands[1], read_tensor, &operands[2], read_tensor, &operands[3], read_tensor,
                          &operands[4], &statistic, &reshuff, &max_cores, &sample_rows))
        return 0;
    call->encodes = encodes;
    call->options =
        (hansa_hans_options){sizeof call->options, max_cores, statistic, reshuff, {0}, (size_t)sample_rows};
    return 1;
}

static PyObject *hans_run(PyObject *module, PyObject *fields) {
    (void)module;
    hans_call call;
    if (!read_hans_call(fields, &call))
        return NULL;
    const tensor_argument *operands = call.operands;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = (call.encodes ? hansa_hans_encode : hansa_hans_decode)(
        NULL, &operands[0].tensor, &operands[1].tensor, &operands[2].tensor, &operands[3].tensor,
        &operands[4].tensor, &call.options);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

PyMethodDef hans_methods[] = {
    {"hans_run", hans_run, METH_O, NULL},
    {"hans_sizes", hans_sizes, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
