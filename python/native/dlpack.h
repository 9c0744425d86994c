/* Reading a DLPack capsule. */
#ifndef HANSA_PYTHON_NATIVE_DLPACK_H
#define HANSA_PYTHON_NATIVE_DLPACK_H

#include <Python.h>

/* capsule -> (address, device, (type code, bits, lanes), shape, strides or None, flags).
 * The capsule is not consumed, so the memory lives as long as it does. */
PyObject *describe_dlpack(PyObject *module, PyObject *capsule);

PyObject *tuple_of_lengths(const int64_t *values, int count);

#endif
