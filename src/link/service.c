/* SPDX-License-Identifier: BSD-3-Clause */
/* A link's service, which the loop calls to do its input and output; and its failure. */
#include "link/channel.h"
#include "link/direct.h"

static void log_failure(const struct link *link)
{
    /* A link without connections ends routinely. */
    bool notable = link->channels.count || !link->ready;
    log_line(&link->context->settings.log, notable ? LOG_WARN : LOG_DEBUG, "link %s %s ended: %s",
             link->dialler ? "to" : "from", link->route->peer, link->route->failure);
}

void link_fail(struct link *link, int status)
{
    text_copy(link->route->failure, sizeof link->route->failure, weft_last_error());
    log_failure(link);
    if (!link->ready && !link->dialler)
        context_count_error(link->context, link->route, link->route->failure);
    link->retired = true;
    link->serving = true; /* blocks further output */
    if (link->pipe)
        pipe_advance_epoch(link->pipe); /* no CLOSE follows, so direct access stops for good */
    link->pending_error = status;
    size_t position = 0;
    for (struct channel *channel = NULL; (channel = map_take_any(&link->channels, &position));) {
        channel_leave_link(channel);
        if (channel->dial)
            link->role->connect_failed(channel, status);
        else
            channel_lose_peer(channel, status, link->route->failure);
    }
    link_destroy(link);
}

/*
 * An acknowledgement in a packet of its own would nearly triple a round trip. So after a message is
 * delivered, output waits to be piggybacked on the program's reply, or else for the next service.
 */
static NOINLINE bool serve_link_slow(struct link *link)
{
    if (UNLIKELY(!link->ready))
        return link->role->serve_handshake(link);
    bool worked = false;
    source_forget_mark(&link->pipe->source);
    link->serving = true;
    if (link->coalescing.burst)
        coalescing_end_burst(link);
    if (link->pending)
        worked = link_output(link);
    int input = link_input(link);
    link->passes += worked || input > 0;
    if (input > 0 && link_uses_receipts(link))
        link_confirm_input(link);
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

/*
 * Continues a service that the fast path could not finish. `input` is from link_input_messages().
 */
static NOINLINE bool serve_after_messages(struct link *link, int input)
{
    if (input < 0)
        link_fail(link, input);
    else if (!input || link->urgent)
        return serve_link_slow(link) || input;
    else
        source_forget_mark(&link->pipe->source);
    return true;
}

/*
 * If the source has a mark, the link is shm and has nothing to do but read its ring. That is the
 * fast path. It returns as soon as it has taken messages, since the program is waiting for their
 * events.
 */
static FLATTEN bool serve_link(struct source *source)
{
    struct pipe *pipe = pipe_of(source);
    struct link *link = pipe->host.owner;
    link->delivered = false;
    if (!source->mark)
        return serve_link_slow(link);
    int input = link_input_messages(link, pipe);
    link->passes += input > 0;
    if (UNLIKELY(input <= 0 || link->pending))
        return serve_after_messages(link, input);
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
                               .serve = serve_link,
                               .on_share = direct_on_offer };
}
