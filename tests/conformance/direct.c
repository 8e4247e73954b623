/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * When operations go direct, and promise 7 for those that would: nothing reaches memory after a
 * close. Over other pipes than shm, the same operations take the pipe.
 */
#include "fixture.h"

enum { LENGTH = 4 * KIB, FILLER = 0x11 };

/* ---- After the target has closed ---- */

enum ending { BY_FREEING, BY_ABORTED_DISCONNECT, BY_FAILURE, ENDINGS };

static const weft_op accesses[] = {
    { .type = WEFT_WRITE },
    { .type = WEFT_WRITE, .flags = WEFT_IMMEDIATE },
    { .type = WEFT_READ },
    { .type = WEFT_ATOMIC_WRITE, .operand = 1 },
    { .type = WEFT_FETCH_ADD, .operand = 1 },
    { .type = WEFT_COMPARE_SWAP, .operand = 1, .compare = 0x1111111111111111 },
    { .type = WEFT_FLUSH },
};

/* The client holds its lock meanwhile, so it hears nothing of this. */
static void end_as_target(weft_conn *conn, enum ending ending)
{
    if (ending == BY_FREEING) {
        assert_ok(weft_conn_close(conn));
    } else if (ending == BY_ABORTED_DISCONNECT) {
        assert_ok(weft_disconnect(conn));
        expect(WEFT_CLOSED, WEFT_E_ABORTED);
    } else {
        await_waiting(conn, 1);
        assert_ok(weft_recv(conn, NULL, 0, 0));
        expect(WEFT_RECV, WEFT_E_TOO_LONG);
        expect(WEFT_CLOSED, WEFT_E_TOO_LONG);
    }
}

static void access_too_late(weft_op op, enum ending ending, const struct area *area)
{
    weft_conn *conn = establish(OPTIONS(conn, .close_timeout_us = 10 * MILLISECOND));
    if (!me.is_client) {
        await("deaf");
        end_as_target(conn, ending);
        tell("closed");
        await("ended");
        assert_filled(area->data, LENGTH, FILLER);
        return;
    }
    uint64_t word = 0;
    warm_up(conn, area->remote);
    op.remote = area->remote;
    op.buffers = &(weft_buffer){ &word, sizeof word };
    op.count = op.type != WEFT_ATOMIC_WRITE && op.type != WEFT_FLUSH;
    if (ending == BY_FAILURE) {
        assert_ok(weft_send(conn, "too long", 8, 0, 0));
        expect(WEFT_SEND, WEFT_OK);
    }
    assert_ok(weft_lock(me.context));
    tell("deaf");
    await("closed");
    assert_int_equal(weft_post(conn, &op, 1), 1);
    assert_ok(weft_unlock(me.context));
    assert_int_not_equal(next_event(me.queue).status, WEFT_OK);
    assert_int_equal(next_event(me.queue).type, WEFT_CLOSED);
    assert_int_equal(word, 0);
    tell("ended");
}

static void no_access_reaches_memory_after_the_target_has_closed(void)
{
    struct area area = share(LENGTH, ALLOW_ALL);
    if (!me.is_client)
        memset(area.data, FILLER, LENGTH);
    for (enum ending ending = 0; ending < ENDINGS; ending++)
        for (size_t i = 0; i < COUNT_OF(accesses); i++)
            access_too_late(accesses[i], ending, &area);
}

static void a_neighbours_close_only_pauses_direct_access(void)
{
    struct area area = share(LENGTH, ALLOW_ALL);
    weft_queue *aside = NULL;
    assert_ok(weft_queue_open(me.context, NULL, &aside));
    weft_conn *neighbour = establish_on(aside, NULL);
    if (!me.is_client) {
        await("deaf");
        assert_ok(weft_conn_close(neighbour));
        tell("closed");
        await("written");
        assert_pattern(area.data, LENGTH, 1);
        return;
    }
    assert_ok(weft_lock(me.context));
    tell("deaf");
    await("closed");
    assert_ok(weft_write(me.conn, scratch_pattern(LENGTH, 1), LENGTH, area.remote, 0, 0));
    assert_ok(weft_unlock(me.context));
    expect(WEFT_WRITE, WEFT_OK);
    tell("written");
    warm_up(me.conn, area.remote);
}

/* ---- Revocations ---- */

/* More than a Unix socket holds of notes. */
static void regions_closed_while_the_peer_is_stopped_are_unmapped_there(void)
{
    enum { COUNT = 400 };
    static weft_region *regions[COUNT];
    need_descriptors(4 * COUNT);
    size_t before = count_mappings("memfd:");
    for (size_t i = 0; i < COUNT; i++)
        regions[i] = share(LENGTH, ALLOW_ALL).region;
    if (me.is_client) {
        assert_true(count_mappings("memfd:") >= before + (expects_direct_access() ? COUNT : 0));
        tell("mapped");
        await("resumed");
        WAIT_UNTIL(count_mappings("memfd:") <= before);
        return;
    }
    await("mapped");
    peer_stop(me.peer);
    for (size_t i = 0; i < COUNT; i++)
        assert_ok(weft_region_close(regions[i]));
    peer_resume(me.peer);
    tell("resumed");
}

