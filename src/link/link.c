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

int link_violation(const char *what)
{
    return FAIL(WEFT_E_PROTOCOL, "the peer broke Weft's protocol: %s", what);
}

/*
 * An acknowledgement in a packet of its own would nearly triple a round trip. So after a message is
 * delivered, output waits for the program's reply to carry it, or else for the next service.
 */
static bool serve(struct source *source)
{
    struct link *link = pipe_of(source)->host.owner;
    if (UNLIKELY(!link->ready))
        return handshake_serve(link);
    bool worked = false;
    link->serving = true;
    if (link->pending)
        worked = link_output(link);
    else
        link->in_burst = link->holding = false;
    int input = link_input(link);
    if (input && link->pending && (link->urgent || !link->delivered))
        link_output(link);
    link->serving = link->delivered = false;
    if (UNLIKELY(link->doom))
        link_fail(link, FAIL(link->doom, "%s", link->route->failure));
    else if (UNLIKELY(input < 0))
        link_fail(link, input);
    return worked || input;
}

struct pipe_host link_host(struct link *link)
{
    return (struct pipe_host){ .loop = &link->context->loop,
                               .jobs = &link->context->jobs,
                               .settings = &link->context->settings,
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

void link_doom(struct link *link, int status)
{
    if (link->doom)
        return;
    link->doom = status;
    link->blocked = true;
    text_copy(link->route->failure, sizeof link->route->failure, weft_last_error());
    pipe_has_news(link->pipe);
}

bool link_is_drained(const struct link *link)
{
    return !link->ready || (!link->pending && link->pipe->ops->drained(link->pipe));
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
