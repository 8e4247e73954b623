/* SPDX-License-Identifier: BSD-3-Clause */
/* `weft run`: executes a program on the drop-ins, the device weft0 or the libfabric provider. */
#include "cli.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The exit statuses that shells use. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static const char help[] =
    "Usage: weft run [--ofi | --verbs] [--] PROGRAM [ARGUMENT...]\n"
    "\n"
    "Runs a program on Weft's drop-in libraries, in place of the system's copies.\n"
    "It puts their folder, " DROP_INS ", first in LD_LIBRARY_PATH. The program\n"
    "takes over the process, so signals and the exit status are its own.\n"
    "\n"
    "Options:\n"
    "  --ofi       select the libfabric provider instead, in Open MPI and MPICH too\n"
    "  --verbs     select libibverbs and librdmacm instead, with the one device weft0\n"
    "  -h, --help  show this help\n"
    "\n"
    "Examples:\n"
    "  weft run -- ./server 127.0.0.1 7000\n"
    "  WEFT_LOG=info weft run -- fio librpma_apm-client.fio\n"
    "  weft run --ofi -- mpirun -n 4 ./program\n"
    "  weft run --verbs -- ibv_devinfo\n"
    "  weft run -- ldd ./server        which libraries would it load?\n"
    "\n"
    "The exit status is 127 if the program is not found, and 126 if it cannot run.\n";

static int prepend_to(const char *variable, const char *entry)
{
    const char *others = getenv(variable);
    if (!others)
        others = "";
    /* No colon at the end: an empty entry would mean the current directory. */
    char *path;
    if (asprintf(&path, "%s%s%s", entry, *others ? ":" : "", others) < 0)
        return cli_fail("out of memory");
    int result = setenv(variable, path, 1);
    free(path);
    return result == 0 ? EXIT_SUCCESS : cli_fail("out of memory");
}

static int select_drop_ins(const char *prefix)
{
    char folder[PATH_MAX + sizeof DROP_INS];
    snprintf(folder, sizeof folder, "%s/" DROP_INS, prefix);

    /* Without these two checks, the program would silently load the system's libraries. */
    if (access(folder, X_OK) != 0)
        return cli_fail("no drop-in libraries in %s: %s; build or install Weft again", folder,
                        strerror(errno));
    if (strpbrk(folder, ":;"))
        return cli_fail("LD_LIBRARY_PATH cannot hold %s; move Weft to a path without ':' or ';'",
                        folder);
    return prepend_to("LD_LIBRARY_PATH", folder);
}

/* The preload wins over a program's RPATH. The folder is for dlopen() of the name without ".1". */
static int select_verbs(const char *prefix)
{
    static const char *const libraries[] = { "librdmacm.so.1", "libibverbs.so.1" };
    char path[PATH_MAX + sizeof VERBS "/libibverbs.so.1"];

    if (strpbrk(prefix, ":; "))
        return cli_fail("LD_PRELOAD cannot hold %s; move Weft to a path without ':', ';' or spaces",
                        prefix);
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
        snprintf(path, sizeof path, "%s/" VERBS "/%s", prefix, libraries[i]);
        if (access(path, R_OK) != 0)
            return cli_fail("no drop-in at %s: %s; install libibverbs-dev and librdmacm-dev, and "
                            "build Weft again",
                            path, strerror(errno));
        if (prepend_to("LD_PRELOAD", path) != 0)
            return EXIT_FAILURE;
    }
    *strrchr(path, '/') = '\0';
    return prepend_to("LD_LIBRARY_PATH", path);
}

