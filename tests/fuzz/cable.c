/* SPDX-License-Identifier: BSD-3-Clause */
/* The cable: a man in the middle of the TCP stream. Bytes wait here until a step delivers them. */
#include "fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

enum { CAPACITY = 2 * MAX_LENGTH, MAX_NOISE = 64 };

/* One side's end of the cable, and the bytes in flight to that side. */
static struct end {
    int fd;
    bool deaf;    /* what the other side sends is lost */
    bool ended;   /* the other side has hung up */
    size_t taken; /* the total bytes received from the other side */
    size_t length;
    uint8_t bytes[CAPACITY];
} ends[SIDES];

static bool laid;

uint8_t wire_version;

void cable_remove(void)
{
    for (struct end *end = ends; laid && end < ends + SIDES; end++) {
        close(end->fd);
        end->deaf = end->ended = false;
        end->taken = end->length = 0;
    }
    laid = false;
}

int cable_lay(void)
{
    int pair[2];
    cable_remove();
    ends[LISTENER].fd = world_call_listener();
    if (ends[LISTENER].fd < 0)
        return -1;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    ends[DIALLER].fd = pair[0];
    laid = true;
    return pair[1];
}

/* Puts `wire_version` in the hello. This is not an attack: the peer only seems an older release. */
static void rewrite_hello(struct end *end, size_t got)
{
    const size_t at = offsetof(struct hello, newest_version);
    if (end->taken <= at && at < end->taken + got)
        end->bytes[end->length + at - end->taken] = wire_version;
    end->taken += got;
}

/* Reads what the other side has sent, and returns the end of `side`. */
static struct end *travelling_to(enum side side)
{
    struct end *end = &ends[side];
    if (!laid || end->ended || end->length == CAPACITY)
        return end;
    ssize_t got = recv(ends[other(side)].fd, end->bytes + end->length, CAPACITY - end->length, 0);
    if (got > 0)
        rewrite_hello(end, (size_t)got);
    if (got > 0 && !end->deaf)
        end->length += (size_t)got;
    end->ended = got == 0 && !end->deaf;
    return end;
}

static void remove_first(struct end *end, size_t length)
{
    end->length -= length;
    memmove(end->bytes, end->bytes + length, end->length);
}

static void pass(enum side side, size_t limit)
{
    struct end *end = travelling_to(side);
    size_t length = min_size(limit, end->length);
    ssize_t sent = length ? send(end->fd, end->bytes, length, MSG_NOSIGNAL) : 0;
    if (sent > 0)
        remove_first(end, (size_t)sent);
    if (end->ended && !end->length)
        shutdown(end->fd, SHUT_WR);
}

void cable_pass_all(enum side side)
{
    pass(side, CAPACITY);
}

void cable_pass_some(enum side side)
{
    pass(side, choose_length());
    poll_once(side);
}

/* ---- Attacks ---- */

void cable_inject(enum side side, const void *bytes, size_t length)
{
    struct end *end = travelling_to(side);
    if (!laid || length > CAPACITY - end->length)
        return;
    memcpy(end->bytes + end->length, bytes, length);
    end->length += length;
    attacked = true;
}

void cable_deafen(enum side side)
{
    ends[side].deaf = laid;
    attacked = true;
}

void cable_garble(enum side side)
{
    struct end *end = travelling_to(side);
    garble(end->bytes, end->length);
}

void cable_drop(enum side side)
{
    struct end *end = travelling_to(side);
    remove_first(end, min_size(choose_length(), end->length));
    attacked = true;
}

void cable_add_noise(enum side side)
{
    uint8_t noise[MAX_NOISE];
    size_t length = choose(MAX_NOISE + 1);
    choose_bytes(noise, length);
    cable_inject(side, noise, length);
}

void cable_cut(enum side side)
{
    if (laid && rarely())
        shutdown(ends[side].fd, choose(2) ? SHUT_RDWR : SHUT_WR);
}
