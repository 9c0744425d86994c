#include "transfer.h"

#include "cast.h"
#include "models.h"
#include "paths.h"
#include "progress.h"
#include "report.h"

#include <hansa.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK_SIZE = 1 << 17 };

/* In place of an errno value. */
enum { BYTES_DIFFER = -1 };

bool open_input(const char *path, input_file *input) {
    *input = (input_file){.path = path,
                          .fd = is_pipe_name(path) ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC)};
    if (input->fd >= 0 && fstat(input->fd, &input->status) == 0)
        return true;
    fail_system(path, "cannot open");
    close_input(input);
    return false;
}

void close_input(const input_file *input) {
    if (input->fd >= 0 && !is_pipe_name(input->path))
        close(input->fd);
}

bool check_unchanged(const char *path, const struct stat *status) {
    struct stat present;
    return (stat(path, &present) == 0 && same_version(&present, status)) ||
           fail(path, "it changed while it was being read");
}

typedef struct transfer_state {
    const options *settings;
    const input_file *input;
    int out;
    int write_error;
    totals sum;
} transfer_state;

/* Our own writer, so that a failure can be laid at the output's door. */
static int write_out(void *user, const void *data, size_t size) {
    transfer_state *state = user;
    state->sum.written += size;
    for (size_t done = 0; done < size && state->out != NO_OUTPUT;) {
        ssize_t put = write(state->out, (const char *)data + done, size - done);
        if (put <= 0)
            return state->write_error = put ? errno : ENOSPC;
        done += (size_t)put;
    }
    return 0;
}

static bool note_progress(void *user, const hansa_progress *progress) {
    transfer_state *state = user;
    state->sum.read = progress->read;
    progress_update(progress->read);
    return true;
}

static void warn(void *user, const char *message) {
    const transfer_state *state = user;
    warning(state->input->path, "%s", message);
}

/* The library goes by content alone, but such a name is a promise that the content should keep. */
static void check_safetensors_name(const input_file *input, hansa_source *source) {
    hansa_model *model = NULL;
    if (has_safetensors_name(input->path) && hansa_model_open(NULL, source, &model) == HANSA_OK &&
        strcmp(hansa_model_get_info(model)->format, "safetensors") != 0)
        warning(input->path, "despite its name this is not a safetensors file, and may be a failed download");
    hansa_model_close(model);
}

static hansa_status run_codec(transfer_kind kind, transfer_state *state, const char *out_path) {
    uint64_t flags =
        (state->settings->raw ? HANSA_COMPRESS_RAW : 0) | (state->settings->best ? HANSA_COMPRESS_BEST : 0);
    hansa_compress_options compress = {sizeof compress, flags, note_progress, warn, state, the_base()};
    hansa_decompress_options decompress = {sizeof decompress, note_progress, state, the_base()};
    hansa_source *source = NULL;
    hansa_sink *sink = NULL;
    hansa_status status = hansa_source_from_fd(state->input->fd, &source);
    if (status == HANSA_OK && kind == TRANSFER_COMPRESS)
        check_safetensors_name(state->input, source);
    if (status == HANSA_OK)
        status = hansa_sink_from_write(write_out, state, &sink);
    if (status == HANSA_OK && kind == TRANSFER_CAST)
        status = cast_model(state->settings, state->input, sink, out_path, &compress);
    else if (status == HANSA_OK)
        status = kind == TRANSFER_COMPRESS ? hansa_compress_stream(NULL, source, sink, &compress)
                                           : hansa_decompress_stream(NULL, source, sink, &decompress);
    hansa_sink_close(sink);
    hansa_source_close(source);
    return status;
}

/* Hands all of a descriptor's bytes to `take`. Returns 0, or the errno value from reading or from `take`. */
static int pour(int fd, hansa_write_fn *take, void *user) {
    static char block[BLOCK_SIZE];
    for (;;) {
        ssize_t got = read(fd, block, sizeof block);
        if (got <= 0)
            return got ? errno : 0;
        int error = take(user, block, (size_t)got);
        if (error)
            return error;
    }
}

static int copy_out(void *user, const void *data, size_t size) {
    transfer_state *state = user;
    note_progress(state, &(hansa_progress){.read = state->sum.read + size});
    return write_out(state, data, size);
}

static bool rewrite(transfer_state *state, const char *out_path) {
    char *text = cast_rewrite(state->settings, state->input->path);
    bool done = text && ((!write_out(state, text, strlen(text)) && !write_out(state, "\n", 1)) ||
                         fail_to_write(out_path, state->write_error));
    free(text);
    return done;
}

static const char *advice_for(const options *settings, hansa_status status) {
    if (status == HANSA_ERROR_NOT_FINITE && !settings->scheme.scaling)
        return " (--saturate clips such values, and --scale fits them into an 8-bit type)";
    if (status == HANSA_ERROR_NOT_FINITE)
        return " (--keep leaves a tensor as it is)";
    if (status == HANSA_ERROR_WRONG_BASE && !the_base())
        return " (--base gives it)";
    return status == HANSA_ERROR_FAILED_DOWNLOAD ? " (--raw compresses it anyway)" : "";
}

