/* SPDX-License-Identifier: BSD-3-Clause */
/* An endpoint against a mock peer, which uses weft.h and can stall, abort or break the protocol. */
#include "fixture.h"
#include "wire.h"

#include <malloc.h>
#include <stdio.h>
#include <weft.h>

/* Port 7 of 127.0.0.1. The endpoint never dials the mock, so nothing need listen there. */
#define MOCK_NAME (UINT64_C(0x7f000001) << 16 | 7)

static struct node node;
static weft_context *context;
static weft_queue *queue;
static weft_conn *ordered, *reply;

static weft_event await_event(unsigned type)
{
    weft_event event;

    do
        assert_int_equal(weft_wait(queue, &event, 1, PATIENCE_US), 1);
    while (event.type != type);
    return event;
}

static weft_conn *dial_lane(enum purpose purpose, uint64_t name)
{
    const struct hello hello = { HELLO_MAGIC, purpose, name };
    const weft_connect_options options = { sizeof options, &hello, sizeof hello };
    char address[WEFT_ADDRESS_SIZE];
    weft_conn *conn;

    snprintf(address, sizeof address, LOOPBACK ":%d", ntohs(node.name.sin_port));
    ok(weft_conn_open(queue, NULL, &conn));
    ok(weft_connect(conn, address, &options));
    return conn;
}

static void connect_lanes(void)
{
    ordered = dial_lane(PURPOSE_ORDERED_LANE, MOCK_NAME);
    await_event(WEFT_CONNECTED);
    reply = dial_lane(PURPOSE_REPLY_LANE, MOCK_NAME);
    await_event(WEFT_CONNECTED);
}

/* Opens the node, and connects the mock to it. The mock is at the node's address 0. */
static void open_with_mock(void)
{
    node_open(&node);
    assert_int_equal(fi_av_insertsvc(node.av, LOOPBACK, "7", NULL, 0, NULL), 1);
    ok(weft_open(NULL, &context, &queue));
    connect_lanes();
}

static void close_with_mock(void)
{
    weft_conn_close(ordered);
    weft_conn_close(reply);
    ok(weft_close(context));
    node_close(&node);
}

/* The start of a message on a lane, with room for one 64-bit operand or old value. */
struct packet {
    struct control control;
    uint64_t value;
};

static struct packet receive_packet(weft_conn *lane)
{
    struct packet packet = { 0 };

    ok(weft_recv(lane, &packet, sizeof packet, 0));
    ok(await_event(WEFT_RECV).status);
    return packet;
}

static ssize_t fetch_and_add(uint64_t *old)
{
    return fi_fetch_atomic(node.ep, &(uint64_t){ 1 }, 1, NULL, old, NULL, 0, 0, 0, FI_UINT64,
                           FI_SUM, old);
}

/* Answers the node's oldest atomic with the old value 42, cut to `length` bytes. */
static void answer_atomic(size_t length)
{
    const struct packet result = {
        { .header.kind = KIND_RESULT, .id = receive_packet(ordered).control.id }, 42
    };

    ok(weft_send(reply, &result, sizeof result.control + length, 0, WEFT_COPY));
}

static void a_result_that_is_too_short_fails_its_atomic(void)
{
    uint64_t old = 0;

    open_with_mock();
    ok(fetch_and_add(&old));
    answer_atomic(sizeof old - 1);
    expect_error(node.tx, &old, FI_ECONNRESET);
    assert_int_equal(old, 0);
    close_with_mock();
}

static void an_initiator_limits_its_atomics_in_flight(void)
{
    uint64_t old = 0;

    open_with_mock();
    for (int i = 0; i < ATOMICS_IN_FLIGHT; i++)
        ok(fetch_and_add(&old));
    assert_int_equal(fetch_and_add(&old), -FI_EAGAIN);
    ok(fi_inject(node.ep, NULL, 0, 0));
    answer_atomic(sizeof old);
    expect_completion(node.tx, &old);
    assert_int_equal(old, 42);
    ok(fetch_and_add(&old));
    assert_int_equal(fetch_and_add(&old), -FI_EAGAIN);

    weft_conn_close(ordered); /* the atomics fail, which frees their share of the limit */
    for (int i = 0; i < ATOMICS_IN_FLIGHT; i++)
        expect_error(node.tx, &old, FI_ECONNRESET);
    weft_conn_close(reply);
    connect_lanes();
    ok(fetch_and_add(&old));
    close_with_mock();
}

