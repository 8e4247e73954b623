/* SPDX-License-Identifier: BSD-3-Clause */
/* Promise 5: a send that has succeeded reaches a receiver that is slow, or pauses. */
#include "fixture.h"

#include <pthread.h>
#include <signal.h>

#define TIMEOUT_US (40 * MILLISECOND)
#define SHORT OPTIONS(conn, .close_timeout_us = TIMEOUT_US)

/* For tests in which the peer must answer in time, on a busy machine. */
#define ROOMY_TIMEOUT_US (400 * MILLISECOND)
#define ROOMY OPTIONS(conn, .close_timeout_us = ROOMY_TIMEOUT_US)

/* How long weft_close() waits for a link on which nothing moves. */
#define LINGER_US SECOND

enum { LENGTH = 1000 };

static void send_all(weft_conn *conn, size_t count, size_t length)
{
    for (size_t i = 0; i < count; i++) {
        assert_ok(weft_send(conn, scratch_pattern(length, i), length, i, 0));
        expect_op(WEFT_SEND, i, WEFT_OK);
    }
}

static void receive(weft_conn *conn, size_t number, size_t length)
{
    assert_ok(weft_recv(conn, scratch(length), length, number));
    assert_pattern(expect_op(WEFT_RECV, number, WEFT_OK).data, length, number);
}

/* ---- Pauses ---- */

static void a_receiver_may_sleep_between_messages(void)
{
    enum { COUNT = 3 };
    weft_conn *conn = establish(SHORT);
    if (me.is_client) {
        send_all(conn, COUNT, LENGTH);
        side_close();
        tell("closed");
        return;
    }
    await("closed");
    for (size_t i = 0; i < COUNT; i++) {
        check_no_event(me.queue, 0, HERE); /* one look in vain does not give the messages up */
        sleep_us(3 * TIMEOUT_US);
        receive(conn, i, LENGTH);
    }
    expect(WEFT_CLOSED, WEFT_OK);
}

static void what_succeeded_outlives_an_abort_of_the_rest(void)
{
    weft_conn *conn = establish(SHORT);
    if (me.is_client) {
        send_all(conn, 2, LENGTH);
        assert_ok(weft_send(conn, scratch(BULK), BULK, 0, 0));
        assert_ok(weft_disconnect(conn));
        expect(WEFT_SEND, WEFT_E_ABORTED);
        expect(WEFT_CLOSED, WEFT_E_ABORTED);
        side_close();
        tell("closed");
        return;
    }
    await("closed");
    for (size_t i = 0; i < 2; i++) {
        sleep_us(3 * TIMEOUT_US);
        receive(conn, i, LENGTH);
    }
    expect(WEFT_CLOSED, WEFT_E_ABORTED);
}

static void a_receiver_may_sleep_after_the_senders_death(void)
{
    if (!me.is_parent) {
        send_all(me.conn, 2, LENGTH);
        await_death();
    }
    await_waiting(me.conn, 2);
    kill_peer();
    for (size_t i = 0; i < 2; i++) {
        sleep_us(150 * MILLISECOND);
        receive(me.conn, i, LENGTH);
    }
    expect(WEFT_CLOSED, WEFT_E_PEER_DIED);
}

/* The receiver then reads the FIN and the abort in one go. */
static void a_stopped_receiver_that_gets_everything_ends_well(void)
{
    weft_conn *conn = establish(SHORT);
    if (me.is_client) {
        await("posted");
        peer_stop(me.peer);
        send_all(conn, 1, LENGTH);
        assert_ok(weft_disconnect(conn));
        expect(WEFT_CLOSED, WEFT_E_ABORTED);
        peer_resume(me.peer);
        return;
    }
    assert_ok(weft_recv(conn, scratch(LENGTH), LENGTH, 0));
    tell("posted");
    assert_pattern(expect(WEFT_RECV, WEFT_OK).data, LENGTH, 0);
    expect(WEFT_CLOSED, WEFT_OK);
}

static void *resume_later(void *unused)
{
    sleep_us(LINGER_US * 3 / 2);
    kill(peer_pid(me.peer), SIGCONT);
    return unused;
}

/* Returns how many sends have succeeded when the pipe takes no more. */
static size_t fill_the_pipe(weft_conn *conn, size_t most, size_t length)
{
    weft_event event;
    for (size_t sent = 0; sent < most; sent++) {
        assert_ok(weft_send(conn, scratch_pattern(length, sent), length, sent, 0));
        if (weft_wait(me.queue, &event, 1, 5 * QUIET_US) != 1)
            return sent;
        check_event(event, WEFT_SEND, WEFT_OK, HERE);
    }
    return most;
}

