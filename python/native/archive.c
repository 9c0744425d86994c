/* Reading any range of an archive's original. The capsule closes the file when the last user lets go. */
#include "native.h"

static const char capsule_name[] = "hansa.archive";

static void destroy_capsule(PyObject *capsule) {
    hansa_archive_close(PyCapsule_GetPointer(capsule, capsule_name));
    hansa_source_close(PyCapsule_GetContext(capsule));
}

/* (path, base) gives (capsule, the original's size) */
static PyObject *archive_open(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *path = NULL;
    const hansa_base *base = NULL;
    if (!PyArg_ParseTuple(arguments, "yO&", &path, read_base, &base))
        return NULL;
    hansa_source *source = NULL;
    hansa_archive *archive = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_check_listed(path);
    if (status == HANSA_OK)
        status = hansa_source_from_path(path, &source);
    if (status == HANSA_OK)
        status = hansa_archive_open(source, &archive);
    if (status == HANSA_OK)
        status = hansa_archive_set_base(archive, base);
    PyEval_RestoreThread(thread);
    PyObject *capsule =
        status == HANSA_OK ? PyCapsule_New(archive, capsule_name, destroy_capsule) : raise_last_error(status);
    if (!capsule) {
        hansa_archive_close(archive);
        hansa_source_close(source);
        return NULL;
    }
    PyCapsule_SetContext(capsule, source);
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
