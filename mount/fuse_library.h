/* The calls of libfuse 3, which is loaded only when it is needed. */
#ifndef HANSA_MOUNT_FUSE_LIBRARY_H
#define HANSA_MOUNT_FUSE_LIBRARY_H

#define FUSE_USE_VERSION 31
#include <fuse3/fuse_lowlevel.h>

/* From 3.17 a program states its header's version. */
#define HAS_VERSIONED_SESSIONS (FUSE_MINOR_VERSION >= 17)

#define EACH_FUSE_CALL(F)                                                                                    \
    F(add_direntry)                                                                                          \
    F(opt_add_opt_escaped)                                                                                   \
    F(reply_attr)                                                                                            \
    F(reply_buf)                                                                                             \
    F(reply_entry)                                                                                           \
    F(reply_err)                                                                                             \
    F(reply_iov)                                                                                             \
    F(reply_open)                                                                                            \
    F(reply_readlink)                                                                                        \
    F(reply_statfs)                                                                                          \
    F(session_mount)                                                                                         \
    F(session_process_buf)                                                                                   \
    F(session_receive_buf)

typedef struct fuse_calls {
#define DECLARE(name) __typeof__(fuse_##name) *(name);
    EACH_FUSE_CALL(DECLARE)
#undef DECLARE
} fuse_calls;

/* Filled in by mount_check_system(). */
extern fuse_calls fuse;

/* NULL if it fails, which libfuse reports itself. */
struct fuse_session *new_fuse_session(const char *options, const struct fuse_lowlevel_ops *operations);

#endif
