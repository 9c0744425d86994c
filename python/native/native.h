/* What the extension's files share. */
#ifndef HANSA_PYTHON_NATIVE_NATIVE_H
#define HANSA_PYTHON_NATIVE_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <hansa.h>

extern PyMethodDef archive_methods[];
extern PyMethodDef base_methods[];
extern PyMethodDef cuda_methods[];
extern PyMethodDef dlpack_methods[];
extern PyMethodDef hans_methods[];
extern PyMethodDef listener_methods[];
extern PyMethodDef model_methods[];
extern PyMethodDef numpy_methods[];
extern PyMethodDef operator_methods[];
extern PyMethodDef packed_methods[];
extern PyMethodDef path_methods[];
extern PyMethodDef quantize_methods[];
extern PyMethodDef save_methods[];
extern PyMethodDef source_methods[];
extern PyMethodDef sync_methods[];
extern PyMethodDef type_methods[];
extern PyMethodDef writer_methods[];

/* Both return NULL. */
PyObject *raise_error(hansa_status status, const char *message);
PyObject *raise_last_error(hansa_status status);

PyObject *none_or_error(hansa_status status);

typedef struct tensor_argument {
    hansa_tensor tensor;
    int64_t shape[HANSA_MAX_RANK];
    int64_t strides[HANSA_MAX_RANK];
} tensor_argument;

/* An "O&" converter from a hansa._layout.Layout to a tensor_argument. */
int read_tensor(PyObject *layout, void *result);

typedef struct tensor_arguments {
    size_t count;
    tensor_argument *arguments;
    const hansa_tensor **tensors;
} tensor_arguments;

/* Free the list whatever the result. */
bool read_tensor_list(PyObject *layouts, tensor_arguments *list);
void free_tensor_list(tensor_arguments *list);

/* From a tuple of bytes objects, which must outlive the result. */
hansa_text *read_texts(PyObject *tuple);

/* The same as strings, with a NULL after the last. */
const char **read_strings(PyObject *tuple);

/* An "O&" converter from bytes to a string, which is NULL for None. */
int read_optional_text(PyObject *text, void *result);

typedef struct path_arguments {
    hansa_path_options options;
    const char *bases[HANSA_LONGEST_CHAIN];
    PyObject *listener;
    double next_call; /* of its progress */
    uint64_t last_read;
} path_arguments;

/* An "O&" converter from (flags, (base, ...), cancel, wants progress, listener). */
int read_path_arguments(PyObject *fields, void *result);

/* An "O&" converter from a capsule to a hansa_base pointer, which is NULL for None. */
int read_base(PyObject *capsule, void *result);

/* "O&" converters from a number to a pointer, and from a capsule to a hansa_source pointer. */
int read_address(PyObject *number, void *result);
int read_source(PyObject *capsule, void *result);

/* An "O&" converter from a capsule to a hansa_model pointer. */
int read_model(PyObject *capsule, void *result);

/* Takes the GIL on any thread, and calls a method that returns 0 or an errno value, as this does. */
int call_for_errno(PyObject *object, const char *method, const char *format, ...);

/* What a model or an archive is read from: a path, or a source's capsule, which it keeps alive. */
typedef struct given_input {
    PyObject *given;
    const char *path;
    hansa_source *source;
} given_input;

/* An "O&" converter. Close the input once it has succeeded. */
int read_input(PyObject *given, void *result);

/* Needs no GIL. */
hansa_status open_input(given_input *from);
void close_input(given_input *from);

/* Where a file is written: a path, which gets it only when it is whole, or a hansa._targets.Target. */
typedef struct destination {
    path_arguments how;
    PyObject *given; /* borrowed */
    const char *path;
    hansa_compress_options options;
    hansa_output *output;
    hansa_sink *sink;
} destination;

/* An "O&" converter from (the call's options, path or target, best, base). The result must stay where it is.
 */
int read_destination(PyObject *fields, void *result);

/* These need no GIL. Close it whatever the result. */
hansa_status open_destination(destination *to);
hansa_status commit_destination(destination *to);
void close_destination(destination *to);

enum { HANS_OPERANDS = 5 };

typedef struct hans_call {
    bool encodes;
    tensor_argument operands[HANS_OPERANDS];
    hansa_hans_options options;
} hans_call;

/* An "O&" converter from a hansa._hans.HansCall. */
int read_hans_call(PyObject *fields, void *result);

PyObject *run_cast(const hansa_tensor *src, const hansa_tensor *dst, bool saturate);

void prefer_huge_pages(char *memory, size_t size);

PyObject *tuple_of_lengths(const int64_t *values, int count);

#endif
