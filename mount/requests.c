#include "requests.h"

#include "read_ahead.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Nothing that is shown ever changes, so the kernel may keep it all. */
#define FOR_EVER 1e9

enum { PREFERRED_READ_SIZE = 1 << 20, WIDE_WINDOW = 2 << 20, SECTOR_SIZE = 512 };

static mount_service served;
static uint64_t served_device;

/* The kernel numbers the top 1. */
static const hansa_folder_entry *entry_of(fuse_ino_t inode) {
    return hansa_folder_get_entry(served.folder, inode - 1);
}

static struct stat facts_of(const hansa_folder_entry *entry) {
    static const mode_t kinds[] = {
        [HANSA_ENTRY_FILE] = S_IFREG, [HANSA_ENTRY_FOLDER] = S_IFDIR, [HANSA_ENTRY_LINK] = S_IFLNK};
    struct timespec time = {entry->modified_seconds, entry->modified_nanoseconds};
    /* For a folder, one link tells programs such as find that its subfolders are not counted. */
    return (struct stat){.st_ino = entry->number + 1,
                         .st_mode = kinds[entry->kind] | entry->permissions,
                         .st_nlink = 1,
                         .st_uid = getuid(),
                         .st_gid = getgid(),
                         .st_size = (off_t)entry->size,
                         .st_blocks = (blkcnt_t)((entry->size + SECTOR_SIZE - 1) / SECTOR_SIZE),
                         .st_atim = time,
                         .st_mtim = time,
                         .st_ctim = time};
}

/* The kernel asks again for each page of a read that failed. */
static void log_once(const char *message) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char *latest;
    pthread_mutex_lock(&lock);
    if (!latest || strcmp(latest, message) != 0) {
        free(latest);
        latest = strdup(message);
        served.log(message);
    }
    pthread_mutex_unlock(&lock);
}

static void refuse(fuse_req_t request, hansa_status status) {
    log_once(hansa_last_error());
    fuse.reply_err(request, status == HANSA_ERROR_OUT_OF_MEMORY ? ENOMEM : EIO);
}

/* A program that maps a file waits for each window of the kernel's, and those of 128 KiB make a model load
 * 1.5 times as slowly. A server can only lower that limit, unless it may write to sysfs as root. */
static void widen_window(struct fuse_conn_info *connection) {
    char path[64];
    snprintf(path, sizeof path, "/sys/class/bdi/%u:%u/read_ahead_kb", major(served_device),
             minor(served_device));
    FILE *setting = fopen(path, "we");
    if (!setting)
        return;
    fprintf(setting, "%d", WIDE_WINDOW >> 10);
    if (fclose(setting) == 0)
        connection->max_readahead = WIDE_WINDOW;
}

static void agree_on_features(void *user, struct fuse_conn_info *connection) {
    (void)user;
    widen_window(connection);
    /* With the first, the kernel would check a file's time on reads. The second needs a pipe for each thread.
     */
    connection->want &= ~(unsigned)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
}

/* The inode 0 has the kernel remember that there is no such name. */
static void look_up(fuse_req_t request, fuse_ino_t parent, const char *name) {
    const hansa_folder_entry *entry = hansa_folder_find(served.folder, parent - 1, name);
    struct fuse_entry_param answer = {.attr_timeout = FOR_EVER, .entry_timeout = FOR_EVER};
    if (entry)
        answer.attr = facts_of(entry);
    answer.ino = answer.attr.st_ino;
    fuse.reply_entry(request, &answer);
}

static void describe(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *opened) {
    (void)opened;
    struct stat facts = facts_of(entry_of(inode));
    fuse.reply_attr(request, &facts, FOR_EVER);
}

static void read_link(fuse_req_t request, fuse_ino_t inode) {
    fuse.reply_readlink(request, entry_of(inode)->link_text);
}

