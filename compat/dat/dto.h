/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Data transfer operations (DTO). Each is one Weft operation whose id is the program's cookie, so
 * nothing is recorded between a post and its completion. As in DAT, a "request" here is any
 * operation other than a receive.
 */
#ifndef DAT_DTO_H
#define DAT_DTO_H

#include "ep.h"

#define KNOWN_COMPLETION_FLAGS                                                                     \
    ((unsigned)DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG |                 \
     DAT_COMPLETION_UNSIGNALLED_FLAG | DAT_COMPLETION_BARRIER_FENCE_FLAG |                         \
     DAT_COMPLETION_EVD_THRESHOLD_FLAG | DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG)

/* Marks the empty write that stands for an RMR bind. No other operation has this flag. */
#define BIND_MARK WEFT_COPY

/* An RMR bind whose empty write is in flight. */
struct pending_bind {
    DAT_RMR_HANDLE rmr;
    DAT_RMR_CONTEXT key;
    bool suppressed;
};

/* The arguments of a post. */
struct dto {
    DAT_COUNT count;
    const DAT_LMR_TRIPLET *segments;
    DAT_DTO_COOKIE cookie;
    const DAT_RMR_TRIPLET *remote;
    DAT_COMPLETION_FLAGS flags;
};

/*
 * Checks the local segments of a post against `pz` and `max_segments`, and converts them into
 * `buffers`, which has room for `max_segments`. Fills in `op`, whose type must be set already, and
 * gives the total length.
 */
DAT_RETURN dto_prepare(weft_op *op, weft_buffer *buffers, const struct dto *dto,
                       const struct pz *pz, DAT_COUNT max_segments, size_t *length);

/* The limit on the segments of the endpoint's requests. */
DAT_COUNT dto_max_segments(const struct ep *ep);

/* Checks that a connected endpoint can take a request. */
DAT_RETURN dto_check_ready(const struct ep *ep);

/* Posts `op`. On a closed connection the operation is flushed instead, in posting order. */
DAT_RETURN dto_submit(struct ep *ep, const weft_op *op);

/* Locks, checks and posts a request. The caller sets `op`'s type, operands, immediate and flags. */
DAT_RETURN dto_post(DAT_EP_HANDLE ep_handle, weft_op *op, const struct dto *dto);

/* ---- completion.c ---- */

/* Handles a completion from Weft: updates the counts, and calls dto_complete(). */
void dto_on_event(struct ep *ep, const weft_event *event);

/* Queues the DAT event for a completion. Also used for operations that never reached Weft. */
void dto_complete(struct ep *ep, const weft_event *event);

/* ---- rmr.c ---- */

/* Completes the endpoint's oldest bind. A failed bind is revoked. */
void rmr_on_bound(struct ep *ep, const weft_event *event);

#endif
