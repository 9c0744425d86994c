#include "folder/output.h"

#include "archive/index.h"
#include "folder/base_files.h"
#include "model/model.h"

#include <hansa/output.h>

#include <stdlib.h>

/* /dev/stdout is a link, which must not be replaced like the others. */
static hansa_status describe_target(const transaction_plan *plan, file_facts *target, bool *is_standard) {
    *is_standard = hansa_names_stream(plan->call, plan->target);
    file_facts own = {.kind = IS_MISSING};
    if (!*is_standard) {
        TRY(hansa_look_up(plan->target, true, target));
        TRY(hansa_look_up(plan->target, false, &own));
    }
    file_facts standard;
    if (*is_standard || own.kind == IS_LINK) {
        hansa_os->describe_open(STANDARD_OUTPUT, &standard);
        *is_standard = *is_standard || same_file(target, &standard);
    }
    if (*is_standard)
        *target = standard;
    return HANSA_OK;
}

static hansa_status begin_staged(const transaction_plan *plan, const input_file *input, lone_output *output) {
    output->is_staged = true;
    TRY(hansa_transaction_begin(plan, &output->change));
    const file_facts *replaced = &output->change.replaced;
    const file_facts *like = input && input->is_named_file ? &input->facts
                             : replaced->kind == IS_FILE   ? replaced
                                                           : NULL;
    return hansa_stage_file(&output->change, "", like, &output->file);
}

hansa_status hansa_lone_output_begin(const transaction_plan *plan, const input_file *input,
                                     lone_output *output) {
    *output = (lone_output){.name = plan->target, .file = hansa_output_file(plan->call, NO_FILE)};
    file_facts target;
    bool is_standard = false;
    TRY(describe_target(plan, &target, &is_standard));
    if (input && target.kind == IS_FILE && same_file(&target, &input->facts))
        return FAIL_AT(input->path, HANSA_ERROR_INVALID_ARGUMENT,
                       "the output is the same file as the input; choose another output");
    if (!is_standard && target.kind != IS_STREAM)
        return begin_staged(plan, input, output);
    if (!is_standard) {
        int error = hansa_os->open(plan->target, OPEN_TO_WRITE, &output->file.fd);
        return error ? FAIL_IO_AT(plan->target, "cannot open", error) : HANSA_OK;
    }
    output->name = OUTPUT_STREAM_NAME;
    output->file.fd = STANDARD_OUTPUT;
    return hansa_base_holds(plan->base, &target)
               ? FAIL_AT(output->name, HANSA_ERROR_INVALID_ARGUMENT,
                         "this file belongs to the base, so it must not be written to; choose another output")
               : HANSA_OK;
}

void hansa_lone_output_end(lone_output *output) {
    if (output->is_staged || output->file.fd != STANDARD_OUTPUT)
        hansa_close_staged(&output->file, HANSA_ERROR_CANCELLED);
    if (output->is_staged)
        hansa_transaction_end(&output->change);
}

struct hansa_output {
    path_call call;
    path_text path;
    lone_output lone;
    bool is_committed;
};

static hansa_status holds_part_of(const hansa_model *delta, const hansa_base *base, bool *holds) {
    const hansa_model_entry whole = entry_for_bytes(delta->info.size);
    TRY(hansa_base_lacks_wide(delta->archive, base, holds));
    *holds |= !delta->info.tensor_count;
    for (size_t i = 0; i <= delta->info.tensor_count && !*holds; i++) {
        const hansa_model_entry *entry = i ? hansa_model_get_entry(delta, i - 1) : &whole;
        base_match match;
        TRY(hansa_base_resolve(base, hansa_entry_key(entry), &match));
        if (holder_of(delta, entry) == delta)
            TRY(hansa_delta_gives(delta->archive, entry->offset, entry->size, match, holds));
    }
    return HANSA_OK;
}

