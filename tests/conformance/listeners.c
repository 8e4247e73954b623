/* SPDX-License-Identifier: BSD-3-Clause */
/* Listeners: their addresses, and what closing, reopening and restarting one does. */
#include "fixture.h"

#include <netinet/in.h>
#include <sys/socket.h>

static void require_ipv6(void)
{
    struct sockaddr_in6 name = { .sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT };
    int fd = socket(AF_INET6, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof(name)) < 0)
        skip_because("this host has no IPv6 loopback address");
    close(fd);
}

static const char *own_ipv6_host(void)
{
    static char host[INET6_ADDRSTRLEN + 2];
    const char *address = on_adapter() ? getenv("RDMA_ADDR6") : "::1";
    if (!address)
        skip_because("RDMA_ADDR6 does not give an IPv6 address of the RDMA device");
    snprintf(host, sizeof(host), "[%s]", address);
    return host;
}

/* Listens at one host, and reaches the listener by another name for it. */
static void connect_through(const char *listen_address, const char *host)
{
    side_listen(listen_address);
    unsigned long port = strtoul(strrchr(me.address, ':') + 1, NULL, 10);
    snprintf(me.address, sizeof(me.address), "%s:%lu", host, port);
    me.conn = establish(NULL);
    exchange_messages(me.conn);
}

static void port_zero_picks_a_port_that_can_be_read_back(void)
{
    side_listen(any_port());
    weft_listener_info info = listener_info(me.listener);
    assert_in_range(info.port, 1, 65535);
    char expected[WEFT_ADDRESS_SIZE];
    snprintf(expected, sizeof(expected), "%s:%u", own_host(), info.port);
    assert_string_equal(info.address, expected);
}

static void ipv6_works(void)
{
    require_ipv6();
    char address[WEFT_ADDRESS_SIZE];
    snprintf(address, sizeof(address), "%s:0", own_ipv6_host());
    connect_through(address, own_ipv6_host());
    weft_conn_info info = conn_info(me.conn);
    assert_contains(info.local, own_ipv6_host());
    assert_contains(info.peer, own_ipv6_host());
}

static void host_names_work(void)
{
    if (on_adapter()) { /* the name resolves, but to no address of the device */
        assert_ok(weft_dial(me.queue, "localhost:1", &me.conn));
        expect(WEFT_CLOSED, WEFT_E_UNREACHABLE);
        return;
    }
    connect_through("localhost:0", "localhost");
    /* Where the name has several addresses, the one that listens is found. */
    connect_through(any_port(), "localhost");
}

static void no_host_means_every_ipv4_interface(void)
{
    connect_through(":0", own_host());
    weft_conn_info info = conn_info(me.conn);
    assert_memory_equal(info.peer, own_host(), strlen(own_host()));
}

static void no_host_means_every_ipv6_interface(void)
{
    require_ipv6();
    connect_through(":0", own_ipv6_host());
}

static void a_request_names_its_listener(void)
{
    static int tags[2];
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        if (me.is_client) {
            peer_receive(me.peer, me.address, sizeof(me.address));
            assert_ok(weft_dial(me.queue, me.address, &me.conn));
            expect(WEFT_CLOSED, WEFT_E_REJECTED);
            continue;
        }
        const weft_listen_options *options = OPTIONS(listen, .user = &tags[i]);
        assert_ok(weft_listen(me.queue, any_port(), options, &me.listener));
        weft_listener_info info = listener_info(me.listener);
        peer_send(me.peer, info.address, sizeof(info.address));
        weft_event event = expect(WEFT_REQUEST, WEFT_OK);
        assert_ptr_equal(event.user, &tags[i]);
        assert_ok(weft_reject(event.request, NULL, 0));
    }
}

