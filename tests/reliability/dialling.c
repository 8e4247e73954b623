/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Dialling past mute ports, silent addresses, names that move and dead name servers. Each test has
 * a network, a hosts file and a name server's address of its own.
 */
#include "fixture.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/socket.h>

#define PORT 7000
#define AT(host) host ":7000"
#define OLD "127.0.0.2"
#define NEW "127.0.0.3"
#define NAME_LIFETIME_US SECOND
#define BRIEF_US (50 * MILLISECOND)

/* ---- The scene ---- */

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void cover_file(const char *path, const char *text)
{
    write_file("/tmp/cover", text);
    if (mount("/tmp/cover", path, NULL, MS_BIND, NULL) < 0)
        skip_because("the resolver's files cannot be covered");
    assert_return_code(unlink("/tmp/cover"), errno);
}

static void set_hosts(const char *lines)
{
    write_file("/etc/hosts", lines);
}

/* A query that gets no answer outlasts the test. */
static void isolate(const char *hosts)
{
    network_isolate();
    mounts_isolate();
    mount_own_tmp();
    cover_file("/etc/hosts", hosts);
    cover_file("/etc/host.conf", "multi on\n");
    cover_file("/etc/nsswitch.conf", "hosts: files dns\n");
    cover_file("/etc/resolv.conf", "nameserver " LOOPBACK "\noptions timeout:30 attempts:5\n");
    mount_tmpfs("/run", NULL); /* hides the socket of nscd */
}

static int bind_socket(int type, const char *host, uint16_t port)
{
    struct sockaddr_in name = { .sin_family = AF_INET,
                                .sin_port = htons(port),
                                .sin_addr.s_addr = inet_addr(host) };
    int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    assert_return_code(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)), errno);
    assert_return_code(bind(fd, (struct sockaddr *)&name, sizeof(name)), errno);
    return fd;
}

static int open_mute_port(const char *host)
{
    int fd = bind_socket(SOCK_STREAM, host, PORT);
    assert_return_code(listen(fd, SOMAXCONN), errno);
    return fd;
}

static int open_mute_name_server(void)
{
    return bind_socket(SOCK_DGRAM, LOOPBACK, 53);
}

/* Gives this host NETWORK_NEAR. What it sends to fd00::/64 vanishes, and IPv6 is tried first. */
static void lay_cable_to_nowhere(void)
{
    if (!RUN("ip", "link", "add", "cable", "type", "veth", "peer", "name", "nowhere") ||
        !RUN("ip", "address", "add", "fd00::1/64", "dev", "cable", "nodad"))
        skip_because("this kernel has no veth devices, or no IPv6");
    assert_true(RUN("ip", "address", "add", (NETWORK_NEAR "/24"), "dev", "cable"));
    assert_true(RUN("ip", "link", "set", "nowhere", "up"));
    assert_true(RUN("ip", "link", "set", "cable", "up", "arp", "off"));
}

static void accept_all(const weft_event *event, void *queue)
{
    weft_conn *conn;
    if (event->type != WEFT_REQUEST)
        return;
    assert_ok(weft_conn_open(*(weft_queue **)queue, NULL, &conn));
    assert_ok(weft_accept(event->request, conn, NULL, 0));
}

static void serve(struct peer *test, void *arg)
{
    static weft_queue *queue;
    char address[WEFT_ADDRESS_SIZE];
    (void)arg;
    side_open(NULL);
    assert_ok(
        weft_queue_open(me.context, OPTIONS(queue, .handler = accept_all, .user = &queue), &queue));
    peer_tell(test, "open");
    for (peer_receive(test, address, sizeof(address)); address[0];
         peer_receive(test, address, sizeof(address))) {
        assert_ok(weft_listen(queue, address, NULL, &me.listener));
        peer_tell(test, "listening");
    }
    side_close();
}

static struct peer *server;

/* Starts a server that accepts everyone but does not listen yet, and opens this side. */
static void begin(void)
{
    server = peer_start(serve, NULL);
    peer_await(server, "open");
    side_open(NULL);
    expect_quiet(); /* the first sleep opens a descriptor, which would upset the counts */
}

static void listen_at(const char *address)
{
    char text[WEFT_ADDRESS_SIZE] = "";
    snprintf(text, sizeof(text), "%s", address);
    peer_send(server, text, sizeof(text));
    peer_await(server, "listening");
}

static void close_both(void)
{
    side_close();
    peer_send(server, (char[WEFT_ADDRESS_SIZE]){ 0 }, WEFT_ADDRESS_SIZE);
    peer_finish(server);
}

