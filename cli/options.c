#include "options.h"

#include "completion.h"
#include "help.h"
#include "messages.h"
#include "signals.h"
#include "spelling.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For an option with no letter, getopt_long() returns this plus its row. */
enum { FIRST_CODE = 256 };

typedef struct parser {
    options parsed;
    const char *command_word;
    bool is_given[MOST_OPTIONS];
    struct option long_options[MOST_OPTIONS + 1];
    char letters[sizeof "+:" + MOST_OPTIONS * sizeof "x:"];
} parser;

void give_bases(const options *settings, hansa_path_options *how) {
    how->base = *settings->bases.words;
    how->earlier_bases = settings->bases.words + 1;
    how->earlier_base_count = settings->bases.count - (how->base != NULL);
}

bool is_pipe_name(const char *path) {
    return strcmp(path, "-") == 0;
}

static const char *shortest_name(const option_syntax *option) {
    return option->letter ? option->letter : option->name;
}

const char *name_option(const char *library_name) {
    FOR_EACH_OPTION (option)
        if (option->library_name && strcmp(library_name, option->library_name) == 0)
            return shortest_name(option);
    return strcmp(library_name, "earlier_bases") == 0 ? "a further --base" : NULL;
}

static int code_of(const option_syntax *option) {
    return option->letter ? option->letter[1] : FIRST_CODE + (int)(option - all_options);
}

static const option_syntax *find_option(int code) {
    FOR_EACH_OPTION (option)
        if (code_of(option) == code)
            return option;
    return NULL;
}

static void prepare_getopt(parser *own) {
    char *letters = own->letters;
    *letters++ = '+';
    *letters++ = ':';
    FOR_EACH_OPTION (option) {
        own->long_options[option - all_options] =
            (struct option){option->name + strlen("--"), option->value ? required_argument : no_argument,
                            NULL, code_of(option)};
        if (option->letter)
            *letters++ = option->letter[1];
        if (option->letter && option->value)
            *letters++ = ':';
    }
}

__attribute__((noreturn)) static void exit_after_printing(void) {
    exit(flush_results() ? EXIT_SUCCESS : EXIT_FAILURE);
}

static command require_command(const char *word) {
    if (find_command(word) != NO_COMMAND)
        return find_command(word);
    spelling_guess guess = {.typed = word, .length = strlen(word)};
    for (command each = COMPRESS; each < NO_COMMAND; each++)
        consider_name(&guess, commands[each].name);
    set_usage_topic("");
    if (guess.name)
        usage_error("there is no command '%s'; did you mean %s?", shown(word).text, guess.name);
    usage_error("there is no command '%s'", shown(word).text);
}

/* getopt takes any start of a name, and each new option would then break a script that relied on one. */
static void require_whole_name(const char *word, command chosen) {
    spelling_guess guess = {.typed = word, .length = strcspn(word, "=")};
    FOR_EACH_OPTION (option) {
        if (strlen(option->name) == guess.length && strncmp(word, option->name, guess.length) == 0) {
            if (word[guess.length] && !option->value)
                usage_error("%s takes no value", option->name);
            return;
        }
        if (chosen == NO_COMMAND || option_meaning(option, chosen))
            consider_name(&guess, option->name);
    }
    if (guess.name)
        usage_error("there is no option '%s'; did you mean %s?", shown(word).text, guess.name);
    usage_error("there is no option '%s'", shown(word).text);
}

static int parse_number(const option_syntax *option, const char *text) {
    char *end = NULL;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end || number < option->least || number > option->most)
        usage_error("%s takes a number from %d to %d, not '%s'", option->name, option->least, option->most,
                    shown(text).text);
    return (int)number;
}

static void apply_option(const option_syntax *option, options *parsed, const char *next_word) {
    void *field = (char *)parsed + option->field;
    word_list *list = field;
    switch (option->action) {
    case SET_BOOL:
        *(bool *)field = true;
        break;
    case SET_FLAG:
        *(uint64_t *)field |= option->flag;
        break;
    case TAKE_TEXT:
        *(const char **)field = optarg;
        break;
    case TAKE_NUMBER:
        *(int *)field = parse_number(option, optarg);
        break;
    case ADD_TO_LIST:
        list->words[list->count++] = optarg;
        break;
    case SHOW_HELP:
        print_help(parsed->command == NO_COMMAND && next_word ? find_command(next_word) : parsed->command);
        exit_after_printing();
    case SHOW_VERSION:
        printf("hansa %s (%s)\n", hansa_version(), hansa_isa());
        exit_after_printing();
    }
}

