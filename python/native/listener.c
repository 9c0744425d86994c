/* The options of calls that take paths, whose callbacks go to a hansa._calls.Call. */
#include "native.h"

#include "system.h"

static const char cancel_name[] = "hansa.cancel";

static void close_cancel(PyObject *capsule) {
    hansa_cancel_close(PyCapsule_GetPointer(capsule, cancel_name));
}

static PyObject *cancel_create(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    hansa_cancel *cancel = NULL;
    hansa_status status = hansa_cancel_create(&cancel);
    PyObject *capsule =
        status == HANSA_OK ? PyCapsule_New(cancel, cancel_name, close_cancel) : raise_last_error(status);
    if (!capsule)
        hansa_cancel_close(cancel);
    return capsule;
}

static PyObject *cancel_request(PyObject *module, PyObject *capsule) {
    (void)module;
    hansa_cancel *cancel = PyCapsule_GetPointer(capsule, cancel_name);
    if (!cancel)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_cancel_request(cancel);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

/* Ends a callback. The listener's methods keep their own exceptions, so only memory can have run out. */
static bool leave_python(PyObject *result, PyGILState_STATE state) {
    bool is_true = result == Py_True;
    if (!result)
        PyErr_WriteUnraisable(NULL);
    Py_XDECREF(result);
    PyGILState_Release(state);
    return is_true;
}

int call_for_errno(PyObject *object, const char *method, const char *format, ...) {
    PyGILState_STATE state = PyGILState_Ensure();
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *function = arguments ? PyObject_GetAttrString(object, method) : NULL;
    PyObject *result = function ? PyObject_CallObject(function, arguments) : NULL;
    int error = result ? (int)PyLong_AsLong(result) : ENOMEM;
    Py_XDECREF(function);
    Py_XDECREF(arguments);
    leave_python(result, state);
    return error;
}

/* Taking the GIL for each chunk would make the work wait for every busy thread of the program. */
static bool pass_progress(void *user, const hansa_progress *progress) {
    enum { CALLS_PER_SECOND = 20 };
    path_arguments *own = user;
    double now = steady_seconds();
    bool has_just_finished = progress->read == progress->total && own->last_read != progress->read;
    if (now < own->next_call && !has_just_finished)
        return true;
    own->next_call = progress->read ? now + 1.0 / CALLS_PER_SECOND : 0;
    own->last_read = progress->read;
    PyGILState_STATE state = PyGILState_Ensure();
    return leave_python(PyObject_CallMethod(own->listener, "note_progress", "KK",
                                            (unsigned long long)progress->read,
                                            (unsigned long long)progress->total),
                        state);
}

static void pass_warning(void *user, const hansa_path_warning *warning) {
    PyGILState_STATE state = PyGILState_Ensure();
    leave_python(PyObject_CallMethod(((path_arguments *)user)->listener, "note_warning", "yy", warning->path,
                                     warning->message),
                 state);
}

static void pass_result(void *user, const hansa_path_result *result) {
    PyGILState_STATE state = PyGILState_Ensure();
    leave_python(PyObject_CallMethod(((path_arguments *)user)->listener, "note_output", "y", result->output),
                 state);
}

static const char *name_option(const char *option) {
    static const char *const names[][2] = {{"force", "force=True"},
                                           {"output", "dst"},
                                           {"remove", "remove=True"},
                                           {"base", "base="},
                                           {"earlier_bases", "in base=[delta, its_base]"},
                                           {"raw", "raw=True"},
                                           {"best", "best=True"},
                                           {"to", "to="},
                                           {"scale", "scale="},
                                           {"rule", "rule="},
                                           {"saturate", "saturate=True"},
                                           {"keep", "keep="},
                                           {"as_stored", "as_stored=True"},
                                           {"ignore_loader", "ignore_loader=True"}};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
        if (strcmp(option, names[i][0]) == 0)
            return names[i][1];
    return NULL;
}

int read_optional_text(PyObject *text, void *result) {
    return (*(const char **)result = text == Py_None ? NULL : PyBytes_AsString(text)) || text == Py_None;
}

static bool read_bases(PyObject *bases, path_arguments *own) {
    Py_ssize_t count = PyTuple_Size(bases);
    if (count > HANSA_LONGEST_CHAIN) {
        raise_error(HANSA_ERROR_LIMIT, "too many bases are named for one chain");
        return false;
    }
    for (Py_ssize_t i = 0; i < count; i++)
        if (!(own->bases[i] = PyBytes_AsString(PyTuple_GetItem(bases, i))))
            return false;
    own->options.base = own->bases[0];
    own->options.earlier_bases = own->bases + 1;
    own->options.earlier_base_count = count ? (size_t)count - 1 : 0;
    return true;
}

int read_path_arguments(PyObject *fields, void *result) {
    path_arguments *own = result;
    *own = (path_arguments){.options = {.struct_size = sizeof own->options,
                                        .warning = pass_warning,
                                        .result = pass_result,
                                        .name_option = name_option,
                                        .user = own}};
    unsigned long long flags = 0;
    PyObject *bases = NULL;
    PyObject *cancel = NULL;
    int wants_progress = 0;
    if (!PyArg_ParseTuple(fields, "KO!OpO", &flags, &PyTuple_Type, &bases, &cancel, &wants_progress,
                          &own->listener) ||
        !read_bases(bases, own))
        return 0;
    own->options.flags = flags;
    own->options.progress = wants_progress ? pass_progress : NULL;
    return (own->options.cancel = PyCapsule_GetPointer(cancel, cancel_name)) != NULL;
}

PyMethodDef listener_methods[] = {
    {"cancel_create", cancel_create, METH_NOARGS, NULL},
    {"cancel_request", cancel_request, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
