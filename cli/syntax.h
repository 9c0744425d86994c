/* The commands and their options, as two tables. The parser, the help and the completions all read them, and
 * scripts/command_docs.py copies the help into the man page and docs/command.md. */
#ifndef HANSA_CLI_SYNTAX_H
#define HANSA_CLI_SYNTAX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum command {
    COMPRESS,
    DECOMPRESS,
    VERIFY,
    INFO,
    CAST,
    SERIES,
    MOUNT,
    UNMOUNT,
    HELP,
    COMPLETION,
    NO_COMMAND /* `hansa` alone, which has a help and options too */
} command;

/* What a shell offers for a word. */
typedef struct offer {
    enum { OFFER_NOTHING, OFFER_PATHS, OFFER_FOLDERS, OFFER_COMMANDS, OFFER_WORDS } kind;
    const char *words; /* with spaces between them */
} offer;

typedef struct example {
    const char *purpose;
    const char *line;
} example;

typedef struct command_syntax {
    const char *name;
    const char *operands;
    size_t least_operands, most_operands;
    const char *operands_wanted; /* follows the name, in the message for a wrong count */
    offer offer;
    const char *summary;
    const char *description; /* a line for each paragraph */
    example examples[5];     /* end with an empty one */
} command_syntax;

/* What an option does to its field of `options`. */
typedef enum option_action {
    SET_BOOL,
    SET_FLAG,
    TAKE_TEXT,
    TAKE_NUMBER,
    ADD_TO_LIST,
    SHOW_HELP,
    SHOW_VERSION
} option_action;

typedef struct option_syntax {
    const char *name;         /* with its dashes */
    const char *letter;       /* with its dash; or NULL */
    const char *value;        /* what the help calls it; NULL if there is none */
    const char *library_name; /* by which the library's messages advise it; or NULL */
    offer offer;
    size_t field;
    uint64_t flag;
    int least, most;
    option_action action;
    /* These commands accept it without listing it, since it changes nothing that they do. */
    unsigned ignored_by;
    /* It applies to the commands for which it has a meaning. A completion shows the first sentence. */
    struct {
        unsigned commands;
        const char *text;
    } meanings[2];
} option_syntax;

extern const command_syntax commands[NO_COMMAND + 1];

enum { MOST_OPTIONS = 64 };

/* Ends with a row that has no name. */
extern const option_syntax all_options[];

#define FOR_EACH_OPTION(each) for (const option_syntax *(each) = all_options; (each)->name; (each)++)

/* NO_COMMAND if there is none of that name. */
command find_command(const char *name);

/* NULL if the command does not list the option. */
const char *option_meaning(const option_syntax *option, command chosen);

bool accepts_option(command chosen, const option_syntax *option);

#endif