/* Over tcp, most of the sends wait in the sender's kernel. The receiver answers as it goes on. */
static void close_on_a_stopped_receiver(void (*close_sender)(void))
{
    enum { CONNECTIONS = 8, EACH = 6, SIZE = 32 * KIB };
    weft_conn *conns[CONNECTIONS];
    size_t succeeded[CONNECTIONS];
    for (size_t i = 0; i < CONNECTIONS; i++)
        conns[i] = establish(SHORT);
    if (me.is_client) {
        pthread_t thread;
        peer_stop(me.peer);
        for (size_t i = 0; i < CONNECTIONS; i++)
            succeeded[i] = i && succeeded[i - 1] < EACH ? 0 : fill_the_pipe(conns[i], EACH, SIZE);
        assert_true(succeeded[0] > 0);
        assert_int_equal(pthread_create(&thread, NULL, resume_later, NULL), 0);
        close_sender();
        peer_send(me.peer, succeeded, sizeof succeeded);
        pthread_join(thread, NULL);
        return;
    }
    peer_receive(me.peer, succeeded, sizeof succeeded);
    for (size_t i = 0; i < CONNECTIONS; i++) {
        for (size_t number = 0; number < succeeded[i]; number++) {
            assert_ok(weft_recv(conns[i], scratch(SIZE), SIZE, number));
            weft_event event = next_event(me.queue);
            while (event.type == WEFT_CLOSED && event.conn != conns[i])
                event = next_event(me.queue);
            assert_pattern(check_event(event, WEFT_RECV, WEFT_OK, HERE).data, SIZE, number);
        }
    }
    side_close();
}

static void a_stopped_receiver_gets_what_waits_in_the_pipe(void)
{
    close_on_a_stopped_receiver(side_close);
}

static void shut_down_and_close(void)
{
    assert_ok(weft_shutdown(me.queue));
    while (next_event(me.queue).type != WEFT_SHUT_DOWN)
        continue;
    side_close();
}

static void a_shutdown_waits_for_a_stopped_receiver_too(void)
{
    close_on_a_stopped_receiver(shut_down_and_close);
}

/* ---- Pools ---- */

enum { SENDERS = 6, PER_SENDER = 3 };

static weft_pool *pool_of_one(void)
{
    weft_pool *pool = NULL;
    assert_ok(
        weft_pool_open(me.context, OPTIONS(pool, .lend_size = LENGTH, .lend_count = 1), &pool));
    return pool;
}

static void send_close_and_exit(struct peer *server, void *unused)
{
    (void)unused;
    me.peer = server;
    me.is_client = true;
    side_open(NULL);
    side_listen(NULL);
    send_all(establish(SHORT), PER_SENDER, LENGTH);
    side_close();
}

/* A round of the pool takes three timeouts. */
static void a_slow_pool_gets_all_from_senders_that_have_exited(void)
{
    struct peer *senders[SENDERS];
    size_t received[SENDERS] = { 0 };
    for (size_t i = 0; i < SENDERS; i++)
        senders[i] = peer_start(send_close_and_exit, NULL);
    side_open(NULL);
    side_listen(any_port());
    weft_pool *pool = pool_of_one();
    weft_queue *inbox = NULL;
    assert_ok(weft_queue_open(me.context, NULL, &inbox));
    for (size_t i = 0; i < SENDERS; i++) {
        weft_queue *queue = NULL; /* for its final event, which can come at any time */
        me.peer = senders[i];
        peer_send(me.peer, me.address, sizeof me.address);
        assert_ok(weft_queue_open(me.context, NULL, &queue));
        establish_on(queue, OPTIONS(conn, .user = &received[i], .pool = pool, .recv_queue = inbox,
                                    .close_timeout_us = TIMEOUT_US));
    }
    for (size_t i = 0; i < SENDERS; i++)
        peer_finish(senders[i]);
    me.peer = NULL;
    for (size_t i = 0; i < SENDERS * PER_SENDER; i++) {
        weft_event event = expect_on(inbox, WEFT_RECV, WEFT_OK);
        assert_pattern(event.data, LENGTH, (*(size_t *)event.user)++);
        sleep_us(TIMEOUT_US / 2);
        assert_ok(weft_pool_release(pool, event.data));
    }
    side_finish();
}

