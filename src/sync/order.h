/* Whether a message is the one that a receiver needs next. */
#ifndef HANSA_SYNC_ORDER_H
#define HANSA_SYNC_ORDER_H

#include "sync/message.h"

/* For an update that comes after a gap. */
hansa_status hansa_sync_fail_early(const message_header *header, uint64_t own_version);

#endif
