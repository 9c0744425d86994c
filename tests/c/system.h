/* Takes the place of the library's operating system, to act or fail between any two of its calls. */
#ifndef HANSA_TESTS_C_SYSTEM_H
#define HANSA_TESTS_C_SYSTEM_H

#include "support.h"

/* The last two are like network mounts, and have no locks either. */
typedef enum file_system { HAS_EVERYTHING, HAS_PLAIN_RENAMES, HAS_NO_HARD_LINKS, FILE_SYSTEMS } file_system;

/* Comes before each call that sees or changes the disk, and returns 0 or the errno value to fail it with. */
typedef int call_hook(void);

/* Nothing is synced or waited for meanwhile, which would only take time. */
void watch_calls(file_system kind, call_hook *before);
void stop_watching(void);

/* Runs two jobs on threads of their own, but never both at once. They take turns, the first job first, each
 * turn being so many calls long. After the last turn, each runs to its end in the same order. `taken` gets
 * each job's number of calls. */
typedef struct schedule {
    size_t turns[8];
    size_t turn_count;
    size_t taken[2];
} schedule;

void run_in_turns(file_system kind, schedule *plan, void (*job)(int number));

#endif
