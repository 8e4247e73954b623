/* SPDX-License-Identifier: BSD-3-Clause */
/* The duel's endpoint for UCX's tag matching. */
#include "rivals.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

enum { TAG = 1, MAX_ADDRESS = 4 * KIB, SHORT_MESSAGE = KIB, MAX_SETUPS = 2 };

struct ucx {
    struct endpoint endpoint;
    ucp_worker_h worker;
    ucp_ep_h peer;
    struct completions done;
};

static void must_be_ok(ucs_status_t status)
{
    if (status != UCS_OK)
        errx(1, "UCX: %s", ucs_status_string(status));
}

static void on_sent(void *request, ucs_status_t status, void *done)
{
    must_be_ok(status);
    *(bool *)done = true;
    ucp_request_free(request);
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *done)
{
    (void)info;
    on_sent(request, status, done);
}

/* UCX returns a null request for an operation that completed at once, and makes no callback. */
static void note_posted(void *request, bool *done)
{
    if (UCS_PTR_IS_ERR(request))
        must_be_ok(UCS_PTR_STATUS(request));
    *done |= !request;
}

#define WITH_CALLBACK (UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA)

static void send_by_ucx(struct endpoint *endpoint, void *data, size_t length)
{
    struct ucx *ucx = (struct ucx *)endpoint;
    bool *done = &ucx->done.sends[(endpoint->sends - 1) % MAX_WINDOW];
    ucp_request_param_t how = { WITH_CALLBACK, .cb.send = on_sent, .user_data = done };
    note_posted(ucp_tag_send_nbx(ucx->peer, data, length, TAG, &how), done);
    count_done(ucx->done.sends, &endpoint->sent);
}

static void receive_by_ucx(struct endpoint *endpoint, void *data, size_t length)
{
    struct ucx *ucx = (struct ucx *)endpoint;
    bool *done = &ucx->done.receives[(endpoint->receives - 1) % MAX_WINDOW];
    ucp_request_param_t how = { WITH_CALLBACK, .cb.recv = on_received, .user_data = done };
    note_posted(ucp_tag_recv_nbx(ucx->worker, data, length, TAG, UINT64_MAX, &how), done);
    count_done(ucx->done.receives, &endpoint->received);
}

static void poll_ucx(struct endpoint *endpoint)
{
    struct ucx *ucx = (struct ucx *)endpoint;
    ucp_worker_progress(ucx->worker);
    count_done(ucx->done.sends, &endpoint->sent);
    count_done(ucx->done.receives, &endpoint->received);
}

static struct endpoint *open_worker(struct ucx *ucx, const char *transports)
{
    ucp_params_t features = { UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG };
    ucp_worker_params_t single = { UCP_WORKER_PARAM_FIELD_THREAD_MODE, UCS_THREAD_MODE_SINGLE };
    ucp_context_h context;
    ucp_address_t *own;
    size_t length;
    char address[MAX_ADDRESS] = "";
    setenv("UCX_TLS", transports, true);
    must_be_ok(ucp_init(&features, NULL, &context));
    must_be_ok(ucp_worker_create(context, &single, &ucx->worker));
    must_be_ok(ucp_worker_get_address(ucx->worker, &own, &length));
    must_be_ok(length <= sizeof address ? UCS_OK : UCS_ERR_BUFFER_TOO_SMALL);
    send_to_peer(memcpy(address, own, length), sizeof address);
    receive_from_peer(address, sizeof address);

    ucp_ep_params_t peer = { UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = (void *)address };
    must_be_ok(ucp_ep_create(ucx->worker, &peer, &ucx->peer));
    ucx->endpoint = (struct endpoint){ send_by_ucx, receive_by_ucx, poll_ucx };
    return &ucx->endpoint;
}

struct endpoint *open_ucx(enum transport transport, size_t size, int setup)
{
    static struct ucx workers[MAX_SETUPS];
    bool is_long = size > SHORT_MESSAGE;
    if (setup == 1 && transport == SHM && is_long)
        return open_worker(&workers[1], "sm,self"); /* adds cross-memory attach */
    if (setup > 0)
        return NULL;
    if (transport == SHM)
        return open_worker(&workers[0], "posix,self");
    setenv("UCX_NET_DEVICES", "lo", true);
    setenv("UCX_TCP_TX_SEG_SIZE", is_long ? "1024k" : "64k", true);
    setenv("UCX_TCP_RX_SEG_SIZE", is_long ? "1024k" : "64k", true);
    return open_worker(&workers[0], "tcp");
}

void describe_ucx(void)
{
    printf("about\tUCX\t%s\n", ucp_get_version_string());
}
