/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Output: sharing the pipe between control frames and channels, and flushing it. Channels take
 * turns, round-robin. In its turn a channel sends at most one frame of a reply and one of an
 * operation.
 */
#include "link/writer.h"

enum {
    SERVICE_LIMIT = 256 * KIB, /* bytes of work before input and the program get a turn */
    POST_LIMIT = 640 * KIB,    /* enough to fill a shm ring, since the program may not poll soon */
    TURN_WORK = KIB,           /* the work that a turn counts as, on top of its payload */
};

static enum turn later_of(enum turn a, enum turn b)
{
    return a > b ? a : b;
}

static enum turn channel_take_turn(struct channel *channel)
{
    const struct target *in = &channel->in;
    /* Credit goes first, since this side's long transfer can keep the pipe full for ever. */
    if (UNLIKELY(in->credit_due || in->window_flags || in->busy_due) &&
        !channel_send_credit(channel))
        return TURN_FULL;
    enum turn turn = in->replies.head ? reply_send(channel) : TURN_IDLE;
    if (turn != TURN_FULL && channel->out.next && !channel_is_failing(channel))
        turn = later_of(turn, initiator_send(channel));
    if (UNLIKELY(channel_is_failing(channel)) && !in->replies.head) {
        conn_end(channel->conn, channel->conn->status, NULL);
        return TURN_GONE;
    }
    if (UNLIKELY(conn_closes_in_order(channel->conn)) && turn != TURN_FULL)
        turn = later_of(turn, channel_advance_close(channel));
    if (turn <= TURN_AGAIN && (in->ack_due || channel->out.must_ask) &&
        !channel_send_bare(channel, FRAME_ACK, channel->out.must_ask))
        return TURN_FULL;
    return turn;
}

/* A channel that finds the pipe full stays first, so that others' small frames cannot starve it. */
static enum turn give_turn(struct link *link)
{
    struct channel *channel = CONTAINER_OF(link->turns.next, struct channel, turn);
    enum turn turn = channel_take_turn(channel);
    if (turn == TURN_IDLE || turn == TURN_AGAIN)
        list_remove(&channel->turn);
    if (turn == TURN_AGAIN)
        list_append(&link->turns, &channel->turn);
    return turn;
}

static bool has_frames(const struct link *link)
{
    return link->control.head || !list_empty(&link->turns);
}

static bool fill_pipe(struct link *link, size_t limit)
{
    enum turn turn = TURN_IDLE;
    link->output_work = 0;
    while (has_frames(link) && link->output_work < limit && !link->pending_error) {
        if (link->control.head)
            turn = link_send_oldest_control(link) ? TURN_IDLE : TURN_FULL;
        else
            turn = give_turn(link);
        if (turn == TURN_FULL)
            break;
        link->output_work += TURN_WORK;
    }
    link->blocked = turn == TURN_FULL || link->control.head || link->pending_error;
    link->urgent = false;
    return link->output_work > 0;
}

static void complete_departed(struct link *link)
{
    link->departed = link->pipe->departed;
    LIST_FOR_EACH (node, &link->departing) {
        struct channel *channel = CONTAINER_OF(node, struct channel, departing);
        completion_advance(channel);
        /* Otherwise the pipe may still hold a later send of this channel. */
        if (link->departed == link->pipe->committed || !channel->conn->sends.head)
            list_remove(node);
    }
}

/* Flushes if asked, and completes the sends that have left. True if any bytes have left. */
static bool end_output(struct link *link, bool flush)
{
    struct pipe *pipe = link->pipe;
    if (flush && pipe->committed != pipe->departed)
        pipe->ops->flush(pipe);
    link->pending = has_frames(link) || pipe->committed != pipe->departed;
    if (link->departed == pipe->departed)
        return false;
    complete_departed(link);
    return true;
}

bool link_output(struct link *link)
{
    /* A pipe that takes long frames also does best with that many bytes in one system call. */
    bool worked = fill_pipe(link, max_size(SERVICE_LIMIT, link->pipe->max_payload));
    return end_output(link, true) || worked;
}

static ALWAYS_INLINE void push_output(struct link *link, bool (*flushes)(struct link *link))
{
    if (link->serving)
        return;
    if (has_frames(link)) {
        link->serving = true;
        fill_pipe(link, POST_LIMIT);
        link->serving = false;
    }
    if (link->pipe->holds) {
        end_output(link, flushes(link));
        coalescing_note_post(&link->coalescing);
    } else {
        link->pending = has_frames(link) || link->pending_error;
    }
    if (link->pending)
        link_defer(link);
}

void link_push(struct link *link)
{
    push_output(link, coalescing_flushes);
}

void link_push_setup(struct link *link)
{
    push_output(link, coalescing_flushes_setup);
}
