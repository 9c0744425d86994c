#include "options.h"

#include "messages.h"
#include "signals.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: hansa COMMAND PATH... [OPTION]...\n"
    "Compress model weights without loss, or cast them to other types.\n"
    "\n"
    "Commands:\n"
    "  compress PATH...    write NAME.hansa for each file or folder NAME\n"
    "  decompress PATH...  restore NAME from NAME.hansa, byte for byte\n"
    "  verify PATH...      check every byte of an archive, and write nothing\n"
    "  info PATH           list the tensors of a model or an archive\n"
    "  cast PATH           convert a safetensors model, and show what that costs\n"
    "  series RUN          store a training run's checkpoints as deltas of each other\n"
    "  mount PATH DIR      show the original at DIR, read-only, to any program\n"
    "  unmount DIR         take that away again\n"
    "\n"
    "A PATH of - is standard input, and then the output is standard output.\n"
    "In a folder, weight files become archives and other files are copied.\n"
    "\n"
    "Options:\n"
    "  -o, --output OUT    name the output; - is standard output. A folder that\n"
    "                      exists receives files, or the outputs of several PATHs\n"
    "      --best          compress about a point smaller, and 2 to 4 times slower\n"
    "      --base PATH     store only what differs from this file, archive or folder;\n"
    "                      reading the result needs the same weights again. If PATH\n"
    "                      is a delta, a further --base names its own base\n"
    "      --share         store a tensor once, however many files of a folder hold\n"
    "                      it; the archives must then stay together\n"
    "      --rm            delete the input once the output is synced and verified\n"
    "      --raw           compress even what looks like a failed download\n"
    "      --json          give the results of verify, info, cast or mount as JSON\n"
    "  -f, --force         replace existing files; allow an archive on a terminal\n"
    "  -q, --quiet         show no progress, summary or warning\n"
    "  -T, --threads N     use N threads (default: HANSA_THREADS, else all cores)\n"
    "  -h, --help          show this help\n"
    "  -V, --version       show the version, and the instruction set in use\n"
    "\n"
    "For info:\n"
    "      --histogram     draw how magnitudes are spread, beside the narrow types\n"
    "      --tensor NAME   look at this tensor alone\n"
    "\n"
    "For series, which leaves the newest checkpoint plain:\n"
    "      --all           store that one too\n"
    "      --chain N       store every Nth checkpoint whole (default: 8)\n"
    "\n"
    "For mount:\n"
    "      --foreground    stay in the foreground, until a signal or unmount\n"
    "      --while PID     unmount when this process ends\n"
    "\n"
    "For cast, which needs --to and -o; an OUT that ends in .hansa is compressed:\n"
    "      --to TYPE       a float type, or mxfp8, mxfp6, mxfp4, nvfp4 or hifloat4\n"
    "      --scale GROUP   scale an 8-bit type by tensor, channel or block\n"
    "      --rule RULE     round MX scales by floor (the default) or ceil\n"
    "      --saturate      clip what is too large, where a cast would stop\n"
    "      --keep REGEX    leave the tensors with such names as they are\n"
    "      --all           list every tensor, not only the ten worst\n"
    "      --as-stored     cast what may be an unknown scaled format as plain numbers\n"
    "      --ignore-loader write even what the model's own loader cannot read\n"
    "\n"
    "Exit status: 0 for success, 1 for a failure, 2 for bad usage.\n";

static const char *const command_names[] = {
    [COMPRESS] = "compress", [DECOMPRESS] = "decompress", [VERIFY] = "verify", [INFO] = "info",
    [CAST] = "cast",         [SERIES] = "series",         [MOUNT] = "mount",   [UNMOUNT] = "unmount"};

enum {
    OPTION_RM = 256,
    OPTION_RAW,
    OPTION_JSON,
    OPTION_BEST,
    OPTION_SHARE,
    OPTION_BASE,
    OPTION_HISTOGRAM,
    OPTION_TENSOR,
    OPTION_ALL,
    OPTION_CHAIN,
    OPTION_FOREGROUND,
    OPTION_WHILE,
    OPTION_SATURATE,
    OPTION_AS_STORED,
    OPTION_IGNORE_LOADER,
    OPTION_KEEP,
    OPTION_TO,
    OPTION_SCALE,
    OPTION_RULE
};

static int parse_number(const char *text, const char *what, int least, int most) {
    char *end = NULL;
    long number = strtol(text, &end, 10);
    if (end == text || *end || number < least || number > most)
        usage_error("%s must be %d to %d, not '%s'", what, least, most, shown(text).text);
    return (int)number;
}

static command parse_command(const char *name) {
    for (command known = COMPRESS; known <= UNMOUNT; known++)
        if (strcmp(name, command_names[known]) == 0)
            return known;
    usage_error("there is no command '%s'", shown(name).text);
}

void give_bases(const options *settings, hansa_path_options *how) {
    how->base = *settings->bases;
    how->earlier_bases = settings->bases + 1;
    how->earlier_base_count = settings->base_count - (how->base != NULL);
}

