/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The ucx pipe's data path. Chunks are batched into UCP active messages. The pipe calls UCX's
 * progress only when the owner has consumed its input, so a slow reader holds up the sender, and
 * memory stays bounded without credits.
 *
 * UCX can take many seconds to notice a dead peer. So the link's initial TCP connection stays open
 * as a *lifeline*, which carries no data and closes when the peer does.
 */
#include "pipe/ucx/ucx.h"

#include <stdlib.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/copy.h"

/* The wait for further input after the lifeline closes, which can overtake the last messages. */
#define GRACE_AFTER_LIFELINE (20 * MILLISECOND)
/*
 * The wait for the lifeline to close after a UCX error. UCX gives the same error for a dead peer
 * and a broken network; the lifeline tells the two apart.
 */
#define GRACE_FOR_LIFELINE SECOND

enum { ARM_FAILURES_TO_BACK_OFF = 64 };

/* ---- Failure ---- */

static void ucx_on_grace_over(struct timer *timer)
{
    struct ucx *ucx = CONTAINER_OF(timer, struct ucx, deadline);
    ucx->grace_over = true;
    pipe_schedule(&ucx->pipe);
}

static void ucx_start_grace(struct ucx *ucx)
{
    ucx->grace_over = false;
    loop_start_timer(ucx->pipe.host.loop, &ucx->deadline,
                     ucx->lifeline ? GRACE_FOR_LIFELINE : GRACE_AFTER_LIFELINE, ucx_on_grace_over);
}

/* Takes the error that FAIL() has just recorded. A pipe in use fails only after a grace period. */
static void ucx_begin_failing(struct ucx *ucx, int status)
{
    if (!ucx->in_use) {
        pipe_fail(&ucx->pipe, status);
    } else if (!ucx->pending_error) {
        ucx->pending_error = status;
        text_copy(ucx->pending_text, sizeof ucx->pending_text, weft_last_error());
        ucx_start_grace(ucx);
    }
}

static void ucx_lose_peer(struct ucx *ucx, ucs_status_t status)
{
    ucx_begin_failing(
        ucx, FAIL(status == UCS_ERR_NO_MEMORY ? WEFT_E_NO_MEMORY : WEFT_E_PEER_SILENT,
                  "UCX lost the peer: %s; check the network, and UCX_NET_DEVICES on both sides",
                  ucs_status_string(status)));
}

/* Only stores the status, because UCX may call this from the job that destroys the worker. */
static void ucx_on_endpoint_error(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    struct ucx *ucx = argument;
    (void)endpoint;
    ucx->endpoint_status = status;
}

static bool ucx_serve_lifeline(struct source *source)
{
    struct pipe *lifeline = pipe_of(source);
    struct ucx *ucx = lifeline->host.owner;
    if (lifeline->committed != lifeline->departed)
        lifeline->ops->flush(lifeline);
    int status = 0;
    if (pipe_has(lifeline, 1))
        status = FAIL(WEFT_E_PROTOCOL, "the peer broke Weft's protocol: it used the lifeline");
    else if (lifeline->status)
        status = FAIL(lifeline->status, "%s", lifeline->failure);
    if (status == 0)
        return false;
    lifeline->ops->close(lifeline);
    ucx->lifeline = NULL;
    if (!ucx->corrupt)
        ucx->pending_error = 0; /* the lifeline's error is more precise than UCX's */
    ucx_begin_failing(ucx, status);
    return true;
}

static void ucx_keep_initial(struct pipe *pipe, struct pipe *initial)
{
    ucx_of(pipe)->lifeline = initial;
    ucx_of(pipe)->in_use = true;
    initial->host.owner = ucx_of(pipe);
    initial->source.serve = ucx_serve_lifeline;
    pipe_schedule(initial);
}

/* ---- Output ---- */

static struct ucx_message *message_at(struct ucx *ucx, uint64_t number)
{
    return &ucx->out[number % UCX_MESSAGES];
}

