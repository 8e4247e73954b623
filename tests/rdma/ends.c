/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and joins the ends of a test. */
#include "ends.h"

#include <sys/resource.h>

struct end open_end(const char *transports)
{
    struct end end = { 0 };
    weft_options options = { .size = sizeof(options), .transports = transports };
    unsetenv("WEFT_TRANSPORT");
    assert_ok(weft_open(&options, &end.context, &end.queue));
    return end;
}

struct end open_server(const char *transports, const char *host)
{
    struct end server = open_end(transports);
    assert_ok(weft_listen(server.queue, ":0", NULL, &server.listener));
    snprintf(me.address, sizeof(me.address), "%s:%u", host, listener_info(server.listener).port);
    return server;
}

void dial(struct end *client, size_t private_length)
{
    assert_ok(weft_conn_open(client->queue, NULL, &client->conn));
    assert_ok(weft_connect(client->conn, me.address,
                           OPTIONS(connect, .data = scratch(private_length),
                                   .length = private_length, .timeout_us = PATIENCE_US)));
}

void admit(struct end *server, const struct end *client, const char *transport,
           const weft_conn_options *options)
{
    assert_ok(weft_conn_open(server->queue, options, &server->conn));
    assert_ok(weft_accept(expect_on(server->queue, WEFT_REQUEST, WEFT_OK).request, server->conn,
                          NULL, 0));
    expect_on(server->queue, WEFT_CONNECTED, WEFT_OK);
    expect_on(client->queue, WEFT_CONNECTED, WEFT_OK);
    weft_conn_info info = conn_info(client->conn);
    assert_string_equal(info.transport, transport);
}

struct end join(struct end *server, const char *allowed, const char *chosen)
{
    struct end client = open_end(allowed);
    dial(&client, 0);
    admit(server, &client, chosen, NULL);
    return client;
}

void assert_why(const struct end *client, const char *part)
{
    weft_conn_info info = conn_info(client->conn);
    assert_contains(info.why, part);
}

void expect_end(const struct end *client, int status, const char *part)
{
    expect_on(client->queue, WEFT_CLOSED, status);
    weft_conn_info info = conn_info(client->conn);
    assert_contains(info.reason, part);
}

weft_region_info expose(const struct end *server, size_t length)
{
    weft_region *region;
    assert_ok(
        weft_region_register(server->context, scratch(length), length, ALLOW_ALL, NULL, &region));
    return region_info(region);
}

/* Loads the verbs module first, since the ordinary user may be unable to read the build. */
void lock_at_most(size_t bytes)
{
    assert_ok(weft_close(open_end("verbs").context));
    assert_return_code(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }), errno);
    if (geteuid() == 0)
        assert_return_code(setuid(ORDINARY_ID), errno);
}

void pass_message(const struct end *from, const struct end *to, size_t length)
{
    assert_ok(weft_recv(to->conn, scratch(length), length, 0));
    assert_ok(weft_send(from->conn, scratch_pattern(length, length), length, 0, 0));
    assert_pattern(expect_on(to->queue, WEFT_RECV, WEFT_OK).data, length, length);
    expect_on(from->queue, WEFT_SEND, WEFT_OK);
}

void assert_idle(void)
{
    int64_t before = cpu_time_us();
    sleep_us(SECOND / 2);
    assert_in_range(cpu_time_us() - before, 0, SECOND / 10);
}
