/* SPDX-License-Identifier: BSD-3-Clause */
/* Scenarios of one-sided operations, each on registered and on allocated memory. */
#include "side.h"

#include <stdlib.h>

enum {
    OFFSETS = 67,
    REGION_SIZE = LARGEST_SIZE + OFFSETS,
    WINDOW = 200,
    ALL_RIGHTS = WEFT_ALLOW_READ | WEFT_ALLOW_WRITE | WEFT_ALLOW_ATOMIC,
    DURABLE_RIGHTS = ALL_RIGHTS | WEFT_ALLOW_DURABLE | WEFT_ASSUME_DURABLE,
};

static const bool allocated = true, registered = false;

static bool is_allocated(const void *variant)
{
    return *(const bool *)variant;
}

/* ---- The target's region ---- */

static weft_region *region;

static void *offer_region(const void *variant, uint32_t rights)
{
    if (is_allocated(variant))
        assert_ok(weft_region_allocate(context, REGION_SIZE, rights, NULL, &region));
    else
        assert_ok(weft_region_register(context, zeroes_new(REGION_SIZE), REGION_SIZE, rights, NULL,
                                       &region));
    weft_region_info info = region_info(region);
    tell(&info.remote, sizeof info.remote);
    return info.data;
}

static void withdraw_region(const void *variant, void *data)
{
    assert_ok(weft_region_close(region));
    if (!is_allocated(variant))
        free(data);
}

/* ---- The initiator's operations ---- */

static weft_remote start;

static weft_op at(uint32_t type, size_t offset)
{
    return (weft_op){ type, .remote = { start.address + offset, start.key } };
}

static void post(weft_op op, void *data, size_t length, uint32_t pieces)
{
    weft_buffer buffers[WEFT_MAX_BUFFERS];
    cut(data, length, buffers, pieces);
    op.buffers = buffers;
    op.count = pieces;
    assert_status(weft_post(conn, &op, 1), 1);
}

static void perform(weft_op op, void *data, size_t length, uint32_t pieces)
{
    post(op, data, length, pieces);
    assert_int_equal(expect_on(sends, (int)op.type, WEFT_OK).length, length);
}

/* ---- Writes and reads ---- */

/* The target learns of a write from its immediate or, every other time, from a message behind it.
 */
static void write_and_read(const void *variant)
{
    (void)variant;
    hear(&start, sizeof start);
    for (uint32_t i = 0; i < SIZES; i++) {
        size_t size = nth_size(i);
        void *data = pattern_new(size, i);
        weft_op write = at(WEFT_WRITE, i % OFFSETS);
        write.flags = i % 2 ? WEFT_IMMEDIATE : 0;
        write.immediate = i % 2 ? i : 0;
        post(write, data, size, 1 + i % 5);
        if (i % 2 == 0)
            assert_ok(weft_send(conn, NULL, 0, 0, WEFT_SILENT));
        assert_int_equal(expect_on(sends, WEFT_WRITE, WEFT_OK).length, size);
        meet();
        perform(at(WEFT_READ, i % OFFSETS), data, size, 1 + i % 7);
        assert_pattern(data, size, ~i);
        free(data);
    }
    meet();
}

static void check_writes(const void *variant)
{
    uint8_t *data = offer_region(variant, ALL_RIGHTS);
    for (uint32_t i = 0; i < SIZES; i++) {
        assert_ok(weft_recv(conn, NULL, 0, 0));
        weft_event event = expect_on(receives, WEFT_RECV, WEFT_OK);
        assert_int_equal(event.flags, i % 2 ? WEFT_IMMEDIATE | WEFT_WRITTEN : 0);
        assert_int_equal(event.length, i % 2 ? nth_size(i) : 0);
        if (i % 2)
            assert_int_equal(event.immediate, i);
        assert_pattern(data + i % OFFSETS, nth_size(i), i);
        pattern_fill(data + i % OFFSETS, nth_size(i), ~i);
        meet();
    }
    meet();
    withdraw_region(variant, data);
}

/* ---- Atomics and flushes, at a target that makes no call ---- */

enum { COUNTER = 0, SWAPPED = 8, DONE = 16, WORDS = 24 };
#define WIDE UINT64_C(0x8070605040302010)

