/* SPDX-License-Identifier: BSD-3-Clause */
/* What both sides of a session share: buffers, waiting, control messages and verification. */
#include "session.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    VERIFIED_BYTES = 16 << 20, /* in one round, unless a single operation is larger */
    PAGE = 4096,
    /* Only a long wait reads the clock, so that short waits are measured undisturbed. */
    POLLS_PER_CLOCK_READ = 1 << 18,
    STALL_SECONDS = 60,
    CLOSE_TIMEOUT_US = 2000000,
};

/* ---- Errors ---- */

int session_fail(struct session *session, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(session->error, sizeof session->error, format, arguments);
    va_end(arguments);
    return -1;
}

static int fail_connection(struct session *session, weft_conn *conn, int status)
{
    weft_conn_info info = { .size = sizeof info };
    weft_conn_query(conn, &info);
    return session_fail(session, "%s", cli_reason(&info, status));
}

int session_fail_call(struct session *session, int status)
{
    if (status == WEFT_E_CLOSED)
        return fail_connection(session, session->conn, status);
    return session_fail(session, "%s", weft_last_error());
}

int session_fail_event(struct session *session, const weft_event *event)
{
    if (event->status != WEFT_OK)
        return fail_connection(session, event->conn, event->status);
    if (event->type == WEFT_CLOSED)
        return session_fail(session, "the peer left before the test was over");
    return session_fail(session, "the peer is out of step: an event of type %d, with %zu bytes",
                        event->type, event->length);
}

/* ---- Opening and closing ---- */

bool session_data_has_length(const weft_event *event, size_t length)
{
    const unsigned char *data = event->data;
    for (size_t i = length; i < event->length; i++) {
        if (data[i] != 0)
            return false;
    }
    return event->length >= length;
}

static int map_memory(struct session *session, size_t length)
{
    void *data = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return session_fail(session, "no room for %zu bytes: %s", length, strerror(errno));
    session->out = data;
    session->mapped = length;
    return 0;
}

static int make_region(struct session *session, size_t length)
{
    uint32_t rights = session->trial.test->rights;
    int result;
    if (session->trial.registered) {
        if (map_memory(session, length) < 0)
            return -1;
        result = weft_region_register(session->context, session->out, length, rights, NULL,
                                      &session->region);
    } else {
        result = weft_region_allocate(session->context, length, rights, NULL, &session->region);
    }

    weft_region_info info = { .size = sizeof info };
    if (result >= 0)
        result = weft_region_query(session->region, &info);
    if (result < 0)
        return session_fail_call(session, result);
    session->out = info.data;
    session->remote = info.remote;
    return 0;
}

/* The two plan_*_slots() functions lay out the buffers, and return the number of slots. */
static uint64_t plan_verified_slots(struct session *session)
{
    size_t size = session->trial.size;
    session->stride = session->local_stride = size;
    session->slot_mask = UINT64_MAX;
    session->max_round = size > VERIFIED_BYTES                 ? 1
                         : size <= VERIFIED_BYTES / MAX_WINDOW ? MAX_WINDOW
                                                               : VERIFIED_BYTES / size;
    return session->max_round;
}

