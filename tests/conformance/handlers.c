/* SPDX-License-Identifier: BSD-3-Clause */
/* Handlers, and the context's lock that they run under. */
#include "fixture.h"

#include <pthread.h>
#include <stdatomic.h>

static weft_queue *handled_by(void (*handler)(const weft_event *event, void *user), void *user)
{
    weft_queue *queue;
    assert_ok(
        weft_queue_open(me.context, OPTIONS(queue, .handler = handler, .user = user), &queue));
    return queue;
}

struct echo_server {
    weft_queue *queue;
    uint8_t buffer[100];
    atomic_int served;
};

static void serve_echo(const weft_event *event, void *user)
{
    struct echo_server *server = user;
    weft_conn *conn = event->conn;
    if (event->type == WEFT_REQUEST) {
        assert_ok(weft_conn_open(server->queue, NULL, &conn));
        assert_ok(weft_accept(event->request, conn, NULL, 0));
        return;
    }
    assert_ok(event->status);
    if (event->type == WEFT_CLOSED) {
        assert_ok(weft_conn_close(conn));
        server->served++;
        return;
    }
    if (event->type == WEFT_RECV)
        assert_ok(weft_send(conn, event->data, event->length, 0, WEFT_COPY | WEFT_SILENT));
    assert_ok(weft_recv(conn, server->buffer, sizeof(server->buffer), 0));
}

static void handlers_serve_while_the_program_sleeps(void)
{
    if (!me.is_client) {
        static struct echo_server server;
        server.queue = handled_by(serve_echo, &server);
        assert_ok(weft_listen(server.queue, any_port(), NULL, &me.listener));
        weft_listener_info info = listener_info(me.listener);
        peer_send(me.peer, info.address, sizeof(info.address));
        WAIT_UNTIL(server.served == 1);
        return;
    }
    peer_receive(me.peer, me.address, sizeof(me.address));
    assert_ok(weft_dial(me.queue, me.address, &me.conn));
    expect(WEFT_CONNECTED, WEFT_OK);
    for (uint64_t i = 0; i < 100; i++) {
        assert_ok(weft_recv(me.conn, scratch(100), 100, i));
        assert_ok(weft_send(me.conn, scratch_pattern(i, i), i, i, WEFT_SILENT));
        weft_event event = expect_op(WEFT_RECV, i, WEFT_OK);
        assert_int_equal(event.length, i);
        assert_pattern(event.data, i, i);
    }
    assert_ok(weft_disconnect(me.conn));
    expect(WEFT_CLOSED, WEFT_OK);
}

/* Only the context's lock guards this. */
struct tally {
    uint64_t next;
    bool inside;
};

static void count_in_order(const weft_event *event, void *user)
{
    struct tally *tally = user;
    assert_false(tally->inside);
    tally->inside = true;
    assert_int_equal(event->id, tally->next++);
    assert_status(weft_poll(me.queue, NULL, 0), 0); /* this must not run the next handler */
    tally->inside = false;
}

static uint64_t tally_so_far(const struct tally *tally)
{
    assert_ok(weft_lock(me.context));
    assert_false(tally->inside);
    uint64_t count = tally->next;
    assert_ok(weft_unlock(me.context));
    return count;
}

/* Each send ends before the receive that its reply fills, and the two go to different queues. */
static void handlers_run_one_at_a_time_in_event_order_across_queues(void)
{
    const uint64_t count = SCALED(500, 50);
    static struct tally tally;
    weft_queue *sends = me.is_client ? handled_by(count_in_order, &tally) : NULL;
    weft_queue *receives = me.is_client ? handled_by(count_in_order, &tally) : NULL;
    weft_conn *conn = establish(OPTIONS(conn, .send_queue = sends, .recv_queue = receives));
    for (uint64_t i = 0; i < count; i++) {
        POST(conn, .type = WEFT_RECV, .id = 2 * i + 1);
        if (me.is_client) {
            POST(conn, .type = WEFT_SEND, .flags = WEFT_DELIVERED, .id = 2 * i);
            if (on_adapter()) { /* where a reply could pass the acknowledgement */
                WAIT_UNTIL(tally_so_far(&tally) == 2 * i + 1);
                tell("acknowledged");
                WAIT_UNTIL(tally_so_far(&tally) == 2 * i + 2);
            }
        } else if (on_adapter()) {
            expect(WEFT_RECV, WEFT_OK);
            await("acknowledged");
            POST(conn, .type = WEFT_SEND, .flags = WEFT_SILENT);
        } else {
            expect(WEFT_RECV, WEFT_OK);
            POST(conn, .type = WEFT_SEND, .flags = WEFT_SILENT);
            /* The reply leaves before the next message is acknowledged. */
            WAIT_UNTIL(weft_poll(me.queue, NULL, 0) == 0 && conn_info(conn).operations > i);
        }
    }
    if (me.is_client)
        WAIT_UNTIL(tally_so_far(&tally) == 2 * count);
}

