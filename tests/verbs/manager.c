/* SPDX-License-Identifier: BSD-3-Clause */
/* librdmacm, the connection manager: its events, private data, ports and synchronous ids. */
#include "fixture.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CONNECT_DATA = 56, ACCEPT_DATA = 196, REJECT_DATA = 148 };
enum { NO_LISTENER = 8, BY_PROGRAM = 28 };

static const struct ibv_qp_cap cap = { DEPTH, DEPTH, 1, 1, 64 };

/* `server` is the id of the latest request. It shares the listener's channel. */
static struct rdma_cm_id *listener, *server, *client;
static enum rdma_port_space space = RDMA_PS_TCP;

static struct sockaddr *loopback(__be16 port)
{
    static struct sockaddr_in address;
    address = (struct sockaddr_in){ AF_INET, port, { htonl(INADDR_LOOPBACK) } };
    return (struct sockaddr *)&address;
}

/* A copy of an event that has been acknowledged. The private data is valid until the next call. */
static struct rdma_cm_event check_event(struct rdma_event_channel *channel,
                                        enum rdma_cm_event_type type, int status, const char *file,
                                        int line)
{
    static uint8_t data[UINT8_MAX];
    struct rdma_cm_event *event;
    if (!is_readable_within(channel->fd, PATIENCE_US))
        fail_at(file, line, "%s did not come", rdma_event_str(type));
    assert_ok(rdma_get_cm_event(channel, &event));
    struct rdma_cm_event copy = *event;
    if (copy.event != type || copy.status != status)
        fail_at(file, line, "expected %s with status %d, not %s with %d", rdma_event_str(type),
                status, rdma_event_str(copy.event), copy.status);
    if (copy.param.conn.private_data)
        copy.param.conn.private_data =
            memcpy(data, copy.param.conn.private_data, copy.param.conn.private_data_len);
    assert_ok(rdma_ack_cm_event(event));
    return copy;
}

