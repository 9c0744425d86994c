#include "completion.h"

#include "messages.h"
#include "syntax.h"

#include <stdio.h>
#include <string.h>

/* Options may come before the command, so both scripts find it as the first word that is neither an option
 * nor a value. `words` has those between the program's name and the cursor. */
static void print_search_for_command(const char *words) {
    printf("    local word chosen= waiting=\n"
           "    for word in %s; do\n"
           "        if [[ -n $waiting ]]; then\n"
           "            [[ $word == '=' ]] || waiting=\n"
           "            continue\n"
           "        fi\n"
           "        case $word in\n",
           words);
    FOR_EACH_OPTION (option)
        if (option->value)
            printf("            %s%s%s) waiting=%s ;;\n", option->letter ? option->letter : "",
                   option->letter ? "|" : "", option->name, option->name);
    fputs("            -*) ;;\n"
          "            *) chosen=${chosen:-$word} ;;\n"
          "        esac\n"
          "    done\n",
          stdout);
}

static const char *case_pattern(command chosen) {
    return chosen == NO_COMMAND ? "''" : commands[chosen].name;
}

static void print_bash_offer(offer offered) {
    if (offered.kind == OFFER_PATHS || offered.kind == OFFER_FOLDERS) {
        printf("compopt -o %s", offered.kind == OFFER_PATHS ? "default" : "dirnames");
    } else {
        printf("choices='%s", offered.kind == OFFER_WORDS ? offered.words : "");
        for (command each = COMPRESS; offered.kind == OFFER_COMMANDS && each < NO_COMMAND; each++)
            printf(" %s", commands[each].name);
        putchar('\'');
    }
    puts(" ;;");
}

/* Bash splits --to=TYPE into three words. $2 is the word at the cursor, which is empty just after the =. */
static void print_bash(void) {
    puts("_hansa() {");
    print_search_for_command("\"${COMP_WORDS[@]:1:COMP_CWORD-1}\"");
    puts("    local choices=\n"
         "    if [[ -n $waiting ]]; then\n"
         "        case $waiting in");
    FOR_EACH_OPTION (option) {
        if (option->value) {
            printf("            %s) ", option->name);
            print_bash_offer(option->offer);
        }
    }
    puts("        esac\n"
         "    elif [[ $2 == -* ]]; then\n"
         "        case $chosen in");
    for (command each = COMPRESS; each <= NO_COMMAND; each++) {
        printf("            %s) choices='", case_pattern(each));
        FOR_EACH_OPTION (option)
            if (option_meaning(option, each))
                printf(" %s", option->name);
        puts("' ;;");
    }
    puts("        esac\n"
         "    else\n"
         "        case $chosen in");
    for (command each = COMPRESS; each <= NO_COMMAND; each++) {
        printf("            %s) ", case_pattern(each));
        print_bash_offer(commands[each].offer);
    }
    puts("        esac\n"
         "    fi\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$2\")\n"
         "}\n"
         "complete -F _hansa hansa");
}

/* Within single quotes, and with the characters escaped that mean something to _arguments. */
static void print_first_sentence(const char *text) {
    for (; *text && !(text[0] == '.' && (text[1] == ' ' || !text[1])); text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr("[]:\\", *text) ? "\\" : "", *text);
    }
}

static void print_zsh_offer(offer offered) {
    static const char *const actions[] = {[OFFER_NOTHING] = " ",
                                          [OFFER_PATHS] = "_files",
                                          [OFFER_FOLDERS] = "_files -/",
                                          [OFFER_COMMANDS] = "{_describe command summaries}"};
    if (offered.kind == OFFER_WORDS)
        printf("(%s)", offered.words);
    else
        fputs(actions[offered.kind], stdout);
}

static void print_zsh_option(const option_syntax *option, const char *meaning) {
    fputs(option->action == ADD_TO_LIST ? " \\\n            '*'" : " \\\n            ", stdout);
    if (option->letter)
        printf("'(%s %s)'{%s%s,", option->letter, option->name, option->letter, option->value ? "+" : "");
    printf("%s%s%s'[", option->name, option->value ? "=" : "", option->letter ? "}" : "");
    print_first_sentence(meaning);
    putchar(']');
    if (option->value) {
        printf(":%s:", option->value);
        print_zsh_offer(option->offer);
    }
    putchar('\'');
}

/* It works both when it is evaluated, and as a file _hansa in $fpath. */
static void print_zsh(void) {
    puts("#compdef hansa\n"
         "_hansa() {\n"
         "    local -a summaries=(");
    for (command each = COMPRESS; each < NO_COMMAND; each++) {
        printf("        '%s:", commands[each].name);
        print_first_sentence(commands[each].summary);
        puts("'");
    }
    puts("    )");
    print_search_for_command("\"${(@)words[2,CURRENT-1]}\"");
    puts("    case $chosen in");
    for (command each = COMPRESS; each <= NO_COMMAND; each++) {
        printf("        %s) _arguments -s -S", case_pattern(each));
        FOR_EACH_OPTION (option)
            if (option_meaning(option, each))
                print_zsh_option(option, option_meaning(option, each));
        printf(" \\\n            %s'*:argument:", each == NO_COMMAND ? "" : "':command:' ");
        print_zsh_offer(commands[each].offer);
        puts("' ;;");
    }
    puts("    esac\n"
         "}\n"
         "if [[ $funcstack[1] == _hansa ]]; then _hansa \"$@\"; else compdef _hansa hansa; fi");
}

void print_completion(const char *shell) {
    if (strcmp(shell, "bash") == 0)
        print_bash();
    else if (strcmp(shell, "zsh") == 0)
        print_zsh();
    else
        usage_error("there are completions for bash and zsh, but not for '%s'", shown(shell).text);
}
