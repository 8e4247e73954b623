/* SPDX-License-Identifier: BSD-3-Clause */
/* Bad input: each kind has its own error, whose text names the cause, and harms nothing else. */
#include "fixture.h"

#include <sys/socket.h>

static void each_status_has_its_own_text(void)
{
    static const struct {
        int status;
        const char *text;
    } statuses[] = {
#define STATUS_ROW(name, value, text) { name, text },
        WEFT_STATUSES(STATUS_ROW)
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        assert_string_equal(weft_strerror(statuses[i].status), statuses[i].text);
        assert_string_not_equal(weft_strerror(INT32_MIN), statuses[i].text);
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(statuses[i].text, statuses[j].text);
    }
    assert_non_null(weft_strerror(INT32_MAX));
    assert_non_null(weft_last_error());
}

static void a_malformed_address_is_named(void)
{
    static const char *const addresses[] = {
        "",
        LOOPBACK,
        LOOPBACK ":",
        LOOPBACK ":65536",
        LOOPBACK ":-1",
        LOOPBACK ":x",
        LOOPBACK ":80x",
        LOOPBACK ":1:2",
        LOOPBACK ":99999999999999999999",
        "::1:80",
        "[::1]",
        "[::1:80",
        "[::1]80",
        "[]:80",
        "tcp://" LOOPBACK ":80",
    };
    weft_conn *conn = new_conn(NULL);
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        weft_listener *listener;
        weft_conn *dialled;
        const char *address = addresses[i];
        assert_error(weft_listen(me.queue, address, NULL, &listener), WEFT_E_ADDRESS, address);
        assert_error(weft_connect(conn, address, NULL), WEFT_E_ADDRESS, address);
        assert_error(weft_dial(me.queue, address, &dialled), WEFT_E_ADDRESS, "host:port");
    }
    char *endless = memset(scratch(5003), 'a', 5000);
    memcpy(endless + 5000, ":1", 3);
    assert_status(weft_connect(conn, endless, NULL), WEFT_E_ADDRESS);

    /* The failed calls changed nothing, and left no connection on the queue. */
    assert_int_equal(conn_info(conn).state, WEFT_STATE_NEW);
    assert_ok(weft_conn_close(conn));
    assert_ok(weft_queue_close(me.queue));
    assert_ok(weft_queue_open(me.context, NULL, &me.queue));
}

static void a_port_in_use_is_named(void)
{
    weft_listener *listener;
    assert_error(weft_listen(me.queue, me.address, NULL, &listener), WEFT_E_IN_USE,
                 strrchr(me.address, ':') + 1);
    char address[WEFT_ADDRESS_SIZE];
    int fd = listen_on_own_port(address);
    if (on_adapter()) /* which has ports of its own */
        assert_ok(weft_listen(me.queue, address, NULL, &listener));
    else
        assert_error(weft_listen(me.queue, address, NULL, &listener), WEFT_E_IN_USE, "in use");
    close(fd);
    exchange_messages(establish(NULL));
}

static void report_nothing(const weft_fact *fact, void *user)
{
    (void)fact;
    (void)user;
}

struct handles {
    weft_context *context;
    weft_queue *queue;
    weft_listener *listener;
    weft_request *request;
    weft_conn *conn;
    weft_pool *pool;
    weft_region *region;
};

