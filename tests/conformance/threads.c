/* SPDX-License-Identifier: BSD-3-Clause */
/* Promise 9: every call is thread-safe. These tests say most under TSan. */
#include "fixture.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4 };

struct worker {
    pthread_t thread;
    void (*work)(size_t index, void *arg);
    size_t index;
    void *arg;
};

static void *run_worker(void *arg)
{
    const struct worker *worker = arg;
    worker->work(worker->index, worker->arg);
    return NULL;
}

static void on_threads(void (*work)(size_t index, void *arg), void *arg)
{
    struct worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){ .work = work, .index = i, .arg = arg };
        assert_int_equal(pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
}

#define MOST_EACH 2000U
#define EACH SCALED(MOST_EACH, 100U)

static void send_numbers(size_t index, void *arg)
{
    (void)arg;
    for (uint64_t i = 0; i < EACH; i++) {
        uint64_t message[] = { index, i };
        assert_ok(weft_send(me.conn, message, sizeof(message), 0, WEFT_COPY));
        expect(WEFT_SEND, WEFT_OK); /* its own, or another thread's */
    }
}

static void threads_share_a_connection_and_each_keeps_its_order(void)
{
    if (me.is_client) {
        on_threads(send_numbers, NULL);
        return;
    }
    uint64_t next[THREADS] = { 0 };
    for (unsigned i = 0; i < THREADS * EACH; i++) {
        uint64_t message[2];
        assert_ok(weft_recv(me.conn, message, sizeof(message), 0));
        expect(WEFT_RECV, WEFT_OK);
        assert_in_range(message[0], 0, THREADS - 1);
        assert_int_equal(message[1], next[message[0]]++);
    }
}

struct lending {
    weft_pool *pool;
    atomic_bool seen[THREADS][MOST_EACH];
};

static void take_numbers(size_t index, void *arg)
{
    (void)index;
    struct lending *lending = arg;
    for (unsigned i = 0; i < EACH; i++) {
        uint64_t *message = expect(WEFT_RECV, WEFT_OK).data;
        assert_true(message[0] < THREADS && message[1] < EACH);
        assert_false(atomic_exchange(&lending->seen[message[0]][message[1]], true));
        assert_ok(weft_pool_release(lending->pool, message));
    }
}

static void threads_share_a_queue_and_each_event_goes_to_one(void)
{
    static struct lending lending;
    assert_ok(
        weft_pool_open(me.context, OPTIONS(pool, .lend_size = 16, .lend_count = 8), &lending.pool));
    me.conn = establish(OPTIONS(conn, .pool = lending.pool));
    on_threads(me.is_client ? send_numbers : take_numbers, &lending);
}

struct lane {
    weft_queue *queue;
    weft_conn *conn;
};

static void play_in_lane(size_t index, void *lanes)
{
    const struct lane *lane = (struct lane *)lanes + index;
    for (uint64_t i = 0; i < SCALED(300, 50); i++) {
        uint64_t ball = UINT64_MAX;
        assert_ok(weft_recv(lane->conn, &ball, sizeof(ball), 0));
        if (me.is_client)
            assert_ok(weft_send(lane->conn, &i, sizeof(i), 0, WEFT_COPY | WEFT_SILENT));
        expect_on(lane->queue, WEFT_RECV, WEFT_OK);
        assert_int_equal(ball, i);
        if (!me.is_client)
            assert_ok(weft_send(lane->conn, &i, sizeof(i), 0, WEFT_COPY | WEFT_SILENT));
    }
}

/* Whichever thread makes progress must wake the others. */
static void threads_wait_on_queues_of_their_own(void)
{
    struct lane lanes[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        assert_ok(weft_queue_open(me.context, NULL, &lanes[i].queue));
        lanes[i].conn = establish_on(lanes[i].queue, NULL);
    }
    on_threads(play_in_lane, lanes);
}