#define expect_event(id, type, status)                                                             \
    check_event((id)->channel, RDMA_CM_EVENT_##type, status, HERE)
#define expect_no_event(id) assert_false(is_readable_within((id)->channel->fd, QUIET_US))

/* An id with a channel of its own. */
static struct rdma_cm_id *new_id(void)
{
    static int context;
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_id *id;
    assert_non_null(channel);
    assert_ok(rdma_create_id(channel, &id, &context, space));
    return id;
}

static void destroy_id(struct rdma_cm_id **id)
{
    struct rdma_event_channel *channel = (*id)->channel;
    rdma_destroy_qp(*id);
    assert_ok(rdma_destroy_id(*id));
    if (id != &server)
        rdma_destroy_event_channel(channel);
    *id = NULL;
}

static void destroy_ids(void)
{
    struct rdma_cm_id **ids[] = { &client, &server, &listener };
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        if (*ids[i])
            destroy_id(ids[i]);
}

static void add_qp(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr attr = { .cap = cap, .qp_type = id->qp_type };
    assert_ok(rdma_create_qp(id, NULL, &attr));
}

static __be16 start_listening(void)
{
    listener = new_id();
    assert_ok(rdma_bind_addr(listener, loopback(0)));
    assert_ok(rdma_listen(listener, 1));
    return rdma_get_src_port(listener);
}

static void resolve(__be16 port)
{
    client = new_id();
    assert_ok(rdma_resolve_addr(client, NULL, loopback(port), 1000));
    assert_ptr_equal(expect_event(client, ADDR_RESOLVED, 0).id, client);
    assert_ok(rdma_resolve_route(client, 1000));
    expect_event(client, ROUTE_RESOLVED, 0);
}

static void dial(__be16 port)
{
    resolve(port);
    add_qp(client);
    assert_ok(rdma_connect(client, NULL));
}

static struct rdma_cm_event take_request(void)
{
    struct rdma_cm_event event = expect_event(listener, CONNECT_REQUEST, 0);
    assert_ptr_equal(event.listen_id, listener);
    assert_ptr_not_equal(event.id, listener);
    assert_ptr_equal(event.id->context, listener->context);
    add_qp(server = event.id);
    return event;
}

static void accept_and_establish(void)
{
    assert_ok(rdma_accept(server, NULL));
    expect_event(client, ESTABLISHED, 0);
    assert_ptr_equal(expect_event(server, ESTABLISHED, 0).id, server);
}

static void connect_pair(void)
{
    dial(start_listening());
    take_request();
    accept_and_establish();
}

static enum ibv_qp_state qp_state(const struct rdma_cm_id *id)
{
    return state_of(&(struct end){ .qp = id->qp });
}

static void send_text(struct rdma_cm_id *id)
{
    char text[] = "hello";
    assert_ok(
        rdma_post_send(id, NULL, text, sizeof text, NULL, IBV_SEND_INLINE | IBV_SEND_SIGNALED));
}

static void receive_text(struct rdma_cm_id *id)
{
    char text[8] = "";
    struct ibv_mr *mr = rdma_reg_msgs(id, text, sizeof text);
    struct ibv_wc wc;
    assert_ok(rdma_post_recv(id, NULL, text, sizeof text, mr));
    assert_int_equal(rdma_get_recv_comp(id, &wc), 1);
    assert_int_equal(wc.status, IBV_WC_SUCCESS);
    assert_string_equal(text, "hello");
    assert_ok(rdma_dereg_mr(mr));
}

#define expect_sent(id, status_name)                                                               \
    assert_int_equal(next_completion((id)->send_cq, HERE).status, IBV_WC_##status_name)

static void pass_text(struct rdma_cm_id *from, struct rdma_cm_id *to)
{
    send_text(from);
    receive_text(to);
    expect_sent(from, SUCCESS);
}

static void check_padded(struct rdma_cm_event event, size_t length, size_t padded_length)
{
    const uint8_t *data = event.param.conn.private_data;
    assert_int_equal(event.param.conn.private_data_len, padded_length);
    assert_pattern(data, length, 1);
    assert_filled(data + length, padded_length - length, 0);
}

static struct rdma_conn_param *with_data(uint8_t length)
{
    static uint8_t data[UINT8_MAX];
    static struct rdma_conn_param param;
    pattern_fill(data, sizeof data, 1);
    param = (struct rdma_conn_param){ data, length };
    return &param;
}

/* ---- Connecting ---- */

static void the_events_of_a_connection_come_in_order(void)
{
    struct rdma_conn_param param = {
        .responder_resources = 3, .initiator_depth = 5, .retry_count = 6, .rnr_retry_count = 7
    };
    resolve(start_listening());
    add_qp(client);
    assert_int_equal(qp_state(client), IBV_QPS_INIT);
    assert_ok(rdma_connect(client, &param));
    param = take_request().param.conn;
    assert_int_equal(param.responder_resources, 5);
    assert_int_equal(param.initiator_depth, 3);
    assert_int_equal(param.retry_count, 6);
    assert_int_equal(param.qp_num, client->qp->qp_num);
    assert_memory_equal(rdma_get_peer_addr(server), rdma_get_local_addr(client), 8);
    assert_memory_equal(rdma_get_local_addr(server), loopback(rdma_get_src_port(listener)), 8);

    param = (struct rdma_conn_param){ .responder_resources = 4, .initiator_depth = 2 };
    assert_ok(rdma_accept(server, &param));
    send_text(server);
    assert_true(is_readable_within(client->channel->fd, PATIENCE_US));
    expect_no_event(server);
    param = expect_event(client, ESTABLISHED, 0).param.conn;
    assert_int_equal(param.responder_resources, 2);
    assert_int_equal(param.initiator_depth, 4);
    expect_event(server, ESTABLISHED, 0);
    receive_text(client);
    expect_sent(server, SUCCESS);
    pass_text(client, server);
    destroy_ids();
}

static void private_data_is_padded_and_limited(void)
{
    __be16 port = start_listening();
    for (int is_full = 0; is_full < 2; is_full++) {
        uint8_t connect = is_full ? CONNECT_DATA : 3, accept = is_full ? ACCEPT_DATA : 0;
        resolve(port);
        add_qp(client);
        assert_minus_1(rdma_connect(client, with_data(CONNECT_DATA + 1)), EINVAL, "here is 56");
        assert_ok(rdma_connect(client, with_data(connect)));
        check_padded(take_request(), connect, CONNECT_DATA);
        assert_minus_1(rdma_accept(server, with_data(ACCEPT_DATA + 1)), EINVAL, "here is 196");
        assert_ok(rdma_accept(server, with_data(accept)));
        check_padded(expect_event(client, ESTABLISHED, 0), accept, ACCEPT_DATA);
        destroy_id(&server);
        destroy_id(&client);
    }
    destroy_ids();
}

static void a_rejection_has_its_reason_and_its_data(void)
{
    const void *data = with_data(0)->private_data;
    __be16 port = start_listening();
    dial(port);
    take_request();
    assert_minus_1(rdma_reject(server, data, REJECT_DATA + 1), EINVAL, "here is 148");
    assert_ok(rdma_reject(server, data, 5));
    check_padded(expect_event(client, REJECTED, BY_PROGRAM), 5, REJECT_DATA);
    assert_int_equal(qp_state(client), IBV_QPS_ERR);
    destroy_id(&client);
    destroy_id(&server);

    dial(port);
    take_request();
    destroy_id(&server);
    expect_event(client, REJECTED, BY_PROGRAM);
    destroy_ids();
}

static void a_port_with_no_listener_rejects(void)
{
    listener = new_id();
    assert_ok(rdma_bind_addr(listener, loopback(0)));
    __be16 port = rdma_get_src_port(listener);
    int64_t began = now_us();
    dial(port);
    expect_event(client, REJECTED, NO_LISTENER);
    assert_true(now_us() - began >= 200 * MILLISECOND); /* the time that a late listener gets */
    destroy_ids();
    dial(port);
    expect_event(client, REJECTED, NO_LISTENER);
    destroy_ids();
}

/* False if the request was rejected, as it is if this process stalls for a fifth of a second. */
static bool late_listener_gets_request(void)
{
    listener = new_id();
    assert_ok(rdma_bind_addr(listener, loopback(0)));
    dial(rdma_get_src_port(listener));
    sleep_us(2 * QUIET_US);
    assert_ok(rdma_listen(listener, 1));
    WAIT_UNTIL(is_readable_within(listener->channel->fd, 0) ||
               is_readable_within(client->channel->fd, 0));
    if (is_readable_within(listener->channel->fd, 0))
        return true;
    destroy_ids();
    return false;
}

static void a_server_can_listen_a_moment_after_it_was_dialled(void)
{
    WAIT_UNTIL(late_listener_gets_request());
    take_request();
    accept_and_establish();
    destroy_ids();
}

static void a_dialler_that_gives_up_rejects_the_accept(void)
{
    dial(start_listening());
    take_request();
    destroy_id(&client);
    assert_ok(rdma_accept(server, NULL));
    expect_event(server, REJECTED, BY_PROGRAM);
    destroy_ids();
}

static void destroying_a_listener_rejects_only_requests_that_are_not_taken(void)
{
    __be16 port = start_listening();
    struct rdma_event_channel *channel = listener->channel;
    dial(port);
    take_request();
    struct rdma_cm_id *first = client;
    dial(port);
    assert_true(is_readable_within(channel->fd, PATIENCE_US));
    assert_ok(rdma_destroy_id(listener));
    listener = NULL;
    expect_event(client, REJECTED, BY_PROGRAM);
    destroy_id(&client);
    client = first;
    accept_and_establish();
    destroy_ids();
    rdma_destroy_event_channel(channel);
}

static void a_program_can_connect_a_queue_pair_of_its_own(void)
{
    struct end *end = END(0);
    resolve(start_listening());
    assert_ok(rdma_connect(client, &(struct rdma_conn_param){ .qp_num = end->qp->qp_num }));
    take_request();
    assert_ok(rdma_accept(server, NULL));
    expect_event(client, CONNECT_RESPONSE, 0);
    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
        struct ibv_qp_attr attr = { .qp_state = state };
        int mask;
        assert_ok(rdma_init_qp_attr(client, &attr, &mask));
        assert_ok(ibv_modify_qp(end->qp, &attr, mask));
    }
    expect_no_event(server);
    assert_ok(rdma_establish(client));
    expect_event(server, ESTABLISHED, 0);
    post_receive(end, 1, 0, 8);
    send_text(server);
    expect(end, 1, SUCCESS);
    destroy_ids();
}

static void calls_out_of_order_are_refused(void)
{
    struct ibv_qp_init_attr attr = { .cap = cap, .qp_type = IBV_QPT_RC };
    client = new_id();
    assert_minus_1(rdma_create_qp(client, NULL, &attr), EINVAL, "no device yet");
    assert_minus_1(rdma_resolve_route(client, 1), EINVAL, "after rdma_resolve_addr()");
    assert_minus_1(rdma_connect(client, NULL), EINVAL, "after rdma_resolve_route()");
    assert_minus_1(rdma_accept(client, NULL), EINVAL, "no connection request");
    assert_minus_1(rdma_disconnect(client), EINVAL, "not connected");
    assert_minus_1(rdma_bind_addr(client, &(struct sockaddr){ AF_UNIX }), EAFNOSUPPORT, "family");
    destroy_ids();
}

/* ---- Disconnecting ---- */

static void each_side_gets_one_disconnect(void)
{
    for (int round = 0; round < 2; round++) {
        connect_pair();
        struct rdma_cm_id *first = round ? client : server, *second = round ? server : client;
        pass_text(first, second);
        send_text(first);
        assert_ok(rdma_disconnect(first));
        expect_sent(first, WR_FLUSH_ERR);
        expect_event(first, DISCONNECTED, 0);
        expect_event(second, DISCONNECTED, 0);
        assert_int_equal(qp_state(first), IBV_QPS_ERR);
        assert_int_equal(qp_state(second), IBV_QPS_RTS);
        assert_ok(rdma_disconnect(second));
        assert_int_equal(qp_state(second), IBV_QPS_ERR);
        expect_no_event(first);
        expect_no_event(second);
        destroy_ids();
    }
}

/* The disconnect and the acknowledgement travel apart, so the disconnect may arrive first. */
static void a_send_that_was_received_is_not_flushed(void)
{
    for (int round = 0; round < 20; round++) {
        connect_pair();
        send_text(client);
        receive_text(server);
        assert_ok(rdma_disconnect(server));
        expect_event(client, DISCONNECTED, 0);
        assert_ok(rdma_disconnect(client));
        expect_sent(client, SUCCESS);
        destroy_ids();
    }
}

static void connect_and_stay(struct peer *parent)
{
    __be16 port;
    peer_receive(parent, &port, sizeof port);
    dial(port);
    expect_event(client, ESTABLISHED, 0);
    receive_text(client);
    await_death();
}

static void accept_from(struct peer *peer)
{
    __be16 port = start_listening();
    peer_send(peer, &port, sizeof port);
    take_request();
}

static void a_killed_peer_disconnects(void)
{
    struct peer *peer = start_peer(connect_and_stay);
    accept_from(peer);
    assert_ok(rdma_accept(server, NULL));
    expect_event(server, ESTABLISHED, 0);
    send_text(server);
    expect_sent(server, SUCCESS);
    peer_kill(peer);
    expect_event(server, DISCONNECTED, 0);
    send_text(server);
    expect_sent(server, RETRY_EXC_ERR);
    destroy_ids();
}

static void send_and_leave(struct peer *parent)
{
    __be16 port;
    peer_receive(parent, &port, sizeof port);
    dial(port);
    expect_event(client, ESTABLISHED, 0);
    send_text(client);
    expect_sent(client, SUCCESS);
    assert_ok(rdma_disconnect(client));
    destroy_ids();
}

static void a_peer_that_leaves_at_once_has_been_established(void)
{
    struct peer *peer = start_peer(send_and_leave);
    accept_from(peer);
    assert_ok(rdma_accept(server, NULL));
    receive_text(server);
    peer_finish(peer);
    expect_event(server, ESTABLISHED, 0);
    expect_event(server, DISCONNECTED, 0);
    destroy_ids();
}

/* ---- Channels ---- */

static void migrating_moves_the_events_that_wait(void)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_event *event;
    connect_pair();
    assert_ok(rdma_disconnect(server));
    assert_ok(rdma_migrate_id(server, channel));
    assert_ptr_equal(server->channel, channel);
    expect_no_event(listener);
    expect_event(server, DISCONNECTED, 0);
    set_non_blocking(channel->fd);
    assert_int_equal(rdma_get_cm_event(channel, &event), -1);
    assert_int_equal(errno, EAGAIN);
    destroy_ids();
    rdma_destroy_event_channel(channel);
}

