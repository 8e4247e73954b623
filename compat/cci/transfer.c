/* SPDX-License-Identifier: BSD-3-Clause */
/* Posts sends and RMA, completes them, and receives messages. */
#include "transfer.h"

#include "endpoint.h"
#include "status.h"

#include <string.h>

/* Ids for Weft's operations. An RMA with a message has two parts, and completes with the last. */
enum { LAST_PART, FIRST_PART };

/* ---- Completions ---- */

void transfer_on_completion(struct connection *connection, const weft_event *event)
{
    int status = event->status ? status_from_native(event->status) : CCI_SUCCESS;

    if (event->id == FIRST_PART) {
        if (connection->in_flight)
            STAILQ_FIRST(&connection->operations)->api.send.status = (cci_status_t)status;
        return;
    }
    connection->references++;
    do
        connection_complete_oldest(connection, status);
    while (connection->in_flight && STAILQ_FIRST(&connection->operations)->operation.refused);
    if (connection->disconnected && !connection->in_flight)
        connection_end(connection, CCI_ERR_DISCONNECTED);
    connection_release(connection);
}

void transfer_on_message(struct connection *connection, const weft_event *event)
{
    struct endpoint *endpoint = connection_endpoint(connection);
    struct event *message = event->status ? NULL : event_new(endpoint, CCI_EVENT_RECV, connection);

    if (!message) {
        weft_pool_release(endpoint->pool, event->data);
        if (!event->status) /* out of memory: end the connection rather than lose a message */
            connection_end(connection, CCI_ENOMEM);
        return;
    }
    message->api.recv.len = (uint32_t)event->length;
    message->api.recv.ptr = event->data;
    message->api.recv.connection = &connection->api;
    endpoint->buffers_held++;
    event_raise(endpoint, message);
}

/* ---- Posting ---- */

/* One send or RMA of the program, as operations for Weft. */
struct submission {
    const weft_op *parts;
    int count;
    int early_error; /* if not 0, nothing is posted, and this is the status */
    const void *context;
    int flags;
};

/* Programs retry after CCI_ENOBUFS without polling, so poll here for completions. */
static bool has_send_slot(struct endpoint *endpoint, const struct connection *connection)
{
    if (connection->in_flight >= endpoint->send_count)
        weft_poll(endpoint->queue, NULL, 0);
    return connection->in_flight < endpoint->send_count;
}

static int post_submission(const struct connection *connection, const struct submission *submission)
{
    if (!connection->native)
        return CCI_ERR_DISCONNECTED;

    int posted = weft_post(connection->native, submission->parts, submission->count);
    if (posted == submission->count)
        return CCI_SUCCESS;
    return posted < 0 ? native_failure(posted) : CCI_ENOMEM;
}

/*
 * Whether to report an error in the SEND event rather than from the call. Errors that the original
 * detects at the peer go there, provided that the operation raises an event.
 */
static bool belongs_in_event(int status, const struct submission *submission)
{
    if (submission->flags & (CCI_FLAG_SILENT | CCI_FLAG_BLOCKING))
        return false;
    return status == CCI_ERR_RMA_HANDLE ||
           (status == CCI_ERR_DISCONNECTED && submission->parts->type == WEFT_SEND);
}

static int submit(struct connection *connection, const struct submission *submission,
                  struct waiter *waiter)
{
    struct event *event = event_new(connection_endpoint(connection), CCI_EVENT_SEND, connection);
    if (!event)
        return CCI_ENOMEM;

    int status =
        submission->early_error ? submission->early_error : post_submission(connection, submission);
    if (status && !belongs_in_event(status, submission)) {
        event_free(event);
        return status;
    }
    event->api.send.status = (cci_status_t)status;
    event->api.send.connection = &connection->api;
    event->api.send.context = (void *)submission->context;
    event->operation.waiter = waiter;
    event->operation.silent = submission->flags & CCI_FLAG_SILENT;
    event->operation.refused = status != CCI_SUCCESS;
    if (status && !connection->in_flight) {
        event_report_operation(event);
        return CCI_SUCCESS;
    }
    STAILQ_INSERT_TAIL(&connection->operations, event, queued);
    connection->in_flight++;
    if (connection->deadlines.idle) {
        connection->deadlines.idle = false;
        endpoint_wake_watchdog(connection_endpoint(connection));
    }
    return CCI_SUCCESS;
}

