/* SPDX-License-Identifier: BSD-3-Clause */
/* Promise 6: a dead peer is an event, never a hang; and a stopped one is not dead. */
#include "fixture.h"

#define PEER_TIMEOUT_US (3 * SECOND)
#define DIED_IDLE lost_as(WEFT_E_PEER_DIED, false)
#define DIED_BUSY lost_as(WEFT_E_PEER_DIED, true)
#define LENGTH SCALED(MIB, 10 * KIB)

enum { RECEIVES = 8 };

/* Both sides stream messages, writes and reads at each other. */
struct traffic {
    weft_remote remote;
    uint8_t *source;
    uint8_t *sink;
    uint64_t posted;
    uint64_t ended;
    uint64_t receives_posted;
    uint64_t receives_ended;
    bool broken;
};

static void post_traffic(struct traffic *traffic)
{
    static const uint32_t types[] = { WEFT_SEND, WEFT_WRITE, WEFT_READ };
    while (traffic->receives_posted - traffic->receives_ended < RECEIVES &&
           weft_recv(me.conn, traffic->sink, LENGTH, traffic->receives_posted) == WEFT_OK)
        traffic->receives_posted++;
    while (traffic->posted - traffic->ended < 30) {
        uint32_t type = types[traffic->posted % COUNT_OF(types)];
        uint8_t *data = type == WEFT_READ ? traffic->sink : traffic->source;
        int result = TRY_POST(me.conn, .type = type, .id = traffic->posted, BUFFER(data, LENGTH),
                              .remote = traffic->remote);
        if (result == WEFT_E_CLOSED)
            return;
        assert_status(result, 1);
        traffic->posted++;
    }
}

/* Returns false at the final event. */
static bool take_traffic(struct traffic *traffic)
{
    weft_event event = next_event(me.queue);
    if (event.type == WEFT_CLOSED) {
        assert_status(event.status, DIED_BUSY);
        return false;
    }
    if (event.type == WEFT_RECV) {
        /* One that was being filled tells of the death, and the rest are cancelled. */
        assert_true(event.status == WEFT_OK || event.status == DIED_BUSY ||
                    event.status == WEFT_E_CANCELLED);
        assert_int_equal(event.id, traffic->receives_ended++);
        return true;
    }
    assert_int_equal(event.id, traffic->ended++);
    if (traffic->broken || event.status != WEFT_OK) {
        assert_status(event.status, traffic->broken ? WEFT_E_CANCELLED : DIED_BUSY);
        traffic->broken = true;
    }
    return true;
}

static void stream_until_the_child_is_killed(void)
{
    struct traffic traffic = { .source = scratch(LENGTH), .sink = scratch(LENGTH) };
    weft_remote mine = area_new(LENGTH, ALLOW_ALL, NULL).remote;
    peer_send(me.peer, &mine, sizeof(mine));
    peer_receive(me.peer, &traffic.remote, sizeof(traffic.remote));
    do {
        post_traffic(&traffic);
        if (me.is_parent && me.peer && traffic.ended >= 40) {
            /* However far the others have got, the last of these is unfinished at the death. */
            peer_stop(me.peer);
            for (int i = 0; i <= RECEIVES; i++)
                POST(me.conn, .type = WEFT_SEND, .flags = WEFT_DELIVERED, .id = traffic.posted++);
            kill_peer();
        }
    } while (take_traffic(&traffic));

    assert_true(traffic.broken);
    assert_int_equal(traffic.ended, traffic.posted);
    assert_int_equal(traffic.receives_ended, traffic.receives_posted);
    assert_int_equal(conn_info(me.conn).status, DIED_BUSY);
    assert_status(weft_send(me.conn, "x", 1, 0, 0), WEFT_E_CLOSED);
}

static void a_kill_leaves_receives_posted_if_no_operation_failed(void)
{
    if (!me.is_parent)
        await_death();
    assert_ok(weft_recv(me.conn, scratch(1), 1, 1));
    kill_peer();
    expect(WEFT_CLOSED, DIED_IDLE);
    expect_quiet();
    assert_ok(weft_disconnect(me.conn));
    expect_op(WEFT_RECV, 1, WEFT_E_CANCELLED);
}

static void a_kill_mid_transfer_ends_every_operation(void)
{
    stream_until_the_child_is_killed();
}

static void a_kill_amid_direct_access_ends_every_operation(void)
{
    me.allocates = true;
    stream_until_the_child_is_killed();
}

