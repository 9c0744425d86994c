/* Reading one original of an open folder. */
#include "folder/originals.h"

#include "archive/index.h"
#include "archive/range.h"
#include "core/bytes.h"
#include "io/file.h"
#include "model/model.h"

#include <inttypes.h>
#include <stdlib.h>

struct hansa_folder_file {
    hansa_folder *folder;
    original *own;
    size_t users;
    int fd;
    hansa_source *source;
    hansa_archive *archive; /* NULL for a file that was copied */
};

static hansa_status check_same(const original *own, const file_facts *present) {
    return same_version(present, &own->stored->facts)
               ? HANSA_OK
               : FAIL_CHANGED_INPUT("this has changed or gone since its folder was opened or mounted; open "
                                    "or mount it again");
}

static hansa_status check_open_file(const hansa_folder_file *file) {
    file_facts present;
    int error = hansa_os->describe_open(file->fd, &present);
    return error ? FAIL_IO("cannot read", error) : check_same(file->own, &present);
}

/* A program can set a file's time back, and a copied file has no checks of its own. */
static hansa_status check_path(const original *own) {
    const tree_entry *stored = own->stored;
    file_facts present;
    TRY(hansa_look_up(stored->path, true, &present));
    TRY(check_same(own, &present));
    if (own->is_archived || !stored->listed || is_untouched(&present, &stored->facts))
        return HANSA_OK;
    return hansa_check_against(&(path_call){0}, stored->path, stored->listed, false);
}

static hansa_status open_archive(hansa_folder_file *file) {
    const path_call *call = &file->folder->call;
    TRY(hansa_source_set_place(file->source,
                               (file_place){file->own->stored->path, call->named_folder.text, ""}));
    TRY(hansa_archive_open(file->source, &file->archive));
    return hansa_advise(call, hansa_archive_set_base(file->archive, call->base));
}

static hansa_status open_parts(hansa_folder_file *file) {
    const tree_entry *stored = file->own->stored;
    int error = hansa_os->open(stored->path, OPEN_TO_READ, &file->fd);
    if (error) {
        file->fd = NO_FILE;
        return FAIL_IO("cannot open", error);
    }
    TRY(check_open_file(file));
    TRY(hansa_source_of_written(file->fd, stored->facts.size, &file->source));
    /* The kernel's own reading ahead takes large pages, and a hint takes small ones at five times the cost.
     */
    file->source->expect = NULL;
    return file->own->is_archived ? open_archive(file) : HANSA_OK;
}

static void close_parts(hansa_folder_file *file) {
    hansa_archive_close(file->archive);
    hansa_source_close(file->source);
    if (file->fd != NO_FILE)
        hansa_os->close(file->fd);
}

/* A base is known only by what it gives, so one chunk is tried. Damage is left for whoever reads it. */
static hansa_status try_base(const hansa_archive *archive) {
    uint64_t offset = 0;
    while (offset < hansa_archive_size(archive) && !hansa_archive_refers(archive, offset, 1))
        offset = hansa_archive_chunk_end(archive, offset);
    if (offset == hansa_archive_size(archive))
        return HANSA_OK;
    hansa_status status = hansa_range_read(archive, offset, &(uint8_t){0}, 1, NULL);
    return status == HANSA_ERROR_CORRUPT ? HANSA_OK : status;
}

hansa_status hansa_measure_original(hansa_folder *folder, original *own) {
    own->entry.size = own->stored->facts.size;
    if (!own->is_archived)
        return HANSA_OK;
    hansa_folder_file file = {folder, own, .fd = NO_FILE};
    hansa_status status = open_parts(&file);
    if (status == HANSA_OK && hansa_archive_needed_base(file.archive))
        status = try_base(file.archive);
    own->entry.size = hansa_archive_size(file.archive);
    close_parts(&file);
    return hansa_blame_path(status, own->stored->path);
}

