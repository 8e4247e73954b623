/* SPDX-License-Identifier: BSD-3-Clause */
/* Wire version 2 as an independent client sees it: its bytes, its flow control and its refusals. */
#include "client.h"
#include "raw.h"

enum { IMMEDIATE = 0x11223344, FRAGMENT = 4 * KIB, LONG_SIZE = 70000 };

static const weft_remote elsewhere = { .address = 0x1122334455667788, .key = 0x99aabbcc };

static void check_data(weft_event event, const void *data, size_t length)
{
    assert_int_equal(event.length, length);
    assert_memory_equal(event.data, data, length);
}

static weft_event receive(struct client client)
{
    assert_ok(weft_recv(client.conn, scratch(LONG_SIZE), LONG_SIZE, 0));
    return expect(WEFT_RECV, WEFT_OK);
}

/*
 * Asks for an acknowledgement, and expects `done` in it. This also shows that the listener has
 * processed all earlier frames, and has sent nothing else.
 */
static void ask_how_far(struct client client, uint32_t done)
{
    SAY(client, HEADER(ACK, WANT_ACK, 0, client.id));
    HEAR(client, HEADER(ACK, DONE, 0, CLIENT_ID), U32(done));
}

/* ---- Frames ---- */

static void connects_are_answered(void)
{
    struct client client = client_link(WINDOW);
    SAY(client, HEADER(CONNECT, PROBE, 8, 0), U32(5), U32(0));
    HEAR(client, HEADER(REJECT, 0, 0, 5));

    SAY(client, HEADER(CONNECT, 0, 10, 0), U32(6), U32(0), TEXT("hi"));
    weft_event event = expect(WEFT_REQUEST, WEFT_OK);
    check_data(event, "hi", 2);
    assert_ok(weft_reject(event.request, "no", 2));
    HEAR(client, HEADER(REJECT, ARGUMENT, 2, 6), U32(WEFT_E_REJECTED), TEXT("no"));

    SAY(client, HEADER(CONNECT, 0, 8, 0), U32(7), U32(0));
    event = expect(WEFT_REQUEST, WEFT_OK);
    SAY(client, HEADER(CANCEL, 0, 4, 0), U32(7), HEADER(CONNECT, 0, 8, 0), U32(8), U32(0));
    weft_request *latest = expect(WEFT_REQUEST, WEFT_OK).request;
    assert_ok(weft_accept(event.request, new_conn(NULL), NULL, 0));
    expect(WEFT_CONNECTED, WEFT_OK);
    expect(WEFT_CLOSED, WEFT_E_ABORTED);

    client.conn = new_conn(OPTIONS(conn, .domain = 9));
    assert_ok(weft_accept(latest, client.conn, "yes", 3));
    expect(WEFT_CONNECTED, WEFT_OK);
    HEAR(client, HEADER(ACCEPT, 0, 11, 8), U32(1), U32(9), TEXT("yes"));
    assert_ok(weft_listener_close(me.listener));
    HEAR(client, HEADER(RETIRE, 0, 0, 0));
    client_leave(client);
}

static void messages_are_taken(void)
{
    const uint8_t *text = scratch_pattern(LONG_SIZE, 1);
    struct client client = client_connect(WINDOW);
    SAY(client, HEADER(SEND, 0, 4, client.id), TEXT("ping"));
    check_data(receive(client), "ping", 4);
    SAY(client, HEADER(SEND, LONG_LENGTH, 0, client.id), U32(LONG_SIZE), BYTES(text, LONG_SIZE));
    check_data(receive(client), text, LONG_SIZE);
    SAY(client, HEADER(SEND, EXTENDED, FRAGMENT, client.id), ACCESS(elsewhere, FRAGMENT + 3),
        BYTES(text, FRAGMENT), HEADER(DATA, 0, 3, client.id), BYTES(text + FRAGMENT, 3));
    check_data(receive(client), text, FRAGMENT + 3);

    /* Every optional field, in its order. */
    SAY(client, HEADER(SEND, DONE | ARGUMENT | LONG_LENGTH | CREDIT | EXTENDED, 0, client.id),
        U32(0), U32(IMMEDIATE), U32(3), U64(WINDOW), U64(0), ACCESS(elsewhere, 3), TEXT("all"));
    weft_event event = receive(client);
    check_data(event, "all", 3);
    assert_int_equal(event.immediate, IMMEDIATE);
    ask_how_far(client, 4);
    client_leave(client);
}

