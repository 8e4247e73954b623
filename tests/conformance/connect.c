/* SPDX-License-Identifier: BSD-3-Clause */
/* Making a connection: private data, states, and each way in which it can fail. */
#include "fixture.h"

#include <stdalign.h>
#include <sys/socket.h>

/* What an adapter carries, and pads to. */
enum { ON_CONNECT = 56, ON_ACCEPT = 196, ON_REJECT = 148 };

static const size_t private_lengths[] = { 0, 1, 57, WEFT_MAX_PRIVATE_DATA };

static size_t fitted(size_t length, size_t room)
{
    return on_adapter() && length > room ? room : length;
}

static void check_private_data(weft_event event, size_t length, size_t room, uint64_t seed)
{
    length = fitted(length, room);
    assert_int_equal(event.length, on_adapter() ? room : length);
    if (event.length > length)
        assert_filled((uint8_t *)event.data + length, event.length - length, 0);
    assert_pattern(event.data, length, seed);
    if (length > 0) {
        assert_int_equal((uintptr_t)event.data % alignof(max_align_t), 0);
        pattern_fill(event.data, length, seed); /* it is writable */
    }
}

static weft_conn *dial_with_private_data(size_t length)
{
    weft_conn *conn = new_conn(NULL);
    length = fitted(length, ON_CONNECT);
    uint8_t *data = scratch_pattern(length, 1);
    assert_ok(weft_connect(conn, me.address, OPTIONS(connect, .data = data, .length = length)));
    memset(data, 0, length); /* it was copied */
    return conn;
}

static void private_data_travels_on_connect_and_accept(void)
{
    for (size_t i = 0; i < COUNT_OF(private_lengths); i++) {
        size_t length = private_lengths[i];
        if (me.is_client) {
            me.conn = dial_with_private_data(length);
            weft_event connected = expect(WEFT_CONNECTED, WEFT_OK);
            exchange_messages(me.conn);
            check_private_data(connected, length, ON_ACCEPT, 2);
        } else {
            weft_event request = expect(WEFT_REQUEST, WEFT_OK);
            check_private_data(request, length, ON_CONNECT, 1);
            /* The request's own data is valid until the answer returns. */
            length = fitted(length, ON_ACCEPT);
            void *answer = length <= request.length ? request.data : scratch(length);
            pattern_fill(answer, length, 2);
            me.conn = new_conn(NULL);
            assert_ok(weft_accept(request.request, me.conn, answer, length));
            expect(WEFT_CONNECTED, WEFT_OK);
            exchange_messages(me.conn);
        }
    }
}

static void private_data_travels_on_reject(void)
{
    for (size_t i = 0; i < COUNT_OF(private_lengths); i++) {
        size_t length = private_lengths[i];
        if (me.is_client) {
            weft_conn *conn = dial_with_private_data(length);
            weft_event closed = expect(WEFT_CLOSED, WEFT_E_REJECTED);
            assert_ptr_equal(closed.conn, conn);
            check_private_data(closed, length, ON_REJECT, 2);
        } else {
            weft_request *request = expect(WEFT_REQUEST, WEFT_OK).request;
            assert_ok(weft_reject(request, scratch_pattern(length, 2), fitted(length, ON_REJECT)));
            assert_status(weft_reject(request, NULL, 0), WEFT_E_STALE);
        }
    }
}

static void too_much_private_data_changes_nothing(void)
{
    size_t length = WEFT_MAX_PRIVATE_DATA + 1;
    uint8_t *data = scratch(length);
    weft_conn *conn = new_conn(NULL);
    if (me.is_client) {
        const weft_connect_options *options = OPTIONS(connect, .data = data, .length = length);
        assert_error(weft_connect(conn, me.address, options), WEFT_E_INVALID, "private data");
        assert_ok(weft_connect(conn, me.address, NULL));
    } else {
        weft_request *request = expect(WEFT_REQUEST, WEFT_OK).request;
        assert_error(weft_accept(request, conn, data, length), WEFT_E_INVALID, "private data");
        assert_error(weft_reject(request, data, length), WEFT_E_INVALID, "private data");
        if (on_adapter()) {
            assert_error(weft_accept(request, conn, data, ON_ACCEPT + 1), WEFT_E_UNSUPPORTED,
                         "196");
            assert_error(weft_reject(request, data, ON_REJECT + 1), WEFT_E_UNSUPPORTED, "148");
        }
        assert_ok(weft_accept(request, conn, NULL, 0));
    }
    expect(WEFT_CONNECTED, WEFT_OK);
}

