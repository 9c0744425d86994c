/* Packed weights. Each is a capsule. */
#include "native.h"

static const char capsule_name[] = "hansa.packed";

static void destroy_capsule(PyObject *capsule) {
    hansa_packed_destroy(PyCapsule_GetPointer(capsule, capsule_name));
}

static int read_packed(PyObject *capsule, void *result) {
    *(const hansa_packed **)result = PyCapsule_GetPointer(capsule, capsule_name);
    return *(const hansa_packed **)result != NULL;
}

/* The call that GCC makes for `#pragma omp parallel`. LLVM's and Intel's runtimes have it too. */
typedef void openmp_parallel(void (*task)(void *), void *argument, unsigned threads, unsigned flags);

/* The threads of one call: an OpenMP team, or with no `parallel` Hansa's own. */
typedef struct call_threads {
    openmp_parallel *parallel;
    unsigned team_size;
    hansa_context *context;
    PyThreadState *python;
} call_threads;

/* An "O&" converter from (the address of GOMP_parallel or 0, the team's size). */
static int read_threads(PyObject *fields, void *result) {
    call_threads *threads = result;
    unsigned long long address = 0;
    *threads = (call_threads){0};
    if (!PyArg_ParseTuple(fields, "KI", &address, &threads->team_size))
        return 0;
    threads->parallel = (openmp_parallel *)(uintptr_t)address;
    return 1;
}

/* Always the whole team, because libgomp ends the threads that a smaller one leaves out. */
static void lend_team(void *user, void (*task)(void *), void *argument) {
    const call_threads *threads = user;
    threads->parallel(task, argument, threads->team_size, 0);
}

/* Lets go of the GIL. Call end_call() whatever the result. */
static hansa_status begin_call(call_threads *threads) {
    threads->python = PyEval_SaveThread();
    if (!threads->parallel)
        return HANSA_OK;
    int most = hansa_get_num_threads(NULL);
    return hansa_context_create_with_lender(most < (int)threads->team_size ? most : (int)threads->team_size,
                                            lend_team, threads, &threads->context);
}

static PyObject *end_call(call_threads *threads, hansa_status status) {
    hansa_context_destroy(threads->context);
    PyEval_RestoreThread(threads->python);
    return none_or_error(status);
}

static PyObject *pack(PyObject *module, PyObject *arguments) {
    (void)module;
    tensor_argument weight;
    if (!PyArg_ParseTuple(arguments, "O&", read_tensor, &weight))
        return NULL;
    hansa_packed *packed = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hansa_status status = hansa_pack(NULL, &weight.tensor, &packed);
    PyEval_RestoreThread(thread);
    PyObject *capsule =
        status == HANSA_OK ? PyCapsule_New(packed, capsule_name, destroy_capsule) : raise_last_error(status);
    if (capsule)
        return Py_BuildValue("Nn", capsule, (Py_ssize_t)hansa_packed_nbytes(packed));
    hansa_packed_destroy(packed);
    return NULL;
}

static int read_optional_tensor(PyObject *layout, void *result) {
    ((tensor_argument *)result)->tensor.struct_size = 0;
    return layout == Py_None || read_tensor(layout, result);
}

static const hansa_tensor *if_given(const tensor_argument *argument) {
    return argument->tensor.struct_size ? &argument->tensor : NULL;
}

static PyObject *unpack(PyObject *module, PyObject *arguments) {
    (void)module;
    const hansa_packed *packed = NULL;
    tensor_argument indexes;
    tensor_argument dst;
    call_threads threads;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", read_packed, &packed, read_optional_tensor, &indexes,
                          read_tensor, &dst, read_threads, &threads))
        return NULL;
    hansa_status status = begin_call(&threads);
    if (status == HANSA_OK)
        status = if_given(&indexes) ? hansa_unpack_rows(threads.context, packed, &indexes.tensor, &dst.tensor)
                                    : hansa_unpack(threads.context, packed, &dst.tensor);
    return end_call(&threads, status);
}

static PyObject *linear(PyObject *module, PyObject *arguments) {
    (void)module;
    const hansa_packed *packed = NULL;
    tensor_argument x;
    tensor_argument bias;
    tensor_argument dst;
    call_threads threads;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&O&", read_tensor, &x, read_packed, &packed,
                          read_optional_tensor, &bias, read_tensor, &dst, read_threads, &threads))
        return NULL;
    hansa_status status = begin_call(&threads);
    if (status == HANSA_OK)
        status = hansa_linear(threads.context, &x.tensor, packed, if_given(&bias), &dst.tensor);
    return end_call(&threads, status);
}

PyMethodDef packed_methods[] = {
    {"linear", linear, METH_VARARGS, NULL},
    {"pack", pack, METH_VARARGS, NULL},
    {"unpack", unpack, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
