/* SPDX-License-Identifier: BSD-3-Clause */
/* Where and when arriving messages are placed: inside calls, while the program is away, or never.
 */
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft.h>

#include "fixture.h"

enum { UNSPLIT = 8192, ROUNDS = 200 };

/* Gives the background thread the chance to take over. */
static void stay_away(void)
{
    sleep_us(100 * MILLISECOND);
}

/* ---- Straight into the receive ---- */

static size_t heap_at_post;
static int unbuffered;

static int note_heap(pscom_request_t *request, pscom_connection_t *con, pscom_header_net_t *header)
{
    (void)request, (void)con, (void)header;
    unbuffered += mallinfo2().uordblks < heap_at_post + UNSPLIT;
    return 1;
}

static void answer_each(void)
{
    for (uint32_t i = 0; i < ROUNDS; i++) {
        receive_message(i, 0);
        send_message(i, UNSPLIT);
    }
}

/* Not in every round: a message is buffered if it comes while this process is off its core. */
static void a_message_that_has_a_receive_is_not_buffered(void)
{
    if (UNDER_SANITIZER || expected_type() == PSCOM_CON_TYPE_OPENIB)
        skip_because("a sanitizer hides the heap, and an adapter needs bounce buffers");
    pair_up(answer_each, DIRECT);
    for (uint32_t i = 0; i < ROUNDS; i++) {
        pscom_request_t *request = new_request(here.con, i, UNSPLIT);
        request->ops.recv_accept = note_heap;
        pscom_post_recv(request);
        heap_at_post = mallinfo2().uordblks;
        send_message(i, 0);
        expect_message(request, i, UNSPLIT);
    }
    assert_true(unbuffered > ROUNDS / 4);
    part();
}

/* ---- While the program is away ---- */

static pthread_t caller;
static uint32_t seen;

static pscom_request_t *see_in_order(pscom_connection_t *con, pscom_header_net_t *header)
{
    (void)con;
    assert_true(pthread_equal(pthread_self(), caller));
    assert_int_equal(*(uint32_t *)(header + 1), seen++);
    return NULL;
}

static size_t length_of(uint32_t tag)
{
    return tag % 7 == 6 ? UNSPLIT + 1 : tag;
}

/* Some xheaders are longer than the head that Weft shows, and some messages are split. */
static void send_a_mixture(void)
{
    static char data[UNSPLIT + 1];

    await_step("posted");
    for (uint32_t tag = 0; tag < ROUNDS; tag++) {
        uint32_t xheader[WEFT_HEAD_SIZE] = { tag };
        pattern_fill(data, length_of(tag), tag);
        pscom_send(here.con, xheader, tag % 5 ? sizeof tag : WEFT_HEAD_SIZE + tag % 2, data,
                   length_of(tag));
    }
    peer_tell(here.peer, "sent");
}

static void messages_are_matched_once_in_order_and_only_inside_calls(void)
{
    pscom_request_t *requests[ROUNDS];

    pair_up(send_a_mixture, DIRECT);
    caller = pthread_self();
    here.socket->ops.default_recv = see_in_order;
    for (uint32_t tag = 0; tag < ROUNDS; tag += 2)
        requests[tag] = post_receive(here.con, tag, length_of(tag));
    peer_tell(here.peer, "posted");
    peer_await(here.peer, "sent");
    stay_away();
    assert_int_equal(seen, 0);
    for (uint32_t tag = 0; tag < ROUNDS; tag += 2)
        expect_message(requests[tag], tag, length_of(tag));
    for (uint32_t tag = 1; tag < ROUNDS; tag += 2)
        expect_message(post_receive(here.con, ANY_TAG, length_of(tag)), tag, length_of(tag));
    assert_int_equal(seen, ROUNDS);
    part();
}

static void so_they_are_with_threads(void)
{
    assert_int_equal(pscom_init_thread(PSCOM_VERSION), PSCOM_SUCCESS);
    messages_are_matched_once_in_order_and_only_inside_calls();
}

static void send_large(void)
{
    send_message(1, 8 * LARGE);
    peer_tell(here.peer, "sent");
}

static void data_that_have_a_receive_land_without_a_further_call(void)
{
    pair_up(send_large, DIRECT);
    pscom_request_t *request = new_request(here.con, 1, 8 * LARGE);
    pscom_probe(request);
    stay_away();
    pscom_post_recv(request);
    peer_await(here.peer, "sent");
    expect_message(request, 1, 8 * LARGE);
    part();
}