static void messages_are_sent(void)
{
    enum { PIECE = 16 * KIB };
    static _Alignas(4 * KIB) uint8_t text[LONG_SIZE];
    pattern_fill(text, LONG_SIZE, 1);
    struct client client = client_connect(WINDOW);
    assert_ok(weft_send(client.conn, "ping", 4, 0, WEFT_SILENT));
    HEAR(client, HEADER(SEND, 0, 4, CLIENT_ID), TEXT("ping"));

    SAY(client, HEADER(SEND, 0, 0, client.id));
    receive(client);
    POST(client.conn, .type = WEFT_SEND, .flags = WEFT_IMMEDIATE | WEFT_DELIVERED,
         .immediate = IMMEDIATE, BUFFER(text, LONG_SIZE));
    for (int i = 0; i < 3; i++) /* the padding before a long payload that begins a page */
        HEAR(client, HEADER(ACK, 0, 0, CLIENT_ID));
    HEAR(client, HEADER(SEND, WANT_ACK | ARGUMENT | LONG_LENGTH, LONG_SIZE, CLIENT_ID),
         U32(IMMEDIATE), U32(LONG_SIZE), BYTES(text, LONG_SIZE));
    expect_quiet();
    SAY(client, HEADER(ACK, DONE, 0, client.id), U32(2));
    expect(WEFT_SEND, WEFT_OK);

    const weft_buffer parts[] = { { text, PIECE }, { text, 3 } };
    POST(client.conn, .type = WEFT_SEND, .flags = WEFT_SILENT, .buffers = parts, .count = 2);
    HEAR(client, HEADER(SEND, EXTENDED, PIECE, CLIENT_ID), U32(0), U64(0), U64(PIECE + 3),
         BYTES(text, PIECE));
    HEAR(client, HEADER(DATA, DONE, 3, CLIENT_ID), U32(1), BYTES(text, 3));
    client_leave(client);
}

static void accesses_are_carried_out(void)
{
    struct client client = client_connect(WINDOW);
    weft_remote word = area_new(8, ALLOW_ALL, NULL).remote;
    SAY(client, HEADER(WRITE, EXTENDED | WANT_ACK, 8, client.id), ACCESS(word, 8), U64(7));
    HEAR(client, HEADER(ACK, DONE, 0, CLIENT_ID), U32(1));
    SAY(client, HEADER(READ, EXTENDED, 0, client.id), ACCESS(word, 8));
    HEAR(client, HEADER(REPLY, DONE, 8, CLIENT_ID), U32(2), U64(7));
    SAY(client, HEADER(ATOMIC_WRITE, EXTENDED, 0, client.id), ACCESS(word, 40));
    SAY(client, HEADER(FETCH_ADD, EXTENDED, 0, client.id), ACCESS(word, 2));
    HEAR(client, HEADER(REPLY, DONE, 8, CLIENT_ID), U32(4), U64(40));
    SAY(client, HEADER(COMPARE_SWAP, EXTENDED, 0, client.id), ACCESS(word, 99), U64(42));
    HEAR(client, HEADER(REPLY, DONE, 8, CLIENT_ID), U32(5), U64(42));
    SAY(client, HEADER(FLUSH, EXTENDED, 0, client.id), ACCESS(word, 0));
    HEAR(client, HEADER(REPLY, DONE, 0, CLIENT_ID), U32(6));

    SAY(client, HEADER(WRITE, EXTENDED | ARGUMENT | PLACED, 0, client.id), U32(IMMEDIATE),
        ACCESS(word, 8));
    weft_event event = receive(client);
    assert_int_equal(event.flags, WEFT_IMMEDIATE | WEFT_WRITTEN);
    assert_int_equal(event.length, 8);
    SAY(client, HEADER(READ, EXTENDED, 0, client.id), ACCESS(word, 8));
    HEAR(client, HEADER(REPLY, DONE, 8, CLIENT_ID), U32(8), U64(99));

    SAY(client, HEADER(FLUSH, EXTENDED | DURABLE, 0, client.id), ACCESS(word, 0));
    HEAR(client, HEADER(CLOSE, ARGUMENT | CREDIT, 4, CLIENT_ID), U32(WEFT_E_NOT_DURABLE),
         U64(WINDOW + 9 * OP_COST + 8), U64(1), U32(9));
    expect(WEFT_CLOSED, WEFT_E_NOT_DURABLE);
    close(client.fd);
}

