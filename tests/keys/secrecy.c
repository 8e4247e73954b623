/* SPDX-License-Identifier: BSD-3-Clause */
/* What a relay between two sides with a key can see and do. This process is all three. */
#include "keys.h"
#include "relay.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>

#define SECRET "attack at dawn!"

enum { TAPE_SIZE = 8 * MIB, NOWHERE = -1 };

/* All that has passed the relay, in both directions. */
static struct {
    uint8_t *bytes;
    size_t length;
    ssize_t spoil_at; /* the offset of a byte in which the relay flips a bit */
} tape = { .spoil_at = NOWHERE };

static struct relay *relay;
static weft_context *client;
static weft_queue *client_queue;
static weft_conn *dialled;

static void record_and_spoil(enum relay_side from, uint8_t *bytes, size_t length)
{
    (void)from;
    assert_in_range(length, 0, TAPE_SIZE - tape.length);
    if (tape.spoil_at != NOWHERE && (size_t)tape.spoil_at < tape.length + length) {
        bytes[(size_t)tape.spoil_at - tape.length] ^= 1;
        tape.spoil_at = NOWHERE;
    }
    memcpy(tape.bytes + tape.length, bytes, length);
    tape.length += length;
}

static weft_event pump_until_event(weft_queue *queue, int type, int status)
{
    weft_event event;
    WAIT_UNTIL((relay_pass_both(relay), weft_poll(queue, &event, 1) == 1));
    return check_event(event, type, status, HERE);
}

static void connect_through_relay(const char *key_file)
{
    char address[WEFT_ADDRESS_SIZE];
    enter_scratch_directory();
    assert_ok(weft_keygen("key"));
    side_open(WITH_KEY(key_file));
    side_listen(any_port());
    tape.bytes = scratch(TAPE_SIZE);
    relay = relay_open(listen_on_own_port(address), port_in(me.address), record_and_spoil);
    assert_ok(weft_open(WITH_KEY(key_file), &client, &client_queue));
    assert_ok(weft_conn_open(client_queue, NULL, &dialled));
    assert_ok(weft_connect(
        dialled, address,
        OPTIONS(connect, .data = SECRET, .length = sizeof(SECRET), .timeout_us = PATIENCE_US)));
    weft_event request = pump_until_event(me.queue, WEFT_REQUEST, WEFT_OK);
    me.conn = new_conn(NULL);
    assert_ok(weft_accept(request.request, me.conn, SECRET, sizeof(SECRET)));
    expect(WEFT_CONNECTED, WEFT_OK);
    pump_until_event(client_queue, WEFT_CONNECTED, WEFT_OK);
}

static void finish(void)
{
    assert_ok(weft_conn_close(dialled));
    assert_ok(weft_conn_close(me.conn));
    relay_close(relay);
    assert_ok(weft_close(client));
    side_finish();
}

/* Sends, writes and reads it, in a short and a long form. Returns how often the relay saw it. */
static size_t sightings_of_the_secret(const char *key_file)
{
    static char secrets[16 * KIB][sizeof(SECRET)];
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        memcpy(secrets[i], SECRET, sizeof(SECRET));
    connect_through_relay(key_file);
    struct area area = area_new(sizeof(secrets), ALLOW_ALL, NULL);
    for (size_t length = sizeof(SECRET); length <= sizeof(secrets); length *= COUNT_OF(secrets)) {
        uint8_t *received = scratch(length);
        uint8_t *read_back = scratch(length);
        assert_ok(weft_recv(me.conn, received, length, 0));
        assert_ok(weft_send(dialled, secrets, length, 0, WEFT_SILENT));
        assert_ok(weft_write(dialled, secrets, length, area.remote, 0, WEFT_SILENT));
        assert_ok(weft_read(dialled, read_back, length, area.remote, 0, 0));
        pump_until_event(client_queue, WEFT_READ, WEFT_OK);
        expect(WEFT_RECV, WEFT_OK);
        assert_memory_equal(received, secrets, length);
        assert_memory_equal(read_back, secrets, length);
    }
    assert_true(tape.length > 3 * sizeof(secrets));
    size_t sightings = 0;
    for (size_t at = 0; at + sizeof(SECRET) <= tape.length; at++)
        sightings += memcmp(tape.bytes + at, SECRET, sizeof(SECRET)) == 0;
    return sightings;
}

