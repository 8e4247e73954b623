/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Making a link's first connection: resolving the host, and racing its addresses as RFC 8305 does.
 * Each starts when the one before has failed or had its head start, and the first to connect wins.
 */
#include "link/dial.h"
#include "link/handshake.h"
#include "pipe/tcp.h"

#define HEAD_START (250 * MILLISECOND)

static void close_entrant(struct race *race, size_t index)
{
    if (race->pipes[index])
        race->pipes[index]->ops->close(race->pipes[index]);
    race->pipes[index] = NULL;
}

void reach_end(struct race *race)
{
    timer_stop(&race->delay);
    for (size_t i = 0; i < race->endpoints.count; i++)
        close_entrant(race, i);
}

static bool has_entrants(const struct race *race)
{
    for (size_t i = 0; i < race->endpoints.count; i++)
        if (race->pipes[i])
            return true;
    return false;
}

/* A refusal outranks other failures: that host is there, and `retry_us` waits for its listener. */
static void note_failure(struct race *race, int status, const char *reason)
{
    if (race->status == WEFT_E_REFUSED)
        return;
    race->status = status;
    text_copy(race->failure, sizeof race->failure, reason);
}

static void end_head_start(struct timer *timer);

/* Starts the next address that will start. Fails if none is left, and none is connecting. */
static int start_next(struct race *race)
{
    struct pipe_host host = link_host(race->link);
    while (race->started < race->endpoints.count) {
        size_t index = (race->first + race->started++) % race->endpoints.count;
        endpoint_format(&race->endpoints.at[index], race->link->route->peer);
        int status = tcp_dial(&host, &race->endpoints.at[index], &race->pipes[index]);
        if (status == 0) {
            if (race->started < race->endpoints.count)
                loop_start_timer(host.loop, &race->delay, HEAD_START, end_head_start);
            return 0;
        }
        note_failure(race, status, weft_last_error());
    }
    return has_entrants(race) ? 0 : FAIL(race->status, "%s", race->failure);
}

static void end_head_start(struct timer *timer)
{
    start_next(CONTAINER_OF(timer, struct race, delay)); /* cannot fail, with one connecting */
}

static void take_winner(struct race *race, size_t index)
{
    struct link *link = race->link;
    link->pipe = race->pipes[index];
    link->name.reached = race->endpoints.at[index];
    link->route->stalled =
        "the port took the connection, but no handshake came within the connect timeout; check "
        "that "
        "the listener is not stopped or out of descriptors, and that a proxy leads to it";
    race->pipes[index] = NULL;
    reach_end(race);
}

int reach_serve(struct link *link)
{
    struct race *race = &link->handshake->race;
    int status = 0;
    for (size_t i = 0; i < race->endpoints.count; i++) {
        const struct pipe *pipe = race->pipes[i];
        if (pipe && pipe->status) {
            note_failure(race, pipe->status, pipe->failure);
            close_entrant(race, i);
            status = start_next(race);
        } else if (pipe && pipe->open) {
            take_winner(race, i);
        }
    }
    return status;
}

static int start_race(struct link *link)
{
    link->route->stalled = "the host did not answer within the connect timeout; check the address "
                           "and the firewall";
    dial_watch_handshake(link);
    return start_next(&link->handshake->race);
}

static void on_resolved(void *user, int status, const struct endpoints *endpoints)
{
    struct link *link = user;
    dial_note_lookup(link);
    link->handshake->race.endpoints = *endpoints;
    if (status == 0)
        status = start_race(link);
    if (status < 0)
        link_fail(link, status);
}

int handshake_dial(struct link *link, const char *others_failed, size_t first)
{
    struct handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake)
        return fail_with(WEFT_E_NO_MEMORY);
    link->handshake = handshake;
    link->name.expires = NEVER;
    handshake->race.link = link;
    handshake->race.first = first;
    text_copy(handshake->others_failed, sizeof handshake->others_failed, others_failed);
    if (address_resolve_numeric(&link->address, &handshake->race.endpoints))
        return start_race(link);
    link->route->stalled = "the host name was not resolved within the connect timeout; check the "
                           "name server, or use a numeric address";
    return lookup_start(&link->context->jobs, &link->address, on_resolved, link,
                        &link->name.lookup);
}