static void a_listener_limits_the_wait_for_its_answer(void)
{
    if (me.is_client) {
        peer_receive(me.peer, me.address, sizeof(me.address));
        const weft_connect_options *options = OPTIONS(connect, .timeout_us = 2 * PATIENCE_US);
        assert_ok(weft_connect(new_conn(NULL), me.address, options));
        expect(WEFT_CLOSED, WEFT_E_TIMEOUT);
        tell("timed out");
        return;
    }
    const weft_listen_options *options = OPTIONS(listen, .answer_timeout_us = SECOND / 10);
    assert_ok(weft_listen(me.queue, any_port(), options, &me.listener));
    weft_listener_info info = listener_info(me.listener);
    peer_send(me.peer, info.address, sizeof(info.address));
    weft_request *request = expect(WEFT_REQUEST, WEFT_OK).request;
    await("timed out");
    assert_ok(weft_reject(request, NULL, 0));
}

static void a_burst_of_requests_arrives_whole_and_in_order(void)
{
    const uint64_t count = SCALED(3000, 60); /* more than a link lets stand unanswered */
    uint8_t *seen = scratch(count);
    for (uint64_t i = 0; me.is_client && i < count; i++)
        assert_ok(weft_connect(
            new_conn(NULL), me.address,
            OPTIONS(connect, .data = &i, .length = sizeof(i), .timeout_us = PATIENCE_US)));
    meet("dialled");
    for (uint64_t i = 0; i < count; i++) {
        weft_event event =
            me.is_client ? expect(WEFT_CLOSED, WEFT_E_REJECTED) : expect(WEFT_REQUEST, WEFT_OK);
        uint64_t number = *(uint64_t *)event.data;
        assert_true(number == i || (on_adapter() && number < count)); /* rdma_cm keeps no order */
        assert_int_equal(seen[number]++, 0);
        if (!me.is_client)
            assert_ok(weft_reject(event.request, event.data, event.length));
    }
}

static void connections_outlive_their_listener(void)
{
    if (!me.is_client)
        assert_ok(weft_listener_close(me.listener));
    meet("closed");
    exchange_messages(me.conn);
    if (me.is_client) {
        weft_conn *late;
        assert_ok(weft_dial(me.queue, me.address, &late));
        expect(WEFT_CLOSED, WEFT_E_REFUSED);
    }
    exchange_messages(me.conn);
}

static void closing_rejects_only_the_requests_not_taken(void)
{
    if (me.is_client) {
        weft_conn *untaken;
        assert_ok(weft_dial(me.queue, me.address, &me.conn));
        await("taken");
        assert_ok(weft_dial(me.queue, me.address, &untaken));
        assert_ptr_equal(expect(WEFT_CLOSED, WEFT_E_REJECTED).conn, untaken);
        tell("rejected");
    } else {
        weft_request *taken = expect(WEFT_REQUEST, WEFT_OK).request;
        int fd = weft_queue_fd(me.queue);
        assert_ok(weft_queue_arm(me.queue));
        tell("taken");
        assert_true(is_readable_within(fd, PATIENCE_US));
        assert_ok(weft_listener_close(me.listener));
        await("rejected");
        me.conn = new_conn(NULL);
        assert_ok(weft_accept(taken, me.conn, NULL, 0));
    }
    expect(WEFT_CONNECTED, WEFT_OK);
    exchange_messages(me.conn);
}

static void a_listener_reopened_on_its_port_is_reached(void)
{
    for (int round = 0; round < SCALED(20, 5); round++) {
        if (!me.is_client) {
            assert_ok(weft_listener_close(me.listener));
            assert_ok(weft_listen(me.queue, me.address, NULL, &me.listener));
        }
        exchange_messages(establish(NULL));
    }
    exchange_messages(me.conn);
}

/* The request leaves on the old link while the news of its retirement is on the way. */
static void a_request_that_crosses_a_reopening_dials_afresh(void)
{
    weft_conn *conn = new_conn(NULL);
    if (me.is_client) {
        assert_ok(weft_lock(me.context));
        peer_tell(me.peer, "deaf");
        peer_await(me.peer, "reopened");
        assert_ok(weft_connect(conn, me.address, NULL));
        assert_ok(weft_unlock(me.context));
    } else {
        await("deaf");
        assert_ok(weft_listener_close(me.listener));
        assert_ok(weft_listen(me.queue, me.address, NULL, &me.listener));
        tell("reopened");
        assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, conn, NULL, 0));
    }
    expect(WEFT_CONNECTED, WEFT_OK);
    exchange_messages(conn);
}

