#include "os/threads.h"

#include <signal.h>

/* macOS gives a thread 512 KiB and musl 128 KiB. The library is tested with glibc's usual size. */
static bool start_with_stack(os_thread *thread, void *(*run)(void *), void *argument) {
    enum { SMALLEST_DEFAULT = 2 << 20, USUAL_STACK = 8 << 20 };
    pthread_attr_t settings;
    size_t size = 0;
    if (pthread_attr_init(&settings) != 0)
        return false;
    if (pthread_attr_getstacksize(&settings, &size) != 0 || size < SMALLEST_DEFAULT)
        pthread_attr_setstacksize(&settings, USUAL_STACK);
    bool started = pthread_create(thread, &settings, run, argument) == 0;
    pthread_attr_destroy(&settings);
    return started;
}

bool hansa_start_thread(os_thread *thread, void *(*run)(void *), void *argument) {
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    bool started = start_with_stack(thread, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}
