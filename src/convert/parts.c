#include "convert/parts.h"

#include "core/bytes.h"
#include "folder/shard_check.h"

#include <stdlib.h>

/* Programs that read safetensors files and would ignore scales, by a key of config.json or a file's name. */
static const struct {
    const char *key, *file, *loader;
} plain_loaders[] = {
    {"_class_name", "model_index.json", "diffusers"},
    {"pretrained_cfg", NULL, "timm"},
    {"architecture", NULL, "timm"},
    {"in_features", "modules.json", "sentence-transformers"},
    {NULL, "adapter_config.json", "PEFT"},
    {NULL, "open_clip_config.json", "OpenCLIP"},
    {NULL, "params.json", "the model's reference code"},
};

static hansa_text name_of(const tree_entry *entry) {
    return text_from(hansa_last_name(entry->path));
}

bool hansa_is_shard(const tree_entry *entry) {
    return entry_holds_weights(entry) && !entry->is_redundant && hansa_has_safetensors_name(entry->path);
}

bool hansa_is_config(const tree_entry *entry) {
    return !entry_is_folder(entry) && text_is(name_of(entry), CONFIG_NAME);
}

bool hansa_is_shard_index(const tree_entry *entry) {
    return !entry_is_folder(entry) && hansa_has_index_name(entry->path) &&
           strstr(name_of(entry).data, ".safetensors.");
}

/* Without the extension, a variant such as .fp16, or a shard's number. It points into `room`. */
static hansa_text stem_of(const char *path, path_text *room) {
    const char *name = hansa_name_unsharded(hansa_last_name(path), room) == HANSA_OK ? room->text : "";
    return (hansa_text){name, strcspn(name, ".")};
}

static part_role role_of(const char *path) {
    path_text room;
    hansa_text stem = stem_of(path, &room);
    return text_is(stem, "model")                         ? MAIN_PART
           : text_starts_with(stem, text_from("adapter")) ? ADAPTER_PART
                                                          : OTHER_PART;
}

/* As in model-00001-of-00004.safetensors; or else 1. */
static size_t shards_by_name(const char *path) {
    const char *name = hansa_last_name(path);
    const char *of = strstr(name, "-of-");
    return of && of > name && hansa_is_number((hansa_text){of - 1, 1})
               ? strtoul(of + strlen("-of-"), NULL, 10)
               : 1;
}

bool hansa_is_left_over(const model_set *set, const tree_entry *entries, const tree_entry *entry) {
    return hansa_is_shard_index(entry) && !set->parts[set->shards[entry - entries].part].list.file_count;
}

bool hansa_is_stale_copy(const model_set *set, const tree_entry *entry) {
    const model_folder *folder = &set->folders[entry->parent];
    path_text room;
    hansa_text stem = stem_of(entry->path, &room);
    if (!folder->has_shards)
        return !folder->is_module;
    return table_has(&folder->stems, stem) ||
           hansa_is_among(stem, "pytorch_model tf_model flax_model rust_model diffusion_flax_model");
}

static hansa_status note_config(model_folder *folder) {
    folder->kind = hansa_kind_of(folder->config);
    for (size_t i = 0; i < COUNT_OF(plain_loaders); i++)
        if (plain_loaders[i].key && json_object_get(folder->config, plain_loaders[i].key))
            folder->plain_loader = plain_loaders[i].loader;
    return hansa_read_config_settings(folder->config, folder->settings);
}

static hansa_status read_config(const char *path, model_folder *folder) {
    TRY(hansa_read_json_file(path, &folder->config));
    return hansa_blame_path(note_config(folder), path);
}

static hansa_status read_side_file(const char *path, model_folder *folder) {
    json_t *document = NULL;
    TRY(hansa_read_json_file(path, &document));
    hansa_status status = hansa_read_settings(document, folder->settings);
    json_decref(document);
    return hansa_blame_path(status, path);
}

static hansa_status open_folder(model_folder *folder) {
    folder->has_shards = true;
    folder->settings = calloc(1, sizeof *folder->settings);
    return folder->settings ? HANSA_OK : FAIL_MEMORY("the list of shards");
}

static size_t add_part(model_set *set, model_folder *folder, const char *path) {
    set->parts[set->part_count] = (model_part){.folder = folder, .role = role_of(path)};
    folder->has_main_part |= role_of(path) == MAIN_PART;
    return set->part_count++;
}

static hansa_status note_index(model_set *set, const tree *found, const tree_entry *entry,
                               const json_t *shards) {
    model_folder *folder = &set->folders[entry->parent];
    size_t number = set->shards[entry - found->entries].part = add_part(set, folder, entry->path);
    set->parts[number].is_indexed = true;
    if (!folder->contents && !(folder->contents = json_object()))
        return FAIL_MEMORY("the index of shards");
    FOR_EACH_MEMBER (member, shards)
        if (!table_has(&folder->indexed, member_key(member)))
            TRY(hansa_note_number(&folder->indexed, member_key(member), number));
    return HANSA_OK;
}