static void accesses_are_sent(void)
{
    struct client client = client_connect(WINDOW);
    uint64_t *words = (uint64_t *)(void *)scratch(3 * sizeof(uint64_t));
    assert_ok(weft_write(client.conn, "abc", 3, elsewhere, 0, WEFT_SILENT));
    HEAR(client, HEADER(WRITE, EXTENDED, 3, CLIENT_ID), ACCESS(elsewhere, 3), TEXT("abc"));
    POST(client.conn, .type = WEFT_ATOMIC_WRITE, .remote = elsewhere, .operand = 40);
    HEAR(client, HEADER(ATOMIC_WRITE, EXTENDED | WANT_ACK, 0, CLIENT_ID), ACCESS(elsewhere, 40));
    assert_ok(weft_read(client.conn, &words[0], 8, elsewhere, 0, 0));
    HEAR(client, HEADER(READ, EXTENDED, 0, CLIENT_ID), ACCESS(elsewhere, 8));
    POST(client.conn, .type = WEFT_FETCH_ADD, .remote = elsewhere, .operand = 2,
         BUFFER(&words[1], 8));
    HEAR(client, HEADER(FETCH_ADD, EXTENDED, 0, CLIENT_ID), ACCESS(elsewhere, 2));
    POST(client.conn, .type = WEFT_COMPARE_SWAP, .remote = elsewhere, .operand = 99, .compare = 42,
         BUFFER(&words[2], 8));
    HEAR(client, HEADER(COMPARE_SWAP, EXTENDED, 0, CLIENT_ID), ACCESS(elsewhere, 99), U64(42));
    POST(client.conn, .type = WEFT_FLUSH, .flags = WEFT_DURABLE, .remote = elsewhere);
    HEAR(client, HEADER(FLUSH, EXTENDED | DURABLE, 0, CLIENT_ID), ACCESS(elsewhere, 0));

    SAY(client, HEADER(REPLY, DONE, 4, client.id), U32(6), U32(10));
    SAY(client, HEADER(REPLY, 0, 4, client.id), U32(0));
    SAY(client, HEADER(REPLY, 0, 8, client.id), U64(11), HEADER(REPLY, 0, 8, client.id), U64(12));
    SAY(client, HEADER(REPLY, 0, 0, client.id));
    expect(WEFT_ATOMIC_WRITE, WEFT_OK);
    check_data(expect(WEFT_READ, WEFT_OK), &(uint64_t){ 10 }, 8);
    check_data(expect(WEFT_FETCH_ADD, WEFT_OK), &(uint64_t){ 11 }, 8);
    check_data(expect(WEFT_COMPARE_SWAP, WEFT_OK), &(uint64_t){ 12 }, 8);
    expect(WEFT_FLUSH, WEFT_OK);
    client_leave(client);
}

static void an_access_that_may_fail_always_gets_a_reply(void)
{
    struct client client = client_connect(WINDOW);
    weft_remote word = area_new(8, ALLOW_ALL, NULL).remote;
    SAY(client, HEADER(WRITE, EXTENDED | MAY_FAIL, 8, client.id), ACCESS(word, 8), U64(7));
    HEAR(client, HEADER(REPLY, DONE, 0, CLIENT_ID), U32(1));

    SAY(client, HEADER(WRITE, EXTENDED | MAY_FAIL, 8, client.id), ACCESS(word, 9), U64(8));
    ask_how_far(client, 1); /* the refusal waits for the rest of the payload */
    SAY(client, HEADER(DATA, 0, 1, client.id), TEXT("x"));
    HEAR(client, HEADER(REPLY, DONE | ARGUMENT, 0, CLIENT_ID), U32(2), U32(WEFT_E_RANGE));
    SAY(client, HEADER(READ, EXTENDED | MAY_FAIL, 0, client.id), ACCESS(elsewhere, 8));
    HEAR(client, HEADER(REPLY, DONE | ARGUMENT, 0, CLIENT_ID), U32(3), U32(WEFT_E_NO_REGION));

    SAY(client, HEADER(READ, EXTENDED | MAY_FAIL, 0, client.id), ACCESS(word, 8));
    HEAR(client, HEADER(REPLY, DONE, 8, CLIENT_ID), U32(4), U64(7));
    SAY(client, HEADER(ATOMIC_WRITE, EXTENDED | MAY_FAIL, 0, client.id), ACCESS(word, 40));
    HEAR(client, HEADER(REPLY, DONE, 0, CLIENT_ID), U32(5));
    client_leave(client);
}

