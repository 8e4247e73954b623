/* SPDX-License-Identifier: BSD-3-Clause */
/* Connecting, answering, timing out and disconnecting. */
#include "fixture.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

static const char *address_of(const struct side *side)
{
    return side->uri + strlen("tcp://");
}

static void request_within(struct side *client, const char *uri, int64_t timeout)
{
    const struct timeval limit = { timeout / SECOND, timeout % SECOND };

    assert_ok(cci_connect(client->endpoint, uri, NULL, 0, CCI_CONN_ATTR_RO, client, 0, &limit));
}

static void a_payload_is_copied_aligned_terminated_and_outlives_the_answer(void)
{
    static const uint32_t lengths[] = { 0, 1, 13, CCI_CONN_REQ_LEN };
    struct side client, server;
    char payload[CCI_CONN_REQ_LEN];

    open_side(&client);
    open_side(&server);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        memset(payload, 'p', sizeof payload);
        assert_ok(cci_connect(client.endpoint, server.uri, payload, lengths[i], CCI_CONN_ATTR_RU,
                              &client, 0, NULL));
        memset(payload, 0, sizeof payload);

        cci_event_t *event = expect_event(&server, CCI_EVENT_CONNECT_REQUEST);
        assert_ok(cci_reject(event));
        expect_refusal(&client, CCI_ECONNREFUSED);
        assert_int_equal(event->request.attribute, CCI_CONN_ATTR_RU);
        assert_int_equal(event->request.data_len, lengths[i]);
        assert_int_equal((uintptr_t)event->request.data_ptr % 8, 0);
        assert_int_equal(strlen(event->request.data_ptr), lengths[i]);
        assert_filled(event->request.data_ptr, lengths[i], 'p');
        assert_int_equal(cci_accept(event, NULL), CCI_EINVAL);
        assert_ok(cci_return_event(event));
        assert_int_equal(cci_return_event(event), CCI_EINVAL);
    }
    assert_ok(cci_finalize());
}

static void every_attribute_reads_back_and_carries_messages(void)
{
    struct side client, server;

    open_side(&client);
    open_side(&server);
    for (cci_conn_attribute_t attribute = 0; attribute <= CCI_CONN_ATTR_UU_MC_RX; attribute++) {
        join(&client, &server, attribute);
        assert_int_equal(client.connection->attribute, attribute);
        assert_int_equal(server.connection->attribute, attribute);
        assert_ok(cci_send(client.connection, "hi", 2, TAG(1), 0));
        expect_send(&client, TAG(1), CCI_SUCCESS);
        expect_message(&server, "hi", 2);
    }
    assert_ok(cci_finalize());
}

static void an_endpoint_can_connect_to_itself(void)
{
    struct side side;

    open_side(&side);
    request(&side, side.uri, CCI_CONN_ATTR_RO);
    accept_next(&side);
    expect_connected(&side);
    assert_ok(cci_send(side.connection, "me", 2, NULL, CCI_FLAG_BLOCKING));
    expect_message(&side, "me", 2);
    assert_ok(cci_finalize());
}

static void a_greeting_sent_on_accept_follows_the_clients_connect_event(void)
{
    struct side client, server;

    open_side(&client);
    open_side(&server);
    request(&client, server.uri, CCI_CONN_ATTR_RO);
    accept_next(&server);
    assert_ok(cci_send(server.connection, "1", 1, NULL, CCI_FLAG_BLOCKING));
    expect_connected(&client);
    expect_message(&client, "1", 1);
    assert_ok(cci_finalize());
}

static void bad_requests_are_refused_at_once(void)
{
    static const char *const uris[] = {
        NULL, "", "tcp://", "tcp://127.0.0.1", "tcp://127.0.0.1:x", "sm:///absent/host/1/0",
    };
    static const char payload[CCI_CONN_REQ_LEN + 1];
    struct side side;

    open_side(&side);
    cci_endpoint_t *endpoint = side.endpoint;
    for (size_t i = 0; i < COUNT_OF(uris); i++)
        assert_int_equal(cci_connect(endpoint, uris[i], NULL, 0, 0, NULL, 0, NULL), CCI_EINVAL);
    assert_int_equal(cci_connect(endpoint, side.uri, payload, sizeof payload, 0, NULL, 0, NULL),
                     CCI_EINVAL);
    assert_int_equal(cci_connect(endpoint, side.uri, NULL, 1, 0, NULL, 0, NULL), CCI_EINVAL);
    assert_int_equal(cci_connect(endpoint, side.uri, NULL, 0, 5, NULL, 0, NULL), CCI_EINVAL);
    assert_int_equal(cci_connect(NULL, side.uri, NULL, 0, 0, NULL, 0, NULL), CCI_EINVAL);
    assert_int_equal(cci_accept(NULL, NULL), CCI_EINVAL);
    assert_int_equal(cci_reject(NULL), CCI_EINVAL);
    assert_int_equal(cci_disconnect(NULL), CCI_EINVAL);
    expect_no_event(&side);
    assert_ok(cci_finalize());
}

