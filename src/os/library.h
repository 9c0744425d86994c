/* Shared libraries that are loaded at run time, and never unloaded. */
#ifndef HANSA_OS_LIBRARY_H
#define HANSA_OS_LIBRARY_H

#include <dlfcn.h>

/* After NULL, os_library_error() gives the cause. */
static inline void *os_load_library(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

static inline const char *os_library_error(void) {
    return dlerror();
}

static inline void *os_find_symbol(void *library, const char *name) {
    return dlsym(library, name);
}

#endif
