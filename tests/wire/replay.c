/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Plays one side of a release's recording to today's library, which must play the other. It is
 * built once for each wire VERSION.
 *
 * The library may differ from the recording only where the protocol leaves it free: in its ids and
 * texts, in extra acknowledgements and reports, in how it cuts a payload into frames, and in the
 * credit that it gives in version 2.
 */
#include "header.h"
#include "recording.h"
#include "scene.h"

enum { HELLO_SIZE = 16 };

/* A frame, and the DATA frames that go with it. */
struct message {
    struct header header;
    size_t length;
    uint8_t payload[LONGEST_FRAME];
};

static struct recording recording;
static int link_fd;
static bool plays_dialler;

/* ---- Frames ---- */

/* Returns whether the message is whole. */
static bool add_frame(struct message *message, const uint8_t *frame)
{
    struct header header = header_read(frame, VERSION);
    if (!message->header.type)
        message->header = header;
    else
        assert_true(header.type == DATA && header.channel == message->header.channel);
    assert_in_range(header.length, 0, sizeof(message->payload) - message->length);
    memcpy(message->payload + message->length, frame + header.size, header.length);
    message->length += header.length;
    bool may_go_on = message->header.type == SEND || message->header.type == WRITE;
    return !may_go_on || message->length >= message->header.value;
}

/* Clears the fields that depend on how the message was split into frames. */
static struct header essence(struct header header)
{
    if (header.type == SEND) {
        header.flags &= ~(uint64_t)EXTENDED;
        header.address = header.value = header.key = 0;
    }
    return header;
}

/* ---- What the library sends ---- */

static struct {
    uint8_t frame[LONGEST_FRAME];
    bool held;               /* `frame` is yet to be compared */
    struct header latest[8]; /* for each channel, what it last acknowledged */
} live;

static void read_all(uint8_t *data, size_t length, const struct recorded *awaited)
{
    for (ssize_t got = 0; length > 0; data += got, length -= (size_t)got) {
        got = is_readable_within(link_fd, PATIENCE_US) ? read(link_fd, data, length) : -1;
        if (got <= 0)
            fail_at(recording.path, awaited->line, "the library did not send this");
    }
}

/* Whether a frame says no more than how far its sender is. */
static bool is_report(struct header header)
{
    return header.type == ACK || (header.type == RECEIPT && header.argument == 0);
}

/* Reads a frame, and keeps it for comparison unless it is a report. */
static void read_frame(const struct recorded *awaited)
{
    read_all(live.frame, SHORTEST_HEADER, awaited);
    size_t size = header_size(live.frame, VERSION);
    read_all(live.frame + SHORTEST_HEADER, size - SHORTEST_HEADER, awaited);
    struct header header = header_read(live.frame, VERSION);
    assert_in_range(header.length, 0, sizeof(live.frame) - size);
    assert_in_range(header.channel, 0, COUNT_OF(live.latest) - 1);
    read_all(live.frame + size, header.length, awaited);
    if (header.has_done)
        live.latest[header.channel] = header;
    live.held = !is_report(header);
}

static const uint8_t *next_frame(const struct recorded *awaited)
{
    while (!live.held)
        read_frame(awaited);
    live.held = false;
    return live.frame;
}

static void compare(const struct recorded *frame, const char *part, const void *recorded,
                    const void *sent, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        uint8_t wanted = ((const uint8_t *)recorded)[i], got = ((const uint8_t *)sent)[i];
        if (got != wanted)
            fail_at(recording.path, frame->line, "byte %zu of the %s is %02x, not %02x", i, part,
                    got, wanted);
    }
}

static void expect_hello(const struct recorded *hello)
{
    read_all(live.frame, HELLO_SIZE, hello);
    compare(hello, "hello", hello->bytes, live.frame, hello->fixed);
}

/* An acknowledgement may be piggybacked on any frame. */
static void expect_ack(struct recorded *ack)
{
    recorded_fill_in(ack, ack->bytes);
    struct header wanted = header_read(ack->bytes, VERSION);
    const struct header *latest = &live.latest[wanted.channel];
    while (latest->done < wanted.done && !live.held)
        read_frame(ack);
    if (latest->done != wanted.done || latest->granted != wanted.granted)
        fail_at(recording.path, ack->line, "the library acknowledged something else");
}

