/* What a cast is to give, from the options that say it. */
#ifndef HANSA_CLI_TARGET_H
#define HANSA_CLI_TARGET_H

#include <hansa.h>

/* The values that together choose a cast's scheme. */
typedef struct target_names {
    const char *type, *scale, *rule;
} target_names;

/* A plain cast has no scaling. Exits after bad usage. */
hansa_scheme parse_target(target_names names);

#endif
