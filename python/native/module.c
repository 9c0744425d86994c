/* hansa._native: the C library's calls, with memory given as addresses. The Python layer finds the addresses
 * and keeps their owners alive. */
#include "native.h"

#include "system.h"

static PyObject *tensor_nbytes(PyObject *module, PyObject *layout) {
    (void)module;
    tensor_argument argument;
    size_t nbytes = 0;
    if (!read_tensor(layout, &argument))
        return NULL;
    hansa_status status = hansa_tensor_nbytes(&argument.tensor, &nbytes);
    return status == HANSA_OK ? PyLong_FromSize_t(nbytes) : raise_last_error(status);
}

/* Faulting in small pages would take longer than compressing does. NumPy does the same for its arrays. */
void prefer_huge_pages(char *memory, size_t size) {
#ifdef MADV_HUGEPAGE
    enum { HUGE_PAGE = 2 << 20 };
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (size >= skipped + HUGE_PAGE)
        madvise(memory + skipped, size - skipped, MADV_HUGEPAGE);
#else
    (void)memory, (void)size;
#endif
}

static PyObject *advise_huge_pages(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long address = 0;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(arguments, "Kn", &address, &size))
        return NULL;
    prefer_huge_pages((char *)(uintptr_t)address, (size_t)size);
    return Py_NewRef(Py_None);
}

/* A bytearray that shrinks by less than half keeps its allocation. Above this size that allocation is pages
 * of its own, and those never touched cost nothing. Below it, the archive is copied so that the saving is
 * real. */
enum { OWN_PAGES_SIZE = 32 << 20 };

static PyObject *compress(PyObject *module, PyObject *arguments) {
    (void)module;
    tensor_argument argument;
    size_t size = 0;
    int best = 0;
    hansa_compress_options options = HANSA_COMPRESS_OPTIONS_INIT;
    if (!PyArg_ParseTuple(arguments, "O&pO&", read_tensor, &argument, &best, read_base, &options.base))
        return NULL;
    options.flags = best ? HANSA_COMPRESS_BEST : 0;
    hansa_status status = hansa_tensor_nbytes(&argument.tensor, &size);
    if (status != HANSA_OK)
        return raise_last_error(status);
    size_t capacity = hansa_compress_bound(size);
    PyObject *archive = PyByteArray_FromStringAndSize(NULL, 0);
    if (!archive || capacity >= PY_SSIZE_T_MAX || PyByteArray_Resize(archive, (Py_ssize_t)capacity) != 0) {
        Py_XDECREF(archive);
        PyErr_Clear();
        return raise_error(HANSA_ERROR_OUT_OF_MEMORY, "out of memory for the archive");
    }
    char *out = PyByteArray_AsString(archive);
    PyThreadState *thread = PyEval_SaveThread();
    prefer_huge_pages(out, capacity);
    status = hansa_compress_tensor(NULL, &argument.tensor, out, capacity, &size, &options);
    PyEval_RestoreThread(thread);

    PyObject *result = NULL;
    if (status != HANSA_OK)
        raise_last_error(status);
    else if (capacity < OWN_PAGES_SIZE)
        result = PyByteArray_FromStringAndSize(out, (Py_ssize_t)size);
    else if (PyByteArray_Resize(archive, (Py_ssize_t)size) == 0)
        result = Py_NewRef(archive);
    Py_DECREF(archive);
    return result;
}

static PyObject *decompress(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long address = 0;
    Py_ssize_t size = 0;
    tensor_argument out;
    hansa_decompress_options options = HANSA_DECOMPRESS_OPTIONS_INIT;
    if (!PyArg_ParseTuple(arguments, "KnO&O&", &address, &size, read_tensor, &out, read_base, &options.base))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status =
        hansa_decompress_tensor(NULL, (void *)(uintptr_t)address, (size_t)size, &out.tensor, &options);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

static PyObject *set_num_threads(PyObject *module, PyObject *arguments) {
    (void)module;
    int threads = 0;
    if (!PyArg_ParseTuple(arguments, "i", &threads))
        return NULL;
    hansa_status status = hansa_set_num_threads(NULL, threads);
    return none_or_error(status);
}

static PyObject *get_num_threads(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyLong_FromLong(hansa_get_num_threads(NULL));
}

static PyObject *isa(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyUnicode_FromString(hansa_isa());
}

static PyObject *version(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyUnicode_FromString(hansa_version());
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef methods[] = {
        {"advise_huge_pages", advise_huge_pages, METH_VARARGS, NULL},
        {"compress", compress, METH_VARARGS, NULL},
        {"decompress", decompress, METH_VARARGS, NULL},
        {"get_num_threads", get_num_threads, METH_NOARGS, NULL},
        {"isa", isa, METH_NOARGS, NULL},
        {"set_num_threads", set_num_threads, METH_VARARGS, NULL},
        {"tensor_nbytes", tensor_nbytes, METH_O, NULL},
        {"version", version, METH_NOARGS, NULL},
        {NULL, NULL, 0, NULL},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "hansa._native", .m_size = -1,
                                     .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);
    PyMethodDef *const others[] = {
        archive_methods, listener_methods, path_methods,   save_methods,   base_methods,     cuda_methods,
        dlpack_methods,  hans_methods,     model_methods,  numpy_methods,  operator_methods, quantize_methods,
        source_methods,  type_methods,     writer_methods, packed_methods, sync_methods};
    for (size_t i = 0; module && i < sizeof others / sizeof others[0]; i++)
        if (PyModule_AddFunctions(module, others[i]) != 0)
            Py_CLEAR(module);
    return module;
}
