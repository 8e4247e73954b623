/* SPDX-License-Identifier: BSD-3-Clause */
/* Promise 4: a message that finds no receive waits, and what it does and does not hold up. */
#include "fixture.h"

#include <sys/mman.h>

/* Leaves a message of the client, too large to be absorbed, waiting on me.conn. */
static void block_connection(void)
{
    if (me.is_client)
        assert_ok(weft_send(me.conn, scratch_pattern(BULK, 1), BULK, 99, WEFT_DELIVERED));
    else
        await_waiting(me.conn, 1);
    meet("blocked");
}

static void unblock_connection(void)
{
    meet("unblocking");
    if (!me.is_client)
        assert_ok(weft_recv(me.conn, scratch(BULK), BULK, 99));
    assert_pattern(expect_op(me.is_client ? WEFT_SEND : WEFT_RECV, 99, WEFT_OK).data, BULK, 1);
}

static void messages_wait_in_order_for_their_receives(void)
{
    if (me.is_client) {
        for (uint64_t i = 0; i < 3; i++)
            assert_ok(weft_send(me.conn, scratch_pattern(500, i), 500, i, 0));
        for (uint64_t i = 0; i < 3; i++)
            expect_op(WEFT_SEND, i, WEFT_OK);
        return;
    }
    await_waiting(me.conn, 3);
    expect_quiet();
    for (uint64_t i = 0; i < 3; i++) {
        assert_ok(weft_recv(me.conn, scratch(500), 500, i));
        assert_pattern(expect_op(WEFT_RECV, i, WEFT_OK).data, 500, i);
        assert_int_equal(conn_info(me.conn).waiting, on_adapter() ? 0 : 2 - i);
    }
}

static void a_waiting_message_holds_up_a_later_write(void)
{
    struct area area = share(100, ALLOW_ALL);
    if (me.is_client) {
        assert_ok(weft_send(me.conn, "x", 1, 1, 0));
        if (!on_adapter())
            expect_op(WEFT_SEND, 1, WEFT_OK); /* it has left, but is not delivered */
        assert_ok(weft_write(me.conn, scratch_pattern(100, 1), 100, area.remote, 2, 0));
        expect_quiet();
        meet("held up");
        if (on_adapter())
            expect_op(WEFT_SEND, 1, WEFT_OK);
        expect_op(WEFT_WRITE, 2, WEFT_OK);
        tell("written");
    } else {
        meet("held up");
        assert_filled(area.data, 100, 0);
        assert_ok(weft_recv(me.conn, scratch(1), 1, 0));
        expect(WEFT_RECV, WEFT_OK);
        await("written");
        assert_pattern(area.data, 100, 1);
    }
}

static void a_write_with_an_immediate_waits_for_a_receive(void)
{
    struct area area = share(100, ALLOW_ALL);
    if (me.is_client) {
        POST(me.conn, .type = WEFT_WRITE, .flags = WEFT_IMMEDIATE, .remote = area.remote,
             BUFFER(scratch_pattern(100, 1), 100));
        expect_quiet();
        tell("held up");
        expect(WEFT_WRITE, WEFT_OK);
    } else {
        await("held up");
        await_waiting(me.conn, 1);
        POST(me.conn, .type = WEFT_RECV);
        expect(WEFT_RECV, WEFT_OK);
        assert_pattern(area.data, 100, 1);
    }
}

/* The roles are swapped here: the client is the target, and its replies pass its own message. */
static void a_waiting_message_does_not_hold_up_replies(void)
{
    block_connection();
    weft_remote remote;
    if (me.is_client) {
        struct area area = area_new(BULK, ALLOW_ALL, NULL);
        pattern_fill(area.data, BULK, 2);
        assert_ok(weft_recv(me.conn, scratch(1), 1, 0));
        peer_send(me.peer, &area.remote, sizeof(area.remote));
        expect(WEFT_RECV, WEFT_OK);
    } else {
        uint8_t *copy = scratch(BULK);
        peer_receive(me.peer, &remote, sizeof(remote));
        assert_ok(weft_read(me.conn, copy, BULK, remote, 1, 0));
        assert_ok(weft_write(me.conn, "x", 1, remote, 2, WEFT_FENCE));
        POST(me.conn, .type = WEFT_FLUSH, .id = 3, .remote = remote);
        assert_ok(weft_send(me.conn, "y", 1, 4, WEFT_DELIVERED));
        expect_op(WEFT_READ, 1, WEFT_OK);
        expect_op(WEFT_WRITE, 2, WEFT_OK);
        expect_op(WEFT_FLUSH, 3, WEFT_OK);
        expect_op(WEFT_SEND, 4, WEFT_OK);
        assert_pattern(copy, BULK, 2);
    }
    unblock_connection();
}

static void a_waiting_message_does_not_hold_up_other_connections(void)
{
    block_connection();
    weft_conn *other = establish(NULL);
    exchange_messages(other);
    if (me.is_client)
        assert_ok(weft_send(other, scratch_pattern(BULK, 2), BULK, 0, 0));
    else
        assert_ok(weft_recv(other, scratch(BULK), BULK, 0));
    assert_pattern(expect(me.is_client ? WEFT_SEND : WEFT_RECV, WEFT_OK).data, BULK, 2);
    unblock_connection();
}