/* The receiver keeps finding its queue empty, so only the pool's turns show that it works. */
static void a_turn_awaited_at_a_pool_keeps_a_disconnect_alive(void)
{
    enum { CONNECTIONS = 24 };
    weft_pool *pool = me.is_client ? NULL : pool_of_one();
    weft_conn *conns[CONNECTIONS];
    for (size_t i = 0; i < CONNECTIONS; i++)
        conns[i] = establish(OPTIONS(conn, .pool = pool, .close_timeout_us = ROOMY_TIMEOUT_US));
    if (me.is_client) {
        for (size_t i = 0; i < CONNECTIONS; i++)
            assert_ok(weft_send(conns[i], "x", 1, 0, WEFT_DELIVERED | WEFT_SILENT));
        assert_ok(weft_disconnect(conns[CONNECTIONS - 1]));
        expect(WEFT_CLOSED, WEFT_OK);
        return;
    }
    for (size_t i = 1; i < CONNECTIONS; i++) {
        void *lent = expect(WEFT_RECV, WEFT_OK).data;
        check_no_event(me.queue, 2 * ROOMY_TIMEOUT_US / CONNECTIONS, HERE);
        assert_ok(weft_pool_release(pool, lent));
    }
    expect(WEFT_RECV, WEFT_OK);
    expect(WEFT_CLOSED, WEFT_OK);
}

static void pass_on(const weft_event *event, void *pipe_end)
{
    assert_int_equal(write(*(int *)pipe_end, event, sizeof *event), sizeof *event);
}

static weft_event take_passed(int pipe_end, int type)
{
    weft_event event;
    assert_true(is_readable_within(pipe_end, PATIENCE_US));
    assert_int_equal(read(pipe_end, &event, sizeof event), sizeof event);
    return check_event(event, type, WEFT_OK, HERE);
}

static void a_handler_may_pass_lent_buffers_to_a_slow_thread(void)
{
    if (me.is_client) {
        send_all(establish(SHORT), 3, LENGTH);
        side_close();
        tell("closed");
        return;
    }
    int ends[2];
    weft_queue *handled = NULL;
    weft_pool *pool = pool_of_one();
    assert_return_code(pipe(ends), errno);
    assert_ok(weft_queue_open(me.context, OPTIONS(queue, .handler = pass_on, .user = &ends[1]),
                              &handled));
    establish(OPTIONS(conn, .pool = pool, .recv_queue = handled, .close_timeout_us = TIMEOUT_US));
    await("closed");
    for (size_t i = 0; i < 3; i++) {
        void *lent = take_passed(ends[0], WEFT_RECV).data;
        assert_pattern(lent, LENGTH, i);
        sleep_us(3 * TIMEOUT_US);
        assert_ok(weft_pool_release(pool, lent));
    }
    expect(WEFT_CLOSED, WEFT_OK);
    close(ends[0]);
    close(ends[1]);
}

/* ---- Messages that nobody wants ---- */

static void a_receiver_that_only_waits_is_told_and_so_is_the_sender(void)
{
    weft_conn *conn = establish(SHORT);
    if (me.is_client) {
        send_all(conn, 1, LENGTH);
        assert_ok(weft_disconnect(conn));
    }
    expect(WEFT_CLOSED, WEFT_E_ABORTED);
    assert_contains(conn_info(conn).reason, me.is_client ? "posts no receives" : "post receives");
}

static void a_receiver_that_only_polls_is_told_when_the_sender_is_gone(void)
{
    weft_conn *conn = establish(SHORT);
    weft_event event;
    if (me.is_client) {
        send_all(conn, 1, LENGTH);
        assert_ok(weft_conn_close(conn));
        side_close();
        return;
    }
    WAIT_UNTIL(weft_poll(me.queue, &event, 1) == 1);
    check_event(event, WEFT_CLOSED, WEFT_E_ABORTED, HERE);
    assert_contains(conn_info(conn).reason, "never received");
}

/* Both sends have succeeded by then, so only the final event can tell their sender. */
static void a_sender_is_told_when_a_disconnect_drops_its_last_message(void)
{
    if (me.is_client) {
        send_all(me.conn, 2, LENGTH);
        tell("sent");
        expect(WEFT_CLOSED, WEFT_E_ABORTED);
        return;
    }
    await("sent");
    receive(me.conn, 0, LENGTH);
    await_waiting(me.conn, 1);
    assert_ok(weft_disconnect(me.conn));
    expect(WEFT_CLOSED, WEFT_OK);
}

