/* SPDX-License-Identifier: BSD-3-Clause */
/* The tests of `weft bench`: their timed loops, and the table that lists them. */
#include "session.h"

#include <inttypes.h>
#include <string.h>

static weft_remote remote_slot(const struct session *session, uint64_t index)
{
    weft_remote remote = session->remote;
    remote.address += index * session->stride;
    return remote;
}

/* ---- Latency: one operation at a time ---- */

static int await_payload(struct session *session, int type, uint64_t index)
{
    if (session_expect(session, type, session->trial.size) < 0)
        return -1;
    read_payload(session, incoming_slot(session, index));
    return 0;
}

/* Each side posts its next receive while its message is on the way. */
static int ping(struct session *session, uint64_t first, uint64_t count)
{
    size_t size = session->trial.size;
    for (uint64_t i = first; i < first + count; i++) {
        int result = weft_send(session->conn, write_payload(session, i), size, i, WEFT_SILENT);
        if (result >= 0)
            result = weft_recv(session->conn, incoming_slot(session, i), size, i);
        if (result < 0)
            return session_fail_call(session, result);
        if (await_payload(session, WEFT_RECV, i) < 0)
            return -1;
    }
    return 0;
}

static int pong(struct session *session, uint64_t count)
{
    size_t size = session->trial.size;
    for (uint64_t i = 0; i < count; i++) {
        int result = weft_recv(session->conn, incoming_slot(session, i), size, i);
        if (result < 0)
            return session_fail_call(session, result);
        if (await_payload(session, WEFT_RECV, i) < 0)
            return -1;
        result = weft_send(session->conn, write_payload(session, i), size, i, WEFT_SILENT);
        if (result < 0)
            return session_fail_call(session, result);
    }
    return 0;
}

static int read_singly(struct session *session, uint64_t first, uint64_t count)
{
    size_t size = session->trial.size;
    for (uint64_t i = first; i < first + count; i++) {
        int result = weft_read(session->conn, incoming_slot(session, i), size,
                               remote_slot(session, i), i, 0);
        if (result < 0)
            return session_fail_call(session, result);
        if (await_payload(session, WEFT_READ, i) < 0)
            return -1;
    }
    return 0;
}

static int add_singly(struct session *session, uint64_t first, uint64_t count)
{
    uint64_t old;
    const weft_buffer buffer = { .data = session->in, .length = sizeof old };
    const weft_op add = {
        .type = WEFT_FETCH_ADD,
        .buffers = &buffer,
        .count = 1,
        .remote = session->remote,
        .operand = 1,
    };
    for (uint64_t i = first; i < first + count; i++) {
        int result = weft_post(session->conn, &add, 1);
        if (result < 0)
            return session_fail_call(session, result);
        if (session_expect(session, WEFT_FETCH_ADD, sizeof old) < 0)
            return -1;
        memcpy(&old, session->in, sizeof old);
        if (old != session->additions)
            return session_fail(session, "fetch-add found %" PRIu64 " in place of %" PRIu64, old,
                                session->additions);
        session->additions++;
    }
    return 0;
}

/* ---- Rate and bandwidth: a window of operations in flight ---- */

/*
 * Posts the operations from `from` up to, but not including, `to`. Operation i has the id i + 1, so
 * the id of a completion is the number of operations completed.
 */
typedef int post_fn(const struct session *session, uint64_t from, uint64_t to);

/* Only the last send or write of a burst is signalled. Its completion covers the whole burst. */
static int post_sends(const struct session *session, uint64_t from, uint64_t to)
{
    int result = 0;
    for (uint64_t i = from; i < to && result >= 0; i++)
        result = weft_send(session->conn, write_payload(session, i), session->trial.size, i + 1,
                           i + 1 < to ? WEFT_SILENT : 0);
    return result;
}

static int post_writes(const struct session *session, uint64_t from, uint64_t to)
{
    int result = 0;
    for (uint64_t i = from; i < to && result >= 0; i++)
        result = weft_write(session->conn, write_payload(session, i), session->trial.size,
                            remote_slot(session, i), i + 1, i + 1 < to ? WEFT_SILENT : 0);
    return result;
}

static int post_reads(const struct session *session, uint64_t from, uint64_t to)
{
    int result = 0;
    for (uint64_t i = from; i < to && result >= 0; i++)
        result = weft_read(session->conn, incoming_slot(session, i), session->trial.size,
                           remote_slot(session, i), i + 1, 0);
    return result;
}