static void a_message_carries_the_solicited_mark(void)
{
    struct client client = client_connect(WINDOW);
    weft_remote word = area_new(8, ALLOW_ALL, NULL).remote;
    assert_ok(weft_send(client.conn, "ping", 4, 0, WEFT_SILENT | WEFT_SOLICITED));
    HEAR(client, HEADER(SEND, SOLICITED, 4, CLIENT_ID), TEXT("ping"));
    POST(client.conn, .type = WEFT_WRITE, .flags = WEFT_SILENT | WEFT_IMMEDIATE | WEFT_SOLICITED,
         .immediate = IMMEDIATE, .remote = elsewhere);
    HEAR(client, HEADER(WRITE, EXTENDED | ARGUMENT | SOLICITED, 0, CLIENT_ID), U32(IMMEDIATE),
         ACCESS(elsewhere, 0));

    SAY(client, HEADER(SEND, SOLICITED | DONE, 0, client.id), U32(2));
    assert_int_equal(receive(client).flags, WEFT_SOLICITED);
    SAY(client, HEADER(WRITE, EXTENDED | ARGUMENT | SOLICITED, 8, client.id), U32(IMMEDIATE),
        ACCESS(word, 8), U64(7));
    assert_int_equal(receive(client).flags, WEFT_IMMEDIATE | WEFT_WRITTEN | WEFT_SOLICITED);
    ask_how_far(client, 2); /* the bit did not mean MAY_FAIL, which would bring a reply */
    client_leave(client);
}

static void an_accept_that_withholds_rights_forbids_direct_access(void)
{
    struct client client = client_link(WINDOW);
    SAY(client, HEADER(CONNECT, NO_DIRECT, 8, 0), U32(CLIENT_ID), U32(0));
    client.conn = new_conn(OPTIONS(conn, .withheld_rights = WEFT_ALLOW_READ));
    assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, client.conn, NULL, 0));
    expect(WEFT_CONNECTED, WEFT_OK);
    HEAR(client, HEADER(ACCEPT, NO_DIRECT, 8, CLIENT_ID), U32(1), U32(0));
    client_leave(client);
}

static void post_read(struct client client, uint32_t flags)
{
    assert_ok(weft_read(client.conn, scratch(8), 8, elsewhere, 0, flags));
    HEAR(client, HEADER(READ, EXTENDED | (flags & WEFT_MAY_FAIL ? MAY_FAIL : 0), 0, CLIENT_ID),
         ACCESS(elsewhere, 8));
}

static void a_status_ends_an_access_even_in_the_middle_of_its_reply(void)
{
    struct client client = client_connect(WINDOW);
    post_read(client, WEFT_MAY_FAIL);
    post_read(client, 0);
    SAY(client, HEADER(REPLY, DONE, 4, client.id), U32(2), U32(10));
    SAY(client, HEADER(REPLY, ARGUMENT, 0, client.id), U32(WEFT_E_NO_REGION));
    SAY(client, HEADER(REPLY, 0, 8, client.id), U64(11));
    assert_int_equal(expect(WEFT_READ, WEFT_E_NO_REGION).length, 0);
    check_data(expect(WEFT_READ, WEFT_OK), &(uint64_t){ 11 }, 8);
    client_leave(client);
}

static void an_orderly_close_ends_with_a_receipt(void)
{
    struct client client = client_connect(WINDOW);
    assert_ok(weft_disconnect(client.conn));
    HEAR(client, HEADER(FIN, WANT_ACK | DONE, 0, CLIENT_ID), U32(0));
    SAY(client, HEADER(FIN, 0, 0, client.id));
    HEAR(client, HEADER(CLOSE, CREDIT, 0, CLIENT_ID), U64(WINDOW), U64(0));
    expect(WEFT_CLOSED, WEFT_OK);
    SAY(client, HEADER(REVOKE, ARGUMENT, 0, 0), U32(elsewhere.key));
    SAY(client, HEADER(CLOSE, WANT_ACK, 0, client.id));
    HEAR(client, HEADER(RECEIPT, ARGUMENT, 0, 0), U32(1));
    close(client.fd);
}

static void a_close_behind_unacknowledged_operations_asks_for_a_receipt(void)
{
    struct client client = client_connect(WINDOW);
    assert_ok(weft_send(client.conn, "bye", 3, 0, WEFT_SILENT));
    HEAR(client, HEADER(SEND, 0, 3, CLIENT_ID), TEXT("bye"));
    assert_ok(weft_conn_close(client.conn));
    HEAR(client, HEADER(CLOSE, WANT_ACK | CREDIT, 0, CLIENT_ID), U64(WINDOW), U64(0));
    SAY(client, HEADER(RECEIPT, ARGUMENT, 0, 0), U32(1));
    SAY(client, HEADER(CONNECT, PROBE, 8, 0), U32(5), U32(0));
    HEAR(client, HEADER(REJECT, 0, 0, 5));
    close(client.fd);
}

