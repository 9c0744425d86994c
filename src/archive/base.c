#include "archive/base.h"

#include "core/byte_rows.h"
#include "core/error.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void hansa_base_close(hansa_base *base) {
    if (base) {
        if (base->owner)
            base->release_owner(base->owner);
        base->resolver->release(base);
    }
    free(base);
}

uint64_t hansa_base_key(hansa_text name, hansa_dtype dtype, int32_t rank, const int64_t *shape,
                        uint64_t size) {
    uint64_t facts[] = {(uint64_t)dtype, size};
    uint64_t key = hash_bytes(facts, sizeof facts, hash_bytes(name.data, name.size, 0));
    return hash_bytes(shape, (size_t)rank * sizeof *shape, key);
}

uint64_t hansa_base_key_as_bytes(hansa_text name, const dtype_info *type, int32_t rank, const int64_t *shape,
                                 uint64_t size) {
    assert(rank <= HANSA_MAX_RANK);
    int64_t in_bytes[HANSA_MAX_RANK];
    memcpy(in_bytes, shape, (size_t)rank * sizeof *shape);
    return recount_rows(rank, in_bytes, type->bits, 8)
               ? hansa_base_key(name, HANSA_UINT8, rank, in_bytes, size)
               : hansa_base_key(name, type->code, rank, shape, size);
}

uint64_t hansa_base_key_of_view(hansa_text name, const tensor_view *view) {
    return name.size && must_be_byte_rows(view->type)
               ? hansa_base_key_as_bytes(name, view->type, view->rank, view->shape, view->nbytes)
               : hansa_base_key(name, view->type->code, view->rank, view->shape, view->nbytes);
}

hansa_status hansa_blame_base(hansa_status status) {
    if (status == HANSA_OK)
        return HANSA_OK;
    return FAIL(status == HANSA_ERROR_CORRUPT ? HANSA_ERROR_WRONG_BASE : status, "in the base: %s",
                hansa_last_error());
}

hansa_status hansa_base_resolve(const hansa_base *base, uint64_t key, base_match *match) {
    *match = (base_match){0};
    return base ? hansa_blame_base(base->resolver->resolve(base, key, match)) : HANSA_OK;
}

hansa_status hansa_base_view(const base_part *part, uint64_t offset, size_t size, buffer *room,
                             const uint8_t **data) {
    assert(offset <= part->size && size <= part->size - offset);
    hansa_status status = hansa_source_view(part->source, part->offset + offset, size, room, data);
    return part->lender ? status : hansa_blame_base(status);
}

hansa_status hansa_base_read(const base_part *part, uint64_t offset, uint8_t *out, size_t size) {
    assert(offset <= part->size && size <= part->size - offset);
    hansa_status status = hansa_source_read(part->source, part->offset + offset, out, size);
    return part->lender ? status : hansa_blame_base(status);
}

hansa_status hansa_base_describe(const hansa_base *base, hansa_base_info *info) {
    *info = (hansa_base_info){.name = base->name};
    return base->resolver->describe(base, info);
}

hansa_status hansa_refuse_long_chain(void) {
    return FAIL(HANSA_ERROR_LIMIT, "this chain of bases has more than %d deltas, or leads in a circle",
                MOST_CHAIN_DEPTH);
}

typedef struct base_text {
    char text[sizeof(printable) + 100];
} base_text;

static base_text text_of(const hansa_base_info *info) {
    base_text result;
    snprintf(result.text, sizeof result.text,
             "%s%s%s(%" PRIu64 " tensor%s, %" PRIu64 " bytes, fingerprint %016" PRIx64 ")",
             *info->name ? "'" : "", hansa_printable(info->name).text, *info->name ? "' " : "",
             info->tensor_count, info->tensor_count == 1 ? "" : "s", info->size, info->fingerprint);
    return result;
}

hansa_status hansa_refuse_base(const hansa_base_info *needed, const hansa_base *given, const char *fault) {
    base_text wanted = needed ? text_of(needed) : (base_text){"that it was made from"};
    if (!given)
        return FAIL(HANSA_ERROR_WRONG_BASE, NEEDS_THE_BASE " %s, but none was given", wanted.text);
    hansa_base_info info;
    TRY(hansa_base_describe(given, &info));
    base_text found = text_of(&info);
    /* A fingerprint only samples the values, and the same one twice would puzzle the reader. */
    if (needed && needed->fingerprint == info.fingerprint && *info.name)
        snprintf(found.text, sizeof found.text, "'%s'", hansa_printable(info.name).text);
    return FAIL(HANSA_ERROR_WRONG_BASE,
                NEEDS_THE_BASE
                " %s, but the one given, %s, %s; give the same weights that it was compressed against",
                wanted.text, found.text, fault);
}
