/* SPDX-License-Identifier: BSD-3-Clause */
/* Sends and receives with each flag; their order (promise 2) and completion (promise 3). */
#include "fixture.h"

static void events_describe_their_operations(void)
{
    weft_conn *conn = establish(OPTIONS(conn, .user = &me));
    uint8_t *data = me.is_client ? scratch_pattern(100, 1) : scratch(150);
    if (me.is_client)
        assert_ok(weft_send(conn, data, 100, UINT64_MAX, 0));
    else
        assert_ok(weft_recv(conn, data, 150, UINT64_MAX));

    weft_event event = expect_op(me.is_client ? WEFT_SEND : WEFT_RECV, UINT64_MAX, WEFT_OK);
    assert_ptr_equal(event.conn, conn);
    assert_ptr_equal(event.user, &me);
    assert_ptr_equal(event.data, data);
    assert_int_equal(event.length, 100);
    assert_int_equal(event.flags, 0);
    assert_pattern(data, 100, 1);
    if (!me.is_client)
        assert_filled(data + 100, 50, 0);
}

static void a_message_can_be_empty(void)
{
    uint32_t type = me.is_client ? WEFT_SEND : WEFT_RECV;
    POST(me.conn, .type = type, .id = 1);
    POST(me.conn, .type = type, .id = 2, BUFFER(NULL, 0));
    assert_int_equal(expect_op((int)type, 1, WEFT_OK).length, 0);
    assert_int_equal(expect_op((int)type, 2, WEFT_OK).length, 0);
}

/* Cuts `data` into WEFT_MAX_BUFFERS pieces of uneven lengths, some of them empty. */
static void cut(weft_buffer *buffers, uint8_t *data, size_t length, size_t step)
{
    size_t most = 2 * length / WEFT_MAX_BUFFERS;
    for (size_t i = 0; i < WEFT_MAX_BUFFERS; i++) {
        size_t piece = i % 5 == 1 ? 0 : (i + 1) * step % (most + 1);
        if (piece > length || i == WEFT_MAX_BUFFERS - 1)
            piece = length;
        buffers[i] = (weft_buffer){ data, piece };
        data += piece;
        length -= piece;
    }
}

static void buffers_are_gathered_and_scattered(void)
{
    const size_t lengths[] = { 20, 3000, SCALED(3 * MIB, 100 * KIB) + 1 };
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        size_t length = lengths[i];
        uint32_t type = me.is_client ? WEFT_SEND : WEFT_RECV;
        uint8_t *data = me.is_client ? scratch_pattern(length, i) : scratch(length);
        weft_buffer buffers[WEFT_MAX_BUFFERS];
        cut(buffers, data, length, me.is_client ? 7919 : 104729);
        POST(me.conn, .type = type, .buffers = buffers, .count = WEFT_MAX_BUFFERS);
        memset(buffers, 0, sizeof(buffers)); /* the array was copied */

        weft_event event = expect((int)type, WEFT_OK);
        assert_ptr_equal(event.data, data);
        assert_int_equal(event.length, length);
        assert_pattern(data, length, i);
    }
}

static void buffers_keep_their_order_wherever_they_lie(void)
{
    char text[] = "__..__..__";
    if (me.is_client)
        memcpy(text, "ef..cd..ab", sizeof(text));
    weft_buffer backwards[] = { { text + 8, 2 }, { text + 4, 2 }, { text, 2 } };
    weft_buffer forwards[] = { { text, 1 }, { text + 4, 2 }, { text + 7, 3 } };
    uint32_t type = me.is_client ? WEFT_SEND : WEFT_RECV;
    POST(me.conn, .type = type, .buffers = me.is_client ? backwards : forwards, .count = 3);
    expect((int)type, WEFT_OK);
    assert_string_equal(text, me.is_client ? "ef..cd..ab" : "a_..bc.def");
}

