/* SPDX-License-Identifier: BSD-3-Clause */
/* Queues: polling, waiting, interrupting, the descriptor, and which queue an event goes to. */
#include "fixture.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>

/* Puts a connection's cancelled receives, and then its final event, on me.queue. */
static void make_events(uint64_t receives)
{
    weft_conn *conn = new_conn(NULL);
    for (uint64_t i = 0; i < receives; i++)
        POST(conn, .type = WEFT_RECV, .id = i);
    assert_ok(weft_disconnect(conn));
}

static void a_poll_takes_at_most_what_is_asked(void)
{
    weft_event events[4] = { 0 };
    assert_status(weft_poll(me.queue, events, 4), 0);
    make_events(4);
    assert_status(weft_poll(me.queue, NULL, 0), 0);
    assert_status(weft_poll(me.queue, events, 3), 3);
    assert_int_equal(events[2].id, 2);
    assert_int_equal(events[3].type, 0);
    assert_status(weft_wait(me.queue, events, 4, WEFT_FOREVER), 2);
    assert_int_equal(events[1].type, WEFT_CLOSED);
}

static void a_queue_never_overflows(void)
{
    enum { COUNT = 100000 };
    make_events(COUNT);
    for (uint64_t i = 0; i < COUNT; i++)
        expect_op(WEFT_RECV, i, WEFT_E_CANCELLED);
    expect(WEFT_CLOSED, WEFT_E_CANCELLED);
}

static void a_wait_lasts_until_its_timeout(void)
{
    weft_event event;
    assert_status(weft_wait(me.queue, &event, 1, 0), 0);
    int64_t began = now_us();
    assert_status(weft_wait(me.queue, &event, 1, QUIET_US), 0);
    assert_true(now_us() - began >= QUIET_US);

    make_events(0);
    began = now_us();
    assert_status(weft_wait(me.queue, NULL, 0, QUIET_US), 0); /* no event ends this one */
    assert_true(now_us() - began >= QUIET_US);
    expect(WEFT_CLOSED, WEFT_E_CANCELLED);
}

/* The pauses sweep the time at which a waiter stops spinning, where a wake-up could be lost. */
static void a_waiter_wakes_whenever_the_message_comes(void)
{
    for (int64_t round = 0; round < 300; round += SCALED(1, 3)) {
        POST(me.conn, .type = WEFT_RECV);
        if (!me.is_client)
            expect(WEFT_RECV, WEFT_OK);
        for (int64_t until = now_us() + round * round / 60; now_us() < until;)
            continue;
        POST(me.conn, .type = WEFT_SEND, .flags = WEFT_SILENT);
        if (me.is_client)
            expect(WEFT_RECV, WEFT_OK);
    }
}

static void an_interruption_ends_the_next_wait_that_finds_no_event(void)
{
    weft_event event;
    make_events(0);
    assert_ok(weft_queue_interrupt(me.queue));
    assert_ok(weft_queue_interrupt(me.queue));
    expect(WEFT_CLOSED, WEFT_E_CANCELLED);
    assert_status(weft_poll(me.queue, &event, 1), 0);
    assert_status(weft_wait(me.queue, &event, 1, PATIENCE_US), WEFT_E_INTERRUPTED);
    expect_quiet(); /* they did not add up */
}

struct waiter {
    pthread_t thread;
    weft_queue *queue;
    _Atomic int result;
    atomic_bool done;
};

static void *wait_for_ever(void *arg)
{
    struct waiter *waiter = arg;
    weft_event event;
    waiter->result = weft_wait(waiter->queue, &event, 1, WEFT_FOREVER);
    waiter->done = true;
    return NULL;
}

/* The pause lets the waiter fall asleep; each test holds as well if it has not. */
static void start_waiter(struct waiter *waiter, weft_queue *queue)
{
    *waiter = (struct waiter){ .queue = queue };
    assert_int_equal(pthread_create(&waiter->thread, NULL, wait_for_ever, waiter), 0);
    sleep_us(QUIET_US);
    assert_false(waiter->done);
}

static int finish_waiter(struct waiter *waiter)
{
    WAIT_UNTIL(waiter->done);
    pthread_join(waiter->thread, NULL);
    return waiter->result;
}

static void an_interruption_ends_one_wait_under_way(void)
{
    struct waiter waiters[2];
    start_waiter(&waiters[0], me.queue);
    start_waiter(&waiters[1], me.queue);
    assert_ok(weft_queue_interrupt(me.queue));
    WAIT_UNTIL(waiters[0].done || waiters[1].done);
    sleep_us(QUIET_US);
    assert_false(waiters[0].done && waiters[1].done);
    assert_ok(weft_queue_interrupt(me.queue));
    assert_status(finish_waiter(&waiters[0]), WEFT_E_INTERRUPTED);
    assert_status(finish_waiter(&waiters[1]), WEFT_E_INTERRUPTED);
}

