/* SPDX-License-Identifier: BSD-3-Clause */
/* Scenarios of messages. Both sides know each message from its number. */
#include "side.h"

#include <stdlib.h>

enum { WINDOW = 200, ROUND_TRIPS = 3000, SPARE = 3 };

struct stream {
    size_t count;
    size_t (*size)(size_t index);
    uint32_t flags; /* of every message; if 0, they vary */
    bool is_plain;  /* one buffer and no flag, as in the engine's quickest routes */
    bool is_late;   /* each receive is posted only once its message waits */
};

static size_t mostly_small(size_t index)
{
    return scramble(index) % (index % 50 ? 130 : 20000);
}

static size_t one_word(size_t index)
{
    (void)index;
    return sizeof(uint64_t);
}

static uint32_t flags_of(const struct stream *stream, size_t index)
{
    if (stream->flags || stream->is_plain)
        return stream->flags;
    return (uint32_t)scramble(index) & (WEFT_IMMEDIATE | WEFT_DELIVERED | WEFT_COPY | WEFT_FENCE);
}

static void post(const struct stream *stream, weft_op op, void *data, size_t length)
{
    static const uint32_t counts[] = { 1, 1, 1, 1, 2, 3, 17, WEFT_MAX_BUFFERS };
    weft_buffer buffers[WEFT_MAX_BUFFERS];
    op.buffers = buffers;
    op.count = stream->is_plain ? 1 : counts[scramble(op.id << 8 | op.type) % COUNT_OF(counts)];
    cut(data, length, buffers, op.count);
    assert_status(weft_post(conn, &op, 1), 1);
}

static void post_send(const struct stream *stream, size_t index, void **data)
{
    weft_op op = { WEFT_SEND, flags_of(stream, index), index };
    op.immediate = op.flags & WEFT_IMMEDIATE ? ~(uint32_t)index : 0;
    *data = pattern_new(stream->size(index), index);
    post(stream, op, *data, stream->size(index));
}

static void end_send(size_t index, void *data)
{
    assert_int_equal(expect_on(sends, WEFT_SEND, WEFT_OK).id, index);
    free(data);
}

static void post_receive(const struct stream *stream, size_t index, void **data)
{
    size_t room = stream->size(index) + SPARE;
    *data = zeroes_new(room);
    post(stream, (weft_op){ WEFT_RECV, 0, index }, *data, room);
}

static void end_receive(const struct stream *stream, size_t index, uint8_t *data)
{
    weft_event event = expect_on(receives, WEFT_RECV, WEFT_OK);
    assert_int_equal(event.id, index);
    assert_int_equal(event.length, stream->size(index));
    assert_int_equal(event.flags, flags_of(stream, index) & WEFT_IMMEDIATE);
    if (event.flags)
        assert_int_equal(event.immediate, ~(uint32_t)index);
    assert_pattern(data, event.length, index);
    assert_filled(data + event.length, SPARE, 0);
    free(data);
}

/* ---- Streams ---- */

static void send_stream(const void *variant)
{
    const struct stream *stream = variant;
    void *data[WINDOW];
    meet();
    for (size_t posted = 0, ended = 0; ended < stream->count; ended++) {
        for (; posted < stream->count && posted < ended + WINDOW; posted++)
            post_send(stream, posted, &data[posted % WINDOW]);
        end_send(ended, data[ended % WINDOW]);
    }
}

static void receive_stream(const void *variant)
{
    const struct stream *stream = variant;
    size_t window = stream->is_late ? 1 : WINDOW;
    void *data[WINDOW];
    if (stream->is_late)
        meet();
    for (size_t posted = 0, ended = 0; ended < stream->count; ended++) {
        if (stream->is_late)
            await_waiting();
        for (; posted < stream->count && posted < ended + window; posted++)
            post_receive(stream, posted, &data[posted % window]);
        if (!stream->is_late && ended == 0)
            meet();
        end_receive(stream, ended, data[ended % window]);
    }
}

/* ---- One message at a time ---- */

static const struct stream lone = { .size = mostly_small };

static void send_one(size_t index)
{
    void *data;
    post_send(&lone, index, &data);
    end_send(index, data);
}

static void receive_one(size_t index)
{
    void *data;
    post_receive(&lone, index, &data);
    end_receive(&lone, index, data);
}

static void ping(const void *variant)
{
    (void)variant;
    for (size_t i = 0; i < ROUND_TRIPS; i++) {
        send_one(2 * i);
        receive_one(2 * i + 1);
    }
}

static void pong(const void *variant)
{
    (void)variant;
    for (size_t i = 0; i < ROUND_TRIPS; i++) {
        receive_one(2 * i);
        send_one(2 * i + 1);
    }
}

/* Each message is answered, so that no later one can make up for a lost wake-up. */
enum { WAKE_UPS = 6 };

static void wake(const void *variant)
{
    (void)variant;
    for (size_t i = 0; i < WAKE_UPS; i++) {
        sleep_us(FALL_ASLEEP_US);
        send_one(i);
        receive_one(i);
    }
}

/* In weft_wait() and in an event loop, by turns. */
static void sleep_between_messages(const void *variant)
{
    (void)variant;
    int fd = weft_queue_fd(receives);
    for (size_t i = 0; i < WAKE_UPS; i++) {
        void *data;
        post_receive(&lone, i, &data);
        if (i % 2) {
            assert_ok(weft_queue_arm(receives));
            assert_true(is_readable_within(fd, PATIENCE_US));
        }
        end_receive(&lone, i, data);
        send_one(i);
    }
}

#define STREAM(name, ...)                                                                          \
    {                                                                                              \
        name, send_stream, receive_stream, &(const struct stream){ __VA_ARGS__ },                  \
    }

const struct scenario message_scenarios[] = {
    STREAM("every size", SIZES, nth_size, .is_plain = true),
    STREAM("every size, with flags and lists", SIZES, nth_size),
    STREAM("every size, before its receive", SIZES, nth_size, .is_plain = true, .is_late = true),
    STREAM("every size, with flags and lists, before its receive", SIZES, nth_size,
           .is_late = true),
    STREAM("many equal messages", MANY, one_word, .is_plain = true),
    STREAM("many mixed messages", MANY, mostly_small),
    STREAM("many acknowledged messages", MANY, one_word, WEFT_DELIVERED, .is_plain = true),
    STREAM("many messages before their receives", MANY / 10, mostly_small, .is_late = true),
    { "ping-pong", ping, pong },
    { "a sleeping receiver", wake, sleep_between_messages },
    { 0 },
};