/* Every call that takes a handle, with its other arguments in order. */
static void assert_all_refused(struct handles bad, int status, const char *cause)
{
#define REFUSED(call) assert_error(call, status, cause)
    struct handles made;
    weft_event event;
    weft_op op = { .type = WEFT_RECV };
    weft_conn_info conn = { .size = sizeof(conn) };
    weft_listener_info listener = { .size = sizeof(listener) };
    weft_region_info region = { .size = sizeof(region) };
    weft_remote remote = { 0 };

    REFUSED(weft_close(bad.context));
    REFUSED(weft_lock(bad.context));
    REFUSED(weft_unlock(bad.context));
    REFUSED(weft_describe(bad.context, report_nothing, NULL));
    REFUSED(weft_queue_open(bad.context, NULL, &made.queue));
    REFUSED(weft_pool_open(bad.context, NULL, &made.pool));
    REFUSED(weft_region_register(bad.context, &event, 1, 0, NULL, &made.region));
    REFUSED(weft_region_allocate(bad.context, 1, 0, NULL, &made.region));
    REFUSED(weft_queue_close(bad.queue));
    REFUSED(weft_poll(bad.queue, &event, 1));
    REFUSED(weft_wait(bad.queue, &event, 1, 0));
    REFUSED(weft_queue_interrupt(bad.queue));
    REFUSED(weft_queue_fd(bad.queue));
    REFUSED(weft_queue_arm(bad.queue));
    REFUSED(weft_shutdown(bad.queue));
    REFUSED(weft_listen(bad.queue, any_port(), NULL, &made.listener));
    REFUSED(weft_conn_open(bad.queue, NULL, &made.conn));
    REFUSED(weft_dial(bad.queue, me.address, &made.conn));
    REFUSED(weft_listener_query(bad.listener, &listener));
    REFUSED(weft_listener_close(bad.listener));
    REFUSED(weft_accept(bad.request, new_conn(NULL), NULL, 0));
    REFUSED(weft_reject(bad.request, NULL, 0));
    REFUSED(weft_request_query(bad.request, &conn));
    REFUSED(weft_connect(bad.conn, me.address, NULL));
    REFUSED(weft_conn_query(bad.conn, &conn));
    REFUSED(weft_disconnect(bad.conn));
    REFUSED(weft_conn_close(bad.conn));
    REFUSED(weft_post(bad.conn, &op, 1));
    REFUSED(weft_send(bad.conn, &event, 1, 0, 0));
    REFUSED(weft_recv(bad.conn, &event, 1, 0));
    REFUSED(weft_write(bad.conn, &event, 1, remote, 0, 0));
    REFUSED(weft_read(bad.conn, &event, 1, remote, 0, 0));
    REFUSED(weft_pool_post(bad.pool, &op, 1));
    REFUSED(weft_pool_release(bad.pool, &event));
    REFUSED(weft_pool_close(bad.pool));
    REFUSED(weft_region_query(bad.region, &region));
    REFUSED(weft_region_close(bad.region));
#undef REFUSED
}

/* One live object of each kind, in `context`. The request comes from me.context. */
static struct handles make_handles(weft_context *context)
{
    struct handles live = { .context = context };
    weft_queue *unwatched;
    weft_conn *dialler;
    assert_ok(weft_queue_open(context, NULL, &live.queue));
    assert_ok(weft_listen(live.queue, any_port(), NULL, &live.listener));
    assert_ok(weft_conn_open(live.queue, NULL, &live.conn));
    assert_ok(weft_pool_open(context, NULL, &live.pool));
    assert_ok(weft_region_allocate(context, 1, 0, NULL, &live.region));
    memcpy(me.address, listener_info(live.listener).address, sizeof(me.address));
    assert_ok(weft_queue_open(me.context, NULL, &unwatched));
    assert_ok(weft_dial(unwatched, me.address, &dialler));
    live.request = expect_on(live.queue, WEFT_REQUEST, WEFT_OK).request;
    return live;
}

static weft_context *new_context(void)
{
    weft_context *context;
    assert_ok(weft_open(NULL, &context, NULL));
    return context;
}

static void a_null_handle_is_refused(void)
{
    side_listen(any_port());
    assert_all_refused((struct handles){ 0 }, WEFT_E_NULL, "null");
}

static void a_closed_handle_is_stale_even_when_its_place_is_taken(void)
{
    struct handles closed = make_handles(me.context);
    assert_ok(weft_reject(closed.request, NULL, 0));
    assert_ok(weft_region_close(closed.region));
    assert_ok(weft_pool_close(closed.pool));
    assert_ok(weft_conn_close(closed.conn));
    assert_ok(weft_listener_close(closed.listener));
    assert_ok(weft_queue_close(closed.queue));
    closed.context = new_context();
    assert_ok(weft_close(closed.context));

    struct handles successors = make_handles(new_context());
    make_handles(me.context);
    assert_all_refused(closed, WEFT_E_STALE, "closed");
    assert_ok(weft_close(successors.context));
}

