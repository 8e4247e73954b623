/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A connection's state on its link. Each side is the initiator of its own requests (outbound.c) and
 * the target of the peer's (inbound.c, reply.c).
 */
#pragma once

#include "core/conn.h"
#include "link/link.h"
#include "pipe/shm.h"

/* Why the next request should ask for an acknowledgement, though it needs none itself. */
enum ack_reason {
    ACK_FOR_NOTHING,
    ACK_FOR_EARLIER, /* an earlier operation did not ask, and holds up this one's event */
    ACK_FOR_DIRECT,  /* a direct access came before, and the next will wait for this request */
};

struct outbound {
    struct op *next;       /* the first operation that is not wholly sent */
    int64_t credit;        /* the peer's limit, less the cost of all that was sent */
    uint64_t messages;     /* requests sent that need a receive */
    uint32_t sent, done;   /* requests: wholly sent, and acknowledged */
    uint8_t ack_reason;    /* enum ack_reason */
    bool is_wide;          /* the peer's window */
    bool must_ask;         /* an ACK frame is to ask for an acknowledgement */
    bool direct;           /* `next` is being copied directly */
    bool has_copied;       /* some bytes were, since the peer's last probe */
    uint32_t asked;        /* the peer will acknowledge the requests up to this one */
    uint32_t after_direct; /* the latest request that asked with ACK_FOR_DIRECT */
    uint32_t detour; /* what has gone through the pipe of late, though it could have gone direct */
    uint32_t unanswered;
    uint32_t closed_key;   /* of a region that was closed under a direct access; or 0 */
    struct credit granted; /* the peer's latest */
    struct cursor cursor;  /* in `next` */
    uint64_t offset;       /* its bytes that are sent, or copied directly */
    uint64_t tail;         /* where in the pipe the latest frame that a close waits for ends */
    struct sink reply;     /* of the oldest operation, while its reply arrives */
};

enum window_state { WINDOW_NARROW, WINDOW_WIDE, WINDOW_RECALLED };

struct inbound {
    uint64_t left;            /* the payload still to come, of the request that is arriving */
    struct fifo held;         /* requests behind a message that has no receive */
    struct fifo replies;      /* that have not been sent */
    int64_t until_credit;     /* the cost of requests that may start before the peer needs credit */
    uint32_t done, done_told; /* requests that have been carried out */
    uint32_t replies_made, replies_sent;
    bool ack_wanted; /* each request is to be acknowledged as it is done */
    bool ack_due, busy_due;
    bool ended; /* FIN has come */

    /* See credit.c. */
    bool credit_due;
    uint8_t notices;  /* enum credit_notice: those that are due */
    uint8_t window;   /* enum window_state */
    bool renewed;     /* credit was due since idle windows were last recalled */
    uint16_t slot;    /* among the wide windows, or 0 */
    uint16_t covered; /* until so many messages have ended, the peer has ample receives to go on */
    uint32_t held_cost, overdraft; /* of what waits: within the window, and beyond */

    uint8_t type;  /* of the request at the end of this struct */
    bool may_fail; /* and whether it has FRAME_MAY_FAIL */
    int16_t error; /* then, its status; the rest of its payload is dropped */

    uint64_t granted;  /* the cost of the started requests, when `until_credit` was last set */
    uint64_t promised; /* the most receives that the peer has been told of */

    /* The send or write that has started, and is arriving piece by piece. */
    uint64_t length;
    struct sink sink;
    weft_buffer target; /* of a write */
};

enum dial_step { DIAL_OVER, DIAL_QUEUED, DIAL_SENT };

struct channel {
    struct conn *conn;
    struct link *link; /* null once the peer is gone */
    uint32_t id, peer_id;
    struct outbound out;
    struct inbound in;