static void a_receiver_that_takes_messages_says_that_it_is_busy(void)
{
    struct client client = client_connect(WINDOW);
    SAY(client, HEADER(SEND, 0, 0, client.id), HEADER(SEND, 0, 0, client.id));
    await_waiting(client.conn, 2);
    receive(client);
    SAY(client, HEADER(ACK, WANT_ACK, 0, client.id));
    HEAR(client, HEADER(ACK, DONE | BUSY, 0, CLIENT_ID), U32(1));
    ask_how_far(client, 1);
    receive(client);
    HEAR(client, HEADER(ACK, DONE, 0, CLIENT_ID), U32(2));
    client_leave(client);
}

/* ---- Flow control ---- */

static void expect_expulsion(struct client client, const char *reason)
{
    assert_ptr_equal(expect(WEFT_CLOSED, WEFT_E_PROTOCOL).conn, client.conn);
    weft_conn_info info = conn_info(client.conn);
    assert_contains(info.reason, reason);
    raw_await_hang_up(client.fd);
}

/* Sends messages whose costs add up to `cost`, and waits until all are queued as unexpected. */
static void fill_window(struct client client, size_t cost)
{
    enum { LENGTH = KIB - OP_COST };
    const uint8_t *text = scratch(LENGTH);
    for (size_t i = 0; i < cost / KIB; i++)
        SAY(client, HEADER(SEND, 0, LENGTH, client.id), BYTES(text, LENGTH));
    await_waiting(client.conn, cost / KIB);
}

static void overrun_window(struct client client, size_t window)
{
    fill_window(client, window);
    SAY(client, HEADER(SEND, 0, 0, client.id));
    expect_expulsion(client, "window");
}

static void a_receiver_that_posts_nothing_holds_only_its_window(void)
{
    overrun_window(client_connect(WINDOW), WINDOW);
}

static void a_receiver_takes_expected_messages_and_writes_beyond_its_window(void)
{
    enum { LENGTH = 3 * WINDOW, COST = LENGTH + OP_COST };
    const uint8_t *text = scratch_pattern(LENGTH, 1);
    struct client client = client_connect(WINDOW);
    struct area area = area_new(LENGTH, ALLOW_ALL, NULL);
    assert_ok(weft_recv(client.conn, scratch(LENGTH), LENGTH, 0));
    SAY(client, HEADER(WRITE, EXTENDED | LONG_LENGTH, 0, client.id), U32(FRAGMENT),
        ACCESS(area.remote, LENGTH), BYTES(text, FRAGMENT));
    HEAR(client, HEADER(ACK, DONE | CREDIT, 0, CLIENT_ID), U32(0), U64(WINDOW + COST), U64(1));
    SAY(client, HEADER(DATA, LONG_LENGTH, 0, client.id), U32(LENGTH - FRAGMENT),
        BYTES(text + FRAGMENT, LENGTH - FRAGMENT));
    SAY(client, HEADER(SEND, LONG_LENGTH, 0, client.id), U32(LENGTH), BYTES(text, LENGTH));
    check_data(expect(WEFT_RECV, WEFT_OK), text, LENGTH);
    assert_pattern(area.data, LENGTH, 1);
    client_leave(client);
}

static void credit_waits_until_half_the_announced_receives_are_used(void)
{
    enum { RECEIVES = 8, COST = WINDOW + OP_COST };
    const uint8_t *text = scratch_pattern(WINDOW, 1);
    struct client client = client_connect(WINDOW);
    for (size_t i = 0; i < RECEIVES; i++)
        assert_ok(weft_recv(client.conn, scratch(WINDOW), WINDOW, 0));
    for (uint32_t sent = 0; sent < RECEIVES; sent++) {
        SAY(client, HEADER(SEND, EXTENDED, FRAGMENT, client.id), U32(0), U64(0), U64(WINDOW),
            BYTES(text, FRAGMENT));
        if (sent == 0 || sent == 4 || sent >= 6)
            HEAR(client, HEADER(ACK, DONE | CREDIT, 0, CLIENT_ID), U32(sent),
                 U64(WINDOW + (sent + 1) * COST), U64(RECEIVES));
        SAY(client, HEADER(DATA, LONG_LENGTH, 0, client.id), U32(WINDOW - FRAGMENT),
            BYTES(text + FRAGMENT, WINDOW - FRAGMENT));
        check_data(expect(WEFT_RECV, WEFT_OK), text, WINDOW);
        ask_how_far(client, sent + 1);
    }
    client_leave(client);
}

static void hear_messages(struct client client, size_t count, const uint8_t *text, size_t length)
{
    while (count--)
        HEAR(client, HEADER(SEND, 0, length, CLIENT_ID), BYTES(text, length));
    ask_how_far(client, 0);
}

