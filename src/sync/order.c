#include "sync/order.h"

#include "core/error.h"

#include <inttypes.h>

hansa_status hansa_sync_fail_early(const message_header *header, uint64_t own_version) {
    return FAIL(HANSA_ERROR_OUT_OF_ORDER,
                "update %" PRIu64 " is out of order, since the weights are at version %" PRIu64
                "; ask for update %" PRIu64 " and those after it, or for a snapshot",
                header->after.version, own_version, own_version + 1);
}

hansa_status hansa_sync_check_order(const hansa_sync_message *message, const hansa_sync_position *position,
                                    bool *is_due) {
    REQUIRE_POINTER(message);
    REQUIRE_POINTER(position);
    REQUIRE_POINTER(is_due);
    const message_header *header = &message->header;
    uint64_t version = header->after.version;
    *is_due = position->run != header->after.run || version > position->version;
    /* A sender that was forked makes two histories under one name. */
    if (header->kind == KIND_SNAPSHOT) {
        *is_due = *is_due || (version == position->version && header->after.checksum != position->checksum);
        return HANSA_OK;
    }
    if (!position->run)
        return FAIL(HANSA_ERROR_OUT_OF_ORDER,
                    "update %" PRIu64
                    " came before any snapshot, so the weights are unknown; ask for a snapshot",
                    version);
    if (position->run != header->after.run)
        return FAIL(HANSA_ERROR_WRONG_BASE,
                    "update %" PRIu64 " is from another run (%016" PRIx64 ", not %016" PRIx64
                    "); if the sender was restarted, ask it for a snapshot",
                    version, header->after.run, position->run);
    if (*is_due && version - position->version > 1)
        return hansa_sync_fail_early(header, position->version);
    uint64_t expected = *is_due ? header->checksum_before : header->after.checksum;
    if (version >= position->version && expected != position->checksum)
        return FAIL(HANSA_ERROR_WRONG_BASE,
                    "update %" PRIu64 " is for other weights than version %" PRIu64
                    " was here; ask for a snapshot",
                    version, position->version);
    return HANSA_OK;
}
