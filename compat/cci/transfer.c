/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts sends and RMA, ends them, and takes in messages. */
#include "transfer.h"

#include "endpoint.h"
#include "status.h"

#include <string.h>

/* The ids of Weft's operations. An RMA with a message is two, and only the second ends it. */
enum { LAST_PART, FIRST_PART };

/* A thread in a blocking call. */
struct waiter {
    struct condition ended;
    int status;
    bool done;
};

/* ---- Ending ---- */

/* Keeps the connection alive until the event is freed, which may be at once. */
static void report(struct event *event)
{
    struct waiter *waiter = event->operation.waiter;

    if (waiter) {
        waiter->status = (int)event->api.send.status;
        waiter->done = true;
        condition_signal(&waiter->ended);
    }
    if (waiter || event->operation.silent)
        event_free(event);
    else
        endpoint_raise(event->endpoint, event);
}

static void finish_oldest(struct connection *connection, int status)
{
    struct event *event = event_pop(&connection->operations);

    connection->unfinished--;
    connection->finished++;
    if (!event->api.send.status)
        event->api.send.status = (cci_status_t)status;
    report(event);
}

void transfer_take_completion(struct connection *connection, const weft_event *event)
{
    int status = event->status ? status_from_native(event->status) : CCI_SUCCESS;

    if (event->id == FIRST_PART) {
        if (connection->unfinished)
            STAILQ_FIRST(&connection->operations)->api.send.status = (cci_status_t)status;
        return;
    }
    connection->references++;
    do
        finish_oldest(connection, status);
    while (connection->unfinished && STAILQ_FIRST(&connection->operations)->operation.refused);
    if (connection->abandoned && !connection->unfinished)
        connection_end(connection, CCI_ERR_DISCONNECTED);
    connection_release(connection);
}

void transfer_fail_all(struct connection *connection, int status)
{
    connection->references++;
    while (connection->unfinished)
        finish_oldest(connection, status);
    connection_release(connection);
}

void transfer_take_message(struct connection *connection, const weft_event *event)
{
    struct endpoint *endpoint = connection_endpoint(connection);
    struct event *message = event->status ? NULL : event_new(endpoint, CCI_EVENT_RECV, connection);

    if (!message) {
        weft_pool_release(endpoint->pool, event->data);
        if (!event->status) /* later messages must not arrive without this one */
            connection_end(connection, CCI_ENOMEM);
        return;
    }
    message->api.recv.len = (uint32_t)event->length;
    message->api.recv.ptr = event->data;
    message->api.recv.connection = &connection->api;
    endpoint->lent++;
    endpoint_raise(endpoint, message);
}

/* ---- Starting ---- */

/* What a call of the API asks for. */
struct order {
    const weft_op *parts;
    int count;
    int refusal; /* if not 0, the status with which it ends, unposted */
    const void *context;
    int flags;
};

/* Programs retry after CCI_ENOBUFS without polling, so this does. */
static bool has_room(struct endpoint *endpoint, const struct connection *connection)
{
    if (connection->unfinished >= endpoint->send_count)
        weft_poll(endpoint->queue, NULL, 0);
    return connection->unfinished < endpoint->send_count;
}

static int post(const struct connection *connection, const struct order *order)
{
    if (!connection->native)
        return CCI_ERR_DISCONNECTED;

    int posted = weft_post(connection->native, order->parts, order->count);
    if (posted == order->count)
        return CCI_SUCCESS;
    return posted < 0 ? native_failure(posted) : CCI_ENOMEM;
}

/* Faults of the peer's side come in an event, as from a network, unless there will be none. */
static bool belongs_in_event(int status, const struct order *order)
{
    if (order->flags & (CCI_FLAG_SILENT | CCI_FLAG_BLOCKING))
        return false;
    return status == CCI_ERR_RMA_HANDLE ||
           (status == CCI_ERR_DISCONNECTED && order->parts->type == WEFT_SEND);
}

