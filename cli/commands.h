/* What each command does with one PATH. Each reports its own errors. */
#ifndef HANSA_CLI_COMMANDS_H
#define HANSA_CLI_COMMANDS_H

#include "options.h"

/* Compress, decompress or cast. */
bool convert_file(const options *settings, const char *path, const char *out_path);
bool convert_folder(const options *settings, const char *path, const char *out_path);

bool verify_path(const options *settings, const char *path);
bool show_info(const options *settings, const char *path);

#endif
