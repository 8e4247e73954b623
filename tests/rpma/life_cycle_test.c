/* SPDX-License-Identifier: BSD-3-Clause */
/* How librpma connections begin and end. */
#include "fixture.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

static void assert_private_data(struct rpma_conn_private_data data, size_t length, uint64_t seed)
{
    assert_int_equal(data.len, length);
    assert_int_equal(data.ptr == NULL, length == 0);
    assert_int_equal((uintptr_t)data.ptr % alignof(max_align_t), 0);
    if (length) {
        assert_pattern(data.ptr, length, seed);
        assert_filled((uint8_t *)data.ptr + length, 256 - length, 0);
    }
}

static void connect_with(struct side *side, struct rpma_conn_req *req, uint8_t length,
                         uint64_t seed)
{
    const struct rpma_conn_private_data data = { side->memory, length };

    pattern_fill(side->memory, length, seed);
    assert_ok(rpma_conn_req_connect(&req, length ? &data : NULL, &side->conn));
    memset(side->memory, 0xee, length);
}

static void private_data_travels_both_ways_and_stays_in_place(void)
{
    static const uint8_t lengths[] = { 0, 1, 56, 255 };
    struct rpma_conn_private_data requested, data;
    struct pair pair;

    pair_listen(&pair);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        connect_with(&pair.client, side_request(&pair.client, pair.port, NULL), lengths[i], 1);
        struct rpma_conn_req *req = side_next_request(&pair.server, NULL);
        assert_ok(rpma_conn_req_get_private_data(req, &requested));
        connect_with(&pair.server, req, lengths[i], 2);
        expect_event(pair.client.conn, RPMA_CONN_ESTABLISHED);
        expect_event(pair.server.conn, RPMA_CONN_ESTABLISHED);

        assert_ok(rpma_conn_get_private_data(pair.server.conn, &data));
        assert_ptr_equal(data.ptr, requested.ptr);
        assert_private_data(data, lengths[i], 1);
        assert_ok(rpma_conn_get_private_data(pair.client.conn, &data));
        side_hang_up(&pair.server);
        expect_event(pair.client.conn, RPMA_CONN_CLOSED);
        assert_private_data(data, lengths[i], 2);
        side_hang_up(&pair.client);
    }
    pair_close(&pair);
}

static void expect_rejection(struct side *side)
{
    expect_event(side->conn, RPMA_CONN_REJECTED);
    assert_ok(rpma_conn_disconnect(side->conn));
    side_hang_up(side);
}

static void a_client_is_rejected_until_a_server_accepts(void)
{
    struct pair pair = { .port = reserve_port() };
    struct side *client = &pair.client, *server = &pair.server;
    int fd;

    side_open(client);
    side_open(server);
    side_connect(client, side_request(client, pair.port, NULL));
    expect_rejection(client);

    assert_ok(rpma_ep_listen(server->peer, LOOPBACK, pair.port.text, &server->ep));
    side_connect(client, side_request(client, pair.port, NULL));
    struct rpma_conn_req *req = side_next_request(server, NULL);
    assert_ok(rpma_conn_req_delete(&req));
    expect_rejection(client);

    assert_ok(rpma_ep_get_fd(server->ep, &fd));
    side_connect(client, side_request(client, pair.port, NULL));
    assert_true(is_readable_within(fd, PATIENCE_US));
    assert_ok(rpma_ep_shutdown(&server->ep));
    expect_rejection(client);

    assert_ok(rpma_ep_listen(server->peer, LOOPBACK, pair.port.text, &server->ep));
    pair_connect(&pair, NULL, NULL);
    pair_close(&pair);
}

static void a_host_that_cannot_be_reached_is_unreachable(void)
{
    struct ifreq no_address = { .ifr_name = "lo", .ifr_addr.sa_family = AF_INET };
    struct side side;

    network_isolate();
    side_open(&side);
    struct rpma_conn_req *req = side_request(&side, reserve_port(), NULL);
    assert_ok(ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFADDR, &no_address));
    side_connect(&side, req);
    expect_event(side.conn, RPMA_CONN_UNREACHABLE);
    side_close(&side);
}

