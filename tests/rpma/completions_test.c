/* SPDX-License-Identifier: BSD-3-Clause */
/* Progress, completion events and pollable descriptors. */
#include "fixture.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <unistd.h>

static void post_read(struct side *side, uintptr_t number, int flags)
{
    assert_ok(rpma_read(side->conn, side->mr, 0, side->remote, 0, 8, flags, id(number)));
}

/* Returns once the server's queue has gained `count` entries, without having touched it. */
static void deliver(struct pair *pair, uintptr_t count)
{
    for (uintptr_t i = 0; i < count; i++) {
        assert_ok(rpma_recv(pair->server.conn, NULL, 0, 0, id(i)));
        assert_ok(rpma_send(pair->client.conn, NULL, 0, 0, ALWAYS, id(i)));
        expect_success(pair->client.cq, i, IBV_WC_SEND);
    }
    /* The sender may hear first; this call waits for the thread that is still delivering. */
    assert_ok(rpma_conn_get_private_data(pair->server.conn, &(struct rpma_conn_private_data){ 0 }));
}

static int nonblocking_fd(struct rpma_cq *cq)
{
    int fd;

    assert_ok(rpma_cq_get_fd(cq, &fd));
    set_nonblocking(fd);
    return fd;
}

static void passive_target(struct peer *test, void *waits_in_library)
{
    uint8_t descriptor[DESCRIPTOR_SIZE];
    struct side side;

    side_serve(&side, test, NULL);
    struct rpma_mr_local *late = new_region(&side, side.memory, KIB, VOLATILE_USAGE);
    assert_ok(rpma_mr_get_descriptor(late, descriptor));
    peer_send(test, descriptor, sizeof descriptor);
    if (*(bool *)waits_in_library)
        expect_event(side.conn, RPMA_CONN_CLOSED);
    peer_await(test, "done");
    assert_ok(rpma_mr_dereg(&late));
    assert_pattern(side.memory, KIB, 1);
    side_close(&side);
}

static void use_passive_target(bool waits_in_library)
{
    struct peer *target = peer_start(passive_target, &waits_in_library);
    uint8_t descriptor[DESCRIPTOR_SIZE];
    struct rpma_mr_remote *late;
    struct side side;

    side_dial(&side, target, NULL);
    peer_receive(target, descriptor, sizeof descriptor);
    assert_ok(rpma_mr_remote_from_descriptor(descriptor, sizeof descriptor, &late));
    pattern_fill(side.memory, KIB, 1);
    assert_ok(rpma_write(side.conn, late, 0, side.mr, 0, KIB, ON_ERROR, NULL));
    assert_ok(rpma_read(side.conn, side.mr, KIB, late, 0, KIB, ALWAYS, id(1)));
    assert_int_equal(expect_success(side.cq, 1, IBV_WC_RDMA_READ).byte_len, KIB);
    assert_pattern(side.memory + KIB, KIB, 1);
    assert_ok(rpma_mr_remote_delete(&late));
    side_close(&side);
    peer_tell(target, "done");
}

static void a_target_that_waits_for_an_event_is_read_and_written(void)
{
    use_passive_target(true);
}

static void a_target_that_makes_no_call_is_read_and_written(void)
{
    use_passive_target(false);
}

static void nonblocking_descriptors_report_that_nothing_is_pending(void)
{
    struct rpma_conn_cfg *shared = new_cfg(1, true);
    struct rpma_conn_req *req;
    enum rpma_conn_event event;
    struct rpma_cq *cq;
    struct pair pair;
    int fds[4];

    pair_listen(&pair);
    pair_connect(&pair, shared, NULL);
    assert_ok(rpma_ep_get_fd(pair.server.ep, &fds[0]));
    assert_ok(rpma_conn_get_event_fd(pair.server.conn, &fds[1]));
    assert_ok(rpma_cq_get_fd(pair.server.cq, &fds[2]));
    assert_ok(rpma_conn_get_compl_fd(pair.client.conn, &fds[3]));
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        set_nonblocking(fds[i]);
        assert_false(is_readable_within(fds[i], 0));
    }
    assert_int_equal(rpma_ep_next_conn_req(pair.server.ep, NULL, &req), RPMA_E_NO_EVENT);
    assert_int_equal(rpma_conn_next_event(pair.server.conn, &event), RPMA_E_NO_EVENT);
    assert_int_equal(rpma_cq_wait(pair.server.cq), RPMA_E_NO_COMPLETION);
    assert_int_equal(rpma_conn_wait(pair.client.conn, 0, &cq, NULL), RPMA_E_NO_COMPLETION);
    assert_ok(rpma_conn_cfg_delete(&shared));
    pair_close(&pair);
}

