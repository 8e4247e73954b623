/* SPDX-License-Identifier: BSD-3-Clause */
/* When callbacks run and what they may do; and threads. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(default_recv_comes_first_but_only_while_somebody_waits),
        ISOLATED_TEST(a_setting_has_messages_matched_regardless),
        ISOLATED_TEST(a_callback_that_reads_past_the_xheader_finds_no_earlier_message),
        ISOLATED_TEST(io_done_runs_inside_the_post_and_may_repost_without_end),
        ISOLATED_TEST(con_accept_and_con_error_may_wait_and_close),
        ISOLATED_TEST(threads_share_a_connection),
        ISOLATED_TEST(a_thread_that_ends_a_request_wakes_its_waiter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
