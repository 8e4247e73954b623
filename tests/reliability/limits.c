/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The stated limits on what a peer controls. Up to each the peer is served; one past it, that peer
 * is refused and the others are not.
 */
#include "raw.h"
#include "siege.h"

#include <sys/socket.h>

#define REQUEST_COST 128 /* of the window, on top of the payload */
#define SMALL_BUDGET ((struct budget){ 16 * MIB, SECOND })

/* A connect or an accept with no private data. */
struct connect_frame {
    struct raw_frame frame;
    struct raw_introduction who;
};

/* A connection from a hand-written client. */
struct intruder {
    int fd; /* on the client */
    uint32_t channel;
    weft_conn *conn; /* on the server */
};

static struct intruder admit_intruder(void)
{
    struct intruder intruder = { .fd = -1 };
    if (me.is_client) {
        intruder.fd = raw_link();
        intruder.channel = raw_connect(intruder.fd);
    } else {
        intruder.conn = new_conn(NULL);
        assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, intruder.conn, NULL, 0));
        expect(WEFT_CONNECTED, WEFT_OK);
    }
    return intruder;
}

static void expect_expulsion(struct intruder intruder, int status, const char *reason)
{
    if (!me.is_client) {
        assert_ptr_equal(expect(WEFT_CLOSED, status).conn, intruder.conn);
        weft_conn_info info = conn_info(intruder.conn);
        assert_contains(info.reason, reason);
    }
    meet("expelled");
    if (me.is_client)
        raw_await_hang_up(intruder.fd);
}

static void send_message(struct intruder intruder, size_t length)
{
    struct raw_frame frame = { WEFT_SEND, .channel = intruder.channel, .length = (uint32_t)length };
    raw_send_frame(intruder.fd, frame, NULL);
}

static void send_connect(int fd, uint32_t channel, size_t data_length)
{
    struct {
        struct raw_introduction who;
        uint8_t data[WEFT_MAX_PRIVATE_DATA + 1];
    } payload = { .who.channel = channel };
    uint32_t length = (uint32_t)(sizeof(payload.who) + data_length);
    raw_send_frame(fd, (struct raw_frame){ RAW_CONNECT, .length = length }, &payload);
}

static size_t reject_all_requests(void)
{
    size_t count = 0;
    for (weft_event event; weft_poll(me.queue, &event, 1) == 1; count++)
        assert_ok(weft_reject(check_event(event, WEFT_REQUEST, WEFT_OK, HERE).request, NULL, 0));
    return count;
}

static void the_window_in_a_hello_is_bounded(void)
{
    static const uint32_t windows[] = { 0, 16 * KIB - 1, 4 * MIB + 1, UINT32_MAX };
    siege_begin(SMALL_BUDGET);
    for (size_t i = 0; me.is_client && i < COUNT_OF(windows); i++) {
        int64_t began = now_us();
        int fd = tcp_dial(port_in(me.address));
        raw_send_hello(fd, windows[i]);
        raw_await_hang_up(fd);
        assert_in_range(now_us() - began, 0, stated_limit("handshake timeout") * SECOND / 2);
    }
    siege_end();
}

static void private_data_is_bounded(void)
{
    siege_begin(SMALL_BUDGET);
    if (me.is_client) {
        int fd = raw_link();
        send_connect(fd, 1, stated_limit("private data"));
        send_connect(fd, 2, stated_limit("private data") + 1);
        raw_await_hang_up(fd);
    }
    meet("expelled");
    assert_int_equal(reject_all_requests(), !me.is_client);
    siege_end();
}

static void the_size_of_a_frame_is_bounded(void)
{
    siege_begin(SMALL_BUDGET);
    struct intruder intruder = admit_intruder();
    if (me.is_client) {
        /* Frames for a connection that does not exist are skipped, and cost no window. */
        send_message((struct intruder){ intruder.fd, intruder.channel + 1 }, stated_limit("frame"));
        send_message(intruder, 1);
        await("waiting");
        send_message((struct intruder){ intruder.fd, intruder.channel + 1 },
                     stated_limit("frame") + 1);
    } else {
        await_waiting(intruder.conn, 1);
        tell("waiting");
    }
    expect_expulsion(intruder, WEFT_E_PROTOCOL, "too long");
    siege_end();
}