/* The traffic of a neighbour on the link is not the stalled connection's progress. */
static void a_busy_link_does_not_keep_a_stalled_disconnect_alive(void)
{
    weft_queue *queue = NULL;
    weft_event event;
    struct area area = share(8, ALLOW_ALL);
    assert_ok(weft_queue_open(me.context, NULL, &queue));
    weft_conn *conn = establish_on(queue, SHORT);
    if (!me.is_client) {
        expect_on(queue, WEFT_CLOSED, WEFT_E_ABORTED);
        return;
    }
    assert_ok(weft_send(conn, "x", 1, 0, WEFT_SILENT));
    assert_ok(weft_disconnect(conn));
    for (int64_t began = now_us(); weft_poll(queue, &event, 1) == 0;) {
        assert_true(now_us() - began < PATIENCE_US);
        assert_ok(weft_write(me.conn, "y", 1, area.remote, 0, 0));
        expect(WEFT_WRITE, WEFT_OK);
    }
    check_event(event, WEFT_CLOSED, WEFT_E_ABORTED, HERE);
}

/* ---- Other work ---- */

/* Over shm the writes go direct, so the side that disconnects sees nothing of them. */
static void the_peers_long_writes_keep_a_disconnect_alive(void)
{
    enum { MOST = 100000 };
    me.allocates = true;
    me.conn = establish(OPTIONS(conn, .depth = MOST, .close_timeout_us = ROOMY_TIMEOUT_US));
    struct area area = share(BULK, ALLOW_ALL);
    if (!me.is_client) {
        await("posted");
        assert_ok(weft_disconnect(me.conn));
        expect(WEFT_CLOSED, WEFT_OK);
        return;
    }
    uint8_t *data = scratch(BULK);
    int64_t quickest = PATIENCE_US;
    for (int i = 0; i < 4; i++) {
        int64_t began = now_us();
        assert_ok(weft_write(me.conn, data, BULK, area.remote, 0, 0));
        expect(WEFT_WRITE, WEFT_OK);
        int64_t took = now_us() - began;
        quickest = took < quickest ? took : quickest;
    }
    assert_ok(weft_lock(me.context)); /* or the writes would be done as they are posted */
    for (int64_t work = 0; work < 2 * ROOMY_TIMEOUT_US; work += quickest)
        assert_ok(weft_write(me.conn, data, BULK, area.remote, 0, WEFT_SILENT));
    assert_ok(weft_unlock(me.context));
    tell("posted");
    expect(WEFT_CLOSED, WEFT_OK);
}

/* Every other connection has a message that is never received. */
static void each_of_many_connections_ends_as_it_deserves(void)
{
    enum { COUNT = 2000 };
    static weft_conn *conns[COUNT];
    static int statuses[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        statuses[i] = i % 2 ? WEFT_E_ABORTED : WEFT_OK;
        conns[i] = new_conn(OPTIONS(conn, .user = &statuses[i],
                                    .close_timeout_us = i % 2 ? TIMEOUT_US : PATIENCE_US));
        if (me.is_client)
            assert_ok(weft_connect(conns[i], me.address, NULL));
        else
            assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, conns[i], NULL, 0));
        expect(WEFT_CONNECTED, WEFT_OK);
    }
    meet("connected");
    for (size_t i = 0; me.is_client && i < COUNT; i++) {
        if (i % 2)
            assert_ok(weft_send(conns[i], "x", 1, 0, WEFT_SILENT));
        assert_ok(weft_disconnect(conns[i]));
    }
    int64_t began = now_us();
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(now_us() - began < PATIENCE_US); /* one timeout after another would be longer */
        weft_event event = next_event(me.queue);
        check_event(event, WEFT_CLOSED, *(int *)event.user, HERE);
        *(int *)event.user = 1; /* no status, so a second event fails */
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(a_receiver_may_sleep_between_messages),
        PAIR_TEST(what_succeeded_outlives_an_abort_of_the_rest),
        VICTIM_TESTS(a_receiver_may_sleep_after_the_senders_death),
        PAIR_TEST(a_stopped_receiver_that_gets_everything_ends_well),
        PAIR_TEST(a_stopped_receiver_gets_what_waits_in_the_pipe),
        PAIR_TEST(a_shutdown_waits_for_a_stopped_receiver_too),
        ISOLATED_TEST(a_slow_pool_gets_all_from_senders_that_have_exited),
        PAIR_TEST(a_turn_awaited_at_a_pool_keeps_a_disconnect_alive),
        PAIR_TEST(a_handler_may_pass_lent_buffers_to_a_slow_thread),
        PAIR_TEST(a_receiver_that_only_waits_is_told_and_so_is_the_sender),
        PAIR_TEST(a_receiver_that_only_polls_is_told_when_the_sender_is_gone),
        CONNECTED_TEST(a_sender_is_told_when_a_disconnect_drops_its_last_message),
        CONNECTED_TEST(a_busy_link_does_not_keep_a_stalled_disconnect_alive),
        PAIR_TEST(the_peers_long_writes_keep_a_disconnect_alive),
        PAIR_TEST(each_of_many_connections_ends_as_it_deserves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
