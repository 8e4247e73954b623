/* SPDX-License-Identifier: BSD-3-Clause */
/* Pools that place: what their function sees, and what each of its answers does. */
#include "fixture.h"

#include <stdatomic.h>

typedef int place_function(weft_placement *placement, void *user);

static const size_t lengths[] = { 0,   1,    7,    8,    56,    57,    255,       256,
                                  257, 1000, 4096, 8191, 65536, 65537, 300 * KIB, 5 * MIB + 3 };
enum { LENGTHS = COUNT_OF(lengths) };

static weft_pool *pool;

/* The function's plan and what it saw. Changed only while it cannot run, or under the lock. */
static struct {
    weft_buffer buffers[WEFT_PLACED_BUFFERS];
    int answer;
    weft_placement last;
    uint64_t placed;
    atomic_uint asked;
} script;

/* Only the server's end uses the pool. */
static weft_conn *establish_placing(place_function *place, void *conn_user)
{
    if (!pool)
        assert_ok(
            weft_pool_open(me.context, OPTIONS(pool, .place = place, .user = &script), &pool));
    return establish(OPTIONS(conn, .pool = me.is_client ? NULL : pool, .user = conn_user));
}

static int follow_script(weft_placement *placement, void *user)
{
    assert_ptr_equal(user, &script);
    memcpy(placement->buffers, script.buffers, sizeof(script.buffers));
    placement->id = script.placed;
    script.placed += script.answer >= 0;
    script.last = *placement;
    script.asked++;
    return script.answer;
}

static void set_script(int answer, const weft_buffer *buffers, size_t count)
{
    assert_ok(weft_lock(me.context));
    script.answer = answer;
    for (size_t i = 0; i < count; i++)
        script.buffers[i] = buffers[i];
    assert_ok(weft_unlock(me.context));
}

static uint8_t *place_in_one_buffer(size_t length)
{
    weft_buffer buffer = { scratch(length), length };
    set_script(1, &buffer, 1);
    return buffer.data;
}

static void send_pattern(weft_conn *conn, size_t length, uint64_t seed)
{
    assert_ok(weft_send(conn, scratch_pattern(length, seed), length, 0, WEFT_SILENT));
}

static void ask_again(void)
{
    assert_ok(weft_pool_post(pool, NULL, 0));
}

/* ---- What the function sees ---- */

/* The nth message has the nth length in turn, and n as its seed. */
static int check_head(weft_placement *placement, void *user)
{
    size_t length = lengths[script.placed % LENGTHS];
    assert_int_equal(placement->size, sizeof(*placement));
    assert_int_equal(placement->length, length);
    assert_int_equal(placement->head_length, length < WEFT_HEAD_SIZE ? length : WEFT_HEAD_SIZE);
    assert_int_equal((uintptr_t)placement->head % _Alignof(max_align_t), 0);
    assert_pattern(placement->head, placement->head_length, script.placed);
    assert_int_equal(placement->flags, 0);
    int answer = follow_script(placement, user);
    if (answer >= 0)
        placement->buffers[0] = (weft_buffer){ zeroes_new(length), length };
    return answer;
}

static void expect_checked(uint64_t n)
{
    weft_event event = expect_op(WEFT_RECV, n, WEFT_OK);
    assert_int_equal(event.length, lengths[n % LENGTHS]);
    assert_pattern(event.data, event.length, n);
    free(event.data);
}

static void it_sees_the_length_and_head_of_every_message(void)
{
    set_script(1, NULL, 0);
    weft_conn *conn = establish_placing(check_head, &pool);
    for (uint64_t n = 0; n < 3 * LENGTHS; n++)
        if (me.is_client)
            send_pattern(conn, lengths[n % LENGTHS], n);
        else
            expect_checked(n);
    if (me.is_client)
        return;
    assert_ptr_equal(script.last.conn, conn);
    assert_ptr_equal(script.last.user, &pool);
    assert_int_equal(script.asked, 3 * LENGTHS);
}

static int check_long_head(weft_placement *placement, void *user)
{
    assert_int_equal(placement->head_length, WEFT_HEAD_SIZE);
    assert_pattern(placement->head, WEFT_HEAD_SIZE, 1);
    return follow_script(placement, user);
}

