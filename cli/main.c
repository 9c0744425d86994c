#include "cast_table.h"
#include "histogram.h"
#include "info_table.h"
#include "messages.h"
#include "mounting.h"
#include "options.h"
#include "progress.h"
#include "signals.h"
#include "system.h"

#include <hansa.h>

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct run {
    options settings;
    progress_bar bar;
    bool has_shown_failure;
    json_t *report; /* for a table */
} run;

/* A reader such as head has simply seen enough if its pipe is broken. */
static void show_failure(hansa_status status) {
    bool is_url =
        status == HANSA_ERROR_IO && hansa_last_errno() == ENOENT && strstr(hansa_last_path(), "://");
    progress_erase();
    if (status != HANSA_ERROR_IO || hansa_last_errno() != EPIPE)
        fprintf(stderr, "hansa: %s%s\n", hansa_last_error(),
                is_url ? "; the command takes no URL, only local files" : "");
}

static bool show_progress(void *user, const hansa_progress *progress) {
    progress_update(&((run *)user)->bar, progress->read, progress->total);
    return true;
}

static void show_warning(void *user, const hansa_path_warning *warning) {
    if (((const run *)user)->settings.quiet)
        return;
    progress_erase();
    fprintf(stderr, "hansa: %s: warning: %s\n", shown(warning->path).text, warning->message);
}

static void show_verdict(const hansa_path_result *result) {
    if (!result->is_folder)
        printf("%s: OK, holds %s\n", shown(result->input).text, shown_size(result->written).text);
    else if (result->fault_count)
        printf("%s: FAILED, with %zu fault%s\n", shown(result->input).text, result->fault_count,
               result->fault_count == 1 ? "" : "s");
    else if (result->unchecked_count)
        printf("%s: not checked, as no manifest lists them: %zu of %zu files\n", shown(result->input).text,
               result->unchecked_count, result->file_count);
    else
        printf("%s: all %zu files are sound\n", shown(result->input).text, result->file_count);
}

static void show_summary(const run *own, const hansa_path_result *result) {
    bool restores = own->settings.command == DECOMPRESS;
    uint64_t before = result->input_room;
    uint64_t after = result->output_room;
    double rate = (double)(restores ? result->written : result->read) / progress_seconds(&own->bar);
    fprintf(stderr, "%s: %s -> %s (%s), %s/s\n", shown(result->output).text, shown_size(before).text,
            shown_size(after).text, (restores ? shown_share(before, after) : shown_share(after, before)).text,
            shown_size((uint64_t)rate).text);
    if (result->repeated_size > result->read / 10) {
        double saved = (double)result->written * (double)result->repeated_size / (double)result->read;
        fprintf(stderr, "%s: its files repeat tensors, and --share would save about %s more\n",
                shown(result->input).text, shown_size((uint64_t)saved).text);
    }
}

static void show_result(void *user, const hansa_path_result *result) {
    run *own = user;
    progress_erase();
    if (result->status != HANSA_OK) {
        show_failure(result->status);
        own->has_shown_failure = true;
    } else if (own->settings.quiet) {
        return;
    } else if (own->settings.command == VERIFY && !own->settings.json) {
        show_verdict(result);
    } else if (result->output && !is_pipe_name(result->output)) {
        show_summary(own, result);
    }
}

static FILE *results_stream(const options *settings) {
    return settings->output && is_pipe_name(settings->output) ? stderr : stdout;
}

/* The library gives a report in one piece. */
static int take_report(void *user, const void *text, size_t size) {
    run *own = user;
    if (own->settings.json)
        fwrite(text, 1, size, results_stream(&own->settings));
    else
        own->report = checked(json_loadb(text, size, JSON_ALLOW_NUL, NULL));
    return 0;
}

static hansa_status call_library(const options *settings, const hansa_path_options *how, hansa_sink *report) {
    const char *const *paths = settings->paths;
    size_t count = settings->path_count;
    switch (settings->command) {
    case COMPRESS:
        return hansa_compress_paths(NULL, paths, count, settings->output, how);
    case DECOMPRESS:
        return hansa_decompress_paths(NULL, paths, count, settings->output, how);
    case VERIFY:
        return hansa_verify_paths(NULL, paths, count, how, settings->json ? report : NULL);
    case INFO:
        return hansa_info_path(NULL, paths[0], settings->tensor, how, report);
    case SERIES:
        return hansa_series_path(NULL, paths[0], settings->chain ? settings->chain : HANSA_USUAL_CHAIN, how);
    default:
        return hansa_cast_path(NULL, paths[0], settings->output, &settings->target, how,
                               settings->json || !settings->quiet ? report : NULL);
    }
}

static void print_report(const options *settings, json_t *report) {
    if (settings->command == CAST)
        print_cast_table(results_stream(settings), report, settings->all);
    else if (settings->flags & HANSA_PATH_HISTOGRAM)
        draw_histogram(json_object_get(report, "histogram"));
    else
        print_info_tables(report);
}

static bool carry_out(run *own, hansa_cancel *cancel) {
    const options *settings = &own->settings;
    hansa_path_options how = {.struct_size = sizeof how,
                              .flags = settings->flags | (settings->command != SERIES ? HANSA_PATH_STREAMS
                                                          : settings->all             ? HANSA_PATH_ALL
                                                                                      : 0),
                              .cancel = cancel,
                              .progress = show_progress,
                              .warning = show_warning,
                              .result = show_result,
                              .name_option = name_option,
                              .user = own};
    give_bases(settings, &how);
    hansa_sink *report = NULL;
    hansa_sink_from_write(take_report, own, &report);
    hansa_status status = call_library(settings, &how, checked(report));
    hansa_sink_close(report);
    if (status == HANSA_ERROR_CANCELLED)
        await_end();
    if (status == HANSA_ERROR_INVALID_ARGUMENT && !*hansa_last_path())
        usage_error("%s", hansa_last_error());
    if (status != HANSA_OK && !own->has_shown_failure)
        show_failure(status);
    if (own->report)
        print_report(settings, own->report);
    json_decref(own->report);
    return status == HANSA_OK;
}

static void *_Atomic reserve;

/* Jansson does not survive every allocation that fails. Ending in the middle of a commit would leave files to
 * clear up, so a reserve is given up first. */
static void *allocate_or_exit(size_t size) {
    void *memory = malloc(size);
    if (!memory)
        free(atomic_exchange(&reserve, NULL));
    return checked(memory ? memory : malloc(size));
}

static int run_on_paths(const options *settings) {
    run own = {.settings = *settings, .bar = new_progress_bar(!settings->quiet)};
    hansa_cancel *cancel = watch_signals();
    hansa_set_num_threads(NULL, settings->threads);
    bool succeeded = carry_out(&own, cancel);
    return flush_results() && succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    enum { RESERVE_SIZE = 1 << 20 };
    reserve = malloc(RESERVE_SIZE);
    json_set_alloc_funcs(allocate_or_exit, free);
    prepare_process();
    options settings = parse_options(argc, argv);
    complete_paths(&settings);
    int status = settings.command == MOUNT     ? run_mount(&settings)
                 : settings.command == UNMOUNT ? run_unmount(&settings)
                                               : run_on_paths(&settings);
    free_options(&settings);
    return status;
}
