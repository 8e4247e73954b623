/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The pipe interface. A pipe is a reliable, ordered byte stream between two contexts. Its owner is
 * a link, which builds connections, flow control and remote access on top of the stream. Each kind
 * of pipe has a folder here; docs/transports.md, "Adding a pipe", has the steps for a new one.
 *
 * A pipe does not call its owner with data. It is a source of the event loop, and it schedules its
 * owner's service with pipe_schedule() when input arrives, when a full pipe has room again, and
 * when it opens or fails. The service then calls the slots below.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/job.h"
#include "base/loop.h"
#include "base/settings.h"
#include "base/text.h"
#include "pipe/direct_status.h"

enum {
    PIPE_MAX_NEED = 4 * KIB,  /* the most contiguous input that fill() is asked for */
    PIPE_MAX_HEADER = 64,     /* a chunk may exceed `max_payload` by this much */
    PIPE_MAX_OFFER = 2 * KIB, /* the size limit of a bootstrap question or offer */
    PIPE_MAX_SHARE = 64,      /* the size limit of an out-of-band message */
};

/* What the owner provides to a new pipe. The pipe keeps a copy. */
struct pipe_host {
    struct loop *loop;
    struct jobs *jobs; /* helper threads, for work that would block */
    const struct settings *settings;
    unsigned version; /* the wire version; valid once the hellos have been exchanged */
    void *owner;
    /* The owner's service. The pipe installs it as `source.serve`, or calls it from there. */
    bool (*serve)(struct source *source);
    /* Receives a message of the peer's share(). The pipe closes `fd` afterwards, unless -1. */
    void (*on_share)(void *owner, const void *message, size_t length, int fd);
};

/*
 * The part of a pipe that its owner sees. Each kind of pipe embeds it in a struct of its own.
 *
 * Life: a link starts on a tcp pipe, its *initial pipe*, and runs the handshake there. The
 * handshake may bootstrap a pipe of another kind (struct pipe_kind) and move the link to it. Until
 * a pipe sets `open`, the owner only watches `open` and `status`, or closes it. A pipe may fail at
 * any time, and failure is final. Only close() frees a pipe.
 *
 * The context's lock guards every field. The owner writes `in`, `in_length` and `expects_bulk`,
 * and shares `source` with the loop. It only reads the pipe's other state.
 */
struct pipe {
    const struct pipe_ops *ops;

    /*
     * Unconsumed input, in the pipe's memory; the owner advances it with pipe_consume(). The bytes
     * may move in fill(), in read() and between services. On shm the peer can still overwrite them,
     * so the owner must copy a field before it checks the field.
     */
    const uint8_t *in;
    size_t in_length;
    /* A hint that the owner will read() the next payload, so fill() should read little ahead. */
    bool expects_bulk;

    /*
     * A pipe that sets `holds` batches its output: committed bytes stay in this process until
     * flush(), or until the batch is full. Such a pipe counts all bytes ever `committed`, and the
     * bytes that have `departed` to the kernel or a library. Other pipes leave both counts at 0.
     */
    uint64_t committed, departed;
    bool holds;
    size_t max_payload; /* the payload limit of the next chunk; at least 16 KiB, and may change */

    const char *remark; /* null, or a clause to append to the route's `why` */

    struct direct_status *own_status, *peer_status; /* null unless the pipe is shared memory */

    bool open; /* this side has finished its bootstrap */
    /* The peer is on this host and has this user id. Needs share(), and both status fields. */
    bool same_user;
    int status; /* 0, or the error of pipe_fail() */
    struct source source;
    struct pipe_host host;
    char failure[WEFT_TEXT_SIZE]; /* the error text for `status` */
};

/*
 * The data path. Every slot is called under the context's lock, and must not block. Slots return no
 * errors: a pipe that breaks stops sending, offers its remaining input, and calls pipe_fail(). The
 * owner may go on calling any slot after that.
 *
 * Output is written in *chunks*: the owner calls reserve(), writes the start of the chunk in place,
 * and calls commit() or lend().
 */
