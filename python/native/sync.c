/* Weight updates. A sender and a message are capsules; the Python layer keeps a message's bytes alive. */
#include "native.h"

static const char sender_name[] = "hansa.sync.sender";
static const char message_name[] = "hansa.sync.message";

static void destroy_sender(PyObject *capsule) {
    hansa_sync_sender_destroy(PyCapsule_GetPointer(capsule, sender_name));
}

static void close_message(PyObject *capsule) {
    hansa_sync_close(PyCapsule_GetPointer(capsule, message_name));
}

static int read_sender(PyObject *capsule, void *result) {
    return (*(hansa_sync_sender **)result = PyCapsule_GetPointer(capsule, sender_name)) != NULL;
}

static int read_message(PyObject *capsule, void *result) {
    return (*(hansa_sync_message **)result = PyCapsule_GetPointer(capsule, message_name)) != NULL;
}

/* A position is a buffer, which the library moves on itself: no Ctrl-C can then come between the weights and
 * their version. */
static int read_position(PyObject *array, void *result) {
    *(hansa_sync_position **)result = (hansa_sync_position *)PyByteArray_AsString(array);
    return 1;
}

static PyObject *position_as_bytes(hansa_sync_position position) {
    return PyBytes_FromStringAndSize((const char *)&position, sizeof position);
}

/* (version, dtype, relative) */
static PyObject *sync_create(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long version = 0;
    int dtype = 0;
    int relative = 0;
    if (!PyArg_ParseTuple(arguments, "Kip", &version, &dtype, &relative))
        return NULL;
    hansa_sync_options options = {sizeof options, version, (hansa_dtype)dtype,
                                  relative ? HANSA_SYNC_RELATIVE : 0};
    hansa_sync_sender *sender = NULL;
    hansa_status status = hansa_sync_sender_create(NULL, &options, &sender);
    PyObject *capsule =
        status == HANSA_OK ? PyCapsule_New(sender, sender_name, destroy_sender) : raise_last_error(status);
    if (!capsule)
        hansa_sync_sender_destroy(sender);
    return capsule;
}

/* (sender, names, layouts) */
static PyObject *sync_add(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_sync_sender *sender = NULL;
    PyObject *names = NULL;
    PyObject *layouts = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O!O!", read_sender, &sender, &PyTuple_Type, &names, &PyTuple_Type,
                          &layouts))
        return NULL;
    tensor_arguments list;
    hansa_text *texts = read_tensor_list(layouts, &list) ? read_texts(names) : NULL;
    PyObject *result = NULL;
    if (texts) {
        PyThreadState *thread = PyEval_SaveThread();
        hansa_status status = hansa_sync_add(sender, texts, list.tensors, list.count);
        PyEval_RestoreThread(thread);
        result = none_or_error(status);
    }
    PyMem_Free(texts);
    free_tensor_list(&list);
    return result;
}

static PyObject *sync_start(PyObject *module, PyObject *capsule) {
    (void)module;
    hansa_sync_sender *sender = NULL;
    return read_sender(capsule, &sender) ? none_or_error(hansa_sync_start(sender)) : NULL;
}

static PyObject *sync_abandon(PyObject *module, PyObject *capsule) {
    (void)module;
    hansa_sync_sender *sender = NULL;
    if (!read_sender(capsule, &sender))
        return NULL;
    hansa_sync_abandon(sender);
    return Py_NewRef(Py_None);
}

static PyObject *sync_position(PyObject *module, PyObject *capsule) {
    (void)module;
    hansa_sync_sender *sender = NULL;
    return read_sender(capsule, &sender) ? position_as_bytes(hansa_sync_sender_position(sender)) : NULL;
}

/* (sender, is a snapshot, partial) */
static PyObject *sync_make(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_sync_sender *sender = NULL;
    int is_snapshot = 0;
    int partial = 0;
    if (!PyArg_ParseTuple(arguments, "O&pp", read_sender, &sender, &is_snapshot, &partial))
        return NULL;
    size_t size = 0;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = is_snapshot ? hansa_sync_make_snapshot(sender, &size)
                                      : hansa_sync_make_update(sender, partial, &size);
    PyEval_RestoreThread(thread);
    if (status != HANSA_OK)
        return raise_last_error(status);
    /* After Ctrl-C the caller would never get the update, so the sender must not move on. */
    if (PyErr_CheckSignals() != 0) {
        hansa_sync_abandon(sender);
        return NULL;
    }
    PyObject *message = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (!message) {
        PyErr_Clear();
        hansa_sync_abandon(sender);
        return raise_error(HANSA_ERROR_OUT_OF_MEMORY, "out of memory for the update");
    }
    char *out = PyBytes_AsString(message);
    thread = PyEval_SaveThread();
    prefer_huge_pages(out, size);
    status = hansa_sync_take(sender, out, size);
    PyEval_RestoreThread(thread);
    if (status == HANSA_OK)
        return message;
    Py_DECREF(message);
    return raise_last_error(status);
}

