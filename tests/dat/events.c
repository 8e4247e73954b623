/* SPDX-License-Identifier: BSD-3-Clause */
/* Dispatchers, waits and notification objects. */
#include "side.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

static struct side side;

/* A thread in dat_evd_wait(). */
struct waiter {
    pthread_t thread;
    DAT_EVD_HANDLE evd;
    DAT_COUNT threshold, more;
    DAT_RETURN status;
    atomic_bool is_done;
};

static void *wait_for_event(void *argument)
{
    struct waiter *waiter = argument;
    DAT_EVENT event;

    waiter->status = dat_evd_wait(waiter->evd, PATIENCE, waiter->threshold, &event, &waiter->more);
    waiter->is_done = true;
    return NULL;
}

static bool has_waiter(DAT_EVD_HANDLE evd)
{
    return DAT_GET_TYPE(dat_evd_dequeue(evd, &(DAT_EVENT){ 0 })) == DAT_INVALID_STATE;
}

static void waiter_start(struct waiter *waiter, DAT_EVD_HANDLE evd, DAT_COUNT threshold)
{
    *waiter = (struct waiter){ .evd = evd, .threshold = threshold };
    assert_int_equal(pthread_create(&waiter->thread, NULL, wait_for_event, waiter), 0);
    WAIT_UNTIL(has_waiter(evd));
}

static DAT_RETURN waiter_finish(struct waiter *waiter)
{
    pthread_join(waiter->thread, NULL);
    return waiter->status;
}

static DAT_EVD_HANDLE open_with_dispatcher(DAT_COUNT qlen)
{
    side_open(&side);
    return side_dispatcher(&side, qlen, DAT_EVD_SOFTWARE_FLAG);
}

static void a_wait_takes_one_event_and_counts_the_rest(void)
{
    DAT_EVD_HANDLE evd = open_with_dispatcher(4);
    char marks[3];
    DAT_EVENT event;
    DAT_COUNT more;

    assert_int_equal(dat_evd_dequeue(side.received, &event), DAT_QUEUE_EMPTY); /* with no class */
    assert_status(dat_evd_wait(evd, 0, 0, &event, &more), DAT_INVALID_PARAMETER);
    assert_status(dat_evd_wait(evd, 0, 5, &event, &more), DAT_INVALID_PARAMETER);
    assert_status(dat_evd_wait(evd, 0, 1, &event, &more), DAT_TIMEOUT_EXPIRED);
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        assert_ok(post_software_event(evd, &marks[i]));

    int64_t began = now_us();
    assert_status(dat_evd_wait(evd, A_MOMENT, 4, &event, &more), DAT_TIMEOUT_EXPIRED);
    assert_true(now_us() - began >= A_MOMENT);
    assert_int_equal(more, 3);
    assert_ok(dat_evd_wait(evd, 0, 3, &event, &more));
    assert_ptr_equal(event.event_data.software_event_data.pointer, &marks[0]);
    assert_int_equal(more, 2);
    side_close(&side);
}

static void a_waiter_has_the_dispatcher_until_its_threshold(void)
{
    DAT_EVD_HANDLE evd = open_with_dispatcher(4);
    struct waiter waiter;
    DAT_EVENT event;
    DAT_COUNT more;

    waiter_start(&waiter, evd, 2);
    assert_status(dat_evd_wait(evd, 0, 1, &event, &more), DAT_INVALID_STATE);
    assert_status(dat_evd_resize(evd, 8), DAT_INVALID_STATE);
    assert_ok(post_software_event(evd, NULL));
    sleep_us(A_MOMENT);
    assert_false(waiter.is_done);
    assert_ok(post_software_event(evd, NULL));
    assert_ok(waiter_finish(&waiter));
    assert_int_equal(waiter.more, 1);
    side_close(&side);
}