bool transfer(const options *settings, transfer_kind kind, const input_file *input, int out,
              const char *out_path, totals *sum) {
    transfer_state state = {.settings = settings, .input = input, .out = out};
    if (kind == TRANSFER_REWRITE)
        return rewrite(&state, out_path);
    /* Not even -q hides this. */
    if (kind == TRANSFER_COMPRESS && base_holds(&input->status))
        fail(input->path, "warning: this file belongs to the base, so its archive cannot take its place");
    int copy_error = kind == TRANSFER_COPY ? pour(input->fd, copy_out, &state) : 0;
    hansa_status status = kind == TRANSFER_COPY ? HANSA_OK : run_codec(kind, &state, out_path);
    if (state.write_error)
        return fail_to_write(out_path, state.write_error);
    if (copy_error)
        return fail(input->path, "cannot read: %s", strerror(copy_error));
    if (status == HANSA_ERROR_CANCELLED)
        return false;
    if (status != HANSA_OK)
        return fail(input->path, "%s%s", hansa_last_error(), advice_for(settings, status));

    bool named_file = S_ISREG(input->status.st_mode) && input->status.st_size && !is_pipe_name(input->path);
    uint64_t read = named_file ? (uint64_t)input->status.st_size : state.sum.read;
    progress_finish_file(read);
    sum->read += read;
    sum->written += state.sum.written;
    return !named_file || check_unchanged(input->path, &input->status);
}

typedef struct comparison {
    int fd;
    off_t offset;
} comparison;

static int compare_next(void *user, const void *data, size_t size) {
    static char block[BLOCK_SIZE];
    comparison *plain = user;
    for (size_t done = 0; done < size;) {
        ssize_t got =
            pread(plain->fd, block, size - done < sizeof block ? size - done : sizeof block, plain->offset);
        if (got <= 0 || memcmp(block, (const char *)data + done, (size_t)got) != 0)
            return got < 0 ? errno : BYTES_DIFFER;
        done += (size_t)got;
        plain->offset += got;
    }
    return 0;
}

static hansa_status compare_original(int archive, comparison *plain) {
    hansa_decompress_options decompress = {.struct_size = sizeof decompress, .base = the_base()};
    hansa_source *source = NULL;
    hansa_sink *sink = NULL;
    hansa_status status = hansa_source_from_fd(archive, &source);
    if (status == HANSA_OK)
        status = hansa_sink_from_write(compare_next, plain, &sink);
    if (status == HANSA_OK)
        status = hansa_decompress_stream(NULL, source, sink, &decompress);
    hansa_sink_close(sink);
    hansa_source_close(source);
    return status;
}

/* NULL if `other` holds the same bytes as `plain_fd`, once it is decompressed if it is an archive. Otherwise
 * the cause. */
static const char *compare_files(int plain_fd, int other, bool is_archive) {
    comparison plain = {.fd = plain_fd};
    int error = lseek(other, 0, SEEK_SET) != 0 ? errno : is_archive ? 0 : pour(other, compare_next, &plain);
    hansa_status status = is_archive && !error ? compare_original(other, &plain) : HANSA_OK;
    if (status == HANSA_ERROR_IO)
        error = hansa_last_errno();
    else if (status != HANSA_OK)
        return hansa_last_error();
    if (error > 0)
        return strerror(error);
    return error || lseek(plain_fd, 0, SEEK_END) != plain.offset ? "the bytes differ" : NULL;
}

static bool prove_output(transfer_kind kind, const input_file *input, int out, const char *out_path) {
    if (fsync(out) != 0)
        return fail_system(out_path, "cannot sync");
    /* So that what is compared comes from the disk. */
    posix_fadvise(out, 0, 0, POSIX_FADV_DONTNEED);
    const char *fault = kind == TRANSFER_DECOMPRESS
                            ? compare_files(out, input->fd, true)
                            : compare_files(input->fd, out, kind == TRANSFER_COMPRESS);
    return !fault ||
           fail(out_path, "it did not read back as it was written, so the input is kept: %s", fault);
}

/* Some file systems have no permissions or times, which is no reason to fail. */
static void copy_attributes(const input_file *input, int out) {
    if (S_ISREG(input->status.st_mode) && !is_pipe_name(input->path)) {
        /* Only root may give a file away, but others may still be able to keep its group. */
        bool same_group = fchown(out, input->status.st_uid, input->status.st_gid) == 0 ||
                          fchown(out, (uid_t)-1, input->status.st_gid) == 0;
        fchmod(out, input->status.st_mode & (same_group ? 0777 : 0707));
        futimens(out, (struct timespec[]){input->status.st_atim, input->status.st_mtim});
    } else {
        mode_t mask = umask(0);
        umask(mask);
        fchmod(out, 0666 & ~mask);
    }
}

bool transfer_to_new_file(const options *settings, transfer_kind kind, const input_file *input, int out,
                          const char *out_path, totals *sum) {
    bool loses_base = settings->remove_input && base_holds(&input->status);
    bool done = loses_base ? fail(input->path, "this file belongs to the base, which --rm must not delete")
                           : transfer(settings, kind, input, out, out_path, sum);
    if (done && kind == TRANSFER_CAST)
        done = cast_note_output(input->path, out);
    if (done)
        copy_attributes(input, out);
    if (done && (kind == TRANSFER_CAST || kind == TRANSFER_REWRITE))
        futimens(out, NULL);
    if (done && settings->remove_input)
        done = prove_output(kind, input, out, out_path);
    /* A network file system may report a full disk only now. */
    if (close(out) != 0 && done)
        return fail_system(out_path, "cannot write");
    return done;
}

void summarize(const options *settings, const char *out_path, totals sum) {
    progress_erase();
    if (settings->quiet)
        return;
    uint64_t plain = settings->command != DECOMPRESS ? sum.read : sum.written;
    uint64_t stored = settings->command != DECOMPRESS ? sum.written : sum.read;
    fprintf(stderr, "%s: %s -> %s (%s), %s/s\n", shown(out_path).text, shown_size(sum.read).text,
            shown_size(sum.written).text, shown_share(stored, plain).text,
            shown_size((uint64_t)((double)plain / progress_seconds())).text);
}
