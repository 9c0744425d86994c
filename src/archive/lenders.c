#include "archive/lenders.h"

#include "archive/bands.h"
#include "archive/index.h"
#include "core/error.h"
#include "io/file.h"
#include "io/neighbours.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Only so many of an archive's lenders keep a descriptor, since a model can have hundreds of shards open. */
enum { MOST_HELD_LENDERS = 2 };

typedef struct open_lender {
    hansa_source *source; /* NULL if the archive borrows from itself */
    hansa_archive *archive;
} open_lender;

static bool is_itself(const borrowing *borrowed, const lender *from) {
    return strcmp(from->name, borrowed->own_name) == 0;
}

hansa_status hansa_find_lenders(borrowing *borrowed, const hansa_source *source) {
    borrowed->source = source;
    hansa_finish_loans_to_read(borrowed);
    for (size_t i = 0; i < lender_count(borrowed); i++) {
        lender *from = &lenders_of(borrowed)[i];
        path_text path = {""};
        if (is_itself(borrowed, from))
            from->is_there = source_can_seek(source);
        else if (source->open_neighbour)
            from->is_there = true; /* until it is asked for */
        else if (source->place)
            TRY(hansa_find_neighbour(*source->place, borrowed->own_name, from->name, &path, &from->is_there));
        if (*path.text && !(from->path = hansa_copy_text(path.text)))
            return FAIL_MEMORY("a path");
    }
    return HANSA_OK;
}

#define WHICH_IS_NEEDED "', which this archive needs: "

/* Of a chain only the file at fault is named, or the cause would not fit the message. */
hansa_status hansa_blame_lender(hansa_status status, const char *name) {
    if (status == HANSA_OK || (hansa_is_linked_name(name) && strstr(hansa_last_cause(), WHICH_IS_NEEDED)))
        return status;
    bool is_its_fault = status == HANSA_ERROR_CORRUPT || status == HANSA_ERROR_TRUNCATED ||
                        status == HANSA_ERROR_WRONG_FORMAT;
    return FAIL(is_its_fault ? HANSA_ERROR_WRONG_BASE : status, "in '%s" WHICH_IS_NEEDED "%s",
                hansa_printable(name).text, hansa_last_cause());
}

static hansa_status refuse_missing(const borrowing *borrowed, const lender *from) {
    if (hansa_is_linked_name(from->name))
        return FAIL(HANSA_ERROR_WRONG_BASE, "this archive needs the file '%s' of its checkpoint, %s",
                    hansa_printable(from->name).text,
                    borrowed->source->place || borrowed->source->open_neighbour
                        ? "which is missing; copy a checkpoint's folder whole, with its hidden files"
                        : "so it must be opened there by its path");
    const char *cause = ", but is not in that folder, or the folder has lost its " MANIFEST_NAME;
    if (borrowed->source->open_neighbour)
        cause = ", which is missing, or the folder has lost its " MANIFEST_NAME;
    else if (!borrowed->source->place)
        cause = ", so it must be opened there by its path";
    else if (from->path)
        cause = ", which is missing; keep the files of such a folder together";
    return FAIL(HANSA_ERROR_WRONG_BASE, NEEDS_FILE "%s; its own place there is '%s'",
                hansa_printable(from->name).text, cause, hansa_printable(borrowed->own_name).text);
}

static hansa_status open_file(const borrowing *borrowed, size_t number, hansa_source **source) {
    file_place place = *borrowed->source->place;
    place.path = lenders_of(borrowed)[number].path;
    if (!borrowed->level && !borrowed->links && number < MOST_HELD_LENDERS) {
        TRY(hansa_source_from_path(place.path, source));
    } else {
        file_facts facts;
        TRY(hansa_look_up(place.path, true, &facts));
        TRY(hansa_source_on_demand(place.path, &facts, source));
    }
    return hansa_source_set_place(*source, place);
}

static hansa_status open_one(const borrowing *borrowed, size_t number, open_lender *opened) {
    if (lenders_of(borrowed)[number].path)
        TRY(open_file(borrowed, number, &opened->source));
    TRY(hansa_archive_open(opened->source ? opened->source : (hansa_source *)borrowed->source,
                           &opened->archive));
    opened->archive->base = opened->archive->borrowed.base = borrowed->base;
    bool is_linked = hansa_is_linked_name(lenders_of(borrowed)[number].name);
    opened->archive->borrowed.level = borrowed->level + !is_linked;
    opened->archive->borrowed.links = borrowed->links + is_linked;
    return HANSA_OK;
}

static void close_one(open_lender *opened) {
    if (opened) {
        hansa_archive_close(opened->archive);
        hansa_source_close(opened->source);
    }
    free(opened);
}

const hansa_source *hansa_reached_lender(const lender *from) {
    const open_lender *opened = from->opened;
    return opened ? &opened->archive->original : from->original;
}

/* Two threads may both open it. That takes no lock, so a fork can come at any time. */
hansa_status hansa_reach_lender(const borrowing *borrowed, size_t number, const hansa_source **original) {
    lender *from = &lenders_of(borrowed)[number];
    if ((*original = hansa_reached_lender(from)))
        return HANSA_OK;
    if (!from->is_there)
        return refuse_missing(borrowed, from);
    bool is_linked = hansa_is_linked_name(from->name);
    if (is_linked && borrowed->links == MOST_CHAIN_DEPTH)
        return hansa_refuse_long_chain();
    if (!is_linked && borrowed->level == MOST_LOAN_DEPTH)
        return FAIL(HANSA_ERROR_LIMIT, "a tensor is reached through more than %d files, or in a circle",
                    MOST_LOAN_DEPTH);
    hansa_source *given = NULL;
    if (borrowed->source->open_neighbour && !is_itself(borrowed, from)) {
        const char *name = is_linked && borrowed->links ? hansa_last_name(from->name) : from->name;
        TRY(hansa_ask_for_neighbour(borrowed->source, is_linked ? "" : borrowed->own_name, name, &given));
        if (!given)
            return refuse_missing(borrowed, from);
    }
    open_lender *opened = calloc(1, sizeof *opened);
    if (opened)
        opened->source = given;
    else
        hansa_source_close(given);
    hansa_status status = opened ? open_one(borrowed, number, opened) : FAIL_MEMORY("a shared file");
    if (status != HANSA_OK || !atomic_compare_exchange_strong(&from->opened, &(open_lender *){NULL}, opened))
        close_one(opened);
    *original = hansa_reached_lender(from);
    return hansa_blame_lender(status, from->name);
}

hansa_status hansa_open_lenders(borrowing *borrowed, const hansa_base *base) {
    if (base != borrowed->base)
        hansa_close_lenders(borrowed);
    borrowed->base = base;
    for (size_t i = 0; i < lender_count(borrowed); i++)
        TRY(hansa_reach_lender(borrowed, i, &(const hansa_source *){NULL}));
    /* One line of a chain is followed to its end, so that a gap or a circle usually shows before any output.
     */
    for (const borrowing *link = borrowed;
         lender_count(link) && hansa_is_linked_name(lenders_of(link)->name);) {
        TRY(hansa_reach_lender(link, 0, &(const hansa_source *){NULL}));
        link = &atomic_load(&lenders_of(link)->opened)->archive->borrowed;
    }
    return HANSA_OK;
}

void hansa_close_lenders(borrowing *borrowed) {
    if (lender_count(borrowed))
        hansa_forget_bands(borrowed);
    for (size_t i = 0; i < lender_count(borrowed); i++)
        close_one(atomic_exchange(&lenders_of(borrowed)[i].opened, NULL));
}
