/* SPDX-License-Identifier: BSD-3-Clause */
/* Public and reserved service points, and the listeners that they share. */
#include "sp.h"

#include <arpa/inet.h>
#include <stdlib.h>

/* ---- Ports ---- */

static struct port *port_find(const struct ia *ia, uint16_t number)
{
    for (struct port *port = LIST_FIRST(&ia->ports); port; port = LIST_NEXT(port, member)) {
        if (port->number == number)
            return port;
    }
    return NULL;
}

/* Number 0 picks a free port. */
static DAT_RETURN port_open(struct ia *ia, uint16_t number, struct port **opened)
{
    struct port *port = calloc(1, sizeof(*port));
    weft_listen_options options = { sizeof(options), .user = port };
    weft_listener_info info = { sizeof(info) };
    char host[INET_ADDRSTRLEN] = "";
    char address[WEFT_ADDRESS_SIZE];

    if (!port)
        return NO_MEMORY;
    if (ia->address_is_explicit)
        inet_ntop(AF_INET, &ia->address.sin_addr, host, sizeof(host));
    snprintf(address, sizeof(address), "%s:%u", host, number);
    int result = weft_listen(ia->queue, address, &options, &port->listener);
    if (result < 0) {
        free(port);
        return status_of(result);
    }
    weft_listener_query(port->listener, &info);
    port->number = (uint16_t)info.port;
    LIST_INSERT_HEAD(&ia->ports, port, member);
    *opened = port;
    return DAT_SUCCESS;
}

struct sp *port_find_sp(const struct port *port, DAT_CONN_QUAL qualifier)
{
    struct sp *sp = port ? LIST_FIRST(&port->service_points) : NULL;

    while (sp && sp->qualifier != qualifier)
        sp = LIST_NEXT(sp, port_member);
    return sp;
}

struct sp *sp_find(const struct ia *ia, DAT_CONN_QUAL qualifier)
{
    struct sp *sp = port_find_sp(port_find(ia, qualifier_port(qualifier)), qualifier);

    return sp && !sp->is_consumed ? sp : NULL;
}

/* ---- Both kinds of service point ---- */

static void sp_dispose(void *object)
{
    struct sp *sp = object;
    struct port *port = sp->port;

    LIST_REMOVE(sp, port_member);
    if (LIST_EMPTY(&port->service_points)) {
        LIST_REMOVE(port, member);
        free(port);
    }
}

/* If `qualifier` is null, picks a free one. */
static DAT_RETURN sp_new(struct ia *ia, enum kind kind, const DAT_CONN_QUAL *qualifier,
                         DAT_EVD_HANDLE evd_handle, struct sp **made)
{
    struct evd *evd = evd_find(ia, evd_handle, DAT_EVD_CR_FLAG);
    uint16_t number = qualifier ? qualifier_port(*qualifier) : 0;
    struct port *port = port_find(ia, number);

    if (!evd)
        return BAD_HANDLE(EVD_CR);
    if (qualifier && port_find_sp(port, *qualifier))
        return FAILURE(DAT_CONN_QUAL_IN_USE, DAT_NO_SUBTYPE);
    struct sp *sp = object_new(ia, kind, sizeof(*sp));
    if (!sp)
        return NO_MEMORY;
    DAT_RETURN status = port ? DAT_SUCCESS : port_open(ia, number, &port);
    if (status) {
        object_free(&sp->base);
        return status;
    }

    sp->base.dispose = sp_dispose;
    sp->port = port;
    LIST_INSERT_HEAD(&port->service_points, sp, port_member);
    sp->qualifier = qualifier ? *qualifier : port->number;
    sp->evd = object_swap_ref(NULL, evd);
    ia->counters[DCNT_IA_CM_LISTEN]++;
    *made = sp;
    return DAT_SUCCESS;
}

/* Requests that were already reported can still be accepted or rejected. */
static void sp_free(struct sp *sp)
{
    if (LIST_FIRST(&sp->port->service_points) == sp && !LIST_NEXT(sp, port_member))
        weft_listener_close(sp->port->listener);
    object_swap_ref(sp->evd, NULL);
    object_free(&sp->base);
}

/* ---- Public service points ---- */

static DAT_RETURN psp_new(DAT_IA_HANDLE ia_handle, DAT_CONN_QUAL *qualifier, bool picks_qualifier,
                          DAT_EVD_HANDLE evd_handle, DAT_PSP_FLAGS flags,
                          DAT_PSP_HANDLE *psp_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(ia_handle);
    struct ia *ia = object_find(locked, ia_handle, KIND_IA);
    struct sp *sp;

    if (!ia)
        return BAD_HANDLE(IA);
    if (!qualifier)
        return BAD_ARGUMENT(2);
    if (flags != DAT_PSP_CONSUMER_FLAG && flags != DAT_PSP_PROVIDER_FLAG)
        return BAD_ARGUMENT(4);
    if (!psp_handle)
        return BAD_ARGUMENT(5);
    DAT_RETURN status = sp_new(ia, KIND_PSP, picks_qualifier ? NULL : qualifier, evd_handle, &sp);
    if (picks_qualifier && DAT_GET_TYPE(status) == DAT_CONN_QUAL_IN_USE)
        return FAILURE(DAT_CONN_QUAL_UNAVAILABLE, DAT_NO_SUBTYPE);
    if (status)
        return status;

    sp->flags = flags;
    ia->counters[picks_qualifier ? DCNT_IA_PSP_CREATE_ANY : DCNT_IA_PSP_CREATE]++;
    *qualifier = sp->qualifier;
    *psp_handle = sp->base.handle;
    return DAT_SUCCESS;
}

