/* SPDX-License-Identifier: BSD-3-Clause */
/* Creating a channel, and starting its failure or its close. */
#include "link/channel.h"

#include "base/wait_set.h"
#include "core/pool.h"
#include "link/unexpected.h"

int channel_create(struct conn *conn, struct link *link, struct channel **created)
{
    if (link->channels.count == WIRE_MAX_CHANNELS)
        return FAIL(WEFT_E_LIMIT, "a link carries at most %d connections", WIRE_MAX_CHANNELS);
    /* An id is reused only after 2^32 others, so a late frame cannot reach the wrong channel. */
    do
        link->last_id++;
    while (!link->last_id || map_get(&link->channels, link->last_id));
    struct channel *channel = malloc(sizeof *channel);
    if (!channel || map_put(&link->channels, link->last_id, channel) < 0) {
        free(channel);
        return fail_with(WEFT_E_NO_MEMORY);
    }
    *channel = (struct channel){ .conn = conn, .link = link, .id = link->last_id };
    list_init(&channel->turn);
    list_init(&channel->departing);
    conn_set_route(conn, link->route);
    conn_set_channel(conn, channel);
    *created = channel;
    return 0;
}

/*
 * Updates the source's `sole_queue` and `hides_buffers` for a new connection. A handler must see
 * each message as it arrives, which rules out a sole queue. So must most place functions.
 */
static void update_source_receiver(const struct channel *channel)
{
    const struct conn *conn = channel->conn;
    struct link *link = channel->link;
    struct source *source = &link->pipe->source;
    const struct pool *pool = conn->pool;
    bool places = pool && pool->kind == POOL_PLACING;
    bool hides = pool && (pool_lends(pool) || pool->places_late);
    const void *queue =
        conn->recv_queue->has_handler || (places && !hides) ? NULL : conn->recv_queue;
    if (link->has_receivers) {
        queue = queue == source->sole_queue ? queue : NULL;
        hides &= source->hides_buffers;
    }
    if (queue != source->sole_queue || hides != source->hides_buffers)
        wait_set_evict(source);
    source->sole_queue = queue;
    source->hides_buffers = hides;
    link->has_receivers = true;
}

void channel_set_peer(struct channel *channel, struct conn_params peer, uint64_t limit,
                      unsigned flags)
{
    update_source_receiver(channel);
    channel->peer_id = peer.channel;
    channel->peer_domain = peer.domain;
    channel->no_direct = flags & FRAME_NO_DIRECT;
    channel->out.is_wide =
        channel->link->version != WIRE_OLDEST_VERSION && limit == channel->link->peer_window;
    channel->out.granted.limit = limit;
    channel->out.credit = (int64_t)limit;
}

/* ---- Failures ---- */

void channel_begin_failing(struct channel *channel, struct op *op, int status)
{
    conn_begin_failing(channel->conn, op, status);
    unexpected_drop_all(channel);
    channel_schedule(channel, true);
}

void channel_fail_peers(struct channel *channel, uint32_t sequence, int status)
{
    channel->peers_fault = true;
    channel->failed_sequence = sequence;
    channel_begin_failing(channel, NULL, status);
}

/* ---- Closing ---- */

void channel_probe(struct channel *channel)
{
    channel->out.must_ask = channel->probing = true;
    channel_schedule(channel, true);
}

void channel_begin_closing(struct channel *channel)
{
    conn_begin_closing(channel->conn);
    channel_probe(channel);
}
