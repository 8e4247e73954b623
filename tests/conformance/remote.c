/* SPDX-License-Identifier: BSD-3-Clause */
/* Remote memory: each operation, with the target asleep (promise 1), and their order (2 and 3). */
#include "fixture.h"

#include <stdatomic.h>

static void a_region_describes_itself(void)
{
    uint8_t *data = scratch(100);
    weft_region *region;
    weft_region_info info = { .size = sizeof(info) };
    assert_ok(weft_region_register(me.context, data + 1, 99, WEFT_ALLOW_READ,
                                   OPTIONS(region, .domain = 7), &region));
    assert_ok(weft_region_query(region, &info));
    assert_ptr_equal(info.data, data + 1);
    assert_int_equal(info.length, 99);
    assert_int_equal(info.remote.address, (uintptr_t)(data + 1));
    assert_int_equal(info.rights, WEFT_ALLOW_READ);
    assert_int_equal(info.domain, 7);
    assert_ok(weft_region_close(region));
}

static void allocated_memory_is_zeroed_aligned_and_holds_one_descriptor(void)
{
    me.allocates = true;
    for (int round = 0; round < 2; round++) {
        size_t descriptors = count_descriptors();
        struct area area = area_new(10001, ALLOW_ALL, NULL);
        assert_int_equal(count_descriptors(), descriptors + 1);
        assert_int_equal((uintptr_t)area.data % (uintptr_t)getpagesize(), 0);
        assert_int_equal(area.remote.address, (uintptr_t)area.data);
        assert_filled(area.data, 10001, 0);
        memset(area.data, 1, 10001);
        assert_ok(weft_region_close(area.region));
        assert_int_equal(count_descriptors(), descriptors);
    }
}

static void a_write_and_a_read_touch_just_their_bytes(void)
{
    struct area area = share(300, ALLOW_ALL);
    if (!me.is_client) {
        await("done");
        assert_filled(area.data, 33, 0);
        assert_pattern(area.data + 33, 101, 1);
        assert_filled(area.data + 134, 166, 0);
        return;
    }
    uint8_t *data = scratch_pattern(101, 1);
    assert_ok(weft_write(me.conn, data, 101, at(area.remote, 33), 1, 0));
    weft_event event = expect_op(WEFT_WRITE, 1, WEFT_OK);
    assert_ptr_equal(event.data, data);
    assert_int_equal(event.length, 101);

    uint8_t *copy = scratch(102);
    assert_ok(weft_read(me.conn, copy, 101, at(area.remote, 33), 2, 0));
    event = expect_op(WEFT_READ, 2, WEFT_OK);
    assert_ptr_equal(event.data, copy);
    assert_int_equal(event.length, 101);
    assert_pattern(copy, 101, 1);
    assert_int_equal(copy[101], 0);
    tell("done");
}

static void writes_gather_and_reads_scatter(void)
{
    struct area area = share(3 * MIB, ALLOW_ALL);
    if (!me.is_client)
        return;
    for (size_t unit = 8; unit <= MIB; unit *= 128 * KIB) {
        uint8_t *data = scratch_pattern(3 * unit, unit);
        uint8_t *rest = memcpy(scratch(2 * unit), data + unit, 2 * unit);
        weft_buffer from[] = {
            { data, 3 }, { NULL, 0 }, { data + 3, unit - 3 }, { rest, 2 * unit }
        };
        POST(me.conn, .type = WEFT_WRITE, .buffers = from, .count = 4, .remote = area.remote);
        assert_int_equal(expect(WEFT_WRITE, WEFT_OK).length, 3 * unit);

        weft_buffer to[] = { { scratch(2 * unit + 1), 2 * unit + 1 },
                             { NULL, 0 },
                             { scratch(unit - 1), unit - 1 } };
        POST(me.conn, .type = WEFT_READ, .buffers = to, .count = 3, .remote = area.remote);
        assert_int_equal(expect(WEFT_READ, WEFT_OK).length, 3 * unit);
        assert_pattern(to[0].data, to[0].length, unit);
        assert_memory_equal(to[2].data, data + to[0].length, to[2].length);
    }
}