static void sides_with_no_transport_in_common_lose_the_connection(void)
{
    struct pair pair;

    assert_ok(setenv("WEFT_TRANSPORT", "shm", 1));
    side_open(&pair.client);
    assert_ok(setenv("WEFT_TRANSPORT", "tcp", 1));
    side_open(&pair.server);
    const char *log = capture_log();
    side_connect(&pair.client, side_request(&pair.client, side_listen(&pair.server), NULL));
    expect_event(pair.client.conn, RPMA_CONN_LOST);
    assert_contains(log, "transport");
    pair_close(&pair);
}

static void connections_and_requests_outlive_their_endpoint_whose_port_is_free_at_once(void)
{
    struct pair pair;

    pair_listen(&pair);
    for (int round = 0; round < 3; round++) {
        side_connect(&pair.client, side_request(&pair.client, pair.port, NULL));
        struct rpma_conn_req *req = side_next_request(&pair.server, NULL);
        assert_ok(rpma_ep_shutdown(&pair.server.ep));
        side_connect(&pair.server, req);
        side_await_established(&pair.client);
        assert_ok(rpma_ep_listen(pair.server.peer, LOOPBACK, pair.port.text, &pair.server.ep));
        assert_ok(rpma_read(pair.client.conn, pair.client.mr, 0, pair.client.remote, 0, 8, ALWAYS,
                            id(1)));
        expect_success(pair.client.cq, 1, IBV_WC_RDMA_READ);
        side_hang_up(&pair.server);
        side_hang_up(&pair.client);
    }
    pair_close(&pair);
}

static void both_sides_may_disconnect_at_once_and_again(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    assert_ok(rpma_conn_disconnect(pair.client.conn));
    assert_ok(rpma_conn_disconnect(pair.server.conn));
    expect_event(pair.client.conn, RPMA_CONN_CLOSED);
    expect_event(pair.server.conn, RPMA_CONN_CLOSED);
    assert_ok(rpma_conn_disconnect(pair.client.conn));
    assert_ok(rpma_conn_disconnect(pair.server.conn));
    pair_close(&pair);
}

static void a_request_can_be_given_up_before_its_answer(void)
{
    struct pair pair;

    pair_listen(&pair);
    side_connect(&pair.client, side_request(&pair.client, pair.port, NULL));
    struct rpma_conn_req *req = side_next_request(&pair.server, NULL);
    assert_ok(rpma_conn_disconnect(pair.client.conn));
    expect_event(pair.client.conn, RPMA_CONN_CLOSED);
    side_connect(&pair.server, req);
    expect_event(pair.server.conn, RPMA_CONN_ESTABLISHED);
    expect_event(pair.server.conn, RPMA_CONN_CLOSED);
    pair_close(&pair);
}

static void only_the_local_disconnect_flushes_receives(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    assert_ok(rpma_recv(pair.client.conn, NULL, 0, 0, id(1)));
    assert_ok(rpma_recv(pair.server.conn, NULL, 0, 0, id(1)));
    assert_ok(rpma_conn_disconnect(pair.client.conn));
    assert_ok(rpma_recv(pair.client.conn, NULL, 0, 0, id(2)));
    expect_failure(pair.client.cq, 1, IBV_WC_WR_FLUSH_ERR);
    expect_failure(pair.client.cq, 2, IBV_WC_WR_FLUSH_ERR);
    assert_ok(rpma_send(pair.client.conn, NULL, 0, 0, ON_ERROR, id(3)));
    expect_failure(pair.client.cq, 3, IBV_WC_WR_FLUSH_ERR);

    expect_event(pair.server.conn, RPMA_CONN_CLOSED);
    assert_ok(rpma_recv(pair.server.conn, NULL, 0, 0, id(2)));
    expect_empty(pair.server.cq);
    assert_ok(rpma_conn_disconnect(pair.server.conn));
    assert_ok(rpma_recv(pair.server.conn, NULL, 0, 0, id(3)));
    for (uint64_t i = 1; i <= 3; i++)
        expect_failure(pair.server.cq, i, IBV_WC_WR_FLUSH_ERR);
    pair_close(&pair);
}

