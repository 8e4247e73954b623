/* SPDX-License-Identifier: BSD-3-Clause */
/* Receive pools, with the caller's buffers and with lent ones. */
#include "fixture.h"

static weft_pool *new_pool(const weft_pool_options *options)
{
    weft_pool *pool;
    assert_ok(weft_pool_open(me.context, options, &pool));
    return pool;
}

/* Only the server's end uses the pool. */
static weft_conn *establish_with(weft_pool *pool)
{
    return establish(OPTIONS(conn, .pool = me.is_client ? NULL : pool));
}

static void post_to_pool(weft_pool *pool, size_t length, uint64_t id)
{
    weft_op op = { .type = WEFT_RECV, .id = id, BUFFER(scratch(length), length) };
    assert_status(weft_pool_post(pool, &op, 1), 1);
}

static void send_pattern(weft_conn *conn, size_t length, uint64_t seed)
{
    assert_ok(weft_send(conn, scratch_pattern(length, seed), length, 0, WEFT_SILENT));
}

static void a_pooled_receive_ends_on_the_queue_of_its_connection(void)
{
    weft_pool *pool = new_pool(NULL);
    weft_queue *queues[2] = { me.queue };
    weft_conn *conns[2];
    assert_ok(weft_queue_open(me.context, NULL, &queues[1]));
    for (size_t i = 0; i < 2; i++)
        conns[i] = establish_on(queues[i], OPTIONS(conn, .pool = pool, .user = &conns[i]));
    for (uint64_t i = 0; i < 6; i++)
        post_to_pool(pool, 100, i);

    for (uint64_t i = 0; i < 6; i++) {
        send_pattern(conns[i % 2], 100, i);
        weft_event event = expect_on(queues[i % 2], WEFT_RECV, WEFT_OK);
        assert_ptr_equal(event.conn, conns[i % 2]);
        assert_ptr_equal(event.user, &conns[i % 2]);
        assert_int_equal(event.id, i);
        assert_pattern(event.data, 100, i);
        meet("received");
    }
}

static void messages_wait_for_an_empty_pool_and_all_get_their_turn(void)
{
    enum { CONNS = 5 };
    const size_t each = SCALED(20, 4);
    const size_t length = SCALED(100000, 100);
    weft_pool *pool = new_pool(NULL);
    uint64_t next[CONNS];
    for (size_t c = 0; c < CONNS; c++) {
        next[c] = c * each;
        weft_conn *conn = establish(OPTIONS(conn, .pool = pool, .user = &next[c]));
        for (size_t i = 0; me.is_client && i < each; i++)
            send_pattern(conn, length, next[c]++);
    }
    if (me.is_client)
        return;
    expect_quiet();
    for (uint64_t i = 0; i < CONNS * each; i++) {
        post_to_pool(pool, length, i);
        weft_event event = expect_op(WEFT_RECV, i, WEFT_OK);
        assert_pattern(event.data, length, (*(uint64_t *)event.user)++);
    }
}

static void a_pools_receives_are_never_cancelled(void)
{
    weft_pool *pool = new_pool(NULL);
    weft_conn *closed = establish_with(pool);
    weft_conn *failed = establish_with(pool);
    weft_conn *kept = establish_with(pool);
    post_to_pool(pool, 100, 1);
    meet("posted");
    assert_ok(weft_disconnect(closed));
    expect(WEFT_CLOSED, WEFT_OK);
    meet("closed");
    if (me.is_client) {
        assert_ok(weft_write(failed, "x", 1, (weft_remote){ .key = 1 }, 0, 0));
        expect(WEFT_WRITE, refused_as(WEFT_E_NO_REGION));
    }
    expect(WEFT_CLOSED, refused_as(WEFT_E_NO_REGION));
    meet("failed");
    if (me.is_client)
        send_pattern(kept, 100, 1);
    else
        assert_pattern(expect_op(WEFT_RECV, 1, WEFT_OK).data, 100, 1);
}