static int post_receives(const struct session *session, uint64_t from, uint64_t to)
{
    int result = 0;
    for (uint64_t i = from; i < to && result >= 0; i++)
        result = weft_recv(session->conn, incoming_slot(session, i), session->trial.size, i + 1);
    return result;
}

static int post_receive_batches(const struct session *session, uint64_t from, uint64_t to)
{
    static weft_buffer buffers[EVENT_BATCH];
    static weft_op ops[EVENT_BATCH];
    for (int i = 0; i < EVENT_BATCH && !ops[i].type; i++)
        ops[i] = (weft_op){ .type = WEFT_RECV, .buffers = &buffers[i], .count = 1 };
    while (from < to) {
        uint64_t count = smaller(to - from, EVENT_BATCH);
        for (uint64_t i = 0; i < count; i++) {
            buffers[i].data = incoming_slot(session, from + i);
            buffers[i].length = session->trial.size;
            ops[i].id = from + i + 1;
        }
        int posted = weft_post(session->conn, ops, (int)count);
        if (posted < 0)
            return posted;
        from += (uint64_t)posted;
    }
    return 0;
}

/* Keeps the window full, in bursts of a quarter of it, until `count` operations have completed. */
static int run_window(struct session *session, int type, post_fn *post, uint64_t count)
{
    size_t size = session->trial.size;
    uint64_t window = session->trial.window;
    uint64_t burst = (window + 3) / 4;
    weft_event events[EVENT_BATCH];

    for (uint64_t posted = 0, completed = 0; completed < count;) {
        for (uint64_t limit = smaller(completed + window, count); posted < limit;) {
            uint64_t to = smaller(posted + burst, limit);
            int result = post(session, posted, to);
            if (result < 0)
                return session_fail_call(session, result);
            posted = to;
        }
        int taken = session_poll(session, events, EVENT_BATCH);
        if (taken < 0)
            return -1;
        for (int i = 0; i < taken; i++) {
            if (session_check(session, &events[i], type, size) < 0)
                return -1;
            if (type == WEFT_RECV || type == WEFT_READ)
                read_payload(session, events[i].data);
            completed = events[i].id;
        }
    }
    return 0;
}

/*
 * A send completes once it has left this process, so the timing also includes the receiver's
 * confirmation.
 */
static int stream_sends(struct session *session, uint64_t first, uint64_t count)
{
    (void)first;
    uint64_t word;
    if (run_window(session, WEFT_SEND, post_sends, count) < 0)
        return -1;
    return session_receive_control(session, &word);
}

static int stream_receives(struct session *session, uint64_t count)
{
    post_fn *post = session->trial.batch ? post_receive_batches : post_receives;
    if (run_window(session, WEFT_RECV, post, count) < 0)
        return -1;
    return session_send_control(session, 0);
}

static int stream_writes(struct session *session, uint64_t first, uint64_t count)
{
    (void)first;
    return run_window(session, WEFT_WRITE, post_writes, count);
}

static int stream_reads(struct session *session, uint64_t first, uint64_t count)
{
    (void)first;
    return run_window(session, WEFT_READ, post_reads, count);
}

/* ---- Connection rate: each is opened, established and closed in order ---- */

static int dial_one(struct session *session, uint64_t index)
{
    weft_connect_options options = {
        .size = sizeof options,
        .data = session->out + index * session->stride,
        .length = session->trial.size,
    };
    weft_conn *conn;
    int result = weft_conn_open(session->queue, NULL, &conn);
    if (result >= 0)
        result = weft_connect(conn, session->address, &options);
    return result < 0 ? session_fail_call(session, result) : 0;
}

/* The timing includes the server's confirmation that it has seen every connection close. */
static int open_connections(struct session *session, uint64_t first, uint64_t count)
{
    (void)first;
    weft_event events[EVENT_BATCH];
    for (uint64_t dialled = 0, closed = 0; closed < count;) {
        for (; dialled < smaller(closed + session->trial.window, count); dialled++) {
            if (dial_one(session, dialled) < 0)
                return -1;
        }
        int taken = session_poll(session, events, EVENT_BATCH);
        if (taken < 0)
            return -1;
        for (const weft_event *event = events; event < events + taken; event++) {
            if (event->status != WEFT_OK || event->conn == session->conn)
                return session_fail_event(session, event);
            if (event->type == WEFT_CONNECTED) {
                weft_disconnect(event->conn);
            } else {
                weft_conn_close(event->conn);
                closed++;
            }
        }
    }
    uint64_t word;
    return session_receive_control(session, &word);
}

