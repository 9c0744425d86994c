#include "folder/trainer_files.h"

#include <string.h>

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

bool hansa_has_trainer_model_name(const char *path) {
    static const char *const names[] = {"model.safetensors",      "pytorch_model.bin",
                                        "pytorch_model_fsdp.bin", "adapter_model.safetensors",
                                        "adapter_model.bin",      NULL};
    path_text name;
    return hansa_name_unsharded(hansa_last_name(path), &name) == HANSA_OK && is_among(name.text, names);
}

/* Accelerate's load_state() goes on without it too, and its checkpoints have no mark. */
static bool names_accelerates_state(const char *path) {
    return strncmp(hansa_last_name(path), "random_states_", strlen("random_states_")) == 0 &&
           hansa_has_extension(path, (const char *[]){".pkl", NULL});
}

bool hansa_has_trainer_state_name(const char *path) {
    static const char *const names[] = {"optimizer.pt", "optimizer.bin", "scheduler.pt", "scaler.pt", NULL};
    path_text name;
    return hansa_name_as(hansa_last_name(path), false, &name) == HANSA_OK &&
           (is_among(name.text, names) || names_accelerates_state(path) ||
            (strncmp(name.text, "rng_state", strlen("rng_state")) == 0 &&
             hansa_has_extension(name.text, (const char *[]){".pth", NULL})));
}

/* As in optimizer.pt, DeepSpeed's optim_states.pt and Megatron's distrib_optim.pt, but not in
 * model_optimized.onnx. */
bool hansa_has_optimizer_name(const char *path) {
    return strstr(path, "optimizer") || strstr(path, "optim_") || strstr(path, "optim.") ||
           strstr(path, "optim/");
}

typedef struct sighting {
    path_text folder;
    bool has_mark, has_plain_model, has_compressed_state;
} sighting;

static int note_name(void *user, const char *name) {
    sighting *seen = user;
    path_text plain;
    file_facts facts;
    seen->has_mark |= strcmp(name, TRAINER_MARK) == 0;
    seen->has_plain_model |= hansa_has_trainer_model_name(name) && !hansa_has_archive_name(name);
    if (hansa_has_trainer_state_name(name) && hansa_has_archive_name(name) &&
        hansa_join_path(seen->folder.text, name, &plain) == HANSA_OK &&
        hansa_name_as(plain.text, false, &plain) == HANSA_OK)
        seen->has_compressed_state |= hansa_os->describe(plain.text, true, &facts) == ENOENT;
    return 0;
}

static hansa_status look_beside(const char *path, sighting *seen) {
    *seen = (sighting){0};
    hansa_parent_path(path, &seen->folder);
    int error = hansa_os->list(seen->folder.text, note_name, seen);
    return error && error != ENOENT && error != ENOTDIR && error != EACCES
               ? FAIL_IO_AT(seen->folder.text, "cannot read", error)
               : HANSA_OK;
}

hansa_status hansa_check_state_may_go(const char *path) {
    sighting seen;
    if (!hansa_has_trainer_state_name(path))
        return HANSA_OK;
    TRY(look_beside(path, &seen));
    return (seen.has_mark || names_accelerates_state(path)) && seen.has_plain_model
               ? FAIL_AT(
                     path, HANSA_ERROR_INVALID_ARGUMENT,
                     "without this file its checkpoint would look whole, and a trainer would resume from it "
                     "with no such state; compress the weights along with it, or the whole checkpoint")
               : HANSA_OK;
}

hansa_status hansa_warn_of_compressed_state(const path_call *call, const char *path) {
    sighting seen;
    if (!hansa_has_trainer_model_name(path))
        return HANSA_OK;
    TRY(look_beside(path, &seen));
    if (seen.has_mark && seen.has_compressed_state)
        hansa_warn(call, path,
                   "the rest of this checkpoint is still compressed, and Trainer would resume without it; "
                   "restore all its files before you resume");
    return HANSA_OK;
}
