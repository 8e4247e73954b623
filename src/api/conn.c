/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening, querying and closing connections. */
#include "core/conn.h"
#include "api/api.h"
#include "api/sized.h"
#include "base/error.h"
#include "base/text.h"
#include "core/pool.h"
#include "core/region.h"

/* ---- Making and freeing ---- */

static int choose_queue(struct queue *fallback, weft_queue *handle, struct queue **queue)
{
    *queue = handle ? handle_object(handle, HANDLE_QUEUE, fallback->context->lock) : fallback;
    return *queue ? 0 : handle_error(handle, HANDLE_QUEUE);
}

static int apply_conn_options(struct conn *conn, const weft_conn_options *options)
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
    if (chosen.withheld_rights & ~(uint64_t)ACCESS_RIGHTS)
        return FAIL(WEFT_E_INVALID,
                    "'withheld_rights' can hold only WEFT_ALLOW_READ, _WRITE and _ATOMIC");
    conn->withheld_rights = (uint8_t)chosen.withheld_rights;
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

static void free_conn_memory(struct conn *conn)
{
    throttle_close(conn);
    free(conn->connected);
    free(conn->closed);
    free(conn->private_data);
    free(conn);
}

int conn_create(struct queue *queue, const weft_conn_options *options, struct conn **created)
{
    struct conn wanted = { .context = queue->context, .queue = queue };
    int status = apply_conn_options(&wanted, options);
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
        free_conn_memory(conn);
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

void conn_destroy(struct conn *conn)
{
    conn_detach(conn, WEFT_OK);
    if (conn->filling)
        fifo_push(&conn->receives, &conn->filling->completion.node);
    free_ops(&conn->context->ops, &conn->sends);
    free_ops(&conn->context->ops, &conn->receives);
    queue_require_checks(conn->queue);
    queue_require_checks(conn->send_queue);
    queue_require_checks(conn->recv_queue);
    count_uses(conn, (size_t)-1);
    counters_add(&conn->context->past, &conn->counters);
    if (conn->route)
        counters_add(&conn->route->past, &conn->counters);
    route_release(conn->route);
    handle_close(conn->handle);
    list_remove(&conn->member);
    free_conn_memory(conn);
}

void conn_destroy_all(struct context *context)
{
    LIST_FOR_EACH (node, &context->conns)
        conn_destroy(CONTAINER_OF(node, struct conn, member));
}

int weft_conn_open(weft_queue *queue, const weft_conn_options *options, weft_conn **conn)
{
    struct queue *events = handle_lock(queue, HANDLE_QUEUE);
    if (!events)
        return handle_error(queue, HANDLE_QUEUE);
    struct conn *created = NULL;
    int status = conn ? conn_create(events, options, &created) : FAIL_NULL("conn");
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
    conn_destroy(self);
    return context_leave(context, 0);
}

int weft_disconnect(weft_conn *conn)
{
    struct conn *self = handle_lock(conn, HANDLE_CONN);
    if (!self)
        return handle_error(conn, HANDLE_CONN);
    conn_disconnect(self);
    return context_leave(self->context, 0);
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
                           .operations = self->counters.operations,
                           .bytes = self->counters.bytes,
                           .direct = self->direct,
                           .received = self->counters.received,
                           .received_bytes = self->counters.received_bytes,
                           .waiting = self->waiting };
    route_describe(self->route, &all);
    if (self->phase == PHASE_CLOSED) {
        all.status = self->status;
        text_copy(all.reason, sizeof all.reason, self->reason);
    }
    return context_leave(self->context, sized_write(info, &all, sizeof all));
}