/* (address, size) -> (message, its position, checksum before, is a snapshot, is relative, tensor count) */
static PyObject *sync_open(PyObject *module, PyObject *arguments) {
    (void)module;
    void *data = NULL;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(arguments, "O&n", read_address, &data, &size))
        return NULL;
    hansa_sync_message *message = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_sync_open(data, (size_t)size, &message);
    PyEval_RestoreThread(thread);
    PyObject *capsule =
        status == HANSA_OK ? PyCapsule_New(message, message_name, close_message) : raise_last_error(status);
    if (!capsule) {
        hansa_sync_close(message);
        return NULL;
    }
    const hansa_sync_info *info = hansa_sync_describe(message);
    return Py_BuildValue("NNKNNn", capsule, position_as_bytes(info->after),
                         (unsigned long long)info->checksum_before, PyBool_FromLong(info->is_snapshot),
                         PyBool_FromLong(info->is_relative), (Py_ssize_t)info->tensor_count);
}

/* (message, index) -> (name, dtype, shape, changes) */
static PyObject *sync_tensor(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_sync_message *message = NULL;
    Py_ssize_t index = 0;
    if (!PyArg_ParseTuple(arguments, "O&n", read_message, &message, &index))
        return NULL;
    const hansa_sync_tensor *tensor = hansa_sync_tensor_at(message, (size_t)index);
    if (!tensor)
        return raise_error(HANSA_ERROR_INVALID_ARGUMENT, "the update has no such tensor");
    return Py_BuildValue("y#iNL", tensor->name.data, (Py_ssize_t)tensor->name.size, (int)tensor->dtype,
                         tuple_of_lengths(tensor->shape, tensor->rank), (long long)tensor->changes);
}

/* (message, index, address of the places, address of the values, capacity) */
static PyObject *sync_read_changes(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_sync_message *message = NULL;
    Py_ssize_t index = 0;
    Py_ssize_t capacity = 0;
    void *places = NULL;
    void *values = NULL;
    if (!PyArg_ParseTuple(arguments, "O&nO&O&n", read_message, &message, &index, read_address, &places,
                          read_address, &values, &capacity))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status =
        hansa_sync_read_changes(NULL, message, (size_t)index, places, values, (size_t)capacity);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

/* (message, position) */
static PyObject *sync_is_due(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_sync_message *message = NULL;
    hansa_sync_position *position = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", read_message, &message, read_position, &position))
        return NULL;
    bool is_due = false;
    hansa_status status = hansa_sync_check_order(message, position, &is_due);
    return status == HANSA_OK ? PyBool_FromLong(is_due) : raise_last_error(status);
}

/* (message, position, names, layouts) */
static PyObject *sync_apply(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_sync_message *message = NULL;
    hansa_sync_position *position = NULL;
    PyObject *names = NULL;
    PyObject *layouts = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&O!O!", read_message, &message, read_position, &position,
                          &PyTuple_Type, &names, &PyTuple_Type, &layouts))
        return NULL;
    tensor_arguments list;
    hansa_text *texts = read_tensor_list(layouts, &list) ? read_texts(names) : NULL;
    PyObject *result = NULL;
    if (texts) {
        /* Other threads may look at the position meanwhile. */
        hansa_sync_position moved = *position;
        bool written = false;
        PyThreadState *thread = PyEval_SaveThread();
        hansa_status status =
            hansa_sync_apply(NULL, message, texts, list.tensors, list.count, &moved, &written);
        PyEval_RestoreThread(thread);
        *position = moved;
        result = status == HANSA_OK ? PyBool_FromLong(written) : raise_last_error(status);
    }
    PyMem_Free(texts);
    free_tensor_list(&list);
    return result;
}

PyMethodDef sync_methods[] = {
    {"sync_abandon", sync_abandon, METH_O, NULL},
    {"sync_add", sync_add, METH_VARARGS, NULL},
    {"sync_apply", sync_apply, METH_VARARGS, NULL},
    {"sync_create", sync_create, METH_VARARGS, NULL},
    {"sync_is_due", sync_is_due, METH_VARARGS, NULL},
    {"sync_make", sync_make, METH_VARARGS, NULL},
    {"sync_open", sync_open, METH_VARARGS, NULL},
    {"sync_position", sync_position, METH_O, NULL},
    {"sync_read_changes", sync_read_changes, METH_VARARGS, NULL},
    {"sync_start", sync_start, METH_O, NULL},
    {"sync_tensor", sync_tensor, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
