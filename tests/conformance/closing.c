/* SPDX-License-Identifier: BSD-3-Clause */
/* Promise 5: closing a connection or a context loses nothing, or says that it did. */
#include "fixture.h"

/* A close that only its timeout could end would outlast the test's patience. */
#define PATIENT OPTIONS(conn, .close_timeout_us = 3 * PATIENCE_US)
#define IMPATIENT OPTIONS(conn, .close_timeout_us = SECOND / 20)

static void a_disconnect_follows_everything_posted(void)
{
    enum { LENGTH = 30000 };
    const uint64_t count = SCALED(100, 10);
    me.conn = establish(PATIENT);
    struct area area = share(BULK, ALLOW_ALL);
    if (me.is_client) {
        uint8_t *copy = scratch(BULK);
        for (uint64_t i = 0; i < count; i++)
            assert_ok(weft_send(me.conn, scratch_pattern(LENGTH, i), LENGTH, i, WEFT_SILENT));
        assert_ok(weft_write(me.conn, scratch_pattern(BULK, 1), BULK, area.remote, 0, WEFT_SILENT));
        assert_ok(weft_read(me.conn, copy, BULK, area.remote, 0, 0));
        assert_ok(weft_disconnect(me.conn));
        assert_int_equal(conn_info(me.conn).state, WEFT_STATE_CLOSING);
        assert_error(weft_send(me.conn, "x", 1, 0, 0), WEFT_E_CLOSED, "clos");
        tell("disconnected");
        expect(WEFT_READ, WEFT_OK);
        expect(WEFT_CLOSED, WEFT_OK);
        assert_pattern(copy, BULK, 1);
        return;
    }
    await("disconnected");
    for (uint64_t i = 0; i < count; i++) {
        assert_ok(weft_recv(me.conn, scratch(LENGTH), LENGTH, i));
        assert_pattern(expect_op(WEFT_RECV, i, WEFT_OK).data, LENGTH, i);
    }
    expect(WEFT_CLOSED, WEFT_OK);
    assert_pattern(area.data, BULK, 1);
}

static void a_disconnect_follows_what_the_peer_posted(void)
{
    me.conn = establish(PATIENT);
    struct area area = share(BULK, ALLOW_ALL);
    int status;
    if (me.is_client) {
        peer_stop(me.peer);
        assert_ok(weft_write(me.conn, scratch_pattern(BULK, 1), BULK, area.remote, 0, 0));
        tell("posted");
        peer_resume(me.peer);
        weft_event event = next_event(me.queue);
        /* An adapter's disconnect waits for its own side only. */
        status = on_adapter() && event.status != WEFT_OK ? WEFT_E_ABORTED : WEFT_OK;
        check_event(event, WEFT_WRITE, status, HERE);
        expect(WEFT_CLOSED, status);
        peer_send(me.peer, &status, sizeof(status));
        return;
    }
    await("posted");
    assert_ok(weft_disconnect(me.conn));
    expect(WEFT_CLOSED, WEFT_OK);
    peer_receive(me.peer, &status, sizeof(status));
    if (status == WEFT_OK)
        assert_pattern(area.data, BULK, 1);
}

static void the_final_event_waits_behind_a_waiting_message(void)
{
    weft_conn *conn = establish(PATIENT);
    if (me.is_client) {
        assert_ok(weft_send(conn, "last", 5, 0, WEFT_SILENT));
        assert_ok(weft_disconnect(conn));
        tell("disconnected");
    } else {
        await("disconnected");
        expect_quiet();
        assert_ok(weft_recv(conn, scratch(5), 5, 0));
        assert_string_equal(expect(WEFT_RECV, WEFT_OK).data, "last");
    }
    expect(WEFT_CLOSED, WEFT_OK);
}

static void disconnects_that_cross_give_one_final_event_each(void)
{
    for (int round = 0; round < SCALED(50, 10); round++) {
        weft_conn *conn = establish(PATIENT);
        assert_ok(weft_disconnect(conn));
        assert_ok(weft_disconnect(conn));
        assert_ptr_equal(expect(WEFT_CLOSED, WEFT_OK).conn, conn);
        assert_ok(weft_disconnect(conn));
    }
    expect_quiet();
}

static void only_the_local_disconnect_cancels_receives(void)
{
    for (uint64_t i = 0; i < 2; i++)
        assert_ok(weft_recv(me.conn, scratch(1), 1, i));
    meet("posted");
    if (!me.is_client) {
        expect(WEFT_CLOSED, WEFT_OK);
        assert_ok(weft_recv(me.conn, scratch(1), 1, 2));
        expect_quiet();
    }
    assert_ok(weft_disconnect(me.conn));
    expect_op(WEFT_RECV, 0, WEFT_E_CANCELLED);
    expect_op(WEFT_RECV, 1, WEFT_E_CANCELLED);
    if (me.is_client)
        expect(WEFT_CLOSED, WEFT_OK);
    else
        expect_op(WEFT_RECV, 2, WEFT_E_CANCELLED);
    assert_status(weft_recv(me.conn, scratch(1), 1, 3), WEFT_E_CLOSED);
}

