/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The state of a tcp pipe, private to this folder. Each file calls only those above it:
 *
 *   socket.c, gather.c  system calls; the output queue
 *   poll.c              the choice between epoll and polling the socket
 *   idle.c              returning idle buffers to the kernel
 *   tx.c, rx.c          the slots for output and input
 *   tcp.c               the life cycle, and the table of slots
 */
#pragma once

#include "base/address.h"
#include "pipe/pipe.h"
#include "pipe/tcp/gather.h"

enum {
    TCP_MAX_PAYLOAD = MIB,
    TCP_IN_SIZE = 256 * KIB,  /* large, because each read makes the sender process an ACK */
    TCP_IDLE_SIZE = 16 * KIB, /* the part of each buffer that stays resident on an idle link */
};

/*
 * A tcp pipe. tcp_adopt() creates it open; after tcp_dial() it opens when connect() completes. A
 * failed send or a silent host makes it `broken`: output stops, and the pipe fails when the
 * socket's remaining input has been read. The close() slot frees it. The context's lock guards it.
 */
struct tcp {
    struct pipe pipe;
    struct watch watch;
    bool polled;         /* the socket is out of the epoll set, and every poll reads it */
    bool readable;       /* recv() may find something */
    bool buffers_used;   /* beyond TCP_IDLE_SIZE, since `trim_timer` last expired */
    bool blocked;        /* the kernel did not take all of `out` */
    bool writable;       /* epoll has reported room since the last send */
    bool was_silent;     /* the peer's host, when `silence_timer` last expired */
    bool broken;         /* nothing more can be sent */
    int error;           /* the errno value that broke the socket */
    unsigned reads;      /* consecutive reads, with none of another socket in between */
    uint64_t resize_due; /* the value of `departed` at which the frame size is next adapted */
    struct timer silence_timer, trim_timer;
    union endpoint own, peer; /* until the pipe is open, `peer` is the address dialled */
    struct gather out;
    uint8_t in[TCP_IN_SIZE];
};

static inline struct tcp *tcp_of(struct pipe *pipe)
{
    return CONTAINER_OF(pipe, struct tcp, pipe);
}

/* ---- poll.c ---- */

/* With `polled`, takes the socket out of the epoll set. Without, watches it as `blocked` needs. */
void tcp_set_polled(struct tcp *tcp, bool polled);

/* Called after each read that returned bytes. */
void tcp_count_read(struct tcp *tcp);

bool tcp_arm(struct source *source);
void tcp_move(struct source *source, struct wait_set *first, struct wait_set *only);

/* ---- idle.c ---- */

/* Called when a buffer has been used beyond TCP_IDLE_SIZE. */
void tcp_note_buffers_used(struct tcp *tcp);

/* ---- tx.c and rx.c: the slots of struct pipe_ops ---- */

uint8_t *tcp_reserve(struct pipe *pipe, size_t size);
void tcp_commit(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length);
void tcp_lend(struct pipe *pipe, size_t filled, const void *tail, size_t tail_length);
void tcp_reclaim(struct pipe *pipe);
void tcp_flush(struct pipe *pipe);
size_t tcp_backlog(struct pipe *pipe);
bool tcp_drained(struct pipe *pipe);
bool tcp_fill(struct pipe *pipe, size_t need);
size_t tcp_read(struct pipe *pipe, void *to, size_t length);