static void *wait_for_event(void *event)
{
    rdma_get_cm_event(listener->channel, event);
    return NULL;
}

static struct rdma_event_channel *deserted; /* static, so that it is no leak to a sanitizer */
static atomic_int waiter_id;

static void *wait_on_deserted_channel(void *event)
{
    waiter_id = gettid();
    rdma_get_cm_event(deserted, event);
    return NULL;
}

static bool waiter_is_reading(void)
{
    char path[64], text[16] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", waiter_id);
    FILE *file = fopen(path, "r");
    bool is_reading =
        file && fgets(text, sizeof text, file) && text[0] != 'r' && atoi(text) == SYS_read;
    if (file)
        fclose(file);
    return is_reading;
}

static void a_thread_may_be_left_waiting_on_a_destroyed_channel(void)
{
    struct rdma_cm_event *event;
    pthread_t thread;
    void *result;
    assert_non_null(deserted = rdma_create_event_channel());
    int fd = deserted->fd;
    assert_ok(pthread_create(&thread, NULL, wait_on_deserted_channel, &event));
    WAIT_UNTIL(waiter_is_reading());
    rdma_destroy_event_channel(deserted);
    assert_ok(eventfd_write(fd, 1)); /* as the last event before the destruction would */
    WAIT_UNTIL(!is_readable_within(fd, 0) && waiter_is_reading());
    assert_ok(pthread_cancel(thread));
    assert_ok(pthread_join(thread, &result));
    assert_ptr_equal(result, PTHREAD_CANCELED);
}

