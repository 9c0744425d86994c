/* Sources. One in the host's memory or a GPU's borrows it. One that calls Python keeps its reader alive. */
#include "native.h"

static const char source_name[] = "hansa.source";

static void close_source(PyObject *capsule) {
    hansa_source_close(PyCapsule_GetPointer(capsule, source_name));
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

static PyObject *wrap(hansa_status status, hansa_source *source, PyObject *reader) {
    PyObject *capsule =
        status == HANSA_OK ? PyCapsule_New(source, source_name, close_source) : raise_last_error(status);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_XNewRef(reader));
    else
        hansa_source_close(source);
    return capsule;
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
    return wrap(status, source, NULL);
}

/* ---- From a hansa._source.Reader ---- */

static int pass_read(void *reader, uint64_t offset, void *out, size_t size) {
    return call_for_errno(reader, "note_read", "(KKn)", (unsigned long long)offset,
                          (unsigned long long)(uintptr_t)out, (Py_ssize_t)size);
}

static void pass_hint(void *reader, uint64_t offset, uint64_t size) {
    call_for_errno(reader, "note_hint", "(KK)", (unsigned long long)offset, (unsigned long long)size);
}

static hansa_status source_over(PyObject *reader, uint64_t size, hansa_source **source);

/* The reader keeps its neighbours alive. */
static int pass_neighbour(void *reader, const char *path, hansa_source **source) {
    int error = call_for_errno(reader, "note_neighbour", "(y)", path);
    if (error)
        return error;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *found = PyObject_CallMethod(reader, "neighbour", "y", path);
    PyObject *neighbour = NULL;
    unsigned long long size = 0;
    if (!found || !PyArg_ParseTuple(found, "OK", &neighbour, &size) ||
        source_over(neighbour, size, source) != HANSA_OK)
        error = ENOMEM;
    PyErr_Clear();
    Py_XDECREF(found);
    PyGILState_Release(state);
    return error;
}

static hansa_status source_over(PyObject *reader, uint64_t size, hansa_source **source) {
    hansa_status status = hansa_source_from_read_at(pass_read, reader, size, source);
    if (status == HANSA_OK)
        status = hansa_source_set_expect(*source, pass_hint);
    return status == HANSA_OK ? hansa_source_set_neighbours(*source, pass_neighbour) : status;
}

/* (reader, size, whether it can open its neighbours) */
static PyObject *source_of_reader(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *reader = NULL;
    unsigned long long size = 0;
    int has_neighbours = 0;
    if (!PyArg_ParseTuple(arguments, "OKp", &reader, &size, &has_neighbours))
        return NULL;
    hansa_source *source = NULL;
    hansa_status status = source_over(reader, size, &source);
    if (status == HANSA_OK && !has_neighbours)
        status = hansa_source_set_neighbours(source, NULL);
    return wrap(status, source, reader);
}

/* (address, size) gives a view to write through. */
static PyObject *memory_at(PyObject *module, PyObject *arguments) {
    (void)module;
    /* PyBUF_WRITE, which the limited API of Python 3.10 leaves out. */
    enum { WRITABLE = 0x200 };
    void *data = NULL;
    Py_ssize_t size = 0;
    return PyArg_ParseTuple(arguments, "O&n", read_address, &data, &size)
               ? PyMemoryView_FromMemory(data, size, WRITABLE)
               : NULL;
}

/* ---- A path or a source ---- */

int read_input(PyObject *given, void *result) {
    given_input *from = result;
    *from = (given_input){.path = PyBytes_Check(given) ? PyBytes_AsString(given) : NULL};
    if (!from->path && !read_source(given, &from->source))
        return 0;
    from->given = Py_NewRef(given);
    return 1;
}

hansa_status open_input(given_input *from) {
    if (!from->path)
        return HANSA_OK;
    hansa_status status = hansa_check_listed(from->path);
    return status == HANSA_OK ? hansa_source_from_path(from->path, &from->source) : status;
}

void close_input(given_input *from) {
    if (from->path)
        hansa_source_close(from->source);
    Py_XDECREF(from->given);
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
        raise_error(HANSA_ERROR_WRONG_FORMAT, "the archive holds a file, not one tensor; use "
                                              "hansa.decompress_path, or hansa.safe_open for its tensors");
    else
        result = Py_BuildValue("sNN", hansa_dtype_name(tensor->dtype),
                               PyBool_FromLong(tensor->flags & HANSA_TENSOR_UNPACKED),
                               tuple_of_lengths(tensor->shape, tensor->rank));
    hansa_archive_close(archive);
    return result;
}

PyMethodDef source_methods[] = {
    {"describe_archive", describe_archive, METH_O, NULL},
    {"memory_at", memory_at, METH_VARARGS, NULL},
    {"source_of_memory", source_of_memory, METH_VARARGS, NULL},
    {"source_of_reader", source_of_reader, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
