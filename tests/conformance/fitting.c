/* SPDX-License-Identifier: BSD-3-Clause */
/* Pools that lend each message a buffer of its own size. */
#include "fixture.h"

enum { MAX_OVERHEAD = 512 }; /* what weft.h says that a buffer can cost beyond its message */

static weft_pool *pool;

static void open_pool(const weft_pool_options *options)
{
    assert_ok(weft_pool_open(me.context, options, &pool));
}

/* ---- Both ends in one process ---- */

struct ends {
    weft_conn *from, *to;
};

static weft_queue *senders; /* me.queue has only the events of the ends that use the pool */

static weft_conn *accept_next(int64_t close_timeout_us)
{
    weft_conn *conn = new_conn(OPTIONS(conn, .pool = pool, .close_timeout_us = close_timeout_us));
    assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, conn, NULL, 0));
    expect(WEFT_CONNECTED, WEFT_OK);
    return conn;
}

static struct ends join_with_timeout(int64_t close_timeout_us)
{
    struct ends ends;
    if (!senders) {
        assert_ok(weft_queue_open(me.context, NULL, &senders));
        side_listen(any_port());
    }
    assert_ok(weft_conn_open(
        senders, OPTIONS(conn, .depth = 100000, .close_timeout_us = close_timeout_us), &ends.from));
    assert_ok(weft_connect(ends.from, me.address, OPTIONS(connect, .timeout_us = PATIENCE_US)));
    ends.to = accept_next(close_timeout_us);
    expect_on(senders, WEFT_CONNECTED, WEFT_OK);
    return ends;
}

static struct ends join(void)
{
    return join_with_timeout(0);
}

/* The pattern's seed is the length. */
static void send_many(weft_conn *conn, size_t length, size_t count)
{
    const uint8_t *data = scratch_pattern(length, length);
    for (size_t i = 0; i < count; i++)
        assert_ok(weft_send(conn, data, length, 0, WEFT_SILENT));
}

static void *check_message(weft_event event, size_t length)
{
    assert_int_equal(event.length, length);
    assert_int_equal((uintptr_t)event.data % 64, 0);
    assert_pattern(event.data, length, length);
    assert_int_equal(((uint8_t *)event.data)[length], 0);
    return event.data;
}

static void *take(size_t length)
{
    return check_message(expect(WEFT_RECV, WEFT_OK), length);
}

static void *pass(struct ends ends, size_t length)
{
    send_many(ends.from, length, 1);
    return take(length);
}

static void release(void *data)
{
    assert_ok(weft_pool_release(pool, data));
}

/* Sends single messages, and keeps their buffers, until one has to wait. Returns their number. */
static size_t fill(struct ends ends, size_t length, void **kept, size_t max)
{
    for (size_t count = 0; count < max; count++) {
        weft_event event;
        int taken = 0;
        send_many(ends.from, length, 1);
        WAIT_UNTIL((taken = weft_poll(me.queue, &event, 1)) || conn_info(ends.to).waiting);
        if (!taken)
            return count;
        kept[count] = check_message(check_event(event, WEFT_RECV, WEFT_OK, HERE), length);
    }
    fail_at(HERE, "the pool lent %zu buffers of %zu bytes, and no message waited", max, length);
}

/* ---- Buffers ---- */

static void each_message_gets_a_buffer_that_fits(void)
{
    static const size_t lengths[] = { 63, 10, 0, 64, 1, 2047, 2048, 100000, 3 * MIB, 5 };
    void *kept[COUNT_OF(lengths)];
    open_pool(OPTIONS(pool, .lend_size = 3 * MIB, .lend_total = 32 * MIB));
    struct ends ends = join();
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        release(pass(ends, lengths[i]));
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        kept[i] = pass(ends, lengths[i]);
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        assert_pattern(kept[i], lengths[i], lengths[i]);
    assert_ok(weft_conn_close(ends.to));
    assert_ok(weft_pool_close(pool)); /* with all those lent */
}