static void a_target_stops_computing_atomics_whose_results_are_not_taken(void)
{
    const uint64_t flood = 30000; /* far more than the windows of both lanes hold */
    uint64_t target = 0, sent = 0;
    struct fid_mr *mr;

    open_with_mock();
    ok(fi_mr_reg(node.domain, &target, sizeof target, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0,
                 &mr, NULL));
    const struct packet atomic = {
        { { .kind = KIND_ATOMIC, .flags = HEADER_FETCHES, .datatype = FI_UINT64, .op = FI_SUM },
          .length = sizeof target,
          .address = (uintptr_t)&target,
          .key = fi_mr_key(mr) },
        1,
    };
    for (int64_t last_success = now_us(); now_us() - last_success < 10 * QUIET_US;) {
        if (weft_send(ordered, &atomic, sizeof atomic, 0, WEFT_SILENT) == WEFT_OK) {
            assert_true(++sent < flood);
            last_success = now_us();
        }
    }
    for (uint64_t i = 0; i < sent; i++)
        assert_int_equal(receive_packet(reply).value, i);
    ok(fi_close(&mr->fid));
    close_with_mock();
}

static void expect_rejections(uint64_t first_name, size_t count)
{
    for (uint64_t name = first_name; name < first_name + count; name++) {
        weft_conn *conn = dial_lane(PURPOSE_REPLY_LANE, name);
        assert_int_equal(await_event(WEFT_CLOSED).status, WEFT_E_REJECTED);
        ok(weft_conn_close(conn));
    }
}

static void a_rejected_lane_leaves_no_record_of_its_peer(void)
{
    const size_t count = 1000;

    if (UNDER_SANITIZER)
        skip_because("mallinfo2() does not see a sanitizer's heap");
    open_with_mock();
    expect_rejections(MOCK_NAME + 1, 100); /* fills the caches */
    size_t before = mallinfo2().uordblks;
    expect_rejections(MOCK_NAME + count, count);
    assert_true(mallinfo2().uordblks < before + count * 100);
    close_with_mock();
}

static void an_abort_fails_the_receives_from_that_peer_and_an_orderly_close_does_not(void)
{
    const struct control offer = { .header.kind = KIND_OFFER, .length = 1 };

    open_with_mock();
    ok(fi_trecv(node.ep, NULL, 0, NULL, 0, 1, 0, &node));
    ok(fi_trecv(node.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
    /* This receive pulls a payload that never comes, so its error marks the end of the peer. */
    ok(fi_recv(node.ep, NULL, 0, NULL, 0, &queue));
    ok(weft_send(ordered, &offer, sizeof offer, 0, 0));
    receive_packet(reply);
    ok(weft_disconnect(ordered));
    ok(weft_disconnect(reply));
    expect_error(node.rx, &queue, FI_ECONNRESET);
    expect_nothing(node.rx);
    weft_conn_close(ordered);
    weft_conn_close(reply);

    connect_lanes();
    ok(weft_lock(context)); /* the read cannot end meanwhile, so the close drops the fenced send */
    ok(weft_read(ordered, NULL, 0, (weft_remote){ 0 }, 0, 0));
    ok(weft_send(ordered, &offer, sizeof offer, 0, WEFT_FENCE));
    ok(weft_conn_close(ordered));
    ok(weft_unlock(context));
    expect_error(node.rx, &node, FI_ECONNRESET);
    expect_nothing(node.rx);
    ok(fi_trecv(node.ep, NULL, 0, NULL, 0, 1, 0, &node));
    expect_error(node.rx, &node, FI_ECONNRESET);
    close_with_mock();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_result_that_is_too_short_fails_its_atomic),
        ISOLATED_TEST(an_initiator_limits_its_atomics_in_flight),
        ISOLATED_TEST(a_target_stops_computing_atomics_whose_results_are_not_taken),
        ISOLATED_TEST(a_rejected_lane_leaves_no_record_of_its_peer),
        ISOLATED_TEST(an_abort_fails_the_receives_from_that_peer_and_an_orderly_close_does_not),
    };

    select_provider();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