static void finish(void)
{
    close_both();
    side_finish();
}

static weft_conn *dial(const char *address, int64_t timeout_us)
{
    weft_conn *conn = new_conn(NULL);
    assert_ok(weft_connect(conn, address, OPTIONS(connect, .timeout_us = timeout_us)));
    return conn;
}

static weft_conn *expect_connection(const char *peer)
{
    weft_conn *conn = expect(WEFT_CONNECTED, WEFT_OK).conn;
    weft_conn_info info = conn_info(conn);
    assert_string_equal(info.peer, peer);
    assert_string_equal(info.transport, transport());
    return conn;
}

static weft_conn *reach(const char *address, const char *peer)
{
    dial(address, PATIENCE_US);
    return expect_connection(peer);
}

static weft_conn_info expect_failure(int status, const char *advice)
{
    weft_conn_info info = conn_info(expect(WEFT_CLOSED, status).conn);
    assert_contains(info.reason, advice);
    return info;
}

static void assert_same_link(weft_conn *a, weft_conn *b)
{
    weft_conn_info first = conn_info(a);
    weft_conn_info second = conn_info(b);
    assert_string_equal(first.local, second.local);
}

/* ---- Handshakes that get no answer ---- */

/* Keeps the port's first caller waiting for ever, and lets a real listener have the port. */
static int replace_mute_port(int port)
{
    int stuck = tcp_accept(port);
    close(port);
    listen_at(AT(OLD));
    return stuck;
}

static void expect_hang_up(int fd)
{
    char bytes[4096];
    do
        assert_true(is_readable_within(fd, PATIENCE_US));
    while (recv(fd, bytes, sizeof(bytes), 0) > 0);
    close(fd);
}

static bool is_refused_briefly(void)
{
    dial(AT(OLD), BRIEF_US);
    return next_event(me.queue).status == WEFT_E_REFUSED;
}

static void a_retry_does_not_wait_behind_a_mute_handshake(void)
{
    isolate("");
    begin();
    int port = open_mute_port(OLD);
    dial(AT(OLD), SECOND / 2);
    expect_failure(WEFT_E_TIMEOUT, "no handshake came");
    int stuck = tcp_accept(port);
    close(port);
    WAIT_UNTIL(is_refused_briefly());
    listen_at(AT(OLD));
    reach(AT(OLD), AT(OLD));
    expect_hang_up(stuck);
    finish();
}

static void waiting_connects_get_past_a_mute_handshake(void)
{
    isolate("");
    begin();
    int port = open_mute_port(OLD);
    weft_conn *first = dial(AT(OLD), -1);
    weft_conn *second = dial(AT(OLD), PATIENCE_US);
    assert_ok(weft_send(first, "early", 5, 1, 0));
    int stuck = replace_mute_port(port);
    for (int events = 0; events < 3; events++) /* two connections, and the send */
        assert_ok(next_event(me.queue).status);
    assert_same_link(first, second);
    expect_hang_up(stuck);
    assert_ok(weft_conn_close(first));
    finish();
}

static void retries_at_a_mute_port_do_not_pile_up_sockets(void)
{
    isolate("");
    begin();
    int port = open_mute_port(OLD);
    size_t before = count_descriptors();
    for (int i = 0; i < 50; i++) {
        dial(AT(OLD), MILLISECOND);
        expect(WEFT_CLOSED, WEFT_E_TIMEOUT);
    }
    assert_in_range(count_descriptors(), before, before + 2);
    close(port);
    finish();
}

static void a_stopped_listener_is_waited_for(void)
{
    isolate("");
    begin();
    listen_at(AT(OLD));
    peer_stop(server);
    size_t before = count_descriptors();
    dial(AT(OLD), PATIENCE_US);
    WAIT_UNTIL(count_descriptors() >= before + 2); /* a spare link */
    peer_resume(server);
    expect_connection(AT(OLD));
    WAIT_UNTIL(count_descriptors() == before + 1);
    finish();
}

/* ---- Several addresses ---- */

static void a_mute_first_address_is_passed_over(void)
{
    isolate(OLD " node\n" NEW " node\n");
    begin();
    int port = open_mute_port(OLD);
    listen_at(AT(NEW));
    reach(AT("node"), AT(NEW));
    assert_true(is_readable_within(port, 0)); /* it was tried */
    close(port);
    finish();
}