struct pipe_ops {
    /*
     * Required. Returns `size` contiguous bytes of the pipe's memory, for the next chunk. `size` is
     * at most `max_payload` + PIPE_MAX_HEADER. Returns null if the pipe is full or broken; a full
     * pipe schedules its owner's service when it has room again.
     */
    uint8_t *(*reserve)(struct pipe *pipe, size_t size);
    /*
     * Required. Sends the reserved chunk: `filled` bytes that the owner wrote in place, followed by
     * `tail`. The two lengths add up to the reserved size. The pipe takes the whole chunk, and the
     * owner may reuse `tail` on return.
     */
    void (*commit)(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length);
    /*
     * Optional, with `holds`. A zero-copy commit(): the owner keeps `tail` unchanged until those
     * bytes have departed, or until it has called reclaim() or close().
     */
    void (*lend)(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length);
    /* Required with lend(). Copies all lent bytes that have not departed into the pipe's memory. */
    void (*reclaim)(struct pipe *pipe);
    /*
     * Required with `holds`. Sends as much of the committed output as it can. If some remains, the
     * pipe schedules its owner's service when another flush() can make progress.
     */
    void (*flush)(struct pipe *pipe);
    /* Optional. The number of departed bytes that the peer's host has not acknowledged. */
    size_t (*backlog)(struct pipe *pipe);
    /* Required. True if close() would lose no committed byte that could still be delivered. */
    bool (*drained)(struct pipe *pipe);

    /*
     * Required. Called when `in_length` < `need`, to add input behind the unconsumed bytes. Returns
     * true if `in` now has `need` bytes. After false, `status` tells "not yet" from a failure.
     * `need` never reaches past the end of the peer's chunk, so a pipe may deliver chunk by chunk.
     */
    bool (*fill)(struct pipe *pipe, size_t need);
    /*
     * Optional. A zero-copy fill(), called when `in` is empty. Receives up to `length` bytes into
     * `to`, and returns their number, which may be 0. It may also put the next bytes into `in`.
     */
    size_t (*read)(struct pipe *pipe, void *to, size_t length);

    /* Only the tcp pipe has this slot. Returns the socket, which the pipe still owns. */
    int (*socket)(struct pipe *pipe);

    /*
     * Required with `same_user`. Sends an out-of-band message of 3 to PIPE_MAX_SHARE bytes to the
     * peer's on_share(), with a duplicate of `fd` unless that is negative. The message is not
     * ordered with the stream. Returns false if nothing was sent; the pipe is then unaffected.
     */
    bool (*share)(struct pipe *pipe, const void *message, size_t length, int fd);

    /*
     * Optional. Called when the link moves to this pipe, which then owns the link's `initial` pipe
     * and must flush and close it. Without this slot the link closes the initial pipe. Keeping it
     * gives a prompt report of the peer's death on a network that has no such report.
     */
    void (*keep_initial)(struct pipe *pipe, struct pipe *initial);

    /*
     * Required. Frees the pipe in any state, and drops output that has not departed. The peer's
     * pipe fails once it has offered the bytes that reached it.
     */
    void (*close)(struct pipe *pipe);
};

/* A bootstrap message: a question or an offer. Only its kind of pipe knows the format. */
struct pipe_blob {
    uint8_t bytes[PIPE_MAX_OFFER];
    size_t length;
};

/*
 * A kind of pipe, and its bootstrap. The link's handshake carries the blobs over the initial pipe:
 *
 *     dialler                          listener
 *     ask()    ------ question ----->  offer(), finish_offer()
 *     join()   <----- offer ---------
 *                                      the new pipe opens
 *     the new pipe opens
 *              ------ USE frame ---->  the link moves to the new pipe
 *
 * The listener's pipe must open first, because the dialler sends USE as soon as its own pipe is
 * open. If a step fails, the dialler tries its next transport, and the error's text goes into the
 * route's `why`. A blob from the peer is untrusted input.
 *
 * The two checks may block. All other slots are called under the context's lock, and must not.
 */
