/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A channel's turns, and how it ends.
 *
 * In an orderly close each side sends FIN behind its last request. Whoever then has nothing left to
 * wait for sends CLOSE and is done. A failure or an abort is a CLOSE alone.
 */
#include "link/channel.h"

#include <assert.h>

#include "base/wait_set.h"
#include "core/pool.h"
#include "link/credit.h"
#include "link/dial.h"

enum { MAX_IDLE_PROBES = 4 }; /* answered without progress; then the link's traffic is no excuse */

int channel_create(struct conn *conn, struct link *link, struct channel **created)
{
    if (link->channels.count == WIRE_MAX_CHANNELS)
        return FAIL(WEFT_E_LIMIT, "a link carries at most %d connections", WIRE_MAX_CHANNELS);
    /* An id comes again only after 2^32 others, so a late frame cannot find the wrong channel. */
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

/* A handler or a place function must see a message as it comes, with no call of the program's. */
static void tell_source_of_receiver(const struct channel *channel)
{
    const struct conn *conn = channel->conn;
    struct link *link = channel->link;
    struct source *source = &link->pipe->source;
    bool is_eager =
        conn->recv_queue->has_handler || (conn->pool && conn->pool->kind == POOL_PLACING);
    const void *queue = is_eager ? NULL : conn->recv_queue;
    bool lends = conn->pool && pool_lends(conn->pool);
    if (link->has_receivers) {
        queue = queue == source->sole_queue ? queue : NULL;
        lends &= source->only_lends;
    }
    if (queue != source->sole_queue || lends != source->only_lends)
        wait_set_evict(source);
    source->sole_queue = queue;
    source->only_lends = lends;
    link->has_receivers = true;
}

void channel_introduce(struct channel *channel, struct introduction peer, uint64_t limit)
{
    tell_source_of_receiver(channel);
    channel->peer_id = peer.channel;
    channel->peer_domain = peer.domain;
    channel->out.is_wide =
        channel->link->version != WIRE_OLDEST_VERSION && limit == channel->link->peer_window;
    channel->out.granted.limit = limit;
    channel->out.credit = (int64_t)limit;
}

void channel_leave_link(struct channel *channel)
{
    struct link *link = channel->link;
    if (link->pipe)
        pipe_reclaim(link->pipe); /* the connection's buffers go back to the program */
    map_remove(&link->channels, channel->id);
    list_remove(&channel->turn);
    list_remove(&channel->departing);
    if (link->in_channel == channel)
        link->in_channel = NULL;
    link->has_receivers &= link->channels.count > 0;
    channel->link = NULL;
    link_watch_idleness(link);
}

/* ---- Writing frames ---- */

NOINLINE bool channel_begin_v1_frame(struct channel *channel, const struct frame *frame,
                                     struct chunk *chunk)
{
    struct frame with_credit = *frame;
    credit_add(channel, &with_credit);
    chunk->header_size = frame_v1_header_size(frame->type, frame->flags);
    chunk->bytes = chunk->pipe->ops->reserve(chunk->pipe, chunk->header_size + frame->length);
    if (chunk->bytes)
        frame_v1_encode(&with_credit, chunk->bytes);
    return chunk->bytes != NULL;
}

/*
 * On AMD's Zen 3 and 4, the kernel's copy is several times slower if its destination lies 1 to 31
 * bytes further into a page than its source. An idle socket starts a new page, so that is just
 * where a header puts a payload that is aligned. Empty ACK frames push it further.
 */
void channel_pad_before(struct channel *channel, const void *payload)
{
    enum { ALIASED = 32, PAGE = 4 * KIB };
    const struct frame empty = { .type = FRAME_ACK, .channel = channel->peer_id };
    struct chunk chunk = { .pipe = channel->link->pipe };
    struct pipe *pipe = chunk.pipe;
    if (!pipe->ops->socket || channel->link->version == WIRE_OLDEST_VERSION)
        return;
    size_t longest_lead = pipe->committed - pipe->departed + WIRE_MAX_HEADER - (uintptr_t)payload;
    for (; longest_lead % PAGE < WIRE_MAX_HEADER - WIRE_MIN_HEADER + ALIASED &&
           chunk_begin(&chunk, &empty, 0, false);
         longest_lead += WIRE_MIN_HEADER)
        pipe->ops->commit(pipe, WIRE_MIN_HEADER, NULL, 0);
}

NOINLINE bool channel_send_frame(struct channel *channel, struct frame *frame,
                                 struct cursor *payload)
{
    struct cursor none = { 0 };
    struct chunk chunk = { .may_lend = frame->length > sizeof(uint64_t) }; /* not a reply's word */
    if (payload && frame->length >= PAD_FROM)
        channel_pad_before(channel, payload->data);
    if (!channel_begin_frame(channel, frame, &chunk, false))
        return false;
    channel_end_frame(&chunk, payload ? payload : &none, frame->length, false);
    return true;
}

/* An ACK or a FIN, with all that the peer is owed. */
static bool send_bare(struct channel *channel, uint8_t type, bool want_ack)
{
    struct inbound *in = &channel->in;
    struct frame frame = { .type = type, .flags = FRAME_HAS_DONE };
    frame.flags |= (want_ack ? FRAME_WANT_ACK : 0) | (in->busy_due ? FRAME_BUSY : 0);
    credit_prepare(channel, &frame);
    if (!channel_send_frame(channel, &frame, NULL))
        return false;
    credit_sent(channel, &frame);
    in->busy_due = false;
    if (want_ack) {
        channel->out.must_ask = false;
        channel->out.tail = channel->link->pipe->committed;
    }
    return true;
}

NOINLINE bool channel_send_credit(struct channel *channel)
{
    return send_bare(channel, FRAME_ACK, false);
}

/* ---- Failures ---- */

static void begin_failing(struct channel *channel, struct op *op, int status)
{
    conn_begin_failing(channel->conn, op, status);
    inbound_drop_held(channel);
    channel_schedule(channel, true);
}

void channel_fail_own(struct channel *channel, struct op *op, int status)
{
    reply_drop_all(channel);
    channel->peers_fault = false;
    begin_failing(channel, op, status);
}

/* The replies to its earlier requests still go out first. */
void channel_fail_peers(struct channel *channel, uint32_t request, int status)
{
    channel->peers_fault = true;
    channel->failed_request = request;
    begin_failing(channel, NULL, status);
}

/* ---- Turns ---- */

static const char *orderly_reason(const struct conn *conn)
{
    return conn->disconnected ? "this side disconnected" : "the peer disconnected";
}

static bool has_work_undone(const struct channel *channel)
{
    return channel->conn->sends.head || channel->out.done != channel->out.sent;
}

/* A side that disconnects does not wait for itself to post receives. */
static bool peer_is_through(const struct channel *channel)
{
    return channel->in.held.head ? channel->conn->disconnected : channel->in.ended;
}

static enum turn go_on_closing(struct channel *channel)
{
    struct conn *conn = channel->conn;
    if (conn->phase == PHASE_DRAINING) {
        if (channel->out.next)
            return TURN_IDLE;
        if (!send_bare(channel, FRAME_FIN, true))
            return TURN_FULL;
        channel->probing = true;
        conn_enter(conn, PHASE_FINISHING);
    }
    assert(!channel->out.next);
    if (!peer_is_through(channel) || has_work_undone(channel) || channel->in.replies.head)
        return TURN_IDLE;
    conn_end(conn, WEFT_OK, orderly_reason(conn));
    return TURN_GONE;
}

static enum turn later_of(enum turn a, enum turn b)
{
    return a > b ? a : b;
}

enum turn channel_take_turn(struct channel *channel)
{
    const struct inbound *in = &channel->in;
    /* First, since a long transfer of this side's can keep the pipe full for good. */
    if (UNLIKELY(in->credit_due || in->notices || in->busy_due) && !channel_send_credit(channel))
        return TURN_FULL;
    enum turn turn = in->replies.head ? reply_send(channel) : TURN_IDLE;
    if (turn != TURN_FULL && channel->out.next && !channel_is_failing(channel))
        turn = later_of(turn, outbound_send(channel));
    if (UNLIKELY(channel_is_failing(channel)) && !in->replies.head) {
        conn_end(channel->conn, channel->conn->status, NULL);
        return TURN_GONE;
    }
    if (UNLIKELY(conn_closes_in_order(channel->conn)) && turn != TURN_FULL)
        turn = later_of(turn, go_on_closing(channel));
    if (turn <= TURN_AGAIN && (in->ack_due || channel->out.must_ask) &&
        !send_bare(channel, FRAME_ACK, channel->out.must_ask))
        return TURN_FULL;
    return turn;
}

/* ---- Closing ---- */

/* Any frame answers it. From then on, the peer acknowledges each waiting request as it is done. */
static void probe(struct channel *channel)
{
    channel->out.must_ask = channel->probing = true;
    channel_schedule(channel, true);
}

void channel_begin_closing(struct channel *channel)
{
    conn_begin_closing(channel->conn);
    probe(channel);
}

void channel_disconnect(struct conn *conn)
{
    struct channel *channel = conn->channel;
    channel_begin_closing(channel);
    link_push(channel->link);
}

/* Whether its own frames, or the peer's answer, may be queued behind other traffic of the link. */
static bool waits_for_link(const struct channel *channel)
{
    return channel->probing || list_linked(&channel->turn) ||
           link_arrived(channel->link) < channel->out.tail;
}

bool channel_close_advances(struct conn *conn)
{
    struct channel *channel = conn->channel;
    struct link *link = channel->link;
    bool advanced = channel->advanced || reply_awaits_sync(channel);
    channel->advanced = false;
    if (advanced) {
        channel->idle_probes = 0;
        return true;
    }
    if (channel->idle_probes < MAX_IDLE_PROBES && waits_for_link(channel)) {
        uint32_t before = channel->traffic_seen;
        channel->traffic_seen = link_traffic(link);
        return channel->traffic_seen != before;
    }
    if (channel->idle_probes < MAX_IDLE_PROBES)
        channel->idle_probes++;
    probe(channel);
    link_defer(link);
    return false;
}

void channel_lose_peer(struct channel *channel, int status, const char *reason)
{
    struct conn *conn = channel->conn;
    if (channel_is_failing(channel)) {
        conn_end(conn, conn->status, NULL);
    } else if (!inbound_has_whole_message(channel) || conn->disconnected) {
        conn_end(conn, status, reason);
    } else {
        channel->out.next = NULL;
        conn_orphan(conn, status, reason);
    }
}

/* A plain send may have ended already. Then only the final event can tell. */
static struct op *failed_operation(struct channel *channel, const struct control_frame *close)
{
    struct op *oldest = conn_oldest(channel->conn);
    uint32_t request = 0;
    if (close->frame.length < sizeof request || !oldest)
        return NULL;
    memcpy(&request, close->payload, sizeof request);
    bool is_sent = oldest != channel->out.next || (channel->out.offset && !channel->out.direct);
    return is_sent && oldest->sequence == request ? oldest : NULL;
}

int channel_on_close(struct channel *channel, const struct control_frame *close)
{
    struct conn *conn = channel->conn;
    int status = (int)close->frame.argument;
    const char *reason = NULL;
    if (outbound_take_riders(channel, &close->frame) < 0)
        return WEFT_E_PROTOCOL;
    if (status != WEFT_OK && !status_is_error(status))
        status = WEFT_E_ABORTED;
    /* A peer that tired of waiting after its FIN has still sent everything. */
    if (status == WEFT_E_ABORTED && channel->in.ended)
        status = WEFT_OK;

    if (status == WEFT_E_ABORTED) {
        reason = "the peer aborted the connection with work undone";
    } else if (status < 0) {
        conn_note_failure(conn);
        conn_blame(conn, failed_operation(channel, close), status);
    } else if (has_work_undone(channel)) {
        status = WEFT_E_ABORTED;
        reason = "the peer closed before it had received everything";
    } else {
        reason = orderly_reason(conn);
    }
    channel_leave_link(channel);
    channel_lose_peer(channel, status, reason);
    return 0;
}

void channel_receive_ready(struct conn *conn)
{
    struct channel *channel = conn->channel;
    struct link *link = channel->link;
    inbound_resume(channel);
    if (link && link->urgent)
        link_push(link);
    else if (link && link->pending)
        link_defer(link);
    else if (!link && channel_is_failing(channel))
        conn_end(conn, conn->status, NULL);
    else if (!link && !inbound_has_whole_message(channel))
        conn_end(conn, conn->status, conn->reason);
}

static void send_close(struct channel *channel, int status)
{
    bool failing = channel_is_failing(channel);
    if (status == WEFT_OK && failing)
        status = channel->conn->status;
    else if (status == WEFT_OK && (channel->out.next || channel->in.replies.head))
        status = WEFT_E_ABORTED;
    bool names_request = failing && channel->peers_fault && status == channel->conn->status;
    struct frame frame = { .type = FRAME_CLOSE, .argument = (uint32_t)status };
    channel_stamp(channel, &frame);
    credit_add(channel, &frame);
    if (channel->out.done != channel->out.sent && link_ask_for_receipt(channel->link))
        frame.flags |= FRAME_WANT_ACK;
    link_send_control(channel->link, frame, &channel->failed_request,
                      names_request ? sizeof channel->failed_request : 0, NULL, 0);
}

void channel_detach(struct conn *conn, int status)
{
    struct channel *channel = conn->channel;
    struct link *link = channel->link;
    if (link && channel->dial)
        dial_abandon(channel);
    else if (link)
        send_close(channel, status);
    if (link)
        channel_leave_link(channel);
    inbound_drop_held(channel);
    reply_drop_all(channel);
    credit_close(channel);
    free(channel);
    if (link && link->ready)
        link_push(link);
}
