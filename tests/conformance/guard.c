/* SPDX-License-Identifier: BSD-3-Clause */
/* Promise 7: keys, ranges, rights and domains are checked, and a closed region is left alone. */
#include "fixture.h"

#define LENGTH ((size_t)4096)

static const uint32_t accesses[] = { WEFT_WRITE, WEFT_READ, WEFT_ATOMIC_WRITE, WEFT_FETCH_ADD,
                                     WEFT_COMPARE_SWAP };

static uint32_t right_for(uint32_t type)
{
    if (type == WEFT_READ)
        return WEFT_ALLOW_READ;
    return type == WEFT_WRITE || type == WEFT_ATOMIC_WRITE ? WEFT_ALLOW_WRITE : WEFT_ALLOW_ATOMIC;
}

/* An operation that would change zeroed memory, unless it is a read. */
static weft_op access_of(uint32_t type, weft_remote remote, weft_buffer *buffer, size_t length)
{
    *buffer = (weft_buffer){ scratch_pattern(length, 1), length };
    return (weft_op){ .type = type,
                      .id = 1,
                      .buffers = buffer,
                      .count = type != WEFT_ATOMIC_WRITE,
                      .remote = remote,
                      .operand = 1 };
}

/* Both sides call it. The client's access fails, and ends `conn` on both sides. */
static void violate(weft_conn *conn, uint32_t type, weft_remote remote, size_t length, int status)
{
    status = refused_as(status);
    meet("ready to violate");
    if (me.is_client) {
        weft_buffer buffer;
        weft_op op = access_of(type, remote, &buffer, length);
        op.flags = WEFT_SILENT; /* failure is reported all the same */
        assert_status(weft_post(conn, &op, 1), 1);
        expect_op((int)type, 1, status);
        assert_pattern(buffer.data, length, 1);
    }
    assert_ptr_equal(expect(WEFT_CLOSED, status).conn, conn);
    assert_string_not_equal(conn_info(conn).reason, "");
    meet("violated");
}

static void permit(weft_conn *conn, uint32_t type, weft_remote remote)
{
    if (me.is_client) {
        weft_buffer buffer;
        weft_op op = access_of(type, remote, &buffer, 8);
        assert_status(weft_post(conn, &op, 1), 1);
        expect((int)type, WEFT_OK);
    }
    meet("permitted");
}

/* A new connection that would reach the area directly, where that applies. */
static weft_conn *establish_warm(weft_remote remote)
{
    weft_conn *conn = establish(NULL);
    if (me.is_client)
        warm_up(conn, remote);
    return conn;
}

static void check_unharmed(const struct area *area)
{
    if (!me.is_client)
        assert_filled(area->data, LENGTH, 0);
    exchange_messages(me.conn);
}

static void a_wrong_key_fails(void)
{
    struct area area = share(LENGTH, ALLOW_ALL);
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        weft_remote wrong = area.remote;
        wrong.key ^= UINT32_C(1) << (7 * i + 3);
        violate(establish_warm(area.remote), accesses[i], wrong, 8, WEFT_E_NO_REGION);
    }
    check_unharmed(&area);
}

static void an_access_outside_the_region_fails(void)
{
    struct area area = share(LENGTH, ALLOW_ALL);
    weft_remote start = area.remote;
    weft_remote top = { .address = UINT64_MAX - 7, .key = start.key };
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        uint32_t type = accesses[i];
        violate(establish_warm(start), type, at(start, LENGTH), 8, WEFT_E_RANGE);
        violate(establish_warm(start), type, at(start, (size_t)-8), 8, WEFT_E_RANGE);
        if (type != WEFT_WRITE && type != WEFT_READ)
            continue;
        violate(establish_warm(start), type, at(start, 1), LENGTH, WEFT_E_RANGE);
        violate(establish_warm(start), type, start, 2 * MIB, WEFT_E_RANGE);
        violate(establish_warm(start), type, top, 16, WEFT_E_RANGE); /* its end wraps round */
    }
    check_unharmed(&area);
    for (size_t i = 0; i < COUNT_OF(accesses); i++)
        permit(me.conn, accesses[i], at(start, LENGTH - 8));
}