static void a_write_with_an_immediate_is_lent_an_empty_buffer(void)
{
    open_pool(OPTIONS(pool, .lend_size = 10, .lend_total = MIB));
    struct ends ends = join();
    struct area area = area_new(100, WEFT_ALLOW_WRITE, NULL);
    POST(ends.from, .type = WEFT_WRITE, .flags = WEFT_IMMEDIATE, .immediate = 7,
         .remote = area.remote, BUFFER(scratch_pattern(100, 1), 100));
    weft_event event = expect(WEFT_RECV, WEFT_OK);
    assert_int_equal(event.flags, WEFT_IMMEDIATE | WEFT_WRITTEN);
    assert_int_equal(event.length, 100);
    assert_string_equal(event.data, "");
    assert_pattern(area.data, 100, 1);
    release(event.data);
}

static void a_message_over_the_largest_size_ends_only_its_connection(void)
{
    static const size_t lengths[] = { 1001, 4 * MIB };
    open_pool(OPTIONS(pool, .lend_size = 1000, .lend_total = MIB));
    struct ends good = join();
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct ends bad = join();
        assert_ok(weft_send(bad.from, scratch(lengths[i]), lengths[i], 0, WEFT_DELIVERED));
        weft_event event = expect(WEFT_RECV, WEFT_E_TOO_LONG);
        assert_int_equal(event.length, lengths[i]);
        assert_string_equal(event.data, "");
        release(event.data);
        assert_ptr_equal(expect(WEFT_CLOSED, WEFT_E_TOO_LONG).conn, bad.to);
        expect_on(senders, WEFT_SEND, WEFT_E_TOO_LONG);
        expect_on(senders, WEFT_CLOSED, WEFT_E_TOO_LONG);
        release(pass(good, 1000));
    }
}

static void only_a_lent_buffer_can_be_released(void)
{
    weft_pool *other;
    open_pool(OPTIONS(pool, .lend_size = 10000, .lend_total = MIB));
    assert_ok(weft_pool_open(me.context, OPTIONS(pool, .lend_size = 1, .lend_total = MIB), &other));
    struct ends ends = join();
    for (size_t length = 100; length <= 10000; length *= 100) {
        uint8_t *lent = pass(ends, length);
        assert_status(weft_pool_release(pool, NULL), WEFT_E_NULL);
        assert_status(weft_pool_release(pool, lent + 1), WEFT_E_INVALID);
        assert_status(weft_pool_release(pool, lent + 64), WEFT_E_INVALID);
        assert_status(weft_pool_release(pool, (void *)64), WEFT_E_INVALID); /* unmapped */
        assert_status(weft_pool_release(other, lent), WEFT_E_INVALID);
        release(lent);
        assert_error(weft_pool_release(pool, lent), WEFT_E_INVALID, "has it back already");
    }
    assert_status(weft_pool_post(pool, &(weft_op){ .type = WEFT_RECV }, 1), WEFT_E_STATE);
}

#define assert_refused(cause, ...)                                                                 \
    assert_error(weft_pool_open(me.context, OPTIONS(pool, __VA_ARGS__), &pool), WEFT_E_INVALID,    \
                 cause)

static int place_nothing(weft_placement *placement, void *user)
{
    (void)placement;
    (void)user;
    return 0;
}

static size_t advised_size(void)
{
    return strtoul(strstr(weft_last_error(), "at least ") + strlen("at least "), NULL, 10);
}

/* The smallest total that the pool accepts with its default share. */
static size_t least_total(size_t largest)
{
    assert_refused("stopped peers", .lend_size = largest, .lend_total = 5 * largest);
    return advised_size();
}

static void options_that_cannot_work_are_refused(void)
{
    assert_refused("set 'lend_size'", .lend_total = MIB);
    assert_refused("set 'lend_size'", .lend_size = SIZE_MAX, .lend_total = SIZE_MAX);
    assert_refused("'lend_count'", .lend_size = 8, .lend_total = MIB, .lend_count = 4);
    assert_refused("set that too", .lend_size = 8, .lend_share = MIB);
    assert_refused("lends or places", .place = place_nothing, .lend_total = MIB);
    assert_refused("raise the total", .lend_size = 8, .lend_total = MIB, .lend_share = MIB + 1);

    size_t total = least_total(MIB);
    assert_refused("stopped peers", .lend_size = MIB, .lend_total = total - 1);
    open_pool(OPTIONS(pool, .lend_size = MIB, .lend_total = total));

    assert_refused("no room", .lend_size = MIB, .lend_total = total, .lend_share = MIB);
    size_t share = advised_size();
    assert_in_range(share, MIB + 1, MIB + MAX_OVERHEAD);
    open_pool(OPTIONS(pool, .lend_size = MIB, .lend_total = share, .lend_share = share));
    release(pass(join(), MIB));

    open_pool(OPTIONS(pool, .lend_size = 8, .lend_total = SIZE_MAX));
    release(pass(join(), 8));
}

