/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Posting on a lane. Operations are deferred here, and not posted on a connection that is still
 * dialling, because that connection is dropped if the peer's dial wins.
 */
#include "endpoint.h"

#include <stdlib.h>

enum { DEFERRED_LIMIT = 1024, LANE_DEPTH = 4096, LANE_DEPTH_BYTES = 2 << 20 };

struct deferred {
    STAILQ_ENTRY(deferred) member;
    weft_op op;
    weft_buffer buffers[1 + IOV_LIMIT];
    char bytes[]; /* the data of an operation with WEFT_COPY */
};

void lane_init(struct lane *lane, struct peer *peer)
{
    *lane = (struct lane){ .peer = peer };
    STAILQ_INIT(&lane->deferred);
}

int lane_open(struct lane *lane)
{
    struct endpoint *endpoint = lane->peer->endpoint;
    const weft_conn_options options = { .size = sizeof options,
                                        .user = lane,
                                        .pool = endpoint->pool,
                                        .depth = LANE_DEPTH,
                                        .depth_bytes = LANE_DEPTH_BYTES,
                                        .domain = endpoint->domain->id,
                                        .close_timeout_us = CLOSE_TIMEOUT_MS * INT64_C(1000) };
    int status = weft_conn_open(endpoint->fabric->queue, &options, &lane->conn);

    return status < 0 ? error_from_call(status) : 0;
}

static void update_clear_conn(struct lane *lane)
{
    bool is_clear = lane->is_established && !lane->deferred_count;

    atomic_store_explicit(&lane->clear_conn, is_clear ? lane->conn : NULL, memory_order_release);
}

void lane_set_established(struct lane *lane, bool is_established)
{
    lane->is_established = is_established;
    update_clear_conn(lane);
}

void lane_close(struct lane *lane)
{
    if (lane->conn)
        weft_conn_close(lane->conn);
    lane->conn = NULL;
    lane->events_due = 0;
    lane_set_established(lane, false);
}

struct lane *reply_lane(struct peer *peer)
{
    return peer->endpoint->only_peer ? &peer->ordered : &peer->reply;
}

static int defer(struct lane *lane, const weft_op *op)
{
    size_t copied = 0;

    for (uint32_t i = 0; i < op->count && op->flags & WEFT_COPY; i++)
        copied += op->buffers[i].length;
    struct deferred *deferred = malloc(sizeof *deferred + copied);
    if (!deferred)
        return -FI_ENOMEM;

    char *next = deferred->bytes;
    deferred->op = *op;
    deferred->op.buffers = deferred->buffers;
    for (uint32_t i = 0; i < op->count; i++) {
        weft_buffer *buffer = &deferred->buffers[i];
        *buffer = op->buffers[i];
        if (op->flags & WEFT_COPY && buffer->length) {
            buffer->data = memcpy(next, buffer->data, buffer->length);
            next += buffer->length;
        }
    }
    STAILQ_INSERT_TAIL(&lane->deferred, deferred, member);
    lane->deferred_count++;
    update_clear_conn(lane);
    return 0;
}

/* On a closing connection an operation is deferred too, and fails at the final event. */
static bool must_wait(int status)
{
    return status == WEFT_E_AGAIN || status == WEFT_E_CLOSED;
}

int lane_post(struct peer *peer, const weft_op *op)
{
    struct lane *lane = &peer->ordered;

    if (lane_clear_conn(lane)) {
        int status = weft_post(lane->conn, op, 1);
        if (status > 0)
            return 0;
        if (status != WEFT_E_CLOSED)
            return status == WEFT_E_AGAIN ? -FI_EAGAIN : error_from_call(status);
    }
    return lane->deferred_count < DEFERRED_LIMIT ? defer(lane, op) : -FI_EAGAIN;
}

static void fail_operation(struct lane *lane, uint64_t id, int error)
{
    struct pending *pending = pending_from_id(id);

    if (pending)
        pending->finish(pending, lane->peer, error);
}

/* The peer may be waiting for the lost operation, so the connection must end. */
static void abandon_operation(struct lane *lane, uint64_t id, int error)
{
    fail_operation(lane, id, error);
    if (lane->conn)
        weft_disconnect(lane->conn);
}

void lane_force(struct lane *lane, const weft_op *op)
{
    int status = lane_clear_conn(lane) ? weft_post(lane->conn, op, 1) : WEFT_E_AGAIN;
    int error = status > 0 ? 0 : must_wait(status) ? defer(lane, op) : error_from_call(status);

    if (error)
        abandon_operation(lane, op->id, error);
}

void lane_force_copy(struct lane *lane, const void *data, size_t length)
{
    const weft_buffer buffer = { .data = (void *)data, .length = length };

    lane_force(lane, &(weft_op){ .type = WEFT_SEND,
                                 .flags = WEFT_SILENT | WEFT_COPY,
                                 .buffers = &buffer,
                                 .count = 1 });
}

/* Frees the oldest deferred operation, and returns its id. */
static uint64_t drop_deferred(struct lane *lane)
{
    struct deferred *oldest = STAILQ_FIRST(&lane->deferred);
    uint64_t id = oldest->op.id;

    STAILQ_REMOVE_HEAD(&lane->deferred, member);
    lane->deferred_count--;
    update_clear_conn(lane);
    free(oldest);
    return id;
}

void lane_flush(struct lane *lane)
{
    while (lane->deferred_count) {
        int status = weft_post(lane->conn, &STAILQ_FIRST(&lane->deferred)->op, 1);
        if (must_wait(status))
            return;
        uint64_t id = drop_deferred(lane);
        if (status < 0)
            abandon_operation(lane, id, error_from_call(status));
    }
}

void lane_fail_deferred(struct lane *lane, int error)
{
    while (lane->deferred_count)
        fail_operation(lane, drop_deferred(lane), error);
}

int lane_post_question(struct peer *peer, struct op *op, struct control *control, size_t length)
{
    const weft_buffer buffer = { .data = control, .length = length };

    control->id = op->id = ++peer->last_id;
    int error = lane_post(peer, &(weft_op){ .type = WEFT_SEND,
                                            .flags = WEFT_SILENT | WEFT_COPY,
                                            .buffers = &buffer,
                                            .count = 1 });
    if (!error)
        TAILQ_INSERT_TAIL(&peer->awaiting, op, member);
    return error;
}
