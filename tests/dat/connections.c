/* SPDX-License-Identifier: BSD-3-Clause */
/* Connecting, rejecting, disconnecting, and the service points. */
#include "side.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct side client, server;

static DAT_CR_PARAM query_request(DAT_CR_HANDLE cr)
{
    DAT_CR_PARAM param;

    assert_ok(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
    return param;
}

static DAT_COUNT max_private_data(const struct side *side)
{
    DAT_PROVIDER_ATTR attr;

    assert_ok(dat_ia_query(side->ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr));
    return attr.max_private_data_size;
}

static void assert_loopback(const DAT_SOCK_ADDR *address)
{
    assert_int_equal(address->sa_family, AF_INET);
    assert_int_equal(ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr),
                     INADDR_LOOPBACK);
}

static void assert_outcome(unsigned number, DAT_COUNT size, uint64_t seed)
{
    DAT_CONNECTION_EVENT_DATA data =
        expect_event(client.connections, number).event_data.connect_event_data;

    assert_ptr_equal(data.ep_handle, client.ep);
    assert_int_equal(data.private_data_size, size);
    assert_pattern(data.private_data, (size_t)size, seed);
}

static void private_data_travels_both_ways(void)
{
    DAT_EP_PARAM ep;

    pair_open(&client, &server);
    DAT_COUNT size = max_private_data(&client);
    pattern_fill(client.memory.bytes, (size_t)size, 1);
    assert_status(dial(client.ep, server.qualifier, size + 1, client.memory.bytes),
                  DAT_INVALID_PARAMETER);
    assert_ok(dial(client.ep, server.qualifier, size, client.memory.bytes));
    assert_int_equal(state_of(client.ep), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);

    DAT_CR_HANDLE cr = next_request(&server);
    DAT_CR_PARAM param = query_request(cr);
    assert_loopback(param.remote_ia_address_ptr);
    assert_int_equal(param.private_data_size, size);
    assert_pattern(param.private_data, (size_t)size, 1);
    pattern_fill(param.private_data, (size_t)size, 2);
    assert_status(dat_cr_accept(cr, server.ep, 8, NULL), DAT_INVALID_PARAMETER);
    assert_status(dat_cr_accept(cr, NULL, 0, NULL), DAT_INVALID_HANDLE);
    assert_ok(dat_cr_accept(cr, server.ep, size, param.private_data));
    assert_status(dat_cr_reject(cr, 0, NULL), DAT_INVALID_HANDLE);
    assert_outcome(DAT_CONNECTION_EVENT_ESTABLISHED, size, 2);
    expect_event(server.connections, DAT_CONNECTION_EVENT_ESTABLISHED);

    assert_ok(dat_ep_query(server.ep, DAT_EP_FIELD_ALL, &ep));
    assert_true(ep.ep_state == DAT_EP_STATE_CONNECTED && ep.local_port_qual == server.qualifier);
    assert_loopback(ep.remote_ia_address_ptr);
    pair_close(&client, &server);
}

static void a_rejection_carries_private_data(void)
{
    pair_open(&client, &server);
    const DAT_COUNT sizes[] = { 0, 48, max_private_data(&server) };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_ok(post_recv(&client, 0, 8, i));
        assert_ok(dial(client.ep, server.qualifier, 0, NULL));
        pattern_fill(server.memory.bytes, (size_t)sizes[i], i);
        assert_ok(dat_cr_reject(next_request(&server), sizes[i], server.memory.bytes));
        assert_outcome(DAT_CONNECTION_EVENT_PEER_REJECTED, sizes[i], i);
        expect_done(client.received, i, DAT_DTO_ERR_FLUSHED);
        assert_int_equal(state_of(client.ep), DAT_EP_STATE_DISCONNECTED);
        assert_ok(dat_ep_reset(client.ep));
    }
    pair_connect(&client, &server);
    pair_close(&client, &server);
}

