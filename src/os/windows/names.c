/* The rules are those of "Naming Files, Paths, and Namespaces" in Microsoft's documentation. */
#include "os/names.h"

#include "os/windows/paths.h"

#include <string.h>

bool hansa_is_separator(char character) {
    return character == '/' || character == '\\';
}

static bool starts_with_drive(const char *path) {
    return (unsigned)((*path | ' ') - 'a') <= 'z' - 'a' && path[1] == ':';
}

static size_t name_length(const char *path) {
    return strcspn(path, "/\\");
}

static size_t after_names(const char *path, size_t at, int count) {
    while (count--) {
        at += name_length(path + at);
        at += path[at] != '\0';
    }
    return at;
}

bool hansa_has_namespace(const char *path) {
    return hansa_is_separator(path[0]) && hansa_is_separator(path[1]) && (path[2] == '?' || path[2] == '.') &&
           hansa_is_separator(path[3]);
}

size_t hansa_root_length(const char *path) {
    if (starts_with_drive(path))
        return hansa_is_separator(path[2]) ? 3 : 2;
    if (!hansa_is_separator(path[0]) || !hansa_is_separator(path[1]))
        return hansa_is_separator(path[0]);
    bool is_long_share =
        hansa_has_namespace(path) && name_length(path + 4) == 3 && !_strnicmp(path + 4, "UNC", 3);
    return after_names(path, 2, is_long_share ? 4 : 2);
}

bool hansa_is_bare_drive(const char *path) {
    return starts_with_drive(path) && !path[2];
}

bool hansa_can_hold_name(const char *name, size_t length) {
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)name[i] < ' ' || strchr("\\:*?\"<>|", name[i]))
            return false;
    return true;
}

/* It is one whatever extension follows. The superscripts 1, 2 and 3 count as digits. */
static bool names_device(const char *name, size_t length) {
    static const char *const devices[] = {"CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"};
    const char *dot = memchr(name, '.', length);
    size_t stem = dot ? (size_t)(dot - name) : length;
    while (stem && name[stem - 1] == ' ')
        stem--;
    for (size_t i = 0; i < sizeof devices / sizeof devices[0]; i++)
        if (stem == strlen(devices[i]) && !_strnicmp(name, devices[i], stem))
            return true;
    bool has_digit = (stem == 4 && name[3] >= '1' && name[3] <= '9') ||
                     (stem == 5 && name[3] == '\xC2' && strchr("\xB9\xB2\xB3", name[4]));
    return has_digit && (!_strnicmp(name, "COM", 3) || !_strnicmp(name, "LPT", 3));
}

bool hansa_allows_names(const char *relative) {
    for (const char *name = relative; *name; name += *name == '/') {
        size_t length = strcspn(name, "/");
        bool is_step = length <= 2 && memcmp(name, "..", length) == 0;
        if (!is_step && (!hansa_can_hold_name(name, length) || strchr(". ", name[length - 1]) ||
                         names_device(name, length)))
            return false;
        name += length;
    }
    return true;
}
