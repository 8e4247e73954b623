/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection set-up: connect, accept and reject. */
#include "setup.h"

#include "background.h"
#include "endpoint.h"
#include "log.h"
#include "status.h"
#include "uri.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/*
 * Starts the private data of a connection request and of its reply. Little-endian. An RDMA adapter
 * carries only 56 bytes of private data and pads them, so the header is short and states the
 * payload's length.
 */
struct setup_header {
    uint8_t magic[2];
    uint8_t kind;
    uint8_t attribute;
    uint16_t max_send_size;
    uint16_t payload_length;
};

enum setup_kind { REQUESTED = 1, ACCEPTED, IGNORED };

static struct setup_header make_setup_header(enum setup_kind kind, const struct cci_connection *api,
                                             uint32_t payload_length)
{
    return (struct setup_header){ .magic = { 'C', 'I' },
                                  .kind = (uint8_t)kind,
                                  .attribute = (uint8_t)api->attribute,
                                  .max_send_size = htole16((uint16_t)api->max_send_size),
                                  .payload_length = htole16((uint16_t)payload_length) };
}

/* Returns false unless the event's private data starts with a valid header of that kind. */
static bool read_setup_header(const weft_event *event, enum setup_kind kind,
                              struct setup_header *header)
{
    if (event->length < sizeof *header)
        return false;
    memcpy(header, event->data, sizeof *header);
    header->max_send_size = le16toh(header->max_send_size);
    header->payload_length = le16toh(header->payload_length);
    return memcmp(header->magic, "CI", sizeof header->magic) == 0 && header->kind == kind &&
           header->attribute <= CCI_CONN_ATTR_UU_MC_RX && header->max_send_size <= MAX_SEND_SIZE &&
           header->payload_length <= CCI_CONN_REQ_LEN &&
           header->payload_length <= event->length - sizeof *header;
}

/*
 * Programs size their messages by the device and their buffers by the connection, so a connection
 * takes the larger limit of its two devices.
 */
static void raise_max_send_size(struct connection *connection, uint32_t size)
{
    if (connection->api.max_send_size < size)
        connection->api.max_send_size = size;
}

/* ---- Creating a connection ---- */

static bool open_native_connection(struct endpoint *endpoint, struct connection *connection)
{
    const weft_pool_options buffers = { .size = sizeof buffers,
                                        .lend_size = MAX_SEND_SIZE,
                                        .lend_count = endpoint->receive_count };
    int status = endpoint->pool ? 0 : weft_pool_open(endpoint->context, &buffers, &endpoint->pool);

    /* No depth limit in Weft: transfer.c enforces `send_count`, which can change later. */
    const weft_conn_options options = {
        .size = sizeof options, .user = connection, .pool = endpoint->pool, .depth = UINT32_MAX
    };
    if (status == WEFT_OK)
        status = weft_conn_open(endpoint->queue, &options, &connection->native);
    if (status < 0)
        log_debug("%s", weft_last_error());
    return status == WEFT_OK;
}

/* Frees a connection whose set-up could not start. The program has not seen it. */
static void discard_connection(struct connection *connection)
{
    if (connection->native)
        weft_conn_close(connection->native);
    if (connection->setup_event)
        event_free(connection->setup_event);
    connection_release(connection);
}

/* Returns null if memory is short. */
static struct connection *connection_new(struct endpoint *endpoint, cci_event_type_t event_type,
                                         cci_conn_attribute_t attribute, const void *context)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;

    *connection = (struct connection){
        .api = { .max_send_size = endpoint->api.device->max_send_size,
                 .endpoint = &endpoint->api,
                 .attribute = attribute,
                 .context = (void *)context },
        .operations = STAILQ_HEAD_INITIALIZER(connection->operations),
        .references = 1,
        .deadlines = { .send_timeout = endpoint->send_timeout, .keepalive = endpoint->keepalive },
    };
    LIST_INSERT_HEAD(&endpoint->connections, connection, member);
    connection->setup_event = event_new(endpoint, event_type, connection);
    if (connection->setup_event && open_native_connection(endpoint, connection))
        return connection;
    discard_connection(connection);
    return NULL;
}

/* ---- The result of the set-up ---- */

void setup_on_connected(struct connection *connection, const weft_event *event)
{
    weft_conn_info info = { .size = sizeof info };
    struct setup_header reply;

    weft_conn_query(connection->native, &info);
    connection->shares_memory = strcmp(info.transport, "shm") == 0;
    if (connection->setup_event->api.type == CCI_EVENT_CONNECT) {
        if (!read_setup_header(event, ACCEPTED, &reply)) {
            log_debug("the server is not a CCI program");
            connection_end(connection, CCI_ECONNREFUSED);
            return;
        }
        raise_max_send_size(connection, reply.max_send_size);
    }
    connection_raise_setup_event(connection, CCI_SUCCESS);
    if (connection->deadlines.send_timeout || connection->deadlines.keepalive)
        endpoint_wake_watchdog(connection_endpoint(connection));
}

void setup_on_closed(struct connection *connection, const weft_event *event)
{
    weft_conn_info info = { .size = sizeof info };
    struct setup_header reply;

    if (event->status == WEFT_E_REJECTED && read_setup_header(event, IGNORED, &reply)) {
        connection_close_native(connection);
        watchdog_await_timeout(connection);
        return;
    }
    if (event->status < 0 && weft_conn_query(connection->native, &info) == WEFT_OK)
        log_debug("a connection has ended: %s", info.reason);
    connection_end(connection, connection->setup_event && event->status < 0
                                   ? status_from_native(event->status)
                                   : CCI_ERR_DISCONNECTED);
}

/* ---- The client ---- */

