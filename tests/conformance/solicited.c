/* SPDX-License-Identifier: BSD-3-Clause */
/* WEFT_SOLICITED: a mark on a message, which reaches the receive's event by every path. */
#include "fixture.h"

enum { LONGEST = 300 * KIB, IN_A_ROW = 24 };

/* An adapter loses the mark. */
static uint32_t as_received(uint32_t flags)
{
    return on_adapter() ? flags & ~(uint32_t)WEFT_SOLICITED : flags;
}

static uint32_t mark_of(size_t index)
{
    return index % 3 == 2 ? WEFT_SOLICITED : 0;
}

static void send_in_a_row(weft_conn *conn, size_t length, uint32_t flags)
{
    const uint8_t *text = scratch(length + 1);
    for (size_t i = 0; i < IN_A_ROW; i++)
        assert_ok(weft_send(conn, text, length, i, flags | mark_of(i)));
    for (size_t i = 0; i < IN_A_ROW && !(flags & WEFT_SILENT); i++)
        expect_op(WEFT_SEND, i, WEFT_OK);
}

static void only_the_marked_sends_arrive_marked(void)
{
    const size_t lengths[] = { 0, 8, 5000, SCALED(LONGEST, 8 * KIB) };
    uint8_t *buffer = scratch(LONGEST);
    for (size_t round = 0; round < 2 * COUNT_OF(lengths); round++) {
        bool is_expected = round % 2;
        if (me.is_client) {
            await("ready");
            send_in_a_row(me.conn, lengths[round / 2], is_expected ? WEFT_SILENT : 0);
            continue;
        }
        if (!is_expected) {
            tell("ready");
            sleep_us(QUIET_US);
        }
        for (size_t i = 0; i < IN_A_ROW; i++)
            assert_ok(weft_recv(me.conn, buffer, LONGEST, i));
        if (is_expected)
            tell("ready");
        for (size_t i = 0; i < IN_A_ROW; i++)
            assert_int_equal(expect(WEFT_RECV, WEFT_OK).flags, as_received(mark_of(i)));
    }
}

static void a_lent_buffer_has_the_mark_of_its_own_message(void)
{
    weft_pool *pool = NULL;
    if (!me.is_client)
        assert_ok(
            weft_pool_open(me.context, OPTIONS(pool, .lend_size = 8, .lend_count = 2), &pool));
    weft_conn *conn = establish(OPTIONS(conn, .pool = pool));
    if (me.is_client)
        send_in_a_row(conn, 8, 0);
    for (size_t i = 0; i < IN_A_ROW && !me.is_client; i++) {
        weft_event event = expect(WEFT_RECV, WEFT_OK);
        assert_int_equal(event.flags, as_received(mark_of(i)));
        assert_ok(weft_pool_release(pool, event.data));
    }
}

static void a_write_with_an_immediate_can_be_marked(void)
{
    struct area area = share(8, ALLOW_ALL);
    for (uint32_t i = 0; i < 6; i++) {
        uint32_t flags = WEFT_IMMEDIATE | mark_of(i);
        if (me.is_client) {
            POST(me.conn, .type = WEFT_WRITE, .flags = flags, .immediate = i, .remote = area.remote,
                 BUFFER(scratch(8), 8));
            expect(WEFT_WRITE, WEFT_OK);
        } else {
            assert_ok(weft_recv(me.conn, NULL, 0, 0));
            weft_event event = expect(WEFT_RECV, WEFT_OK);
            assert_int_equal(event.flags, as_received(flags | WEFT_WRITTEN));
            assert_int_equal(event.immediate, i);
        }
    }
}

/* On the wire, the mark is the bit that WEFT_MAY_FAIL has on other accesses. */
static void a_marked_write_that_is_refused_ends_the_connection(void)
{
    struct area area = share(8, ALLOW_ALL);
    if (me.is_client) {
        POST(me.conn, .type = WEFT_WRITE, .flags = WEFT_IMMEDIATE | WEFT_SOLICITED,
             .remote = at(area.remote, 1), BUFFER(scratch(8), 8));
        expect(WEFT_WRITE, WEFT_E_RANGE);
    } else {
        assert_ok(weft_recv(me.conn, NULL, 0, 0));
        assert_int_not_equal(next_event(me.queue).status, WEFT_OK);
    }
    expect(WEFT_CLOSED, WEFT_E_RANGE);
}

static void only_a_message_can_be_marked(void)
{
    weft_conn *conn = new_conn(NULL);
    const weft_remote remote = { 8, 1 };
    assert_error(weft_write(conn, "x", 1, remote, 0, WEFT_SOLICITED), WEFT_E_INVALID, "immediate");
    assert_status(weft_read(conn, scratch(1), 1, remote, 0, WEFT_SOLICITED), WEFT_E_INVALID);
    assert_status(TRY_POST(conn, .type = WEFT_RECV, .flags = WEFT_SOLICITED), WEFT_E_INVALID);
}

int main(void)
{
    const struct CMUnitTest anywhere[] = {
        CONNECTED_TEST(only_the_marked_sends_arrive_marked),
        PAIR_TEST(a_lent_buffer_has_the_mark_of_its_own_message),
        REGION_TESTS(a_write_with_an_immediate_can_be_marked),
        SOLO_TEST(only_a_message_can_be_marked),
    };
    struct CMUnitTest over_links[] = {
        CONNECTED_TEST(a_marked_write_that_is_refused_ends_the_connection),
    };
    int failed = cmocka_run_group_tests(anywhere, NULL, NULL);
    return failed + run_link_tests(over_links, "an adapter has no such bit");
}