/* Drops the lock while it waits, and returns without it. */
static int submit_and_wait(struct connection *connection, const struct submission *submission)
{
    struct endpoint *endpoint = connection_endpoint(connection);
    struct waiter waiter = { .completed = endpoint->spare_condition };

    endpoint->spare_condition = (struct condition){ 0 };
    int status = condition_open(&waiter.completed, endpoint->context);
    status = status < 0 ? native_failure(status) : submit(connection, submission, &waiter);
    while (!status && !waiter.done) {
        if (condition_wait(&waiter.completed, endpoint->context, WEFT_FOREVER) == WEFT_E_STALE)
            return CCI_ERR_DISCONNECTED; /* another thread has destroyed the endpoint */
    }
    condition_close(&endpoint->spare_condition);
    endpoint->spare_condition = waiter.completed;
    return endpoint_leave(endpoint, status ? status : waiter.status);
}

/* Called with the lock, and returns without it. */
static int submit_and_leave(struct connection *connection, const struct submission *submission)
{
    struct endpoint *endpoint = connection_endpoint(connection);

    if (connection->disconnected)
        return endpoint_leave(endpoint, CCI_ERR_DISCONNECTED);
    if (submission->flags & CCI_FLAG_BLOCKING)
        return submit_and_wait(connection, submission);
    if (!has_send_slot(endpoint, connection))
        return endpoint_leave(endpoint, CCI_ENOBUFS);
    return endpoint_leave(endpoint, submit(connection, submission, NULL));
}

void transfer_probe(struct connection *connection)
{
    const weft_op empty_write = { .type = WEFT_WRITE };

    submit(connection, &(struct submission){ &empty_write, 1, .flags = CCI_FLAG_SILENT }, NULL);
}

/* ---- Messages ---- */

/*
 * Over shared memory a message counts as delivered once it is in the peer's ring, as in the
 * original's sm transport. Only blocking sends, send timeouts and keepalives need an
 * acknowledgement there.
 */
static bool needs_acknowledgement(const struct connection *connection, int flags)
{
    return connection_is_reliable(connection) &&
           (!connection->shares_memory || flags & CCI_FLAG_BLOCKING ||
            connection->deadlines.send_timeout || connection->deadlines.keepalive);
}

static weft_op make_send_op(const struct connection *connection, const weft_buffer *buffers,
                            uint32_t count, int flags)
{
    /*
     * A silent send is copied despite CCI_FLAG_NO_COPY: with no event to wait for, the program may
     * free the buffer right after it disconnects.
     */
    bool buffer_stays_valid = flags & CCI_FLAG_BLOCKING ||
                              (flags & (CCI_FLAG_NO_COPY | CCI_FLAG_SILENT)) == CCI_FLAG_NO_COPY;

    return (weft_op){ .type = WEFT_SEND,
                      .flags = (needs_acknowledgement(connection, flags) ? WEFT_DELIVERED : 0) |
                               (buffer_stays_valid ? 0 : WEFT_COPY),
                      .buffers = buffers,
                      .count = count };
}

static int send_buffers(cci_connection_t *api, const weft_buffer *buffers, uint32_t count,
                        const void *context, int flags)
{
    struct connection *connection = (struct connection *)api;

    if (!endpoint_enter(api->endpoint))
        return CCI_EINVAL;
    const weft_op message = make_send_op(connection, buffers, count, flags);
    return submit_and_leave(
        connection, &(struct submission){ &message, 1, .context = context, .flags = flags });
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

/* Messages are short, so copying the pieces together is cheaper than posting a gather list. */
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
        make_send_op(self, &message, 1, flags & CCI_FLAG_BLOCKING),
    };
    if (direction == CCI_FLAG_READ) /* a message can overtake a read, but never a write */
        parts[1].flags |= WEFT_FENCE;

    /* The target also checks range and rights, but a violation there would end the connection. */
    struct submission submission = { parts, has_message ? 2 : 1, .context = context,
                                     .flags = flags };
    if (!region_find_remote(remote_handle, remote_offset, data_len, direction, &parts[0].remote))
        submission.early_error = CCI_ERR_RMA_HANDLE;
    return submit_and_leave(self, &submission);
}
