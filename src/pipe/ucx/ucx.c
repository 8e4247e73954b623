/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The ucx pipe. Chunks gather into UCP active messages. UCX makes progress only when the input has
 * been taken, so a slow reader holds the sender up, and memory stays bounded without credits.
 *
 * UCX can take many seconds to notice a dead peer. So the link's first connection stays open as a
 * lifeline, which carries nothing and ends when the peer does.
 */
#include "pipe/ucx/ucx.h"

#include <stdlib.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/copy.h"

/* The lifeline's end can overtake the peer's last messages. */
#define STRAGGLER_WAIT (20 * MILLISECOND)
/* UCX has one error for a dead peer and a broken network. The lifeline tells them apart. */
#define VERDICT_WAIT SECOND

enum { REFUSALS_TO_BACK_OFF = 64 };

/* ---- The end ---- */

static void note_quiet(struct timer *timer)
{
    struct ucx *ucx = CONTAINER_OF(timer, struct ucx, deadline);
    ucx->quiet = true;
    pipe_schedule(&ucx->pipe);
}

static void await_stragglers(struct ucx *ucx)
{
    ucx->quiet = false;
    loop_start_timer(ucx->pipe.host.loop, &ucx->deadline,
                     ucx->lifeline ? VERDICT_WAIT : STRAGGLER_WAIT, note_quiet);
}

/* For the error just recorded. */
static void begin_to_fail(struct ucx *ucx, int status)
{
    if (!ucx->in_use) {
        pipe_fail(&ucx->pipe, status);
    } else if (!ucx->cause) {
        ucx->cause = status;
        text_copy(ucx->cause_text, sizeof ucx->cause_text, weft_last_error());
        await_stragglers(ucx);
    }
}

static void fail_for_ucx(struct ucx *ucx, ucs_status_t status)
{
    begin_to_fail(
        ucx, FAIL(status == UCS_ERR_NO_MEMORY ? WEFT_E_NO_MEMORY : WEFT_E_PEER_SILENT,
                  "UCX lost the peer: %s; check the network, and UCX_NET_DEVICES on both sides",
                  ucs_status_string(status)));
}

/* Only notes it, because UCX may call this while a job destroys the worker. */
static void on_endpoint_error(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    struct ucx *ucx = argument;
    (void)endpoint;
    ucx->endpoint_status = status;
}

static bool serve_lifeline(struct source *source)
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
    if (!ucx->garbled)
        ucx->cause = 0; /* this verdict replaces UCX's */
    begin_to_fail(ucx, status);
    return true;
}

static void keep_lifeline(struct pipe *pipe, struct pipe *first)
{
    ucx_of(pipe)->lifeline = first;
    ucx_of(pipe)->in_use = true;
    first->host.owner = ucx_of(pipe);
    first->source.serve = serve_lifeline;
    pipe_schedule(first);
}

/* ---- Output ---- */

static struct ucx_message *message_at(struct ucx *ucx, uint64_t number)
{
    return &ucx->out[number % UCX_MESSAGES];
}

/* The request of a call that may go on in the background; null if it finished or failed. */
static ucs_status_ptr_t checked(struct ucx *ucx, ucs_status_ptr_t request)
{
    if (LIKELY(!UCS_PTR_IS_ERR(request)))
        return request;
    fail_for_ucx(ucx, UCS_PTR_STATUS(request));
    return NULL;
}

/* True once `*request` is null. */
static bool has_finished(struct ucx *ucx, ucs_status_ptr_t *request)
{
    if (!*request)
        return true;
    ucs_status_t status = ucp_request_check_status(*request);
    if (status == UCS_INPROGRESS)
        return false;
    if (status != UCS_OK)
        fail_for_ucx(ucx, status);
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
    return checked(
        ucx, ucp_am_send_nbx(ucx->endpoint, kind, header, sizeof *header, bytes, length, &eager));
}

static void collect_sent(struct ucx *ucx)
{
    for (; ucx->oldest != ucx->newest; ucx->oldest++) {
        struct ucx_message *message = message_at(ucx, ucx->oldest);
        if (!has_finished(ucx, &message->request) || ucx->cause)
            return;
        ucx->pipe.departed += message->length;
    }
    ucx->oldest = ucx->newest = ucx->filling ? ucx->newest : 0; /* the first is in the cache */
}

