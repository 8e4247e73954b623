/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A channel is a connection's state on its link. It has two halves. As the initiator (`out`), it
 * sends this side's operations, and completes them. As the target (`in`), it carries out the
 * peer's.
 *
 * It is created at the connect or accept, and freed when the core detaches the transport. If the
 * peer goes first, the channel leaves its link and keeps its unexpected messages. The context's
 * lock guards it.
 */
#pragma once

#include "core/conn.h"
#include "link/link.h"
#include "pipe/shm/shm.h"

/* Why the next operation should ask for an acknowledgement, even if it needs none itself. */
enum ack_reason {
    ACK_FOR_NOTHING,
    ACK_FOR_EARLIER, /* an earlier operation did not ask, and would delay this one's event */
    ACK_FOR_DIRECT, /* a direct access came before, and the next one will wait for this operation */
};

struct initiator {
    struct op *next;       /* the first operation that is not wholly sent */
    int64_t credit;        /* the peer's limit, less the cost of all that was sent */
    uint64_t messages;     /* operations sent that need a receive */
    uint32_t sent, done;   /* counts of operations: wholly sent, and acknowledged */
    uint8_t ack_reason;    /* enum ack_reason */
    bool is_wide;          /* the peer's window is wide */
    bool must_ask;         /* an ACK frame must ask for an acknowledgement */
    bool direct;           /* `next` is being copied by direct access */
    bool has_copied;       /* direct access has moved bytes since the peer's last probe */
    uint32_t asked;        /* the peer will acknowledge operations up to this number */
    uint32_t after_direct; /* the latest operation that asked because of ACK_FOR_DIRECT */
    uint32_t detour;       /* recent bytes that took the pipe, though direct access was possible */
    /* Operations that are sent, and await a reply. */
    uint32_t unanswered;
    uint32_t closed_key;   /* the key of a region that closed during a direct access; or 0 */
    struct credit granted; /* the latest credit from the peer */
    struct cursor cursor;  /* the position in the buffers of `next` */
    uint64_t offset;       /* bytes of `next` that are sent or copied */
    uint64_t tail;         /* the pipe offset after the last frame that a close waits for */
    struct sink reply;     /* where the reply to the oldest operation goes */
};

enum window_state { WINDOW_NARROW, WINDOW_WIDE, WINDOW_RECALLED };

struct target {
    uint64_t left;            /* payload still to come for the operation that is arriving */
    struct fifo unexpected;   /* a message without a receive, and the operations behind it */
    struct fifo replies;      /* replies that are not wholly sent */
    int64_t until_credit;     /* the cost that may still start before new credit is due */
    uint32_t done, done_sent; /* operations carried out, and the count last acknowledged */
    uint32_t replies_made, replies_sent;
    bool ack_wanted; /* acknowledge each operation as it is done */
    bool ack_due, busy_due;
    bool ended; /* FIN has arrived */

    /* Flow control; see credit.h. */
    bool credit_due;
    uint8_t window_flags; /* the enum window_flags that are due to the peer */
    uint8_t window;       /* enum window_state */
    bool renewed;         /* credit has been due since the last check for idle windows */
    uint16_t slot;        /* the index in the context's `wide` array, or 0 */
    uint16_t covered;     /* no credit is due until `received` reaches this; see count_covered() */
    /* The cost of unexpected operations: within the window, and beyond it. */
    uint32_t unexpected_cost, overdraft;

    uint8_t type;  /* of the operation that is arriving */
    bool may_fail; /* that operation has FRAME_MAY_FAIL */
    int16_t error; /* its status if it was refused; its payload is then dropped */

    uint64_t granted; /* the cost of all started operations when `until_credit` was set */
    uint64_t advertised_receives; /* the most receives that the peer has been told of */

    /* The send or write that has started, and is arriving in pieces. */
    uint64_t length;
    struct sink sink;
    weft_buffer target; /* the destination of a write */

    struct dirty_spans *dirty; /* what the peer has written to storage, and not flushed */
};

enum dial_step { DIAL_OVER, DIAL_QUEUED, DIAL_SENT };

struct channel {
    struct conn *conn;
    struct link *link; /* null once the peer is gone */
    uint32_t id, peer_id;
    struct initiator out;
    struct target in;

    uint32_t peer_domain;
    uint32_t failed_sequence; /* in PHASE_FAILING: the number of the peer's operation that failed */
    bool peers_fault;         /* in PHASE_FAILING: it was the peer's operation that failed */
    bool no_direct;           /* the peer withholds rights, so it must see every access */
    uint8_t dial;             /* enum dial_step */
    /* Messages carry acknowledgements too. Off until the peer sends something that needs one. */
    bool piggybacks_acks;
    bool old_link; /* the link is older than this connect, so its peer may be long gone */

    /* For the close timeout. */
    bool advanced;         /* there was progress since the last check */
    bool probing;          /* a probe is out, and no frame has come since */
    uint8_t idle_probes;   /* probes sent since the last progress */
    uint32_t traffic_seen; /* link_traffic() at the last check */

    struct list turn; /* in the link's `turns`; or in `unsent` while the connect waits */
    struct list departing;
};

enum turn {
    TURN_IDLE,  /* nothing more to send until something happens */
    TURN_AGAIN, /* there is more to send */
    TURN_FULL,  /* the pipe had no room */
    TURN_GONE,  /* the connection has ended, and the channel is freed */
};

static inline bool channel_is_failing(const struct channel *channel)
{
    return channel->conn->phase == PHASE_FAILING;
}

/* Gives the channel a turn to send: at once if `urgent`, and otherwise by the next service. */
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