static void a_relay_sees_no_payload_private_data_or_greeting(void)
{
    assert_int_equal(sightings_of_the_secret("key"), 0);
    assert_null(memmem(tape.bytes, tape.length, "WEFT\1\0", 6));
    finish();
}

static void without_a_key_it_sees_them_all(void)
{
    assert_true(sightings_of_the_secret(NULL) > 48 * KIB - 16);
    assert_memory_equal(tape.bytes, "WEFT\1\0", 6);
    finish();
}

static void a_changed_bit_ends_the_link_and_delivers_nothing(void)
{
    connect_through_relay("key");
    uint8_t *received = scratch(KIB);
    assert_ok(weft_recv(me.conn, received, KIB, 0));
    tape.spoil_at = (ssize_t)(tape.length + KIB / 2);
    assert_ok(weft_send(dialled, scratch_pattern(KIB, 1), KIB, 0, WEFT_SILENT));
    pump_until_event(me.queue, WEFT_CLOSED, WEFT_E_PROTOCOL);
    assert_contains(conn_info(me.conn).reason, "altered");
    assert_filled(received, KIB, 0);
    finish();
}

/* The socket on which the server's context has accepted the relay. */
static int servers_socket(void)
{
    struct sockaddr_in relays, peer;
    assert_ok(getsockname(relay_socket(relay, RELAY_LISTENER), (struct sockaddr *)&relays,
                          &(socklen_t){ sizeof(relays) }));
    int fd = 0;
    while (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }) < 0 ||
           memcmp(&peer, &relays, sizeof(peer)) != 0)
        assert_in_range(++fd, 0, KIB);
    return fd;
}

/* Where the kernel encrypts, an alert does not take the way of other output. */
static void an_alert_that_cannot_be_sent_raises_no_signal(void)
{
    signal(SIGPIPE, SIG_DFL);
    connect_through_relay("key");
    tape.spoil_at = (ssize_t)(tape.length + KIB / 2);
    assert_ok(weft_send(dialled, scratch(KIB), KIB, 0, WEFT_SILENT));
    assert_ok(shutdown(servers_socket(), SHUT_WR));
    /* One direction only, so that the client does not see the shutdown and close first. */
    weft_event event;
    WAIT_UNTIL(
        (relay_pass(relay, RELAY_DIALLER, RELAY_MAX_PIECE), weft_poll(me.queue, &event, 1) == 1));
    check_event(event, WEFT_CLOSED, WEFT_E_PROTOCOL, HERE);
    finish();
}

/* Each round trip is one record each way, and a traffic key serves 8192. */
static void traffic_outlasts_a_change_of_traffic_keys(void)
{
    enum { ROUND_TRIPS = 8500 };
    weft_event event;
    connect_through_relay("key");
    struct area area = area_new(sizeof(uint64_t), ALLOW_ALL, NULL);
    for (uint64_t i = 0, old = 0; i < ROUND_TRIPS; i++) {
        POST(dialled, WEFT_FETCH_ADD, BUFFER(&old, sizeof(old)), .remote = area.remote,
             .operand = 1);
        WAIT_UNTIL((relay_pass_both(relay), weft_poll(me.queue, NULL, 0), relay_pass_both(relay),
                    weft_poll(client_queue, &event, 1) == 1));
        assert_ok(event.status);
        assert_int_equal(old, i);
        tape.length = 0;
    }
    finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_relay_sees_no_payload_private_data_or_greeting),
        ISOLATED_TEST(without_a_key_it_sees_them_all),
        ISOLATED_TEST(a_changed_bit_ends_the_link_and_delivers_nothing),
        ISOLATED_TEST(an_alert_that_cannot_be_sent_raises_no_signal),
        ISOLATED_TEST(traffic_outlasts_a_change_of_traffic_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
