/* Reading any range of an archive's original. The capsule closes the file when the last user lets go. */
#include "native.h"

static const char capsule_name[] = "hansa.archive";

static void close_archive(hansa_archive *archive, given_input *from) {
    hansa_archive_close(archive);
    close_input(from);
    PyMem_Free(from);
}

static void destroy_capsule(PyObject *capsule) {
    close_archive(PyCapsule_GetPointer(capsule, capsule_name), PyCapsule_GetContext(capsule));
}

/* (path or source, base), or with no base to learn only the size, gives (capsule, the original's size) */
static PyObject *archive_open(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *given = NULL;
    const hansa_base *base = NULL;
    if (!PyArg_ParseTuple(arguments, "O|O&", &given, read_base, &base))
        return NULL;
    given_input *from = PyMem_Calloc(1, sizeof *from);
    if (!from)
        return PyErr_NoMemory();
    if (!read_input(given, from)) {
        close_archive(NULL, from);
        return NULL;
    }
    hansa_archive *archive = NULL;
    bool is_to_read = PyTuple_Size(arguments) > 1;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = open_input(from);
    if (status == HANSA_OK)
        status = hansa_archive_open(from->source, &archive);
    if (status == HANSA_OK && is_to_read)
        status = hansa_archive_set_base(archive, base);
    PyEval_RestoreThread(thread);
    PyObject *capsule =
        status == HANSA_OK ? PyCapsule_New(archive, capsule_name, destroy_capsule) : raise_last_error(status);
    if (!capsule) {
        close_archive(archive, from);
        return NULL;
    }
    PyCapsule_SetContext(capsule, from);
    return Py_BuildValue("NK", capsule, (unsigned long long)hansa_archive_size(archive));
}

/* (archive, offset, address, size) */
static PyObject *archive_read(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule = NULL;
    unsigned long long offset = 0;
    void *out = NULL;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(arguments, "OKO&n", &capsule, &offset, read_address, &out, &size))
        return NULL;
    const hansa_archive *archive = PyCapsule_GetPointer(capsule, capsule_name);
    if (!archive)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_archive_read(NULL, archive, offset, out, (size_t)size);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

PyMethodDef archive_methods[] = {
    {"archive_open", archive_open, METH_VARARGS, NULL},
    {"archive_read", archive_read, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
