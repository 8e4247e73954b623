/* SPDX-License-Identifier: BSD-3-Clause */
/* Making, connecting, querying and freeing connections. How they end is in closing.c. */
#include "core/conn.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "core/attempt.h"
#include "core/durable.h"
#include "core/pool.h"
#include "core/sized.h"

/* ---- Making and freeing ---- */

static int choose_queue(struct queue *fallback, weft_queue *handle, struct queue **queue)
{
    *queue = handle ? handle_object(handle, HANDLE_QUEUE, fallback->context->lock) : fallback;
    return *queue ? 0 : handle_error(handle, HANDLE_QUEUE);
}

static int apply_options(struct conn *conn, const weft_conn_options *options)
{
    weft_conn_options chosen;
    int status = sized_read(&chosen, sizeof chosen, options);
    if (status == 0)
        status = choose_queue(conn->queue, chosen.send_queue, &conn->send_queue);
    if (status == 0)
        status = choose_queue(conn->queue, chosen.recv_queue, &conn->recv_queue);
    if (status < 0)
        return status;
    conn->pool = handle_object(chosen.pool, HANDLE_POOL, conn->context->lock);
    if (chosen.pool && !conn->pool)
        return handle_error(chosen.pool, HANDLE_POOL);
    conn->checks_receives = conn->pool != NULL;
    conn->user = chosen.user;
    conn->depth = chosen.depth ? chosen.depth : DEFAULT_DEPTH;
    conn->domain = chosen.domain;
    conn->close_timeout = chosen.close_timeout_us ? chosen.close_timeout_us : DEFAULT_CLOSE_TIMEOUT;
    return chosen.depth_bytes ? throttle_open(conn, chosen.depth_bytes) : 0;
}

static void count_uses(struct conn *conn, size_t change)
{
    conn->queue->users += change;
    conn->send_queue->users += change;
    conn->recv_queue->users += change;
    if (conn->pool)
        conn->pool->users += change;
}

static void free_memory(struct conn *conn)
{
    throttle_close(conn);
    free(conn->connected);
    free(conn->closed);
    free(conn->private_data);
    free(conn);
}

static int create(struct queue *queue, const weft_conn_options *options, struct conn **created)
{
    struct conn wanted = { .context = queue->context, .queue = queue };
    int status = apply_options(&wanted, options);
    if (status < 0)
        return status;
    struct conn *conn = malloc(sizeof *conn);
    if (!conn) {
        throttle_close(&wanted);
        return fail_with(WEFT_E_NO_MEMORY);
    }
    *conn = wanted;
    conn->connected = malloc(sizeof *conn->connected);
    conn->closed = calloc(1, sizeof *conn->closed);
    if (conn->connected && conn->closed)
        conn->handle = handle_open(HANDLE_CONN, conn, conn->context->lock);
    if (!conn->handle) {
        free_memory(conn);
        return fail_with(WEFT_E_NO_MEMORY);
    }
    if (conn->pool)
        pool_join(conn);
    list_init(&conn->stall.node);
    list_append(&conn->context->conns, &conn->member);
    count_uses(conn, 1);
    *created = conn;
    return 0;
}

static void free_ops(struct op_cache *cache, struct fifo *ops)
{
    while (ops->head)
        op_free(cache, op_of(fifo_pop(ops)));
}

static void destroy(struct conn *conn)
{
    conn_detach(conn, WEFT_OK);
    if (conn->filling)
        fifo_push(&conn->receives, &conn->filling->completion.node);
    free_ops(&conn->context->ops, &conn->sends);
    free_ops(&conn->context->ops, &conn->receives);
    queue_suspect_all(conn->queue);
    queue_suspect_all(conn->send_queue);
    queue_suspect_all(conn->recv_queue);
    count_uses(conn, (size_t)-1);
    tally_add(&conn->context->past, &conn->tally);
    if (conn->route)
        tally_add(&conn->route->past, &conn->tally);
    route_release(conn->route);
    handle_close(conn->handle);
    list_remove(&conn->member);
    free_memory(conn);
}

void conn_destroy_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->conns)
        destroy(CONTAINER_OF(node, struct conn, member));
}

int weft_conn_open(weft_queue *queue, const weft_conn_options *options, weft_conn **conn)
{
    struct queue *events = handle_lock(queue, HANDLE_QUEUE);
    if (!events)
        return handle_error(queue, HANDLE_QUEUE);
    struct conn *created = NULL;
    int status = conn ? create(events, options, &created) : FAIL_NULL("conn");
    if (created)
        *conn = created->handle;
    return context_leave(events->context, status);
}

int weft_conn_close(weft_conn *conn)
{
    struct conn *self = handle_lock(conn, HANDLE_CONN);
    if (!self)
        return handle_error(conn, HANDLE_CONN);
    struct context *context = self->context;
    destroy(self);
    return context_leave(context, 0);
}

/* ---- Connecting ---- */

int check_private_data(const void *data, size_t length)
{
    if (length > WEFT_MAX_PRIVATE_DATA)
        return FAIL(WEFT_E_INVALID, "%zu bytes of private data are too many; the limit is %d",
                    length, WEFT_MAX_PRIVATE_DATA);
    return length && !data ? FAIL_NULL("data") : 0;
}

