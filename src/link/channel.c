/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A channel's turns, and how it ends.
 *
 * In an orderly close each side sends FIN behind its last request. Whoever then has nothing left to
 * wait for sends CLOSE and is done. A failure or an abort is a CLOSE alone.
 */
#include "link/channel.h"

#include "link/dial.h"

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
    conn->channel = *created = channel;
    return 0;
}

void channel_leave_link(struct channel *channel)
{
    struct link *link = channel->link;
    map_remove(&link->channels, channel->id);
    list_remove(&channel->turn);
    list_remove(&channel->departing);
    if (link->in_channel == channel)
        link->in_channel = NULL;
    channel->link = NULL;
    link_watch_idleness(link);
}

/* ---- Failures ---- */

static void set_fault(struct channel *channel, int status)
{
    channel->fault = status;
    channel->conn->failed = true;
    inbound_drop_held(channel);
    conn_begin_closing(channel->conn);
    channel_schedule(channel, true);
}

void channel_fail_own(struct channel *channel, struct op *op, int status)
{
    conn_blame(channel->conn, op, status);
    reply_drop_all(channel);
    channel->has_culprit = false;
    set_fault(channel, status);
}

/* The replies to its earlier requests still go out first. */
void channel_fail_peers(struct channel *channel, uint32_t request, int status)
{
    channel->has_culprit = true;
    channel->culprit = request;
    set_fault(channel, status);
}

/* ---- Turns ---- */

static bool send_bare(struct channel *channel, uint8_t type, bool want_ack)
{
    if (!channel_emit(channel, type, want_ack ? FRAME_WANT_ACK : 0, 0, NULL, 0))
        return false;
    channel->out.must_ask = false;
    if (want_ack)
        channel->out.tail = channel->link->pipe->committed;
    return true;
}

/* A side that disconnects does not wait for itself to post receives. */
static bool is_finished(const struct channel *channel)
{
    bool peer_is_through =
        channel->in.held.head ? channel->conn->disconnected : channel->fin_received;
    return channel->fin_sent && peer_is_through && !channel->conn->sends.head &&
           channel->out.done == channel->out.sent && !channel->in.replies.head;
}

static enum turn go_on_closing(struct channel *channel)
{
    if (!channel->fin_sent && !channel->out.next) {
        if (!send_bare(channel, FRAME_FIN, true))
            return TURN_FULL;
        channel->fin_sent = channel->unheard = true;
    }
    if (!is_finished(channel))
        return TURN_IDLE;
    conn_end(channel->conn, WEFT_OK,
             channel->conn->disconnected ? "this side disconnected" : "the peer disconnected");
    return TURN_GONE;
}

static enum turn later_of(enum turn a, enum turn b)
{
    return a > b ? a : b;
}

enum turn channel_take_turn(struct channel *channel)
{
    enum turn turn = channel->in.replies.head ? reply_send(channel) : TURN_IDLE;
    if (turn != TURN_FULL && channel->out.next && !channel->fault)
        turn = later_of(turn, outbound_send(channel));
    if (UNLIKELY(channel->fault)) {
        if (channel->in.replies.head)
            return turn;
        conn_end(channel->conn, channel->fault, NULL);
        return TURN_GONE;
    }
    if (UNLIKELY(channel->closing) && turn != TURN_FULL)
        turn = later_of(turn, go_on_closing(channel));
    if (turn <= TURN_AGAIN && (channel->in.ack_due || channel->out.must_ask) &&
        !send_bare(channel, FRAME_ACK, channel->out.must_ask))
        return TURN_FULL;
    return turn;
}

/* ---- Closing ---- */

void channel_begin_closing(struct channel *channel)
{
    channel->closing = true;
    /* The answer tells that the peer has got this far, and then a slow receiver shows progress. */
    channel->out.must_ask = channel->unheard = true;
    conn_begin_closing(channel->conn);
    channel_schedule(channel, true);
}

void channel_disconnect(struct conn *conn)
{
    struct channel *channel = conn->channel;
    channel_begin_closing(channel);
    link_push(channel->link);
}

uint32_t channel_progress_ahead(struct conn *conn)
{
    const struct channel *channel = conn->channel;
    const struct link *link = channel->link;
    if (!link || channel->dial)
        return 0;
    struct pipe *pipe = link->pipe;
    uint64_t arrived = pipe->departed - (pipe->ops->backlog ? pipe->ops->backlog(pipe) : 0);
    bool waits = channel->unheard || list_linked(&channel->turn) || arrived < channel->out.tail;
    return waits ? link->input_passes + (uint32_t)arrived : 0;
}

void channel_lose_peer(struct channel *channel, int status, const char *reason)
{
    struct conn *conn = channel->conn;
    if (channel->fault) {
        conn_end(conn, channel->fault, NULL);
        return;
    }
    if (!channel->in.held.head || conn->disconnected) {
        conn_end(conn, status, reason);
        return;
    }
    channel->out.next = NULL;
    conn_orphan(conn, status, reason);
}

static void blame_culprit(struct channel *channel, const struct control_frame *close, int status)
{
    struct op *oldest = conn_oldest(channel->conn);
    uint32_t culprit = 0;
    memcpy(&culprit, close->payload, sizeof culprit);
    /* A plain send may have ended already. Then only the final event can tell. */
    if (oldest && (oldest != channel->out.next || channel->out.offset) &&
        oldest->sequence == culprit)
        conn_blame(channel->conn, oldest, status);
}

int channel_on_close(struct channel *channel, const struct control_frame *close)
{
    struct conn *conn = channel->conn;
    int status = (int)close->frame.argument;
    const char *reason = NULL;
    if (outbound_take_ack(channel, &close->frame) < 0)
        return WEFT_E_PROTOCOL;
    if (status != WEFT_OK && !status_is_error(status))
        status = WEFT_E_ABORTED;

    if (status == WEFT_E_ABORTED) {
        reason = "the peer aborted the connection with work undone";
    } else if (status < 0) {
        conn->failed = true;
        if (close->frame.flags & FRAME_CULPRIT && close->frame.length >= sizeof(uint32_t))
            blame_culprit(channel, close, status);
    } else if (conn->sends.head || channel->out.done != channel->out.sent) {
        status = WEFT_E_ABORTED;
        reason = "the peer closed before it had received everything";
    } else {
        reason = conn->disconnected ? "this side disconnected" : "the peer disconnected";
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
    else if (!link && channel->fault)
        conn_end(conn, channel->fault, NULL);
    else if (!link && !channel->in.held.head)
        conn_end(conn, conn->status, conn->reason);
}

static void send_close(struct channel *channel, int status)
{
    if (status == WEFT_OK && channel->fault)
        status = channel->fault;
    else if (status == WEFT_OK && (channel->out.next || channel->in.replies.head))
        status = WEFT_E_ABORTED;
    bool names_culprit = channel->has_culprit && status == channel->fault;
    struct frame frame = { .type = FRAME_CLOSE,
                           .flags = names_culprit ? FRAME_CULPRIT : 0,
                           .argument = (uint32_t)status };
    channel_stamp(channel, &frame);
    link_send_control(channel->link, frame, &channel->culprit,
                      names_culprit ? sizeof channel->culprit : 0, NULL, 0);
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
    free(channel);
    if (link && link->ready)
        link_push(link);
}
