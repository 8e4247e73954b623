/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs a command at the near end of a path, and exits as the command does.
 *
 *     on-path 10ms-1000Mbit COMMAND [ARGUMENT...]
 *
 * The command reaches the far end at $FAR_ADDRESS, and starts a program there with
 * `nsenter --net=$FAR_NAMESPACE`.
 */
#include "../pair.h"
#include "hosts.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: on-path 10ms-1000Mbit COMMAND [ARGUMENT...]");
    struct path path = parse_path(argv[1]);
    char far[64];
    snprintf(far, sizeof far, "/proc/%d/fd/%d", getpid(), make_hosts(&path));
    check_system(setenv("FAR_NAMESPACE", far, 1) == 0 && setenv("FAR_ADDRESS", PATH_FAR, 1) == 0,
                 "setenv");

    int status;
    pid_t child = fork();
    check_system(child >= 0, "fork");
    if (child == 0) {
        /* The path ends with this process, and would leave the command stranded. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execvp(argv[2], argv + 2);
        err(127, "%s", argv[2]);
    }
    check_system(waitpid(child, &status, 0) == child, "waitpid");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
