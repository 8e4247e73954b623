/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection requests (CR): their arrival, and accept, reject and handoff. */
#include "datagram.h"
#include "sp.h"

/*
 * Created when a request arrives at a service point, and freed by a successful accept, reject or
 * handoff. It can outlive the service point. The adapter's lock guards it.
 */
struct cr {
    struct object base;
    weft_request *request;
    struct setup_data setup; /* its private data belongs to `request` */
    struct ep *ep;           /* reserved or created for this request; null if the program chooses */
    struct location remote;  /* filled in on demand, by cr_remote() */
};

/* Sets `cr->ep` if the service point reserves or creates endpoints. False if memory is short. */
static bool claim_endpoint(struct cr *cr, struct sp *sp)
{
    struct ia *ia = sp->base.ia;

    if (sp->reserved) {
        cr->ep = object_find(ia->context, sp->reserved, KIND_EP);
        cr->ep->state = DAT_EP_STATE_PASSIVE_CONNECTION_PENDING;
        sp->is_consumed = true;
    } else if (sp->flags == DAT_PSP_PROVIDER_FLAG) {
        cr->ep = ep_new_tentative(ia, cr->setup.datagram_number != 0);
        return cr->ep != NULL;
    }
    return true;
}

/* Creates the request, and queues its event. Returns false if memory is short. */
static bool cr_arrive(struct sp *sp, weft_request *request, const struct setup_data *setup)
{
    struct ia *ia = sp->base.ia;
    struct cr *cr = object_new(ia, KIND_CR, sizeof(*cr));

    if (!cr)
        return false;
    cr->request = request;
    cr->setup = *setup;
    if (!claim_endpoint(cr, sp)) {
        object_free(&cr->base);
        return false;
    }

    DAT_EVENT *event =
        evd_append(sp->evd, setup->datagram_number ? (unsigned)DAT_IB_UD_CONNECTION_REQUEST_EVENT
                                                   : DAT_CONNECTION_REQUEST_EVENT);
    event->event_data.cr_arrival_event_data = (DAT_CR_ARRIVAL_EVENT_DATA){
        .sp_handle.psp_handle = sp->base.handle,
        .local_ia_address_ptr = (DAT_IA_ADDRESS_PTR)&ia->address,
        .conn_qual = sp->qualifier,
        .cr_handle = cr->base.handle,
    };
    if (setup->datagram_number)
        event_extend(event, &(DAT_IB_EXTENSION_EVENT_DATA){ .type = DAT_IB_UD_CONNECT_REQUEST });
    ia->counters[DCNT_IA_SP_CR]++;
    ia->counters[DCNT_IA_CM_REQ_RX]++;
    return true;
}

void cr_on_request(struct port *port, const weft_event *event)
{
    struct setup_data setup = setup_data_unpack(event, port->number);
    struct sp *sp = port_find_sp(port, setup.qualifier);

    if (!sp || sp->is_consumed || !cr_arrive(sp, event->request, &setup))
        weft_reject(event->request, NULL, 0);
}

/* Frees a request that was not accepted, and releases the endpoint that it claimed. */
static void cr_discard(struct cr *cr)
{
    if (cr->ep && cr->ep->state == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING)
        ep_free(cr->ep);
    else if (cr->ep)
        cr->ep->state = DAT_EP_STATE_UNCONNECTED;
    object_free(&cr->base);
}

static struct location *cr_remote(struct cr *cr)
{
    if (cr->remote.address.any.sa_family == AF_UNSPEC) {
        weft_conn_info info;
        info.size = sizeof(info);
        cr->remote =
            *location_parse(&cr->base.ia->last_parsed,
                            weft_request_query(cr->request, &info) == WEFT_OK ? info.peer : "");
    }
    return &cr->remote;
}

