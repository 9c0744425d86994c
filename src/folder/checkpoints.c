#include "folder/checkpoints.h"

#include "core/bytes.h"
#include "folder/input.h"
#include "folder/items.h"
#include "folder/linked_bases.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* ---- Finding them ---- */

/* Whether one of the words comes before this number, as in rank3 or seed-3. */
static bool follows_word(const char *name, const char *number, const char *const *words) {
    const char *end = number - (number > name && strchr("-_=", number[-1]));
    const char *start = end;
    while (start > name && isalpha((unsigned char)start[-1]))
        start--;
    while (*words &&
           (strlen(*words) != (size_t)(end - start) || strncasecmp(start, *words, strlen(*words)) != 0))
        words++;
    return *words;
}

/* As in llama-7b. */
static bool is_model_size(const char *name, const char *number) {
    const char *unit = number + strspn(number, "0123456789.");
    return *unit && strchr("bBmM", *unit) && !isalpha((unsigned char)unit[1]) &&
           !follows_word(name, number, (const char *[]){"step", "token", "tokens", NULL});
}

/* Numbers that tell files of one moment apart stay in it. It is left empty for a name in which no number
 * counts time, and for a shard of a model that was saved into the run itself. */
static hansa_status find_pattern(const char *name, path_text *pattern) {
    static const char *const labels[] = {"rank",  "shard", "part",    "mp", "tp", "pp",  "seed", "fold",
                                         "trial", "run",   "version", "fp", "bf", "int", NULL};
    path_text plain;
    TRY(hansa_name_unsharded(name, &plain));
    TRY(hansa_name_as(name, false, pattern));
    bool may_count = *name != '.' && strcmp(plain.text, pattern->text) == 0;
    bool has_counter = false;
    char *out = pattern->text;
    for (const char *next = plain.text; may_count && *next;) {
        size_t digits = strspn(next, DIGITS);
        bool varies = digits && !follows_word(plain.text, next, labels);
        has_counter |= varies && !is_model_size(plain.text, next);
        size_t length = digits ? digits : 1;
        if (varies)
            *out++ = '/';
        else
            out = (char *)memcpy(out, next, length) + length;
        next += length;
    }
    *(has_counter ? out : pattern->text) = '\0';
    return HANSA_OK;
}

/* A name may start with a score, as in loss=0.31-step=500. */
static const char *first_counter(const char *name) {
    const char *epoch = strstr(name, "epoch");
    const char *step = strstr(name, "step");
    const char *word = epoch ? epoch : step;
    return word && strpbrk(word, DIGITS) ? word : name;
}

static int compare_numbers(const char *a, const char *b) {
    while ((a = strpbrk(a, DIGITS)) && (b = strpbrk(b, DIGITS))) {
        a += strspn(a, "0");
        b += strspn(b, "0");
        size_t length = strspn(a, DIGITS);
        int order =
            length == strspn(b, DIGITS) ? memcmp(a, b, length) : compare_u64(length, strspn(b, DIGITS));
        if (order)
            return order;
        a += length;
        b += length;
    }
    return 0;
}

/* Of NAME and NAME.hansa, the plain one counts as the newer. */
static int by_age(const void *first, const void *second) {
    const checkpoint *a = first;
    const checkpoint *b = second;
    int order = strcmp(a->pattern, b->pattern);
    if (!order)
        order =
            compare_numbers(first_counter(hansa_last_name(a->path)), first_counter(hansa_last_name(b->path)));
    return order ? order : strcmp(b->path, a->path);
}

static void free_checkpoint(checkpoint *own) {
    free(own->path);
    free(own->pattern);
    hansa_survey_free(&own->files);
}

