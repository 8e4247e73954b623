/* SPDX-License-Identifier: BSD-3-Clause */
/* Networks that lose packets, are slow or cut, forward one port only, or have no IPv4. */
#include "relay.h"
#include "stream.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define PEER_TIMEOUT_US (3 * SECOND)

static void connect_two_hosts(int64_t peer_timeout_us)
{
    side_split(false);
    network_isolate();
    network_join(me.peer, me.is_client);
    side_open(&(weft_options){ .size = sizeof(weft_options), .peer_timeout_us = peer_timeout_us });
    side_listen(NETWORK_FAR ":0");
    me.conn = establish(NULL);
}

/* The segments that TCP has sent again in this namespace. */
static size_t count_retransmissions(void)
{
    FILE *counters = fopen("/proc/self/net/snmp", "re");
    assert_non_null(counters);
    char line[1024];
    char count[32] = "";
    while (fgets(line, sizeof(line), counters)) /* the line of names, and then that of numbers */
        sscanf(line, "Tcp: %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %31s", count);
    fclose(counters);
    return strtoull(count, NULL, 10);
}

static void packet_loss_corrupts_nothing(void)
{
    connect_two_hosts(0);
    stream_begin();
    network_lose(5);
    meet("lossy");
    size_t bytes = 0;
    while (bytes < 4 * MIB)
        bytes += stream_round(NULL);
    printf("%zu bytes arrived intact, with %zu segments sent again\n", bytes,
           count_retransmissions());
    assert_true(count_retransmissions() >= 30);
    side_finish();
}

/* Only the least time is checked, which a busy machine cannot undercut. */
static void a_long_path_delays_messages_and_corrupts_nothing(void)
{
    side_split(false);
    network_isolate();
    network_join_by_path(me.peer, me.is_client, 40, 1000);
    side_open(NULL);
    side_listen(NETWORK_FAR ":0");
    int64_t start = now_us();
    me.conn = establish(NULL);
    if (me.is_client)
        assert_true(now_us() - start >= 2 * 40 * MILLISECOND);
    stream_begin();
    stream_round(NULL);
    side_finish();
}

static int socket_option(int fd, int level, int name)
{
    int value = -1;
    getsockopt(fd, level, name, &value, &(socklen_t){ sizeof(value) });
    return value;
}