struct pipe_kind {
    const char *name;    /* as in WEFT_TRANSPORT; at most 7 characters */
    const char *summary; /* one line for `weft info` */
    /* Required. Returns 0 if this kind can work on this host, or an error with the reason. */
    int (*check)(const struct settings *settings);
    /* Optional. Fills in the dialler's question, which is otherwise empty. */
    void (*ask)(const struct settings *settings, struct pipe_blob *question);
    /*
     * Optional. Called on the dialler when the bootstrap has ended, in success or failure. Removes
     * anything that the listener would leave behind if it had died, such as a socket file.
     */
    void (*clean_up)(const struct settings *settings, const struct pipe_blob *question);
    /*
     * Required, except for tcp, where the link stays on its initial pipe. Creates the listener's
     * pipe, not yet open, and fills in `offer`. After an error there is no pipe to close.
     */
    int (*offer)(const struct pipe_host *host, const struct pipe_blob *question,
                 struct pipe_blob *offer, struct pipe **pipe);
    /*
     * Optional, for an offer that takes time: fills in `offer` in place of offer(). Returns false
     * while the offer is not ready; the pipe schedules its owner's service when it is.
     */
    bool (*finish_offer)(struct pipe *pipe, struct pipe_blob *offer);
    /* Required with offer(), and its counterpart: creates the dialler's pipe, not yet open. */
    int (*join)(const struct pipe_host *host, const struct pipe_blob *offer, struct pipe **pipe);
    /*
     * Only for tls, in place of a bootstrap. Replaces `*pipe`, an open and unused tcp pipe, with a
     * new pipe that owns the tcp pipe and runs on top of it. An error leaves `*pipe` as it was.
     */
    int (*wrap)(struct pipe **pipe, bool dialler);
    /* Only for tls. Returns 0 if this host's kernel can encrypt, or an error with the reason. */
    int (*check_offload)(void);
};

/* ---- For the owner ---- */

/* Both may load a module. They return null, and record the reason, if the kind is unavailable. */
const struct pipe_kind *pipe_named(const char *name);
const struct pipe_kind *pipe_for_keys(void);

/* True if a peer whose stream starts with `first_byte` speaks TLS. Loads no module. */
bool pipe_peer_has_key(uint8_t first_byte);

static inline struct pipe *pipe_of(struct source *source)
{
    return CONTAINER_OF(source, struct pipe, source);
}

/* True if `in` has `need` bytes, after a fill() if necessary. */
static ALWAYS_INLINE bool pipe_has(struct pipe *pipe, size_t need)
{
    return pipe->in_length >= need || pipe->ops->fill(pipe, need);
}

/* Ends all loans: the pipe will not read any buffer that was passed to lend() again. */
static inline void pipe_reclaim(struct pipe *pipe)
{
    if (pipe->ops->reclaim)
        pipe->ops->reclaim(pipe);
}

static inline void pipe_consume(struct pipe *pipe, size_t length)
{
    pipe->in += length;
    pipe->in_length -= length;
}

/* Suspends the peer's direct access until the peer has read one more CLOSE frame. */
static inline void pipe_advance_epoch(struct pipe *pipe)
{
    /* A full barrier: the peer can see the new epoch before this side reports the close. */
    if (pipe->own_status)
        atomic_fetch_add(&pipe->own_status->epoch, 1);
}

/* Acquire: the direct access that this check permits cannot be reordered before it. */
static ALWAYS_INLINE uint32_t pipe_peer_epoch(const struct pipe *pipe)
{
    return LOAD_ACQUIRE(pipe->peer_status->epoch);
}

/* ---- For pipes ---- */

/* Schedules the owner's service for the next poll. */
static inline void pipe_schedule(struct pipe *pipe)
{
    loop_schedule(pipe->host.loop, &pipe->source);
}

/*
 * Marks the pipe as failed, with the error text that FAIL() has just recorded. Only the first call
 * counts. The owner stops reading once `in` runs short, so call this after the last input.
 */
static inline void pipe_fail(struct pipe *pipe, int status)
{
    if (pipe->status < 0)
        return;
    pipe->status = status;
    text_copy(pipe->failure, sizeof pipe->failure, weft_last_error());
    pipe_schedule(pipe);
}