static void a_disconnect_gives_up_on_a_message_that_nobody_receives(void)
{
    struct pair pair;

    pair_open(&pair, NULL);
    assert_ok(rpma_send(pair.client.conn, NULL, 0, 0, ON_ERROR, id(1)));
    assert_ok(rpma_conn_disconnect(pair.client.conn));
    expect_event(pair.client.conn, RPMA_CONN_CLOSED);
    expect_failure(pair.client.cq, 1, IBV_WC_WR_FLUSH_ERR);
    expect_event(pair.server.conn, RPMA_CONN_CLOSED);
    pair_close(&pair);
}

/* Answers a message with an unsignalled one, and leaves without waiting for anything. */
static void hasty_client(struct peer *test, void *size)
{
    size_t length = *(size_t *)size;
    uint8_t *message = pattern_new(length, 1);
    struct side side;

    side_dial(&side, test, NULL);
    struct rpma_mr_local *mr = new_region(&side, message, length, RPMA_MR_USAGE_SEND);
    assert_ok(rpma_recv(side.conn, NULL, 0, 0, id(1)));
    expect_success(side.cq, 1, IBV_WC_RECV);
    assert_ok(rpma_send(side.conn, mr, 0, length, ON_ERROR, NULL));
    assert_ok(rpma_conn_disconnect(side.conn));
    side_hang_up(&side);
    assert_ok(rpma_mr_dereg(&mr));
    free(message);
    side_close(&side);
}

static void receive_last_message(size_t length)
{
    struct peer *client = peer_start(hasty_client, &length);
    uint8_t *message = zeroes_new(length);
    struct side side;

    side_serve(&side, client, NULL);
    struct rpma_mr_local *mr = new_region(&side, message, length, RPMA_MR_USAGE_RECV);
    assert_ok(rpma_recv(side.conn, mr, 0, length, id(2)));
    assert_ok(rpma_send(side.conn, NULL, 0, 0, ALWAYS, id(1)));
    expect_event(side.conn, RPMA_CONN_CLOSED);
    expect_success(side.cq, 1, IBV_WC_SEND);
    expect_success(side.cq, 2, IBV_WC_RECV);
    assert_pattern(message, length, 1);
    assert_ok(rpma_mr_dereg(&mr));
    free(message);
    side_close(&side);
}

static void the_last_message_before_a_disconnect_arrives(void)
{
    receive_last_message(8);
}

static void a_large_last_message_arrives_too(void)
{
    receive_last_message(16 * MIB);
}

static void idle_server(struct peer *test, void *unused)
{
    struct side side;

    (void)unused;
    side_serve(&side, test, NULL);
    await_death();
}

static void a_dead_peer_closes_the_connection_and_fails_the_next_operation(void)
{
    struct peer *server = peer_start(idle_server, NULL);
    struct side side;

    side_dial(&side, server, NULL);
    assert_ok(rpma_recv(side.conn, NULL, 0, 0, id(3)));
    peer_kill(server);
    expect_event(side.conn, RPMA_CONN_CLOSED);
    expect_empty(side.cq);

    assert_ok(rpma_write(side.conn, side.remote, 0, side.mr, 0, 8, ON_ERROR, id(1)));
    expect_failure(side.cq, 1, IBV_WC_RETRY_EXC_ERR);
    expect_failure(side.cq, 3, IBV_WC_WR_FLUSH_ERR);
    assert_ok(rpma_conn_disconnect(side.conn));
    side_close(&side);
}

static void a_death_fails_the_oldest_operation_and_flushes_the_rest(void)
{
    struct peer *server = peer_start(idle_server, NULL);
    struct side side;

    side_dial(&side, server, NULL);
    peer_stop(server);
    for (uintptr_t i = 1; i <= 2; i++)
        assert_ok(rpma_write(side.conn, side.remote, 0, side.mr, 0, KIB, ON_ERROR, id(i)));
    peer_kill(server);
    /* These may meet a closed socket, which must not raise SIGPIPE. */
    for (uintptr_t i = 3; i <= 20; i++)
        assert_ok(rpma_write(side.conn, side.remote, 0, side.mr, 0, KIB, ALWAYS, id(i)));
    expect_failure(side.cq, 1, IBV_WC_RETRY_EXC_ERR);
    for (uint64_t i = 2; i <= 20; i++)
        expect_failure(side.cq, i, IBV_WC_WR_FLUSH_ERR);
    expect_event(side.conn, RPMA_CONN_CLOSED);
    side_close(&side);
}

