/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets up and checks the two sides of a conformance test. */
#include "fixture.h"

#include <sys/socket.h>

struct side me;

static size_t descriptors_at_open;
static void **scratches;
static size_t scratch_count;

const char *any_port(void)
{
    static _Thread_local char address[WEFT_ADDRESS_SIZE];
    snprintf(address, sizeof(address), "%s:0", own_host());
    return address;
}

int refused_as(int status)
{
    return on_adapter() ? WEFT_E_ACCESS : status;
}

int lost_as(int status, bool with_work_undone)
{
    if (!on_adapter())
        return status;
    return with_work_undone ? WEFT_E_ABORTED : WEFT_OK;
}

static void keep_if_wanted(const weft_fact *fact, void *user)
{
    static char value[WEFT_TEXT_SIZE];
    static char text[WEFT_TEXT_SIZE];
    weft_fact *wanted = user;
    if (fact->kind != wanted->kind || strcmp(fact->name, wanted->name) != 0)
        return;
    snprintf(value, sizeof(value), "%s", fact->value);
    snprintf(text, sizeof(text), "%s", fact->text);
    wanted->value = value;
    wanted->text = text;
}

weft_fact fact_about(uint32_t kind, const char *name)
{
    weft_fact wanted = { .kind = kind, .name = name };
    assert_ok(weft_describe(me.context, keep_if_wanted, &wanted));
    if (!wanted.value)
        fail_at(HERE, "weft_describe() says nothing of \"%s\"", name);
    return wanted;
}

/* ---- Sides ---- */

void side_split(bool server_is_parent)
{
    me.peer = peer_fork(&me.is_parent);
    me.is_client = me.is_parent != server_is_parent;
}

void side_open(const weft_options *options)
{
    side_name = me.is_client ? "client" : "server";
    descriptors_at_open = count_descriptors();
    assert_ok(weft_open(options, &me.context, &me.queue));
}

void side_listen(const char *address)
{
    if (me.is_client) {
        peer_receive(me.peer, me.address, sizeof(me.address));
        return;
    }
    assert_ok(weft_listen(me.queue, address, NULL, &me.listener));
    memcpy(me.address, listener_info(me.listener).address, sizeof(me.address));
    if (me.peer)
        peer_send(me.peer, me.address, sizeof(me.address));
}

void side_close(void)
{
    assert_ok(weft_close(me.context));
    me.context = NULL;
}

void side_finish(void)
{
    if (me.peer)
        meet("the test is over");
    if (me.context)
        check_no_event(me.queue, 0, HERE);
    if (me.peer)
        meet("no event is left");
    if (me.context)
        side_close();

    /* A thread that was joined stays listed for a moment. TSan has one of its own. */
    WAIT_UNTIL(count_threads() == 1 || UNDER_TSAN);
    /* librdmacm opens the device for the whole process, and keeps it. */
    assert_in_range(count_descriptors(), 0, descriptors_at_open + (on_adapter() ? 2 : 0));
    while (scratch_count > 0)
        free(scratches[--scratch_count]);
    if (me.peer && !me.is_parent)
        peer_exit();
}

static void follow_plan(struct peer *runner, void *arg)
{
    (void)runner;
    const struct plan *plan = arg;
    me.allocates = plan->allocated;
    if (!plan->alone)
        side_split(plan->server_is_parent);
    side_open(NULL);
    if (!plan->alone)
        side_listen(any_port());
    if (plan->connected)
        me.conn = establish(NULL);
    plan->test();
    side_finish();
}

/* Under emulation, loading rdma-core anew in each process would take longer than most tests. */
static void load_adapter_once(void)
{
    static bool loaded;
    weft_context *context;
    if (loaded || !on_adapter())
        return;
    assert_ok(weft_open(NULL, &context, NULL));
    assert_ok(weft_close(context));
    loaded = true;
}

void run_plan(void **state)
{
    load_adapter_once();
    run_isolated(follow_plan, *state);
}

static void skip_role(struct peer *parent, void *why)
{
    (void)parent;
    skip_because(why);
}

static void run_skipped(void **why)
{
    run_isolated(skip_role, *why);
}

int run_tests_of_links(const char *group, struct CMUnitTest *tests, size_t count, const char *why)
{
    for (size_t i = 0; i < count && on_adapter(); i++) {
        tests[i].test_func = run_skipped;
        tests[i].initial_state = (void *)why;
    }
    return _cmocka_run_group_tests(group, tests, count, NULL, NULL);
}

void synchronise(void)
{
    if (UNDER_TSAN && me.context) {
        assert_ok(weft_lock(me.context));
        assert_ok(weft_unlock(me.context));
    }
}

void tell(const char *step)
{
    synchronise();
    peer_tell(me.peer, step);
}

void await(const char *step)
{
    peer_await(me.peer, step);
    synchronise();
}

void meet(const char *step)
{
    tell(step);
    await(step);
}