static void closing_a_context_makes_all_its_handles_stale(void)
{
    struct handles closed = make_handles(new_context());
    assert_ok(weft_close(closed.context));
    assert_all_refused(closed, WEFT_E_STALE, "closed");
}

static void a_handle_of_another_kind_or_none_is_stale(void)
{
    struct handles live = make_handles(me.context);
    struct handles muddled = { (void *)live.region,   (void *)live.context, (void *)live.queue,
                               (void *)live.listener, (void *)live.request, (void *)live.conn,
                               (void *)live.pool };
    assert_all_refused(muddled, WEFT_E_STALE, "");
    void *wild = &live;
    assert_all_refused((struct handles){ wild, wild, wild, wild, wild, wild, wild }, WEFT_E_STALE,
                       "");
    assert_status(weft_conn_open(me.queue, OPTIONS(conn, .pool = wild), &me.conn), WEFT_E_STALE);
    assert_status(weft_conn_open(me.queue, OPTIONS(conn, .send_queue = wild), &me.conn),
                  WEFT_E_STALE);
    assert_status(weft_accept(live.request, wild, NULL, 0), WEFT_E_STALE);
}

static void objects_of_different_contexts_do_not_mix(void)
{
    struct handles other = make_handles(new_context());
    weft_region_info info = region_info(other.region);
    weft_conn *conn = new_conn(NULL);
    int results[] = {
        weft_conn_open(me.queue, OPTIONS(conn, .recv_queue = other.queue), &me.conn),
        weft_conn_open(me.queue, OPTIONS(conn, .pool = other.pool), &me.conn),
        weft_accept(other.request, conn, NULL, 0),
        TRY_POST(conn, .type = WEFT_SEND, BUFFER(info.data, 1, other.region)),
    };
    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_true(results[i] == WEFT_E_INVALID || results[i] == WEFT_E_STALE);
    assert_ok(weft_close(other.context));
}

static void a_null_argument_is_refused(void)
{
#define REFUSED(call) assert_error(call, WEFT_E_NULL, "null")
    struct handles live = make_handles(me.context);
    weft_remote remote = { 0 };
    REFUSED(weft_open(NULL, NULL, NULL));
    REFUSED(weft_describe(live.context, NULL, NULL));
    REFUSED(weft_queue_open(live.context, NULL, NULL));
    REFUSED(weft_poll(live.queue, NULL, 1));
    REFUSED(weft_wait(live.queue, NULL, 1, 0));
    REFUSED(weft_listen(live.queue, NULL, NULL, &me.listener));
    REFUSED(weft_listen(live.queue, any_port(), NULL, NULL));
    REFUSED(weft_listener_query(live.listener, NULL));
    REFUSED(weft_conn_open(live.queue, NULL, NULL));
    REFUSED(weft_connect(live.conn, NULL, NULL));
    REFUSED(weft_connect(live.conn, me.address, OPTIONS(connect, .length = 1)));
    REFUSED(weft_dial(live.queue, NULL, &me.conn));
    REFUSED(weft_dial(live.queue, me.address, NULL));
    REFUSED(weft_accept(live.request, NULL, NULL, 0));
    REFUSED(weft_accept(live.request, live.conn, NULL, 1));
    REFUSED(weft_reject(live.request, NULL, 1));
    REFUSED(weft_request_query(live.request, NULL));
    REFUSED(weft_conn_query(live.conn, NULL));
    REFUSED(weft_post(live.conn, NULL, 1));
    REFUSED(TRY_POST(live.conn, .type = WEFT_SEND, .count = 1));
    REFUSED(weft_send(live.conn, NULL, 1, 0, 0));
    REFUSED(weft_recv(live.conn, NULL, 1, 0));
    REFUSED(weft_write(live.conn, NULL, 1, remote, 0, 0));
    REFUSED(weft_read(live.conn, NULL, 1, remote, 0, 0));
    REFUSED(weft_pool_open(live.context, NULL, NULL));
    REFUSED(weft_pool_post(live.pool, NULL, 1));
    REFUSED(weft_pool_release(live.pool, NULL));
    REFUSED(weft_region_register(live.context, NULL, 1, 0, NULL, &live.region));
    REFUSED(weft_region_register(live.context, &remote, 1, 0, NULL, NULL));
    REFUSED(weft_region_allocate(live.context, 1, 0, NULL, NULL));
    REFUSED(weft_region_query(live.region, NULL));
#undef REFUSED
}

