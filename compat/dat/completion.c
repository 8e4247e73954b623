/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns Weft's completions into DAT's events. */
#include "dto.h"

#include "counters.h"

static DAT_DTO_COMPLETION_STATUS dto_status_of(const weft_event *event)
{
    if (event->status == WEFT_OK)
        return DAT_DTO_SUCCESS;
    if (event->status == WEFT_E_STALE)
        return DAT_DTO_ERR_LOCAL_PROTECTION;
    if (event->type == WEFT_RECV)
        return event->status == WEFT_E_TOO_LONG ? DAT_DTO_ERR_LOCAL_LENGTH : DAT_DTO_ERR_FLUSHED;

    switch (event->status) {
    case WEFT_E_CANCELLED:
    case WEFT_E_ABORTED:
    case WEFT_E_CLOSED:
        return DAT_DTO_ERR_FLUSHED;
    case WEFT_E_NO_REGION:
    case WEFT_E_RANGE:
    case WEFT_E_RIGHTS:
    case WEFT_E_DOMAIN:
    case WEFT_E_ACCESS:
        return DAT_DTO_ERR_REMOTE_ACCESS;
    case WEFT_E_TOO_LONG:
        return DAT_DTO_ERR_REMOTE_RESPONDER;
    default:
        return DAT_DTO_ERR_TRANSPORT;
    }
}

/* DAT's type for an operation. `extension` applies from DAT_DTO_EXTENSION_BASE up. */
struct dto_kind {
    unsigned operation;
    DAT_IB_EXT_TYPE extension;
};

static struct dto_kind receive_kind_of(const struct ep *ep, const weft_event *event)
{
    if (ep_is_datagram(ep))
        return (struct dto_kind){ DAT_IB_DTO_RECV_UD, DAT_IB_UD_RECV };
    if (event->flags & WEFT_WRITTEN)
        return (struct dto_kind){ DAT_IB_DTO_RECV_IMMED, DAT_IB_RDMA_WRITE_IMMED_DATA };
    if (event->flags & WEFT_IMMEDIATE)
        return (struct dto_kind){ DAT_IB_DTO_RECV_MSG_IMMED, DAT_IB_RECV_IMMED_DATA };
    return (struct dto_kind){ DAT_DTO_RECEIVE };
}

static struct dto_kind dto_kind_of(const struct ep *ep, const weft_event *event)
{
    switch (event->type) {
    case WEFT_RECV:
        return receive_kind_of(ep, event);
    case WEFT_SEND:
        if (ep_is_datagram(ep))
            return (struct dto_kind){ DAT_IB_DTO_SEND_UD, DAT_IB_UD_SEND };
        return (struct dto_kind){ DAT_DTO_SEND };
    case WEFT_WRITE:
        if (event->flags & WEFT_IMMEDIATE)
            return (struct dto_kind){ DAT_IB_DTO_RDMA_WRITE_IMMED, DAT_IB_RDMA_WRITE_IMMED };
        return (struct dto_kind){ DAT_DTO_RDMA_WRITE };
    case WEFT_FETCH_ADD:
        return (struct dto_kind){ DAT_IB_DTO_FETCH_ADD, DAT_IB_FETCH_AND_ADD };
    case WEFT_COMPARE_SWAP:
        return (struct dto_kind){ DAT_IB_DTO_CMP_SWAP, DAT_IB_CMP_AND_SWAP };
    default:
        return (struct dto_kind){ DAT_DTO_RDMA_READ };
    }
}

void dto_complete(struct ep *ep, const weft_event *event)
{
    if (event->type == WEFT_WRITE && event->flags & BIND_MARK) {
        rmr_on_bound(ep, event);
        return;
    }

    struct evd *evd = event->type == WEFT_RECV ? ep->recv_evd : ep->request_evd;
    struct dto_kind kind = dto_kind_of(ep, event);
    bool is_extension = kind.operation >= DAT_DTO_EXTENSION_BASE;
    bool succeeded = event->status == WEFT_OK;
    DAT_EVENT *completion =
        evd_append(evd, is_extension ? (unsigned)DAT_IB_DTO_EVENT : DAT_DTO_COMPLETION_EVENT);

    evd->counters[DCNT_EVD_DTO_CALLBACK]++;
    completion->event_data.dto_completion_event_data = (DAT_DTO_COMPLETION_EVENT_DATA){
        .ep_handle = ep->base.handle,
        .user_cookie.as_64 = event->id,
        .status = dto_status_of(event),
        .transfered_length = succeeded ? (DAT_SEG_LENGTH)event->length : 0,
        .operation = (DAT_DTOS)kind.operation,
    };
    if (is_extension) {
        DAT_IB_EXTENSION_EVENT_DATA extension = { kind.extension,
                                                  succeeded ? DAT_OP_SUCCESS : DAT_IB_OP_ERR,
                                                  .val.immed.data =
                                                      swap_immediate(event->immediate) };
        event_extend(completion, &extension);
    }
}

void dto_on_event(struct ep *ep, const weft_event *event)
{
    if (event->type == WEFT_RECV) {
        if (ep->srq)
            ep->srq->receives--;
        else
            ep->receives--;
        if (event->status == WEFT_OK)
            count_receive(ep, event);
    }
    dto_complete(ep, event);
}
