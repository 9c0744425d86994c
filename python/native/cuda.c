/* The calls on a GPU. Every layout here is of device memory, and a stream is given as a number. */
#include "native.h"

static int read_gpu_tensor(PyObject *layout, void *result) {
    bool is_read = read_tensor(layout, result);
    ((tensor_argument *)result)->tensor.device = HANSA_DEVICE_CUDA;
    return is_read;
}

static PyObject *cuda_check(PyObject *module, PyObject *arguments) {
    (void)module;
    int device = 0;
    if (!PyArg_ParseTuple(arguments, "i", &device))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_cuda_check(device);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

static PyObject *cuda_cast(PyObject *module, PyObject *arguments) {
    (void)module;
    tensor_argument src;
    tensor_argument dst;
    int saturate = 0;
    void *stream = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&pO&", read_gpu_tensor, &src, read_gpu_tensor, &dst, &saturate,
                          read_address, &stream))
        return NULL;
    hansa_cast_options options = {.struct_size = sizeof options, .saturate = saturate};
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_cuda_cast(&src.tensor, &dst.tensor, &options, stream);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

/* (a HansCall, the address of `failed` or 0, stream) */
static PyObject *cuda_hans_run(PyObject *module, PyObject *arguments) {
    (void)module;
    hans_call call;
    void *failed = NULL;
    void *stream = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", read_hans_call, &call, read_address, &failed, read_address,
                          &stream))
        return NULL;
    tensor_argument *operands = call.operands;
    for (size_t i = 0; i < HANS_OPERANDS; i++)
        operands[i].tensor.device = HANSA_DEVICE_CUDA;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = (call.encodes ? hansa_cuda_hans_encode : hansa_cuda_hans_decode)(
        &operands[0].tensor, &operands[1].tensor, &operands[2].tensor, &operands[3].tensor,
        &operands[4].tensor, &call.options, failed, stream);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

static PyObject *cuda_decompress(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_source *source = NULL;
    tensor_argument out;
    const hansa_base *base = NULL;
    void *stream = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", read_source, &source, read_gpu_tensor, &out, read_base,
                          &base, read_address, &stream))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_cuda_decompress_tensor(NULL, source, base, &out.tensor, stream);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

PyMethodDef cuda_methods[] = {
    {"cuda_cast", cuda_cast, METH_VARARGS, NULL},
    {"cuda_check", cuda_check, METH_VARARGS, NULL},
    {"cuda_decompress", cuda_decompress, METH_VARARGS, NULL},
    {"cuda_hans_run", cuda_hans_run, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
