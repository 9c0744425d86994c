#include "folder/sharing.h"

#include "archive/index.h"
#include "core/text_search.h"
#include "folder/base_files.h"
#include "folder/trainer_files.h"
#include "model/data_files.h"
#include "model/file_rank.h"
#include "model/narrow_by_base.h"
#include "model/survey.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>

/* An estimate is made for every folder, and smaller tensors would cost more than they tell. */
enum { SMALLEST_ESTIMATED = 64 << 10 };

typedef struct planner {
    folder_plan *plan;
    sharing *planned;
    bool only_estimates;
    const hansa_archive *old; /* of the file that is being sketched, if it has one already */
    repeat_finder finder;
    wide_search wides, wides_of_base;
    size_t planned_wides;
    double repeated_size;
} planner;

/* Whoever compresses or copies the file reports what is wrong with it. */
static hansa_status unless_about_file(hansa_status status) {
    return status == HANSA_ERROR_OUT_OF_MEMORY || status == HANSA_ERROR_CANCELLED || status == HANSA_ERROR_IO
               ? status
               : HANSA_OK;
}

/* ---- Sketching ---- */

static hansa_status sketch_entry(const planner *own, shared_file *file, scale_finder *scales,
                                 const hansa_model_entry *entry) {
    shared_tensor made = {.is_wide = hansa_entry_is_wide(entry) && entry->size >= SMALLEST_NARROWED &&
                                     !file->is_optimizers};
    bool is_telling = false;
    if (entry->size >= (own->only_estimates ? SMALLEST_ESTIMATED : SMALLEST_SKETCHED) &&
        entry->offset + entry->size <= file->original->size)
        TRY(hansa_sketch_tensor(file->original, entry, &made.sketch.seen, &is_telling));
    if (!is_telling)
        return HANSA_OK;
    if (own->old && hansa_archive_refers(own->old, entry->offset, entry->size)) {
        made.sketch.depth = file->borrowed.depth;
        made.sketch.is_turned = true;
    }
    TRY(hansa_describe_narrow(scales, entry, &made.narrow));
    return hansa_buffer_append(&file->tensors, &made, sizeof made);
}

static hansa_status sketch_list(const planner *own, shared_file *file, scale_finder *scales) {
    const tensor_list *list = scales->list;
    uint64_t covered = 0;
    for (const hansa_model_entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        if (entry->offset < covered)
            continue;
        covered = entry->offset + entry->size;
        TRY(hansa_note_activity(own->plan->call));
        TRY(sketch_entry(own, file, scales, entry));
    }
    file->rank = file->is_optimizers ? UINT_MAX
                                     : hansa_rank_file((const shared_tensor *)file->tensors.data,
                                                       file->tensors.size / sizeof(shared_tensor));
    hansa_model_entry whole = entry_for_bytes(file->original->size);
    return list->count ? HANSA_OK : sketch_entry(own, file, scales, &whole);
}

static hansa_status sketch_file(const planner *own, shared_file *file) {
    assert(file->original);
    source_reader reader = {.source = file->original};
    const file_format *format = NULL;
    tensor_list list;
    hansa_status status =
        unless_about_file(file->archive ? hansa_survey_archive(file->archive, &format, &list)
                                        : hansa_survey(&reader, SNIFF_SIZE, &format, &list));
    if (status == HANSA_OK)
        status = hansa_list_data_file(file->original, &format, &list);
    if (status == HANSA_OK)
        status = hansa_tensor_list_admit_unlisted(&list);
    file->is_safetensors = format == &hansa_safetensors_format;
    file->is_gguf = format == &hansa_gguf_format;
    scale_finder scales = {&list, file->original->size, NULL};
    if (status == HANSA_OK)
        status = sketch_list(own, file, &scales);
    hansa_scale_finder_free(&scales);
    hansa_tensor_list_free(&list);
    hansa_reader_close(&reader);
    return status;
}

/* ---- Choosing the files ---- */

