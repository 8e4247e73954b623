/* SPDX-License-Identifier: BSD-3-Clause */
/* The `weft` command: picks a subcommand. */
#include "cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command *const commands[] = {
    &bench_command, &info_command, &keygen_command, &ping_command, &run_command, &stat_command,
};

static void print_help(FILE *out)
{
    fputs("Usage: weft COMMAND [OPTION...]\n"
          "\n"
          "Weft moves messages and remote memory between Linux processes.\n"
          "\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        fprintf(out, "  %-11s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n"
          "Options:\n"
          "  -h, --help  show this help; after a command, that command's\n"
          "  --version   show the version\n"
          "\n"
          "Examples:\n"
          "  weft bench\n"
          "  weft ping localhost:7000\n"
          "  weft run -- ./server 127.0.0.1 7000\n"
          "\n"
          "The exit status is 0 for success, 1 for failure and 2 for bad usage.\n",
          out);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
    }
    cli_exit(cli_usage("unknown %s '%s'", name[0] == '-' ? "option" : "command", name));
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--version") == 0) {
        printf("weft %s\n", weft_version());
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        if (argc > 2)
            fputs(find_command(argv[2])->help, stdout);
        else
            print_help(stdout);
        return EXIT_SUCCESS;
    }
    const struct command *command = find_command(word);
    cli_enter(command);
    return command->main(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    cli_exit(dispatch(argc, argv));
}
