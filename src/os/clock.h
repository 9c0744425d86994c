/* What clock.c needs of each system, and what it gives them. */
#ifndef HANSA_OS_CLOCK_H
#define HANSA_OS_CLOCK_H

#include "os/files.h"

file_time hansa_present_time(void);
uint32_t hansa_process_number(void);

/* For the table of calls. */
void hansa_await_later_stamps(file_time touched);

#endif