static void an_unanswered_connect_times_out(void)
{
    const DAT_TIMEOUT timeout = 100 * MILLISECOND;

    pair_open(&client, &server);
    assert_status(dat_ep_connect(client.ep, loopback(), server.qualifier, 0, 0, NULL, 0, 0),
                  DAT_INVALID_PARAMETER);
    int64_t began = now_us();
    assert_ok(dat_ep_connect(client.ep, loopback(), server.qualifier, timeout, 0, NULL, 0, 0));
    assert_outcome(DAT_CONNECTION_EVENT_TIMED_OUT, 0, 0);
    assert_true(now_us() - began >= timeout);
    assert_int_equal(state_of(client.ep), DAT_EP_STATE_DISCONNECTED);
    pair_close(&client, &server);
}

static void a_connect_waits_a_while_for_its_listener(void)
{
    network_isolate();
    side_open(&client);
    side_open(&server);
    assert_ok(post_recv(&client, 0, 8, 1));
    assert_ok(dial(client.ep, 5000, 0, NULL));
    assert_quiet(client.connections);
    assert_ok(dat_psp_create(server.ia, 5000, server.requests, 0, &server.psp));
    side_accept(&server);
    assert_outcome(DAT_CONNECTION_EVENT_ESTABLISHED, 0, 0);
    assert_ok(post_send(&server, 0, 8, 2, 0));
    expect_done(client.received, 1, DAT_DTO_SUCCESS);

    client.ep = side_endpoint(&client, NULL);
    assert_ok(dat_ep_connect(client.ep, loopback(), 5001, 2 * SECOND, 0, NULL, 0, 0));
    assert_outcome(DAT_CONNECTION_EVENT_NON_PEER_REJECTED, 0, 0);
    pair_close(&client, &server);
}

static void bad_addresses_are_refused_or_unreachable(void)
{
    struct sockaddr_in far = { AF_INET, .sin_addr.s_addr = inet_addr(NETWORK_FAR) };
    struct sockaddr odd = { AF_UNIX };

    network_isolate();
    side_open(&client);
    assert_status(dat_ep_connect(client.ep, NULL, 5000, PATIENCE, 0, NULL, 0, 0),
                  DAT_INVALID_PARAMETER);
    assert_status(dat_ep_connect(client.ep, &odd, 5000, PATIENCE, 0, NULL, 0, 0),
                  DAT_INVALID_ADDRESS);
    assert_ok(dat_ep_connect(client.ep, (DAT_SOCK_ADDR *)&far, 5000, PATIENCE, 0, NULL, 0, 0));
    assert_outcome(DAT_CONNECTION_EVENT_UNREACHABLE, 0, 0);
    side_close(&client);
}

