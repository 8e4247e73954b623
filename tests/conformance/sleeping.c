/* SPDX-License-Identifier: BSD-3-Clause */
/* Which thread a message wakes, by the kernel's count of sleeps; and that no wake-up is lost. */
#include "fixture.h"

#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

enum { WARM_UP = 20, ROUNDS = 200, FEW = ROUNDS / 4, SIZE = 100 };

static bool is_shm(void)
{
    return transport_is("shm");
}

/* Fails if the line's thread has exited. */
static bool read_line(const char *path, char line[256])
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool was_read = fgets(line, 256, file);
    fclose(file);
    return was_read;
}

/* Calls `measure` with the folder in /proc of each of a process's threads, and adds up. */
static size_t sum_threads(pid_t pid, size_t (*measure)(const char *folder))
{
    char pattern[64];
    glob_t found;
    size_t sum = 0;
    snprintf(pattern, sizeof(pattern), "/proc/%d/task/*", pid);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        sum += measure(found.gl_pathv[i]);
    globfree(&found);
    return sum;
}

static size_t is_awake(const char *folder)
{
    char path[96], line[256];
    snprintf(path, sizeof(path), "%s/stat", folder);
    return !read_line(path, line) || !strstr(line, ") S "); /* after an exit, look again */
}

static size_t count_sleeps(const char *folder)
{
    char path[96];
    snprintf(path, sizeof(path), "%s/status", folder);
    return proc_number(path, "voluntary_ctxt_switches");
}

static size_t count_if_background(const char *folder)
{
    char path[96], line[256];
    snprintf(path, sizeof(path), "%s/comm", folder);
    return read_line(path, line) && strcmp(line, "weft\n") == 0 ? count_sleeps(folder) : 0;
}

static size_t background_sleeps(void)
{
    return sum_threads(getpid(), count_if_background);
}

static void await_sleeping_peer(void)
{
    WAIT_UNTIL(sum_threads(peer_pid(me.peer), is_awake) == 0);
}

/* ---- A server that sleeps between requests. The client is its parent. ---- */

static weft_pool *lending_pool(void)
{
    weft_pool *pool;
    assert_ok(weft_pool_open(me.context, OPTIONS(pool, .lend_size = SIZE), &pool));
    return pool;
}

static uint8_t placed[SIZE];

static int place_in_one_buffer(weft_placement *placement, void *user)
{
    (void)user;
    placement->buffers[0] = (weft_buffer){ .data = placed, .length = SIZE };
    return 1;
}

static void send_request(weft_conn *conn, uint64_t round)
{
    uint8_t request[SIZE];
    pattern_fill(request, SIZE, round);
    assert_ok(weft_send(conn, request, SIZE, 0, WEFT_SILENT | WEFT_COPY));
}

static weft_event wait_in_poll(void)
{
    weft_event event;
    do {
        assert_ok(weft_queue_arm(me.queue));
        assert_true(is_readable_within(weft_queue_fd(me.queue), PATIENCE_US));
    } while (weft_poll(me.queue, &event, 1) == 0);
    return event;
}

static weft_event wait_in_weft(void)
{
    return next_event(me.queue);
}

/* Returns how often the server's background thread woke. `pool` is null for posted receives. */
static size_t serve_sleepily(weft_conn *conn, weft_pool *pool, weft_event (*wait)(void), int rounds)
{
    size_t before = background_sleeps();
    uint8_t buffer[SIZE];
    for (uint64_t round = 0; round < (uint64_t)rounds; round++) {
        if (me.is_client) {
            peer_await(me.peer, "ready");
            await_sleeping_peer();
            send_request(conn, round);
            continue;
        }
        if (!pool)
            assert_ok(weft_recv(conn, buffer, SIZE, 0));
        peer_tell(me.peer, "ready");
        weft_event event = check_event(wait(), WEFT_RECV, WEFT_OK, HERE);
        assert_pattern(event.data, SIZE, round);
        if (pool && event.data != placed)
            assert_ok(weft_pool_release(pool, event.data));
    }
    return me.is_client ? 0 : background_sleeps() - before;
}

static void expect_direct_wake_ups(weft_pool *pool, weft_event (*wait)(void))
{
    if (!me.is_client && wait == wait_in_poll)
        assert_true(weft_queue_fd(me.queue) >= 0);
    me.conn = establish(OPTIONS(conn, .pool = pool));
    serve_sleepily(me.conn, pool, wait, WARM_UP);
    assert_in_range(serve_sleepily(me.conn, pool, wait, ROUNDS), 0, FEW);
}

static void a_message_wakes_the_waiting_thread_and_no_other(void)
{
    expect_direct_wake_ups(NULL, wait_in_weft);
}

