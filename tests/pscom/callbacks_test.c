/* SPDX-License-Identifier: BSD-3-Clause */
/* When callbacks run and what they may do; threads; and yielding. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fixture.h"

static uint32_t calls, defaults;

static void expect_in_order(pscom_request_t *request)
{
    assert_true(pscom_req_is_done(request));
    assert_int_equal(request->xheader.user, calls++);
    assert_pattern(request->data, request->header.data_len, request->xheader.user);
    release(request);
}

static pscom_request_t *take_tags_0_and_1(pscom_connection_t *con, pscom_header_net_t *header)
{
    uint32_t tag = *(uint32_t *)(header + 1);

    defaults++;
    if (tag > 1)
        return NULL;
    pscom_request_t *request = new_request(con, tag, header->data_len);
    request->ops.io_done = expect_in_order;
    return request;
}

static void send_three(void)
{
    send_message(0, 10);
    peer_tell(here.peer, "sent");
    send_message(1, LARGE);
    send_message(2, 10);
}

static void default_recv_comes_first_but_only_while_somebody_waits(void)
{
    pscom_init_thread(PSCOM_VERSION);
    pair_up(send_three, DIRECT);
    here.socket->ops.default_recv = take_tags_0_and_1;
    await_step("sent");
    progress_a_while();
    assert_int_equal(defaults, 0);
    expect_message(post_receive(here.con, ANY_TAG, 10), 2, 10);
    assert_int_equal(defaults, 3);
    assert_int_equal(calls, 2);
    part();
}

static void a_setting_has_messages_matched_regardless(void)
{
    setenv("PSP_UNEXPECTED_RECEIVES", "1", true);
    pair_up(send_three, DIRECT);
    here.socket->ops.default_recv = take_tags_0_and_1;
    while (defaults < 3 || calls < 2)
        pscom_wait_any();
    receive_message(2, 10);
    part();
}

static pscom_request_t *expect_nothing_stale(pscom_connection_t *con, pscom_header_net_t *header)
{
    (void)con;
    if (!header->xheader_len) {
        assert_filled(header + 1, sizeof(pscom_xheader_t), 0);
        defaults++;
    }
    return NULL;
}

static void send_bare_after_others(void)
{
    await_step("posted");
    for (uint32_t tag = 1; tag < 5; tag++)
        send_message(tag, 100);
    pscom_send(here.con, NULL, 0, NULL, 0);
}

static void a_callback_that_reads_past_the_xheader_finds_no_earlier_message(void)
{
    pair_up(send_bare_after_others, DIRECT);
    here.socket->ops.default_recv = expect_nothing_stale;
    pscom_request_t *bare = post_receive(here.con, 0, 0);
    peer_tell(here.peer, "posted");
    expect_state(bare, RECEIVED);
    assert_int_equal(defaults, 1);
    part();
}

enum { CHAIN = 100000 };

static void count_and_repost(pscom_request_t *request)
{
    assert_int_equal(request->state, RECEIVED);
    assert_int_equal(request->xheader.user, calls);
    if (++calls < CHAIN)
        pscom_post_recv(request);
    else
        release(request);
}

static void io_done_runs_inside_the_post_and_may_repost_without_end(void)
{
    pscom_init_thread(PSCOM_VERSION);
    pscom_connection_t *loop = connect_to(open_listening("self"), NULL, DIRECT);
    pscom_request_t *request = new_request(loop, ANY_TAG, 0);

    for (uint32_t tag = 0; tag < CHAIN; tag++)
        pscom_send(loop, &tag, sizeof tag, NULL, 0);
    request->ops.io_done = count_and_repost;
    pscom_post_recv(request);
    assert_int_equal(calls, CHAIN);
}

/* ---- Callbacks that call the library while others are due ---- */

enum { BURST = 24, REPLY = 1000 };

static void (*call_from_callback)(uint32_t tag);
static bool in_callback;

static void call_undisturbed(pscom_request_t *request)
{
    uint32_t tag = request->xheader.user;

    assert_false(in_callback);
    assert_int_equal(tag, calls);
    in_callback = true;
    call_from_callback(tag);
    in_callback = false;
    calls++;
    release(request);
}

static void send_burst(void)
{
    await_step("posted");
    for (uint32_t tag = 0; tag < BURST; tag++)
        pscom_send(here.con, &tag, sizeof tag, NULL, 0);
    pscom_flush(here.con);
    peer_tell(here.peer, "sent");
    await_step("received");
}

static pscom_request_t *post_with(void (*io_done)(pscom_request_t *), uint32_t tag)
{
    pscom_request_t *request = new_request(here.con, tag, 0);

    request->ops.io_done = io_done;
    pscom_post_recv(request);
    return request;
}

