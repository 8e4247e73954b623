/* SPDX-License-Identifier: BSD-3-Clause */
/* The hand-written client. */
#include "raw.h"

#include <sys/socket.h>

#define WINDOW (256 * KIB)

struct hello {
    char magic[4];
    uint16_t oldest_version, newest_version;
    uint32_t features, window;
};

bool raw_send_frame(int fd, struct raw_frame frame, const void *payload)
{
    size_t length = frame.length + (frame.flags & RAW_EXTENDED ? sizeof(struct raw_access) : 0);
    uint8_t *bytes = zeroes_new(sizeof(frame) + length);
    memcpy(bytes, &frame, sizeof(frame));
    if (payload)
        memcpy(bytes + sizeof(frame), payload, length);
    bool sent = tcp_send(fd, bytes, sizeof(frame) + length);
    free(bytes);
    return sent;
}

bool raw_send_hello(int fd, uint32_t window)
{
    struct hello hello = { { 'W', 'E', 'F', 'T' }, 1, 1, 0, window };
    return tcp_send(fd, &hello, sizeof(hello));
}

static void take(int fd, void *data, size_t length)
{
    if (length > 0)
        assert_int_equal(recv(fd, data, length, MSG_WAITALL), length);
}

struct raw_frame raw_take_frame(int fd, void *payload, size_t size)
{
    static uint8_t rest[4 * KIB];
    struct raw_frame frame;
    take(fd, &frame, sizeof(frame));
    size_t kept = size < frame.length ? size : frame.length;
    assert_in_range(frame.length - kept, 0, sizeof(rest));
    take(fd, payload, kept);
    take(fd, rest, frame.length - kept);
    return frame;
}

int raw_link(void)
{
    struct hello hello;
    int fd = tcp_dial(port_in(me.address));
    assert_true(raw_send_hello(fd, WINDOW));
    assert_true(raw_send_frame(fd, (struct raw_frame){ RAW_TRY, .length = 8 }, (char[8]){ "tcp" }));
    take(fd, &hello, sizeof(hello));
    struct raw_frame offer = raw_take_frame(fd, NULL, 0);
    assert_int_equal(offer.type, RAW_OFFER);
    assert_int_equal(offer.argument, 0);
    assert_true(raw_send_frame(fd, (struct raw_frame){ RAW_USE }, NULL));
    return fd;
}

uint32_t raw_connect(int fd)
{
    struct raw_introduction who = { .channel = 1 };
    assert_true(raw_send_frame(fd, (struct raw_frame){ RAW_CONNECT, .length = sizeof(who) }, &who));
    assert_int_equal(raw_take_frame(fd, &who, sizeof(who)).type, RAW_ACCEPT);
    return who.channel;
}

void raw_await_hang_up(int fd)
{
    static uint8_t ignored[64 * KIB];
    ssize_t got;
    do
        got = recv(fd, ignored, sizeof(ignored), 0);
    while (got > 0);
    if (got < 0 && errno != ECONNRESET)
        fail_at(HERE, "the listener did not hang up: %s", strerror(errno));
    close(fd);
}
