/* A base, as the archive layer sees it: stretches of bytes, each known by a key. */
#ifndef HANSA_ARCHIVE_BASE_H
#define HANSA_ARCHIVE_BASE_H

#include "archive/container.h"
#include "io/source.h"

#include <hansa/archive.h>

typedef struct base_part {
    uint64_t key;
    size_t order;                 /* among parts with one key */
    const hansa_archive *archive; /* or else: */
    const hansa_source *source;
    uint64_t offset;
    uint64_t size;
    const tensor_view *view; /* if it is a caller's tensor */
} base_part;

struct hansa_base {
    char name[LONGEST_BASE_NAME + 1];
    base_part *parts; /* by key */
    size_t count;
    struct held_tensor *tensors;
    _Atomic uint64_t fingerprint; /* 0 until it is first needed */
    /* The files of a base that was opened by its path, which it closes; or NULL. */
    void *owner;
    void (*release_owner)(void *owner);
};

/* The caller fills in the parts, and then has them sorted. */
hansa_status hansa_base_create(size_t count, const char *name, hansa_base **base);
void hansa_base_sort(hansa_base *base);

uint64_t hansa_base_key(hansa_text name, hansa_dtype dtype, int32_t rank, const int64_t *shape,
                        uint64_t size);

static inline uint64_t base_key_of_view(hansa_text name, const tensor_view *view) {
    return hansa_base_key(name, view->type->code, view->rank, view->shape, view->nbytes);
}

/* A folder can hold several tensors with one key, such as weights and their moving average. */
typedef struct base_match {
    const base_part *parts;
    size_t count;
} base_match;

/* `base` may be NULL. */
base_match hansa_base_find(const hansa_base *base, uint64_t key);

/* What one thread needs to read bases. Zero it to begin. */
typedef struct base_reader {
    struct range_reader *archives;
    buffer room;
} base_reader;

/* For a range within the part. The bytes last until the next call. */
hansa_status hansa_base_view(base_reader *reader, const base_part *part, uint64_t offset, size_t size,
                             const uint8_t **data);

void hansa_base_reader_free(base_reader *reader);

hansa_status hansa_base_describe(const hansa_base *base, hansa_base_info *info);

/* Says which base is needed, and what is wrong with the one given. Either may be NULL. */
hansa_status hansa_refuse_base(const hansa_base_info *needed, const hansa_base *given, const char *fault);

/* Shows a view's elements as a source. The view must outlive it. */
hansa_source hansa_view_source(const tensor_view *view);

#endif
