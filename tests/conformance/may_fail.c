/* SPDX-License-Identifier: BSD-3-Clause */
/* WEFT_MAY_FAIL: an access that the target refuses, on a connection that goes on. */
#include "fixture.h"

static const uint32_t accesses[] = { WEFT_WRITE,     WEFT_READ,         WEFT_ATOMIC_WRITE,
                                     WEFT_FETCH_ADD, WEFT_COMPARE_SWAP, WEFT_FLUSH };

static void post_access(uint32_t type, weft_remote remote, uint32_t flags, uint64_t id)
{
    static uint64_t word;
    weft_buffer buffer = { &word, sizeof(word), NULL };
    POST(me.conn, .type = type, .flags = WEFT_MAY_FAIL | flags, .id = id, .buffers = &buffer,
         .count = type != WEFT_ATOMIC_WRITE && type != WEFT_FLUSH, .remote = remote);
}

static void each_refusal_has_its_status_between_accesses_that_succeed(void)
{
    struct area area = share(64, ALLOW_ALL);
    struct area foreign =
        publish(me.is_client ? NULL : area_new(64, ALLOW_ALL, OPTIONS(region, .domain = 9)).region);
    const struct {
        weft_remote remote;
        int status;
    } refusals[] = { { { area.remote.address, ~area.remote.key, 0 }, WEFT_E_NO_REGION },
                     { at(area.remote, 64), WEFT_E_RANGE },
                     { foreign.remote, WEFT_E_DOMAIN } };
    for (size_t i = 0; me.is_client && i < COUNT_OF(accesses) * COUNT_OF(refusals); i++) {
        uint32_t type = accesses[i / COUNT_OF(refusals)];
        post_access(type, area.remote, 0, 1);
        post_access(type, refusals[i % COUNT_OF(refusals)].remote, WEFT_SILENT, 2);
        post_access(type, area.remote, WEFT_SILENT, 3);
        assert_ok(weft_write(me.conn, "", 1, area.remote, 4, 0));
        expect_op((int)type, 1, WEFT_OK);
        assert_int_equal(expect_op((int)type, 2, refusals[i % COUNT_OF(refusals)].status).length,
                         0);
        expect_op(WEFT_WRITE, 4, WEFT_OK);
    }
    exchange_messages(me.conn);
}

static void a_refused_write_of_many_frames_touches_nothing(void)
{
    struct area readable = share(BULK, WEFT_ALLOW_READ), writable = share(BULK, ALLOW_ALL);
    if (me.is_client) {
        const uint8_t *bytes = scratch_pattern(BULK, 1);
        assert_ok(weft_write(me.conn, bytes, BULK, readable.remote, 1, WEFT_MAY_FAIL));
        assert_ok(weft_write(me.conn, bytes, BULK, writable.remote, 2, WEFT_MAY_FAIL));
        post_access(WEFT_FLUSH, writable.remote, WEFT_DURABLE, 3);
        expect_op(WEFT_WRITE, 1, WEFT_E_RIGHTS);
        assert_int_equal(expect_op(WEFT_WRITE, 2, WEFT_OK).length, BULK);
        expect_op(WEFT_FLUSH, 3, WEFT_E_NOT_DURABLE);
    }
    meet("written");
    if (!me.is_client) {
        assert_filled(readable.data, BULK, 0);
        assert_pattern(writable.data, BULK, 1);
    }
    exchange_messages(me.conn);
}

/* The client makes no progress meanwhile, so the pipe holds only a part of the operation. */
static void close_region_amid(uint32_t type)
{
    const size_t length = 4 * BULK;
    struct area area = share(length, ALLOW_ALL);
    if (me.is_client) {
        assert_ok(weft_lock(me.context));
        POST(me.conn, .type = type, .flags = WEFT_MAY_FAIL, .remote = area.remote,
             BUFFER(scratch_pattern(length, 1), length));
        meet("posted");
        await("closed");
        assert_ok(weft_unlock(me.context));
        expect((int)type, WEFT_E_NO_REGION);
    } else {
        meet("posted");
        expect_quiet();
        assert_ok(weft_region_close(area.region));
        tell("closed");
    }
    exchange_messages(me.conn);
}

static void a_region_that_closes_amid_a_write_fails_only_that(void)
{
    close_region_amid(WEFT_WRITE);
}

static void a_region_that_closes_amid_a_read_fails_only_that(void)
{
    close_region_amid(WEFT_READ);
}

static void more_can_be_posted_than_may_be_unanswered(void)
{
    enum { COUNT = 1000 };
    for (uint64_t id = 0; me.is_client && id < COUNT; id++)
        post_access(WEFT_WRITE, (weft_remote){ .key = 1 }, 0, id);
    for (uint64_t id = 0; me.is_client && id < COUNT; id++)
        expect_op(WEFT_WRITE, id, WEFT_E_NO_REGION);
    exchange_messages(me.conn);
}

static void the_flag_is_refused_for_what_needs_a_receive(void)
{
    weft_conn *conn = new_conn(NULL);
    assert_error(weft_send(conn, "", 1, 0, WEFT_MAY_FAIL), WEFT_E_INVALID, "do not apply");
    assert_error(TRY_POST(conn, .type = WEFT_WRITE, .flags = WEFT_MAY_FAIL | WEFT_IMMEDIATE),
                 WEFT_E_INVALID, "immediate");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TESTS(each_refusal_has_its_status_between_accesses_that_succeed),
        REGION_TESTS(a_refused_write_of_many_frames_touches_nothing),
        REGION_TESTS(a_region_that_closes_amid_a_write_fails_only_that),
        REGION_TESTS(a_region_that_closes_amid_a_read_fails_only_that),
        CONNECTED_TEST(more_can_be_posted_than_may_be_unanswered),
        SOLO_TEST(the_flag_is_refused_for_what_needs_a_receive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