static void a_server_that_reopens_its_context_is_reached(void)
{
    if (me.is_client) {
        expect(WEFT_CLOSED, WEFT_OK);
    } else {
        side_close();
        side_open(NULL);
    }
    side_listen(me.address);
    exchange_messages(establish(NULL));
}

static void serve_as_successor(struct peer *client, void *arg)
{
    (void)arg;
    me.peer = client;
    peer_receive(client, me.address, sizeof(me.address));
    side_open(NULL);
    side_listen(me.address);
    exchange_messages(establish(NULL));
    side_finish();
}

static void a_server_restarted_after_a_kill_is_reached(void)
{
    struct peer *successor = peer_start(serve_as_successor, NULL);
    side_split(false);
    side_open(NULL);
    side_listen(any_port());
    exchange_messages(establish(NULL));
    if (!me.is_client)
        await_death();

    kill_peer();
    expect(WEFT_CLOSED, lost_as(WEFT_E_PEER_DIED, false));
    me.peer = successor;
    peer_send(successor, me.address, sizeof(me.address));
    side_listen(me.address);
    exchange_messages(establish(NULL));
    side_finish();
}

/* ---- Shared ports ---- */

#define SHARED OPTIONS(listen, .shared = 1)

/* A context with one queue, which may listen. */
struct worker {
    weft_context *context;
    weft_queue *queue;
    weft_listener *listener;
};

static struct worker open_worker(void)
{
    struct worker worker = { 0 };
    assert_ok(weft_open(NULL, &worker.context, &worker.queue));
    return worker;
}

/* Two workers that listen at me.address. */
static void open_workers(struct worker workers[2])
{
    if (on_adapter())
        skip_because("an RDMA adapter cannot share a port");
    snprintf(me.address, sizeof(me.address), "%s", any_port());
    for (int i = 0; i < 2; i++) {
        workers[i] = open_worker();
        assert_ok(weft_listen(workers[i].queue, me.address, SHARED, &workers[i].listener));
        memcpy(me.address, listener_info(workers[i].listener).address, sizeof(me.address));
    }
}

static void close_workers(struct worker workers[2])
{
    for (int i = 0; i < 2; i++)
        assert_ok(weft_close(workers[i].context));
}

static bool accept_if_asked(const struct worker *worker)
{
    weft_event event;
    weft_conn *conn;
    if (weft_poll(worker->queue, &event, 1) != 1 || event.type != WEFT_REQUEST)
        return false;
    assert_ok(weft_conn_open(worker->queue, NULL, &conn));
    assert_ok(weft_accept(event.request, conn, NULL, 0));
    return true;
}

/* Connects from `queue`, and tells which worker accepted. */
static int dial_workers(weft_queue *queue, const struct worker workers[2])
{
    int turn = 0;
    weft_conn *conn;
    assert_ok(weft_dial(queue, me.address, &conn));
    WAIT_UNTIL(accept_if_asked(&workers[turn ^= 1]));
    expect_on(queue, WEFT_CONNECTED, WEFT_OK);
    return turn;
}

static void a_shared_port_spreads_contexts_but_not_their_connections(void)
{
    struct worker workers[2];
    bool reached[2] = { false, false };
    open_workers(workers);
    for (int round = 0; round < 40 && !(reached[0] && reached[1]); round++) {
        struct worker client = open_worker();
        int chosen = dial_workers(client.queue, workers);
        reached[chosen] = true;
        for (int i = 0; i < 4; i++)
            assert_int_equal(dial_workers(client.queue, workers), chosen);
        assert_ok(weft_close(client.context));
    }
    assert_true(reached[0] && reached[1]);
    close_workers(workers);
}

static void a_live_link_does_not_hide_the_listeners_that_remain(void)
{
    struct worker workers[2];
    struct worker client = open_worker();
    open_workers(workers);
    int first = dial_workers(client.queue, workers);
    assert_ok(weft_listener_close(workers[first].listener));
    assert_int_equal(dial_workers(client.queue, workers), !first);
    assert_ok(weft_close(client.context));
    close_workers(workers);
}

