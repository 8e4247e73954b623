/* SPDX-License-Identifier: BSD-3-Clause */
/* The fixture of the libpscom tests. */
#include "fixture.h"

#include <stdlib.h>

struct here here;

static void note_accept(pscom_connection_t *con)
{
    here.accepted = con;
    here.accepts++;
}

static void note_error(pscom_connection_t *con, pscom_op_t operation, pscom_err_t error)
{
    assert_non_null(con);
    here.operation = operation;
    here.error = error;
    here.errors++;
}

pscom_socket_t *open_socket(const char *name, uint64_t flags)
{
    const char *adapter = getenv("RDMA_ADDR");

    setenv("PSP_NETWORK", adapter ? adapter : "127.0.0.0", false);
    assert_int_equal(pscom_init(PSCOM_VERSION), PSCOM_SUCCESS);
    pscom_socket_t *socket = pscom_open_socket(0, 0, PSCOM_RANK_UNDEFINED, flags);
    assert_non_null(socket);
    pscom_socket_set_name(socket, name);
    socket->ops.con_accept = note_accept;
    socket->ops.con_error = note_error;
    return socket;
}

pscom_socket_t *open_listening(const char *name)
{
    pscom_socket_t *socket = open_socket(name, PSCOM_SOCK_FLAG_INTER_JOB);
    assert_int_equal(pscom_listen(socket, PSCOM_ANYPORT), PSCOM_SUCCESS);
    return socket;
}

struct endpoint endpoint_of(pscom_socket_t *socket)
{
    struct endpoint endpoint = { "" };
    char *text = NULL;

    assert_int_equal(pscom_socket_get_ep_str(socket, &text), PSCOM_SUCCESS);
    snprintf(endpoint.text, sizeof endpoint.text, "%s", text);
    pscom_socket_free_ep_str(text);
    return endpoint;
}

pscom_connection_t *connect_to(pscom_socket_t *socket, const char *endpoint, uint64_t flags)
{
    pscom_connection_t *con = pscom_open_connection(socket);
    assert_int_equal(pscom_connect(con, endpoint, PSCOM_RANK_UNDEFINED, flags), PSCOM_SUCCESS);
    return con;
}

/* ---- The pair ---- */

struct plan {
    void (*far_end)(void);
    uint64_t flags;
};

static void join(struct peer *peer, uint64_t flags, bool near)
{
    here.peer = peer;
    here.socket = open_listening(near ? "near" : "far");
    struct endpoint own = endpoint_of(here.socket);
    peer_send(peer, &own, sizeof own);
    peer_receive(peer, &here.far, sizeof here.far);
    if (flags == ON_DEMAND || (flags == DIRECT && near)) {
        here.con = connect_to(here.socket, here.far.text, flags);
    } else if (flags) {
        PROGRESS_UNTIL(here.accepted);
        here.con = here.accepted;
    }
    peer_meet(peer, "paired");
}

static void run_far_end(struct peer *parent, void *arg)
{
    const struct plan *plan = arg;

    join(parent, plan->flags, false);
    plan->far_end();
    pscom_close_socket(NULL);
}

void pair_up(void (*far_end)(void), uint64_t flags)
{
    join(peer_start(run_far_end, &(struct plan){ far_end, flags }), flags, true);
}

void part(void)
{
    pscom_close_socket(NULL);
    peer_finish(here.peer);
}

void await_step(const char *step)
{
    PROGRESS_UNTIL(peer_has_spoken(here.peer));
    peer_await(here.peer, step);
}

void meet(const char *step)
{
    peer_tell(here.peer, step);
    await_step(step);
}

void progress_a_while(void)
{
    int64_t until = now_us() + QUIET_US;
    PROGRESS_UNTIL(now_us() > until);
}

pscom_con_type_t expected_type(void)
{
    if (transport_is("ucx"))
        return PSCOM_CON_TYPE_UCP;
    if (on_adapter())
        return PSCOM_CON_TYPE_OPENIB;
    return transport_is("shm") ? PSCOM_CON_TYPE_SHM : PSCOM_CON_TYPE_TCP;
}

/* ---- Messages ---- */

static int has_tag(pscom_request_t *request, pscom_connection_t *con, pscom_header_net_t *header)
{
    uint32_t tag = 0;

    (void)con;
    memcpy(&tag, header + 1, sizeof tag);
    return request->user->tag == ANY_TAG || request->user->tag == tag;
}

pscom_request_t *new_request(pscom_connection_t *con, uint32_t tag, size_t length)
{
    pscom_request_t *request = PSCOM_REQUEST_CREATE();

    pscom_req_prepare(request, con, zeroes_new(length), length, &tag, sizeof tag);
    request->user->tag = tag;
    request->ops.recv_accept = has_tag;
    return request;
}

pscom_request_t *post_send(pscom_connection_t *con, uint32_t tag, size_t length)
{
    pscom_request_t *request = new_request(con, tag, length);
    pattern_fill(request->data, length, tag);
    pscom_post_send(request);
    return request;
}

pscom_request_t *post_receive(pscom_connection_t *con, uint32_t tag, size_t room)
{
    pscom_request_t *request = new_request(con, tag, room);
    pscom_post_recv(request);
    return request;
}

void release(pscom_request_t *request)
{
    free(request->data);
    pscom_request_free(request);
}

void expect_state(pscom_request_t *request, pscom_req_state_t state)
{
    pscom_wait(request);
    assert_int_equal(request->state, state);
    release(request);
}

void expect_message(pscom_request_t *request, uint32_t tag, size_t length)
{
    pscom_wait(request);
    assert_int_equal(request->state, RECEIVED);
    assert_int_equal(request->xheader.user, tag);
    assert_int_equal(request->header.data_len, length);
    assert_pattern(request->data, length, tag);
    release(request);
}

void send_message(uint32_t tag, size_t length)
{
    expect_state(post_send(here.con, tag, length), SENT);
}

void receive_message(uint32_t tag, size_t length)
{
    expect_message(post_receive(here.con, tag, length), tag, length);
}

/* ---- The log ---- */

static int log_fd;

void capture_log(void)
{
    log_fd = memory_file_in("PSP_DEBUG_OUT");
}

const char *logged(void)
{
    return file_text(log_fd);
}
