/* SPDX-License-Identifier: BSD-3-Clause */
/* weft_shutdown(): a close that does not block. slow_peers.c tests its lingering. */
#include <stdatomic.h>

#include "fixture.h"

static weft_queue *new_queue(const weft_queue_options *options)
{
    weft_queue *queue;
    assert_ok(weft_queue_open(me.context, options, &queue));
    return queue;
}

static void the_event_comes_after_the_work_and_the_final_events(void)
{
    if (!me.is_client) {
        assert_ok(weft_recv(me.conn, scratch(BULK), BULK, 0));
        tell("posted");
        assert_pattern(expect(WEFT_RECV, WEFT_OK).data, BULK, 1);
        expect(WEFT_CLOSED, WEFT_OK);
        return;
    }
    await("posted");
    weft_conn *unused = new_conn(NULL);
    assert_ok(weft_send(me.conn, scratch_pattern(BULK, 1), BULK, 0, WEFT_SILENT));
    assert_ok(weft_shutdown(me.queue));
    for (int i = 0; i < 2; i++) {
        weft_event closed = next_event(me.queue);
        check_event(closed, WEFT_CLOSED, closed.conn == unused ? WEFT_E_CANCELLED : WEFT_OK, HERE);
    }
    weft_event event = expect(WEFT_SHUT_DOWN, WEFT_OK);
    assert_memory_equal(&event, &(weft_event){ .type = WEFT_SHUT_DOWN }, sizeof(event));
    side_close();
}

/* Both sides call it. The client's disconnect then cannot end until it resumes the server. */
static void shut_down_with_the_peer_stopped(weft_queue *queue)
{
    weft_conn *conn = establish(OPTIONS(conn, .close_timeout_us = WEFT_FOREVER));
    if (!me.is_client) {
        await("resumed");
        assert_ok(weft_recv(conn, scratch(1), 1, 0));
        expect(WEFT_RECV, WEFT_OK);
        expect(WEFT_CLOSED, WEFT_OK);
        return;
    }
    peer_stop(me.peer);
    assert_ok(weft_send(conn, "", 1, 0, WEFT_DELIVERED | WEFT_SILENT));
    assert_ok(weft_shutdown(queue));
    expect_quiet_on(queue);
}

static void resume_peer(void)
{
    peer_resume(me.peer);
    tell("resumed");
}

static void it_does_not_block_and_its_event_wakes_an_event_loop(void)
{
    weft_queue *queue = new_queue(NULL);
    shut_down_with_the_peer_stopped(queue);
    if (!me.is_client)
        return;
    int fd = weft_queue_fd(queue);
    assert_ok(weft_queue_arm(queue));
    resume_peer();
    assert_true(is_readable_within(fd, PATIENCE_US));
    assert_status(weft_poll(me.queue, &(weft_event){ 0 }, 1), 1); /* the final event is there */
    expect_on(queue, WEFT_SHUT_DOWN, WEFT_OK);
}

static void its_queue_may_be_closed_meanwhile(void)
{
    weft_queue *queue = new_queue(NULL);
    shut_down_with_the_peer_stopped(queue);
    if (!me.is_client)
        return;
    assert_ok(weft_queue_close(queue));
    weft_queue *successor = new_queue(NULL);
    assert_ok(weft_shutdown(me.queue));
    resume_peer();
    expect(WEFT_CLOSED, WEFT_OK);
    expect(WEFT_SHUT_DOWN, WEFT_OK);
    expect_quiet_on(successor);
}

static void the_context_may_be_closed_before_the_event(void)
{
    shut_down_with_the_peer_stopped(me.queue);
    if (!me.is_client)
        return;
    resume_peer();
    side_close();
}

