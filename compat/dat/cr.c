/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection requests: their arrival, and the program's answer. */
#include "datagram.h"
#include "sp.h"

struct cr {
    struct object base;
    weft_request *request;
    struct greeting greeting; /* its data is Weft's until the request is answered */
    struct ep *ep;            /* reserved or made for it; null if the program chooses */
    struct place remote;      /* unset until it is asked for */
};

/* Finds the endpoint that a service point has for a request, if it is the kind that has one. */
static bool claim_endpoint(struct cr *cr, struct sp *sp)
{
    struct ia *ia = sp->base.ia;

    if (sp->reserved) {
        cr->ep = find(ia->context, sp->reserved, KIND_EP);
        cr->ep->state = DAT_EP_STATE_PASSIVE_CONNECTION_PENDING;
        sp->is_spent = true;
    } else if (sp->flags == DAT_PSP_PROVIDER_FLAG) {
        cr->ep = ep_new_tentative(ia, cr->greeting.datagram_number != 0);
        return cr->ep != NULL;
    }
    return true;
}

bool cr_arrive(struct sp *sp, weft_request *request, const struct greeting *greeting)
{
    struct ia *ia = sp->base.ia;
    struct cr *cr = object_new(ia, KIND_CR, sizeof(*cr));

    if (!cr)
        return false;
    cr->request = request;
    cr->greeting = *greeting;
    if (!claim_endpoint(cr, sp)) {
        object_free(&cr->base);
        return false;
    }

    DAT_EVENT *event =
        evd_append(sp->evd, greeting->datagram_number ? (unsigned)DAT_IB_UD_CONNECTION_REQUEST_EVENT
                                                      : DAT_CONNECTION_REQUEST_EVENT);
    event->event_data.cr_arrival_event_data = (DAT_CR_ARRIVAL_EVENT_DATA){
        .sp_handle.psp_handle = sp->base.handle,
        .local_ia_address_ptr = (DAT_IA_ADDRESS_PTR)&ia->address,
        .conn_qual = sp->qualifier,
        .cr_handle = cr->base.handle,
    };
    if (greeting->datagram_number)
        event_extend(event, &(DAT_IB_EXTENSION_EVENT_DATA){ .type = DAT_IB_UD_CONNECT_REQUEST });
    ia->counters[DCNT_IA_SP_CR]++;
    ia->counters[DCNT_IA_CM_REQ_RX]++;
    return true;
}

/* Frees a request that was not accepted, and undoes its claim on an endpoint. */
static void abandon(struct cr *cr)
{
    if (cr->ep && cr->ep->state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING)
        ep_free(cr->ep);
    else if (cr->ep)
        cr->ep->state = DAT_EP_STATE_UNCONNECTED;
    object_free(&cr->base);
}

static struct place *remote_of(struct cr *cr)
{
    if (cr->remote.address.any.sa_family == AF_UNSPEC) {
        weft_conn_info info;
        info.size = sizeof(info);
        cr->remote =
            *place_parse(&cr->base.ia->heard,
                         weft_request_query(cr->request, &info) == WEFT_OK ? info.peer : "");
    }
    return &cr->remote;
}

DAT_RETURN dat_cr_query(DAT_CR_HANDLE cr_handle, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param)
{
    HELD held = hold(cr_handle);
    struct cr *cr = find(held, cr_handle, KIND_CR);
    DAT_RETURN status = cr ? check_query(mask, DAT_CR_FIELD_ALL, param) : BAD_HANDLE(CR);

    if (status)
        return status;
    struct place *remote = remote_of(cr);
    *param = (DAT_CR_PARAM){
        .remote_ia_address_ptr = &remote->address.any,
        .remote_port_qual = remote->qualifier,
        .private_data_size = (DAT_COUNT)cr->greeting.private_data.length,
        .private_data = cr->greeting.private_data.data,
        .local_ep_handle = handle_of(cr->ep),
    };
    return DAT_SUCCESS;
}

static DAT_RETURN check_fit(const struct cr *cr, const struct ep *ep)
{
    if (!ep)
        return BAD_HANDLE(EP);
    if ((cr->ep && ep != cr->ep) || ep_is_datagram(ep) != (cr->greeting.datagram_number != 0))
        return BAD_ARGUMENT(2);

    /* A datagram endpoint is connected any number of times. */
    bool is_free = ep->state == DAT_EP_STATE_UNCONNECTED ||
                   (ep_is_datagram(ep) && ep->state == DAT_EP_STATE_CONNECTED);
    return cr->ep || is_free ? connection_check_configured(ep) : ep_wrong_state(ep);
}

DAT_RETURN dat_cr_accept(DAT_CR_HANDLE cr_handle, DAT_EP_HANDLE ep_handle, DAT_COUNT size,
                         DAT_PVOID data)
{
    HELD held = hold(cr_handle);
    struct cr *cr = find(held, cr_handle, KIND_CR);
    struct bytes answer;
    DAT_RETURN status;

    if (!cr)
        return BAD_HANDLE(CR);
    struct ep *ep = ep_handle ? find(held, ep_handle, KIND_EP) : cr->ep;
    if ((status = check_fit(cr, ep)) || (status = private_data_set(&answer, size, data, 3)))
        return status;

    if (ep_is_datagram(ep))
        status = datagram_accept(ep, cr->request, remote_of(cr), &cr->greeting, answer);
    else
        status = connection_accept(ep, cr->request, cr->greeting.qualifier, answer);
    if (status)
        return status;
    cr->base.ia->counters[DCNT_IA_SP_CR_ACCEPTED]++;
    object_free(&cr->base);
    return DAT_SUCCESS;
}

DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr_handle, DAT_COUNT size, DAT_PVOID data)
{
    HELD held = hold(cr_handle);
    struct cr *cr = find(held, cr_handle, KIND_CR);
    struct envelope envelope;
    struct bytes answer;
    DAT_RETURN status = cr ? private_data_set(&answer, size, data, 2) : BAD_HANDLE(CR);

    if (status)
        return status;
    answer = rejection_pack(answer, &envelope);
    status = status_of(weft_reject(cr->request, answer.data, answer.length));
    if (status)
        return status;
    cr->base.ia->counters[DCNT_IA_SP_CR_REJECTED]++;
    cr->base.ia->counters[DCNT_IA_CM_USER_REJ_TX]++;
    abandon(cr);
    return DAT_SUCCESS;
}

DAT_RETURN dat_cr_handoff(DAT_CR_HANDLE cr_handle, DAT_CONN_QUAL qualifier)
{
    HELD held = hold(cr_handle);
    struct cr *cr = find(held, cr_handle, KIND_CR);

    if (!cr)
        return BAD_HANDLE(CR);
    struct sp *sp = sp_find(cr->base.ia, qualifier);
    if (!sp)
        return BAD_ARGUMENT(2);

    struct greeting greeting = cr->greeting;
    greeting.qualifier = qualifier;
    if (!cr_arrive(sp, cr->request, &greeting))
        return NO_MEMORY;
    abandon(cr);
    return DAT_SUCCESS;
}