static void an_immediate_reaches_the_receive(void)
{
    static const size_t lengths[] = { 0, 8, 5000, 2 * MIB };
    uint8_t *data = scratch(2 * MIB);
    for (uint32_t i = 0; i < COUNT_OF(lengths); i++) {
        uint32_t immediate = UINT32_MAX / 3 * i;
        if (me.is_client) {
            POST(me.conn, .type = WEFT_SEND, .flags = WEFT_IMMEDIATE, .immediate = immediate,
                 BUFFER(data, lengths[i]));
            assert_int_equal(expect(WEFT_SEND, WEFT_OK).flags, WEFT_IMMEDIATE);
        } else {
            assert_ok(weft_recv(me.conn, data, 2 * MIB, 0));
            weft_event event = expect(WEFT_RECV, WEFT_OK);
            assert_int_equal(event.flags, WEFT_IMMEDIATE);
            assert_int_equal(event.immediate, immediate);
            assert_int_equal(event.length, lengths[i]);
        }
    }
}

/* Nothing is ever polled for, so they must free their places in the send queue by themselves. */
static void silent_sends_make_no_events(void)
{
    me.conn = establish(OPTIONS(conn, .depth = SCALED(0, 8)));
    for (uint64_t i = 0; i < SCALED(5000, 100); i++) {
        uint64_t number = me.is_client ? i : UINT64_MAX;
        if (me.is_client) {
            int result;
            WAIT_UNTIL((result = weft_send(me.conn, &number, sizeof(number), i,
                                           WEFT_SILENT | WEFT_COPY)) != WEFT_E_AGAIN);
            assert_ok(result);
        } else {
            assert_ok(weft_recv(me.conn, &number, sizeof(number), i));
            expect_op(WEFT_RECV, i, WEFT_OK);
            assert_int_equal(number, i);
        }
    }
}

static void a_copied_send_frees_its_buffer_at_once(void)
{
    const size_t lengths[] = { BULK, 8, 5000 };
    uint8_t *data = scratch(BULK);
    for (size_t i = 0; me.is_client && i < COUNT_OF(lengths); i++) {
        pattern_fill(data, lengths[i], i);
        assert_ok(weft_send(me.conn, data, lengths[i], i, WEFT_COPY));
        memset(data, 0, lengths[i]);
    }
    meet("overwritten");
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        if (me.is_client) {
            expect_op(WEFT_SEND, i, WEFT_OK);
        } else {
            assert_ok(weft_recv(me.conn, data, BULK, i));
            assert_int_equal(expect_op(WEFT_RECV, i, WEFT_OK).length, lengths[i]);
            assert_pattern(data, lengths[i], i);
        }
    }
}

static void a_send_ends_on_leaving_or_if_asked_on_delivery(void)
{
    if (me.is_client) {
        assert_ok(weft_send(me.conn, "a", 1, 1, 0));
        assert_ok(weft_send(me.conn, "b", 1, 2, WEFT_DELIVERED));
        if (!on_adapter())
            expect_op(WEFT_SEND, 1, WEFT_OK);
        expect_quiet();
        tell("one ended");
        if (on_adapter()) /* there every send ends on delivery */
            expect_op(WEFT_SEND, 1, WEFT_OK);
        assert_int_equal(expect_op(WEFT_SEND, 2, WEFT_OK).flags, WEFT_DELIVERED);
        tell("both ended");
    } else {
        char *text = (char *)scratch(3);
        await("one ended");
        assert_ok(weft_recv(me.conn, text, 1, 1));
        assert_ok(weft_recv(me.conn, text + 1, 1, 2));
        await("both ended");
        assert_true(strcmp(text, "ab") == 0 || on_adapter()); /* whose bytes may be staged */
        expect_op(WEFT_RECV, 1, WEFT_OK);
        expect_op(WEFT_RECV, 2, WEFT_OK);
        assert_string_equal(text, "ab");
    }
}

static void an_acknowledgement_never_trails_the_reply(void)
{
    char byte;
    for (uint64_t i = 0; i < SCALED(500, 50); i++) {
        assert_ok(weft_recv(me.conn, &byte, 1, i));
        if (!me.is_client) {
            expect_op(WEFT_RECV, i, WEFT_OK);
            assert_ok(weft_send(me.conn, "!", 1, i, WEFT_SILENT));
            continue;
        }
        assert_ok(weft_send(me.conn, "?", 1, i, WEFT_DELIVERED));
        weft_event first = next_event(me.queue);
        bool trails = on_adapter() && first.type == WEFT_RECV; /* an adapter promises no order */
        check_id(check_event(first, trails ? WEFT_RECV : WEFT_SEND, WEFT_OK, HERE), i, HERE);
        expect_op(trails ? WEFT_SEND : WEFT_RECV, i, WEFT_OK);
    }
}

