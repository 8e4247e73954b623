/* SPDX-License-Identifier: BSD-3-Clause */
/* The hand-written client of wire version 2. */
#include "client.h"

#include <sys/socket.h>

#include "raw.h"

enum { MIN_HEADER = 8 };

/* The caller frees the bytes. */
static uint8_t *lay_out(const struct field *fields, size_t *length)
{
    *length = 0;
    for (const struct field *field = fields; field->size; field++)
        *length += field->size;
    uint8_t *bytes = zeroes_new(*length), *at = bytes;
    for (const struct field *field = fields; field->size; field++)
        for (size_t i = 0; i < field->size; i++)
            *at++ =
                (uint8_t)(field->data ? ((const uint8_t *)field->data)[i] : field->number >> 8 * i);
    return bytes;
}

void client_say(struct client client, const struct field *fields)
{
    size_t length;
    uint8_t *bytes = lay_out(fields, &length);
    assert_true(tcp_send(client.fd, bytes, length));
    free(bytes);
}

static void take(struct client client, uint8_t *bytes, size_t length)
{
    if (length > 0)
        assert_int_equal(recv(client.fd, bytes, length, MSG_WAITALL), length);
}

static void compare(const uint8_t *got, const uint8_t *expected, size_t length, const char *file,
                    int line)
{
    for (size_t i = 0; i < length; i++)
        if (got[i] != expected[i])
            fail_at(file, line, "byte %zu is %#x, not %#x", i, got[i], expected[i]);
}

void client_hear(struct client client, const struct field *fields, const char *file, int line)
{
    static const uint8_t report[MIN_HEADER] = { RECEIPT };
    size_t length;
    uint8_t *expected = lay_out(fields, &length), *got = zeroes_new(length);
    do
        take(client, got, MIN_HEADER);
    while (memcmp(got, report, MIN_HEADER) == 0);
    compare(got, expected, MIN_HEADER, file, line); /* the rest of another frame may never come */
    take(client, got + MIN_HEADER, length - MIN_HEADER);
    compare(got, expected, length, file, line);
    free(expected);
    free(got);
}

/* The handshake's frames always have the header of version 1. */
#define HANDSHAKE(type, length) HEADER(type, 0, 0, 0), U64(0), U32(length), U32(0)

struct client client_link(uint32_t window)
{
    if (!me.listener)
        assert_ok(weft_listen(me.queue, LOOPBACK ":0", NULL, &me.listener));
    weft_listener_info info = listener_info(me.listener);
    struct client client = { .fd = tcp_dial(port_in(info.address)) };
    SAY(client, TEXT("WEFT"), U16(2), U16(2), U32(0), U32(window));
    SAY(client, HANDSHAKE(TRY, 8), TEXT("tcp\0\0\0\0\0"));
    HEAR(client, TEXT("WEFT"), U16(1), U16(2), U32(0), U32(WINDOW));
    HEAR(client, HANDSHAKE(OFFER, 0));
    SAY(client, HANDSHAKE(USE, 0));
    return client;
}

static struct client have_accepted(uint32_t window)
{
    struct client client = client_link(window);
    client.id = 1; /* the first of a link */
    client.conn = new_conn(OPTIONS(conn, .close_timeout_us = -1));
    SAY(client, HEADER(CONNECT, 0, 8, 0), U32(CLIENT_ID), U32(0));
    assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, client.conn, NULL, 0));
    expect(WEFT_CONNECTED, WEFT_OK);
    return client;
}

struct client client_connect(uint32_t window)
{
    struct client client = have_accepted(window);
    HEAR(client, HEADER(ACCEPT, 0, 8, CLIENT_ID), U32(client.id), U32(0));
    return client;
}

struct client client_connect_narrow(void)
{
    struct client client = have_accepted(WINDOW);
    HEAR(client, HEADER(ACCEPT, CREDIT, 8, CLIENT_ID), U64(NARROW_WINDOW), U64(0), U32(client.id),
         U32(0));
    return client;
}

void client_leave(struct client client)
{
    close(client.fd);
    assert_ptr_equal(expect(WEFT_CLOSED, WEFT_E_PEER_DIED).conn, client.conn);
}
