/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Data transfer operations. Each is one operation of Weft whose id is the program's cookie, so
 * nothing is recorded between the post and its completion.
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
 * Checks the local side of a post against a zone and a limit on segments. Completes `op`, whose
 * type is set, with `buffers`, which has room for that many, and gives their total length.
 */
DAT_RETURN dto_prepare(weft_op *op, weft_buffer *buffers, const struct dto *dto,
                       const struct pz *pz, DAT_COUNT max_segments, size_t *length);

/* The limit on the segments of the endpoint's requests. */
DAT_COUNT dto_max_segments(const struct ep *ep);

/* Checks that a connected endpoint can take a request. */
DAT_RETURN dto_check_ready(const struct ep *ep);

/* Posts on a connected endpoint. If its connection is over, the operation is flushed in order. */
DAT_RETURN dto_submit(struct ep *ep, const weft_op *op);

/* A whole post of a request. `op` has its type, and any operand, immediate or flag of its own. */
DAT_RETURN dto_post(DAT_EP_HANDLE ep_handle, weft_op *op, const struct dto *dto);

/* ---- completion.c ---- */

/* Takes Weft's event for an operation. */
void dto_on_event(struct ep *ep, const weft_event *event);

/* The same for an operation that never reached Weft. */
void dto_complete(struct ep *ep, const weft_event *event);

/* ---- rmr.c ---- */

void rmr_on_bound(struct ep *ep, const weft_event *event);

#endif