static atomic_bool is_destroyed;

static void *destroy_in_thread(void *id)
{
    destroy_id(id);
    is_destroyed = true;
    return NULL;
}

static void a_wait_can_be_cancelled_and_a_destroy_waits_for_acknowledgements(void)
{
    struct rdma_cm_event *event;
    pthread_t thread;
    void *result;
    connect_pair();
    assert_ok(pthread_create(&thread, NULL, wait_for_event, &event));
    expect_no_event(listener);
    assert_ok(pthread_cancel(thread));
    assert_ok(pthread_join(thread, &result));
    assert_ptr_equal(result, PTHREAD_CANCELED);

    assert_ok(rdma_disconnect(client));
    assert_ok(rdma_get_cm_event(server->channel, &event));
    assert_ok(pthread_create(&thread, NULL, destroy_in_thread, &server));
    sleep_us(2 * QUIET_US);
    assert_false(is_destroyed);
    assert_ok(rdma_ack_cm_event(event));
    WAIT_UNTIL(is_destroyed);
    assert_ok(pthread_join(thread, NULL));
    destroy_ids();
}

/* ---- Synchronous ids ---- */

static struct rdma_cm_id *new_endpoint(__be16 port, int flags)
{
    struct rdma_addrinfo hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP }, *info;
    struct ibv_qp_init_attr attr = { .cap = cap };
    struct rdma_cm_id *id;
    char service[8];
    snprintf(service, sizeof service, "%u", ntohs(port));
    assert_ok(rdma_getaddrinfo(LOOPBACK, service, &hints, &info));
    assert_ok(rdma_create_ep(&id, info, NULL, &attr));
    rdma_freeaddrinfo(info);
    return id;
}

