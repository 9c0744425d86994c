#include "signals.h"

#include "progress.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* These belong to the process, as its signals do. */
static sigset_t watched;
static hansa_cancel *cancel;

/* A thread rather than a handler, which could not take a lock. */
static void *await_signal(void *unused) {
    int number = 0;
    sigwait(&watched, &number);
    hansa_cancel_request(cancel);
    progress_erase();
    pthread_sigmask(SIG_UNBLOCK, &watched, NULL);
    raise(number);
    return unused;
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

hansa_cancel *watch_signals(void) {
    hansa_cancel_create(&cancel);
    checked(cancel);

    /* These then show up as failed writes. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    pthread_t thread;
    block_fatal_signals(&watched);
    if (pthread_create(&thread, NULL, await_signal, NULL) == 0)
        pthread_detach(thread);
    else
        pthread_sigmask(SIG_UNBLOCK, &watched, NULL);
    return cancel;
}

void await_end(void) {
    for (;;)
        pause();
}

void *checked(void *allocation) {
    if (allocation)
        return allocation;
    fputs("hansa: out of memory\n", stderr);
    hansa_cancel_request(cancel);
    exit(EXIT_FAILURE);
}
