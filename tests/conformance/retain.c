/* SPDX-License-Identifier: BSD-3-Clause */
/* A queue's retain function, with which threads that share the queue can free a `user`. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "fixture.h"

struct counted {
    atomic_int references;
    atomic_int frees; /* it stays allocated, so that a late use shows without a sanitizer */
};

static atomic_size_t freed;

static void retain(void *user)
{
    struct counted *counted = user;
    assert_int_equal(counted->frees, 0);
    counted->references++;
}

static void drop(struct counted *counted)
{
    assert_int_equal(counted->frees, 0);
    if (--counted->references == 0) {
        counted->frees++;
        freed++;
    }
}

static weft_queue *new_queue(const weft_queue_options *options)
{
    weft_queue *queue;
    assert_ok(weft_queue_open(me.context, options, &queue));
    return queue;
}

static void send_empty(weft_conn *conn, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_ok(weft_send(conn, NULL, 0, 0, WEFT_SILENT));
}

static void post_receives(weft_conn *conn, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_ok(weft_recv(conn, NULL, 0, 0));
}

static void it_runs_once_for_each_event_that_is_taken(void)
{
    struct counted counted = { 0 };
    weft_event events[2];
    weft_queue *queue = new_queue(OPTIONS(queue, .retain = retain));
    weft_conn *conn = establish_on(queue, OPTIONS(conn, .user = &counted));
    assert_int_equal(counted.references, 1);
    if (me.is_client) {
        send_empty(conn, 5);
        expect_on(queue, WEFT_CLOSED, WEFT_OK);
        assert_int_equal(counted.references, 2);
        return;
    }
    post_receives(conn, 5);
    WAIT_UNTIL(conn_info(conn).received == 5);
    assert_int_equal(counted.references, 1);
    assert_status(weft_poll(queue, events, 2), 2);
    assert_int_equal(counted.references, 3);
    assert_status(weft_wait(queue, events, 1, 0), 1);
    assert_int_equal(counted.references, 4);
    assert_ok(weft_conn_close(conn)); /* which drops the other two events */
    expect_quiet_on(queue);
    assert_int_equal(counted.references, 4);
}

static void events_without_a_connection_retain_nothing(void)
{
    struct counted counted = { 0 };
    weft_queue *queue = new_queue(OPTIONS(queue, .retain = retain));
    assert_ok(weft_listen(queue, any_port(), OPTIONS(listen, .user = &counted), &me.listener));
    assert_ok(weft_dial(me.queue, listener_info(me.listener).address, &me.conn));
    assert_ok(weft_reject(expect_on(queue, WEFT_REQUEST, WEFT_OK).request, NULL, 0));
    expect(WEFT_CLOSED, WEFT_E_REJECTED);
    assert_ok(weft_shutdown(queue));
    expect_on(queue, WEFT_SHUT_DOWN, WEFT_OK);
    assert_int_equal(counted.references, 0);
}

static void retain_and_call_weft(void *user)
{
    assert_error(weft_conn_close(me.conn), WEFT_E_STATE, "retain function");
    assert_status(weft_poll(me.queue, NULL, 0), WEFT_E_STATE);
    assert_status(weft_close(me.context), WEFT_E_STATE);
    retain(user);
}

static void close_and_drop(const weft_event *event, void *user)
{
    (void)user;
    assert_ok(weft_conn_close(event->conn));
    drop(event->user);
}

static void it_cannot_call_weft_and_comes_before_a_handler_that_can(void)
{
    struct counted counted = { 0 };
    weft_queue *queue =
        new_queue(OPTIONS(queue, .retain = retain_and_call_weft, .handler = close_and_drop));
    assert_ok(weft_conn_open(queue, OPTIONS(conn, .user = &counted), &me.conn));
    assert_ok(weft_disconnect(me.conn));
    assert_int_equal(counted.frees, 1);
}

/* ---- Threads ---- */

enum { THREADS = 4, EACH = 8, BATCH = 2 };

#define CONNECTIONS SCALED(300U, 10U)

static void deal_with(const weft_event *event)
{
    if (event->type == WEFT_REQUEST) {
        struct counted *counted;
        memcpy((void *)&counted, event->data, sizeof(struct counted *));
        counted->references = 1;
        weft_conn *conn = new_conn(OPTIONS(conn, .user = counted));
        post_receives(conn, EACH);
        assert_ok(weft_accept(event->request, conn, NULL, 0));
        return;
    }
    sched_yield(); /* lets another thread close the connection while this one has its event */
    if (event->type == WEFT_RECV && weft_conn_close(event->conn) == WEFT_OK)
        drop(event->user);
    drop(event->user);
}

static void *work(void *unused)
{
    weft_event events[BATCH];
    int count;
    while ((count = weft_wait(me.queue, events, BATCH, PATIENCE_US)) > 0)
        for (int i = 0; i < count; i++)
            deal_with(&events[i]);
    assert_status(count, WEFT_E_INTERRUPTED);
    assert_ok(weft_queue_interrupt(me.queue));
    return unused;
}

static void threads_free_each_user_once_and_after_its_last_use(void)
{
    pthread_t threads[THREADS];
    struct counted *users = (struct counted *)scratch(CONNECTIONS * sizeof(*users));
    weft_queue *clients = me.queue;
    me.queue = new_queue(OPTIONS(queue, .retain = retain));
    side_listen(any_port());
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, NULL), 0);

    for (struct counted *user = users; user < users + CONNECTIONS; user++) {
        weft_conn *conn;
        assert_ok(weft_conn_open(clients, NULL, &conn));
        send_empty(conn, EACH);
        assert_ok(weft_connect(
            conn, me.address,
            OPTIONS(connect, .data = (void *)&user, .length = sizeof(struct counted *))));
        while (next_event(clients).type != WEFT_CLOSED)
            continue;
        assert_ok(weft_conn_close(conn));
    }
    WAIT_UNTIL(freed == CONNECTIONS);

    assert_ok(weft_queue_interrupt(me.queue));
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    me.queue = clients;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(it_runs_once_for_each_event_that_is_taken),
        SOLO_TEST(events_without_a_connection_retain_nothing),
        SOLO_TEST(it_cannot_call_weft_and_comes_before_a_handler_that_can),
        SOLO_TEST(threads_free_each_user_once_and_after_its_last_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
