/* SPDX-License-Identifier: BSD-3-Clause */
/* The IB extensions: immediates, atomics, datagrams and counters. */
#include "side.h"

#include <string.h>

enum { ROUTING_HEADER = 40, MTU = 4096 };

static struct side client, server;

/* Takes an extension's completion, and returns its event. */
static DAT_EVENT expect_extension(DAT_EVD_HANDLE evd, DAT_IB_EXT_TYPE type, uint64_t cookie,
                                  size_t length)
{
    DAT_EVENT event = expect_event(evd, DAT_IB_DTO_EVENT);
    DAT_DTO_COMPLETION_EVENT_DATA done = event.event_data.dto_completion_event_data;

    assert_int_equal(extension_of(&event).type, type);
    assert_int_equal(done.status, DAT_DTO_SUCCESS);
    assert_int_equal(done.user_cookie.as_64, cookie);
    assert_int_equal(done.transfered_length, length);
    return event;
}

static void a_write_with_an_immediate_uses_up_a_receive(void)
{
    pair_start(&client, &server);
    DAT_LMR_TRIPLET from = local_at(&client.memory, 0, 5000);
    DAT_RMR_TRIPLET to = remote_at(&server.memory, 64, 5000);
    pattern_fill(client.memory.bytes, 5000, 1);
    assert_ok(post_recv(&server, 0, 8, 1));
    assert_ok(dat_ib_post_rdma_write_immed(client.ep, 1, &from, COOKIE(2), &to, 0xFEEDF00D, 0));

    DAT_EVENT event = expect_extension(server.received, DAT_IB_RDMA_WRITE_IMMED_DATA, 1, 5000);
    assert_int_equal(extension_of(&event).val.immed.data, 0xFEEDF00D);
    assert_filled(server.memory.bytes, 64, 0);
    assert_pattern(server.memory.bytes + 64, 5000, 1);
    expect_extension(client.sent, DAT_IB_RDMA_WRITE_IMMED, 2, 5000);
    pair_close(&client, &server);
}

static void atomics_return_the_old_value(void)
{
    const uint64_t big = UINT64_C(1) << 40;

    pair_start(&client, &server);
    DAT_LMR_TRIPLET old = local_at(&client.memory, 0, 64), tiny = local_at(&client.memory, 0, 4);
    DAT_RMR_TRIPLET word = remote_at(&server.memory, 8, 8), askew = remote_at(&server.memory, 4, 8);
    assert_status(dat_ib_post_fetch_and_add(client.ep, 1, &tiny, COOKIE(0), &word, 0),
                  DAT_LENGTH_ERROR);
    assert_status(dat_ib_post_fetch_and_add(client.ep, 1, &old, COOKIE(0), &askew, 0),
                  DAT_INVALID_PARAMETER);

    assert_ok(dat_ib_post_fetch_and_add(client.ep, big, &old, COOKIE(1), &word, 0));
    expect_extension(client.sent, DAT_IB_FETCH_AND_ADD, 1, 8);
    assert_ok(dat_ib_post_cmp_and_swap(client.ep, 0, 5, &old, COOKIE(2), &word, 0));
    expect_extension(client.sent, DAT_IB_CMP_AND_SWAP, 2, 8);
    assert_int_equal(peek_word(client.memory.bytes), big);
    assert_int_equal(peek_word(server.memory.bytes + 8), big);
    assert_ok(dat_ib_post_cmp_and_swap(client.ep, big, 5, &old, COOKIE(3), &word, 0));
    expect_extension(client.sent, DAT_IB_CMP_AND_SWAP, 3, 8);
    assert_int_equal(peek_word(server.memory.bytes + 8), 5);

    word.rmr_context = side_region(&server, server.pz, DAT_MEM_PRIV_ALL_FLAG).remote;
    assert_ok(dat_ib_post_fetch_and_add(client.ep, 1, &old, COOKIE(4), &word, 0));
    DAT_EVENT event = expect_event(client.sent, DAT_IB_DTO_EVENT);
    assert_int_equal(event.event_data.dto_completion_event_data.status, DAT_DTO_ERR_REMOTE_ACCESS);
    assert_int_equal(extension_of(&event).status, DAT_IB_OP_ERR);
    pair_close(&client, &server);
}

