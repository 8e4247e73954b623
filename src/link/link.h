/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The link transport gives RDMA's semantics in software. A link joins two contexts through one
 * pipe, and carries every connection between them to one address. This folder is the data path.
 * link/setup makes links and connections, and is reached only through struct link_role.
 *
 * Files, in order. Each calls only those listed before it.
 *   wire_v1.c     the encoding of wire version 1
 *   fault.c       recording a link's failure
 *   coalesce.c    whether a post flushes the pipe
 *   control.c     the queue of control frames
 *   drain.c       how far output has got
 *   credit.c      flow control
 *   writer.c      writing a channel's frames
 *   unexpected.c  the peer's operations that wait for a receive
 *   channel.c     a connection's state on its link
 *   direct.c      direct access to a peer's region
 *   reply.c       replies to the peer's reads, atomics and flushes
 *   access.c      explaining a refused access
 *   target.c      carrying out the peer's operations
 *   completion.c  completing this side's operations
 *   initiator.c   sending this side's operations
 *   link.c        creating and freeing a link
 *   close.c       how a channel ends
 *   rx.c          decoding and dispatching frames
 *   tx.c          sharing the pipe between channels
 *   service.c     what the loop calls
 *   slots.c       what the core calls
 */
#pragma once

#include "base/lookup.h"
#include "core/context.h"
#include "core/route.h"
#include "link/wire.h"
#include "pipe/pipe.h"

struct channel;
struct link;

extern const struct transport_ops link_transport;

enum {
    /* Queued control frames, on all links. Beyond this, a link that adds more fails. */
    MAX_CONTROL_BYTES = 64 * MIB,
    FREE_CONTROL_BYTES = 64 * KIB, /* but not a link that has less than this queued */
};

/* The context's budget for unexpected operations; see credit.h. */
struct windows {
    struct channel **wide; /* the channels that have a slot, from index 1 on */
    size_t count, capacity;
    struct map stalled;       /* narrow channels that wait for a wide window */
    size_t budget, overdraft; /* bytes: `waiting_bytes`, and what cancels have added beyond it */
    struct timer recall;
};

/* The link transport of one context. */
struct links {
    struct transport transport;
    struct context *context;
    struct list all; /* oldest first */
    size_t accepted; /* the count of links that peers dialled */
    struct windows windows;
    size_t control_bytes;
};

/* What a dialler knows of the host name that it dialled. */
struct link_name {
    union endpoint reached;
    int64_t expires;       /* a later connect resolves the name again; NEVER if numeric */
    struct lookup *lookup; /* null unless the name is being resolved */
    struct timer hold;     /* runs while connects wait for a repeated lookup */
};

/* Whether sends wait for the program's next poll, to share a system call; see coalesce.c. */
struct coalescing {
    bool holding;
    bool by_handler;  /* the posts came from the background thread */
    uint32_t burst;   /* posts since the last service, until `timed_at` */
    uint32_t untimed; /* posts since `timed_at` */
    uint32_t setups;  /* connects, accepts and rejects in a row */
    uint32_t trust;   /* grows with each burst that a prompt poll ends */
    int64_t timed_at; /* when a post last read the clock */
};

/* A whole control frame, in memory that the peer cannot change. */
struct control_frame {
    struct frame frame;
    uint8_t payload[WIRE_MAX_CONTROL];
};

/*
 * How the data path reaches link/setup, where the side that dialled a link and the side that
 * accepted it each have one of these tables.
 */
struct link_role {
    bool dials;
    /* Takes the place of the link's service until `ready` is set. Can free the link. */
    bool (*serve_handshake)(struct link *link);
    /* The handshake has succeeded. */
    void (*on_ready)(struct link *link);
    /* Takes each control frame that the data path does not know. An error fails the link. */
    int (*on_control)(struct link *link, struct channel *channel,
                      const struct control_frame *control);
    /* Dialler only. The link has failed under a connect, whose channel has left it. Frees the
     * channel. */
    void (*connect_failed)(struct channel *channel, int status);
    /* Dialler only. This side gives up a connect that has no answer yet. */
    void (*abandon_connect)(struct channel *channel);
    /* The link is about to be freed. If it has failed, `pending_error` has the status. */
    void (*release)(struct link *link);
};