static void a_kill_ends_every_connection(void)
{
    enum { COUNT = 20 };
    weft_conn *conns[COUNT] = { me.conn };
    for (size_t i = 1; i < COUNT; i++)
        conns[i] = establish(NULL);
    if (!me.is_parent)
        await_death();
    kill_peer();
    for (size_t i = 0; i < COUNT; i++)
        expect(WEFT_CLOSED, DIED_IDLE);
    for (size_t i = 0; i < COUNT; i++)
        assert_int_equal(conn_info(conns[i]).state, WEFT_STATE_CLOSED);
}

static void a_kill_ends_a_request(void)
{
    me.conn = new_conn(NULL);
    weft_request *request = NULL;
    if (me.is_client)
        assert_ok(weft_connect(me.conn, me.address, NULL));
    else
        request = expect(WEFT_REQUEST, WEFT_OK).request;
    meet("asked");
    if (!me.is_parent)
        await_death();
    kill_peer();
    if (!me.is_client) {
        assert_ok(weft_accept(request, me.conn, NULL, 0));
        expect(WEFT_CONNECTED, WEFT_OK);
    }
    /* To rdma_cm, a listener's death is a rejection. */
    int status = me.is_client ? WEFT_E_REJECTED : WEFT_E_ABORTED;
    expect(WEFT_CLOSED, on_adapter() ? status : WEFT_E_PEER_DIED);
}

/*
 * Sends that have ended are as good as delivered, whatever becomes of the sender. Over an adapter,
 * those that find no receive do not end, and die with it.
 */
static void send_last_words(uint64_t count, bool find_receives)
{
    for (uint64_t i = 0; i < count; i++)
        assert_ok(weft_send(me.conn, scratch_pattern(1000, i), 1000, i, 0));
    for (uint64_t i = 0; i < count && (find_receives || !on_adapter()); i++)
        expect_op(WEFT_SEND, i, WEFT_OK);
    expect_quiet();
    tell("sent");
    await_death();
}

static void a_dead_peers_pipe_is_drained_first(void)
{
    enum { COUNT = 20 };
    if (!me.is_parent) {
        await("deaf");
        send_last_words(COUNT, true);
    }
    for (uint64_t i = 0; i < COUNT; i++)
        assert_ok(weft_recv(me.conn, scratch(1000), 1000, i));
    assert_ok(weft_lock(me.context));
    tell("deaf");
    await("sent");
    kill_peer();
    assert_ok(weft_unlock(me.context));
    for (uint64_t i = 0; i < COUNT; i++)
        assert_pattern(expect_op(WEFT_RECV, i, WEFT_OK).data, 1000, i);
    expect(WEFT_CLOSED, DIED_IDLE);
}

/* The lock is held throughout, so that a pause of this thread does not count as losing interest. */
static void a_dead_peers_waiting_messages_can_still_be_received(void)
{
    enum { COUNT = 20 };
    if (!me.is_parent)
        send_last_words(COUNT, false);
    await("sent");
    assert_ok(weft_lock(me.context));
    kill_peer();
    if (on_adapter())
        assert_ok(weft_recv(me.conn, scratch(1000), 1000, 0)); /* it stays empty */
    for (uint64_t i = 0; i < COUNT && !on_adapter(); i++) {
        weft_event event;
        assert_ok(weft_recv(me.conn, scratch(1000), 1000, i));
        WAIT_UNTIL(weft_poll(me.queue, &event, 1) == 1);
        assert_pattern(check_event(event, WEFT_RECV, WEFT_OK, HERE).data, 1000, i);
    }
    assert_ok(weft_unlock(me.context));
    expect(WEFT_CLOSED, DIED_IDLE);
}

static void waiting_messages_do_not_hide_a_death(void)
{
    if (!me.is_parent)
        send_last_words(3, false);
    await("sent");
    kill_peer();
    expect(WEFT_CLOSED, DIED_IDLE);
}

static void a_death_reaches_a_thread_that_only_polls(void)
{
    if (!me.is_parent)
        await_death();
    kill_peer();
    weft_event event;
    int64_t deadline = now_us() + PATIENCE_US;
    while (weft_poll(me.queue, &event, 1) == 0)
        assert_true(now_us() < deadline);
    check_event(event, WEFT_CLOSED, DIED_IDLE, HERE);
}

static void serve_until_killed(struct peer *client, void *arg)
{
    (void)arg;
    me.peer = client;
    await("your turn");
    side_open(NULL);
    side_listen(any_port());
    me.conn = establish(NULL);
    send_last_words(1, false); /* a message that waits makes the report as late as it can be */
}