static void dial_synchronously(struct peer *parent)
{
    __be16 port;
    peer_receive(parent, &port, sizeof port);
    struct rdma_cm_id *id = new_endpoint(port, 0);
    assert_int_equal(rdma_connect(id, NULL), -1);
    assert_int_equal(errno, ECONNREFUSED);
    rdma_destroy_ep(id);

    id = new_endpoint(port, 0);
    assert_ok(rdma_connect(id, with_data(4)));
    check_padded(*id->event, 7, ACCEPT_DATA);
    send_text(id);
    expect_sent(id, SUCCESS);
    assert_ok(rdma_disconnect(id));
    rdma_destroy_ep(id);
}

static void synchronous_calls_wait_for_their_events(void)
{
    struct peer *peer = start_peer(dial_synchronously);
    struct rdma_cm_id *passive = new_endpoint(0, RAI_PASSIVE), *id;
    __be16 port = rdma_get_src_port(passive);
    assert_ok(rdma_listen(passive, 1));
    peer_send(peer, &port, sizeof port);
    assert_ok(rdma_get_request(passive, &id));
    assert_ok(rdma_reject(id, NULL, 0));
    rdma_destroy_ep(id);

    assert_ok(rdma_get_request(passive, &id));
    rdma_destroy_ep(passive);
    check_padded(*id->event, 4, CONNECT_DATA);
    assert_ok(rdma_accept(id, with_data(7)));
    assert_int_equal(id->event->event, RDMA_CM_EVENT_ESTABLISHED);
    receive_text(id);
    peer_finish(peer);
    assert_ok(rdma_disconnect(id));
    rdma_destroy_ep(id);
}