static void a_region_ends_at_its_length_and_not_at_its_page(void)
{
    struct area area = share(100, ALLOW_ALL);
    violate(me.conn, WEFT_WRITE, at(area.remote, 100), 1, WEFT_E_RANGE);
}

static void each_access_needs_its_own_right(void)
{
    for (uint32_t rights = 0; rights <= ALLOW_ALL; rights++) {
        struct area area = share(LENGTH, rights);
        for (size_t i = 0; i < COUNT_OF(accesses); i++)
            if (!(rights & right_for(accesses[i])))
                violate(rights & WEFT_ALLOW_READ ? establish_warm(area.remote) : establish(NULL),
                        accesses[i], area.remote, 8, WEFT_E_RIGHTS);
        check_unharmed(&area);
        for (size_t i = 0; i < COUNT_OF(accesses); i++)
            if (rights & right_for(accesses[i]))
                permit(me.conn, accesses[i], area.remote);
    }
}

static weft_conn *establish_in_domain(uint32_t domain)
{
    /* Only the target's side counts, so the client claims the region's domain throughout. */
    return establish(OPTIONS(conn, .domain = me.is_client ? 7 : domain));
}

static void a_domain_confines_a_region(void)
{
    struct area open = share(LENGTH, ALLOW_ALL);
    struct area confined = publish(
        me.is_client ? NULL : area_new(LENGTH, ALLOW_ALL, OPTIONS(region, .domain = 7)).region);
    weft_conn *member = establish_in_domain(7);
    if (me.is_client)
        warm_up(member, confined.remote); /* what one connection may do, its neighbours may not */

    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        violate(establish_in_domain(0), accesses[i], confined.remote, 8, WEFT_E_DOMAIN);
        violate(establish_in_domain(8), accesses[i], confined.remote, 8, WEFT_E_DOMAIN);
    }
    check_unharmed(&confined);
    permit(member, WEFT_WRITE, confined.remote);
    if (on_adapter()) /* where domain 0 is one like any other */
        violate(member, WEFT_WRITE, open.remote, 8, WEFT_E_DOMAIN);
    else
        permit(member, WEFT_WRITE, open.remote);
}

static void a_violation_cancels_all_else_on_its_connection(void)
{
    struct area area = share(LENGTH, ALLOW_ALL);
    assert_ok(weft_recv(me.conn, scratch(8), 8, 9));
    meet("posted");
    if (me.is_client) {
        weft_buffer buffer = { scratch_pattern(8, 1), 8 };
        weft_op ops[4];
        for (size_t i = 0; i < COUNT_OF(ops); i++)
            ops[i] = (weft_op){ .type = WEFT_WRITE,
                                .flags = i == 3 ? WEFT_SILENT : 0,
                                .id = i,
                                .buffers = &buffer,
                                .count = 1,
                                .remote = at(area.remote, i == 1 ? LENGTH : 8 * i) };
        assert_status(weft_post(me.conn, ops, 4), 4);
        expect_op(WEFT_WRITE, 0, WEFT_OK);
        expect_op(WEFT_WRITE, 1, refused_as(WEFT_E_RANGE));
        expect_op(WEFT_WRITE, 2, WEFT_E_CANCELLED);
        expect_op(WEFT_WRITE, 3, WEFT_E_CANCELLED);
    }
    expect_op(WEFT_RECV, 9, WEFT_E_CANCELLED);
    expect(WEFT_CLOSED, refused_as(WEFT_E_RANGE));
    assert_status(weft_send(me.conn, "x", 1, 0, 0), WEFT_E_CLOSED);
    meet("closed");
    if (!me.is_client) {
        assert_pattern(area.data, 8, 1);
        assert_filled(area.data + 8, LENGTH - 8, 0);
    }
}