static void resizing_keeps_the_events(void)
{
    DAT_EVD_HANDLE evd = open_with_dispatcher(2);
    char marks[40];

    assert_ok(post_software_event(evd, &marks[0]));
    assert_ok(post_software_event(evd, &marks[1]));
    assert_status(post_software_event(evd, NULL), DAT_QUEUE_FULL);
    assert_status(dat_evd_resize(evd, 1), DAT_INVALID_STATE);
    assert_status(dat_evd_resize(evd, 0), DAT_INVALID_PARAMETER);
    assert_ok(dat_evd_resize(evd, COUNT_OF(marks)));
    for (size_t i = 2; i < COUNT_OF(marks); i++)
        assert_ok(post_software_event(evd, &marks[i]));
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        DAT_EVENT event = expect_event(evd, DAT_SOFTWARE_EVENT);
        assert_ptr_equal(event.event_data.software_event_data.pointer, &marks[i]);
    }
    side_close(&side);
}

static void unwaitable_wakes_the_waiter(void)
{
    DAT_EVD_HANDLE evd = open_with_dispatcher(4);
    struct waiter waiter;
    DAT_EVENT event;
    DAT_COUNT more;

    waiter_start(&waiter, evd, 1);
    assert_ok(dat_evd_set_unwaitable(evd));
    assert_status(waiter_finish(&waiter), DAT_INVALID_STATE);
    assert_ok(post_software_event(evd, NULL));
    assert_status(dat_evd_wait(evd, 0, 1, &event, &more), DAT_INVALID_STATE);
    assert_ok(dat_evd_dequeue(evd, &event));
    assert_ok(dat_evd_clear_unwaitable(evd));
    assert_quiet(evd);
    side_close(&side);
}

static void freeing_or_closing_aborts_a_wait(void)
{
    DAT_EVD_HANDLE evd = open_with_dispatcher(4);
    struct waiter waiter;

    waiter_start(&waiter, evd, 1);
    assert_ok(dat_evd_free(evd));
    assert_status(waiter_finish(&waiter), DAT_ABORT);
    waiter_start(&waiter, side.async, 1);
    side_close(&side);
    assert_status(waiter_finish(&waiter), DAT_ABORT);
}

static void ignore(int number)
{
    (void)number;
}

static bool is_done_after_a_signal(struct waiter *waiter)
{
    pthread_kill(waiter->thread, SIGUSR1);
    sleep_us(MILLISECOND);
    return waiter->is_done;
}

static void a_signal_ends_only_a_wait_for_transfers(void)
{
    DAT_EVD_HANDLE evd = open_with_dispatcher(4);
    struct waiter waiter;

    sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore }, NULL);
    waiter_start(&waiter, side.received, 1);
    WAIT_UNTIL(is_done_after_a_signal(&waiter));
    assert_status(waiter_finish(&waiter), DAT_INTERRUPTED_CALL);

    waiter_start(&waiter, evd, 1);
    for (int i = 0; i < 20; i++)
        assert_false(is_done_after_a_signal(&waiter));
    assert_ok(post_software_event(evd, NULL));
    assert_ok(waiter_finish(&waiter));
    side_close(&side);
}

/* Flushes three receives into a dispatcher of length 1, and takes them all. */
static void overflow(struct side *victim)
{
    victim->received = side_dispatcher(victim, 1, DAT_EVD_DTO_FLAG);
    victim->ep = side_endpoint(victim, NULL);
    for (uint64_t i = 0; i < 3; i++)
        assert_ok(post_recv(victim, 0, 8, i));
    assert_ok(dial(victim->ep, victim->qualifier, 0, NULL));
    assert_ok(dat_ep_disconnect(victim->ep, DAT_CLOSE_ABRUPT_FLAG));
    expect_event(victim->connections, DAT_CONNECTION_EVENT_DISCONNECTED);
    for (uint64_t i = 0; i < 3; i++)
        expect_done(victim->received, i, DAT_DTO_ERR_FLUSHED);
}

static void an_overflow_is_reported_once_and_loses_nothing(void)
{
    enum { MORE_THAN_THE_ASYNC_QLEN = 10 };

    side_open(&side);
    side_listen(&side);
    for (int i = 0; i < MORE_THAN_THE_ASYNC_QLEN; i++)
        overflow(&side);
    for (int i = 0; i < MORE_THAN_THE_ASYNC_QLEN; i++) {
        DAT_EVENT event = expect_event(side.async, DAT_ASYNC_ERROR_EVD_OVERFLOW);
        assert_ptr_equal(event.event_data.asynch_error_event_data.dat_handle, side.ia);
    }
    assert_quiet(side.async);
    side_close(&side);
}

