/* SPDX-License-Identifier: BSD-3-Clause */
/* The relay. It buffers one piece for each direction; the rest waits in the kernel. */
#include "relay.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* One direction of the connection. The two share only their sockets. */
struct direction {
    int from, to;
    bool ended;
    size_t sent, length; /* of the piece */
    uint8_t piece[RELAY_MAX_PIECE];
};

struct relay {
    int listening; /* -1 after relay_join() */
    uint16_t to_port;
    relay_tap *tap;
    bool connected;
    struct direction directions[2]; /* by the side that sends */
};

static void attach(struct relay *relay, int to_dialler, int to_listener)
{
    relay->directions[RELAY_DIALLER] = (struct direction){ to_dialler, to_listener };
    relay->directions[RELAY_LISTENER] = (struct direction){ to_listener, to_dialler };
    relay->connected = true;
}

static void accept_caller(struct relay *relay)
{
    int to_dialler = tcp_accept(relay->listening);
    attach(relay, to_dialler, tcp_dial(relay->to_port));
}

struct relay *relay_open(int listening, uint16_t to_port, relay_tap *tap)
{
    struct relay *relay = zeroes_new(sizeof(*relay));
    relay->listening = listening;
    relay->to_port = to_port;
    relay->tap = tap;
    return relay;
}

struct relay *relay_join(int to_dialler, int to_listener, relay_tap *tap)
{
    struct relay *relay = relay_open(-1, 0, tap);
    attach(relay, to_dialler, to_listener);
    return relay;
}

int relay_socket(const struct relay *relay, enum relay_side side)
{
    return relay->connected ? relay->directions[side].from : -1;
}

void relay_cut(struct relay *relay)
{
    if (!relay->connected)
        return;
    close(relay_socket(relay, RELAY_DIALLER));
    close(relay_socket(relay, RELAY_LISTENER));
    relay->connected = false;
}

void relay_close(struct relay *relay)
{
    relay_cut(relay);
    if (relay->listening >= 0)
        close(relay->listening);
    free(relay);
}

/* ---- Forwarding ---- */

static bool holds_bytes(const struct direction *way)
{
    return way->sent < way->length;
}

static void end_direction(struct direction *way)
{
    shutdown(way->to, SHUT_WR);
    way->ended = true;
    way->sent = way->length;
}

static void receive_piece(struct relay *relay, enum relay_side from, size_t limit)
{
    struct direction *way = &relay->directions[from];
    assert_in_range(limit, 1, sizeof(way->piece));
    ssize_t length = recv(way->from, way->piece, limit, MSG_DONTWAIT);
    if (length > 0) {
        way->sent = 0;
        way->length = (size_t)length;
        if (relay->tap)
            relay->tap(from, way->piece, way->length);
    } else if (length == 0 || errno != EAGAIN) {
        end_direction(way);
    }
}

static size_t send_piece(struct direction *way)
{
    ssize_t sent =
        send(way->to, way->piece + way->sent, way->length - way->sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
        way->sent += (size_t)sent;
        return (size_t)sent;
    }
    if (errno != EAGAIN) {
        shutdown(way->from, SHUT_RDWR);
        end_direction(way);
    }
    return 0;
}

size_t relay_pass(struct relay *relay, enum relay_side from, size_t limit)
{
    struct direction *way = &relay->directions[from];
    if (!relay->connected && is_readable_within(relay->listening, 0))
        accept_caller(relay);
    if (!relay->connected || way->ended)
        return 0;
    if (!holds_bytes(way))
        receive_piece(relay, from, limit);
    return holds_bytes(way) ? send_piece(way) : 0;
}

void relay_pass_both(struct relay *relay)
{
    relay_pass(relay, RELAY_DIALLER, RELAY_MAX_PIECE);
    relay_pass(relay, RELAY_LISTENER, RELAY_MAX_PIECE);
}

struct pump {
    struct relay *relay;
    enum relay_side from;
    size_t limit;
};

static void *pump_until_ended(void *arg)
{
    const struct pump *pump = arg;
    const struct direction *way = &pump->relay->directions[pump->from];
    while (!way->ended) {
        struct pollfd next = holds_bytes(way) ? (struct pollfd){ way->to, POLLOUT }
                                              : (struct pollfd){ way->from, POLLIN };
        assert_int_equal(poll(&next, 1, PATIENCE_US / MILLISECOND), 1);
        relay_pass(pump->relay, pump->from, pump->limit);
    }
    return NULL;
}

void relay_run(struct relay *relay, size_t dialler_limit, size_t listener_limit)
{
    struct pump forth = { relay, RELAY_DIALLER, dialler_limit };
    struct pump back = { relay, RELAY_LISTENER, listener_limit };
    pthread_t thread;
    if (!relay->connected)
        accept_caller(relay);
    assert_int_equal(pthread_create(&thread, NULL, pump_until_ended, &forth), 0);
    pump_until_ended(&back);
    assert_int_equal(pthread_join(thread, NULL), 0);
}