/* Trainers delete checkpoints at any time. */
hansa_status hansa_survey_checkpoint(checkpoint_list *list, checkpoint *own) {
    hansa_survey_free(&own->files);
    own->files = (survey){0};
    own->plain_count = own->archive_count = list->names.size = 0;
    file_facts facts;
    TRY(hansa_look_up(own->path, false, &facts));
    if (facts.kind != IS_FILE && facts.kind != IS_FOLDER)
        return HANSA_OK;
    hansa_status status = hansa_survey_folder(list->call, own->path, FOLLOW_NO_LINK, &own->files);
    if (status == HANSA_ERROR_IO && (hansa_last_errno() == ENOENT || hansa_last_errno() == EACCES)) {
        hansa_tree_free(&own->files.found);
        return HANSA_OK;
    }
    for (size_t i = 0; i < own->files.found.count; i++) {
        const tree_entry *entry = &own->files.found.entries[i];
        own->plain_count += entry->role == ROLE_WEIGHTS || entry->role == ROLE_NUMBERS;
        own->archive_count += entry->role == ROLE_ARCHIVE;
    }
    return status;
}

static hansa_status add_if_checkpoint(checkpoint_list *list, const char *run, const char *name) {
    path_text path;
    path_text pattern;
    TRY(find_pattern(name, &pattern));
    if (!*pattern.text)
        return HANSA_OK;
    TRY(hansa_join_path(run, name, &path));
    checkpoint own = {.path = hansa_copy_text(path.text), .pattern = hansa_copy_text(pattern.text)};
    hansa_status status = own.path && own.pattern ? hansa_survey_checkpoint(list, &own)
                                                  : FAIL_MEMORY("the list of checkpoints");
    bool holds_weights = own.plain_count || own.archive_count;
    if (status == HANSA_OK && holds_weights)
        status = hansa_buffer_append(&list->memory, &own, sizeof own);
    if (status != HANSA_OK || !holds_weights)
        free_checkpoint(&own);
    return status;
}

hansa_status hansa_find_checkpoints(path_call *call, const char *run, checkpoint_list *list) {
    *list = (checkpoint_list){.call = call};
    item_list names = {0};
    hansa_status status = hansa_list_names(run, &names);
    for (size_t i = 0; status == HANSA_OK && i < item_count(&names); i++)
        status = add_if_checkpoint(list, run, items_of(&names)[i].path);
    hansa_drop_items(&names);
    if (checkpoint_count(list))
        qsort(checkpoints_in(list), checkpoint_count(list), sizeof(checkpoint), by_age);
    return status;
}

void hansa_checkpoint_list_free(checkpoint_list *list) {
    for (size_t i = 0; i < checkpoint_count(list); i++)
        free_checkpoint(&checkpoints_in(list)[i]);
    hansa_buffer_free(&list->memory);
    hansa_buffer_free(&list->names);
}

size_t hansa_sequence_length(const checkpoint_list *list, const checkpoint *first) {
    const checkpoint *end = first;
    while (end < checkpoints_in(list) + checkpoint_count(list) && strcmp(end->pattern, first->pattern) == 0)
        end++;
    return (size_t)(end - first);
}

/* ---- Who holds a file ---- */

typedef struct file_name {
    const tree_entry *entry;
    const checkpoint *holder;
} file_name;

typedef struct name_counts {
    uint64_t all, own;
    bool is_current; /* some checkpoint has it as a file of its own */
    bool is_first;   /* of the holder's names for it */
} name_counts;

static int by_file(const void *a, const void *b) {
    return compare_identities(&((const file_name *)a)->entry->facts, &((const file_name *)b)->entry->facts);
}

static hansa_status sort_names(checkpoint_list *list) {
    for (size_t i = 0; i < checkpoint_count(list); i++) {
        const checkpoint *own = &checkpoints_in(list)[i];
        for (size_t at = 0; at < own->files.found.count; at++)
            TRY(hansa_buffer_append(&list->names, &(file_name){&own->files.found.entries[at], own},
                                    sizeof(file_name)));
    }
    qsort(list->names.data, list->names.size / sizeof(file_name), sizeof(file_name), by_file);
    return HANSA_OK;
}

static hansa_status count_names(checkpoint_list *list, file_name wanted, name_counts *counts) {
    if (!list->names.size)
        TRY(sort_names(list));
    const file_name *first = (const file_name *)list->names.data;
    size_t count = list->names.size / sizeof wanted;
    const file_name *each = bsearch(&wanted, first, count, sizeof wanted, by_file);
    while (each > first && !by_file(each - 1, &wanted))
        each--;
    *counts = (name_counts){0};
    for (; each < first + count && !by_file(each, &wanted); each++) {
        counts->all++;
        counts->is_first |= !counts->own && each->entry == wanted.entry;
        counts->own += each->holder == wanted.holder;
        counts->is_current |= each->entry->role != ROLE_LINKED_BASE;
    }
    return HANSA_OK;
}