static void an_address_without_a_server_refuses(void)
{
    struct side client, server;

    open_side(&client);
    open_side(&server);
    assert_ok(cci_destroy_endpoint(server.endpoint));
    request(&client, server.uri, CCI_CONN_ATTR_RO);
    expect_refusal(&client, CCI_ECONNREFUSED);
    assert_ok(cci_finalize());
}

static void a_request_times_out_whether_it_is_unseen_or_ignored(void)
{
    const int64_t timeout = 150 * MILLISECOND;
    struct side client, server;

    open_side(&client);
    open_side(&server);
    for (int ignored = 1; ignored >= 0; ignored--) {
        int64_t began = now_us();
        request_within(&client, server.uri, timeout);
        if (ignored)
            assert_ok(cci_return_event(expect_event(&server, CCI_EVENT_CONNECT_REQUEST)));
        expect_refusal(&client, CCI_ETIMEDOUT);
        assert_in_range(now_us() - began, timeout, 5 * SECOND); /* Weft's own default is 10 s */
    }

    accept_next(&server); /* too late, and harmless */
    assert_int_equal(cci_send(server.connection, "?", 1, NULL, CCI_FLAG_BLOCKING),
                     CCI_ERR_DISCONNECTED);
    assert_ok(cci_finalize());
}

/* The endpoint's threads never get the CPU. */
static void an_ignored_request_times_out_for_a_real_time_poller(void)
{
    struct side client, server;
    cci_event_t *event;

    pin_to_one_cpu();
    become_real_time();
    open_side(&client);
    open_side(&server);
    request_within(&client, server.uri, 150 * MILLISECOND);
    int64_t began = now_us();
    while (cci_get_event(client.endpoint, &event) != CCI_SUCCESS) {
        if (cci_get_event(server.endpoint, &event) == CCI_SUCCESS)
            assert_ok(cci_return_event(event));
        assert_true(now_us() - began < PATIENCE_US);
    }
    assert_int_equal(event->type, CCI_EVENT_CONNECT);
    assert_int_equal(event->connect.status, CCI_ETIMEDOUT);
    assert_ok(cci_finalize());
}

/* More of each than a link has slots for requests. */
static void rejected_and_ignored_requests_leave_room_for_the_next(void)
{
    struct side client, server;

    open_side(&client);
    open_side(&server);
    for (int i = 0; i < 1100; i++) {
        request(&client, server.uri, CCI_CONN_ATTR_RO);
        request(&client, server.uri, CCI_CONN_ATTR_RO);
        assert_ok(cci_return_event(expect_event(&server, CCI_EVENT_CONNECT_REQUEST)));
        cci_event_t *event = expect_event(&server, CCI_EVENT_CONNECT_REQUEST);
        assert_ok(cci_reject(event));
        assert_ok(cci_return_event(event));
    }
    for (int i = 0; i < 1100; i++)
        expect_refusal(&client, CCI_ECONNREFUSED);
    join(&client, &server, CCI_CONN_ATTR_RO); /* the ignored ones wait for ever */
    assert_ok(cci_finalize());
}

static void two_hundred_clients_connect_at_once(void)
{
    enum { ENDPOINTS = 20, CLIENTS = 200 };
    struct side clients[ENDPOINTS], server;
    int accepted = 0;

    open_side(&server);
    for (int i = 0; i < ENDPOINTS; i++)
        open_side(&clients[i]);
    for (int i = 0; i < CLIENTS; i++)
        request_within(&clients[i % ENDPOINTS], server.uri, PATIENCE_US);
    while (accepted < CLIENTS) {
        cci_event_t *event = next_event(&server);
        if (event->type == CCI_EVENT_CONNECT_REQUEST)
            assert_ok(cci_accept(event, &server));
        accepted += event->type == CCI_EVENT_ACCEPT;
        assert_ok(cci_return_event(event));
    }
    for (int i = 0; i < CLIENTS; i++) {
        expect_connected(&clients[i % ENDPOINTS]);
        assert_ok(cci_send(clients[i % ENDPOINTS].connection, &i, sizeof i, NULL, CCI_FLAG_SILENT));
        expect_message(&server, &i, sizeof i);
    }
    assert_ok(cci_finalize());
}

static void send_stray_bytes(const struct side *server)
{
    char noise[512];
    int fd = tcp_dial(port_in(server->uri));

    pattern_fill(noise, sizeof noise, 1);
    assert_true(tcp_send(fd, noise, sizeof noise));
    assert_true(is_readable_within(fd, PATIENCE_US));
    close(fd);
}

