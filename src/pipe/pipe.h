/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The pipe seam. A pipe moves bytes between two contexts, reliably and in order, and knows nothing
 * of connections. It is a source of the loop: whenever it has news (bytes, room, that it is open or
 * has failed) it heats `source`, and its owner's `serve` comes to look.
 *
 * Every slot runs under the context's lock, and none may block.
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
    PIPE_MAX_NEED = 4 * KIB, /* the most that fill() is asked to keep together */
    PIPE_MAX_HEADER = 64,    /* what a chunk may have on top of `max_payload` */
    PIPE_MAX_OFFER = 2 * KIB,
    PIPE_MAX_SHARE = 64,
};

/* What a pipe is given. */
struct pipe_host {
    struct loop *loop;
    struct jobs *jobs; /* for what would block */
    const struct settings *settings;
    unsigned version; /* of the wire, once the hellos have agreed on one */
    void *owner;
    bool (*serve)(struct source *source);
    /* The peer called share(). `fd` is -1 or a descriptor that is closed after the call. */
    void (*on_share)(void *owner, const void *note, size_t length, int fd);
};

struct pipe {
    const struct pipe_ops *ops;
    /* Bytes that have arrived. The owner consumes them by advancing these. The peer may still be
     * able to change them, so each is to be read once. */
    const uint8_t *in;
    size_t in_length;
    bool expects_bulk; /* the owner's guess that it will read() the next payload */

    /* Where `holds` is set, bytes committed stay in this process until flush(), or until there are
     * many. These count all that were committed, and those that have left. */
    uint64_t committed, departed;
    bool holds;
    size_t max_payload; /* for the next chunk; at least 16 KiB, and it may change */

    const char *remark; /* null, or a clause on how it works, for the route's `why` */

    struct direct_status *own_status, *peer_status; /* null unless the pipe is shared memory */

    bool open;      /* set up, on this side */
    bool same_user; /* the peer runs on this host as this user, and share() works */
    int status;     /* negative once it has failed and all its input has been offered */
    struct source source;
    struct pipe_host host;
    char failure[WEFT_TEXT_SIZE];
};

struct pipe_ops {
    /* Room for a chunk of `size` bytes. Null if the pipe is full; it has news when it is not. */
    uint8_t *(*reserve)(struct pipe *pipe, size_t size);
    /*
     * Sends the chunk: the `filled` bytes at the reserved place, then `tail`, which makes up the
     * size. All of it is taken. It reaches the peer's `in` in one piece if it is at most
     * PIPE_MAX_NEED long and the peer asks for that.
     */
    void (*commit)(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length);
    /*
     * Optional, and only where `holds` is set. As commit(), but the pipe may read `tail` until
     * those bytes have departed, or until reclaim() has been called.
     */
    void (*lend)(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length);
    void (*reclaim)(struct pipe *pipe);
    /* Only where `holds` is set. What cannot leave now has news when it can. */
    void (*flush)(struct pipe *pipe);
    /* Optional. Bytes that have departed, but not reached the peer's host. */
    size_t (*backlog)(struct pipe *pipe);
    /* Whether closing now would lose nothing that was committed. */
    bool (*drained)(struct pipe *pipe);

    /* `in_length` is below `need`. True if it now is not; otherwise see `status`. */
    bool (*fill)(struct pipe *pipe, size_t need);
    /*
     * Optional. With `in` empty, receives up to `length` bytes straight into `to`, and returns how
     * many. Bytes that follow may appear in `in`.
     */
    size_t (*read)(struct pipe *pipe, void *to, size_t length);

    /* Only for a first connection. Its socket, which stays the pipe's. */
    int (*socket)(struct pipe *pipe);

    /* Only where `same_user` is set. Passes a note, and `fd` unless negative, out of band. */
    bool (*share)(struct pipe *pipe, const void *note, size_t length, int fd);

    /*
     * Optional. The link has moved here, and this pipe now owns `first`, the link's first
     * connection, which is otherwise closed. It ends when the peer does.
     */
    void (*keep)(struct pipe *pipe, struct pipe *first);

    /* Frees the pipe. The peer gets what has departed, and then a failure. */
    void (*close)(struct pipe *pipe);
};

struct pipe_blob {
    uint8_t bytes[PIPE_MAX_OFFER];
    size_t length;
};

/*
 * How a link moves to a pipe: the dialler asks, the listener offers, the dialler joins. The blobs
 * cross the link's first connection, and are not to be trusted. A pipe that offer() or join() gives
 * is not open yet; it opens or fails later. The listener's side must be open before the dialler's.
 * `ask` is optional; `offer` and `join` are null for the kind that is the first connection itself.
 */
struct pipe_kind {
    const char *name;
    const char *summary; /* for weft info */
    /* Whether it can work on this host. */
    int (*check)(const struct settings *settings);
    void (*ask)(const struct settings *settings, struct pipe_blob *question);
    /* Optional. The dialler's try has ended, well or not: removes what a dead listener left. */
    void (*tidy)(const struct settings *settings, const struct pipe_blob *question);
    int (*offer)(const struct pipe_host *host, const struct pipe_blob *question,
                 struct pipe_blob *offer, struct pipe **pipe);
    /* Optional, for an offer that takes time. False until it is ready; the pipe then has news. */
    bool (*finish_offer)(struct pipe *pipe, struct pipe_blob *offer);
    int (*join)(const struct pipe_host *host, const struct pipe_blob *offer, struct pipe **pipe);
    /*
     * Only for the kind that a key selects. Puts `*pipe`, a first connection that is open and
     * unused, under a new pipe, which owns it and takes its place. Failing, it changes nothing.
     */
    int (*wrap)(struct pipe **pipe, bool dialler);
    /* Likewise. Whether the kernel can encrypt for it on this host. */
    int (*check_offload)(void);
};

/* Null, with the reason recorded, if there is no such pipe here. May load a module. */
const struct pipe_kind *pipe_named(const char *name);
const struct pipe_kind *pipe_for_keys(void);

/* Tells a peer with a key from one without, by the first byte that it sent. Loads no module. */
bool pipe_peer_has_key(uint8_t first_byte);

static inline struct pipe *pipe_of(struct source *source)
{
    return CONTAINER_OF(source, struct pipe, source);
}

static ALWAYS_INLINE bool pipe_has(struct pipe *pipe, size_t need)
{
    return pipe->in_length >= need || pipe->ops->fill(pipe, need);
}

/* From now on the pipe reads none of the memory that it has been lent. */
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

static inline void pipe_advance_epoch(struct pipe *pipe)
{
    /* A full barrier: seen before this call returns. */
    if (pipe->own_status)
        atomic_fetch_add(&pipe->own_status->epoch, 1);
}

static ALWAYS_INLINE uint32_t pipe_peer_epoch(const struct pipe *pipe)
{
    return LOAD_ACQUIRE(pipe->peer_status->epoch);
}

/* ---- For pipes ---- */

static inline void pipe_schedule(struct pipe *pipe)
{
    loop_schedule(pipe->host.loop, &pipe->source);
}

/* Keeps the first failure, with the text just recorded for it. */
static inline void pipe_fail(struct pipe *pipe, int status)
{
    if (pipe->status < 0)
        return;
    pipe->status = status;
    text_copy(pipe->failure, sizeof pipe->failure, weft_last_error());
    pipe_schedule(pipe);
}
