/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets up endpoints and connections for the CCI tests, and awaits their events. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void use_config(const void *text, size_t length)
{
    assert_int_equal(write(memory_file_in("CCI_CONFIG"), text, length), length);
}

void start_library(const char *config)
{
    uint32_t caps;

    unsetenv("CCI_CONFIG");
    if (config)
        use_config(config, strlen(config));
    assert_ok(cci_init(CCI_ABI_VERSION, 0, &caps));
}

void open_side(struct side *side)
{
    cci_device_t *const *devices;

    if (cci_get_devices(&devices) != CCI_SUCCESS)
        start_library(LOOPBACK_CONFIG);
    assert_ok(cci_create_endpoint(NULL, 0, &side->endpoint, &side->fd));
    get_uri(side->endpoint, side->uri);
}

void get_uri(cci_endpoint_t *endpoint, char uri[URI_SIZE])
{
    char *text;

    assert_ok(cci_get_opt(endpoint, CCI_OPT_ENDPT_URI, &text));
    strncpy(uri, text, URI_SIZE - 1);
    uri[URI_SIZE - 1] = '\0';
    free(text);
}

uint32_t get_number(cci_opt_handle_t *handle, cci_opt_name_t name)
{
    uint32_t value;

    assert_ok(cci_get_opt(handle, name, &value));
    return value;
}

int set_number(cci_opt_handle_t *handle, cci_opt_name_t name, uint32_t value)
{
    return cci_set_opt(handle, name, &value);
}

cci_event_t *next_event(const struct side *side)
{
    cci_event_t *event;
    int status;

    while ((status = cci_get_event(side->endpoint, &event)) == CCI_EAGAIN)
        assert_true(is_readable_within(side->fd, PATIENCE_US));
    assert_ok(status);
    return event;
}

cci_event_t *expect_event(const struct side *side, cci_event_type_t type)
{
    cci_event_t *event = next_event(side);

    assert_string_equal(cci_event_type_str(event->type), cci_event_type_str(type));
    return event;
}

void expect_send(const struct side *side, const void *context, int status)
{
    cci_event_t *event = expect_event(side, CCI_EVENT_SEND);

    assert_ptr_equal(event->send.context, context);
    assert_int_equal(event->send.status, status);
    assert_ptr_equal(event->send.connection->context, side);
    assert_ok(cci_return_event(event));
}

void expect_message(const struct side *side, const void *data, size_t length)
{
    cci_event_t *event = expect_event(side, CCI_EVENT_RECV);

    assert_int_equal(event->recv.len, length);
    assert_memory_equal(event->recv.ptr, data, length);
    assert_ptr_equal(event->recv.connection->context, side);
    assert_ok(cci_return_event(event));
}

void expect_refusal(const struct side *side, int status)
{
    cci_event_t *event = expect_event(side, CCI_EVENT_CONNECT);

    assert_int_equal(event->connect.status, status);
    assert_null(event->connect.connection);
    assert_ptr_equal(event->connect.context, side);
    assert_ok(cci_return_event(event));
}

void expect_no_event(const struct side *side)
{
    cci_event_t *event;

    assert_int_equal(cci_get_event(side->endpoint, &event), CCI_EAGAIN);
}

void request(struct side *client, const char *uri, cci_conn_attribute_t attribute)
{
    assert_ok(cci_connect(client->endpoint, uri, NULL, 0, attribute, client, 0, NULL));
}

/* CONNECT and ACCEPT events have one layout. */
static void expect_connection(struct side *side, cci_event_type_t type)
{
    cci_event_t *event = expect_event(side, type);

    assert_ok(event->connect.status);
    assert_ptr_equal(event->connect.context, side);
    side->connection = event->connect.connection;
    assert_ptr_equal(side->connection->context, side);
    assert_ptr_equal(side->connection->endpoint, side->endpoint);
    assert_ok(cci_return_event(event));
}

void accept_next(struct side *server)
{
    cci_event_t *event = expect_event(server, CCI_EVENT_CONNECT_REQUEST);

    assert_ok(cci_accept(event, server));
    assert_ok(cci_return_event(event));
    expect_connection(server, CCI_EVENT_ACCEPT);
}

void expect_connected(struct side *client)
{
    expect_connection(client, CCI_EVENT_CONNECT);
}

void join(struct side *client, struct side *server, cci_conn_attribute_t attribute)
{
    request(client, server->uri, attribute);
    accept_next(server);
    expect_connected(client);
}

void open_pair(struct side *client, struct side *server)
{
    open_side(client);
    open_side(server);
    join(client, server, CCI_CONN_ATTR_RO);
}

void insist_on_acknowledgements(const struct side *side)
{
    assert_ok(set_number(side->connection, CCI_OPT_CONN_SEND_TIMEOUT, UINT32_MAX));
}

static void idle_server(struct peer *test, void *unused)
{
    struct side server;

    (void)unused;
    open_side(&server);
    peer_send(test, server.uri, URI_SIZE);
    accept_next(&server);
    await_death();
}

struct peer *open_with_idle_server(struct side *client)
{
    struct peer *server = peer_start(idle_server, NULL);
    char uri[URI_SIZE];

    peer_receive(server, uri, URI_SIZE);
    open_side(client);
    request(client, uri, CCI_CONN_ATTR_RO);
    expect_connected(client);
    return server;
}