hansa_status hansa_measure_orphans(checkpoint_list *list, const checkpoint *own, uint64_t *room) {
    *room = 0;
    for (size_t i = 0; i < own->files.found.count; i++) {
        const tree_entry *entry = &own->files.found.entries[i];
        name_counts counts;
        if (!is_linked_file(entry))
            continue;
        TRY(count_names(list, (file_name){entry, own}, &counts));
        *room += counts.is_first && !counts.is_current && entry->facts.name_count <= counts.all
                     ? entry->facts.size
                     : 0;
    }
    return HANSA_OK;
}

hansa_status hansa_checkpoint_depth(const checkpoint *own, unsigned *depth) {
    *depth = 0;
    for (size_t i = 0; i < own->files.found.count; i++) {
        const tree_entry *entry = &own->files.found.entries[i];
        unsigned found = 0;
        hansa_status status =
            entry->role == ROLE_ARCHIVE ? hansa_trace_own_links(entry->path, NULL, &found) : HANSA_OK;
        if (status == HANSA_OK)
            *depth = found > *depth ? found : *depth;
        else if (!hansa_is_fault_of_links(status))
            return status;
    }
    return HANSA_OK;
}

/* ---- Reporting ---- */

static hansa_status add_original_size(const path_call *call, const tree_entry *entry, uint64_t *size) {
    input_file input = {0};
    hansa_archive *archive = NULL;
    hansa_status status =
        entry->role == ROLE_ARCHIVE ? hansa_open_if_archive(call, entry->path, &input, &archive) : HANSA_OK;
    *size += archive ? hansa_archive_size(archive) : entry->role == ROLE_MANIFEST ? 0 : entry->facts.size;
    hansa_archive_close(archive);
    hansa_input_close(&input);
    return status;
}

static hansa_status report_one(checkpoint_list *list, const checkpoint *own, json_report *report) {
    uint64_t size = 0;
    uint64_t stored = 0;
    uint64_t freed = 0;
    unsigned depth = 0;
    for (size_t i = 0; i < own->files.found.count; i++) {
        const tree_entry *entry = &own->files.found.entries[i];
        name_counts counts;
        if (entry->facts.kind != IS_FILE)
            continue;
        TRY(count_names(list, (file_name){entry, own}, &counts));
        freed += counts.is_first && entry->facts.name_count <= counts.own ? entry->facts.size : 0;
        if (entry->role != ROLE_LINKED_BASE) {
            stored += entry->facts.size;
            TRY(add_original_size(list->call, entry, &size));
        }
    }
    TRY(hansa_checkpoint_depth(own, &depth));
    hansa_report_add(report, NULL,
                     json_pack("{s:o, s:b, s:I, s:I, s:i, s:I}", "path",
                               hansa_json_path(hansa_last_name(own->path)), "archive", !own->plain_count,
                               "size", (json_int_t)size, "stored_size", (json_int_t)stored, "depth",
                               (int)depth, "frees", (json_int_t)freed));
    return HANSA_OK;
}

static bool is_run(const checkpoint_list *list) {
    for (size_t i = 0; i < checkpoint_count(list); i++) {
        const checkpoint *own = &checkpoints_in(list)[i];
        if (hansa_sequence_length(list, own) > 1 || hansa_own_manifest(&own->files))
            return true;
    }
    return false;
}

hansa_status hansa_report_checkpoints(path_call *call, const char *run, json_report *report) {
    checkpoint_list list;
    hansa_status status = hansa_find_checkpoints(call, run, &list);
    if (status == HANSA_OK && is_run(&list)) {
        hansa_report_open_list(report, "checkpoints");
        for (size_t i = 0; status == HANSA_OK && i < checkpoint_count(&list); i++)
            status = report_one(&list, &checkpoints_in(&list)[i], report);
        hansa_report_close_list(report);
    }
    hansa_checkpoint_list_free(&list);
    return status;
}