/* Each addition is followed by a silent write of a word of its own. */
static void add_many(void)
{
    uint64_t old[WINDOW];
    for (uint64_t posted = 0, ended = 0; ended < MANY; ended++) {
        for (; posted < MANY && posted < ended + WINDOW; posted++) {
            weft_op add = at(WEFT_FETCH_ADD, COUNTER);
            weft_op write = at(WEFT_WRITE, WORDS + posted * sizeof posted);
            add.operand = WIDE;
            write.flags = WEFT_SILENT | WEFT_COPY;
            post(add, &old[posted % WINDOW], sizeof *old, 1);
            post(write, &posted, sizeof posted, 1);
        }
        expect_on(sends, WEFT_FETCH_ADD, WEFT_OK);
        assert_int_equal(old[ended % WINDOW], ended * WIDE);
    }
}

static uint64_t swap(uint64_t compare, uint64_t operand)
{
    uint64_t old;
    weft_op op = at(WEFT_COMPARE_SWAP, SWAPPED);
    op.compare = compare;
    op.operand = operand;
    perform(op, &old, sizeof old, 2);
    return old;
}

static void flush(uint32_t flags)
{
    weft_op op = at(WEFT_FLUSH, 0);
    op.flags = flags;
    perform(op, NULL, 0, 0);
}

static void use_atomics(const void *variant)
{
    hear(&start, sizeof start);
    sleep_us(FALL_ASLEEP_US);
    assert_int_equal(swap(0, WIDE), 0);
    assert_int_equal(swap(1, 2), WIDE);
    assert_int_equal(swap(WIDE, ~WIDE), WIDE);
    add_many();
    flush(0);
    if (!is_allocated(variant))
        flush(WEFT_DURABLE);
    weft_op done = at(WEFT_ATOMIC_WRITE, DONE);
    done.operand = WIDE;
    post(done, NULL, 0, 0);
    expect_on(sends, WEFT_ATOMIC_WRITE, WEFT_OK);
    meet();
}

static void stay_passive(const void *variant)
{
    uint8_t *data = offer_region(variant, is_allocated(variant) ? ALL_RIGHTS : DURABLE_RIGHTS);
    WAIT_UNTIL(peek_word(data + DONE) == WIDE);
    assert_int_equal(peek_word(data + COUNTER), MANY * WIDE);
    assert_int_equal(peek_word(data + SWAPPED), ~WIDE);
    for (uint64_t i = 0; i < MANY; i++)
        assert_int_equal(peek_word(data + WORDS + i * sizeof i), i);
    meet();
    withdraw_region(variant, data);
}

/* ---- Violations, after a read that gives an allocated region's peer direct access ---- */

static void read_once(void)
{
    uint64_t word;
    hear(&start, sizeof start);
    perform(at(WEFT_READ, 0), &word, sizeof word, 1);
}

static void violate(weft_op op, int status)
{
    uint64_t word = WIDE;
    post(op, &word, sizeof word, 1);
    expect_on(sends, (int)op.type, status);
    expect_closed(status);
}

static void write_without_the_right(const void *variant)
{
    (void)variant;
    read_once();
    violate(at(WEFT_WRITE, 0), WEFT_E_RIGHTS);
}

static void refuse_the_write(const void *variant)
{
    void *data = offer_region(variant, WEFT_ALLOW_READ);
    expect_closed(WEFT_E_RIGHTS);
    assert_int_equal(peek_word(data), 0);
    withdraw_region(variant, data);
}

static void read_a_closed_region(const void *variant)
{
    (void)variant;
    read_once();
    meet();
    meet();
    violate(at(WEFT_READ, 0), WEFT_E_NO_REGION);
}

static void close_the_region(const void *variant)
{
    void *data = offer_region(variant, WEFT_ALLOW_READ);
    meet();
    withdraw_region(variant, data);
    meet();
    expect_closed(WEFT_E_NO_REGION);
}

const struct scenario memory_scenarios[] = {
    { "writes and reads, registered", write_and_read, check_writes, &registered },
    { "writes and reads, allocated", write_and_read, check_writes, &allocated },
    { "atomics and flushes, registered", use_atomics, stay_passive, &registered },
    { "atomics and flushes, allocated", use_atomics, stay_passive, &allocated },
    { "a forbidden write, registered", write_without_the_right, refuse_the_write, &registered },
    { "a forbidden write, allocated", write_without_the_right, refuse_the_write, &allocated },
    { "a closed region, registered", read_a_closed_region, close_the_region, &registered },
    { "a closed region, allocated", read_a_closed_region, close_the_region, &allocated },
    { 0 },
};