static void listen_on_the_far_host(struct peer *test, void *argument)
{
    DAT_IA_ATTR attr;

    (void)argument;
    network_isolate();
    network_join(test, false);
    side_open(&server);
    assert_ok(dat_psp_create(server.ia, 5000, server.requests, 0, &server.psp));
    assert_ok(dat_ia_query(server.ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
    peer_send(test, attr.ia_address_ptr, sizeof(*attr.ia_address_ptr));
    assert_ok(dat_cr_reject(next_request(&server), 0, NULL));
    peer_await(test, "rejected");
    side_close(&server);
}

static void another_host_can_reach_the_reported_address(void)
{
    struct sockaddr_in address;

    setenv("WEFT_DAT_INTERFACE", "", 1);
    setenv("WEFT_TRANSPORT", "tcp", 1);
    struct peer *peer = peer_start(listen_on_the_far_host, NULL);
    network_isolate();
    network_join(peer, true);
    side_open(&client);
    peer_receive(peer, &address, sizeof(address));
    assert_string_equal(inet_ntoa(address.sin_addr), NETWORK_FAR);
    assert_ok(dat_ep_connect(client.ep, (DAT_SOCK_ADDR *)&address, 5000, PATIENCE, 0, NULL, 0, 0));
    assert_outcome(DAT_CONNECTION_EVENT_PEER_REJECTED, 0, 0);
    peer_tell(peer, "rejected");
    peer_finish(peer);
    side_close(&client);
}

static void a_connect_takes_an_ipv6_address(void)
{
    struct sockaddr_in6 address = { AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT };

    network_isolate();
    if (access("/proc/net/if_inet6", F_OK) != 0)
        skip_because("this kernel has no IPv6");
    setenv("WEFT_DAT_INTERFACE", "", 1);
    pair_open(&client, &server);
    assert_ok(dat_ep_connect(client.ep, (DAT_SOCK_ADDR *)&address, server.qualifier, PATIENCE, 0,
                             NULL, 0, 0));
    assert_memory_equal(query_request(next_request(&server)).remote_ia_address_ptr, &address,
                        sizeof(address));
    assert_ok(dial(side_endpoint(&client, NULL), server.qualifier, 0, NULL));
    assert_loopback(query_request(next_request(&server)).remote_ia_address_ptr);
    pair_close(&client, &server);
}

static void qualifiers_keep_all_64_bits(void)
{
    /* The first three share port 33539. */
    static const DAT_CONN_QUAL qualifiers[] = { 33539, 5, 5 + (UINT64_C(32001) << 40), 0,
                                                UINT64_MAX };
    DAT_PSP_HANDLE psps[COUNT_OF(qualifiers)], again;

    network_isolate();
    side_open(&client);
    side_open(&server);
    for (size_t i = 0; i < COUNT_OF(qualifiers); i++) {
        assert_ok(dat_psp_create(server.ia, qualifiers[i], server.requests, 0, &psps[i]));
        assert_status(dat_psp_create(server.ia, qualifiers[i], server.requests, 0, &again),
                      DAT_CONN_QUAL_IN_USE);
    }
    assert_status(dat_psp_create(client.ia, 33539, client.requests, 0, &again),
                  DAT_CONN_QUAL_IN_USE);
    assert_ok(dial(client.ep, 5 + 3 * 32001, 0, NULL));
    assert_outcome(DAT_CONNECTION_EVENT_NON_PEER_REJECTED, 0, 0);

    for (size_t i = 0; i < COUNT_OF(qualifiers); i++) {
        char looks_like_a_preamble[40] = "WeftDAT\1";
        assert_ok(dial(side_endpoint(&client, NULL), qualifiers[i], 40, looks_like_a_preamble));
        DAT_CR_ARRIVAL_EVENT_DATA arrival =
            expect_event(server.requests, DAT_CONNECTION_REQUEST_EVENT)
                .event_data.cr_arrival_event_data;
        assert_true(arrival.conn_qual == qualifiers[i] && arrival.sp_handle.psp_handle == psps[i]);
        assert_ok(dat_psp_free(psps[i]));
        DAT_CR_PARAM param = query_request(arrival.cr_handle);
        assert_int_equal(param.private_data_size, 40);
        assert_memory_equal(param.private_data, looks_like_a_preamble, 40);
        assert_ok(dat_cr_accept(arrival.cr_handle, side_endpoint(&server, NULL), 0, NULL));
        expect_event(client.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
    }
    pair_close(&client, &server);
}

static void a_reserved_service_point_takes_one_request(void)
{
    DAT_RSP_HANDLE rsp;

    network_isolate();
    side_open(&client);
    side_open(&server);
    assert_ok(dat_rsp_create(server.ia, 5000, server.ep, server.requests, &rsp));
    assert_int_equal(state_of(server.ep), DAT_EP_STATE_RESERVED);
    assert_status(dat_ep_free(server.ep), DAT_INVALID_STATE);
    assert_ok(dat_rsp_free(rsp));
    assert_int_equal(state_of(server.ep), DAT_EP_STATE_UNCONNECTED);

    assert_ok(dat_rsp_create(server.ia, 5000, server.ep, server.requests, &rsp));
    assert_ok(dial(client.ep, 5000, 0, NULL));
    DAT_CR_HANDLE cr = next_request(&server);
    assert_ptr_equal(query_request(cr).local_ep_handle, server.ep);
    assert_int_equal(state_of(server.ep), DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
    assert_ok(dat_cr_accept(cr, NULL, 0, NULL));
    assert_outcome(DAT_CONNECTION_EVENT_ESTABLISHED, 0, 0);

    client.ep = side_endpoint(&client, NULL);
    assert_ok(dial(client.ep, 5000, 0, NULL));
    assert_outcome(DAT_CONNECTION_EVENT_NON_PEER_REJECTED, 0, 0);
    assert_ok(dat_rsp_free(rsp));
    assert_int_equal(state_of(server.ep), DAT_EP_STATE_CONNECTED);
    pair_close(&client, &server);
}

static void a_request_can_be_handed_to_a_service_point_that_makes_endpoints(void)
{
    DAT_CONN_QUAL second;
    DAT_PSP_HANDLE psp;

    pair_open(&client, &server);
    assert_ok(dat_psp_create_any(server.ia, &second, server.requests, DAT_PSP_PROVIDER_FLAG, &psp));
    assert_ok(dial(client.ep, server.qualifier, 3, (char[]){ "hi" }));
    DAT_CR_HANDLE cr = next_request(&server);
    assert_status(dat_cr_handoff(cr, 1), DAT_INVALID_PARAMETER);
    assert_ok(dat_cr_handoff(cr, second));
    cr = next_request(&server);

    DAT_CR_PARAM param = query_request(cr);
    DAT_EP_PARAM settings = { .pz_handle = server.pz, .connect_evd_handle = server.connections };
    assert_string_equal(param.private_data, "hi");
    assert_int_equal(state_of(param.local_ep_handle), DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
    assert_status(dat_cr_accept(cr, NULL, 0, NULL), DAT_INVALID_STATE);
    assert_ok(dat_ep_modify(param.local_ep_handle,
                            DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE, &settings));
    assert_ok(dat_cr_accept(cr, NULL, 0, NULL));
    assert_outcome(DAT_CONNECTION_EVENT_ESTABLISHED, 0, 0);
    assert_ok(post_write(&client, 0, remote_at(&server.memory, 0, 8), 1, 0));
    expect_done(client.sent, 1, DAT_DTO_SUCCESS);

    assert_ok(dial(side_endpoint(&client, NULL), second, 0, NULL));
    cr = next_request(&server);
    DAT_EP_HANDLE made = query_request(cr).local_ep_handle;
    assert_ok(dat_cr_reject(cr, 0, NULL));
    assert_status(dat_ep_free(made), DAT_INVALID_HANDLE);
    pair_close(&client, &server);
}

static void the_state_decides_what_is_allowed(void)
{
    pair_open(&client, &server);
    assert_status(post_send(&client, 0, 8, 1, 0), DAT_INVALID_STATE);
    assert_status(dat_ep_disconnect(client.ep, DAT_CLOSE_DEFAULT), DAT_INVALID_STATE);
    assert_ok(dat_ep_reset(client.ep));
    pair_connect(&client, &server);
    assert_status(dial(client.ep, server.qualifier, 0, NULL), DAT_INVALID_STATE);
    assert_status(dat_ep_reset(client.ep), DAT_INVALID_STATE);
    assert_status(dat_ep_disconnect(client.ep, 7), DAT_INVALID_PARAMETER);

    DAT_EP_HANDLE twin = side_endpoint(&client, NULL);
    assert_ok(dat_ep_dup_connect(twin, client.ep, PATIENCE, 0, NULL, 0));
    assert_status(dat_cr_accept(next_request(&server), server.ep, 0, NULL), DAT_INVALID_STATE);
    assert_ok(dat_ep_disconnect(twin, DAT_CLOSE_DEFAULT));
    expect_event(client.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
    assert_int_equal(state_of(twin), DAT_EP_STATE_DISCONNECTED);
    pair_close(&client, &server);
}

static void each_side_is_disconnected_exactly_once(void)
{
    pair_open(&client, &server);
    for (int round = 0; round < 40; round++) {
        DAT_CLOSE_FLAGS flags = round & 1 ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG;
        pair_connect(&client, &server);
        assert_ok(dat_ep_disconnect(client.ep, flags));
        if (round & 2)
            assert_ok(dat_ep_disconnect(server.ep, flags));
        expect_event(client.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
        expect_event(server.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
        assert_ok(dat_ep_disconnect(server.ep, flags));
        assert_ok(dat_ep_reset(client.ep));
        assert_ok(dat_ep_reset(server.ep));
    }
    assert_quiet(client.connections);
    assert_quiet(server.connections);
    pair_close(&client, &server);
}

static void a_disconnect_delivers_what_was_sent_and_flushes_the_rest(void)
{
    DAT_EVENT event;

    pair_start(&client, &server);
    pattern_fill(client.memory.bytes, 2 * MIB, 3);
    for (uint64_t i = 0; i < 3; i++)
        assert_ok(post_recv(&server, i * MIB, MIB, i));
    assert_ok(post_recv(&client, 3 * MIB, 8, 9));
    assert_ok(post_send(&client, 0, MIB, 0, SUPPRESS));
    assert_ok(post_send(&client, MIB, MIB, 0, SUPPRESS));
    assert_ok(dat_ep_disconnect(client.ep, DAT_CLOSE_ABRUPT_FLAG));

    expect_event(server.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
    for (uint64_t i = 0; i < 3; i++) {
        assert_ok(dat_evd_dequeue(server.received, &event));
        DAT_DTO_COMPLETION_EVENT_DATA done = event.event_data.dto_completion_event_data;
        assert_int_equal(done.user_cookie.as_64, i);
        assert_int_equal(done.status, i < 2 ? DAT_DTO_SUCCESS : DAT_DTO_ERR_FLUSHED);
    }
    assert_pattern(server.memory.bytes, 2 * MIB, 3);
    expect_event(client.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
    expect_done(client.received, 9, DAT_DTO_ERR_FLUSHED);

    assert_ok(post_send(&client, 0, 8, 10, SUPPRESS));
    expect_done(client.sent, 10, DAT_DTO_ERR_FLUSHED);
    assert_ok(post_recv(&client, 0, 8, 11));
    expect_done(client.received, 11, DAT_DTO_ERR_FLUSHED);
    pair_close(&client, &server);
}

static void posts_that_cross_a_disconnect_each_end_once_and_in_order(void)
{
    enum { POSTS = 100 };

    pair_open(&client, &server);
    for (uint64_t round = 0; round < 20; round++) {
        bool flushing = false;
        pair_connect(&client, &server);
        for (uint64_t i = 0; i < POSTS; i++) {
            if (i == round)
                assert_ok(dat_ep_disconnect(server.ep, DAT_CLOSE_ABRUPT_FLAG));
            assert_ok(post_write(&client, 0, remote_at(&server.memory, 0, 4 * KIB), i, 0));
            dat_evd_dequeue(client.async, &(DAT_EVENT){ 0 });
        }
        for (uint64_t i = 0; i < POSTS; i++) {
            DAT_DTO_COMPLETION_EVENT_DATA done = expect_event(client.sent, DAT_DTO_COMPLETION_EVENT)
                                                     .event_data.dto_completion_event_data;
            flushing |= done.status != DAT_DTO_SUCCESS;
            assert_int_equal(done.user_cookie.as_64, i);
            assert_int_equal(done.status, flushing ? DAT_DTO_ERR_FLUSHED : DAT_DTO_SUCCESS);
        }
        expect_event(client.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
        expect_event(server.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
        assert_ok(dat_ep_reset(client.ep));
        assert_ok(dat_ep_reset(server.ep));
    }
    pair_close(&client, &server);
}

static void freeing_an_endpoint_disconnects_its_peer(void)
{
    pair_start(&client, &server);
    assert_ok(dat_ep_free(server.ep));
    assert_outcome(DAT_CONNECTION_EVENT_DISCONNECTED, 0, 0);
    pair_close(&client, &server);
}

static void accept_and_stay(struct peer *test, void *argument)
{
    (void)argument;
    side_open(&server);
    side_listen(&server);
    peer_send(test, &server.qualifier, sizeof(server.qualifier));
    side_accept(&server);
    await_death();
}

static void a_dead_peer_breaks_the_connection(void)
{
    struct peer *peer = peer_start(accept_and_stay, NULL);
    DAT_CONN_QUAL qualifier;

    side_open(&client);
    peer_receive(peer, &qualifier, sizeof(qualifier));
    assert_ok(post_recv(&client, 0, 8, 1));
    assert_ok(dial(client.ep, qualifier, 0, NULL));
    assert_outcome(DAT_CONNECTION_EVENT_ESTABLISHED, 0, 0);
    peer_kill(peer);
    assert_outcome(DAT_CONNECTION_EVENT_BROKEN, 0, 0);
    expect_done(client.received, 1, DAT_DTO_ERR_FLUSHED);
    side_close(&client);
}

enum { MANY = 20000, BURST = 100 };

static void open_for_many(struct side *side)
{
    limit_descriptors(256);
    side_open(side);
    assert_ok(dat_evd_resize(side->connections, 2 * MANY));
}

static void accept_many(struct peer *test, void *argument)
{
    (void)argument;
    open_for_many(&server);
    side_listen(&server);
    peer_send(test, &server.qualifier, sizeof(server.qualifier));
    for (int i = 0; i < MANY; i++) {
        server.ep = side_endpoint(&server, NULL);
        side_accept(&server);
    }
    peer_tell(test, "all accepted");
    for (int i = 0; i < MANY; i++)
        expect_event(server.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
    side_close(&server);
}

static void connections_cost_no_descriptors(void)
{
    static DAT_EP_HANDLE eps[MANY];
    struct peer *peer = peer_start(accept_many, NULL);
    DAT_CONN_QUAL qualifier;

    open_for_many(&client);
    peer_receive(peer, &qualifier, sizeof(qualifier));
    for (int opened = 0; opened < MANY; opened += BURST) {
        for (int i = opened; i < opened + BURST; i++) {
            eps[i] = side_endpoint(&client, NULL);
            assert_ok(dial(eps[i], qualifier, 0, NULL));
        }
        for (int i = 0; i < BURST; i++)
            expect_event(client.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
    }
    peer_await(peer, "all accepted");
    for (int i = 0; i < MANY; i++)
        assert_ok(dat_ep_disconnect(eps[i], DAT_CLOSE_DEFAULT));
    peer_finish(peer);
    side_close(&client);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(private_data_travels_both_ways),
        ISOLATED_TEST(a_rejection_carries_private_data),
        ISOLATED_TEST(an_unanswered_connect_times_out),
        ISOLATED_TEST(a_connect_waits_a_while_for_its_listener),
        ISOLATED_TEST(bad_addresses_are_refused_or_unreachable),
        ISOLATED_TEST(another_host_can_reach_the_reported_address),
        ISOLATED_TEST(a_connect_takes_an_ipv6_address),
        ISOLATED_TEST(qualifiers_keep_all_64_bits),
        ISOLATED_TEST(a_reserved_service_point_takes_one_request),
        ISOLATED_TEST(a_request_can_be_handed_to_a_service_point_that_makes_endpoints),
        ISOLATED_TEST(the_state_decides_what_is_allowed),
        ISOLATED_TEST(each_side_is_disconnected_exactly_once),
        ISOLATED_TEST(a_disconnect_delivers_what_was_sent_and_flushes_the_rest),
        ISOLATED_TEST(posts_that_cross_a_disconnect_each_end_once_and_in_order),
        ISOLATED_TEST(freeing_an_endpoint_disconnects_its_peer),
        ISOLATED_TEST(a_dead_peer_breaks_the_connection),
        ISOLATED_TEST(connections_cost_no_descriptors),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
