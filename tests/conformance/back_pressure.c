/* SPDX-License-Identifier: BSD-3-Clause */
/* What bounds the memory of a sender, and of a receiver that posts nothing. */
#include "fixture.h"

#define PIECE SCALED(64 * KIB, 16 * KIB)
#define LIMIT (8 * PIECE)
#define WIDE (256 * KIB)
#define NARROW (16 * KIB)

enum { REQUEST_COST = 128, SMALL = 1024 - REQUEST_COST };

/* ---- The sender ---- */

static int send_piece(uint64_t number)
{
    uint8_t *piece = pattern_new(PIECE, number);
    int status = weft_send(me.conn, piece, PIECE, number, WEFT_SILENT | WEFT_COPY);
    free(piece);
    return status;
}

static void receive_pieces(uint64_t count)
{
    uint8_t *piece = scratch(PIECE);
    for (uint64_t number = 0; number < count; number++) {
        assert_ok(weft_recv(me.conn, piece, PIECE, number));
        expect_op(WEFT_RECV, number, WEFT_OK);
        assert_pattern(piece, PIECE, number);
    }
}

static void a_stuck_receiver_stops_posts_at_the_limit_and_room_follows(void)
{
    enum { TOTAL = 64 };
    uint64_t sent = 0;
    me.conn = establish(OPTIONS(conn, .depth_bytes = LIMIT, .user = &sent));
    if (!me.is_client) {
        await("refused");
        receive_pieces(TOTAL);
        return;
    }
    while (send_piece(sent) == WEFT_OK)
        sent++;
    assert_status(send_piece(sent), WEFT_E_AGAIN);
    assert_in_range(sent, LIMIT / PIECE, (LIMIT + WIDE) / PIECE + 1);
    tell("refused");
    while (sent < TOTAL) {
        weft_event room = expect(WEFT_ROOM, WEFT_OK);
        assert_ptr_equal(room.conn, me.conn);
        assert_ptr_equal(room.user, &sent);
        assert_ok(send_piece(sent++));
        while (sent < TOTAL && send_piece(sent) == WEFT_OK)
            sent++;
    }
}

/* No event of their own tells of these, and the target has no reason to say that they are done. */
static void room_follows_silent_writes(void)
{
    struct area area = share(BULK, ALLOW_ALL);
    weft_conn *by_bytes = establish(OPTIONS(conn, .depth_bytes = 1));
    weft_conn *by_count = establish(OPTIONS(conn, .depth_bytes = SIZE_MAX, .depth = 4));
    const uint8_t *bytes = scratch(BULK);
    for (int i = 0; me.is_client && i < 2; i++) {
        weft_conn *conn = i ? by_count : by_bytes;
        assert_ok(weft_lock(me.context)); /* so that none ends meanwhile */
        while (weft_write(conn, bytes, BULK, area.remote, 0, WEFT_SILENT) == WEFT_OK)
            continue;
        assert_ok(weft_unlock(me.context));
        assert_ptr_equal(expect(WEFT_ROOM, WEFT_OK).conn, conn);
        assert_ok(weft_write(conn, bytes, 1, area.remote, 1, 0));
        expect_op(WEFT_WRITE, 1, WEFT_OK);
    }
    meet("written");
}

/* The bytes never stop the posts, so the last write has no reason to ask for an answer. */
static void room_follows_a_full_queue_whatever_bytes_are_left(void)
{
    struct area area = share(64, ALLOW_ALL);
    weft_conn *conn = establish(OPTIONS(conn, .depth_bytes = 100, .depth = 4));
    uint8_t *bytes = scratch(128);
    if (me.is_client) {
        assert_ok(weft_lock(me.context));
        for (size_t i = 0; i < 3; i++)
            assert_ok(weft_read(conn, bytes + 8 * i, 8, area.remote, 0, WEFT_SILENT));
        assert_ok(weft_write(conn, bytes + 64, 64, area.remote, 0, WEFT_SILENT | WEFT_FENCE));
        assert_status(weft_send(conn, "", 1, 0, 0), WEFT_E_AGAIN);
        assert_ok(weft_unlock(me.context));
        expect(WEFT_ROOM, WEFT_OK);
    }
    meet("had room");
}

static void the_final_event_stands_in_for_room(void)
{
    me.conn = establish(OPTIONS(conn, .depth_bytes = 1));
    if (!me.is_client) {
        await("refused");
        assert_ok(weft_conn_close(me.conn));
        return;
    }
    assert_ok(weft_send(me.conn, scratch(BULK), BULK, 1, 0));
    assert_status(weft_send(me.conn, "x", 1, 2, 0), WEFT_E_AGAIN);
    tell("refused");
    assert_int_equal(next_event(me.queue).id, 1);
    assert_int_equal(next_event(me.queue).type, WEFT_CLOSED);
}