static void a_message_wakes_an_event_loop_and_no_other_thread(void)
{
    if (!is_shm())
        skip_because("only shm tells a plain message from work for the background thread");
    expect_direct_wake_ups(NULL, wait_in_poll);
}

static void a_message_that_is_placed_late_wakes_an_event_loop_and_no_other_thread(void)
{
    weft_pool *pool;
    if (!is_shm())
        skip_because("only shm tells a plain message from work for the background thread");
    assert_int_equal(weft_pool_open(me.context, OPTIONS(pool, .place_late = 1), &pool),
                     WEFT_E_INVALID);
    assert_ok(weft_pool_open(me.context,
                             OPTIONS(pool, .place = place_in_one_buffer, .place_late = 1), &pool));
    expect_direct_wake_ups(pool, wait_in_poll);
}

/* ---- After that, the server is busy elsewhere ---- */

static void take_requests(weft_pool *pool, uint64_t count)
{
    for (uint64_t round = 0; !me.is_client && round < count; round++) {
        weft_event event = expect(WEFT_RECV, WEFT_OK);
        assert_pattern(event.data, SIZE, round);
        assert_ok(weft_pool_release(pool, event.data));
    }
}

static void a_plain_message_for_a_lending_pool_wakes_nobody(void)
{
    if (!is_shm())
        skip_because("only shm tells a plain message from work for the background thread");
    weft_pool *pool = lending_pool();
    expect_direct_wake_ups(pool, wait_in_weft);
    size_t before = background_sleeps();
    meet("away");
    for (uint64_t round = 0; me.is_client && round < ROUNDS; round++) {
        await_sleeping_peer();
        send_request(me.conn, round);
    }
    meet("sent");
    if (!me.is_client)
        assert_in_range(background_sleeps() - before, 0, FEW);
    take_requests(pool, ROUNDS);
}

static void an_access_behind_a_plain_message_needs_no_call(void)
{
    weft_pool *pool = lending_pool();
    expect_direct_wake_ups(pool, wait_in_weft);
    struct area area = share(8, ALLOW_ALL);
    meet("away");
    if (me.is_client) {
        await_sleeping_peer();
        send_request(me.conn, 0);
        assert_ok(weft_write(me.conn, "written", 8, area.remote, 1, 0));
        expect_op(WEFT_WRITE, 1, WEFT_OK);
    }
    meet("written");
    take_requests(pool, 1);
}

static void more_plain_messages_than_a_window_need_no_call(void)
{
    enum { COUNT = 1500 }; /* the pool takes 1024, and the window the rest */
    weft_pool *pool = lending_pool();
    expect_direct_wake_ups(pool, wait_in_weft);
    meet("away");
    uint8_t request[SIZE];
    for (uint64_t round = 0; me.is_client && round < COUNT; round++) {
        pattern_fill(request, SIZE, round);
        assert_ok(weft_send(me.conn, request, SIZE, 0, 0));
        expect(WEFT_SEND, WEFT_OK);
    }
    meet("sent");
    take_requests(pool, COUNT);
}

static void a_posted_receive_is_filled_with_no_call(void)
{
    uint8_t *buffer = scratch(8);
    expect_direct_wake_ups(NULL, wait_in_weft);
    if (me.is_client) {
        await("posted");
        assert_ok(weft_send(me.conn, "message", 8, 0, WEFT_SILENT));
        return;
    }
    assert_ok(weft_recv(me.conn, buffer, 8, 0));
    tell("posted");
    WAIT_UNTIL(peek_word(buffer) != 0);
    expect(WEFT_RECV, WEFT_OK);
}

static void a_link_that_woke_one_queue_also_serves_a_second(void)
{
    weft_queue *second;
    weft_pool *pool = lending_pool();
    expect_direct_wake_ups(pool, wait_in_weft);
    assert_ok(weft_queue_open(me.context, NULL, &second));
    weft_conn *conns[] = { me.conn, establish_on(second, OPTIONS(conn, .pool = pool)) };
    weft_queue *queues[] = { me.queue, second };
    for (int turn = 0; turn < 4; turn++) {
        me.queue = queues[(turn + 1) % 2];
        serve_sleepily(conns[(turn + 1) % 2], pool, wait_in_weft, 2 * WARM_UP);
    }
}

static void a_queue_can_be_waited_on_in_both_ways_by_turns(void)
{
    weft_pool *pool = lending_pool();
    expect_direct_wake_ups(pool, wait_in_weft);
    assert_true(weft_queue_fd(me.queue) >= 0);
    for (int turn = 0; turn < 4; turn++)
        serve_sleepily(me.conn, pool, turn % 2 ? wait_in_weft : wait_in_poll, 2 * WARM_UP);
}

/* ---- A thread that polls beside one that sleeps ---- */

