/* SPDX-License-Identifier: BSD-3-Clause */
/* Connects, accepts, rejects and disconnects. */
#include "connection.h"

#include "endpoint.h"
#include "log.h"
#include "status.h"
#include "transfer.h"
#include "uri.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/*
 * Starts the private data of a request and of its answer, in little-endian order. It is short
 * because an RDMA adapter carries only 56 bytes, and has a length because an adapter pads them.
 */
struct greeting {
    uint8_t magic[2];
    uint8_t kind;
    uint8_t attribute;
    uint16_t max_send_size;
    uint16_t payload_length;
};

enum greeting_kind { REQUESTED = 1, ACCEPTED, IGNORED };

static struct greeting greeting_of(enum greeting_kind kind, const struct cci_connection *api,
                                   uint32_t payload_length)
{
    return (struct greeting){ .magic = { 'C', 'I' },
                              .kind = (uint8_t)kind,
                              .attribute = (uint8_t)api->attribute,
                              .max_send_size = htole16((uint16_t)api->max_send_size),
                              .payload_length = htole16((uint16_t)payload_length) };
}

/* False unless the event has a sound greeting of that kind. */
static bool read_greeting(const weft_event *event, enum greeting_kind kind,
                          struct greeting *greeting)
{
    if (event->length < sizeof *greeting)
        return false;
    memcpy(greeting, event->data, sizeof *greeting);
    greeting->max_send_size = le16toh(greeting->max_send_size);
    greeting->payload_length = le16toh(greeting->payload_length);
    return memcmp(greeting->magic, "CI", sizeof greeting->magic) == 0 && greeting->kind == kind &&
           greeting->attribute <= CCI_CONN_ATTR_UU_MC_RX &&
           greeting->max_send_size <= MAX_SEND_SIZE &&
           greeting->payload_length <= CCI_CONN_REQ_LEN &&
           greeting->payload_length <= event->length - sizeof *greeting;
}

/* Programs size their messages by the device, and their buffers by the connection. */
static void allow_size_of_peer(struct connection *connection, uint32_t size)
{
    if (connection->api.max_send_size < size)
        connection->api.max_send_size = size;
}

/* ---- Making and freeing ---- */

static bool open_native(struct endpoint *endpoint, struct connection *connection)
{
    const weft_pool_options buffers = { .size = sizeof buffers,
                                        .lend_size = MAX_SEND_SIZE,
                                        .lend_count = endpoint->receive_count };
    int status = endpoint->pool ? 0 : weft_pool_open(endpoint->context, &buffers, &endpoint->pool);

    /* The endpoint's send_count is the limit, and can change. */
    const weft_conn_options options = {
        .size = sizeof options, .user = connection, .pool = endpoint->pool, .depth = UINT32_MAX
    };
    if (status == WEFT_OK)
        status = weft_conn_open(endpoint->queue, &options, &connection->native);
    if (status < 0)
        explain("%s", weft_last_error());
    return status == WEFT_OK;
}

/* Takes back a connection that the program has not heard of. */
static void discard(struct connection *connection)
{
    if (connection->native)
        weft_conn_close(connection->native);
    if (connection->outcome)
        event_free(connection->outcome);
    connection_free(connection);
}

/* Null if memory is short. */
static struct connection *create(struct endpoint *endpoint, cci_event_type_t outcome,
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
    connection->outcome = event_new(endpoint, outcome, connection);
    if (connection->outcome && open_native(endpoint, connection))
        return connection;
    discard(connection);
    return NULL;
}

void connection_free(struct connection *connection)
{
    LIST_REMOVE(connection, member);
    free(connection);
}

void connection_free_all(struct endpoint *endpoint)
{
    for (struct connection *connection = LIST_FIRST(&endpoint->connections), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, member);
        free(connection);
    }
}

/* ---- Outcomes ---- */

/* CONNECT and ACCEPT events have one layout. */
static void raise_outcome(struct connection *connection, int status)
{
    struct event *event = connection->outcome;

    connection->outcome = NULL;
    event->api.connect.status = (cci_status_t)status;
    event->api.connect.context = connection->api.context;
    event->api.connect.connection = status ? NULL : &connection->api;
    if (status)
        connection->references--; /* the program never gets it */
    endpoint_raise(event->endpoint, event);
}

void connection_established(struct connection *connection, const weft_event *event)
{
    weft_conn_info info = { .size = sizeof info };
    struct greeting answer;

    weft_conn_query(connection->native, &info);
    connection->shares_memory = strcmp(info.transport, "shm") == 0;
    if (connection->outcome->api.type == CCI_EVENT_CONNECT) {
        if (!read_greeting(event, ACCEPTED, &answer)) {
            explain("the server is not a CCI program");
            connection_end(connection, CCI_ECONNREFUSED);
            return;
        }
        allow_size_of_peer(connection, answer.max_send_size);
    }
    raise_outcome(connection, CCI_SUCCESS);
    watchdog_note_established(connection);
}

static void close_native(struct connection *connection)
{
    if (connection->native)
        weft_conn_close(connection->native);
    connection->native = NULL;
}

void connection_end(struct connection *connection, int status)
{
    close_native(connection);
    if (connection->outcome) {
        raise_outcome(connection, status);
        return;
    }
    watchdog_note_end(connection);
    transfer_fail_all(connection, status);
}

