/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending and receiving: sizes, flags, buffers and threads. */
#include "fixture.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static void messages_are_aligned_and_terminated_at_every_size(void)
{
    struct side client, server;
    char text[8192];

    open_pair(&client, &server);
    uint32_t limit = client.connection->max_send_size;
    assert_int_equal(limit, client.endpoint->device->max_send_size);
    assert_in_range(limit, 4096, sizeof text - sizeof "a prefix");
    memset(text, 'x', sizeof text);
    assert_int_equal(cci_send(client.connection, text, limit + 1, NULL, 0), CCI_EMSGSIZE);
    assert_int_equal(cci_send(client.connection, NULL, 1, NULL, 0), CCI_EINVAL);
    assert_int_equal(cci_send(NULL, text, 1, NULL, 0), CCI_EINVAL);

    for (uint32_t next = 2 * limit; next;) { /* falling, so that old bytes would show */
        next /= 2;
        assert_ok(cci_send(client.connection, next ? text : NULL, next, NULL, CCI_FLAG_SILENT));
        cci_event_t *event = expect_event(&server, CCI_EVENT_RECV);
        assert_int_equal(event->recv.len, next);
        assert_int_equal((uintptr_t)event->recv.ptr % 8, 0);
        assert_int_equal(strlen(event->recv.ptr), next);
        assert_ok(cci_return_event(event));
    }
    assert_ok(cci_finalize());
}

static void an_empty_poll_clears_the_event_pointer(void)
{
    struct side side;
    cci_event_t *event = TAG(8);

    open_side(&side);
    assert_int_equal(cci_get_event(side.endpoint, &event), CCI_EAGAIN);
    assert_null(event);
    assert_int_equal(cci_get_event(side.endpoint, NULL), CCI_EINVAL);
    assert_int_equal(cci_get_event(NULL, &event), CCI_EINVAL);
    assert_int_equal(cci_return_event(NULL), CCI_EINVAL);
    assert_ok(cci_finalize());
}

static void pieces_are_gathered(void)
{
    struct side client, server;
    struct iovec pieces[1000] = { { NULL, 0 } };
    char *whole = pattern_new(2997, 1);

    open_pair(&client, &server);
    for (size_t i = 1; i < COUNT_OF(pieces); i++)
        pieces[i] = (struct iovec){ whole + 3 * (i - 1), 3 };
    assert_ok(cci_sendv(client.connection, pieces, 1000, TAG(1), CCI_FLAG_NO_COPY));
    assert_ok(cci_sendv(client.connection, NULL, 0, TAG(2), 0));
    expect_message(&server, whole, 2997);
    expect_message(&server, "", 0);
    expect_send(&client, TAG(1), CCI_SUCCESS);
    expect_send(&client, TAG(2), CCI_SUCCESS);

    pieces[2].iov_len = SIZE_MAX;
    assert_int_equal(cci_sendv(client.connection, pieces, 3, NULL, 0), CCI_EMSGSIZE);
    assert_ok(cci_finalize());
    free(whole);
}

static void only_plain_sends_raise_events(void)
{
    static const int flags[] = { CCI_FLAG_SILENT, CCI_FLAG_BLOCKING,
                                 CCI_FLAG_SILENT | CCI_FLAG_NO_COPY, CCI_FLAG_NO_COPY };
    struct side client, server;

    open_side(&client);
    open_side(&server);
    for (cci_conn_attribute_t attribute = 0; attribute <= CCI_CONN_ATTR_UU; attribute++) {
        join(&client, &server, attribute);
        for (size_t i = 0; i < COUNT_OF(flags); i++)
            assert_ok(cci_send(client.connection, &flags[i], sizeof(int), TAG(i), flags[i]));
        expect_send(&client, TAG(3), CCI_SUCCESS);
        expect_no_event(&client);
        for (size_t i = 0; i < COUNT_OF(flags); i++)
            expect_message(&server, &flags[i], sizeof(int));
    }
    assert_ok(cci_finalize());
}