static void take_option(parser *own, int argc, char **argv) {
    const char *word = argv[optind];
    if (word[1] == '-')
        require_whole_name(word, own->parsed.command);
    int code = getopt_long(argc, argv, own->letters, own->long_options, NULL);
    const option_syntax *option = find_option(code == ':' ? optopt : code);
    if (!option)
        usage_error("there is no option '-%s'", shown((char[]){(char)optopt, '\0'}).text);
    if (code == ':')
        usage_error("%s needs a value after it: %s %s", shown(word).text, option->name, option->value);
    own->is_given[option - all_options] = true;
    apply_option(option, &own->parsed, argv[optind]);
}

static void take_operand(parser *own, const char *word) {
    if (own->command_word) {
        own->parsed.paths[own->parsed.path_count++] = word;
        return;
    }
    own->command_word = word;
    own->parsed.command = find_command(word);
    if (own->parsed.command != NO_COMMAND)
        set_usage_topic(word);
}

/* getopt sees only the options, since C libraries differ in how they pass over the words between them. */
static void take_words(parser *own, int argc, char **argv) {
    for (bool has_options = true; optind < argc;) {
        const char *word = argv[optind];
        if (has_options && strcmp(word, "--") == 0) {
            has_options = false;
            optind++;
        } else if (has_options && word[0] == '-' && word[1]) {
            take_option(own, argc, argv);
        } else {
            take_operand(own, argv[optind++]);
        }
    }
}

static void refuse_option(const option_syntax *option, command chosen) {
    char others[128] = "";
    for (command each = COMPRESS; each < NO_COMMAND; each++)
        if (option_meaning(option, each))
            snprintf(others + strlen(others), sizeof others - strlen(others), "%s%s", *others ? ", " : "",
                     commands[each].name);
    usage_error("%s does not apply to %s, only to %s", shortest_name(option), commands[chosen].name, others);
}

static void check_combination(const options *parsed) {
    const command_syntax *syntax = &commands[parsed->command];
    bool piped = parsed->output && is_pipe_name(parsed->output);
    for (size_t i = 0; i < parsed->path_count; i++)
        piped |= is_pipe_name(parsed->paths[i]);
    if (parsed->path_count < syntax->least_operands || parsed->path_count > syntax->most_operands ||
        (piped && (parsed->command == SERIES || parsed->command == UNMOUNT)))
        usage_error("%s %s", syntax->name, syntax->operands_wanted);
    for (const char **base = parsed->bases.words; *base; base++)
        if (!**base || is_pipe_name(*base))
            usage_error("--base needs the name of a file or a folder");
    if (parsed->command == CAST && !parsed->target.to)
        usage_error("cast needs --to TYPE, such as --to bfloat16 or --to nvfp4");
    if (parsed->command == CAST && !parsed->output)
        usage_error("cast needs -o OUT, to name the output");
    if (piped && parsed->command == MOUNT)
        usage_error("a pipe cannot be mounted; save the archive to a file first");
    if (piped && parsed->path_count > 1)
        usage_error("a pipe carries one file, so - needs a single PATH");
    if (piped && (parsed->flags & HANSA_PATH_REMOVE))
        usage_error("--rm cannot be used with a pipe, since it reads both files again before it deletes one");
}

static const char **room_for_words(int argc) {
    return checked(calloc((size_t)argc + 1, sizeof(char *)));
}

options parse_options(int argc, char **argv) {
    parser own = {.parsed = {.command = NO_COMMAND,
                             .paths = room_for_words(argc),
                             .bases.words = room_for_words(argc),
                             .keep.words = room_for_words(argc),
                             .target = HANSA_CAST_TARGET_INIT}};
    options *parsed = &own.parsed;
    prepare_getopt(&own);
    take_words(&own, argc, argv);
    if (!own.command_word)
        usage_error("a command is needed, as in 'hansa compress my-model'");
    require_command(own.command_word);
    FOR_EACH_OPTION (option)
        if (own.is_given[option - all_options] && !accepts_option(parsed->command, option))
            refuse_option(option, parsed->command);
    check_combination(parsed);
    if (parsed->command == HELP) {
        print_help(parsed->path_count ? require_command(*parsed->paths) : NO_COMMAND);
        exit_after_printing();
    }
    if (parsed->command == COMPLETION) {
        print_completion(*parsed->paths);
        exit_after_printing();
    }
    parsed->target.keep = parsed->keep.words;
    parsed->target.keep_count = parsed->keep.count;
    return *parsed;
}

void free_options(options *settings) {
    free(settings->paths);
    free(settings->bases.words);
    free(settings->keep.words);
}
