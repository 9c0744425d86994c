/* What Windows knows of a file, as file_facts. The calls are those of the table. */
#ifndef HANSA_OS_WINDOWS_FACTS_H
#define HANSA_OS_WINDOWS_FACTS_H

#include "os/windows/paths.h"

/* Windows counts in steps of 100 ns from the year 1601. */
#define TICKS_PER_SECOND 10000000LL
#define SECONDS_BEFORE_1970 11644473600LL

static inline file_time time_from_ticks(int64_t ticks) {
    return (file_time){ticks / TICKS_PER_SECOND - SECONDS_BEFORE_1970, ticks % TICKS_PER_SECOND * 100};
}

static inline int64_t ticks_from_time(file_time time) {
    return (time.seconds + SECONDS_BEFORE_1970) * TICKS_PER_SECOND + time.nanoseconds / 100;
}

int hansa_describe(const char *path, bool follows_links, file_facts *facts);
int hansa_describe_handle(HANDLE handle, file_facts *facts);
int hansa_read_link(const char *path, char text[PATH_CAPACITY]);

#endif