static void send_last_words(void)
{
    await_step("away");
    for (uint32_t tag = 0; tag < 10; tag++)
        send_message(tag, 100);
    pscom_test_any();
    peer_tell(here.peer, "sent");
    await_death();
}

static void the_last_words_of_a_peer_outlast_an_absence(void)
{
    if (expected_type() == PSCOM_CON_TYPE_OPENIB)
        skip_because("on an adapter, a send ends only once it has a receive");
    capture_log();
    pair_up(send_last_words, DIRECT);
    peer_tell(here.peer, "away");
    peer_await(here.peer, "sent");
    peer_kill(here.peer);
    sleep_us(1500 * MILLISECOND); /* longer than Weft keeps messages that nobody wants */
    for (uint32_t tag = 0; tag < 10; tag++)
        receive_message(tag, 100);
    PROGRESS_UNTIL(here.errors);
}

/* ---- On a host with an adapter ---- */

/* A dialler then receives through bounce buffers, whichever transport it gets. */
static void feign_an_adapter(void)
{
    if (expected_type() == PSCOM_CON_TYPE_OPENIB)
        skip_because("this host has a real one");
    mounts_isolate();
    mount_tmpfs("/dev", NULL);
    assert_int_equal(mkdir("/dev/infiniband", 0755), 0);
    assert_int_equal(mkdir("/dev/shm", 0777), 0);
}

static void bounce_buffers_match_in_the_same_way(void)
{
    feign_an_adapter();
    messages_are_matched_once_in_order_and_only_inside_calls();
}

static void bounce_buffers_let_data_land_without_a_further_call(void)
{
    feign_an_adapter();
    data_that_have_a_receive_land_without_a_further_call();
}

static void accept_until_done(void)
{
    await_step("done");
}

static size_t heap_for_a_dial(void)
{
    struct mallinfo2 before = mallinfo2();
    connect_to(here.socket, here.far.text, DIRECT);
    struct mallinfo2 after = mallinfo2();

    return after.uordblks + after.hblkhd - before.uordblks - before.hblkhd;
}

static void a_dial_within_the_node_needs_no_bounce_buffers(void)
{
    if (UNDER_SANITIZER)
        skip_because("a sanitizer hides the heap");
    feign_an_adapter();
    unsetenv("WEFT_TRANSPORT");
    pair_up(accept_until_done, DIRECT);
    assert_true(heap_for_a_dial() < 64 * KIB);
    pscom_con_type_mask_del(here.socket, PSCOM_CON_TYPE_TCP);
    assert_true(heap_for_a_dial() > 128 * KIB);
    peer_tell(here.peer, "done");
    part();
}

/* ---- Calls from the program's matching ---- */

static bool matching;
static pscom_request_t *receives[ROUNDS + 1];

static void expect_no_matching(pscom_req_state_t state, void *unused)
{
    (void)unused;
    assert_int_equal(state, SENT);
    assert_false(matching);
}

static pscom_request_t *acknowledge(pscom_connection_t *con, pscom_header_net_t *header)
{
    uint32_t tag = *(uint32_t *)(header + 1);

    matching = true;
    pscom_send_inplace(con, &tag, sizeof tag, NULL, 0, expect_no_matching, NULL);
    receives[tag + 1] = post_receive(con, tag + 1, 1);
    pscom_request_t *cancelled = new_request(con, ANY_TAG, 1);
    cancelled->ops.io_done = release;
    pscom_post_recv(cancelled);
    assert_true(pscom_cancel(cancelled));
    assert_false(pscom_req_is_done(cancelled));
    matching = false;
    return NULL;
}

static void send_and_await_acknowledgements(void)
{
    await_step("hooked");
    for (uint32_t tag = 0; tag < ROUNDS; tag++) {
        send_message(tag, 1);
        receive_message(tag, 0);
        receive_message(ROUNDS + tag, 0);
    }
}

static void without_threads_default_recv_can_post_and_cancel(void)
{
    pair_up(send_and_await_acknowledgements, DIRECT);
    here.socket->ops.default_recv = acknowledge;
    receives[0] = post_receive(here.con, 0, 1);
    peer_tell(here.peer, "hooked");
    stay_away();
    for (uint32_t tag = 0; tag < ROUNDS; tag++) {
        expect_message(receives[tag], tag, 1);
        send_message(ROUNDS + tag, 0);
    }
    part();
}

/* ---- Ending the process from a callback ---- */

static int leave(pscom_request_t *request, pscom_connection_t *con, pscom_header_net_t *header)
{
    (void)request, (void)con, (void)header;
    exit(0);
}