/*
 * A link. The dialler creates it for the first connect to an address, and the listener for each
 * socket that it accepts. Its handshake chooses the pipe, and sets `ready`. It is freed by
 * link_fail(), when the context closes, or by its dialler once it has had no connections for a
 * while.
 *
 * The context's lock guards it. Its work is done in its service, which the loop calls, and in the
 * program's posts. Code that runs during input or output must not free it, and calls
 * link_fail_later().
 */
struct link {
    struct pipe *pipe; /* null until a dialler has its TCP connection */
    struct context *context;
    bool ready;             /* the handshake is over */
    uint8_t version;        /* the wire version in use: 1 until `ready`, then `agreed_version` */
    uint8_t agreed_version; /* known once the peer's hello has come */

    /* Output. */
    bool pending;          /* the next service has something to send, flush or complete */
    bool blocked;          /* the pipe is full or control frames wait, so no post may send */
    bool urgent;           /* pending output must not wait to be piggybacked on a reply */
    bool serving;          /* input or output is running, and must not be entered again */
    struct list turns;     /* channels with something to send, served round-robin */
    struct list departing; /* channels with sends that the pipe has not flushed */
    struct fifo control;
    size_t control_bytes;
    uint64_t departed; /* the pipe's `departed` when `departing` was last checked */
    struct coalescing coalescing;
    size_t output_work; /* bytes sent in this call of fill_pipe() */
    uint32_t peer_window;

    /* Input. */
    bool delivered; /* this service has completed a receive */
    bool in_reply;
    bool has_receivers;         /* some connection has set the source's `sole_queue` */
    struct channel *in_channel; /* the channel of the latest frame; null to discard its payload */
    size_t in_left;
    struct map channels;
    uint32_t last_id;

    /* Direct access. */
    struct map mappings;          /* the peer's regions, by key */
    const struct mapping *recent; /* the latest mapping that was looked up, or null */
    uint32_t closes_seen;         /* CLOSE frames received; the peer's epoch counts those sent */
    struct map offered;           /* the slots of the regions offered to the peer, by key */
    struct access_counters collected; /* the peer's direct access counters, as last read */

    /* Closing without loss. */
    uint32_t passes;       /* counts services that moved anything */
    uint32_t traffic_seen; /* link_traffic() at the last link_linger() */
    uint32_t receipts_due; /* CLOSE frames whose arrival the peer has yet to confirm */
    int64_t input_at, receipt_due_at;
    uint64_t committed_at_receipt;
    uint64_t completed_offset; /* the pipe offset after the latest completed send */

    /* Opening connections. */
    const struct link_role *role;
    bool dialler;
    bool retired; /* the link takes no new connections */
    struct address address;
    struct link_name name;
    struct transport_list allowed;
    struct list unsent;           /* dialler: channels whose CONNECT is not sent yet */
    struct list pending_connects; /* listener: connects that the program has not answered */
    uint32_t unanswered;          /* the count of unanswered connects, on either side */
    struct port *port;            /* listener: the port that accepted the link; null once closed */

    int pending_error; /* negative if the link must fail at its next service */
    int64_t made_at;
    struct handshake *handshake;
    struct route *route;
    struct timer timer; /* the handshake's timeout, or a dialler's idle timeout */
    struct links *links;
    struct list member;
};

/* ---- fault.c ---- */

/* Records that the peer broke the protocol, and returns WEFT_E_PROTOCOL. */
int link_violation(const char *what) COLD;

/* Makes the link fail at its next service, with the error just recorded. Safe to call anywhere. */
void link_fail_later(struct link *link, int status);