static void a_malformed_operation_is_refused(void)
{
    static weft_buffer many[WEFT_MAX_BUFFERS + 1];
    uint64_t word;
    weft_buffer endless[] = { { &word, SIZE_MAX / 2 + 1 }, { &word, SIZE_MAX / 2 + 1 } };
    const weft_op invalid[] = {
        { .type = 0 },
        { .type = WEFT_FLUSH + 1 },
        { .type = WEFT_CLOSED },
        { .type = WEFT_SEND, .flags = 1U << 20 },
        { .type = WEFT_SEND, .flags = WEFT_DURABLE },
        { .type = WEFT_SEND, .flags = WEFT_WRITTEN },
        { .type = WEFT_RECV, .flags = WEFT_SILENT },
        { .type = WEFT_READ, .flags = WEFT_IMMEDIATE },
        { .type = WEFT_READ, .flags = WEFT_COPY },
        { .type = WEFT_SEND, .buffers = many, .count = COUNT_OF(many) },
        { .type = WEFT_SEND, .buffers = endless, .count = COUNT_OF(endless) },
        { .type = WEFT_FETCH_ADD },
        { .type = WEFT_COMPARE_SWAP, BUFFER(&word, 4) },
        { .type = WEFT_ATOMIC_WRITE, BUFFER(&word, 8) },
        { .type = WEFT_FLUSH, BUFFER(&word, 8) },
    };
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        if (weft_post(me.conn, &invalid[i], 1) != WEFT_E_INVALID)
            fail_msg("operation %zu was not refused as invalid", i);
    assert_status(weft_post(me.conn, invalid, -1), WEFT_E_INVALID);

    weft_remote odd = { .address = 4 };
    assert_error(TRY_POST(me.conn, .type = WEFT_ATOMIC_WRITE, .remote = odd), WEFT_E_ALIGNMENT,
                 "align");
    assert_status(TRY_POST(me.conn, .type = WEFT_FETCH_ADD, .remote = odd, BUFFER(&word, 8)),
                  WEFT_E_ALIGNMENT);
    assert_status(TRY_POST(me.conn, .type = WEFT_COMPARE_SWAP, .remote = odd, BUFFER(&word, 8)),
                  WEFT_E_ALIGNMENT);
    exchange_messages(me.conn);
}

static void an_impossible_value_is_refused(void)
{
    weft_event event;
    weft_region *region;
    weft_pool *pool;
    assert_status(weft_poll(me.queue, &event, -1), WEFT_E_INVALID);
    assert_status(weft_region_register(me.context, &event, 1, 1U << 9, NULL, &region),
                  WEFT_E_INVALID);
    assert_status(weft_region_register(me.context, &event, SIZE_MAX, 0, NULL, &region),
                  WEFT_E_INVALID);
    assert_true(weft_region_allocate(me.context, SIZE_MAX, 0, NULL, &region) < 0);
    assert_true(weft_pool_open(me.context, OPTIONS(pool, .lend_size = SIZE_MAX), &pool) < 0);
    assert_true(weft_pool_open(me.context,
                               OPTIONS(pool, .lend_size = 63, .lend_count = SIZE_MAX / 64 + 2),
                               &pool) < 0);
}

static void structs_are_read_and_written_only_as_far_as_their_size(void)
{
    weft_conn_options older = { .size = offsetof(weft_conn_options, send_queue), .user = &me };
    older.send_queue = (weft_queue *)&older;
    weft_conn *conn = new_conn(&older);

    weft_conn_info info;
    memset(&info, 0xff, sizeof(info));
    info.size = offsetof(weft_conn_info, transport);
    assert_ok(weft_conn_query(conn, &info));
    assert_int_equal(info.state, WEFT_STATE_NEW);
    assert_filled(info.transport, sizeof(info) - offsetof(weft_conn_info, transport), 0xff);

    struct {
        weft_conn_options known;
        uint64_t added;
    } newer = { .known.size = sizeof(newer) };
    new_conn(&newer.known);
    newer.added = 1; /* an option that this library would have to ignore */
    assert_true(weft_conn_open(me.queue, &newer.known, &conn) < 0);
    assert_error(weft_conn_query(conn, &(weft_conn_info){ 0 }), WEFT_E_INVALID, "size");
}