static void bytes_that_wait_for_receives_are_bounded(void)
{
    siege_begin(SMALL_BUDGET);
    const size_t count = stated_limit("window") / KIB;
    struct intruder intruder = admit_intruder();
    for (size_t i = 0; me.is_client && i < count; i++)
        send_message(intruder, KIB - REQUEST_COST);
    if (!me.is_client)
        await_waiting(intruder.conn, count);
    exchange_messages(me.conn);
    if (me.is_client)
        send_message(intruder, 0);
    expect_expulsion(intruder, WEFT_E_PROTOCOL, "window");
    siege_end();
}

/* The intruder takes no reply, and the first is more than the kernel's buffers hold. */
static void unanswered_reads_are_bounded(void)
{
    const size_t length = 256 * MIB;
    siege_begin(SMALL_BUDGET);
    weft_remote remote = share(length, WEFT_ALLOW_READ).remote;
    struct intruder intruder = admit_intruder();
    struct raw_frame read = { WEFT_READ, RAW_EXTENDED, .channel = intruder.channel };
    struct raw_access access = { remote.address, length, remote.key };
    if (me.is_client) {
        for (size_t i = stated_limit("unanswered reads"); i > 0; i--)
            raw_send_frame(intruder.fd, read, &access);
        send_message(intruder, 0);
    } else {
        assert_ok(weft_recv(intruder.conn, NULL, 0, 0));
        expect(WEFT_RECV, WEFT_OK);
    }
    exchange_messages(me.conn);
    if (me.is_client)
        raw_send_frame(intruder.fd, read, &access);
    expect_expulsion(intruder, WEFT_E_PROTOCOL, "unanswered");
    siege_end();
}

static void unanswered_connects_are_bounded(void)
{
    siege_begin(SMALL_BUDGET);
    const size_t limit = stated_limit("unanswered connects");
    if (me.is_client) {
        int fd = raw_link();
        for (uint32_t channel = 1; channel <= limit + 1; channel++)
            send_connect(fd, channel, 0);
        raw_await_hang_up(fd);
    }
    meet("expelled");
    assert_int_equal(reject_all_requests(), me.is_client ? 0 : limit);
    siege_end();
}

/* Sends requests, and tells whether the listener refused any. */
static bool is_refused_some(int fd, size_t count)
{
    for (uint32_t channel = 1; channel <= count; channel++)
        send_connect(fd, channel, WEFT_MAX_PRIVATE_DATA);
    struct raw_frame probe = { RAW_CONNECT, RAW_PROBE, .length = sizeof(struct raw_introduction) };
    raw_send_frame(fd, probe, NULL);
    int status = (int)raw_take_frame(fd, NULL, 0).argument;
    assert_true(status == WEFT_OK || status == WEFT_E_LIMIT);
    return status == WEFT_E_LIMIT;
}

/* The server's program is busy elsewhere, and the peer has many links. */
static void the_memory_of_unanswered_requests_is_bounded(void)
{
    enum { MOST_LINKS = 40 };
    siege_begin((struct budget){ 96 * MIB, 2 * SECOND });
    int fds[MOST_LINKS];
    size_t links = 0;
    const size_t flood = stated_limit("unanswered connects") - 1;
    while (me.is_client && (links == 0 || !is_refused_some(fds[links - 1], flood))) {
        assert_in_range(links, 0, MOST_LINKS - 2);
        fds[links++] = raw_link();
    }
    if (me.is_client)
        assert_false(is_refused_some(fds[links++] = raw_link(), 1)); /* a modest peer gets in */
    meet("full");
    if (!me.is_client) {
        size_t held = reject_all_requests() * WEFT_MAX_PRIVATE_DATA;
        assert_in_range(held, stated_limit("request memory") / 2, stated_limit("request memory"));
    }
    meet("rejected");
    while (links > 0)
        close(fds[--links]);
    siege_end();
}

/* Each probe earns an answer, which the intruder never reads. */
static void answers_left_unread_are_bounded(void)
{
    static struct connect_frame probes[4096];
    siege_begin((struct budget){ 96 * MIB, 4 * SECOND });
    struct intruder intruder = admit_intruder();
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        probes[i].frame = (struct raw_frame){ RAW_CONNECT, RAW_PROBE, .length = 8 };
    const size_t too_much = 4 * stated_limit("control backlog");
    for (size_t sent = 0; me.is_client && tcp_send(intruder.fd, probes, sizeof(probes));)
        assert_in_range(sent += sizeof(probes), 0, too_much);
    expect_expulsion(intruder, WEFT_E_LIMIT, "stopped reading");
    siege_end();
}

