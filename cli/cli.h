/* SPDX-License-Identifier: BSD-3-Clause */
/* What the subcommands of `weft` share: exit statuses, errors, options and the clock. */
#ifndef WEFT_CLI_H
#define WEFT_CLI_H

#include <getopt.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <weft.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* The third exit status, beside EXIT_SUCCESS and EXIT_FAILURE. */
enum { EXIT_USAGE = 2 };

struct command {
    const char *name;
    const char *summary;
    const char *help;
    /* `argv[0]` is the command's name. Returns the exit status. */
    int (*main)(int argc, char **argv);
};

extern const struct command bench_command, info_command, keygen_command, ping_command, run_command,
    stat_command;

/* Sets the subcommand that error messages name, and whose text --help prints. */
void cli_enter(const struct command *command);

/* Each prints one error and returns the exit status for it. */
int cli_fail(const char *format, ...) PRINTF_LIKE(1, 2);
int cli_usage(const char *format, ...) PRINTF_LIKE(1, 2);
int cli_fail_call(int status); /* for the Weft call that has just returned `status` */
int cli_fail_peer(const char *address, const char *reason); /* adds the address if missing */

bool cli_is_verbs(const char *transport);

/*
 * Finds an address, with port 0, at which a listener can be reached from this host: loopback or,
 * for verbs, the RDMA device's own address. Only the search for verbs can fail.
 */
bool cli_find_local_address(bool verbs, char address[WEFT_ADDRESS_SIZE]);
extern const char cli_no_rdma_address[]; /* the error message for that failure */

/* Ends the program, with a failure if the output could not be written. */
_Noreturn void cli_exit(int status);

/* Ends every table of options. */
/* clang-format off */
#define CLI_LAST_OPTIONS { "help", no_argument, NULL, 'h' }, { 0 }
/* clang-format on */

/*
 * As getopt_long(), but answers --help and bad options itself, and then exits. With `in_order`, the
 * first operand ends the options.
 */
int cli_next_option(int argc, char **argv, const struct option *options, bool in_order);

/* Where the parts that `weft run` selects are, below the prefix. */
#define DROP_INS "lib/weft/compat"
#define VERBS "lib/weft/verbs"
#define PROVIDER "lib/weft/libfabric/libweft-fi.so"

/* This executable is PREFIX/bin/weft, in a build tree as in an install. Returns an exit status. */
int cli_find_prefix(char prefix[PATH_MAX]);

/* Each parses the value of `option`, and returns an exit status. Sizes may end in K, M or G. */
int cli_parse_count(const char *option, const char *text, uint64_t max, uint64_t *count);
int cli_parse_size(const char *option, const char *text, uint64_t max, uint64_t *size);
int cli_parse_seconds(const char *option, const char *text, double min, double max,
                      double *seconds);

/* Nanoseconds on the monotonic clock. */
uint64_t cli_now(void);

/* Why a connection ended: the reason in `info` or, if that is empty, the text of `status`. */
const char *cli_reason(const weft_conn_info *info, int status);

#endif