/* Places 0 and 1 are "." and "..". */
static void list(fuse_req_t request, fuse_ino_t inode, size_t capacity, off_t start,
                 struct fuse_file_info *opened) {
    (void)opened;
    const hansa_folder_entry *folder = entry_of(inode);
    char names[8192];
    size_t used = 0;
    capacity = capacity < sizeof names ? capacity : sizeof names;
    for (size_t place = (size_t)start; place < folder->child_count + 2; place++) {
        size_t number = place >= 2 ? folder->first_child + place - 2
                        : place    ? folder->parent
                                   : folder->number;
        const hansa_folder_entry *entry = hansa_folder_get_entry(served.folder, number);
        const char *name = place >= 2 ? entry->name : place ? ".." : ".";
        struct stat facts = facts_of(entry);
        size_t size =
            fuse.add_direntry(request, names + used, capacity - used, name, &facts, (off_t)place + 1);
        if (size > capacity - used)
            break;
        used += size;
    }
    fuse.reply_buf(request, names, used);
}

static void describe_whole(fuse_req_t request, fuse_ino_t inode) {
    (void)inode;
    struct statvfs facts = {.f_bsize = PREFERRED_READ_SIZE, .f_frsize = SECTOR_SIZE, .f_namemax = NAME_MAX};
    for (const hansa_folder_entry *entry; (entry = entry_of(facts.f_files + 1)); facts.f_files++)
        facts.f_blocks += (entry->size + SECTOR_SIZE - 1) / SECTOR_SIZE;
    fuse.reply_statfs(request, &facts);
}

static open_file *file_of(const struct fuse_file_info *opened) {
    return (open_file *)(uintptr_t)opened->fh; /* NOLINT(performance-no-int-to-ptr): FUSE keeps a number. */
}

static void close_and_free(open_file *file) {
    forget_read_ahead(file);
    hansa_folder_file_close(file->original);
    free(file);
}

static void open_one(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *opened) {
    open_file *file = calloc(1, sizeof *file);
    if (!file) {
        fuse.reply_err(request, ENOMEM);
        return;
    }
    file->size = entry_of(inode)->size;
    hansa_status status = hansa_folder_file_open(served.folder, inode - 1, &file->original);
    opened->fh = (uintptr_t)file;
    opened->keep_cache = 1;
    if (status != HANSA_OK)
        refuse(request, status);
    /* The reply fails if the program was interrupted, and no release follows then. */
    if (status != HANSA_OK || fuse.reply_open(request, opened) != 0)
        close_and_free(file);
}

static void release(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *opened) {
    (void)inode;
    close_and_free(file_of(opened));
    fuse.reply_err(request, 0);
}

static void answer_with(void *request, const struct iovec *parts, int count) {
    fuse.reply_iov(request, parts, count);
}

static void read_directly(fuse_req_t request, const open_file *file, uint64_t offset, size_t size) {
    char *bytes = malloc(size);
    hansa_status status =
        bytes ? hansa_folder_file_read(NULL, file->original, offset, bytes, size) : HANSA_OK;
    if (status != HANSA_OK)
        refuse(request, status);
    else if (bytes)
        fuse.reply_buf(request, bytes, size);
    else
        fuse.reply_err(request, ENOMEM);
    free(bytes);
}

/* The kernel takes a short answer for the end of the file, so a read gives all or nothing. */
static void read_some(fuse_req_t request, fuse_ino_t inode, size_t wanted, off_t start,
                      struct fuse_file_info *opened) {
    (void)inode;
    open_file *file = file_of(opened);
    uint64_t offset = (uint64_t)start;
    uint64_t left = offset < file->size ? file->size - offset : 0;
    size_t size = wanted < left ? wanted : left;
    if (!size)
        fuse.reply_buf(request, NULL, 0);
    else if (!answer_from_read_ahead(file, offset, size, answer_with, request))
        read_directly(request, file, offset, size);
}

void prepare_answers(const mount_service *service, const mount_point *point) {
    served = *service;
    served_device = point->device;
}

const struct fuse_lowlevel_ops *mount_operations(void) {
    static const struct fuse_lowlevel_ops operations = {.init = agree_on_features,
                                                        .lookup = look_up,
                                                        .getattr = describe,
                                                        .readlink = read_link,
                                                        .readdir = list,
                                                        .statfs = describe_whole,
                                                        .open = open_one,
                                                        .release = release,
                                                        .read = read_some};
    return &operations;
}