static void exit_on_a_message(void)
{
    static pscom_request_t *request;

    request = new_request(here.con, ANY_TAG, 1);
    request->ops.recv_accept = leave;
    pscom_post_recv(request);
    peer_tell(here.peer, "posted");
    pscom_wait(request);
    fail();
}

static void recv_accept_can_exit(void)
{
    capture_log();
    pair_up(exit_on_a_message, DIRECT);
    await_step("posted");
    pscom_send(here.con, NULL, 0, &(char){ 0 }, 1);
    PROGRESS_UNTIL(here.errors);
    part();
}

/* ---- A peer that breaks the wire's rules ---- */

#define SPLIT (1U << 8)
#define XHEADER(length) ((uint32_t)(length) << 16)
#define HEADER(data_length) ((uint64_t)(data_length) << 24)

struct part {
    uint32_t flags, immediate;
    size_t length;
    uint64_t bytes[2];
};

static const struct part wrong_streams[][3] = {
    { { 0, 0, 1, { 0 } } },                              /* data that nothing announced */
    { { WEFT_IMMEDIATE, 0xff, 1, { 0 } } },              /* no such type */
    { { WEFT_IMMEDIATE, XHEADER(9), 8, { 0 } } },        /* less than its xheader */
    { { WEFT_IMMEDIATE, SPLIT, 4, { HEADER(9) } } },     /* half a header */
    { { WEFT_IMMEDIATE, SPLIT, 8, { HEADER(0) } } },     /* split, but without data */
    { { WEFT_IMMEDIATE, SPLIT, 8, { HEADER(9) | 1 } } }, /* two lengths of the xheader */
    { { WEFT_IMMEDIATE, SPLIT, 8, { HEADER(9) } }, { 0 }, { 0, 0, 8, { 0 } } }, /* too few data */
    { { WEFT_IMMEDIATE, SPLIT, 8, { HEADER(9) } }, { WEFT_IMMEDIATE, 0, 1, { 0 } } }, /* none */
};

static void send_natively(weft_queue *queue, const struct part parts[3])
{
    static const uint32_t hello[10] = { 0x31435350, 0, UINT32_MAX, UINT32_MAX };
    weft_connect_options options = { .size = sizeof options,
                                     .data = hello,
                                     .length = sizeof hello };
    struct endpoint address = endpoint_of(here.socket);
    weft_conn *conn = NULL;

    *strchrnul(address.text, '@') = '\0';
    assert_int_equal(weft_conn_open(queue, NULL, &conn), 0);
    assert_int_equal(weft_connect(conn, address.text, &options), 0);
    for (const struct part *part = parts; part < parts + 3; part++) {
        weft_buffer buffer = { .data = (void *)part->bytes, .length = part->length };
        weft_op op = { .type = WEFT_SEND,
                       .flags = part->flags,
                       .buffers = &buffer,
                       .count = 1,
                       .immediate = part->immediate };
        assert_int_equal(weft_post(conn, &op, 1), 1);
    }
}

static void a_malformed_message_ends_its_connection(void)
{
    weft_context *context = NULL;
    weft_queue *queue = NULL;

    capture_log();
    here.socket = open_listening("victim");
    assert_int_equal(weft_open(NULL, &context, &queue), 0);
    for (int i = 0; i < (int)COUNT_OF(wrong_streams); i++) {
        send_natively(queue, wrong_streams[i]);
        PROGRESS_UNTIL(here.accepts > i);
        pscom_request_t *request = post_receive(here.accepted, ANY_TAG, 16);
        PROGRESS_UNTIL(here.errors > i);
        assert_int_equal(here.operation, PSCOM_OP_RW);
        assert_true(request->state & PSCOM_REQ_STATE_ERROR);
        release(request);
    }
    weft_close(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_message_that_has_a_receive_is_not_buffered),
        ISOLATED_TEST(messages_are_matched_once_in_order_and_only_inside_calls),
        ISOLATED_TEST(so_they_are_with_threads),
        ISOLATED_TEST(data_that_have_a_receive_land_without_a_further_call),
        ISOLATED_TEST(the_last_words_of_a_peer_outlast_an_absence),
        ISOLATED_TEST(bounce_buffers_match_in_the_same_way),
        ISOLATED_TEST(bounce_buffers_let_data_land_without_a_further_call),
        ISOLATED_TEST(a_dial_within_the_node_needs_no_bounce_buffers),
        ISOLATED_TEST(without_threads_default_recv_can_post_and_cancel),
        ISOLATED_TEST(recv_accept_can_exit),
        ISOLATED_TEST(a_malformed_message_ends_its_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
