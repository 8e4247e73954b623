/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a channel ends.
 *
 * In an orderly close, each side sends FIN behind its last operation. A side that then has nothing
 * left to wait for sends CLOSE and is done. A failure or an abort is a CLOSE alone.
 */
#include <assert.h>

#include "link/credit.h"
#include "link/unexpected.h"
#include "link/writer.h"

/*
 * After this many probes without progress, other traffic on the link no longer counts as progress.
 */
enum { MAX_IDLE_PROBES = 4 };

void channel_leave_link(struct channel *channel)
{
    struct link *link = channel->link;
    if (link->pipe)
        pipe_reclaim(link->pipe); /* the connection's buffers return to the program */
    map_remove(&link->channels, channel->id);
    list_remove(&channel->turn);
    list_remove(&channel->departing);
    if (link->in_channel == channel)
        link->in_channel = NULL;
    link->has_receivers &= link->channels.count > 0;
    channel->link = NULL;
    link_start_idle_timer(link);
}

static const char *orderly_reason(const struct conn *conn)
{
    return conn->disconnected ? "this side disconnected" : "the peer disconnected";
}

static bool has_work_undone(const struct channel *channel)
{
    return channel->conn->sends.head || channel->out.done != channel->out.sent;
}

/* A side that has disconnected does not wait for its own program to take unexpected messages. */
static bool peer_has_finished(const struct channel *channel)
{
    return channel->in.unexpected.head ? channel->conn->disconnected : channel->in.ended;
}

enum turn channel_advance_close(struct channel *channel)
{
    struct conn *conn = channel->conn;
    if (conn->phase == PHASE_DRAINING) {
        if (channel->out.next)
            return TURN_IDLE;
        if (!channel_send_bare(channel, FRAME_FIN, true))
            return TURN_FULL;
        channel->probing = true;
        conn_enter(conn, PHASE_FINISHING);
    }
    assert(!channel->out.next);
    if (!peer_has_finished(channel) || has_work_undone(channel) || channel->in.replies.head)
        return TURN_IDLE;
    conn_end(conn, WEFT_OK, orderly_reason(conn));
    return TURN_GONE;
}

/* Whether the channel's frames, or the answer to its probe, may be queued behind other traffic. */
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
    channel_probe(channel);
    link_defer(link);
    return false;
}

void channel_lose_peer(struct channel *channel, int status, const char *reason)
{
    struct conn *conn = channel->conn;
    if (channel_is_failing(channel)) {
        conn_end(conn, conn->status, NULL);
    } else if (!unexpected_has_whole_message(channel) || conn->disconnected) {
        conn_end(conn, status, reason);
    } else {
        channel->out.next = NULL;
        conn_orphan(conn, status, reason);
    }
}

/*
 * The operation that the peer's CLOSE names as failed. Null if that was a send that has completed.
 */
static struct op *failed_operation(struct channel *channel, const struct control_frame *close)
{
    struct op *oldest = conn_oldest(channel->conn);
    uint32_t sequence = 0;
    if (close->frame.length < sizeof sequence || !oldest)
        return NULL;
    memcpy(&sequence, close->payload, sizeof sequence);
    bool is_sent = oldest != channel->out.next || (channel->out.offset && !channel->out.direct);
    return is_sent && oldest->sequence == sequence ? oldest : NULL;
}

int channel_on_close(struct channel *channel, const struct control_frame *close)
{
    struct conn *conn = channel->conn;
    int status = (int)close->frame.argument;
    const char *reason = NULL;
    if (completion_take_piggyback(channel, &close->frame) < 0)
        return WEFT_E_PROTOCOL;
    if (status != WEFT_OK && !status_is_error(status))
        status = WEFT_E_ABORTED;
    /* A peer that timed out after sending its FIN has still sent everything. */
    if (status == WEFT_E_ABORTED && channel->in.ended)
        status = WEFT_OK;

    if (status == WEFT_E_ABORTED) {
        reason = "the peer aborted the connection with work undone";
    } else if (status < 0) {
        conn_note_failure(conn);
        conn_set_op_error(conn, failed_operation(channel, close), status);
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

void channel_send_close(struct channel *channel, int status)
{
    bool failing = channel_is_failing(channel);
    if (status == WEFT_OK && failing)
        status = channel->conn->status;
    else if (status == WEFT_OK && (channel->out.next || channel->in.replies.head))
        status = WEFT_E_ABORTED;
    bool names_op = failing && channel->peers_fault && status == channel->conn->status;
    struct frame frame = { .type = FRAME_CLOSE, .argument = (uint32_t)status };
    channel_stamp(channel, &frame);
    credit_add(channel, &frame);
    if (channel->out.done != channel->out.sent && link_ask_for_receipt(channel->link))
        frame.flags |= FRAME_WANT_ACK;
    link_send_control(channel->link, frame, &channel->failed_sequence,
                      names_op ? sizeof channel->failed_sequence : 0, NULL, 0);
}
