/* SPDX-License-Identifier: BSD-3-Clause */
/* weft_inspect(): the client looks inside the server, which makes no call meanwhile. */
#include "../conformance/fixture.h"

#include <signal.h>

struct view {
    size_t counts[WEFT_STAT_LINK + 1];
    weft_stat latest[WEFT_STAT_LINK + 1];
};

static void note(const weft_stat *row, void *user)
{
    struct view *view = user;
    assert_int_equal(row->size, sizeof(*row));
    assert_in_range(row->kind, WEFT_STAT_CONTEXT, WEFT_STAT_LINK);
    view->counts[row->kind]++;
    view->latest[row->kind] = *row;
}

static struct view view_of(pid_t pid)
{
    struct view view = { 0 };
    int contexts = weft_inspect(pid, note, &view);
    assert_int_equal(contexts, view.counts[WEFT_STAT_CONTEXT]);
    return view;
}

static struct view view_of_peer(void)
{
    return view_of(peer_pid(me.peer));
}

static void a_link_shows_its_transport_traffic_and_waiting_messages(void)
{
    uint8_t *buffer = scratch(100);
    if (!me.is_client) {
        assert_ok(weft_recv(me.conn, buffer, 100, 0));
        expect(WEFT_RECV, WEFT_OK);
        await_waiting(me.conn, 2);
        tell("two wait");
        await("seen");
        for (int i = 0; i < 2; i++) {
            assert_ok(weft_recv(me.conn, buffer, 100, 0));
            expect(WEFT_RECV, WEFT_OK);
        }
        return;
    }
    for (int i = 0; i < 3; i++)
        assert_ok(weft_send(me.conn, buffer, 70, 0, WEFT_DELIVERED));
    expect(WEFT_SEND, WEFT_OK);
    await("two wait");
    struct view server = view_of_peer();
    const weft_stat *link = &server.latest[WEFT_STAT_LINK];
    assert_int_equal(server.counts[WEFT_STAT_LINK], 1);
    assert_string_equal(server.latest[WEFT_STAT_LISTENER].local, me.address);
    assert_string_equal(link->transport, transport());
    assert_string_equal(link->peer, conn_info(me.conn).local);
    assert_int_equal(link->connections, 1);
    assert_int_equal(link->waiting, on_adapter() ? 0 : 2);
    assert_int_equal(link->received, 1);
    assert_int_equal(link->received_bytes, 70);
    weft_stat own = view_of(getpid()).latest[WEFT_STAT_LINK];
    assert_int_equal(own.unfinished, 2);
    assert_int_equal(own.operations, 1);
    assert_int_equal(own.bytes, 70);
    tell("seen");
    expect(WEFT_SEND, WEFT_OK);
    expect(WEFT_SEND, WEFT_OK);
}

static void counts_and_errors_outlast_their_connection(void)
{
    exchange_messages(me.conn);
    uint64_t received = conn_info(me.conn).received;
    meet("exchanged");
    if (me.is_client) {
        assert_ok(weft_read(me.conn, scratch(8), 8, (weft_remote){ 8, 1, 0 }, 0, 0));
        expect(WEFT_READ, refused_as(WEFT_E_NO_REGION));
    }
    assert_int_equal(next_event(me.queue).type, WEFT_CLOSED);
    assert_ok(weft_conn_close(me.conn));
    if (!me.is_client)
        return;
    weft_stat context = view_of(getpid()).latest[WEFT_STAT_CONTEXT];
    assert_int_equal(context.connections, 0);
    assert_int_equal(context.errors, 1);
    assert_int_equal(context.received, received);
    assert_true(received > 0);
    assert_contains(context.failure, me.address);
}

/* The client reads 700 bytes, and writes 3000, 500 with an immediate, and 8 with each atomic. */
static void access_in_every_way(weft_remote remote)
{
    uint8_t *buffer = scratch(3000);
    assert_ok(weft_read(me.conn, buffer, 700, remote, 0, 0));
    expect(WEFT_READ, WEFT_OK);
    assert_ok(weft_write(me.conn, buffer, 3000, remote, 0, 0));
    expect(WEFT_WRITE, WEFT_OK);
    assert_ok(weft_write(me.conn, buffer, 500, remote, 0, WEFT_IMMEDIATE));
    expect(WEFT_WRITE, WEFT_OK);
    POST(me.conn, .type = WEFT_FETCH_ADD, BUFFER(buffer, 8), .remote = remote);
    expect(WEFT_FETCH_ADD, WEFT_OK);
    POST(me.conn, .type = WEFT_ATOMIC_WRITE, .remote = remote);
    expect(WEFT_ATOMIC_WRITE, WEFT_OK);
    POST(me.conn, .type = WEFT_FLUSH, .remote = remote);
    expect(WEFT_FLUSH, WEFT_OK);
}

