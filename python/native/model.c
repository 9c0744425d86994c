/* Opening and reading models. An open model is a capsule, which closes it when the last user lets go.
 */
#include "native.h"

static const char capsule_name[] = "hansa.model";

typedef struct open_model {
    given_input from;
    hansa_model *model;
} open_model;

static void close_model(open_model *opened) {
    hansa_model_close(opened->model);
    close_input(&opened->from);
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

static PyObject *model_open(PyObject *module, PyObject *given) {
    (void)module;
    open_model *opened = PyMem_Calloc(1, sizeof *opened);
    if (!opened)
        return PyErr_NoMemory();
    if (!read_input(given, &opened->from)) {
        close_model(opened);
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = open_input(&opened->from);
    if (status == HANSA_OK)
        status = hansa_model_open(NULL, opened->from.source, &opened->model);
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
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_model_set_base(model, base);
    PyEval_RestoreThread(thread);
    return none_or_error(status);
}

/* Reading blocks gives their bytes. */
static PyObject *describe_entry(const hansa_model_entry *entry) {
    const char *spelling =
        hansa_dtype_safetensors_name(entry->has_recorded_type ? HANSA_UINT8 : entry->dtype);
    hansa_block_layout block = entry->blocks ? *entry->blocks : (hansa_block_layout){0};
    return Py_BuildValue(
        "NisNKKNN(II)", PyUnicode_DecodeUTF8(entry->name, (Py_ssize_t)entry->name_size, "replace"),
        (int)(entry->blocks ? HANSA_UINT8 : entry->dtype), spelling ? spelling : entry->dtype_name,
        tuple_of_lengths(entry->shape, entry->rank), (unsigned long long)entry->offset,
        (unsigned long long)entry->size, PyBool_FromLong(entry->strides || entry->is_varints),
        PyBool_FromLong(entry->is_big_endian), block.length, block.size);
}

/* (format, metadata, other members, why it lists nothing, size, whether it is a delta, [(name, type, the
 * file's name for it, shape, offset, size, may expand, is big-endian, (a block's length, its size))]) */
static PyObject *model_describe(PyObject *module, PyObject *capsule) {
    (void)module;
    hansa_model *model = NULL;
    if (!read_model(capsule, &model))
        return NULL;
    const hansa_model_info *info = hansa_model_get_info(model);
    PyObject *entries = PyList_New((Py_ssize_t)info->tensor_count);
    for (size_t i = 0; entries && i < info->tensor_count; i++) {
        PyObject *fields = describe_entry(hansa_model_get_entry(model, i));
        if (!fields || PyList_SetItem(entries, (Py_ssize_t)i, fields) != 0)
            Py_CLEAR(entries);
    }
    return Py_BuildValue("sy#nzKNN", info->format, info->metadata, (Py_ssize_t)info->metadata_size,
                         (Py_ssize_t)info->other_member_count, info->why_unlisted,
                         (unsigned long long)info->size + info->external_size,
                         PyBool_FromLong(info->needed_base != NULL), entries);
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

PyMethodDef model_methods[] = {
    {"model_describe", model_describe, METH_O, NULL},
    {"model_open", model_open, METH_O, NULL},
    {"model_read", model_read, METH_VARARGS, NULL},
    {"model_read_many", model_read_many, METH_VARARGS, NULL},
    {"model_set_base", model_set_base, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
