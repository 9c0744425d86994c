/* Where a file is written. */
#include "native.h"

static void pass_warning(void *user, const char *message) {
    const destination *to = user;
    to->how.options.warning(to->how.options.user, &(hansa_path_warning){to->path ? to->path : "", message});
}

static int pass_write(void *target, const void *data, size_t size) {
    return call_for_errno(target, "note_write", "(y#)", data, (Py_ssize_t)size);
}

int read_destination(PyObject *fields, void *result) {
    destination *to = result;
    *to = (destination){.options = {.struct_size = sizeof to->options, .warning = pass_warning, .user = to}};
    int best = 0;
    if (!PyArg_ParseTuple(fields, "O&OpO&", read_path_arguments, &to->how, &to->given, &best, read_base,
                          &to->options.base))
        return 0;
    to->options.flags = best ? HANSA_COMPRESS_BEST : 0;
    to->path = PyBytes_Check(to->given) ? PyBytes_AsString(to->given) : NULL;
    return 1;
}

hansa_status open_destination(destination *to) {
    if (!to->path)
        return hansa_sink_from_write(pass_write, to->given, &to->sink);
    hansa_status status = hansa_output_open(to->path, to->options.base, &to->how.options, &to->output);
    to->sink = hansa_output_sink(to->output);
    return status;
}

hansa_status commit_destination(destination *to) {
    return to->path ? hansa_output_commit(to->output) : HANSA_OK;
}

void close_destination(destination *to) {
    if (to->path)
        hansa_output_close(to->output);
    else
        hansa_sink_close(to->sink);
}