DAT_RETURN dat_psp_create(DAT_IA_HANDLE ia_handle, DAT_CONN_QUAL qualifier,
                          DAT_EVD_HANDLE evd_handle, DAT_PSP_FLAGS flags,
                          DAT_PSP_HANDLE *psp_handle)
{
    return psp_new(ia_handle, &qualifier, false, evd_handle, flags, psp_handle);
}

DAT_RETURN dat_psp_create_any(DAT_IA_HANDLE ia_handle, DAT_CONN_QUAL *qualifier,
                              DAT_EVD_HANDLE evd_handle, DAT_PSP_FLAGS flags,
                              DAT_PSP_HANDLE *psp_handle)
{
    return psp_new(ia_handle, qualifier, true, evd_handle, flags, psp_handle);
}

DAT_RETURN dat_psp_query(DAT_PSP_HANDLE psp_handle, DAT_PSP_PARAM_MASK mask, DAT_PSP_PARAM *param)
{
    SCOPED_LOCK locked = lock_adapter_of(psp_handle);
    const struct sp *sp = object_find(locked, psp_handle, KIND_PSP);
    DAT_RETURN status = sp ? check_query(mask, DAT_PSP_FIELD_ALL, param) : BAD_HANDLE(PSP);

    if (status == DAT_SUCCESS)
        *param = (DAT_PSP_PARAM){ ia_public_handle(sp->base.ia), sp->qualifier, handle_of(sp->evd),
                                  sp->flags };
    return status;
}

DAT_RETURN dat_psp_free(DAT_PSP_HANDLE psp_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(psp_handle);
    struct sp *sp = object_find(locked, psp_handle, KIND_PSP);

    if (!sp)
        return BAD_HANDLE(PSP);
    sp->base.ia->counters[DCNT_IA_PSP_FREE]++;
    sp_free(sp);
    return DAT_SUCCESS;
}

/* ---- Reserved service points ---- */

DAT_RETURN dat_rsp_create(DAT_IA_HANDLE ia_handle, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep_handle,
                          DAT_EVD_HANDLE evd_handle, DAT_RSP_HANDLE *rsp_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(ia_handle);
    struct ia *ia = object_find(locked, ia_handle, KIND_IA);
    struct ep *ep = object_find(locked, ep_handle, KIND_EP);
    struct sp *sp;

    if (!ia || !ep)
        return ia ? BAD_HANDLE(EP) : BAD_HANDLE(IA);
    if (!rsp_handle)
        return BAD_ARGUMENT(5);
    if (ep->state != DAT_EP_STATE_UNCONNECTED)
        return ep_wrong_state(ep);
    DAT_RETURN status = sp_new(ia, KIND_RSP, &qualifier, evd_handle, &sp);
    if (status)
        return status;

    sp->reserved = ep_handle;
    ep->state = DAT_EP_STATE_RESERVED;
    ia->counters[DCNT_IA_RSP_CREATE]++;
    *rsp_handle = sp->base.handle;
    return DAT_SUCCESS;
}

DAT_RETURN dat_rsp_query(DAT_RSP_HANDLE rsp_handle, DAT_RSP_PARAM_MASK mask, DAT_RSP_PARAM *param)
{
    SCOPED_LOCK locked = lock_adapter_of(rsp_handle);
    const struct sp *sp = object_find(locked, rsp_handle, KIND_RSP);
    DAT_RETURN status = sp ? check_query(mask, DAT_RSP_FIELD_ALL, param) : BAD_HANDLE(RSP);

    if (status == DAT_SUCCESS)
        *param = (DAT_RSP_PARAM){ ia_public_handle(sp->base.ia), sp->qualifier, handle_of(sp->evd),
                                  sp->reserved };
    return status;
}

DAT_RETURN dat_rsp_free(DAT_RSP_HANDLE rsp_handle)
{
    SCOPED_LOCK locked = lock_adapter_of(rsp_handle);
    struct sp *sp = object_find(locked, rsp_handle, KIND_RSP);

    if (!sp)
        return BAD_HANDLE(RSP);
    if (!sp->is_consumed) {
        struct ep *ep = object_find(locked, sp->reserved, KIND_EP);
        ep->state = DAT_EP_STATE_UNCONNECTED;
    }
    sp->base.ia->counters[DCNT_IA_RSP_FREE]++;
    sp_free(sp);
    return DAT_SUCCESS;
}