/* Checks the result of a UCP call. Returns its request, or null if the call completed or failed. */
static ucs_status_ptr_t ucx_check_request(struct ucx *ucx, ucs_status_ptr_t request)
{
    if (LIKELY(!UCS_PTR_IS_ERR(request)))
        return request;
    ucx_lose_peer(ucx, UCS_PTR_STATUS(request));
    return NULL;
}

/* Frees `*request` and sets it to null if it has completed. Returns true if it is then null. */
static bool ucx_request_done(struct ucx *ucx, ucs_status_ptr_t *request)
{
    if (!*request)
        return true;
    ucs_status_t status = ucp_request_check_status(*request);
    if (status == UCS_INPROGRESS)
        return false;
    if (status != UCS_OK)
        ucx_lose_peer(ucx, status);
    ucp_request_free(*request);
    *request = NULL;
    return true;
}

ucs_status_ptr_t ucx_send(struct ucx *ucx, unsigned kind, const struct ucx_header *header,
                          const void *bytes, size_t length)
{
    /* A rendezvous would let later messages overtake. */
    static const ucp_request_param_t eager = { .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                               .flags = UCP_AM_SEND_FLAG_EAGER };
    return ucx_check_request(
        ucx, ucp_am_send_nbx(ucx->endpoint, kind, header, sizeof *header, bytes, length, &eager));
}

static void ucx_reap_sends(struct ucx *ucx)
{
    for (; ucx->oldest != ucx->newest; ucx->oldest++) {
        struct ucx_message *message = message_at(ucx, ucx->oldest);
        if (!ucx_request_done(ucx, &message->request) || ucx->pending_error)
            return;
        ucx->pipe.departed += message->length;
    }
    /* Restart at message 0 when nothing is queued, because its buffer is likely to be cached. */
    ucx->oldest = ucx->newest = ucx->filling ? ucx->newest : 0;
}

static void ucx_flush(struct pipe *pipe)
{
    struct ucx *ucx = ucx_of(pipe);
    if (!ucx->filling || ucx->pending_error)
        return;
    struct ucx_message *message = message_at(ucx, ucx->newest++);
    message->length = ucx->filling;
    message->header = (struct ucx_header){ ucx->token, pipe->committed - ucx->filling };
    ucx->filling = 0;
    message->request = ucx_send(ucx, UCX_DATA, &message->header, message->bytes, message->length);
    ucx_reap_sends(ucx);
    if (ucx->oldest != ucx->newest)
        pipe_schedule(pipe);
}

static uint8_t *ucx_reserve(struct pipe *pipe, size_t size)
{
    struct ucx *ucx = ucx_of(pipe);
    if (ucx->filling + size > UCX_MESSAGE_SIZE)
        ucx_flush(pipe);
    if (UNLIKELY(ucx->newest - ucx->oldest == UCX_MESSAGES || ucx->pending_error))
        return NULL;
    return message_at(ucx, ucx->newest)->bytes + ucx->filling;
}

static void ucx_commit(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct ucx *ucx = ucx_of(pipe);
    copy_bytes(message_at(ucx, ucx->newest)->bytes + ucx->filling + filled, tail, tail_length);
    ucx->filling += filled + tail_length;
    pipe->committed += filled + tail_length;
}

/* A completed send may still be in UCX's buffers, which closing discards. So flush the endpoint. */
static bool ucx_drained(struct pipe *pipe)
{
    static const ucp_request_param_t plain = { .op_attr_mask = 0 };
    struct ucx *ucx = ucx_of(pipe);
    if (ucx->pending_error)
        return true;
    if (pipe->committed != pipe->departed || !ucx_request_done(ucx, &ucx->flush))
        return false;
    if (ucx->flushed_to != pipe->departed) {
        ucx->flushed_to = pipe->departed;
        ucx->flush = ucx_check_request(ucx, ucp_ep_flush_nbx(ucx->endpoint, &plain));
        pipe_schedule(pipe);
    }
    return !ucx->flush;
}

/* ---- Input ---- */

bool ucx_accepts_message(const struct ucx *ucx, const void *bytes, size_t length,
                         const ucp_am_recv_param_t *param, struct ucx_header *header)
{
    if (length != sizeof *header || param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)
        return false;
    memcpy(header, bytes, sizeof *header);
    return header->token == ucx->token;
}