static void flush(struct pipe *pipe)
{
    struct ucx *ucx = ucx_of(pipe);
    if (!ucx->filling || ucx->cause)
        return;
    struct ucx_message *message = message_at(ucx, ucx->newest++);
    message->length = ucx->filling;
    message->header = (struct ucx_header){ ucx->token, pipe->committed - ucx->filling };
    ucx->filling = 0;
    message->request = ucx_send(ucx, UCX_DATA, &message->header, message->bytes, message->length);
    collect_sent(ucx);
    if (ucx->oldest != ucx->newest)
        pipe_schedule(pipe);
}

static uint8_t *reserve(struct pipe *pipe, size_t size)
{
    struct ucx *ucx = ucx_of(pipe);
    if (ucx->filling + size > UCX_MESSAGE_SIZE)
        flush(pipe);
    if (UNLIKELY(ucx->newest - ucx->oldest == UCX_MESSAGES || ucx->cause))
        return NULL;
    return message_at(ucx, ucx->newest)->bytes + ucx->filling;
}

static void commit(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length)
{
    struct ucx *ucx = ucx_of(pipe);
    copy_bytes(message_at(ucx, ucx->newest)->bytes + ucx->filling + filled, tail, tail_length);
    ucx->filling += filled + tail_length;
    pipe->committed += filled + tail_length;
}

/* What UCX has taken may still be in its buffers, which closing discards. */
static bool drained(struct pipe *pipe)
{
    static const ucp_request_param_t plain = { .op_attr_mask = 0 };
    struct ucx *ucx = ucx_of(pipe);
    if (ucx->cause)
        return true;
    if (pipe->committed != pipe->departed || !has_finished(ucx, &ucx->flush))
        return false;
    if (ucx->flushed_to != pipe->departed) {
        ucx->flushed_to = pipe->departed;
        ucx->flush = checked(ucx, ucp_ep_flush_nbx(ucx->endpoint, &plain));
        pipe_schedule(pipe);
    }
    return !ucx->flush;
}

/* ---- Input ---- */

bool ucx_admits(const struct ucx *ucx, const void *bytes, size_t length,
                const ucp_am_recv_param_t *param, struct ucx_header *header)
{
    if (length != sizeof *header || param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)
        return false;
    memcpy(header, bytes, sizeof *header);
    return header->token == ucx->token;
}

static ucs_status_t on_data(void *argument, const void *header_bytes, size_t header_length,
                            void *data, size_t length, const ucp_am_recv_param_t *param)
{
    struct ucx *ucx = argument;
    struct pipe *pipe = &ucx->pipe;
    struct ucx_header header;
    if (!ucx_admits(ucx, header_bytes, header_length, param, &header) || ucx->garbled)
        return UCS_OK;
    ucx->garbled = header.position != ucx->received || length > UCX_IN_SIZE - pipe->in_length;
    if (UNLIKELY(ucx->garbled))
        return UCS_OK;
    copy_bytes(ucx->in + pipe->in_length, data, length);
    pipe->in_length += length;
    ucx->received += length;
    return UCS_OK;
}

/* Input comes with each service, so this only tells when there will be no more. */
static bool fill(struct pipe *pipe, size_t need)
{
    struct ucx *ucx = ucx_of(pipe);
    (void)need;
    if (UNLIKELY(ucx->exhausted))
        pipe_fail(pipe, FAIL(ucx->cause, "%s", ucx->cause_text));
    return false;
}

/* ---- Progress ---- */

/* The worker's descriptor stays readable until UCX is armed, so it is watched only from then. */
static void set_polled(struct ucx *ucx, bool polled)
{
    struct loop *loop = ucx->pipe.host.loop;
    loop_count_polled_sources(loop, polled - ucx->polled);
    ucx->polled = polled;
    int status = loop_watch(loop, &ucx->events, polled ? 0 : EPOLLIN);
    if (status < 0)
        begin_to_fail(ucx, status);
}

static void look_for_the_end(struct ucx *ucx, bool worked, bool arrived)
{
    if (ucx->garbled)
        begin_to_fail(ucx, FAIL(WEFT_E_PROTOCOL, "UCX delivered a message out of order, or too "
                                                 "much at once; check UCX_MAX_EAGER_RAILS"));
    else if (ucx->endpoint_status != UCS_OK)
        fail_for_ucx(ucx, ucx->endpoint_status);
    if (ucx->cause && arrived)
        await_stragglers(ucx);
    ucx->exhausted |= ucx->garbled || (ucx->quiet && !worked);
}