static int start(struct connection *connection, const struct order *order, struct waiter *waiter)
{
    struct event *event = event_new(connection_endpoint(connection), CCI_EVENT_SEND, connection);
    if (!event)
        return CCI_ENOMEM;

    int status = order->refusal ? order->refusal : post(connection, order);
    if (status && !belongs_in_event(status, order)) {
        event_free(event);
        return status;
    }
    event->api.send.status = (cci_status_t)status;
    event->api.send.connection = &connection->api;
    event->api.send.context = (void *)order->context;
    event->operation.waiter = waiter;
    event->operation.silent = order->flags & CCI_FLAG_SILENT;
    event->operation.refused = status != CCI_SUCCESS;
    if (status && !connection->unfinished) {
        report(event);
        return CCI_SUCCESS;
    }
    STAILQ_INSERT_TAIL(&connection->operations, event, queued);
    connection->unfinished++;
    watchdog_note_operation(connection);
    return CCI_SUCCESS;
}

/* Releases the lock meanwhile, and leaves the endpoint. */
static int start_and_wait(struct connection *connection, const struct order *order)
{
    struct endpoint *endpoint = connection_endpoint(connection);
    struct waiter waiter = { .ended = endpoint->spare_condition };

    endpoint->spare_condition = (struct condition){ 0 };
    int status = condition_open(&waiter.ended, endpoint->context);
    status = status < 0 ? native_failure(status) : start(connection, order, &waiter);
    while (!status && !waiter.done) {
        if (condition_wait(&waiter.ended, endpoint->context, WEFT_FOREVER) == WEFT_E_STALE)
            return CCI_ERR_DISCONNECTED; /* another thread has destroyed the endpoint */
    }
    condition_close(&endpoint->spare_condition);
    endpoint->spare_condition = waiter.ended;
    return endpoint_leave(endpoint, status ? status : waiter.status);
}

/* Leaves the endpoint. */
static int carry_out(struct connection *connection, const struct order *order)
{
    struct endpoint *endpoint = connection_endpoint(connection);

    if (connection->abandoned)
        return endpoint_leave(endpoint, CCI_ERR_DISCONNECTED);
    if (order->flags & CCI_FLAG_BLOCKING)
        return start_and_wait(connection, order);
    if (!has_room(endpoint, connection))
        return endpoint_leave(endpoint, CCI_ENOBUFS);
    return endpoint_leave(endpoint, start(connection, order, NULL));
}

void transfer_probe(struct connection *connection)
{
    const weft_op empty_write = { .type = WEFT_WRITE };

    start(connection, &(struct order){ &empty_write, 1, .flags = CCI_FLAG_SILENT }, NULL);
}

/* ---- Messages ---- */

/*
 * A message in memory that the peer maps is delivered, as on the original's sm transport. Only a
 * program that waits for the peer or watches over it pays for an acknowledgement there.
 */
static bool needs_acknowledgement(const struct connection *connection, int flags)
{
    return connection_is_reliable(connection) &&
           (!connection->shares_memory || flags & CCI_FLAG_BLOCKING ||
            connection->deadlines.send_timeout || connection->deadlines.keepalive);
}

static weft_op message_of(const struct connection *connection, const weft_buffer *buffers,
                          uint32_t count, int flags)
{
    /* Without an event, the program may take its buffer back as soon as it has disconnected. */
    bool stays = flags & CCI_FLAG_BLOCKING ||
                 (flags & (CCI_FLAG_NO_COPY | CCI_FLAG_SILENT)) == CCI_FLAG_NO_COPY;

    return (weft_op){ .type = WEFT_SEND,
                      .flags = (needs_acknowledgement(connection, flags) ? WEFT_DELIVERED : 0) |
                               (stays ? 0 : WEFT_COPY),
                      .buffers = buffers,
                      .count = count };
}

