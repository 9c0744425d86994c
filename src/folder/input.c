#include "folder/input.h"

#include "io/file.h"
#include "io/sink.h"

/* Opening a file again costs about as much as reading 16 KiB of it. */
enum { MOST_HELD_FILES = 32 };

enum { POURED_SIZE = 1 << 17 };

static hansa_status take_descriptor(int fd, input_file *input) {
    int error = hansa_os->describe_open(fd, &input->facts);
    if (error)
        return FAIL_IO_AT(input->path, "cannot open", error);
    return hansa_blame_path(hansa_source_from_fd(fd, &input->source), input->path);
}

static hansa_status set_place(const path_call *call, input_file *input) {
    return hansa_source_set_place(input->source, (file_place){input->path, call->named_folder.text, ""});
}

hansa_status hansa_input_open(const path_call *call, const char *path, input_file *input) {
    bool is_stream = hansa_names_stream(call, path);
    *input = (input_file){.path = is_stream ? INPUT_STREAM_NAME : path};
    if (is_stream && hansa_os->is_terminal(STANDARD_INPUT) && !call_has(call, HANSA_PATH_FORCE))
        return FAIL_FILE(input->path, EINVAL,
                         "this is a terminal, not a file; redirect it, or use %s to read it anyway",
                         hansa_option_name(call, "force"));
    if (is_stream)
        return take_descriptor(STANDARD_INPUT, input);
    int fd = NO_FILE;
    int error = hansa_os->open(path, OPEN_TO_READ, &fd);
    if (error)
        return FAIL_IO_AT(path, "cannot open", error);
    hansa_status status = take_descriptor(fd, input);
    if (status == HANSA_OK)
        hansa_source_adopt_file(input->source);
    else
        hansa_os->close(fd);
    input->is_named_file = input->facts.kind == IS_FILE;
    return status == HANSA_OK && input->is_named_file ? set_place(call, input) : status;
}

hansa_status hansa_input_open_among(const path_call *call, const char *path, const file_facts *facts,
                                    size_t number, input_file *input) {
    if (number < MOST_HELD_FILES)
        return hansa_input_open(call, path, input);
    *input = (input_file){.path = path, .is_named_file = true, .facts = *facts};
    TRY(hansa_source_on_demand(path, facts, &input->source));
    return set_place(call, input);
}

hansa_status hansa_open_if_archive(const path_call *call, const char *path, input_file *input,
                                   hansa_archive **archive) {
    *input = (input_file){.path = path, .is_named_file = true};
    hansa_status status = hansa_source_from_path(path, &input->source);
    if (status == HANSA_OK)
        status = set_place(call, input);
    if (status == HANSA_OK)
        status = hansa_archive_open(input->source, archive);
    int error = hansa_last_errno();
    bool is_absent = error == ENOENT || error == ENOTDIR || error == ELOOP || error == EISDIR ||
                     error == ESPIPE || error == EACCES;
    return status == HANSA_ERROR_OUT_OF_MEMORY || (status == HANSA_ERROR_IO && !is_absent)
               ? hansa_blame_path(status, path)
               : HANSA_OK;
}

void hansa_input_close(input_file *input) {
    hansa_model_close(input->model);
    hansa_source_close(input->source);
    *input = (input_file){0};
}

hansa_status hansa_pour(path_call *call, const hansa_source *source, hansa_sink *sink, bool counts) {
    source_reader reader = {.source = source};
    buffer room = {0};
    hansa_status status = HANSA_OK;
    for (source_span span = {.size = POURED_SIZE}; status == HANSA_OK && span.size == POURED_SIZE;) {
        status = hansa_reader_read(&reader, POURED_SIZE, &room, &span);
        if (status == HANSA_OK)
            status = hansa_sink_write(sink, span.data, span.size);
        if (status == HANSA_OK)
            status =
                counts ? hansa_note_progress(call, reader.position, sink->size) : hansa_note_activity(call);
    }
    hansa_buffer_free(&room);
    return status;
}

static hansa_status write_spool(hansa_sink *sink, const uint8_t *data, size_t size) {
    int error = hansa_os->write(*(const int *)sink->user, data, size);
    return error ? FAIL_IO("cannot copy it to a temporary file in TMPDIR", error) : HANSA_OK;
}

static hansa_status spool(path_call *call, input_file *input) {
    int fd = NO_FILE;
    TRY(hansa_temporary_file(&fd));
    hansa_sink sink = {.write = write_spool, .user = &fd};
    hansa_source *copy = NULL;
    hansa_status status = hansa_pour(call, input->source, &sink, false);
    if (status == HANSA_OK)
        status = hansa_source_of_written(fd, sink.size, &copy);
    if (status != HANSA_OK) {
        hansa_os->close(fd);
        return status;
    }
    hansa_source_adopt_file(copy);
    hansa_source_close(input->source);
    input->source = copy;
    return HANSA_OK;
}

hansa_status hansa_input_list(path_call *call, input_file *input) {
    hansa_status status = source_can_seek(input->source) ? HANSA_OK : spool(call, input);
    if (status == HANSA_OK)
        status = hansa_model_open(call->context, input->source, &input->model);
    return hansa_blame_path(status, input->path);
}

hansa_status hansa_input_check_unchanged(const input_file *input) {
    /* Files that the kernel makes up claim to be empty, and have no versions. */
    if (!input->is_named_file || !source_can_seek(input->source))
        return HANSA_OK;
    file_facts present;
    TRY(hansa_look_up(input->path, true, &present));
    return same_version(&present, &input->facts)
               ? HANSA_OK
               : FAIL_FILE(input->path, EIO,
                           "it changed while it was being read; try again when nothing writes to it");
}
