/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of a link: its service, its failure, and its end. */
#include "link/link.h"

#include "base/clock.h"
#include "link/answer.h"
#include "link/channel.h"
#include "link/dial.h"
#include "link/direct.h"
#include "link/handshake.h"

#define IDLE_TIMEOUT (5 * SECOND)
#define RECEIPT_PERIOD (DEFAULT_CLOSE_TIMEOUT / 8)

int link_violation(const char *what)
{
    return FAIL(WEFT_E_PROTOCOL, "the peer broke Weft's protocol: %s", what);
}

/*
 * A relay with buffers takes a sender's bytes long before they arrive. So that a sender which is
 * closing can tell that from a peer that does nothing, a steady flow of input is confirmed.
 */
static void confirm_input(struct link *link)
{
    int64_t now = clock_now();
    int64_t quiet = now - link->input_at;
    link->input_at = now;
    if (quiet > DEFAULT_CLOSE_TIMEOUT || link->pipe->committed != link->committed_at_receipt) {
        link->receipt_due_at = now + RECEIPT_PERIOD; /* the flow is new, or is being answered */
    } else if (now >= link->receipt_due_at) {
        link->receipt_due_at = now + RECEIPT_PERIOD;
        link_send_control(link, (struct frame){ .type = FRAME_RECEIPT }, NULL, 0, NULL, 0);
    }
    link->committed_at_receipt = link->pipe->committed;
}

static bool uses_receipts(const struct link *link)
{
    return link->pipe->holds && link->version != WIRE_OLDEST_VERSION;
}

/*
 * An acknowledgement in a packet of its own would nearly triple a round trip. So after a message is
 * delivered, output waits for the program's reply to carry it, or else for the next service.
 */
static NOINLINE bool serve_all(struct link *link)
{
    if (UNLIKELY(!link->ready))
        return handshake_serve(link);
    bool worked = false;
    source_forget_mark(&link->pipe->source);
    link->serving = true;
    if (link->coalescing.burst)
        coalescing_end_burst(link);
    if (link->pending)
        worked = link_output(link);
    int input = link_input(link);
    link->passes += worked || input > 0;
    if (input > 0 && uses_receipts(link))
        confirm_input(link);
    if (input && link->pending && (link->urgent || !link->delivered))
        link_output(link);
    link->serving = false;
    if (UNLIKELY(link->pending_error))
        link_fail(link, FAIL(link->pending_error, "%s", link->route->failure));
    else if (UNLIKELY(input < 0))
        link_fail(link, input);
    else if (pipe_is_shm(link->pipe) && !link->pending && !link->in_left)
        shm_await_mark(link->pipe);
    return worked || input;
}

/* `input` is the result of link_input_messages(). */
static NOINLINE bool serve_rest(struct link *link, int input)
{
    if (input < 0)
        link_fail(link, input);
    else if (!input || link->urgent)
        return serve_all(link) || input;
    else
        source_forget_mark(&link->pipe->source);
    return true;
}

/*
 * A link that awaits a mark has nothing to do but to read its ring. If it finds messages it ends
 * with them, since the program is waiting for their events.
 */
static FLATTEN bool serve(struct source *source)
{
    struct pipe *pipe = pipe_of(source);
    struct link *link = pipe->host.owner;
    link->delivered = false;
    if (!source->mark)
        return serve_all(link);
    int input = link_input_messages(link, pipe);
    link->passes += input > 0;
    if (UNLIKELY(input <= 0 || link->pending))
        return serve_rest(link, input);
    shm_await_next_mark(pipe);
    return true;
}

struct pipe_host link_host(struct link *link)
{
    return (struct pipe_host){ .loop = &link->context->loop,
                               .jobs = &link->context->jobs,
                               .settings = &link->context->settings,
                               .version = link->agreed_version,
                               .owner = link,
                               .serve = serve,
                               .on_note = direct_take_note };
}