static void two_adapters_can_share_an_asynchronous_dispatcher(void)
{
    side_open(&side);
    side_listen(&side);
    struct side borrower = { .async = side.sent,
                             .qualifier = side.qualifier,
                             .memory = side.memory };
    assert_status(dat_ia_open((char[]){ "weft" }, 0, &borrower.async, &borrower.ia),
                  DAT_INVALID_HANDLE);
    borrower.async = side.async;
    assert_ok(dat_ia_open((char[]){ "weft" }, 0, &borrower.async, &borrower.ia));
    assert_ok(dat_pz_create(borrower.ia, &borrower.pz));
    borrower.connections = side_dispatcher(&borrower, 4, DAT_EVD_CONNECTION_FLAG);
    borrower.memory = side_region(&borrower, borrower.pz, ALL_PRIVILEGES);

    overflow(&borrower);
    DAT_EVENT event = expect_event(side.async, DAT_ASYNC_ERROR_EVD_OVERFLOW);
    assert_ptr_equal(event.event_data.asynch_error_event_data.dat_handle, borrower.ia);
    assert_ok(dat_ia_close(borrower.ia, DAT_CLOSE_ABRUPT_FLAG));
    assert_quiet(side.async);
    side_close(&side);
}

static void a_cno_holds_the_first_dispatcher_until_it_is_taken(void)
{
    DAT_EVD_HANDLE first = open_with_dispatcher(4), second, taken;
    DAT_CNO_HANDLE cno;

    assert_ok(dat_cno_create(side.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
    assert_ok(dat_evd_modify_cno(first, cno));
    assert_ok(dat_evd_create(side.ia, 4, cno, DAT_EVD_SOFTWARE_FLAG, &second));
    assert_ok(post_software_event(first, NULL));
    assert_ok(post_software_event(second, NULL));
    assert_ok(dat_cno_wait(cno, PATIENCE, &taken));
    assert_ptr_equal(taken, first);
    assert_status(dat_cno_wait(cno, A_MOMENT, &taken), DAT_QUEUE_EMPTY);
    assert_null(taken);

    assert_ok(dat_evd_disable(second));
    assert_ok(post_software_event(second, NULL));
    assert_status(dat_cno_wait(cno, 0, &taken), DAT_QUEUE_EMPTY);
    assert_ok(dat_evd_enable(second));
    assert_ok(dat_cno_wait(cno, 0, &taken));
    assert_ptr_equal(taken, second);

    assert_ok(post_software_event(second, NULL));
    assert_ok(dat_evd_free(second));
    assert_status(dat_cno_wait(cno, 0, &taken), DAT_QUEUE_EMPTY);
    side_close(&side);
}

static void a_cno_descriptor_wakes_an_event_loop(void)
{
    struct side client;
    DAT_CNO_HANDLE cno;
    DAT_CNO_PARAM param;
    DAT_EVD_HANDLE taken;
    DAT_FD fd;

    pair_start(&client, &side);
    assert_ok(dat_cno_fd_create(side.ia, &fd, &cno));
    assert_ok(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
    assert_true(param.proxy_type == DAT_PROXY_TYPE_FD && param.proxy.fd == fd);
    assert_ok(dat_evd_modify_cno(side.received, cno));
    for (uint64_t i = 0; i < 50; i++) {
        assert_ok(post_recv(&side, 0, 8, i));
        assert_status(dat_cno_trigger(cno, &taken), DAT_QUEUE_EMPTY);
        assert_false(is_readable_within(fd, 0));
        assert_ok(post_send(&client, 0, 8, i, SUPPRESS));
        assert_true(is_readable_within(fd, PATIENCE_US));
        assert_ok(dat_cno_trigger(cno, &taken));
        expect_done(taken, i, DAT_DTO_SUCCESS);
    }
    pair_close(&client, &side);
}

static void dequeue_done(DAT_EVD_HANDLE evd, uint64_t cookie)
{
    DAT_EVENT event;

    for (int64_t began = now_us(); dat_evd_dequeue(evd, &event) != DAT_SUCCESS;)
        assert_true(now_us() - began < PATIENCE_US);
    assert_ptr_equal(event.evd_handle, evd);
    assert_int_equal(event.event_data.dto_completion_event_data.user_cookie.as_64, cookie);
}

static void a_spinner_gets_its_events_in_order_and_they_trigger_the_cno(void)
{
    enum { ROUNDS = 100, BURST = 3 };
    struct side client;
    DAT_CNO_HANDLE cno;
    DAT_EVD_HANDLE taken;

    pair_start(&client, &side);
    assert_ok(dat_cno_create(side.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t count = round % 2 ? 1 : BURST;
        assert_ok(dat_evd_modify_cno(side.received, round % 2 ? cno : DAT_HANDLE_NULL));
        for (uint64_t i = 0; i < count; i++) {
            assert_ok(post_recv(&side, 0, 8, i));
            assert_ok(post_send(&client, 0, 8, i, DAT_COMPLETION_DEFAULT_FLAG));
        }
        for (uint64_t i = 0; i < count; i++) {
            dequeue_done(side.received, i);
            dequeue_done(client.sent, i);
        }
        assert_status(dat_cno_trigger(cno, &taken), round % 2 ? DAT_SUCCESS : DAT_QUEUE_EMPTY);
    }
    pair_close(&client, &side);
}

static pthread_mutex_t program_lock = PTHREAD_MUTEX_INITIALIZER;

static void take_and_count(void *calls, DAT_EVD_HANDLE evd)
{
    pthread_mutex_lock(&program_lock);
    expect_event(evd, DAT_SOFTWARE_EVENT);
    ++*(atomic_int *)calls;
    pthread_mutex_unlock(&program_lock);
}

static void an_agent_fires_once_and_may_take_the_programs_locks(void)
{
    DAT_EVD_HANDLE evd = open_with_dispatcher(4);
    atomic_int calls = 0;
    DAT_OS_WAIT_PROXY_AGENT agent = { &calls, take_and_count };
    DAT_CNO_HANDLE cno;

    assert_ok(dat_cno_create(side.ia, agent, &cno));
    assert_ok(dat_evd_modify_cno(evd, cno));
    pthread_mutex_lock(&program_lock);
    assert_ok(post_software_event(evd, NULL));
    sleep_us(A_MOMENT);
    assert_ok(post_software_event(evd, NULL));
    pthread_mutex_unlock(&program_lock);
    WAIT_UNTIL(atomic_load(&calls) == 1);
    assert_ok(post_software_event(evd, NULL));
    sleep_us(A_MOMENT);
    assert_int_equal(calls, 1);

    assert_ok(dat_cno_modify_agent(cno, agent));
    assert_ok(post_software_event(evd, NULL));
    WAIT_UNTIL(atomic_load(&calls) == 2);
    side_close(&side);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_wait_takes_one_event_and_counts_the_rest),
        ISOLATED_TEST(a_waiter_has_the_dispatcher_until_its_threshold),
        ISOLATED_TEST(resizing_keeps_the_events),
        ISOLATED_TEST(unwaitable_wakes_the_waiter),
        ISOLATED_TEST(freeing_or_closing_aborts_a_wait),
        ISOLATED_TEST(a_signal_ends_only_a_wait_for_transfers),
        ISOLATED_TEST(an_overflow_is_reported_once_and_loses_nothing),
        ISOLATED_TEST(two_adapters_can_share_an_asynchronous_dispatcher),
        ISOLATED_TEST(a_cno_holds_the_first_dispatcher_until_it_is_taken),
        ISOLATED_TEST(a_cno_descriptor_wakes_an_event_loop),
        ISOLATED_TEST(a_spinner_gets_its_events_in_order_and_they_trigger_the_cno),
        ISOLATED_TEST(an_agent_fires_once_and_may_take_the_programs_locks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
