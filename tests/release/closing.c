/* SPDX-License-Identifier: BSD-3-Clause */
/* Scenarios in which a connection ends with work under way. */
#include "side.h"

#include <stdlib.h>

enum { MESSAGES = 40, MESSAGE_SIZE = 100001 };

static void send_and_disconnect(const void *variant)
{
    (void)variant;
    meet();
    for (uint64_t i = 0; i < MESSAGES; i++) {
        void *data = pattern_new(MESSAGE_SIZE, i);
        assert_ok(weft_send(conn, data, MESSAGE_SIZE, i, WEFT_SILENT | WEFT_COPY));
        free(data);
    }
    assert_ok(weft_disconnect(conn));
    expect_closed(WEFT_OK);
}

static void receive_all(const void *variant)
{
    (void)variant;
    uint8_t *data = zeroes_new((size_t)MESSAGES * MESSAGE_SIZE);
    for (uint64_t i = 0; i < MESSAGES; i++)
        assert_ok(weft_recv(conn, data + i * MESSAGE_SIZE, MESSAGE_SIZE, i));
    meet();
    for (uint64_t i = 0; i < MESSAGES; i++)
        assert_pattern(expect_on(receives, WEFT_RECV, WEFT_OK).data, MESSAGE_SIZE, i);
    expect_closed(WEFT_OK);
    free(data);
}

/* The message is far larger than any window, so most of it never leaves. */
static void abort_a_message(const void *variant)
{
    (void)variant;
    void *data = zeroes_new(GIB);
    assert_ok(weft_send(conn, data, GIB, 0, 0));
    meet();
    assert_ok(weft_conn_close(conn));
    conn = NULL;
    free(data);
}

static void see_the_abort(const void *variant)
{
    (void)variant;
    await_waiting();
    meet();
    expect_closed(WEFT_E_ABORTED);
}

static void send_too_much(const void *variant)
{
    (void)variant;
    assert_ok(weft_send(conn, "four", 4, 0, WEFT_DELIVERED));
    expect_on(sends, WEFT_SEND, WEFT_E_TOO_LONG);
    expect_closed(WEFT_E_TOO_LONG);
}

static void offer_too_little(const void *variant)
{
    (void)variant;
    char room[3];
    assert_ok(weft_recv(conn, room, sizeof room, 0));
    assert_int_equal(expect_on(receives, WEFT_RECV, WEFT_E_TOO_LONG).length, 4);
    expect_closed(WEFT_E_TOO_LONG);
}

const struct scenario closing_scenarios[] = {
    { "a disconnect behind messages", send_and_disconnect, receive_all },
    { "an abort", abort_a_message, see_the_abort },
    { "a message that is too long", send_too_much, offer_too_little },
    { 0 },
};