struct link *link_create(struct links *links, bool dialler)
{
    struct link *link = calloc(1, sizeof *link);
    struct route *route = calloc(1, sizeof *route);
    if (!link || !route) {
        free(link);
        free(route);
        return NULL;
    }
    link->context = links->context;
    link->links = links;
    link->dialler = dialler;
    link->version = WIRE_OLDEST_VERSION;
    link->route = route_hold(route);
    list_init(&link->turns);
    list_init(&link->departing);
    list_init(&link->unsent);
    list_init(&link->callers);
    list_append(&links->all, &link->member);
    links->answered += !dialler;
    link->made_at = clock_now();
    return link;
}

void link_destroy(struct link *link)
{
    handshake_end(link);
    dial_end_lookup(link);
    direct_forget_all(link);
    if (link->pipe)
        link->pipe->ops->close(link->pipe);
    link_drop_control(link);
    map_free(&link->channels);
    timer_stop(&link->timer);
    route_release(link->route);
    list_remove(&link->member);
    link->links->answered -= !link->dialler;
    free(link);
}

static void log_failure(const struct link *link)
{
    /* A link without connections ends in the ordinary course of things. */
    bool notable = link->channels.count || !link->ready;
    log_line(&link->context->settings, notable ? LOG_WARN : LOG_DEBUG, "link %s %s ended: %s",
             link->dialler ? "to" : "from", link->route->peer, link->route->failure);
}

void link_fail(struct link *link, int status)
{
    text_copy(link->route->failure, sizeof link->route->failure, weft_last_error());
    log_failure(link);
    if (!link->ready && !link->dialler)
        context_count_error(link->context, link->route, link->route->failure);
    link->retired = true;
    link->serving = true; /* nothing more is sent */
    if (link->pipe)
        pipe_advance_epoch(link->pipe); /* no CLOSE follows, so direct access stops for good */
    answer_withdraw_all(link, status);
    size_t position = 0;
    for (struct channel *channel = NULL; (channel = map_take_any(&link->channels, &position));) {
        channel_leave_link(channel);
        if (channel->dial)
            dial_link_failed(channel, status);
        else
            channel_lose_peer(channel, status, link->route->failure);
    }
    link_destroy(link);
}

void link_fail_later(struct link *link, int status)
{
    if (link->pending_error)
        return;
    link->pending_error = status;
    link->blocked = link->pending = true;
    text_copy(link->route->failure, sizeof link->route->failure, weft_last_error());
    pipe_has_news(link->pipe);
}

bool link_is_drained(const struct link *link)
{
    return !link->ready ||
           (!link->pending && !link->receipts_due && link->pipe->ops->drained(link->pipe));
}

uint64_t link_arrived(const struct link *link)
{
    struct pipe *pipe = link->pipe;
    size_t backlog = pipe->ops->backlog ? pipe->ops->backlog(pipe) : 0;
    return pipe->departed - min_size(backlog, pipe->departed);
}

uint32_t link_traffic(const struct link *link)
{
    return link->passes + (uint32_t)link_arrived(link);
}

bool link_ask_for_receipt(struct link *link)
{
    link->receipts_due += uses_receipts(link);
    return uses_receipts(link);
}

/* Whether sends that have succeeded may still be on this host. */
static bool holds_promised(const struct link *link)
{
    struct pipe *pipe = link->pipe;
    if (pipe->ops->backlog)
        return link_arrived(link) < link->promised;
    return link->promised && link->receipts_due && !pipe->ops->drained(pipe);
}

/*
 * Whatever the peer sends to a closed socket resets it, and the kernel then drops what it has not
 * sent. So sends that have succeeded are waited for, as long as the peer's host lives.
 */
enum linger_state link_linger(struct link *link)
{
    if (link_is_drained(link))
        return LINGER_DONE;
    uint32_t before = link->traffic_seen;
    link->traffic_seen = link_traffic(link);
    return holds_promised(link) || link->traffic_seen != before ? LINGER_WAIT : LINGER_STALLED;
}

static void close_if_idle(struct timer *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    if (link->channels.count)
        return;
    if (link_is_drained(link))
        link_destroy(link);
    else
        link_watch_idleness(link);
}

void link_watch_idleness(struct link *link)
{
    if (link->dialler && !link->channels.count)
        loop_start_timer(&link->context->loop, &link->timer,
                         link->retired ? IDLE_TIMEOUT / 100 : IDLE_TIMEOUT, close_if_idle);
}