/* ---- Limits ---- */

enum { TOTAL = 800 * KIB, SMALL = 10 * KIB, LARGE = 100 * KIB, MAX_KEPT = 2000 };

static void *kept[MAX_KEPT];

static void a_connection_holds_no_more_than_its_share(void)
{
    open_pool(OPTIONS(pool, .lend_size = SMALL, .lend_total = TOTAL));
    struct ends greedy = join(), other = join();
    assert_int_equal(fill(greedy, SMALL, kept, MAX_KEPT), TOTAL / 8 / (SMALL + MAX_OVERHEAD));
    for (int i = 0; i < 100; i++)
        release(pass(other, SMALL));
    release(kept[3]);
    assert_ptr_equal(expect(WEFT_RECV, WEFT_OK).conn, greedy.to);
}

static void empty_messages_count_too(void)
{
    open_pool(OPTIONS(pool, .lend_size = 8, .lend_total = TOTAL, .lend_share = TOTAL));
    size_t count = fill(join(), 0, kept, MAX_KEPT);
    assert_true(count >= TOTAL / MAX_OVERHEAD);
    for (size_t i = 0; i < count; i++)
        release(kept[i]);
    release(take(0));
}

/* Leaves room for a small message and not for a large one. Returns the number of buffers kept. */
static size_t nearly_fill(struct ends hog)
{
    size_t count = fill(hog, SMALL, kept, MAX_KEPT);
    assert_int_equal(count, TOTAL / (SMALL + MAX_OVERHEAD));
    release(kept[--count]);
    release(take(SMALL));
    return count;
}

static void open_unshared_pool(void)
{
    open_pool(OPTIONS(pool, .lend_size = LARGE, .lend_total = TOTAL, .lend_share = TOTAL));
}

static void send_large_in_vain(struct ends ends)
{
    send_many(ends.from, LARGE, 1);
    await_waiting(ends.to, 1);
}

static void a_waiting_large_message_lets_small_ones_pass(void)
{
    open_unshared_pool();
    struct ends hog = join(), large = join(), small = join();
    size_t count = nearly_fill(hog);
    send_large_in_vain(large);
    for (int i = 0; i < 100; i++)
        release(pass(small, SMALL));

    /* Also those that had to wait behind it. */
    send_many(small.from, SMALL, 2);
    void *first = take(SMALL);
    await_waiting(small.to, 1);
    release(first);
    release(take(SMALL));

    for (size_t i = 0; i < count; i++)
        release(kept[i]);
    take(LARGE);
}

static void small_messages_cannot_starve_a_large_one(void)
{
    open_unshared_pool();
    struct ends hog = join(), large = join();
    size_t count = nearly_fill(hog), first_count = count;
    send_large_in_vain(large);
    send_many(hog.from, SMALL, MAX_KEPT);
    /* Whenever a buffer comes back, a small message is there to take its place. */
    for (size_t released = 0; conn_info(large.to).waiting; released++) {
        weft_event event;
        assert_in_range(released, 0, first_count - 1);
        WAIT_UNTIL(conn_info(hog.to).waiting);
        while (weft_poll(me.queue, &event, 1) == 1)
            count += event.conn == hog.to;
        release(kept[released]);
    }
    assert_true(count > first_count);
    assert_ptr_equal(expect(WEFT_RECV, WEFT_OK).conn, large.to);
    assert_ok(weft_conn_close(hog.to));
}