/* ---- channel.c ---- */

/* Gives the connection a channel on `link`. */
int channel_create(struct conn *conn, struct link *link, struct channel **created);

/* Takes the parameters and the first credit from the peer's CONNECT or ACCEPT. */
void channel_set_peer(struct channel *channel, struct conn_params peer, uint64_t limit,
                      unsigned flags);

/* The flags of this side's CONNECT or ACCEPT that the peer passes to channel_set_peer(). */
static inline unsigned channel_setup_flags(const struct channel *channel)
{
    return channel->conn->withheld_rights ? FRAME_NO_DIRECT : 0;
}

/* Enters PHASE_FAILING. `op` is this side's operation that failed, or null. */
void channel_begin_failing(struct channel *channel, struct op *op, int status);

/* The peer's operation with that sequence number has failed. Earlier replies still go out. */
void channel_fail_peers(struct channel *channel, uint32_t sequence, int status);

/* Asks the peer how far it is. From then on it acknowledges each waiting operation as it ends. */
void channel_probe(struct channel *channel);

/* Starts the orderly close, after either side's disconnect. */
void channel_begin_closing(struct channel *channel);

/* ---- reply.c ---- */

/* Each queues the reply to the peer's operation that is being carried out. */
int reply_with_status(struct channel *channel, int status);
int reply_with_bytes(struct channel *channel, weft_buffer source);
int reply_with_word(struct channel *channel, uint64_t word);
int reply_when_durable(struct channel *channel, const struct region *region, weft_buffer range);

/* Whether the oldest reply waits for a sync to storage. */
bool reply_awaits_sync(const struct channel *channel);

/* Sends one frame of the oldest reply. */
enum turn reply_send(struct channel *channel);
void reply_drop_all(struct channel *channel);

/* ---- target.c ---- */

/* A result of the next two: the frame stays in the pipe, so that the program can post a receive. */
enum { TARGET_LATER = WEFT_E_AGAIN };

/* Takes an operation's first frame, with the `present` bytes of its payload that have arrived. */
int target_take_op(struct channel *channel, const struct frame *frame, const uint8_t *bytes,
                   size_t present);

/* The fast path: a message that has arrived whole, on an open connection where nothing waits. */
int target_take_whole_message(struct channel *channel, const struct frame *frame,
                              const uint8_t *bytes);

/* Takes the header of a DATA frame with `length` bytes of payload. */
int target_take_data(struct channel *channel, size_t length);

/* Takes more payload of the operation that is arriving. */
void target_take_payload(struct channel *channel, const uint8_t *bytes, size_t length);

/*
 * The zero-copy form of target_take_payload(). If target_sink() gives a sink, the pipe may read
 * into its span. target_sink_filled() then counts those bytes.
 */
struct sink *target_sink(struct channel *channel);
void target_sink_filled(struct channel *channel, size_t length);

/* Schedules the ACK that answers the peer's channel_probe(). */
void target_answer_probe(struct channel *channel);

/* Carries out the unexpected operations, for as long as there are receives. */
void target_resume(struct channel *channel);

/* ---- completion.c ---- */

/* An operation of this side has failed locally. */
void channel_fail_own(struct channel *channel, struct op *op, int status);

/* Completes the operations that are done, oldest first. */
void completion_advance(struct channel *channel);

/* Takes the acknowledgement and the credit that a frame piggybacks. It is idempotent. */
int completion_take_piggyback(struct channel *channel, const struct frame *frame);

/* Takes just the acknowledgement: the peer has carried out `done` operations. It is idempotent. */
int completion_take_ack(struct channel *channel, uint32_t done);

/* Checks a REPLY's header. Returns 1 if that has ended the operation, 0 if payload follows. */
int completion_begin_reply(struct channel *channel, const struct frame *frame);

/* Where the reply's payload goes, or null if it is to be discarded. */
struct sink *completion_reply_sink(struct channel *channel);

/* Call it after filling that sink. It completes the operation once the sink is full. */
void completion_reply_arrived(struct channel *channel);

/* ---- initiator.c ---- */

/* The transport's slots `start` and `has_fast_path`. */
unsigned initiator_start(struct conn *conn, const struct work_request *wr, struct op *record);
bool initiator_has_fast_path(const struct conn *conn);

/* Schedules `first` and the operations after it, which could not start within their posts. */
void initiator_enqueue(struct channel *channel, struct op *first);

/* Sends one frame of `out.next`, or copies one step of it by direct access. */
enum turn initiator_send(struct channel *channel);

/* ---- close.c ---- */

/* Takes the channel off its link. It keeps its unexpected messages, and can send nothing more. */
void channel_leave_link(struct channel *channel);

/* A closing channel's part of a turn: sends FIN, and ends the connection when nothing is left. */
enum turn channel_advance_close(struct channel *channel);

/* The transport's slot `close_advances`. */
bool channel_close_advances(struct conn *conn);

/* Ends or orphans the connection of a channel that has left its link. Can free the channel. */
void channel_lose_peer(struct channel *channel, int status, const char *reason);

/* Takes the peer's CLOSE. Can free the channel. */
int channel_on_close(struct channel *channel, const struct control_frame *close);

void channel_send_close(struct channel *channel, int status);

/* ---- slots.c; core/transport.h has their contracts ---- */

void channel_doorbell(struct conn *conn, struct op *first);
void channel_receive_ready(struct conn *conn);
void channel_receive_cancelled(struct conn *conn);
void channel_disconnect(struct conn *conn);
void channel_detach(struct conn *conn, int status);