    uint32_t peer_domain;
    uint32_t failed_request; /* in PHASE_FAILING, the number of the peer's request that failed */
    bool peers_fault;        /* and whether it was one of the peer's at all */
    uint8_t dial;            /* enum dial_step */
    bool done_rides; /* on messages too: the peer has sent more than plain ones, so it has a use for
                        it */
    bool old_link;   /* it was up before this connect, so its peer may have been long gone */

    /* For the close timeout. */
    bool advanced;         /* since the last check */
    bool probing;          /* the peer has not spoken since this side asked how far it is */
    uint8_t idle_probes;   /* sent since it last advanced */
    uint32_t traffic_seen; /* link_traffic() at the last check */

    struct list turn; /* in the link's `turns`, or `unsent` */
    struct list departing;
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

/* The peer's connect or accept has come, on a link that is ready. */
void channel_introduce(struct channel *channel, struct introduction peer, uint64_t limit);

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
bool channel_close_advances(struct conn *conn);
void channel_detach(struct conn *conn, int status);

static inline bool channel_is_failing(const struct channel *channel)
{
    return channel->conn->phase == PHASE_FAILING;
}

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

/* ---- Writing frames ---- */

/* Addresses a frame, and lets the acknowledgement ride on it if that has changed. */
static ALWAYS_INLINE void channel_stamp(const struct channel *channel, struct frame *frame)
{
    frame->channel = channel->peer_id;
    frame->done = channel->in.done;
    if ((frame->type != WEFT_SEND || channel->done_rides) && frame->done != channel->in.done_told)
        frame->flags |= FRAME_HAS_DONE;
}

/* Where a frame is being written. */
struct chunk {
    struct pipe *pipe;
    uint8_t *bytes;
    size_t header_size;
    bool may_lend; /* its payload stays as it is until it has departed, or pipe_reclaim() */
};

/* Each reserves a chunk of `chunk->pipe` and writes the header; or is false if the pipe is full. */
bool channel_begin_v1_frame(struct channel *channel, const struct frame *frame,
                            struct chunk *chunk);

static ALWAYS_INLINE bool chunk_begin(struct chunk *chunk, const struct frame *frame,
                                      unsigned flags, bool quick)
{
    struct pipe *pipe = chunk->pipe;
    chunk->header_size = frame_header_size(frame->type, flags);
    size_t size = chunk->header_size + frame->length;
    chunk->bytes = quick ? shm_reserve_quickly(pipe, size) : pipe->ops->reserve(pipe, size);
    if (UNLIKELY(!chunk->bytes))
        return false;
    frame_encode(frame, flags, chunk->bytes);
    return true;
}

/*
 * The one frame writer: stamps the frame and writes its header, for channel_end_frame() to send.
 * False, with nothing done, if the pipe is full. `quick` is a constant. If it is set, the pipe is
 * shm, its slots are inlined, and the caller rings the doorbell.
 */
static ALWAYS_INLINE bool channel_begin_frame(struct channel *channel, struct frame *frame,
                                              struct chunk *chunk, bool quick)
{
    chunk->pipe = channel->link->pipe;
    channel_stamp(channel, frame);
    unsigned flags = frame_wire_flags(frame);
    if (!quick && UNLIKELY(channel->link->version == WIRE_OLDEST_VERSION)) {
        if (!channel_begin_v1_frame(channel, frame, chunk))
            return false;
    } else if (!(flags & FRAME_OPTIONAL_FIELDS)) { /* lets the compiler drop the tests for them */
        return chunk_begin(chunk, frame, flags & ~(unsigned)FRAME_OPTIONAL_FIELDS, quick);
    } else if (!chunk_begin(chunk, frame, flags, quick)) {
        return false;
    }
    if (flags & FRAME_HAS_DONE) {
        channel->in.ack_due = false;
        channel->in.done_told = frame->done;
    }
    return true;
}

/* Adds `length` bytes from `payload`. One that lies together is left to the pipe to copy, or not.
 */
static ALWAYS_INLINE void channel_end_frame(const struct chunk *chunk, struct cursor *payload,
                                            size_t length, bool quick)
{
    const uint8_t *tail = payload->data;
    size_t filled = chunk->header_size;
    if (UNLIKELY(payload->length < length)) {
        cursor_gather(payload, chunk->bytes + filled, length);
        filled += length;
        length = 0;
    } else if (length) {
        cursor_advance(payload, length);
    }
    if (quick)
        shm_commit_quickly(chunk->pipe, chunk->bytes, filled, tail, length);
    else if (chunk->may_lend && chunk->pipe->ops->lend)
        chunk->pipe->ops->lend(chunk->pipe, filled, tail, length);
    else
        chunk->pipe->ops->commit(chunk->pipe, filled, tail, length);
}

/* Comes before a frame with a payload of at least PAD_FROM bytes. */
enum { PAD_FROM = 32 * KIB };
void channel_pad_before(struct channel *channel, const void *payload);

/* Begins and ends a frame, on any pipe. `payload` may be null for a frame that has none; a long one
 * may be lent. */
bool channel_send_frame(struct channel *channel, struct frame *frame, struct cursor *payload);

/* Sends the credit and notices that are due. False if the pipe is full. */
bool channel_send_credit(struct channel *channel);

/* ---- outbound.c ---- */

unsigned outbound_start(struct conn *conn, const struct work_request *request, struct op *record);
bool outbound_starts_quickly(const struct conn *conn);
void outbound_doorbell(struct conn *conn, struct op *first);
enum turn outbound_send(struct channel *channel);

/* Ends the operations that are done, oldest first. */
void outbound_complete(struct channel *channel);

/* Takes the acknowledgement and credit that ride on a frame. Taking them twice does no harm. */
int outbound_take_riders(struct channel *channel, const struct frame *frame);

/* The same for only the acknowledgement, on wire version 2. */
int outbound_take_ack(struct channel *channel, uint32_t done);

/*
 * A reply: checks its frame, and gives 1 if that has ended the operation; where its bytes go, or
 * null to discard them; that some have come.
 */
int outbound_begin_reply(struct channel *channel, const struct frame *frame);
struct sink *outbound_reply_sink(struct channel *channel);
void outbound_reply_arrived(struct channel *channel);

/* ---- inbound.c ---- */

/* The request is left in the pipe, for the program to post a receive first. */
enum { INBOUND_LATER = WEFT_E_AGAIN };

/* Takes a request's first frame, with the `present` bytes of its payload that have come. */
int inbound_request(struct channel *channel, const struct frame *frame, const uint8_t *bytes,
                    size_t present);

/* The same for a message that has come whole, on an open connection where nothing is held. */
int inbound_whole_message(struct channel *channel, const struct frame *frame, const uint8_t *bytes);

/* Takes a DATA frame's header; inbound_absorb() takes all further payload. */
int inbound_data(struct channel *channel, size_t length);
void inbound_absorb(struct channel *channel, const uint8_t *bytes, size_t length);

/* If there is a sink, the pipe may fill its span instead; inbound_arrived() then counts that. */
struct sink *inbound_sink(struct channel *channel);
void inbound_arrived(struct channel *channel, size_t length);

/* The peer asks how far this side is. */
void inbound_answer_probe(struct channel *channel);

/* Carries out the held requests for as long as there are receives. */
void inbound_resume(struct channel *channel);
void inbound_drop_held(struct channel *channel);

/* Whether a whole message waits, which a receive could take without the peer. */
bool inbound_has_whole_message(const struct channel *channel);

/* ---- reply.c ---- */

/* Each queues the reply to the peer's latest request. */
int reply_with_status(struct channel *channel, int status);
int reply_with_bytes(struct channel *channel, weft_buffer source);
int reply_with_word(struct channel *channel, uint64_t word);
int reply_when_durable(struct channel *channel, weft_buffer range);

/* Whether the next reply waits for the target's storage. */
bool reply_awaits_sync(const struct channel *channel);

enum turn reply_send(struct channel *channel);
void reply_drop_all(struct channel *channel);
