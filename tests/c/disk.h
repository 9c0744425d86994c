/* A scratch folder, and what can be restored from the files in it. None of this goes through the library's
 * folder layer. */
#ifndef HANSA_TESTS_C_DISK_H
#define HANSA_TESTS_C_DISK_H

#include "support.h"

/* For a group of tests. The folder is the working one in between. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);

void empty_scratch_folder(void);

/* Each letter stands for a content: a capital for a step of one model's training, any other for a text. */
bytes content_of(char letter);

/* Makes the missing folders too. */
void put_file(const char *path, bytes content);

/* As a safetensors file with the one tensor "w". */
void put_matrix(const char *path, const char *type, size_t rows, size_t columns, bytes values);

enum { MOST_DISK_FILES = 40 };

typedef struct disk_file {
    char path[128];
    bytes content;
    bool is_folder;
    bool is_working; /* its path has a part that starts with .hansa-partial- or .hansa-aside- */
} disk_file;

typedef struct disk {
    disk_file files[MOST_DISK_FILES];
    size_t count;
} disk;

void read_disk(disk *found);
void write_disk(const disk *files);
void free_disk(disk *found);

/* NULL if there is none. */
const disk_file *find_disk_file(const disk *found, const char *path);

typedef uint64_t letter_set;

letter_set set_of(const char *letters);

/* The contents that the files under `folder` have or restore to, given any of the others as a base, and their
 * lenders. */
letter_set restorable(const disk *found, const char *folder, bool with_working_files);

#endif
