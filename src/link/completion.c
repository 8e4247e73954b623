/* SPDX-License-Identifier: BSD-3-Clause */
/* Completing this side's operations, in order, as acknowledgements and replies arrive. */
#include "link/initiator.h"

void channel_fail_own(struct channel *channel, struct op *op, int status)
{
    reply_drop_all(channel);
    channel->peers_fault = false;
    channel_begin_failing(channel, op, status);
}

/*
 * Only a faulty peer acknowledges bytes that have not left. The pipe must stop reading the buffer.
 */
static ALWAYS_INLINE void reclaim_if_unsent(struct pipe *pipe, const struct op *op)
{
    if (UNLIKELY(op->pipe_offset > pipe->departed))
        pipe_reclaim(pipe);
}

void completion_advance(struct channel *channel)
{
    struct conn *conn = channel->conn;
    struct link *link = channel->link;
    for (struct op *op = NULL; (op = conn_oldest(conn)) != channel->out.next;) {
        const weft_event *event = &op->completion.event;
        if (record_awaits_reply(channel, op))
            return;
        if ((int32_t)(channel->out.done - op->sequence) < 0) {
            if (!ends_on_departure(event->type, event->flags) ||
                op->pipe_offset > link->pipe->departed)
                return;
            link->completed_offset = max_size(link->completed_offset, op->pipe_offset);
        }
        reclaim_if_unsent(link->pipe, op);
        conn_finish_oldest(conn);
    }
}

/* An acknowledgement, credit or a reply has come: completes what is done, and resumes sending. */
static NOINLINE void resume_after_ack(struct channel *channel)
{
    channel->advanced = true;
    if (channel->conn->sends.head)
        completion_advance(channel);
    if (channel->out.next || channel->conn->phase != PHASE_OPEN)
        channel_schedule(channel, true);
}

int completion_take_ack(struct channel *channel, uint32_t done)
{
    struct initiator *out = &channel->out;
    if (UNLIKELY(done - out->done > out->sent - out->done))
        return link_violation("it acknowledged what was never sent");
    bool is_new = done != out->done;
    out->done = done;
    if (is_new && (channel->conn->sends.head || channel->conn->phase != PHASE_OPEN))
        resume_after_ack(channel);
    return 0;
}

int completion_take_piggyback(struct channel *channel, const struct frame *frame)
{
    struct initiator *out = &channel->out;
    if (frame->flags & FRAME_HAS_CREDIT) {
        if (frame->credit.limit > INT64_MAX)
            return link_violation("its credit is out of bounds");
        uint64_t more = frame->credit.limit - out->granted.limit;
        bool is_new = more || frame->credit.receives != out->granted.receives;
        out->credit = (int64_t)((uint64_t)out->credit + more);
        out->granted = frame->credit;
        if (is_new && out->next)
            resume_after_ack(channel);
    }
    if (channel->link->version == WIRE_OLDEST_VERSION)
        return completion_take_ack(channel, out->done + ((frame->done - out->done) & V1_DONE_MASK));
    return frame->flags & FRAME_HAS_DONE ? completion_take_ack(channel, frame->done) : 0;
}

static void end_answered(struct channel *channel, int status)
{
    channel->out.reply.left = 0;
    channel->out.unanswered--;
    reclaim_if_unsent(channel->link->pipe, conn_oldest(channel->conn));
    conn_end_oldest(channel->conn, status);
    resume_after_ack(channel);
}

/* The frame has acknowledged all earlier operations, so a reply is always for the oldest. */
int completion_begin_reply(struct channel *channel, const struct frame *frame)
{
    struct initiator *out = &channel->out;
    struct op *op = conn_oldest(channel->conn);
    if (op == out->next || !record_awaits_reply(channel, op))
        return link_violation("it sent a reply that nothing asked for");
    const weft_event *event = &op->completion.event;
    if (frame->flags & FRAME_HAS_ARGUMENT && channel->link->version != WIRE_OLDEST_VERSION) {
        int status = (int)frame->argument;
        if (status >= 0 || frame->length || !may_fail(channel, event->type, event->flags))
            return link_violation("its reply has a status that is out of place");
        /*
         * Pass on only a refusal. Any other status would tell the program that the connection has
         * ended.
         */
        bool is_refusal = status <= WEFT_E_NO_REGION && status >= WEFT_E_NOT_DURABLE;
        end_answered(channel, is_refusal ? status : WEFT_E_ACCESS);
        return 1;
    }
    if (!out->reply.left)
        out->reply = sink_into(cursor_at_start(op->buffers),
                               op_has_payload(event->type) ? 0 : event->length);
    return frame->length > out->reply.left ? link_violation("its reply is too long") : 0;
}

struct sink *completion_reply_sink(struct channel *channel)
{
    struct op *op = conn_oldest(channel->conn);
    if (UNLIKELY(!op->completion.event.status && !op_usable(op)))
        channel_fail_own(channel, op, WEFT_E_STALE);
    return op->completion.event.status ? NULL : &channel->out.reply;
}

void completion_reply_arrived(struct channel *channel)
{
    channel->advanced = true;
    if (!channel->out.reply.left)
        end_answered(channel, WEFT_OK);
}