/* Tensors in memory do not say which file they came from. */
static hansa_status check_base_is_elsewhere(hansa_output *output) {
    const file_facts *replaced = &output->lone.change.replaced;
    if (replaced->kind != IS_FILE || !replaced->size)
        return HANSA_OK;
    input_file old;
    hansa_status status = hansa_input_open(&output->call, output->path.text, &old);
    if (status == HANSA_OK)
        status = hansa_input_list(&output->call, &old);
    bool may_be_base = true;
    if (status == HANSA_OK && hansa_model_get_info(old.model)->needed_base)
        status = holds_part_of(old.model, output->lone.change.plan.base, &may_be_base);
    if (status == HANSA_OK && may_be_base)
        status = FAIL_AT(output->path.text, HANSA_ERROR_INVALID_ARGUMENT,
                         "this file may be where the base is stored, so a delta does not replace it; choose "
                         "another output");
    hansa_input_close(&old);
    return status;
}

static hansa_status open_output(const char *path, const hansa_base *base, const hansa_path_options *options,
                                hansa_output *output) {
    path_call *call = &output->call;
    output->lone.file.fd = NO_FILE;
    TRY(hansa_call_begin(NULL, options,
                         HANSA_PATH_FORCE | HANSA_PATH_SYNC | HANSA_PATH_STREAMS | HANSA_PATH_PARENTS, call));
    TRY(hansa_print_path(&output->path, "%s", path));
    transaction_plan plan = {call,  output->path.text,
                             false, call_has(call, HANSA_PATH_PARENTS),
                             base,  .last_writer_wins = call_has(call, HANSA_PATH_FORCE)};
    TRY(hansa_lone_output_begin(&plan, NULL, &output->lone));
    return base && !hansa_base_is_on_disk(base) ? check_base_is_elsewhere(output) : HANSA_OK;
}

hansa_status hansa_output_open(const char *path, const hansa_base *base, const hansa_path_options *options,
                               hansa_output **output) {
    REQUIRE_POINTER(output);
    *output = NULL;
    REQUIRE_POINTER(path);
    hansa_output *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_MEMORY("an output");
    hansa_status status = open_output(path, base, options, made);
    if (status == HANSA_OK)
        *output = made;
    else
        hansa_output_close(made);
    return status;
}

hansa_sink *hansa_output_sink(hansa_output *output) {
    return output ? &output->lone.file.sink : NULL;
}

hansa_status hansa_output_supersede(hansa_output *output, const char *path) {
    REQUIRE_POINTER(output);
    REQUIRE_POINTER(path);
    file_facts facts;
    TRY(hansa_look_up(path, true, &facts));
    if (facts.kind == IS_MISSING)
        return HANSA_OK;
    if (!output->lone.is_staged || facts.kind != IS_FILE || same_file(&facts, &output->lone.change.replaced))
        return FAIL_AT(path, HANSA_ERROR_INVALID_ARGUMENT,
                       "only a file can be superseded, and by another file");
    file_facts own;
    TRY(hansa_look_up(path, false, &own));
    return hansa_retire(&output->lone.change, path, &facts, own.kind == IS_LINK);
}

hansa_status hansa_output_commit(hansa_output *output) {
    REQUIRE_POINTER(output);
    lone_output *lone = &output->lone;
    if (output->is_committed || lone->file.has_failed)
        return FAIL_AT(lone->name, HANSA_ERROR_INVALID_ARGUMENT, "this output %s",
                       output->is_committed ? "was committed before"
                                            : "lacks bytes that could not be written");
    output->is_committed = true;
    if (!lone->is_staged)
        return HANSA_OK;
    hansa_status status = hansa_close_staged(&lone->file, hansa_sync_staged(&lone->change, &lone->file));
    TRY(hansa_blame_path(status, lone->name));
    TRY(hansa_need_base(&lone->change, lone->change.plan.base));
    return hansa_transaction_commit(&lone->change);
}

void hansa_output_close(hansa_output *output) {
    if (output)
        hansa_lone_output_end(&output->lone);
    free(output);
}
