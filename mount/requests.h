/* Answering the kernel. */
#ifndef HANSA_MOUNT_REQUESTS_H
#define HANSA_MOUNT_REQUESTS_H

#include "fuse_library.h"
#include "mount.h"

const struct fuse_lowlevel_ops *operations_for(const mount_service *service);

#endif