static void a_sender_needs_credit_only_for_messages_that_may_wait(void)
{
    enum { LENGTH = KIB - OP_COST, FIT = NARROW_WINDOW / KIB, WRITTEN = 3 * NARROW_WINDOW };
    const uint8_t *text = scratch_pattern(WRITTEN, 1);
    struct client client = client_connect(NARROW_WINDOW);
    for (size_t i = 0; i < 3 * FIT; i++)
        assert_ok(weft_send(client.conn, text, LENGTH, 0, WEFT_SILENT));
    assert_ok(weft_write(client.conn, text, WRITTEN, elsewhere, 0, WEFT_SILENT));
    hear_messages(client, FIT, text, LENGTH);

    SAY(client, HEADER(ACK, CREDIT, 0, client.id), U64(NARROW_WINDOW + KIB), U64(0));
    hear_messages(client, 1, text, LENGTH);

    /* Announced receives release the remaining messages and the write, with no higher limit. */
    SAY(client, HEADER(ACK, CREDIT, 0, client.id), U64(NARROW_WINDOW + KIB), U64(3 * FIT - 1));
    hear_messages(client, 2 * FIT - 2, text, LENGTH);
    SAY(client, HEADER(ACK, CREDIT, 0, client.id), U64(NARROW_WINDOW + KIB), U64(3 * FIT));
    HEAR(client, HEADER(SEND, 0, LENGTH, CLIENT_ID), BYTES(text, LENGTH));
    HEAR(client, HEADER(WRITE, EXTENDED, WRITTEN, CLIENT_ID), ACCESS(elsewhere, WRITTEN),
         BYTES(text, WRITTEN));
    SAY(client, HEADER(ACK, DONE, 0, client.id), U32(3 * FIT + 1));
    ask_how_far(client, 0);
    client_leave(client);
}

static void a_sender_keeps_to_the_limit_on_the_connect(void)
{
    enum { LENGTH = KIB - OP_COST, FIT = NARROW_WINDOW / KIB };
    const uint8_t *text = scratch(LENGTH);
    struct client client = client_link(WINDOW);
    client.id = 1;
    client.conn = new_conn(NULL);
    SAY(client, HEADER(CONNECT, CREDIT, 8, 0), U64(NARROW_WINDOW), U64(0), U32(CLIENT_ID), U32(0));
    assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, client.conn, NULL, 0));
    expect(WEFT_CONNECTED, WEFT_OK);
    HEAR(client, HEADER(ACCEPT, 0, 8, CLIENT_ID), U32(client.id), U32(0));
    for (size_t i = 0; i <= FIT; i++)
        assert_ok(weft_send(client.conn, text, LENGTH, 0, WEFT_SILENT));
    hear_messages(client, FIT, text, LENGTH);
    SAY(client, HEADER(ACK, CREDIT, 0, client.id), U64(WINDOW), U64(0));
    hear_messages(client, 1, text, LENGTH);
    client_leave(client);
}

static void a_sender_confirms_a_recall_and_keeps_to_the_lower_limit(void)
{
    enum { LENGTH = KIB - OP_COST, FIT = NARROW_WINDOW / KIB };
    const uint8_t *text = scratch(LENGTH);
    struct client client = client_connect(WINDOW);
    SAY(client, HEADER(ACK, ARGUMENT | CREDIT, 0, client.id), U32(RECALL), U64(NARROW_WINDOW),
        U64(0));
    HEAR(client, HEADER(ACK, DONE | ARGUMENT, 0, CLIENT_ID), U32(0), U32(RECALLED));
    for (size_t i = 0; i <= FIT; i++)
        assert_ok(weft_send(client.conn, text, LENGTH, 0, WEFT_SILENT));
    hear_messages(client, FIT, text, LENGTH);
    SAY(client, HEADER(ACK, CREDIT, 0, client.id), U64(NARROW_WINDOW + KIB), U64(0));
    hear_messages(client, 1, text, LENGTH);
    client_leave(client);
}

static void reopen_with_budget(size_t waiting_bytes)
{
    side_close();
    side_open(&(weft_options){ sizeof(weft_options), .waiting_bytes = waiting_bytes });
}

static void a_narrow_window_cannot_be_overrun(void)
{
    reopen_with_budget(1);
    overrun_window(client_connect_narrow(), NARROW_WINDOW);
}

/* `busy` has used up its credit, so Weft must widen its window with no further frame from it. */
static void a_recalled_window_goes_to_a_stalled_connection(void)
{
    reopen_with_budget(WINDOW);
    struct client idle = client_connect(WINDOW), busy = client_connect_narrow();
    fill_window(busy, NARROW_WINDOW);
    HEAR(idle, HEADER(ACK, DONE | ARGUMENT | CREDIT, 0, CLIENT_ID), U32(0), U32(RECALL),
         U64(NARROW_WINDOW), U64(0));
    SAY(idle, HEADER(ACK, ARGUMENT, 0, idle.id), U32(RECALLED));
    HEAR(busy, HEADER(ACK, DONE | ARGUMENT | CREDIT, 0, CLIENT_ID), U32(0), U32(WIDE), U64(WINDOW),
         U64(0));
    overrun_window(idle, NARROW_WINDOW);
    client_leave(busy);
}