/* Otherwise they would hold up later sends, and fail if the server died after its answer. */
static void a_reply_acknowledges_silent_operations(void)
{
    if (on_adapter())
        skip_because("an adapter acknowledges by itself");
    weft_conn *conns[] = { establish(NULL), establish(NULL) };
    const weft_op asks[] = { { .type = WEFT_SEND, .flags = WEFT_SILENT | WEFT_DELIVERED },
                             { .type = WEFT_WRITE, .flags = WEFT_SILENT | WEFT_IMMEDIATE } };
    for (size_t i = 0; i < 3 * COUNT_OF(conns); i++) {
        weft_conn *conn = conns[i % 2];
        POST(conn, .type = WEFT_RECV);
        if (me.is_client)
            assert_status(weft_post(conn, &asks[i % 2], 1), 1);
        expect(WEFT_RECV, WEFT_OK);
        if (me.is_client)
            assert_int_equal(conn_info(conn).operations, i / 2 + 1);
        else
            POST(conn, .type = WEFT_SEND, .flags = WEFT_SILENT);
    }
}

static size_t mixed_length(size_t index)
{
    static const size_t lengths[] = { 8, 0, 70000, 33, 1, 4096, 300, 9 };
    return index % 100 == 50 ? SCALED(MIB, 100 * KIB) + index : lengths[index % COUNT_OF(lengths)];
}

static void batches_keep_their_order_both_ways_at_once(void)
{
    enum { COUNT = 500 };
    weft_op sends[COUNT];
    weft_op receives[COUNT];
    weft_buffer buffers[COUNT][2];
    for (size_t i = 0; i < COUNT; i++) {
        size_t length = mixed_length(i);
        buffers[i][0] = (weft_buffer){ scratch_pattern(length, i), length };
        buffers[i][1] = (weft_buffer){ scratch(length), length };
        sends[i] = (weft_op){ .type = WEFT_SEND, .id = i, .buffers = &buffers[i][0], .count = 1 };
        sends[i].flags = i % 7 == 0 ? WEFT_DELIVERED : 0;
        receives[i] =
            (weft_op){ .type = WEFT_RECV, .id = i, .buffers = &buffers[i][1], .count = 1 };
    }
    assert_status(weft_post(me.conn, sends, COUNT), COUNT);
    assert_status(weft_post(me.conn, receives, COUNT), COUNT);

    size_t ended[WEFT_RECV + 1] = { 0 };
    while (ended[WEFT_SEND] + ended[WEFT_RECV] < 2 * (size_t)COUNT) {
        weft_event event = next_event(me.queue);
        assert_ok(event.status);
        assert_in_range(event.type, WEFT_SEND, WEFT_RECV);
        assert_int_equal(event.id, ended[event.type]++);
        assert_int_equal(event.length, mixed_length(event.id));
        assert_pattern(event.data, event.length, event.id);
    }
}

static void fill_the_send_queue(const weft_conn_options *options, int depth)
{
    weft_conn *conn = establish(options);
    weft_op *ops = (weft_op *)scratch((size_t)(depth + 2) * sizeof(*ops));
    for (int i = 0; i < depth + 2; i++)
        ops[i] = (weft_op){ .type = me.is_client ? WEFT_SEND : WEFT_RECV,
                            .flags = me.is_client ? WEFT_DELIVERED : 0,
                            .id = (uint64_t)i };
    if (me.is_client) {
        assert_status(weft_post(conn, ops, depth + 2), depth);
        assert_error(weft_post(conn, ops + depth, 2), WEFT_E_AGAIN, "full");
        assert_status(weft_send(conn, "x", 1, 0, 0), WEFT_E_AGAIN);
        tell("full");
    } else {
        await("full");
        assert_status(weft_post(conn, ops, depth + 2), depth + 2); /* receives have no limit */
    }
    for (int i = 0; i < depth + 2; i++) {
        if (me.is_client && i == depth)
            assert_status(weft_post(conn, ops + depth, 2), 2);
        expect_op(me.is_client ? WEFT_SEND : WEFT_RECV, (uint64_t)i, WEFT_OK);
    }
}

