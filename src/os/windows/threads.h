/* Include os/threads.h instead. */
#ifndef HANSA_OS_WINDOWS_THREADS_H
#define HANSA_OS_WINDOWS_THREADS_H

#include "os/windows/api.h"

#include <stdbool.h>

typedef SRWLOCK os_lock;
typedef CONDITION_VARIABLE os_condition;
typedef INIT_ONCE os_once;

typedef struct os_thread {
    unsigned number;
    /* These are only for one that the library has started. */
    HANDLE handle;
    void *(*run)(void *);
    void *argument;
} os_thread;

#define OS_LOCK_INIT SRWLOCK_INIT
#define OS_CONDITION_INIT CONDITION_VARIABLE_INIT
#define OS_ONCE_INIT INIT_ONCE_STATIC_INIT

static inline void os_acquire(os_lock *lock) {
    AcquireSRWLockExclusive(lock);
}

static inline bool os_try_acquire(os_lock *lock) {
    return TryAcquireSRWLockExclusive(lock);
}

static inline void os_release(os_lock *lock) {
    ReleaseSRWLockExclusive(lock);
}

static inline void os_destroy_lock(os_lock *lock) {
    (void)lock;
}

static inline void os_wait(os_condition *condition, os_lock *lock) {
    SleepConditionVariableSRW(condition, lock, INFINITE, 0);
}

static inline void os_wake_one(os_condition *condition) {
    WakeConditionVariable(condition);
}

static inline void os_wake_all(os_condition *condition) {
    WakeAllConditionVariable(condition);
}

static inline void os_destroy_condition(os_condition *condition) {
    (void)condition;
}

static inline void os_run_once(os_once *once, void (*run)(void)) {
    BOOL is_ours = FALSE;
    if (InitOnceBeginInitialize(once, 0, &is_ours, NULL) && is_ours) {
        run();
        InitOnceComplete(once, 0, NULL);
    }
}

static inline void os_yield(void) {
    SwitchToThread();
}

/* There are no forks. */
static inline bool os_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
    return true;
}

static inline os_thread os_this_thread(void) {
    return (os_thread){.number = GetCurrentThreadId()};
}

static inline bool os_is_this_thread(os_thread thread) {
    return thread.number == GetCurrentThreadId();
}

static inline void os_join(os_thread thread) {
    WaitForSingleObject(thread.handle, INFINITE);
    CloseHandle(thread.handle);
}

#endif