/* ---- The receiver ---- */

static void begin_with_budget(size_t wide_windows)
{
    if (on_adapter())
        skip_because("an adapter keeps a message at its sender until it has a receive");
    side_split(false);
    side_open(&(weft_options){ sizeof(weft_options), .waiting_bytes = wide_windows * WIDE + 1 });
    side_listen(any_port());
}

static void send_small(weft_conn *conn, uint64_t count)
{
    uint8_t message[SMALL];
    for (uint64_t i = 0; me.is_client && i < count; i++) {
        pattern_fill(message, SMALL, i);
        assert_ok(weft_send(conn, message, SMALL, 0, WEFT_SILENT | WEFT_COPY));
    }
}

static void receive_small(weft_conn *conn, uint64_t count)
{
    uint8_t message[SMALL];
    for (uint64_t i = 0; !me.is_client && i < count; i++) {
        assert_ok(weft_recv(conn, message, SMALL, i));
        expect_op(WEFT_RECV, i, WEFT_OK);
        assert_pattern(message, SMALL, i);
    }
}

static uint64_t count_waiting(weft_conn **conns, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += conn_info(conns[i]).waiting;
    return sum;
}

static void all_connections_together_hold_only_the_budget_and_their_floors(void)
{
    enum { CONNS = 20, WIDE_ONES = 4, EACH = 300 };
    const uint64_t most = (WIDE_ONES * WIDE + (CONNS - WIDE_ONES) * NARROW) / KIB;
    weft_conn *conns[CONNS];
    begin_with_budget(WIDE_ONES);
    for (size_t i = 0; i < CONNS; i++)
        conns[i] = establish(NULL);
    for (size_t i = 0; i < CONNS; i++)
        send_small(conns[i], EACH);
    if (!me.is_client) {
        WAIT_UNTIL(count_waiting(conns, CONNS) >= most);
        expect_quiet();
        assert_int_equal(count_waiting(conns, CONNS), most);
    }
    for (size_t i = CONNS; i-- > 0;)
        receive_small(conns[i], EACH);
    side_finish();
}

static void a_stalled_connection_gets_the_window_of_an_idle_one(void)
{
    const uint64_t wide = WIDE / KIB, narrow = NARROW / KIB;
    begin_with_budget(1);
    weft_conn *idle = establish(NULL), *busy = establish(NULL);
    send_small(idle, wide); /* so that it does not look idle at first */
    receive_small(idle, wide);
    meet("used");
    send_small(busy, wide);
    WAIT_UNTIL(me.is_client || conn_info(busy).waiting == wide);
    meet("moved");
    send_small(idle, wide);
    if (!me.is_client) {
        WAIT_UNTIL(conn_info(idle).waiting >= narrow);
        expect_quiet();
        assert_int_equal(conn_info(idle).waiting, narrow);
    }
    receive_small(idle, wide);
    receive_small(busy, wide);
    side_finish();
}

static void the_memory_of_waiting_messages_goes_back(void)
{
    enum { CONNS = 64, EACH = 250 };
    weft_conn *conns[CONNS];
    if (UNDER_SANITIZER)
        skip_because("a sanitizer's allocator keeps what is freed");
    begin_with_budget(CONNS);
    for (size_t i = 0; i < CONNS; i++)
        conns[i] = establish(NULL);
    size_t before = resident_bytes();
    meet("measured");
    for (size_t i = 0; i < CONNS; i++)
        send_small(conns[i], EACH);
    if (!me.is_client) {
        WAIT_UNTIL(count_waiting(conns, CONNS) == (uint64_t)CONNS * EACH);
        assert_true(resident_bytes() > before + 12 * MIB);
        new_conn(NULL); /* it lies above them in the heap, so that free() alone returns nothing */
    }
    me.conn = establish(NULL);
    for (size_t i = 0; i < CONNS; i++)
        receive_small(conns[i], EACH);
    WAIT_UNTIL(me.is_client || resident_bytes() < before + 8 * MIB);
    side_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(a_stuck_receiver_stops_posts_at_the_limit_and_room_follows),
        CONNECTED_TEST(room_follows_silent_writes),
        CONNECTED_TEST(room_follows_a_full_queue_whatever_bytes_are_left),
        PAIR_TEST(the_final_event_stands_in_for_room),
        ISOLATED_TEST(all_connections_together_hold_only_the_budget_and_their_floors),
        ISOLATED_TEST(a_stalled_connection_gets_the_window_of_an_idle_one),
        ISOLATED_TEST(the_memory_of_waiting_messages_goes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
