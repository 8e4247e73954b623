/* SPDX-License-Identifier: BSD-3-Clause */
/* Serving snapshots on a context's stats socket, to one client at a time. */
#include "stats/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/context.h"
#include "stats/snapshot.h"

enum { BACKLOG = 16 };

struct stats_socket {
    struct context *context;
    struct watch listening, client;
    struct timer pause;
    struct snapshot snapshot; /* being sent to `client` */
    size_t sent;              /* bytes of the snapshot that have been sent */
    uint32_t number;          /* the context's number in its process */
};

socklen_t stats_socket_address(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    text_copy(address->sun_path + 1, sizeof address->sun_path - 1, name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

static void drop_client(struct stats_socket *stats)
{
    loop_close_watch(&stats->context->loop, &stats->client);
    free(stats->snapshot.rows);
    stats->snapshot.rows = NULL;
    stats->sent = 0;
}

static void send_snapshot(struct watch *client, uint32_t events)
{
    struct stats_socket *stats = CONTAINER_OF(client, struct stats_socket, client);
    size_t left = stats->snapshot.count * sizeof(weft_stat) - stats->sent;
    ssize_t sent =
        send(client->fd, (uint8_t *)stats->snapshot.rows + stats->sent, left, MSG_NOSIGNAL);
    (void)events;
    stats->sent += sent > 0 ? (size_t)sent : 0;
    bool goes_on = sent < 0 ? errno == EAGAIN : (size_t)sent < left;
    if (!goes_on || loop_watch(&stats->context->loop, client, EPOLLOUT) < 0)
        drop_client(stats);
}

static bool is_permitted(int fd)
{
    struct ucred caller;
    return fd_peer(fd, &caller) && (caller.uid == geteuid() || caller.uid == 0);
}

/* Drops the previous client, if that one has still not read its whole snapshot. */
static void serve_client(struct stats_socket *stats, int fd)
{
    drop_client(stats);
    stats->client.fd = fd;
    if (snapshot_take(stats->context, &stats->snapshot) < 0) {
        drop_client(stats);
        return;
    }
    for (size_t i = 0; i < stats->snapshot.count; i++)
        stats->snapshot.rows[i].context = stats->number;
    send_snapshot(&stats->client, EPOLLOUT);
}

static void resume_stats_accepts(struct timer *pause)
{
    struct stats_socket *stats = CONTAINER_OF(pause, struct stats_socket, pause);
    struct loop *loop = &stats->context->loop;
    if (loop_watch(loop, &stats->listening, EPOLLIN) < 0)
        loop_start_timer(loop, pause, STATS_ACCEPT_INTERVAL, resume_stats_accepts);
}

static void on_stats_connect(struct watch *listening, uint32_t events)
{
    struct stats_socket *stats = CONTAINER_OF(listening, struct stats_socket, listening);
    struct loop *loop = &stats->context->loop;
    int fd = FD_OPEN(accept4(listening->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    (void)events;
    if (fd >= 0 && is_permitted(fd))
        serve_client(stats, fd);
    else
        fd_close(&fd);
    loop_watch(loop, listening, 0);
    loop_start_timer(loop, &stats->pause, STATS_ACCEPT_INTERVAL, resume_stats_accepts);
}

static int bind_stats_socket(struct stats_socket *stats)
{
    char name[WEFT_ADDRESS_SIZE];
    struct sockaddr_un address;
    uint64_t word = 0; /* random, so that nobody can bind the name first */
    int status = random_bytes(&word, sizeof word);
    if (status < 0)
        return status;
    text_format(name, sizeof name, STATS_SOCKET_NAME "/%d/%" PRIu32 "/%016" PRIx64, getpid(),
                stats->number, word);
    socklen_t size = stats_socket_address(name, &address);
    int fd = FD_OPEN(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    stats->listening.fd = fd;
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, BACKLOG) < 0)
        return fail_errno("make a Unix socket");
    return loop_watch(&stats->context->loop, &stats->listening, EPOLLIN);
}

void stats_socket_open(struct context *context)
{
    static _Atomic uint32_t contexts;
    struct stats_socket *stats = context->stats = malloc(sizeof *stats);
    if (stats)
        *stats = (struct stats_socket){ .context = context,
                                        .listening = { .fd = -1, .ready = on_stats_connect },
                                        .client = { .fd = -1, .ready = send_snapshot },
                                        .number = ++contexts };
    if ((stats ? bind_stats_socket(stats) : fail_with(WEFT_E_NO_MEMORY)) == 0)
        return;
    log_line(&context->settings.log, LOG_WARN, "weft stat will not see this context: %s",
             weft_last_error());
    stats_socket_close(context);
}

void stats_socket_close(struct context *context)
{
    struct stats_socket *stats = context->stats;
    if (!stats)
        return;
    drop_client(stats);
    timer_stop(&stats->pause);
    loop_close_watch(&context->loop, &stats->listening);
    free(stats);
    context->stats = NULL;
}