static void a_connection_tells_its_state(void)
{
    weft_conn *conn = new_conn(OPTIONS(conn, .user = &me));
    weft_conn_info info = conn_info(conn);
    assert_int_equal(info.state, WEFT_STATE_NEW);
    assert_string_equal(info.transport, "");
    assert_string_equal(info.peer, "");

    if (me.is_client) {
        assert_ok(weft_connect(conn, me.address, NULL));
        assert_int_equal(conn_info(conn).state, WEFT_STATE_CONNECTING);
        tell("dialled");
    } else {
        await("dialled");
        assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, conn, NULL, 0));
    }
    assert_ptr_equal(expect(WEFT_CONNECTED, WEFT_OK).user, &me);
    info = conn_info(conn);
    assert_int_equal(info.state, WEFT_STATE_CONNECTED);
    assert_string_equal(info.reason, "");
    meet("connected");

    if (me.is_client)
        assert_ok(weft_disconnect(conn));
    assert_ptr_equal(expect(WEFT_CLOSED, WEFT_OK).user, &me);
    info = conn_info(conn);
    assert_int_equal(info.state, WEFT_STATE_CLOSED);
    assert_int_equal(info.status, WEFT_OK);
    assert_string_not_equal(info.reason, "");
}

static void check_route(const weft_conn_info *info)
{
    assert_string_equal(info->transport, transport());
    assert_string_not_equal(info->why, "");
    assert_string_equal(me.is_client ? info->peer : info->local, me.address);
    assert_contains(me.is_client ? info->local : info->peer, own_host());
}

static void both_sides_tell_the_transport_and_addresses(void)
{
    weft_conn *conn;
    if (me.is_client) {
        assert_ok(weft_dial(me.queue, me.address, &conn));
    } else {
        weft_request *request = expect(WEFT_REQUEST, WEFT_OK).request;
        weft_conn_info asked = { .size = sizeof(asked) };
        assert_ok(weft_request_query(request, &asked));
        check_route(&asked);
        conn = new_conn(NULL);
        assert_ok(weft_accept(request, conn, NULL, 0));
    }
    expect(WEFT_CONNECTED, WEFT_OK);

    weft_conn_info mine = conn_info(conn);
    weft_conn_info theirs;
    check_route(&mine);
    peer_send(me.peer, &mine, sizeof(mine));
    peer_receive(me.peer, &theirs, sizeof(theirs));
    assert_string_equal(mine.peer, theirs.local);
}

static void operations_posted_early_start_once_connected(void)
{
    weft_conn *conn = new_conn(NULL);
    uint8_t *data = scratch(100);
    struct area area = publish(me.is_client ? NULL : area_new(100, ALLOW_ALL, NULL).region);
    if (me.is_client) {
        pattern_fill(data, 100, 1);
        assert_ok(weft_write(conn, data, 100, area.remote, 1, 0));
        assert_ok(weft_send(conn, data, 100, 2, 0));
        expect_quiet();
        assert_ok(weft_connect(conn, me.address, NULL));
        expect(WEFT_CONNECTED, WEFT_OK);
        expect_op(WEFT_WRITE, 1, WEFT_OK);
        expect_op(WEFT_SEND, 2, WEFT_OK);
    } else {
        assert_ok(weft_recv(conn, data, 100, 3));
        assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, conn, NULL, 0));
        expect(WEFT_CONNECTED, WEFT_OK);
        expect_op(WEFT_RECV, 3, WEFT_OK);
        assert_pattern(data, 100, 1);
        assert_pattern(area.data, 100, 1);
    }
}