DAT_RETURN dat_cr_query(DAT_CR_HANDLE cr_handle, DAT_CR_PARAM_MASK mask, DAT_CR_PARAM *param)
{
    SCOPED_LOCK locked = lock_adapter_of(cr_handle);
    struct cr *cr = object_find(locked, cr_handle, KIND_CR);
    DAT_RETURN status = cr ? check_query(mask, DAT_CR_FIELD_ALL, param) : BAD_HANDLE(CR);

    if (status)
        return status;
    struct location *remote = cr_remote(cr);
    *param = (DAT_CR_PARAM){
        .remote_ia_address_ptr = &remote->address.any,
        .remote_port_qual = remote->qualifier,
        .private_data_size = (DAT_COUNT)cr->setup.private_data.length,
        .private_data = cr->setup.private_data.data,
        .local_ep_handle = handle_of(cr->ep),
    };
    return DAT_SUCCESS;
}

static DAT_RETURN check_can_accept(const struct cr *cr, const struct ep *ep)
{
    if (!ep)
        return BAD_HANDLE(EP);
    if ((cr->ep && ep != cr->ep) || ep_is_datagram(ep) != (cr->setup.datagram_number != 0))
        return BAD_ARGUMENT(2);

    /* A datagram endpoint can accept any number of requests. */
    bool is_free = ep->state == DAT_EP_STATE_UNCONNECTED ||
                   (ep_is_datagram(ep) && ep->state == DAT_EP_STATE_CONNECTED);
    return cr->ep || is_free ? ep_check_configured(ep) : ep_wrong_state(ep);
}

DAT_RETURN dat_cr_accept(DAT_CR_HANDLE cr_handle, DAT_EP_HANDLE ep_handle, DAT_COUNT size,
                         DAT_PVOID data)
{
    SCOPED_LOCK locked = lock_adapter_of(cr_handle);
    struct cr *cr = object_find(locked, cr_handle, KIND_CR);
    struct bytes answer;
    DAT_RETURN status;

    if (!cr)
        return BAD_HANDLE(CR);
    struct ep *ep = ep_handle ? object_find(locked, ep_handle, KIND_EP) : cr->ep;
    if ((status = check_can_accept(cr, ep)) || (status = private_data_set(&answer, size, data, 3)))
        return status;

    if (ep_is_datagram(ep))
        status = datagram_accept(ep, cr->request, cr_remote(cr), &cr->setup, answer);
    else
        status = connection_accept(ep, cr->request, cr->setup.qualifier, answer);
    if (status)
        return status;
    cr->base.ia->counters[DCNT_IA_SP_CR_ACCEPTED]++;
    object_free(&cr->base);
    return DAT_SUCCESS;
}

DAT_RETURN dat_cr_reject(DAT_CR_HANDLE cr_handle, DAT_COUNT size, DAT_PVOID data)
{
    SCOPED_LOCK locked = lock_adapter_of(cr_handle);
    struct cr *cr = object_find(locked, cr_handle, KIND_CR);
    struct wire_buffer scratch;
    struct bytes answer;
    DAT_RETURN status = cr ? private_data_set(&answer, size, data, 2) : BAD_HANDLE(CR);

    if (status)
        return status;
    answer = rejection_pack(answer, &scratch);
    status = status_of(weft_reject(cr->request, answer.data, answer.length));
    if (status)
        return status;
    cr->base.ia->counters[DCNT_IA_SP_CR_REJECTED]++;
    cr->base.ia->counters[DCNT_IA_CM_USER_REJ_TX]++;
    cr_discard(cr);
    return DAT_SUCCESS;
}

DAT_RETURN dat_cr_handoff(DAT_CR_HANDLE cr_handle, DAT_CONN_QUAL qualifier)
{
    SCOPED_LOCK locked = lock_adapter_of(cr_handle);
    struct cr *cr = object_find(locked, cr_handle, KIND_CR);

    if (!cr)
        return BAD_HANDLE(CR);
    struct sp *sp = sp_find(cr->base.ia, qualifier);
    if (!sp)
        return BAD_ARGUMENT(2);

    struct setup_data setup = cr->setup;
    setup.qualifier = qualifier;
    if (!cr_arrive(sp, cr->request, &setup))
        return NO_MEMORY;
    cr_discard(cr);
    return DAT_SUCCESS;
}