struct record {
    weft_queue *queue;
    atomic_int events;
};

static void count_events(const weft_event *event, void *user)
{
    (void)event;
    ((struct record *)user)->events++;
}

static void cancel_a_connection_on(weft_queue *queue, int receives)
{
    weft_conn *conn;
    assert_ok(weft_conn_open(queue, NULL, &conn));
    for (int i = 0; i < receives; i++)
        POST(conn, .type = WEFT_RECV);
    assert_ok(weft_disconnect(conn));
}

static void a_handler_takes_the_place_of_polling(void)
{
    static struct record record;
    weft_queue *queue = handled_by(count_events, &record);
    weft_event event;
    cancel_a_connection_on(queue, 2);
    assert_status(weft_poll(queue, &event, 1), 0);
    int64_t began = now_us();
    assert_status(weft_wait(queue, &event, 1, QUIET_US), 0);
    assert_true(now_us() - began >= QUIET_US);
    assert_int_equal(record.events, 3);
    assert_ok(weft_queue_arm(queue));
}

static void try_what_is_forbidden(const weft_event *event, void *user)
{
    struct record *record = user;
    assert_error(weft_wait(me.queue, NULL, 0, 1), WEFT_E_STATE, "handler");
    assert_error(weft_close(me.context), WEFT_E_STATE, "handler");
    assert_ok(weft_lock(me.context));
    assert_ok(weft_unlock(me.context));
    assert_ok(weft_conn_close(event->conn));
    assert_ok(weft_queue_close(record->queue));
    record->events++;
}

static void a_handler_may_close_its_connection_and_queue_but_not_wait(void)
{
    static struct record record;
    record.queue = handled_by(try_what_is_forbidden, &record);
    cancel_a_connection_on(record.queue, 3);
    WAIT_UNTIL(record.events > 0);
    expect_quiet();
    assert_int_equal(record.events, 1); /* the other events named a freed connection */
}

static void no_handler_runs_while_a_context_closes(void)
{
    static struct record record;
    weft_conn *conn = establish(OPTIONS(conn, .recv_queue = handled_by(count_events, &record)));
    if (me.is_client) {
        POST(conn, .type = WEFT_RECV);
        side_close();
        assert_int_equal(record.events, 0);
    } else {
        expect(WEFT_CLOSED, WEFT_OK);
    }
}

static void *unlock_from_another_thread(void *arg)
{
    assert_status(weft_unlock(me.context), WEFT_E_STATE);
    return arg;
}

static void the_lock_nests_and_forbids_waiting(void)
{
    assert_status(weft_unlock(me.context), WEFT_E_STATE);
    assert_ok(weft_lock(me.context));
    assert_ok(weft_lock(me.context));
    assert_ok(weft_unlock(me.context));
    assert_status(weft_wait(me.queue, NULL, 0, 1), WEFT_E_STATE);
    assert_status(weft_close(me.context), WEFT_E_STATE);
    assert_ok(weft_unlock(me.context));
    assert_status(weft_unlock(me.context), WEFT_E_STATE);

    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, unlock_from_another_thread, NULL), 0);
    pthread_join(thread, NULL);
}

static void under_the_lock_only_polling_makes_progress(void)
{
    struct area area = share(1, ALLOW_ALL);
    if (me.is_client) {
        await("locked");
        assert_ok(weft_write(me.conn, "x", 1, area.remote, 0, 0));
        if (on_adapter()) /* which needs no lock to serve a peer */
            expect(WEFT_WRITE, WEFT_OK);
        expect_quiet();
        tell("held up");
        if (!on_adapter())
            expect(WEFT_WRITE, WEFT_OK);
        return;
    }
    assert_ok(weft_lock(me.context));
    tell("locked");
    await("held up");
    assert_int_equal(area.data[0], on_adapter() ? 'x' : 0);
    WAIT_UNTIL(weft_poll(me.queue, NULL, 0) == 0 && area.data[0] == 'x');
    assert_ok(weft_unlock(me.context));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(handlers_serve_while_the_program_sleeps),
        PAIR_TEST(handlers_run_one_at_a_time_in_event_order_across_queues),
        SOLO_TEST(a_handler_takes_the_place_of_polling),
        SOLO_TEST(a_handler_may_close_its_connection_and_queue_but_not_wait),
        PAIR_TEST(no_handler_runs_while_a_context_closes),
        SOLO_TEST(the_lock_nests_and_forbids_waiting),
        CONNECTED_TEST(under_the_lock_only_polling_makes_progress),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