/* The messages arrive while this end makes no call, so one poll finds several. */
static void receive_burst(void)
{
    peer_tell(here.peer, "posted");
    peer_await(here.peer, "sent");
    while (calls < BURST)
        pscom_wait_any();
    peer_tell(here.peer, "received");
    part();
}

static void expect_no_nesting_in(void (*call)(uint32_t tag))
{
    pair_up(send_burst, DIRECT);
    call_from_callback = call;
    for (uint32_t tag = 0; tag < BURST; tag++)
        post_with(call_undisturbed, tag);
    receive_burst();
}

static void reply(uint32_t tag)
{
    pscom_send(here.con, &tag, sizeof tag, NULL, 0);
}

static void post_and_cancel(uint32_t tag)
{
    assert_int_equal(pscom_cancel(post_with(release, REPLY + tag)), 1);
}

static void no_io_done_runs_inside_anothers_send(void)
{
    expect_no_nesting_in(reply);
}

static void nor_inside_its_receive_or_cancel(void)
{
    pscom_init_thread(PSCOM_VERSION);
    expect_no_nesting_in(post_and_cancel);
}

static void reply_and_wait(uint32_t tag)
{
    send_message(tag, 0);
    reply(tag);
    pscom_flush(here.con);
}

static void nor_inside_its_wait_for_a_short_send(void)
{
    expect_no_nesting_in(reply_and_wait);
}

static void await_the_rest(pscom_request_t *request)
{
    expect_in_order(request);
    while (calls < BURST)
        pscom_wait_any();
}

static void a_callback_can_wait_for_those_behind_it(void)
{
    pair_up(send_burst, DIRECT);
    for (uint32_t tag = 0; tag < BURST; tag++)
        post_with(tag ? expect_in_order : await_the_rest, tag);
    receive_burst();
}

static void receive_the_next(pscom_request_t *request)
{
    expect_in_order(request);
    post_with(expect_in_order, 1);
    assert_int_equal(calls, 2);
}

static void with_none_due_a_callbacks_post_runs_its_own(void)
{
    here.con = connect_to(open_listening("self"), NULL, DIRECT);
    reply(0);
    reply(1);
    post_with(receive_the_next, 0);
    assert_int_equal(calls, 2);
}

/* ---- Other callbacks, and threads ---- */

static void greet_and_close(pscom_connection_t *con)
{
    here.con = con;
    receive_message(1, LARGE);
    send_message(2, 10);
    pscom_close_connection(con);
    calls++;
}

static void serve_from_con_accept(void)
{
    here.socket->ops.con_accept = greet_and_close;
    while (!calls)
        pscom_wait_any();
}

static void close_everything(pscom_connection_t *con, pscom_op_t operation, pscom_err_t error)
{
    assert_int_equal(operation, PSCOM_OP_READ);
    assert_int_equal(error, PSCOM_ERR_EOF);
    pscom_close_connection(con);
    pscom_close_socket(here.socket);
    calls++;
}

static void con_accept_and_con_error_may_wait_and_close(void)
{
    pscom_init_thread(PSCOM_VERSION);
    pair_up(serve_from_con_accept, 0);
    here.socket->ops.con_error = close_everything;
    here.con = connect_to(here.socket, here.far.text, DIRECT);
    send_message(1, LARGE);
    receive_message(2, 10);
    PROGRESS_UNTIL(calls == 1);
    part();
}

enum { THREADS = 4, ROUNDS = 200 };

static void raise_flag(pscom_req_state_t state, void *flag)
{
    assert_int_equal(state, SENT);
    atomic_store((atomic_bool *)flag, true);
}

static void *exchange(void *argument)
{
    uint32_t tag = *(uint32_t *)argument;

    for (size_t round = 0; round < ROUNDS; round++) {
        size_t length = round % 10 ? round : 50000;
        void *data = pattern_new(length, tag);
        pscom_request_t *receive = new_request(round % 2 ? here.con : NULL, tag, length);
        atomic_bool sent = false;

        pscom_send_inplace(here.con, &tag, sizeof tag, data, length, raise_flag, &sent);
        if (round % 3 == 0)
            pscom_probe(receive);
        pscom_post_recv(receive);
        while (!atomic_load(&sent))
            pscom_wait_any();
        expect_message(receive, tag, length);
        free(data);
    }
    return NULL;
}

