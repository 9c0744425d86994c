/* What the extension needs of the operating system. */
#ifndef HANSA_PYTHON_NATIVE_SYSTEM_H
#define HANSA_PYTHON_NATIVE_SYSTEM_H

#include <stdint.h>

#ifdef _WIN32
#include <io.h>
#include <windows.h>

static inline double steady_seconds(void) {
    return (double)GetTickCount64() / 1000;
}

/* Python's descriptors may be those of another C library, so it gives the handle behind one. -1 on failure.
 */
static inline int borrow_file(intptr_t given) {
    HANDLE own = NULL;
    HANDLE process = GetCurrentProcess();
    if (!DuplicateHandle(process, (HANDLE)given, process, &own, 0, FALSE, DUPLICATE_SAME_ACCESS))
        return -1;
    int fd = _open_osfhandle((intptr_t)own, 0);
    if (fd < 0)
        CloseHandle(own);
    return fd;
}

static inline void return_file(int fd) {
    if (fd >= 0)
        _close(fd);
}
#else
#include <sys/mman.h>
#include <time.h>

static inline double steady_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline int borrow_file(intptr_t given) {
    return (int)given;
}

static inline void return_file(int fd) {
    (void)fd;
}
#endif

#endif
