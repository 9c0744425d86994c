/* Opening, reading and saving models. An open model is a capsule, which closes it when the last user lets go.
 */
#include "native.h"

#include <unistd.h>

static const char capsule_name[] = "hansa.model";

typedef struct open_model {
    int fd;
    hansa_source *source;
    hansa_model *model;
} open_model;

static void close_model(open_model *opened) {
    hansa_model_close(opened->model);
    hansa_source_close(opened->source);
    close(opened->fd);
    PyMem_Free(opened);
}

static void destroy_capsule(PyObject *capsule) {
    close_model(PyCapsule_GetPointer(capsule, capsule_name));
}

int read_model(PyObject *capsule, void *result) {
    const open_model *opened = PyCapsule_GetPointer(capsule, capsule_name);
    *(hansa_model **)result = opened ? opened->model : NULL;
    return opened != NULL;
}

/* Takes the descriptor over. */
static PyObject *model_open(PyObject *module, PyObject *arguments) {
    (void)module;
    int fd = 0;
    if (!PyArg_ParseTuple(arguments, "i", &fd))
        return NULL;
    open_model *opened = PyMem_Malloc(sizeof *opened);
    if (!opened) {
        close(fd);
        return PyErr_NoMemory();
    }
    *opened = (open_model){.fd = fd};
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_source_from_fd(fd, &opened->source);
    if (status == HANSA_OK)
        status = hansa_model_open(NULL, opened->source, &opened->model);
    PyEval_RestoreThread(thread);
    PyObject *capsule =
        status == HANSA_OK ? PyCapsule_New(opened, capsule_name, destroy_capsule) : raise_last_error(status);
    if (!capsule)
        close_model(opened);
    return capsule;
}

static PyObject *model_set_base(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_model *model = NULL;
    const hansa_base *base = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", read_model, &model, read_base, &base))
        return NULL;
    return none_or_error(hansa_model_set_base(model, base));
}

/* (format, size, is a delta, metadata, other members, [(name, type, the file's name for it, shape, offset,
 * size)]) */
static PyObject *model_describe(PyObject *module, PyObject *capsule) {
    (void)module;
    hansa_model *model = NULL;
    if (!read_model(capsule, &model))
        return NULL;
    const hansa_model_info *info = hansa_model_get_info(model);
    PyObject *entries = PyList_New((Py_ssize_t)info->tensor_count);
    for (size_t i = 0; entries && i < info->tensor_count; i++) {
        const hansa_model_entry *entry = hansa_model_get_entry(model, i);
        const char *spelling = hansa_dtype_safetensors_name(entry->dtype);
        PyObject *fields = Py_BuildValue("s#isNKK", entry->name, (Py_ssize_t)entry->name_size,
                                         (int)entry->dtype, spelling ? spelling : entry->dtype_name,
                                         tuple_of_lengths(entry->shape, entry->rank),
                                         (unsigned long long)entry->offset, (unsigned long long)entry->size);
        if (!fields || PyList_SetItem(entries, (Py_ssize_t)i, fields) != 0)
            Py_CLEAR(entries);
    }
    return Py_BuildValue("sKNy#nN", info->format, (unsigned long long)info->size,
                         PyBool_FromLong(info->needed_base != NULL), info->metadata,
                         (Py_ssize_t)info->metadata_size, (Py_ssize_t)info->other_member_count, entries);
}