static void exchange_on_threads(void)
{
    pthread_t threads[THREADS];
    uint32_t tags[THREADS];

    for (uint32_t i = 0; i < THREADS; i++) {
        tags[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, exchange, &tags[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void threads_share_a_connection(void)
{
    pscom_init_thread(PSCOM_VERSION);
    pair_up(exchange_on_threads, ON_DEMAND);
    exchange_on_threads();
    part();
}

static void *wait_for(void *request)
{
    pscom_wait(request);
    return NULL;
}

static void a_thread_that_ends_a_request_wakes_its_waiter(void)
{
    pscom_init_thread(PSCOM_VERSION);
    here.con = connect_to(open_listening("self"), NULL, DIRECT);
    pscom_request_t *requests[] = { post_receive(here.con, 1, 5), post_receive(here.con, 2, 5) };
    pthread_t threads[2];

    for (int i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, wait_for, requests[i]), 0);
    progress_a_while();
    send_message(1, 5);
    pthread_join(threads[0], NULL);
    assert_int_equal(pscom_cancel(requests[1]), 1);
    pthread_join(threads[1], NULL);
    expect_message(requests[0], 1, 5);
    expect_state(requests[1], RECEIVE_CANCELLED);
}

/* ---- PSP_SCHED_YIELD ---- */

enum { MAX_BACK_OFF = 200 * MILLISECOND }; /* after a slow yield */

static atomic_uint yields;
static int64_t yield_time; /* that a busy process on this core would add */

/* Takes the place of the C library's, to count the calls. */
__attribute__((visibility("default"))) int sched_yield(void)
{
    yields++;
    if (yield_time)
        sleep_us(yield_time);
    return (int)syscall(SYS_sched_yield);
}

static void *send_after_a_yield(void *unused)
{
    for (int64_t began = now_us(); !yields && now_us() - began < PATIENCE_US;)
        sleep_us(MILLISECOND);
    peer_tell(here.peer, "yielded");
    return unused;
}

static void send_when_told(void)
{
    await_step("yielded");
    send_message(1, 8);
}

/* No event comes before the yield, so it can only be that of the blocking wait. */
static void a_blocking_wait_yields_on_request(void)
{
    pthread_t thread;

    setenv("PSP_SCHED_YIELD", "1", true);
    pair_up(send_when_told, DIRECT);
    progress_a_while();
    sleep_us(MAX_BACK_OFF);
    pscom_request_t *request = post_receive(here.con, 1, 8);
    yields = 0;
    assert_int_equal(pthread_create(&thread, NULL, send_after_a_yield, NULL), 0);
    pscom_wait(request);
    assert_true(yields > 0);
    pthread_join(thread, NULL);
    expect_message(request, 1, 8);
    part();
}

static void slow_yields_give_way_to_sleeps_for_a_while(void)
{
    setenv("PSP_SCHED_YIELD", "1", true);
    open_listening("self");
    yield_time = 10 * MILLISECOND;
    int64_t began = now_us();
    for (int i = 0; i < 20; i++)
        pscom_test_any();
    assert_in_range(yields, 1, 1 + (now_us() - began) / MAX_BACK_OFF);

    sleep_us(MAX_BACK_OFF);
    yields = 0;
    pscom_test_any();
    assert_int_equal(yields, 1);
}

static void a_yielding_thread_is_woken_too(void)
{
    setenv("PSP_SCHED_YIELD", "1", true);
    a_thread_that_ends_a_request_wakes_its_waiter();
}

static void yielding_threads_share_a_connection(void)
{
    setenv("PSP_SCHED_YIELD", "1", true);
    threads_share_a_connection();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(default_recv_comes_first_but_only_while_somebody_waits),
        ISOLATED_TEST(a_setting_has_messages_matched_regardless),
        ISOLATED_TEST(a_callback_that_reads_past_the_xheader_finds_no_earlier_message),
        ISOLATED_TEST(io_done_runs_inside_the_post_and_may_repost_without_end),
        ISOLATED_TEST(no_io_done_runs_inside_anothers_send),
        ISOLATED_TEST(nor_inside_its_receive_or_cancel),
        ISOLATED_TEST(nor_inside_its_wait_for_a_short_send),
        ISOLATED_TEST(a_callback_can_wait_for_those_behind_it),
        ISOLATED_TEST(with_none_due_a_callbacks_post_runs_its_own),
        ISOLATED_TEST(con_accept_and_con_error_may_wait_and_close),
        ISOLATED_TEST(threads_share_a_connection),
        ISOLATED_TEST(a_thread_that_ends_a_request_wakes_its_waiter),
        ISOLATED_TEST(a_blocking_wait_yields_on_request),
        ISOLATED_TEST(slow_yields_give_way_to_sleeps_for_a_while),
        ISOLATED_TEST(a_yielding_thread_is_woken_too),
        ISOLATED_TEST(yielding_threads_share_a_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
