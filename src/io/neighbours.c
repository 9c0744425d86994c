#include "io/neighbours.h"

#include "core/error.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_LINKS_IN_A_ROW = 8 };

static const char *append_text(char **end, const char *text) {
    char *copy = memcpy(*end, text, strlen(text) + 1);
    *end += strlen(text) + 1;
    return copy;
}

hansa_status hansa_source_set_place(hansa_source *source, file_place place) {
    file_place *own =
        malloc(sizeof *own + strlen(place.path) + strlen(place.named_folder) + strlen(place.other_root) + 3);
    if (!own)
        return FAIL_MEMORY("a path");
    char *end = (char *)(own + 1);
    own->path = append_text(&end, place.path);
    own->named_folder = append_text(&end, place.named_folder);
    own->other_root = append_text(&end, place.other_root);
    free(source->place);
    source->place = own;
    return HANSA_OK;
}

bool hansa_is_inner_name(const char *name, size_t size) {
    if (size >= PATH_CAPACITY || memchr(name, '\0', size))
        return false;
    for (size_t start = 0, end = 0; start <= size; start = end + 1) {
        for (end = start; end < size && name[end] != '/';)
            end++;
        if (end - start <= 2 && memcmp(name + start, "..", end - start) == 0)
            return false;
    }
    return true;
}

bool hansa_is_linked_name(const char *name) {
    size_t size = strlen(LINKED_BASES "/");
    return strncmp(name, LINKED_BASES "/", size) == 0 && !strchr(name + size, '/');
}

hansa_status hansa_linked_bases_of(const char *file, path_text *folder) {
    hansa_parent_path(file, folder);
    return strcmp(hansa_last_name(folder->text), LINKED_BASES) == 0
               ? HANSA_OK
               : hansa_join_path(folder->text, LINKED_BASES, folder);
}

/* Leaves the file's own folder and as many above it as `name` has. False if there are not so many. */
static bool climb(const char *file, const char *name, path_text *folder) {
    hansa_parent_path(file, folder);
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++) {
        if (!*hansa_last_name(folder->text))
            return false;
        hansa_parent_path(folder->text, folder);
    }
    return true;
}

/* For a file whose folder is resolved. What lies above that is in reach only if the user named it, or if a
 * manifest shows that it is the compressed folder which the file claims. */
static hansa_status find_root_of(const char *file, const char *named_folder, const char *own_name,
                                 path_text *root) {
    path_text manifest;
    file_facts facts = {.kind = IS_MISSING};
    if (climb(file, own_name, root)) {
        if (*named_folder && hansa_lies_within(root->text, named_folder))
            return HANSA_OK;
        TRY(hansa_join_path(root->text, MANIFEST_NAME, &manifest));
        TRY(hansa_look_up(manifest.text, true, &facts));
    }
    if (facts.kind == IS_FILE)
        return HANSA_OK;
    hansa_parent_path(file, root);
    return *named_folder && hansa_lies_within(root->text, named_folder)
               ? hansa_print_path(root, "%s", named_folder)
               : HANSA_OK;
}

hansa_status hansa_find_root(file_place place, const char *own_name, path_text *root) {
    path_text file;
    TRY(hansa_resolve_name(place.path, &file));
    return find_root_of(file.text, place.named_folder, own_name, root);
}

static size_t common_folders_size(const char *own_name, const char *name) {
    size_t common = 0;
    for (size_t i = 0; own_name[i] && own_name[i] == name[i]; i++)
        common = name[i] == '/' ? i + 1 : common;
    return common;
}

/* It climbs no further than it must, so a part of a folder can be moved if it needs nothing of the rest. */
static hansa_status name_neighbour(const char *file, const char *named_folder, const char *own_name,
                                   const char *name, path_text *path) {
    path_text root;
    if (hansa_is_linked_name(name)) {
        TRY(hansa_linked_bases_of(file, &root));
        return hansa_join_path(root.text, hansa_last_name(name), path);
    }
    TRY(find_root_of(file, named_folder, own_name, &root));
    size_t common = common_folders_size(own_name, name);
    if (climb(file, own_name + common, path) && hansa_lies_within(path->text, root.text))
        return hansa_join_path(path->text, name + common, path);
    path->text[0] = '\0';
    return HANSA_OK;
}

static hansa_status take_if_there(const path_text *candidate, path_text *path, bool *is_there) {
    file_facts facts = {.kind = IS_MISSING};
    if (*candidate->text)
        TRY(hansa_look_up(candidate->text, true, &facts));
    *is_there = facts.kind == IS_FILE;
    if (*is_there || !*path->text)
        *path = *candidate;
    return HANSA_OK;
}

/* Leaves it empty if it is no link. */
static hansa_status follow_link(path_text *file) {
    path_text text;
    int error = hansa_os->read_link(file->text, text.text);
    if (error) {
        file->text[0] = '\0';
        return error == EINVAL || error == ENOENT ? HANSA_OK : FAIL_IO("cannot read a link", error);
    }
    hansa_parent_path(file->text, file);
    TRY(hansa_join_path(hansa_root_length(text.text) ? "" : file->text, text.text, file));
    return hansa_resolve_name(file->text, file);
}

/* The neighbours of a link may be beside it, as in a Hub cache's snapshot, or beside what it leads to. */
hansa_status hansa_find_neighbour(file_place place, const char *own_name, const char *name, path_text *path,
                                  bool *is_there) {
    path_text file;
    path_text candidate;
    path->text[0] = '\0';
    TRY(hansa_check_names(name));
    TRY(hansa_resolve_name(place.path, &file));
    for (int links = 0; *file.text && links <= MOST_LINKS_IN_A_ROW; links++) {
        TRY(name_neighbour(file.text, place.named_folder, own_name, name, &candidate));
        TRY(take_if_there(&candidate, path, is_there));
        if (*is_there)
            return HANSA_OK;
        TRY(follow_link(&file));
    }
    if (!*place.other_root)
        return HANSA_OK;
    TRY(hansa_join_path(place.other_root, name, &candidate));
    return take_if_there(&candidate, path, is_there);
}

/* Asks for `name` in the folder that lies as far above the source's as `own_name` has folders. */
static hansa_status ask_above(const hansa_source *source, const char *own_name, const char *name,
                              hansa_source **found) {
    path_text path;
    TRY(hansa_print_path(&path, "%s", name));
    for (const char *slash = own_name; (slash = strchr(slash, '/')); slash++) {
        const path_text below = path;
        TRY(hansa_print_path(&path, "../%s", below.text));
    }
    int error = source->open_neighbour(source->user, path.text, found);
    if (error)
        *found = NULL;
    return error && error != ENOENT ? FAIL_IO("cannot open", error) : HANSA_OK;
}

hansa_status hansa_ask_for_neighbour(const hansa_source *source, const char *own_name, const char *name,
                                     hansa_source **neighbour) {
    size_t common = common_folders_size(own_name, name);
    *neighbour = NULL;
    TRY(hansa_check_names(name));
    if (strchr(own_name + common, '/')) {
        hansa_source *manifest = NULL;
        TRY(ask_above(source, own_name, MANIFEST_NAME, &manifest));
        if (!manifest)
            return HANSA_OK;
        hansa_source_close(manifest);
    }
    return ask_above(source, own_name + common, name + common, neighbour);
}