/* Never returns 0, which would select Weft's default timeout. */
static int64_t timeout_in_us(const struct timeval *timeout)
{
    if (!timeout || timeout->tv_sec > INT32_MAX || timeout->tv_usec > INT64_MAX / 4)
        return WEFT_FOREVER;

    int64_t total = timeout->tv_sec * INT64_C(1000000) + timeout->tv_usec;
    return total ? total : 1;
}

static int start_connect(struct connection *connection, const char *address, const void *payload,
                         uint32_t length, int64_t timeout)
{
    struct {
        struct setup_header header;
        char payload[CCI_CONN_REQ_LEN];
    } request = { .header = make_setup_header(REQUESTED, &connection->api, length) };
    const weft_connect_options options = { .size = sizeof options,
                                           .data = &request,
                                           .length = sizeof request.header + length,
                                           .timeout_us = timeout };

    if (length)
        memcpy(request.payload, payload, length);
    connection->deadlines.connect = timeout < 0 ? 0 : monotonic_us() + timeout;
    int status = weft_connect(connection->native, address, &options);
    if (status == WEFT_OK)
        return CCI_SUCCESS;
    log_error("%s", weft_last_error());
    discard_connection(connection);
    return status_from_native(status);
}

int cci_connect(cci_endpoint_t *endpoint, const char *server_uri, const void *data_ptr,
                uint32_t data_len, cci_conn_attribute_t attribute, const void *context, int flags,
                const struct timeval *timeout)
{
    char address[DIAL_ADDRESS_SIZE];

    (void)flags;
    if (!endpoint || !server_uri || data_len > CCI_CONN_REQ_LEN || (data_len && !data_ptr) ||
        attribute > CCI_CONN_ATTR_UU_MC_RX ||
        (timeout && (timeout->tv_sec < 0 || timeout->tv_usec < 0)))
        return CCI_EINVAL;
    int status = uri_to_address((const struct device *)endpoint->device, server_uri, address);
    if (status)
        return status;

    struct endpoint *self = endpoint_enter(endpoint);
    if (!self)
        return CCI_EINVAL;
    struct connection *connection = connection_new(self, CCI_EVENT_CONNECT, attribute, context);
    if (!connection)
        return endpoint_leave(self, CCI_ENOMEM);
    status = start_connect(connection, address, data_ptr, data_len, timeout_in_us(timeout));
    return endpoint_leave(self, status);
}

/* ---- The server ---- */

void setup_on_request(struct endpoint *endpoint, const weft_event *event)
{
    struct setup_header header;
    bool is_cci = read_setup_header(event, REQUESTED, &header);

    /* Copied, because Weft frees the data on accept or reject. Programs expect a final NUL. */
    char *payload = is_cci ? calloc(header.payload_length + 1U, 1) : NULL;
    struct event *request = payload ? event_new(endpoint, CCI_EVENT_CONNECT_REQUEST, NULL) : NULL;
    if (!request) {
        log_debug("rejected a request: %s", is_cci ? "out of memory" : "not from a CCI program");
        free(payload);
        weft_reject(event->request, NULL, 0);
        return;
    }
    memcpy(payload, (const char *)event->data + sizeof header, header.payload_length);
    request->api.request.data_len = header.payload_length;
    request->api.request.data_ptr = payload;
    request->api.request.attribute = header.attribute;
    request->request.native = event->request;
    request->request.max_send_size = header.max_send_size;
    event_raise(endpoint, request);
}

/* Locks the endpoint of a request that is not yet accepted or rejected; otherwise returns null. */
static struct endpoint *enter_for_reply(const struct event *event)
{
    struct endpoint *endpoint = event ? endpoint_enter(&event->endpoint->api) : NULL;

    if (!endpoint ||
        (event->held && event->api.type == CCI_EVENT_CONNECT_REQUEST && event->request.native))
        return endpoint;
    endpoint_leave(endpoint, CCI_EINVAL);
    return NULL;
}

static int accept_request(struct connection *connection, struct event *event)
{
    raise_max_send_size(connection, event->request.max_send_size);

    const struct setup_header reply = make_setup_header(ACCEPTED, &connection->api, 0);
    int status = weft_accept(event->request.native, connection->native, &reply, sizeof reply);
    if (status < 0) {
        status = native_failure(status);
        discard_connection(connection);
        return status;
    }
    event->request.native = NULL;
    return CCI_SUCCESS;
}

int cci_accept(cci_event_t *conn_req, const void *context)
{
    struct event *event = (struct event *)conn_req;
    struct endpoint *endpoint = enter_for_reply(event);

    if (!endpoint)
        return CCI_EINVAL;
    struct connection *connection =
        connection_new(endpoint, CCI_EVENT_ACCEPT, conn_req->request.attribute, context);
    return endpoint_leave(endpoint, connection ? accept_request(connection, event) : CCI_ENOMEM);
}

int cci_reject(cci_event_t *conn_req)
{
    struct event *event = (struct event *)conn_req;
    struct endpoint *endpoint = enter_for_reply(event);

    if (!endpoint)
        return CCI_EINVAL;
    weft_reject(event->request.native, NULL, 0);
    event->request.native = NULL;
    return endpoint_leave(endpoint, CCI_SUCCESS);
}

/*
 * In CCI, the client of an ignored request times out. A pending request would occupy a slot of its
 * link until then, so it is rejected with IGNORED, and the client waits out its timeout locally.
 */
void setup_drop_request(struct event *event)
{
    const struct setup_header reply = make_setup_header(IGNORED, &(struct cci_connection){ 0 }, 0);

    if (event->request.native)
        weft_reject(event->request.native, &reply, sizeof reply);
}
