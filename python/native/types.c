/* Types, their sets and promotion, and formats. */
#include "native.h"

/* A name or a number -> the fields of a DType, or None for a number that is no type. */
static PyObject *find_dtype(PyObject *module, PyObject *key) {
    (void)module;
    hansa_dtype dtype = HANSA_UNDEFINED;
    if (PyUnicode_Check(key)) {
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        if (name && hansa_dtype_from_name(name, &dtype) != HANSA_OK)
            return raise_last_error(HANSA_ERROR_INVALID_ARGUMENT);
    } else {
        dtype = (hansa_dtype)PyLong_AsLong(key);
    }
    if (PyErr_Occurred())
        return NULL;
    if (!hansa_dtype_name(dtype))
        return Py_NewRef(Py_None);
    return Py_BuildValue("siizsi", hansa_dtype_name(dtype), (int)dtype, hansa_dtype_bits(dtype),
                         hansa_dtype_cann_name(dtype), hansa_dtype_serial_name(dtype),
                         hansa_dtype_size_code(dtype));
}

static PyObject *dtype_nbytes(PyObject *module, PyObject *arguments) {
    (void)module;
    int dtype = 0;
    long long count = 0;
    int64_t nbytes = 0;
    if (!PyArg_ParseTuple(arguments, "iL", &dtype, &count))
        return NULL;
    hansa_status status = hansa_dtype_nbytes((hansa_dtype)dtype, count, &nbytes);
    return status == HANSA_OK ? PyLong_FromLongLong(nbytes) : raise_last_error(status);
}

static PyObject *promote(PyObject *module, PyObject *arguments) {
    (void)module;
    int a = 0;
    int b = 0;
    if (!PyArg_ParseTuple(arguments, "ii", &a, &b))
        return NULL;
    return PyLong_FromLong(hansa_promote((hansa_dtype)a, (hansa_dtype)b));
}

/* A number -> (name or None, mask) */
static PyObject *dtype_group(PyObject *module, PyObject *arguments) {
    (void)module;
    int group = 0;
    if (!PyArg_ParseTuple(arguments, "i", &group))
        return NULL;
    return Py_BuildValue("zK", hansa_dtype_group_name((hansa_dtype_group)group),
                         (unsigned long long)hansa_dtype_group_set((hansa_dtype_group)group).masks[0]);
}

static PyObject *find_format(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *name = NULL;
    hansa_format format = 0;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    hansa_status status = hansa_format_from_name(name, &format);
    return status == HANSA_OK ? PyLong_FromUnsignedLong(format) : raise_last_error(status);
}

static PyObject *make_format(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned primary = 0;
    unsigned sub_format = 0;
    unsigned c0_field = 0;
    if (!PyArg_ParseTuple(arguments, "III", &primary, &sub_format, &c0_field))
        return NULL;
    return PyLong_FromUnsignedLong(hansa_format_make(primary, sub_format, c0_field));
}

/* A value -> the fields of a Format */
static PyObject *describe_format(PyObject *module, PyObject *arguments) {
    (void)module;
    static const char *const kinds[] = {NULL, "plain", "tiled", "tiled-inferred", "name-only", "marker"};
    unsigned format = 0;
    char serial_name[HANSA_FORMAT_SERIAL_NAME_SIZE];
    if (!PyArg_ParseTuple(arguments, "I", &format))
        return NULL;
    return Py_BuildValue("IzzssIIIi", format, hansa_format_name(format), kinds[hansa_format_get_kind(format)],
                         hansa_format_cann_name(format), hansa_format_serial_name(format, serial_name),
                         hansa_format_primary(format), hansa_format_sub_format(format),
                         hansa_format_c0_field(format), hansa_format_c0(format));
}

PyMethodDef type_methods[] = {
    {"describe_format", describe_format, METH_VARARGS, NULL},
    {"dtype_group", dtype_group, METH_VARARGS, NULL},
    {"dtype_nbytes", dtype_nbytes, METH_VARARGS, NULL},
    {"find_dtype", find_dtype, METH_O, NULL},
    {"find_format", find_format, METH_VARARGS, NULL},
    {"make_format", make_format, METH_VARARGS, NULL},
    {"promote", promote, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
