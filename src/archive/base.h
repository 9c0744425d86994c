/* A delta's base, as the archive layer sees it: a resolver, which is asked for a key and hands over a range
 * of a source. Nothing is read until a chunk needs it. The source may be memory, a file, or the original of
 * another archive, and this layer cannot tell which. */
#ifndef HANSA_ARCHIVE_BASE_H
#define HANSA_ARCHIVE_BASE_H

#include "archive/container.h"
#include "io/source.h"

#include <hansa/archive.h>

/* How many deltas may lie between a file and one that is whole. */
enum { MOST_CHAIN_DEPTH = 64 };

/* It lasts as long as its base. */
typedef struct base_part {
    uint64_t key;
    const hansa_source *source;
    uint64_t offset;
    uint64_t size;
    const tensor_view *view; /* if it is a caller's tensor */
    size_t order;            /* in which the base was given its parts */
    const dtype_info *wide;  /* its type, if narrow tensors may be predicted from it; or NULL */
    const char *lender;      /* the name of the file that it comes from, if it is a loan */
} base_part;

/* A folder can hold several tensors with one key, such as weights and their moving average. */
typedef struct base_match {
    const base_part *parts;
    size_t count;
} base_match;

/* The first two may be called from several threads at once. */
typedef struct base_resolver {
    /* An unknown key is no failure: it has no parts. */
    hansa_status (*resolve)(const hansa_base *base, uint64_t key, base_match *match);
    /* Fills in all but the name. */
    hansa_status (*describe)(const hansa_base *base, hansa_base_info *info);
    /* Frees all but the base's own struct. */
    void (*release)(hansa_base *base);
} base_resolver;

/* A kind of base puts this first in a struct of its own. */
struct hansa_base {
    const base_resolver *resolver;
    char name[LONGEST_BASE_NAME + 1];
    /* The files of a base that was opened by its path, which it closes; or NULL. */
    void *owner;
    void (*release_owner)(void *owner);
    unsigned depth; /* of its deepest file, as a delta */
    /* NULL, unless a delta is to borrow from this base through hard links, and so need none. It makes the
     * links for the source of a part, and gives that lender's name, or HANSA_ERROR_UNSUPPORTED where there
     * can be no links. */
    hansa_status (*link)(const hansa_base *base, const hansa_source *source, const char **name);
};

uint64_t hansa_base_key(hansa_text name, hansa_dtype dtype, int32_t rank, const int64_t *shape,
                        uint64_t size);

/* Metadata plays no part in a key, so a tensor whose type is recorded there has the key of its bytes. */
uint64_t hansa_base_key_as_bytes(hansa_text name, const dtype_info *type, int32_t rank, const int64_t *shape,
                                 uint64_t size);

/* That which the tensor would have in a file, or with no name in an archive of its own. */
uint64_t hansa_base_key_of_view(hansa_text name, const tensor_view *view);

/* `base` may be NULL. */
hansa_status hansa_base_resolve(const hansa_base *base, uint64_t key, base_match *match);

/* Says that a failure lay in the base. Damage there makes it the wrong one, and says nothing of the delta. */
hansa_status hansa_blame_base(hansa_status status);

/* As hansa_source_view(), for a range within the part. */
hansa_status hansa_base_view(const base_part *part, uint64_t offset, size_t size, buffer *room,
                             const uint8_t **data);

/* The same as hansa_source_read(). */
hansa_status hansa_base_read(const base_part *part, uint64_t offset, uint8_t *out, size_t size);

hansa_status hansa_base_describe(const hansa_base *base, hansa_base_info *info);

hansa_status hansa_refuse_long_chain(void);

/* Any message that giving another base could answer has this in it. */
#define NEEDS_THE_BASE "this archive holds only differences, and needs the base"

/* Says which base is needed, and what is wrong with the one given. Either may be NULL. */
hansa_status hansa_refuse_base(const hansa_base_info *needed, const hansa_base *given, const char *fault);

#endif
