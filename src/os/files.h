/* Every call that the library makes about files. They stand in one table, so that a test can put its own in
 * their place, to fail a call or to act between two. Each returns 0 or an errno value. */
#ifndef HANSA_OS_FILES_H
#define HANSA_OS_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PATH_CAPACITY = 4096 };

enum { NO_FILE = -1, STANDARD_INPUT, STANDARD_OUTPUT };

typedef enum file_kind {
    IS_MISSING,
    IS_FILE,
    IS_FOLDER,
    IS_LINK,
    IS_STREAM, /* a pipe or a character device */
    IS_OTHER
} file_kind;

typedef struct file_time {
    int64_t seconds, nanoseconds;
} file_time;

typedef struct file_facts {
    file_kind kind;
    uint32_t permissions, owner, group;
    uint64_t device, inode;
    uint64_t name_count; /* of hard links */
    uint64_t size;
    uint64_t room; /* on the disk: less than the size if the file has holes */
    file_time accessed, modified;
    file_time touched; /* in any way, which no program can set back; a rename or a new link counts */
} file_facts;

static inline bool same_file(const file_facts *a, const file_facts *b) {
    return a->kind != IS_MISSING && a->kind == b->kind && a->device == b->device && a->inode == b->inode;
}

/* For sorting. */
static inline int compare_identities(const file_facts *a, const file_facts *b) {
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

static inline bool same_time(file_time a, file_time b) {
    return a.seconds == b.seconds && a.nanoseconds == b.nanoseconds;
}

static inline bool same_version(const file_facts *a, const file_facts *b) {
    return same_file(a, b) && a->size == b->size && same_time(a->modified, b->modified);
}

static inline bool is_untouched(const file_facts *a, const file_facts *b) {
    return same_version(a, b) && same_time(a->touched, b->touched);
}

typedef enum rename_mode { RENAME_REPLACING, RENAME_IF_FREE, RENAME_SWAPPING } rename_mode;

/* The last two make a new file to read and write, and fail if the name is taken. */
/* A spool is private, and is read by offset between the writes that add to it. */
typedef enum open_mode { OPEN_TO_READ, OPEN_TO_WRITE, CREATE_PRIVATE, CREATE_SPOOL, CREATE_USUAL } open_mode;

/* Returns 0 to go on. */
typedef int name_visitor(void *user, const char *name);

typedef struct file_calls {
    int (*open)(const char *path, open_mode mode, int *fd);
    int (*close)(int fd);
    /* Both may give fewer bytes than fit, and none only at the end. */
    int (*read)(int fd, void *out, size_t capacity, size_t *size);
    int (*read_at)(int fd, uint64_t offset, void *out, size_t capacity, size_t *size);
    int (*write)(int fd, const void *data, size_t size);
    int (*tell)(int fd, uint64_t *offset);
    int (*sync)(int fd);
    /* Makes the names in a folder survive a power cut. */
    int (*sync_folder)(const char *path);
    /* After a failure the kind is IS_MISSING. */
    int (*describe)(const char *path, bool follows_links, file_facts *facts);
    int (*describe_open)(int fd, file_facts *facts);
    /* In any order, and without "." and "..". */
    int (*list)(const char *path, name_visitor *visit, void *user);
    /* Gives the path from the root, with no links in it. */
    int (*resolve)(const char *path, char resolved[PATH_CAPACITY]);
    /* Where a file answers to several spellings, such as upper and lower case, this changes the last name of
     * a path to the one that its folder lists. It leaves a name alone that is not there. */
    void (*spell_as_stored)(char path[PATH_CAPACITY]);
    int (*make_folder)(const char *path, uint32_t permissions);
    /* These two give ENOTSUP where the file system cannot do it in one step. Replacing gives ETXTBSY
     * where the file that has the name must first be moved away, because it is open. */
    int (*rename)(const char *from, const char *to, rename_mode mode);
    int (*add_name)(const char *path, const char *new_name);
    int (*make_link)(const char *text, const char *path);
    int (*read_link)(const char *path, char text[PATH_CAPACITY]);
    /* Opens or makes a file, and locks it until it is closed or the process ends. Gives EWOULDBLOCK if
     * another has it, and ENOTSUP where there are no locks. */
    int (*open_locked)(const char *path, int *fd);
    /* A folder must be empty. */
    int (*remove)(const char *path, bool is_folder);

    /* These may do nothing, since some file systems have no owners, permissions or times. */
    void (*copy_access)(int fd, const file_facts *from);
    void (*copy_times)(int fd, const file_facts *from);
    void (*set_permissions)(const char *path, uint32_t permissions);
    /* Has later reads come from the disk. */
    void (*drop_cached)(int fd);
    void (*expect_read)(int fd, uint64_t offset, uint64_t size);
    /* Time stamps move in steps, so a file that was touched just now could change again unnoticed. This waits
     * until it cannot. */
    void (*await_later_stamps)(file_time touched);
    bool (*is_terminal)(int fd);
    /* Whether a process of this machine has the file open for writing. False if that cannot be told. */
    bool (*is_being_written)(const char *path);

    bool never_swaps; /* on any file system, so that nothing need be prepared for it */
    bool stamps_lag;  /* a file's times may not show a write until the writer has closed it */
} file_calls;

/* Only a test changes it, while no call is running. */
extern const file_calls *hansa_os;

/* As strerror(), for every value that the calls give. */
const char *hansa_error_text(int error);

/* Where temporary files belong. */
const char *hansa_temporary_folder(void);

/* Negative for a time in the future. */
int64_t hansa_milliseconds_since(file_time time);
void hansa_pause(int64_t milliseconds);

/* Differs from call to call and from process to process, for naming a new file. */
uint64_t hansa_fresh_number(void);

#endif