static void an_empty_write_or_read_needs_no_region(void)
{
    if (!me.is_client)
        return;
    POST(me.conn, .type = WEFT_WRITE, .remote = { .address = 1, .key = 2 });
    POST(me.conn, .type = WEFT_READ, BUFFER(NULL, 0));
    assert_int_equal(expect(WEFT_WRITE, WEFT_OK).length, 0);
    assert_int_equal(expect(WEFT_READ, WEFT_OK).length, 0);
}

/* Does a fetch-add or a compare-swap, and returns the old value. */
static uint64_t fetch(uint32_t type, weft_remote remote, uint64_t operand, uint64_t compare)
{
    uint64_t old = 0xbad;
    POST(me.conn, .type = type, .remote = remote, .operand = operand, .compare = compare,
         BUFFER(&old, sizeof(old)));
    assert_int_equal(expect((int)type, WEFT_OK).length, sizeof(old));
    return old;
}

static void atomics_act_on_all_64_bits(void)
{
    const uint64_t big = UINT64_C(0xfedcba98ffffffff);
    struct area area = share(24, ALLOW_ALL);
    weft_remote word = at(area.remote, 8);
    if (!me.is_client) {
        await("done");
        assert_memory_equal(area.data, ((uint64_t[]){ 0, 41, 0 }), 24);
        return;
    }
    POST(me.conn, .type = WEFT_ATOMIC_WRITE, .remote = word, .operand = big);
    expect(WEFT_ATOMIC_WRITE, WEFT_OK);
    assert_int_equal(fetch(WEFT_FETCH_ADD, word, 1, 0), big);
    assert_int_equal(fetch(WEFT_COMPARE_SWAP, word, 5, 0), big + 1); /* the low half is equal */
    assert_int_equal(fetch(WEFT_COMPARE_SWAP, word, 42, big + 1), big + 1);

    uint8_t old[12] = { 0 };
    weft_buffer halves[] = { { old + 1, 3 }, { old + 4, 5 } };
    POST(me.conn, .type = WEFT_FETCH_ADD, .remote = word, .operand = UINT64_MAX, .buffers = halves,
         .count = 2);
    expect(WEFT_FETCH_ADD, WEFT_OK);
    assert_memory_equal(old + 1, &(uint64_t){ 42 }, 8);
    tell("done");
}

static void atomics_are_atomic_with_the_targets_own(void)
{
    const uint64_t count = SCALED(2000, 200);
    struct area area = share(8, ALLOW_ALL);
    if (me.is_client) {
        for (uint64_t i = 0; i < count; i++)
            fetch(WEFT_FETCH_ADD, area.remote, 1, 0);
        tell("added");
        return;
    }
    _Atomic uint64_t *counter = (_Atomic uint64_t *)area.data;
    uint64_t mine = 0;
    /* An adapter's are atomic only among themselves, so there the target keeps out. */
    int64_t end = on_adapter() ? 0 : now_us() + SECOND / 5;
    while (now_us() < end && !peer_has_spoken(me.peer))
        for (int i = 0; i < 1000; i++, mine++)
            atomic_fetch_add(counter, 1);
    await("added");
    assert_int_equal(atomic_load(counter), count + mine);
}

static void an_atomic_write_is_never_seen_in_part(void)
{
    const uint64_t every_byte = UINT64_C(0x0101010101010101);
    struct area area = share(8, ALLOW_ALL);
    if (me.is_client) {
        for (uint64_t i = 0; i < 1000; i++)
            POST(me.conn, .type = WEFT_ATOMIC_WRITE, .flags = WEFT_SILENT, .remote = area.remote,
                 .operand = i % 255 * every_byte);
        POST(me.conn, .type = WEFT_ATOMIC_WRITE, .remote = area.remote, .operand = UINT64_MAX);
        expect(WEFT_ATOMIC_WRITE, WEFT_OK);
        return;
    }
    int64_t deadline = now_us() + PATIENCE_US;
    for (uint64_t seen = 0; seen != UINT64_MAX; seen = peek_word(area.data)) {
        /* Over verbs that is up to the device, and Soft-RoCE may copy byte by byte. */
        assert_true(seen == (seen & 0xff) * every_byte || on_adapter());
        assert_true(now_us() < deadline);
    }
}

