/* The calls that take paths. Each has its options first, and paths as bytes. */
#include "native.h"

static PyObject *transfer_path(PyObject *module, PyObject *arguments) {
    (void)module;
    path_arguments how;
    const char *input = NULL;
    const char *output = NULL;
    int compresses = 0;
    if (!PyArg_ParseTuple(arguments, "O&yO&p", read_path_arguments, &how, &input, read_optional_text, &output,
                          &compresses))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status =
        (compresses ? hansa_compress_paths : hansa_decompress_paths)(NULL, &input, 1, output, &how.options);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

static PyObject *series_path(PyObject *module, PyObject *arguments) {
    (void)module;
    path_arguments how;
    const char *run = NULL;
    int chain = 0;
    if (!PyArg_ParseTuple(arguments, "O&yi", read_path_arguments, &how, &run, &chain))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_series_path(NULL, run, chain, &how.options);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

static PyObject *drop_unused_links(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *folder = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &folder))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_drop_unused_links(folder);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

/* A call that gives a report, made without the GIL. */
typedef struct reporting_call {
    PyThreadState *thread;
    hansa_sink *sink;
    PyObject *text;
} reporting_call;

static int keep_report(void *user, const void *text, size_t size) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *kept = ((reporting_call *)user)->text = PyBytes_FromStringAndSize(text, (Py_ssize_t)size);
    PyErr_Clear();
    PyGILState_Release(state);
    return kept ? 0 : ENOMEM;
}

static hansa_status begin_report(reporting_call *call) {
    *call = (reporting_call){.thread = PyEval_SaveThread()};
    return hansa_sink_from_write(keep_report, call, &call->sink);
}

static PyObject *end_report(reporting_call *call, hansa_status status) {
    PyEval_RestoreThread(call->thread);
    hansa_sink_close(call->sink);
    if (status == HANSA_OK)
        return call->text;
    Py_XDECREF(call->text);
    return raise_last_error(status);
}

static PyObject *verify_path(PyObject *module, PyObject *arguments) {
    (void)module;
    path_arguments how;
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "O&y", read_path_arguments, &how, &path))
        return NULL;
    reporting_call call;
    hansa_status status = begin_report(&call);
    if (status == HANSA_OK)
        status = hansa_verify_paths(NULL, &path, 1, &how.options, call.sink);
    return end_report(&call, status);
}

static PyObject *info_path(PyObject *module, PyObject *arguments) {
    (void)module;
    path_arguments how;
    const char *path = NULL;
    const char *tensor = NULL;
    if (!PyArg_ParseTuple(arguments, "O&yO&", read_path_arguments, &how, &path, read_optional_text, &tensor))
        return NULL;
    reporting_call call;
    hansa_status status = begin_report(&call);
    if (status == HANSA_OK)
        status = hansa_info_path(NULL, path, tensor, &how.options, call.sink);
    return end_report(&call, status);
}

/* (options, input, output, to, scale, rule, saturate, as stored, ignore loader, (patterns to keep)) */
static PyObject *cast_path(PyObject *module, PyObject *arguments) {
    (void)module;
    path_arguments how;
    const char *input = NULL;
    const char *output = NULL;
    hansa_cast_target target = HANSA_CAST_TARGET_INIT;
    int saturate = 0;
    int as_stored = 0;
    int ignore_loader = 0;
    PyObject *patterns = NULL;
    if (!PyArg_ParseTuple(arguments, "O&yyyO&O&pppO!", read_path_arguments, &how, &input, &output, &target.to,
                          read_optional_text, &target.scale, read_optional_text, &target.rule, &saturate,
                          &as_stored, &ignore_loader, &PyTuple_Type, &patterns))
        return NULL;
    const char **keep = read_strings(patterns);
    if (!keep)
        return NULL;
    target.flags = (saturate ? HANSA_TARGET_SATURATE : 0U) | (as_stored ? HANSA_TARGET_AS_STORED : 0U) |
                   (ignore_loader ? HANSA_TARGET_IGNORE_LOADER : 0U);
    target.keep = keep;
    target.keep_count = (size_t)PyTuple_Size(patterns);
    reporting_call call;
    hansa_status status = begin_report(&call);
    if (status == HANSA_OK)
        status = hansa_cast_path(NULL, input, output, &target, &how.options, call.sink);
    PyObject *report = end_report(&call, status);
    PyMem_Free(keep);
    return report;
}

static bool add_weight_file(void *list, const char *path, bool is_index) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *pair = Py_BuildValue("yN", path, PyBool_FromLong(is_index));
    bool added = pair && PyList_Append(list, pair) == 0;
    Py_XDECREF(pair);
    PyGILState_Release(state);
    return added;
}

/* (options, folder, variant, name, base, skips safetensors, skips pickles, (absent paths) or None) gives
 * [(path, whether it is an index)] */
static PyObject *find_weights(PyObject *module, PyObject *arguments) {
    (void)module;
    path_arguments how;
    const char *folder = NULL;
    hansa_weights_query query = HANSA_WEIGHTS_QUERY_INIT;
    int skips[2] = {0};
    PyObject *paths = NULL;
    if (!PyArg_ParseTuple(arguments, "O&yO&O&O&ppO", read_path_arguments, &how, &folder, read_optional_text,
                          &query.variant, read_optional_text, &query.name, read_base, &query.base, &skips[0],
                          &skips[1], &paths))
        return NULL;
    if (paths != Py_None && !PyTuple_Check(paths))
        return PyErr_Format(PyExc_TypeError, "the absent paths must be a tuple or None");
    query.flags =
        (skips[0] ? HANSA_WEIGHTS_SKIP_SAFETENSORS : 0) | (skips[1] ? HANSA_WEIGHTS_SKIP_PICKLES : 0);
    const char **absent = paths == Py_None ? NULL : read_strings(paths);
    PyObject *files = absent || paths == Py_None ? PyList_New(0) : NULL;
    if (!files) {
        PyMem_Free(absent);
        return NULL;
    }
    query.absent = absent;
    query.absent_count = absent ? (size_t)PyTuple_Size(paths) : 0;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_find_weights(NULL, folder, &query, &how.options, add_weight_file, files);
    PyEval_RestoreThread(thread);
    PyMem_Free(absent);
    if (status == HANSA_OK)
        return files;
    Py_DECREF(files);
    return PyErr_Occurred() ? NULL : raise_last_error(status);
}

PyMethodDef path_methods[] = {
    {"cast_path", cast_path, METH_VARARGS, NULL},
    {"find_weights", find_weights, METH_VARARGS, NULL},
    {"info_path", info_path, METH_VARARGS, NULL},
    {"transfer_path", transfer_path, METH_VARARGS, NULL},
    {"verify_path", verify_path, METH_VARARGS, NULL},
    {"series_path", series_path, METH_VARARGS, NULL},
    {"drop_unused_links", drop_unused_links, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
