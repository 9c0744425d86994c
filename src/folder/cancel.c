#include "folder/cancel.h"

#include "core/error.h"
#include "os/threads.h"

#include <stdatomic.h>
#include <stdlib.h>

struct hansa_cancel {
    atomic_bool is_requested;
    os_lock lock;
    cancel_duty *duties;
};

/* A program's allocator for Jansson can run during a commit, and ask to cancel before it exits. */
static _Thread_local const hansa_cancel *held;

hansa_status hansa_cancel_create(hansa_cancel **cancel) {
    REQUIRE_POINTER(cancel);
    if (!(*cancel = malloc(sizeof **cancel)))
        return FAIL_MEMORY("a handle for cancelling");
    **cancel = (hansa_cancel){.lock = OS_LOCK_INIT};
    return HANSA_OK;
}

void hansa_cancel_close(hansa_cancel *cancel) {
    if (cancel)
        os_destroy_lock(&cancel->lock);
    free(cancel);
}

void hansa_cancel_request(hansa_cancel *cancel) {
    if (!cancel)
        return;
    cancel->is_requested = true;
    if (cancel == held)
        return;
    os_acquire(&cancel->lock);
    for (cancel_duty *duty = cancel->duties; duty; duty = duty->next)
        duty->undo(duty);
    os_release(&cancel->lock);
}

hansa_status hansa_check_cancel(const hansa_cancel *cancel) {
    return cancel && cancel->is_requested ? FAIL(HANSA_ERROR_CANCELLED, "cancelled") : HANSA_OK;
}

void hansa_cancel_hold(hansa_cancel *cancel) {
    if (cancel)
        os_acquire(&cancel->lock);
    held = cancel;
}

void hansa_cancel_release(hansa_cancel *cancel) {
    held = NULL;
    if (cancel)
        os_release(&cancel->lock);
}

void hansa_cancel_add_duty(hansa_cancel *cancel, cancel_duty *duty) {
    if (cancel) {
        duty->next = cancel->duties;
        cancel->duties = duty;
    }
}

void hansa_cancel_drop_duty(hansa_cancel *cancel, cancel_duty *duty) {
    for (cancel_duty **link = cancel ? &cancel->duties : NULL; link && *link; link = &(*link)->next)
        if (*link == duty) {
            *link = duty->next;
            return;
        }
}
