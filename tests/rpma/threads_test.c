/* SPDX-License-Identifier: BSD-3-Clause */
/* librpma with many threads, and across fork(). */
#include "fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4 };

static void start_threads(pthread_t threads[THREADS], void *(*body)(void *), void *arg)
{
    for (size_t i = 0; i < THREADS; i++)
        assert_ok(pthread_create(&threads[i], NULL, body, arg));
}

static void join_threads(pthread_t threads[THREADS])
{
    for (size_t i = 0; i < THREADS; i++)
        assert_ok(pthread_join(threads[i], NULL));
}

enum { CONNECTIONS_EACH = 10 };

static void *serve_connections(void *arg)
{
    struct side side = ((struct pair *)arg)->server;

    for (int i = 0; i < CONNECTIONS_EACH; i++) {
        uint64_t word = 0;

        side.mr = new_region(&side, &word, sizeof word, VOLATILE_USAGE);
        side_connect(&side, side_next_request(&side, NULL));
        side_await_established(&side);
        expect_event(side.conn, RPMA_CONN_CLOSED);
        assert_int_equal(word, 42);
        assert_ok(rpma_conn_disconnect(side.conn));
        side_hang_up(&side);
        assert_ok(rpma_mr_dereg(&side.mr));
    }
    return NULL;
}

static struct rpma_conn_cfg *shared_cfg;

static void *make_connections(void *arg)
{
    struct pair *pair = arg;
    struct side side = pair->client;

    for (uint32_t i = 0; i < CONNECTIONS_EACH; i++) {
        uint64_t word = 42;
        struct rpma_srq *srq;

        assert_ok(rpma_conn_cfg_set_sq_size(shared_cfg, i + 1));
        assert_ok(rpma_srq_new(side.peer, NULL, &srq));
        assert_ok(rpma_ep_listen(side.peer, LOOPBACK, "0", &side.ep));
        side.mr = new_region(&side, &word, sizeof word, VOLATILE_USAGE);
        side_connect(&side, side_request(&side, pair->port, shared_cfg));
        side_await_established(&side);
        assert_ok(rpma_write(side.conn, side.remote, 0, side.mr, 0, sizeof word, ALWAYS, id(i)));
        assert_ok(rpma_cq_wait(side.cq));
        expect_success(side.cq, i, IBV_WC_RDMA_WRITE);
        assert_ok(rpma_conn_disconnect(side.conn));
        side_hang_up(&side);
        assert_ok(rpma_mr_dereg(&side.mr));
        assert_ok(rpma_ep_shutdown(&side.ep));
        assert_ok(rpma_srq_delete(&srq));
    }
    return NULL;
}

static void threads_share_a_peer_an_endpoint_and_settings(void)
{
    pthread_t servers[THREADS], clients[THREADS];
    struct pair pair;

    pair_listen(&pair);
    shared_cfg = new_cfg(0, false);
    start_threads(servers, serve_connections, &pair);
    start_threads(clients, make_connections, &pair);
    join_threads(clients);
    join_threads(servers);
    assert_ok(rpma_conn_cfg_delete(&shared_cfg));
    pair_close(&pair);
}

enum { POSTS_EACH = 2000 };

static void *post_writes(void *arg)
{
    static atomic_uintptr_t threads;
    struct side *side = arg;
    uintptr_t first = threads++ * POSTS_EACH;

    for (uintptr_t i = 0; i < POSTS_EACH; i++)
        assert_ok(rpma_write(side->conn, side->remote, 0, side->mr, 0, 64, ALWAYS, id(first + i)));
    return NULL;
}

static void some_threads_post_while_another_reaps(void)
{
    struct rpma_conn_cfg *cfg = new_cfg(0, false);
    uint64_t reaped[THREADS] = { 0 };
    pthread_t posters[THREADS];
    struct pair pair;

    assert_ok(rpma_conn_cfg_set_sq_size(cfg, THREADS * POSTS_EACH));
    pair_open(&pair, cfg);
    start_threads(posters, post_writes, &pair.client);
    for (int left = THREADS * POSTS_EACH; left;) {
        struct ibv_wc wc;

        assert_ok(rpma_cq_wait(pair.client.cq));
        for (; rpma_cq_get_wc(pair.client.cq, 1, &wc, NULL) == 0; left--) {
            assert_int_equal(wc.status, IBV_WC_SUCCESS);
            assert_int_equal(wc.wr_id % POSTS_EACH, reaped[wc.wr_id / POSTS_EACH]++);
        }
    }
    join_threads(posters);
    pair_close(&pair);
}