static ucs_status_t ucx_on_data(void *argument, const void *header_bytes, size_t header_length,
                                void *data, size_t length, const ucp_am_recv_param_t *param)
{
    struct ucx *ucx = argument;
    struct pipe *pipe = &ucx->pipe;
    struct ucx_header header;
    if (!ucx_accepts_message(ucx, header_bytes, header_length, param, &header) || ucx->corrupt)
        return UCS_OK;
    ucx->corrupt = header.position != ucx->received || length > UCX_IN_SIZE - pipe->in_length;
    if (UNLIKELY(ucx->corrupt))
        return UCS_OK;
    copy_bytes(ucx->in + pipe->in_length, data, length);
    pipe->in_length += length;
    ucx->received += length;
    return UCS_OK;
}

/* Adds no input, since ucx_serve() has already received it. Only reports the end of the input. */
static bool ucx_fill(struct pipe *pipe, size_t need)
{
    struct ucx *ucx = ucx_of(pipe);
    (void)need;
    if (UNLIKELY(ucx->input_ended))
        pipe_fail(pipe, FAIL(ucx->pending_error, "%s", ucx->pending_text));
    return false;
}

/* ---- Progress ---- */

/*
 * The worker's event fd stays readable until the worker is armed, so it is watched only while
 * armed.
 */
static void ucx_set_polled(struct ucx *ucx, bool polled)
{
    struct loop *loop = ucx->pipe.host.loop;
    loop_count_polled_sources(loop, polled - ucx->polled);
    ucx->polled = polled;
    int status = loop_watch(loop, &ucx->events, polled ? 0 : EPOLLIN);
    if (status < 0)
        ucx_begin_failing(ucx, status);
}

static void ucx_advance_failure(struct ucx *ucx, bool worked, bool arrived)
{
    if (ucx->corrupt)
        ucx_begin_failing(ucx, FAIL(WEFT_E_PROTOCOL, "UCX delivered a message out of order, or too "
                                                     "much at once; check UCX_MAX_EAGER_RAILS"));
    else if (ucx->endpoint_status != UCS_OK)
        ucx_lose_peer(ucx, ucx->endpoint_status);
    if (ucx->pending_error && arrived)
        ucx_start_grace(ucx);
    ucx->input_ended |= ucx->corrupt || (ucx->grace_over && !worked);
}

static bool ucx_progress(struct ucx *ucx)
{
    struct pipe *pipe = &ucx->pipe;
    size_t left = pipe->in_length;
    if (left)
        memmove(ucx->in, pipe->in, left);
    pipe->in = ucx->in;
    bool worked = ucp_worker_progress(ucx->worker->handle) > 0;
    if (worked)
        ucx->arm_failures = 0;
    if (UNLIKELY(!pipe->open))
        ucx_advance_bootstrap(ucx);
    if (ucx->oldest != ucx->newest)
        ucx_reap_sends(ucx);
    if (UNLIKELY(ucx->pending_error || ucx->corrupt || ucx->endpoint_status != UCS_OK))
        ucx_advance_failure(ucx, worked, pipe->in_length > left);
    return worked;
}

static bool ucx_serve(struct source *source)
{
    struct ucx *ucx = ucx_of(pipe_of(source));
    bool worked = false;
    if (LIKELY(ucx->started)) {
        if (UNLIKELY(!ucx->polled) && source->state == SOURCE_HOT)
            ucx_set_polled(ucx, true);
        /* With more input than PIPE_MAX_NEED, the owner can advance without receiving more. */
        worked = ucx->pipe.in_length > PIPE_MAX_NEED || ucx_progress(ucx);
    }
    return ucx->pipe.host.serve(source) || worked;
}

static void ucx_on_retry(struct timer *timer)
{
    pipe_schedule(&CONTAINER_OF(timer, struct ucx, retry)->pipe);
}

/*
 * Arms the worker. UCX has no event for some steps of connecting, or for room in its shared memory,
 * where ucp_worker_arm() keeps failing instead. A timer covers both cases.
 */