static void the_next_waiter_is_served_when_the_first_is_closed(void)
{
    open_unshared_pool();
    struct ends hog = join(), large = join(), small = join();
    size_t count = nearly_fill(hog);
    send_large_in_vain(large);
    /* Small messages take the place of old ones until they have used up their allowance. */
    size_t passed = fill(small, SMALL, kept + count, MAX_KEPT - count);
    for (size_t i = 0; i < 12; i++) {
        release(kept[i]);
        if (!conn_info(small.to).waiting) {
            take(SMALL);
            passed += 1 + fill(small, SMALL, kept + count, MAX_KEPT - count);
        }
    }
    assert_int_equal(passed, TOTAL / 8 / (SMALL + MAX_OVERHEAD));
    expect_quiet();
    assert_ok(weft_conn_close(large.to));
    take(SMALL);
}

/* ---- Closing ---- */

static void buffers_outlive_their_connection_and_dropped_events_give_theirs_back(void)
{
    open_unshared_pool();
    struct ends closed = join(), next = join();
    for (size_t i = 0; i < 3; i++)
        kept[i] = pass(closed, LARGE);
    send_many(closed.from, LARGE, 4);
    WAIT_UNTIL(conn_info(closed.to).received == 7);
    assert_ok(weft_conn_close(closed.to));
    expect_quiet();

    assert_int_equal(fill(next, LARGE, kept + 3, MAX_KEPT - 3), 4);
    for (size_t i = 0; i < 3; i++) {
        assert_pattern(kept[i], LARGE, LARGE);
        release(kept[i]);
    }
    take(LARGE);
    assert_int_equal(fill(next, LARGE, kept, MAX_KEPT), 2);
}

/* Traffic of others brings it no nearer, so the sender gives up; yet no message is lost. */
static void messages_beyond_the_share_outlast_their_senders_close(void)
{
    const int64_t timeout = 2 * QUIET_US;
    weft_event event;
    open_pool(OPTIONS(pool, .lend_size = SMALL, .lend_total = TOTAL));
    struct ends leaving = join_with_timeout(timeout), busy = join();
    fill(leaving, SMALL, kept, MAX_KEPT);
    assert_ok(weft_disconnect(leaving.from));
    for (int64_t end = now_us() + PATIENCE_US; !weft_poll(senders, &event, 1);) {
        assert_true(now_us() < end);
        release(pass(busy, 1));
        assert_status(weft_poll(me.queue, &event, 1), 0);
    }
    check_event(event, WEFT_CLOSED, WEFT_E_ABORTED, HERE);
    check_no_event(me.queue, 4 * timeout, HERE);
    release(kept[0]);
    take(SMALL);
    assert_ptr_equal(next_event(me.queue).conn, leaving.to);
}

static void the_memory_of_a_burst_is_given_back(void)
{
    enum { COUNT = 40000, LENGTH = 1000 };
    if (UNDER_SANITIZER || UNDER_QEMU)
        skip_because("the memory of a sanitizer or an emulator would be counted");
    open_pool(OPTIONS(pool, .lend_size = MIB, .lend_total = GIB));
    struct ends ends = join();
    void **lent = (void **)scratch_pattern(COUNT * sizeof(*lent), 1);
    const uint8_t *data = scratch_pattern(LENGTH, LENGTH);
    size_t before = resident_bytes(), burst = (size_t)COUNT * LENGTH;
    for (size_t i = 0; i < COUNT; i++) {
        assert_ok(weft_send(ends.from, data, LENGTH, 0, WEFT_SILENT));
        lent[i] = take(LENGTH);
    }
    assert_true(resident_bytes() > before + burst / 2);
    for (size_t i = 0; i < COUNT - 1; i++) /* the last one keeps free() from shrinking the heap */
        release(lent[i]);
    WAIT_UNTIL(resident_bytes() < before + burst / 4);
}

/* ---- Stopped clients ---- */

#define LARGEST (2 * MIB) /* far more than a window */

/* Sends a largest message, and then a small one, whenever it is told to. */
static void play_client(struct peer *server, void *arg)
{
    (void)arg;
    side_open(NULL);
    peer_receive(server, me.address, sizeof(me.address));
    me.conn = new_conn(NULL);
    assert_ok(weft_connect(me.conn, me.address, OPTIONS(connect, .timeout_us = PATIENCE_US)));
    expect(WEFT_CONNECTED, WEFT_OK);
    peer_meet(server, "connected");
    peer_await(server, "send");
    send_many(me.conn, LARGEST, 1);
    send_many(me.conn, 10, 1);
    assert_status(weft_poll(me.queue, NULL, 0), 0);
    peer_tell(server, "sending");
    await_death();
}