static void a_full_send_queue_is_an_ordinary_result(void)
{
    fill_the_send_queue(OPTIONS(conn, .depth = 3), 3);
    fill_the_send_queue(NULL, 1024);
}

static void a_batch_stops_at_its_first_bad_operation(void)
{
    uint32_t type = me.is_client ? WEFT_SEND : WEFT_RECV;
    weft_op ops[] = { { .type = type, .id = 1 }, { .type = 99 }, { .type = type, .id = 3 } };
    assert_status(weft_post(me.conn, ops, 0), 0);
    assert_status(weft_post(me.conn, ops, 3), 1);
    assert_status(weft_post(me.conn, ops + 1, 2), WEFT_E_INVALID);
    assert_status(weft_post(me.conn, ops + 2, 1), 1);
    expect_op((int)type, 1, WEFT_OK);
    expect_op((int)type, 3, WEFT_OK);
}

static void a_burst_needs_no_further_call_on_either_side(void)
{
    enum { COUNT = 200 };
    uint8_t *data = me.is_client ? scratch_pattern(COUNT + BULK, 1) : scratch(COUNT + BULK);
    for (size_t round = 0, offset = 0; round < 2; round++) {
        size_t count = round == 0 ? COUNT : 1;
        size_t length = round == 0 ? 1 : BULK;
        /* Poll first, so that the background thread has to notice that the polling stopped. */
        expect_quiet();
        meet("polled");
        for (size_t i = 0; i < count; i++, offset += length)
            if (me.is_client)
                assert_ok(weft_send(me.conn, data + offset, length, i, 0));
            else
                assert_ok(weft_recv(me.conn, data + offset, length, i));
        WAIT_UNTIL(peek_byte(data + offset - 1) != 0);
        meet("arrived");
        for (size_t i = 0; i < count; i++)
            expect_op(me.is_client ? WEFT_SEND : WEFT_RECV, i, WEFT_OK);
    }
    assert_pattern(data, COUNT + BULK, 1);
}

static void counters_count_what_succeeded(void)
{
    uint8_t *data = scratch(3000);
    for (size_t i = 1; i <= 3; i++) {
        if (me.is_client)
            assert_ok(weft_send(me.conn, data, 1000 * i, 0, i < 3 ? WEFT_SILENT : 0));
        else
            assert_ok(weft_recv(me.conn, data, 3000, 0));
        if (!me.is_client || i == 3)
            expect(me.is_client ? WEFT_SEND : WEFT_RECV, WEFT_OK);
    }
    weft_conn_info info = conn_info(me.conn);
    assert_int_equal(info.operations, me.is_client ? 3 : 0);
    assert_int_equal(info.bytes, me.is_client ? 6000 : 0);
    assert_int_equal(info.received, me.is_client ? 0 : 3);
    assert_int_equal(info.received_bytes, me.is_client ? 0 : 6000);
    assert_int_equal(info.direct, 0);
    assert_int_equal(info.waiting, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(events_describe_their_operations),
        CONNECTED_TEST(a_message_can_be_empty),
        CONNECTED_TEST(buffers_are_gathered_and_scattered),
        CONNECTED_TEST(buffers_keep_their_order_wherever_they_lie),
        CONNECTED_TEST(an_immediate_reaches_the_receive),
        PAIR_TEST(silent_sends_make_no_events),
        CONNECTED_TEST(a_copied_send_frees_its_buffer_at_once),
        CONNECTED_TEST(a_send_ends_on_leaving_or_if_asked_on_delivery),
        CONNECTED_TEST(an_acknowledgement_never_trails_the_reply),
        PAIR_TEST(a_reply_acknowledges_silent_operations),
        CONNECTED_TEST(batches_keep_their_order_both_ways_at_once),
        PAIR_TEST(a_full_send_queue_is_an_ordinary_result),
        CONNECTED_TEST(a_batch_stops_at_its_first_bad_operation),
        CONNECTED_TEST(a_burst_needs_no_further_call_on_either_side),
        CONNECTED_TEST(counters_count_what_succeeded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