static int send_buffers(cci_connection_t *api, const weft_buffer *buffers, uint32_t count,
                        const void *context, int flags)
{
    struct connection *connection = (struct connection *)api;

    if (!endpoint_enter(api->endpoint))
        return CCI_EINVAL;
    const weft_op message = message_of(connection, buffers, count, flags);
    return carry_out(connection,
                     &(struct order){ &message, 1, .context = context, .flags = flags });
}

__attribute__((flatten)) int cci_send(cci_connection_t *connection, const void *msg_ptr,
                                      uint32_t msg_len, const void *context, int flags)
{
    const weft_buffer buffer = { .data = (void *)msg_ptr, .length = msg_len };

    if (!connection || (msg_len && !msg_ptr))
        return CCI_EINVAL;
    if (msg_len > connection->max_send_size)
        return CCI_EMSGSIZE;
    return send_buffers(connection, &buffer, msg_len > 0, context, flags);
}

/* Messages are short, so gathering one here costs less than describing its pieces. */
int cci_sendv(cci_connection_t *connection, const struct iovec *data, uint32_t iovcnt,
              const void *context, int flags)
{
    char message[MAX_SEND_SIZE];
    uint32_t length = 0;

    if (!connection || (iovcnt && !data))
        return CCI_EINVAL;
    for (uint32_t i = 0; i < iovcnt; i++) {
        if (data[i].iov_len > connection->max_send_size - length)
            return CCI_EMSGSIZE;
        if (!data[i].iov_len)
            continue;
        if (!data[i].iov_base)
            return CCI_EINVAL;
        memcpy(message + length, data[i].iov_base, data[i].iov_len);
        length += (uint32_t)data[i].iov_len;
    }
    return cci_send(connection, length ? message : NULL, length, context,
                    flags & ~CCI_FLAG_NO_COPY);
}

/* ---- RMA ---- */

int cci_rma(cci_connection_t *connection, const void *msg_ptr, uint32_t msg_len,
            cci_rma_handle_t *local_handle, uint64_t local_offset, cci_rma_handle_t *remote_handle,
            uint64_t remote_offset, uint64_t data_len, const void *context, int flags)
{
    struct connection *self = (struct connection *)connection;
    int direction = flags & (CCI_FLAG_READ | CCI_FLAG_WRITE);
    bool has_message = msg_ptr && msg_len;

    if (!self || !local_handle || !remote_handle || !data_len || !connection_is_reliable(self) ||
        (direction != CCI_FLAG_READ && direction != CCI_FLAG_WRITE))
        return CCI_EINVAL;
    if (has_message && msg_len > connection->max_send_size)
        return CCI_EMSGSIZE;
    struct endpoint *endpoint = endpoint_enter(connection->endpoint);
    if (!endpoint)
        return CCI_EINVAL;

    weft_buffer local;
    if (!region_find_local(&endpoint->regions, local_handle, local_offset, data_len, &local))
        return endpoint_leave(endpoint, CCI_EINVAL);

    const weft_buffer message = { .data = (void *)msg_ptr, .length = msg_len };
    weft_op parts[] = {
        { .type = direction == CCI_FLAG_READ ? WEFT_READ : WEFT_WRITE,
          .flags = (flags & CCI_FLAG_FENCE ? WEFT_FENCE : 0) | (has_message ? WEFT_SILENT : 0),
          .id = has_message ? FIRST_PART : LAST_PART,
          .buffers = &local,
          .count = 1 },
        message_of(self, &message, 1, flags & CCI_FLAG_BLOCKING),
    };
    if (direction == CCI_FLAG_READ) /* a message overtakes a read, though never a write */
        parts[1].flags |= WEFT_FENCE;

    /* The target checks too, but a violation there ends the connection. */
    struct order order = { parts, has_message ? 2 : 1, .context = context, .flags = flags };
    if (!region_find_remote(remote_handle, remote_offset, data_len, direction, &parts[0].remote))
        order.refusal = CCI_ERR_RMA_HANDLE;
    return carry_out(self, &order);
}