static bool ucx_arm(struct source *source)
{
    struct ucx *ucx = ucx_of(pipe_of(source));
    if (!ucx->started)
        return false;
    bool refused = ucp_worker_arm(ucx->worker->handle) != UCS_OK;
    ucx->arm_failures = refused ? ucx->arm_failures + 1 : 0;
    ucx_set_polled(ucx, refused);
    if (refused && ucx->arm_failures < ARM_FAILURES_TO_BACK_OFF)
        pipe_schedule(&ucx->pipe);
    else if (refused || !ucx->in_use)
        loop_start_timer(ucx->pipe.host.loop, &ucx->retry, MILLISECOND, ucx_on_retry);
    return false;
}

/* The worker's event fd is an epoll set, and those cannot be watched with EPOLLEXCLUSIVE. */
static void ucx_move(struct source *source, struct wait_set *first, struct wait_set *only)
{
    (void)only;
    loop_share_watch(&ucx_of(pipe_of(source))->events, first);
}

static void ucx_on_event(struct watch *watch, uint32_t events)
{
    (void)events;
    pipe_schedule(&CONTAINER_OF(watch, struct ucx, events)->pipe);
}

/* ---- Life cycle ---- */

static void ucx_release_request(ucs_status_ptr_t request)
{
    if (request)
        ucp_request_free(request);
}

static void ucx_close(struct pipe *pipe)
{
    struct ucx *ucx = ucx_of(pipe);
    struct loop *loop = pipe->host.loop;
    if (ucx->lifeline)
        ucx->lifeline->ops->close(ucx->lifeline);
    loop_count_polled_sources(loop, -ucx->polled);
    timer_stop(&ucx->retry);
    timer_stop(&ucx->deadline);
    loop_remove_source(loop, &pipe->source);
    loop_watch(loop, &ucx->events, 0);
    ucx_release_request(ucx->flush);
    for (uint64_t number = ucx->oldest; number != ucx->newest; number++)
        ucx_release_request(message_at(ucx, number)->request);
    if (ucx->worker)
        worker_close(ucx->worker, ucx);
    else
        free(ucx);
}

static const struct pipe_ops ucx_ops = {
    .reserve = ucx_reserve,
    .commit = ucx_commit,
    .flush = ucx_flush,
    .drained = ucx_drained,
    .fill = ucx_fill,
    .keep_initial = ucx_keep_initial,
    .close = ucx_close,
};

struct ucx *ucx_create(const struct pipe_host *host, uint64_t token)
{
    struct ucx *ucx = malloc(sizeof *ucx);
    if (!ucx)
        return NULL;
    memset(ucx, 0, offsetof(struct ucx, out)); /* leaves the buffers' pages untouched */
    ucx->pipe = (struct pipe){ .ops = &ucx_ops,
                               .holds = true,
                               .max_payload = UCX_MESSAGE_SIZE - PIPE_MAX_HEADER,
                               .source = { .serve = ucx_serve, .arm = ucx_arm, .move = ucx_move },
                               .host = *host };
    ucx->token = token;
    loop_add_source(host->loop, &ucx->pipe.source);
    return ucx;
}

int ucx_set_handler(struct ucx *ucx, unsigned kind, ucp_am_recv_callback_t handler)
{
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = kind,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = handler,
        .arg = ucx,
    };
    ucs_status_t status = ucp_worker_set_am_recv_handler(ucx->worker->handle, &param);
    if (status != UCS_OK)
        return FAIL(WEFT_E_SYSTEM, "UCX cannot receive messages: %s", ucs_status_string(status));
    return 0;
}

int ucx_start(struct ucx *ucx)
{
    int status = ucx_set_handler(ucx, UCX_DATA, ucx_on_data);
    ucx->events = (struct watch){ .fd = ucx->worker->event_fd, .ready = ucx_on_event };
    ucx->started = status == 0;
    return status;
}

int ucx_connect(struct ucx *ucx)
{
    return worker_connect(ucx->worker, ucx->peer_address, ucx->peer_address_length,
                          (ucp_err_handler_t){ ucx_on_endpoint_error, ucx }, &ucx->endpoint);
}
