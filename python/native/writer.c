/* Compressing a file as it is written. When the last user lets go, the capsule removes what is unfinished. */
#include "native.h"

#include "system.h"

#include <unistd.h>

static const char capsule_name[] = "hansa.writer";

typedef struct open_writer {
    PyObject *fields; /* which own all that the destination borrows */
    destination to;
    hansa_writer *writer;
    pid_t process;
} open_writer;

static void close_writer(open_writer *opened) {
    /* A forked child must leave its parent's file alone. */
    if (opened->process != getpid())
        return;
    hansa_writer_close(opened->writer);
    close_destination(&opened->to);
    Py_XDECREF(opened->fields);
    PyMem_Free(opened);
}

static void destroy_capsule(PyObject *capsule) {
    close_writer(PyCapsule_GetPointer(capsule, capsule_name));
}

static int read_writer(PyObject *capsule, void *result) {
    return (*(open_writer **)result = PyCapsule_GetPointer(capsule, capsule_name)) != NULL;
}

static PyObject *writer_open(PyObject *module, PyObject *fields) {
    (void)module;
    open_writer *opened = PyMem_Calloc(1, sizeof *opened);
    if (!opened)
        return PyErr_NoMemory();
    opened->process = getpid();
    opened->fields = Py_NewRef(fields);
    PyObject *capsule = NULL;
    if (read_destination(fields, &opened->to)) {
        opened->to.options.flags |= HANSA_COMPRESS_RAW;
        PyThreadState *thread = PyEval_SaveThread();
        hansa_status status = open_destination(&opened->to);
        if (status == HANSA_OK)
            status = hansa_writer_open(NULL, opened->to.sink, &opened->to.options, &opened->writer);
        PyEval_RestoreThread(thread);
        capsule = status == HANSA_OK ? PyCapsule_New(opened, capsule_name, destroy_capsule)
                                     : raise_last_error(status);
    }
    if (!capsule)
        close_writer(opened);
    return capsule;
}

/* (writer, address, size) */
static PyObject *writer_write(PyObject *module, PyObject *arguments) {
    (void)module;
    open_writer *opened = NULL;
    void *data = NULL;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(arguments, "O&O&n", read_writer, &opened, read_address, &data, &size))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_writer_write(opened->writer, data, (size_t)size);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

static hansa_status compress_whole(const destination *to, intptr_t file, const hansa_base *base) {
    hansa_compress_options options = to->options;
    options.base = base;
    hansa_source *source = NULL;
    int fd = borrow_file(file);
    hansa_status status = hansa_source_from_fd(fd, &source);
    if (status == HANSA_OK)
        status = hansa_compress_stream(NULL, source, to->sink, &options);
    hansa_source_close(source);
    return_file(fd);
    return status;
}

/* (writer), or if nothing was written to it (writer, the descriptor of the whole original, base) */
static PyObject *writer_finish(PyObject *module, PyObject *arguments) {
    (void)module;
    open_writer *opened = NULL;
    Py_ssize_t file = -1;
    const hansa_base *base = NULL;
    if (!PyArg_ParseTuple(arguments, "O&|nO&", read_writer, &opened, &file, read_base, &base))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status =
        file < 0 ? hansa_writer_finish(opened->writer) : compress_whole(&opened->to, file, base);
    if (status == HANSA_OK)
        status = commit_destination(&opened->to);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

PyMethodDef writer_methods[] = {
    {"writer_finish", writer_finish, METH_VARARGS, NULL},
    {"writer_open", writer_open, METH_O, NULL},
    {"writer_write", writer_write, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
