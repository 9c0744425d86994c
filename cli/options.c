#include "options.h"

#include "paths.h"
#include "report.h"

#include <hansa.h>

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: hansa COMMAND PATH... [OPTION]...\n"
    "Compress model weights without loss.\n"
    "\n"
    "Commands:\n"
    "  compress PATH...    write NAME.hansa for each file or folder NAME\n"
    "  decompress PATH...  restore NAME from NAME.hansa, byte for byte\n"
    "  verify PATH...      check every byte of an archive, and write nothing\n"
    "  info PATH           list the tensors of a model or an archive\n"
    "\n"
    "A PATH of - is standard input, and then the output is standard output.\n"
    "In a folder, weight files become archives and other files are copied.\n"
    "\n"
    "Options:\n"
    "  -o, --output OUT    name the output; - is standard output. A folder that\n"
    "                      exists receives files, or the outputs of several PATHs\n"
    "      --best          compress about a point smaller, and several times slower\n"
    "      --base PATH     store only what differs from this file, archive or folder;\n"
    "                      reading the result needs the same weights again\n"
    "      --rm            delete the input once the output is synced and verified\n"
    "      --raw           compress even what looks like a failed download\n"
    "      --json          give info as JSON\n"
    "  -f, --force         replace existing files; allow an archive on a terminal\n"
    "  -q, --quiet         show no progress, summary or warning\n"
    "  -T, --threads N     use N threads (default: HANSA_THREADS, else all cores)\n"
    "  -h, --help          show this help\n"
    "  -V, --version       show the version, and the instruction set in use\n"
    "\n"
    "Exit status: 0 for success, 1 for a failure, 2 for bad usage.\n";

static const char *const command_names[] = {
    [COMPRESS] = "compress", [DECOMPRESS] = "decompress", [VERIFY] = "verify", [INFO] = "info"};

enum { OPTION_RM = 256, OPTION_RAW, OPTION_JSON, OPTION_BEST, OPTION_BASE };

void usage_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("hansa: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputs("\nTry 'hansa --help'.\n", stderr);
    exit(EXIT_USAGE);
}

static int parse_threads(const char *text) {
    char *end = NULL;
    long threads = strtol(text, &end, 10);
    if (end == text || *end || threads < 0 || threads > HANSA_MAX_THREADS)
        usage_error("the thread count must be 0 to %d, not '%s'", HANSA_MAX_THREADS, shown(text).text);
    return (int)threads;
}

static command parse_command(const char *name) {
    for (command known = COMPRESS; known <= INFO; known++)
        if (strcmp(name, command_names[known]) == 0)
            return known;
    usage_error("there is no command '%s'", shown(name).text);
}

static void take_option(int option, char **argv, options *parsed) {
    switch (option) {
    case 'o':
        parsed->output = optarg;
        break;
    case 'T':
        parsed->threads = parse_threads(optarg);
        break;
    case 'f':
        parsed->force = true;
        break;
    case 'q':
        parsed->quiet = true;
        break;
    case OPTION_RM:
        parsed->remove_input = true;
        break;
    case OPTION_RAW:
        parsed->raw = true;
        break;
    case OPTION_BEST:
        parsed->best = true;
        break;
    case OPTION_BASE:
        parsed->base = optarg;
        break;
    case OPTION_JSON:
        parsed->json = true;
        break;
    case 'h':
        fputs(help, stdout);
        exit(flush_results() ? EXIT_SUCCESS : EXIT_FAILURE);
    case 'V':
        printf("hansa %s (%s)\n", hansa_version(), hansa_isa());
        exit(flush_results() ? EXIT_SUCCESS : EXIT_FAILURE);
    case ':':
        usage_error("'%s' needs a value", shown(argv[optind - 1]).text);
    default:
        if (optopt && strncmp(argv[optind - 1], "--", 2) != 0)
            usage_error("there is no option '-%s'", shown((char[]){(char)optopt, '\0'}).text);
        usage_error("there is no option '%s'", shown(argv[optind - 1]).text);
    }
}

static void check_option(const options *parsed, const char *name, bool given, bool applies) {
    if (given && !applies)
        usage_error("%s does not apply to %s", name, command_names[parsed->command]);
}

static void check_combination(const options *parsed) {
    bool writes = parsed->command == COMPRESS || parsed->command == DECOMPRESS;
    check_option(parsed, "-o", parsed->output, writes);
    check_option(parsed, "--rm", parsed->remove_input, writes);
    check_option(parsed, "--raw", parsed->raw, parsed->command == COMPRESS);
    check_option(parsed, "--best", parsed->best, parsed->command == COMPRESS);
    check_option(parsed, "--json", parsed->json, parsed->command == INFO);
    if (!parsed->path_count)
        usage_error("%s needs a PATH, or - for standard input", command_names[parsed->command]);
    if (parsed->command == INFO && parsed->path_count > 1)
        usage_error("info takes one PATH");
    if (parsed->output && !*parsed->output)
        usage_error("the name after -o is empty");
    if (parsed->base && (!*parsed->base || is_pipe_name(parsed->base)))
        usage_error("--base needs the name of a file or a folder");
    bool piped = parsed->output && is_pipe_name(parsed->output);
    for (int i = 0; i < parsed->path_count; i++)
        piped |= is_pipe_name(parsed->paths[i]);
    if (piped && parsed->path_count > 1)
        usage_error("a pipe carries one file, so - needs a single PATH");
    if (piped && parsed->remove_input)
        usage_error("--rm cannot be used with a pipe, which leaves nothing to verify");
}

options parse_options(int argc, char **argv) {
    static const struct option long_options[] = {
        {"output", required_argument, NULL, 'o'}, {"threads", required_argument, NULL, 'T'},
        {"force", no_argument, NULL, 'f'},        {"quiet", no_argument, NULL, 'q'},
        {"rm", no_argument, NULL, OPTION_RM},     {"raw", no_argument, NULL, OPTION_RAW},
        {"json", no_argument, NULL, OPTION_JSON}, {"help", no_argument, NULL, 'h'},
        {"best", no_argument, NULL, OPTION_BEST}, {"base", required_argument, NULL, OPTION_BASE},
        {"version", no_argument, NULL, 'V'},      {NULL, 0, NULL, 0},
    };
    options parsed = {0};
    for (int option; (option = getopt_long(argc, argv, ":o:T:fqhV", long_options, NULL)) != -1;)
        take_option(option, argv, &parsed);
    if (optind == argc)
        usage_error("a command is needed: compress, decompress, verify or info");
    parsed.command = parse_command(argv[optind]);
    parsed.paths = argv + optind + 1;
    parsed.path_count = argc - optind - 1;
    check_combination(&parsed);
    return parsed;
}
