/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending, matching, probing and cancelling. */
#include <malloc.h>
#include <stdlib.h>

#include "fixture.h"

/* Round the lengths at which a message changes its form. */
static const size_t lengths[] = { 0, 1, 28, 29, 508, 8192, 8193, 70000, 256 * KIB, LARGE };

static void send_each_length(void)
{
    for (uint32_t i = 0; i < COUNT_OF(lengths); i++)
        send_message(i, lengths[i]);
}

static void every_length_arrives_in_its_receive(void)
{
    pair_up(send_each_length, DIRECT);
    for (uint32_t i = 0; i < COUNT_OF(lengths); i++)
        expect_message(post_receive(here.con, ANY_TAG, LARGE), i, lengths[i]);
    part();
}

static void every_length_can_be_unexpected(void)
{
    pair_up(send_each_length, DIRECT);
    for (uint32_t i = COUNT_OF(lengths); i-- > 0;)
        receive_message(i, lengths[i]);
    part();
}

static void expect_half(uint32_t tag)
{
    size_t room = lengths[tag] / 2;
    pscom_request_t *request = new_request(here.con, tag, room + 8);

    request->data_len = room;
    pscom_post_recv(request);
    pscom_wait(request);
    assert_false(pscom_req_successful(request));
    assert_int_equal(request->data_len, room);
    assert_int_equal(request->header.data_len, lengths[tag]);
    assert_pattern(request->data, room, tag);
    assert_filled((char *)request->data + room, 8, 0);
    expect_state(request, TRUNCATED);
}

static void send_each_length_twice(void)
{
    send_each_length();
    send_each_length();
}

static void excess_data_are_dropped(void)
{
    pair_up(send_each_length_twice, DIRECT);
    for (uint32_t i = 1; i < COUNT_OF(lengths); i++)
        expect_half(i);
    for (uint32_t i = COUNT_OF(lengths) - 1; i > 0; i--)
        expect_half(i);
    part();
}

static void note_state(pscom_req_state_t state, void *noted)
{
    *(pscom_req_state_t *)noted = state;
}

static void send_long_xheaders(void)
{
    void *xheader = pattern_new(UINT16_MAX, 1), *data = pattern_new(9000, 2);
    pscom_req_state_t state = 0;

    pscom_send_inplace(here.con, xheader, UINT16_MAX, data, 8192, note_state, &state);
    pscom_flush(here.con);
    assert_int_equal(state, SENT);
    pscom_send(here.con, xheader, UINT16_MAX, data, 9000);
    pscom_send(here.con, xheader, 100, data, 9000);
    pscom_send(here.con, NULL, 0, data, 2);
    free(memset(xheader, 0, UINT16_MAX));
    free(memset(data, 0, 9000));
}

static void an_xheader_is_copied_as_far_as_asked(void)
{
    static char xheader[UINT16_MAX], data[9000];

    pair_up(send_long_xheaders, DIRECT);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(pscom_recv_from(here.con, xheader, sizeof xheader, data, sizeof data), 0);
        assert_pattern(xheader, sizeof xheader, 1);
        assert_pattern(data, i ? 9000 : 8192, 2);
    }
    pscom_request_t *request = new_request(here.con, ANY_TAG, 9000);
    pscom_post_recv(request);
    pscom_wait(request);
    assert_int_equal(request->xheader_len, 4);
    assert_int_equal(request->header.xheader_len, 100);
    assert_pattern(&request->xheader, 4, 1);
    assert_filled((char *)&request->xheader + 4, 28, 0);
    expect_state(request, RECEIVED);
    assert_int_equal(pscom_recv_any(here.socket, NULL, 0, data, 1), PSCOM_ERR_IOERROR);
    part();
}

/* On an adapter, most messages of a burst wait for a retry. */
static uint32_t burst_of(uint32_t count)
{
    return expected_type() == PSCOM_CON_TYPE_OPENIB ? pscom_min(count, 1200U) : count;
}

enum { CROWD = 3000 }; /* more sends than Weft's queue takes */

