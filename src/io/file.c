#include "io/file.h"

#include "core/bytes.h"
#include "core/error.h"
#include "hash/hash.h"
#include "io/neighbours.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static hansa_status read_range(int fd, uint64_t offset, uint8_t *out, size_t size, uint64_t whole_size) {
    for (size_t done = 0, got = 0; done < size; done += got) {
        int error = hansa_os->read_at(fd, offset + done, out + done, size - done, &got);
        if (error)
            return FAIL_IO("cannot read", error);
        if (!got)
            return FAIL_CHANGED_INPUT("the file shrank from %" PRIu64
                                      " bytes while it was being read; try again when nothing writes to it",
                                      whole_size);
    }
    return HANSA_OK;
}

typedef struct open_file {
    hansa_source source;
    int fd;
    uint64_t start;
} open_file;

static hansa_status read_open_file(const hansa_source *source, uint64_t offset, uint8_t *out, size_t size) {
    const open_file *file = (const open_file *)source;
    return read_range(file->fd, file->start + offset, out, size, source->size);
}

static void expect_in_open_file(const hansa_source *source, uint64_t offset, uint64_t size) {
    const open_file *file = (const open_file *)source;
    hansa_os->expect_read(file->fd, file->start + offset, size);
}

static hansa_status read_pipe(const hansa_source *source, uint8_t *out, size_t capacity, size_t *size) {
    int error = hansa_os->read(((const open_file *)source)->fd, out, capacity, size);
    return error ? FAIL_IO("cannot read", error) : HANSA_OK;
}

/* Files that the kernel makes up as they are read claim to be empty. */
static bool has_true_size(int fd, const file_facts *facts) {
    char first = 0;
    size_t got = 0;
    return facts->kind == IS_FILE && (facts->size || (!hansa_os->read_at(fd, 0, &first, 1, &got) && !got));
}

static hansa_status new_source(open_file value, hansa_source **source) {
    open_file *file = malloc(sizeof *file);
    if (!file)
        return FAIL_MEMORY("a source");
    *file = value;
    *source = &file->source;
    return HANSA_OK;
}

static open_file range_of(int fd, uint64_t start, uint64_t size) {
    return (open_file){{.read_at = read_open_file, .expect = expect_in_open_file, .size = size}, fd, start};
}

hansa_status hansa_source_of_written(int fd, uint64_t size, hansa_source **source) {
    return new_source(range_of(fd, 0, size), source);
}

hansa_status hansa_source_from_fd(int fd, hansa_source **source) {
    REQUIRE_POINTER(source);
    file_facts facts;
    int error = hansa_os->describe_open(fd, &facts);
    if (error)
        return FAIL_IO("cannot read", error);
    uint64_t start = 0;
    bool can_seek = has_true_size(fd, &facts) && !hansa_os->tell(fd, &start) && start <= facts.size;
    return new_source(
        can_seek ? range_of(fd, start, facts.size - start) : (open_file){{.read = read_pipe}, fd, 0}, source);
}

static void close_open_file(hansa_source *source) {
    hansa_os->close(((open_file *)source)->fd);
}

void hansa_source_adopt_file(hansa_source *source) {
    source->release = close_open_file;
}

static hansa_status place_or_close(const char *path, hansa_source **source) {
    hansa_status status = hansa_source_set_place(*source, (file_place){path, "", ""});
    if (status != HANSA_OK) {
        hansa_source_close(*source);
        *source = NULL;
    }
    return status;
}

hansa_status hansa_source_from_path(const char *path, hansa_source **source) {
    REQUIRE_POINTER(path);
    file_facts facts;
    int fd = NO_FILE;
    int error = hansa_os->describe(path, true, &facts);
    if (!error && facts.kind != IS_FILE)
        return FAIL_FILE(path, facts.kind == IS_FOLDER ? EISDIR : ESPIPE,
                         "this is a directory, a pipe or a device, not a file");
    if (error || (error = hansa_os->open(path, OPEN_TO_READ, &fd)))
        return FAIL_IO_AT(path, "cannot open", error);
    hansa_status status = hansa_source_from_fd(fd, source);
    if (status == HANSA_OK)
        hansa_source_adopt_file(*source);
    else
        hansa_os->close(fd);
    return hansa_blame_path(status == HANSA_OK ? place_or_close(path, source) : status, path);
}

typedef struct closed_file {
    hansa_source source;
    file_facts facts;
    char path[];
} closed_file;

static hansa_status read_closed_file(const hansa_source *source, uint64_t offset, uint8_t *out, size_t size) {
    const closed_file *file = (const closed_file *)source;
    int fd = NO_FILE;
    int error = hansa_os->open(file->path, OPEN_TO_READ, &fd);
    if (error)
        return FAIL_IO_AT(file->path, "cannot open", error);
    file_facts present;
    error = hansa_os->describe_open(fd, &present);
    hansa_status status = error ? FAIL_IO("cannot read", error) : HANSA_OK;
    if (status == HANSA_OK && !same_version(&present, &file->facts))
        status =
            FAIL_CHANGED_INPUT("it changed while it was being read; try again when nothing writes to it");
    if (status == HANSA_OK)
        status = read_range(fd, offset, out, size, source->size);
    hansa_os->close(fd);
    return hansa_blame_path(status, file->path);
}

hansa_status hansa_source_on_demand(const char *path, const file_facts *facts, hansa_source **source) {
    /* The working folder may change between reads. */
    char resolved[PATH_CAPACITY];
    int error = hansa_os->resolve(path, resolved);
    if (error)
        return FAIL_IO_AT(path, "cannot open", error);
    size_t path_size = strlen(resolved) + 1;
    closed_file *file = malloc(sizeof *file + path_size);
    if (!file)
        return FAIL_MEMORY("a source");
    *file = (closed_file){{.read_at = read_closed_file, .size = facts->size}, *facts};
    memcpy(file->path, resolved, path_size);
    *source = &file->source;
    return place_or_close(path, source);
}

unique_name hansa_unique_name(void) {
    unique_name name;
    snprintf(name.text, sizeof name.text, "%012" PRIx64,
             hash_bytes(&(uint64_t){hansa_fresh_number()}, sizeof(uint64_t), 0) >> 16);
    return name;
}

int hansa_create_unique(const char *folder, const char *prefix, open_mode mode, char path[PATH_CAPACITY],
                        int *fd) {
    enum { MOST_TRIES = 100 };
    int error = EEXIST;
    for (int tries = 0; error == EEXIST && tries < MOST_TRIES; tries++) {
        const char *slash = hansa_is_bare_drive(folder) ? "" : "/";
        if (snprintf(path, PATH_CAPACITY, "%s%s%s%s", folder, slash, prefix, hansa_unique_name().text) >=
            PATH_CAPACITY)
            return ENAMETOOLONG;
        error = fd ? hansa_os->open(path, mode, fd) : hansa_os->make_folder(path, 0700);
    }
    return error;
}

hansa_status hansa_temporary_file(int *fd) {
    char path[PATH_CAPACITY];
    int error = hansa_create_unique(hansa_temporary_folder(), "hansa-", CREATE_SPOOL, path, fd);
    if (error)
        return FAIL_IO("cannot create a temporary file in TMPDIR", error);
    hansa_os->remove(path, false);
    return HANSA_OK;
}