static void counters_count_and_reset(void)
{
    DAT_UINT64 values[DCNT_IA_ALL_COUNTERS];

    pair_start(&client, &server);
    for (uint64_t i = 0; i < 3; i++) {
        assert_ok(post_recv(&server, 0, 100, i));
        assert_ok(post_send(&client, 0, 10, i, SUPPRESS));
        expect_done(server.received, i, DAT_DTO_SUCCESS);
    }
    assert_ok(dat_ib_query_counters(client.ep, DCNT_EP_ALL_COUNTERS, values, 0));
    assert_true(values[DCNT_EP_POST_SEND] == 3 && values[DCNT_EP_POST_SEND_DATA] == 30);
    assert_ok(dat_ib_query_counters(server.ep, DCNT_EP_RECV_DATA, values, 1));
    assert_int_equal(values[DCNT_EP_RECV_DATA], 30);
    assert_ok(dat_ib_query_counters(server.ep, DCNT_EP_ALL_COUNTERS, values, 0));
    assert_true(values[DCNT_EP_RECV] == 3 && values[DCNT_EP_RECV_DATA] == 0);
    assert_ok(dat_ib_query_counters(server.received, DCNT_EVD_ALL_COUNTERS, values, 0));
    assert_int_equal(values[DCNT_EVD_WAIT], 3);
    assert_ok(dat_ib_query_counters(server.ia, DCNT_IA_ALL_COUNTERS, values, 0));
    assert_true(values[DCNT_IA_EVD_CREATE] == 4 && values[DCNT_IA_SP_CR_ACCEPTED] == 1);
    assert_status(dat_ib_query_counters(server.ep, DCNT_EP_ALL_COUNTERS + 1, values, 0),
                  DAT_INVALID_PARAMETER);
    pair_close(&client, &server);
}

static DAT_EP_HANDLE datagram_endpoint(const struct side *side)
{
    DAT_EP_ATTR attr = roomy_attr();

    attr.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
    return side_endpoint(side, &attr);
}

static DAT_CR_HANDLE ask_for_route(void)
{
    assert_ok(dial(client.ep, server.qualifier, 4, (char[]){ "who" }));
    DAT_EVENT event = expect_event(server.requests, DAT_IB_UD_CONNECTION_REQUEST_EVENT);
    return event.event_data.cr_arrival_event_data.cr_handle;
}

static DAT_IB_EXTENSION_EVENT_DATA expect_route(const struct side *side, unsigned number,
                                                DAT_IB_EXT_TYPE type, const char *private_data)
{
    DAT_EVENT event = expect_event(side->connections, number);

    assert_int_equal(extension_of(&event).type, type);
    assert_ptr_equal(event.event_data.connect_event_data.ep_handle, side->ep);
    assert_string_equal(event.event_data.connect_event_data.private_data, private_data);
    return extension_of(&event);
}

struct route {
    DAT_IB_EXTENSION_EVENT_DATA there, back;
};

static struct route make_route(void)
{
    const unsigned established = DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED;

    assert_ok(dat_cr_accept(ask_for_route(), server.ep, 3, (char[]){ "me" }));
    return (struct route){ expect_route(&client, established, DAT_IB_UD_REMOTE_AH, "me"),
                           expect_route(&server, established, DAT_IB_UD_PASSIVE_REMOTE_AH, "who") };
}

static DAT_RETURN send_datagram(const struct side *side, DAT_IB_ADDR_HANDLE to, size_t length)
{
    DAT_LMR_TRIPLET segment = local_at(&side->memory, MIB, length);

    return dat_ib_post_send_ud(side->ep, 1, &segment, &to, COOKIE(1), 0);
}