static void send_events_overtake_unread_messages_but_never_starve_them(void)
{
    struct side client, server;
    int sends = 0;

    open_pair(&client, &server);
    assert_ok(cci_send(server.connection, "unread", 6, NULL, CCI_FLAG_BLOCKING));
    for (bool received = false; !received; sends++) {
        assert_in_range(sends, 0, 10);
        assert_ok(cci_send(client.connection, "bye", 3, NULL, 0));
        assert_ok(cci_send(client.connection, "", 0, NULL, CCI_FLAG_BLOCKING)); /* awaits it */
        cci_event_t *event = next_event(&client);
        received = event->type == CCI_EVENT_RECV;
        assert_ok(cci_return_event(event));
    }
    assert_true(sends > 1);
    assert_ok(cci_finalize());
}

static void a_reply_can_come_straight_from_the_receive_buffer(void)
{
    enum { COUNT = 2000, LENGTH = 3000 };
    struct side client, server;
    char message[LENGTH];

    open_side(&client);
    open_side(&server);
    assert_ok(set_number(client.endpoint, CCI_OPT_ENDPT_RECV_BUF_COUNT, 2)); /* replies pile up */
    join(&client, &server, CCI_CONN_ATTR_RO);
    for (uint64_t i = 0; i < COUNT; i++) {
        pattern_fill(message, LENGTH, i);
        assert_ok(cci_send(client.connection, message, LENGTH, NULL, CCI_FLAG_SILENT));
    }
    for (int i = 0; i < COUNT; i++) {
        cci_event_t *event = expect_event(&server, CCI_EVENT_RECV);
        assert_ok(cci_send(server.connection, event->recv.ptr, LENGTH, NULL, CCI_FLAG_SILENT));
        assert_ok(cci_return_event(event));
    }
    for (uint64_t i = 0; i < COUNT; i++) {
        pattern_fill(message, LENGTH, i);
        expect_message(&client, message, LENGTH);
    }
    assert_ok(cci_finalize());
}

static void held_events_stall_nothing_until_all_buffers_are_held(void)
{
    enum { BUFFERS = 4 };
    struct side client, server;
    cci_event_t *held[BUFFERS], *none;

    open_side(&client);
    open_side(&server);
    assert_ok(set_number(server.endpoint, CCI_OPT_ENDPT_RECV_BUF_COUNT, BUFFERS));
    join(&client, &server, CCI_CONN_ATTR_RO);
    for (int i = 0; i < 100; i++)
        assert_ok(cci_send(client.connection, &i, sizeof i, NULL, CCI_FLAG_SILENT));
    for (int i = 0; i < BUFFERS; i++)
        held[i] = expect_event(&server, CCI_EVENT_RECV);
    assert_int_equal(cci_get_event(server.endpoint, &none), CCI_ENOBUFS);

    assert_ok(cci_return_event(held[2]));
    for (int i = BUFFERS; i < 100; i++)
        expect_message(&server, &i, sizeof i);
    assert_int_equal(*(const int *)held[1]->recv.ptr, 1);
    assert_ok(cci_destroy_endpoint(server.endpoint)); /* with three events still held */
    assert_ok(cci_finalize());
}

static void sends_queue_deeply_and_a_retry_needs_no_poll(void)
{
    struct side client;
    struct peer *server = open_with_idle_server(&client);
    int queued = 0;
    int status;

    insist_on_acknowledgements(&client);
    peer_stop(server);
    while ((status = cci_send(client.connection, "x", 1, NULL, 0)) == CCI_SUCCESS)
        queued++;
    assert_int_equal(status, CCI_ENOBUFS);
    assert_int_equal(queued, 16384);
    expect_no_event(&client); /* none is delivered yet */

    peer_resume(server);
    WAIT_UNTIL((status = cci_send(client.connection, "x", 1, NULL, 0)) != CCI_ENOBUFS);
    assert_ok(status);
    for (int i = 0; i < queued; i++)
        expect_send(&client, NULL, CCI_SUCCESS);
    peer_kill(server);
    assert_ok(cci_finalize());
}

static void what_was_sent_arrives_after_its_endpoint_is_destroyed(void)
{
    struct side client, server;

    open_pair(&client, &server);
    for (int i = 0; i < 10000; i++)
        assert_ok(cci_send(client.connection, &i, sizeof i, NULL, 0));
    assert_ok(cci_destroy_endpoint(client.endpoint));
    for (int i = 0; i < 10000; i++)
        expect_message(&server, &i, sizeof i);
    assert_ok(cci_finalize());
}

