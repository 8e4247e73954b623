/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A connection's state on its link. Each side is the initiator of its own requests (outbound.c) and
 * the target of the peer's (inbound.c, reply.c).
 */
#pragma once

#include "base/copy.h"
#include "core/conn.h"
#include "link/link.h"

struct outbound {
    struct op *next;      /* the first operation that is not wholly sent */
    struct cursor cursor; /* in it */
    uint64_t offset;      /* its bytes that are sent, or copied directly */
    uint64_t spent;       /* the cost of all that was sent; it may pass `granted` by the window */
    uint64_t granted;
    uint64_t tail;       /* where in the pipe the latest frame that a close waits for ends */
    uint32_t sent, done; /* requests: wholly sent, and acknowledged */
    uint32_t unanswered;
    uint32_t detour; /* what has gone through the pipe of late though it could have gone direct */
    struct cursor reply_cursor;
    uint64_t reply_offset;
    bool direct;    /* `next` is being copied directly */
    bool asked;     /* the peer will acknowledge all that was sent */
    bool needs_ack; /* an operation waits for an acknowledgement that was not asked for */
    bool must_ask;
};

struct inbound {
    uint64_t left;    /* of the request that is arriving */
    uint64_t charged; /* the cost of all that has arrived */
    uint64_t granted, told;
    uint32_t done;
    bool ack_wanted, ack_due;
    struct fifo held; /* requests behind a message that has no receive */

    /* The send or write that has started. */
    uint8_t type;
    uint64_t length, unfilled;
    struct cursor cursor;
    weft_buffer target;

    struct fifo replies;
    uint32_t replies_made, replies_sent;
};

enum dial_step { DIAL_OVER, DIAL_QUEUED, DIAL_SENT };

struct channel {
    struct conn *conn;
    struct link *link; /* null once the peer is gone */
    uint32_t id, peer_id, peer_domain;
    int fault;        /* negative once an operation has failed; the next turn ends it all */
    uint32_t culprit; /* the peer's request that failed, if `has_culprit` */
    bool has_culprit;
    bool closing, fin_sent, fin_received;
    bool unheard;     /* since it last asked the peer about the close */
    uint8_t dial;     /* enum dial_step */
    bool old_link;    /* it was up before this connect, so its peer may have been long gone */
    struct list turn; /* in the link's `turns`, or `unsent` */
    struct list departing;
    struct outbound out;
    struct inbound in;
};

enum turn {
    TURN_IDLE,  /* nothing more to send until something happens */
    TURN_AGAIN, /* there is more */
    TURN_FULL,  /* the pipe had no room */
    TURN_GONE,  /* the connection has ended, and the channel is freed */
};

/* ---- channel.c ---- */

/* Makes it the connection's channel. */
int channel_create(struct conn *conn, struct link *link, struct channel **created);
void channel_leave_link(struct channel *channel);

/* Sends at most one reply and one request, so that channels share the pipe. */
enum turn channel_take_turn(struct channel *channel);

/* An operation of this side, or the peer's request number `request`, has failed. */
void channel_fail_own(struct channel *channel, struct op *op, int status);
void channel_fail_peers(struct channel *channel, uint32_t request, int status);

/* Starts the orderly close, for either side's disconnect. */
void channel_begin_closing(struct channel *channel);

/* These three can free the channel. It has left its link before the first. */
void channel_lose_peer(struct channel *channel, int status, const char *reason);
int channel_on_close(struct channel *channel, const struct control_frame *close);
void channel_receive_ready(struct conn *conn);

void channel_disconnect(struct conn *conn);
uint32_t channel_progress_ahead(struct conn *conn);
void channel_detach(struct conn *conn, int status);

/* Has the channel take a turn: soon if `urgent`, otherwise at the latest in the next service. */
static inline void channel_schedule(struct channel *channel, bool urgent)
{
    struct link *link = channel->link;
    if (UNLIKELY(!link))
        return;
    if (!list_linked(&channel->turn))
        list_append(&link->turns, &channel->turn);
    link->pending = true;
    link->urgent |= urgent;
}

/* Addresses a frame, and lets the acknowledgement and the grant ride on it. */
static ALWAYS_INLINE void channel_stamp(struct channel *channel, struct frame *frame)
{
    frame->channel = channel->peer_id;
    frame->done = (uint16_t)channel->in.done;
    frame->granted = channel->in.told = channel->in.granted;
    channel->in.ack_due = false;
}

