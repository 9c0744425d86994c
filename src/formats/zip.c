/* The layouts are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3. */
#include "formats/zip.h"

#include "core/cursor.h"
#include "core/error.h"

#include <stdlib.h>

#define INVALID(...) FAIL(HANSA_ERROR_WRONG_FORMAT, __VA_ARGS__)

enum {
    LOCAL_HEADER_SIZE = 30,
    DIRECTORY_HEADER_SIZE = 46,
    END_SIZE = 22,
    LOCATOR_SIZE = 20,
    LONG_END_SIZE = 56,
    LONGEST_COMMENT = 65535,
    LONGEST_DIRECTORY = 100000000,
    ZIP64_FIELD = 1
};

static bool has_signature(const uint8_t *record, const char *signature) {
    return record && memcmp(record, signature, ZIP_SIGNATURE_SIZE) == 0;
}

static const uint8_t *take_at(file_window *window, uint64_t offset, size_t size) {
    window->position = offset;
    return window_take(window, size);
}

bool hansa_zip_first_name(const uint8_t *start, size_t size, hansa_text *name) {
    if (size < LOCAL_HEADER_SIZE || !has_signature(start, "PK\3\4"))
        return false;
    *name = (hansa_text){(const char *)start + LOCAL_HEADER_SIZE,
                         min_u64(load_le(start + 26, 2), size - LOCAL_HEADER_SIZE)};
    return true;
}

/* Searches backwards, past any comment. A step is no longer than a member's place in the directory, so that
 * it never reaches a tensor. */
static hansa_status find_end(file_window *window, uint64_t *offset) {
    uint64_t size = window->file->source->size;
    uint64_t lowest = size - min_u64(size, END_SIZE + LONGEST_COMMENT);
    for (uint64_t high = size - min_u64(size, END_SIZE - 1), low = 0; high > lowest; high = low) {
        low = high - min_u64(high - lowest, DIRECTORY_HEADER_SIZE);
        const uint8_t *bytes = take_at(window, low, high - low + END_SIZE - 1);
        TRY(window->status);
        for (*offset = high; (*offset)-- > low;) {
            const uint8_t *end = bytes + (*offset - low);
            if (has_signature(end, "PK\5\6") && load_le(end + 20, 2) <= size - END_SIZE - *offset)
                return HANSA_OK;
        }
    }
    return INVALID("it lacks the directory that ends a zip file, perhaps through a failed download");
}

typedef struct directory_place {
    uint64_t offset, size;
} directory_place;

/* Zip files that are joined end to end, as in PyTorch's distributed checkpoints, are not one. The last counts
 * its offsets from its own start, so they fall short of its end. Such a file gets an empty directory. */
static hansa_status find_directory(file_window *window, directory_place *place) {
    uint64_t end = 0;
    TRY(find_end(window, &end));
    window->position = end + 12;
    place->size = window_number(window, 4);
    place->offset = window_number(window, 4);
    if (end >= LOCATOR_SIZE + LONG_END_SIZE &&
        has_signature(take_at(window, end - LOCATOR_SIZE, LOCATOR_SIZE), "PK\6\7")) {
        end -= LOCATOR_SIZE + LONG_END_SIZE;
        const uint8_t *long_end = take_at(window, end, LONG_END_SIZE);
        if (has_signature(long_end, "PK\6\6"))
            *place = (directory_place){load_le(long_end + 48, 8), load_le(long_end + 40, 8)};
    }
    TRY(window->status);
    if (place->offset > end || place->size > end - place->offset)
        return INVALID("its zip directory lies outside the file");
    if (place->offset + place->size < end)
        place->size = 0;
    return place->size <= LONGEST_DIRECTORY
               ? HANSA_OK
               : FAIL(HANSA_ERROR_LIMIT, "its zip directory has more than %d bytes", LONGEST_DIRECTORY);
}

/* Each number that is all ones has its true value in the ZIP64 field, in the order of these. */
static void widen(cursor extra, uint64_t numbers[3]) {
    while (extra.left && !extra.overrun) {
        uint64_t kind = cursor_number(&extra, 2);
        cursor field = {.left = cursor_number(&extra, 2)};
        field.next = cursor_take(&extra, field.left);
        for (size_t i = 0; i < 3 && kind == ZIP64_FIELD && field.next; i++)
            if (numbers[i] == UINT32_MAX)
                numbers[i] = cursor_number(&field, 8);
    }
}

static bool read_member(cursor *from, zip_member *member) {
    const uint8_t *header = cursor_take(from, DIRECTORY_HEADER_SIZE);
    if (!has_signature(header, "PK\1\2"))
        return false;
    hansa_text name = {.size = load_le(header + 28, 2)};
    cursor extra = {.left = load_le(header + 30, 2)};
    name.data = (const char *)cursor_take(from, name.size);
    extra.next = cursor_take(from, extra.left);
    cursor_take(from, load_le(header + 32, 2));
    if (from->overrun)
        return false;
    uint64_t numbers[] = {load_le(header + 24, 4), load_le(header + 20, 4), load_le(header + 42, 4)};
    widen(extra, numbers);
    bool is_encrypted = header[8] & 1;
    *member = (zip_member){name, numbers[2], numbers[1], !is_encrypted && !load_le(header + 10, 2)};
    return true;
}

static int compare_offsets(const void *a, const void *b) {
    return compare_u64(((const zip_member *)a)->header_offset, ((const zip_member *)b)->header_offset);
}

/* So that to read them all is one pass over the file, whatever the directory says. */
static hansa_status put_in_order(zip_directory *directory) {
    zip_member *members = directory->members;
    qsort(members, directory->count, sizeof *members, compare_offsets);
    for (size_t i = 1; i < directory->count; i++)
        if (members[i].header_offset - members[i - 1].header_offset <= members[i - 1].size)
            return INVALID("the members of its zip directory overlap");
    return HANSA_OK;
}

hansa_status hansa_zip_read_directory(file_window *window, zip_directory *directory) {
    directory_place place;
    TRY(find_directory(window, &place));
    cursor from = {.left = place.size};
    TRY(hansa_source_view(window->file->source, place.offset, place.size, &directory->bytes, &from.next));
    directory->members = malloc((place.size / DIRECTORY_HEADER_SIZE + 1) * sizeof *directory->members);
    if (!directory->members)
        return FAIL_MEMORY("a zip directory");
    for (; from.left; directory->count++)
        if (!read_member(&from, &directory->members[directory->count]))
            return INVALID("entry %zu of its zip directory is damaged", directory->count + 1);
    TRY(put_in_order(directory));
    /* Each member is about to be entered, and a remote file would take a round trip for each. */
    const hansa_source *source = window->file->source;
    for (size_t i = 0; i < directory->count; i++)
        if (directory->members[i].header_offset < source->size)
            source_expect(source, directory->members[i].header_offset, 1);
    return HANSA_OK;
}

void hansa_zip_directory_free(zip_directory *directory) {
    free(directory->members);
    hansa_buffer_free(&directory->bytes);
}

hansa_status hansa_zip_enter(file_window *window, const zip_member *member) {
    const uint8_t *header = take_at(window, member->header_offset, LOCAL_HEADER_SIZE);
    TRY(window->status);
    if (!has_signature(header, "PK\3\4"))
        return INVALID("the member '%s' is not where the zip directory says",
                       hansa_printable_text(member->name.data, member->name.size).text);
    window->position += load_le(header + 26, 2) + load_le(header + 28, 2);
    hansa_window_skip(window, member->size);
    window->position -= member->size;
    return window->status;
}