static atomic_int waiter_id;

static void *wait_in_vain(void *cq)
{
    waiter_id = gettid();
    assert_int_equal(rpma_cq_wait(cq), RPMA_E_NO_COMPLETION);
    return NULL;
}

static size_t times_asleep(int thread)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/self/task/%d/status", thread);
    return proc_number(path, "voluntary_ctxt_switches");
}

static void deleting_a_connection_ends_another_threads_wait(void)
{
    struct pair pair;
    pthread_t waiter;

    pair_open(&pair, NULL);
    assert_ok(pthread_create(&waiter, NULL, wait_in_vain, pair.client.cq));
    WAIT_UNTIL(waiter_id && times_asleep(waiter_id) > 0);
    sleep_us(A_WHILE);
    pair_close(&pair);
    assert_ok(pthread_join(waiter, NULL));
}

static void a_real_time_delete_does_not_spin_on_an_ordinary_waiter(void)
{
    struct pair pair;
    pthread_t waiter;

    pin_to_one_cpu();
    pair_open(&pair, NULL);
    assert_ok(pthread_create(&waiter, NULL, wait_in_vain, pair.client.cq));
    WAIT_UNTIL(waiter_id && times_asleep(waiter_id) > 0);
    sleep_us(A_WHILE);
    become_real_time();
    int64_t before = cpu_time_us();
    pair_close(&pair);
    assert_in_range(cpu_time_us() - before, 0, 50 * MILLISECOND);
    assert_ok(pthread_join(waiter, NULL));
}

static void a_queues_descriptor_is_no_standard_one(void)
{
    struct pair pair;
    int fd;

    pair_open(&pair, NULL);
    close(STDOUT_FILENO);
    assert_ok(rpma_cq_get_fd(pair.client.cq, &fd));
    assert_true(fd > STDERR_FILENO);
    pair_close(&pair);
}

static void no_thread_runs_before_the_first_peer(void)
{
    struct ibv_context *context;

    assert_ok(rpma_utils_get_ibv_context(LOOPBACK, RPMA_UTIL_IBV_CONTEXT_LOCAL, &context));
    /* TSan has one of its own. */
    assert_in_range(count_threads(), 1, UNDER_TSAN ? 2 : 1);
}

static void write_word(struct side *side, const char *word)
{
    assert_ok(rpma_atomic_write(side->conn, side->remote, 0, word, ALWAYS, id(1)));
    expect_success(side->cq, 1, IBV_WC_RDMA_WRITE);
}

/* Leaves by _exit() with everything open, as fio's jobs do. */
static _Noreturn void be_forked_client(struct pair *inherited)
{
    struct side side;

    assert_int_equal(rpma_send(inherited->client.conn, NULL, 0, 0, ALWAYS, NULL), RPMA_E_PROVIDER);
    assert_int_equal(rpma_conn_disconnect(inherited->client.conn), RPMA_E_PROVIDER);
    assert_int_equal(rpma_ep_shutdown(&inherited->server.ep), RPMA_E_PROVIDER);
    side_open(&side);
    side_connect(&side, side_request(&side, inherited->port, NULL));
    side_await_established(&side);
    write_word(&side, "a child");
    _exit(0);
}

static void a_child_connects_to_its_parent_and_disturbs_nothing(void)
{
    struct pair pair;
    int status;

    if (UNDER_SANITIZER)
        skip_because("sanitizers cannot follow a fork() of several threads");
    pair_open(&pair, NULL);
    pid_t child = fork();
    if (child == 0)
        be_forked_client(&pair);

    struct side second = pair.server;
    side_connect(&second, side_next_request(&second, NULL));
    side_await_established(&second);
    expect_event(second.conn, RPMA_CONN_CLOSED);
    assert_string_equal(second.memory, "a child");
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    side_hang_up(&second);
    write_word(&pair.client, "parent!");
    pair_close(&pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(threads_share_a_peer_an_endpoint_and_settings),
        ISOLATED_TEST(some_threads_post_while_another_reaps),
        ISOLATED_TEST(deleting_a_connection_ends_another_threads_wait),
        ISOLATED_TEST(a_real_time_delete_does_not_spin_on_an_ordinary_waiter),
        ISOLATED_TEST(a_queues_descriptor_is_no_standard_one),
        ISOLATED_TEST(no_thread_runs_before_the_first_peer),
        ISOLATED_TEST(a_child_connects_to_its_parent_and_disturbs_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
