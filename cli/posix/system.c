#include "../system.h"

#include "../messages.h"

#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

/* Otherwise an output file could become standard error, and take in messages. Each is opened the wrong way
 * round, so that using it still fails. */
static void fill_closed_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
            exit(EXIT_FAILURE);
}

void prepare_process(void) {
    fill_closed_descriptors();
    setlocale(LC_CTYPE, "");
}

/* The shell has expanded the wildcards. */
void complete_paths(options *settings) {
    (void)settings;
}

bool is_terminal(FILE *stream) {
    return isatty(fileno(stream));
}

int terminal_columns(FILE *stream) {
    struct winsize size;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

int columns_taken(const char *text) {
    wchar_t wide[sizeof(shown_text)];
    size_t length = mbstowcs(wide, text, sizeof wide / sizeof wide[0]);
    int columns = length == (size_t)-1 ? -1 : wcswidth(wide, length);
    return columns < 0 ? (int)strlen(text) : columns;
}

double steady_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}