/* Its source holds no descriptor, and fails if the file has changed since the survey. */
static hansa_status open_original(const planner *own, shared_file *file) {
    const tree_entry *entry = file->step->entry;
    TRY(hansa_input_open_among(own->plan->call, entry->path, &entry->facts, SIZE_MAX, &file->input));
    file->original = file->input.source;
    if (file->step->fate == FILE_IS_TREATED)
        return HANSA_OK;
    TRY(hansa_archive_open(file->input.source, &file->archive));
    file->original = &file->archive->original;
    return HANSA_OK;
}

/* Sketching takes many short reads, so a plain file is held open for that. */
static hansa_status add_file(const planner *own, shared_file *file) {
    TRY(open_original(own, file));
    const hansa_source *lasting = file->original;
    hansa_source *held = NULL;
    if (!file->archive)
        TRY(hansa_source_from_path(file->step->entry->path, &held));
    file->original =
        held && held->size == file->step->entry->facts.size && source_can_seek(held) ? held : lasting;
    hansa_status status = held ? hansa_place_as_known(own->plan, file->step, held) : HANSA_OK;
    if (status == HANSA_OK)
        status = sketch_file(own, file);
    file->original = lasting;
    hansa_source_close(held);
    return status;
}

/* Only an archive with the note of a shared folder is kept from being removed while another needs it. */
static hansa_status add_old_file(planner *own, shared_file *file) {
    const folder_step *step = file->step;
    path_text path;
    input_file input;
    hansa_archive *old = NULL;
    TRY(hansa_join_path(own->plan->out_path, step->name, &path));
    hansa_status status =
        hansa_open_if_archive(own->plan->call, step->is_reused ? path.text : step->entry->path, &input, &old);
    if (old && !old->is_delta && old->borrowed.own_name && strcmp(old->borrowed.own_name, step->name) == 0) {
        file->borrowed.depth = old->borrowed.depth;
        own->old = old;
        status = add_file(own, file);
        own->old = NULL;
    }
    hansa_archive_close(old);
    hansa_input_close(&input);
    return status;
}

/* Loaders most often read the safetensors file. */
static int lenders_first(const void *first, const void *second) {
    const shared_file *a = first;
    const shared_file *b = second;
    if (a->is_written != b->is_written)
        return a->is_written - b->is_written;
    if (a->borrowed.depth != b->borrowed.depth)
        return compare_u64(a->borrowed.depth, b->borrowed.depth);
    if (a->rank != b->rank)
        return compare_u64(a->rank, b->rank);
    return a->is_safetensors != b->is_safetensors ? b->is_safetensors - a->is_safetensors
                                                  : hansa_compare_numbered(a->step->name, b->step->name);
}

static hansa_status add_files(planner *own) {
    folder_plan *plan = own->plan;
    sharing *planned = own->planned;
    folder_step *older = (folder_step *)plan->older_steps.data;
    size_t count = plan->named_count + plan->older_steps.size / sizeof *older;
    if (!(planned->files = calloc(count + 1, sizeof *planned->files)))
        return FAIL_MEMORY("the list of files");
    for (size_t i = 0; i < count; i++) {
        folder_step *step = i < plan->named_count ? plan->by_name[i] : &older[i - plan->named_count];
        if (step->kind != LISTED_ARCHIVE)
            continue;
        shared_file *file = &planned->files[planned->count++];
        *file = (shared_file){step, .is_written = step->fate == FILE_IS_TREATED && !step->is_reused,
                              .is_optimizers = hansa_has_optimizer_name(step->name)};
        if (file->is_written || !own->only_estimates)
            TRY(hansa_blame_path(
                unless_about_file(file->is_written ? add_file(own, file) : add_old_file(own, file)),
                step->entry->path));
    }
    qsort(planned->files, planned->count, sizeof *planned->files, lenders_first);
    return HANSA_OK;
}

/* ---- Planning the loans ---- */

/* `numbers` has, for each file, 1 more than its number among this one's lenders. */
static hansa_status borrow(planner *own, shared_file *file, const repeat *found, uint64_t offset,
                           size_t *numbers) {
    borrowing *borrowed = &file->borrowed;
    const shared_file *from = &own->planned->files[found->file];
    if (!numbers[found->file]) {
        const char *name = from->step->name;
        TRY(hansa_add_lender(borrowed, (hansa_text){name, strlen(name)}, from->original));
        numbers[found->file] = lender_count(borrowed);
    }
    own->planned->builds_on_old |= from->step->is_reused;
    file->needs_base |= from->needs_base;
    borrowed->base = from->needs_base ? own->plan->call->base : borrowed->base;
    borrowed->depth = (unsigned)max_u64(borrowed->depth, found->depth);
    return hansa_add_loan(borrowed, numbers[found->file] - 1, found->terms, offset);
}

