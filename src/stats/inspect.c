/* SPDX-License-Identifier: BSD-3-Clause */
/* weft_inspect(): finding the stats sockets of another process, and reading their snapshots. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/sleep.h"
#include "base/text.h"
#include "stats/snapshot.h"
#include "stats/socket.h"

#define ANSWER_TIMEOUT (3 * SECOND)

enum { MAX_ROW_SIZE = 4 * KIB, LINE_SIZE = 256 };

struct inspection {
    int pid;
    void (*report)(const weft_stat *row, void *user);
    void *user;
};

static int fail_to_answer(const struct inspection *inspection)
{
    return FAIL(WEFT_E_TIMEOUT,
                "process %d does not answer: it is stopped, out of descriptors, or "
                "busy in a handler",
                inspection->pid);
}

/* Returns 1 if all was read, 0 at the end of the stream, or an error. */
static int read_whole(const struct inspection *inspection, int fd, void *to, size_t length)
{
    int64_t deadline = clock_after(ANSWER_TIMEOUT);
    for (size_t done = 0; done < length;) {
        ssize_t got = recv(fd, (uint8_t *)to + done, length - done, 0);
        int64_t left = deadline - clock_now();
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EAGAIN)
            return 0;
        else if (left > 0)
            sleep_on(-1, fd, left);
        else
            return fail_to_answer(inspection);
    }
    return 1;
}

#define MAKE_PRINTABLE(text)                                                                       \
    text_copy_foreign(text, sizeof(text), text, strnlen(text, sizeof(text)))

/* The other process may run another release, whose rows are shorter or longer. */
static int read_row(const struct inspection *inspection, int fd, weft_stat *row)
{
    uint8_t bytes[MAX_ROW_SIZE] = { 0 };
    size_t size = 0;
    int result = read_whole(inspection, fd, &size, sizeof size);
    if (result > 0 && (size < sizeof size || size > sizeof bytes))
        return FAIL(WEFT_E_PROTOCOL, "process %d gives a malformed answer", inspection->pid);
    if (result > 0)
        result = read_whole(inspection, fd, bytes + sizeof size, size - sizeof size);
    memcpy(row, bytes, sizeof *row);
    row->size = sizeof *row;
    MAKE_PRINTABLE(row->transport);
    MAKE_PRINTABLE(row->local);
    MAKE_PRINTABLE(row->peer);
    MAKE_PRINTABLE(row->failure);
    return result;
}

/*
 * Returns 1 once connected, 0 if the socket is gone, or an error. Retries while the backlog is
 * full.
 */
static int connect_to_stats(const struct inspection *inspection, int fd, const char *name)
{
    struct sockaddr_un address;
    socklen_t size = stats_socket_address(name, &address);
    int64_t deadline = clock_after(ANSWER_TIMEOUT);
    while (connect(fd, (struct sockaddr *)&address, size) < 0) {
        if (errno != EAGAIN)
            return 0;
        if (clock_now() > deadline)
            return fail_to_answer(inspection);
        sleep_on(-1, -1, STATS_ACCEPT_INTERVAL);
    }
    return 1;
}

/* Returns 1 if the socket belongs to a context of the process, 0 if not, or an error. */
static int read_snapshot(const struct inspection *inspection, int fd)
{
    struct ucred owner = { 0 };
    weft_stat row;
    bool known = fd_peer(fd, &owner);
    if (owner.pid != inspection->pid)
        return 0; /* any process can bind such a name */
    int rows = 0;
    int result = 0;
    for (; (result = read_row(inspection, fd, &row)) > 0 && row.kind != SNAPSHOT_END; rows++)
        inspection->report(&row, inspection->user);
    if (result == 0 && rows)
        return FAIL(WEFT_E_AGAIN, "process %d broke off its answer; try again", inspection->pid);
    if (result == 0 && !rows && geteuid() != 0 && (!known || geteuid() != owner.uid))
        return FAIL(WEFT_E_DENIED,
                    "process %d is not known to be this user's; run as its user, or root",
                    inspection->pid);
    return result < 0 ? result : rows > 0;
}

static int inspect_context(const struct inspection *inspection, const char *name)
{
    int fd = FD_OPEN(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    int result = fd < 0 ? fail_errno("make a Unix socket") : connect_to_stats(inspection, fd, name);
    if (result > 0)
        result = read_snapshot(inspection, fd);
    fd_close(&fd);
    return result;
}

/* If a line of /proc/net/unix shows a stats socket of process `pid`, returns the socket's name. */
static const char *stats_socket_in(char *line, int pid)
{
    static const char listening[] = " 00010000 "; /* accepted sockets show the same name */
    char prefix[WEFT_ADDRESS_SIZE];
    text_format(prefix, sizeof prefix, " @" STATS_SOCKET_NAME "/%d/", pid);
    line[strcspn(line, "\n")] = '\0';
    const char *found = strstr(line, listening) ? strstr(line, prefix) : NULL;
    return found ? found + strlen(" @") : NULL;
}

/* Reads all names before connecting: the kernel repeats or skips lines if sockets come and go. */
static int list_stats_sockets(int pid, char **names, size_t *size)
{
    char line[LINE_SIZE];
    FILE *sockets = fopen("/proc/self/net/unix", "re");
    if (!sockets)
        return fail_errno("read /proc/self/net/unix");
    FILE *list = open_memstream(names, size);
    while (list && fgets(line, sizeof line, sockets)) {
        const char *name = stats_socket_in(line, pid);
        if (name)
            (void)fwrite(name, 1, strlen(name) + 1, list);
    }
    (void)fclose(sockets);
    return list && fclose(list) == 0 && *names ? 0 : fail_with(WEFT_E_NO_MEMORY);
}

int weft_inspect(int pid, void (*report)(const weft_stat *row, void *user), void *user)
{
    const struct inspection inspection = { pid, report, user };
    char *names = NULL;
    size_t size = 0;
    if (!report)
        return FAIL_NULL("report");
    if (pid <= 0 || (kill(pid, 0) < 0 && errno == ESRCH))
        return FAIL(WEFT_E_INVALID, "there is no process %d", pid);
    int contexts = list_stats_sockets(pid, &names, &size);
    for (size_t at = 0; at < size && contexts >= 0; at += strlen(names + at) + 1) {
        int result = inspect_context(&inspection, names + at);
        contexts = result < 0 ? result : contexts + result;
    }
    free(names);
    return contexts;
}