bool is_pipe_name(const char *path) {
    return strcmp(path, "-") == 0;
}

const char *name_option(const char *option) {
    static const char *const names[][2] = {{"force", "-f"},
                                           {"output", "-o"},
                                           {"remove", "--rm"},
                                           {"base", "--base"},
                                           {"earlier_bases", "a further --base"},
                                           {"raw", "--raw"},
                                           {"best", "--best"},
                                           {"to", "--to"},
                                           {"scale", "--scale"},
                                           {"rule", "--rule"},
                                           {"saturate", "--saturate"},
                                           {"keep", "--keep"},
                                           {"as_stored", "--as-stored"},
                                           {"ignore_loader", "--ignore-loader"}};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
        if (strcmp(option, names[i][0]) == 0)
            return names[i][1];
    return NULL;
}

static bool take_cast_option(int option, hansa_cast_target *target) {
    if (option == OPTION_KEEP)
        ((const char **)target->keep)[target->keep_count++] = optarg;
    else if (option == OPTION_SATURATE)
        target->flags |= HANSA_TARGET_SATURATE;
    else if (option == OPTION_AS_STORED)
        target->flags |= HANSA_TARGET_AS_STORED;
    else if (option == OPTION_IGNORE_LOADER)
        target->flags |= HANSA_TARGET_IGNORE_LOADER;
    else if (option >= OPTION_TO)
        *(option == OPTION_TO      ? &target->to
          : option == OPTION_SCALE ? &target->scale
                                   : &target->rule) = optarg;
    return option >= OPTION_SATURATE;
}