static void stall_a_disconnect(const weft_conn_options *options, int64_t timeout_us)
{
    weft_conn *conn = establish(options);
    if (me.is_client) {
        assert_ok(weft_send(conn, "a", 1, 1, WEFT_DELIVERED));
        assert_ok(weft_send(conn, "b", 1, 2, WEFT_DELIVERED | WEFT_SILENT));
        int64_t began = now_us();
        assert_ok(weft_disconnect(conn));
        expect_op(WEFT_SEND, 1, WEFT_E_ABORTED);
        expect_op(WEFT_SEND, 2, WEFT_E_CANCELLED);
        assert_true(now_us() - began >= timeout_us);
    }
    expect(WEFT_CLOSED, lost_as(WEFT_E_ABORTED, me.is_client));
    assert_string_not_equal(conn_info(conn).reason, "");
}

static void a_stalled_disconnect_aborts_and_says_so(void)
{
    stall_a_disconnect(IMPATIENT, SECOND / 20);
    stall_a_disconnect(NULL, SECOND);
}

static void a_disconnect_from_a_stopped_peer_aborts(void)
{
    weft_conn *conn = establish(IMPATIENT);
    if (me.is_client) {
        peer_stop(me.peer);
        assert_ok(weft_send(conn, scratch(BULK), BULK, 0, 0));
        assert_ok(weft_disconnect(conn));
        expect(WEFT_SEND, WEFT_E_ABORTED);
    }
    expect(WEFT_CLOSED, lost_as(WEFT_E_ABORTED, me.is_client));
    if (me.is_client)
        peer_resume(me.peer);
    exchange_messages(me.conn);
}

static void a_slow_disconnect_goes_on_while_there_is_progress(void)
{
    enum { COUNT = 30 };
    const int64_t timeout_us = SCALED(SECOND, 3 * SECOND);
    weft_conn *conn = establish(OPTIONS(conn, .close_timeout_us = timeout_us));
    if (me.is_client) {
        /* An adapter shows no progress of silent operations. */
        for (int i = 0; i < COUNT; i++)
            assert_ok(weft_send(conn, "x", 1, 0, on_adapter() ? 0 : WEFT_SILENT));
        assert_ok(weft_disconnect(conn));
        for (int i = 0; on_adapter() && i < COUNT; i++)
            expect(WEFT_SEND, WEFT_OK);
    } else {
        for (int i = 0; i < COUNT; i++) {
            sleep_us(timeout_us * 3 / 2 / COUNT);
            assert_ok(weft_recv(conn, scratch(1), 1, 0));
            expect(WEFT_RECV, WEFT_OK);
        }
    }
    expect(WEFT_CLOSED, WEFT_OK);
}

static void a_disconnect_does_not_wait_for_its_own_receives(void)
{
    weft_conn *conn = establish(PATIENT);
    if (me.is_client) {
        assert_ok(weft_send(conn, "x", 1, 0, WEFT_DELIVERED));
        tell("sent");
        assert_int_not_equal(next_event(me.queue).status, WEFT_OK);
        expect(WEFT_CLOSED, WEFT_E_ABORTED);
    } else {
        await("sent");
        await_waiting(conn, 1);
        assert_ok(weft_disconnect(conn));
        expect(WEFT_CLOSED, WEFT_OK); /* none of this side's work was left undone */
    }
}

static void what_has_left_survives_the_freeing_of_its_connection(void)
{
    if (me.is_client) {
        assert_ok(weft_send(me.conn, "last", 5, 0, 0));
        expect(WEFT_SEND, WEFT_OK);
        assert_ok(weft_conn_close(me.conn));
        tell("freed");
    } else {
        if (!on_adapter()) { /* where the send cannot end without its receive */
            await("freed");
            expect_quiet();
        }
        assert_ok(weft_recv(me.conn, scratch(5), 5, 0));
        if (on_adapter())
            await("freed");
        assert_string_equal(expect(WEFT_RECV, WEFT_OK).data, "last");
        expect(WEFT_CLOSED, WEFT_OK);
    }
}

/* Each kind of answer has another header, and none may count as the acknowledgement that it lacks.
 */
static void a_peer_that_answers_and_frees_has_received_everything(void)
{
    const weft_buffer parts[] = { { scratch(20 * KIB), 20 * KIB }, { scratch(1), 1 } };
    const weft_op answers[] = { { .type = WEFT_SEND, .flags = WEFT_IMMEDIATE },
                                { .type = WEFT_SEND, .buffers = parts, .count = 2 },
                                { .type = WEFT_SEND, BUFFER(scratch(100 * KIB), 100 * KIB) } };
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        weft_conn *conn = establish(NULL);
        assert_ok(weft_recv(conn, scratch(100 * KIB), 100 * KIB, 0));
        if (me.is_client)
            POST(conn, .type = WEFT_SEND, .flags = WEFT_SILENT);
        expect(WEFT_RECV, WEFT_OK);
        if (!me.is_client) {
            assert_status(weft_post(conn, &answers[i], 1), 1);
            expect(WEFT_SEND, WEFT_OK);
        } else {
            expect(WEFT_CLOSED, WEFT_OK);
        }
        assert_ok(weft_conn_close(conn));
    }
}