static void descriptors_stay_readable_until_each_event_is_taken(void)
{
    struct side second;
    struct pair pair;
    int ep_fd, event_fd;

    pair_listen(&pair);
    side_open(&second);
    assert_ok(rpma_ep_get_fd(pair.server.ep, &ep_fd));
    side_connect(&pair.client, side_request(&pair.client, pair.port, NULL));
    assert_true(is_readable_within(ep_fd, PATIENCE_US));
    side_connect(&second, side_request(&second, pair.port, NULL));
    side_connect(&pair.server, side_next_request(&pair.server, NULL));
    assert_true(is_readable_within(ep_fd, PATIENCE_US));
    struct rpma_conn_req *req = side_next_request(&pair.server, NULL);
    assert_false(is_readable_within(ep_fd, 0));
    assert_ok(rpma_conn_req_delete(&req));

    side_await_established(&pair.client);
    assert_ok(rpma_conn_disconnect(pair.client.conn));
    expect_event(pair.client.conn, RPMA_CONN_CLOSED);
    assert_ok(rpma_conn_get_event_fd(pair.server.conn, &event_fd));
    assert_true(is_readable_within(event_fd, 0));
    expect_event(pair.server.conn, RPMA_CONN_ESTABLISHED);
    assert_true(is_readable_within(event_fd, PATIENCE_US));
    expect_event(pair.server.conn, RPMA_CONN_CLOSED);
    assert_false(is_readable_within(event_fd, A_WHILE));
    side_close(&second);
    pair_close(&pair);
}

static void arming_is_one_shot(void)
{
    struct ibv_wc wc[4];
    struct pair pair;
    int count;

    pair_open(&pair, NULL);
    struct rpma_cq *cq = pair.server.cq;
    int fd = nonblocking_fd(cq);

    /* Three completions raise one event, and one batch returns them all. */
    deliver(&pair, 3);
    assert_true(is_readable_within(fd, PATIENCE_US));
    assert_ok(rpma_cq_wait(cq));
    assert_false(is_readable_within(fd, 0));
    assert_int_equal(rpma_cq_wait(cq), RPMA_E_NO_COMPLETION);
    assert_ok(rpma_cq_get_wc(cq, 4, wc, &count));
    assert_int_equal(count, 3);

    /* Taking a completion leaves its event. */
    deliver(&pair, 1);
    expect_success(cq, 0, IBV_WC_RECV);
    assert_true(is_readable_within(fd, 0));
    assert_ok(rpma_cq_wait(cq));
    expect_empty(cq);
    assert_int_equal(rpma_cq_wait(cq), RPMA_E_NO_COMPLETION);
    pair_close(&pair);
}

static void a_program_that_takes_one_entry_for_each_blocking_wait_gets_them_all(void)
{
    struct ibv_wc wc;
    struct pair pair;

    pair_open(&pair, NULL);
    deliver(&pair, 3);
    for (uint64_t i = 0; i < 3; i++) {
        assert_ok(rpma_cq_wait(pair.server.cq));
        assert_ok(rpma_cq_get_wc(pair.server.cq, 1, &wc, NULL));
        assert_int_equal(wc.wr_id, i);
    }
    pair_close(&pair);
}

