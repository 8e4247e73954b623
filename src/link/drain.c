/* SPDX-License-Identifier: BSD-3-Clause */
/* Knowing how far a link's output has got, so that closing the link loses nothing. */
#include "core/conn.h"
#include "link/link.h"

#define RECEIPT_PERIOD (DEFAULT_CLOSE_TIMEOUT / 8)

/*
 * A buffering relay accepts a sender's bytes long before they arrive. A closing sender must be able
 * to tell that from a peer that does nothing. So a side that only receives sends a RECEIPT now and
 * then.
 */
void link_confirm_input(struct link *link)
{
    int64_t now = clock_now();
    int64_t quiet = now - link->input_at;
    link->input_at = now;
    if (quiet > DEFAULT_CLOSE_TIMEOUT || link->pipe->committed != link->committed_at_receipt) {
        /* The flow is new, or other frames answer it. */
        link->receipt_due_at = now + RECEIPT_PERIOD;
    } else if (now >= link->receipt_due_at) {
        link->receipt_due_at = now + RECEIPT_PERIOD;
        link_send_control(link, (struct frame){ .type = FRAME_RECEIPT }, NULL, 0, NULL, 0);
    }
    link->committed_at_receipt = link->pipe->committed;
}

bool link_is_drained(const struct link *link)
{
    return !link->ready ||
           (!link->pending && !link->receipts_due && link->pipe->ops->drained(link->pipe));
}

uint64_t link_arrived(const struct link *link)
{
    struct pipe *pipe = link->pipe;
    size_t backlog = pipe->ops->backlog ? pipe->ops->backlog(pipe) : 0;
    return pipe->departed - min_size(backlog, pipe->departed);
}

uint32_t link_traffic(const struct link *link)
{
    return link->passes + (uint32_t)link_arrived(link);
}

bool link_ask_for_receipt(struct link *link)
{
    link->receipts_due += link_uses_receipts(link);
    return link_uses_receipts(link);
}

/* Whether sends that have succeeded may still be on this host. */
static bool holds_completed_sends(const struct link *link)
{
    struct pipe *pipe = link->pipe;
    if (pipe->ops->backlog)
        return link_arrived(link) < link->completed_offset;
    return link->completed_offset && link->receipts_due && !pipe->ops->drained(pipe);
}

/*
 * If the peer sends anything to a closed socket, the kernel resets it and drops its unsent bytes.
 * So the link waits until completed sends have left, for as long as the peer's host lives.
 */
enum linger_state link_linger(struct link *link)
{
    if (link_is_drained(link))
        return LINGER_DONE;
    uint32_t before = link->traffic_seen;
    link->traffic_seen = link_traffic(link);
    return holds_completed_sends(link) || link->traffic_seen != before ? LINGER_WAIT
                                                                       : LINGER_STALLED;
}
