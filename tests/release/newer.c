/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Scenarios in which one side uses what the oldest release lacks. That release's weft.h has no
 * names for those things, so they are declared here.
 */
#include "side.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { MAY_FAIL = 1 << 7 };

typedef int cancel_function(weft_conn *conn, uint64_t id);

/* Null on the oldest release. A linked call would keep the program from starting there. */
static cancel_function *find_cancel(void)
{
    void *symbol = dlsym(RTLD_DEFAULT, "weft_cancel");
    cancel_function *function;
    memcpy(&function, &symbol, sizeof function);
    return function;
}

/* ---- Accesses that may fail: between the releases, a refusal still ends the connection ---- */

static void access_with_may_fail(const void *variant)
{
    (void)variant;
    uint32_t flags = find_cancel() ? MAY_FAIL : 0; /* the two came together */
    uint64_t written = 42, read = 0;
    weft_remote word;
    hear(&word, sizeof word);
    assert_ok(weft_write(conn, &written, sizeof written, word, 0, flags));
    assert_ok(weft_read(conn, &read, sizeof read, word, 0, flags));
    expect_on(sends, WEFT_WRITE, WEFT_OK);
    expect_on(sends, WEFT_READ, WEFT_OK);
    assert_int_equal(read, written);
    word.address++;
    assert_ok(weft_write(conn, &written, sizeof written, word, 0, flags));
    expect_on(sends, WEFT_WRITE, WEFT_E_RANGE);
    expect_closed(WEFT_E_RANGE);
}

static void offer_a_word(const void *variant)
{
    (void)variant;
    uint64_t word = 0;
    weft_region *region;
    assert_ok(weft_region_register(context, &word, sizeof word, WEFT_ALLOW_READ | WEFT_ALLOW_WRITE,
                                   NULL, &region));
    weft_region_info info = region_info(region);
    tell(&info.remote, sizeof info.remote);
    expect_closed(WEFT_E_RANGE);
    assert_ok(weft_region_close(region));
}

/* ---- A cancel, after a long message has made the receiver send credit ---- */

static void send_across_a_cancel(const void *variant)
{
    (void)variant;
    for (uint64_t i = 0; i < 2; i++) {
        void *data = pattern_new(MIB, i);
        meet();
        assert_ok(weft_send(conn, data, MIB, i, 0));
        expect_on(sends, WEFT_SEND, WEFT_OK);
        free(data);
    }
}

static void cancel_a_receive(const void *variant)
{
    (void)variant;
    cancel_function *cancel = find_cancel();
    uint8_t *data = zeroes_new(MIB);
    assert_ok(weft_recv(conn, data, MIB, 0));
    if (cancel)
        assert_ok(weft_recv(conn, data, MIB, 1));
    meet();
    assert_pattern(expect_on(receives, WEFT_RECV, WEFT_OK).data, MIB, 0);
    if (cancel) {
        assert_ok(cancel(conn, 1));
        assert_int_equal(expect_on(receives, WEFT_RECV, WEFT_E_CANCELLED).id, 1);
    }
    meet();
    await_waiting();
    assert_ok(weft_recv(conn, data, MIB, 2));
    assert_int_equal(expect_on(receives, WEFT_RECV, WEFT_OK).id, 2);
    assert_pattern(data, MIB, 1);
    free(data);
}

/* ---- More connections than the default budget has wide windows ---- */

enum { CROWD = 300, BEYOND_NARROW = 40 * KIB };

static void close_all(weft_conn **crowd)
{
    meet();
    for (size_t i = 0; i < CROWD; i++)
        assert_ok(weft_conn_close(crowd[i]));
    meet();
}

/* Each message must wait whole at the receiver, since its receive is posted only afterwards. */
static void send_on_many_connections(const void *variant)
{
    (void)variant;
    weft_conn *crowd[CROWD];
    for (size_t i = 0; i < CROWD; i++) {
        void *data = pattern_new(BEYOND_NARROW, i);
        crowd[i] = join_another();
        assert_ok(weft_send(crowd[i], data, BEYOND_NARROW, i, 0));
        expect_on(sends, WEFT_SEND, WEFT_OK);
        free(data);
    }
    meet();
    close_all(crowd);
}

static void receive_on_many_connections(const void *variant)
{
    (void)variant;
    weft_conn *crowd[CROWD];
    uint8_t *data = zeroes_new(BEYOND_NARROW);
    for (size_t i = 0; i < CROWD; i++)
        crowd[i] = join_another();
    meet();
    for (size_t i = 0; i < CROWD; i++) {
        assert_ok(weft_recv(crowd[i], data, BEYOND_NARROW, i));
        assert_pattern(expect_on(receives, WEFT_RECV, WEFT_OK).data, BEYOND_NARROW, i);
    }
    free(data);
    close_all(crowd);
}

const struct scenario newer_scenarios[] = {
    { "accesses that may fail", access_with_may_fail, offer_a_word },
    { "a cancelled receive", send_across_a_cancel, cancel_a_receive },
    { "more connections than wide windows", send_on_many_connections, receive_on_many_connections },
    { 0 },
};
