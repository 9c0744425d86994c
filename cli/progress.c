#include "progress.h"

#include "report.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DRAWS_PER_SECOND = 10, WIDEST_BAR = 40, NARROWEST_BAR = 8 };

static struct {
    bool enabled;
    atomic_bool visible; /* also cleared by the thread that handles signals */
    uint64_t total;
    uint64_t earlier_files;
    double started;
    double next_draw;
} bar;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void progress_start(bool wanted, uint64_t total) {
    bar.enabled = wanted && isatty(STDERR_FILENO);
    bar.total = total;
    bar.earlier_files = 0;
    bar.started = now();
    bar.next_draw = 0;
}

double progress_seconds(void) {
    return now() - bar.started;
}

static void draw(uint64_t done, double seconds) {
    char figures[160];
    double rate = (double)done / seconds;
    double share = bar.total > done ? (double)done / (double)bar.total : 1;
    if (bar.total) {
        long left = (long)(seconds * (1 - share) / share + 0.5);
        snprintf(figures, sizeof figures, "%3d%%  %s of %s  %s/s  %ld:%02ld left", (int)(100 * share),
                 shown_size(done).text, shown_size(bar.total).text, shown_size((uint64_t)rate).text,
                 left / 60, left % 60);
    } else {
        snprintf(figures, sizeof figures, "%s  %s/s", shown_size(done).text, shown_size((uint64_t)rate).text);
    }

    /* The bar's width allows for the longest figures, so that it does not twitch as they change. */
    int columns = terminal_columns(STDERR_FILENO) - 1;
    int width = columns - (int)strlen("[] 100%  999.9 MB of 999.9 MB  999.9 MB/s  99:59 left");
    width = width < WIDEST_BAR ? width : WIDEST_BAR;
    char cells[WIDEST_BAR + sizeof "[] "] = "";
    if (bar.total && width >= NARROWEST_BAR) {
        snprintf(cells, sizeof cells, "[%*s] ", width, "");
        memset(cells + 1, '=', (size_t)(share * width));
    }
    fprintf(stderr, "\r%s%.*s\033[K", cells, columns - (int)strlen(cells), figures);
    bar.visible = true;
}

void progress_update(uint64_t done) {
    double seconds = bar.enabled ? progress_seconds() : 0;
    done += bar.earlier_files;
    if (!done || seconds <= bar.next_draw)
        return;
    bar.next_draw = seconds + 1.0 / DRAWS_PER_SECOND;
    draw(done, seconds);
}

void progress_finish_file(uint64_t size) {
    bar.earlier_files += size;
}

void progress_erase(void) {
    if (atomic_exchange(&bar.visible, false))
        fputs("\r\033[K", stderr);
}