/* What makes each MPI send everything through libfabric. A value of the user's own is kept. */
static const char *const mpi_settings[][2] = {
    { "OMPI_MCA_pml", "cm" },
    { "OMPI_MCA_mtl", "ofi" },
    /* For windows. These exclude, since naming a component that a release lacks is an error. */
    { "OMPI_MCA_btl", "^tcp,vader,sm,smcuda,uct,openib,usnic" },
    { "OMPI_MCA_osc", "^ucx" },
    /*
     * From 32 ranks on a host, Open MPI starts them from several threads. Each thread would search
     * PATH for the command of forward_to_ranks(), and that search writes to the shared string.
     */
    { "OMPI_MCA_odls_base_num_threads", "0" },
    { "PRTE_MCA_odls_base_num_threads", "0" },
    { "MPIR_CVAR_CH4_NETMOD", "ofi" },
    { "MPIR_CVAR_NOLOCAL", "1" },
};

static bool is_for_all_ranks(const char *variable)
{
    return !strncmp(variable, "WEFT_", 5) || !strncmp(variable, "FI_", 3);
}

/*
 * Open MPI passes only its own variables to other hosts. Its list of further variables would forbid
 * mpirun's -x, so each rank is started through env(1). Open MPI splits that command at spaces.
 */
static int forward_to_ranks(void)
{
    char *command = NULL;
    size_t length;
    FILE *stream = open_memstream(&command, &length);
    if (!stream)
        return cli_fail("out of memory");

    const char *unfit = NULL;
    fputs("env", stream);
    for (char **variable = environ; *variable; variable++) {
        if (is_for_all_ranks(*variable) && strpbrk(*variable, " \t\n\"'$`\\"))
            unfit = *variable;
        else if (is_for_all_ranks(*variable))
            fprintf(stream, " %s", *variable);
    }
    bool is_set = fclose(stream) == 0 && setenv("OMPI_MCA_orte_fork_agent", command, 0) == 0 &&
                  setenv("PRTE_MCA_odls_base_exec_agent", command, 0) == 0;
    free(command);
    if (unfit)
        return cli_fail("Open MPI cannot pass on %s; use a value without spaces or quotes", unfit);
    return is_set ? EXIT_SUCCESS : cli_fail("out of memory");
}

static int select_provider(const char *prefix)
{
    char path[PATH_MAX + sizeof PROVIDER];
    snprintf(path, sizeof path, "%s/" PROVIDER, prefix);
    if (access(path, R_OK) != 0)
        return cli_fail(
            "no libfabric provider at %s: %s; install libfabric-dev, and build Weft again", path,
            strerror(errno));
    if (strchr(path, ':'))
        return cli_fail("FI_PROVIDER_PATH cannot hold %s; move Weft to a path without ':'", path);
    *strrchr(path, '/') = '\0';

    bool is_set = setenv("FI_PROVIDER_PATH", path, 1) == 0 && setenv("FI_PROVIDER", "weft", 1) == 0;
    for (size_t i = 0; is_set && i < sizeof mpi_settings / sizeof *mpi_settings; i++)
        is_set = setenv(mpi_settings[i][0], mpi_settings[i][1], 0) == 0;
    return is_set ? forward_to_ranks() : cli_fail("out of memory");
}

static int run_main(int argc, char **argv)
{
    static const struct option options[] = { { "ofi", no_argument, NULL, 'o' },
                                             { "verbs", no_argument, NULL, 'v' },
                                             CLI_LAST_OPTIONS };
    int (*choose)(const char *prefix) = select_drop_ins;
    for (int option = 0; (option = cli_next_option(argc, argv, options, true)) > 0;) {
        if (choose != select_drop_ins)
            return cli_usage("give one of --ofi and --verbs, once");
        choose = option == 'o' ? select_provider : select_verbs;
    }
    if (optind == argc)
        return cli_usage("name a program to run");

    char prefix[PATH_MAX];
    if (cli_find_prefix(prefix) != 0 || choose(prefix) != 0)
        return EXIT_FAILURE;

    execvp(argv[optind], argv + optind);
    int error = errno;
    cli_fail("cannot run '%s': %s", argv[optind], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

const struct command run_command = {
    .name = "run",
    .summary = "run a program on the drop-ins or the libfabric provider",
    .help = help,
    .main = run_main,
};