static void a_recalled_window_stays_wide_if_it_has_been_used_meanwhile(void)
{
    reopen_with_budget(WINDOW);
    struct client idle = client_connect(WINDOW), busy = client_connect_narrow();
    fill_window(busy, NARROW_WINDOW);
    HEAR(idle, HEADER(ACK, DONE | ARGUMENT | CREDIT, 0, CLIENT_ID), U32(0), U32(RECALL),
         U64(NARROW_WINDOW), U64(0));
    client_leave(busy);

    fill_window(idle, 2 * NARROW_WINDOW);
    SAY(idle, HEADER(ACK, ARGUMENT, 0, idle.id), U32(RECALLED));
    HEAR(idle, HEADER(ACK, DONE | ARGUMENT | CREDIT, 0, CLIENT_ID), U32(0), U32(WIDE), U64(WINDOW),
         U64(0));
    SAY(idle, HEADER(ACK, ARGUMENT, 0, idle.id), U32(RECALLED));
    expect_expulsion(idle, "recall");
}

static void a_cancel_lowers_the_receives_and_allows_an_overdraft(void)
{
    enum { LENGTH = 2 * WINDOW, LIMIT = WINDOW + LENGTH + OP_COST };
    const uint8_t *text = scratch_pattern(LENGTH, 1);
    struct client client = client_connect(WINDOW);
    assert_ok(weft_recv(client.conn, scratch(LENGTH), LENGTH, 1));
    assert_ok(weft_recv(client.conn, scratch(LENGTH), LENGTH, 2));
    SAY(client, HEADER(SEND, EXTENDED, FRAGMENT, client.id), U32(0), U64(0), U64(LENGTH),
        BYTES(text, FRAGMENT));
    HEAR(client, HEADER(ACK, DONE | CREDIT, 0, CLIENT_ID), U32(0), U64(LIMIT), U64(2));
    SAY(client, HEADER(DATA, LONG_LENGTH, 0, client.id), U32(LENGTH - FRAGMENT),
        BYTES(text + FRAGMENT, LENGTH - FRAGMENT));
    expect(WEFT_RECV, WEFT_OK);

    assert_ok(weft_cancel(client.conn, 2));
    expect(WEFT_RECV, WEFT_E_CANCELLED);
    HEAR(client, HEADER(ACK, DONE | CREDIT, 0, CLIENT_ID), U32(1), U64(LIMIT), U64(1));
    SAY(client, HEADER(SEND, LONG_LENGTH, 0, client.id), U32(LENGTH), BYTES(text, LENGTH));
    await_waiting(client.conn, 1);
    assert_ok(weft_recv(client.conn, scratch(LENGTH), LENGTH, 3));
    check_data(expect(WEFT_RECV, WEFT_OK), text, LENGTH);

    /* The announced receive has now been posted again, so the window applies once more. */
    overrun_window(client, WINDOW);
}

/* ---- Refusals ---- */

static void a_status_that_is_out_of_place_ends_the_link(void)
{
    const struct {
        uint32_t flags;
        const struct field *reply;
    } cases[] = {
        { 0, FIELDS(HEADER(REPLY, ARGUMENT, 0, 1), U32(WEFT_E_RANGE)) },
        { WEFT_MAY_FAIL, FIELDS(HEADER(REPLY, ARGUMENT, 0, 1), U32(WEFT_OK)) },
        { WEFT_MAY_FAIL, FIELDS(HEADER(REPLY, ARGUMENT, 1, 1), U32(WEFT_E_RANGE), TEXT("x")) },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct client client = client_connect(WINDOW);
        post_read(client, cases[i].flags);
        client_say(client, cases[i].reply);
        expect(WEFT_READ, WEFT_E_PROTOCOL);
        expect_expulsion(client, "status that is out of place");
    }
}