static uint64_t plan_reused_slots(struct session *session)
{
    struct trial *trial = &session->trial;
    size_t stride = (trial->size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    uint64_t slots = 1;
    if (trial->touch && trial->test->window > 1) {
        while (slots < trial->window && (slots == 1 || 2 * slots * stride <= WINDOW_MEMORY))
            slots *= 2;
        trial->window = (uint32_t)smaller(trial->window, slots);
    }
    session->local_stride = stride;
    session->slot_mask = slots - 1;
    session->max_round = UINT64_MAX;
    return slots;
}

static int make_buffers(struct session *session)
{
    const struct trial *trial = &session->trial;
    uint64_t slots = trial->verify ? plan_verified_slots(session) : plan_reused_slots(session);
    size_t area = (slots * session->local_stride / PAGE + 1) * PAGE;
    size_t length = trial->test->flows == (TO_SERVER | TO_CLIENT) ? 2 * area : area;
    bool is_target = session->outward == TO_CLIENT && trial->test->rights;
    if ((is_target ? make_region(session, length) : map_memory(session, length)) < 0)
        return -1;
    session->in = session->out + length - area;
    /* Unwritten pages all map the zero page, which would make reads unrealistically fast. */
    memset(session->out, 0, length);
    return 0;
}

int session_open(struct session *session)
{
    uint32_t window = session->trial.window;
    weft_conn_options options = { .size = sizeof options,
                                  .depth = window > MAX_WINDOW ? window : 0 };
    int result = weft_queue_open(session->context, NULL, &session->queue);
    if (result >= 0)
        result = weft_conn_open(session->queue, &options, &session->conn);
    return result < 0 ? session_fail_call(session, result) : make_buffers(session);
}

/* Disconnects in order, so that the last control message reaches the peer. */
static void close_connection(struct session *session)
{
    weft_conn_info info = { .size = sizeof info };
    weft_conn_query(session->conn, &info);
    if (info.state == WEFT_STATE_CONNECTED && weft_disconnect(session->conn) == WEFT_OK) {
        weft_event event;
        while (weft_wait(session->queue, &event, 1, CLOSE_TIMEOUT_US) == 1 &&
               (event.type != WEFT_CLOSED || event.conn != session->conn))
            continue;
    }
    weft_conn_close(session->conn);
}

void session_close(struct session *session)
{
    if (session->socket >= 0)
        close(session->socket);
    if (session->conn)
        close_connection(session);
    if (session->region)
        weft_region_close(session->region);
    if (session->mapped)
        munmap(session->out, session->mapped);
    if (session->queue)
        weft_queue_close(session->queue);
}

/* ---- Waiting ---- */

int session_idle(struct session *session, struct stall_timer *stall_timer)
{
    if (session->shares_cpu)
        sched_yield();
    if (++stall_timer->polls % POLLS_PER_CLOCK_READ != 0)
        return 0;

    uint64_t now = cli_now();
    if (stall_timer->since == 0)
        stall_timer->since = now;
    if ((now - stall_timer->since) / 1000000000 < STALL_SECONDS)
        return 0;
    return session_fail(session, "the peer has done nothing for %d s", STALL_SECONDS);
}

int session_poll(struct session *session, weft_event *events, int max)
{
    struct stall_timer stall_timer = { 0 };
    int count;
    while ((count = weft_poll(session->queue, events, max)) == 0) {
        if (session_idle(session, &stall_timer) < 0)
            return -1;
    }
    return count < 0 ? session_fail_call(session, count) : count;
}

int session_expect(struct session *session, int type, size_t length)
{
    weft_event event;
    if (session_poll(session, &event, 1) < 0)
        return -1;
    return session_check(session, &event, type, length);
}

/* ---- Control messages ---- */

int session_send_control(struct session *session, uint64_t word)
{
    int result = weft_send(session->conn, &word, sizeof word, 0, WEFT_SILENT | WEFT_COPY);
    return result < 0 ? session_fail_call(session, result) : 0;
}

int session_receive_control(struct session *session, uint64_t *word)
{
    int result = weft_recv(session->conn, &session->word, sizeof session->word, 0);
    if (result < 0)
        return session_fail_call(session, result);
    if (session_expect(session, WEFT_RECV, sizeof session->word) < 0)
        return -1;
    *word = session->word;
    return 0;
}

/* ---- Checking bytes ---- */

/*
 * A hash of the offset exposes bytes that land in the wrong place. Adding the round and the
 * direction exposes those that never land.
 */
static unsigned char pattern_byte(uint64_t offset, uint64_t round, uint32_t flow)
{
    return (unsigned char)((offset * 0x9e3779b97f4a7c15 >> 56) + round + 128 * (uint64_t)flow);
}

void session_begin_round(struct session *session, uint64_t count)
{
    uint64_t round = ++session->rounds;
    uint32_t flow = session->trial.test->flows & session->outward;
    size_t length = flow ? count * session->stride : 0;
    unsigned char *out = session->out;
    for (size_t i = 0; i < length; i++)
        out[i] = pattern_byte(i, round, flow);
}

uint64_t session_find_wrong_byte(const struct session *session, uint64_t count)
{
    uint32_t flow = session->trial.test->flows & ~(uint32_t)session->outward;
    size_t length = flow ? count * session->stride : 0;
    for (size_t i = 0; i < length; i++) {
        if (session->in[i] != pattern_byte(i, session->rounds, flow))
            return 1 + i;
    }
    return 0;
}

int session_check_verdict(struct session *session, uint64_t verdict, const char *side)
{
    if (verdict == 0)
        return 0;
    return session_fail(session,
                        "a wrong byte reached the %s, at offset %" PRIu64 " of round %" PRIu64,
                        side, verdict - 1, session->rounds);
}