static void only_a_new_connection_connects_or_accepts(void)
{
    weft_conn *second = new_conn(NULL);
    assert_status(weft_connect(me.conn, me.address, NULL), WEFT_E_STATE);
    if (me.is_client) {
        assert_ok(weft_connect(second, me.address, NULL));
        assert_status(weft_connect(second, me.address, NULL), WEFT_E_STATE);
    } else {
        weft_request *request = expect(WEFT_REQUEST, WEFT_OK).request;
        assert_status(weft_accept(request, me.conn, NULL, 0), WEFT_E_STATE);
        assert_ok(weft_accept(request, second, NULL, 0));
        assert_status(weft_accept(request, new_conn(NULL), NULL, 0), WEFT_E_STALE);
    }
    expect(WEFT_CONNECTED, WEFT_OK);
    exchange_messages(me.conn);
}

static void an_unanswered_request_times_out(void)
{
    weft_conn *conn = new_conn(NULL);
    if (me.is_client) {
        const int64_t timeout_us = SCALED(SECOND / 5, 3 * SECOND);
        int64_t began = now_us();
        assert_ok(weft_connect(conn, me.address, OPTIONS(connect, .timeout_us = timeout_us)));
        expect(WEFT_CLOSED, WEFT_E_TIMEOUT);
        assert_in_range(now_us() - began, timeout_us, 9 * SECOND); /* the default is 10 s */
        tell("gave up");
    } else {
        weft_request *request = expect(WEFT_REQUEST, WEFT_OK).request;
        await("gave up");
        assert_ok(weft_accept(request, conn, NULL, 0));
        expect(WEFT_CONNECTED, WEFT_OK);
        assert_int_equal(next_event(me.queue).type, WEFT_CLOSED);
    }
    exchange_messages(me.conn);
}

static void a_disconnect_cancels_a_connection_under_way(void)
{
    weft_conn *conn = new_conn(NULL);
    if (!me.is_client) {
        weft_request *request = expect(WEFT_REQUEST, WEFT_OK).request;
        tell("asked");
        await("cancelled");
        assert_ok(weft_accept(request, conn, NULL, 0));
        expect(WEFT_CONNECTED, WEFT_OK);
        assert_int_equal(next_event(me.queue).type, WEFT_CLOSED);
        return;
    }
    assert_ok(weft_recv(conn, scratch(1), 1, 1));
    assert_ok(weft_connect(conn, me.address, NULL));
    await("asked");
    assert_ok(weft_disconnect(conn));
    expect_op(WEFT_RECV, 1, WEFT_E_CANCELLED);
    expect(WEFT_CLOSED, WEFT_E_CANCELLED);
    tell("cancelled");
}

static void a_disconnect_waits_for_the_connection_if_there_is_work(void)
{
    weft_conn *conn = new_conn(OPTIONS(conn, .close_timeout_us = PATIENCE_US));
    if (me.is_client) {
        assert_ok(weft_connect(conn, me.address, NULL));
        assert_ok(weft_send(conn, "only", 5, 0, WEFT_SILENT));
        assert_ok(weft_disconnect(conn));
        tell("disconnected");
    } else {
        await("disconnected");
        assert_ok(weft_recv(conn, scratch(5), 5, 0));
        assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, conn, NULL, 0));
    }
    expect(WEFT_CONNECTED, WEFT_OK);
    if (!me.is_client)
        assert_string_equal(expect(WEFT_RECV, WEFT_OK).data, "only");
    expect(WEFT_CLOSED, WEFT_OK);
}

static void a_disconnect_cancels_a_new_connection(void)
{
    weft_conn *conn = new_conn(NULL);
    assert_ok(weft_recv(conn, scratch(1), 1, 1));
    assert_ok(weft_disconnect(conn));
    expect_op(WEFT_RECV, 1, WEFT_E_CANCELLED);
    expect(WEFT_CLOSED, WEFT_E_CANCELLED);
}

