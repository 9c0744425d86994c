/* The scripts with which shells complete a command line. */
#ifndef HANSA_CLI_COMPLETION_H
#define HANSA_CLI_COMPLETION_H

/* Exits if there is none for that shell. */
void print_completion(const char *shell);

#endif