/* With 64 KiB segments, Linux 6.16 never grew the default window of a side that read headers. */
static void a_link_between_hosts_starts_with_a_wide_receive_window(void)
{
    size_t links = 0;
    connect_two_hosts(0);
    for (int fd = 0; fd < 64; fd++) {
        if (socket_option(fd, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP ||
            socket_option(fd, SOL_SOCKET, SO_ACCEPTCONN))
            continue;
        assert_in_range(socket_option(fd, SOL_SOCKET, SO_RCVBUF), 512 * KIB, INT32_MAX);
        assert_int_equal(socket_option(fd, SOL_SOCKET, SO_RCVLOWAT), 1);
        /* The kernel still tunes it. Before Linux 5.15 that cannot be asked. */
        assert_true(socket_option(fd, SOL_SOCKET, SO_BUF_LOCK) <= 0);
        links++;
    }
    assert_int_equal(links, 1);
    side_finish();
}

static void mend_after_a_second(void)
{
    sleep_us(SECOND);
    network_lose(0);
}

static void a_cut_shorter_than_the_peer_timeout_is_outlived(void)
{
    connect_two_hosts(0);
    stream_begin();
    network_lose(100);
    meet("cut");
    stream_round(mend_after_a_second);
    assert_true(count_retransmissions() > 0);
    exchange_messages(me.conn);
    side_finish();
}

/* Both sides have more to send than their kernels will take. */
static void a_cut_amid_transfers_is_reported_within_the_peer_timeout(void)
{
    connect_two_hosts(PEER_TIMEOUT_US);
    network_slow_down("10mbit");
    uint8_t *inbox = scratch(BULK);
    assert_ok(weft_recv(me.conn, inbox, BULK, 0));
    assert_ok(weft_send(me.conn, scratch_pattern(BULK, 1), BULK, 0, 0));
    WAIT_UNTIL(peek_byte(inbox + 300 * KIB));
    meet("under way");
    network_lose(100);
    meet("cut");
    int64_t cut = now_us();
    for (int i = 0; i < 2; i++) /* the send and the receive, in either order */
        assert_int_not_equal(next_event(me.queue).status, WEFT_OK);
    expect(WEFT_CLOSED, WEFT_E_PEER_SILENT);
    int64_t delay = now_us() - cut;
    printf("reported after %.1f s\n", (double)delay / SECOND);
    /* The margin is for a busy machine, and well short of the default of 10 s. */
    assert_in_range(delay, 0, PEER_TIMEOUT_US + 2 * SECOND);
    side_finish();
}

/* ---- A relay ---- */

/* How the relay forwards bytes to the server. The way back has no pauses. */
static struct pace {
    size_t piece;
    int64_t pause_us; /* before each piece */
} relay_pace;

enum { MAX_PIECE = 1000 }; /* so that frames arrive in pieces */

static void pause_towards_server(enum relay_side from, uint8_t *bytes, size_t length)
{
    (void)bytes, (void)length;
    if (from == RELAY_DIALLER && relay_pace.pause_us)
        sleep_us(relay_pace.pause_us);
}

/* Forwards one caller, to the address that the server sends over the side channel. */
static void forward_to_server(struct peer *server, void *listening)
{
    char address[WEFT_ADDRESS_SIZE];
    peer_receive(server, address, sizeof(address));
    struct relay *relay = relay_open(*(int *)listening, port_in(address), pause_towards_server);
    relay_run(relay, relay_pace.piece, MAX_PIECE);
    relay_close(relay);
}

/* The server's namespace has no route out. Only the relay has a socket in both namespaces. */
static void open_pair_with_relay(size_t piece, int64_t pause_us)
{
    char public_address[WEFT_ADDRESS_SIZE];
    relay_pace = (struct pace){ piece, pause_us };
    network_isolate();
    mounts_isolate();
    mount_own_tmp();
    setenv("WEFT_SHM_DIR", "/tmp", 1);
    int listening = bind_own_port(public_address);
    /* The relay's buffer, which takes at once all that a test sends. */
    assert_return_code(setsockopt(listening, SOL_SOCKET, SO_RCVBUF, &(int){ MIB }, sizeof(int)),
                       errno);
    assert_return_code(listen(listening, 1), errno);
    side_split(false);
    if (!me.is_client)
        network_isolate();
    struct peer *forwarder = me.is_client ? NULL : peer_start(forward_to_server, &listening);
    close(listening);
    side_open(NULL);
    side_listen(any_port());
    if (forwarder)
        peer_send(forwarder, me.address, sizeof(me.address));
    memcpy(me.address, public_address, sizeof(me.address));
}

static void everything_works_through_a_relay_of_one_port(void)
{
    open_pair_with_relay(MAX_PIECE, 0);
    work_out();
    side_finish();
}

static void a_flag_lands_whole_though_it_arrives_byte_by_byte(void)
{
    enum { LENGTH = WEFT_HEAD_SIZE + 30 }; /* a head is taken in one piece */
    open_pair_with_relay(1, 100);
    me.conn = establish(NULL);
    struct area area = share(KIB, ALLOW_ALL);
    for (size_t width = 2; width <= 8; width *= 2) {
        spin_on_flag(&area, (struct flagged){ WEFT_WRITE, LENGTH, width });
        spin_on_flag(&area, (struct flagged){ WEFT_SEND, LENGTH, width });
        spin_on_flag(&area, (struct flagged){ WEFT_SEND, LENGTH, width, .receive_cut = width });
    }
    side_finish();
}

/* ---- Closing over a slow path ---- */

enum { RECORDS = 6, RECORD = 25000 }; /* within a window, so each send succeeds at once */

/* The path takes half as long again as weft_close() waits for a link on which nothing moves. */
#define PAUSE_PER_PIECE_US (SECOND * 3 / 2 / (RECORDS * RECORD / MAX_PIECE))

enum { FREES_FIRST = 1, REPLIES = 2 };

static void send_and_close(unsigned manner)
{
    for (size_t i = 0; i < RECORDS; i++) {
        if (me.is_client)
            assert_ok(weft_send(me.conn, scratch_pattern(RECORD, i), RECORD, i, 0));
        else
            assert_ok(weft_recv(me.conn, scratch(RECORD), RECORD, i));
    }
    for (size_t i = 0; i < RECORDS; i++) {
        weft_event event = expect_op(me.is_client ? WEFT_SEND : WEFT_RECV, i, WEFT_OK);
        assert_pattern(event.data, RECORD, i);
        if (!me.is_client && manner & REPLIES && i + 1 < RECORDS)
            assert_ok(weft_send(me.conn, "thanks", 6, 0, WEFT_SILENT));
    }
    if (me.is_client && !manner)
        assert_ok(weft_disconnect(me.conn));
    if (!me.is_client && manner & REPLIES) /* the status depends on when the last reply left */
        assert_int_equal(next_event(me.queue).type, WEFT_CLOSED);
    else if (!me.is_client || !manner)
        expect(WEFT_CLOSED, WEFT_OK);
    else if (manner & FREES_FIRST)
        assert_ok(weft_conn_close(me.conn));
    side_close();
    side_finish();
}

static void close_behind_a_slow_relay(unsigned manner)
{
    open_pair_with_relay(MAX_PIECE, PAUSE_PER_PIECE_US);
    me.conn = establish(NULL);
    send_and_close(manner);
}

static void a_disconnect_waits_for_a_relay_to_drain(void)
{
    close_behind_a_slow_relay(0);
}

static void closing_a_context_waits_for_a_relay_to_drain(void)
{
    close_behind_a_slow_relay(FREES_FIRST);
}

static void replies_do_not_make_a_relay_drop_what_it_holds(void)
{
    close_behind_a_slow_relay(FREES_FIRST | REPLIES);
}

static void closing_a_context_waits_for_a_slow_link(void)
{
    connect_two_hosts(0);
    network_slow_down("700kbit");
    meet("slow");
    send_and_close(REPLIES);
}

/* Each answer to a probe comes later than the next check, so a probe is always under way. */
static void a_stalled_disconnect_aborts_over_a_long_round_trip(void)
{
    open_pair_with_relay(MAX_PIECE, 30 * MILLISECOND);
    me.conn = establish(OPTIONS(conn, .close_timeout_us = 80 * MILLISECOND));
    if (me.is_client) {
        assert_ok(weft_send(me.conn, "x", 1, 0, WEFT_SILENT));
        assert_ok(weft_disconnect(me.conn));
    }
    expect(WEFT_CLOSED, WEFT_E_ABORTED);
    side_finish();
}

/* ---- IPv6 alone ---- */

static void open_pair_without_ipv4(void)
{
    network_isolate();
    assert_true(RUN("ip", "-4", "address", "flush", "dev", "lo"));
    if (socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0) < 0)
        skip_because("this kernel has no IPv6");
    deny_call_with(SYS_socket, AF_INET, EAFNOSUPPORT);
    side_split(false);
    side_open(NULL);
    assert_string_not_equal(fact_about(WEFT_FACT_TRANSPORT, "tcp").value, "unavailable");
}

