/* SPDX-License-Identifier: BSD-3-Clause */
/* A short tour of the library, for tests that change what it runs in. */
#include "fixture.h"

static void write_and_read_back(weft_remote remote)
{
    uint8_t *copy = scratch(BULK);
    assert_ok(weft_write(me.conn, scratch_pattern(BULK, 1), BULK, remote, 0, 0));
    POST(me.conn, .type = WEFT_FLUSH, .remote = remote);
    assert_ok(weft_read(me.conn, copy, BULK, remote, 0, 0));
    expect(WEFT_WRITE, WEFT_OK);
    expect(WEFT_FLUSH, WEFT_OK);
    expect(WEFT_READ, WEFT_OK);
    assert_pattern(copy, BULK, 1);
}

static void count_to_three(weft_remote word)
{
    uint64_t old = 0;
    POST(me.conn, .type = WEFT_ATOMIC_WRITE, .remote = word, .operand = 1);
    expect(WEFT_ATOMIC_WRITE, WEFT_OK);
    POST(me.conn, .type = WEFT_FETCH_ADD, .remote = word, .operand = 1, BUFFER(&old, sizeof(old)));
    expect(WEFT_FETCH_ADD, WEFT_OK);
    assert_int_equal(old, 1);
    POST(me.conn, .type = WEFT_COMPARE_SWAP, .remote = word, .operand = 3, .compare = 2,
         BUFFER(&old, sizeof(old)));
    expect(WEFT_COMPARE_SWAP, WEFT_OK);
    assert_int_equal(old, 2);
}

static struct area access_a_region(void)
{
    struct area area = share(BULK + sizeof(uint64_t), ALLOW_ALL);
    if (me.is_client) {
        write_and_read_back(area.remote);
        count_to_three(at(area.remote, BULK));
    }
    meet("accessed");
    if (!me.is_client) {
        assert_pattern(area.data, BULK, 1);
        assert_int_equal(peek_word(area.data + BULK), 3);
    }
    return area;
}

void work_out(void)
{
    me.conn = establish(NULL);
    exchange_messages(me.conn);
    me.allocates = false;
    access_a_region();
    me.allocates = true;
    struct area area = access_a_region();

    weft_conn *doomed = establish(NULL);
    if (me.is_client) {
        assert_ok(weft_write(doomed, "x", 1, at(area.remote, BULK + sizeof(uint64_t)), 0, 0));
        expect(WEFT_WRITE, refused_as(WEFT_E_RANGE));
    }
    expect(WEFT_CLOSED, refused_as(WEFT_E_RANGE));
}

void play_ping_pong(void)
{
    for (uint64_t turn = 0; turn < 5000; turn++) {
        uint64_t ball;
        assert_ok(weft_recv(me.conn, &ball, sizeof(ball), 0));
        assert_ok(weft_send(me.conn, &turn, sizeof(turn), 0, WEFT_SILENT | WEFT_COPY));
        expect(WEFT_RECV, WEFT_OK);
        assert_int_equal(ball, turn);
        if (turn % 1000 == 0 && me.is_client)
            sleep_us(5 * MILLISECOND);
    }
}