/* ---- Ports ---- */

static void the_udp_port_space_resolves_a_ud_queue_pair(void)
{
    char text[GRH + 8] = "hello";
    space = RDMA_PS_UDP;
    __be16 port = start_listening();
    dial(port);
    take_request();
    assert_ok(rdma_reject(server, NULL, 0));
    expect_event(client, UNREACHABLE, 2);
    destroy_id(&client);
    destroy_id(&server);

    dial(port);
    take_request();
    assert_ok(rdma_accept(server, with_data(9)));
    struct rdma_cm_event event = expect_event(client, ESTABLISHED, 0);
    check_padded(event, 9, 136);
    assert_int_equal(event.param.ud.qp_num, server->qp->qp_num);
    assert_int_equal(event.param.ud.qkey, RDMA_UDP_QKEY);
    struct ibv_ah *ah = ibv_create_ah(client->pd, &event.param.ud.ah_attr);
    struct ibv_mr *mr = rdma_reg_msgs(server, text, sizeof text);
    assert_ok(rdma_post_recv(server, NULL, text, sizeof text, mr));
    assert_ok(
        rdma_post_ud_send(client, NULL, text, 6, NULL, IBV_SEND_INLINE, ah, event.param.ud.qp_num));
    assert_int_equal(next_completion(server->recv_cq, HERE).status, IBV_WC_SUCCESS);
    assert_string_equal(text + GRH, "hello");
    expect_no_event(server);
    expect_no_event(client);
    assert_ok(ibv_destroy_ah(ah));
    assert_ok(rdma_dereg_mr(mr));
    destroy_ids();
}

/* Another program may hold the TCP port of that number, so this tries several. */
static void a_tcp_listener_can_have_the_same_port_number(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (int tries = 1; bind(fd, loopback(start_listening()), sizeof(struct sockaddr_in));
         tries++) {
        assert_in_range(tries, 1, 20);
        destroy_ids();
    }
    assert_ok(listen(fd, 1));
    dial(htons(tcp_port(fd)));
    take_request();
    accept_and_establish();
    assert_false(is_readable_within(fd, 0));
    close(fd);
    destroy_ids();
}

static void a_port_in_use_and_a_bad_offset_are_explained(void)
{
    __be16 port = start_listening();
    client = new_id();
    assert_minus_1(rdma_bind_addr(client, loopback(port)), EADDRINUSE, "cannot bind to port %u",
                   ntohs(port));
    destroy_ids();
    setenv("WEFT_VERBS_PORT_OFFSET", "1x", true);
    client = new_id();
    assert_minus_1(rdma_bind_addr(client, loopback(0)), EINVAL, "WEFT_VERBS_PORT_OFFSET is '1x'");
    destroy_ids();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        VERBS_TEST(the_events_of_a_connection_come_in_order),
        VERBS_TEST(private_data_is_padded_and_limited),
        VERBS_TEST(a_rejection_has_its_reason_and_its_data),
        VERBS_TEST(a_port_with_no_listener_rejects),
        VERBS_TEST(a_server_can_listen_a_moment_after_it_was_dialled),
        VERBS_TEST(a_dialler_that_gives_up_rejects_the_accept),
        VERBS_TEST(destroying_a_listener_rejects_only_requests_that_are_not_taken),
        VERBS_TEST(a_program_can_connect_a_queue_pair_of_its_own),
        VERBS_TEST(calls_out_of_order_are_refused),
        VERBS_TEST(each_side_gets_one_disconnect),
        VERBS_TEST(a_thread_may_be_left_waiting_on_a_destroyed_channel),
        VERBS_TEST(a_send_that_was_received_is_not_flushed),
        VERBS_TEST(a_killed_peer_disconnects),
        VERBS_TEST(a_peer_that_leaves_at_once_has_been_established),
        VERBS_TEST(migrating_moves_the_events_that_wait),
        VERBS_TEST(a_wait_can_be_cancelled_and_a_destroy_waits_for_acknowledgements),
        VERBS_TEST(synchronous_calls_wait_for_their_events),
        VERBS_TEST(the_udp_port_space_resolves_a_ud_queue_pair),
        VERBS_TEST(a_tcp_listener_can_have_the_same_port_number),
        VERBS_TEST(a_port_in_use_and_a_bad_offset_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