/* The messages fill the window and the pipe many times, so that some begin at the end of each. */
static void the_head_is_whole_wherever_the_stream_is_cut(void)
{
    enum { COUNT = 4000, BATCH = 100, LONGEST = 9000 };
    uint8_t *data = scratch_pattern(LONGEST, 1);
    uint64_t chance = test_seed();
    set_script(WEFT_E_AGAIN, NULL, 0);
    weft_conn *conn = establish_placing(check_long_head, NULL);
    for (int n = 1; me.is_client && n <= COUNT; n++) {
        size_t rest = WEFT_HEAD_SIZE + random_below(&chance, LONGEST - WEFT_HEAD_SIZE - 3);
        weft_buffer parts[] = { { data, 3 }, { data + 3, rest } };
        POST(conn, .type = WEFT_SEND, .flags = n % BATCH ? WEFT_SILENT : 0, .buffers = parts,
             .count = 2);
        if (n % BATCH == 0)
            expect(WEFT_SEND, WEFT_OK);
    }
    for (uint64_t n = 0; !me.is_client && n < COUNT; n++) {
        if (n == 0) {
            WAIT_UNTIL(script.asked > 0);
            expect_quiet();
            set_script(1, &(weft_buffer){ NULL, LONGEST }, 1);
            ask_again();
        }
        expect_op(WEFT_RECV, n, WEFT_OK);
    }
}

static void it_sees_immediates_of_sends_and_writes(void)
{
    enum { LENGTH = 1000 };
    struct area area = share(LENGTH, ALLOW_ALL);
    uint8_t *data = place_in_one_buffer(LENGTH);
    weft_conn *conn = establish_placing(follow_script, NULL);
    for (uint32_t type = WEFT_SEND; type; type = type == WEFT_SEND ? WEFT_WRITE : 0) {
        uint32_t flags = WEFT_IMMEDIATE | (type == WEFT_WRITE ? WEFT_WRITTEN : 0);
        if (me.is_client) {
            POST(conn, .type = type, .flags = WEFT_IMMEDIATE | WEFT_SILENT, .immediate = ~type,
                 .remote = area.remote, BUFFER(scratch_pattern(LENGTH, type), LENGTH));
        } else {
            weft_event event = expect(WEFT_RECV, WEFT_OK);
            assert_int_equal(event.flags, flags);
            assert_int_equal(event.immediate, ~type);
            assert_int_equal(event.length, LENGTH);
            assert_int_equal(script.last.flags, flags);
            assert_int_equal(script.last.immediate, ~type);
            assert_int_equal(script.last.length, LENGTH);
            assert_int_equal(script.last.head_length, type == WEFT_WRITE ? 0 : WEFT_HEAD_SIZE);
            assert_pattern(type == WEFT_WRITE ? area.data : data, LENGTH, type);
            assert_pattern(data, LENGTH, WEFT_SEND);
            set_script(0, NULL, 0); /* a write needs no buffer */
        }
        meet("checked");
    }
}

/* ---- Buffers ---- */

/* The pieces lie backwards in memory. Those whose bit is in `dropped` are null. */
static void scatter(weft_conn *conn, size_t piece, unsigned dropped)
{
    enum { PIECES = WEFT_PLACED_BUFFERS };
    size_t length = PIECES * piece;
    uint8_t *sent = scratch_pattern(length, piece), *room = scratch(length);
    weft_buffer buffers[PIECES];
    for (size_t i = 0; i < PIECES; i++)
        buffers[i] =
            (weft_buffer){ dropped >> i & 1 ? NULL : room + length - (i + 1) * piece, piece };
    set_script(PIECES, buffers, PIECES);
    meet("ready");
    if (me.is_client) {
        assert_ok(weft_send(conn, sent, length, 0, WEFT_SILENT));
        return;
    }
    assert_int_equal(expect(WEFT_RECV, WEFT_OK).length, length);
    for (size_t i = 0; i < PIECES; i++)
        if (buffers[i].data)
            assert_memory_equal(buffers[i].data, sent + i * piece, piece);
        else
            assert_filled(room + length - (i + 1) * piece, piece, 0);
}

static void scatter_all_sizes(unsigned dropped)
{
    weft_conn *conn = establish_placing(follow_script, NULL);
    for (size_t piece = 1; piece < 200 * KIB; piece = piece * 7 + 2)
        scatter(conn, piece, dropped);
}

static void a_message_is_scattered(void)
{
    scatter_all_sizes(0);
}

static void null_buffers_drop_their_share(void)
{
    scatter_all_sizes(0x0001);
    scatter_all_sizes(0xfffe);
    scatter_all_sizes(0x5a5a);
    scatter_all_sizes(0xffff);
}

/* ---- Waiting ---- */

