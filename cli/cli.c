/* SPDX-License-Identifier: BSD-3-Clause */
/* Errors, option parsing and the clock, for every subcommand. */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const struct command *current;
static char program[32] = "weft";

void cli_enter(const struct command *command)
{
    current = command;
    snprintf(program, sizeof program, "weft %s", command->name);
}

PRINTF_LIKE(1, 0) static void print_error(const char *format, va_list arguments)
{
    fflush(stdout);
    fprintf(stderr, "%s: ", program);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

int cli_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

int cli_usage(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try '%s --help'.\n", program);
    return EXIT_USAGE;
}

int cli_fail_peer(const char *address, const char *reason)
{
    if (strstr(reason, address))
        return cli_fail("%s", reason);
    return cli_fail("%s: %s", address, reason);
}

int cli_fail_call(int status)
{
    cli_fail("%s", weft_last_error());
    return status == WEFT_E_ADDRESS || status == WEFT_E_SETTING ? EXIT_USAGE : EXIT_FAILURE;
}

void cli_exit(int status)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        status = cli_fail("cannot write to standard output");
    exit(status);
}

int cli_next_option(int argc, char **argv, const struct option *options, bool in_order)
{
    opterr = 0;
    int option = getopt_long(argc, argv, in_order ? "+:h" : ":h", options, NULL);
    const char *word = argv[optind - 1];

    switch (option) {
    case 'h':
        fputs(current->help, stdout);
        cli_exit(EXIT_SUCCESS);
    case ':':
        cli_exit(cli_usage("%s needs a value", word));
    case '?':
        if (optopt == 0)
            cli_exit(cli_usage("unknown option '%s'", word));
        if (strncmp(word, "--", 2) == 0 && strchr(word, '='))
            cli_exit(cli_usage("%.*s takes no value", (int)strcspn(word, "="), word));
        cli_exit(cli_usage("unknown option '-%c'", optopt));
    default:
        return option;
    }
}

/* Returns what follows the digits, or null if there are none or too many. */
static const char *parse_digits(const char *text, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return isdigit((unsigned char)text[0]) && errno == 0 ? end : NULL;
}

int cli_parse_count(const char *option, const char *text, uint64_t max, uint64_t *count)
{
    const char *rest = parse_digits(text, count);
    if (!rest || *rest || *count < 1 || *count > max)
        return cli_usage("%s takes a number from 1 to %" PRIu64 ", not '%s'", option, max, text);
    return EXIT_SUCCESS;
}

/* The power of two that a unit stands for, or -1 for an unknown unit. */
static int unit_shift(const char *unit)
{
    static const char *const units[][2] = {
        { "", "B" }, { "K", "KiB" }, { "M", "MiB" }, { "G", "GiB" }
    };
    for (int i = 0; i < (int)ARRAY_LENGTH(units); i++) {
        if (strcasecmp(unit, units[i][0]) == 0 || strcasecmp(unit, units[i][1]) == 0)
            return 10 * i;
    }
    return -1;
}

int cli_parse_size(const char *option, const char *text, uint64_t max, uint64_t *size)
{
    const char *unit = parse_digits(text, size);
    int shift = unit ? unit_shift(unit) : -1;
    if (shift < 0)
        return cli_usage("%s takes bytes, such as 8, 64K or 1M, not '%s'", option, text);
    if (*size > max >> shift)
        return cli_usage("%s takes at most %" PRIu64 " bytes, not '%s'", option, max, text);
    *size <<= shift;
    return EXIT_SUCCESS;
}

int cli_parse_seconds(const char *option, const char *text, double min, double max, double *seconds)
{
    char *end;
    *seconds = strtod(text, &end);
    if (end != text && !*end && *seconds >= min && *seconds <= max)
        return EXIT_SUCCESS;
    return cli_usage("%s takes seconds, from %g to %g, not '%s'", option, min, max, text);
}

uint64_t cli_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

const char *cli_reason(const weft_conn_info *info, int status)
{
    return info->reason[0] ? info->reason : weft_strerror(status);
}

int cli_find_prefix(char prefix[PATH_MAX])
{
    if (!realpath("/proc/self/exe", prefix))
        return cli_fail("cannot find its own executable: %s; is /proc mounted?", strerror(errno));
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(prefix, '/');
        if (slash)
            *slash = '\0';
    }
    return EXIT_SUCCESS;
}
