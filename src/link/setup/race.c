/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Making a link's TCP connection, by racing the host's addresses as in RFC 8305. Each address is
 * dialled when the previous one has failed or had its head start. The first to connect wins.
 */
#include "link/setup/handshake.h"
#include "pipe/tcp/tcp.h"

#define HEAD_START (250 * MILLISECOND)

static void close_candidate(struct race *race, size_t index)
{
    if (race->pipes[index])
        race->pipes[index]->ops->close(race->pipes[index]);
    race->pipes[index] = NULL;
}

void race_end(struct race *race)
{
    timer_stop(&race->delay);
    for (size_t i = 0; i < race->endpoints.count; i++)
        close_candidate(race, i);
}

static bool has_candidates(const struct race *race)
{
    for (size_t i = 0; i < race->endpoints.count; i++)
        if (race->pipes[i])
            return true;
    return false;
}

/*
 * A refusal outranks other failures: the host is there, and `retry_us` can wait for its listener.
 */
static void note_address_failure(struct race *race, int status, const char *reason)
{
    if (race->status == WEFT_E_REFUSED)
        return;
    race->status = status;
    text_copy(race->failure, sizeof race->failure, reason);
}

static void end_head_start(struct timer *timer);

int race_start_next(struct race *race)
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
        note_address_failure(race, status, weft_last_error());
    }
    return has_candidates(race) ? 0 : FAIL(race->status, "%s", race->failure);
}

static void end_head_start(struct timer *timer)
{
    /* Cannot fail, since one address is still connecting. */
    race_start_next(CONTAINER_OF(timer, struct race, delay));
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
    race_end(race);
}

int race_serve(struct link *link)
{
    struct race *race = &link->handshake->race;
    int status = 0;
    for (size_t i = 0; i < race->endpoints.count; i++) {
        const struct pipe *pipe = race->pipes[i];
        if (pipe && pipe->status) {
            note_address_failure(race, pipe->status, pipe->failure);
            close_candidate(race, i);
            status = race_start_next(race);
        } else if (pipe && pipe->open) {
            take_winner(race, i);
        }
    }
    return status;
}