static size_t length_in_crowd(uint32_t i)
{
    return i % 1000 == 500 ? LARGE : i % 3 ? 10 : 9000;
}

static void send_short_behind_others(void)
{
    static pscom_request_t *sends[CROWD];

    for (uint32_t i = 0; i < burst_of(CROWD); i++) {
        sends[i] = post_send(here.con, i, length_in_crowd(i));
        if (i % 100 == 0)
            pscom_test_any();
    }
    peer_tell(here.peer, "posted");
    for (uint32_t i = 0; i < burst_of(CROWD); i++)
        expect_state(sends[i], SENT);
}

static void a_short_send_overtakes_none_that_waits(void)
{
    pair_up(send_short_behind_others, DIRECT);
    await_step("posted");
    for (uint32_t i = 0; i < burst_of(CROWD); i++) {
        size_t length = length_in_crowd(i);
        expect_message(post_receive(here.con, ANY_TAG, length), i, length);
    }
    part();
}

static void send_four(void)
{
    await_step("posted");
    for (uint32_t tag = 0; tag < 4; tag++)
        send_message(tag, 10);
}

static pscom_request_t *post_on_socket(pscom_socket_t *socket)
{
    pscom_request_t *request = new_request(NULL, ANY_TAG, 10);
    request->socket = socket;
    pscom_post_recv(request);
    return request;
}

static void the_oldest_receive_wins_whatever_its_scope(void)
{
    pair_up(send_four, DIRECT);
    pscom_request_t *elsewhere = post_on_socket(open_listening("other"));
    pscom_request_t *receives[5] = { post_on_socket(here.socket) };
    receives[1] = post_receive(here.con, ANY_TAG, 10);
    receives[2] = post_on_socket(NULL);
    receives[3] = post_receive(here.con, ANY_TAG, 10);
    peer_tell(here.peer, "posted");
    pscom_wait_all(receives);
    for (uint32_t tag = 0; tag < 4; tag++) {
        assert_ptr_equal(receives[tag]->connection, here.con);
        expect_message(receives[tag], tag, 10);
    }
    assert_int_equal(pscom_cancel_send(elsewhere), 0);
    assert_int_equal(pscom_cancel_recv(elsewhere), 1);
    assert_int_equal(pscom_cancel_recv(elsewhere), 0);
    expect_state(elsewhere, RECEIVE_CANCELLED);
    part();
}

static void a_wildcard_takes_unexpected_messages_in_order_of_arrival(void)
{
    pscom_socket_t *sockets[] = { open_listening("a"), open_listening("b") };
    pscom_connection_t *loops[3];

    for (uint32_t i = 0; i < 3; i++)
        loops[i] = connect_to(sockets[i == 1], NULL, DIRECT);
    for (uint32_t i = 0; i < 3; i++)
        expect_state(post_send(loops[2 - i], i, 10), SENT);
    expect_message(post_on_socket(sockets[1]), 1, 10);
    expect_message(post_on_socket(NULL), 0, 10);
    expect_message(post_on_socket(sockets[0]), 2, 10);
}

enum { FLOOD = 20000 };

static size_t flood_length(uint32_t tag)
{
    return tag > burst_of(FLOOD) / 2 && tag % 7 == 0 ? 9000 : 100;
}

static void flood(void)
{
    char data[9000];

    for (uint32_t tag = 0; tag < burst_of(FLOOD); tag++) {
        pattern_fill(data, flood_length(tag), tag);
        pscom_send(here.con, &tag, sizeof tag, data, flood_length(tag));
    }
    peer_tell(here.peer, "posted");
}

static void a_flood_waits_for_its_receives_and_keeps_its_order(void)
{
    pair_up(flood, DIRECT);
    await_step("posted");
    progress_a_while();
    for (uint32_t tag = 0; tag < burst_of(FLOOD); tag++)
        expect_message(post_receive(here.con, ANY_TAG, flood_length(tag)), tag, flood_length(tag));
    part();
}

static void send_small_then_large(void)
{
    await_step("probed");
    send_message(1, 10);
    send_message(2, LARGE);
}

