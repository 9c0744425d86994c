#include "os/clock.h"

#include <stdatomic.h>

/* A step is at most a tick of the system, which is 10 ms on Linux and 16 ms on Windows, or FAT's two seconds
 * where stamps have no fraction. */
void hansa_await_later_stamps(file_time touched) {
    int64_t step = touched.nanoseconds ? 20 : 2000;
    int64_t since = hansa_milliseconds_since(touched);
    if (since > -1000 && since < step)
        hansa_pause(step - since);
}

int64_t hansa_milliseconds_since(file_time time) {
    file_time now = hansa_present_time();
    double seconds =
        (double)now.seconds - (double)time.seconds + (double)(now.nanoseconds - time.nanoseconds) * 1e-9;
    return (int64_t)((seconds > 1e12 ? 1e12 : seconds < -1e12 ? -1e12 : seconds) * 1000);
}

uint64_t hansa_fresh_number(void) {
    static atomic_uint_fast64_t calls;
    file_time now = hansa_present_time();
    return ((uint64_t)hansa_process_number() << 40) ^
           (((uint64_t)now.seconds << 30) + (uint64_t)now.nanoseconds + calls++);
}