/* The base that the user named comes before a near copy. A file that deltas may need must not need them. */
static hansa_status wish_for(const planner *own, shared_file *file, const sketch *seen, repeat_wish *wish) {
    const path_call *call = own->plan->call;
    base_match match;
    *wish = WANTS_NO_LOAN;
    if (!file->is_written || hansa_reason_against_delta(call, &file->step->entry->facts))
        return HANSA_OK;
    TRY(hansa_base_resolve(call->base, seen->key, &match));
    file->needs_base |= match.count != 0;
    if (loan_count(&file->borrowed) < MOST_LOANS && lender_count(&file->borrowed) < MOST_LENDERS)
        *wish = match.count ? WANTS_A_COPY : WANTS_ANY_LOAN;
    return HANSA_OK;
}

/* In the order in which they are planned, after which each may lend. */
static hansa_status list_wide_tensors(planner *own) {
    for (size_t number = 0; number < own->planned->count; number++) {
        const shared_file *file = &own->planned->files[number];
        const shared_tensor *tensors = (const shared_tensor *)file->tensors.data;
        for (size_t i = 0; i < file->tensors.size / sizeof *tensors; i++) {
            const sketch *seen = &tensors[i].sketch.seen;
            base_part part = {.source = file->original,
                              .offset = seen->offset,
                              .size = seen->size,
                              .lender = file->step->name};
            if (tensors[i].is_wide)
                TRY(add_wide(&own->wides, (wide_tensor){part, seen->dtype, file->is_gguf, .owner = number}));
        }
    }
    const hansa_base *base = own->only_estimates ? NULL : own->plan->call->base;
    return base ? hansa_add_wide_parts(&own->wides_of_base, base, (memory_set){0}) : HANSA_OK;
}

/* Whoever borrows from a file must know that it will be predicted from the base. */
static hansa_status look_in_base(planner *own, shared_file *file, const shared_tensor *tensor) {
    wide_match match;
    TRY(unless_about_file(
        hansa_find_wide(&own->wides_of_base, file->original, &tensor->narrow, true, &match)));
    file->needs_base = match.wide;
    return HANSA_OK;
}

/* A copy in another format is no match here, unless its rows are reordered. */
static hansa_status find_wide(planner *own, const shared_file *file, const shared_tensor *tensor,
                              wide_match *match, repeat *found) {
    TRY(unless_about_file(
        hansa_find_wide(&own->wides, file->original, &tensor->narrow, file->is_gguf, match)));
    const wide_tensor *wide = match->wide;
    if (!wide || (wide->dtype == tensor->sketch.seen.dtype && match->recipe.order == ROWS_KEPT))
        return HANSA_OK;
    loan_terms terms = {wide->part.offset, wide->part.size, wide->dtype, wide->dtype, 0};
    *found = (repeat){true, wide->owner, terms, wide->depth + 1, wide->is_turned, true, match->saved};
    return HANSA_OK;
}

static hansa_status plan_tensor(planner *own, size_t number, shared_tensor *tensor, size_t *numbers) {
    shared_file *file = &own->planned->files[number];
    const sketch *seen = &tensor->sketch.seen;
    repeat_wish wish = WANTS_NO_LOAN;
    wide_match match;
    repeat found = {.is_found = false};
    TRY(wish_for(own, file, seen, &wish));
    if (wish == WANTS_ANY_LOAN)
        TRY(find_wide(own, file, tensor, &match, &found));
    tensor->sketch.file = number;
    TRY(hansa_find_repeat(&own->finder, tensor->sketch, wish, found, &found));
    if (tensor->is_wide) {
        wide_tensor *wide = &wide_tensors_of(&own->wides)[own->planned_wides++];
        wide->depth = found.is_found ? found.depth : tensor->sketch.depth;
        wide->is_turned = found.is_turned || tensor->sketch.is_turned;
        wide->can_lend = wide->depth < MOST_LOAN_DEPTH;
    }
    if (wish == WANTS_ANY_LOAN && !found.is_found && !file->needs_base)
        TRY(look_in_base(own, file, tensor));
    own->repeated_size += (double)seen->size * found.saved;
    if (!found.is_found || own->only_estimates)
        return HANSA_OK;
    TRY(borrow(own, file, &found, seen->offset, numbers));
    return found.is_narrowed ? hansa_narrow_last_loan(&file->borrowed, &match.recipe, seen->size) : HANSA_OK;
}