static void an_event_loop_is_woken_for_every_completion(void)
{
    struct epoll_event event = { .events = EPOLLIN | EPOLLET };
    int loop = epoll_create1(0);
    struct ibv_wc wc;
    struct pair pair;

    pair_open(&pair, NULL);
    assert_ok(epoll_ctl(loop, EPOLL_CTL_ADD, nonblocking_fd(pair.client.cq), &event));
    for (uintptr_t i = 0; i < 200; i++) {
        post_read(&pair.client, i, ALWAYS);
        assert_int_equal(epoll_wait(loop, &event, 1, PATIENCE_US / MILLISECOND), 1);
        assert_ok(rpma_cq_wait(pair.client.cq));
        assert_ok(rpma_cq_get_wc(pair.client.cq, 1, &wc, NULL));
        assert_int_equal(wc.wr_id, i);
        expect_empty(pair.client.cq);
    }
    pair_close(&pair);
}

static void only_signalled_operations_complete_and_in_order(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    struct side *side = &pair.client;
    assert_ok(rpma_recv(pair.server.conn, NULL, 0, 0, NULL));
    assert_ok(rpma_read(side->conn, side->mr, 0, side->remote, 0, 32 * KIB, ALWAYS, id(1)));
    post_read(side, 2, ON_ERROR);
    assert_ok(rpma_send(side->conn, NULL, 0, 0, ALWAYS, id(3)));
    post_read(side, 4, 4);
    assert_ok(rpma_write(side->conn, side->remote, 32 * KIB, side->mr, 32 * KIB, 8, 2, id(5)));
    expect_success(side->cq, 1, IBV_WC_RDMA_READ);
    expect_success(side->cq, 3, IBV_WC_SEND);
    expect_success(side->cq, 5, IBV_WC_RDMA_WRITE);
    expect_empty(side->cq);
    pair_close(&pair);
}

static void queue_sizes_are_minimums(void)
{
    enum { POSTS = 3000 };
    struct rpma_conn_cfg *cfg = new_cfg(0, false);
    struct pair pair;

    assert_ok(rpma_conn_cfg_set_sq_size(cfg, 1));
    assert_ok(rpma_conn_cfg_set_rq_size(cfg, 1));
    assert_ok(rpma_conn_cfg_set_cq_size(cfg, 1));
    pair_open(&pair, cfg);
    for (uintptr_t i = 0; i < POSTS; i++)
        assert_ok(rpma_recv(pair.server.conn, NULL, 0, 0, id(i)));
    for (uintptr_t i = 0; i < POSTS; i++)
        assert_ok(rpma_send(pair.client.conn, NULL, 0, 0, ON_ERROR, NULL));
    for (uintptr_t i = 0; i < POSTS; i++)
        expect_success(pair.server.cq, i, IBV_WC_RECV);
    expect_empty(pair.client.cq);
    pair_close(&pair);
}

static void a_full_send_queue_that_does_not_move_refuses_posts(void)
{
    enum { SQ_SIZE = 2000 };
    struct rpma_conn_cfg *cfg = new_cfg(0, false);
    struct pair pair;

    assert_ok(rpma_conn_cfg_set_sq_size(cfg, SQ_SIZE));
    pair_open(&pair, cfg);
    for (uintptr_t i = 0; i < SQ_SIZE; i++)
        assert_ok(rpma_send(pair.client.conn, NULL, 0, 0, ALWAYS, id(i)));
    for (int i = 0; i < 100; i++)
        assert_int_equal(rpma_send(pair.client.conn, NULL, 0, 0, ALWAYS, NULL), RPMA_E_PROVIDER);

    assert_ok(rpma_recv(pair.server.conn, NULL, 0, 0, NULL));
    expect_success(pair.client.cq, 0, IBV_WC_SEND);
    assert_ok(rpma_send(pair.client.conn, NULL, 0, 0, ALWAYS, NULL));
    pair_close(&pair);
}