static void a_message_longer_than_its_receive_ends_its_connection(void)
{
    const size_t rooms[] = { 0, 10, 5000, BULK };
    for (size_t i = 0; i < COUNT_OF(rooms); i++) {
        size_t room = rooms[i];
        weft_conn *conn = establish(NULL);
        if (me.is_client) {
            assert_ok(weft_send(conn, scratch_pattern(room + 1, 1), room + 1, 0, WEFT_DELIVERED));
            expect(WEFT_SEND, WEFT_E_TOO_LONG);
        } else {
            uint8_t *data = scratch(room + 1);
            weft_op ops[] = { { .type = WEFT_RECV, .id = 1, BUFFER(data, room) },
                              { .type = WEFT_RECV, .id = 2, BUFFER(data, room + 1) } };
            assert_status(weft_post(conn, ops, 2), 2);
            assert_int_equal(expect_op(WEFT_RECV, 1, WEFT_E_TOO_LONG).length,
                             on_adapter() ? 0 : room + 1);
            expect_op(WEFT_RECV, 2, WEFT_E_CANCELLED);
            assert_int_equal(data[room], 0);
        }
        expect(WEFT_CLOSED, WEFT_E_TOO_LONG);
        weft_conn_info info = conn_info(conn);
        assert_contains(info.reason, "receive");
        exchange_messages(me.conn);
    }
}

static void an_access_outside_a_region_is_named(void)
{
    struct area area = share(10, ALLOW_ALL);
    weft_conn *conn = establish(NULL);
    if (me.is_client) {
        assert_ok(weft_read(conn, scratch(11), 11, area.remote, 0, 0));
        expect(WEFT_READ, refused_as(WEFT_E_RANGE));
    }
    expect(WEFT_CLOSED, refused_as(WEFT_E_RANGE));
    weft_conn_info info = conn_info(conn);
    assert_contains(info.reason, on_adapter() ? "range" : "outside");
    exchange_messages(me.conn);
}

static void running_out_of_descriptors_is_named(void)
{
    weft_context *context;
    weft_region *region;
    weft_listener *listener;
    limit_descriptors(0);
    assert_error(weft_open(NULL, &context, NULL), WEFT_E_NO_FILES, "ulimit");
    assert_status(weft_listen(me.queue, any_port(), NULL, &listener),
                  on_adapter() ? WEFT_OK : WEFT_E_NO_FILES);
    assert_ok(weft_region_allocate(me.context, 1, 0, NULL, &region)); /* it does without */
    assert_status(weft_queue_fd(me.queue), WEFT_E_NO_FILES);
    limit_descriptors(256);
    exchange_messages(me.conn);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(each_status_has_its_own_text),
        SOLO_TEST(a_malformed_address_is_named),
        PAIR_TEST(a_port_in_use_is_named),
        SOLO_TEST(a_null_handle_is_refused),
        SOLO_TEST(a_closed_handle_is_stale_even_when_its_place_is_taken),
        SOLO_TEST(closing_a_context_makes_all_its_handles_stale),
        SOLO_TEST(a_handle_of_another_kind_or_none_is_stale),
        SOLO_TEST(objects_of_different_contexts_do_not_mix),
        SOLO_TEST(a_null_argument_is_refused),
        CONNECTED_TEST(a_malformed_operation_is_refused),
        SOLO_TEST(an_impossible_value_is_refused),
        SOLO_TEST(structs_are_read_and_written_only_as_far_as_their_size),
        CONNECTED_TEST(a_message_longer_than_its_receive_ends_its_connection),
        REGION_TESTS(an_access_outside_a_region_is_named),
        CONNECTED_TEST(running_out_of_descriptors_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