/* There are more of them than a dialler keeps. */
static void silent_addresses_of_one_family_do_not_hide_the_other(void)
{
    char hosts[512] = "";
    for (int i = 10; i < 22; i++)
        snprintf(hosts + strlen(hosts), sizeof(hosts) - strlen(hosts), "fd00::%d node\n", i);
    snprintf(hosts + strlen(hosts), sizeof(hosts) - strlen(hosts), NETWORK_NEAR " node\n");
    isolate(hosts);
    lay_cable_to_nowhere();
    begin();
    listen_at(AT(NETWORK_NEAR));
    dial(AT("[fd00::10]"), BRIEF_US);
    expect_failure(WEFT_E_TIMEOUT, "the host did not answer");
    reach(AT("node"), AT(NETWORK_NEAR));
    finish();
}

static void a_first_address_that_answers_is_the_only_one_dialled(void)
{
    isolate(OLD " node\n" NEW " node\n");
    begin();
    int port = open_mute_port(NEW);
    listen_at(AT(OLD));
    reach(AT("node"), AT(OLD));
    assert_false(is_readable_within(port, SECOND / 2));
    close(port);
    finish();
}

/* The second has no route. Were that the verdict, `retry_us` would not wait for the first. */
static void a_refusal_outranks_other_failures(void)
{
    isolate(OLD " node\n" NETWORK_FAR " node\n");
    begin();
    dial(AT("node"), PATIENCE_US);
    expect_failure(WEFT_E_REFUSED, AT(OLD));
    finish();
}

/* ---- Names that move ---- */

static weft_conn *reach_name_and_let_it_expire(void)
{
    isolate(OLD " service\n");
    begin();
    listen_at(AT(OLD));
    listen_at(AT(NEW));
    weft_conn *conn = reach(AT("service"), AT(OLD));
    check_no_event(me.queue, NAME_LIFETIME_US, HERE);
    return conn;
}

static void connects_follow_a_name_and_old_connections_stay(void)
{
    weft_conn *old = reach_name_and_let_it_expire();
    set_hosts(NEW " service\n");
    dial(AT("service"), PATIENCE_US);
    dial(AT("service"), PATIENCE_US);
    assert_same_link(expect_connection(AT(NEW)), expect_connection(AT(NEW)));
    assert_ok(weft_disconnect(old));
    expect(WEFT_CLOSED, WEFT_OK);
    finish();
}

static void a_name_that_gains_an_address_keeps_its_link(void)
{
    weft_conn *old = reach_name_and_let_it_expire();
    set_hosts(NEW " service\n" OLD " service\n");
    assert_same_link(old, reach(AT("service"), AT(OLD)));
    finish();
}

static void a_link_outlives_its_name_server(void)
{
    weft_conn *old = reach_name_and_let_it_expire();
    set_hosts("");
    assert_same_link(old, reach(AT("service"), AT(OLD))); /* the query is refused */
    check_no_event(me.queue, NAME_LIFETIME_US, HERE);
    int name_server = open_mute_name_server();
    assert_same_link(old, reach(AT("service"), AT(OLD)));
    assert_true(is_readable_within(name_server, PATIENCE_US));
    close_both();
}

/* ---- Dead name servers ---- */

/* More names than there are threads for them. */
static void dial_names_in_vain(void)
{
    enum { NAMES = 20 };
    char address[WEFT_ADDRESS_SIZE];
    for (int i = 0; i < NAMES; i++) {
        snprintf(address, sizeof(address), AT("node%d.test"), i);
        dial(address, BRIEF_US);
    }
    for (int i = 0; i < NAMES; i++)
        expect_failure(WEFT_E_TIMEOUT, "check the name server");
}

static void closing_does_not_wait_for_a_name_server(void)
{
    isolate("");
    write_file("/etc/resolv.conf", "nameserver " LOOPBACK "\noptions timeout:3 attempts:1\n");
    begin();
    int name_server = open_mute_name_server();
    dial_names_in_vain();
    size_t threads = count_threads();
    side_close();
    assert_in_range(count_threads(), threads / 2, threads); /* the lookups go on */
    close(name_server);
    side_open(NULL);
    finish(); /* and end, leaving nothing behind */
}

static void a_durable_flush_does_not_wait_for_a_name_server(void)
{
    int file = storage_file(4 * KIB);
    isolate("");
    side_split(false);
    side_open(NULL);
    side_listen(any_port());
    weft_conn *conn = establish(NULL);
    weft_region *region = NULL;
    if (!me.is_client) {
        open_mute_name_server();
        dial_names_in_vain();
        assert_ok(weft_region_register(me.context, map_shared(file, 4 * KIB), 4 * KIB,
                                       ALLOW_ALL | WEFT_ALLOW_DURABLE, NULL, &region));
    }
    struct area area = publish(region);
    if (me.is_client) {
        POST(conn, .type = WEFT_FLUSH, .remote = area.remote, .flags = WEFT_DURABLE);
        expect(WEFT_FLUSH, WEFT_OK);
    }
    meet("flushed");
    side_close();
    if (!me.is_parent)
        peer_exit();
}