int conn_check_new(const struct conn *conn)
{
    if (shutdown_check(conn->context) < 0)
        return WEFT_E_STATE;
    if (conn->phase != PHASE_NEW)
        return FAIL(WEFT_E_STATE, "the connection has been used already; open a new one");
    return 0;
}

void conn_drop_transport(struct conn *conn, int status)
{
    if (!conn->transport)
        return;
    conn->transport->detach(conn, status);
    conn->transport = NULL;
    conn->channel = NULL;
    conn->waiting = 0;
    conn->takes_receives = false;
}

void conn_detach(struct conn *conn, int status)
{
    conn_drop_transport(conn, status);
    attempt_end(conn);
    if (conn->pool)
        pool_leave(conn);
    durable_forget(conn);
    conn_enter(conn, PHASE_CLOSED);
    if (conn->filling && conn->filling->from_pool) {
        pool_put_back(conn->pool, conn->filling);
        conn->filling = NULL;
    }
}

void conn_set_route(struct conn *conn, struct route *route)
{
    struct route *old = conn->route;
    conn->route = route_hold(route);
    route_release(old);
}

int weft_connect(weft_conn *conn, const char *address, const weft_connect_options *options)
{
    struct conn *self = handle_lock(conn, HANDLE_CONN);
    if (!self)
        return handle_error(conn, HANDLE_CONN);
    return context_leave(self->context, attempt_start(self, address, options));
}

int weft_dial(weft_queue *queue, const char *address, weft_conn **conn)
{
    struct queue *events = handle_lock(queue, HANDLE_QUEUE);
    if (!events)
        return handle_error(queue, HANDLE_QUEUE);
    struct conn *created = NULL;
    int status = conn ? create(events, NULL, &created) : FAIL_NULL("conn");
    if (created) {
        status = attempt_start(created, address, NULL);
        if (status < 0)
            destroy(created);
        else
            *conn = created->handle;
    }
    return context_leave(events->context, status);
}

/* Starts `completion` with the peer's private data. False if want of memory ended the connection.
 */
static bool keep_private_data(struct conn *conn, struct completion *completion, const void *data,
                              size_t length)
{
    conn->private_data = length ? malloc(length) : NULL;
    if (length && !conn->private_data) {
        conn_end(conn, WEFT_E_NO_MEMORY, NULL);
        return false;
    }
    if (length)
        memcpy(conn->private_data, data, length);
    completion->event = (weft_event){ .data = conn->private_data, .length = length };
    return true;
}

void conn_establish(struct conn *conn, const void *data, size_t length)
{
    struct completion *completion = conn->connected;
    if (!keep_private_data(conn, completion, data, length))
        return;
    conn->connected = NULL;
    completion->event.type = WEFT_CONNECTED;
    conn_report(conn, conn->queue, completion);
    queue_suspect_all(conn->queue);
    conn_enter(conn, PHASE_OPEN);
    attempt_end(conn);
    if (conn->transport && conn->sends.head)
        conn->transport->doorbell(conn, conn_oldest(conn));
    if (conn->transport && conn->disconnected)
        conn_close_in_order(conn);
}

void conn_refuse(struct conn *conn, int status, const void *data, size_t length)
{
    if (keep_private_data(conn, conn->closed, data, length))
        conn_end(conn, status, status == WEFT_OK ? "a listener answered the probe" : NULL);
}

/* ---- Querying ---- */

void route_describe(const struct route *route, weft_conn_info *info)
{
    if (!route)
        return;
    text_copy(info->transport, sizeof info->transport, route->transport ? route->transport : "");
    text_copy(info->why, sizeof info->why, route->why);
    text_copy(info->local, sizeof info->local, route->local);
    text_copy(info->peer, sizeof info->peer, route->peer);
}

static enum weft_state public_state(enum phase phase)
{
    switch (phase) {
    case PHASE_NEW:
        return WEFT_STATE_NEW;
    case PHASE_CONNECTING:
        return WEFT_STATE_CONNECTING;
    case PHASE_OPEN:
        return WEFT_STATE_CONNECTED;
    case PHASE_CLOSED:
        return WEFT_STATE_CLOSED;
    default:
        return WEFT_STATE_CLOSING;
    }
}

int weft_conn_query(weft_conn *conn, weft_conn_info *info)
{
    struct conn *self = handle_lock(conn, HANDLE_CONN);
    if (!self)
        return handle_error(conn, HANDLE_CONN);
    weft_conn_info all = { .state = (int32_t)public_state(self->phase),
                           .operations = self->tally.operations,
                           .bytes = self->tally.bytes,
                           .direct = self->direct,
                           .received = self->tally.received,
                           .received_bytes = self->tally.received_bytes,
                           .waiting = self->waiting };
    route_describe(self->route, &all);
    if (self->phase == PHASE_CLOSED) {
        all.status = self->status;
        text_copy(all.reason, sizeof all.reason, self->reason);
    }
    return context_leave(self->context, sized_write(info, &all, sizeof all));
}