/* Weft's own dialler would stop at the limit, so this one asks by hand. */
static void open_connections(int fd, size_t count)
{
    static struct connect_frame batch[1000];
    for (size_t opened = 0, step; opened < count; opened += step) {
        step = count - opened < COUNT_OF(batch) ? count - opened : COUNT_OF(batch);
        for (size_t i = 0; i < step; i++)
            batch[i] = (struct connect_frame){ { RAW_CONNECT, .length = sizeof(batch[i].who) },
                                               { .channel = (uint32_t)(opened + i) } };
        assert_true(tcp_send(fd, batch, step * sizeof(*batch)));
        assert_int_equal(recv(fd, batch, step * sizeof(*batch), MSG_WAITALL),
                         step * sizeof(*batch));
        assert_int_equal(batch[step - 1].frame.type, RAW_ACCEPT);
    }
}

static void accept_connections(size_t count)
{
    for (size_t connected = 0; connected < count;) {
        weft_event event = next_event(me.queue);
        connected += event.type == WEFT_CONNECTED;
        if (event.type == WEFT_REQUEST)
            assert_ok(weft_accept(event.request, new_conn(NULL), NULL, 0));
    }
}

static void connections_on_a_link_are_bounded(void)
{
    if (UNDER_SANITIZER)
        skip_because("a million connections take too long under a sanitizer");
    siege_begin((struct budget){ GIB + GIB / 4, 60 * SECOND });
    const size_t limit = stated_limit("connections");
    if (me.is_client) {
        int fd = raw_link();
        open_connections(fd, limit);
        await("accepted");
        send_connect(fd, UINT32_MAX, 0);
        assert_int_equal(raw_take_frame(fd, NULL, 0).type, RAW_REJECT);
        siege_admit_newcomer();
        await("served");
        close(fd);
    } else {
        accept_connections(limit);
        tell("accepted");
        weft_request *request = expect(WEFT_REQUEST, WEFT_OK).request;
        assert_error(weft_accept(request, new_conn(NULL), NULL, 0), WEFT_E_LIMIT, "at most");
        assert_ok(weft_reject(request, NULL, 0));
        siege_admit_newcomer();
        tell("served");
        for (size_t i = 0; i < limit; i++)
            expect(WEFT_CLOSED, WEFT_E_PEER_DIED);
    }
    siege_end();
}

static void read_from_each(const weft_remote *remotes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t word = 0;
        assert_ok(weft_read(me.conn, &word, sizeof(word), remotes[i], 0, 0));
        expect(WEFT_READ, WEFT_OK);
        assert_int_equal(word, i + 1);
    }
}

static bool maps_after_reading(const weft_remote *remotes, size_t count, size_t expected)
{
    read_from_each(remotes, count);
    return count_mappings("weft-region") >= expected;
}

static void regions_past_the_mapping_limit_are_reached_through_the_pipe(void)
{
    need_descriptors(4096);
    const size_t limit = stated_limit("mapped regions");
    const size_t count = limit + 100;
    weft_remote *remotes = (weft_remote *)scratch(count * sizeof(*remotes));
    me.allocates = true;
    for (size_t i = 0; i < count; i++) {
        struct area area = { 0 };
        if (!me.is_client) {
            area = area_new(sizeof(uint64_t), WEFT_ALLOW_READ, NULL);
            *(uint64_t *)area.data = i + 1;
        }
        remotes[i] = publish(area.region).remote;
    }
    if (me.is_client) {
        WAIT_UNTIL(maps_after_reading(remotes, count, limit));
        assert_false(maps_after_reading(remotes, count, limit + 1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(the_window_in_a_hello_is_bounded),
        ISOLATED_TEST(private_data_is_bounded),
        ISOLATED_TEST(the_size_of_a_frame_is_bounded),
        ISOLATED_TEST(bytes_that_wait_for_receives_are_bounded),
        ISOLATED_TEST(unanswered_reads_are_bounded),
        ISOLATED_TEST(unanswered_connects_are_bounded),
        ISOLATED_TEST(the_memory_of_unanswered_requests_is_bounded),
        ISOLATED_TEST(answers_left_unread_are_bounded),
        ISOLATED_TEST(connections_on_a_link_are_bounded),
        CONNECTED_TEST(regions_past_the_mapping_limit_are_reached_through_the_pipe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