static void waiting_messages_keep_their_order(void)
{
    set_script(WEFT_E_AGAIN, NULL, 0);
    weft_conn *conn = establish_placing(check_head, NULL);
    for (uint64_t n = 0; me.is_client && n < 2 * LENGTHS; n++)
        send_pattern(conn, lengths[n % LENGTHS], n);
    if (me.is_client)
        return;
    WAIT_UNTIL(conn_info(conn).waiting > 8);
    unsigned asked = script.asked;
    ask_again();
    assert_true(script.asked > asked);
    expect_quiet();
    set_script(1, NULL, 0);
    ask_again();
    for (uint64_t n = 0; n < 2 * LENGTHS; n++)
        expect_checked(n);
}

/* A connection's user is the number of messages that it may still place. */
static int place_allowance(weft_placement *placement, void *user)
{
    int *allowance = placement->user;
    if (!*allowance)
        return WEFT_E_AGAIN;
    --*allowance;
    return follow_script(placement, user);
}

static void a_waiting_message_holds_up_only_its_connection(void)
{
    static int allowances[2] = { 0, 2 };
    uint8_t *data = place_in_one_buffer(BULK);
    weft_conn *held = establish_placing(place_allowance, &allowances[0]);
    weft_conn *other = establish_placing(place_allowance, &allowances[1]);
    if (me.is_client) {
        send_pattern(held, BULK, 1);
        send_pattern(held, 100, 2);
        await("it waits");
        send_pattern(other, BULK, 3);
        return;
    }
    await_waiting(held, 1);
    tell("it waits");
    assert_ptr_equal(expect(WEFT_RECV, WEFT_OK).conn, other);
    assert_pattern(data, BULK, 3);
    for (uint64_t seed = 1; seed <= 2; seed++) {
        assert_ok(weft_lock(me.context));
        allowances[0] = 1;
        assert_ok(weft_unlock(me.context));
        ask_again();
        weft_event event = expect(WEFT_RECV, WEFT_OK);
        assert_ptr_equal(event.conn, held);
        assert_pattern(data, event.length, seed);
        expect_quiet();
    }
}

/* ---- Consuming ---- */

/* The nth message has n bytes, and n as its seed. */
static int check_whole_head(weft_placement *placement, void *user)
{
    assert_int_equal(placement->head_length, script.placed % (WEFT_HEAD_SIZE + 1));
    assert_pattern(placement->head, placement->head_length, script.placed);
    return follow_script(placement, user);
}

/* The messages use up the window several times. The first of them wait before they are consumed. */
static void a_consumed_message_is_delivered_and_has_no_event(void)
{
    enum { COUNT = 16 * (WEFT_HEAD_SIZE + 1), BATCH = WEFT_HEAD_SIZE + 1 };
    set_script(WEFT_E_AGAIN, NULL, 0);
    weft_conn *conn = establish_placing(check_whole_head, NULL);
    for (uint64_t n = 0; me.is_client && n < COUNT; n++) {
        size_t length = n % BATCH;
        bool is_last = length == WEFT_HEAD_SIZE;
        POST(conn, .type = WEFT_SEND, .immediate = 1, BUFFER(scratch_pattern(length, n), length),
             .flags = (is_last ? WEFT_DELIVERED : WEFT_SILENT) | (n % 2 ? WEFT_IMMEDIATE : 0));
        if (is_last)
            expect(WEFT_SEND, WEFT_OK);
    }
    if (me.is_client)
        return;
    await_waiting(conn, BATCH);
    set_script(WEFT_CONSUMED, NULL, 0);
    ask_again();
    WAIT_UNTIL(conn_info(conn).received == COUNT);
    assert_int_equal(conn_info(conn).received_bytes, COUNT * WEFT_HEAD_SIZE / 2);
    expect_quiet();
}

/* ---- Wrong answers ---- */

static void expect_failure(int answer, weft_buffer buffer, size_t length, int status)
{
    set_script(answer, &buffer, 1);
    weft_conn *conn = establish_placing(follow_script, NULL);
    if (me.is_client) {
        assert_ok(weft_send(conn, scratch(length), length, 0, WEFT_DELIVERED));
        expect(WEFT_SEND, status);
    } else if (status == WEFT_E_TOO_LONG) {
        assert_int_equal(expect(WEFT_RECV, status).length, length);
    }
    expect(WEFT_CLOSED, status);
    meet("failed");
    assert_ok(weft_conn_close(conn));
}

static void buffers_that_are_too_small_end_the_connection(void)
{
    for (size_t length = 1; length <= MIB; length *= 32) {
        uint8_t *data = scratch(length);
        expect_failure(1, (weft_buffer){ data, length - 1 }, length, WEFT_E_TOO_LONG);
        expect_failure(1, (weft_buffer){ NULL, length - 1 }, length, WEFT_E_TOO_LONG);
        expect_failure(0, (weft_buffer){ data, length }, length, WEFT_E_TOO_LONG);
    }
}

