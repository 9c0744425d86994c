#include "progress.h"

#include "messages.h"
#include "system.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { DRAWS_PER_SECOND = 10, WIDEST_BAR = 40, NARROWEST_BAR = 8 };

/* There is one terminal, whoever draws on it. */
static atomic_bool is_visible;

progress_bar new_progress_bar(bool is_wanted) {
    return (progress_bar){.is_enabled = is_wanted && is_terminal(stderr), .started = steady_seconds()};
}

double progress_seconds(const progress_bar *bar) {
    return steady_seconds() - bar->started;
}

static void draw(uint64_t done, uint64_t total, double seconds) {
    char figures[160];
    double rate = (double)done / seconds;
    double share = total > done ? (double)done / (double)total : 1;
    if (total) {
        long left = (long)(seconds * (1 - share) / share + 0.5);
        snprintf(figures, sizeof figures, "%3d%%  %s of %s  %s/s  %ld:%02ld left", (int)(100 * share),
                 shown_size(done).text, shown_size(total).text, shown_size((uint64_t)rate).text, left / 60,
                 left % 60);
    } else {
        snprintf(figures, sizeof figures, "%s  %s/s", shown_size(done).text, shown_size((uint64_t)rate).text);
    }

    /* The bar's width allows for the longest figures, so that it does not twitch as they change. */
    int columns = terminal_columns(stderr) - 1;
    int width = columns - (int)strlen("[] 100%  999.9 MB of 999.9 MB  999.9 MB/s  99:59 left");
    width = width < WIDEST_BAR ? width : WIDEST_BAR;
    char cells[WIDEST_BAR + sizeof "[] "] = "";
    if (total && width >= NARROWEST_BAR) {
        snprintf(cells, sizeof cells, "[%*s] ", width, "");
        memset(cells + 1, '=', (size_t)(share * width));
    }
    fprintf(stderr, "\r%s%.*s\033[K", cells, columns - (int)strlen(cells), figures);
    is_visible = true;
}

void progress_update(progress_bar *bar, uint64_t done, uint64_t total) {
    if (!done)
        *bar = (progress_bar){.is_enabled = bar->is_enabled, .started = steady_seconds()};
    double seconds = done && bar->is_enabled ? progress_seconds(bar) : 0;
    if (seconds <= bar->next_draw)
        return;
    bar->next_draw = seconds + 1 / (double)DRAWS_PER_SECOND;
    draw(done, total, seconds);
}

void progress_erase(void) {
    if (atomic_exchange(&is_visible, false))
        fputs("\r\033[K", stderr);
}
