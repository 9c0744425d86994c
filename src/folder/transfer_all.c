#include "folder/transfer.h"

#include "folder/base_files.h"
#include "folder/trainer_files.h"

#include <stdlib.h>
#include <string.h>

enum { INPUT, OUTPUT, SIDES };

typedef struct end_point {
    char *path; /* NULL for an output that has no name to take */
    char *resolved;
    file_facts facts;
} end_point;

typedef struct pair {
    end_point ends[SIDES];
    file_facts made; /* the output, once it is in place */
} pair;

/* Leaves `out` empty if the input's name gives none. */
static hansa_status name_by_custom(const path_call *call, direction way, const char *path, bool is_folder,
                                   path_text *out) {
    if (hansa_names_stream(call, path))
        return hansa_print_path(out, "%s", path);
    /* A compressed folder is its own output, and only the files that it has gained are compressed. */
    if (way == COMPRESSING)
        return hansa_print_path(out, "%s%s", path,
                                is_folder && hansa_has_archive_name(path) ? "" : ARCHIVE_SUFFIX);
    return hansa_name_as(way == REWRITING || hansa_has_archive_name(path) ? path : "", false, out);
}

/* As with cp, a folder receives the outputs, except that for one folder it is the output itself. */
static hansa_status name_output(const path_call *call, direction way, const end_point *input, size_t count,
                                const char *output, path_text *out) {
    bool is_folder = input->facts.kind == IS_FOLDER;
    if (!output)
        return name_by_custom(call, way, input->path, is_folder, out);
    file_facts given = {.kind = IS_MISSING};
    if (!hansa_names_stream(call, output))
        TRY(hansa_look_up(output, true, &given));
    bool receives = (given.kind == IS_FOLDER || hansa_is_separator(output[strlen(output) - 1])) &&
                    !hansa_names_stream(call, input->path) && (count > 1 || !is_folder);
    if (!receives && count > 1)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT,
                    "with several inputs, %s must name a folder that exists, or end in a slash",
                    hansa_option_name(call, "output"));
    if (!receives)
        return is_folder ? hansa_tidy_path(output, out) : hansa_print_path(out, "%s", output);
    TRY(name_by_custom(call, way, hansa_last_name(input->path), is_folder, out));
    return *out->text ? hansa_join_path(output, out->text, out) : HANSA_OK;
}

static hansa_status set_end(const path_call *call, const char *path, bool resolves, end_point *end) {
    path_text resolved = {""};
    if (!hansa_names_stream(call, path))
        TRY(hansa_look_up(path, true, &end->facts));
    if (resolves)
        TRY(hansa_resolve_path(path, &resolved));
    end->path = hansa_copy_text(path);
    end->resolved = hansa_copy_text(resolved.text);
    return end->path && end->resolved ? HANSA_OK : FAIL_MEMORY("a path");
}

static hansa_status plan_pair(const path_call *call, direction way, const char *input, size_t count,
                              const char *output, pair *planned) {
    REQUIRE_POINTER(input);
    file_facts facts = {.kind = IS_MISSING};
    path_text path;
    if (!hansa_names_stream(call, input))
        TRY(hansa_look_up(input, true, &facts));
    else if (count > 1)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "a pipe carries one file, so - must be the only input");
    TRY(facts.kind == IS_FOLDER ? hansa_tidy_path(input, &path) : hansa_print_path(&path, "%s", input));
    TRY(set_end(call, path.text, count > 1, &planned->ends[INPUT]));
    TRY(name_output(call, way, &planned->ends[INPUT], count, output, &path));
    return *path.text ? set_end(call, path.text, count > 1, &planned->ends[OUTPUT]) : HANSA_OK;
}

static bool reaches_into(const pair *inner, const pair *folder) {
    for (int own = 0; own < SIDES; own++)
        for (int other = 0; other < SIDES; other++)
            if (folder->ends[other].path &&
                hansa_lies_within(inner->ends[own].resolved, folder->ends[other].resolved))
                return true;
    return false;
}

/* One transfer could otherwise replace another's input or output, and removing inputs would then lose a
 * file. */
static hansa_status check_apart(const pair *own, const pair *other) {
    const end_point *out = &own->ends[OUTPUT];
    if (same_file(&out->facts, &other->ends[INPUT].facts))
        return FAIL_AT(
            out->path, HANSA_ERROR_INVALID_ARGUMENT,
            "this is both an input and an output; give the inputs one at a time, or choose another output");
    if (other->ends[OUTPUT].path && strcmp(out->resolved, other->ends[OUTPUT].resolved) == 0)
        return FAIL_AT(out->path, HANSA_ERROR_INVALID_ARGUMENT,
                       "two inputs would both be written here; give them one at a time, with an output each");
    if (other->ends[INPUT].facts.kind == IS_FOLDER && reaches_into(own, other))
        return FAIL_AT(
            own->ends[INPUT].path, HANSA_ERROR_INVALID_ARGUMENT,
            "this or its output lies inside another input, '%s', or its output; give them one at a time",
            hansa_printable(other->ends[INPUT].path).text);
    return HANSA_OK;
}