static atomic_bool polling;

static void *poll_in_fits(void *queue)
{
    for (uint64_t state = test_seed(); polling; sleep_us((int64_t)random_below(&state, 3000)))
        for (size_t polls = random_below(&state, 3000); polls > 0; polls--)
            assert_int_equal(weft_poll(queue, NULL, 0), 0);
    return NULL;
}

static void a_sleeper_misses_nothing_while_another_thread_polls_in_fits(void)
{
    pthread_t poller;
    weft_queue *other;
    weft_pool *pool = lending_pool();
    expect_direct_wake_ups(pool, wait_in_weft);
    assert_ok(weft_queue_open(me.context, NULL, &other));
    polling = !me.is_client;
    assert_int_equal(pthread_create(&poller, NULL, poll_in_fits, other), 0);
    serve_sleepily(me.conn, pool, wait_in_weft, ROUNDS);
    polling = false;
    pthread_join(poller, NULL);
}

static void *take_one(void *event)
{
    *(weft_event *)event = next_event(me.queue);
    return NULL;
}

/* The link wakes the sleeper, which cannot get the lock. */
static void a_poller_that_holds_the_lock_sees_what_woke_a_sleeper(void)
{
    pthread_t sleeper;
    weft_event taken;
    weft_queue *other;
    uint8_t buffer[SIZE];
    expect_direct_wake_ups(NULL, wait_in_weft);
    if (me.is_client) {
        await("waiting");
        await_sleeping_peer();
        tell("asleep");
        await("locked");
        send_request(me.conn, 0);
        return;
    }
    assert_ok(weft_queue_open(me.context, NULL, &other));
    assert_ok(weft_recv(me.conn, buffer, SIZE, 0));
    assert_int_equal(pthread_create(&sleeper, NULL, take_one, &taken), 0);
    tell("waiting");
    await("asleep");
    assert_ok(weft_lock(me.context));
    tell("locked");
    for (int64_t began = now_us(); conn_info(me.conn).received == WARM_UP + ROUNDS;) {
        assert_ok(weft_poll(other, NULL, 0));
        assert_in_range(now_us() - began, 0, PATIENCE_US);
    }
    assert_ok(weft_unlock(me.context));
    pthread_join(sleeper, NULL);
    assert_pattern(taken.data, SIZE, 0);
}

static void queues_that_were_once_slept_on_keep_few_descriptors(void)
{
    enum { QUEUES = 100 };
    size_t before = count_descriptors();
    for (int i = 0; i < QUEUES; i++) {
        weft_queue *queue;
        assert_ok(weft_queue_open(me.context, NULL, &queue));
        check_no_event(queue, MILLISECOND, HERE);
    }
    assert_in_range(count_descriptors() - before, 0, QUEUES / 2);
}

/* ---- Sends that nothing follows ---- */

/* The client is a child, and stops itself: no thread of its own can flush after that. */
static void sends_leave_at_once_after_a_burst(void)
{
    enum { BURST = 64 };
    char byte;
    for (int i = 0; !me.is_client && i < BURST + 2; i++)
        assert_ok(weft_recv(me.conn, &byte, 1, 0));
    meet("posted");
    if (me.is_client) {
        for (int i = 0; i < BURST + 2; i++) {
            assert_ok(weft_send(me.conn, "", 1, 0, WEFT_SILENT));
            if (i == BURST - 1)
                assert_ok(weft_poll(me.queue, NULL, 0));
        }
        raise(SIGSTOP);
        tell("resumed");
        return;
    }
    for (int i = 0; i < BURST + 2; i++)
        expect(WEFT_RECV, WEFT_OK);
    while (!peer_has_spoken(me.peer)) {
        kill(peer_pid(me.peer), SIGCONT);
        expect_quiet();
    }
    await("resumed");
}

static void a_burst_of_connects_needs_no_further_call(void)
{
    enum { BURST = 50 };
    weft_conn *conns[BURST];
    establish(NULL);
    for (size_t i = 0; i < BURST; i++)
        if (me.is_client)
            assert_ok(weft_dial(me.queue, me.address, &conns[i]));
        else
            assert_ok(weft_reject(expect(WEFT_REQUEST, WEFT_OK).request, NULL, 0));
    meet("all have come");
    for (size_t i = 0; me.is_client && i < BURST; i++)
        expect(WEFT_CLOSED, WEFT_E_REJECTED);
    meet("all are answered");
}

/* ---- Idleness ---- */

static size_t ring_bytes(void)
{
    char line[512];
    size_t sum = 0;
    bool is_ring = false;
    FILE *maps = fopen("/proc/self/smaps", "re");
    assert_non_null(maps);
    while (fgets(line, sizeof(line), maps)) {
        is_ring |= strstr(line, "weft-rings") != NULL;
        if (is_ring && strncmp(line, "Rss:", 4) == 0) {
            sum += strtoull(line + 4, NULL, 10) * KIB;
            is_ring = false;
        }
    }
    fclose(maps);
    return sum;
}

