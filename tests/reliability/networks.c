/* SPDX-License-Identifier: BSD-3-Clause */
/* Networks that lose packets, are cut, forward one port only, or have no IPv4. */
#include "raw.h"
#include "stream.h"

#include <netinet/in.h>
#include <pthread.h>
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

struct hop {
    int from, to;
};

static void *pass_bytes_on(void *arg)
{
    const struct hop *hop = arg;
    uint8_t bytes[1000]; /* so that frames arrive in pieces */
    ssize_t length;
    while ((length = recv(hop->from, bytes, sizeof(bytes), 0)) > 0 &&
           raw_send(hop->to, bytes, (size_t)length))
        continue;
    shutdown(hop->to, SHUT_WR);
    return NULL;
}

/* Forwards one caller only, to the address that it is told. */
static void relay(struct peer *server, void *door)
{
    char address[WEFT_ADDRESS_SIZE];
    pthread_t thread;
    peer_receive(server, address, sizeof(address));
    assert_true(is_readable_within(*(int *)door, PATIENCE_US));
    int outer = accept4(*(int *)door, NULL, NULL, SOCK_CLOEXEC);
    int inner = raw_dial(address);
    assert_int_equal(pthread_create(&thread, NULL, pass_bytes_on, &(struct hop){ outer, inner }),
                     0);
    pass_bytes_on(&(struct hop){ inner, outer });
    pthread_join(thread, NULL);
}

/* The server's namespace has no route out. Only the relay has a foot in each. */
static void everything_works_through_a_relay_of_one_port(void)
{
    char public_address[WEFT_ADDRESS_SIZE];
    network_isolate();
    mounts_isolate();
    mount_own_tmp();
    setenv("WEFT_SHM_DIR", "/tmp", 1);
    int door = bind_own_port(public_address);
    assert_return_code(listen(door, 1), errno);
    side_split(false);
    if (!me.is_client)
        network_isolate();
    struct peer *forwarder = me.is_client ? NULL : peer_start(relay, &door);
    close(door);
    side_open(NULL);
    side_listen(any_port());
    if (forwarder)
        peer_send(forwarder, me.address, sizeof(me.address));
    memcpy(me.address, public_address, sizeof(me.address));
    work_out();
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
        ISOLATED_TEST(a_cut_shorter_than_the_peer_timeout_is_outlived),
        ISOLATED_TEST(a_cut_amid_transfers_is_reported_within_the_peer_timeout),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (strcmp(transport(), "shm") != 0)
        failures += cmocka_run_group_tests(between_hosts, NULL, NULL);
    return failures;
}