static void the_key_of_a_closed_region_fails(void)
{
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        struct area area = share(LENGTH, ALLOW_ALL);
        weft_conn *conn = establish_warm(area.remote);
        meet("warm");
        if (!me.is_client) {
            assert_ok(weft_region_close(area.region));
            area_new(LENGTH, ALLOW_ALL, NULL); /* may well take its place and its address */
        }
        violate(conn, accesses[i], area.remote, 8, WEFT_E_NO_REGION);
    }
}

/* Keeps two accesses under way, until one fails. Returns its status. */
static int access_until_refused(uint32_t type, weft_remote remote)
{
    uint8_t *data = scratch_pattern(BULK, 1);
    weft_op op = { .type = type, .remote = remote, BUFFER(data, BULK) };
    int64_t deadline = now_us() + PATIENCE_US;
    int under_way = 0;
    weft_event event;
    for (int done = 0;; done++) {
        while (under_way < 2 && weft_post(me.conn, &op, 1) == 1)
            under_way++;
        event = next_event(me.queue);
        under_way--;
        if (event.status != WEFT_OK)
            break;
        if (done == 0)
            tell("under way");
        assert_true(now_us() < deadline);
    }
    /* An adapter's refusal in the middle of a transfer can be lost; its disconnect then tells. */
    bool only_disconnected = on_adapter() && event.status == WEFT_E_ABORTED;
    check_event(event, (int)type, only_disconnected ? WEFT_E_ABORTED : refused_as(WEFT_E_NO_REGION),
                HERE);
    if (under_way > 0)
        expect((int)type, WEFT_E_CANCELLED);
    assert_null(memchr(data, 0x11, BULK)); /* what the target stored after closing */
    return event.status;
}

static void close_region_under(uint32_t type)
{
    struct area area = share(BULK, ALLOW_ALL);
    int status = refused_as(WEFT_E_NO_REGION);
    if (me.is_client) {
        status = access_until_refused(type, area.remote);
    } else {
        await("under way");
        assert_ok(weft_region_close(area.region));
        if (!me.allocates)
            memset(area.data, 0x11, BULK);
    }
    expect(WEFT_CLOSED, status);
    meet("closed");
    if (!me.is_client && !me.allocates)
        assert_filled(area.data, BULK, 0x11);
}

static void closing_a_region_stops_writes_under_way(void)
{
    close_region_under(WEFT_WRITE);
}

static void closing_a_region_stops_reads_under_way(void)
{
    close_region_under(WEFT_READ);
}

static void a_buffer_must_lie_in_the_region_that_it_names(void)
{
    uint32_t type = me.is_client ? WEFT_SEND : WEFT_RECV;
    struct area local = area_new(100, 0, NULL);
    assert_status(TRY_POST(me.conn, .type = type, BUFFER(local.data + 1, 100, local.region)),
                  WEFT_E_RANGE);
    assert_status(TRY_POST(me.conn, .type = type, BUFFER(scratch(1), 1, local.region)),
                  WEFT_E_RANGE);
    if (me.is_client)
        pattern_fill(local.data, 100, 1);
    POST(me.conn, .type = type, BUFFER(local.data, 100, local.region));
    expect((int)type, WEFT_OK);
    assert_pattern(local.data, 100, 1);
}

static void a_receive_in_a_closed_region_is_not_filled(void)
{
    if (me.is_client) {
        /* An adapter only says that the receive could not take the message. */
        int status = on_adapter() ? WEFT_E_TOO_LONG : WEFT_E_STALE;
        await("closed");
        assert_ok(weft_send(me.conn, "x", 1, 0, WEFT_DELIVERED));
        expect(WEFT_SEND, status);
        expect(WEFT_CLOSED, status);
        return;
    }
    struct area local = area_new(100, 0, NULL);
    POST(me.conn, .type = WEFT_RECV, BUFFER(local.data, 100, local.region));
    assert_ok(weft_region_close(local.region));
    assert_status(TRY_POST(me.conn, .type = WEFT_RECV, BUFFER(local.data, 100, local.region)),
                  WEFT_E_STALE);
    tell("closed");
    expect(WEFT_RECV, WEFT_E_STALE);
    expect(WEFT_CLOSED, WEFT_E_STALE);
    if (!me.allocates)
        assert_filled(local.data, 100, 0);
}