static void assert_delivered(const struct side *from, DAT_IB_ADDR_HANDLE to,
                             const struct side *receiver, size_t length)
{
    pattern_fill(from->memory.bytes + MIB, length, length);
    assert_ok(post_recv(receiver, 0, ROUTING_HEADER + MTU, 2));
    assert_ok(send_datagram(from, to, length));
    DAT_EVENT sent = expect_extension(from->sent, DAT_IB_UD_SEND, 1, length);
    assert_ptr_equal(sent.event_data.dto_completion_event_data.ep_handle, from->ep);
    expect_extension(receiver->received, DAT_IB_UD_RECV, 2, ROUTING_HEADER + length);
    assert_pattern(receiver->memory.bytes + ROUTING_HEADER, length, length);
}

static void one_datagram_endpoint_talks_to_many(void)
{
    DAT_EP_HANDLE far[3];
    struct route routes[COUNT_OF(far)];

    pair_open(&client, &server);
    client.ep = datagram_endpoint(&client);
    for (size_t i = 0; i < COUNT_OF(far); i++) {
        server.ep = far[i] = datagram_endpoint(&server);
        routes[i] = make_route();
    }
    assert_int_equal(routes[0].back.remote_ah.qpn, routes[1].back.remote_ah.qpn);
    assert_int_not_equal(routes[0].there.remote_ah.qpn, routes[1].there.remote_ah.qpn);
    for (size_t i = 0; i < COUNT_OF(far); i++) {
        server.ep = far[i];
        assert_delivered(&client, routes[i].there.remote_ah, &server, i * MTU / 2);
        assert_delivered(&server, routes[i].back.remote_ah, &client, 100);
    }
    /* An address handle serves every endpoint of its zone. */
    assert_delivered(&server, routes[0].back.remote_ah, &client, 200);
    assert_status(send_datagram(&client, routes[0].there.remote_ah, MTU + 1), DAT_LENGTH_ERROR);
    assert_status(post_send(&client, 0, 8, 1, 0), DAT_MODEL_NOT_SUPPORTED);
    pair_close(&client, &server);
}

static void a_route_lasts_while_either_side_can_use_it(void)
{
    pair_open(&client, &server);
    client.ep = datagram_endpoint(&client);
    server.ep = datagram_endpoint(&server);
    struct route route = make_route();
    assert_ok(dat_ib_ud_cm_free(server.ep, route.back.context));
    assert_status(dat_ib_ud_cm_free(server.ep, route.back.context), DAT_INVALID_HANDLE);
    assert_ok(dat_ib_ud_ah_free(server.ep, &route.back.remote_ah));
    assert_status(send_datagram(&server, route.back.remote_ah, 8), DAT_INVALID_HANDLE);
    assert_delivered(&client, route.there.remote_ah, &server, 8);

    /* Datagrams to an endpoint that has gone are lost without a word. */
    assert_ok(dat_ep_free(server.ep));
    assert_quiet(client.connections);
    assert_ok(send_datagram(&client, route.there.remote_ah, 8));
    expect_extension(client.sent, DAT_IB_UD_SEND, 1, 8);
    pair_close(&client, &server);
}

static void a_datagram_request_needs_a_datagram_endpoint_or_a_rejection(void)
{
    pair_open(&client, &server);
    client.ep = datagram_endpoint(&client);
    DAT_CR_HANDLE cr = ask_for_route();
    assert_status(dat_cr_accept(cr, server.ep, 0, NULL), DAT_INVALID_PARAMETER);
    assert_ok(dat_cr_reject(cr, 3, (char[]){ "no" }));
    expect_route(&client, DAT_IB_UD_CONNECTION_REJECT_EVENT, DAT_IB_UD_CONNECT_REJECT, "no");

    assert_ok(dat_ep_connect(client.ep, loopback(), server.qualifier, A_MOMENT, 0, NULL, 0, 0));
    expect_event(client.connections, DAT_IB_UD_CONNECTION_ERROR_EVENT);
    pair_close(&client, &server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_write_with_an_immediate_uses_up_a_receive),
        ISOLATED_TEST(atomics_return_the_old_value),
        ISOLATED_TEST(counters_count_and_reset),
        ISOLATED_TEST(one_datagram_endpoint_talks_to_many),
        ISOLATED_TEST(a_route_lasts_while_either_side_can_use_it),
        ISOLATED_TEST(a_datagram_request_needs_a_datagram_endpoint_or_a_rejection),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