static void take_back_from_a_freed_connection(weft_pool *pool)
{
    weft_conn *freed = establish_with(pool);
    weft_conn *kept = establish_with(pool);
    if (me.is_client) {
        assert_ok(weft_send(freed, "lost", 5, 0, WEFT_DELIVERED));
        expect(WEFT_SEND, WEFT_OK);
        tell("delivered");
        expect(WEFT_CLOSED, WEFT_OK);
        assert_ok(weft_send(kept, "kept", 5, 0, WEFT_SILENT));
    } else {
        await("delivered");
        assert_ok(weft_conn_close(freed));
        assert_string_equal(expect(WEFT_RECV, WEFT_OK).data, "kept");
    }
    meet("taken back");
}

static void a_pool_gets_back_the_buffers_of_dropped_events(void)
{
    weft_pool *pool = new_pool(NULL);
    post_to_pool(pool, 5, 1);
    take_back_from_a_freed_connection(pool);
    take_back_from_a_freed_connection(new_pool(OPTIONS(pool, .lend_size = 5, .lend_count = 1)));
}

static void a_pool_gets_back_a_buffer_that_a_dead_peer_half_filled(void)
{
    const size_t length = 16 * MIB;
    weft_pool *pool = new_pool(NULL);
    weft_conn *conn = establish_with(pool);
    uint8_t *data = me.is_client ? scratch_pattern(length, 1) : scratch(length);
    if (me.is_client) {
        /* Under the lock, no more than the first window of it leaves. */
        assert_ok(weft_lock(me.context));
        assert_ok(weft_send(conn, data, length, 0, 0));
        assert_status(weft_poll(me.queue, NULL, 0), 0);
        tell("sent in part");
        await_death();
    }
    await("sent in part");
    weft_op receive = { .type = WEFT_RECV, BUFFER(data, length) };
    assert_status(weft_pool_post(pool, &receive, 1), 1);
    WAIT_UNTIL(peek_byte(data) != 0);
    kill_peer();
    weft_event event = next_event(me.queue);
    if (on_adapter() && event.type == WEFT_RECV) { /* it sent on, and was quicker than the kill */
        assert_status(weft_pool_post(pool, &receive, 1), 1);
        event = next_event(me.queue);
    }
    check_event(event, WEFT_CLOSED, lost_as(WEFT_E_PEER_DIED, false), HERE);

    weft_queue *other;
    assert_ok(weft_queue_open(me.context, NULL, &other));
    assert_ok(weft_dial(other, me.address, &conn));
    assert_ok(weft_send(conn, "again", 6, 0, 0));
    conn = new_conn(OPTIONS(conn, .pool = pool));
    assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, conn, NULL, 0));
    expect(WEFT_CONNECTED, WEFT_OK);
    assert_ptr_equal(expect(WEFT_RECV, WEFT_OK).data, data);
    assert_string_equal((char *)data, "again");
}

static void lent_buffers_are_aligned_and_end_in_a_zero(void)
{
    static const size_t lengths[] = { 128, 127, 1, 0, 128 };
    weft_pool *pool = new_pool(OPTIONS(pool, .lend_size = 128, .lend_count = 1));
    weft_conn *conn = establish_with(pool);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        if (me.is_client) {
            send_pattern(conn, lengths[i], i);
            continue;
        }
        weft_event event = expect(WEFT_RECV, WEFT_OK);
        assert_int_equal(event.length, lengths[i]);
        assert_int_equal((uintptr_t)event.data % 64, 0);
        assert_pattern(event.data, lengths[i], i);
        assert_int_equal(((uint8_t *)event.data)[lengths[i]], 0);
        assert_ok(weft_pool_release(pool, event.data));
    }
}