void connection_closed(struct connection *connection, const weft_event *event)
{
    weft_conn_info info = { .size = sizeof info };
    struct greeting answer;

    if (event->status == WEFT_E_REJECTED && read_greeting(event, IGNORED, &answer)) {
        close_native(connection);
        watchdog_await_timeout(connection);
        return;
    }
    if (event->status < 0 && weft_conn_query(connection->native, &info) == WEFT_OK)
        explain("a connection has ended: %s", info.reason);
    connection_end(connection, connection->outcome && event->status < 0
                                   ? status_from_native(event->status)
                                   : CCI_ERR_DISCONNECTED);
}

/* ---- The client ---- */

/* Weft takes 0 for its default, so the shortest is 1. */
static int64_t microseconds_of(const struct timeval *timeout)
{
    if (!timeout || timeout->tv_sec > INT32_MAX || timeout->tv_usec > INT64_MAX / 4)
        return WEFT_FOREVER;

    int64_t total = timeout->tv_sec * INT64_C(1000000) + timeout->tv_usec;
    return total ? total : 1;
}

static int dial(struct connection *connection, const char *address, const void *payload,
                uint32_t length, int64_t timeout)
{
    struct {
        struct greeting greeting;
        char payload[CCI_CONN_REQ_LEN];
    } request = { .greeting = greeting_of(REQUESTED, &connection->api, length) };
    const weft_connect_options options = { .size = sizeof options,
                                           .data = &request,
                                           .length = sizeof request.greeting + length,
                                           .timeout_us = timeout };

    if (length)
        memcpy(request.payload, payload, length);
    watchdog_note_connect(connection, timeout);
    int status = weft_connect(connection->native, address, &options);
    if (status == WEFT_OK)
        return CCI_SUCCESS;
    complain("%s", weft_last_error());
    discard(connection);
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
    struct connection *connection = create(self, CCI_EVENT_CONNECT, attribute, context);
    if (!connection)
        return endpoint_leave(self, CCI_ENOMEM);
    status = dial(connection, address, data_ptr, data_len, microseconds_of(timeout));
    return endpoint_leave(self, status);
}

/* ---- The server ---- */

void connection_take_request(struct endpoint *endpoint, const weft_event *event)
{
    struct greeting greeting;
    bool is_cci = read_greeting(event, REQUESTED, &greeting);

    /* Weft's copy goes with the answer, and programs read theirs as a string. */
    char *payload = is_cci ? calloc(greeting.payload_length + 1U, 1) : NULL;
    struct event *request = payload ? event_new(endpoint, CCI_EVENT_CONNECT_REQUEST, NULL) : NULL;
    if (!request) {
        explain("rejected a request: %s", is_cci ? "out of memory" : "not from a CCI program");
        free(payload);
        weft_reject(event->request, NULL, 0);
        return;
    }
    memcpy(payload, (const char *)event->data + sizeof greeting, greeting.payload_length);
    request->api.request.data_len = greeting.payload_length;
    request->api.request.data_ptr = payload;
    request->api.request.attribute = greeting.attribute;
    request->request.native = event->request;
    request->request.max_send_size = greeting.max_send_size;
    endpoint_raise(endpoint, request);
}

/* Enters the endpoint of a request that awaits its answer; null for any other event. */
static struct endpoint *enter_for_answer(const struct event *event)
{
    struct endpoint *endpoint = event ? endpoint_enter(&event->endpoint->api) : NULL;

    if (!endpoint ||
        (event->held && event->api.type == CCI_EVENT_CONNECT_REQUEST && event->request.native))
        return endpoint;
    endpoint_leave(endpoint, CCI_EINVAL);
    return NULL;
}

static int accept_onto(struct connection *connection, struct event *event)
{
    allow_size_of_peer(connection, event->request.max_send_size);

    const struct greeting answer = greeting_of(ACCEPTED, &connection->api, 0);
    int status = weft_accept(event->request.native, connection->native, &answer, sizeof answer);
    if (status < 0) {
        status = native_failure(status);
        discard(connection);
        return status;
    }
    event->request.native = NULL;
    return CCI_SUCCESS;
}

int cci_accept(cci_event_t *conn_req, const void *context)
{
    struct event *event = (struct event *)conn_req;
    struct endpoint *endpoint = enter_for_answer(event);

    if (!endpoint)
        return CCI_EINVAL;
    struct connection *connection =
        create(endpoint, CCI_EVENT_ACCEPT, conn_req->request.attribute, context);
    return endpoint_leave(endpoint, connection ? accept_onto(connection, event) : CCI_ENOMEM);
}

int cci_reject(cci_event_t *conn_req)
{
    struct event *event = (struct event *)conn_req;
    struct endpoint *endpoint = enter_for_answer(event);

    if (!endpoint)
        return CCI_EINVAL;
    weft_reject(event->request.native, NULL, 0);
    event->request.native = NULL;
    return endpoint_leave(endpoint, CCI_SUCCESS);
}

/* An open request holds a slot of its link, so the client is told to do its waiting alone. */
void connection_forget_request(struct event *event)
{
    const struct greeting answer = greeting_of(IGNORED, &(struct cci_connection){ 0 }, 0);

    if (event->request.native)
        weft_reject(event->request.native, &answer, sizeof answer);
}

/* ---- Disconnecting ---- */

int cci_disconnect(cci_connection_t *connection)
{
    struct connection *self = (struct connection *)connection;
    struct endpoint *endpoint = self ? endpoint_enter(connection->endpoint) : NULL;

    if (!endpoint)
        return CCI_EINVAL;
    if (self->abandoned)
        return endpoint_leave(endpoint, CCI_EINVAL);

    /* Unfinished operations keep it alive, and the last one closes it. */
    self->abandoned = true;
    if (self->unfinished)
        weft_disconnect(self->native);
    else
        close_native(self);
    connection_release(self);
    return endpoint_leave(endpoint, CCI_SUCCESS);
}