/* The pause outlasts Weft's close timeout, while most of the messages wait for a buffer. */
static void a_receiver_may_pause_after_the_sender_has_disconnected(void)
{
    struct side client, server;

    open_side(&client);
    open_side(&server);
    assert_ok(set_number(server.endpoint, CCI_OPT_ENDPT_RECV_BUF_COUNT, 2));
    join(&client, &server, CCI_CONN_ATTR_UU);
    for (int i = 0; i < 10; i++) {
        assert_ok(cci_send(client.connection, &i, sizeof i, NULL, 0));
        expect_send(&client, NULL, CCI_SUCCESS);
    }
    assert_ok(cci_disconnect(client.connection));
    sleep_us(SECOND * 3 / 2);
    for (int i = 0; i < 10; i++)
        expect_message(&server, &i, sizeof i);
    assert_ok(cci_finalize());
}

static void calls_are_answered_with_1_to_256_in_flight(void)
{
    struct side client, server;

    open_pair(&client, &server);
    for (int depth = 1; depth <= 256; depth *= 2) {
        for (int i = 0; i < depth; i++)
            assert_ok(cci_send(client.connection, &i, sizeof i, NULL, CCI_FLAG_SILENT));
        for (int i = 0; i < depth; i++) {
            expect_message(&server, &i, sizeof i);
            assert_ok(cci_send(server.connection, &i, sizeof i, NULL, CCI_FLAG_SILENT));
        }
        for (int i = 0; i < depth; i++)
            expect_message(&client, &i, sizeof i);
    }
    assert_ok(cci_finalize());
}

enum { THREADS = 4, EACH = 500 };

struct sender {
    pthread_t thread;
    cci_connection_t *connection;
    int number;
};

static void *send_in_turns(void *argument)
{
    const struct sender *sender = argument;

    for (int i = 0; i < EACH; i++) {
        const int message[] = { sender->number, i };
        assert_ok(cci_send(sender->connection, message, sizeof message, NULL,
                           i % 5 ? CCI_FLAG_SILENT : CCI_FLAG_BLOCKING));
    }
    return NULL;
}

static void threads_share_a_connection_and_block_on_it_together(void)
{
    struct side client, server;
    struct sender senders[THREADS];
    int next[THREADS] = { 0 };

    open_pair(&client, &server);
    for (int i = 0; i < THREADS; i++) {
        senders[i] = (struct sender){ .connection = client.connection, .number = i };
        assert_int_equal(pthread_create(&senders[i].thread, NULL, send_in_turns, &senders[i]), 0);
    }
    for (int i = 0; i < THREADS * EACH; i++) {
        cci_event_t *event = expect_event(&server, CCI_EVENT_RECV);
        const int *message = event->recv.ptr;
        assert_int_equal(message[1], next[message[0]]++);
        assert_ok(cci_return_event(event));
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(senders[i].thread, NULL);
    assert_ok(cci_finalize());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(messages_are_aligned_and_terminated_at_every_size),
        ISOLATED_TEST(an_empty_poll_clears_the_event_pointer),
        ISOLATED_TEST(pieces_are_gathered),
        ISOLATED_TEST(only_plain_sends_raise_events),
        ISOLATED_TEST(send_events_overtake_unread_messages_but_never_starve_them),
        ISOLATED_TEST(a_reply_can_come_straight_from_the_receive_buffer),
        ISOLATED_TEST(held_events_stall_nothing_until_all_buffers_are_held),
        ISOLATED_TEST(sends_queue_deeply_and_a_retry_needs_no_poll),
        ISOLATED_TEST(what_was_sent_arrives_after_its_endpoint_is_destroyed),
        ISOLATED_TEST(a_receiver_may_pause_after_the_sender_has_disconnected),
        ISOLATED_TEST(calls_are_answered_with_1_to_256_in_flight),
        ISOLATED_TEST(threads_share_a_connection_and_block_on_it_together),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
