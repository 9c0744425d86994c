/* Threads, locks and forks. */
#ifndef HANSA_OS_THREADS_H
#define HANSA_OS_THREADS_H

#ifdef _WIN32
#include "os/windows/threads.h"
#else
#include "os/posix/threads.h"
#endif

/* The thread takes no signals but its own faults, since the host program's handlers must run on the program's
 * own threads. `thread` must stay where it is until it has been joined. */
bool hansa_start_thread(os_thread *thread, void *(*run)(void *), void *argument);

#endif
