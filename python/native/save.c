/* Saving tensors. */
#include "native.h"

typedef struct save_job {
    destination to;
    const char **superseded; /* ends in NULL */
    int compresses;
} save_job;

static hansa_status save(save_job *job, const hansa_model_content *content) {
    destination *to = &job->to;
    hansa_status status = open_destination(to);
    for (const char **path = job->superseded; status == HANSA_OK && *path; path++)
        status = hansa_output_supersede(to->output, *path);
    if (status == HANSA_OK)
        status = job->compresses ? hansa_model_save(NULL, content, to->sink, &to->options)
                                 : hansa_model_save_plain(NULL, content, to->sink);
    if (status == HANSA_OK)
        status = commit_destination(to);
    close_destination(to);
    return status;
}

/* (destination, (the names, then the metadata's keys, then its values), layouts, has metadata, compresses,
 * (paths to delete afterwards)) */
static PyObject *model_save(PyObject *module, PyObject *arguments) {
    (void)module;
    save_job job = {.superseded = NULL};
    PyObject *strings = NULL;
    PyObject *layouts = NULL;
    PyObject *superseded = NULL;
    int has_metadata = 0;
    if (!PyArg_ParseTuple(arguments, "O&O!O!ppO!", read_destination, &job.to, &PyTuple_Type, &strings,
                          &PyTuple_Type, &layouts, &has_metadata, &job.compresses, &PyTuple_Type,
                          &superseded))
        return NULL;
    tensor_arguments list;
    hansa_text *texts = read_tensor_list(layouts, &list) ? read_texts(strings) : NULL;
    job.superseded = texts && !PyErr_Occurred() ? read_strings(superseded) : NULL;
    PyObject *result = NULL;
    if (job.superseded) {
        size_t pairs = ((size_t)PyTuple_Size(strings) - list.count) / 2;
        hansa_model_content content = {sizeof content,
                                       texts,
                                       list.tensors,
                                       list.count,
                                       has_metadata ? texts + list.count : NULL,
                                       texts + list.count + pairs,
                                       pairs};
        PyThreadState *thread = PyEval_SaveThread();
        hansa_status status = save(&job, &content);
        PyEval_RestoreThread(thread);
        result = none_or_error(status);
    }
    PyMem_Free(job.superseded);
    PyMem_Free(texts);
    free_tensor_list(&list);
    return result;
}

PyMethodDef save_methods[] = {
    {"model_save", model_save, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
