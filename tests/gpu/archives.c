#include "archives.h"

#include "archive/gpu_read.h"

#include <stdio.h>

enum { LARGEST_ORIGINAL = 64 << 20 };

static reading read_opened(bytes stored, hansa_archive *archive) {
    char message[1024];
    bytes expected = {must_allocate(hansa_archive_size(archive)), hansa_archive_size(archive)};
    device_bytes out = to_device(expected, 0);
    hansa_status status = restore_by(BY_INDEX, stored, golden_base(), &expected);
    snprintf(message, sizeof message, "%s", hansa_last_error());
    gpu_read read = {archive->records.source, archive, &(gpu_range){0, out.size, out.data, ""}, 1, 0};
    assert_ok(hansa_archive_set_base(archive, golden_base()));
    hansa_status on_gpu = hansa_gpu_read(NULL, queue, &read);
    if (on_gpu != status)
        fail_msg("the CPU gives %d and the GPU %d: %s", status, on_gpu, hansa_last_error());
    if (status == HANSA_OK)
        assert_device_holds(out, expected);
    else
        assert_string_equal(hansa_last_error(), message);
    free_device(out);
    free(expected.data);
    return (reading){status, expected.size, read.decoded_on_gpu};
}

reading read_on_both(bytes archive, bool is_resident) {
    device_bytes resident = to_device(archive, archive.size % 5);
    hansa_source *source = NULL;
    hansa_archive *opened = NULL;
    assert_ok(is_resident ? hansa_source_from_cuda(resident.data, resident.size, queue.stream, &source)
                          : hansa_source_from_memory(archive.data, archive.size, &source));
    reading result = {.status = hansa_archive_open(source, &opened)};
    if (result.status == HANSA_OK && hansa_archive_size(opened) <= LARGEST_ORIGINAL)
        result = read_opened(archive, opened);
    hansa_archive_close(opened);
    hansa_source_close(source);
    free_device(resident);
    return result;
}