static void a_probe_leaves_the_message_and_it_is_not_buffered(void)
{
    pair_up(send_small_then_large, DIRECT);
    pscom_request_t *probe = new_request(NULL, 2, LARGE);
    assert_int_equal(pscom_iprobe(probe), 0);
    assert_true(pscom_req_is_done(probe));
    size_t mapped = mallinfo2().hblkhd;
    peer_tell(here.peer, "probed");
    WAIT_UNTIL(pscom_iprobe(probe));
    assert_ptr_equal(probe->connection, here.con);
    assert_int_equal(probe->header.data_len, LARGE);
    assert_true(pscom_req_is_done(probe));
    assert_filled(probe->data, LARGE, 0);

    pscom_probe(probe);
    pscom_post_recv(probe);
    assert_true(probe->state & PSCOM_REQ_STATE_IO_STARTED);
    assert_true(mallinfo2().hblkhd < mapped + LARGE);
    expect_message(probe, 2, LARGE);
    receive_message(1, 10);
    part();
}

enum { CLAIMED = 77 };
static pscom_header_net_t *claimed;
static int offers;

static int claim(pscom_request_t *request, pscom_connection_t *con, pscom_header_net_t *header)
{
    uint32_t *tag = (uint32_t *)(header + 1);

    (void)con;
    offers++;
    if (*tag != request->user->tag)
        return 0;
    *tag = CLAIMED;
    claimed = header;
    return 1;
}

static int is_claimed(pscom_request_t *request, pscom_connection_t *con, pscom_header_net_t *header)
{
    (void)request;
    (void)con;
    return header == claimed;
}

/* This is how MPI_Mprobe() and MPI_Mrecv() work. */
static void recv_accept_can_mark_a_message_and_keep_its_address(void)
{
    pair_up(send_four, DIRECT);
    peer_tell(here.peer, "posted");
    receive_message(3, 10);
    pscom_request_t *request = new_request(here.con, 1, 10);
    request->ops.recv_accept = claim;
    assert_int_equal(pscom_iprobe(request), 1);
    assert_int_equal(offers, 2);
    assert_int_equal(pscom_iprobe(request), 0);
    receive_message(0, 10);

    request->ops.recv_accept = is_claimed;
    pscom_post_recv(request);
    assert_int_equal(request->xheader.user, CLAIMED);
    assert_pattern(request->data, 10, 1);
    expect_state(request, RECEIVED);
    part();
}

static void receive_all_but_the_cancelled(void)
{
    peer_await(here.peer, "cancelled");
    expect_message(post_receive(here.con, ANY_TAG, LARGE), 1, LARGE);
    expect_message(post_receive(here.con, ANY_TAG, 1), 3, 1);
}

static void a_send_can_be_cancelled_until_it_starts(void)
{
    pair_up(receive_all_but_the_cancelled, DIRECT);
    pscom_request_t *first = post_send(here.con, 1, LARGE), *second = post_send(here.con, 2, 1);
    assert_int_equal(pscom_cancel(first), 0);
    assert_int_equal(pscom_cancel(second), 1);
    assert_int_equal(second->state, SEND_CANCELLED);
    release(second);
    peer_tell(here.peer, "cancelled");
    send_message(3, 1);
    expect_state(first, SENT);
    part();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(every_length_arrives_in_its_receive),
        ISOLATED_TEST(every_length_can_be_unexpected),
        ISOLATED_TEST(excess_data_are_dropped),
        ISOLATED_TEST(an_xheader_is_copied_as_far_as_asked),
        ISOLATED_TEST(a_short_send_overtakes_none_that_waits),
        ISOLATED_TEST(the_oldest_receive_wins_whatever_its_scope),
        ISOLATED_TEST(a_wildcard_takes_unexpected_messages_in_order_of_arrival),
        ISOLATED_TEST(a_flood_waits_for_its_receives_and_keeps_its_order),
        ISOLATED_TEST(a_probe_leaves_the_message_and_it_is_not_buffered),
        ISOLATED_TEST(recv_accept_can_mark_a_message_and_keep_its_address),
        ISOLATED_TEST(a_send_can_be_cancelled_until_it_starts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