static hansa_status read_index(model_set *set, const tree *found, const tree_entry *entry) {
    shard_index index;
    hansa_status status = hansa_read_shard_index(entry->path, &index);
    if (status == HANSA_OK)
        status = hansa_blame_path(note_index(set, found, entry, index.shards), entry->path);
    hansa_shard_index_free(&index);
    return status;
}

/* Loaders read every shard whole, wherever the index says that a tensor lies, and a cast lists them anew. */
static hansa_status pass_over_misplaced(void *user, hansa_status status, const tree_entry *entry) {
    (void)user;
    (void)entry;
    return status == HANSA_ERROR_CORRUPT ? HANSA_OK : status;
}

static hansa_status check_indexes(path_call *call, const model_set *set, const tree *found) {
    survey folder = {.call = call, .found = *found};
    for (const tree_entry *entry = found->entries + 1; entry < found->entries + found->count; entry++)
        if (hansa_is_shard_index(entry) && set->folders[entry->parent].has_shards)
            TRY(hansa_check_shards(&folder, entry, pass_over_misplaced, NULL));
    return HANSA_OK;
}

static hansa_status read_description(model_set *set, const tree *found, const tree_entry *entry) {
    model_folder *folder = &set->folders[entry->parent];
    for (size_t i = 0; i < COUNT_OF(plain_loaders); i++)
        if (hansa_is_among(name_of(entry), plain_loaders[i].file))
            folder->plain_loader = plain_loaders[i].loader;
    folder->is_in_pipeline |= text_is(name_of(entry), "model_index.json");
    folder->is_module |= hansa_is_config(entry) || text_is(name_of(entry), "adapter_config.json");
    bool is_side_file = !entry_is_folder(entry) && hansa_is_among(name_of(entry), SETTINGS_FILES);
    bool is_read =
        folder->has_shards && (hansa_is_config(entry) || hansa_is_shard_index(entry) || is_side_file);
    if (entry->role == ROLE_LINK && (is_read || hansa_has_safetensors_name(entry->path)))
        return FAIL_AT(
            entry->path, HANSA_ERROR_INVALID_ARGUMENT,
            "a cast must rewrite this, but it is a link that leads out of the folder; put a copy in "
            "its place");
    if (!is_read)
        return HANSA_OK;
    if (hansa_is_shard_index(entry))
        return read_index(set, found, entry);
    return (is_side_file ? read_side_file : read_config)(entry->path, folder);
}

static bool repeats_a_name(const model_part *part, const hansa_model *model) {
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; (entry = hansa_model_get_entry(model, i)); i++)
        if (table_has(&part->names, entry_name(entry)))
            return true;
    return false;
}

static hansa_status note_names(model_part *part, const hansa_model *model) {
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; (entry = hansa_model_get_entry(model, i)); i++)
        TRY(hansa_table_set(&part->names, entry_name(entry), json_null()));
    return HANSA_OK;
}

/* Files that no index lists are one model for as long as their tensors' names differ. */
static hansa_status choose_part(model_set *set, model_folder *folder, const input_file *input,
                                size_t *number) {
    path_text name;
    TRY(hansa_name_as(hansa_last_name(input->path), false, &name));
    if (hansa_find_number(&folder->indexed, text_from(name.text), number))
        return HANSA_OK;
    size_t *open = &folder->open_parts[role_of(input->path)];
    if (!*open || repeats_a_name(&set->parts[*open - 1], input->model))
        *open = add_part(set, folder, input->path) + 1;
    *number = *open - 1;
    return note_names(&set->parts[*number], input->model);
}

static hansa_status list_with_base(path_call *call, input_file *input) {
    TRY(hansa_input_list(call, input));
    return hansa_blame_path(hansa_advise(call, hansa_model_set_base(input->model, call->base)), input->path);
}

static hansa_status add_file(model_part *part, const input_file *input) {
    return hansa_buffer_append(&part->files, &(model_file){.model = input->model, .path = input->path},
                               sizeof(model_file));
}

static hansa_status add_shard(path_call *call, model_set *set, const tree_entry *entry, size_t number,
                              shard *added) {
    model_folder *folder = &set->folders[entry->parent];
    TRY(hansa_input_open_among(call, entry->path, &entry->facts, number, &added->input));
    TRY(list_with_base(call, &added->input));
    TRY(hansa_note_number(&folder->stems, stem_of(entry->path, &(path_text){0}), 0));
    TRY(choose_part(set, folder, &added->input, &added->part));
    added->place = set->parts[added->part].files.size / sizeof(model_file);
    return add_file(&set->parts[added->part], &added->input);
}

