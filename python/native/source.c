/* An archive in the host's memory or a GPU's. The capsule borrows that memory. */
#include "native.h"

static const char source_name[] = "hansa.source";

static void close_source(PyObject *capsule) {
    hansa_source_close(PyCapsule_GetPointer(capsule, source_name));
}

int read_source(PyObject *capsule, void *result) {
    return (*(hansa_source **)result = PyCapsule_GetPointer(capsule, source_name)) != NULL;
}

/* (address, size, whether that is on a GPU, stream) */
static PyObject *source_of_memory(PyObject *module, PyObject *arguments) {
    (void)module;
    void *data = NULL;
    Py_ssize_t size = 0;
    int is_on_gpu = 0;
    void *stream = NULL;
    if (!PyArg_ParseTuple(arguments, "O&npO&", read_address, &data, &size, &is_on_gpu, read_address, &stream))
        return NULL;
    hansa_source *source = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = is_on_gpu ? hansa_source_from_cuda(data, (size_t)size, stream, &source)
                                    : hansa_source_from_memory(data, (size_t)size, &source);
    PyEval_RestoreThread(thread);
    PyObject *capsule =
        status == HANSA_OK ? PyCapsule_New(source, source_name, close_source) : raise_last_error(status);
    if (!capsule)
        hansa_source_close(source);
    return capsule;
}

static PyObject *describe_archive(PyObject *module, PyObject *capsule) {
    (void)module;
    hansa_source *source = NULL;
    hansa_archive *archive = NULL;
    if (!read_source(capsule, &source))
        return NULL;
    hansa_status status = hansa_archive_open(source, &archive);
    const hansa_tensor *tensor = hansa_archive_tensor(archive);
    PyObject *result = NULL;
    if (status != HANSA_OK)
        raise_last_error(status);
    else if (!tensor)
        raise_error(HANSA_ERROR_WRONG_FORMAT, "the archive holds a file, not one tensor");
    else
        result = Py_BuildValue("sNN", hansa_dtype_name(tensor->dtype),
                               PyBool_FromLong(tensor->flags & HANSA_TENSOR_UNPACKED),
                               tuple_of_lengths(tensor->shape, tensor->rank));
    hansa_archive_close(archive);
    return result;
}

PyMethodDef source_methods[] = {
    {"describe_archive", describe_archive, METH_O, NULL},
    {"source_of_memory", source_of_memory, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
