/* How a call keeps in step with a thread that may cancel it. Everywhere here, `cancel` may be NULL. */
#ifndef HANSA_FOLDER_CANCEL_H
#define HANSA_FOLDER_CANCEL_H

#include <hansa/path.h>

hansa_status hansa_check_cancel(const hansa_cancel *cancel);

/* A request waits between these two. */
void hansa_cancel_hold(hansa_cancel *cancel);
void hansa_cancel_release(hansa_cancel *cancel);

/* What a request must undo. It runs on the requesting thread, while the handle is held. */
typedef struct cancel_duty {
    void (*undo)(struct cancel_duty *duty);
    struct cancel_duty *next;
} cancel_duty;

/* Hold the handle for both. */
void hansa_cancel_add_duty(hansa_cancel *cancel, cancel_duty *duty);
void hansa_cancel_drop_duty(hansa_cancel *cancel, cancel_duty *duty);

#endif
