#include "commands.h"

#include "paths.h"
#include "progress.h"
#include "report.h"
#include "transfer.h"
#include "tree.h"

#include <stdio.h>

static bool verify_file(const options *settings, const char *path) {
    input_file input;
    if (!open_input(path, &input))
        return false;
    totals sum = {0};
    progress_start(!settings->quiet, S_ISREG(input.status.st_mode) ? (uint64_t)input.status.st_size : 0);
    bool sound = transfer(settings, TRANSFER_DECOMPRESS, &input, NO_OUTPUT, path, &sum);
    close_input(&input);
    progress_erase();
    if (sound && !settings->quiet)
        printf("%s: OK, holds %s\n", shown(path).text, shown_size(sum.written).text);
    return sound;
}

bool verify_path(const options *settings, const char *path) {
    if (!is_folder(path))
        return verify_file(settings, path);
    tree found;
    bool scanned = tree_scan(path, &found);
    bool sound = scanned;
    size_t archives = 0;
    size_t files = 0;
    for (size_t i = 0; scanned && i < found.count; i++) {
        const tree_entry *entry = &found.entries[i];
        files += !entry_is_folder(entry);
        if (!entry_is_folder(entry) && has_archive_name(entry->path)) {
            archives++;
            sound &= verify_file(settings, entry->path);
        }
    }
    tree_free(&found);
    if (archives && files > archives && !settings->quiet)
        printf("%s: not checked, as plain copies have no checksum: %zu of %zu files\n", shown(path).text,
               files - archives, files);
    return scanned && !archives ? fail(path, "this folder holds no archive") : sound;
}