static void each_queue_that_asks_gets_the_event_once(void)
{
    weft_queue *second = new_queue(NULL), *bystander = new_queue(NULL);
    assert_ok(weft_shutdown(me.queue));
    assert_ok(weft_shutdown(me.queue));
    expect(WEFT_SHUT_DOWN, WEFT_OK);
    assert_ok(weft_shutdown(me.queue));
    assert_ok(weft_shutdown(second));
    expect_on(second, WEFT_SHUT_DOWN, WEFT_OK);
    expect_quiet();
    expect_quiet_on(bystander);
    assert_ok(weft_shutdown(bystander));
    assert_ok(weft_queue_close(bystander)); /* with the event in it */
}

static void nothing_new_can_start(void)
{
    weft_conn *conn = new_conn(NULL);
    if (me.is_client) {
        assert_ok(weft_connect(conn, me.address, OPTIONS(connect, .data = "hello", .length = 6)));
        expect(WEFT_CLOSED, WEFT_E_REJECTED);
        await("shut down");
        assert_ok(weft_dial(me.queue, me.address, &conn));
        expect(WEFT_CLOSED, WEFT_E_REFUSED);
        return;
    }
    weft_event request = expect(WEFT_REQUEST, WEFT_OK);
    assert_ok(weft_shutdown(me.queue));
    expect(WEFT_CLOSED, WEFT_E_CANCELLED);
    expect(WEFT_SHUT_DOWN, WEFT_OK);
    tell("shut down");
    assert_status(weft_listener_close(me.listener), WEFT_E_STALE);
    conn = new_conn(NULL);
    assert_error(weft_listen(me.queue, any_port(), NULL, &me.listener), WEFT_E_STATE, "shutdown");
    assert_error(weft_connect(conn, me.address, NULL), WEFT_E_STATE, "shutdown");
    assert_error(weft_dial(me.queue, me.address, &conn), WEFT_E_STATE, "shutdown");
    assert_error(weft_accept(request.request, conn, NULL, 0), WEFT_E_STATE, "shutdown");
    assert_string_equal(request.data, "hello");
    assert_ok(weft_reject(request.request, NULL, 0));
}

/* ---- Handlers ---- */

static weft_queue *handled;
static atomic_int latest_type, handled_count;

static void shut_down_once_connected(const weft_event *event, void *user)
{
    (void)user;
    if (event->type == WEFT_CONNECTED)
        assert_ok(weft_shutdown(handled));
    latest_type = event->type;
    handled_count++;
}

static void a_handler_may_call_it_and_gets_the_event(void)
{
    if (!me.is_client) {
        assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, new_conn(NULL), NULL, 0));
        expect(WEFT_CONNECTED, WEFT_OK);
        expect(WEFT_CLOSED, WEFT_OK);
        return;
    }
    handled = new_queue(OPTIONS(queue, .handler = shut_down_once_connected));
    assert_ok(weft_dial(handled, me.address, &me.conn));
    WAIT_UNTIL(handled_count == 3);
    assert_int_equal(latest_type, WEFT_SHUT_DOWN);
}

/* Under the lock, the event waits for its handler. */
static void a_closed_queues_handler_does_not_get_it(void)
{
    const weft_queue_options *options = OPTIONS(queue, .handler = shut_down_once_connected);
    handled = new_queue(options);
    assert_ok(weft_lock(me.context));
    assert_ok(weft_shutdown(handled));
    assert_ok(weft_queue_close(handled));
    new_queue(options); /* which may get the same memory */
    assert_ok(weft_unlock(me.context));
    expect_quiet();
    assert_int_equal(handled_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED_TEST(the_event_comes_after_the_work_and_the_final_events),
        PAIR_TEST(it_does_not_block_and_its_event_wakes_an_event_loop),
        PAIR_TEST(its_queue_may_be_closed_meanwhile),
        PAIR_TEST(the_context_may_be_closed_before_the_event),
        SOLO_TEST(each_queue_that_asks_gets_the_event_once),
        PAIR_TEST(nothing_new_can_start),
        PAIR_TEST(a_handler_may_call_it_and_gets_the_event),
        SOLO_TEST(a_closed_queues_handler_does_not_get_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