static void ready_part(const path_call *call, model_part *part) {
    const model_folder *folder = part->folder;
    inventory *list = &part->list;
    *list = (inventory){.context = call->context,
                        .files = (model_file *)part->files.data,
                        .file_count = part->files.size / sizeof(model_file),
                        .settings = folder->settings,
                        .is_said_to_be_scaled = folder->settings->programs && part->role != ADAPTER_PART,
                        .may_have_usual_tiles = !folder->config || folder->settings->programs,
                        .override = hansa_option_name(call, "as_stored")};
    part->files = (buffer){0};
    hansa_table_free(&part->names);
    for (size_t i = 0; !part->is_indexed && i < list->file_count; i++)
        list->is_fragment |= shards_by_name(list->files[i].path) > list->file_count;
}

static hansa_status make_room(model_set *set, size_t count) {
    set->folders = calloc(count, sizeof *set->folders);
    set->shards = calloc(count, sizeof *set->shards);
    set->parts = calloc(count, sizeof *set->parts);
    if (!set->folders || !set->shards || !set->parts)
        return FAIL_MEMORY("the list of shards");
    set->entry_count = count;
    return HANSA_OK;
}

hansa_status hansa_find_parts(path_call *call, const tree *found, model_set *set) {
    const tree_entry *entries = found->entries;
    TRY(make_room(set, found->count));
    for (size_t i = 1; i < found->count; i++)
        if (hansa_is_shard(&entries[i]) && !set->folders[entries[i].parent].has_shards)
            TRY(open_folder(&set->folders[entries[i].parent]));
    for (size_t i = 1; i < found->count; i++)
        TRY(read_description(set, found, &entries[i]));
    TRY(check_indexes(call, set, found));
    size_t shard_count = 0;
    for (size_t i = 0; i < found->count; i++) {
        model_folder *own = &set->folders[i];
        own->is_in_pipeline |= set->folders[entries[i].parent].is_in_pipeline;
        own->plain_loader = own->is_in_pipeline ? "diffusers" : own->plain_loader;
        set->has_loader |= own->plain_loader || own->kind.has_model_type;
        if (hansa_is_shard(&entries[i]))
            TRY(add_shard(call, set, &entries[i], shard_count++, &set->shards[i]));
    }
    if (!shard_count)
        return FAIL(HANSA_ERROR_WRONG_FORMAT,
                    "this folder holds no safetensors file, or archive of one, and only those can be cast");
    for (size_t i = 0; i < set->part_count; i++)
        ready_part(call, &set->parts[i]);
    return HANSA_OK;
}

static bool may_be_scaled(const hansa_model *model) {
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; (entry = hansa_model_get_entry(model, i)); i++)
        if (entry->rank >= 2 && entry->dtype != HANSA_BOOL && hansa_dtype_bits(entry->dtype) <= 8)
            return true;
    return false;
}

static hansa_status read_beside(const char *path, hansa_text name, model_folder *folder) {
    path_text beside;
    file_facts facts;
    hansa_parent_path(path, &beside);
    TRY(hansa_print_path(&beside, "%s/%.*s", beside.text, (int)name.size, name.data));
    TRY(hansa_look_up(beside.text, true, &facts));
    if (facts.kind != IS_FILE)
        return HANSA_OK;
    return (text_is(name, CONFIG_NAME) ? read_config : read_side_file)(beside.text, folder);
}

hansa_status hansa_part_of_file(path_call *call, input_file *input, model_set *set) {
    TRY(make_room(set, 1));
    model_folder *folder = set->folders;
    TRY(open_folder(folder));
    TRY(list_with_base(call, input));
    /* What lies beside a plain file may be about another, so only a lack of memory counts then. */
    bool needs_settings = may_be_scaled(input->model);
    FOR_EACH_WORD (name, input->is_named_file ? CONFIG_NAME " " SETTINGS_FILES : "") {
        hansa_status status = read_beside(input->path, name, folder);
        TRY(needs_settings || status == HANSA_ERROR_OUT_OF_MEMORY ? status : HANSA_OK);
    }
    if (!needs_settings) {
        hansa_settings_free(folder->settings);
        *folder->settings = (stored_settings){0};
    }
    /* No config is written. */
    json_decref(folder->config);
    folder->config = NULL;
    model_part *part = &set->parts[add_part(set, folder, input->path)];
    TRY(add_file(part, input));
    ready_part(call, part);
    return HANSA_OK;
}

void hansa_model_set_free(model_set *set) {
    for (size_t i = 0; i < set->part_count; i++) {
        model_part *part = &set->parts[i];
        hansa_inventory_free(&part->list);
        hansa_buffer_free(&part->files);
        hansa_table_free(&part->names);
    }
    for (size_t i = 0; i < set->entry_count; i++) {
        model_folder *folder = &set->folders[i];
        hansa_input_close(&set->shards[i].input);
        if (folder->settings)
            hansa_settings_free(folder->settings);
        free(folder->settings);
        json_decref(folder->config);
        hansa_table_free(&folder->indexed);
        hansa_table_free(&folder->stems);
        json_decref(folder->contents);
    }
    free(set->folders);
    free(set->shards);
    free(set->parts);
}