static void exchange(size_t length, uint64_t seed)
{
    uint8_t *buffer = scratch(length);
    assert_ok(weft_recv(me.conn, buffer, length, 0));
    assert_ok(weft_send(me.conn, scratch_pattern(length, seed), length, 0, WEFT_DELIVERED));
    for (int i = 0; i < 2; i++)
        assert_ok(next_event(me.queue).status);
    assert_pattern(buffer, length, seed);
}

static void an_idle_ring_gives_its_pages_back_and_works_on(void)
{
    static const size_t lengths[] = { MIB, 300 * KIB + 1 };
    if (!is_shm())
        skip_because("only shm has rings");
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        exchange(lengths[i], i);
        WAIT_UNTIL(ring_bytes() <= 64 * KIB);
        meet("shrunk");
    }
    exchange(2 * MIB, 9);
}

static size_t anonymous_bytes(void)
{
    return proc_number("/proc/self/smaps_rollup", "Anonymous") * KIB;
}

/* The blocks are too short to be read straight into the region. */
static void an_idle_tcp_link_gives_its_buffers_back(void)
{
    if (!transport_is("tcp") || UNDER_SANITIZER || UNDER_QEMU)
        skip_because("it counts the pages of a plain tcp link");
    enum { BLOCK = 32 * KIB, BLOCKS = 512 };
    uint8_t *block = scratch_pattern(BLOCK, 1);
    struct area area = share(BLOCK, WEFT_ALLOW_WRITE);
    size_t before = anonymous_bytes();
    meet("measured");
    for (size_t i = 0; me.is_client && i < BLOCKS; i++)
        assert_ok(
            weft_write(me.conn, block, BLOCK, area.remote, 0, i + 1 < BLOCKS ? WEFT_SILENT : 0));
    if (me.is_client)
        expect(WEFT_WRITE, WEFT_OK);
    meet("written");
    if (!me.is_client)
        WAIT_UNTIL(anonymous_bytes() <= before + BLOCK + 128 * KIB);
    meet("shrunk");
    exchange(MIB, 2);
}

/* A thread that has not slept again has not woken, and so has made no system call. */
static void an_idle_context_makes_no_system_call_for_ten_seconds(void)
{
    if (UNDER_SANITIZER)
        skip_because("a sanitizer's own thread would be counted");
    exchange(MIB, 1);
    if (!me.is_parent) {
        expect(WEFT_CLOSED, WEFT_OK);
        return;
    }
    size_t sleeps = 0;
    for (int64_t began = now_us(), since = began; now_us() - since < 10 * SECOND;) {
        size_t before = sleeps;
        sleep_us(100 * MILLISECOND);
        sleeps = sum_threads(peer_pid(me.peer), count_sleeps) + background_sleeps();
        since = sleeps == before ? since : now_us();
        assert_in_range(since - began, 0, 10 * SECOND);
    }
    assert_ok(weft_disconnect(me.conn));
    expect(WEFT_CLOSED, WEFT_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(a_message_wakes_the_waiting_thread_and_no_other),
        PAIR_TEST(a_message_wakes_an_event_loop_and_no_other_thread),
        PAIR_TEST(a_message_that_is_placed_late_wakes_an_event_loop_and_no_other_thread),
        PAIR_TEST(a_plain_message_for_a_lending_pool_wakes_nobody),
        PAIR_TEST(an_access_behind_a_plain_message_needs_no_call),
        PAIR_TEST(more_plain_messages_than_a_window_need_no_call),
        PAIR_TEST(a_posted_receive_is_filled_with_no_call),
        PAIR_TEST(a_link_that_woke_one_queue_also_serves_a_second),
        PAIR_TEST(a_queue_can_be_waited_on_in_both_ways_by_turns),
        PAIR_TEST(a_sleeper_misses_nothing_while_another_thread_polls_in_fits),
        PAIR_TEST(a_poller_that_holds_the_lock_sees_what_woke_a_sleeper),
        SOLO_TEST(queues_that_were_once_slept_on_keep_few_descriptors),
        PLANNED_TEST(sends_leave_at_once_after_a_burst, "", .connected = true,
                     .server_is_parent = true),
        PAIR_TEST(a_burst_of_connects_needs_no_further_call),
        CONNECTED_TEST(an_idle_tcp_link_gives_its_buffers_back),
        CONNECTED_TEST(an_idle_ring_gives_its_pages_back_and_works_on),
        CONNECTED_TEST(an_idle_context_makes_no_system_call_for_ten_seconds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