/* Gives the handle that is open, after making it `offered` if there is none. */
static hansa_folder_file *take(hansa_folder *folder, original *own, hansa_folder_file *offered) {
    os_acquire(&folder->lock);
    if (!own->file)
        own->file = offered;
    hansa_folder_file *file = own->file;
    if (file)
        file->users++;
    os_release(&folder->lock);
    return file;
}

static hansa_status open_file(hansa_folder *folder, original *own, hansa_folder_file **file) {
    TRY(check_path(own));
    if ((*file = take(folder, own, NULL)))
        return HANSA_OK;
    hansa_folder_file *made = malloc(sizeof *made);
    if (!made)
        return FAIL_MEMORY("an open file");
    *made = (hansa_folder_file){folder, own, .fd = NO_FILE};
    hansa_status status = open_parts(made);
    if (status == HANSA_OK)
        *file = take(folder, own, made);
    if (*file != made) {
        close_parts(made);
        free(made);
    }
    return status;
}

hansa_status hansa_folder_file_open(hansa_folder *folder, size_t number, hansa_folder_file **file) {
    REQUIRE_POINTER(file);
    *file = NULL;
    const hansa_folder_entry *entry = hansa_folder_get_entry(folder, number);
    if (!entry || entry->kind != HANSA_ENTRY_FILE)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the folder's entry %zu is not a file", number);
    original *own = &folder->originals[number];
    return hansa_blame_path(open_file(folder, own, file), own->stored->path);
}

void hansa_folder_file_close(hansa_folder_file *file) {
    if (!file)
        return;
    os_acquire(&file->folder->lock);
    bool is_last = !--file->users;
    if (is_last)
        file->own->file = NULL;
    os_release(&file->folder->lock);
    if (is_last) {
        close_parts(file);
        free(file);
    }
}

static uint64_t first_unreadable(const hansa_archive *archive, uint64_t offset, uint64_t end) {
    for (uint64_t at = offset; at < end; at = hansa_archive_chunk_end(archive, at))
        if (hansa_range_read(archive, at, &(uint8_t){0}, 1, NULL) != HANSA_OK)
            return at;
    return offset;
}

/* The tensors are listed only now, so that an open file costs little. */
static hansa_status name_tensor(hansa_status status, const hansa_folder_file *file, uint64_t offset,
                                size_t size) {
    saved_error cause;
    hansa_save_error(status, &cause);
    offset = first_unreadable(file->archive, offset, offset + size);
    hansa_model *model = NULL;
    const hansa_model_entry *entry = NULL;
    if (hansa_model_open_to(NULL, file->source, OWN_TENSORS, &model) == HANSA_OK)
        for (size_t i = 0; i < model->list.count && !entry; i++)
            if (offset - model->list.entries[i].offset < model->list.entries[i].size)
                entry = &model->list.entries[i];
    hansa_restore_error(&cause);
    hansa_blame_stored_tensor(entry);
    hansa_model_close(model);
    return status;
}

static hansa_status read_file(hansa_context *context, const hansa_folder_file *file, uint64_t offset,
                              uint8_t *out, size_t size) {
    hansa_status status = file->archive ? hansa_archive_read(context, file->archive, offset, out, size)
                                        : hansa_source_read(file->source, offset, out, size);
    TRY(check_open_file(file));
    bool is_damage = status == HANSA_ERROR_CORRUPT || status == HANSA_ERROR_WRONG_BASE;
    return is_damage ? name_tensor(status, file, offset, size) : status;
}

hansa_status hansa_folder_file_read(hansa_context *context, const hansa_folder_file *file, uint64_t offset,
                                    void *out, size_t size) {
    REQUIRE_POINTER(file);
    uint64_t whole = file->own->entry.size;
    if (offset > whole || size > whole - offset)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "%zu bytes from byte %" PRIu64 " pass the end of a file of %" PRIu64, size, offset,
                    whole);
    if (!size)
        return HANSA_OK;
    REQUIRE_POINTER(out);
    return hansa_blame_path(read_file(context, file, offset, out, size), file->own->stored->path);
}