/* Looks, without TSan's objection, at the ends and the middle of a write that was just seen. */
static void assert_landed(const uint8_t *data, size_t length, uint8_t value)
{
    for (size_t back = 1; back <= length; back += back < 512 ? 1 : length / 16)
        assert_int_equal(peek_byte(data + length - back), value);
    assert_int_equal(peek_byte(data), value);
}

/* After posting, the client makes no call until the server, which makes none, has seen it. */
static void the_last_byte_lands_last_while_the_target_spins(void)
{
    static const size_t lengths[] = { 2, 31, 64, 200, 4097, 70001, MIB + 3 };
    const size_t room = 2 * MIB;
    struct area area = share(room, ALLOW_ALL);
    uint8_t *data = scratch(room);
    for (uint8_t value = 1; value < (uint8_t)SCALED(50, 15); value++) {
        size_t length = lengths[value % COUNT_OF(lengths)];
        if (me.is_client) {
            memset(data, value, length);
            assert_ok(weft_write(me.conn, data, length, area.remote, value, 0));
            await("seen");
            expect_op(WEFT_WRITE, value, WEFT_OK);
        } else {
            int64_t deadline = now_us() + PATIENCE_US;
            for (unsigned spins = 1; peek_byte(area.data + length - 1) != value; spins++)
                assert_true(spins % 4096 != 0 || now_us() < deadline);
            assert_landed(area.data, length, value);
            tell("seen");
        }
    }
}

static void a_message_follows_the_writes_before_it(void)
{
    struct area area = share(BULK, ALLOW_ALL);
    if (me.is_client) {
        assert_ok(weft_write(me.conn, scratch_pattern(BULK, 1), BULK, area.remote, 0, WEFT_SILENT));
        POST(me.conn, .type = WEFT_SEND);
        expect(WEFT_SEND, WEFT_OK);
    } else {
        POST(me.conn, .type = WEFT_RECV);
        expect(WEFT_RECV, WEFT_OK);
        assert_int_not_equal(area.data[BULK - 1], 0);
        assert_pattern(area.data, BULK, 1);
    }
}

static void a_write_with_an_immediate_uses_up_a_receive(void)
{
    static const size_t lengths[] = { 0, 8, 2 * MIB };
    struct area area = share(2 * MIB, ALLOW_ALL);
    for (uint32_t i = 0; i < COUNT_OF(lengths); i++) {
        if (me.is_client) {
            POST(me.conn, .type = WEFT_WRITE, .flags = WEFT_IMMEDIATE, .immediate = ~i,
                 .remote = area.remote, BUFFER(scratch_pattern(lengths[i], i), lengths[i]));
            expect(WEFT_WRITE, WEFT_OK);
        } else {
            uint8_t *room = scratch(4);
            assert_ok(weft_recv(me.conn, room, 4, i));
            weft_event event = expect_op(WEFT_RECV, i, WEFT_OK);
            assert_int_equal(event.flags, WEFT_IMMEDIATE | WEFT_WRITTEN);
            assert_int_equal(event.immediate, ~i);
            assert_int_equal(event.length, lengths[i]);
            assert_pattern(area.data, lengths[i], i);
            assert_filled(room, 4, 0);
        }
        meet("checked");
    }
}

static void a_copied_write_frees_its_buffer_at_once(void)
{
    struct area area = share(BULK, ALLOW_ALL);
    if (me.is_client) {
        uint8_t *data = scratch_pattern(BULK, 1);
        peer_stop(me.peer);
        assert_ok(weft_write(me.conn, data, BULK, area.remote, 0, WEFT_COPY));
        memset(data, 0, BULK);
        peer_resume(me.peer);
        expect(WEFT_WRITE, WEFT_OK);
    }
    meet("written");
    if (!me.is_client)
        assert_pattern(area.data, BULK, 1);
}