/* (model, the entry's number, ((start, count, step), ...), out) */
static PyObject *model_read(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_model *model = NULL;
    Py_ssize_t number = 0;
    PyObject *triples = NULL;
    tensor_argument out;
    if (!PyArg_ParseTuple(arguments, "O&nO!O&", read_model, &model, &number, &PyTuple_Type, &triples,
                          read_tensor, &out))
        return NULL;
    hansa_range ranges[HANSA_MAX_RANK];
    int32_t count = (int32_t)PyTuple_Size(triples);
    for (int32_t i = 0; i < count && i < HANSA_MAX_RANK; i++) {
        long long fields[3] = {0};
        if (!PyArg_ParseTuple(PyTuple_GetItem(triples, i), "LLL", &fields[0], &fields[1], &fields[2]))
            return NULL;
        ranges[i] = (hansa_range){fields[0], fields[1], fields[2]};
    }
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_model_read(NULL, model, hansa_model_get_entry(model, (size_t)number), ranges,
                                           count, &out.tensor, NULL);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

/* (model, the first entry's number, outs for it and those that follow), and a stream if those are on a GPU */
static PyObject *model_read_many(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_model *model = NULL;
    Py_ssize_t first = 0;
    PyObject *layouts = NULL;
    void *stream = NULL;
    bool is_on_gpu = PyTuple_Size(arguments) > 3;
    if (!PyArg_ParseTuple(arguments, "O&nO!|O&", read_model, &model, &first, &PyTuple_Type, &layouts,
                          read_address, &stream))
        return NULL;
    tensor_arguments outs;
    PyObject *result = NULL;
    if (read_tensor_list(layouts, &outs)) {
        const hansa_model_entry **entries = PyMem_Calloc(outs.count, sizeof(hansa_model_entry *));
        for (size_t i = 0; entries && i < outs.count; i++) {
            entries[i] = hansa_model_get_entry(model, (size_t)first + i);
            outs.arguments[i].tensor.device = is_on_gpu ? HANSA_DEVICE_CUDA : HANSA_DEVICE_CPU;
        }
        PyThreadState *thread = PyEval_SaveThread();
        hansa_status status =
            is_on_gpu ? hansa_cuda_model_read_many(NULL, model, entries, outs.tensors, outs.count, stream)
                      : hansa_model_read_many(NULL, model, entries, outs.tensors, outs.count, NULL);
        PyEval_RestoreThread(thread);
        result = entries ? none_or_error(status) : PyErr_NoMemory();
        PyMem_Free(entries);
    }
    free_tensor_list(&outs);
    return result;
}

static PyObject *model_read_bytes(PyObject *module, PyObject *arguments) {
    (void)module;
    hansa_model *model = NULL;
    unsigned long long offset = 0;
    tensor_argument out;
    if (!PyArg_ParseTuple(arguments, "O&KO&", read_model, &model, &offset, read_tensor, &out))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_model_read_bytes(NULL, model, offset, out.tensor.data, out.tensor.size);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

enum { WARNING_CAPACITY = 256 };

static void keep_warning(void *text, const char *message) {
    snprintf(text, WARNING_CAPACITY, "%s", message);
}

/* Returns a warning, or "". Takes (descriptor, (the names, then the metadata's keys, then its values),
 * layouts, has metadata, compresses, best, base) */
static PyObject *model_save(PyObject *module, PyObject *arguments) {
    (void)module;
    int fd = 0;
    PyObject *strings = NULL;
    PyObject *layouts = NULL;
    int has_metadata = 0;
    int compresses = 0;
    int best = 0;
    hansa_compress_options options = HANSA_COMPRESS_OPTIONS_INIT;
    if (!PyArg_ParseTuple(arguments, "iO!O!pppO&", &fd, &PyTuple_Type, &strings, &PyTuple_Type, &layouts,
                          &has_metadata, &compresses, &best, read_base, &options.base))
        return NULL;
    char warning[WARNING_CAPACITY] = "";
    options.flags = best ? HANSA_COMPRESS_BEST : 0;
    options.warning = keep_warning;
    options.user = warning;
    tensor_arguments list;
    hansa_text *texts = read_tensor_list(layouts, &list) ? read_texts(strings) : NULL;
    PyObject *result = NULL;
    if (texts && !PyErr_Occurred()) {
        size_t pairs = ((size_t)PyTuple_Size(strings) - list.count) / 2;
        hansa_model_content content = {sizeof content,
                                       texts,
                                       list.tensors,
                                       list.count,
                                       has_metadata ? texts + list.count : NULL,
                                       texts + list.count + pairs,
                                       pairs};
        hansa_sink *sink = NULL;
        PyThreadState *thread = PyEval_SaveThread();
        hansa_status status = hansa_sink_from_fd(fd, &sink);
        if (status == HANSA_OK)
            status = compresses ? hansa_model_save(NULL, &content, sink, &options)
                                : hansa_model_save_plain(NULL, &content, sink);
        hansa_sink_close(sink);
        PyEval_RestoreThread(thread);
        result = status == HANSA_OK ? PyUnicode_FromString(warning) : raise_last_error(status);
    }
    PyMem_Free(texts);
    free_tensor_list(&list);
    return result;
}

PyMethodDef model_methods[] = {
    {"model_describe", model_describe, METH_O, NULL},
    {"model_open", model_open, METH_VARARGS, NULL},
    {"model_read", model_read, METH_VARARGS, NULL},
    {"model_read_bytes", model_read_bytes, METH_VARARGS, NULL},
    {"model_read_many", model_read_many, METH_VARARGS, NULL},
    {"model_set_base", model_set_base, METH_VARARGS, NULL},
    {"model_save", model_save, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
