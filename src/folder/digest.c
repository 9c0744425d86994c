#include "folder/digest.h"

#include "archive/container.h"
#include "folder/input.h"
#include "io/sink.h"

static hansa_status add_to_hash(hansa_sink *sink, const uint8_t *data, size_t size) {
    hash_kernels_for(hansa_isa_level())->add(sink->user, data, size);
    return HANSA_OK;
}

file_digest hansa_digest_link(const char *text) {
    return (file_digest){LISTED_LINK, strlen(text), hash_bytes(text, strlen(text), 0)};
}

hansa_status hansa_digest_source(path_call *call, const hansa_source *source, listed_kind kind,
                                 file_digest *digest) {
    *digest = (file_digest){kind, source->size, 0};
    if (kind == LISTED_ARCHIVE) {
        uint8_t footer[FOOTER_SIZE] = {0};
        if (source->size >= FOOTER_SIZE)
            TRY(hansa_source_read(source, source->size - FOOTER_SIZE, footer, FOOTER_SIZE));
        digest->checksum = load_le(footer + 8, 8);
        return HANSA_OK;
    }
    const hash_kernels *hash = hash_kernels_for(hansa_isa_level());
    hash_state state;
    hash->start(&state);
    TRY(hansa_pour(call, source, &(hansa_sink){.write = add_to_hash, .user = &state}, false));
    digest->checksum = hash->finish(&state);
    return HANSA_OK;
}

hansa_status hansa_digest_path(path_call *call, const char *path, listed_kind kind, file_digest *digest) {
    if (kind == LISTED_LINK) {
        char text[PATH_CAPACITY];
        int error = hansa_os->read_link(path, text);
        *digest = hansa_digest_link(error ? "" : text);
        return error ? FAIL_IO_AT(path, "cannot read", error) : HANSA_OK;
    }
    hansa_source *source = NULL;
    TRY(hansa_source_from_path(path, &source));
    hansa_status status = hansa_digest_source(call, source, kind, digest);
    hansa_source_close(source);
    return hansa_blame_path(status, path);
}