static void a_death_is_reported_within_100_ms(void)
{
    struct peer *victims[5];
    for (size_t i = 0; i < COUNT_OF(victims); i++)
        victims[i] = peer_start(serve_until_killed, NULL);
    me.is_client = me.is_parent = true;
    side_open(NULL);
    for (size_t i = 0; i < COUNT_OF(victims); i++) {
        me.peer = victims[i];
        tell("your turn");
        side_listen(NULL);
        establish(NULL);
        await("sent");
        kill_peer();
        weft_event event =
            take_event_within(me.queue, SCALED(100 * MILLISECOND, SECOND), MILLISECOND, HERE);
        check_event(event, WEFT_CLOSED, DIED_IDLE, HERE);
    }
    side_finish();
}

/* One link has so much to send that the peer's kernel shuts its window; the other is idle. */
static void a_stopped_peer_is_not_dead(void)
{
    enum { BUSY = 16 };
    side_split(false);
    side_open(&(weft_options){ .size = sizeof(weft_options), .peer_timeout_us = PEER_TIMEOUT_US });
    side_listen(any_port());
    weft_conn *idle = establish(NULL);
    side_listen(any_port());
    weft_conn *busy[BUSY];
    for (size_t i = 0; i < BUSY; i++)
        busy[i] = establish(NULL);

    const size_t length = SCALED(MIB, 100);
    uint8_t *data = scratch(length);
    if (me.is_client) {
        peer_stop(me.peer);
        for (size_t i = 0; i < BUSY; i++)
            assert_ok(weft_send(busy[i], data, length, 0, WEFT_DELIVERED));
        check_no_event(me.queue, PEER_TIMEOUT_US + SECOND, HERE);
        peer_resume(me.peer);
    }
    meet("resumed"); /* an adapter would fill a stopped peer's receives */
    for (size_t i = 0; !me.is_client && i < BUSY; i++)
        assert_ok(weft_recv(busy[i], data, length, 0));
    for (size_t i = 0; i < BUSY; i++)
        expect(me.is_client ? WEFT_SEND : WEFT_RECV, WEFT_OK);
    exchange_messages(idle);
    side_finish();
}

/* The client has data to retransmit, and the server is idle: each must notice in its own way. */
static void a_silent_host_is_reported_within_the_peer_timeout(void)
{
    if (UNDER_QEMU)
        skip_because("qemu-user passes on only 4 bytes of TCP_INFO");
    setenv("WEFT_PEER_TIMEOUT", "3", 1);
    side_split(false);
    network_isolate();
    network_join(me.peer, me.is_client);
    if (transport_is("ucx"))
        network_show_to_ucx();
    side_open(NULL);
    side_listen(NETWORK_FAR ":0");
    me.conn = establish(NULL);
    if (!me.is_client)
        network_fall_silent();
    meet("silent");

    int64_t began = now_us();
    if (me.is_client) {
        assert_ok(weft_send(me.conn, "x", 1, 0, WEFT_DELIVERED));
        expect(WEFT_SEND, WEFT_E_PEER_SILENT);
    }
    expect(WEFT_CLOSED, WEFT_E_PEER_SILENT);
    /* The margin is for a busy machine, and well short of the default of 10 s. */
    assert_in_range(now_us() - began, 0, PEER_TIMEOUT_US + 2 * SECOND);
    side_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        VICTIM_TESTS(a_kill_mid_transfer_ends_every_operation),
        VICTIM_TESTS(a_kill_amid_direct_access_ends_every_operation),
        VICTIM_TESTS(a_kill_ends_every_connection),
        VICTIM_TESTS(a_kill_leaves_receives_posted_if_no_operation_failed),
        PLANNED_TEST(a_kill_ends_a_request, "/server", .server_is_parent = false),
        PLANNED_TEST(a_kill_ends_a_request, "/client", .server_is_parent = true),
        VICTIM_TESTS(a_dead_peers_pipe_is_drained_first),
        VICTIM_TESTS(a_dead_peers_waiting_messages_can_still_be_received),
        VICTIM_TESTS(waiting_messages_do_not_hide_a_death),
        VICTIM_TESTS(a_death_reaches_a_thread_that_only_polls),
        ISOLATED_TEST(a_death_is_reported_within_100_ms),
        ISOLATED_TEST(a_stopped_peer_is_not_dead),
    };
    struct CMUnitTest between_hosts[] = {
        ISOLATED_TEST(a_silent_host_is_reported_within_the_peer_timeout),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (!transport_is("shm"))
        failures += run_link_tests(between_hosts, "tests/rdma silences an adapter instead");
    return failures;
}