struct client {
    struct peer *peer;
    weft_conn *conn;
};

static void start_clients(struct client *clients, size_t count)
{
    for (size_t i = 0; i < count; i++)
        clients[i].peer = peer_start(play_client, NULL);
    side_open(NULL);
    side_listen(any_port());
    open_pool(OPTIONS(pool, .lend_size = LARGEST, .lend_total = least_total(LARGEST)));
    for (size_t i = 0; i < count; i++) {
        peer_send(clients[i].peer, me.address, sizeof(me.address));
        clients[i].conn = accept_next(0);
        peer_meet(clients[i].peer, "connected");
    }
}

static void let_send(const struct client *client)
{
    peer_tell(client->peer, "send");
    peer_await(client->peer, "sending");
}

/* Under the lock this side grants no credit, so no more than a window of the message leaves. */
static void stop_in_mid_message(const struct client *client)
{
    assert_ok(weft_lock(me.context));
    let_send(client);
    peer_stop(client->peer);
    assert_ok(weft_unlock(me.context));
    expect_quiet();
}

static void take_both_messages(const struct client *client)
{
    weft_event event = expect(WEFT_RECV, WEFT_OK);
    assert_ptr_equal(event.conn, client->conn);
    release(check_message(event, LARGEST));
    release(take(10));
}

static void kill_client(const struct client *client)
{
    assert_ok(weft_conn_close(client->conn));
    peer_kill(client->peer);
}

static void four_stopped_clients_do_not_starve_a_fifth(void)
{
    struct client clients[5];
    start_clients(clients, 5);
    for (size_t i = 0; i < 4; i++)
        stop_in_mid_message(&clients[i]);
    let_send(&clients[4]);
    take_both_messages(&clients[4]);
    for (size_t i = 0; i < 4; i++) {
        peer_resume(clients[i].peer);
        take_both_messages(&clients[i]);
    }
    for (size_t i = 0; i < 5; i++)
        kill_client(&clients[i]);
    side_finish();
}

static void a_killed_client_frees_the_room_of_its_unfinished_message(void)
{
    struct client clients[7];
    start_clients(clients, 7);
    for (size_t i = 0; i < 6; i++)
        stop_in_mid_message(&clients[i]);
    let_send(&clients[6]);
    await_waiting(clients[6].conn, 1);
    peer_kill(clients[0].peer);
    assert_ptr_equal(expect(WEFT_CLOSED, WEFT_E_PEER_DIED).conn, clients[0].conn);
    take_both_messages(&clients[6]);
    for (size_t i = 1; i < 7; i++)
        kill_client(&clients[i]);
    side_finish();
}

int main(void)
{
    struct CMUnitTest fitting[] = {
        SOLO_TEST(each_message_gets_a_buffer_that_fits),
        SOLO_TEST(a_write_with_an_immediate_is_lent_an_empty_buffer),
        SOLO_TEST(a_message_over_the_largest_size_ends_only_its_connection),
        SOLO_TEST(only_a_lent_buffer_can_be_released),
        SOLO_TEST(options_that_cannot_work_are_refused),
        SOLO_TEST(a_connection_holds_no_more_than_its_share),
        SOLO_TEST(empty_messages_count_too),
        SOLO_TEST(a_waiting_large_message_lets_small_ones_pass),
        SOLO_TEST(small_messages_cannot_starve_a_large_one),
        SOLO_TEST(the_next_waiter_is_served_when_the_first_is_closed),
        SOLO_TEST(buffers_outlive_their_connection_and_dropped_events_give_theirs_back),
        SOLO_TEST(messages_beyond_the_share_outlast_their_senders_close),
        SOLO_TEST(the_memory_of_a_burst_is_given_back),
        ISOLATED_TEST(four_stopped_clients_do_not_starve_a_fifth),
        ISOLATED_TEST(a_killed_client_frees_the_room_of_its_unfinished_message),
    };
    return run_link_tests(fitting, "an adapter cannot serve a pool that fits its buffers");
}
