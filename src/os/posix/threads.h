/* Include os/threads.h instead. */
#ifndef HANSA_OS_POSIX_THREADS_H
#define HANSA_OS_POSIX_THREADS_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

typedef pthread_mutex_t os_lock;
typedef pthread_cond_t os_condition;
typedef pthread_once_t os_once;
typedef pthread_t os_thread;

#define OS_LOCK_INIT PTHREAD_MUTEX_INITIALIZER
#define OS_CONDITION_INIT PTHREAD_COND_INITIALIZER
#define OS_ONCE_INIT PTHREAD_ONCE_INIT

static inline void os_acquire(os_lock *lock) {
    pthread_mutex_lock(lock);
}

static inline bool os_try_acquire(os_lock *lock) {
    return pthread_mutex_trylock(lock) == 0;
}

static inline void os_release(os_lock *lock) {
    pthread_mutex_unlock(lock);
}

static inline void os_destroy_lock(os_lock *lock) {
    pthread_mutex_destroy(lock);
}

static inline void os_wait(os_condition *condition, os_lock *lock) {
    pthread_cond_wait(condition, lock);
}

static inline void os_wake_one(os_condition *condition) {
    pthread_cond_signal(condition);
}

static inline void os_wake_all(os_condition *condition) {
    pthread_cond_broadcast(condition);
}

static inline void os_destroy_condition(os_condition *condition) {
    pthread_cond_destroy(condition);
}

static inline void os_run_once(os_once *once, void (*run)(void)) {
    pthread_once(once, run);
}

static inline void os_yield(void) {
    sched_yield();
}

/* Any of the three may be NULL. False if memory is short. */
static inline bool os_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    return pthread_atfork(before, in_parent, in_child) == 0;
}

static inline os_thread os_this_thread(void) {
    return pthread_self();
}

static inline bool os_is_this_thread(os_thread thread) {
    return pthread_equal(thread, pthread_self());
}

static inline void os_join(os_thread thread) {
    pthread_join(thread, NULL);
}

#endif
