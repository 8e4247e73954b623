/* SPDX-License-Identifier: BSD-3-Clause */
/* Replies to the peer's reads, atomics and flushes. They need no credit, and go out in order. */
#include "core/region.h"
#include "link/credit.h"
#include "link/writer.h"

struct reply {
    struct fifo_node node;
    struct channel *channel;
    uint32_t sequence;
    int status;
    bool may_fail;      /* an error goes to the initiator, and the connection goes on */
    weft_buffer source; /* the bytes still to send; a read sends straight from its region */
    uint64_t word;
    struct sync *sync; /* null unless a durable flush is in flight */
};

static struct reply *add_reply(struct channel *channel)
{
    struct target *in = &channel->in;
    struct reply *reply = malloc(sizeof *reply);
    if (!reply)
        return NULL;
    *reply =
        (struct reply){ .channel = channel, .sequence = in->done + 1, .may_fail = in->may_fail };
    fifo_push(&in->replies, &reply->node);
    if (++in->replies_made - in->replies_sent > credit_max_replies(channel) && channel->link)
        link_fail_later(channel->link, link_violation("it has too many unanswered operations"));
    channel_schedule(channel, true);
    return reply;
}

int reply_with_status(struct channel *channel, int status)
{
    struct reply *reply = add_reply(channel);
    if (!reply)
        return WEFT_E_NO_MEMORY;
    reply->status = status;
    return 0;
}

int reply_with_bytes(struct channel *channel, weft_buffer source)
{
    struct reply *reply = add_reply(channel);
    if (!reply)
        return WEFT_E_NO_MEMORY;
    reply->source = source;
    return 0;
}

int reply_with_word(struct channel *channel, uint64_t word)
{
    struct reply *reply = add_reply(channel);
    if (!reply)
        return WEFT_E_NO_MEMORY;
    reply->word = word;
    reply->source = (weft_buffer){ .data = &reply->word, .length = sizeof word };
    return 0;
}

static void on_synced(void *user, int status)
{
    struct reply *reply = user;
    reply->sync = NULL;
    reply->status = status;
    channel_schedule(reply->channel, true);
    if (reply->channel->link)
        link_defer(reply->channel->link);
}

int reply_when_durable(struct channel *channel, const struct region *region, weft_buffer range)
{
    struct reply *reply = add_reply(channel);
    if (!reply)
        return WEFT_E_NO_MEMORY;
    /* A failed sync forgets what was dirty, so it must end the connection. */
    reply->may_fail = false;
    reply->status =
        durable_note_range(&channel->in.dirty, region_as_durable(region), range.data, range.length);
    if (reply->status == 0)
        reply->status = durable_start_sync(&channel->conn->context->syncer, &channel->in.dirty,
                                           on_synced, reply, &reply->sync);
    return 0;
}

bool reply_awaits_sync(const struct channel *channel)
{
    struct fifo_node *oldest = channel->in.replies.head;
    return oldest && CONTAINER_OF(oldest, struct reply, node)->sync;
}

void reply_drop_all(struct channel *channel)
{
    while (channel->in.replies.head) {
        struct reply *reply = CONTAINER_OF(fifo_pop(&channel->in.replies), struct reply, node);
        if (reply->sync)
            durable_abandon(reply->sync);
        free(reply);
    }
}

enum turn reply_send(struct channel *channel)
{
    struct target *in = &channel->in;
    struct reply *reply = CONTAINER_OF(in->replies.head, struct reply, node);
    weft_buffer *source = &reply->source;
    if (reply->sync)
        return TURN_IDLE;
    if (source->region && !region_is_open(source->region))
        reply->status = WEFT_E_NO_REGION;
    if (reply->status < 0 && !reply->may_fail) {
        channel_fail_peers(channel, reply->sequence, reply->status);
        reply_drop_all(channel);
        return TURN_IDLE;
    }
    if (reply->status < 0)
        source->length = 0;
    size_t part = min_size(source->length, channel->link->pipe->max_payload);
    struct frame frame = { .type = FRAME_REPLY,
                           .flags = reply->status < 0 ? FRAME_HAS_ARGUMENT : 0,
                           .length = (uint32_t)part,
                           .argument = (uint32_t)reply->status };
    if (!channel_send_frame(channel, &frame, &(struct cursor){ source->data, part }))
        return TURN_FULL;
    channel->link->output_work += part;
    channel->advanced = true;
    if (part < source->length) {
        source->data = (uint8_t *)source->data + part;
        source->length -= part;
        return TURN_AGAIN;
    }
    free(fifo_pop(&in->replies));
    in->replies_sent++;
    return in->replies.head ? TURN_AGAIN : TURN_IDLE;
}