static void a_flush_covers_all_earlier_writes(void)
{
    struct area first = share(BULK, ALLOW_ALL);
    struct area second = share(100, ALLOW_ALL);
    if (me.is_client) {
        uint8_t *data = scratch_pattern(BULK, 1);
        assert_ok(weft_write(me.conn, data, BULK, first.remote, 0, WEFT_SILENT));
        assert_ok(weft_write(me.conn, data, 100, second.remote, 0, WEFT_SILENT));
        POST(me.conn, .type = WEFT_FLUSH, .id = 1, .remote = second.remote);
        expect_op(WEFT_FLUSH, 1, WEFT_OK);
    }
    meet("flushed");
    if (!me.is_client) {
        assert_pattern(second.data, 100, 1);
        assert_pattern(first.data, BULK, 1);
    }
}

static void a_fence_waits_for_an_earlier_read(void)
{
    struct area area = share(BULK, ALLOW_ALL);
    uint8_t *copy = scratch(BULK);
    if (!me.is_client) {
        pattern_fill(area.data, BULK, 1);
        assert_ok(weft_recv(me.conn, copy, BULK, 0));
        tell("filled");
        expect(WEFT_RECV, WEFT_OK);
        assert_pattern(copy, BULK, 1);
        assert_filled(area.data + BULK - 64, 64, 0);
        return;
    }
    await("filled");
    /* Unfenced, the write could spoil the read, and the send could leave before its data came. */
    assert_ok(weft_read(me.conn, copy, BULK, area.remote, 1, 0));
    assert_ok(weft_write(me.conn, scratch(64), 64, at(area.remote, BULK - 64), 2, WEFT_FENCE));
    assert_ok(weft_send(me.conn, copy, BULK, 3, WEFT_FENCE));
    expect_op(WEFT_READ, 1, WEFT_OK);
    expect_op(WEFT_WRITE, 2, WEFT_OK);
    expect_op(WEFT_SEND, 3, WEFT_OK);
}

static void a_fence_waits_for_an_earlier_atomic(void)
{
    struct area area = share(16, ALLOW_ALL);
    uint64_t old = 0;
    if (me.is_client) {
        POST(me.conn, .type = WEFT_ATOMIC_WRITE, .flags = WEFT_SILENT, .remote = area.remote,
             .operand = 7);
        POST(me.conn, .type = WEFT_FETCH_ADD, .flags = WEFT_SILENT, .remote = area.remote,
             .operand = 1, BUFFER(&old, 8));
        assert_ok(weft_write(me.conn, &old, 8, at(area.remote, 8), 0, WEFT_FENCE));
        expect(WEFT_WRITE, WEFT_OK);
    }
    meet("written");
    if (!me.is_client)
        assert_memory_equal(area.data, ((uint64_t[]){ 8, 7 }), 16);
}

static void operations_of_every_type_end_in_posting_order(void)
{
    static const uint32_t types[] = { WEFT_READ,  WEFT_SEND, WEFT_FETCH_ADD,    WEFT_WRITE,
                                      WEFT_FLUSH, WEFT_SEND, WEFT_COMPARE_SWAP, WEFT_ATOMIC_WRITE };
    enum { LENGTH = 20000 };
    const uint64_t count = SCALED(1000, 200);
    struct area area = share(8 + 2 * (size_t)LENGTH, ALLOW_ALL);
    if (!me.is_client) {
        for (uint64_t i = 0; i < count / 4; i++) {
            POST(me.conn, .type = WEFT_RECV, .id = i);
            expect_op(WEFT_RECV, i, WEFT_OK);
        }
        return;
    }
    for (uint64_t i = 0; i < count; i++) {
        uint32_t type = types[i % COUNT_OF(types)];
        bool bulky = type == WEFT_READ || type == WEFT_WRITE;
        bool fetches = type == WEFT_FETCH_ADD || type == WEFT_COMPARE_SWAP;
        weft_buffer buffer = { scratch(bulky ? LENGTH : 8), bulky ? LENGTH : 8 };
        POST(me.conn, .type = type, .id = i, .buffers = &buffer, .count = bulky || fetches,
             .remote = at(area.remote, bulky ? 8 : 0));
    }
    for (uint64_t i = 0; i < count; i++)
        expect_op((int)types[i % COUNT_OF(types)], i, WEFT_OK);
}

