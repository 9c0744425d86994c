/* The progress bar. It appears only on a terminal. */
#ifndef HANSA_CLI_PROGRESS_H
#define HANSA_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct progress_bar {
    bool is_enabled;
    double started;
    double next_draw;
} progress_bar;

progress_bar new_progress_bar(bool is_wanted);

/* It starts afresh while nothing is `done`. `total` is 0 if it is unknown. */
void progress_update(progress_bar *bar, uint64_t done, uint64_t total);

double progress_seconds(const progress_bar *bar);

/* Clears the line for a message, from any thread. The next update draws the bar again. */
void progress_erase(void);

#endif
