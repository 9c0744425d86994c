#include "help.h"

#include <stdio.h>
#include <string.h>

enum { WIDTH = 80, MEANING_COLUMN = 23 };

/* Goes on in a line that has `column` characters, and indents the next ones as far. */
static void print_wrapped(const char *text, int column) {
    for (int used = column; *text; text += *text == ' ') {
        int length = (int)strcspn(text, " \n");
        if (used > column && used + 1 + length > WIDTH)
            used = printf("\n%*s", column, "") - 1;
        used += printf("%s%.*s", used > column ? " " : "", length, text);
        text += length;
        if (*text == '\n') {
            used = printf("\n\n%*s", column, "") - 2;
            text++;
        }
    }
    putchar('\n');
}

static void print_meaning(int used, const char *text) {
    printf("%*s", MEANING_COLUMN - used, "");
    print_wrapped(text, MEANING_COLUMN);
}

static void print_options(command chosen) {
    puts("\nOptions:");
    FOR_EACH_OPTION (option) {
        const char *meaning = option_meaning(option, chosen);
        if (meaning)
            print_meaning(printf("  %2s%c %s %s", option->letter ? option->letter : "",
                                 option->letter ? ',' : ' ', option->name,
                                 option->value ? option->value : ""),
                          meaning);
    }
}

void print_help(command chosen) {
    const command_syntax *syntax = &commands[chosen];
    printf("Usage: hansa %s %s [OPTION]...\n\n", syntax->name, syntax->operands);
    print_wrapped(syntax->description, 0);
    if (chosen == NO_COMMAND) {
        puts("\nCommands:");
        for (command each = COMPRESS; each < NO_COMMAND; each++)
            print_meaning(printf("  %s", commands[each].name), commands[each].summary);
    }
    print_options(chosen);
    fputs("\nExamples:", stdout);
    for (const example *each = syntax->examples; each->line; each++)
        printf("\n  # %s\n  %s\n", each->purpose, each->line);
    if (chosen == NO_COMMAND)
        puts("\nThe exit status is 0 for success, 1 for a failure, and 2 for bad usage.");
}