static void an_event_made_by_another_thread_ends_a_wait(void)
{
    struct waiter waiter;
    start_waiter(&waiter, me.queue);
    make_events(0);
    assert_status(finish_waiter(&waiter), 1);
}

static void closing_a_queue_or_its_context_ends_its_waits(void)
{
    weft_queue *queue;
    assert_ok(weft_queue_open(me.context, NULL, &queue));
    struct waiter waiters[4];
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        start_waiter(&waiters[i], i < 2 ? queue : me.queue);
    assert_ok(weft_queue_close(queue));
    for (size_t i = 0; i < COUNT_OF(waiters); i++) {
        if (i == 2)
            side_close();
        assert_status(finish_waiter(&waiters[i]), WEFT_E_STALE);
    }
}

static void ignore(int number)
{
    (void)number;
}

static bool ends_on_a_signal(struct waiter *waiter)
{
    pthread_kill(waiter->thread, SIGUSR1);
    sleep_us(MILLISECOND);
    return waiter->done;
}

static void a_signal_ends_a_wait_only_if_asked(void)
{
    sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, NULL);
    weft_queue *interruptible;
    assert_ok(weft_queue_open(me.context, OPTIONS(queue, .interruptible = 1), &interruptible));
    struct waiter steady;
    struct waiter jumpy;

    /* Once alone, and once behind another waiter, since only one of them watches the links. */
    for (int round = 0; round < 2; round++) {
        if (round == 1)
            start_waiter(&steady, me.queue);
        start_waiter(&jumpy, interruptible);
        WAIT_UNTIL(ends_on_a_signal(&jumpy));
        assert_status(finish_waiter(&jumpy), WEFT_E_SIGNAL);
    }
    for (int i = 0; i < 10; i++)
        assert_false(ends_on_a_signal(&steady));
    assert_ok(weft_queue_interrupt(me.queue));
    assert_status(finish_waiter(&steady), WEFT_E_INTERRUPTED);
}

static void the_descriptor_is_readable_from_an_event_until_the_next_arming(void)
{
    int fd = weft_queue_fd(me.queue);
    assert_true(fd >= 0);
    assert_int_equal(weft_queue_fd(me.queue), fd);
    assert_ok(weft_queue_arm(me.queue));
    assert_false(is_readable_within(fd, QUIET_US));

    make_events(1);
    assert_true(is_readable_within(fd, PATIENCE_US));
    expect(WEFT_RECV, WEFT_E_CANCELLED);
    assert_ok(weft_queue_arm(me.queue));
    assert_true(is_readable_within(fd, 0)); /* an event is left */

    expect(WEFT_CLOSED, WEFT_E_CANCELLED);
    assert_true(is_readable_within(fd, 0));
    assert_ok(weft_queue_arm(me.queue));
    assert_false(is_readable_within(fd, 0));
}

static void arming_with_events_left_makes_a_new_edge(void)
{
    struct epoll_event edge = { .events = EPOLLIN | EPOLLET };
    int loop = epoll_create1(EPOLL_CLOEXEC);
    assert_int_equal(epoll_ctl(loop, EPOLL_CTL_ADD, weft_queue_fd(me.queue), &edge), 0);
    make_events(1);
    for (int left = 2; left >= 0; left--) {
        weft_event event;
        assert_ok(weft_queue_arm(me.queue));
        assert_int_equal(epoll_wait(loop, &edge, 1, 0), left > 0);
        assert_status(weft_poll(me.queue, &event, 1), left > 0);
    }
    close(loop);
}

static void an_event_loop_misses_no_message(void)
{
    int fd = weft_queue_fd(me.queue);
    for (uint64_t i = 0; i < SCALED(500, 100); i++) {
        POST(me.conn, .type = WEFT_RECV, .id = i);
        if (me.is_client)
            POST(me.conn, .type = WEFT_SEND, .flags = WEFT_SILENT);
        assert_ok(weft_queue_arm(me.queue));
        assert_true(is_readable_within(fd, PATIENCE_US));
        weft_event event;
        assert_status(weft_poll(me.queue, &event, 1), 1);
        check_id(check_event(event, WEFT_RECV, WEFT_OK, HERE), i, HERE);
        if (!me.is_client)
            POST(me.conn, .type = WEFT_SEND, .flags = WEFT_SILENT);
    }
}

static void ask_for_message(void)
{
    tell("next");
    await("sent");
}

/* A link that has just been busy rings no doorbell, so arming alone must find the second message.
 */
