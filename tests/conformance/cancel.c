/* SPDX-License-Identifier: BSD-3-Clause */
/* Cancelling a receive. */
#include "fixture.h"

static void a_cancelled_receive_ends_at_once_and_takes_no_message(void)
{
    char buffers[4][2] = { "" };
    if (me.is_client) {
        await("cancelled");
        assert_ok(weft_send(me.conn, "a", 2, 0, WEFT_SILENT));
        assert_ok(weft_send(me.conn, "b", 2, 0, WEFT_SILENT));
        return;
    }
    for (uint64_t id = 0; id < 4; id++)
        assert_ok(weft_recv(me.conn, buffers[id], 2, id));
    static const uint64_t middle_last_first[] = { 1, 3, 0 };
    for (size_t i = 0; i < COUNT_OF(middle_last_first); i++) {
        assert_ok(weft_cancel(me.conn, middle_last_first[i]));
        assert_int_equal(expect_op(WEFT_RECV, middle_last_first[i], WEFT_E_CANCELLED).length, 0);
    }
    assert_ok(weft_recv(me.conn, buffers[3], 2, 4));
    tell("cancelled");
    assert_string_equal(expect_op(WEFT_RECV, 2, WEFT_OK).data, "a");
    assert_string_equal(expect_op(WEFT_RECV, 4, WEFT_OK).data, "b");
    assert_filled(buffers, 4, 0);
}

static void a_cancel_that_comes_too_late_says_so_and_loses_nothing(void)
{
    char buffer[2] = "";
    if (me.is_client) {
        assert_ok(weft_send(me.conn, "a", 2, 0, WEFT_SILENT));
    } else {
        assert_error(weft_cancel(me.conn, 7), WEFT_E_TOO_LATE, "id 7");
        assert_ok(weft_recv(me.conn, buffer, 2, 7));
        WAIT_UNTIL(weft_poll(me.queue, NULL, 0) == 0 && conn_info(me.conn).received == 1);
        assert_status(weft_cancel(me.conn, 7), WEFT_E_TOO_LATE);
        assert_string_equal(expect_op(WEFT_RECV, 7, WEFT_OK).data, "a");
    }
    exchange_messages(me.conn);
}

static void a_cancel_needs_a_connection_with_receives_of_its_own(void)
{
    weft_pool *pool;
    assert_ok(weft_pool_open(me.context, NULL, &pool));
    assert_error(weft_cancel(new_conn(OPTIONS(conn, .pool = pool)), 1), WEFT_E_STATE, "pool");
    assert_status(weft_cancel(NULL, 1), WEFT_E_NULL);
    weft_conn *conn = new_conn(NULL);
    assert_ok(weft_recv(conn, NULL, 0, 1));
    assert_ok(weft_cancel(conn, 1));
    expect_op(WEFT_RECV, 1, WEFT_E_CANCELLED);
    assert_ok(weft_conn_close(conn));
    assert_status(weft_cancel(conn, 1), WEFT_E_STALE);
}

/* A long message makes the receiver send credit, which tells of the receive that is posted behind.
 */
static void promise_a_receive(uint8_t *buffer)
{
    if (me.is_client) {
        await("posted");
        assert_ok(weft_send(me.conn, scratch(MIB), MIB, 1, WEFT_DELIVERED));
        expect_op(WEFT_SEND, 1, WEFT_OK);
    } else {
        assert_ok(weft_recv(me.conn, buffer, MIB, 1));
        assert_ok(weft_recv(me.conn, buffer, BULK, 2));
        tell("posted");
        expect_op(WEFT_RECV, 1, WEFT_OK);
    }
    meet("promised");
}

/* The sender needs no credit for it, and has sent more than a window when it hears of the cancel.
 */
static void a_message_that_was_sure_of_the_receive_waits_for_the_next(void)
{
    uint8_t *buffer = scratch(BULK);
    promise_a_receive(buffer);
    if (me.is_client) {
        await("not reading");
        assert_ok(weft_send(me.conn, scratch_pattern(BULK, 2), BULK, 2, 0));
        tell("sent");
        expect_op(WEFT_SEND, 2, WEFT_OK);
    } else {
        assert_ok(weft_lock(me.context));
        tell("not reading");
        await("sent");
        assert_ok(weft_cancel(me.conn, 2));
        assert_ok(weft_unlock(me.context));
        expect_op(WEFT_RECV, 2, WEFT_E_CANCELLED);
        await_waiting(me.conn, 1);
        expect_quiet();
        assert_ok(weft_recv(me.conn, buffer, BULK, 3));
        assert_pattern(expect_op(WEFT_RECV, 3, WEFT_OK).data, BULK, 2);
    }
    exchange_messages(me.conn);
}

static void the_sender_hears_that_a_receive_is_gone(void)
{
    uint8_t *buffer = scratch(BULK);
    promise_a_receive(buffer);
    if (me.is_client) {
        assert_ok(weft_recv(me.conn, buffer, 1, 0));
        expect(WEFT_RECV, WEFT_OK);
        assert_ok(weft_send(me.conn, buffer, MIB, 2, 0));
        await("waiting");
        expect_quiet();
        tell("held back");
        expect_op(WEFT_SEND, 2, WEFT_OK);
    } else {
        assert_ok(weft_cancel(me.conn, 2));
        expect_op(WEFT_RECV, 2, WEFT_E_CANCELLED);
        assert_ok(weft_send(me.conn, "", 1, 0, WEFT_SILENT));
        await_waiting(me.conn, 1);
        tell("waiting");
        await("held back");
        assert_ok(weft_recv(me.conn, buffer, MIB, 3));
        expect_op(WEFT_RECV, 3, WEFT_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED_TEST(a_cancelled_receive_ends_at_once_and_takes_no_message),
        CONNECTED_TEST(a_cancel_that_comes_too_late_says_so_and_loses_nothing),
        SOLO_TEST(a_cancel_needs_a_connection_with_receives_of_its_own),
        CONNECTED_TEST(a_message_that_was_sure_of_the_receive_waits_for_the_next),
        CONNECTED_TEST(the_sender_hears_that_a_receive_is_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
