/* Saving tensors to a path. */
#include "native.h"

typedef struct save_job {
    path_arguments how;
    const char *path;
    const char **superseded; /* ends in NULL */
    int compresses;
    hansa_compress_options options;
} save_job;

static void pass_warning(void *user, const char *message) {
    const save_job *job = user;
    job->how.options.warning(job->how.options.user, &(hansa_path_warning){job->path, message});
}

static hansa_status save(const save_job *job, const hansa_model_content *content) {
    hansa_output *output = NULL;
    hansa_status status = hansa_output_open(job->path, job->options.base, &job->how.options, &output);
    for (const char **path = job->superseded; status == HANSA_OK && *path; path++)
        status = hansa_output_supersede(output, *path);
    if (status == HANSA_OK)
        status = job->compresses ? hansa_model_save(NULL, content, hansa_output_sink(output), &job->options)
                                 : hansa_model_save_plain(NULL, content, hansa_output_sink(output));
    if (status == HANSA_OK)
        status = hansa_output_commit(output);
    hansa_output_close(output);
    return status;
}

/* (options, path, (the names, then the metadata's keys, then its values), layouts, has metadata, compresses,
 * best, base, (paths to delete afterwards)) */
static PyObject *model_save(PyObject *module, PyObject *arguments) {
    (void)module;
    save_job job = {.options = {.struct_size = sizeof job.options, .warning = pass_warning, .user = &job}};
    PyObject *strings = NULL;
    PyObject *layouts = NULL;
    PyObject *superseded = NULL;
    int has_metadata = 0;
    int best = 0;
    if (!PyArg_ParseTuple(arguments, "O&yO!O!pppO&O!", read_path_arguments, &job.how, &job.path,
                          &PyTuple_Type, &strings, &PyTuple_Type, &layouts, &has_metadata, &job.compresses,
                          &best, read_base, &job.options.base, &PyTuple_Type, &superseded))
        return NULL;
    job.options.flags = best ? HANSA_COMPRESS_BEST : 0;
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
