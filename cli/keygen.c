/* SPDX-License-Identifier: BSD-3-Clause */
/* `weft keygen`: writes a new key file. */
#include "cli.h"

#include <stdio.h>
#include <stdlib.h>

static const char help[] =
    "Usage: weft keygen FILE\n"
    "\n"
    "Writes a new random key to FILE, which only its owner can read. An existing\n"
    "file is never overwritten. Programs whose WEFT_KEY_FILE names a copy of it\n"
    "admit only each other, and encrypt what they send over a network.\n"
    "\n"
    "Options:\n"
    "  -h, --help  show this help\n"
    "\n"
    "Examples:\n"
    "  weft keygen cluster.key\n"
    "  WEFT_KEY_FILE=cluster.key weft bench    what does encryption cost?\n";

static int keygen_main(int argc, char **argv)
{
    static const struct option options[] = { CLI_LAST_OPTIONS };
    cli_next_option(argc, argv, options, false);
    if (optind == argc || !*argv[optind])
        return cli_usage("name the file to write, such as cluster.key");
    if (optind + 1 < argc)
        return cli_usage("unexpected argument '%s'", argv[optind + 1]);
    int result = weft_keygen(argv[optind]);
    if (result < 0)
        return cli_fail_call(result);
    printf("Wrote a new key to %s. Copy it to each host, and name it in WEFT_KEY_FILE.\n",
           argv[optind]);
    return EXIT_SUCCESS;
}

const struct command keygen_command = {
    .name = "keygen",
    .summary = "write a key that admits peers and encrypts their traffic",
    .help = help,
    .main = keygen_main,
};
