/* Answering the kernel. */
#ifndef HANSA_MOUNT_REQUESTS_H
#define HANSA_MOUNT_REQUESTS_H

#include "fuse_library.h"
#include "mount.h"

const struct fuse_lowlevel_ops *mount_operations(void);

/* Before the first request is taken. */
void prepare_answers(const mount_service *service, const mount_point *point);

#endif