/*
 * The client hears nothing while the server revokes a region and offers another. It gets the offer
 * first, since a backlog of messages lies before the REVOKE in the ring.
 */
static void replace_unheard(struct area *old, struct area *next, weft_region *(*replace)(void))
{
    enum { BACKLOG = 3000 };
    uint8_t byte;
    if (!me.is_client) {
        await("deaf");
        for (int i = 0; i < BACKLOG; i++)
            assert_ok(weft_send(me.conn, NULL, 0, 0, WEFT_SILENT));
        assert_ok(weft_region_close(old->region));
        *next = publish(replace());
        WAIT_UNTIL(peek_byte(next->data) == 1);
        tell("offered");
        await("direct");
        return;
    }
    assert_ok(weft_lock(me.context));
    tell("deaf");
    *next = publish(NULL);
    assert_ok(weft_write(me.conn, "\1", 1, next->remote, 0, 0));
    await("offered");
    assert_ok(weft_unlock(me.context));
    /* Unlike a caller that polls, the background thread reads the socket between passes. */
    int fd = weft_queue_fd(me.queue);
    assert_ok(weft_queue_arm(me.queue));
    assert_true(is_readable_within(fd, PATIENCE_US));
    expect(WEFT_WRITE, WEFT_OK);
    for (int i = 0; i < BACKLOG; i++) {
        assert_ok(weft_recv(me.conn, &byte, 1, 0));
        expect(WEFT_RECV, WEFT_OK);
    }
    warm_up(me.conn, next->remote);
    tell("direct");
}

static weft_region *new_region(void)
{
    return area_new(LENGTH, ALLOW_ALL, NULL).region;
}

static void an_offer_may_overtake_the_revocation_that_makes_room_for_it(void)
{
    struct area area;
    struct area next;
    if (!expects_direct_access())
        skip_because("it needs direct access");
    size_t limit = strtoul(fact_about(WEFT_FACT_LIMIT, "mapped regions").value, NULL, 10);
    need_descriptors(2 * limit);
    do
        area = share(LENGTH, ALLOW_ALL);
    while (--limit);
    replace_unheard(&area, &next, new_region);
}

static weft_region *kept; /* in another context */

static weft_region *same_region(void)
{
    weft_region *region;
    assert_ok(weft_region_share(kept, me.context, &region));
    return region;
}

static void a_revocation_spares_a_later_offer_with_its_key(void)
{
    struct area next;
    weft_context *other;
    if (!expects_direct_access())
        skip_because("it needs direct access");
    struct area area = share(LENGTH, ALLOW_ALL);
    assert_ok(weft_open(NULL, &other, NULL));
    if (!me.is_client)
        assert_ok(weft_region_share(area.region, other, &kept));
    replace_unheard(&area, &next, same_region);
    assert_ok(weft_close(other));
}

/* ---- Writes that notify ---- */

static const size_t lengths[] = { 65, 200, LENGTH, 100 * KIB, 2 * MIB + 3 };

static void write_and_notify(bool by_immediate)
{
    enum { ROUNDS = 4 * COUNT_OF(lengths) };
    struct area area = share(3 * MIB, ALLOW_ALL);
    uint8_t *data = scratch(3 * MIB);
    uint64_t before = conn_info(me.conn).direct;
    for (uint32_t round = 0; round < ROUNDS; round++) {
        size_t length = lengths[round % COUNT_OF(lengths)];
        assert_ok(weft_recv(me.conn, NULL, 0, 0));
        if (me.is_client) {
            pattern_fill(data, length, round);
            POST(me.conn, .type = WEFT_WRITE, BUFFER(data, length), .remote = area.remote,
                 .flags = WEFT_SILENT | (by_immediate ? WEFT_IMMEDIATE : 0), .immediate = round);
            if (!by_immediate)
                assert_ok(weft_send(me.conn, NULL, 0, 0, WEFT_SILENT));
        }
        weft_event event = expect(WEFT_RECV, WEFT_OK);
        if (me.is_client)
            continue;
        assert_int_equal(event.length, by_immediate ? length : 0);
        assert_int_equal(event.immediate, by_immediate ? round : 0);
        assert_pattern(area.data, length, round);
        assert_ok(weft_send(me.conn, NULL, 0, 0, WEFT_SILENT));
    }
    assert_int_equal(conn_info(me.conn).direct - before,
                     me.is_client && expects_direct_access() ? ROUNDS : 0);
}

static void a_write_with_an_immediate_goes_direct(void)
{
    write_and_notify(true);
}

static void a_write_that_a_send_follows_goes_direct(void)
{
    write_and_notify(false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TESTS(no_access_reaches_memory_after_the_target_has_closed),
        ALLOCATED_TEST(a_neighbours_close_only_pauses_direct_access),
        PLANNED_TEST(regions_closed_while_the_peer_is_stopped_are_unmapped_there, "",
                     .connected = true, .allocated = true, .server_is_parent = true),
        ALLOCATED_TEST(an_offer_may_overtake_the_revocation_that_makes_room_for_it),
        ALLOCATED_TEST(a_revocation_spares_a_later_offer_with_its_key),
        ALLOCATED_TEST(a_write_with_an_immediate_goes_direct),
        ALLOCATED_TEST(a_write_that_a_send_follows_goes_direct),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