static void a_wrong_answer_ends_only_its_connection(void)
{
    struct area area = area_new(100, 0, NULL), closed = area_new(100, 0, NULL);
    weft_buffer good = { area.data, 100, area.region };
    assert_ok(weft_region_close(closed.region));
    expect_failure(WEFT_E_NO_MEMORY, good, 100, WEFT_E_NO_MEMORY);
    expect_failure(WEFT_E_DENIED, good, MIB, WEFT_E_DENIED);
    expect_failure(-12345, good, 100, WEFT_E_INVALID);
    expect_failure(WEFT_CONSUMED, good, WEFT_HEAD_SIZE + 1, WEFT_E_INVALID);
    expect_failure(WEFT_PLACED_BUFFERS + 1, good, 100, WEFT_E_INVALID);
    expect_failure(1, (weft_buffer){ area.data + 1, 100, area.region }, 100, WEFT_E_RANGE);
    expect_failure(1, (weft_buffer){ closed.data, 100, closed.region }, 100, WEFT_E_STALE);
    exchange_messages(me.conn);
}

/* ---- Where it runs ---- */

static int call_weft(weft_placement *placement, void *user)
{
    weft_event event;
    assert_error(weft_send(placement->conn, "x", 1, 0, 0), WEFT_E_STATE, "place function");
    assert_status(weft_conn_close(placement->conn), WEFT_E_STATE);
    assert_status(weft_pool_post(pool, NULL, 0), WEFT_E_STATE);
    assert_status(weft_pool_close(pool), WEFT_E_STATE);
    assert_status(weft_poll(me.queue, &event, 1), WEFT_E_STATE);
    assert_status(weft_wait(me.queue, &event, 1, 0), WEFT_E_STATE);
    assert_status(weft_lock(me.context), WEFT_E_STATE);
    assert_status(weft_unlock(me.context), WEFT_E_STATE);
    assert_status(weft_close(me.context), WEFT_E_STATE);
    if (script.answer == WEFT_E_AGAIN)
        assert_ok(weft_queue_interrupt(me.queue));
    return follow_script(placement, user);
}

/* The later rounds run with the lock biased, and the waiter may be spinning or asleep. */
static void it_may_interrupt_a_wait_and_call_nothing_else(void)
{
    weft_conn *conn = establish_placing(call_weft, NULL);
    for (uint64_t n = 0; n < 6; n++) {
        weft_event event;
        for (uint64_t i = 0; i < 300 * n; i++)
            assert_ok(weft_poll(me.queue, &event, 1));
        set_script(WEFT_E_AGAIN, NULL, 0);
        meet("ready");
        if (me.is_client) {
            sleep_us(n % 2 ? QUIET_US : 0);
            send_pattern(conn, 100, n);
            continue;
        }
        assert_status(weft_wait(me.queue, &event, 1, PATIENCE_US), WEFT_E_INTERRUPTED);
        await_waiting(conn, 1);
        uint8_t *data = place_in_one_buffer(100);
        ask_again();
        expect_op(WEFT_RECV, n, WEFT_OK);
        assert_pattern(data, 100, n);
        weft_wait(me.queue, &event, 1, 0); /* it may have been asked, and interrupted, twice */
    }
}

static void it_runs_while_the_program_makes_no_call(void)
{
    uint8_t *data = place_in_one_buffer(MIB);
    weft_conn *conn = establish_placing(call_weft, NULL);
    if (me.is_client) {
        assert_ok(weft_send(conn, scratch_pattern(MIB, 1), MIB, 0, WEFT_DELIVERED));
        expect(WEFT_SEND, WEFT_OK);
        tell("delivered");
        return;
    }
    await("delivered");
    assert_pattern(data, MIB, 1);
    expect(WEFT_RECV, WEFT_OK);
}

/* ---- Endings ---- */

/* Leaves the server, which is the parent, with a part of a message placed and its sender stopped.
 */
static uint8_t *place_a_part(void)
{
    set_script(WEFT_E_AGAIN, NULL, 0);
    me.conn = establish_placing(follow_script, NULL);
    if (me.is_client) {
        assert_ok(weft_send(me.conn, scratch_pattern(BULK, 1), BULK, 0, 0));
        return NULL;
    }
    await_waiting(me.conn, 1);
    peer_stop(me.peer);
    uint8_t *data = place_in_one_buffer(BULK);
    ask_again();
    assert_int_equal(script.placed, 1);
    return data;
}

