/* The progress bar. It appears only on a terminal. */
#ifndef HANSA_CLI_PROGRESS_H
#define HANSA_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* `total` is the size of the input, or 0 if that is unknown. */
void progress_start(bool wanted, uint64_t total);

/* `done` counts from the start of the present file. */
void progress_update(uint64_t done);
void progress_finish_file(uint64_t size);

/* Clears the line for a message. The next update draws the bar again. */
void progress_erase(void);

double progress_seconds(void);

#endif