static hansa_status plan_file(planner *own, size_t number, size_t *numbers) {
    shared_file *file = &own->planned->files[number];
    shared_tensor *tensors = (shared_tensor *)file->tensors.data;
    base_match whole = {0};
    if (file->is_written && file->original) {
        hansa_model_entry bytes = entry_for_bytes(file->original->size);
        TRY(hansa_base_resolve(own->plan->call->base, hansa_entry_key(&bytes), &whole));
    }
    file->needs_base = whole.count;
    memset(numbers, 0, (number + 1) * sizeof *numbers);
    for (size_t i = 0; i < file->tensors.size / sizeof *tensors; i++) {
        TRY(hansa_note_activity(own->plan->call));
        TRY(plan_tensor(own, number, &tensors[i], numbers));
    }
    hansa_buffer_free(&file->tensors);
    hansa_finish_loans_to_write(&file->borrowed);
    if (!file->is_written || own->only_estimates)
        return HANSA_OK;
    file->step->shared = file;
    return (file->borrowed.own_name = hansa_copy_text(file->step->name)) ? HANSA_OK : FAIL_MEMORY("a path");
}

static hansa_status plan_all(planner *own) {
    TRY(add_files(own));
    size_t count = own->planned->count;
    const hansa_source **originals = malloc((count + 1) * sizeof(hansa_source *));
    size_t *numbers = malloc((count + 1) * sizeof *numbers);
    hansa_status status = originals && numbers ? list_wide_tensors(own) : FAIL_MEMORY("the list of files");
    own->finder.originals = own->only_estimates ? NULL : originals;
    for (size_t i = 0; status == HANSA_OK && i < count; i++) {
        originals[i] = own->planned->files[i].original;
        status = plan_file(own, i, numbers);
    }
    hansa_repeat_finder_free(&own->finder);
    hansa_wide_search_free(&own->wides);
    hansa_wide_search_free(&own->wides_of_base);
    free(originals);
    free(numbers);
    return status;
}

hansa_status hansa_plan_sharing(folder_plan *plan, sharing *planned) {
    return plan_all(&(planner){.plan = plan, .planned = planned});
}

/* The shards of one model repeat nothing, and may be huge. */
static hansa_status holds_several_models(const folder_plan *plan, bool *holds) {
    path_text last = {""};
    for (size_t i = 0; i < plan->named_count && !*holds; i++) {
        const folder_step *step = plan->by_name[i];
        path_text name;
        if (step->kind != LISTED_ARCHIVE || step->fate != FILE_IS_TREATED || step->is_reused)
            continue;
        TRY(hansa_name_unsharded(step->name, &name));
        *holds = *last.text && strcmp(last.text, name.text) != 0;
        last = name;
    }
    return HANSA_OK;
}

hansa_status hansa_estimate_sharing(folder_plan *plan, uint64_t *repeated_size) {
    bool is_worth_it = false;
    TRY(holds_several_models(plan, &is_worth_it));
    sharing planned = {0};
    planner own = {.plan = plan, .planned = &planned, .only_estimates = true};
    hansa_status status = is_worth_it ? plan_all(&own) : HANSA_OK;
    hansa_sharing_free(&planned);
    *repeated_size = (uint64_t)own.repeated_size;
    return status;
}

void hansa_sharing_free(sharing *planned) {
    for (shared_file *file = planned->files; file && file < planned->files + planned->count; file++) {
        hansa_borrowing_free(&file->borrowed);
        hansa_buffer_free(&file->tensors);
        hansa_archive_close(file->archive);
        hansa_input_close(&file->input);
    }
    free(planned->files);
}