static void a_probe_finds_a_sleeping_listener_unseen(void)
{
    if (me.is_client) {
        weft_conn *conn = new_conn(NULL);
        assert_ok(weft_connect(conn, me.address, OPTIONS(connect, .probe = 1)));
        expect(WEFT_CLOSED, WEFT_OK);
        weft_conn_info info = conn_info(conn);
        assert_string_equal(info.transport, transport());
    }
    meet("probed");
    expect_quiet();
}

static void expect_failure(weft_conn *conn, int status)
{
    assert_ptr_equal(expect(WEFT_CLOSED, status).conn, conn);
    weft_conn_info info = conn_info(conn);
    assert_int_equal(info.state, WEFT_STATE_CLOSED);
    assert_int_equal(info.status, status);
    assert_string_not_equal(info.reason, "");
}

static void a_port_without_a_listener_refuses(void)
{
    int fd = bind_own_port(me.address);
    weft_conn *conn = new_conn(NULL);
    assert_ok(weft_send(conn, "x", 1, 1, 0));
    assert_ok(weft_send(conn, "y", 1, 2, WEFT_SILENT));
    assert_ok(weft_connect(conn, me.address, NULL));
    expect_op(WEFT_SEND, 1, WEFT_E_REFUSED);
    expect_op(WEFT_SEND, 2, WEFT_E_CANCELLED);
    expect_failure(conn, WEFT_E_REFUSED);

    conn = new_conn(NULL);
    assert_ok(weft_connect(conn, me.address, OPTIONS(connect, .probe = 1)));
    expect_failure(conn, WEFT_E_REFUSED);
    close(fd);
}

static void a_dial_can_retry_until_someone_listens(void)
{
    weft_conn *conn = new_conn(NULL);
    int placeholder = me.is_client ? -1 : bind_own_port(me.address);
    if (me.is_client) {
        peer_receive(me.peer, me.address, sizeof(me.address));
        assert_ok(
            weft_connect(conn, me.address,
                         OPTIONS(connect, .retry_us = PATIENCE_US, .timeout_us = PATIENCE_US)));
        expect_quiet();
        tell("refused so far");
    } else {
        peer_send(me.peer, me.address, sizeof(me.address));
        await("refused so far");
        close(placeholder);
        assert_ok(weft_listen(me.queue, me.address, NULL, &me.listener));
        assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, conn, NULL, 0));
    }
    expect(WEFT_CONNECTED, WEFT_OK);
}

static void retries_end_at_their_limit_or_the_timeout(void)
{
    const int64_t limit_us = SECOND / 10;
    int fd = bind_own_port(me.address);
    weft_conn *conn = new_conn(NULL);
    int64_t began = now_us();
    assert_ok(weft_connect(conn, me.address, OPTIONS(connect, .retry_us = limit_us)));
    expect_failure(conn, WEFT_E_REFUSED);
    assert_true(now_us() - began >= limit_us / 2);

    assert_ok(weft_connect(new_conn(NULL), me.address,
                           OPTIONS(connect, .retry_us = 2 * PATIENCE_US, .timeout_us = limit_us)));
    int status = next_event(me.queue).status;
    assert_true(status == WEFT_E_TIMEOUT || status == WEFT_E_REFUSED);
    close(fd);
}

static void a_server_that_says_nothing_times_out(void)
{
    int fd = listen_on_own_port(me.address);
    weft_conn *conn = new_conn(NULL);
    const int64_t timeout_us = SCALED(SECOND / 20, PATIENCE_US);
    assert_ok(weft_connect(conn, me.address, OPTIONS(connect, .timeout_us = timeout_us)));
    /* An adapter has ports of its own. */
    expect_failure(conn, on_adapter() ? WEFT_E_REFUSED : WEFT_E_TIMEOUT);
    close(fd);
}

