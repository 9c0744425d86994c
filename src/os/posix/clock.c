#include "os/clock.h"

#include "os/posix/own_calls.h"

#include <time.h>
#include <unistd.h>

file_time hansa_present_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (file_time){now.tv_sec, now.tv_nsec};
}

uint32_t hansa_process_number(void) {
    return (uint32_t)getpid();
}

void hansa_pause(int64_t milliseconds) {
    struct timespec wait = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    UNINTERRUPTED(nanosleep(&wait, &wait));
}