static ALWAYS_INLINE void channel_write_frame(struct channel *channel, struct frame *frame,
                                              unsigned type, unsigned flags, size_t length,
                                              uint32_t argument)
{
    frame->type = (uint8_t)type;
    frame->flags = (uint8_t)flags;
    frame->length = (uint32_t)length;
    frame->argument = argument;
    channel_stamp(channel, frame);
}

/*
 * Writes a frame into the pipe, or returns null if that is full. The caller adds what `flags`
 * promise, never reads it back, and ends with channel_commit().
 */
static ALWAYS_INLINE struct header *channel_begin_frame(struct channel *channel, unsigned type,
                                                        unsigned flags, size_t length,
                                                        uint32_t argument)
{
    struct pipe *pipe = channel->link->pipe;
    struct header *header = (void *)pipe->ops->reserve(pipe, header_size(type, flags) + length);
    if (LIKELY(header))
        channel_write_frame(channel, &header->frame, type, flags, length, argument);
    return header;
}

static ALWAYS_INLINE void channel_commit(struct channel *channel, size_t filled,
                                         const void *payload, size_t length)
{
    struct pipe *pipe = channel->link->pipe;
    pipe->ops->commit(pipe, filled, payload, length);
}

/* Both, for a frame that is not extended. False if the pipe is full. */
static ALWAYS_INLINE bool channel_emit(struct channel *channel, unsigned type, unsigned flags,
                                       uint32_t argument, const void *payload, size_t length)
{
    if (UNLIKELY(!channel_begin_frame(channel, type, flags, length, argument)))
        return false;
    channel_commit(channel, sizeof(struct frame), payload, length);
    return true;
}

/* ---- outbound.c ---- */

extern const struct shortcuts outbound_shortcuts;

void outbound_post(struct conn *conn, struct op *first);
enum turn outbound_send(struct channel *channel);

/* Ends the operations that are done, oldest first. */
void outbound_complete(struct channel *channel);

/* Something that an operation or the close may have been waiting for has come. */
void outbound_after_news(struct channel *channel);

/* Takes what rides on a frame. Taking it twice does no harm. */
static ALWAYS_INLINE int outbound_take_ack(struct channel *channel, const struct frame *frame)
{
    struct outbound *out = &channel->out;
    uint16_t news = (uint16_t)(frame->done - out->done);
    if (!news && frame->granted == out->granted)
        return 0;
    if (UNLIKELY(news > out->sent - out->done))
        return link_violation("it acknowledged what was never sent");
    out->done += news;
    out->granted = frame->granted;
    if (channel->conn->sends.head || channel->closing)
        outbound_after_news(channel);
    return 0;
}

/* A reply: checks its frame; where its bytes go, or null to discard them; that some have come. */
int outbound_begin_reply(struct channel *channel, size_t length);
struct cursor *outbound_reply_sink(struct channel *channel);
void outbound_reply_advance(struct channel *channel, size_t length);

/* ---- inbound.c ---- */

/* The request is left in the pipe, for the program to post a receive first. */
enum { INBOUND_LATER = 1 };

/* The fast path, for a whole message whose receive is ready and plain. False if it did nothing. */
bool inbound_message_now(struct channel *channel, const struct frame *frame, const void *payload);

/*
 * After that has taken `first`, which has no flags: takes the messages in `bytes` whose headers
 * differ from it only in length, so that there is nothing new to check. Returns the bytes taken.
 */
size_t inbound_message_run(struct channel *channel, const struct frame *first, const uint8_t *bytes,
                           size_t available);

/* Each takes a frame's header; inbound_absorb() then takes its payload. */
int inbound_request(struct channel *channel, const struct header *header);
int inbound_data(struct channel *channel, size_t length);
void inbound_absorb(struct channel *channel, const uint8_t *bytes, size_t length);

/* Instead, all but its last byte can be put in place by the pipe, if there is a sink. */
struct cursor *inbound_sink(struct channel *channel);
void inbound_advance(struct channel *channel, size_t length);

void inbound_want_ack(struct channel *channel);

/* Carries out the held requests for as long as there are receives. */
void inbound_resume(struct channel *channel);
void inbound_drop_held(struct channel *channel);

/* ---- reply.c ---- */

/* Each queues the reply to the peer's latest request. */
int reply_with_bytes(struct channel *channel, weft_buffer source);
int reply_with_word(struct channel *channel, uint64_t word);
int reply_when_durable(struct channel *channel, weft_buffer range);

enum turn reply_send(struct channel *channel);
void reply_drop_all(struct channel *channel);