static void lend_all(size_t lend_count, size_t count)
{
    weft_pool *pool = new_pool(OPTIONS(pool, .lend_size = 16, .lend_count = lend_count));
    weft_conn *conn = establish(OPTIONS(conn, .pool = pool, .depth = 2000));
    if (me.is_client) {
        for (size_t i = 0; i < count + 2; i++)
            send_pattern(conn, 16, i);
        return;
    }
    void **lent = (void **)scratch(count * sizeof(*lent));
    for (size_t i = 0; i < count; i++)
        lent[i] = expect(WEFT_RECV, WEFT_OK).data;
    for (size_t i = 0; i < count; i++)
        assert_pattern(lent[i], 16, i);
    for (size_t i = 0; i < 2; i++) {
        expect_quiet();
        assert_ok(weft_pool_release(pool, lent[1 - i]));
        assert_pattern(expect(WEFT_RECV, WEFT_OK).data, 16, count + i);
    }
}

static void messages_wait_while_all_buffers_are_lent(void)
{
    lend_all(3, 3);
    lend_all(0, 1024);
}

static void a_failed_receive_lends_its_buffer_too(void)
{
    weft_pool *pool = new_pool(OPTIONS(pool, .lend_size = 16));
    weft_conn *conn = establish_with(pool);
    if (me.is_client) {
        assert_ok(weft_send(conn, scratch(17), 17, 0, WEFT_DELIVERED));
        expect(WEFT_SEND, WEFT_E_TOO_LONG);
    } else {
        weft_event event = expect(WEFT_RECV, WEFT_E_TOO_LONG);
        assert_int_equal(event.length, on_adapter() ? 0 : 17);
        assert_ok(weft_pool_release(pool, event.data));
    }
    expect(WEFT_CLOSED, WEFT_E_TOO_LONG);
}

static void only_a_lent_buffer_can_be_released(void)
{
    weft_pool *pool = new_pool(OPTIONS(pool, .lend_size = 16));
    weft_conn *conn = establish_with(pool);
    if (me.is_client) {
        send_pattern(conn, 16, 1);
        return;
    }
    uint8_t *lent = expect(WEFT_RECV, WEFT_OK).data;
    assert_status(weft_pool_release(pool, lent + 1), WEFT_E_INVALID);
    assert_status(weft_pool_release(pool, scratch(16)), WEFT_E_INVALID);
    assert_ok(weft_pool_release(pool, lent));
    assert_status(weft_pool_release(pool, lent), WEFT_E_INVALID);
}

static void receives_are_posted_in_one_place_only(void)
{
    weft_pool *pool = new_pool(NULL);
    weft_conn *conn = new_conn(OPTIONS(conn, .pool = pool));
    struct area local = area_new(10, 0, NULL);
    weft_op ops[] = { { .type = WEFT_RECV },
                      { .type = WEFT_SEND },
                      { .type = WEFT_RECV, BUFFER(local.data, 11, local.region) } };
    assert_error(weft_post(conn, ops, 1), WEFT_E_STATE, "pool");
    assert_status(weft_pool_post(new_pool(OPTIONS(pool, .lend_size = 1)), ops, 1), WEFT_E_STATE);
    assert_status(weft_pool_post(pool, ops, 2), 1);
    assert_status(weft_pool_post(pool, ops + 1, 1), WEFT_E_INVALID);
    assert_status(weft_pool_post(pool, ops + 2, 1), WEFT_E_RANGE);

    assert_status(weft_pool_close(pool), WEFT_E_BUSY);
    assert_ok(weft_conn_close(conn));
    assert_ok(weft_pool_close(pool));
    expect_quiet();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(a_pooled_receive_ends_on_the_queue_of_its_connection),
        PAIR_TEST(messages_wait_for_an_empty_pool_and_all_get_their_turn),
        PAIR_TEST(a_pools_receives_are_never_cancelled),
        PAIR_TEST(a_pool_gets_back_the_buffers_of_dropped_events),
        PLANNED_TEST(a_pool_gets_back_a_buffer_that_a_dead_peer_half_filled, "",
                     .server_is_parent = true),
        PAIR_TEST(lent_buffers_are_aligned_and_end_in_a_zero),
        PAIR_TEST(messages_wait_while_all_buffers_are_lent),
        PAIR_TEST(a_failed_receive_lends_its_buffer_too),
        PAIR_TEST(only_a_lent_buffer_can_be_released),
        SOLO_TEST(receives_are_posted_in_one_place_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