static void each_kind_of_channel_refuses_the_other_kind_of_wait(void)
{
    struct rpma_conn_cfg *shared = new_cfg(1, true);
    struct rpma_cq *cq;
    struct pair pair;
    int fd, cq_fd;

    pair_listen(&pair);
    pair_connect(&pair, shared, NULL);
    assert_null(pair.server.rcq);
    assert_int_equal(rpma_cq_wait(pair.client.cq), RPMA_E_SHARED_CHANNEL);
    assert_int_equal(rpma_cq_wait(pair.client.rcq), RPMA_E_SHARED_CHANNEL);
    assert_int_equal(rpma_conn_wait(pair.server.conn, 0, &cq, NULL), RPMA_E_NOT_SHARED_CHNL);
    assert_int_equal(rpma_conn_get_compl_fd(pair.server.conn, &fd), RPMA_E_NOT_SHARED_CHNL);
    assert_ok(rpma_conn_get_compl_fd(pair.client.conn, &fd));
    assert_ok(rpma_cq_get_fd(pair.client.rcq, &cq_fd));
    assert_int_equal(cq_fd, fd);

    post_read(&pair.client, 1, ALWAYS);
    assert_ok(rpma_conn_wait(pair.client.conn, -1, &cq, NULL));
    assert_ptr_equal(cq, pair.client.cq);
    assert_ok(rpma_conn_cfg_delete(&shared));
    pair_close(&pair);
}

static volatile sig_atomic_t alarms;

static void count_alarm(int number)
{
    (void)number;
    alarms++;
}

static void start_alarms(int flags)
{
    const struct itimerval often = { { 0, 2000 }, { 0, 2000 } };
    const struct sigaction action = { .sa_handler = count_alarm, .sa_flags = flags };

    assert_ok(sigaction(SIGALRM, &action, NULL));
    assert_ok(setitimer(ITIMER_REAL, &often, NULL));
}

static void a_signal_ends_a_wait(void)
{
    enum rpma_conn_event event;
    struct pair pair;

    pair_open(&pair, NULL);
    start_alarms(0);
    assert_int_equal(rpma_cq_wait(pair.client.cq), RPMA_E_NO_COMPLETION);
    assert_int_equal(rpma_conn_next_event(pair.client.conn, &event), RPMA_E_PROVIDER);
    assert_ok(rpma_conn_disconnect(pair.client.conn));
    pair_close(&pair);
}

static void late_disconnecter(struct peer *test, void *unused)
{
    struct side side;

    (void)unused;
    side_serve(&side, test, NULL);
    peer_await(test, "waiting");
    sleep_us(A_WHILE);
    side_close(&side);
}

static void a_signal_with_sa_restart_does_not(void)
{
    struct peer *server = peer_start(late_disconnecter, NULL);
    struct side side;

    side_dial(&side, server, NULL);
    start_alarms(SA_RESTART);
    peer_tell(server, "waiting");
    expect_event(side.conn, RPMA_CONN_CLOSED);
    assert_ok(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));
    assert_true(alarms > 0);
    side_close(&side);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_target_that_waits_for_an_event_is_read_and_written),
        ISOLATED_TEST(a_target_that_makes_no_call_is_read_and_written),
        ISOLATED_TEST(nonblocking_descriptors_report_that_nothing_is_pending),
        ISOLATED_TEST(descriptors_stay_readable_until_each_event_is_taken),
        ISOLATED_TEST(arming_is_one_shot),
        ISOLATED_TEST(a_program_that_takes_one_entry_for_each_blocking_wait_gets_them_all),
        ISOLATED_TEST(an_event_loop_is_woken_for_every_completion),
        ISOLATED_TEST(only_signalled_operations_complete_and_in_order),
        ISOLATED_TEST(queue_sizes_are_minimums),
        ISOLATED_TEST(a_full_send_queue_that_does_not_move_refuses_posts),
        ISOLATED_TEST(each_kind_of_channel_refuses_the_other_kind_of_wait),
        ISOLATED_TEST(a_signal_ends_a_wait),
        ISOLATED_TEST(a_signal_with_sa_restart_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
