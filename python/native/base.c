/* Bases for deltas. A base is a capsule; the Python layer keeps what it borrows alive. */
#include "native.h"

static const char capsule_name[] = "hansa.base";

static void destroy_capsule(PyObject *capsule) {
    hansa_base_close(PyCapsule_GetPointer(capsule, capsule_name));
}

int read_base(PyObject *capsule, void *result) {
    const hansa_base *base = capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, capsule_name);
    *(const hansa_base **)result = base;
    return base || capsule == Py_None;
}

static PyObject *wrap(hansa_status status, hansa_base *base) {
    PyObject *capsule =
        status == HANSA_OK ? PyCapsule_New(base, capsule_name, destroy_capsule) : raise_last_error(status);
    if (!capsule)
        hansa_base_close(base);
    return capsule;
}

/* The options name the whole chain. */
static PyObject *base_from_path(PyObject *module, PyObject *arguments) {
    (void)module;
    path_arguments how;
    if (!PyArg_ParseTuple(arguments, "O&", read_path_arguments, &how))
        return NULL;
    hansa_base *base = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_base_from_path(NULL, how.options.base, &how.options, &base);
    PyEval_RestoreThread(thread);
    return wrap(status, base);
}

/* (options, earlier, folder, chain) */
static PyObject *base_to_link(PyObject *module, PyObject *arguments) {
    (void)module;
    path_arguments how;
    const char *earlier = NULL;
    const char *folder = NULL;
    int chain = 0;
    if (!PyArg_ParseTuple(arguments, "O&yyi", read_path_arguments, &how, &earlier, &folder, &chain))
        return NULL;
    hansa_base *base = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_base_to_link(NULL, earlier, folder, chain, &how.options, &base);
    PyEval_RestoreThread(thread);
    return wrap(status, base);
}

/* ((model, ...), name) */
static PyObject *base_from_models(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsules = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "O!y", &PyTuple_Type, &capsules, &name))
        return NULL;
    Py_ssize_t count = PyTuple_Size(capsules);
    const hansa_model **models = PyMem_Calloc((size_t)count, sizeof(hansa_model *));
    if (!models)
        return PyErr_NoMemory();
    bool are_read = true;
    for (Py_ssize_t i = 0; are_read && i < count; i++)
        are_read = read_model(PyTuple_GetItem(capsules, i), &models[i]);
    hansa_base *base = NULL;
    hansa_status status = are_read ? hansa_base_from_models(models, (size_t)count, name, &base) : HANSA_OK;
    PyMem_Free(models);
    return are_read ? wrap(status, base) : NULL;
}

static PyObject *base_from_tensors(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *strings = NULL;
    PyObject *layouts = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyTuple_Type, &strings, &PyTuple_Type, &layouts))
        return NULL;
    tensor_arguments list;
    hansa_text *names = read_tensor_list(layouts, &list) ? read_texts(strings) : NULL;
    PyObject *result = NULL;
    if (names && !PyErr_Occurred()) {
        hansa_base *base = NULL;
        hansa_status status = hansa_base_from_tensors(names, list.tensors, list.count, NULL, &base);
        result = wrap(status, base);
    }
    PyMem_Free(names);
    free_tensor_list(&list);
    return result;
}

PyMethodDef base_methods[] = {
    {"base_from_models", base_from_models, METH_VARARGS, NULL},
    {"base_from_path", base_from_path, METH_VARARGS, NULL},
    {"base_from_tensors", base_from_tensors, METH_VARARGS, NULL},
    {"base_to_link", base_to_link, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