static void freeing_with_work_undone_tells_the_peer(void)
{
    weft_conn *conn = establish(NULL);
    if (me.is_client) {
        uint8_t *data = pattern_new(BULK, 1);
        assert_ok(weft_send(conn, data, BULK, 0, 0));
        assert_ok(weft_conn_close(conn));
        free(data);
    } else {
        expect(WEFT_CLOSED, lost_as(WEFT_E_ABORTED, false));
    }
    exchange_messages(me.conn);
}

static void a_freed_connection_has_no_events_and_touches_no_buffer(void)
{
    weft_conn *conn = establish(NULL);
    if (me.is_client) {
        assert_ok(weft_send(conn, "a", 1, 0, WEFT_DELIVERED));
        expect(WEFT_SEND, WEFT_OK);
        assert_ok(weft_lock(me.context)); /* so as to send before hearing of the close */
        tell("delivered");
        peer_await(me.peer, "freed");
        assert_ok(weft_send(conn, "b", 1, 0, WEFT_DELIVERED));
        assert_ok(weft_unlock(me.context));
        assert_int_not_equal(next_event(me.queue).status, WEFT_OK);
        assert_int_equal(next_event(me.queue).type, WEFT_CLOSED);
        exchange_messages(me.conn);
        return;
    }
    uint8_t *room = scratch(2);
    assert_ok(weft_recv(conn, room, 1, 1));
    assert_ok(weft_recv(conn, room + 1, 1, 2));
    await("delivered");
    WAIT_UNTIL(conn_info(conn).received == 1);
    assert_ok(weft_conn_close(conn));
    tell("freed");
    exchange_messages(me.conn);
    assert_memory_equal(room, "a", 2);
}

static void a_connection_can_be_freed_in_any_state(void)
{
    int fd = bind_own_port(me.address);
    weft_conn *fresh = new_conn(NULL);
    weft_conn *connecting;
    weft_conn *closed;
    assert_ok(weft_send(fresh, "x", 1, 0, 0));
    assert_ok(weft_conn_close(fresh));
    assert_ok(weft_dial(me.queue, me.address, &connecting));
    assert_ok(weft_conn_close(connecting));
    assert_ok(weft_dial(me.queue, me.address, &closed));
    WAIT_UNTIL(conn_info(closed).state == WEFT_STATE_CLOSED);
    assert_ok(weft_conn_close(closed));
    expect_quiet();
    close(fd);
}

static void closing_a_context_finishes_its_work(void)
{
    weft_conn *conn = establish(PATIENT);
    if (me.is_client) {
        assert_ok(weft_send(conn, scratch_pattern(BULK, 1), BULK, 0, 0));
        tell("closing");
        side_close();
    } else {
        await("closing");
        assert_ok(weft_recv(conn, scratch(BULK), BULK, 0));
        assert_pattern(expect(WEFT_RECV, WEFT_OK).data, BULK, 1);
        expect(WEFT_CLOSED, WEFT_OK);
    }
}

static void closing_a_context_gives_up_as_a_disconnect_would(void)
{
    weft_conn *conn = establish(IMPATIENT);
    if (me.is_client) {
        assert_ok(weft_send(conn, scratch(BULK), BULK, 0, 0));
        side_close();
    } else {
        expect(WEFT_CLOSED, lost_as(WEFT_E_ABORTED, false));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(a_disconnect_follows_everything_posted),
        PAIR_TEST(a_disconnect_follows_what_the_peer_posted),
        PAIR_TEST(the_final_event_waits_behind_a_waiting_message),
        PAIR_TEST(disconnects_that_cross_give_one_final_event_each),
        CONNECTED_TEST(only_the_local_disconnect_cancels_receives),
        PAIR_TEST(a_stalled_disconnect_aborts_and_says_so),
        CONNECTED_TEST(a_disconnect_from_a_stopped_peer_aborts),
        PAIR_TEST(a_slow_disconnect_goes_on_while_there_is_progress),
        PAIR_TEST(a_disconnect_does_not_wait_for_its_own_receives),
        CONNECTED_TEST(what_has_left_survives_the_freeing_of_its_connection),
        PAIR_TEST(a_peer_that_answers_and_frees_has_received_everything),
        CONNECTED_TEST(freeing_with_work_undone_tells_the_peer),
        CONNECTED_TEST(a_freed_connection_has_no_events_and_touches_no_buffer),
        SOLO_TEST(a_connection_can_be_freed_in_any_state),
        PAIR_TEST(closing_a_context_finishes_its_work),
        PAIR_TEST(closing_a_context_gives_up_as_a_disconnect_would),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
