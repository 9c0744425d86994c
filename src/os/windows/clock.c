#include "os/clock.h"

#include "os/windows/facts.h"

file_time hansa_present_time(void) {
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return time_from_ticks((int64_t)now.dwHighDateTime << 32 | now.dwLowDateTime);
}

uint32_t hansa_process_number(void) {
    return GetCurrentProcessId();
}

/* Sleep() may wake up to a tick early. */
void hansa_pause(int64_t milliseconds) {
    enum { TICK = 16 };
    Sleep((DWORD)milliseconds + TICK);
}