static bool make_progress(struct ucx *ucx)
{
    struct pipe *pipe = &ucx->pipe;
    size_t left = pipe->in_length;
    if (left)
        memmove(ucx->in, pipe->in, left);
    pipe->in = ucx->in;
    bool worked = ucp_worker_progress(ucx->worker->handle) > 0;
    if (worked)
        ucx->refusals = 0;
    if (UNLIKELY(!pipe->open))
        ucx_meet(ucx);
    if (ucx->oldest != ucx->newest)
        collect_sent(ucx);
    if (UNLIKELY(ucx->cause || ucx->garbled || ucx->endpoint_status != UCS_OK))
        look_for_the_end(ucx, worked, pipe->in_length > left);
    return worked;
}

static bool serve(struct source *source)
{
    struct ucx *ucx = ucx_of(pipe_of(source));
    bool worked = false;
    if (LIKELY(ucx->started)) {
        if (UNLIKELY(!ucx->polled) && source->state == SOURCE_HOT)
            set_polled(ucx, true);
        /* With more than that, the link has a whole frame to take. */
        worked = ucx->pipe.in_length > PIPE_MAX_NEED || make_progress(ucx);
    }
    return ucx->pipe.host.serve(source) || worked;
}

static void retry(struct timer *timer)
{
    pipe_schedule(&CONTAINER_OF(timer, struct ucx, retry)->pipe);
}

/*
 * UCX has no event for some steps of connecting, nor for room in its shared memory, where it
 * refuses to be armed instead. A timer stands in.
 */
static bool arm(struct source *source)
{
    struct ucx *ucx = ucx_of(pipe_of(source));
    if (!ucx->started)
        return false;
    bool refused = ucp_worker_arm(ucx->worker->handle) != UCS_OK;
    ucx->refusals = refused ? ucx->refusals + 1 : 0;
    set_polled(ucx, refused);
    if (refused && ucx->refusals < REFUSALS_TO_BACK_OFF)
        pipe_schedule(&ucx->pipe);
    else if (refused || !ucx->in_use)
        loop_start_timer(ucx->pipe.host.loop, &ucx->retry, MILLISECOND, retry);
    return false;
}

/* The worker's descriptor is an epoll set, which cannot be watched exclusively. */
static void move(struct source *source, struct wait_set *first, struct wait_set *only)
{
    (void)only;
    loop_share_watch(&ucx_of(pipe_of(source))->events, first);
}

static void on_event(struct watch *watch, uint32_t events)
{
    (void)events;
    pipe_schedule(&CONTAINER_OF(watch, struct ucx, events)->pipe);
}

/* ---- Life cycle ---- */

static void abandon(ucs_status_ptr_t request)
{
    if (request)
        ucp_request_free(request);
}

static void close_pipe(struct pipe *pipe)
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
    abandon(ucx->flush);
    for (uint64_t number = ucx->oldest; number != ucx->newest; number++)
        abandon(message_at(ucx, number)->request);
    if (ucx->worker)
        worker_close(ucx->worker, ucx);
    else
        free(ucx);
}

static const struct pipe_ops ucx_ops = {
    .reserve = reserve,
    .commit = commit,
    .flush = flush,
    .drained = drained,
    .fill = fill,
    .keep = keep_lifeline,
    .close = close_pipe,
};

struct ucx *ucx_create(const struct pipe_host *host, uint64_t token)
{
    struct ucx *ucx = malloc(sizeof *ucx);
    if (!ucx)
        return NULL;
    memset(ucx, 0, offsetof(struct ucx, out)); /* the buffers cost no memory until they are used */
    ucx->pipe = (struct pipe){ .ops = &ucx_ops,
                               .holds = true,
                               .max_payload = UCX_MESSAGE_SIZE - PIPE_MAX_HEADER,
                               .source = { .serve = serve, .arm = arm, .move = move },
                               .host = *host };
    ucx->token = token;
    loop_add_source(host->loop, &ucx->pipe.source);
    return ucx;
}

int ucx_handle(struct ucx *ucx, unsigned kind, ucp_am_recv_callback_t handler)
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
    int status = ucx_handle(ucx, UCX_DATA, on_data);
    ucx->events = (struct watch){ .fd = ucx->worker->event_fd, .ready = on_event };
    ucx->started = status == 0;
    return status;
}

int ucx_connect(struct ucx *ucx)
{
    return worker_connect(ucx->worker, ucx->peer_address, ucx->peer_address_length,
                          (ucp_err_handler_t){ on_endpoint_error, ucx }, &ucx->endpoint);
}
