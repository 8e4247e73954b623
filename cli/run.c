/* SPDX-License-Identifier: BSD-3-Clause */
/* `weft run`: executes a program with the drop-in libraries first on its search path. */
#include "cli.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DROP_INS "lib/weft/compat"

/* The exit statuses that shells use. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static const char help[] =
    "Usage: weft run [--] PROGRAM [ARGUMENT...]\n"
    "\n"
    "Runs a program on Weft's drop-in libraries, in place of the system's copies.\n"
    "It puts their folder, " DROP_INS ", first in LD_LIBRARY_PATH. The program\n"
    "takes over the process, so signals and the exit status are its own.\n"
    "\n"
    "Options:\n"
    "  -h, --help  show this help\n"
    "\n"
    "Examples:\n"
    "  weft run -- ./server 127.0.0.1 7000\n"
    "  WEFT_LOG=info weft run -- fio librpma_apm-client.fio\n"
    "  weft run -- ldd ./server        which libraries would it load?\n"
    "\n"
    "The exit status is 127 if the program is not found, and 126 if it cannot run.\n";

/* This executable is PREFIX/bin/weft, in a build tree as in an install. */
static int find_drop_ins(char *folder, size_t room)
{
    char prefix[PATH_MAX];
    if (!realpath("/proc/self/exe", prefix))
        return cli_fail("cannot find its own executable: %s; is /proc mounted?", strerror(errno));
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(prefix, '/');
        if (slash)
            *slash = '\0';
    }
    snprintf(folder, room, "%s/" DROP_INS, prefix);

    /* Without these two checks, the program would silently load the system's libraries. */
    if (access(folder, X_OK) != 0)
        return cli_fail("no drop-in libraries in %s: %s; build or install Weft again", folder,
                        strerror(errno));
    if (strpbrk(folder, ":;"))
        return cli_fail("LD_LIBRARY_PATH cannot hold %s; move Weft to a path without ':' or ';'",
                        folder);
    return EXIT_SUCCESS;
}

static int prepend_library_path(const char *folder)
{
    const char *others = getenv("LD_LIBRARY_PATH");
    if (!others)
        others = "";
    /* No colon at the end: an empty entry would mean the current directory. */
    char *path;
    if (asprintf(&path, "%s%s%s", folder, *others ? ":" : "", others) < 0)
        return cli_fail("out of memory");
    int result = setenv("LD_LIBRARY_PATH", path, 1);
    free(path);
    return result == 0 ? EXIT_SUCCESS : cli_fail("out of memory");
}

static int run_main(int argc, char **argv)
{
    static const struct option options[] = { CLI_LAST_OPTIONS };
    cli_next_option(argc, argv, options, true);
    if (optind == argc)
        return cli_usage("name a program to run");

    char folder[PATH_MAX + sizeof DROP_INS];
    if (find_drop_ins(folder, sizeof folder) != 0 || prepend_library_path(folder) != 0)
        return EXIT_FAILURE;

    execvp(argv[optind], argv + optind);
    int error = errno;
    cli_fail("cannot run '%s': %s", argv[optind], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

const struct command run_command = {
    .name = "run",
    .summary = "run a program on the drop-in libraries",
    .help = help,
    .main = run_main,
};
