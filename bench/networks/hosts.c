/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes the namespaces at the ends of a path. */
#include "hosts.h"

#include "../pair.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>

struct path parse_path(const char *name)
{
    char ms[16], mbit[16];
    int end = 0;
    if (sscanf(name, "%15[0-9.]ms-%15[0-9.]Mbit%n", ms, mbit, &end) != 2 || !end || name[end])
        errx(2, "'%s' is not a path; write its round trip and rate as in 10ms-1000Mbit", name);
    return (struct path){ parse_positive(ms), parse_positive(mbit) };
}

static void enter_new_namespace(void)
{
    if (unshare(CLONE_NEWNET) < 0)
        err(EXIT_SKIPPED, "cannot make a network namespace (try under 'unshare --map-root-user')");
}

int make_hosts(const struct path *path)
{
    enter_new_namespace();
    int far = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    check_system(far >= 0, "/proc/self/ns/net");
    enter_new_namespace();
    if (path_open(path, far) == 0)
        return far;
    err(path_is_denied(errno) ? EXIT_SKIPPED : 1, "cannot make a path with /dev/net/tun");
}