static void compare_headers(const struct recorded *frame, struct header wanted, struct header sent)
{
    if (!(wanted.flags & WANT_ACK))
        sent.flags &= ~(uint64_t)WANT_ACK;
    if (!wanted.has_done)
        sent.done = 0;
    else if (!sent.has_done)
        sent.done = live.latest[sent.channel].done;
#define COMPARE(field) compare(frame, #field, &wanted.field, &sent.field, sizeof(sent.field))
    COMPARE(type);
    COMPARE(flags);
    COMPARE(channel);
    COMPARE(done);
    COMPARE(granted);
    COMPARE(argument);
    COMPARE(key);
    COMPARE(address);
    COMPARE(value);
    COMPARE(compare);
#undef COMPARE
}

/* Returns the last of the recorded frames that make up the message. */
static struct recorded *expect_message(struct recorded *first)
{
    struct message sent = { 0 }, wanted = { 0 };
    const uint8_t *frame = next_frame(first);
    recorded_fill_in(first, frame);
    while (!add_frame(&sent, frame))
        frame = next_frame(first);
    struct recorded *last = first;
    while (!add_frame(&wanted, last->bytes))
        recorded_fill_in(++last, frame);

    compare_headers(first, essence(wanted.header), essence(sent.header));
    if (first->fixed != SIZE_MAX)
        wanted.length = first->fixed - wanted.header.size;
    else if (sent.length != wanted.length)
        fail_at(recording.path, first->line, "the payload has %zu bytes", sent.length);
    compare(first, "payload", wanted.payload, sent.payload, wanted.length);
    return last;
}

/* ---- The play ---- */

static void play(int (*start_library)(struct peer **child, int version))
{
    struct peer *library;
    bool greeted = false;
    recording_load(&recording, RECORDING);
    link_fd = start_library(&library, VERSION);
    for (struct recorded *frame = recording.frames; frame < recording.frames + recording.count;
         frame++) {
        if (frame->by_dialler == plays_dialler) {
            recorded_fill_in(frame, frame->bytes);
            write_all(link_fd, frame->bytes, frame->size);
        } else if (!greeted) {
            expect_hello(frame);
            greeted = true;
        } else if (is_report(header_read(frame->bytes, VERSION))) {
            expect_ack(frame);
        } else {
            frame = expect_message(frame);
        }
    }
    peer_finish(library); /* the child has checked the effects */
}

static void the_listener_serves_a_recorded_dialler(void)
{
    plays_dialler = true;
    play(scene_start_listener);
}

static void the_dialler_is_served_by_a_recorded_listener(void)
{
    play(scene_start_dialler);
}

static void the_recording_has_every_frame_type_and_flag(void)
{
    static const uint8_t types[] = { 1,  3,  4,  5,  6,  7,  8,  16, 17, 18,
                                     19, 32, 33, 34, 35, 36, 37, 48, 49, 50 };
    bool seen[256] = { false };
    unsigned flags = 0;
    recording_load(&recording, RECORDING);
    for (const struct recorded *frame = recording.frames;
         frame < recording.frames + recording.count; frame++) {
        if (memcmp(frame->bytes, "WEFT", 4) == 0)
            continue;
        struct header header = header_read(frame->bytes, VERSION);
        assert_int_equal(frame->size, header.size + header.length);
        seen[frame->bytes[0]] = true;
        flags |= frame->bytes[1];
    }
    for (size_t i = 0; i < COUNT_OF(types); i++)
        assert_true(seen[types[i]]);
    assert_true(VERSION == 1 || seen[RECEIPT]); /* REVOKE never crosses TCP */
    assert_int_equal(flags, VERSION == 1 ? 63 : 255);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(the_listener_serves_a_recorded_dialler),
        ISOLATED_TEST(the_dialler_is_served_by_a_recorded_listener),
        ISOLATED_TEST(the_recording_has_every_frame_type_and_flag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
