/* Reading a DLPack capsule. */
#include "native.h"

/* The layouts that the DLPack standard fixes for major version 1. */
typedef struct exchanged_tensor {
    char *data;
    int32_t device_type;
    int32_t device_number;
    int32_t rank;
    uint8_t type_code;
    uint8_t bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides;
    uint64_t byte_offset;
} exchanged_tensor;

typedef struct versioned_tensor {
    uint32_t major;
    uint32_t minor;
    void *owner;
    void (*deleter)(struct versioned_tensor *);
    uint64_t flags;
    exchanged_tensor tensor;
} versioned_tensor;

static PyObject *describe(const exchanged_tensor *tensor, uint64_t flags) {
    unsigned long long address = (uintptr_t)tensor->data + tensor->byte_offset;
    return Py_BuildValue("Ki(iii)NNK", address, tensor->device_type, tensor->type_code, tensor->bits,
                         tensor->lanes, tuple_of_lengths(tensor->shape, tensor->rank),
                         tensor->strides ? tuple_of_lengths(tensor->strides, tensor->rank)
                                         : Py_NewRef(Py_None),
                         (unsigned long long)flags);
}

/* capsule -> (address, device, (type code, bits, lanes), shape, strides or None, flags).
 * The capsule is not consumed, so the memory lives as long as it does. */
static PyObject *describe_dlpack(PyObject *module, PyObject *capsule) {
    (void)module;
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return describe(PyCapsule_GetPointer(capsule, "dltensor"), 0);
    const versioned_tensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!versioned)
        return NULL;
    if (versioned->major != 1)
        return PyErr_Format(PyExc_BufferError, "DLPack version %u is not supported", versioned->major);
    return describe(&versioned->tensor, versioned->flags);
}

PyMethodDef dlpack_methods[] = {{"describe_dlpack", describe_dlpack, METH_O, NULL}, {NULL, NULL, 0, NULL}};