static void closing_in_mid_message_frees_the_buffers(void)
{
    uint8_t *data = place_a_part();
    if (me.is_client) {
        weft_event event = next_event(me.queue);
        assert_int_equal(event.type, WEFT_SEND);
        expect(WEFT_CLOSED, WEFT_E_ABORTED);
        tell("closed");
        return;
    }
    assert_status(weft_pool_close(pool), WEFT_E_BUSY);
    assert_ok(weft_conn_close(me.conn));
    assert_ok(weft_pool_close(pool));
    memset(data, 7, BULK);
    peer_resume(me.peer);
    await("closed");
    assert_filled(data, BULK, 7);
}

static void a_closed_connection_is_not_asked_about(void)
{
    set_script(WEFT_E_AGAIN, NULL, 0);
    weft_conn *conn = establish_placing(follow_script, NULL);
    if (me.is_client) {
        send_pattern(conn, 100, 1);
        expect(WEFT_CLOSED, WEFT_E_ABORTED);
        return;
    }
    await_waiting(conn, 1);
    assert_ok(weft_conn_close(conn));
    unsigned asked = script.asked;
    ask_again();
    assert_int_equal(script.asked, asked);
}

static void a_death_in_mid_message_gives_the_buffers_back(void)
{
    uint8_t *data = place_a_part();
    if (me.is_client)
        await_death();
    kill_peer();
    weft_event event = expect_op(WEFT_RECV, 0, WEFT_E_PEER_DIED);
    assert_ptr_equal(event.data, data);
    expect(WEFT_CLOSED, WEFT_E_PEER_DIED);
}

static void a_dead_senders_waiting_messages_can_be_placed(void)
{
    enum { COUNT = 10 };
    set_script(WEFT_E_AGAIN, NULL, 0);
    weft_conn *conn = establish_placing(check_head, NULL);
    for (uint64_t n = 0; me.is_client && n < COUNT; n++)
        send_pattern(conn, lengths[n], n);
    if (me.is_client)
        await_death();
    await_waiting(conn, COUNT);
    kill_peer();
    set_script(1, NULL, 0);
    ask_again();
    for (uint64_t n = 0; n < COUNT; n++)
        expect_checked(n);
    expect(WEFT_CLOSED, WEFT_E_PEER_DIED);
}

static void bad_options_and_posts_are_refused(void)
{
    weft_op receive = { .type = WEFT_RECV, BUFFER(scratch(8), 8) };
    assert_error(
        weft_pool_open(me.context, OPTIONS(pool, .place = follow_script, .lend_size = 8), &pool),
        WEFT_E_INVALID, "either lends or places");
    assert_ok(weft_pool_open(me.context, OPTIONS(pool, .place = follow_script), &pool));
    assert_error(weft_pool_post(pool, &receive, 1), WEFT_E_STATE, "post no receives");
    assert_status(weft_pool_post(pool, NULL, -1), WEFT_E_INVALID);
    assert_status(weft_pool_release(pool, receive.buffers->data), WEFT_E_INVALID);
    assert_status(weft_post(new_conn(OPTIONS(conn, .pool = pool)), &receive, 1), WEFT_E_STATE);
    ask_again();
}

#define SERVER_PARENT_TEST(function) PLANNED_TEST(function, "", .server_is_parent = true)

int main(void)
{
    struct CMUnitTest placing[] = {
        PAIR_TEST(it_sees_the_length_and_head_of_every_message),
        PAIR_TEST(the_head_is_whole_wherever_the_stream_is_cut),
        REGION_TESTS(it_sees_immediates_of_sends_and_writes),
        PAIR_TEST(a_message_is_scattered),
        PAIR_TEST(null_buffers_drop_their_share),
        PAIR_TEST(waiting_messages_keep_their_order),
        PAIR_TEST(a_waiting_message_holds_up_only_its_connection),
        PAIR_TEST(a_consumed_message_is_delivered_and_has_no_event),
        PAIR_TEST(buffers_that_are_too_small_end_the_connection),
        CONNECTED_TEST(a_wrong_answer_ends_only_its_connection),
        PAIR_TEST(it_may_interrupt_a_wait_and_call_nothing_else),
        PAIR_TEST(it_runs_while_the_program_makes_no_call),
        SERVER_PARENT_TEST(closing_in_mid_message_frees_the_buffers),
        PAIR_TEST(a_closed_connection_is_not_asked_about),
        SERVER_PARENT_TEST(a_death_in_mid_message_gives_the_buffers_back),
        SERVER_PARENT_TEST(a_dead_senders_waiting_messages_can_be_placed),
        SOLO_TEST(bad_options_and_posts_are_refused),
    };
    return run_link_tests(placing, "an adapter cannot serve a pool that places");
}