/* Names that differ may still be one to the file system, which shows only once the first has been made. */
static hansa_status check_not_just_made(const pair *own, const pair *pairs, size_t count) {
    const char *path = own->ends[OUTPUT].path;
    file_facts present = {.kind = IS_MISSING};
    if (count > 1 && path)
        TRY(hansa_look_up(path, false, &present));
    for (size_t i = 0; i < count; i++)
        if (same_file(&present, &pairs[i].made))
            return FAIL_AT(
                path, HANSA_ERROR_EXISTS,
                "two inputs would both be written here, since this file system takes '%s' for the same "
                "name; give one of them another output",
                hansa_printable(hansa_last_name(pairs[i].ends[OUTPUT].path)).text);
    return HANSA_OK;
}

static hansa_status transfer_pair(path_call *call, treatment *how, const pair *planned) {
    const end_point *input = &planned->ends[INPUT];
    const char *out_path = planned->ends[OUTPUT].path;
    if (!out_path && input->facts.kind == IS_MISSING)
        return FAIL_FILE(input->path, ENOENT, "there is no such file or folder");
    if (!out_path)
        return FAIL_AT(input->path, HANSA_ERROR_INVALID_ARGUMENT,
                       "this name does not end in " ARCHIVE_SUFFIX ", so name the output with %s",
                       hansa_option_name(call, "output"));
    return (input->facts.kind == IS_FOLDER ? hansa_transfer_folder
                                           : hansa_transfer_file)(call, how, input->path, out_path);
}

static hansa_status transfer_pairs(path_call *call, treatment *how, const char *const *inputs, size_t count,
                                   const char *output, pair *pairs) {
    for (size_t i = 0; i < count; i++)
        TRY(plan_pair(call, how->direction, inputs[i], count, output, &pairs[i]));
    for (size_t i = 0; i < count; i++)
        for (size_t other = 0; pairs[i].ends[OUTPUT].path && other < count; other++)
            TRY(other == i ? HANSA_OK : check_apart(&pairs[i], &pairs[other]));
    TRY(hansa_open_base(call, inputs, how->direction == COMPRESSING ? count : 0));
    for (size_t turn = 0; turn < 2 * count; turn++) {
        size_t i = turn % count;
        const end_point *ends = pairs[i].ends;
        /* A trainer's state goes after its weights, and comes back before them. */
        bool is_late = how->direction == COMPRESSING ? hansa_has_trainer_state_name(ends[INPUT].path)
                                                     : hansa_has_trainer_model_name(ends[INPUT].path);
        if (is_late != (turn >= count))
            continue;
        call->done = (hansa_progress){0};
        call->input_room = call->output_room = call->repeated_size = 0;
        hansa_status status = check_not_just_made(&pairs[i], pairs, count);
        if (status == HANSA_OK)
            status = hansa_blame_path(transfer_pair(call, how, &pairs[i]), ends[INPUT].path);
        if (status == HANSA_OK && count > 1)
            status = hansa_look_up(ends[OUTPUT].path, false, &pairs[i].made);
        TRY(hansa_deliver_result(call, &(hansa_path_result){.input = ends[INPUT].path,
                                                            .output = ends[OUTPUT].path,
                                                            .status = status,
                                                            .is_folder = ends[INPUT].facts.kind == IS_FOLDER,
                                                            .read = call->done.read,
                                                            .written = call->done.written,
                                                            .input_room = call->input_room,
                                                            .output_room = call->output_room,
                                                            .repeated_size = call->repeated_size}));
    }
    return HANSA_OK;
}

hansa_status hansa_transfer_all(path_call *call, treatment *how, const char *const *inputs, size_t count,
                                const char *output) {
    if (count)
        REQUIRE_POINTER(inputs);
    if (output && !*output)
        return FAIL(HANSA_ERROR_INVALID_ARGUMENT, "the name given as %s is empty",
                    hansa_option_name(call, "output"));
    pair *pairs = calloc(count + 1, sizeof *pairs);
    if (!pairs)
        return FAIL_MEMORY("the list of inputs");
    hansa_status status = transfer_pairs(call, how, inputs, count, output, pairs);
    for (size_t i = 0; i < count * SIDES; i++) {
        free(pairs[i / SIDES].ends[i % SIDES].path);
        free(pairs[i / SIDES].ends[i % SIDES].resolved);
    }
    free(pairs);
    return status;
}