static void vanishing_server(struct peer *test, void *unused)
{
    struct side side;

    (void)unused;
    network_isolate();
    network_join(test, false);
    side_open(&side);
    assert_ok(rpma_ep_listen(side.peer, NETWORK_FAR, "7204", &side.ep));
    peer_tell(test, "listening");
    side_connect(&side, side_next_request(&side, NULL));
    peer_await(test, "connected");
    network_fall_silent();
    peer_tell(test, "silent");
    await_death();
}

static void a_dead_link_fails_the_oldest_operation(void)
{
    struct rpma_conn_req *req;
    struct side side;

    /* Shared memory has no link that could die. */
    assert_ok(setenv("WEFT_TRANSPORT", "tcp", 1));
    assert_ok(setenv("WEFT_PEER_TIMEOUT", "1", 1));
    struct peer *server = peer_start(vanishing_server, NULL);
    network_isolate();
    network_join(server, true);
    side_open(&side);
    peer_await(server, "listening");
    assert_ok(rpma_conn_req_new(side.peer, NETWORK_FAR, "7204", NULL, &req));
    side_connect(&side, req);
    side_await_established(&side);
    peer_tell(server, "connected");
    peer_await(server, "silent");

    assert_ok(rpma_read(side.conn, side.mr, 0, side.remote, 0, 8, ALWAYS, id(1)));
    assert_ok(rpma_cq_wait(side.cq));
    expect_failure(side.cq, 1, IBV_WC_RETRY_EXC_ERR);
    expect_event(side.conn, RPMA_CONN_CLOSED);
    side_close(&side);
    peer_kill(server);
}

static void nothing_is_left_behind(void)
{
    size_t descriptors = count_descriptors();
    struct pair pair;
    int fd;

    pair_open(&pair, new_cfg(1, false));
    assert_ok(rpma_ep_get_fd(pair.server.ep, &fd));
    assert_ok(rpma_conn_get_event_fd(pair.server.conn, &fd));
    assert_ok(rpma_cq_get_fd(pair.server.cq, &fd));
    assert_ok(rpma_cq_get_fd(pair.server.rcq, &fd));
    size_t threads = count_threads();
    pair_close(&pair);
    assert_int_equal(count_descriptors(), descriptors + 1); /* the reserved port */
    WAIT_UNTIL(count_threads() <= threads - 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(private_data_travels_both_ways_and_stays_in_place),
        ISOLATED_TEST(a_client_is_rejected_until_a_server_accepts),
        ISOLATED_TEST(a_host_that_cannot_be_reached_is_unreachable),
        ISOLATED_TEST(sides_with_no_transport_in_common_lose_the_connection),
        ISOLATED_TEST(connections_and_requests_outlive_their_endpoint_whose_port_is_free_at_once),
        ISOLATED_TEST(both_sides_may_disconnect_at_once_and_again),
        ISOLATED_TEST(a_request_can_be_given_up_before_its_answer),
        ISOLATED_TEST(only_the_local_disconnect_flushes_receives),
        ISOLATED_TEST(a_disconnect_gives_up_on_a_message_that_nobody_receives),
        ISOLATED_TEST(the_last_message_before_a_disconnect_arrives),
        ISOLATED_TEST(a_large_last_message_arrives_too),
        ISOLATED_TEST(a_dead_peer_closes_the_connection_and_fails_the_next_operation),
        ISOLATED_TEST(a_death_fails_the_oldest_operation_and_flushes_the_rest),
        ISOLATED_TEST(a_dead_link_fails_the_oldest_operation),
        ISOLATED_TEST(nothing_is_left_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