struct accept_counts {
    uint64_t count, accepted, closed;
};

/* Accepts a connection request of this round, and rejects any other as busy. */
static void accept_or_reject(struct session *session, const weft_event *event,
                             struct accept_counts *round)
{
    static const char busy[] = "it is busy with another client; try again";
    bool is_other_client = !session_data_has_length(event, session->trial.size) ||
                           (event->length == sizeof(struct session_request) &&
                            memcmp(event->data, SESSION_MAGIC, sizeof SESSION_MAGIC) == 0);
    weft_conn *conn;
    if (is_other_client || round->accepted == round->count ||
        round->accepted - round->closed == 2 * (uint64_t)MAX_WINDOW ||
        weft_conn_open(session->requests, NULL, &conn) < 0) {
        weft_reject(event->request, busy, strlen(busy));
        return;
    }
    if (session->trial.size > 0)
        memcpy(session->in + round->accepted * session->stride, event->data, session->trial.size);
    if (weft_accept(event->request, conn, NULL, 0) == WEFT_OK)
        round->accepted++;
    else
        weft_conn_close(conn);
}

/*
 * Polls the listener's queue, and also the session's own queue: with no receive posted, an event
 * there means that the client has gone.
 */
static int await_requests(struct session *session, weft_event *events)
{
    struct stall_timer stall_timer = { 0 };
    int taken;
    while ((taken = weft_poll(session->requests, events, EVENT_BATCH)) == 0) {
        if (weft_poll(session->queue, events, 1) == 1)
            return session_fail_event(session, events);
        if (session_idle(session, &stall_timer) < 0)
            return -1;
    }
    return taken < 0 ? session_fail_call(session, taken) : taken;
}

static int accept_connections(struct session *session, uint64_t count)
{
    struct accept_counts round = { .count = count };
    weft_event events[EVENT_BATCH];
    while (round.closed < count) {
        int taken = await_requests(session, events);
        if (taken < 0)
            return -1;
        for (const weft_event *event = events; event < events + taken; event++) {
            if (event->type == WEFT_REQUEST) {
                accept_or_reject(session, event, &round);
            } else if (event->type == WEFT_CLOSED) {
                weft_conn_close(event->conn);
                round.closed += event->status == WEFT_OK && round.closed < round.accepted;
            }
        }
    }
    return session_send_control(session, 0);
}

/* ---- The table ---- */

enum { BOTH = TO_SERVER | TO_CLIENT, MIB = 1 << 20 };

/* clang-format off */
const struct test tests[] = {
    /* name, measure, flows, rights; window; default, least and most size; drive, serve */
    { "send-lat",     HALF_ROUND_TRIP,     BOTH,      0,
      1,   8,   0, MAX_SIZE,              ping,             pong },
    { "read-lat",     LATENCY,             TO_CLIENT, WEFT_ALLOW_READ,
      1,   8,   0, MAX_SIZE,              read_singly,      NULL },
    { "atomic-lat",   LATENCY,             0,         WEFT_ALLOW_ATOMIC,
      1,   8,   8, 8,                     add_singly,       NULL },
    { "send-rate",    MILLIONS_PER_SECOND, TO_SERVER, 0,
      512, 8,   0, MAX_SIZE,              stream_sends,     stream_receives },
    { "write-rate",   MILLIONS_PER_SECOND, TO_SERVER, WEFT_ALLOW_WRITE,
      512, 8,   0, MAX_SIZE,              stream_writes,    NULL },
    { "send-bw",      BANDWIDTH,           TO_SERVER, 0,
      512, MIB, 1, MAX_SIZE,              stream_sends,     stream_receives },
    { "write-bw",     BANDWIDTH,           TO_SERVER, WEFT_ALLOW_WRITE,
      512, MIB, 1, MAX_SIZE,              stream_writes,    NULL },
    { "read-bw",      BANDWIDTH,           TO_CLIENT, WEFT_ALLOW_READ,
      512, MIB, 1, MAX_SIZE,              stream_reads,     NULL },
    { "connect-rate", PER_SECOND,          TO_SERVER, 0,
      64,  8,   0, WEFT_MAX_PRIVATE_DATA, open_connections, accept_connections },
    { 0 },
};
/* clang-format on */

const struct test *test_find(const char *name)
{
    for (const struct test *test = tests; test->name; test++) {
        if (strcasecmp(name, test->name) == 0)
            return test;
    }
    return NULL;
}
