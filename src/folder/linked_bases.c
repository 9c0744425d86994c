#include "folder/linked_bases.h"

#include "archive/index.h"

typedef struct trace {
    const char *folder;
    json_t *names; /* each with its depth */
    path_text path;
} trace;

static hansa_status list_needs(const hansa_archive *archive, json_t *needs) {
    if (archive->is_delta)
        return FAIL(HANSA_ERROR_WRONG_BASE,
                    "this archive is a delta whose base must be given, so a checkpoint cannot depend on it");
    for (size_t i = 0; i < lender_count(&archive->borrowed); i++) {
        const char *name = lenders_of(&archive->borrowed)[i].name;
        if (!hansa_is_linked_name(name))
            return FAIL(HANSA_ERROR_WRONG_BASE,
                        "this archive belongs to a shared folder, so a checkpoint cannot depend on it");
        if (json_object_set_new_nocheck(needs, hansa_last_name(name), json_null()))
            return FAIL_MEMORY("the list of bases");
    }
    return HANSA_OK;
}

static hansa_status read_needs(const char *path, json_t *needs) {
    hansa_source *source = NULL;
    hansa_archive *archive = NULL;
    hansa_status status = needs ? hansa_source_from_path(path, &source) : FAIL_MEMORY("the list of bases");
    if (status == HANSA_OK)
        status = hansa_archive_open(source, &archive);
    if (status == HANSA_OK)
        status = list_needs(archive, needs);
    hansa_archive_close(archive);
    hansa_source_close(source);
    return hansa_blame_path(status, path);
}

/* NOLINTNEXTLINE(misc-no-recursion): it stops at MOST_CHAIN_DEPTH. */
static hansa_status follow(trace *own, const char *path, unsigned level, unsigned *depth) {
    if (level > MOST_CHAIN_DEPTH)
        return hansa_blame_path(hansa_refuse_long_chain(), path);
    json_t *needs = json_object();
    hansa_status status = read_needs(path, needs);
    *depth = 0;
    for (void *each = json_object_iter(needs); each && status == HANSA_OK;
         each = json_object_iter_next(needs, each)) {
        const char *name = json_object_iter_key(each);
        const json_t *known = json_object_get(own->names, name);
        unsigned below = (unsigned)json_integer_value(known);
        if (!known && (status = hansa_join_path(own->folder, name, &own->path)) == HANSA_OK)
            status = follow(own, own->path.text, level + 1, &below);
        if (!known && status == HANSA_OK &&
            json_object_set_new_nocheck(own->names, name, json_integer(below)))
            status = FAIL_MEMORY("the list of bases");
        *depth = below < *depth ? *depth : below + 1;
    }
    json_decref(needs);
    return status;
}

hansa_status hansa_trace_links(const char *archive, const char *folder, json_t *names, unsigned *depth) {
    return names ? follow(&(trace){folder, names, {""}}, archive, 0, depth)
                 : FAIL_MEMORY("the list of bases");
}

hansa_status hansa_trace_own_links(const char *archive, json_t *names, unsigned *depth) {
    path_text folder;
    TRY(hansa_linked_bases_of(archive, &folder));
    names = names ? json_incref(names) : json_object();
    hansa_status status = hansa_trace_links(archive, folder.text, names, depth);
    json_decref(names);
    return status;
}

bool hansa_is_fault_of_links(hansa_status status) {
    if (status == HANSA_ERROR_IO)
        return hansa_last_errno() == ENOENT || hansa_last_errno() == EACCES || hansa_last_errno() == EISDIR;
    return status != HANSA_OK && status != HANSA_ERROR_OUT_OF_MEMORY && status != HANSA_ERROR_CANCELLED;
}