static void a_read_sees_the_write_before_it(void)
{
    enum { COUNT = 300, LENGTH = 5000 };
    struct area area = share(LENGTH, ALLOW_ALL);
    if (!me.is_client)
        return;
    for (uint64_t i = 0; i < COUNT; i++) {
        assert_ok(weft_write(me.conn, scratch_pattern(LENGTH, i), LENGTH, area.remote, i,
                             WEFT_SILENT | WEFT_FENCE));
        assert_ok(weft_read(me.conn, scratch(LENGTH), LENGTH, area.remote, i, 0));
    }
    for (uint64_t i = 0; i < COUNT; i++)
        assert_pattern(expect_op(WEFT_READ, i, WEFT_OK).data, LENGTH, i);
}

/* Direct access and an adapter need nothing of the target. All else waits until it has acted. */
static void an_operation_ends_only_when_it_is_done(void)
{
    struct area area = share(8, ALLOW_ALL);
    if (!me.is_client)
        return;
    uint64_t before = conn_info(me.conn).direct;
    peer_stop(me.peer);
    assert_ok(weft_write(me.conn, "12345678", 8, area.remote, 1, 0));
    assert_ok(weft_read(me.conn, scratch(8), 8, area.remote, 2, 0));
    POST(me.conn, .type = WEFT_FETCH_ADD, .id = 3, .remote = area.remote, BUFFER(scratch(8), 8));
    if (!expects_direct_access() && !on_adapter()) {
        expect_quiet();
        peer_resume(me.peer);
    }
    expect_op(WEFT_WRITE, 1, WEFT_OK);
    assert_memory_equal(expect_op(WEFT_READ, 2, WEFT_OK).data, "12345678", 8);
    assert_memory_equal(expect_op(WEFT_FETCH_ADD, 3, WEFT_OK).data, "12345678", 8);
    assert_int_equal(conn_info(me.conn).direct - before, expects_direct_access() ? 3 : 0);
    peer_resume(me.peer);
}

static void regions_may_overlap_and_need_no_alignment(void)
{
    uint8_t *data = scratch(100);
    weft_region *regions[2] = { NULL, NULL };
    for (size_t i = 0; !me.is_client && i < 2; i++)
        assert_ok(
            weft_region_register(me.context, data + 1 + 10 * i, 50, ALLOW_ALL, NULL, &regions[i]));
    weft_remote lower = publish(regions[0]).remote;
    weft_remote upper = publish(regions[1]).remote;
    assert_int_not_equal(lower.key, upper.key);
    if (me.is_client) {
        assert_ok(weft_write(me.conn, scratch_pattern(40, 1), 40, at(lower, 10), 0, 0));
        expect(WEFT_WRITE, WEFT_OK);
        tell("written");
        await("closed");
        assert_ok(weft_read(me.conn, data, 40, upper, 0, 0));
        expect(WEFT_READ, WEFT_OK);
        assert_pattern(data, 40, 1);
    } else {
        await("written");
        assert_ok(weft_region_close(regions[0]));
        tell("closed");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SOLO_TEST(a_region_describes_itself),
        SOLO_TEST(allocated_memory_is_zeroed_aligned_and_holds_one_descriptor),
        REGION_TESTS(a_write_and_a_read_touch_just_their_bytes),
        REGION_TESTS(writes_gather_and_reads_scatter),
        CONNECTED_TEST(an_empty_write_or_read_needs_no_region),
        REGION_TESTS(atomics_act_on_all_64_bits),
        REGION_TESTS(atomics_are_atomic_with_the_targets_own),
        REGION_TESTS(an_atomic_write_is_never_seen_in_part),
        REGION_TESTS(the_last_byte_lands_last_while_the_target_spins),
        REGION_TESTS(a_message_follows_the_writes_before_it),
        REGION_TESTS(a_write_with_an_immediate_uses_up_a_receive),
        REGION_TESTS(a_copied_write_frees_its_buffer_at_once),
        REGION_TESTS(a_flush_covers_all_earlier_writes),
        REGION_TESTS(a_fence_waits_for_an_earlier_read),
        REGION_TESTS(a_fence_waits_for_an_earlier_atomic),
        REGION_TESTS(operations_of_every_type_end_in_posting_order),
        REGION_TESTS(a_read_sees_the_write_before_it),
        REGION_TESTS(an_operation_ends_only_when_it_is_done),
        CONNECTED_TEST(regions_may_overlap_and_need_no_alignment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