/* The client closed a region under its own operation. An adapter does not tell the server why. */
static void expect_stale_end(void)
{
    expect(WEFT_CLOSED, me.is_client ? WEFT_E_STALE : lost_as(WEFT_E_STALE, false));
}

static void a_send_from_a_closed_region_goes_no_further(void)
{
    if (me.is_client) {
        struct area local = area_new(BULK, 0, NULL);
        POST(me.conn, .type = WEFT_SEND, BUFFER(local.data, BULK, local.region));
        assert_ok(weft_region_close(local.region));
        tell("closed");
        expect(WEFT_SEND, WEFT_E_STALE);
    } else {
        await("closed");
        if (weft_recv(me.conn, scratch(BULK), BULK, 0) == WEFT_OK && !on_adapter())
            assert_int_not_equal(next_event(me.queue).status, WEFT_OK);
    }
    expect_stale_end();
}

/* Keeps the client's next operations from being served. An adapter serves for a stopped peer. */
static void hold_up(void)
{
    if (on_adapter())
        POST(me.conn, .type = WEFT_SEND, .flags = WEFT_SILENT);
    else
        peer_stop(me.peer);
}

/* Both sides call it. */
static void let_through(void)
{
    if (me.is_client && !on_adapter())
        peer_resume(me.peer);
    if (on_adapter())
        meet("held up");
    if (!me.is_client && on_adapter()) {
        POST(me.conn, .type = WEFT_RECV);
        expect(WEFT_RECV, WEFT_OK);
    }
}

static void a_read_into_a_closed_region_stores_nothing(void)
{
    struct area area = share(100, ALLOW_ALL);
    if (me.is_client) {
        struct area local = area_new(100, 0, NULL);
        memset(local.data, 1, 100);
        hold_up();
        POST(me.conn, .type = WEFT_READ, .remote = area.remote,
             BUFFER(local.data, 100, local.region));
        assert_ok(weft_region_close(local.region));
        let_through();
        expect(WEFT_READ, WEFT_E_STALE);
        assert_filled(local.data, 100, 1);
    } else {
        let_through();
    }
    expect_stale_end();
}

/* The replies that follow the discarded one must not be taken for a breach of the protocol. */
static void a_read_into_a_closed_region_spares_the_neighbours(void)
{
    weft_conn *neighbour = establish(NULL);
    struct area area = share(100, WEFT_ALLOW_READ);
    if (me.is_client) {
        struct area local = area_new(100, 0, NULL);
        hold_up();
        POST(me.conn, .type = WEFT_READ, .remote = area.remote,
             BUFFER(local.data, 100, local.region));
        POST(me.conn, .type = WEFT_READ, .remote = area.remote, BUFFER(scratch(100), 100));
        assert_ok(weft_region_close(local.region));
        let_through();
        expect(WEFT_READ, WEFT_E_STALE);
        expect(WEFT_READ, WEFT_E_CANCELLED);
    } else {
        let_through();
    }
    expect_stale_end();
    exchange_messages(neighbour);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TESTS(a_wrong_key_fails),
        REGION_TESTS(an_access_outside_the_region_fails),
        REGION_TESTS(a_region_ends_at_its_length_and_not_at_its_page),
        REGION_TESTS(each_access_needs_its_own_right),
        REGION_TESTS(a_domain_confines_a_region),
        REGION_TESTS(a_violation_cancels_all_else_on_its_connection),
        REGION_TESTS(the_key_of_a_closed_region_fails),
        REGION_TESTS(closing_a_region_stops_writes_under_way),
        REGION_TESTS(closing_a_region_stops_reads_under_way),
        REGION_TESTS(a_buffer_must_lie_in_the_region_that_it_names),
        REGION_TESTS(a_receive_in_a_closed_region_is_not_filled),
        REGION_TESTS(a_send_from_a_closed_region_goes_no_further),
        CONNECTED_TEST(a_read_into_a_closed_region_stores_nothing),
        CONNECTED_TEST(a_read_into_a_closed_region_spares_the_neighbours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