static void everything_works_with_ipv6_only(void)
{
    open_pair_without_ipv4();
    side_listen("[::1]:0");
    work_out();
    side_finish();
}

static void every_interface_is_served_with_ipv6_only(void)
{
    char port[WEFT_ADDRESS_SIZE];
    open_pair_without_ipv4();
    side_listen(":0");
    snprintf(port, sizeof(port), "%s", strrchr(me.address, ':'));
    snprintf(me.address, sizeof(me.address), "[::1]%.6s", port);
    exchange_messages(establish(NULL));
    side_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(everything_works_through_a_relay_of_one_port),
        ISOLATED_TEST(everything_works_with_ipv6_only),
        ISOLATED_TEST(every_interface_is_served_with_ipv6_only),
    };
    const struct CMUnitTest between_hosts[] = {
        ISOLATED_TEST(packet_loss_corrupts_nothing),
        ISOLATED_TEST(a_long_path_delays_messages_and_corrupts_nothing),
        ISOLATED_TEST(a_link_between_hosts_starts_with_a_wide_receive_window),
        ISOLATED_TEST(a_cut_shorter_than_the_peer_timeout_is_outlived),
        ISOLATED_TEST(a_cut_amid_transfers_is_reported_within_the_peer_timeout),
        ISOLATED_TEST(a_flag_lands_whole_though_it_arrives_byte_by_byte),
        ISOLATED_TEST(a_disconnect_waits_for_a_relay_to_drain),
        ISOLATED_TEST(closing_a_context_waits_for_a_relay_to_drain),
        ISOLATED_TEST(replies_do_not_make_a_relay_drop_what_it_holds),
        ISOLATED_TEST(closing_a_context_waits_for_a_slow_link),
        ISOLATED_TEST(a_stalled_disconnect_aborts_over_a_long_round_trip),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (!transport_is("shm"))
        failures += cmocka_run_group_tests(between_hosts, NULL, NULL);
    return failures;
}