static void a_server_of_another_protocol_is_named_as_such(void)
{
    static const char reply[] = "HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n";
    int fd = listen_on_own_port(me.address);
    weft_conn *conn;
    assert_ok(weft_dial(me.queue, me.address, &conn));
    if (on_adapter()) {
        expect_failure(conn, WEFT_E_REFUSED);
        assert_false(is_readable_within(fd, 0));
        close(fd);
        return;
    }
    int stream = tcp_accept(fd);
    assert_int_equal(write(stream, reply, strlen(reply)), strlen(reply));
    expect_failure(conn, transport_is("tls") ? WEFT_E_DENIED : WEFT_E_PROTOCOL);
    close(stream);
    close(fd);
}

static void a_name_that_does_not_resolve_fails(void)
{
    /* No DNS query can hold a label of more than 63 bytes, so none is sent. */
    static const char address[] =
        "this-label-is-longer-than-the-sixty-three-bytes-that-a-query-can-hold.invalid:1";
    weft_listener *listener;
    assert_error(weft_listen(me.queue, address, NULL, &listener), WEFT_E_RESOLVE, "this-label");
    weft_conn *conn;
    assert_ok(weft_dial(me.queue, address, &conn));
    expect_failure(conn, WEFT_E_RESOLVE);
}

static void a_host_without_a_route_is_unreachable(void)
{
    network_isolate();
    side_open(NULL);
    weft_conn *conn;
    assert_ok(weft_dial(me.queue, NETWORK_FAR ":1", &conn));
    expect_failure(conn, WEFT_E_UNREACHABLE);
    side_finish();
}

static void a_context_connects_to_itself(void)
{
    side_listen(any_port());
    weft_queue *dialler_queue;
    weft_conn *dialler;
    assert_ok(weft_queue_open(me.context, NULL, &dialler_queue));
    assert_ok(weft_dial(dialler_queue, me.address, &dialler));
    weft_conn *acceptor = new_conn(NULL);
    assert_ok(weft_accept(expect(WEFT_REQUEST, WEFT_OK).request, acceptor, NULL, 0));
    expect(WEFT_CONNECTED, WEFT_OK);
    expect_on(dialler_queue, WEFT_CONNECTED, WEFT_OK);

    uint8_t *room = scratch(BULK);
    assert_ok(weft_send(dialler, scratch_pattern(BULK, 1), BULK, 0, 0));
    assert_ok(weft_recv(acceptor, room, BULK, 0));
    expect(WEFT_RECV, WEFT_OK);
    expect_on(dialler_queue, WEFT_SEND, WEFT_OK);
    assert_pattern(room, BULK, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(private_data_travels_on_connect_and_accept),
        PAIR_TEST(private_data_travels_on_reject),
        PAIR_TEST(too_much_private_data_changes_nothing),
        PAIR_TEST(a_connection_tells_its_state),
        PAIR_TEST(both_sides_tell_the_transport_and_addresses),
        PAIR_TEST(operations_posted_early_start_once_connected),
        CONNECTED_TEST(only_a_new_connection_connects_or_accepts),
        CONNECTED_TEST(an_unanswered_request_times_out),
        PAIR_TEST(a_disconnect_cancels_a_connection_under_way),
        PAIR_TEST(a_disconnect_waits_for_the_connection_if_there_is_work),
        SOLO_TEST(a_disconnect_cancels_a_new_connection),
        PAIR_TEST(a_probe_finds_a_sleeping_listener_unseen),
        SOLO_TEST(a_port_without_a_listener_refuses),
        PAIR_TEST(a_dial_can_retry_until_someone_listens),
        SOLO_TEST(retries_end_at_their_limit_or_the_timeout),
        SOLO_TEST(a_server_that_says_nothing_times_out),
        SOLO_TEST(a_server_of_another_protocol_is_named_as_such),
        SOLO_TEST(a_name_that_does_not_resolve_fails),
        ISOLATED_TEST(a_host_without_a_route_is_unreachable),
        SOLO_TEST(a_context_connects_to_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
