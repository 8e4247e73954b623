/* SPDX-License-Identifier: BSD-3-Clause */
/* Making a link's first connection: resolving the host, and trying its addresses in turn. */
#include "link/handshake.h"
#include "pipe/tcp.h"

struct lookup {
    struct job job;
    struct link *link; /* null if it is gone */
    struct address address;
    struct endpoints endpoints;
    int status;
    char failure[WEFT_TEXT_SIZE];
};

int reach_next(struct link *link, int status)
{
    struct handshake *handshake = link->handshake;
    struct pipe_host host = link_host(link);
    while (status < 0 && handshake->endpoints_tried < handshake->endpoints.count) {
        const union endpoint *next = &handshake->endpoints.at[handshake->endpoints_tried++];
        if (link->pipe)
            link->pipe->ops->close(link->pipe);
        link->pipe = NULL;
        endpoint_format(next, link->route->peer);
        status = tcp_dial(&host, next, &link->pipe);
    }
    return status;
}

static void look_up(struct job *job)
{
    struct lookup *lookup = CONTAINER_OF(job, struct lookup, job);
    lookup->status = address_resolve(&lookup->address, &lookup->endpoints);
    text_copy(lookup->failure, sizeof lookup->failure, weft_last_error());
}

static void finish_lookup(struct job *job, int status)
{
    struct lookup *lookup = CONTAINER_OF(job, struct lookup, job);
    struct link *link = lookup->link;
    if (link) {
        link->handshake->lookup = NULL;
        link->handshake->endpoints = lookup->endpoints;
        if (status == 0)
            status = lookup->status < 0 ? FAIL(lookup->status, "%s", lookup->failure)
                                        : reach_next(link, WEFT_E_RESOLVE);
        if (status < 0)
            link_fail(link, status);
    }
    free(lookup);
}

static int start_lookup(struct link *link)
{
    struct lookup *lookup = malloc(sizeof *lookup);
    if (!lookup)
        return fail_with(WEFT_E_NO_MEMORY);
    *lookup = (struct lookup){ .job = { .run = look_up, .finish = finish_lookup },
                               .link = link,
                               .address = link->address };
    int status = job_start(&link->context->jobs, &lookup->job);
    if (status < 0)
        free(lookup);
    else
        link->handshake->lookup = lookup;
    return status;
}

void reach_abandon(struct handshake *handshake)
{
    if (handshake->lookup)
        handshake->lookup->link = NULL;
}

static void fail_now(struct timer *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, timer);
    link_fail(link, FAIL(link->doom, "%s", link->route->failure));
}

int handshake_dial(struct link *link)
{
    link->handshake = calloc(1, sizeof *link->handshake);
    if (!link->handshake)
        return fail_with(WEFT_E_NO_MEMORY);
    if (!address_resolve_numeric(&link->address, &link->handshake->endpoints))
        return start_lookup(link);
    int status = reach_next(link, WEFT_E_RESOLVE);
    if (status != WEFT_E_REFUSED && status != WEFT_E_UNREACHABLE)
        return status;
    /* The network's verdict is an event, however soon it is known. */
    link->doom = status;
    link->retired = true;
    text_copy(link->route->failure, sizeof link->route->failure, weft_last_error());
    loop_start_timer(&link->context->loop, &link->timer, 0, fail_now);
    return 0;
}
