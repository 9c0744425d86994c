#include "os/names.h"

bool hansa_is_separator(char character) {
    return character == '/';
}

size_t hansa_root_length(const char *path) {
    return *path == '/';
}

bool hansa_is_bare_drive(const char *path) {
    (void)path;
    return false;
}

bool hansa_allows_names(const char *relative) {
    (void)relative;
    return true;
}