static void arming_finds_a_message_behind_one_that_waited(void)
{
    enum { BUSY_MESSAGES = 40, MANY_POLLS = 5000 };
    int fd = weft_queue_fd(me.queue);
    weft_event event;
    if (on_adapter())
        skip_because("an adapter does not show which messages wait");
    if (me.is_client) {
        for (int i = 0; i < BUSY_MESSAGES + 2; i++) {
            await("next");
            POST(me.conn, .type = WEFT_SEND);
            expect(WEFT_SEND, WEFT_OK);
            tell("sent");
        }
        return;
    }
    assert_ok(weft_lock(me.context));
    for (int i = 0; i < MANY_POLLS; i++)
        assert_status(weft_poll(me.queue, &event, 1), 0);
    for (int i = 0; i < BUSY_MESSAGES; i++) {
        POST(me.conn, .type = WEFT_RECV);
        ask_for_message();
        WAIT_UNTIL(weft_poll(me.queue, &event, 1) == 1);
    }
    ask_for_message();
    WAIT_UNTIL(weft_poll(me.queue, &event, 1) == 0 && conn_info(me.conn).waiting);
    assert_status(weft_poll(me.queue, &event, 1), 0);
    ask_for_message();
    for (int i = 0; i < 2; i++) {
        POST(me.conn, .type = WEFT_RECV);
        assert_ok(weft_queue_arm(me.queue));
        if (i == 0)
            assert_status(weft_poll(me.queue, &event, 1), 1);
    }
    assert_ok(weft_unlock(me.context));
    assert_true(is_readable_within(fd, PATIENCE_US));
    expect(WEFT_RECV, WEFT_OK);
}

static void sends_receives_and_connection_events_can_go_apart(void)
{
    weft_queue *sends;
    weft_queue *receives;
    assert_ok(weft_queue_open(me.context, NULL, &sends));
    assert_ok(weft_queue_open(me.context, NULL, &receives));
    weft_conn *conn = establish(OPTIONS(conn, .send_queue = sends, .recv_queue = receives));

    POST(conn, .type = WEFT_RECV);
    POST(conn, .type = WEFT_RECV);
    POST(conn, .type = WEFT_SEND, .flags = WEFT_DELIVERED);
    POST(conn, .type = WEFT_WRITE);
    expect_on(sends, WEFT_SEND, WEFT_OK);
    expect_on(sends, WEFT_WRITE, WEFT_OK);
    expect_on(receives, WEFT_RECV, WEFT_OK);
    meet("exchanged");
    assert_ok(weft_disconnect(conn));
    expect(WEFT_CLOSED, WEFT_OK);
    expect_on(receives, WEFT_RECV, WEFT_E_CANCELLED);

    assert_status(weft_queue_close(sends), WEFT_E_BUSY);
    assert_status(weft_queue_close(receives), WEFT_E_BUSY);
    assert_ok(weft_conn_close(conn));
    assert_ok(weft_queue_close(sends));
    assert_ok(weft_queue_close(receives));
}

static void a_queue_in_use_cannot_be_closed(void)
{
    weft_queue *queue;
    weft_conn *conn;
    assert_ok(weft_queue_open(me.context, NULL, &queue));
    assert_ok(weft_conn_open(queue, NULL, &conn));
    assert_status(weft_queue_close(queue), WEFT_E_BUSY);
    assert_ok(weft_listen(queue, any_port(), NULL, &me.listener));
    assert_ok(weft_conn_close(conn));
    assert_status(weft_queue_close(queue), WEFT_E_BUSY);
    assert_ok(weft_listener_close(me.listener));

    size_t descriptors = count_descriptors();
    assert_true(weft_queue_fd(queue) >= 0);
    assert_ok(weft_queue_close(queue));
    assert_in_range(count_descriptors(), 0, descriptors);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SOLO_TEST(a_poll_takes_at_most_what_is_asked),
        SOLO_TEST(a_queue_never_overflows),
        SOLO_TEST(a_wait_lasts_until_its_timeout),
        CONNECTED_TEST(a_waiter_wakes_whenever_the_message_comes),
        SOLO_TEST(an_interruption_ends_the_next_wait_that_finds_no_event),
        SOLO_TEST(an_interruption_ends_one_wait_under_way),
        SOLO_TEST(an_event_made_by_another_thread_ends_a_wait),
        SOLO_TEST(closing_a_queue_or_its_context_ends_its_waits),
        SOLO_TEST(a_signal_ends_a_wait_only_if_asked),
        SOLO_TEST(the_descriptor_is_readable_from_an_event_until_the_next_arming),
        SOLO_TEST(arming_with_events_left_makes_a_new_edge),
        CONNECTED_TEST(an_event_loop_misses_no_message),
        CONNECTED_TEST(arming_finds_a_message_behind_one_that_waited),
        PAIR_TEST(sends_receives_and_connection_events_can_go_apart),
        SOLO_TEST(a_queue_in_use_cannot_be_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