/* ---- control.c ---- */

/* Queues a control frame, ahead of all operations. Its payload is `head` followed by `tail`. */
void link_send_control(struct link *link, struct frame frame, const void *head, size_t head_length,
                       const void *tail, size_t tail_length);

/* Writes the oldest queued frame into the pipe. False if the pipe is full. */
bool link_send_oldest_control(struct link *link);

void link_drop_control(struct link *link);

/* ---- drain.c ---- */

/* Whether closing the link now would lose nothing that was sent. */
bool link_is_drained(const struct link *link);

/* How many of the pipe's committed bytes have reached the peer's host. */
uint64_t link_arrived(const struct link *link);

/* A number that changes whenever bytes move, in either direction. */
uint32_t link_traffic(const struct link *link);

/* RECEIPT frames confirm input on pipes whose bytes may pass a relay. */
static inline bool link_uses_receipts(const struct link *link)
{
    return link->pipe->holds && link->version != WIRE_OLDEST_VERSION;
}

/* Call it after input on a link that uses receipts. It queues a RECEIPT if one is due. */
void link_confirm_input(struct link *link);

/* Whether the next CLOSE must ask for a RECEIPT. The link is not drained until that RECEIPT comes.
 */
bool link_ask_for_receipt(struct link *link);

/* The transport's `linger` slot, for one link. */
enum linger_state link_linger(struct link *link);

/* ---- link.c ---- */

/* Null if memory has run out. */
struct link *link_create(struct links *links, const struct link_role *role);

/* Frees a link that has no channels. */
void link_destroy(struct link *link);

/* Starts the timer with which a dialler closes a link that has no connections. */
void link_start_idle_timer(struct link *link);

/* ---- service.c ---- */

/* What a new pipe of this link is given. */
struct pipe_host link_host(struct link *link);

/* Ends the link's connections with the error just recorded, and frees it. Not during input or
 * output. */
void link_fail(struct link *link, int status);

/* ---- rx.c ---- */

/* Takes a bounded amount of input. Returns 1 if there was any, 0 if not, or the link's error. */
int link_input(struct link *link);

/* The shm fast path of link_input(): takes only whole messages, from the head of the ring. */
int link_input_messages(struct link *link, struct pipe *pipe);

/*
 * For a post on shm: takes the channel's ACK frames, if they are next in the ring. Otherwise a
 * sender that is busy with its completions would see new credit only after it has stalled.
 */
void link_take_credit(struct link *link, struct channel *channel);

/* Takes the next frame, which must be a control frame. Returns as link_input() does. */
int link_take_control(struct link *link, struct control_frame *control);

/* ---- tx.c ---- */

/* Sends a bounded amount of pending output, and flushes the pipe. True if anything was done. */
bool link_output(struct link *link);

/* Sends pending output from within a call of the program's. Coalescing may delay the flush. */
void link_push(struct link *link);

/* link_push() after queueing a CONNECT, an ACCEPT or a REJECT, which coalesce by their own rule. */
void link_push_setup(struct link *link);

/* Leaves pending output to the next service. */
static inline void link_defer(struct link *link)
{
    link->pending = true;
    pipe_schedule(link->pipe);
}

/* ---- coalesce.c ---- */

/* For a post on a pipe that buffers its output: whether to flush the pipe now. */
bool coalescing_flushes(struct link *link);

/* The same for a connect, an accept or a reject. */
bool coalescing_flushes_setup(struct link *link);

/* Counts a post, after its flush, and reads the clock. */
void coalescing_note_post(struct coalescing *coalescing);

/* Call it at the start of a service, which flushes what is held. */
void coalescing_end_burst(struct link *link);

/* Whether a post can skip link_push(): its frame waits with earlier output that is being held. */
static inline bool link_joins_burst(struct link *link)
{
    bool joins =
        link->coalescing.holding && link->pending && link->departed == link->pipe->departed;
    link->coalescing.untimed += joins;
    return joins;
}
