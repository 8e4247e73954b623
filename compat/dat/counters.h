/* SPDX-License-Identifier: BSD-3-Clause */
/* The counters of the IB extensions. */
#ifndef DAT_COUNTERS_H
#define DAT_COUNTERS_H

#include "ep.h"

/* Counts an operation in `counter`, and its bytes in the next counter. */
static inline void count_transfer(struct ep *ep, DAT_EP_COUNTERS counter, size_t length)
{
    ep->counters[counter]++;
    ep->counters[counter + 1] += length;
}

static inline void count_post(struct ep *ep, const weft_op *op, size_t length)
{
    switch (op->type) {
    case WEFT_SEND:
        count_transfer(ep, ep_is_datagram(ep) ? DCNT_EP_POST_SEND_UD : DCNT_EP_POST_SEND, length);
        break;
    case WEFT_RECV:
        count_transfer(ep, DCNT_EP_POST_RECV, length);
        break;
    case WEFT_WRITE:
        count_transfer(ep, op->flags & WEFT_IMMEDIATE ? DCNT_EP_POST_WRITE_IMM : DCNT_EP_POST_WRITE,
                       length);
        break;
    case WEFT_READ:
        count_transfer(ep, DCNT_EP_POST_READ, length);
        break;
    default:
        ep->counters[op->type == WEFT_FETCH_ADD ? DCNT_EP_POST_FETCH_ADD : DCNT_EP_POST_CMP_SWAP]++;
    }
}

static inline void count_receive(struct ep *ep, const weft_event *event)
{
    DAT_EP_COUNTERS counter = ep_is_datagram(ep) ? DCNT_EP_RECV_UD : DCNT_EP_RECV;

    if (event->flags & WEFT_IMMEDIATE)
        counter = event->flags & WEFT_WRITTEN ? DCNT_EP_RECV_RDMA_IMM : DCNT_EP_RECV_IMM;
    count_transfer(ep, counter, event->length);
}

/* `which` is a counter, or the _ALL_COUNTERS value. `values` is indexed by counter. */
DAT_RETURN counters_query(DAT_HANDLE handle, int which, DAT_UINT64 *values, bool reset);

/* Prints the selected counters that are not 0 on standard output. */
DAT_RETURN counters_print(DAT_HANDLE handle, int which, bool reset);

#endif