/* Makes and closes one object of each kind, and uses them for a write to itself. */
static void live_a_life(weft_context *context)
{
    weft_queue *queue;
    weft_queue *dialler_queue;
    weft_listener *listener;
    weft_conn *dialler;
    weft_conn *acceptor;
    weft_pool *pool;
    weft_region *region;
    weft_region_info info = { .size = sizeof(info) };
    assert_ok(weft_queue_open(context, NULL, &queue));
    assert_ok(weft_queue_open(context, NULL, &dialler_queue));
    assert_ok(weft_pool_open(context, NULL, &pool));
    assert_ok(weft_region_allocate(context, 6, ALLOW_ALL, NULL, &region));
    assert_ok(weft_region_query(region, &info));
    assert_ok(weft_listen(queue, any_port(), NULL, &listener));
    weft_listener_info where = listener_info(listener);
    assert_ok(weft_dial(dialler_queue, where.address, &dialler));
    assert_ok(weft_conn_open(queue, OPTIONS(conn, .pool = pool), &acceptor));
    assert_ok(weft_accept(expect_on(queue, WEFT_REQUEST, WEFT_OK).request, acceptor, NULL, 0));

    assert_ok(weft_write(dialler, "hello", 6, info.remote, 0, 0));
    expect_on(dialler_queue, WEFT_CONNECTED, WEFT_OK);
    expect_on(dialler_queue, WEFT_WRITE, WEFT_OK);
    assert_string_equal(info.data, "hello");

    assert_ok(weft_conn_close(dialler));
    assert_ok(weft_conn_close(acceptor));
    assert_ok(weft_listener_close(listener));
    assert_ok(weft_region_close(region));
    assert_ok(weft_pool_close(pool));
    assert_ok(weft_queue_close(dialler_queue));
    assert_ok(weft_queue_close(queue));
}

static void live_lives(size_t index, void *shared)
{
    (void)index;
    for (int i = 0; i < SCALED(10, 3); i++) {
        weft_context *context = shared;
        if (!shared)
            assert_ok(weft_open(NULL, &context, NULL));
        live_a_life(context);
        if (!shared)
            assert_ok(weft_close(context));
    }
}

static void threads_make_and_close_objects_in_one_context(void)
{
    on_threads(live_lives, me.context);
}

static void threads_open_and_close_contexts_of_their_own(void)
{
    on_threads(live_lives, NULL);
}

struct race {
    weft_context *context;
    weft_queue *queue;
    weft_conn *conn;
    bool closes_context;
    atomic_int racing;
};

static int use_somehow(const struct race *race, size_t index)
{
    weft_conn_info info = { .size = sizeof(info) };
    if (index == 1 && race->closes_context)
        return weft_poll(race->queue, NULL, 0);
    return index == 2 ? weft_conn_query(race->conn, &info) : weft_recv(race->conn, NULL, 0, 0);
}

static void close_or_use(size_t index, void *arg)
{
    struct race *race = arg;
    if (index == 0) {
        WAIT_UNTIL(race->racing == THREADS - 1);
        assert_ok(race->closes_context ? weft_close(race->context) : weft_conn_close(race->conn));
        return;
    }
    race->racing++;
    int result;
    WAIT_UNTIL((result = use_somehow(race, index)) != WEFT_OK && result != WEFT_E_CLOSED);
    assert_status(result, WEFT_E_STALE);
}

static void a_handle_closed_under_other_threads_turns_stale(void)
{
    for (int round = 0; round < SCALED(40, 6); round++) {
        struct race race = { .closes_context = round % 2 };
        assert_ok(weft_open(NULL, &race.context, &race.queue));
        assert_ok(weft_conn_open(race.queue, NULL, &race.conn));
        on_threads(close_or_use, &race);
        if (!race.closes_context)
            assert_ok(weft_close(race.context));
    }
}

static void count_under_the_lock(size_t index, void *counter)
{
    (void)index;
    for (int i = 0; i < 20000; i++) {
        assert_ok(weft_lock(me.context));
        ++*(volatile uint64_t *)counter;
        assert_ok(weft_unlock(me.context));
    }
}

static void the_lock_excludes_other_threads(void)
{
    uint64_t counter = 0;
    count_under_the_lock(0, &counter); /* first as the sole caller */
    on_threads(count_under_the_lock, &counter);
    assert_int_equal(counter, (THREADS + 1) * 20000);
}

static void fail_in_its_own_way(size_t index, void *barrier)
{
    char address[32];
    weft_conn *conn;
    snprintf(address, sizeof(address), "thread-%zu", index);
    assert_status(weft_dial(me.queue, address, &conn), WEFT_E_ADDRESS);
    pthread_barrier_wait(barrier);
    assert_contains(weft_last_error(), address);
}

static void each_thread_has_its_own_last_error(void)
{
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS);
    on_threads(fail_in_its_own_way, &barrier);
    pthread_barrier_destroy(&barrier);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED_TEST(threads_share_a_connection_and_each_keeps_its_order),
        PAIR_TEST(threads_share_a_queue_and_each_event_goes_to_one),
        PAIR_TEST(threads_wait_on_queues_of_their_own),
        SOLO_TEST(threads_make_and_close_objects_in_one_context),
        SOLO_TEST(threads_open_and_close_contexts_of_their_own),
        SOLO_TEST(a_handle_closed_under_other_threads_turns_stale),
        SOLO_TEST(the_lock_excludes_other_threads),
        SOLO_TEST(each_thread_has_its_own_last_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
