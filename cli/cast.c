#include "cast.h"

#include "cast_config.h"
#include "cast_report.h"
#include "json_file.h"
#include "models.h"
#include "output.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct shard {
    model_file file;
    char *folder;
    char *name;      /* without the suffix of an archive */
    json_t *results; /* of its tensors */
    json_t *outputs; /* the size of each tensor in its output */
} shard;

static struct {
    shard *shards;
    size_t count;
} cast;

static char *plain_name(const char *path) {
    return has_archive_name(path) ? without_archive_suffix(base_name(path))
                                  : checked(strdup(base_name(path)));
}

bool is_shard_name(const char *path) {
    char *name = plain_name(path);
    bool is_shard = has_safetensors_name(name);
    free(name);
    return is_shard;
}

static bool lies_beside(const shard *each, const char *path) {
    char *folder = parent_of(path);
    bool beside = strcmp(each->folder, folder) == 0;
    free(folder);
    return beside;
}

static bool is_index_name(const char *path) {
    const char *name = base_name(path);
    return strstr(name, ".safetensors.index.") && strcmp(strrchr(name, '.'), ".json") == 0;
}

bool describes_shards(const char *path) {
    for (size_t i = 0; i < cast.count; i++)
        if (lies_beside(&cast.shards[i], path))
            return strcmp(base_name(path), CONFIG_NAME) == 0 || is_index_name(path);
    return false;
}

static bool add_shard(const options *settings, const char *path, int fd) {
    shard *added = &cast.shards[cast.count++];
    *added = (shard){.folder = parent_of(path),
                     .name = plain_name(path),
                     .results = checked(json_array()),
                     .outputs = checked(json_object())};
    return (fd < 0 ? open_model(settings, path, &added->file)
                   : open_model_at(settings, path, fd, &added->file)) &&
           (hansa_model_set_base(added->file.model, the_base()) == HANSA_OK ||
            fail(path, "%s (--base gives it)", hansa_last_error()));
}

bool cast_open_folder(const options *settings, const tree *folder) {
    cast.shards = checked(calloc(folder->count, sizeof *cast.shards));
    for (const tree_entry *entry = folder->entries; entry < folder->entries + folder->count; entry++)
        if (!entry_is_folder(entry) && is_shard_name(entry->path) && !add_shard(settings, entry->path, -1))
            return false;
    /* So that a flaw in one is found before the work, not after it. */
    for (const tree_entry *entry = folder->entries; entry < folder->entries + folder->count; entry++) {
        if (entry_is_folder(entry) || !describes_shards(entry->path))
            continue;
        json_t *content = load_json_object(entry->path);
        if (!content)
            return false;
        json_decref(content);
    }
    return cast.count ||
           fail(folder->entries[0].path, "this folder holds no safetensors file, or archive of one");
}

static shard *shard_at(const char *path) {
    for (size_t i = 0; i < cast.count; i++)
        if (strcmp(cast.shards[i].file.input.path, path) == 0)
            return &cast.shards[i];
    return NULL;
}

typedef struct cast_callbacks {
    const options *settings;
    json_t *results;
    const hansa_compress_options *compress;
} cast_callbacks;

static bool is_kept(void *user, const hansa_conversion *tensor) {
    const cast_callbacks *own = user;
    char *text = checked(strndup(tensor->name, tensor->name_size));
    bool kept = false;
    for (int i = 0; i < own->settings->keep_count; i++)
        kept |= regexec(&own->settings->keep[i], text, 0, NULL, 0) == 0;
    free(text);
    return kept;
}

static void note_result(void *user, const hansa_conversion *result) {
    require(json_array_append_new(((cast_callbacks *)user)->results, describe_conversion(result)));
}

static bool pass_progress_on(void *user, const hansa_progress *progress) {
    const cast_callbacks *own = user;
    return own->compress->progress(own->compress->user, progress);
}

static void heed_config(const shard *own, hansa_convert_options *convert) {
    char *path = join_path(own->folder, CONFIG_NAME);
    json_t *config = access(path, F_OK) == 0 ? load_json_object(path) : NULL;
    read_stored_format(config, convert);
    json_decref(config);
    free(path);
}

