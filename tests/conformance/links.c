/* SPDX-License-Identifier: BSD-3-Clause */
/* The sockets of links, and how many strangers can hold. The client plays them with plain ones. */
#include "fixture.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

/* A hello, TRY tcp and USE; then a CONNECT. See docs/protocol.md. */
static const uint8_t handshake[16 + 32 + 24] = {
    'W', 'E', 'F', 'T', 1, 0, 1, 0, [14] = 4, [16] = 48, [32] = 8, [40] = 't', 'c', 'p', [48] = 50
};
static const uint8_t request[32] = { 33, [16] = 8, [24] = 1 };

static int start_link(bool with_request)
{
    static uint32_t started; /* each from an address of its own, so that ports never run short */
    struct sockaddr_in own = { .sin_family = AF_INET,
                               .sin_addr.s_addr = htonl(INADDR_LOOPBACK + ++started) };
    struct sockaddr_in name = {
        .sin_family = AF_INET,
        .sin_port = htons(port_in(me.address)),
        .sin_addr.s_addr = inet_addr(LOOPBACK),
    };
    uint8_t bytes[sizeof(handshake) + sizeof(request)];
    memcpy(mempcpy(bytes, handshake, sizeof(handshake)), request, sizeof(request));
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_return_code(bind(fd, (struct sockaddr *)&own, sizeof(own)), errno);
    assert_return_code(connect(fd, (struct sockaddr *)&name, sizeof(name)), errno);
    send(fd, bytes, with_request ? sizeof(bytes) : sizeof(handshake), MSG_NOSIGNAL);
    return fd;
}

/* Returns the socket once the listener has greeted it, or -1 if it hung up. */
static int make_link(void)
{
    char byte;
    int fd = start_link(false);
    assert_true(is_readable_within(fd, PATIENCE_US));
    if (recv(fd, &byte, 1, 0) > 0)
        return fd;
    close(fd);
    return -1;
}

static void unused_links_give_way_when_descriptors_run_out(void)
{
    enum { SPARE = 12, STRANGERS = SPARE + 6 };
    int sockets[STRANGERS] = { 0 };
    if (!me.is_client)
        limit_descriptors(count_descriptors() + SPARE);
    meet("limited");
    for (int i = 0; me.is_client && i < STRANGERS; i++)
        assert_return_code(sockets[i] = make_link(), 0);
    meet("strangers are in");
    exchange_messages(me.conn); /* the oldest link of all, but in use */
    for (int i = 0; me.is_client && i < STRANGERS; i++)
        close(sockets[i]);
    need_descriptors(1024);
}

/* Both sides call it. Each link gets a connection, and so is in use. */
static void make_used_links(int *sockets, size_t count)
{
    enum { BATCH = 256 };
    weft_queue *unread;
    assert_ok(weft_queue_open(me.context, NULL, &unread));
    for (size_t i = 0; i < count; i++) {
        weft_conn *conn;
        if (me.is_client) {
            sockets[i] = start_link(true);
        } else {
            assert_ok(weft_conn_open(unread, NULL, &conn));
            assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, conn, NULL, 0));
        }
        if (i % BATCH == 0 || i == count - 1)
            meet("accepted");
    }
}

static void past_the_cap_a_caller_is_refused_until_a_link_ends(void)
{
    size_t room = strtoul(fact_about(WEFT_FACT_LIMIT, "links").value, NULL, 10) - 1;
    if (UNDER_SANITIZER)
        skip_because("a sanitizer would commit the buffers of every link");
    need_descriptors(room + 100);
    int *sockets = (int *)(void *)scratch(room * sizeof(int));
    make_used_links(sockets, room);
    if (me.is_client)
        assert_int_equal(make_link(), -1);
    exchange_messages(me.conn);
    if (!me.is_client)
        return;
    close(sockets[0]);
    WAIT_UNTIL((sockets[0] = make_link()) >= 0);
    for (size_t i = 0; i < room; i++)
        close(sockets[i]);
}

static void a_link_within_a_host_has_the_plainest_congestion_control(void)
{
    size_t links = 0;
    for (int fd = 0; fd < 64; fd++) {
        struct sockaddr_in peer;
        char name[16] = "";
        if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }) < 0 ||
            getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){ sizeof(name) }) < 0)
            continue;
        assert_string_equal(name, "reno");
        links++;
    }
    assert_int_equal(links, 1);
}

static void a_link_works_and_rests_under_a_limit_of_one_descriptor(void)
{
    limit_descriptors(1);
    exchange_messages(me.conn);
    int64_t before = cpu_time_us();
    check_no_event(me.queue, 200 * MILLISECOND, HERE);
    assert_in_range(cpu_time_us() - before, 0, 60 * MILLISECOND);
    need_descriptors(1024);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED_TEST(unused_links_give_way_when_descriptors_run_out),
        CONNECTED_TEST(past_the_cap_a_caller_is_refused_until_a_link_ends),
        CONNECTED_TEST(a_link_within_a_host_has_the_plainest_congestion_control),
        CONNECTED_TEST(a_link_works_and_rests_under_a_limit_of_one_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