static void take_option(int option, char **argv, options *parsed) {
    switch (option) {
    case 'o':
        parsed->output = optarg;
        break;
    case 'T':
        parsed->threads = parse_number(optarg, "the thread count", 0, HANSA_MAX_THREADS);
        break;
    case 'f':
        parsed->flags |= HANSA_PATH_FORCE;
        break;
    case 'q':
        parsed->quiet = true;
        break;
    case OPTION_RM:
        parsed->flags |= HANSA_PATH_REMOVE;
        break;
    case OPTION_RAW:
        parsed->flags |= HANSA_COMPRESS_RAW;
        break;
    case OPTION_BEST:
        parsed->flags |= HANSA_COMPRESS_BEST;
        break;
    case OPTION_SHARE:
        parsed->flags |= HANSA_PATH_SHARE;
        break;
    case OPTION_BASE:
        if (!*optarg || is_pipe_name(optarg))
            usage_error("--base needs the name of a file or a folder");
        parsed->bases[parsed->base_count++] = optarg;
        break;
    case OPTION_CHAIN:
        parsed->chain = parse_number(optarg, "the length of a chain", 1, HANSA_LONGEST_CHAIN);
        break;
    case OPTION_HISTOGRAM:
        parsed->flags |= HANSA_PATH_HISTOGRAM;
        break;
    case OPTION_TENSOR:
        parsed->tensor = optarg;
        break;
    case OPTION_JSON:
        parsed->json = true;
        break;
    case OPTION_ALL:
        parsed->all = true;
        break;
    case OPTION_FOREGROUND:
        parsed->foreground = true;
        break;
    case OPTION_WHILE:
        parsed->owner = parse_number(optarg, "a process's number", 1, INT_MAX);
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

static void check_options_apply(const options *parsed) {
    const hansa_cast_target *target = &parsed->target;
    bool casts = parsed->command == CAST;
    bool is_series = parsed->command == SERIES;
    bool writes = parsed->command == COMPRESS || parsed->command == DECOMPRESS;
    check_option(parsed, "-o", parsed->output, writes || casts);
    check_option(parsed, "--rm", parsed->flags & HANSA_PATH_REMOVE, writes);
    check_option(parsed, "--raw", parsed->flags & HANSA_COMPRESS_RAW, parsed->command == COMPRESS);
    check_option(parsed, "--best", parsed->flags & HANSA_COMPRESS_BEST,
                 parsed->command == COMPRESS || casts || is_series);
    check_option(parsed, "--share", parsed->flags & HANSA_PATH_SHARE, parsed->command == COMPRESS);
    check_option(parsed, "--json", parsed->json, !writes && !is_series);
    check_option(parsed, "--histogram", parsed->flags & HANSA_PATH_HISTOGRAM, parsed->command == INFO);
    check_option(parsed, "--tensor", parsed->tensor, parsed->command == INFO);
    check_option(parsed, "--to", target->to, casts);
    check_option(parsed, "--scale", target->scale, casts);
    check_option(parsed, "--rule", target->rule, casts);
    check_option(parsed, "--saturate", target->flags & HANSA_TARGET_SATURATE, casts);
    check_option(parsed, "--keep", target->keep_count, casts);
    check_option(parsed, "--as-stored", target->flags & HANSA_TARGET_AS_STORED, casts);
    check_option(parsed, "--ignore-loader", target->flags & HANSA_TARGET_IGNORE_LOADER, casts);
    check_option(parsed, "--all", parsed->all, casts || is_series);
    check_option(parsed, "--chain", parsed->chain, is_series);
    check_option(parsed, "-f", parsed->flags & HANSA_PATH_FORCE, !is_series);
    check_option(parsed, "--foreground", parsed->foreground, parsed->command == MOUNT);
    check_option(parsed, "--while", parsed->owner, parsed->command == MOUNT);
    check_option(parsed, "--base", parsed->base_count, parsed->command != UNMOUNT && !is_series);
}

static void check_combination(const options *parsed) {
    bool casts = parsed->command == CAST;
    if (parsed->command == MOUNT && parsed->path_count != 2)
        usage_error("mount takes a compressed PATH, and the DIR to show it at");
    if (parsed->command == UNMOUNT && parsed->path_count != 1)
        usage_error("unmount takes one DIR");
    if (parsed->command == SERIES && (parsed->path_count != 1 || is_pipe_name(*parsed->paths)))
        usage_error("series takes one RUN, the folder that holds the checkpoints");
    if (!parsed->path_count)
        usage_error("%s needs a PATH, or - for standard input", command_names[parsed->command]);
    if ((parsed->command == INFO || casts) && parsed->path_count > 1)
        usage_error("%s takes one PATH", command_names[parsed->command]);
    if (casts && (!parsed->target.to || !parsed->output))
        usage_error("cast needs --to TYPE and -o OUT");
    bool piped = parsed->output && is_pipe_name(parsed->output);
    for (size_t i = 0; i < parsed->path_count; i++)
        piped |= is_pipe_name(parsed->paths[i]);
    if (piped && parsed->command >= MOUNT)
        usage_error("a pipe cannot be mounted");
    if (piped && parsed->path_count > 1)
        usage_error("a pipe carries one file, so - needs a single PATH");
    if (piped && (parsed->flags & HANSA_PATH_REMOVE))
        usage_error("--rm cannot be used with a pipe, which leaves nothing to verify");
}

/* getopt takes any start of a name, and each new option would then break a script that relied on one. */
static void refuse_abbreviation(const struct option *matched, char **argv) {
    const char *given = argv[optind - 1 - (optarg == argv[optind - 1])];
    if (strcspn(given, "=") != strlen("--") + strlen(matched->name))
        usage_error("there is no option '%s'; did you mean --%s?", shown(given).text, matched->name);
}

options parse_options(int argc, char **argv) {
    static const struct option long_options[] = {
        {"output", required_argument, NULL, 'o'},
        {"threads", required_argument, NULL, 'T'},
        {"force", no_argument, NULL, 'f'},
        {"quiet", no_argument, NULL, 'q'},
        {"rm", no_argument, NULL, OPTION_RM},
        {"raw", no_argument, NULL, OPTION_RAW},
        {"json", no_argument, NULL, OPTION_JSON},
        {"help", no_argument, NULL, 'h'},
        {"best", no_argument, NULL, OPTION_BEST},
        {"share", no_argument, NULL, OPTION_SHARE},
        {"base", required_argument, NULL, OPTION_BASE},
        {"histogram", no_argument, NULL, OPTION_HISTOGRAM},
        {"tensor", required_argument, NULL, OPTION_TENSOR},
        {"to", required_argument, NULL, OPTION_TO},
        {"scale", required_argument, NULL, OPTION_SCALE},
        {"rule", required_argument, NULL, OPTION_RULE},
        {"saturate", no_argument, NULL, OPTION_SATURATE},
        {"keep", required_argument, NULL, OPTION_KEEP},
        {"as-stored", no_argument, NULL, OPTION_AS_STORED},
        {"ignore-loader", no_argument, NULL, OPTION_IGNORE_LOADER},
        {"all", no_argument, NULL, OPTION_ALL},
        {"chain", required_argument, NULL, OPTION_CHAIN},
        {"foreground", no_argument, NULL, OPTION_FOREGROUND},
        {"while", required_argument, NULL, OPTION_WHILE},
        {"version", no_argument, NULL, 'V'},
        {NULL, 0, NULL, 0},
    };
    options parsed = {.target = HANSA_CAST_TARGET_INIT};
    parsed.target.keep = checked(calloc((size_t)argc, sizeof(char *)));
    parsed.bases = checked(calloc((size_t)argc + 1, sizeof(char *)));
    for (int option, matched = -1;
         (option = getopt_long(argc, argv, ":o:T:fqhV", long_options, &matched)) != -1; matched = -1) {
        if (matched >= 0)
            refuse_abbreviation(&long_options[matched], argv);
        if (!take_cast_option(option, &parsed.target))
            take_option(option, argv, &parsed);
    }
    if (optind == argc)
        usage_error(
            "a command is needed: compress, decompress, verify, info, cast, series, mount or unmount");
    parsed.command = parse_command(argv[optind]);
    parsed.paths = (const char *const *)argv + optind + 1;
    parsed.path_count = (size_t)(argc - optind - 1);
    check_options_apply(&parsed);
    check_combination(&parsed);
    return parsed;
}

void free_options(options *settings) {
    free((void *)settings->target.keep);
    free(settings->bases);
}
