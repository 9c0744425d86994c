/* The files that a compressed folder restores to, read where they lie. `hansa mount` is built on this. */
#ifndef HANSA_FOLDER_H
#define HANSA_FOLDER_H

#include <hansa/path.h>

HANSA_BEGIN_DECLS

/* Both may be used from many threads at once. */
typedef struct hansa_folder hansa_folder;
typedef struct hansa_folder_file hansa_folder_file;

typedef enum hansa_entry_kind { HANSA_ENTRY_FILE, HANSA_ENTRY_FOLDER, HANSA_ENTRY_LINK } hansa_entry_kind;

/* The folder owns it, and later versions may add fields at its end. Its texts are not escaped. */
typedef struct hansa_folder_entry {
    const char *path; /* below the top, for which it is "" */
    const char *name; /* the end of that */
    hansa_entry_kind kind;
    uint32_t permissions;
    int64_t modified_seconds, modified_nanoseconds;
    uint64_t size;         /* of a file's original, or of a link's text */
    const char *link_text; /* NULL unless it is a link */
    /* Entries are numbered from the top, which is 0 and its own parent. Those in one folder follow each
     * other, sorted by the bytes of their names. */
    size_t number, parent, first_child, child_count;
} hansa_folder_entry;

/* Lists what hansa_decompress_paths() would make of a folder. A lone archive gives a folder of one file.
 * It fails if an archive's index is damaged, or if a base or a file of a shared folder is missing. The
 * options take no flags, and their callbacks come only during this call. */
HANSA_API hansa_status hansa_folder_open(hansa_context *context, const char *path,
                                         const hansa_path_options *options, hansa_folder **folder);

/* Its files must be closed first. Accepts NULL. */
HANSA_API void hansa_folder_close(hansa_folder *folder);

/* NULL past the last. */
HANSA_API const hansa_folder_entry *hansa_folder_get_entry(const hansa_folder *folder, size_t number);

/* Looks for one name in an entry that is a folder. NULL if it is not there. */
HANSA_API const hansa_folder_entry *hansa_folder_find(const hansa_folder *folder, size_t parent,
                                                      const char *name);

/* Fails if the file on the disk is no longer the one that was listed. While a file is open, opening it again
 * gives the same handle, which must then be closed as often. */
HANSA_API hansa_status hansa_folder_file_open(hansa_folder *folder, size_t number, hansa_folder_file **file);

/* Accepts NULL. */
HANSA_API void hansa_folder_file_close(hansa_folder_file *file);

/* Reads a range of the original, as hansa_archive_read() does. It fails once the file on the disk has been
 * written to. The message for damage names the tensor. */
HANSA_API hansa_status hansa_folder_file_read(hansa_context *context, const hansa_folder_file *file,
                                              uint64_t offset, void *out, size_t size);

HANSA_END_DECLS

#endif