void kill_peer(void)
{
    peer_kill(me.peer);
    me.peer = NULL;
}

uint8_t *scratch(size_t length)
{
    scratches = realloc(scratches, (scratch_count + 1) * sizeof(*scratches)); /* NOLINT: fatal */
    assert_non_null(scratches);
    return scratches[scratch_count++] = zeroes_new(length);
}

uint8_t *scratch_pattern(size_t length, uint64_t seed)
{
    uint8_t *data = scratch(length);
    pattern_fill(data, length, seed);
    return data;
}

/* ---- Connections ---- */

weft_conn *new_conn(const weft_conn_options *options)
{
    weft_conn *conn;
    assert_ok(weft_conn_open(me.queue, options, &conn));
    return conn;
}

weft_conn *establish_on(weft_queue *queue, const weft_conn_options *options)
{
    weft_conn *conn;
    assert_ok(weft_conn_open(queue, options, &conn));
    meet("ready to connect");
    if (me.is_client)
        assert_ok(weft_connect(conn, me.address, OPTIONS(connect, .timeout_us = PATIENCE_US)));
    else
        assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, conn, NULL, 0));
    assert_ptr_equal(expect_on(queue, WEFT_CONNECTED, WEFT_OK).conn, conn);
    weft_conn_info info = conn_info(conn);
    assert_string_equal(info.transport, transport());
    meet("connected");
    return conn;
}

weft_conn *establish(const weft_conn_options *options)
{
    return establish_on(me.queue, options);
}

void exchange_messages(weft_conn *conn)
{
    uint8_t message[100];
    for (int turn = 0; turn < 2; turn++) {
        meet("ready to exchange");
        if (me.is_client == (turn == 0)) {
            pattern_fill(message, sizeof(message), 7);
            assert_ok(weft_send(conn, message, sizeof(message), 0, 0));
            assert_ptr_equal(expect(WEFT_SEND, WEFT_OK).conn, conn);
        } else {
            memset(message, 0, sizeof(message));
            assert_ok(weft_recv(conn, message, sizeof(message), 0));
            assert_ptr_equal(expect(WEFT_RECV, WEFT_OK).conn, conn);
            assert_pattern(message, sizeof(message), 7);
        }
    }
    meet("exchanged");
}

void await_waiting(weft_conn *conn, uint64_t count)
{
    if (on_adapter())
        sleep_us(QUIET_US);
    else
        WAIT_UNTIL(conn_info(conn).waiting >= count);
    assert_int_equal(conn_info(conn).waiting, on_adapter() ? 0 : count);
}

int bind_own_port(char address[WEFT_ADDRESS_SIZE])
{
    int fd = tcp_bind(own_host());
    snprintf(address, WEFT_ADDRESS_SIZE, "%s:%u", own_host(), tcp_port(fd));
    return fd;
}

int listen_on_own_port(char address[WEFT_ADDRESS_SIZE])
{
    int fd = bind_own_port(address);
    assert_return_code(listen(fd, 1), errno);
    return fd;
}

/* ---- Regions ---- */

struct area area_of(weft_region *region)
{
    weft_region_info info = region_info(region);
    return (struct area){ .data = info.data, .region = region, .remote = info.remote };
}

struct area area_new(size_t length, uint32_t rights, const weft_region_options *options)
{
    weft_region *region;
    if (me.allocates)
        assert_ok(weft_region_allocate(me.context, length, rights, options, &region));
    else
        assert_ok(
            weft_region_register(me.context, scratch(length), length, rights, options, &region));
    return area_of(region);
}

struct area publish(weft_region *region)
{
    struct area area = { 0 };
    if (me.is_client) {
        peer_receive(me.peer, &area.remote, sizeof(area.remote));
    } else {
        area = area_of(region);
        peer_send(me.peer, &area.remote, sizeof(area.remote));
    }
    return area;
}

struct area share(size_t length, uint32_t rights)
{
    struct area area = publish(me.is_client ? NULL : area_new(length, rights, NULL).region);
    if (me.is_client && rights & WEFT_ALLOW_READ)
        warm_up(me.conn, area.remote);
    meet("shared");
    return area;
}

bool expects_direct_access(void)
{
    return me.allocates && !me.lacks_direct_access && transport_is("shm");
}

static bool reads_directly(weft_conn *conn, weft_remote remote)
{
    uint64_t before = conn_info(conn).direct;
    uint8_t byte;
    assert_ok(weft_read(conn, &byte, 1, remote, 0, 0));
    expect(WEFT_READ, WEFT_OK);
    return conn_info(conn).direct > before;
}

void warm_up(weft_conn *conn, weft_remote remote)
{
    if (expects_direct_access())
        WAIT_UNTIL(reads_directly(conn, remote));
}

weft_remote at(weft_remote remote, size_t offset)
{
    remote.address += offset;
    return remote;
}