/* The listener that a caller has reached closes, and one that opened later must get the request. */
static void hand_over_a_caller(bool from_backlog)
{
    struct worker workers[2];
    struct worker client = open_worker();
    weft_conn *conn;
    open_workers(workers);
    assert_ok(weft_listener_close(workers[1].listener));
    int fd = weft_queue_fd(workers[0].queue);
    assert_ok(weft_queue_arm(workers[0].queue));
    if (from_backlog)
        assert_ok(weft_lock(workers[0].context));
    assert_ok(weft_dial(client.queue, me.address, &conn));
    if (from_backlog)
        expect_quiet_on(client.queue);
    else
        assert_true(is_readable_within(fd, PATIENCE_US));

    assert_ok(weft_listen(workers[1].queue, me.address, SHARED, &workers[1].listener));
    assert_ok(weft_listener_close(workers[0].listener));
    if (from_backlog)
        assert_ok(weft_unlock(workers[0].context));
    WAIT_UNTIL(accept_if_asked(&workers[1]) || conn_info(conn).state == WEFT_STATE_CLOSED);
    expect_on(client.queue, WEFT_CONNECTED, WEFT_OK);
    assert_ok(weft_close(client.context));
    close_workers(workers);
}

static void a_request_not_taken_goes_to_a_listener_that_remains(void)
{
    hand_over_a_caller(false);
}

static void a_caller_in_the_backlog_goes_to_a_listener_that_remains(void)
{
    hand_over_a_caller(true);
}

static void every_listener_of_a_port_must_share_it(void)
{
    weft_listener *first;
    weft_listener *second;
    assert_ok(weft_listen(me.queue, any_port(), NULL, &first));
    assert_error(weft_listen(me.queue, listener_info(first).address, SHARED, &second),
                 WEFT_E_IN_USE, "share");
    assert_ok(weft_listen(me.queue, any_port(), SHARED, &first));
    assert_status(weft_listen(me.queue, listener_info(first).address, NULL, &second),
                  WEFT_E_IN_USE);
    assert_status(weft_listen(me.queue, listener_info(first).address, SHARED, &second),
                  on_adapter() ? WEFT_E_IN_USE : WEFT_OK);
}

/* Of so many picks among the kernel's ports, some would meet if they were allowed to. */
static void port_zero_never_joins_a_shared_port(void)
{
    uint8_t *taken = scratch(UINT16_MAX + 1);
    for (int i = 0; i < SCALED(500, 5); i++) {
        weft_listener *listener;
        assert_ok(weft_listen(me.queue, any_port(), SHARED, &listener));
        assert_int_equal(taken[listener_info(listener).port]++, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SOLO_TEST(port_zero_picks_a_port_that_can_be_read_back),
        PAIR_TEST(ipv6_works),
        PAIR_TEST(host_names_work),
        PAIR_TEST(no_host_means_every_ipv4_interface),
        PAIR_TEST(no_host_means_every_ipv6_interface),
        PAIR_TEST(a_request_names_its_listener),
        PAIR_TEST(a_listener_limits_the_wait_for_its_answer),
        PAIR_TEST(a_burst_of_requests_arrives_whole_and_in_order),
        CONNECTED_TEST(connections_outlive_their_listener),
        PAIR_TEST(closing_rejects_only_the_requests_not_taken),
        CONNECTED_TEST(a_listener_reopened_on_its_port_is_reached),
        CONNECTED_TEST(a_request_that_crosses_a_reopening_dials_afresh),
        CONNECTED_TEST(a_server_that_reopens_its_context_is_reached),
        ISOLATED_TEST(a_server_restarted_after_a_kill_is_reached),
        SOLO_TEST(a_shared_port_spreads_contexts_but_not_their_connections),
        SOLO_TEST(a_live_link_does_not_hide_the_listeners_that_remain),
        SOLO_TEST(a_request_not_taken_goes_to_a_listener_that_remains),
        SOLO_TEST(a_caller_in_the_backlog_goes_to_a_listener_that_remains),
        SOLO_TEST(every_listener_of_a_port_must_share_it),
        SOLO_TEST(port_zero_never_joins_a_shared_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