static void assert_accessed(const weft_stat *row, uint64_t earlier_reads, uint64_t rounds)
{
    assert_int_equal(row->peer_read_bytes, on_adapter() ? 0 : earlier_reads + rounds * 700);
    assert_int_equal(row->peer_written_bytes, on_adapter() ? 0 : rounds * 3516);
}

static void what_a_peer_reads_and_writes_is_counted_and_outlasts_its_link(void)
{
    enum { ROUNDS = 3 };
    struct area area = share(4 * KIB, ALLOW_ALL);
    uint64_t warming = conn_info(me.conn).bytes;
    if (!me.is_client) {
        peer_receive(me.peer, &warming, sizeof(warming));
        for (int round = 0; round < ROUNDS; round++) {
            assert_ok(weft_recv(me.conn, NULL, 0, 0));
            expect(WEFT_RECV, WEFT_OK);
        }
        assert_int_equal(next_event(me.queue).type, WEFT_CLOSED);
        assert_ok(weft_conn_close(me.conn));
        WAIT_UNTIL(view_of(getpid()).counts[WEFT_STAT_LINK] == 0);
        assert_accessed(&view_of(getpid()).latest[WEFT_STAT_CONTEXT], warming, ROUNDS);
        return;
    }
    peer_send(me.peer, &warming, sizeof(warming));
    for (uint64_t round = 0; round < ROUNDS; round++) {
        struct view server = view_of_peer();
        assert_accessed(&server.latest[WEFT_STAT_LINK], warming, round);
        assert_accessed(&server.latest[WEFT_STAT_CONTEXT], warming, round);
        access_in_every_way(area.remote);
    }
    assert_int_equal(conn_info(me.conn).direct >= 6 * ROUNDS, expects_direct_access());
    assert_int_equal(view_of(getpid()).latest[WEFT_STAT_LINK].peer_written_bytes, 0);
    side_close();
}

static void visit_meanwhile(const weft_stat *row, void *user)
{
    (void)user;
    if (row->kind == WEFT_STAT_CONTEXT)
        view_of(getpid());
}

/* Their rows are more than the socket takes at once. */
static void every_context_and_row_is_reported(void)
{
    enum { LISTENERS = 600 };
    weft_context *other;
    weft_listener *listener;
    need_descriptors(LISTENERS + 100);
    assert_ok(weft_open(NULL, &other, NULL));
    for (int i = 0; i < SCALED(LISTENERS, 3); i++)
        assert_ok(weft_listen(me.queue, any_port(), NULL, &listener));
    struct view view = view_of(getpid());
    assert_int_equal(view.counts[WEFT_STAT_CONTEXT], 2);
    assert_int_equal(view.counts[WEFT_STAT_LISTENER], SCALED(LISTENERS, 3));
    assert_ok(weft_close(other));
    assert_int_equal(view_of(getpid()).counts[WEFT_STAT_CONTEXT], 1);
    if (!on_adapter())
        assert_error(weft_inspect(getpid(), visit_meanwhile, NULL), WEFT_E_AGAIN, "broke off");
}

static void become_stranger_and_look(struct peer *parent, void *arg)
{
    struct view view = { 0 };
    (void)arg;
    become_user(ORDINARY_ID);
    peer_await(parent, "open");
    assert_error(weft_inspect(getppid(), note, &view), WEFT_E_DENIED, "run as its user");
    assert_int_equal(view.counts[WEFT_STAT_CONTEXT], 0);
}

static void another_user_is_told_nothing(void)
{
    if (getuid() != 0)
        skip_because("becoming another user needs root");
    struct peer *stranger = peer_start(become_stranger_and_look, NULL);
    side_open(NULL);
    peer_tell(stranger, "open");
    peer_finish(stranger);
    side_finish();
}

static void ignore_signal(int number)
{
    (void)number;
}

static void a_stopped_or_ended_process_is_an_error(void)
{
    struct view view = { 0 };
    meet("open");
    if (!me.is_parent)
        await_death();
    pid_t pid = peer_pid(me.peer);
    peer_stop(me.peer);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore_signal }, NULL);
    ualarm(1000, 1000); /* which must not put the limit off */
    assert_error(weft_inspect(pid, note, &view), WEFT_E_TIMEOUT, "stopped");
    ualarm(0, 0);
    kill_peer();
    assert_error(weft_inspect(pid, note, &view), WEFT_E_INVALID, "no process");
    assert_status(weft_inspect(0, note, &view), WEFT_E_INVALID);
    assert_status(weft_inspect(getpid(), NULL, NULL), WEFT_E_NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED_TEST(a_link_shows_its_transport_traffic_and_waiting_messages),
        CONNECTED_TEST(counts_and_errors_outlast_their_connection),
        REGION_TESTS(what_a_peer_reads_and_writes_is_counted_and_outlasts_its_link),
        SOLO_TEST(every_context_and_row_is_reported),
        ISOLATED_TEST(another_user_is_told_nothing),
        PAIR_TEST(a_stopped_or_ended_process_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
