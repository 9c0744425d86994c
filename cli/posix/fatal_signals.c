#include "fatal_signals.h"

#include "../progress.h"
#include "../system.h"

#include <pthread.h>
#include <unistd.h>

static sigset_t watched;

/* A thread rather than a handler, which could not take a lock. */
static void *await_signal(void *cancel) {
    int number = 0;
    sigwait(&watched, &number);
    hansa_cancel_request(cancel);
    progress_erase();
    pthread_sigmask(SIG_UNBLOCK, &watched, NULL);
    raise(number);
    return NULL;
}

void block_fatal_signals(sigset_t *blocked) {
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGALRM};
    sigemptyset(blocked);
    for (size_t i = 0; i < sizeof fatal / sizeof fatal[0]; i++) {
        struct sigaction present;
        /* A signal that the caller ignores, as nohup does, stays ignored. */
        if (sigaction(fatal[i], NULL, &present) == 0 && present.sa_handler != SIG_IGN)
            sigaddset(blocked, fatal[i]);
    }
    pthread_sigmask(SIG_BLOCK, blocked, NULL);
}

void cancel_on_signals(hansa_cancel *cancel) {
    /* These then show up as failed writes. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    pthread_t thread;
    block_fatal_signals(&watched);
    if (pthread_create(&thread, NULL, await_signal, cancel) == 0)
        pthread_detach(thread);
    else
        pthread_sigmask(SIG_UNBLOCK, &watched, NULL);
}

void await_end(void) {
    for (;;)
        pause();
}
