/* SPDX-License-Identifier: BSD-3-Clause */
/* The side of weft_inspect() that is looked at. */
#include "core/peephole.h"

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

enum { BACKLOG = 16 };

static struct context *context_of(struct peephole *peephole)
{
    return CONTAINER_OF(peephole, struct context, peephole);
}

socklen_t peephole_address(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    text_copy(address->sun_path + 1, sizeof address->sun_path - 1, name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

static void see_visitor_off(struct peephole *peephole)
{
    loop_close_watch(&context_of(peephole)->loop, &peephole->visitor);
    free(peephole->census.rows);
    peephole->census.rows = NULL;
    peephole->sent = 0;
}

static void send_census(struct watch *visitor, uint32_t events)
{
    struct peephole *peephole = CONTAINER_OF(visitor, struct peephole, visitor);
    size_t left = peephole->census.count * sizeof(weft_stat) - peephole->sent;
    ssize_t sent =
        send(visitor->fd, (uint8_t *)peephole->census.rows + peephole->sent, left, MSG_NOSIGNAL);
    (void)events;
    peephole->sent += sent > 0 ? (size_t)sent : 0;
    bool goes_on = sent < 0 ? errno == EAGAIN : (size_t)sent < left;
    if (!goes_on || loop_watch(&context_of(peephole)->loop, visitor, EPOLLOUT) < 0)
        see_visitor_off(peephole);
}

static bool may_look(int fd)
{
    struct ucred caller;
    return fd_peer(fd, &caller) && (caller.uid == geteuid() || caller.uid == 0);
}

/* A visitor that has not read its census by now gives way. */
static void welcome(struct peephole *peephole, int fd)
{
    see_visitor_off(peephole);
    peephole->visitor.fd = fd;
    if (census_take(context_of(peephole), &peephole->census) < 0) {
        see_visitor_off(peephole);
        return;
    }
    for (size_t i = 0; i < peephole->census.count; i++)
        peephole->census.rows[i].context = peephole->number;
    send_census(&peephole->visitor, EPOLLOUT);
}

static void watch_door(struct timer *pause)
{
    struct peephole *peephole = CONTAINER_OF(pause, struct peephole, pause);
    struct loop *loop = &context_of(peephole)->loop;
    if (loop_watch(loop, &peephole->door, EPOLLIN) < 0)
        loop_start_timer(loop, pause, PEEPHOLE_PAUSE, watch_door);
}

static void on_knock(struct watch *door, uint32_t events)
{
    struct peephole *peephole = CONTAINER_OF(door, struct peephole, door);
    struct loop *loop = &context_of(peephole)->loop;
    int fd = FD_OPEN(accept4(door->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    (void)events;
    if (fd >= 0 && may_look(fd))
        welcome(peephole, fd);
    else
        fd_close(&fd);
    loop_watch(loop, door, 0);
    loop_start_timer(loop, &peephole->pause, PEEPHOLE_PAUSE, watch_door);
}

void peephole_init(struct peephole *peephole)
{
    static _Atomic uint32_t contexts;
    *peephole = (struct peephole){ .door = { .fd = -1, .ready = on_knock },
                                   .visitor = { .fd = -1, .ready = send_census },
                                   .number = ++contexts };
}

static int open_door(struct peephole *peephole)
{
    char name[WEFT_ADDRESS_SIZE];
    struct sockaddr_un address;
    uint64_t word = 0; /* so that nobody can take the name first */
    int status = random_bytes(&word, sizeof word);
    if (status < 0)
        return status;
    text_format(name, sizeof name, PEEPHOLE_NAME "/%d/%" PRIu32 "/%016" PRIx64, getpid(),
                peephole->number, word);
    socklen_t size = peephole_address(name, &address);
    int fd = FD_OPEN(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    peephole->door.fd = fd;
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, BACKLOG) < 0)
        return fail_errno("make a Unix socket");
    return loop_watch(&context_of(peephole)->loop, &peephole->door, EPOLLIN);
}

void peephole_open(struct context *context)
{
    if (open_door(&context->peephole) == 0)
        return;
    log_line(&context->settings, LOG_WARN, "weft stat will not see this context: %s",
             weft_last_error());
    peephole_close(context);
}

void peephole_close(struct context *context)
{
    see_visitor_off(&context->peephole);
    timer_stop(&context->peephole.pause);
    loop_close_watch(&context->loop, &context->peephole.door);
}
