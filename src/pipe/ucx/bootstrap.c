/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The bootstrap of a ucx pipe. The listener offers a random token and its worker's address. The
 * dialler sends a hello through UCX, with the token and its own address, and the listener answers
 * with a hello. So the pipe opens only if UCX carries messages in both directions.
 */
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/module.h"
#include "pipe/ucx/ucx.h"

/* Leaves the dialler time to try its next transport before the handshake or connect expires. */
#define BOOTSTRAP_TIMEOUT (5 * SECOND)

static ucs_status_t ucx_on_hello(void *argument, const void *header_bytes, size_t header_length,
                                 void *data, size_t length, const ucp_am_recv_param_t *param)
{
    struct ucx *ucx = argument;
    struct ucx_header header;
    if (!ucx_accepts_message(ucx, header_bytes, header_length, param, &header) || ucx->has_hello ||
        length > sizeof ucx->peer_address)
        return UCS_OK;
    ucx->has_hello = true;
    if (!ucx->dialler && length) {
        memcpy(ucx->peer_address, data, length);
        ucx->peer_address_length = length;
    }
    return UCS_OK;
}

static int ucx_send_hello(struct ucx *ucx)
{
    int status = ucx_connect(ucx);
    if (status < 0)
        return status;
    ucx->hello.token = ucx->token;
    ucs_status_ptr_t request = ucx_send(ucx, UCX_HELLO, &ucx->hello, ucx->worker->address,
                                        ucx->dialler ? ucx->worker->address_length : 0);
    if (request)
        /* The send continues; a failure would reach the endpoint's error handler. */
        ucp_request_free(request);
    return 0;
}

void ucx_advance_bootstrap(struct ucx *ucx)
{
    if (!ucx->has_hello || ucx->pipe.status)
        return;
    int status = ucx->dialler ? 0 : ucx_send_hello(ucx);
    if (status < 0)
        pipe_fail(&ucx->pipe, status);
    ucx->pipe.open = !ucx->pipe.status;
    timer_stop(&ucx->deadline);
    pipe_schedule(&ucx->pipe);
}

static void ucx_on_bootstrap_timeout(struct timer *timer)
{
    pipe_fail(&CONTAINER_OF(timer, struct ucx, deadline)->pipe,
              FAIL(WEFT_E_TIMEOUT, "nothing came back through UCX; check the firewall, and "
                                   "UCX_NET_DEVICES on both sides"));
}

static void ucx_on_worker_open(void *owner, int status)
{
    struct ucx *ucx = owner;
    if (status == 0)
        status = ucx_set_handler(ucx, UCX_HELLO, ucx_on_hello);
    if (status == 0)
        status = ucx_start(ucx);
    if (status == 0 && ucx->dialler) {
        loop_start_timer(ucx->pipe.host.loop, &ucx->deadline, BOOTSTRAP_TIMEOUT,
                         ucx_on_bootstrap_timeout);
        status = ucx_send_hello(ucx);
    }
    if (status < 0)
        pipe_fail(&ucx->pipe, status);
    pipe_schedule(&ucx->pipe);
}

static int ucx_begin_bootstrap(const struct pipe_host *host, uint64_t token, struct pipe **pipe)
{
    struct ucx *ucx = ucx_create(host, token);
    if (!ucx)
        return fail_with(WEFT_E_NO_MEMORY);
    int status = worker_open(host->jobs, ucx_on_worker_open, ucx, &ucx->worker);
    if (status < 0)
        ucx->pipe.ops->close(&ucx->pipe);
    else
        *pipe = &ucx->pipe;
    return status;
}

/* ---- The listener ---- */

static int ucx_offer(const struct pipe_host *host, const struct pipe_blob *question,
                     struct pipe_blob *out, struct pipe **pipe)
{
    uint64_t token = 0;
    (void)question;
    (void)out;
    int status = random_bytes(&token, sizeof token);
    return status < 0 ? status : ucx_begin_bootstrap(host, token, pipe);
}

static bool ucx_finish_offer(struct pipe *pipe, struct pipe_blob *out)
{
    const struct ucx *ucx = ucx_of(pipe);
    if (!ucx->started)
        return false;
    memcpy(out->bytes, &ucx->token, sizeof ucx->token);
    memcpy(out->bytes + sizeof ucx->token, ucx->worker->address, ucx->worker->address_length);
    out->length = sizeof ucx->token + ucx->worker->address_length;
    return true;
}

/* ---- The dialler ---- */

static int ucx_join(const struct pipe_host *host, const struct pipe_blob *given, struct pipe **pipe)
{
    uint64_t token = 0;
    if (given->length <= sizeof token)
        return FAIL(WEFT_E_PROTOCOL, "the offer is too short");
    memcpy(&token, given->bytes, sizeof token);
    int status = ucx_begin_bootstrap(host, token, pipe);
    if (status < 0)
        return status;
    struct ucx *ucx = ucx_of(*pipe);
    ucx->dialler = true;
    ucx->peer_address_length = given->length - sizeof token;
    memcpy(ucx->peer_address, given->bytes + sizeof token, ucx->peer_address_length);
    return 0;
}

static int ucx_check(const struct settings *settings)
{
    (void)settings;
    return worker_check();
}

static const struct pipe_kind ucx_kind = {
    .name = "ucx",
    .summary = "UCP active messages, on any network that UCX drives",
    .check = ucx_check,
    .offer = ucx_offer,
    .finish_offer = ucx_finish_offer,
    .join = ucx_join,
};

DEFINE_MODULE(ucx_kind);