/* The library refuses a file in which only some scales are missing. It cannot know when all are. */
static void check_lone_shard(const char *path, const hansa_model *model) {
    bool has_narrow = false;
    bool has_scales = false;
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; (entry = hansa_model_get_entry(model, i)); i++) {
        has_narrow |= strncmp(entry->dtype_name, "float8", strlen("float8")) == 0;
        has_scales |= strstr(entry->name, "scale") != NULL;
    }
    if (has_narrow && !has_scales && strstr(base_name(path), "-of-"))
        warning(path, "this shard has 8-bit floats and no scales; if those are in other shards, the result "
                      "is wrong, so cast the folder");
}

hansa_status cast_model(const options *settings, const input_file *input, hansa_sink *sink,
                        const char *out_path, const hansa_compress_options *compress) {
    bool in_folder = cast.shards;
    if (!in_folder) {
        cast.shards = checked(calloc(1, sizeof *cast.shards));
        if (!add_shard(settings, input->path, input->fd))
            return HANSA_ERROR_CANCELLED;
    }
    const shard *own = shard_at(input->path);
    const hansa_model **others = checked(calloc(cast.count, sizeof(hansa_model *)));
    hansa_compress_options archive = {.struct_size = sizeof archive, .flags = compress->flags};
    cast_callbacks callbacks = {settings, own->results, compress};
    hansa_convert_options convert = {.struct_size = sizeof convert,
                                     .scheme = settings->scheme.scaling ? &settings->scheme : NULL,
                                     .dtype = settings->scheme.dtype,
                                     .saturate = settings->saturate,
                                     .compress = has_archive_name(out_path) ? &archive : NULL,
                                     .shards = others,

                                     .keep = is_kept,
                                     .report = note_result,
                                     .progress = pass_progress_on,
                                     .user = &callbacks};
    if (in_folder)
        heed_config(own, &convert);
    else
        check_lone_shard(input->path, own->file.model);
    for (size_t i = 0; i < cast.count; i++)
        if (strcmp(cast.shards[i].folder, own->folder) == 0)
            others[convert.shard_count++] = cast.shards[i].file.model;
    hansa_status status = hansa_model_convert(NULL, own->file.model, sink, &convert);
    free(others);
    return status;
}

bool cast_note_output(const char *path, int out) {
    hansa_source *source = NULL;
    hansa_model *model = NULL;
    bool opened = lseek(out, 0, SEEK_SET) == 0 && hansa_source_from_fd(out, &source) == HANSA_OK &&
                  hansa_model_open(NULL, source, &model) == HANSA_OK;
    json_t *outputs = shard_at(path)->outputs;
    const hansa_model_entry *entry = NULL;
    for (size_t i = 0; (entry = hansa_model_get_entry(model, i)); i++)
        require(json_object_setn_new(outputs, entry->name, entry->name_size,
                                     json_integer((json_int_t)entry->size)));
    hansa_model_close(model);
    hansa_source_close(source);
    return opened || fail(path, "its output does not read back: %s", hansa_last_error());
}

/* The results of all shards, or of those beside a file. */
static json_t *gather_results(const char *beside) {
    json_t *results = checked(json_array());
    for (size_t i = 0; i < cast.count; i++)
        if (!beside || lies_beside(&cast.shards[i], beside))
            require(json_array_extend(results, cast.shards[i].results));
    return results;
}

char *cast_rewrite(const options *settings, const char *path) {
    json_t *content = load_json_object(path);
    json_t *results = gather_results(path);
    json_t *outputs = checked(json_object());
    for (size_t i = 0; i < cast.count; i++)
        if (lies_beside(&cast.shards[i], path))
            json_object_set(outputs, cast.shards[i].name, cast.shards[i].outputs);
    bool rewritten =
        content && (is_index_name(path) ? rewrite_index(path, outputs, content)
                                        : rewrite_config(path, &settings->scheme, results, content));
    char *text = rewritten ? json_file_text(content) : NULL;
    json_decref(outputs);
    json_decref(results);
    json_decref(content);
    return text;
}

void cast_finish(const options *settings, bool done, const char *out_path) {
    json_t *results = gather_results(NULL);
    if (done)
        show_damage(settings, results, is_pipe_name(out_path) ? stderr : stdout);
    json_decref(results);
    for (shard *each = cast.shards; cast.count && each < cast.shards + cast.count; each++) {
        close_model(&each->file);
        free(each->folder);
        free(each->name);
        json_decref(each->results);
        json_decref(each->outputs);
    }
    free(cast.shards);
}