/* The client offers far more than any window, until it can post no more. */
static void flood_and_drain(size_t length, uint64_t count)
{
    me.conn = establish(OPTIONS(conn, .depth = SCALED(0, 150)));
    uint8_t *data = scratch_pattern(length, 1);
    size_t before = resident_bytes();
    uint64_t sent = 0;
    meet("measured");
    if (me.is_client) {
        for (uint64_t earlier = UINT64_MAX; sent != earlier && sent < count;) {
            earlier = sent;
            while (sent < count && weft_send(me.conn, data, length, 0, WEFT_SILENT) == WEFT_OK)
                sent++;
            expect_quiet();
        }
        assert_in_range(sent, 1, count - 1);
        peer_send(me.peer, &sent, sizeof(sent));
        await("drained");
        return;
    }
    peer_receive(me.peer, &sent, sizeof(sent));
    assert_in_range(conn_info(me.conn).waiting * length, 0, MIB + length);
    if (!UNDER_SANITIZER)
        assert_in_range(resident_bytes(), 0, before + 8 * MIB);
    for (uint64_t i = 0; i < sent; i++) {
        assert_ok(weft_recv(me.conn, data, length, i));
        assert_int_equal(expect_op(WEFT_RECV, i, WEFT_OK).length, length);
    }
    assert_pattern(data, length, 1);
    tell("drained");
}

static void large_messages_can_make_us_hold_only_so_much(void)
{
    flood_and_drain(SCALED(64 * KIB, 10 * KIB), 2000);
}

static void empty_messages_can_make_us_hold_only_so_much(void)
{
    flood_and_drain(0, 1000000);
}

/* How connections share an adapter is up to the device. */
static void expect_small_then_large(int type)
{
    weft_event first = expect(type, WEFT_OK);
    assert_true(first.id == 2 || on_adapter());
    expect_op(type, 3 - first.id, WEFT_OK);
}

static void a_large_transfer_does_not_starve_a_small_one(void)
{
    const size_t length = 4 * BULK;
    weft_conn *other = establish(NULL);
    if (!me.is_client) {
        assert_ok(weft_recv(me.conn, scratch(length), length, 1));
        assert_ok(weft_recv(other, scratch(1), 1, 2));
        tell("ready");
        expect_small_then_large(WEFT_RECV);
        return;
    }
    await("ready");
    peer_stop(me.peer);
    assert_ok(weft_send(me.conn, scratch(length), length, 1, 0));
    assert_ok(weft_send(other, "x", 1, 2, 0));
    peer_resume(me.peer);
    expect_small_then_large(WEFT_SEND);
}

/* The peer reads nothing meanwhile, so the pipe is full, with part of the write not yet sent. */
static void a_closed_connection_leaves_the_pipe_none_of_its_memory(void)
{
    const size_t length = 4 * BULK;
    if (on_adapter())
        skip_because("an adapter has no pipe");
    struct area area = share(length, WEFT_ALLOW_WRITE);
    weft_conn *closing = establish(NULL);
    if (me.is_client) {
        void *bytes = mmap(NULL, length, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        await("not reading");
        assert_ok(weft_write(closing, bytes, length, area.remote, 0, 0));
        expect_quiet();
        assert_ok(weft_conn_close(closing));
        assert_int_equal(munmap(bytes, length), 0);
        tell("unmapped");
    } else {
        assert_ok(weft_lock(me.context));
        tell("not reading");
        await("unmapped");
        assert_ok(weft_unlock(me.context));
        expect(WEFT_CLOSED, WEFT_E_ABORTED);
    }
    exchange_messages(me.conn);
}

static void note_served(const weft_stat *row, void *served)
{
    if (row->kind == WEFT_STAT_CONTEXT)
        *(uint64_t *)served = row->served;
}

/* The client takes no reply meanwhile, so these are all under way in one round trip. */
static void a_thousand_reads_can_be_unanswered(void)
{
    enum { READS = 1000 };
    if (on_adapter())
        skip_because("an adapter has a limit of its own");
    struct area area = share(1, WEFT_ALLOW_READ);
    uint64_t served = 0;
    if (!me.is_client) {
        WAIT_UNTIL(weft_inspect(getpid(), note_served, &served) == 1 && served >= READS);
        tell("served");
        await("ended");
        return;
    }
    weft_op reads[READS];
    const weft_buffer buffer = { scratch(1), 1, NULL };
    for (size_t i = 0; i < READS; i++)
        reads[i] = (weft_op){ WEFT_READ, 0, i, &buffer, 1, .remote = area.remote };
    assert_ok(weft_lock(me.context));
    for (size_t i = 0; i < READS; i += 100)
        assert_int_equal(weft_post(me.conn, &reads[i], 100), 100);
    await("served");
    assert_ok(weft_unlock(me.context));
    for (size_t i = 0; i < READS; i++)
        expect_op(WEFT_READ, i, WEFT_OK);
    tell("ended");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED_TEST(messages_wait_in_order_for_their_receives),
        REGION_TESTS(a_waiting_message_holds_up_a_later_write),
        REGION_TESTS(a_write_with_an_immediate_waits_for_a_receive),
        REGION_TESTS(a_waiting_message_does_not_hold_up_replies),
        CONNECTED_TEST(a_waiting_message_does_not_hold_up_other_connections),
        PAIR_TEST(large_messages_can_make_us_hold_only_so_much),
        PAIR_TEST(empty_messages_can_make_us_hold_only_so_much),
        CONNECTED_TEST(a_large_transfer_does_not_starve_a_small_one),
        CONNECTED_TEST(a_closed_connection_leaves_the_pipe_none_of_its_memory),
        CONNECTED_TEST(a_thousand_reads_can_be_unanswered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