static void a_name_server_that_is_down_is_blamed(void)
{
    isolate("");
    begin();
    dial(AT("node.test"), PATIENCE_US);
    expect_failure(WEFT_E_RESOLVE, "check the name server");
    finish();
}

/* ---- Advice ---- */

static bool listening_warns(const char *address)
{
    stderr_capture();
    int status = weft_listen(me.queue, address, NULL, &me.listener);
    const char *log = stderr_restore();
    assert_ok(status);
    return strstr(log, "other hosts cannot reach; listen at :") != NULL;
}

static void a_host_name_that_is_loopback_is_pointed_out(void)
{
    isolate(LOOPBACK " localhost\n127.0.1.1 node\n::1 node6\n" NETWORK_NEAR " outer\n");
    lay_cable_to_nowhere();
    setenv("WEFT_LOG", "warn", 1);
    side_open(NULL);
    assert_true(listening_warns(AT("node")));
    assert_true(listening_warns("node6:0"));
    assert_false(listening_warns("outer:0"));
    assert_false(listening_warns("localhost:0"));
    assert_false(listening_warns("127.0.1.1:0"));
    assert_false(listening_warns(":0"));
    dial(AT(NETWORK_NEAR), PATIENCE_US);
    expect_failure(WEFT_E_REFUSED, "at a loopback address only");
    side_finish();
}

/* The limit is on numbers, and an inherited descriptor may lie above it. */
static void leave_descriptors(size_t spare)
{
    int limit = 0;
    for (; spare; limit++)
        spare -= fcntl(limit, F_GETFD) < 0;
    limit_descriptors((size_t)limit);
}

static void try_listener_with(struct peer *test, void *spare)
{
    (void)test;
    side_split(false);
    side_open(NULL);
    side_listen(any_port());
    if (!me.is_client)
        leave_descriptors(*(size_t *)spare);
    meet("limited");
    if (me.is_client) {
        weft_conn *conn = new_conn(NULL);
        assert_ok(weft_connect(conn, me.address,
                               OPTIONS(connect, .probe = 1, .timeout_us = PATIENCE_US)));
        weft_conn_info info = expect_failure(WEFT_E_NO_TRANSPORT, "at the listener");
        assert_contains(info.reason, weft_strerror(WEFT_E_NO_FILES));
        assert_null(strstr(info.reason, "WEFT_TRANSPORT"));
    }
    meet("tried");
    need_descriptors(1024);
    side_finish();
}

/* It needs four: the first connection, the rings, and a Unix socket to listen and one to talk. */
static void a_listener_short_of_descriptors_for_shm_says_so(void)
{
    setenv("WEFT_TRANSPORT", "shm", 1);
    unsetenv("WEFT_KEY_FILE");
    for (size_t spare = 1; spare < 4; spare++)
        peer_finish(peer_start(try_listener_with, &spare));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_retry_does_not_wait_behind_a_mute_handshake),
        ISOLATED_TEST(waiting_connects_get_past_a_mute_handshake),
        ISOLATED_TEST(retries_at_a_mute_port_do_not_pile_up_sockets),
        ISOLATED_TEST(a_stopped_listener_is_waited_for),
        ISOLATED_TEST(silent_addresses_of_one_family_do_not_hide_the_other),
        ISOLATED_TEST(connects_follow_a_name_and_old_connections_stay),
        ISOLATED_TEST(a_name_that_gains_an_address_keeps_its_link),
    };
    const struct CMUnitTest once[] = {
        ISOLATED_TEST(a_mute_first_address_is_passed_over),
        ISOLATED_TEST(a_first_address_that_answers_is_the_only_one_dialled),
        ISOLATED_TEST(a_refusal_outranks_other_failures),
        ISOLATED_TEST(a_link_outlives_its_name_server),
        ISOLATED_TEST(closing_does_not_wait_for_a_name_server),
        ISOLATED_TEST(a_durable_flush_does_not_wait_for_a_name_server),
        ISOLATED_TEST(a_name_server_that_is_down_is_blamed),
        ISOLATED_TEST(a_host_name_that_is_loopback_is_pointed_out),
        ISOLATED_TEST(a_listener_short_of_descriptors_for_shm_says_so),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (transport_is("shm")) /* these do not depend on the pipe */
        failures += cmocka_run_group_tests(once, NULL, NULL);
    return failures;
}