static void a_malformed_frame_ends_only_its_link(void)
{
    const struct {
        const char *reason;
        const struct field *fields;
    } cases[] = {
        { "unknown type", FIELDS(HEADER(WEFT_RECV, 0, 0, 1)) },
        { "unknown type", FIELDS(HEADER(FIN + 1, 0, 0, 1)) },
        { "too long", FIELDS(HEADER(SEND, LONG_LENGTH, 0, 1), U32(MIB + 1)) },
        { "operation is malformed", FIELDS(HEADER(WRITE, 0, 0, 1)) },
        { "operation is malformed",
          FIELDS(HEADER(READ, EXTENDED, 1, 1), ACCESS(elsewhere, 1), TEXT("x")) },
        { "operation is malformed",
          FIELDS(HEADER(SEND, EXTENDED, 2, 1), ACCESS(elsewhere, 1), TEXT("xy")) },
        { "operation is malformed",
          FIELDS(HEADER(SEND, EXTENDED, 1, 1), ACCESS(elsewhere, 2), TEXT("x")) },
        { "operation is malformed",
          FIELDS(HEADER(WRITE, EXTENDED, 0, 1), ACCESS(elsewhere, UINT64_MAX)) },
        { "operation is malformed",
          FIELDS(HEADER(WRITE, EXTENDED | PLACED, 1, 1), ACCESS(elsewhere, 1), TEXT("x")) },
        { "recall that was never made", FIELDS(HEADER(ACK, ARGUMENT, 0, 1), U32(RECALLED)) },
        { "more payload", FIELDS(HEADER(DATA, 0, 1, 1), TEXT("x")) },
        { "nothing asked for", FIELDS(HEADER(REPLY, 0, 0, 1)) },
        { "FIN is malformed", FIELDS(HEADER(ACK, 0, 1, 1), TEXT("x")) },
        { "never sent", FIELDS(HEADER(ACK, DONE, 0, 1), U32(1)) },
        { "never sent", FIELDS(HEADER(SEND, DONE, 0, 1), U32(1 << 16)) },
        { "credit", FIELDS(HEADER(ACK, CREDIT, 0, 1), U64((uint64_t)INT64_MAX + 1), U64(0)) },
        { "control frame is malformed", FIELDS(HEADER(CONNECT, 0, UINT16_MAX, 0)) },
        { "too short", FIELDS(HEADER(CONNECT, 0, 4, 0), U32(2)) },
        { "out of place", FIELDS(HEADER(RECEIPT, ARGUMENT, 0, 0), U32(1)) },
        { "out of place", FIELDS(HEADER(RETIRE, 0, 0, 0)) },
        { "out of place", FIELDS(HEADER(REVOKE + 1, 0, 0, 0)) },
        { "out of place", FIELDS(HEADER(USE, 0, 0, 0)) },
    };
    struct client bystander = client_connect(WINDOW);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct client client = client_connect(WINDOW);
        client_say(client, cases[i].fields);
        expect_expulsion(client, cases[i].reason);
        SAY(bystander, HEADER(SEND, 0, 4, bystander.id), TEXT("well"));
        check_data(receive(bystander), "well", 4);
    }
    client_leave(bystander);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SOLO_TEST(connects_are_answered),
        SOLO_TEST(messages_are_taken),
        SOLO_TEST(messages_are_sent),
        SOLO_TEST(accesses_are_carried_out),
        SOLO_TEST(accesses_are_sent),
        SOLO_TEST(an_access_that_may_fail_always_gets_a_reply),
        SOLO_TEST(a_message_carries_the_solicited_mark),
        SOLO_TEST(an_accept_that_withholds_rights_forbids_direct_access),
        SOLO_TEST(a_status_ends_an_access_even_in_the_middle_of_its_reply),
        SOLO_TEST(an_orderly_close_ends_with_a_receipt),
        SOLO_TEST(a_close_behind_unacknowledged_operations_asks_for_a_receipt),
        SOLO_TEST(a_receiver_that_takes_messages_says_that_it_is_busy),
        SOLO_TEST(a_receiver_that_posts_nothing_holds_only_its_window),
        SOLO_TEST(a_receiver_takes_expected_messages_and_writes_beyond_its_window),
        SOLO_TEST(credit_waits_until_half_the_announced_receives_are_used),
        SOLO_TEST(a_sender_needs_credit_only_for_messages_that_may_wait),
        SOLO_TEST(a_sender_keeps_to_the_limit_on_the_connect),
        SOLO_TEST(a_sender_confirms_a_recall_and_keeps_to_the_lower_limit),
        SOLO_TEST(a_narrow_window_cannot_be_overrun),
        SOLO_TEST(a_recalled_window_goes_to_a_stalled_connection),
        SOLO_TEST(a_recalled_window_stays_wide_if_it_has_been_used_meanwhile),
        SOLO_TEST(a_cancel_lowers_the_receives_and_allows_an_overdraft),
        SOLO_TEST(a_status_that_is_out_of_place_ends_the_link),
        SOLO_TEST(a_malformed_frame_ends_only_its_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