static void strangers_never_reach_the_program(void)
{
    struct side client, server;
    weft_context *context;
    weft_queue *queue;
    weft_conn *conn;
    weft_event event;

    open_side(&server);
    send_stray_bytes(&server);
    assert_int_equal(weft_open(NULL, &context, &queue), WEFT_OK);
    assert_int_equal(weft_dial(queue, address_of(&server), &conn), WEFT_OK);
    assert_int_equal(weft_wait(queue, &event, 1, PATIENCE_US), 1);
    assert_int_equal(event.status, WEFT_E_REJECTED);
    weft_close(context);
    expect_no_event(&server);

    open_side(&client);
    join(&client, &server, CCI_CONN_ATTR_RO);
    assert_ok(cci_finalize());
}

static void a_disconnect_is_silent_and_fails_the_peers_sends(void)
{
    struct side client, server;

    open_pair(&client, &server);
    insist_on_acknowledgements(&client);
    assert_ok(cci_send(client.connection, "bye", 3, TAG(1), 0));
    expect_message(&server, "bye", 3);
    assert_ok(cci_disconnect(server.connection));
    for (uintptr_t tag = 2; tag < 6; tag += 2) {
        assert_ok(cci_send(client.connection, "?", 1, TAG(tag), 0));
        assert_ok(cci_send(client.connection, "?", 1, TAG(tag + 1), 0));
        if (tag == 2)
            expect_send(&client, TAG(1), CCI_SUCCESS);
        expect_send(&client, TAG(tag), CCI_ERR_DISCONNECTED);
        expect_send(&client, TAG(tag + 1), CCI_ERR_DISCONNECTED);
    }
    assert_int_equal(cci_send(client.connection, "?", 1, NULL, CCI_FLAG_SILENT),
                     CCI_ERR_DISCONNECTED);
    expect_no_event(&client);
    expect_no_event(&server);
    assert_ok(cci_finalize());
}

static void events_keep_a_disconnected_connection_alive(void)
{
    struct side client, server;

    open_side(&client);
    open_side(&server);
    for (int round = 0; round < 50; round++) {
        join(&client, &server, CCI_CONN_ATTR_RO);
        for (int i = 0; i < 2; i++)
            assert_ok(cci_send(server.connection, "in", 2, NULL, CCI_FLAG_BLOCKING));
        cci_event_t *held = expect_event(&client, CCI_EVENT_RECV);
        for (int i = 0; i < 3; i++)
            assert_ok(cci_send(client.connection, &i, sizeof i, TAG(i), 0));
        assert_ok(cci_disconnect(client.connection));

        for (int i = 0; i < 3; i++) {
            expect_send(&client, TAG(i), CCI_SUCCESS);
            expect_message(&server, &i, sizeof i);
        }
        assert_ptr_equal(held->recv.connection->context, &client);
        assert_string_equal(held->recv.ptr, "in");
        assert_ok(cci_return_event(held));
        assert_ok(cci_disconnect(server.connection));
    }
    assert_ok(cci_finalize());
}

static void a_dead_peer_fails_what_is_unfinished(void)
{
    struct side client;
    struct peer *server = open_with_idle_server(&client);

    insist_on_acknowledgements(&client);
    peer_stop(server);
    for (int i = 0; i < 3; i++)
        assert_ok(cci_send(client.connection, "?", 1, TAG(i), 0));
    peer_kill(server);
    for (int i = 0; i < 3; i++)
        expect_send(&client, TAG(i), CCI_ERR_DISCONNECTED);
    assert_ok(cci_disconnect(client.connection));
    assert_ok(cci_finalize());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_payload_is_copied_aligned_terminated_and_outlives_the_answer),
        ISOLATED_TEST(every_attribute_reads_back_and_carries_messages),
        ISOLATED_TEST(an_endpoint_can_connect_to_itself),
        ISOLATED_TEST(a_greeting_sent_on_accept_follows_the_clients_connect_event),
        ISOLATED_TEST(bad_requests_are_refused_at_once),
        ISOLATED_TEST(an_address_without_a_server_refuses),
        ISOLATED_TEST(a_request_times_out_whether_it_is_unseen_or_ignored),
        ISOLATED_TEST(an_ignored_request_times_out_for_a_real_time_poller),
        ISOLATED_TEST(rejected_and_ignored_requests_leave_room_for_the_next),
        ISOLATED_TEST(two_hundred_clients_connect_at_once),
        ISOLATED_TEST(strangers_never_reach_the_program),
        ISOLATED_TEST(a_disconnect_is_silent_and_fails_the_peers_sends),
        ISOLATED_TEST(events_keep_a_disconnected_connection_alive),
        ISOLATED_TEST(a_dead_peer_fails_what_is_unfinished),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
